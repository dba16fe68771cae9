"""`load_model` and `LoadedModel`: the Python API of a saved model."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from foldwise.config.names import COVARIATES
from foldwise.config.settings import KINDS, FitSettings
from foldwise.core.archive import build_corrupt_archive_error
from foldwise.core.findings import Finding
from foldwise.core.messages import UserError, suggest_name
from foldwise.data.samples import SHEET_KIND
from foldwise.evaluation.estimate import MetricRow
from foldwise.inference.adaptation.adapt import adapt_with_labels, adapt_without_labels
from foldwise.inference.cohorts.alignment import FeatureAlignment, align_features
from foldwise.inference.cohorts.coverage import MIN_COVERAGE
from foldwise.inference.cohorts.overlap import check_shared_groups, compute_sample_hashes
from foldwise.inference.cohorts.python_data import (
    Data,
    SheetOptions,
    add_labels,
    build_source_options,
    check_labels,
    convert_to_samples,
)
from foldwise.inference.cohorts.reference_batch import (
    build_reference_batch,
    compute_target_mean,
    record_provenance,
)
from foldwise.inference.cohorts.requirements import list_features
from foldwise.inference.cohorts.scoring import score_samples
from foldwise.inference.cohorts.sheet import add_covariates
from foldwise.inference.cohorts.table_validation import validate_tables
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.export.files import write_export
from foldwise.inference.model import Model
from foldwise.inference.persistence import (
    build_training_data_error,
    get_estimators_path,
    get_external_predictors,
    get_training_data_path,
    read_model,
    save_estimators,
    save_model,
)
from foldwise.inference.prediction import predict_aligned
from foldwise.io.atomic import write_atomically

if TYPE_CHECKING:
    import pandas as pd


def load_model(path: str | os.PathLike[str], load_estimators: bool = False) -> LoadedModel:
    """Load the `model.foldwise` file at `path`, with `model.training_data` if that is beside it.

    With `load_estimators`, also load the third-party estimators saved beside it.
    """
    try:
        model = read_model(Path(path), load_estimators)
        _validate_model(model)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        if isinstance(error, UserError):
            raise
        raise build_corrupt_archive_error(Path(path)) from None
    return LoadedModel(model, training_data_path=get_training_data_path(Path(path)))


def _validate_model(model: Model) -> None:
    """Predict one median sample, which raises if the parts of `model` are inconsistent."""
    FitSettings.from_dict(model.settings)
    external_learners = get_external_predictors(model)
    model_names = [
        name
        for name in model.names
        if not external_learners.keys() & model.get_base_learner_names(name)
    ]
    values = {}
    for schema_name, schema in model.feature_schemas.items():
        if schema.kind == SHEET_KIND:
            values[schema_name] = np.full((1, len(schema.features)), "", object)
        else:
            medians = schema.medians.astype(np.float32).reshape(1, len(schema.features))
            values[schema_name] = np.column_stack([medians, 1]) if schema.has_depth else medians
        for name in model_names:
            model.compute_feature_importances(name, schema_name)
    if model_names:
        predict_aligned(model, model.build_samples(values), model_names)


@dataclass(frozen=True)
class LoadedModel:
    """A saved model that matches new tables to its features by name."""

    model: Model
    performance: list[MetricRow] = field(default_factory=list)
    """Cross-validated metrics on the reference batch. Set by `adapt` with labels, and not saved."""
    findings: list[Finding] = field(default_factory=list)
    """Findings about the reference batch. Set by `adapt`, and not saved."""
    training_data_path: Path = Path("model.training_data")
    """Where the training data file was sought."""

    @property
    def classes(self) -> list[str]:
        """The class labels; empty for regression and survival."""
        return self.model.classes

    @property
    def features(self) -> list[str]:
        """The feature ids of all assays."""
        return list_features(self.model)

    @property
    def assays(self) -> list[str]:
        """The assay names, which are the keys of a dictionary of tables."""
        return self.model.assay_names

    @property
    def models(self) -> list[str]:
        """The model names that `predict` accepts. If none is omitted, the first is the default."""
        return self.model.names

    def predict(
        self,
        data: Data,
        model: str | None = None,
        *,
        confidence: float | None = None,
        mapping: Mapping[str, str] | None = None,
        min_coverage: float = MIN_COVERAGE,
        **sheet_options: Unpack[SheetOptions],
    ) -> pd.DataFrame:
        """Return a DataFrame of predictions with one row per sample.

        `data` is an AnnData with covariates in `obs`, or a DataFrame of samples × features. For
        several assays it is a dictionary of those, or a MuData. `model` is one of `models`,
        `confidence` the level of the prediction sets or intervals, and `mapping` renames features
        of `data` to the model's. A table with coverage below `min_coverage` is rejected.
        `sheet_options` are the study keys `missing_values`, `verified_columns`, `shared_batches`
        and `date_order`, for the sheet columns of `data`.

        The result's `attrs` hold the mean `coverage`, the `findings`, and their texts as `notes`.
        """
        import pandas as pd

        model_name, mapping = self.resolve_model_name(model), mapping or {}
        options = build_source_options(sheet_options)
        samples, read_findings = convert_to_samples(data, self.model, model_name, mapping, options)
        alignment = align_features(self.model, [model_name], samples, mapping)
        validated = validate_tables(self.model, [model_name], alignment, min_coverage)
        scored = score_samples(self.model, [model_name], validated, read_findings, confidence)
        for finding in scored.findings:
            if finding.level == "warning" and finding.code != "outliers":  # these have a column
                warnings.warn(str(finding), stacklevel=2)
        ids = samples.design.ids.tolist()
        policy = make_decision_policy(self.model.outcome)
        columns = policy.build_table_columns(scored.predictions, model_name)
        frame = pd.DataFrame({"sample": ids} | columns, pd.Index(ids))
        frame.attrs = {
            "coverage": float(np.mean(list(scored.coverage.values()))),
            "findings": scored.findings,
            "notes": [str(finding) for finding in scored.findings],
        }
        return frame

    def adapt(
        self,
        data: Data,
        labels: Iterable[object] | None = None,
        *,
        prevalence: float | None = None,
        kind: str | None = None,
        mapping: Mapping[str, str] | None = None,
        min_coverage: float = MIN_COVERAGE,
        **sheet_options: Unpack[SheetOptions],
    ) -> LoadedModel:
        """Return a copy of this model adapted to the site of the reference batch `data`.

        `labels` has one outcome per sample, with None or NaN where it is unknown. `prevalence` is
        the expected fraction of the positive class in `data`. `kind` is the kind of its values, if
        it differs from the training data's. `sheet_options` are as for `predict`.
        """
        if kind not in (None, *KINDS):
            raise UserError(f"kind: unknown kind '{kind}'. {suggest_name(str(kind), KINDS)}")
        model, mapping = self.model, mapping or {}
        options = build_source_options(sheet_options, kind)
        samples, read_findings = convert_to_samples(
            data, model, model.primary_model, mapping, options
        )
        if labels is not None:
            samples = add_labels(samples, labels, options.get_missing_values("labels"))
            read_findings += check_labels(model, samples.outcome, options)
        alignment = align_features(model, model.names, samples, mapping)
        adapted = adapt_model(model, alignment, read_findings, prevalence, min_coverage)
        for finding in adapted.findings:
            if finding.level == "warning":
                warnings.warn(str(finding), stacklevel=2)
        return replace(adapted, training_data_path=self.training_data_path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, and its training data and any estimators beside it."""
        if get_external_predictors(self.model):
            save_estimators(self.model, get_estimators_path(Path(path)))
        save_model(self.model, Path(path))

    def resolve_model_name(self, model: str | None) -> str:
        """Return `model` after validating it, or the primary model's name if it is None."""
        study_models = self.model.study_models
        if model is None and study_models:
            model = study_models[0]
        if model in study_models and model not in self.models:
            raise build_training_data_error(str(model), self.models, self.training_data_path)
        if model is not None and model not in self.models:
            raise UserError(f"There is no model '{model}'. {suggest_name(model, self.models)}")
        if model is not None and not self.model.get_fallback_models(model):
            raise UserError(f"Too few training samples had the assay of '{model}' to fit it.")
        return model or self.model.primary_model

    def export(self, model: str, path: str | os.PathLike[str]) -> None:
        """Write the linear model `model` alone to `path`: a .foldwise, .R or .xlsx file."""
        with write_atomically(Path(path)) as temporary_path:
            write_export(
                self.model, self.resolve_model_name(model), temporary_path, Path(path).suffix
            )


