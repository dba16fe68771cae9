"""Ordinal classification metrics on one repeat. docs/survival.md has the methods."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks
from foldwise.core.metrics import compute_concordance
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import Ranking
from foldwise.evaluation.metrics.classification import ClassificationEvaluator
from foldwise.evaluation.metrics.ranking import compute_mean_concordance
from foldwise.evaluation.metrics.result import (
    MetricFunction,
    MetricResult,
    UndefinedMetricError,
    build_metric_result,
    compute_mean,
)


class OrdinalEvaluator(ClassificationEvaluator):
    def iter_metric_functions(self, conformal: bool) -> Iterator[tuple[str, MetricFunction]]:
        yield "c_index", compute_c_index
        yield "weighted_kappa", compute_weighted_kappa
        yield "step_error", compute_step_error
        yield from super().iter_metric_functions(conformal)

    def predict_baseline(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        median = np.full(len(held_out), int(np.median(self.outcome.values)))
        return replace(super().predict_baseline(held_out), predicted_labels=median)

    def _build_rankings(self, held_out: HeldOutPredictions) -> list[Ranking]:
        truth = held_out.truth
        return [Ranking(_compute_expected_ranks(held_out.scores), -truth, truth > truth.min())]

    def compute_refit_statistic(self, scores: Array) -> float:
        is_labelled = self.outcome.is_labelled
        truth = self.outcome.values[is_labelled]
        expected_ranks = _compute_expected_ranks(scores[is_labelled])
        return compute_concordance(-truth, expected_ranks, np.ones(len(truth)))[0]

    @property
    def rank_test_targets(self) -> Array:
        return compute_average_ranks(self.outcome.values.astype(np.float64))[:, None]

    @property
    def rank_test_classes(self) -> list[str]:
        return []


def compute_c_index(held_out: HeldOutPredictions) -> MetricResult:
    weights = (held_out.truth > held_out.truth.min()).astype(float)
    expected_ranks = _compute_expected_ranks(held_out.scores)
    return compute_mean_concordance(held_out, -held_out.truth, expected_ranks, weights)


def compute_weighted_kappa(held_out: HeldOutPredictions) -> MetricResult:
    """Return Cohen's (1968) kappa with quadratic weights."""
    truth, predicted = held_out.truth.astype(float), held_out.predicted_labels.astype(float)
    if np.ptp(truth) == 0:
        raise UndefinedMetricError("all samples are of one class")
    observed = (truth - predicted) ** 2
    truth_terms = (truth - predicted.mean()) ** 2 + predicted.var()
    prediction_terms = (predicted - truth.mean()) ** 2 + truth.var()
    expected = truth_terms.mean()
    ratio = observed.mean() / expected
    influence = (ratio * (truth_terms + prediction_terms) - observed) / expected / len(held_out)
    influence -= influence.mean()
    result = build_metric_result(held_out, 1 - ratio, influence, held_out.count_groups())
    return replace(result, scale="signed")


def compute_step_error(held_out: HeldOutPredictions) -> MetricResult:
    """Return the mean absolute difference between the predicted and the true rank."""
    result = compute_mean(held_out, np.abs(held_out.truth - held_out.predicted_labels))
    return replace(result, scale="loss", resolution=1 / result.effective_size)


def _compute_expected_ranks(scores: Array) -> Array:
    return np.exp(scores) @ np.arange(scores.shape[1])
