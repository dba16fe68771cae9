"""Survival metrics on one repeat. docs/survival.md has the methods."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from foldwise.config.tasks import format_horizon_metric
from foldwise.core.arrays import Array
from foldwise.data.factors import cross_factors
from foldwise.data.outcomes.pairs import ComparablePairs
from foldwise.data.outcomes.risk_sets import CoxState, RiskSets, fit_cox
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import Adjustment, Ranking, compute_adjusted_concordance
from foldwise.evaluation.metrics.base import Evaluator
from foldwise.evaluation.metrics.horizons import (
    NO_PREDICTION_REASON,
    compute_brier_score,
    compute_exit_weights,
    compute_horizon_auc,
    compute_pair_concordance,
    get_survival_outcome,
    weight_predictions,
)
from foldwise.evaluation.metrics.result import (
    MetricFunction,
    MetricResult,
    UndefinedMetricError,
    build_metric_result,
    compute_ratio,
    standardize_error,
)

_MAX_LOG_HAZARD_RATIO = 8


@dataclass(frozen=True)
class SurvivalEvaluator(Evaluator):
    """A prediction set has the probability of not having had the event by each horizon."""

    outcome: SurvivalOutcome

    def iter_metric_functions(self, conformal: bool) -> Iterator[tuple[str, MetricFunction]]:
        horizons = self.outcome.horizons
        yield "c_index", compute_harrell_c
        if self.outcome.predicts_incidence:
            yield "cause_specific_c_index", partial(compute_harrell_c, is_cause_specific=True)
        yield "uno_c_index", partial(compute_uno_c, horizon=max(horizons, default=np.inf))
        for column, horizon in enumerate(horizons):
            auc = partial(compute_horizon_auc, horizon=horizon)
            brier_score = partial(compute_brier_score, horizon=horizon, column=column)
            yield format_horizon_metric("roc_auc", horizon), auc
            yield format_horizon_metric("brier", horizon), brier_score

    @property
    def summary_metrics(self) -> list[str]:
        middle_horizon = self.outcome.horizons[len(self.outcome.horizons) // 2]
        return [
            self.outcome.task.main_metric,
            format_horizon_metric("brier", middle_horizon),
            format_horizon_metric("roc_auc", middle_horizon),
        ]

    def predict_baseline(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        """Predict the curve of a sample's stratum, so that knowing the stratum gains nothing."""
        horizons, truth = np.array(self.outcome.horizons), get_survival_outcome(held_out)
        survival = np.tile(self.outcome.fit_curve().evaluate(horizons), (len(held_out), 1))
        for _, stratum in self.outcome.iter_strata():
            if stratum.strata is not None:
                mask = truth.is_in_stratum(stratum.strata[0])
                survival[mask] = stratum.fit_curve().evaluate(horizons)
        if truth.study is not None:  # these predictions count from the start of `outcome`
            held_out = replace(held_out, outcome=replace(truth, study=self.outcome))
        return replace(held_out, scores=np.zeros((len(held_out), 1)), prediction_sets=survival)

    def compare_means(self, held_out: HeldOutPredictions) -> tuple[str, float, float]:
        horizon, truth = self.outcome.horizons[-1], get_survival_outcome(held_out)
        predicted = float(np.nanmean(held_out.prediction_sets[:, -1]))
        observed = float(truth.fit_curve().evaluate(np.array(horizon)))
        # Late entrants are survivors, and strata are followed for different times, so that the
        # curve is of another population than the plain mean.
        if truth.has_delayed_entry or truth.strata is not None:
            with suppress(UndefinedMetricError):
                incidences, weights, case_weights = weight_predictions(held_out, horizon, -1)
                predicted, observed = (
                    1 - compute_ratio(held_out, numerators, weights).estimate
                    for numerators in (weights * incidences, case_weights)
                )
        if self.outcome.predicts_incidence:
            return f"cumulative incidence at {horizon:g}", 1 - predicted, 1 - observed
        return f"survival at {horizon:g}", predicted, observed

    def compute_mean_error(self, held_out: HeldOutPredictions) -> MetricResult:
        horizon, sign = self.outcome.horizons[-1], 1 if self.outcome.predicts_incidence else -1
        incidences, weights, case_weights = weight_predictions(held_out, horizon, -1)
        errors = sign * (weights * incidences - case_weights)
        result = compute_ratio(held_out, errors, weights, NO_PREDICTION_REASON)
        observed = float(np.clip(case_weights.sum() / weights.sum(), 0, 1))
        return standardize_error(result, observed * (1 - observed))

    def compute_adjusted_metric(
        self, held_out: HeldOutPredictions, adjustment: Adjustment
    ) -> MetricResult:
        risks, truth = adjustment.scores[held_out.row_indices, 0], get_survival_outcome(held_out)
        order_keys, start_keys = truth.rank_follow_up()

        def compute_order_log_odds(first: Array, second: Array) -> Array:
            log_odds = risks[first] - risks[second]
            if start_keys is None:
                return log_odds
            # A pair whose order is certain has no weight.
            return np.where(start_keys[second] <= order_keys[first], log_odds, np.inf)

        ranking = Ranking(held_out.scores[:, 0], order_keys, truth.events)
        return compute_adjusted_concordance(held_out, [ranking], compute_order_log_odds, adjustment)

    def compute_refit_statistic(self, scores: Array) -> float:
        return self.outcome.build_pairs().compute_concordance(scores[:, 0])

    @property
    def rank_test_targets(self) -> Array:
        """The log-rank scores."""
        return self.outcome.encoded_targets


