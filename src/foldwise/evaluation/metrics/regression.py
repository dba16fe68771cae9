"""Regression metrics on one repeat. docs/methods.md has the formulas."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks
from foldwise.core.metrics import compute_mse
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import Adjustment
from foldwise.evaluation.metrics.base import Evaluator
from foldwise.evaluation.metrics.result import (
    MetricFunction,
    MetricResult,
    Scale,
    UndefinedMetricError,
    build_metric_result,
    compute_mean,
    compute_ratio,
    standardize_error,
)


class RegressionEvaluator(Evaluator):
    def iter_metric_functions(self, conformal: bool) -> Iterator[tuple[str, MetricFunction]]:
        yield "r2", compute_r2
        yield "rmse", compute_rmse
        yield "mae", compute_mae
        if conformal:
            yield "conformal_coverage", compute_coverage

    def predict_baseline(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        means = np.full(len(held_out), self.outcome.values.mean())
        return replace(held_out, scores=means[:, None], predicted_labels=means)

    def compare_means(self, held_out: HeldOutPredictions) -> tuple[str, float, float]:
        return "", float(held_out.scores.mean()), float(held_out.truth.mean())

    def compute_mean_error(self, held_out: HeldOutPredictions) -> MetricResult:
        return standardize_error(
            compute_mean(held_out, _compute_residuals(held_out)), held_out.truth.var()
        )

    def compute_adjusted_metric(
        self, held_out: HeldOutPredictions, adjustment: Adjustment
    ) -> MetricResult:
        """Return the partial correlation of the predictions and the outcome, reported as R²."""
        values = np.column_stack([held_out.truth, held_out.scores])
        residuals, inflation = adjustment.compute_residuals(held_out, values)
        stds = residuals.std(axis=0)
        if stds[0] <= 1e-6 * held_out.truth.std():
            raise UndefinedMetricError("the outcome does not vary beyond it")
        truth, predicted = (residuals / np.maximum(stds, 1e-9 * stds[0])).T
        correlation = float(np.mean(truth * predicted))
        terms = truth * predicted - correlation * (truth**2 + predicted**2) / 2
        size = held_out.count_groups() / inflation**2
        result = build_metric_result(held_out, correlation, inflation * terms / len(terms), size)
        return replace(result, scale="correlation")

    def compute_refit_statistic(self, scores: Array) -> float:
        return float(compute_mse(scores, self.outcome.values))

    def to_refit_metric(self, statistic: Array) -> Array:
        return np.sqrt(statistic)

    @property
    def rank_test_targets(self) -> Array:
        return compute_average_ranks(self.outcome.values)[:, None]


def compute_r2(held_out: HeldOutPredictions) -> MetricResult:
    errors = _compute_residuals(held_out) ** 2
    null_errors = (held_out.truth - held_out.truth.mean()) ** 2
    result = compute_ratio(held_out, errors, null_errors, "the outcome is constant")
    return _set_loss_scale(result, "complement")


def compute_rmse(held_out: HeldOutPredictions) -> MetricResult:
    return _set_loss_scale(compute_mean(held_out, _compute_residuals(held_out) ** 2), "root")


def compute_mae(held_out: HeldOutPredictions) -> MetricResult:
    return _set_loss_scale(compute_mean(held_out, np.abs(_compute_residuals(held_out))), "loss")


def compute_coverage(held_out: HeldOutPredictions) -> MetricResult:
    lower, upper = held_out.prediction_sets.T
    return compute_mean(held_out, (lower <= held_out.truth) & (held_out.truth <= upper))


def _compute_residuals(held_out: HeldOutPredictions) -> Array:
    return held_out.scores[:, 0] - held_out.truth


def _set_loss_scale(result: MetricResult, scale: Scale) -> MetricResult:
    resolution = max(result.estimate / 4, 1e-12) / result.effective_size
    return replace(result, scale=scale, resolution=resolution)
