"""Confidence intervals on simulated predictions with known true performance."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax
from simulation import compute_coverage_and_width
from sklearn.metrics import average_precision_score

from foldwise.data.outcomes.classification import ClassificationOutcome
from foldwise.evaluation import intervals
from foldwise.evaluation.held_out import HeldOutPredictions
from foldwise.evaluation.metrics import make_evaluator

OUTCOME = ClassificationOutcome(np.zeros(0, int), ["control", "case"])
METRICS = dict(make_evaluator(OUTCOME).iter_metric_functions(conformal=False))
AUC = METRICS["roc_auc"]


def make_predictions(log_odds, truth, folds, groups=None):
    rows = np.arange(len(truth))
    scores = log_softmax(np.stack([0 * log_odds, log_odds], axis=1), axis=1)
    groups = rows if groups is None else groups
    return HeldOutPredictions(rows, folds, groups, truth, scores, scores.argmax(axis=1), scores < 1)


def compute_true_auc(separation):
    return stats.norm.cdf(separation / np.sqrt(2))


def test_interval_of_high_auc_on_48_samples_excludes_chance():
    truth, folds = np.arange(48) % 2, np.arange(48) // 16
    log_odds = truth + np.arange(48) / 100
    log_odds[1] = 0.07  # below four of its fold's eight controls
    actual = intervals.estimate_metric(AUC, [make_predictions(log_odds, truth, folds)], 0.5)
    assert actual.estimate == pytest.approx(0.979, abs=1e-3)
    assert 0.75 < actual.lower < 0.9


def test_cohort_auc_interval_uses_delong_variance():
    rng, truth = np.random.default_rng(0), np.arange(2000) % 2
    log_odds = np.where(truth, rng.normal(2, 4, 2000), rng.normal(0, 1, 2000))
    is_concordant = log_odds[truth == 1, None] > log_odds[truth == 0]
    error = np.sqrt((is_concordant.mean(axis=0).var() + is_concordant.mean(axis=1).var()) / 1000)
    actual = intervals.estimate_metric(AUC, [make_predictions(log_odds, truth, 0 * truth)], 0)
    assert actual.upper - actual.lower == pytest.approx(2 * 1.96 * error, rel=0.01)


@pytest.mark.parametrize("separation", [0, 1.5, 3])
@pytest.mark.parametrize(
    ("group_count", "group_size", "icc"), [(40, 1, 0), (12, 30, 0.3), (12, 30, 0.9)]
)
def test_cohort_intervals_keep_coverage_near_a_perfect_score(
    separation, group_count, group_size, icc
):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(group_count), group_size)
    truth, aucs, accuracies = group % 2, [], []
    for _ in range(150):
        noise = np.sqrt(icc) * rng.normal(size=group_count)[group]
        noise += np.sqrt(1 - icc) * rng.normal(size=len(group))
        predictions = [
            make_predictions(separation * (truth - 0.5) + noise, truth, 0 * truth, group)
        ]
        aucs.append((intervals.estimate_metric(AUC, predictions, 0), compute_true_auc(separation)))
        accuracy = intervals.estimate_metric(METRICS["accuracy"], predictions, 0)
        accuracies.append((accuracy, stats.norm.cdf(separation / 2)))
    assert compute_coverage_and_width(aucs)[0] >= 0.92
    assert compute_coverage_and_width(accuracies)[0] >= 0.92


def test_heterogeneous_folds_widen_the_interval():
    rng, truth, folds = np.random.default_rng(0), np.arange(1000) % 2, np.arange(1000) // 200
    mean = compute_true_auc(rng.normal(1, 0.6, 10**5)).mean()
    pairs = []
    for _ in range(150):
        log_odds = rng.normal(1, 0.6, 5)[folds] * truth + rng.normal(size=1000)
        pairs.append(
            (intervals.estimate_metric(AUC, [make_predictions(log_odds, truth, folds)], 0.25), mean)
        )
    assert compute_coverage_and_width(pairs)[0] >= 0.9


def test_a_difference_in_loss_on_a_cohort_is_a_paired_t_test():
    rng, truth = np.random.default_rng(0), np.arange(80) % 2
    first, second = (
        make_predictions(2 * truth - 1 + rng.normal(size=80), truth, 0 * truth) for _ in "ab"
    )
    expected = stats.ttest_rel(
        *(-predictions.scores[np.arange(80), truth] for predictions in (first, second))
    )
    actual, p = intervals.estimate_difference(METRICS["log_loss"], [first], [second], 0)
    assert p == pytest.approx(expected.pvalue)
    assert (actual.lower, actual.upper) == pytest.approx(expected.confidence_interval())
    folded, _ = intervals.estimate_difference(
        METRICS["log_loss"],
        *(
            [make_predictions(predictions.log_odds[:, 1], truth, np.arange(80) // 16)]
            for predictions in (first, second)
        ),
        0.25,
    )
    assert folded.upper - folded.lower == pytest.approx(
        np.sqrt(1.65) * (actual.upper - actual.lower)
    )


def test_a_samples_influence_on_average_precision_is_the_effect_of_its_weight():
    rng, truth = np.random.default_rng(0), np.arange(30) % 2
    log_odds = np.round(truth + rng.normal(size=30), 1)
    value = METRICS["average_precision"](make_predictions(log_odds, truth, 0 * truth))
    perturbed = [
        average_precision_score(truth, log_odds, sample_weight=1 + 1e-6 * e) for e in np.eye(30)
    ]
    np.testing.assert_allclose(
        value.influence, (perturbed - np.array(value.estimate)) / 1e-6, atol=1e-6
    )
