"""A linear model as a workbook of formulas, which recalculate when a user pastes values."""

import math
from collections.abc import Callable

import numpy as np
from openpyxl import Workbook
from openpyxl.styles import Alignment

from foldwise.core.messages import UserError, format_count
from foldwise.data.outcomes.survival import RISK_GROUPS
from foldwise.inference.baseline_hazard import MAX_LOG_HAZARD, STEPS_PER_HORIZON
from foldwise.inference.decisions.survival import list_horizon_columns
from foldwise.inference.export import description
from foldwise.inference.export.linear_form import LinearForm
from foldwise.inference.export.workbook_covariates import CovariateResults, CovariateSheet
from foldwise.inference.export.workbook_tables import (
    INPUT_COLUMN_COUNT,
    SampleFlags,
    TableSheet,
    TermSheet,
)
from foldwise.inference.export.worksheet import RecordWriter, Worksheet

MAX_FEATURES, MAX_RANKED_FEATURES = 30_000, 2_000
"""A workbook looks up each feature among all others, and ranks it among them for each sample."""
_MIN_SAMPLES, _MAX_SAMPLES = 2, 100
_VALUE_BUDGET = 30_000
"""The number of values, over all samples, for which a workbook has formulas."""


def build_workbook(form: LinearForm) -> Workbook:
    """Return the workbook. Raise `UserError` if it would take minutes to recalculate."""
    feature_count = sum(len(term.fill_values) for term in form.terms)
    limit = MAX_RANKED_FEATURES if any(term.is_ranked for term in form.terms) else MAX_FEATURES
    if feature_count > limit:
        raise UserError(
            f"The model reads {feature_count:,} features, and a workbook takes at most {limit:,} "
            "with this preprocessing. Export an .R file instead, or a signature."
        )
    sample_count = min(max(_VALUE_BUDGET // feature_count, _MIN_SAMPLES), _MAX_SAMPLES)
    builder = _WorkbookBuilder(form, sample_count)
    for sample_index in range(sample_count):
        builder.add_sample(sample_index)
    return builder.workbook


class _WorkbookBuilder:
    def __init__(self, form: LinearForm, sample_count: int) -> None:
        self.form, self.workbook = form, Workbook()
        self.workbook.remove(self.workbook.active)
        about = Worksheet(self.workbook, "About")
        suffixes = [f" {k}" for k in range(1, len(form.tables) + 1)] if form.tables[1:] else [""]
        self.inputs = [Worksheet(self.workbook, f"Values{suffix}") for suffix in suffixes]
        self.covariate_inputs = Worksheet(self.workbook, "Covariates") if form.covariates else None
        self.results = Worksheet(self.workbook, "Results")
        self.steps = Worksheet(self.workbook, "Steps")
        self.constants = Worksheet(self.workbook, "Constants")
        self.tables = [
            TableSheet(self.workbook, f"Table{suffix}", table, inputs)
            for suffix, table, inputs in zip(suffixes, form.tables, self.inputs, strict=True)
        ]
        self.terms = [
            TermSheet(self.workbook, f"Term {index}", term, self.tables[term.table_index])
            for index, term in enumerate(form.terms, 1)
        ]
        self.covariates = None
        if self.covariate_inputs:
            self.covariates = CovariateSheet(self.workbook, form.covariates, self.covariate_inputs)
        self._constant_rows = self._write_constants()
        self._write_about(about, sample_count)
        self._write_headers(sample_count)

    def add_sample(self, sample_index: int) -> None:
        """Write a sample's ids on the input sheets, its steps and its row of results."""
        record, position = RecordWriter(self.steps, sample_index + 2), sample_index + 2
        initial_id = f"sample{sample_index + 1}"
        for inputs in self.inputs:
            inputs.write_cell(1, position, initial_id, is_bold=True)
        header_cell = (
            f"INDEX({self.inputs[0].format_whole_columns(INPUT_COLUMN_COUNT)},1,{position})"
        )
        sample_id = record.add_formula("Sample", f'{header_cell}&""')
        flags = [
            table.add_sample(sample_index, sample_id, table is self.tables[0], record)
            for table in self.tables
        ]
        covariates = None
        if self.covariates and self.covariate_inputs:
            self.covariate_inputs.write_cell(position, 1, initial_id)
            covariates = self.covariates.add_sample(sample_id, record)
        is_usable = record.add_formula("Has a usable table", _format_any(flags, "is_usable"))
        fallback = record.add_formula("Fallback", self._format_fallback(flags, is_usable, record))

        def get_constant(label: str) -> str:
            return f"INDEX({self._constant_rows[label]},1,MAX({fallback},1))"

        scores = self._add_scores(sample_index, flags, covariates, get_constant, record)
        outputs = self._format_outputs(scores, is_usable, get_constant, record)
        error = "&".join(item.error for item in flags)
        if covariates:
            error = f'IF({error}<>"",{error},IF({fallback}=0,"",{covariates.error}))'
        error = record.add_formula("Error", error)
        self.results.write_formula(position, 1, f'IF(AND({fallback}=0,{error}=""),"",{sample_id})')
        for column, formula in enumerate(outputs.values(), 2):
            self.results.write_formula(
                position, column, f'IF(OR({fallback}=0,{error}<>""),"",{formula})'
            )
        note = _format_note(flags, covariates, is_usable, fallback)
        self.results.write_formula(
            position, len(outputs) + 2, f'IF(OR({fallback}=0,{error}<>""),{error},{note})'
        )
        for column, name in enumerate(["sample", *outputs, "note"], 1):
            self.results.write_cell(1, column, name, is_bold=True)
            self.results.set_width(column, 16)

    def _write_about(self, about: Worksheet, sample_count: int) -> None:
        paragraphs = list(description.describe_form(self.form, lambda name: f"‘{name}’"))
        for table, inputs in zip(self.form.tables, self.inputs, strict=True):
            subject = f"the assay ‘{table.schema.table}’" if self.inputs[1:] else "your table"
            paragraphs.append(
                f"On the sheet {inputs.title}, enter values beside the features' names, or paste "
                f"{subject} at A1, with features in rows, in any order, and sample ids in row 1."
            )
        if self.covariate_inputs:
            paragraphs.append(
                "On the sheet Covariates, enter each sample's values, or paste your sample sheet "
                "at A1, with sample ids in column A."
            )
        paragraphs.append(
            "Write NA for a missing value. Then read the sheet Results, including its column note. "
            f"It scores the first {format_count(sample_count, 'sample')} of "
            f"{self.inputs[0].title}, and finds them by id on other sheets. Clear old values "
            "before you paste new ones. Do not cut, insert or delete cells, or edit later sheets."
        )
        about.set_width(1, 110)
        for row, text in enumerate(paragraphs, 1):
            about.write_cell(row, 1, text)
            about.sheet.cell(row, 1).alignment = Alignment(wrap_text=True, vertical="top")

    def _write_headers(self, sample_count: int) -> None:
        for table, inputs in zip(self.form.tables, self.inputs, strict=True):
            for row, name in enumerate(["feature", *table.schema.input_columns], 1):
                inputs.write_cell(row, 1, name, is_bold=row == 1)
            inputs.set_width(1, 40)
            inputs.sheet.freeze_panes = "B2"
        if self.covariate_inputs:
            names = ["sample", *(term.name for term in self.form.covariates)]
            for column, name in enumerate(names, 1):
                self.covariate_inputs.write_cell(1, column, name, is_bold=True)
        self.steps.set_width(1, 24)
        cells = self.inputs[0].format_whole_columns(INPUT_COLUMN_COUNT)
        self.results.write_formula(
            sample_count + 3,
            1,
            f"IF(COUNT(INDEX({cells},0,{sample_count + 2}))>0,"
            f'"Only the first {sample_count} samples are scored. Paste the others next.","")',
        )

    def _write_constants(self) -> dict[str, str]:
        """Write a row per constant and a column per fallback. Return the rows' ranges by label."""
        columns = range(2, len(self.form.fallbacks) + 2)
        for column, fallback in zip(columns, self.form.fallbacks, strict=True):
            arrays = {
                "intercept": fallback.intercepts,
                "weight of term": fallback.term_weights,
                "weight of covariates": np.array([fallback.covariate_weight]),
            }
            if baseline := fallback.rule.baseline_hazard:
                arrays |= {"baseline hazard": baseline.hazard, "cutoff": baseline.cutoffs}
                if baseline.competing_hazard is not None:
                    arrays["competing hazard"] = baseline.competing_hazard
                    arrays["competing slope"] = np.array([baseline.competing_slope])
            elif self.form.model.classes:
                arrays |= {
                    f"cost of true class {index}, predicted": costs
                    for index, costs in enumerate(fallback.rule.costs, 1)
                }
            else:
                arrays["half-width"] = fallback.rule.compute_limits(self.form.model.confidence)
            constants = {
                f"{label} {index}": value
                for label, array in arrays.items()
                for index, value in enumerate(array.tolist(), 1)
            }
            for row, (label, value) in enumerate(constants.items(), 1):
                self.constants.write_cell(row, 1, label)
                self.constants.write_cell(row, column, "" if math.isinf(value) else value)
        self.constants.set_width(1, 36)
        rows = {
            label: self.constants.format_range(range(row, row + 1), columns)
            for row, label in enumerate(constants, 1)
        }
        for index, name in enumerate(self.form.model.classes, 1):
            self.constants.write_cell(len(rows) + 1, 1, f"class {index}")
            rows[f"class {index}"] = self.constants.write_cell(len(rows) + 1, 2, name)
        return rows

    def _format_fallback(
        self, flags: list[SampleFlags], is_usable: str, record: RecordWriter
    ) -> str:
        """Return a formula for the number of the first fallback with available tables, or 0."""
        is_available = [
            record.add_formula(
                "Is available", f"IF({is_usable},{item.is_usable},{item.is_measured})"
            )
            for item in flags
        ]
        formula = "0"
        for number, fallback in reversed(list(enumerate(self.form.fallbacks, 1))):
            condition = ",".join(is_available[index] for index in fallback.table_indices)
            formula = record.add_formula("Candidate", f"IF(AND({condition}),{number},{formula})")
        return formula

    def _add_scores(
        self,
        sample_index: int,
        flags: list[SampleFlags],
        covariates: CovariateResults | None,
        get_constant: Callable[[str], str],
        record: RecordWriter,
    ) -> list[str]:
        parts = {
            f"weight of term {number}": sheet.add_sample(
                sample_index, flags[sheet.term.table_index].depth, record
            )
            for number, sheet in enumerate(self.terms, 1)
        }
        if covariates:
            parts["weight of covariates 1"] = covariates.scores
        scores = []
        for index in range(len(self.form.fallbacks[0].intercepts)):
            products = [f"{get_constant(label)}*{part[index]}" for label, part in parts.items()]
            formula = "+".join([get_constant(f"intercept {index + 1}"), *products])
            scores.append(record.add_formula(f"Total score {index + 1}", formula))
        return scores

    def _format_outputs(
        self,
        scores: list[str],
        is_usable: str,
        get_constant: Callable[[str], str],
        record: RecordWriter,
    ) -> dict[str, str]:
        """Return the formula of each column of the results, by its name."""
        model, score = self.form.model, scores[0]
        if model.classes:
            return self._format_class_outputs(scores, get_constant, record)
        if not model.outcome.horizons:
            width = get_constant("half-width 1")
            is_bounded = f"AND({is_usable},ISNUMBER({width}))"
            return {
                "predicted": score,
                "lower": f'IF({is_bounded},{score}-{width},"")',
                "upper": f'IF({is_bounded},{score}+{width},"")',
            }
        outputs, columns = {"risk": score}, list_horizon_columns(model.outcome)
        format_formulas = _format_survival
        if "competing slope 1" in self._constant_rows:
            format_formulas = _format_incidences
        formulas = format_formulas(score, len(columns), get_constant, record)
        for column, formula in zip(columns, formulas, strict=True):
            outputs[column] = f'IF({is_usable},{formula},"")'
        exceeded = (f"({score}>{get_constant(f'cutoff {k}')}+1E-9)" for k in (1, 2))
        groups = ",".join(f'"{group}"' for group in RISK_GROUPS)
        return outputs | {"risk_group": f"CHOOSE(1+{'+'.join(exceeded)},{groups})"}

    def _format_class_outputs(
        self, scores: list[str], get_constant: Callable[[str], str], record: RecordWriter
    ) -> dict[str, str]:
        model = self.form.model
        logits = ["0", *scores] if len(scores) == 1 else scores
        largest = record.add_formula("Largest score", f"MAX({','.join(logits)})")
        odds = [record.add_formula("Odds", f"EXP(MAX({item}-{largest},-700))") for item in logits]
        total = record.add_formula("Sum of odds", "+".join(odds))
        numbers = range(1, len(odds) + 1)
        for predicted in numbers:
            costs = (
                get_constant(f"cost of true class {k}, predicted {predicted}") for k in numbers
            )
            products = (f"{item}*{cost}" for item, cost in zip(odds, costs, strict=True))
            record.add_formula(f"Cost of predicting class {predicted}", "+".join(products))
        rows = range(record.row - len(odds) + 1, record.row + 1)
        expected_costs = self.steps.format_column(rows, record.column)
        names = ",".join(self._constant_rows[f"class {number}"] for number in numbers)
        return {
            "predicted": f"CHOOSE(MATCH(MIN({expected_costs}),{expected_costs},0),{names})",
            **{f"p_{model.classes[k]}": f"{odds[k]}/{total}" for k in model.outcome.display_order},
        }


def _format_survival(
    score: str, horizon_count: int, get_constant: Callable[[str], str], record: RecordWriter
) -> list[str]:
    ratio = record.add_formula("Hazard ratio", f"EXP(MIN({score},{MAX_LOG_HAZARD}))")
    return [
        f"EXP(-MIN({ratio}*{get_constant(f'baseline hazard {number}')},700))"
        for number in range(1, horizon_count + 1)
    ]


def _format_incidences(
    score: str, horizon_count: int, get_constant: Callable[[str], str], record: RecordWriter
) -> list[str]:
    """Return the cumulative incidence at each horizon, as in `BaselineHazard.predict_survival`."""
    ratio = record.add_formula("Hazard ratio", f"EXP(MIN({score},{MAX_LOG_HAZARD}))")
    competing_ratio = record.add_formula(
        "Competing hazard ratio",
        f"EXP(MIN({get_constant('competing slope 1')}*{score},{MAX_LOG_HAZARD}))",
    )
    incidences, last_hazard, last_total = ["0"], "0", "0"
    for step in range(1, horizon_count * STEPS_PER_HORIZON + 1):
        hazard = record.add_formula("Hazard", f"{ratio}*{get_constant(f'baseline hazard {step}')}")
        total = record.add_formula(
            "Total hazard", f"{hazard}+{competing_ratio}*{get_constant(f'competing hazard {step}')}"
        )
        exits = f"(EXP(-MIN({last_total},700))-EXP(-MIN({total},700)))"
        fraction = f"({hazard}-{last_hazard})/MAX({total}-{last_total},1E-300)"
        incidences.append(record.add_formula("Incidence", f"{incidences[-1]}+{exits}*{fraction}"))
        last_hazard, last_total = hazard, total
    return incidences[STEPS_PER_HORIZON::STEPS_PER_HORIZON]


def _format_any(flags: list[SampleFlags], name: str) -> str:
    return f"OR({','.join(getattr(item, name) for item in flags)})"


def _format_note(
    flags: list[SampleFlags], covariates: CovariateResults | None, is_usable: str, fallback: str
) -> str:
    conditions = {
        description.LOW_COVERAGE_NOTE: f"NOT({is_usable})",
        description.FALLBACK_NOTE: f"{fallback}>1",
        description.SCALE_NOTE: _format_any(flags, "has_other_scale"),
    }
    if covariates:
        conditions[description.COVARIATE_NOTE] = covariates.is_unusual
    parts = (f'IF({condition},"; {note}","")' for note, condition in conditions.items())
    return f"MID({'&'.join(parts)},3,500)"
