"""Find the sheet column that contains a table's sample ids, and match the ids."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.names import is_id_header, to_alphanumeric
from foldwise.io.sheets.affixes import (
    NoCommonIdsError,
    diagnose_id_mismatch,
    find_ambiguous_ids,
    match_affixed_ids,
)
from foldwise.io.sheets.ids import is_row_numbering, match_ids
from foldwise.io.sheets.sheet import Columns, is_sample_header
from foldwise.io.table import SAMPLES_IN_ROWS, Table, build_findings

_BARCODE = re.compile(r"(?i)(TCGA|TARGET)[\W_]")
_SAMPLE_TYPE = re.compile(r"[\W_]([0-9]{1,9}|[^\W\d_]+)")
_MAX_SAMPLE_TYPES = 4

type Matches = dict[str, str]
"""Maps each matched sample id of the table to the sheet's id."""


def match_samples(
    table: Table, columns: Columns, id_column: str | None, candidates: list[str], path: Path
) -> tuple[str, Matches, list[Finding]]:
    """Return the id column's name, the matches and findings.

    A column with a sample header takes precedence over a chance match of row numbers, and row
    numbers are never repaired into ids.
    """
    samples = table.samples
    is_table_numbered = is_row_numbering(samples)
    # Under an id header or in a header row, 1 is more likely 001 as a spreadsheet saved it.
    has_row_names = table.orientation == SAMPLES_IN_ROWS and not is_id_header(table.id_header)
    numbered_columns = [
        name for name in candidates if id_column is None and is_row_numbering(columns[name])
    ]
    matches: dict[str, Matches] = {}
    for name in candidates:
        matches[name] = match_ids(samples, columns[name])
        if _is_off_by_one(samples, columns[name], not has_row_names) or (
            id_column is None and _is_off_by_one(columns[name], samples, is_id_header(name))
        ):
            matches[name] = {}
        elif (is_table_numbered and has_row_names) or (
            name in numbered_columns and not is_id_header(name)
        ):
            matches[name] = {id: other for id, other in matches[name].items() if id == other}
        if is_sample_header(name) and len(matches[name]) == len(samples):
            return name, matches[name], []
    if any(matches.values()):
        name = _select_best_column(matches, columns, path)
        return name, matches[name], []

    for name in candidates:
        if not is_table_numbered and name not in numbered_columns:
            is_id_column = id_column is not None or is_id_header(name)
            matches[name] = match_affixed_ids(samples, columns[name], allow_numeric=is_id_column)
    if not any(matches.values()):
        cause = diagnose_id_mismatch([samples], [columns[name] for name in candidates])
        raise NoCommonIdsError(
            f"{path}: has no sample id in common with the table. It has "
            f"{format_examples(columns[candidates[0]], 3)}, and the table "
            f"{format_examples(samples, 3)}. {cause}",
            [samples],
        )
    name = _select_best_column(matches, columns, path)
    ambiguous_ids = [
        id for id in find_ambiguous_ids(samples, columns[name]) if id not in matches[name]
    ]
    template = (
        "Did not match {} whose ids start with the same sheet id. Give each a separate row in the "
        "sheet"
    )
    findings = build_findings("ids-ambiguous", ambiguous_ids, "sample", template, "warning")
    retained_matches, type_findings = _check_sample_types(matches[name])
    return name, retained_matches, findings + type_findings


def _is_off_by_one(ids: Sequence[str], other_ids: Sequence[str], is_named: bool) -> bool:
    """Return True if `ids` count their rows from 0, and `other_ids` seem to count from 1.

    Under an id header (`is_named`), sample 0 may merely be absent from `other_ids`.
    """
    if len(ids) < 2 or any(id != str(index) for index, id in enumerate(ids)):
        return False
    numbers = {int(id) for id in other_ids if re.fullmatch("[0-9]{1,18}", id)}
    return bool(numbers) and 0 not in numbers and (not is_named or len(ids) in numbers)


def _check_sample_types(matches: Matches) -> tuple[Matches, list[Finding]]:
    """Return `matches` of samples to subjects without TCGA's normal tissues, and findings.

    What a table's id adds to its subject's often names the tissue or the visit.
    """
    type_by_id = {
        id: match[1] for id, subject in matches.items() if (match := _match_type(id, subject))
    }
    # The GDC's sample type codes are 01 to 09 for tumours, and 10 to 29 for normals and controls.
    barcodes = [id for id in type_by_id if _BARCODE.match(id) and type_by_id[id].isdecimal()]
    normal_ids = {id for id in barcodes if int(type_by_id[id]) >= 10}
    if 0 < len(normal_ids) < len(barcodes):
        template = (
            "Did not match {} of normal tissue, according to the barcode, to the sheet's patients. "
            "To use them, give the sheet a row for each sample"
        )
        return (
            {id: subject for id, subject in matches.items() if id not in normal_ids},
            build_findings("ids-ambiguous", normal_ids, "sample", template, "warning"),
        )
    counts = Counter(type_by_id[id] for id in sorted(type_by_id))
    if not 1 < len(counts) <= min(_MAX_SAMPLE_TYPES, len(type_by_id) / 4):
        return matches, []
    [(common_type, _)] = counts.most_common(1)
    template = (
        f"Matched {{}} whose id does not continue with '{common_type}' after the sheet's id, as "
        "most do. If they are another tissue or visit, give the sheet a row for each sample"
    )
    other_ids = [id for id, sample_type in type_by_id.items() if sample_type != common_type]
    return matches, build_findings("ids-ambiguous", other_ids, "sample", template, "warning")


def _match_type(id: str, subject: str) -> re.Match[str] | None:
    """Match the word or number that follows `subject` in `id`, as group 1."""
    if not to_alphanumeric(id).startswith(to_alphanumeric(subject)):
        return None
    return _SAMPLE_TYPE.match(id, len(subject))


def _select_best_column(matches: dict[str, Matches], columns: Columns, path: Path) -> str:
    max_match_count = max(map(len, matches.values()))
    plausible_columns = [name for name in matches if 2 * len(matches[name]) > max_match_count]
    if sample_headers := [name for name in plausible_columns if is_sample_header(name)]:
        return max(sample_headers, key=lambda name: len(matches[name]))
    best_column = max(plausible_columns, key=lambda name: len(matches[name]))

    def get_row_indices(name: str) -> dict[str, int]:
        index_by_id = {id: index for index, id in enumerate(columns[name])}
        return {sample: index_by_id[id] for sample, id in matches[name].items()}

    best_indices = get_row_indices(best_column)
    for other_column in plausible_columns:
        if any(
            best_indices.get(sample, index) != index
            for sample, index in get_row_indices(other_column).items()
        ):
            raise UserError(
                f"{path}: the columns '{best_column}' and '{other_column}' both match the table's "
                "sample ids, but in different rows. Set `data.id_column` to the correct one."
            )
    return best_column
