"""`ResampleResult`, and the rows of the performance tables that are computed from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import TYPE_CHECKING, Self

import numpy as np

from foldwise.config.model_id import get_parent_model
from foldwise.config.names import BASELINE
from foldwise.config.tasks import METRICS, get_metric_info
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.outcomes.base import Outcome
from foldwise.data.samples import Design
from foldwise.evaluation import intervals
from foldwise.evaluation.diagnostic import derive_diagnostic_metrics
from foldwise.evaluation.estimate import CV, Estimate, MetricRow
from foldwise.evaluation.held_out import HeldOutPredictions, build_held_out_predictions
from foldwise.evaluation.metrics import make_evaluator
from foldwise.evaluation.metrics.base import Evaluator
from foldwise.evaluation.metrics.result import MetricFunction, MetricResult

if TYPE_CHECKING:
    from foldwise.evaluation.fold_results import FoldResult
    from foldwise.inference.cohorts.scored_cohort import ScoredCohort

METRIC_COLUMNS = tuple(MetricRow.__annotations__)
_EXTRA_NOTE = (
    "from additional stratified folds, as some of the study's folds have no comparable pair of "
    "samples"
)


@dataclass(frozen=True)
class ResampleResult:
    """Held-out predictions by model and repeat, from cross-validation or from one cohort."""

    cohort: str
    outcome: Outcome
    repeats: dict[str, list[HeldOutPredictions]]
    test_train_ratio: float = 0.0
    """Test set size over training set size; 0 for an external cohort."""
    extra_result: ResampleResult | None = None
    """Additional stratified folds, for ranking metrics that these folds leave undefined."""
    prevalence: float | None = None
    """The prevalence of the positive class in the target population, if the study sets it."""

    @classmethod
    def from_folds(
        cls, design: Design, repeats: Sequence[Sequence[FoldResult]], models: Sequence[str]
    ) -> Self:
        """Collect the predictions of `models` from the folds of each of `repeats`.

        `design` has all samples of the study, sorted by id.
        """
        outcome = design.outcome.restrict_to_observed()
        repeats_by_model: dict[str, list[HeldOutPredictions]] = {model: [] for model in models}
        for folds in repeats:
            row_indices = design.ids.searchsorted(np.concatenate([fold.ids for fold in folds]))
            fold_numbers = np.concatenate([np.full(len(fold.ids), fold.fold) for fold in folds])
            groups, truth = design.group_codes[row_indices], outcome.take(row_indices)
            sample_info = row_indices, fold_numbers, groups, truth
            fold_predictions = [fold.predictions for fold in folds]
            for model in models:
                held_out = build_held_out_predictions(sample_info, fold_predictions, model)
                repeats_by_model[model].append(held_out)
        test_size = np.mean([len(fold.ids) for folds in repeats for fold in folds])
        return cls(CV, outcome, repeats_by_model, float(test_size / (len(design) - test_size)))

    @classmethod
    def from_cohort(
        cls, name: str, cohort: ScoredCohort, prevalence: float | None = None
    ) -> ResampleResult | None:
        """Return the result of `cohort` and its baseline, as one repeat of one fold.

        Return None if `cohort` has no labelled sample outside the training set.
        """
        is_tested, outcome = cohort.exclusion_reasons == "", cohort.outcome
        if not is_tested.any():
            return None
        row_indices, fold_numbers = np.arange(len(is_tested)), np.ones(len(is_tested), int)
        sample_info = row_indices, fold_numbers, encode_labels(cohort.groups), outcome
        repeats: dict[str, list[HeldOutPredictions]] = {}
        for model in cohort.predictions.scores:
            held_out = build_held_out_predictions(sample_info, [cohort.predictions], model)
            if is_tested[held_out.row_indices].any() or not repeats:
                repeats[model] = [held_out.take(is_tested[held_out.row_indices])]
        result = cls(name, outcome, repeats, prevalence=prevalence)
        return result.with_baseline(outcome.take(is_tested))

    def with_baseline(self, outcome: Outcome) -> ResampleResult:
        """Return a copy that includes a constant baseline model fitted to `outcome`."""
        baseline = list(map(make_evaluator(outcome).predict_baseline, self.first_model_repeats))
        extra = self.extra_result.with_baseline(outcome) if self.extra_result else None
        return replace(self, repeats=self.repeats | {BASELINE: baseline}, extra_result=extra)

    def select_samples(self, mask: Array) -> ResampleResult:
        """Return the result for the data set rows in `mask`.

        The additional folds are kept only if the main metric is otherwise undefined for these rows.
        """
        repeats = {
            name: [held_out.take(mask[held_out.row_indices]) for held_out in repeats]
            for name, repeats in self.repeats.items()
        }
        subset = replace(self, repeats=repeats, extra_result=None)
        if self.extra_result is None:
            return subset
        estimate = subset.estimate_metric(next(iter(repeats)), self.main_metric)
        if np.isnan(estimate.estimate):
            return replace(subset, extra_result=self.extra_result.select_samples(mask))
        return subset

    def get_metric_source(self, metric: str) -> ResampleResult:
        """Return the result that `metric` is computed from: this one, or `extra_result`."""
        if self.extra_result and get_metric_info(metric).is_ranking:
            return self.extra_result
        return self

    @property
    def first_model_repeats(self) -> list[HeldOutPredictions]:
        """The first model's repeats, which include every sample that any model scores."""
        return next(iter(self.repeats.values()))

    @property
    def main_metric(self) -> str:
        return self.outcome.task.main_metric

    @property
    def sample_count(self) -> int:
        return self.count_samples(next(iter(self.repeats)))

    def count_samples(self, model: str) -> int:
        """Return the number of samples that `model` scores: those with one of its assays."""
        row_indices = np.concatenate([held_out.row_indices for held_out in self.repeats[model]])
        return len(np.unique(row_indices))

    def compare_models(self, model: str, other: str, metric: str) -> tuple[Estimate, float]:
        """Return `model` minus `other` in `metric` on their common samples, and the p-value."""
        source = self.get_metric_source(metric)
        model_repeats, other_repeats = _intersect_samples(
            source.repeats[model], source.repeats[other]
        )
        return intervals.estimate_difference(
            self._memoized_functions[metric], model_repeats, other_repeats, source.test_train_ratio
        )

    @cached_property
    def _memoized_functions(self) -> dict[str, MetricFunction]:
        return {
            name: _memoize(metric_function)
            for name, metric_function in self.metric_functions.items()
        }

    @property
    def evaluator(self) -> Evaluator:
        return make_evaluator(self.outcome)

    @cached_property
    def metric_functions(self) -> dict[str, MetricFunction]:
        return dict(self.evaluator.iter_metric_functions(conformal=True))

    def estimate_metric(self, model: str, metric: str) -> Estimate:
        """Return `metric` for `model`, with its confidence interval."""
        source = self.get_metric_source(metric)
        estimate = intervals.estimate_metric(
            self.metric_functions[metric], source.repeats[model], source.test_train_ratio
        )
        return estimate if source is self else replace(estimate, note=estimate.note or _EXTRA_NOTE)


