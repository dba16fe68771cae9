"""Survival metrics at one horizon: the AUC, the Brier score and the net benefit.

A *case* had the event by the horizon. A *control* had a competing event by then, or no event.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks
from foldwise.data.outcomes.pairs import ComparablePairs
from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.ranking import compute_mean_concordance, compute_newcombe_size
from foldwise.evaluation.metrics.result import MetricResult, UndefinedMetricError, compute_ratio

NO_PREDICTION_REASON = "no sample has a survival probability"


def get_survival_outcome(held_out: HeldOutPredictions) -> SurvivalOutcome:
    """Return the outcome of the samples in `held_out`."""
    if isinstance(held_out.outcome, SurvivalOutcome):
        return held_out.outcome
    return SurvivalOutcome(held_out.truth)


def compute_pair_concordance(held_out: HeldOutPredictions, pairs: ComparablePairs) -> MetricResult:
    """Return the concordance of the scores over `pairs` within each fold, averaged over folds."""
    is_used = (pairs.weights != 0) | (pairs.later_weights != 0)
    rows = held_out if len(is_used) == len(held_out) else held_out.take(pairs.sample_indices)
    result = compute_mean_concordance(
        rows, pairs.order_keys, rows.scores[:, 0], pairs.weights, is_used, pairs.later_weights
    )
    influence = np.bincount(pairs.sample_indices, result.influence, len(held_out))
    return replace(result, influence=influence)


def compute_exit_weights(outcome: SurvivalOutcome, horizon: float) -> Array:
    """Return inverse-probability weights of the events of either kind up to `horizon`, else zero.

    The probability of being under observation at a time is, within each stratum, the number at
    risk over the number expected to have had no event. Without delayed entry, that equals the
    reverse Kaplan-Meier estimate.
    """
    weights = np.zeros(len(outcome))
    for row_indices, stratum in outcome.iter_strata():
        curve, counted = stratum.fit_curve(), stratum.censor_early_events()
        steps = curve.times.searchsorted(stratum.times)
        expected_counts = np.sum(stratum.entry_times < horizon) * curve.overall_survival[steps]
        is_weighted = (counted.events | counted.competing_events) & (stratum.times <= horizon)
        weights[row_indices] = is_weighted * expected_counts / curve.at_risk[steps]
    return weights


@dataclass(frozen=True)
class HorizonStatus:
    """What is known of each sample at a horizon. Each array has one entry per sample."""

    weights: Array
    """The inverse probability that the status is known, or zero if it is not."""
    is_case: Array
    incidences: Array
    """The cumulative incidence in the sample's stratum; NaN if the sample takes no part."""
    residuals: Array | None
    """With delayed entry: the sample's pseudo-observation of being a case, minus its incidence.

    Weighted cases entered earlier than weighted controls, so anything that varies with the time
    of entry would tell them apart. A residual has mean zero whatever that time is.
    """

    @classmethod
    def from_outcome(cls, outcome: SurvivalOutcome, horizon: float) -> Self:
        """Raise `UndefinedMetricError` unless a stratum was followed to `horizon`."""
        weights, residuals = compute_exit_weights(outcome, horizon), np.zeros(len(outcome))
        incidences, has_entered = np.full(len(outcome), np.nan), outcome.entry_times < horizon
        has_exit = (outcome.events | outcome.competing_events) & (outcome.times <= horizon)
        # Those censored exactly at the horizon count, as under administrative censoring.
        is_event_free = has_entered & ~has_exit & (outcome.times >= horizon)
        if not is_event_free.any():
            raise UndefinedMetricError("no sample was followed up to this horizon")
        for row_indices, stratum in outcome.iter_strata():
            event_free_indices = row_indices[is_event_free[row_indices]]
            entrant_indices = row_indices[has_entered[row_indices]]
            curve, counted = stratum.fit_curve(), stratum.censor_early_events()
            survival = curve.overall_survival[curve.times.searchsorted(horizon, "right")]
            if len(event_free_indices):
                weights[event_free_indices] = (
                    len(entrant_indices) * survival / len(event_free_indices)
                )
            elif survival > 0:  # the stratum's follow-up ends earlier
                weights[row_indices] = 0
                continue
            incidences[entrant_indices] = 1 - curve.evaluate(np.array(horizon))
            if outcome.has_delayed_entry:
                residuals[row_indices] = len(entrant_indices) * curve.compute_influence(
                    stratum.times,
                    counted.events,
                    counted.competing_events,
                    stratum.entry_times,
                    horizon,
                )
        is_case = outcome.events & has_exit
        return cls(weights, is_case, incidences, residuals if outcome.has_delayed_entry else None)

    @property
    def case_weights(self) -> Array:
        """The part of `weights` that counts as a case. With delayed entry it may be negative."""
        if self.residuals is None:
            return self.weights * self.is_case
        return self.weights * np.nan_to_num(self.incidences) + self.residuals


