"""Read a study's tables and sheet into a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from foldwise.config.data import RowSelection, SourceSection
from foldwise.config.ingest_config import DataSettings
from foldwise.config.names import OMICS, get_assay_name, merge_assay_findings, prefix_errors
from foldwise.core.annotated_data import get_matrix
from foldwise.core.arrays import Array
from foldwise.core.column_schema import ColumnSchema
from foldwise.core.extreme_values import check_extreme_values
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, format_examples
from foldwise.io.join import assays, selection
from foldwise.io.join.pooling import pool_tables
from foldwise.io.join.quality_control import find_qc_failures
from foldwise.io.join.read_source import read_joined_table
from foldwise.io.join.sources import Sources, resolve_study_sources
from foldwise.io.names import match_name, resolve_name
from foldwise.io.sheets.folds import UNLISTED_FOLD, read_folds
from foldwise.io.sheets.missing_codes import blank_missing_values
from foldwise.io.sheets.outcome import build_outcome_parser, is_labelled
from foldwise.io.sheets.reader import SheetReader
from foldwise.io.table import Table, build_findings
from foldwise.io.tables import metadata_columns
from foldwise.io.tables.values import check_values


@dataclass(frozen=True)
class Dataset:
    """The tables, outcome and sheet of a study or an external cohort."""

    adata: AnnData
    """Samples sorted by id, features sorted by name.

    Several tables are concatenated column-wise.
    """
    outcome: Array
    """Each sample's label. In an external cohort, "" or NaN marks an unlabelled sample."""
    sheet: pd.DataFrame
    """`adata.obs` with the sheet's original column names, some of which h5ad cannot store."""
    findings: list[Finding] = field(default_factory=list)
    folds: Array | None = None
    """The folds of `split.file`, of shape (repeats, samples), numbered as in the file."""
    keep_features: dict[str, list[str]] = field(default_factory=dict)
    """By table, the features to keep after normalisation, which needs all features."""
    sheet_options: dict[str, SourceSection] = field(default_factory=lambda: {"": SourceSection()})
    """By pooled cohort, the keys that describe its sheet. A single sheet has the name ""."""
    outcome_schemas: list[ColumnSchema] = field(default_factory=list)
    """How a study's outcome columns are written."""
    sheet_names: Array | None = None
    """For each sample, a name for its sheet; None if batch names are the same in all sheets."""
    value_columns: list[str] = field(default_factory=list)
    """In an external cohort, its columns of times or else of the outcome."""

    @cached_property
    def reader(self) -> SheetReader:
        return SheetReader(self.sheet, self.sheet_options)

    @cached_property
    def tables(self) -> dict[str, AnnData]:
        return assays.split_tables(self.adata)

    def has_table(self, table: str) -> Array:
        """Return a mask of the samples that have `table`."""
        return self.adata.obs_names.isin(self.tables[table].obs_names)

    @property
    def is_labelled(self) -> Array:
        return is_labelled(self.outcome)

    def get_column(self, name: str, key: str) -> Array:
        """Return the sheet column `name` with unified spellings, and "" where missing.

        `key` is the study key that refers to the column, for error messages.
        """
        return self.reader.read_text(name, key)


@dataclass(frozen=True)
class _LoadedTable:
    """One table of a study, after pooling its cohorts."""

    table: Table
    is_included: Array
    """A mask of the samples that belong to the study."""
    unusable_by_reason: dict[str, Array]
    """Masks of the empty or shallow samples, by reason."""
    keep_features: list[str] | None
    read_as: dict[str, str]