def adapt_model(
    model: Model,
    alignment: FeatureAlignment,
    read_findings: Sequence[Finding],
    prevalence: float | None,
    min_coverage: float,
    source: str = "",
) -> LoadedModel:
    """Return `model` adapted to the aligned samples, using their labels if they have any.

    `source` names the reference batch. `LoadedModel.adapt` and `foldwise adapt` both call this.
    """
    target_mean = compute_target_mean(model, prevalence)
    validated = validate_tables(model, model.names, alignment, min_coverage)
    batch = build_reference_batch(model, alignment, validated)
    site, samples = batch.site, alignment.samples
    findings = [*read_findings, *batch.findings]
    if not samples.outcome.is_labelled.any():
        adapted = adapt_without_labels(model, site, target_mean)
        return LoadedModel(record_provenance(adapted, site, source), findings=findings)
    if target_mean is not None:
        raise UserError("prevalence: cannot be combined with labels, which determine it. Omit it.")

    from foldwise.evaluation.site_performance import compute_adaptation_metrics  # loads scipy

    findings += check_shared_groups(model, samples.design.subjects[samples.outcome.is_labelled])
    samples, covariate_findings = add_covariates(model, model.primary_model, samples)
    if COVARIATES in samples.assays:
        covariates = {COVARIATES: samples.assays[COVARIATES].take(batch.row_indices)}
        site = replace(site, samples=replace(site.samples, assays=site.samples.assays | covariates))
    labels = samples.outcome.take(batch.row_indices)
    groups = samples.design.groups[batch.row_indices]
    adaptation = adapt_with_labels(model, site, labels, groups)
    sample_hashes = compute_sample_hashes(alignment, list(validated.reports))[batch.row_indices]
    return LoadedModel(
        record_provenance(adaptation.model, site, source, sample_hashes[labels.is_labelled]),
        compute_adaptation_metrics(model.primary_model, adaptation, labels, groups),
        findings + covariate_findings,
    )
