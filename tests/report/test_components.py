"""Unit tests of curves, grid boundaries, formatting and figure layout."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from foldwise.evaluation.formatting import format_score
from foldwise.report.canvas import create_axes, render_chart
from foldwise.report.outcomes.classification import curves
from foldwise.report.text_layout import estimate_text_width, truncate_to_width
from foldwise.report.tuning_results import GridScores, TuningResult, find_boundary_params


def make_predictions(p, is_positive, folds):
    truth = np.where(is_positive, "b", "a").astype(object)
    return pd.DataFrame({"truth": truth, "p_a": 1 - p, "p_b": p, "repeat": 1, "fold": folds})


def test_curves_never_compare_samples_of_different_folds():
    rows = make_predictions(np.array([0.1, 0.2, 0.8, 0.9]), [0, 1, 0, 1], np.array([1, 1, 2, 2]))
    sensitivity, precision = curves.compute_mean_curves(rows, ["a", "b"], "b")
    assert sensitivity.min() == precision.min() == 1


def test_areas_agree_with_scikit_learn_despite_ties():
    rng = np.random.default_rng(0)
    is_positive, folds = rng.random(300) < 0.3, np.arange(300) % 3
    p = np.round(0.3 * is_positive + 0.7 * rng.random(300), 1)
    mean_curves = curves.compute_mean_curves(
        make_predictions(p, is_positive, folds), ["a", "b"], "b"
    )
    for curve, score in zip(mean_curves, (roc_auc_score, average_precision_score), strict=True):
        expected = np.mean([score(is_positive[folds == k], p[folds == k]) for k in range(3)])
        assert np.trapezoid(curve, curves.RATE_GRID) == pytest.approx(expected, abs=0.003)


def test_folds_of_one_class_give_no_curve():
    rows = make_predictions(np.array([0.1, 0.9]), [0, 1], np.array([1, 2]))
    assert curves.compute_mean_curves(rows, ["a", "b"], "b") is None


def test_tied_probabilities_are_in_one_calibration_bin():
    table = curves.compute_calibration_curve(np.full(40, 0.5), np.arange(40) < 10, 4)
    assert {name: column.tolist() for name, column in table.items()} == {
        "predicted": [0.5],
        "observed": [0.25],
        "predictions": [40],
    }


@pytest.mark.parametrize(
    ("param_name", "values", "losses", "best_values", "is_reported"),
    [
        ("C", [1, 10, 100], [0.6, 0.5, 0.4], [100, 100, 10], True),
        ("C", [1, 10, 100], [0.6, 0.4, 0.4], [100, 100, 100], False),  # a plateau
        ("C", [1, 10, 100], [0.6, 0.5, 0.4], [100, 10, 10], False),  # few folds
        ("k", [7, 5, 3], [0.6, 0.5, 0.4], [3, 3, 3], True),
        ("k", [5, 3, 1], [0.6, 0.5, 0.4], [1, 1, 1], False),
        # k is over half of the samples
        ("k", [29, 27, 25], [0.4, 0.5, 0.6], [29, 29, 29], False),
        ("shrinkage", [1, 0.5, 0], [0.6, 0.5, 0.4], [0, 0, 0], False),
        ("fraction", [1, 0.1, 0.01], [0.4, 0.5, 0.6], [1, 1, 1], False),
    ],
)
def test_a_grid_boundary_is_reported_only_if_it_limits_the_score(
    param_name, values, losses, best_values, is_reported
):
    param_grid = [{param_name: value} for value in values]
    folds = [GridScores(param_grid, np.array(losses), {param_name: value}) for value in best_values]
    tuning = TuningResult("m", "svm", folds[0], np.array(losses), folds)
    assert (
        bool(find_boundary_params(tuning, "log_loss", sample_count=40, feature_count=100))
        == is_reported
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((0.997,), "0.997"),
        ((-0.001,), "0.00"),
        ((float("nan"),), "NA"),
        ((-0.0214, "", True), "−0.021"),
        ((12345.6, "rmse"), "12,346"),
        ((2.5e-7, "mae"), "2.50e−7"),
        ((2.1, "mae"), "2.10"),
    ],
)
def test_scores_are_formatted_with_enough_precision(arguments, expected):
    assert format_score(*arguments) == expected


def test_truncation_keeps_both_ends_of_a_name():
    truncated = truncate_to_width("first" + "W" * 140 + "last", 160)
    assert (
        truncated.startswith("first")
        and truncated.endswith("last")
        and estimate_text_width(truncated) <= 160
    )


@pytest.mark.parametrize("limits", [(0, 10), (10, 0), (-3e4, 7e4)])
def test_tick_labels_match_matplotlibs_coordinates(limits):
    ax = create_axes("Ticks")
    ax.set(xlim=limits, ylim=limits)
    svg = ElementTree.fromstring(render_chart(ax, "ticks", "", pd.DataFrame()).svg)
    zeros = {text.get("text-anchor"): text for text in svg.iter() if text.text == "0"}
    x, y = ax.transData.transform((0, 0))
    assert float(zeros["middle"].get("x")) == pytest.approx(x, abs=0.01)
    assert float(zeros["end"].get("y")) == pytest.approx(ax.figure.bbox.height - y + 3.6, abs=0.01)
