"""Adapt a model's preprocessing to a site. Labels are used only to estimate its target mean."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.settings import DEFAULTS_BY_KIND
from foldwise.core import scale_profile
from foldwise.core.arrays import Array
from foldwise.core.column_schema import MIN_PARTICIPANTS
from foldwise.core.messages import UnscorableError
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Assay
from foldwise.inference.adaptation.location_scale import LocationScale, fit_location_scale
from foldwise.inference.adaptation.site import Site
from foldwise.inference.calibration import make_calibration
from foldwise.inference.components import BaseLearner, FeatureSchema, FittedPipeline
from foldwise.inference.disclosure import compute_input_profile
from foldwise.inference.feature_schemas import build_feature_schema
from foldwise.inference.model import Model
from foldwise.inference.training_statistics import Adaptation
from foldwise.preprocessing import imputation, normalisation, transforms
from foldwise.preprocessing.aggregates import (
    compute_smoothed_medians,
    find_carriers,
    find_rare_columns,
)
from foldwise.preprocessing.base import FitMetadata, Transformer, fit_pipeline
from foldwise.preprocessing.batch_correction import FittedBatchCorrector
from foldwise.preprocessing.imputation import FittedImputer
from foldwise.preprocessing.scaling import Scaler

_MIN_ANCHOR_SAMPLES = 3


def align_model(
    model: Model, site: Site, labels: Outcome | None = None, target_mean: Array | None = None
) -> Model:
    """Return `model` with its pipelines aligned to `site`.

    `target_mean` is the site's expected mean of the encoded targets. `labels` take precedence.
    """
    schemas, pipelines = dict(model.feature_schemas), dict(model.pipelines)
    alignments: dict[str, LocationScale] = {}
    learners = dict(model.base_learners)
    for schema_name in site.adaptable_tables:
        table, schema = site.samples.assays[schema_name], model.feature_schemas[schema_name]
        has_scale_mismatch = schema_name in site.scale_mismatches
        if has_scale_mismatch:
            _validate_normalisable(schema, table.kind)
            medians = np.full(len(schema.medians), np.nanmedian(table.measured_values), np.float32)
            schema = replace(schema, kind=table.kind, medians=medians)
        x = site.impute_table(schema_name, schema, model.pipelines[schema_name]).measured_values
        is_anchor, anchor_mean = _select_anchors(table.is_measured, labels, target_mean)
        if anchor_mean is None and schema.table in alignments:
            # A signature's few markers cannot separate label shift from a site effect, which its
            # whole table, aligned before it, can.
            anchor_mean = alignments[schema.table].target_mean
        for name, pipeline in model.pipelines.items():
            if pipeline.schema_name != schema_name:
                continue
            if name in model.training_statistics:
                pipelines[name], alignments[name] = _align_pipeline(
                    model, name, site, x, is_anchor, anchor_mean
                )
            elif has_scale_mismatch:
                raise UnscorableError(
                    "A model with the Bray-Curtis distance cannot be adapted to another scale."
                )
        if not schema.has_depth:
            values = Assay(x, table.features, table.kind)
            site_schema = build_feature_schema(schema.table, values, np.arange(x.shape[1]))
            schemas[schema_name] = replace(
                site_schema, labels=schema.labels, is_subset=schema.is_subset
            )
            learners |= _update_input_profiles(model, schema_name, pipelines, values)

    primary_schemas = model.get_omics_schema_names(model.primary_model)
    primary_alignments = [alignments[name] for name in primary_schemas if name in alignments]
    target_mean_source = "values" if target_mean is None else "prevalence"
    adaptation = Adaptation(
        samples=len(site),
        labelled=0 if labels is None else int(labels.is_labelled.sum()),
        mix=np.mean([alignment.target_mean for alignment in primary_alignments], axis=0).tolist(),
        mix_from=target_mean_source if labels is None else "labels",
        shift=max(alignment.shift for alignment in primary_alignments),
        other_scale=bool(site.get_scale_mismatch(model)),
        renewed=[],
    )
    return replace(
        model,
        feature_schemas=schemas,
        pipelines=pipelines,
        base_learners=learners,
        adaptation=adaptation,
    )


def _update_input_profiles(
    model: Model, schema_name: str, pipelines: dict[str, FittedPipeline], table: Assay
) -> dict[str, BaseLearner]:
    """Return the shareable base learners of a schema, with the scale of the site's `table`."""
    learners = {}
    for name, learner in model.base_learners.items():
        pipeline = pipelines[learner.pipeline_name]
        if learner.input_summary and pipeline.schema_name == schema_name:
            profile = compute_input_profile(learner, pipeline, table.values, table.kind)
            summary = replace(learner.input_summary, scale_profile=profile)
            learners[name] = replace(learner, input_summary=summary)
    return learners