def compute_harrell_c(
    held_out: HeldOutPredictions, is_cause_specific: bool = False
) -> MetricResult:
    pairs = get_survival_outcome(held_out).build_pairs(is_cause_specific)
    return compute_pair_concordance(held_out, pairs)


def compute_uno_c(held_out: HeldOutPredictions, horizon: float) -> MetricResult:
    """Return Uno's C up to `horizon`; with competing events, that of Wolbers et al. (2014)."""
    truth = get_survival_outcome(held_out)
    weights = compute_exit_weights(truth, horizon)
    event_weights = weights * truth.events
    exit_keys, start_keys = truth.rank_follow_up(is_cause_specific=True)
    pairs = ComparablePairs.from_keys(exit_keys, start_keys, event_weights**2, np.ones(len(truth)))
    if truth.predicts_incidence:  # pair each event with the earlier competing events
        pairs |= ComparablePairs.from_keys(
            truth.rank_follow_up()[0], exit_keys, event_weights, weights * truth.competing_events
        )
    return compute_pair_concordance(held_out, pairs)


def _fit_risk_model(
    held_out: HeldOutPredictions, covariates: Array | None = None
) -> tuple[Array, float, CoxState]:
    """Return the inputs, the first coefficient and the state of a Cox model of the risk score.

    Each fold of each stratum has a baseline hazard, and its scores are standardised.
    """
    if not len(held_out):
        raise UndefinedMetricError("there are no labelled samples")
    truth, z_scores = get_survival_outcome(held_out), np.zeros(len(held_out))
    strata = cross_factors(held_out.folds, truth.stratum_codes)
    for row_indices in replace(held_out, folds=strata).fold_indices:
        risks = held_out.scores[row_indices, 0]
        if risks.std() > 1e-9:
            z_scores[row_indices] = (risks - risks.mean()) / risks.std()
    x, risk_sets = z_scores[None], RiskSets(truth.values, strata, truth.entries)
    if not z_scores.any() or not risk_sets.events.any():
        raise UndefinedMetricError("the risk score is constant, or there is no event")
    if covariates is not None:
        x = np.vstack([x, covariates[held_out.row_indices].T])
    [coefficients] = fit_cox(x[None], risk_sets)
    if abs(coefficients[0]) > _MAX_LOG_HAZARD_RATIO:
        raise UndefinedMetricError("the risk score orders all events perfectly")
    return x, float(coefficients[0]), risk_sets.evaluate_cox(coefficients @ x)


def compute_hazard_ratio(
    held_out: HeldOutPredictions, covariates: Array | None = None
) -> MetricResult:
    """Return the cause-specific log hazard ratio per standard deviation of the risk score.

    `covariates` has one row per sample of the data set.
    """
    x, log_ratio, state = _fit_risk_model(held_out, covariates)
    influence, is_event = state.compute_influences(x)[0], state.risk_sets.events > 0
    # The robust standard error is too small with few events, so the model-based one is its lower
    # bound.
    robust_error = np.linalg.norm(influence)
    model_error = np.sqrt(np.linalg.pinv(state.compute_information(x), hermitian=True)[0, 0])
    degrees_of_freedom = max(int(is_event.sum()) - len(held_out.fold_indices), 1)
    small_sample_factor = np.sqrt(is_event.sum() / degrees_of_freedom)
    influence *= max(model_error / (robust_error or 1), 1) * small_sample_factor
    result = build_metric_result(held_out, log_ratio, influence, held_out.count_groups(is_event))
    return replace(result, scale="log")


def compute_proportionality_p_value(held_out: HeldOutPredictions) -> float:
    """Return the p-value of a constant hazard ratio of the risk score, or NaN if there is none.

    It is Grambsch and Therneau's (1994) score test of a trend in Kaplan-Meier time, as in R's
    `cox.zph`. Where samples share a group, the variance is at least the cluster-robust one.
    """
    try:
        x, _, state = _fit_risk_model(held_out)
    except UndefinedMetricError:
        return math.nan
    truth, events = get_survival_outcome(held_out), state.risk_sets.events
    curve = replace(truth, is_competing=None).fit_curve()
    trend = 1 - curve.overall_survival[curve.times.searchsorted(truth.times)]
    means, mean_squares = state.compute_risk_set_means(np.vstack([x, x**2]))
    variances = events * np.maximum(mean_squares - means**2, 0)
    trend -= trend @ variances / (variances.sum() or 1)
    [residuals] = state.compute_score_residuals(x, trend)
    variance = trend**2 @ variances
    if held_out.count_groups() < len(held_out):
        variance = max(variance, np.square(np.bincount(held_out.groups, residuals)).sum())
    if variance < 1e-12:
        return math.nan
    return math.erfc(abs(residuals.sum()) / math.sqrt(2 * variance))
