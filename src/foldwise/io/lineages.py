"""Infer the taxonomic ranks of a lineage from its prefixes, or else from nomenclature rules.

Position alone does not determine a rank: databases add roots, supergroups and subclasses, and skip
ranks. A lineage without prefixes gets ranks only if its names are consistent with their positions.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from foldwise.core.messages import UserError, suggest_name
from foldwise.io.names import is_missing

RANK_LETTERS = {
    "domain": "d",
    "kingdom": "k",
    "phylum": "p",
    "class": "c",
    "order": "o",
    "family": "f",
    "genus": "g",
    "species": "s",
    "strain": "t",
}
"""The prefix letter of each rank, from the highest rank to the lowest."""
RANKS = tuple(RANK_LETTERS)
SEPARATOR = re.compile(r"\s*[|;]\s*|\.(?=[a-z]__)")

type Lineage = dict[str, str]
"""The taxon name at each named rank, from the highest rank to the lowest."""
type Ranks = Sequence[str | None]
"""The rank of each element of a lineage; None for one such as a root or a supergroup."""

_RANK_BY_PREFIX = {letter: rank for rank, letter in RANK_LETTERS.items()} | {
    rank: rank for rank in RANKS
}
_RANK_BY_PREFIX |= {"sk": "domain", "superkingdom": "domain"}
_PREFIX = re.compile(r"([a-z]+)__|([a-z])_")
_NAME_AFFIX = re.compile(r"^([a-z]+__|[a-z]_|D_\d+__|__)|\(\d+(\.\d+)?\)$")
"""A rank prefix, SILVA's level number, or mothur's confidence value."""
_ROOT = r"(?:r__)?(?i:root|cellular[ _]organisms|life|biota)"
_PREFIXED_LINEAGE = re.compile(
    rf"({_ROOT}\s*[|;]\s*)*(([dkpcofgst]|sk)__|[dk]_[^|]+\|[a-z]_|D_0__)"
)
_DOMAIN_LINEAGE = re.compile(
    rf"({_ROOT}(\(\d+\))?\s*[|;]\s*)*(Bacteria|Archaea|Eukaryota|Fungi)(\(\d+\))?\s*[|;]"
)

_STANDARD_RANKS = RANKS[1:]
# PR2 from version 5: domain, supergroup, division, subdivision, then the standard ranks.
_PR2_RANKS: Ranks = ("domain", None, None, None, "class", "order", "family", "genus", "species")
_PR2_SUPERGROUPS = ("TSAR", "Obazoa")
_NAME_PATTERN_BY_RANK = {
    "order": re.compile("[A-Z][a-z0-9]+ales"),
    "family": re.compile("[A-Z][a-z0-9]+aceae"),
}
_ABOVE_PHYLUM = re.compile(r"[A-Z][a-z]+ati|(Terrabacteria|FCB|PVC|DPANN|TACK)[ _]group|Dikarya")
_UNNAMED_TAXA = ("unclassified", "unassigned", "uncultured", "unidentified", "unknown", "other")
_NON_EPITHETS = (*_UNNAMED_TAXA, "noname", "bacterium", "archaeon", "group", "clade", "cluster")
_ORGANELLES = ("mitochondria", "chloroplast")
_MAX_CONFLICT_FRACTION = 0.01
"""The fraction of lineages that may contradict the standard ranks; every database has a few."""
_MAX_PADDED_CONFLICT_FRACTION = 0.1
"""The same limit if all lineages have equal length, which indicates that no rank is skipped."""


def parse_rank(name: str) -> str:
    """Return the rank for a value of `data.rank`, which is a rank's name or prefix letter."""
    if name.casefold() not in _RANK_BY_PREFIX:
        raise UserError(f"data.rank: '{name}' is not a rank. {suggest_name(name, [*RANKS, 'all'])}")
    return _RANK_BY_PREFIX[name.casefold()]


def is_all_ranks(rank: str | None) -> bool:
    """Return True for `data.rank: all`."""
    return rank is not None and rank.casefold() == "all"


def is_prefixed(text: str) -> bool:
    """Return True if `text` is a lineage such as `k__Bacteria|p__Firmicutes`."""
    return _PREFIXED_LINEAGE.match(text) is not None


