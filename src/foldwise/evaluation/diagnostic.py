"""Diagnostic accuracy for two classes: likelihood ratios, predictive values and net benefit."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.held_out import HeldOutPredictions

DECISION_THRESHOLDS = np.arange(1, 100) / 100


def derive_diagnostic_metrics(
    sensitivity: Estimate, specificity: Estimate, prevalence: float | None
) -> dict[str, Estimate]:
    """Return the likelihood ratios and, if `prevalence` is set, the predictive values, by name."""
    positive_lr = _compute_ratio(sensitivity, _compute_complement(specificity))
    negative_lr = _compute_ratio(_compute_complement(sensitivity), specificity)
    metrics = {"positive_lr": positive_lr, "negative_lr": negative_lr}
    if prevalence is not None:
        metrics["ppv_at_prevalence"] = _compute_post_test_probability(positive_lr, prevalence)
        metrics["npv_at_prevalence"] = _compute_complement(
            _compute_post_test_probability(negative_lr, prevalence)
        )
    return metrics


def _compute_complement(proportion: Estimate) -> Estimate:
    return Estimate(
        1 - proportion.estimate, 1 - proportion.upper, 1 - proportion.lower, proportion.note
    )


def _compute_ratio(numerator: Estimate, denominator: Estimate) -> Estimate:
    """Return the ratio of two proportions, either of which may be zero.

    Its interval derives from those of the terms (Donner and Zou 2012).
    """
    if math.isnan(numerator.estimate + denominator.estimate):
        return Estimate(note=numerator.note or denominator.note)
    if max(numerator.estimate, denominator.estimate) < 1e-12:
        return Estimate(note="this label is never predicted")
    estimate = math.inf
    if denominator.estimate > 1e-12:
        estimate = numerator.estimate / denominator.estimate
    inverse_upper = _compute_lower_bound(denominator, numerator)
    return Estimate(
        estimate,
        _compute_lower_bound(numerator, denominator),
        1 / inverse_upper if inverse_upper else math.inf,
    )


def _compute_lower_bound(numerator: Estimate, denominator: Estimate) -> float:
    numerator_term = numerator.lower * (2 * numerator.estimate - numerator.lower)
    denominator_term = denominator.upper * (2 * denominator.estimate - denominator.upper)
    if numerator_term < 1e-18:
        return 0.0
    product = numerator.estimate * denominator.estimate
    discriminant = max(product**2 - numerator_term * denominator_term, 0)
    return numerator_term / (product + math.sqrt(discriminant))


def _compute_post_test_probability(likelihood_ratio: Estimate, prevalence: float) -> Estimate:
    """Return the probability of the positive class after a result with `likelihood_ratio`."""
    odds = prevalence / (1 - prevalence)
    probabilities = (
        1 - 1 / (1 + odds * value)
        for value in (likelihood_ratio.estimate, likelihood_ratio.lower, likelihood_ratio.upper)
    )
    estimate, lower, upper = probabilities
    return Estimate(estimate, lower, upper, likelihood_ratio.note)


def iter_net_benefits(
    repeats: Sequence[HeldOutPredictions], prevalence: float | None
) -> Iterator[dict[str, float]]:
    """Yield the net benefit of the model and of treating all (Vickers and Elkin 2006).

    If `prevalence` is set, samples are reweighted and probabilities are shifted to it.
    """
    log_odds = np.concatenate([held_out.log_odds[:, 1] for held_out in repeats])
    is_positive = np.concatenate([held_out.truth == 1 for held_out in repeats])
    if is_positive.all() or not is_positive.any():
        return
    positive_fraction = prevalence or is_positive.mean()
    log_odds = log_odds + np.log(
        positive_fraction / (1 - positive_fraction) * (~is_positive).sum() / is_positive.sum()
    )
    cases, controls = np.sort(log_odds[is_positive]), np.sort(log_odds[~is_positive])
    for threshold in DECISION_THRESHOLDS:
        threshold_odds = threshold / (1 - threshold)
        true_positive_rate, false_positive_rate = (
            1 - scores.searchsorted(np.log(threshold_odds)) / len(scores)
            for scores in (cases, controls)
        )
        harm = (1 - positive_fraction) * false_positive_rate * threshold_odds
        yield {
            "threshold": threshold,
            "net_benefit": positive_fraction * true_positive_rate - harm,
            "treat_all": positive_fraction - (1 - positive_fraction) * threshold_odds,
        }