def _validate_normalisable(schema: FeatureSchema, kind: str) -> None:
    if schema.is_subset and kind in scale_profile.COMPOSITIONAL_KINDS:
        raise UnscorableError(
            "This model reads too few features to normalise counts or abundances of another "
            "scale. Adapt the study's model.foldwise, and export the result."
        )


def _pool_rare_values(values: Array, raw_values: Array) -> Array:
    """Return the preprocessed `values` without any single carrier's value of a rare feature.

    Each such value becomes its feature's median plus the mean excess of all of them.
    `raw_values` has the same columns before preprocessing.
    """
    rare_indices = np.flatnonzero(find_rare_columns(raw_values, np.arange(len(raw_values))))
    is_carrier = find_carriers(raw_values[:, rare_indices])
    if not is_carrier.any():
        return values
    rare_values = values[:, rare_indices]
    medians = compute_smoothed_medians(rare_values)
    excesses = (rare_values - medians)[is_carrier]
    excess = excesses.mean() if len(excesses) >= MIN_PARTICIPANTS else 0
    values[:, rare_indices] = np.where(is_carrier, medians + excess, rare_values)
    return values


def _select_anchors(
    is_measured: Array, labels: Outcome | None, target_mean: Array | None
) -> tuple[Array, Array | None]:
    """Return which measured samples determine the site's location, and their target mean."""
    if labels is None or labels.is_labelled[is_measured].sum() < _MIN_ANCHOR_SAMPLES:
        return np.ones(is_measured.sum(), bool), target_mean
    anchors = labels.take(labels.is_labelled & is_measured)
    return labels.is_labelled[is_measured], anchors.encoded_targets.mean(axis=0)


def _align_pipeline(
    model: Model,
    pipeline_name: str,
    site: Site,
    x: Array,
    is_anchor: Array,
    target_mean: Array | None,
) -> tuple[FittedPipeline, LocationScale]:
    """Return the pipeline refitted to the site's raw values `x`, and its location and scale."""
    statistics = model.training_statistics[pipeline_name]
    pipeline, values = _fit_unscaled_pipeline(model, pipeline_name, site, x)
    values = _pool_rare_values(values, x[:, pipeline.output_indices])
    is_measured = ~site.is_absent[pipeline.schema_name][pipeline.output_indices]
    scaler = model.pipelines[pipeline_name].transformers[-1]
    assert isinstance(scaler, Scaler)
    scale, model_name = scaler.scale[is_measured], list(statistics.score_regressions)[-1]
    if is_measured.any():
        alignment = fit_location_scale(
            scaler.transform(values)[:, is_measured],
            is_anchor,
            target_mean,
            statistics,
            model_name,
            model.outcome,
            _MeanScoreFunction(model, model_name, pipeline_name, is_measured, x),
            is_measured,
            1 / scale,
        )
    else:  # the site lacks all features of this pipeline, such as a signature's markers
        empty = np.zeros(0)
        assumed_mean = statistics.target_mean if target_mean is None else target_mean
        alignment = LocationScale(empty, empty, empty, assumed_mean, 0.0)
    # An absent feature gets an infinite standard deviation, which maps it to the training mean.
    centre, std = scaler.centre.copy(), np.full(len(is_measured), np.inf, np.float32)
    centre[is_measured] += scale * (alignment.centre - alignment.ratio * alignment.mean)
    std[is_measured] = scale * alignment.ratio
    transformers = [*pipeline.transformers, Scaler(centre, std)]
    return replace(pipeline, transformers=transformers), alignment


