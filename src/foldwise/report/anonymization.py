"""Remove sample and subject IDs from a study's results before any section reads them.

A section cannot display an ID that it never receives. Result tables must keep IDs in the columns
`sample` and `group`, and levels of a sheet column in the columns that `_LEVEL_COLUMNS` lists.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from foldwise.core.findings import Finding
from foldwise.core.messages import format_count
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.results.columns import DEPTH_CONFOUNDER, LEVEL_PREFIX
from foldwise.evaluation.results.summary import StudyKeys, Summary
from foldwise.report.results import Results, filter_rows

_CODES_WITHOUT_SAMPLE_IDS = {
    "answer-unused",
    "assay-not-adapted",
    "column-predicts-outcome",
    "column-restates-outcome",
    "comparator-incomplete",
    "feature-names",
    "feature-separates-classes",
    "features-absent",
    "features-left-out",
    "folds-excluded",
    "held-out-given",
    "subgroups-absent",
    "table-corrected",
    "values-missing",
}
"""Codes of the findings whose `names` are kept. All other `names` are treated as sample IDs."""
_REPLACEMENT_TEXTS = {
    "subjects-divided": "Samples look like repeats of the same subjects, and the split may put one "
    "subject on both sides."
}
"""Replacement text, by code, for findings whose text quotes subject IDs."""
_LEVEL_COLUMNS = {
    "metrics": ["subset"],
    "sites": ["site"],
    "site_performance": ["site"],
    "transfer": ["trained", "tested"],
}
_MAX_FILTER_VALUES = 5
"""A longer list of values in the study key `where` is treated as a list of IDs."""
_MIN_SUBJECTS_PER_LEVEL = 5
"""A column with fewer subjects in a typical level may identify subjects or families."""


@dataclass(frozen=True)
class SampleIdEncoder:
    """A reversible mapping from the sample IDs of a study and its cohorts to integers."""

    ids: pd.Index

    @classmethod
    def from_results(cls, results: Results) -> Self:
        columns = [table["sample"] for table in results.tables.values() if "sample" in table]
        return cls(pd.Index(pd.concat(columns).unique()))

    def encode(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with integer codes in its `sample` and `group` columns."""
        encoded_columns = {}
        if "sample" in table:
            encoded_columns["sample"] = self.ids.get_indexer(pd.Index(table["sample"]))
        if "group" in table:
            encoded_columns["group"] = pd.factorize(table["group"])[0]
        return _assign_columns(table, encoded_columns)

    def decode(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with the original IDs in its `sample` column."""
        if "sample" not in table or table["sample"].dtype.kind != "i":
            return table
        return _assign_columns(table, {"sample": self.ids.to_numpy()[table["sample"].to_numpy()]})


def _assign_columns(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """Return `table.assign(**columns)` without copying the other columns."""
    return pd.DataFrame({**dict(table.items()), **columns}, copy=False)


def anonymize_samples(results: Results, encoder: SampleIdEncoder) -> Results:
    """Return `results` without sample or group IDs in tables, findings, filters or file names."""
    summary = results.summary
    ids = {*encoder.ids, *map(str, results.get_table("samples")["group"])}
    for finding in summary.findings:
        if finding.code not in _CODES_WITHOUT_SAMPLE_IDS:
            ids.update(finding.names)  # excluded samples appear in no table
    ids -= _get_public_names(summary)
    cohorts = {
        name: replace(cohort, findings=_anonymize_findings(cohort.findings, ids))
        for name, cohort in summary.cohorts.items()
    }
    # With one input file per sample, the file names contain sample IDs.
    input_files = dict.fromkeys(map(tuple, summary.checksums))
    summary = replace(
        summary,
        study_findings=_anonymize_findings(summary.study_findings, ids),
        cohorts=cohorts,
        study=_mask_sample_filters(summary, ids),
        checksums=[
            [f"File {file_number}", digest]
            for file_number, (_, digest) in enumerate(input_files, 1)
        ],
    )
    tables = {name: encoder.encode(table) for name, table in results.tables.items()}
    return replace(results, summary=summary, tables=tables)


def _get_public_names(summary: Summary) -> set[str]:
    """Return the class, cohort and column names, which the page displays in any case."""
    study = summary.study
    return {
        *summary.classes,
        *summary.cohorts,
        *study.covariates,
        *study.confounders,
        *study.subgroups,
    }


def _mask_sample_filters(summary: Summary, ids: set[str]) -> StudyKeys:
    """Return the study keys with any sample or subject IDs in `where` replaced by their count."""

    def mask_values(column: str, values: list[str]) -> list[str]:
        has_ids = len(values) > _MAX_FILTER_VALUES or not ids.isdisjoint(values)
        if has_ids or _is_subject_column(summary, column):
            return [f"among {format_count(len(values), 'listed value')}"]
        return values

    sample_filters = [
        {column: mask_values(column, values) for column, values in sample_filter.items()}
        for sample_filter in summary.study.values.get("where", [])
    ]
    return StudyKeys(summary.study.values | {"where": sample_filters})


def _anonymize_findings(findings: Iterable[Finding], ids: set[str]) -> list[Finding]:
    anonymized = []
    for finding in findings:
        text, names = _mask_ids(_REPLACEMENT_TEXTS.get(finding.code, finding.text), ids), []
        if finding.code in _CODES_WITHOUT_SAMPLE_IDS:
            names = finding.names
        elif finding.names:
            text = text.rstrip(".") + "."
        anonymized.append(
            replace(finding, text=text, names=names, answer=_mask_ids(finding.answer, ids))
        )
    return anonymized


def _mask_ids(text: str, ids: set[str]) -> str:
    """Replace `ids` in `text` with an ellipsis.

    An ID that lacks either digits or letters could be a word or a count, so it is masked only in
    quotes.
    """
    present_ids = [sample_id for sample_id in ids if sample_id in text]
    # Longest first, as one ID may contain another.
    for sample_id in sorted(present_ids, key=lambda name: (-len(name), name)):
        text = text.replace(f"'{sample_id}'", "'…'")
        if re.search(r"\d", sample_id) and re.search(r"[^\W\d]", sample_id):
            text = re.sub(rf"(?<![^\W_]){re.escape(sample_id)}(?![^\W_])", "…", text)
    return text


def anonymize_subjects(results: Results) -> Results:
    """Number the levels of each column that may identify subjects.

    Return the same object if there is no such column.
    """
    for column, levels in _find_subject_columns(results).items():
        pseudonyms = {level: f"no. {level_number}" for level_number, level in enumerate(levels, 1)}
        results = _rename_levels(results, column, pseudonyms)
    return results


def _find_subject_columns(results: Results) -> dict[str, list[str]]:
    """Return the levels of each held-out unit or confounder column that may identify subjects."""
    summary, samples, levels_by_column = results.summary, results.get_table("samples"), {}
    for name in samples:
        if name.startswith(LEVEL_PREFIX) and not name.startswith(LEVEL_PREFIX + DEPTH_CONFOUNDER):
            column = name.removeprefix(LEVEL_PREFIX)
            subject_counts = samples.groupby(name)["group"].nunique()
            if _can_identify_subjects(summary, column, subject_counts.median()):
                levels_by_column[column] = list(samples[name].unique())
    if column := summary.study.unit_column:
        subjects_per_unit = summary.groups / len(summary.units)
        if column in levels_by_column or _can_identify_subjects(summary, column, subjects_per_unit):
            levels_by_column[column] = list(
                dict.fromkeys([*summary.units, *levels_by_column.get(column, [])])
            )
    return levels_by_column


def _can_identify_subjects(summary: Summary, column: str, subjects_per_level: float) -> bool:
    return subjects_per_level < _MIN_SUBJECTS_PER_LEVEL or _is_subject_column(summary, column)


def _is_subject_column(summary: Summary, column: str) -> bool:
    from foldwise.data.checks.column_roles import is_subject_name  # slow import, rarely needed

    is_group = column.casefold() == (summary.study.group_column or "").casefold()
    return is_group or is_subject_name(column)


def _rename_levels(results: Results, column: str, pseudonyms: dict[str, str]) -> Results:
    summary, tables = results.summary, dict(results.tables)
    affected_rows = {"metrics": results.get_table("metrics", by=column)}
    if column == summary.study.unit_column:
        findings = [
            replace(finding, names=[pseudonyms[unit] for unit in finding.names])
            if finding.code == "folds-excluded"
            else finding
            for finding in summary.study_findings
        ]
        units = [pseudonyms[unit] for unit in summary.units]
        summary = replace(summary, units=units, study_findings=findings)
        for name in ("sites", "site_performance"):
            affected_rows[name] = filter_rows(results.get_table(name), cohort=CV)
        affected_rows["transfer"] = results.get_table("transfer")
    for name, rows in affected_rows.items():
        if not rows.empty:
            tables[name] = table = tables[name].copy()
            for level_column in _LEVEL_COLUMNS[name]:
                table.loc[rows.index, level_column] = rows[level_column].map(pseudonyms)
    samples = tables["samples"]
    if LEVEL_PREFIX + column in samples:
        tables["samples"] = _assign_columns(
            samples, {LEVEL_PREFIX + column: samples[LEVEL_PREFIX + column].map(pseudonyms)}
        )
    return replace(results, summary=summary, tables=tables)