def has_rank_prefix(element: str) -> bool:
    """Return True if `element` is one taxon with its rank, such as `g__Blautia`."""
    prefix = _PREFIX.match(element)
    return prefix is not None and prefix[1] in _RANK_BY_PREFIX and not SEPARATOR.search(element)


def has_leading_domain(text: str) -> bool:
    """Return True if `text` is a lineage such as `Bacteria;Firmicutes`."""
    return _DOMAIN_LINEAGE.match(text) is not None


@lru_cache(maxsize=10_000)
def parse_taxon_name(element: str) -> str:
    """Return the taxon name in `element`, or "" if it is only a placeholder."""
    name = _NAME_AFFIX.sub("", element.strip()).strip('"')
    return "" if is_missing(name) else name


def split_lineage(text: str) -> list[str]:
    return SEPARATOR.split(text.strip().strip('"'))


def build_lineage(elements: Sequence[str], ranks: Ranks) -> Lineage:
    """Return the name at each rank, skipping elements that lack a rank or a name."""
    pairs = zip(ranks, map(parse_taxon_name, elements), strict=False)
    return {rank: name for rank, name in pairs if rank and name}


def infer_ranks(lineages: Sequence[Sequence[str]]) -> list[Ranks | None]:
    """Return the ranks of each lineage's elements, or None where they cannot be inferred."""
    lineage_ranks: list[Ranks | None] = [_parse_prefix_ranks(elements) for elements in lineages]
    unprefixed_indices = [index for index, ranks in enumerate(lineage_ranks) if ranks is None]
    for index, ranks in zip(
        unprefixed_indices,
        _infer_positional_ranks([lineages[index] for index in unprefixed_indices]),
        strict=True,
    ):
        lineage_ranks[index] = ranks
    return lineage_ranks


def infer_kingdom_rank(elements: Sequence[str]) -> Ranks:
    """Return the only rank that is certain in any lineage.

    The first non-root name is the kingdom.
    """
    root_count, _ = _strip_roots(elements)
    return _pad_root_ranks(root_count, ["kingdom"])


def _pad_root_ranks(root_count: int, ranks: Ranks) -> Ranks:
    return [*[None] * root_count, *ranks]


def _parse_prefix_ranks(elements: Sequence[str]) -> Ranks | None:
    ranks: list[str | None] = []
    for element in elements:
        prefix = _PREFIX.match(element)
        ranks.append(_RANK_BY_PREFIX.get(prefix[1] or prefix[2]) if prefix else None)
    return ranks if any(ranks) else None


def _infer_positional_ranks(lineages: Sequence[Sequence[str]]) -> list[Ranks | None]:
    stripped_lineages = [_strip_roots(elements) for elements in lineages]
    lineage_names = [names for _, names in stripped_lineages]
    is_pr2 = any(len(names) > 1 and names[1] in _PR2_SUPERGROUPS for names in lineage_names)
    scheme: Ranks
    if is_pr2:
        scheme = _PR2_RANKS
        species_index = len(_PR2_RANKS) - 1
        is_resolved = [
            len(names) <= len(_PR2_RANKS) and _find_species_index(names) in (None, species_index)
            for names in lineage_names
        ]
    else:
        scheme = _STANDARD_RANKS
        is_resolved = _flag_standard_lineages(lineage_names)
    return [
        _pad_root_ranks(root_count, scheme) if has_ranks else None
        for (root_count, _), has_ranks in zip(stripped_lineages, is_resolved, strict=True)
    ]


def _strip_roots(elements: Sequence[str]) -> tuple[int, list[str]]:
    """Return the number of root elements, and the remaining names without trailing empty ones."""
    names = [parse_taxon_name(element) for element in elements]
    root_count = 0
    while root_count < len(names) and re.fullmatch(_ROOT, names[root_count]):
        root_count += 1
    while names and not names[-1]:
        names.pop()
    return root_count, names[root_count:]


