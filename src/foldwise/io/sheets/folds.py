"""Read user-defined folds from `split.file`."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.sheets.ids import match_ids
from foldwise.io.sheets.sheet import index_by_id, is_sample_header, read_columns
from foldwise.io.table import build_findings

UNLISTED_FOLD = -1


def read_folds(
    path: Path, samples: Sequence[str], encoding: str | None = None
) -> tuple[np.ndarray, list[Finding]]:
    """Return fold numbers of shape (repeats, samples), and findings.

    A sample that the file lacks gets `UNLISTED_FOLD`.
    """
    columns = read_columns(path, encoding=encoding)
    id_column = next(filter(is_sample_header, columns), next(iter(columns)))
    sheet = index_by_id(columns, id_column, path)
    # Columns before the ids are row numbers.
    sheet = sheet.iloc[:, list(columns).index(id_column) + 1 :]
    if sheet.columns.empty:
        raise UserError(
            f"{path}: has no fold column; expected the sample ids, then one column of fold "
            "numbers per repeat."
        )
    # folds.tsv prefixes an apostrophe to an id that a spreadsheet would evaluate as a formula.
    sheet = sheet.rename(index={f"'{id}": id for id in samples if id[0] in "=+-@"})
    matches = match_ids(samples, sheet.index.tolist())
    if not matches:
        raise UserError(
            f"{path}: has no sample id in common with the study. It has "
            f"{format_examples(sheet.index, 3)}, and the study {format_examples(samples, 3)}."
        )
    folds = np.full((sheet.shape[1], len(samples)), UNLISTED_FOLD)
    for repeat, name in enumerate(sheet):
        cells = sheet[name].to_dict()
        for index, sample in enumerate(samples):
            if sample in matches:
                cell = cells[matches[sample]]
                number_match = re.fullmatch(r"([0-9]{1,9})([.,]0+)?", cell)
                if not number_match:
                    raise UserError(
                        f"{path}, sample '{matches[sample]}', column '{name}': '{cell}' is not a "
                        "fold number. Number the folds from 1, or mark a holdout with 0 and 1."
                    )
                folds[repeat, index] = int(number_match[1])
    repairs = [f"{sample} = {id}" for sample, id in matches.items() if sample != id]
    unknown_ids = set(sheet.index) - set(matches.values())
    return folds, [
        *build_findings(
            "ids-repaired", repairs, "sample id", "Matched {} to `split.file` after repair"
        ),
        *build_findings(
            "samples-left-out", unknown_ids, "sample", "The study lacks {} of `split.file`"
        ),
    ]
