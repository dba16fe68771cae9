"""The formulas that read a table of a workbook, and compute its terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from openpyxl import Workbook

from foldwise.config.names import DEPTH_FEATURE
from foldwise.core.arrays import Array
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.inference.cohorts.depth import MIN_OTHER_FEATURES
from foldwise.inference.cohorts.table_validation import MIN_MATCHED_ABUNDANCE
from foldwise.inference.export import linear_form
from foldwise.inference.export.linear_form import TableInput
from foldwise.inference.export.terms import TableTerm
from foldwise.inference.export.worksheet import (
    RecordWriter,
    Worksheet,
    format_exact_match,
    format_number,
)

INPUT_ROW_COUNT, INPUT_COLUMN_COUNT = 65_000, 1000
"""The part of an input sheet in which a name is sought."""
_FIRST_ROW, _FIRST_SAMPLE_COLUMN = 2, 6
_TEXT_MARKER = '"text"'


@dataclass(frozen=True)
class SampleFlags:
    """References to the results of one sample's checks in one table."""

    depth: str
    is_measured: str
    is_usable: str
    has_other_scale: str
    error: str


class TableSheet:
    """A sheet with a table's values in the model's order, which it looks up in `inputs`."""

    def __init__(
        self, workbook: Workbook, title: str, table: TableInput, inputs: Worksheet
    ) -> None:
        self.table, self.schema, self.inputs = table, table.schema, inputs
        self.worksheet = sheet = Worksheet(workbook, title)
        self.rows = range(_FIRST_ROW, _FIRST_ROW + len(self.schema.features))
        self._cells = inputs.format_whole_columns(INPUT_COLUMN_COUNT)
        for column, text in enumerate(["feature", "importance", "match", "row", "is listed"], 1):
            sheet.write_cell(1, column, text, is_bold=True)
        names = inputs.format_whole_columns(1)
        searched_names = inputs.format_column(range(1, INPUT_ROW_COUNT + 1), 1)
        for row, name in enumerate(self.schema.input_columns, _FIRST_ROW):
            key = sheet.write_cell(row, 1, name)
            pattern = f'SUBSTITUTE(SUBSTITUTE(SUBSTITUTE({key},"~","~~"),"*","~*"),"?","~?")'
            match = sheet.write_formula(
                row,
                3,
                f"IFERROR(MATCH({pattern},{names},0),IFERROR(MATCH(VALUE({key}),{names},0),0))",
            )
            # MATCH is fast, but it ignores case and fails on a long name.
            is_exact = (
                f"IF({match}=0,LEN({pattern})<256,EXACT(INDEX({names},MAX({match},1)),{key}))"
            )
            input_row = sheet.write_formula(
                row, 4, f"IF({is_exact},{match},{format_exact_match(key, searched_names, 'ROW')})"
            )
            cells = f"INDEX({self._cells},{input_row},0)"
            is_listed = f'IF({input_row}=0,0,IF(COUNT({cells})+COUNTIF({cells},"?*")>1,1,0))'
            sheet.write_formula(row, 5, is_listed)
        for row, importance in zip(self.rows, table.importances.tolist(), strict=True):
            sheet.write_cell(row, 2, importance)

    def format_value(self, row: int, sample_index: int) -> str:
        return self.worksheet.format_cell(row, _FIRST_SAMPLE_COLUMN + sample_index)

    def format_values(self, sample_index: int) -> str:
        return self.worksheet.format_column(self.rows, _FIRST_SAMPLE_COLUMN + sample_index)

    def add_sample(
        self, sample_index: int, sample_id: str, is_first_table: bool, record: RecordWriter
    ) -> SampleFlags:
        """Write a sample's values, and its checks to `record`. The first table defines the ids."""
        header = self.inputs.format_range(range(1, 2), range(2, INPUT_COLUMN_COUNT + 1))
        column = record.add_formula(
            f"Column in {self.inputs.title}",
            str(sample_index + 2)
            if is_first_table
            else format_exact_match(sample_id, header, "COLUMN"),
        )
        self.worksheet.write_formula(1, _FIRST_SAMPLE_COLUMN + sample_index, sample_id)
        for row in range(_FIRST_ROW, _FIRST_ROW + len(self.schema.input_columns)):
            self.worksheet.write_formula(
                row, _FIRST_SAMPLE_COLUMN + sample_index, self._format_lookup(row, column)
            )

        def summarize_input(function: str) -> str:
            whole_column, id_cell = (f"INDEX({self._cells},{row},{column})" for row in (0, 1))
            return f"IF({column}=0,0,{function}({whole_column})-{function}({id_cell}))"

        count = record.add_formula("Numbers given", summarize_input("COUNT"))
        depth = record.add_formula("Their sum", summarize_input("SUM"))
        values = self.format_values(sample_index)
        if self.schema.has_depth:
            depth_cell = self.format_value(self.rows.stop, sample_index)
            is_complete = f"{count}-COUNT({values})>={MIN_OTHER_FEATURES}"
            depth = record.add_formula(
                "Depth", f'IF(ISNUMBER({depth_cell}),{depth_cell},IF({is_complete},{depth},""))'
            )
        is_measured = record.add_formula("Is measured", f"{count}>0")
        is_usable = f"AND({is_measured},{self._format_usability(values, depth)})"
        error = f'IF({column}=0,"",{self._format_error(values, depth, is_measured)})'
        return SampleFlags(
            depth,
            is_measured,
            record.add_formula("Is usable", is_usable),
            record.add_formula("Has another scale", self._format_scale_check(values)),
            record.add_formula("Error", error),
        )

    def _format_lookup(self, row: int, column: str) -> str:
        is_feature = row in self.rows
        value = f"INDEX({self._cells},$D{row},{column})"
        scaled = f"{value}*{linear_form.FLOAT32_SPLITTER}"
        number = f"{scaled}-({scaled}-{value})"
        if self.schema.kind == "intensity" and is_feature:
            number = f'IF({value}>0,{number},"")'
        absent = "0" if self.schema.kind == "abundance" and is_feature else '""'
        return (
            f"IF($E{row}*{column}=0,{absent},IF(ISNUMBER({value}),{number},"
            f'IF(OR({value}="",{value}="NA"),"",{_TEXT_MARKER})))'
        )

    def _format_usability(self, values: str, depth: str) -> str:
        importances = self.worksheet.format_column(self.rows, 2)
        coverage = f"SUMPRODUCT(--ISNUMBER({values}),{importances})"
        has_values = f"MAX({values})>0"
        if self.schema.has_depth:
            has_values = f"N({depth})>0"
        elif self.schema.kind == "continuous":
            has_values = f"COUNT({values})>0"
        elif self.schema.kind == "abundance":
            has_values += f",SUM({values})>={MIN_MATCHED_ABUNDANCE}*{depth}"
        return f"{coverage}>={format_number(self.table.min_coverage)},{has_values}"

    def _format_scale_check(self, values: str) -> str:
        low, high = self.table.level_bounds
        if math.isinf(high):
            return "FALSE"

        def count_above(limit: float) -> str:
            return f'(COUNTIF({values},">"&{limit:.6G})+COUNTIF({values},"<"&-{limit:.6G}))'

        count = count_above(0)
        if self.schema.kind in COMPOSITIONAL_KINDS:
            level = f"LN(MAX({values})/LARGE({values},INT({count}/2)+1))"
            return f"IF({count}<10,FALSE,IFERROR(OR({level}<{low:.6G},{level}>{high:.6G}),TRUE))"
        rank = f"{count}-INT(0.9*{count})"
        return f"AND({count}>0,OR({count_above(low)}<{rank},{count_above(high)}>={rank}))"

    def _format_error(self, values: str, depth: str, is_measured: str) -> str:
        """Return a formula for why the sample cannot be scored, which is empty if it can."""
        title, input_rows = self.inputs.title, self.worksheet.format_column(self.rows, 4)
        names = self.worksheet.format_column(self.rows, 1)
        is_text = f"COUNTIF({values},{_TEXT_MARKER})>0"
        text_name = f"INDEX({names},MATCH({_TEXT_MARKER},{values},0))"
        checks = [
            (is_text, f'"{title} has text, not a number, for "&{text_name}'),
            (f"NOT({is_measured})", '""'),
        ]
        if self.schema.kind != "abundance":
            absent_name = f"INDEX({names},MATCH(0,{input_rows},0))"
            checks.append((f"MIN({input_rows})=0", f'"{title} has no row for "&{absent_name}'))
        if self.schema.kind in COMPOSITIONAL_KINDS:
            checks.append((f"MIN({values})<0", f'"{title} has negative values"'))
        if self.schema.has_depth:
            is_invalid = f"OR(NOT(ISNUMBER({depth})),N({depth})<0.999*SUM({values}))"
            checks.append((is_invalid, f'"{DEPTH_FEATURE} is missing, or below the markers\' sum"'))
        formula = '""'
        for condition, message in reversed(checks):
            formula = f"IF({condition},{message},{formula})"
        return formula