def read_dataset(study: DataSettings, sources: Sources | None = None) -> Dataset:
    """Read the labelled, usable samples of `study`. `sources` overrides the study's sources."""
    sources, loaded_tables = sources or resolve_study_sources(study), {}
    for name, pooled_sources in sources.items():
        with prefix_errors(name):
            loaded_tables[name] = _read_table(pooled_sources, study)
    if list(loaded_tables) == [OMICS]:
        tables = assays.wrap_single_table(loaded_tables[OMICS].table, loaded_tables[OMICS].read_as)
        is_included = loaded_tables[OMICS].is_included
        unusable_by_reason = loaded_tables[OMICS].unusable_by_reason
    else:
        tables = _combine_assays(loaded_tables, study)
        is_included = np.ones(len(tables.table.obs), bool)
        unusable_by_reason = {}
    keep_features = {
        name: loaded.keep_features for name, loaded in loaded_tables.items() if loaded.keep_features
    }
    table = tables.table
    del loaded_tables
    sheet_options = _collect_sheet_options(sources, study)
    parser = build_outcome_parser(study.outcome)
    row_indices = selection.sort_rows_by_id(table, is_included)
    ids = table.obs.index.to_numpy()[row_indices]
    reader = SheetReader(table.obs.iloc[row_indices], sheet_options)
    values, findings = parser.parse_study_labels(reader)

    # Report each excluded sample once, under the first reason that applies.
    is_retained = is_labelled(values)
    for reason, is_unusable in unusable_by_reason.items():
        descriptions = [
            f"{ids[index]} ({values[index]})"
            for index in np.flatnonzero(is_retained & is_unusable[row_indices])
        ]
        findings += build_findings(
            "samples-empty", descriptions, "sample", f"Excluded {{}} {reason}", "warning"
        )
        is_retained = is_retained & ~is_unusable[row_indices]
    folds = None
    if study.split.file:
        folds, fold_findings = read_folds(study.split.file, ids.tolist(), study.data[0].encoding)
        is_unlisted = is_retained & (folds[0] == UNLISTED_FOLD)
        template = "Excluded {} that `split.file` lacks"
        findings += fold_findings + build_findings(
            "samples-left-out", ids[is_unlisted], "sample", template
        )
        is_retained = is_retained & ~is_unlisted
        folds = folds[:, is_retained]
    if not is_retained.any():
        reasons = " ".join(f"{finding.text}." for finding in findings)
        raise UserError(f"{table.path}: no sample is left for training. {reasons}")
    values = parser.validate_labels(values[is_retained])

    adata, sheet = tables.to_anndata(row_indices[is_retained])
    dataset = Dataset(
        adata,
        values,
        sheet,
        [*table.findings, *findings],
        folds,
        keep_features,
        sheet_options,
        parser.describe_columns(reader),
        _name_separate_sheets(sheet, sheet_options),
    )
    dataset.findings.extend(_check_dataset_values(dataset, sources, study))
    return dataset


def _collect_sheet_options(sources: Sources, study: DataSettings) -> dict[str, SourceSection]:
    """Return each pooled cohort's first source. An assay's own `decimal` is about its table."""
    sheet_decimals = {data.decimal for data in study.data}
    options: dict[str, SourceSection] = {}
    for pooled_sources in sources.values():
        for name, source in pooled_sources.items():
            decimal = source.decimal if source.decimal in sheet_decimals else None
            options.setdefault(name, source.model_copy(update={"decimal": decimal}))
    return options


def _name_separate_sheets(
    sheet: pd.DataFrame, options: Mapping[str, SourceSection]
) -> Array | None:
    """Return, for each sample, the first cohort that has the same sheet file."""
    first_cohorts: dict[object, str] = {}
    sheet_names = {
        name: first_cohorts.setdefault(get_sheet_file(source), name)
        for name, source in options.items()
    }
    if len(first_cohorts) == 1 or any(source.shared_batches for source in options.values()):
        return None
    return np.array([sheet_names[name] for name in sheet["cohort"]], object)


def get_sheet_file(source: SourceSection) -> tuple[object, ...]:
    """Return a key that is equal for sources whose sheet is the same."""
    return (source.samples or source.table, source.worksheet)


def _combine_assays(
    loaded_tables: Mapping[str, _LoadedTable], study: DataSettings
) -> assays.CombinedTables:
    """Combine the tables. A sample that is unusable at any rank loses the entire assay."""
    tables, unusable_ids = {}, dict[str, set[str]]()
    for name, loaded in loaded_tables.items():
        tables[name] = loaded.table
        for reason, is_unusable in loaded.unusable_by_reason.items():
            ids = loaded.table.obs.index[is_unusable & loaded.is_included]
            unusable_ids.setdefault(get_assay_name(name), set()).update(ids)
            template = f"Excluded {{}} {reason}"
            tables[name] = tables[name].add_findings(
                build_findings("samples-empty", ids, "sample", template, "warning")
            )
    for name, loaded in loaded_tables.items():
        is_unusable = loaded.table.obs.index.isin(unusable_ids[get_assay_name(name)])
        tables[name] = tables[name].take(loaded.is_included & ~is_unusable)
    read_as = {name: loaded.read_as for name, loaded in loaded_tables.items()}
    combined = assays.combine_tables(tables, read_as, study.outcome.columns)
    assays.validate_sample_overlap(combined)
    return combined


def _check_dataset_values(dataset: Dataset, sources: Sources, study: DataSettings) -> list[Finding]:
    findings_by_table = {}
    for name, table in dataset.tables.items():
        embedded_sources = [
            source for source in sources[name].values() if source.samples in (None, source.table)
        ]
        with prefix_errors(name):
            if not table.n_obs:
                raise UserError("data.table: none of its samples has an outcome.")
            if embedded_sources and table.uns["format"] not in ("h5ad", "h5mu"):
                _reject_recoded_outcome(
                    table, dataset.outcome[dataset.has_table(name)], embedded_sources, study
                )
            try:
                findings_by_table[name] = check_extreme_values(
                    get_matrix(table), list(table.obs_names), list(table.var_names)
                )
            except UserError as error:
                raise UserError(f"data.table: {error}") from None
    return merge_assay_findings(findings_by_table)