def iter_metric_rows(
    resample_result: ResampleResult, subset: str = "all", by: str = ""
) -> Iterator[MetricRow]:
    """Yield the rows of metrics.tsv. Setting `by` omits per-class and conformal metrics."""
    for model in resample_result.repeats:
        sample_count = resample_result.count_samples(model)
        conformal = model != BASELINE and not by
        estimates = {
            metric: resample_result.estimate_metric(model, metric)
            for metric, _ in resample_result.evaluator.iter_metric_functions(conformal)
            if not by or metric in METRICS
        }
        if len(resample_result.outcome.classes) == 2 and not by:
            rates = estimates["sensitivity"], estimates["specificity"]
            estimates |= derive_diagnostic_metrics(*rates, resample_result.prevalence)
        for metric, estimate in estimates.items():
            yield MetricRow(
                cohort=resample_result.cohort,
                model=model,
                metric=metric,
                estimate=estimate.estimate,
                lower=estimate.lower,
                upper=estimate.upper,
                n=sample_count,
                subset=subset,
                by=by,
                note=estimate.note,
            )


def iter_comparison_rows(resample_result: ResampleResult) -> Iterator[dict[str, object]]:
    """Yield a row for each pair of models and each metric that is marked `is_compared`."""
    metrics = [
        name
        for name in resample_result.metric_functions
        if name in METRICS and METRICS[name].is_compared
    ]
    for model, other in combinations(resample_result.repeats, 2):
        if not _are_comparable(model, other):
            continue
        for metric in metrics:
            estimate, p_value = resample_result.compare_models(model, other, metric)
            yield {
                "cohort": resample_result.cohort,
                "model": model,
                "versus": other,
                "metric": metric,
                "difference": estimate.estimate,
                "lower": estimate.lower,
                "upper": estimate.upper,
                "p": p_value,
                "note": estimate.note,
            }