class TermSheet:
    """A sheet with a term's constants, and a block of columns for each step of its computation."""

    def __init__(self, workbook: Workbook, title: str, term: TableTerm, table: TableSheet) -> None:
        self.term, self.table, self.rows = term, table, table.rows
        self.worksheet = sheet = Worksheet(workbook, title)
        self._column_count = 1
        sheet.write_cell(1, 1, "feature", is_bold=True)
        for row, name in zip(self.rows, table.schema.features, strict=True):
            sheet.write_cell(row, 1, name)
        self._reference = self._add_constants("reference", term.reference)
        self._add_constants("fill", term.fill_values)
        self._coefficients = [
            self._add_constants(f"coefficient {index}", coefficients)
            for index, coefficients in enumerate(term.coefficients.T, 1)
        ]

    def add_sample(self, sample_index: int, depth: str, record: RecordWriter) -> list[str]:
        """Write a sample's steps, and return references to its scores in `record`."""
        term, title = self.term, self.worksheet.title
        size = record.add_formula(f"{title}: size", self._format_size(sample_index, depth, record))
        factor = record.add_formula(
            "Factor", f"IF(N({size})>0,{format_number(term.total)}/{size},1)"
        )

        def format_transformed(row: int) -> str:
            cell = self.table.format_value(row, sample_index)
            return _format_transform(term, f"IF(ISNUMBER({cell}),{cell}*{factor},$C{row})")

        label = f"{sample_index + 1}: "
        column = self._add_formulas(f"{label}value", term.fill_values, format_transformed)
        if term.is_ranked:
            values = self.worksheet.format_column(self.rows, column)
            count = np.count_nonzero(~np.isnan(term.fill_values))

            def format_rank(row: int, value_column: int = column) -> str:
                cell = self.worksheet.format_cell(row, value_column)
                return f"(RANK({cell},{values},1)-RANK({cell},{values},0)+{count + 1})/{2 * count}"

            column = self._add_formulas(f"{label}rank", term.fill_values, format_rank)
        values = self.worksheet.format_column(self.rows, column)
        return [
            record.add_formula(f"Score {index}", f"SUMPRODUCT({coefficients},{values})")
            for index, coefficients in enumerate(self._coefficients, 1)
        ]

    def _format_size(self, sample_index: int, depth: str, record: RecordWriter) -> str:
        """Return a formula for the number by which the normalisation divides a sample's values."""
        method = self.term.normalisation
        if method in ("none", "depth"):
            return depth if method == "depth" else "1"
        total = f'SUMIF({self._reference},">0",{self.table.format_values(sample_index)})'
        if method == "total":
            return total
        if method == "tmm":
            return self._format_tmm_size(sample_index, record.add_formula("Total", total), record)
        column = self._add_positive_formulas(sample_index, "ratio", "{value}/{reference}")
        return f"IFERROR(MEDIAN({self.worksheet.format_column(self.rows, column)}),1)"

    def _format_tmm_size(self, sample_index: int, total: str, record: RecordWriter) -> str:
        reference_size = format_number(float(np.nansum(self.term.reference)))
        m_column = self._add_positive_formulas(sample_index, "M", "LN({value}/{reference})")
        a_column = self._add_positive_formulas(sample_index, "A", "{value}*{reference}")
        conditions = [
            self._format_trim_condition(column, trim, record)
            for column, trim in ((m_column, 0.3), (a_column, 0.05))
        ]
        variance = f"1/{{value}}+1/{{reference}}-(1/{total}+1/{reference_size})"
        column = self._add_positive_formulas(
            sample_index, "weight", f"IF(AND({','.join(conditions)}),1/MAX({variance},1E-30),0)"
        )
        weights, m_values = (self.worksheet.format_column(self.rows, k) for k in (column, m_column))
        mean = f"SUMPRODUCT({weights},{m_values})/SUM({weights})"
        return f"IF(SUM({weights})>0,EXP({mean})*{reference_size},{total})"

    def _format_trim_condition(self, column: int, trim: float, record: RecordWriter) -> str:
        """Return the condition that a row's average rank in `column` is not trimmed."""
        values = self.worksheet.format_column(self.rows, column)
        count = f"COUNT({values})"
        trim_count = record.add_formula(f"Number trimmed at {trim:.0%}", f"INT({count}*{trim})")
        bounds = []
        for function, operator in (("SMALL", "<"), ("LARGE", ">")):
            bound = f"{function}({values},{trim_count}+1)"
            outer, tied = (
                f"SUMPRODUCT(ISNUMBER({values})*({values}{comparison}{bound}))"
                for comparison in (operator, f"{operator}=")
            )
            is_retained = f"({outer}+1+{tied})/2>={trim_count}+1"
            formula = f"IF({count}=0,0,IF({is_retained},{bound},{function}({values},{tied}+1)))"
            bounds.append(record.add_formula("Bound", formula))
        cell = self.worksheet.format_cell(1, column).removesuffix("1") + "{row}"
        return f"{cell}>={bounds[0]},{cell}<={bounds[1]}"

    def _add_positive_formulas(self, sample_index: int, label: str, template: str) -> int:
        """Add a column for the positive values that enter the normalisation."""

        def format_formula(row: int) -> str:
            value = self.table.format_value(row, sample_index)
            formula = template.format(value=value, reference=f"$B{row}", row=row)
            return f'IF(N({value})>0,{formula},"")'

        return self._add_formulas(
            f"{sample_index + 1}: {label}", self.term.reference, format_formula
        )

    def _add_formulas(self, label: str, constants: Array, format_row: Callable[[int], str]) -> int:
        """Add a column with a formula wherever `constants` is not NaN, and return its number."""
        self._column_count += 1
        self.worksheet.write_cell(1, self._column_count, label, is_bold=True)
        for row in (np.flatnonzero(~np.isnan(constants)) + _FIRST_ROW).tolist():
            self.worksheet.write_formula(row, self._column_count, format_row(row))
        return self._column_count

    def _add_constants(self, label: str, constants: Array) -> str:
        self._column_count += 1
        self.worksheet.write_cell(1, self._column_count, label, is_bold=True)
        for row, value in zip(self.rows, constants.tolist(), strict=True):
            if not math.isnan(value):
                self.worksheet.write_cell(row, self._column_count, value)
        return self.worksheet.format_column(self.rows, self._column_count)


def _format_transform(term: TableTerm, value: str) -> str:
    floor = format_number(term.floor)
    clipped = f"MIN(MAX({value},{floor}),1-{floor})"
    return {
        "none": value,
        "log2": f"LOG(MAX({value}+{format_number(term.pseudocount)},{floor}),2)",
        "arcsine": f"ASIN(SQRT({clipped}))",
        "m_value": f"LOG({clipped}/(1-{clipped}),2)",
    }[term.transform]
