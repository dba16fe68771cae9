"""Heuristics that infer the role of a sample sheet column from its name and values."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from foldwise.io.names import SHEET_COLUMN, SUBJECT_COLUMN, normalize_name, to_alphanumeric
from foldwise.io.sheets.labels import unify_spellings

_SUBJECT_CODE = re.compile(r"(?i)(p|pt|pat|patient|subj|subject|donor|mouse|animal|ind)[ ._-]?\d+")
_CATEGORICAL_LABELS = frozenset("yes no y n true false 0 1 case control patient healthy".split())  # noqa: SIM905

# These patterns are matched against normalised column names.
_SUBJECT_NAME = re.compile(
    "(patient|subject|donor|individual|participant|mouse|animal|sample|specimen|sourcename"
    "|origident|bio(logical)?rep(licate)?)(id|name)?$"
)
_BATCH_NAME = re.compile(
    "batch|plate|run|lane|site|cent(er|re)|study|pool|passage|well|chip|slide|pmid|tax"
    "|cohort|hospital|country|date|flowcell|plex|sentrix|instrument|operator|kit"
)
_SUBTYPE_NAME = re.compile(
    "subtype|celltype|cancertype|tumou?rtype|histolog|diagnos|disease|stage|grade|severity"
)


def is_subject_name(name: str) -> bool:
    """Return True for a `name` such as `sample` or `orig.ident`, which may identify subjects."""
    return bool(
        _SUBJECT_NAME.search(to_alphanumeric(name))
        or SUBJECT_COLUMN.fullmatch(to_alphanumeric(name))
    )


def is_batch_name(name: str) -> bool:
    return bool(_BATCH_NAME.search(to_alphanumeric(name))) and not is_subject_name(name)


def is_subtype_name(name: str) -> bool:
    """Return True if `name` suggests a subtype or stage, within which similarity is normal."""
    is_other = is_batch_name(name) or is_subject_name(name)
    return bool(_SUBTYPE_NAME.search(to_alphanumeric(name))) and not is_other


def is_subject_column(name: str, cells: Sequence[str]) -> bool:
    """Return True if `name` and `cells` alone indicate subject ids with repeats."""
    counts = Counter(cell for cell in unify_spellings(cells) if cell)
    repeated_values = [cell for cell, count in counts.items() if count > 1]
    if (
        not repeated_values
        or len(counts) < 2
        or set(map(normalize_name, counts)) <= _CATEGORICAL_LABELS
    ):
        return False
    # A single non-numeric value among ids, such as TODO or unknown, is a placeholder.
    non_numeric_values = [cell for cell in counts if not re.search(r"[1-9]", cell)]
    if len(repeated_values) == 1 and non_numeric_values == repeated_values:
        return False
    if SUBJECT_COLUMN.fullmatch(to_alphanumeric(name)):
        return True
    if is_batch_name(name) or SHEET_COLUMN.fullmatch(to_alphanumeric(name)):
        return False
    if len(counts) < max(5, len(cells) / 6):
        return False
    if to_alphanumeric(name).endswith("id"):
        return True
    return are_subject_codes(counts)


def are_subject_codes(cells: Iterable[str]) -> bool:
    """Return True if all non-empty `cells` are codes such as `P07` or `donor 3`."""
    return all(_SUBJECT_CODE.fullmatch(cell) for cell in cells if cell)
