"""Fallback matching for id lists with no id in common, and diagnosis when it fails.

The ids of one list contain those of the other, with a prefix or a suffix added.
"""

import re
from collections import Counter
from collections.abc import Sequence

from foldwise.core.messages import UserError, format_examples
from foldwise.io.names import to_alphanumeric
from foldwise.io.sheets.ids import is_row_numbering, match_ids, normalize_id

_BOUNDARY = re.compile(r"(?<=[\W_])|(?=[\W_])|(?<=\d)(?=\D)|(?<=\D)(?=\d)")
_ACCESSION = re.compile(r"GSM\d+|[SED]R[RSX]\d+|SAM[NED]A?\d+")
_MAX_BOUNDARIES = 12
_PROBE_SIZE = 200


class NoCommonIdsError(UserError):
    """A table and its sheet have no id in common. `axes` has the table's candidate sample ids."""

    def __init__(self, message: str, axes: Sequence[Sequence[str]] = ()) -> None:
        super().__init__(message)
        self.axes = axes


def match_affixed_ids(
    ids: Sequence[str], other_ids: Sequence[str], allow_numeric: bool
) -> dict[str, str]:
    """Map `ids` to their counterparts in `other_ids`.

    Returns {} unless most of the shorter list match.

    `sample_7` matches `7` only with `allow_numeric`, because any column of row numbers would match.
    """
    ids, other_ids = _deduplicate_ids(ids), _deduplicate_ids(other_ids)
    if not ids or not other_ids:
        return {}
    for matcher in (_match_without_affixes, _match_by_leading_tokens):
        reverse_matches = {id: other_id for other_id, id in matcher(other_ids, ids).items()}
        matches = max(matcher(ids, other_ids), reverse_matches, key=len)
        is_majority = 2 * len(matches) > min(len(ids), len(other_ids))
        if any(id.isdecimal() or other_id.isdecimal() for id, other_id in matches.items()):
            is_majority = allow_numeric and 2 * len(matches) > max(len(ids), len(other_ids))
        if is_majority:
            return matches
    return {}


def _deduplicate_ids(ids: Sequence[str]) -> list[str]:
    return sorted(set(ids) - {""})


