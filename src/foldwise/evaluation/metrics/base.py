"""The base class of the evaluators."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from foldwise.core.arrays import Array
from foldwise.data.outcomes.base import Outcome
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import Adjustment
from foldwise.evaluation.metrics.result import MetricFunction, MetricResult


@dataclass(frozen=True)
class Evaluator(ABC):
    """The metrics, the baseline model and the test statistics for the task of `outcome`."""

    outcome: Outcome

    @abstractmethod
    def iter_metric_functions(self, conformal: bool) -> Iterator[tuple[str, MetricFunction]]:
        """Yield each metric's name and function; those of prediction sets only if `conformal`."""

    @property
    def summary_metrics(self) -> list[str]:
        """The printed metrics. The first is the main one, and the second detects biased scores."""
        return list(self.outcome.task.summary_metrics)

    @abstractmethod
    def predict_baseline(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        """Return `held_out` with the constant predictions of a baseline fitted to `outcome`."""

    @abstractmethod
    def compare_means(self, held_out: HeldOutPredictions) -> tuple[str, float, float]:
        """Return the name, mean prediction and observed mean of the worst-calibrated target."""

    @abstractmethod
    def compute_mean_error(self, held_out: HeldOutPredictions) -> MetricResult:
        """Return that target's predicted minus observed mean, in its standard deviations."""

    @property
    def proper_metric(self) -> str:
        """A proper scoring rule, which both poor ranking and miscalibration increase."""
        return self.summary_metrics[1]

    @abstractmethod
    def compute_adjusted_metric(
        self, held_out: HeldOutPredictions, adjustment: Adjustment
    ) -> MetricResult:
        """Return the main metric of what `held_out` predicts beyond the `adjustment` variables."""

    @abstractmethod
    def compute_refit_statistic(self, scores: Array) -> float:
        """Return one fold's `refit_metric`, on the scale on which folds are averaged."""

    def to_refit_metric(self, statistic: Array) -> Array:
        """Convert `statistic`, or a mean of several, to the scale of the task's `refit_metric`."""
        return statistic

    @property
    @abstractmethod
    def rank_test_targets(self) -> Array:
        """The columns that a univariate test correlates with each feature's ranks."""

    @property
    def rank_test_classes(self) -> list[str]:
        """The class of each column of `rank_test_targets`; empty if the column is numeric."""
        return []