def _serialize_read_as(table: Table, source: SourceSection) -> dict[str, str]:
    if table.aggregation:
        read_as = RowSelection(
            sum_by=table.aggregation.group_column, where=table.aggregation.row_filter
        )
    elif source.qc:
        read_as = RowSelection(qc=source.qc.where)
    else:
        return {}
    return {"read_as": read_as.model_dump_json(exclude_defaults=True)}


def _read_table(sources: Mapping[str, SourceSection], study: DataSettings) -> _LoadedTable:
    renamed: dict[str, str] = {}
    first_source = next(iter(sources.values()))
    dropped_features = [name for source in sources.values() for name in source.features.drop]
    if list(sources) == [""]:
        table, is_included, qc_failures = _read_cohort_table(first_source, study, dropped_features)
        min_depths: Array = np.array(first_source.min_depth or -np.inf)
    else:
        cohort_tables, qc_failures = {}, []
        for name, source in sources.items():
            table, is_included, cohort_failures = _read_cohort_table(
                source, study, dropped_features
            )
            cohort_tables[name] = table.take(is_included)
            qc_failures += cohort_failures
        table, renamed = pool_tables(cohort_tables)
        is_included = np.ones(len(table.obs), bool)
        min_depths = np.array([sources[name].min_depth or -np.inf for name in table.obs["cohort"]])
    table, keep_features = selection.select_features(table, list(sources.values()), renamed)
    if qc_failures:
        # A feature that fails QC in one cohort is dropped from all, or its missing values would
        # identify that cohort.
        table = table.filter_features(
            ~table.var.index.isin([renamed.get(id, id) for id in qc_failures])
        )
        if not len(table.var):
            raise UserError(
                "data.qc.max_rsd: every feature fails the threshold in the QC samples. Increase it."
            )
    unusable_by_reason = selection.flag_unusable_samples(table, min_depths)
    return _LoadedTable(
        table,
        is_included,
        unusable_by_reason,
        keep_features,
        _serialize_read_as(table, first_source),
    )


def _read_cohort_table(
    source: SourceSection, study: DataSettings, dropped_features: list[str]
) -> tuple[Table, Array, list[str]]:
    """Return one table with its sheet, the mask of study samples, and the features failing QC."""
    split = study.split
    stratify = split.stratify if isinstance(split.stratify, list) else []
    sheet_columns = [*study.outcome.required_columns, split.group_column, split.by, *stratify]
    sheet_columns += [split.matched, study.batch, *study.covariates, *study.confounders]
    joined = read_joined_table(
        source, [name for name in sheet_columns if name], source.features.declared_features
    )
    table = joined.table
    table = replace(table, obs=blank_missing_values(table.obs, source))
    if source.samples is None and not match_name(study.outcome.column, table.obs):
        raise UserError(
            f"outcome.column: {table.path.name} has no column '{study.outcome.column}'. Set "
            "`data.samples` to the sample sheet, or choose one of the table's columns: "
            f"{format_examples([*table.obs, *table.features[:5]], 8)}."
        )
    resolve_name(
        study.outcome.column, table.obs, "outcome.column", f"a column of {joined.sheet_path.name}"
    )
    if table.kind is None:
        raise UserError(
            f"data.kind: is required, because the format of {table.path.name} does not determine "
            "it. Set `counts` (reads per gene), `abundance` (taxa), `intensity` (proteins or "
            "arrays, not log-transformed) or `continuous` (anything already normalised)."
        )
    if not source.features.keep and "*" not in source.features.include:
        metadata_columns.reject_suspected_metadata(table, dropped_features)
    unlisted_ids = table.obs.index[~joined.is_listed]
    findings = check_values(table)
    findings += build_findings(
        "samples-left-out", unlisted_ids, "sample", "Excluded {} that the sheet lacks"
    )
    qc_failures: list[str] = []
    if source.qc and source.qc.max_rsd:
        qc_failures, qc_findings = find_qc_failures(table, joined.is_qc, source.qc.max_rsd)
        findings += qc_findings
    return table.add_findings(findings), joined.is_listed & joined.is_selected, qc_failures


def _reject_recoded_outcome(
    table: AnnData, outcome: Array, sources: Sequence[SourceSection], study: DataSettings
) -> None:
    """Reject a feature that is a numeric copy of the outcome, in a table that embeds its sheet."""
    levels, first_indices, codes = np.unique(outcome, return_index=True, return_inverse=True)
    if len(outcome) < 5 * len(levels):
        return
    values = get_matrix(table)
    values_by_level = values[first_indices]
    candidate_indices = np.flatnonzero(np.ptp(values_by_level, axis=0) > 0)
    for row, code in zip(values, codes, strict=True):
        is_equal = row[candidate_indices] == values_by_level[code, candidate_indices]
        candidate_indices = candidate_indices[is_equal]
    declared_features = {name for source in sources for name in source.features.declared_features}
    if copies := [
        name for name in table.var.index[candidate_indices] if name not in declared_features
    ]:
        raise UserError(
            f"{sources[0].table}: the column {format_examples(copies)} is a numeric copy of the "
            f"outcome '{study.outcome.column}'. List it in `data.features.drop`."
        )
