"""Classification metrics on one repeat. docs/methods.md has the formulas."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.metrics import LOSS_FUNCTIONS, compute_macro_auc
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics.adjusted import Adjustment, Ranking, compute_adjusted_concordance
from foldwise.evaluation.metrics.base import Evaluator
from foldwise.evaluation.metrics.ranking import (
    compute_average_precision,
    compute_roc_auc,
    find_observed_classes,
)
from foldwise.evaluation.metrics.result import (
    MetricFunction,
    MetricResult,
    UndefinedMetricError,
    build_metric_result,
    compute_mean,
    compute_proportion,
    compute_ratio,
    standardize_error,
)
from foldwise.inference.calibration import make_calibration
from foldwise.inference.decisions.classification import is_ambiguous

_MAX_LOG_ODDS = 30


class ClassificationEvaluator(Evaluator):
    def iter_metric_functions(self, conformal: bool) -> Iterator[tuple[str, MetricFunction]]:
        """Yield the overall metrics, then the per-class ones, which are named `metric:class`."""
        is_binary = len(self.outcome.classes) == 2
        positive_index = 1 if is_binary else None
        yield "roc_auc", partial(compute_roc_auc, class_index=positive_index)
        yield "average_precision", partial(compute_average_precision, class_index=positive_index)
        yield "accuracy", compute_accuracy
        yield "misclassification_rate", compute_error_rate
        yield "balanced_accuracy", partial(compute_macro_average, compute_sensitivity)
        for name, rate in _CLASS_RATES.items():
            if is_binary:
                yield name, partial(rate, class_index=1)
            else:
                yield name, partial(compute_macro_average, rate)
        yield "mcc", compute_mcc
        for name, loss_function in LOSS_FUNCTIONS.items():
            yield name, partial(compute_mean_loss, loss_function)
        if is_binary:
            yield "npv", partial(compute_precision, class_index=0)
            yield "calibration_slope", partial(compute_calibration, with_slope=True)
            yield "calibration_intercept", partial(compute_calibration, with_slope=False)
        if conformal:
            yield "conformal_coverage", compute_coverage
            yield "share_called", compute_unambiguous_rate
            yield "accuracy_when_called", compute_selective_accuracy
        for index in self.outcome.display_order:
            class_name = self.outcome.classes[index]
            for name, rate in _CLASS_RATES.items():
                yield f"{name}:{class_name}", partial(rate, class_index=index)
            if not is_binary:
                yield f"roc_auc:{class_name}", partial(compute_roc_auc, class_index=index)
            if conformal:
                coverage = partial(compute_class_coverage, class_index=index)
                yield f"conformal_coverage:{class_name}", coverage

    def predict_baseline(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        prior = self.outcome.encoded_targets.mean(axis=0)
        scores = np.tile(make_calibration(self.outcome).to_scores(prior), (len(held_out), 1))
        return replace(held_out, scores=scores, predicted_labels=scores.argmax(axis=1))

    def compare_means(self, held_out: HeldOutPredictions) -> tuple[str, float, float]:
        names = self.outcome.target_names
        predicted = np.exp(held_out.scores).mean(axis=0)[-len(names) :]
        observed = np.eye(len(self.outcome.classes))[held_out.truth].mean(axis=0)[-len(names) :]
        worst = int(np.abs(predicted - observed).argmax())
        return names[worst], float(predicted[worst]), float(observed[worst])

    def compute_mean_error(self, held_out: HeldOutPredictions) -> MetricResult:
        class_index = self.outcome.classes.index(self.compare_means(held_out)[0])
        is_member = held_out.truth == class_index
        errors = np.exp(held_out.scores[:, class_index]) - is_member
        return standardize_error(compute_mean(held_out, errors), is_member.var())

    @property
    def proper_metric(self) -> str:
        return "brier"

    def compute_adjusted_metric(
        self, held_out: HeldOutPredictions, adjustment: Adjustment
    ) -> MetricResult:
        truth, log_probabilities = held_out.truth, adjustment.scores[held_out.row_indices]

        def compute_order_log_odds(first: Array, second: Array) -> Array:
            """Return the log-odds that two samples have their classes, and not each other's."""
            observed = (
                log_probabilities[first, truth[first]] + log_probabilities[second, truth[second]]
            )
            swapped = (
                log_probabilities[first, truth[second]] + log_probabilities[second, truth[first]]
            )
            return observed - swapped

        rankings = self._build_rankings(held_out)
        return compute_adjusted_concordance(held_out, rankings, compute_order_log_odds, adjustment)

    def _build_rankings(self, held_out: HeldOutPredictions) -> list[Ranking]:
        """Return the rankings whose mean concordance is the main metric."""
        classes = find_observed_classes(held_out)
        if len(self.outcome.classes) == 2:
            classes = classes[1:]
        return [
            Ranking(held_out.log_odds[:, k], held_out.truth != k, held_out.truth == k)
            for k in classes
        ]

    def compute_refit_statistic(self, scores: Array) -> float:
        is_labelled = self.outcome.is_labelled
        return float(compute_macro_auc(scores[is_labelled], self.outcome.values[is_labelled]))

    @property
    def rank_test_targets(self) -> Array:
        return self.outcome.target_matrix

    @property
    def rank_test_classes(self) -> list[str]:
        return self.outcome.target_names


