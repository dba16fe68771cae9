"""Read an external cohort from files, and convert it to `Samples`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foldwise.config.data import OutcomeSection
from foldwise.config.ingest_config import list_evaluation_columns
from foldwise.config.schema import StudyConfig
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import scatter_rows
from foldwise.core.column_schema import STATUS, ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError
from foldwise.data.matching import match_new_samples
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Assay, Design, Samples
from foldwise.inference.cohorts.new_sheet import NewSheet, check_new_outcome, read_new_sheet
from foldwise.inference.cohorts.requirements import (
    list_feature_identifiers,
    list_required_schemas,
    list_sheet_columns,
)
from foldwise.inference.model import Model
from foldwise.io.join.cohort import read_cohort
from foldwise.io.join.dataset import Dataset
from foldwise.io.join.sheet_options import get_sheet_file
from foldwise.io.join.sources import TableSource, resolve_cohort_sources, resolve_study_sources
from foldwise.io.sheets.statuses import ANY_STATUS


@dataclass(frozen=True)
class CohortReader:
    """Reads an external cohort as the training data were read."""

    classes: list[str]
    feature_ids: list[str]
    """Names that must be read as features, even if they look like metadata columns."""
    sheet_columns: list[str]
    row_selections: dict[str, str | None]
    """By table name, the study's `RowSelection` as JSON."""
    schemas: list[ColumnSchema]

    @classmethod
    def from_model(cls, model: Model, model_name: str) -> Self:
        tables = (schema.table for schema in model.feature_schemas.values())
        return cls(
            model.classes,
            list_feature_identifiers(model),
            list_sheet_columns(model, model_name),
            {table: model.get_read_options(table).get("read_as") for table in tables},
            list_required_schemas(model, model_name),
        )

    def with_explicit_event(self) -> Self:
        """Return a reader for a cohort that names its own event, and so has its own coding."""
        schemas = [
            replace(schema, levels=[ANY_STATUS]) if STATUS in schema.roles else schema
            for schema in self.schemas
        ]
        return replace(self, schemas=schemas)

    def _with_evaluation_columns(self, study: StudyConfig) -> Self:
        """Return a reader of the columns of comparators and subgroups too, with missing codes."""
        columns = list_evaluation_columns(study)
        schemas = [
            ColumnSchema(
                name,
                missing_values=[
                    code for data in study.data for code in data.get_missing_values(name)
                ],
            )
            for name in columns
        ]
        return replace(
            self, sheet_columns=[*self.sheet_columns, *columns], schemas=[*schemas, *self.schemas]
        )

    def read_study_cohort(self, study: StudyConfig, name: str) -> Dataset:
        """Read the entry `name` of the study's `cohorts`, with the study's names for everything."""
        sources, outcome = resolve_cohort_sources(study, name)
        study_sheets = {
            get_sheet_file(source): source
            for pooled_sources in resolve_study_sources(study).values()
            for source in pooled_sources.values()
        }
        for table, source in sources.items():
            if get_sheet_file(source) in study_sheets:
                sources[table] = _inherit_sheet_keys(source, study_sheets[get_sheet_file(source)])
        reader = self._with_evaluation_columns(study)
        if positive := study.cohorts[name].outcome.positive:
            if not outcome.time:
                raise UserError("outcome.positive: is for survival. Use `outcome.classes`.")
            outcome = outcome.model_copy(update={"positive": positive, "classes": None})
            return reader.with_explicit_event().read(sources, outcome)
        return reader.read(sources, outcome)

    def read(self, sources: Mapping[str, TableSource], outcome: OutcomeSection | None) -> Dataset:
        return read_cohort(
            sources,
            outcome,
            classes=self.classes,
            feature_ids=self.feature_ids,
            sheet_columns=self.sheet_columns,
            read_as=self.row_selections,
            schemas=self.schemas,
        )


def _inherit_sheet_keys(source: TableSource, study_source: TableSource) -> TableSource:
    """Return `source`, whose sheet is that of `study_source`, with the keys that describe it."""
    keys = {
        "shared_batches": True,
        "date_order": source.date_order or study_source.date_order,
        "verified_columns": [*source.verified_columns, *study_source.verified_columns],
    }
    return source.model_copy(update=keys)


def validate_cohort_sheet(
    dataset: Dataset, outcome: Outcome, schemas: Sequence[ColumnSchema]
) -> NewSheet:
    """Return the canonical sheet of `dataset`, with findings about it and about its `outcome`."""
    sheet = read_new_sheet(dataset.reader, schemas)
    verified_columns = dataset.sheet_options[""].verified_columns
    findings = check_new_outcome(outcome, schemas, verified_columns, dataset.value_columns)
    return replace(sheet, findings=sheet.findings + findings)


def build_cohort_samples(
    dataset: Dataset, model: Model, model_name: str
) -> tuple[Samples, list[Finding]]:
    """Return the samples of `dataset` for `model_name`, and all findings from reading them."""
    ids = np.array(list(dataset.adata.obs_names), object)
    outcome = model.outcome.encode_labels(dataset.outcome)
    sheet = validate_cohort_sheet(dataset, outcome, list_required_schemas(model, model_name))
    design = Design(ids, outcome, sheet.groups, strata=np.full(len(ids), "", object))
    assays = {name: _build_assay(dataset, name) for name in dataset.tables}
    samples = match_new_samples(Samples(design, assays, sheet.columns))
    return samples, dataset.findings + sheet.findings


def _build_assay(dataset: Dataset, name: str) -> Assay:
    table, is_measured = dataset.tables[name], dataset.has_table(name)
    return Assay(
        scatter_rows(len(is_measured), np.flatnonzero(is_measured), get_matrix(table)),
        np.array(list(table.var_names), object),
        table.uns["kind"],
        measured_mask=None if is_measured.all() else is_measured,
        database=table.uns.get("database"),
    )