def _fit_unscaled_pipeline(
    model: Model, pipeline_name: str, site: Site, x: Array
) -> tuple[FittedPipeline, Array]:
    """Return the site's pipeline without its final scaler, and `x` transformed by it."""
    pipeline = model.pipelines[pipeline_name]
    if pipeline.schema_name in site.scale_mismatches:
        schema = model.feature_schemas[pipeline.schema_name]
        kind = site.samples.assays[pipeline.schema_name].kind
        return _fit_platform_pipeline(pipeline, schema, kind, x)
    impute_method = model.training_statistics[pipeline_name].impute_method
    x, transformers = x.take(pipeline.input_indices, axis=1), []
    for transformer in pipeline.transformers[:-1]:
        if isinstance(transformer, FittedBatchCorrector):
            continue
        if isinstance(transformer, FittedImputer):  # training medians may not suit the site
            transformer = _refit_imputer(x, impute_method, transformer)
        x = transformer.transform(x)
        transformers.append(transformer)
    return replace(pipeline, transformers=transformers), x


def _refit_imputer(x: Array, method: str, imputer: FittedImputer) -> FittedImputer:
    has_values = ~np.isnan(x).all(axis=0)
    fill_values = imputer.fill_values.copy()
    fill_values[has_values] = imputation.compute_fill_values(x[:, has_values], method)
    return FittedImputer(fill_values)


def _fit_platform_pipeline(
    pipeline: FittedPipeline, schema: FeatureSchema, kind: str, x: Array
) -> tuple[FittedPipeline, Array]:
    """Return a pipeline that brings another platform's `x` to a log scale, and its output."""
    transformers: list[Transformer] = []
    if kind == "intensity":
        transformers.append(imputation.ZeroToMissing())
    is_normalised = kind in scale_profile.COMPOSITIONAL_KINDS
    if is_normalised:
        transformers.append(normalisation.TotalSumNormaliser(per_million=kind == "counts"))
    transformers.append(imputation.Imputer(DEFAULTS_BY_KIND[kind].impute))
    level = scale_profile.compute_scale_profile(x, np.arange(x.shape[1]), "continuous")["level"]
    is_unlogged = np.nanmin(x) >= 0 and level[1] > scale_profile.MAX_LOG_VALUE
    if is_normalised or (is_unlogged and _is_trained_on_log_scale(pipeline, schema)):
        transformers.append(transforms.LogTransformer("log", None, kind, is_normalised))
    if any(isinstance(transformer, transforms.RowRanker) for transformer in pipeline.transformers):
        transformers.append(transforms.RankTransformer())
    state = fit_pipeline(x.copy(), transformers, FitMetadata())
    state.select_features("model", np.isin(state.output_indices, pipeline.output_indices))
    site_pipeline = FittedPipeline(
        pipeline.schema_name, state.input_indices, state.transformers, state.output_indices
    )
    return site_pipeline, state.x


def _is_trained_on_log_scale(pipeline: FittedPipeline, schema: FeatureSchema) -> bool:
    if any(
        isinstance(transformer, transforms.FittedLogTransformer)
        for transformer in pipeline.transformers
    ):
        return True
    return schema.scale_profile["level"][1] <= scale_profile.MAX_LOG_VALUE


@dataclass(frozen=True)
class _MeanScoreFunction:
    """Computes a model's mean score on rows of a site from their preprocessed, measured columns."""

    model: Model
    model_name: str
    pipeline_name: str
    is_measured: Array
    x: Array
    """The site's values before preprocessing."""

    def __call__(self, values: Array, row_indices: Array) -> Array:
        model = self.model
        x_adapted = np.zeros((len(values), len(self.is_measured)), np.float32)
        x_adapted[:, self.is_measured] = values
        transformed, scores = {self.pipeline_name: x_adapted}, {}
        for learner_name in model.get_base_learner_weights(self.model_name):
            base_learner = model.base_learners[learner_name]
            name = base_learner.pipeline_name
            if name not in transformed:  # the proportions pipeline is not adapted
                transformed[name] = model.pipelines[name].transform(self.x[row_indices])
            scores[learner_name] = base_learner.predict(transformed[name])
        model_scores = model.add_ensemble_scores(scores)[self.model_name]
        return make_calibration(model.outcome).to_linear_scale(model_scores).mean(axis=0)