def _flag_standard_lineages(lineages: Sequence[Sequence[str]]) -> list[bool]:
    """Return whether each lineage follows the standard ranks from kingdom to species.

    The decision is made per kingdom, because a database may be regular for bacteria and not for
    eukaryotes, and because the names of a single lineage may be uninformative.
    """
    consistency = [_matches_standard_ranks(names) for names in lineages]
    indices_by_kingdom: dict[str, list[int]] = {}
    for index, names in enumerate(lineages):
        if len(names) > 1:
            indices_by_kingdom.setdefault(names[0], []).append(index)
    is_standard = [True] * len(lineages)
    for kingdom, indices in indices_by_kingdom.items():
        counts = Counter(consistency[index] for index in indices)
        is_kingdom = kingdom in ("Bacteria", "Archaea") or counts[True] > 0
        is_padded = len({len(lineages[index]) for index in indices}) == 1
        max_fraction = _MAX_PADDED_CONFLICT_FRACTION if is_padded else _MAX_CONFLICT_FRACTION
        is_regular = is_kingdom and counts[False] <= max_fraction * len(indices)
        for index in indices:
            is_standard[index] = is_regular and consistency[index] is not False
    return is_standard


def _matches_standard_ranks(names: Sequence[str]) -> bool | None:
    """Return True if `names` support the standard ranks, False on a conflict, else None."""
    index_by_rank = _detect_ranks(names)
    name_by_rank = dict(zip(_STANDARD_RANKS, names, strict=False))
    contradictions = [
        any(_STANDARD_RANKS.index(rank) != index for rank, index in index_by_rank.items()),
        _ABOVE_PHYLUM.fullmatch(name_by_rank.get("phylum", "")),
        # A genus at the family position implies a skipped rank; at the species position, an added
        # one.
        _is_genus_name(name_by_rank.get("family", ""), names),
        _is_genus_name(name_by_rank.get("species", ""), names),
        "strain" in name_by_rank and not index_by_rank,
        len(names) > len(_STANDARD_RANKS),
    ]
    if any(contradictions):
        return False
    return True if index_by_rank else None


def _detect_ranks(names: Sequence[str]) -> dict[str, int]:
    """Return the index of each rank that can be recognised from the form of a name."""
    index_by_rank = {}
    for rank, pattern in _NAME_PATTERN_BY_RANK.items():
        # Use the first match, because some databases repeat a name to pad the lower ranks.
        indices = [index for index, name in enumerate(names) if pattern.fullmatch(name)]
        if indices:
            index_by_rank[rank] = indices[0]
    species_index = _find_species_index(names)
    if species_index is not None:
        index_by_rank["species"] = species_index
    return index_by_rank


def _find_species_index(names: Sequence[str]) -> int | None:
    """Return the index of a binomial that directly follows its genus, or None."""
    spaced_names = [name.replace("_", " ") for name in names]
    for index, (genus, name) in enumerate(pairwise(spaced_names), 1):
        epithet = name.removeprefix(genus + " ")
        is_epithet = epithet != name and re.fullmatch(r"[a-z]{3,}|sp\b.*|sp\d+", epithet)
        if is_epithet and epithet not in _NON_EPITHETS and genus.casefold() not in _UNNAMED_TAXA:
            return index
    return None


def _is_genus_name(name: str, names: Sequence[str]) -> bool:
    """Return True if `name` has the form of a genus and is not padding repeated within `names`."""
    genus_match = re.fullmatch("(Candidatus[ _])?[A-Z][a-z]+(?<!ceae)(?<!idae)", name)
    is_padding = name.casefold() in (*_UNNAMED_TAXA, *_ORGANELLES) or names.count(name) > 1
    return bool(genus_match) and not is_padding


def has_mislabelled_ranks(lineages: Sequence[Lineage]) -> bool:
    """Return True if most taxon names contradict their declared ranks, such as column names."""
    match_count = mismatch_count = 0
    for lineage in lineages:
        if lineage.get("phylum") in _PR2_SUPERGROUPS:
            return True
        ranks = list(lineage)
        for rank, index in _detect_ranks(list(lineage.values())).items():
            if ranks[index] == rank:
                match_count += 1
            else:
                mismatch_count += 1
    return mismatch_count > match_count


def format_short_name(lineage: Lineage) -> str:
    """Return the lowest taxon name of `lineage`, for use as a figure label."""
    names = [name.replace("_", " ") for name in lineage.values()] or [""]
    # Greengenes names a species by its epithet only.
    is_epithet = list(lineage)[-2:] == ["genus", "species"] and re.fullmatch("[a-z]+", names[-1])
    return " ".join(names[-2:]) if is_epithet else names[-1]
