"""Read the comparators and subgroups of an external cohort."""

from foldwise.config.ingest_config import DataSettings
from foldwise.core.findings import Finding
from foldwise.data.evaluation_columns import EvaluationColumns
from foldwise.data.ingest.evaluation_columns import read_columns
from foldwise.inference.cohorts.new_sheet import read_new_sheet
from foldwise.inference.cohorts.sheet import format_covariate_key
from foldwise.io.join.dataset import Dataset


def read_cohort_columns(
    dataset: Dataset, study: DataSettings, study_columns: EvaluationColumns
) -> tuple[EvaluationColumns, list[Finding]]:
    """Return the columns of `dataset`, with its covariates validated against `study_columns`."""
    sheet = read_new_sheet(dataset.reader, study_columns.schemas)
    cells = {
        schema.name: sheet.columns[key]
        for schema in study_columns.schemas
        if (key := format_covariate_key(schema.name)) in sheet.columns
    }
    columns, findings = read_columns(dataset, study, cells, study_columns.feature_ids)
    findings += sheet.findings
    if absent_names := [name for name in study.subgroups if name not in columns.subgroups]:
        text = "The sheet has no values of these `subgroups`"
        findings.append(Finding("subgroups-absent", "note", text, absent_names))
    return columns, findings
