"""Resolve the study keys for each table of a study or an external cohort. Avoids slow imports."""

import re
from collections.abc import Sequence
from pathlib import Path

from foldwise.config.data import (
    CohortOutcomeSection,
    CohortSection,
    DataSection,
    OutcomeSection,
    SourceSection,
)
from foldwise.config.ingest_config import DataSettings
from foldwise.config.names import OMICS, get_assay_name, join_name, validate_assay_names
from foldwise.config.schema import StudyConfig
from foldwise.config.settings import Options
from foldwise.core.messages import UserError, format_examples, suggest_name
from foldwise.io.names import VIEW_COLUMN, find_duplicates, normalize_name
from foldwise.io.paths import get_file_stem
from foldwise.io.text.compression import detect_container, read_first_bytes

# A cohort with a separate file inherits the keys about values, not those about file layout.
_VALUE_KEYS = ("kind", "rank", "taxonomy", "features", "min_depth", "encoding")
_ANNOTATION_KEYS = ("annotation", "annotation_worksheet")
_TABLE_KEYS = ("table", "format", "orientation", "layer", "decimal")
_SHEET_KEYS = ("samples", "id_column", "worksheet")
_VIEW_HEADER = re.compile(rf"(?i)\b({VIEW_COLUMN})\b".encode())
"""A quick test of a file's first bytes, which spares other tables the readers' slow imports."""


class TableSource(SourceSection):
    """The source of one table at one rank."""

    mapping: Path | None = None
    is_sheet_inherited: bool = False
    """True for the study's sheet, which applies to a cohort only if it lists its samples."""
    preferred_layer: str | None = None
    """The layer to read if the file has it: the study's layer, or the assay's name."""


type Sources = dict[str, dict[str, TableSource]]
"""Sources by table name, then by pooled cohort name, which is "" for a single cohort."""


def resolve_study_sources(study: DataSettings) -> Sources:
    """Return the source of each table of `study`, expanding assays, ranks and modalities."""
    names = [""] if len(study.data) == 1 else _derive_cohort_names(study.data)
    sources: Sources = {}
    for name, data in zip(names, study.data, strict=True):
        assays = {assay: _get_explicit_keys(section) for assay, section in data.assays.items()}
        modality_names = [] if assays or data.layer else list_modalities(data.table, data.encoding)
        if len(modality_names) > 1:
            # Collisions with model names are checked later, with the model settings.
            validate_assay_names(modality_names, [])
            assays = {assay: {} for assay in modality_names}
        for assay, keys in (assays or {OMICS: {}}).items():
            source = build_assay_source(assay, _get_explicit_keys(data), keys)
            for index, rank in enumerate(source.ranks or [""]):
                table = join_name(assay, rank if index else "")
                sources.setdefault(table, {})[name] = source.model_copy(
                    update={"rank": rank or None}
                )
    return sources


def build_assay_source(assay: str, common_keys: Options, assay_keys: Options) -> TableSource:
    """Merge the keys for `assay`.

    In a file with several assays, its name is the preferred layer.
    """
    keys = common_keys | assay_keys
    if assay != OMICS and (
        "table" not in assay_keys or list_modalities(keys["table"], keys.get("encoding"))
    ):
        keys["preferred_layer"] = assay
    return TableSource.model_construct(**keys)


def _get_explicit_keys(section: SourceSection) -> Options:
    keys = section.model_fields_set & TableSource.model_fields.keys()
    return {key: getattr(section, key) for key in keys}


def is_mudata(file: Path | None) -> bool:
    return file is not None and file.suffix.lower() == ".h5mu"


def list_modalities(file: Path | None, encoding: str | None = None) -> list[str]:
    """Return the modalities of a MuData file or the views of a long text table; else []."""
    if file is None:
        return []
    if is_mudata(file):
        from foldwise.io.formats.mudata import read_modalities

        return read_modalities(file)
    if not file.is_file() or not _VIEW_HEADER.search(read_first_bytes(file).replace(b"\0", b"")):
        return []
    if detect_container(file) != "text":
        return []
    from foldwise.io.tables.views import list_views

    return list_views(file, None, encoding)


def _derive_cohort_names(sources: Sequence[DataSection]) -> list[str]:
    """Return each cohort's `name`, else its file stem or, if those collide, its directory name."""
    files = [
        data.table or data.samples or next(iter(data.assays.values())).table or Path()
        for data in sources
    ]
    for names in (
        [data.name or get_file_stem(file) for data, file in zip(sources, files, strict=True)],
        [data.name or file.parent.name for data, file in zip(sources, files, strict=True)],
    ):
        has_wildcard = any("*" in name for name in names)
        if not has_wildcard and not find_duplicates(map(normalize_name, names)):
            return names
    raise UserError(
        "data.name: the names of the pooled tables are not unique. Give each a different `name`."
    )