def weight_predictions(
    held_out: HeldOutPredictions, horizon: float, column: int
) -> tuple[Array, Array, Array]:
    """Return the predicted incidences in `column`, with each sample's weight and case weight.

    All three are zero for a sample without a prediction.
    """
    outcome, survival = get_survival_outcome(held_out), held_out.prediction_sets[:, column]
    status, is_predicted = HorizonStatus.from_outcome(outcome, horizon), ~np.isnan(survival)
    predicted = np.where(is_predicted, 1 - outcome.condition_survival(survival, horizon), 0)
    return (
        predicted,
        status.weights * is_predicted,
        status.case_weights * is_predicted,
    )


def compute_horizon_auc(held_out: HeldOutPredictions, horizon: float) -> MetricResult:
    """Return the AUC of cases against controls at `horizon` (Blanche et al. 2013)."""
    outcome = get_survival_outcome(held_out)
    status = HorizonStatus.from_outcome(outcome, horizon)
    if status.residuals is not None:
        return _compute_residual_auc(held_out, status, status.residuals)
    start_keys = 2 * outcome.stratum_codes
    pairs = ComparablePairs.from_keys(
        start_keys + ~status.is_case,
        None if outcome.strata is None else start_keys,
        status.case_weights,
        status.weights - status.case_weights,
    )
    return compute_pair_concordance(held_out, pairs)


def _compute_residual_auc(
    held_out: HeldOutPredictions, status: HorizonStatus, residuals: Array
) -> MetricResult:
    """Return 1/2 + Cov(quantile of the score, case) / Var(case), which equals the AUC."""
    quantiles, variances = np.zeros((2, len(held_out)))
    stratum_codes = get_survival_outcome(held_out).stratum_codes
    for fold_indices in held_out.fold_indices:
        for code in np.unique(stratum_codes[fold_indices]):
            indices = fold_indices[stratum_codes[fold_indices] == code]
            indices = indices[~np.isnan(status.incidences[indices])]
            if len(indices) > 1:
                ranks = compute_average_ranks(held_out.scores[indices, 0])
                quantiles[indices] = (ranks - 1) / (len(indices) - 1) - 0.5
                variances[indices] = status.incidences[indices] * (1 - status.incidences[indices])
    result = compute_ratio(
        held_out,
        residuals * quantiles + variances / 2,
        variances,
        "no fold has a comparable pair of samples",
    )
    case_count, control_count = (
        max(held_out.count_groups(mask & (status.weights > 0)), 1)
        for mask in (status.is_case, ~status.is_case)
    )
    size = compute_newcombe_size(float(np.clip(result.estimate, 0, 1)), case_count, control_count)
    return replace(result, effective_size=size)


def compute_brier_score(held_out: HeldOutPredictions, horizon: float, column: int) -> MetricResult:
    """Return the weighted Brier score at `horizon` (Graf et al. 1999)."""
    predicted, weights, case_weights = weight_predictions(held_out, horizon, column)
    losses = case_weights * (1 - predicted) ** 2 + (weights - case_weights) * predicted**2
    result = compute_ratio(held_out, losses, weights, NO_PREDICTION_REASON)
    return replace(result, scale="loss", resolution=0.5 / result.effective_size)


def compute_net_benefits(
    held_out: HeldOutPredictions, horizon: float, column: int, thresholds: Array
) -> tuple[Array, Array]:
    """Return the net benefit of the model, and of treating all, at each of `thresholds`.

    The model treats a sample whose predicted incidence at `horizon` reaches the threshold.
    """
    predicted, weights, case_weights = weight_predictions(held_out, horizon, column)
    if not weights.any():
        raise UndefinedMetricError(NO_PREDICTION_REASON)
    order = np.argsort(-predicted)
    treated_counts = (-predicted[order]).searchsorted(-thresholds, "right")
    true_positives, false_positives = (
        np.append(0, np.cumsum(part[order])) / weights.sum()
        for part in (case_weights, weights - case_weights)
    )
    odds = thresholds / (1 - thresholds)
    return (
        true_positives[treated_counts] - odds * false_positives[treated_counts],
        true_positives[-1] - odds * false_positives[-1],
    )
