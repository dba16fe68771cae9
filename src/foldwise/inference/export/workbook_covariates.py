"""The formulas that read the covariates of a workbook, and compute their scores."""

from dataclasses import dataclass

import numpy as np
from openpyxl import Workbook

from foldwise.inference.export.covariate_terms import CovariateTerm
from foldwise.inference.export.workbook_tables import INPUT_COLUMN_COUNT
from foldwise.inference.export.worksheet import (
    RecordWriter,
    Worksheet,
    format_exact_match,
    format_number,
)
from foldwise.io.sheets.labels import normalize_label

_INPUT_ROW_COUNT = 10_000
_DAYS_TO_1970 = 25_569
"""A workbook counts days from 1899-12-30."""
_KEY_COLUMN, _FIRST_SCORE_COLUMN = 2, 3


@dataclass(frozen=True)
class CovariateResults:
    """Formulas for one sample."""

    scores: list[str]
    is_unusual: str
    error: str


class CovariateSheet:
    """A sheet with the constants of `terms`, whose values are looked up in `inputs`."""

    def __init__(self, workbook: Workbook, terms: list[CovariateTerm], inputs: Worksheet) -> None:
        self.terms, self.inputs = terms, inputs
        self.worksheet = sheet = Worksheet(workbook, "Covariate terms")
        self._first_rows, row = [], 1
        header = inputs.format_range(range(1, 2), range(2, INPUT_COLUMN_COUNT + 1))
        for term in terms:
            self._first_rows.append(row)
            name = sheet.write_cell(row, 1, term.name, is_bold=True)
            sheet.write_formula(row, _KEY_COLUMN, format_exact_match(name, header, "COLUMN"))
            for column, code in enumerate(["NA", *term.schema.missing_values], _KEY_COLUMN + 1):
                sheet.write_cell(row, column, code)
            keys: list[str | float] = [normalize_label(level) for level in term.levels]
            labels, coefficients = ["level"] * len(keys), term.coefficients.tolist()
            if not term.levels:
                keys = ["", "", *term.knots.tolist()]
                labels = ["intercept", "slope", *["change of slope above"] * len(term.knots)]
                coefficients.insert(0, term.intercepts.tolist())
            for label, key, values in zip(labels, keys, coefficients, strict=True):
                row += 1
                for column, value in enumerate([label, key, *values], 1):
                    sheet.write_cell(row, column, value)
            row += 2
        sheet.set_width(1, 24)

    def add_sample(self, sample_id: str, record: RecordWriter) -> CovariateResults:
        """Write a sample's covariates and their scores to `record`."""
        title = self.inputs.title
        ids = self.inputs.format_column(range(2, _INPUT_ROW_COUNT + 1), 1)
        row = record.add_formula(f"Row in {title}", format_exact_match(sample_id, ids, "ROW"))
        cells = self.inputs.format_whole_columns(INPUT_COLUMN_COUNT)
        scores, is_unusual = ["0"] * len(self.terms[0].intercepts), "FALSE"
        error = record.add_formula("Error", f'IF({row}=0,"{title} needs one row with this id","")')
        for term, first_row in zip(self.terms, self._first_rows, strict=True):
            name, column = (self.worksheet.format_cell(first_row, k) for k in (1, _KEY_COLUMN))
            cell = f"INDEX({cells},{row},{column})"
            codes = self.worksheet.format_range(
                range(first_row, first_row + 1),
                range(_KEY_COLUMN + 1, _KEY_COLUMN + 2 + len(term.schema.missing_values)),
            )
            is_missing = f'OR({cell}="",SUMPRODUCT(--({codes}=TRIM({cell})))>0)'
            if term.is_date:
                cell = f"IF(ISNUMBER({cell}),{cell}-{_DAYS_TO_1970},{cell})"
            value = record.add_formula(
                term.name, f'IF({row}*{column}=0,"",IF({is_missing},"",{cell}))'
            )
            problem = '""'
            if term.levels:
                effects, condition = self._format_levels(term, first_row, value)
            else:
                effects = self._format_hinges(term, first_row, value)
                low, high = map(format_number, np.clip(term.schema.compute_bounds(), -1e99, 1e99))
                condition = f"IF(ISNUMBER({value}),OR({value}<{low},{value}>{high}),FALSE)"
                is_valid = f'OR({value}="",ISNUMBER({value}))'
                problem = f'IF({is_valid},"","{title} has text, not a number, for "&{name})'
            is_unusual = record.add_formula("Is unusual", f"OR({is_unusual},{condition})")
            whole_column = f"INDEX({cells},0,{column})"
            is_empty = f'IF({column}=0,TRUE,COUNT({whole_column})+COUNTIF({whole_column},"?*")<2)'
            message = f'"{title} needs one column, with values or NA, named "&{name}'
            problem = f"IF({is_empty},{message},{problem})"
            error = record.add_formula("Error", f'IF({error}="",{problem},{error})')
            scores = [
                record.add_formula("Score so far", f"{score}+{effect}")
                for score, effect in zip(scores, effects, strict=True)
            ]
        return CovariateResults(scores, is_unusual, error)

    def _format_levels(
        self, term: CovariateTerm, first_row: int, value: str
    ) -> tuple[list[str], str]:
        """Return formulas for the effects of the level `value`, and for whether it is unseen."""
        rows = range(first_row + 1, first_row + 1 + len(term.levels))
        levels = self.worksheet.format_column(rows, _KEY_COLUMN)
        text = f'IF(ISLOGICAL({value}),IF({value},"true","false"),LOWER(TRIM({value})))'
        is_match = f"--EXACT({levels},{text})"
        effects = [
            f"SUMPRODUCT({is_match},{self.worksheet.format_column(rows, column)})"
            for column in self._get_score_columns(term)
        ]
        return effects, f'AND({value}<>"",SUMPRODUCT({is_match})=0)'

    def _format_hinges(self, term: CovariateTerm, first_row: int, value: str) -> list[str]:
        rows = range(first_row + 3, first_row + 3 + len(term.knots))
        knots, effects = self.worksheet.format_column(rows, _KEY_COLUMN), []
        for column in self._get_score_columns(term):
            intercept, slope = (self.worksheet.format_cell(first_row + k, column) for k in (1, 2))
            changes = self.worksheet.format_column(rows, column)
            hinges = f"SUMPRODUCT(({value}>{knots})*({value}-{knots})*{changes})"
            effects.append(f"IF(ISNUMBER({value}),{intercept}+{slope}*{value}+{hinges},0)")
        return effects

    @staticmethod
    def _get_score_columns(term: CovariateTerm) -> range:
        return range(_FIRST_SCORE_COLUMN, _FIRST_SCORE_COLUMN + len(term.intercepts))