def resolve_cohort_sources(
    study: StudyConfig, name: str
) -> tuple[dict[str, TableSource], OutcomeSection]:
    """Return the sources of cohort `name` by the study's table names, and its outcome keys."""
    cohort, tables = study.cohorts[name], resolve_study_sources(study)
    if not (cohort.table or cohort.assays) and len(study.data) > 1:
        raise UserError(f"cohorts.{name}.table: is required where `data` lists several tables.")
    assays = _resolve_cohort_assays(cohort, name, list(dict.fromkeys(map(get_assay_name, tables))))
    sources = {}
    for table, pooled_sources in tables.items():
        if (assay := get_assay_name(table)) in assays:
            cohort_source = build_assay_source(assay, _get_explicit_keys(cohort), assays[assay])
            study_source = next(iter(pooled_sources.values()))
            sources[table] = _inherit_study_keys(cohort_source, study_source, name)
            if (
                sum(get_assay_name(other_table) == assay for other_table in tables) > 1
                or len(cohort_source.ranks) > 1
            ):
                sources[table] = sources[table].model_copy(update={"rank": study_source.rank})
    return sources, _override_outcome(study.outcome, cohort.outcome)


def _resolve_cohort_assays(
    cohort: CohortSection, name: str, assays: list[str]
) -> dict[str, Options]:
    """Return the explicit keys of each study assay that `cohort` has."""
    for assay in cohort.assays:
        if assay not in assays or assay == OMICS:
            hint = (
                "Set the cohort's `table` instead."
                if assays == [OMICS]
                else suggest_name(assay, assays)
            )
            raise UserError(f"cohorts.{name}.assays: the study has no assay '{assay}'. {hint}")
    if cohort.assays:
        return {assay: _get_explicit_keys(section) for assay, section in cohort.assays.items()}
    if cohort.table and len(assays) > 1:
        modality_names = list_modalities(cohort.table, cohort.encoding)
        available_assays = [assay for assay in assays if assay in modality_names]
        if not available_assays:
            raise UserError(
                f"cohorts.{name}.table: the study has the assays {format_examples(assays)}. List "
                "each of the cohort's tables under `assays`."
            )
        assays = available_assays
    return {assay: {} for assay in assays}


def _inherit_study_keys(cohort: TableSource, study_source: TableSource, name: str) -> TableSource:
    has_table = cohort.table not in (None, study_source.table)
    if not (has_table or cohort.samples or cohort.where):
        raise UserError(
            f"cohorts.{name}: selects the same data as the study. Set its `table` or `where`."
        )
    keys = [*_VALUE_KEYS]
    # With a `mapping`, the cohort's ids are not those that the study's annotation lists.
    selects_features = (
        study_source.features.keep or study_source.features.drop
    )  # perhaps by annotated labels
    if cohort.annotation is None and (cohort.mapping is None or selects_features):
        keys += _ANNOTATION_KEYS
    if not has_table:
        keys += _TABLE_KEYS
    has_sheet = (
        study_source.samples not in (None, study_source.table) or study_source.worksheet is not None
    )
    inherits_sheet = cohort.samples is None and (has_sheet or not has_table)
    if inherits_sheet or (cohort.samples is not None and cohort.samples == study_source.samples):
        keys += _SHEET_KEYS
    merged_keys = {key: getattr(study_source, key) for key in keys} | _get_explicit_keys(cohort)
    merged_keys["is_sheet_inherited"] = inherits_sheet and has_table
    merged_keys["preferred_layer"] = (
        study_source.layer or cohort.preferred_layer or study_source.preferred_layer
    )
    if (
        is_mudata(study_source.table)
        and study_source.layer
        and study_source.layer not in list_modalities(study_source.table)
    ):
        modality, _, layer = study_source.layer.rpartition("/")
        merged_keys["preferred_layer"] = join_name(
            modality or study_source.preferred_layer or "", layer
        )
    return TableSource.model_construct(**merged_keys)


def _override_outcome(outcome: OutcomeSection, overrides: CohortOutcomeSection) -> OutcomeSection:
    """Apply a cohort's `overrides`.

    A label that it assigns to a class is removed from the others.
    """
    cohort_classes = overrides.classes or {}
    reassigned_labels = {label for labels in cohort_classes.values() for label in labels}
    classes = {
        name: [label for label in labels if label not in reassigned_labels]
        for name, labels in (outcome.classes or {}).items()
    }
    update: Options = {
        "column": overrides.column or outcome.column,
        "classes": (classes | cohort_classes) or None,
    }
    if outcome.time and overrides.time:
        update["time"] = overrides.time
    return outcome.override_follow_up(overrides).model_copy(update=update)