def compute_accuracy(held_out: HeldOutPredictions) -> MetricResult:
    return compute_mean(held_out, held_out.predicted_labels == held_out.truth)


def compute_error_rate(held_out: HeldOutPredictions) -> MetricResult:
    return compute_mean(held_out, held_out.predicted_labels != held_out.truth)


def _get_class_masks(held_out: HeldOutPredictions, class_index: int) -> tuple[Array, Array]:
    """Return masks of the samples whose true label, and whose predicted label, is the class."""
    return held_out.truth == class_index, held_out.predicted_labels == class_index


def compute_sensitivity(held_out: HeldOutPredictions, class_index: int) -> MetricResult:
    is_true, is_predicted = _get_class_masks(held_out, class_index)
    return compute_proportion(held_out, is_predicted, is_true, "no sample is of this class")


def compute_specificity(held_out: HeldOutPredictions, class_index: int) -> MetricResult:
    is_true, is_predicted = _get_class_masks(held_out, class_index)
    return compute_proportion(held_out, ~is_predicted, ~is_true, "every sample is of this class")


def compute_precision(held_out: HeldOutPredictions, class_index: int) -> MetricResult:
    is_true, is_predicted = _get_class_masks(held_out, class_index)
    return compute_proportion(held_out, is_true, is_predicted, "this class is never predicted")


def compute_f1(held_out: HeldOutPredictions, class_index: int) -> MetricResult:
    is_true, is_predicted = _get_class_masks(held_out, class_index)
    numerators = 2.0 * (is_true & is_predicted)
    denominators = is_true.astype(float) + is_predicted
    reason = "this class is neither observed nor predicted"
    return compute_ratio(held_out, numerators, denominators, reason)


_CLASS_RATES = {
    "sensitivity": compute_sensitivity,
    "specificity": compute_specificity,
    "precision": compute_precision,
    "f1": compute_f1,
}


def compute_macro_average(
    rate: Callable[[HeldOutPredictions, int], MetricResult], held_out: HeldOutPredictions
) -> MetricResult:
    """Return the mean of `rate` over observed classes. A class never predicted has precision 0."""
    results = []
    for class_index in find_observed_classes(held_out):
        if rate is compute_precision and class_index not in held_out.predicted_labels:
            results.append(
                MetricResult(0.0, np.zeros(len(held_out)), np.zeros(0), held_out.count_groups())
            )
        else:
            results.append(rate(held_out, class_index))
    estimate = float(np.mean([result.estimate for result in results]))
    effective_size = len(results) ** 2 / sum(1 / result.effective_size for result in results)
    influence = np.mean([result.influence for result in results], axis=0)
    return build_metric_result(
        held_out, estimate, influence, min(effective_size, held_out.count_groups())
    )


