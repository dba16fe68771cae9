"""Find feature names that differ in form from the rest, such as `calprotectin` among lineages."""

import re
from collections import Counter
from collections.abc import Sequence

from foldwise.io.tables.taxa import is_lineage

FEATURE_ID = re.compile(
    r"(?i)[a-z]__|d_\w+\||[ACGTN]{50}|ENS[A-Z]*[GTP]\d|cg\d{8}|ILMN_|.*_at$|.*_mOTU_|UniRef|.*PWY"
    r"|(hsa-|mmu-)?(mir|let)-|[0-9a-f]{32}$"
    r"|(gene|probe|feature|feat|protein|prot|taxon|otu|zotu|asv|g|f)[ ._-]?\d+$"
)
"""Matches the feature ids of common databases and tools."""
_NUMBERED = re.compile(r"(\D*)(\d+)")
_SYMBOL = re.compile(r"[A-Z][A-Z0-9]+([-.;_/][A-Z0-9]+)*|C\w+orf\d+")
_NATURAL_LANGUAGE = re.compile(r"(?!.*[A-Z]{2})[A-Za-z][a-z]{2}.*")
_MARKER = re.compile(r"(?<![A-Za-z])(?:[A-Z]{3,}|mi[Rr])(?=-)")
_WORD_AFTER_NUMBER = re.compile(r"\d[ _:].*[A-Za-z][a-z]{3}")
_LOWER_CASE = re.compile(r"(?!un|.*(bacteri|metagenome|other))[a-z][a-z0-9_ .]*")
_MIN_SERIES_SIZE, _LARGE_SERIES_SIZE = 5, 20
_SUBSAMPLE_SIZE = 500


def _sample_names(names: Sequence[str]) -> list[str]:
    """Return a deterministic subsample of `names` that does not depend on their order."""
    return sorted(names)[:: max(1, len(names) // _SUBSAMPLE_SIZE)]


def find_non_lineages(names: Sequence[str], has_embedded_sheet: bool) -> list[str] | None:
    """Return the names that are not lineages, or None if this is not a table of lineages.

    With an embedded sheet, a table of a few phyla can have more metadata columns than taxa.
    """
    joined = "\t".join(names)
    if not any(mark in joined for mark in ("__", ";", "|")):
        return None
    subsample = _sample_names(names)
    lineage_count = sum(map(is_lineage, subsample))
    if lineage_count < 3 or (2 * lineage_count <= len(subsample) and not has_embedded_sheet):
        return None
    outliers = [name for name in names if not (";" in name or "|" in name or is_lineage(name))]
    roots = {re.split("[;|]", name)[0].strip() for name in names if ";" in name or "|" in name}
    return [name for name in outliers if not (name in roots or FEATURE_ID.match(name))]


def find_non_ids(names: Sequence[str]) -> list[str] | None:
    """Return the names outside an id series such as M1 to M149; None if no series dominates."""
    subsample = _sample_names(names)
    series_prefix = _find_series_prefix(subsample)

    def is_id(name: str) -> bool:
        return _get_prefix(name) == series_prefix or FEATURE_ID.match(name) is not None

    id_count = sum(map(is_id, subsample))
    if id_count < _MIN_SERIES_SIZE or 3 * id_count <= 2 * len(subsample):
        return None
    outliers = [name for name in names if not is_id(name)]
    # A second series, such as `neg_1` in addition to `pos_1`, also consists of features.
    prefix_counts = Counter(map(_get_prefix, outliers))
    outliers = [
        name
        for name in outliers
        if _get_prefix(name) == name or prefix_counts[_get_prefix(name)] < _MIN_SERIES_SIZE
    ]
    if not outliers:
        return []
    # A name with a marker that is common among the ids, such as AFFX or miR, is a feature.
    marker_counts = Counter(_MARKER.findall(" ".join(set(names) - set(outliers))))
    return [
        name
        for name in outliers
        if all(marker_counts[marker] < _MIN_SERIES_SIZE for marker in _MARKER.findall(name))
    ]


def has_serial_names(names: Sequence[str]) -> bool:
    """Return True if most names are ids without text.

    Next to `C00024_Acetyl CoA`, text may be a compound.
    """
    subsample = _sample_names(names)
    descriptive_count = sum(_WORD_AFTER_NUMBER.search(name) is not None for name in subsample)
    return 2 * descriptive_count < len(subsample)


def is_natural_language(name: str) -> bool:
    """Return True for `calprotectin`, `Injection order` or `days_since_start`, but not `TP53`."""
    return _NATURAL_LANGUAGE.fullmatch(name) is not None and not FEATURE_ID.match(name)


def _get_prefix(name: str) -> str:
    """Return the part of `name` before its first number."""
    match = _NUMBERED.match(name)
    return match[1] if match else name


def _find_series_prefix(names: Sequence[str]) -> str | None:
    """Return the prefix of the most common numbered series, or None.

    A few names with sparse numbers, such as interleukins, are not a series.
    """
    matches = [match for match in map(_NUMBERED.match, names) if match]
    if not matches:
        return None
    prefix = Counter(match[1] for match in matches).most_common(1)[0][0]
    numbers = {int(match[2][:18]) for match in matches if match[1] == prefix}
    is_dense = max(numbers) - min(numbers) < 1.25 * len(numbers)
    return prefix if len(numbers) >= _LARGE_SERIES_SIZE or is_dense else None


def find_non_symbols(names: Sequence[str]) -> list[str]:
    """Return natural-language names among upper-case symbols.

    They may be features, like `Leptin`.
    """
    subsample = _sample_names(names)
    symbol_count = sum(_SYMBOL.fullmatch(name) is not None for name in subsample)
    if symbol_count < _MIN_SERIES_SIZE or symbol_count < 0.8 * len(subsample):
        return []
    return [name for name in names if is_natural_language(name)]


def find_non_taxa(names: Sequence[str]) -> list[str]:
    """Return lower-case names among capitalised taxa, except terms such as `uncultured`."""
    subsample = _sample_names(names)
    if sum(name[:1].isupper() for name in subsample) < max(_MIN_SERIES_SIZE, 0.7 * len(subsample)):
        return []
    return [name for name in names if _LOWER_CASE.fullmatch(name) and not FEATURE_ID.match(name)]
