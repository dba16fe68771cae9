"""Read one table of a study: map its features, pool its cohorts, and select its features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.data import RowSelection, SourceSection
from foldwise.config.ingest_config import DataSettings, list_evaluation_columns
from foldwise.core.arrays import Array
from foldwise.core.findings import Level
from foldwise.core.messages import UserError, format_examples
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS
from foldwise.io.join import selection
from foldwise.io.join.feature_lists import list_candidate_names, list_declared_features
from foldwise.io.join.feature_mapping import FeatureMapping
from foldwise.io.join.mapped_table import map_table, read_mapping, validate_mapping_applies
from foldwise.io.join.pooling import pool_tables
from foldwise.io.join.quality_control import find_qc_failures
from foldwise.io.join.read_source import annotate_mapped_table, read_joined_table
from foldwise.io.join.shared_features import find_shared_features
from foldwise.io.join.sheet import JoinedTable
from foldwise.io.names import match_name, resolve_name
from foldwise.io.sheets.missing_codes import blank_missing_values
from foldwise.io.table import Table, build_findings
from foldwise.io.tables import metadata_columns
from foldwise.io.tables.values import check_values


@dataclass(frozen=True)
class StudyTable:
    """One table of a study, after pooling its cohorts."""

    table: Table
    is_included: Array
    """A mask of the samples that belong to the study."""
    unusable_by_reason: dict[str, Array]
    """Masks of the empty or shallow samples, by reason."""
    keep_features: list[str] | None
    read_as: dict[str, str]
    mapping: FeatureMapping
    """For new tables: that of the first pooled cohort, without the features to drop."""


@dataclass(frozen=True)
class _Part:
    """The table of one pooled cohort."""

    table: Table
    is_included: Array
    usable_ids: set[str]
    """The features that a model may use: with a mapping, only its new names."""
    qc_failures: list[str]
    mapping: FeatureMapping


def read_study_table(
    table_name: str, sources: Mapping[str, SourceSection], study: DataSettings
) -> StudyTable:
    """Return the table `table_name` from its `sources`, which are keyed by pooled cohort."""
    dropped_names = {
        name
        for source in sources.values()
        for name in list_candidate_names(source.features.drop, source.encoding)
    }
    parts = {name: _read_part(source, study, dropped_names) for name, source in sources.items()}
    first_source, mapping = next(iter(sources.values())), next(iter(parts.values())).mapping
    usable_ids = [part.usable_ids for part in parts.values()]
    qc_failures = [id for part in parts.values() for id in part.qc_failures]
    renamed: dict[str, str] = {}
    if list(sources) == [""]:
        table, is_included = parts[""].table, parts.pop("").is_included
        min_depths: Array = np.array(first_source.min_depth or -np.inf)
    else:
        table, renamed = pool_tables({name: _take_included(parts.pop(name)) for name in sources})
        is_included = np.ones(len(table.obs), bool)
        min_depths = np.array([sources[name].min_depth or -np.inf for name in table.obs["cohort"]])
    row_selection = _build_row_selection(table, first_source)

    usable_ids = [{renamed.get(id, id) for id in ids} for ids in usable_ids]
    allowed_ids = set.union(*usable_ids)
    if any(source.features.shared for source in sources.values()):
        shared_ids = find_shared_features(table, table_name, study, row_selection)
        shared_ids = shared_ids.intersection(*usable_ids)
        template = "Excluded {} that not every cohort has"
        table = table.add_findings(
            build_findings("features-left-out", allowed_ids - shared_ids, "feature", template)
        )
        allowed_ids = shared_ids
    failed_ids = [renamed.get(id, id) for id in qc_failures]
    table, keep_features = selection.select_features(
        table, list(sources.values()), renamed, allowed_ids
    )
    table = _drop_qc_failures(table, failed_ids)
    if keep_features:
        keep_features = sorted(set(keep_features) - set(failed_ids)) or keep_features
    read_as = {}
    if row_selection != RowSelection():
        read_as["read_as"] = row_selection.model_dump_json(exclude_defaults=True)
    unusable_by_reason = selection.flag_unusable_samples(table, min_depths)
    return StudyTable(table, is_included, unusable_by_reason, keep_features, read_as, mapping)


def _take_included(part: _Part) -> Table:
    return part.table.take(part.is_included)


def _build_row_selection(table: Table, source: SourceSection) -> RowSelection:
    if table.aggregation:
        return RowSelection(
            sum_by=table.aggregation.group_column, where=table.aggregation.row_filter
        )
    return RowSelection(qc=source.qc.where) if source.qc else RowSelection()


def _drop_qc_failures(table: Table, failed_ids: list[str]) -> Table:
    """Drop `failed_ids` from every cohort, or their missing values would identify one."""
    table = table.filter_features(~table.var.index.isin(failed_ids))
    if not len(table.var):
        raise UserError(
            "data.qc.max_rsd: every feature fails the threshold in the QC samples. Increase it."
        )
    return table


def _read_part(source: SourceSection, study: DataSettings, dropped_names: set[str]) -> _Part:
    mapping = read_mapping(source.mapping, source.encoding) if source.mapping else {}
    joined = _read_validated_table(source, study, dropped_names)
    table, usable_ids = joined.table, set(joined.table.features)
    if source.mapping:
        validate_mapping_applies(table, mapping, source.mapping)
        table, usable_ids = _map_training_table(table, mapping, dropped_names)
        table = annotate_mapped_table(table, source)
        mapping = {old: new for old, new in mapping.items() if old not in dropped_names}
    qc_failures: list[str] = []
    if source.qc and source.qc.max_rsd:
        qc_failures, qc_findings = find_qc_failures(table, joined.is_qc, source.qc.max_rsd)
        table = table.add_findings(qc_findings)
    return _Part(table, joined.is_listed & joined.is_selected, usable_ids, qc_failures, mapping)


def _map_training_table(
    table: Table, mapping: FeatureMapping, dropped_names: set[str]
) -> tuple[Table, set[str]]:
    """Return the mapped `table`, and its features that have one of the mapping's new names.

    Other features would have no counterpart in a cohort. Those of counts or abundances stay in the
    table, as they are part of a sample's total.
    """
    table = map_table(table, mapping, dropped_names)
    usable_ids = set(mapping.values()).intersection(table.features)
    unmapped_ids = set(table.features) - usable_ids - dropped_names
    level: Level = "warning" if len(unmapped_ids) > len(usable_ids) else "note"
    template = "Excluded {} that the mapping lacks"
    table = table.add_findings(
        build_findings("features-left-out", unmapped_ids, "feature", template, level)
    )
    if table.kind not in COMPOSITIONAL_KINDS:
        table = table.filter_features(~table.var.index.isin(unmapped_ids))
    return table, usable_ids


def _read_validated_table(
    source: SourceSection, study: DataSettings, dropped_names: set[str]
) -> JoinedTable:
    split = study.split
    stratify = split.stratify if isinstance(split.stratify, list) else []
    sheet_columns = [*study.outcome.required_columns, split.group_column, split.by, *stratify]
    sheet_columns += [split.matched, study.batch, *study.covariates, *study.confounders]
    sheet_columns += list_evaluation_columns(study)
    joined = read_joined_table(
        source, [name for name in sheet_columns if name], list_declared_features(source)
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
        metadata_columns.reject_suspected_metadata(table, dropped_names)
    unlisted_ids = table.obs.index[~joined.is_listed]
    findings = check_values(table)
    findings += build_findings(
        "samples-left-out", unlisted_ids, "sample", "Excluded {} that the sheet lacks"
    )
    return replace(joined, table=table.add_findings(findings))