def compute_mcc(held_out: HeldOutPredictions) -> MetricResult:
    """Return Gorodkin's multiclass MCC, which is 0 if only one class is predicted."""
    effective_size = compute_macro_average(compute_sensitivity, held_out).effective_size
    sample_count, class_count = held_out.scores.shape
    is_correct = (held_out.predicted_labels == held_out.truth).astype(float)
    true_rates = np.bincount(held_out.truth, minlength=class_count) / sample_count
    predicted_rates = np.bincount(held_out.predicted_labels, minlength=class_count) / sample_count
    true_variance = 1 - true_rates @ true_rates
    predicted_variance = 1 - predicted_rates @ predicted_rates
    estimate, influence = 0.0, np.zeros(sample_count)
    if predicted_variance > 1e-12:
        denominator = np.sqrt(true_variance * predicted_variance)
        estimate = float((is_correct.mean() - true_rates @ predicted_rates) / denominator)
        influence = (
            is_correct - predicted_rates[held_out.truth] - true_rates[held_out.predicted_labels]
        ) / denominator
        influence += estimate * (
            true_rates[held_out.truth] / true_variance
            + predicted_rates[held_out.predicted_labels] / predicted_variance
        )
    result = build_metric_result(
        held_out, estimate, (influence - influence.mean()) / sample_count, effective_size
    )
    return replace(result, scale="signed")


def compute_mean_loss(
    loss_function: Callable[[Array, Array], Array], held_out: HeldOutPredictions
) -> MetricResult:
    result = compute_mean(held_out, loss_function(held_out.scores, held_out.truth))
    return replace(result, scale="loss", resolution=0.5 / result.effective_size)


def compute_calibration(held_out: HeldOutPredictions, with_slope: bool) -> MetricResult:
    """Return the slope or intercept of a logistic regression on the log-odds (Cox 1958).

    The intercept is fitted with the slope fixed at 1, so it measures calibration-in-the-large.
    """
    find_observed_classes(held_out)
    log_odds = np.clip(held_out.log_odds[:, 1], -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    is_positive = held_out.truth == 1
    x, offset = np.ones((len(held_out), 1)), log_odds
    if with_slope:
        cases, controls = log_odds[is_positive], log_odds[~is_positive]
        if cases.min() >= controls.max() - 1e-9 or controls.min() >= cases.max() - 1e-9:
            raise UndefinedMetricError(
                "the probabilities are constant, or separate the classes perfectly"
            )
        x, offset = np.column_stack([log_odds - log_odds.mean(), x]), np.zeros(len(held_out))
    beta = np.zeros(x.shape[1])
    for _ in range(100):
        p = np.exp(-np.logaddexp(0, -(x @ beta + offset)))
        influences = np.linalg.pinv((x.T * (p * (1 - p))) @ x) @ (x.T * (is_positive - p))
        step = influences.sum(axis=1)
        max_change = np.abs(x @ step).max()
        if max_change < 1e-9:
            break
        beta += step * min(1, _MAX_LOG_ODDS / 4 / max_change)
    result = build_metric_result(held_out, float(beta[0]), influences[0], held_out.count_groups())
    return replace(result, scale="unbounded")


def compute_coverage(held_out: HeldOutPredictions) -> MetricResult:
    return compute_mean(held_out, _is_covered(held_out))


def compute_class_coverage(held_out: HeldOutPredictions, class_index: int) -> MetricResult:
    mask = held_out.truth == class_index
    return compute_proportion(held_out, _is_covered(held_out), mask, "no sample is of this class")


def _is_covered(held_out: HeldOutPredictions) -> Array:
    return held_out.prediction_sets[np.arange(len(held_out)), held_out.truth]


def compute_unambiguous_rate(held_out: HeldOutPredictions) -> MetricResult:
    is_unambiguous = ~is_ambiguous(held_out.prediction_sets, held_out.predicted_labels)
    return compute_mean(held_out, is_unambiguous)


def compute_selective_accuracy(held_out: HeldOutPredictions) -> MetricResult:
    """Return the accuracy among the samples whose prediction set is the predicted class."""
    is_correct = held_out.predicted_labels == held_out.truth
    is_unambiguous = ~is_ambiguous(held_out.prediction_sets, held_out.predicted_labels)
    return compute_proportion(held_out, is_correct, is_unambiguous, "every prediction is ambiguous")
