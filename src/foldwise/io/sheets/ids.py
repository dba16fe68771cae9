"""Match the sample ids of two files one-to-one: exactly first, then after normalisation."""

import re
from collections.abc import Callable, Sequence

from foldwise.io.names import index_by_unique_key, make_r_name, normalize_name

_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")
_SUFFIX = re.compile(
    r"(?i)(?<=.)([._-]("
    r"bam|sam|cram|sorted|sort|markdup|dedup|trimmed|fastq|fq|gz|txt|tsv|csv|tab|out|cel|idat"
    r"|mzml|mzxml|raw|dia|wiff|counts?|htseq|featurecounts|profiled?|metaphlan\d?|bugs_list"
    r"|taxonomic|bracken|kraken2?|k?report|mpa|motus|genefamilies|pathabundance"
    r"|abundance(-rpks|-cpm|-relab)?|S\d+(_L\d{3})?_R[12]_001"
    r")|\.d|[._]?Aligned(\.sortedByCoord)?)+$"
)


def are_plain_integers(ids: Sequence[str]) -> bool:
    """Return True if all `ids` are written as a program numbers rows: digits without padding."""
    return len(ids) > 1 and all(map(_PLAIN_INTEGER.fullmatch, ids))


def is_row_numbering(ids: Sequence[str]) -> bool:
    """Return True if `ids` may number rows from 0 or 1, after sorting and removing up to half."""
    return are_plain_integers(ids) and max(map(int, ids)) <= 2 * len(set(ids))


def _get_file_name(id: str) -> str:
    return re.split(r"[/\\]", id)[-1]


def _strip_file_suffixes(id: str) -> str:
    return _SUFFIX.sub("", _get_file_name(id))


def _get_directory_name(id: str) -> str:
    """Return the parent directory: aligners write the same file name in a directory per sample."""
    return re.split(r"[/\\]", id)[-2:][0]


def _normalize_numeric_id(id: str) -> str:
    """Normalise a numeric id.

    Excel strips leading zeros, pandas appends `.0`, and R prepends `X`.
    """
    stem = _strip_file_suffixes(id)
    match = re.fullmatch(r"X?0*(\d+)(\.0)?", stem)
    return match[1] if match else stem


def normalize_id(id: str) -> str:
    """Return a fast prefilter key, which is equal for almost any repairable pair of ids."""
    return make_r_name(normalize_name(_normalize_numeric_id(id)))


_NORMALIZERS: list[Callable[[str], str]] = [
    str,
    _strip_file_suffixes,
    _get_directory_name,
    _normalize_numeric_id,
    lambda id: normalize_name(_strip_file_suffixes(id)),
]


def match_ids(ids: Sequence[str], other_ids: Sequence[str]) -> dict[str, str]:
    """Map each of `ids` that has a counterpart in `other_ids` to that counterpart."""
    ids, other_ids = ([id for id in dict.fromkeys(side) if id] for side in (ids, other_ids))
    other_id_set = set(other_ids)
    matches = {id: id for id in ids if id in other_id_set}
    for normalize in _NORMALIZERS:
        if len(matches) in (len(ids), len(other_ids)):
            break
        left_keys, right_keys = ([normalize(id) for id in side] for side in (ids, other_ids))
        # Apply `make.names` to one side only; applying it to both would match `CD4+` with `CD4-`.
        for keys in (
            (left_keys, right_keys),
            (left_keys, _make_r_names(right_keys)),
            (_make_r_names(left_keys), right_keys),
        ):
            id_by_key = index_by_unique_key(ids, keys[0])
            other_id_by_key = index_by_unique_key(other_ids, keys[1])
            matched_other_ids = set(matches.values())
            for key in id_by_key.keys() & other_id_by_key.keys():
                if id_by_key[key] not in matches and other_id_by_key[key] not in matched_other_ids:
                    matches[id_by_key[key]] = other_id_by_key[key]
    return matches


def _make_r_names(ids: list[str]) -> list[str]:
    return [make_r_name(id) for id in ids]
