"""The survival tables: risk groups, hazard ratios, and calibration and net benefit by horizon."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from foldwise.config.adapted_names import get_frozen_name
from foldwise.config.names import BASELINE, COVARIATES, uses_covariates
from foldwise.core.arrays import Array, compute_average_ranks
from foldwise.data.outcomes.survival import RISK_GROUPS
from foldwise.evaluation import intervals
from foldwise.evaluation.diagnostic import DECISION_THRESHOLDS
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.horizons import compute_net_benefits, get_survival_outcome
from foldwise.evaluation.metrics.result import UndefinedMetricError
from foldwise.evaluation.metrics.survival import (
    compute_hazard_ratio,
    compute_proportionality_p_value,
)
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results import sites
from foldwise.evaluation.results.columns import build_interval_columns
from foldwise.evaluation.results.study_outputs import StudyOutputs

_MAX_BINS, _SAMPLES_PER_BIN = 10, 30
type Row = dict[str, object]


def build_survival_tables(outputs: StudyOutputs) -> dict[str, pd.DataFrame]:
    if not outputs.outcome.horizons:
        return {}
    risk_groups, calibration = [], list[Row]()
    resample_results = [*outputs.resample_results, *sites.build_adapted_results(outputs)]
    for resample_result in resample_results:
        for model in sites.list_site_models(outputs):
            if model in resample_result.repeats:
                # Use one repeat, because numbers at risk must count each sample once.
                held_out = resample_result.repeats[model][0]
                key_columns = {"cohort": resample_result.cohort, "model": model}
                risk_groups += [
                    pd.DataFrame(key_columns | row) for row in _iter_risk_group_curves(held_out)
                ]
                calibration += [
                    key_columns | row
                    for row in _iter_calibration_rows(held_out, outputs.outcome.horizons)
                ]
    return {
        "risk_groups": pd.concat(risk_groups),
        "survival_calibration": pd.DataFrame(calibration),
        "decision_curve": pd.DataFrame(
            row
            for resample_result in outputs.resample_results
            for row in _iter_decision_curve_rows(outputs, resample_result)
        ),
        "hazard_ratios": pd.DataFrame(
            row
            for resample_result in resample_results
            for row in _iter_hazard_ratio_rows(outputs, resample_result)
        ),
    }


def _iter_risk_group_curves(held_out: HeldOutPredictions) -> Iterator[Row]:
    """Yield a curve per risk group, as assigned by each fold's training tertiles."""
    truth = get_survival_outcome(held_out)
    for group_index in np.unique(held_out.predicted_labels):
        curve = truth.take(held_out.predicted_labels == group_index).fit_curve()
        yield {"risk_group": RISK_GROUPS[group_index], **curve.to_columns(truth.predicts_incidence)}


def _iter_calibration_rows(held_out: HeldOutPredictions, horizons: list[float]) -> Iterator[Row]:
    """Yield the mean predicted and the observed survival, or incidence, per bin of predictions."""
    held_out = held_out.take(~np.isnan(held_out.prediction_sets[:, 0]))
    truth = get_survival_outcome(held_out)
    is_incidence = truth.predicts_incidence
    bin_count = int(np.clip(len(held_out) // _SAMPLES_PER_BIN, 2, _MAX_BINS))
    for horizon, survival in zip(horizons, held_out.prediction_sets.T, strict=True):
        ranks = compute_average_ranks(1 - survival if is_incidence else survival)
        bin_indices = (ranks - 1) * bin_count // max(len(held_out), 1)
        for bin_index in np.unique(bin_indices):
            is_in_bin = bin_indices == bin_index
            outcome = truth.take(is_in_bin)
            curve = outcome.fit_curve()
            is_followed = curve.times[-1] >= horizon or curve.overall_survival[-1] == 0
            if not is_followed or outcome.start_time >= horizon:
                continue
            columns = curve.to_columns(is_incidence)
            step = curve.times.searchsorted(horizon, "right")
            lower, upper = (np.append(np.nan, columns[name])[step] for name in ("lower", "upper"))
            observed = float(curve.evaluate(np.array(horizon)))
            # The curve is of all strata together, and so has one start.
            conditioned = replace(outcome, strata=None).condition_survival(
                survival[is_in_bin], horizon
            )
            yield {
                "horizon": horizon,
                "n": int(is_in_bin.sum()),
                "predicted": 1 - conditioned.mean() if is_incidence else conditioned.mean(),
                "observed": 1 - observed if is_incidence else observed,
                "lower": lower,
                "upper": upper,
            }


def _iter_decision_curve_rows(
    outputs: StudyOutputs, resample_result: ResampleResult
) -> Iterator[Row]:
    """Yield the net benefit at each horizon and threshold, averaged over repeats."""
    candidates = sites.list_site_models(outputs)
    models = [model for model in candidates if model in resample_result.repeats]
    for model, (column, horizon) in product(models, enumerate(outputs.outcome.horizons)):
        try:
            curves = [
                compute_net_benefits(held_out, horizon, column, DECISION_THRESHOLDS)
                for held_out in resample_result.repeats[model]
            ]
        except UndefinedMetricError:
            continue
        key_columns = {"cohort": resample_result.cohort, "model": model, "horizon": horizon}
        for values in zip(DECISION_THRESHOLDS, *np.mean(curves, axis=0), strict=True):
            yield key_columns | dict(
                zip(("threshold", "net_benefit", "treat_all"), values, strict=True)
            )


def _iter_hazard_ratio_rows(
    outputs: StudyOutputs, resample_result: ResampleResult
) -> Iterator[Row]:
    source = resample_result.get_metric_source(resample_result.main_metric)
    covariates = _encode_covariates(outputs, resample_result.cohort)
    for model, repeats in source.repeats.items():
        if model == BASELINE:
            continue
        metric_functions = {"no": partial(compute_hazard_ratio)}
        frozen_model = get_frozen_name(model, outputs.model.names)
        if covariates is not None and not uses_covariates(frozen_model):
            metric_functions["covariates"] = partial(compute_hazard_ratio, covariates=covariates)
        for adjusted, metric_function in metric_functions.items():
            estimate = intervals.estimate_metric(metric_function, repeats, source.test_train_ratio)
            key_columns = {"cohort": resample_result.cohort, "model": model, "adjusted": adjusted}
            p_value = compute_proportionality_p_value(repeats[0]) if adjusted == "no" else np.nan
            yield (
                key_columns
                | build_interval_columns("hazard_ratio", estimate)
                | {"note": estimate.note, "proportionality_p": p_value}
            )


def _encode_covariates(outputs: StudyOutputs, cohort: str) -> Array | None:
    """Return the covariates of `cohort`, encoded by the final model and whitened."""
    if COVARIATES not in outputs.model.pipelines:
        return None
    text: Array | None
    if cohort == CV:
        text = outputs.ingested.samples.assays[COVARIATES].values
    else:
        text = outputs.cohorts[cohort].covariates
    if text is None:  # the cohort lacks a covariate
        return None
    encoded = outputs.model.pipelines[COVARIATES].transform(text).astype(np.float64)
    components, singular_values, _ = np.linalg.svd(
        encoded - encoded.mean(axis=0), full_matrices=False
    )
    return components[:, singular_values > 1e-4 * singular_values[0]] * np.sqrt(len(encoded))