def _match_without_affixes(long_ids: list[str], short_ids: list[str]) -> dict[str, str]:
    """Match after removing a prefix and a suffix, at token boundaries, common to all `long_ids`."""
    if len(long_ids) < 2:
        return {}
    first_id = long_ids[0]
    boundaries = sorted(
        {0, len(first_id), *(match.start() for match in _BOUNDARY.finditer(first_id))}
    )
    max_prefix_length = _compute_common_prefix_length(long_ids)
    max_suffix_length = _compute_common_prefix_length([id[::-1] for id in long_ids])
    prefix_lengths = [boundary for boundary in boundaries if boundary <= max_prefix_length]
    suffix_lengths = [
        len(first_id) - boundary
        for boundary in reversed(boundaries)
        if len(first_id) - boundary <= max_suffix_length
    ]
    short_keys = set(map(normalize_id, short_ids))
    probe = long_ids[:: max(1, len(long_ids) // _PROBE_SIZE)]

    def count_matches(lengths: tuple[int, int]) -> int:
        return sum(
            normalize_id(id[lengths[0] : len(id) - lengths[1]]) in short_keys for id in probe
        )

    candidates = [
        (prefix_length, suffix_length)
        for prefix_length in [0, *prefix_lengths[1:][-_MAX_BOUNDARIES:]]
        for suffix_length in [0, *suffix_lengths[1:][-_MAX_BOUNDARIES:]]
    ]
    prefix_length, suffix_length = best = max(candidates, key=count_matches)
    if not count_matches(best):
        return {}
    id_by_core = {id[prefix_length : len(id) - suffix_length]: id for id in long_ids}
    return {
        id_by_core[core]: other_id
        for core, other_id in match_ids(list(id_by_core), short_ids).items()
    }


def _compute_common_prefix_length(ids: list[str]) -> int:
    first, last = min(ids), max(ids)
    return next((index for index in range(len(first)) if first[index] != last[index]), len(first))


def _tokenize_id(id: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", id.casefold()))


def _find_parent_ids(long_ids: Sequence[str], short_ids: Sequence[str]) -> dict[str, str]:
    """Map each of `long_ids` to the short id it starts with, like a TCGA barcode to its patient."""
    counts = Counter(map(_tokenize_id, short_ids))
    id_by_tokens = {
        _tokenize_id(id): id
        for id in short_ids
        if counts[_tokenize_id(id)] == 1 and not id.isdecimal()
    }
    parent_by_id = {}
    for id in long_ids:
        tokens = _tokenize_id(id)
        prefixes = [tokens[:size] for size in range(1, min(len(tokens), _MAX_BOUNDARIES))]
        matches = [id_by_tokens[prefix] for prefix in prefixes if prefix in id_by_tokens]
        if len(matches) == 1:
            parent_by_id[id] = matches[0]
    return parent_by_id


def _match_by_leading_tokens(long_ids: list[str], short_ids: list[str]) -> dict[str, str]:
    parent_by_id = _find_parent_ids(long_ids, short_ids)
    counts = Counter(parent_by_id.values())
    return {id: parent_id for id, parent_id in parent_by_id.items() if counts[parent_id] == 1}


def find_ambiguous_ids(ids: Sequence[str], other_ids: Sequence[str]) -> list[str]:
    """Return the `ids` that start with the same element of `other_ids` as another id does."""
    parent_by_id = _find_parent_ids(_deduplicate_ids(ids), _deduplicate_ids(other_ids))
    counts = Counter(parent_by_id.values())
    return [id for id, parent_id in parent_by_id.items() if counts[parent_id] > 1]


def diagnose_id_mismatch(axes: Sequence[Sequence[str]], columns: Sequence[Sequence[str]]) -> str:
    """Return the probable reason why no sheet column matches the table's ids, with a remedy."""
    # The samples are more likely on the axis whose length is closest to the sheet's.
    axes = sorted(axes, key=lambda axis: abs(len(axis) - len(columns[0])))
    pairs = [(axis[:5000], column[:5000]) for column in columns[:3] for axis in axes]
    if is_row_numbering(axes[0]):
        return (
            "The table's ids seem to be row numbers, which say nothing about which sample a row "
            "is. Save the table with the sheet's ids, as its row names or in a column `sample`."
        )
    for diagnose in (
        _diagnose_subject_ids,
        _diagnose_punctuation,
        _diagnose_accessions,
        _diagnose_equal_numbers,
    ):
        for table_ids, sheet_ids in pairs:
            if message := diagnose(_deduplicate_ids(table_ids), _deduplicate_ids(sheet_ids)):
                return message
    return (
        "The sheet may belong to another table, or lack its id column. Make the ids match, or set "
        "`data.id_column`."
    )


def _diagnose_subject_ids(table_ids: list[str], sheet_ids: list[str]) -> str:
    if ambiguous_ids := find_ambiguous_ids(table_ids, sheet_ids):
        return (
            f"The sheet seems to list subjects, and the table has several samples of one, such as "
            f"{format_examples(ambiguous_ids[:2])}. Give each sample a row, and set `split.group`."
        )
    if ambiguous_ids := find_ambiguous_ids(sheet_ids, table_ids):
        return (
            "The table seems to list subjects, and the sheet has several rows for one, such as "
            f"{format_examples(ambiguous_ids[:2])}. Add a column of the table's ids to the sheet."
        )
    return ""


def _format_example_match(table_id_by_key: dict[str, str], sheet_id_by_key: dict[str, str]) -> str:
    """Return an example pair if most keys of the smaller mapping are in the other; else ""."""
    common_keys = sorted((table_id_by_key.keys() & sheet_id_by_key.keys()) - {""})
    smaller_size = min(len(table_id_by_key), len(sheet_id_by_key))
    if len(common_keys) < 2 or 2 * len(common_keys) <= smaller_size:
        return ""
    return f"'{table_id_by_key[common_keys[0]]}' and '{sheet_id_by_key[common_keys[0]]}'"


def _diagnose_punctuation(table_ids: list[str], sheet_ids: list[str]) -> str:
    pair = _format_example_match(
        {to_alphanumeric(id): id for id in table_ids}, {to_alphanumeric(id): id for id in sheet_ids}
    )
    if not pair:
        return ""
    return (
        f"The ids seem to differ only in punctuation, as {pair} do. Use the same spelling in both "
        "files."
    )


def _diagnose_accessions(table_ids: list[str], sheet_ids: list[str]) -> str:
    sides = {"table": table_ids, "sheet": sheet_ids}
    accession_sides = [
        name for name, ids in sides.items() if ids and all(map(_ACCESSION.fullmatch, ids))
    ]
    if not accession_sides:
        return ""
    return (
        f"The {accession_sides[0]} has an archive's accessions, which may be of another type or "
        "study. Add the table's ids to the sheet, from the archive's list of runs and samples."
    )


def _diagnose_equal_numbers(table_ids: list[str], sheet_ids: list[str]) -> str:
    def index_by_digits(ids: list[str]) -> dict[str, str]:
        return {" ".join(re.findall(r"0*(\d+)", id)): id for id in ids}

    pair = _format_example_match(index_by_digits(table_ids), index_by_digits(sheet_ids))
    if not pair or len(table_ids) > 2 * len(sheet_ids):
        return ""
    return (
        f"The ids have the same numbers, as {pair} do, but may be different samples. If they are "
        "the same, use the same spelling in both files, or set `data.id_column` to a column of "
        "only the numbers."
    )