def _are_comparable(model: str, other: str) -> bool:
    """Return False if a component model, such as `species/lasso`, is paired outside its assay."""
    parent, other_parent = get_parent_model(model), get_parent_model(other)
    has_component = model != parent or other != other_parent
    return not has_component or other == BASELINE or parent == other_parent


def _intersect_samples(
    first: Sequence[HeldOutPredictions], second: Sequence[HeldOutPredictions]
) -> tuple[list[HeldOutPredictions], list[HeldOutPredictions]]:
    first_common, second_common = [], []
    for left, right in zip(first, second, strict=True):
        if not np.array_equal(left.row_indices, right.row_indices):
            left, right = (
                left.take(np.isin(left.row_indices, right.row_indices)),
                right.take(np.isin(right.row_indices, left.row_indices)),
            )
        first_common.append(left)
        second_common.append(right)
    return first_common, second_common


def _memoize(metric_function: MetricFunction) -> MetricFunction:
    """Cache `metric_function` by the identity of its argument, as a model occurs in many pairs."""
    cache: dict[int, tuple[HeldOutPredictions, MetricResult]] = {}

    def compute_cached(held_out: HeldOutPredictions) -> MetricResult:
        if id(held_out) not in cache:
            # The stored reference prevents reuse of the id.
            cache[id(held_out)] = held_out, metric_function(held_out)
        return cache[id(held_out)][1]

    return compute_cached


def iter_confusion_rows(resample_result: ResampleResult) -> Iterator[dict[str, object]]:
    """Yield confusion counts, averaged over repeats so that they sum to the sample count."""
    classes, class_count = resample_result.outcome.classes, len(resample_result.outcome.classes)
    for model, repeats in resample_result.repeats.items():
        cells = np.concatenate(
            [held_out.truth * class_count + held_out.predicted_labels for held_out in repeats]
        )
        totals = np.bincount(cells, minlength=class_count**2)
        counts = totals.reshape(class_count, class_count) / len(repeats)
        for truth, predicted in product(resample_result.outcome.display_order, repeat=2):
            yield {
                "cohort": resample_result.cohort,
                "model": model,
                "truth": classes[truth],
                "predicted": classes[predicted],
                "count": counts[truth, predicted],
            }


def iter_selective_rows(
    model: str, repeats: Sequence[HeldOutPredictions]
) -> Iterator[dict[str, object]]:
    """Yield the accuracy against the fraction of most confident predictions that is retained."""
    is_correct = np.concatenate(
        [held_out.predicted_labels == held_out.truth for held_out in repeats]
    )
    if not len(is_correct):
        return
    confidences = np.concatenate(
        [
            held_out.log_odds[np.arange(len(held_out)), held_out.predicted_labels]
            for held_out in repeats
        ]
    )
    for threshold in np.unique(np.quantile(confidences, np.linspace(0, 0.9, 19), method="lower")):
        is_retained = confidences >= threshold
        yield {
            "model": model,
            "share_called": is_retained.mean(),
            "accuracy": is_correct[is_retained].mean(),
        }
