"""The scikit-learn estimators."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate
from sklearn.utils import estimator_checks
from studies import make_samples, make_settings, predict, simulate_data

import foldwise
from foldwise import FoldwiseClassifier, FoldwiseRegressor
from foldwise.tuning import fit as fitting


def test_classifier_matches_workflow_fit():
    table, sheet = simulate_data(kind="counts", classes=3)
    classifier = FoldwiseClassifier(kind="counts").fit(table, sheet["y"])
    model, _ = fitting.fit(
        make_samples(table, sheet, "counts"), make_settings(positive=None), (1, 0, 0)
    )
    expected = predict(model, make_samples(table, sheet, "counts")).scores["ensemble"]
    np.testing.assert_array_equal(classifier.predict_proba(table), np.exp(expected))
    assert classifier.feature_importances_.argmax() < 10


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(
    ("estimator", "classes"), [(FoldwiseClassifier(), 2), (FoldwiseRegressor(), 0)]
)
def test_estimators_support_cross_val_score_with_groups(estimator, classes, as_array):
    table, sheet = simulate_data(90, 12, classes=classes)
    groups = np.arange(90) // 3
    x = table.to_numpy() if as_array else table
    scores = cross_val_score(
        estimator, x, sheet["y"], groups=groups, cv=GroupKFold(3), params={"groups": groups}
    )
    assert scores.mean() > 0.8


def test_routed_groups_reach_the_inner_folds(monkeypatch):
    group_counts, original = [], fitting.draw_inner_folds
    monkeypatch.setattr(
        fitting,
        "draw_inner_folds",
        lambda design, *a, **k: (
            group_counts.append(design.group_count) or original(design, *a, **k)
        ),
    )
    table, sheet = simulate_data(60, 5)
    with sklearn.config_context(enable_metadata_routing=True):
        cross_validate(
            FoldwiseClassifier(models="lda"),
            table,
            sheet["y"],
            cv=GroupKFold(2),
            params={"groups": np.arange(60) // 3},
        )
    assert group_counts == [10, 10]


def test_labels_keep_their_type_and_class_order():
    table, sheet = simulate_data(90, 20, classes=3, effect=4)
    y = sheet["y"].map({"c0": 10, "c1": 9, "c2": -1})
    fitted = clone(FoldwiseClassifier(models=["lda"])).fit(table, y)
    assert np.array_equal(fitted.predict(table), y)
    assert np.array_equal(fitted.classes_[fitted.predict_proba(table).argmax(axis=1)], y)


@pytest.mark.parametrize(
    "check",
    [
        "estimators_pickle",
        "fit_idempotent",
        "methods_subset_invariance",
        "estimators_unfitted",
        "dont_overwrite_parameters",
        "n_features_in",
        "estimators_dtypes",
    ],
)
@pytest.mark.parametrize(
    "estimator", [FoldwiseClassifier(models="lasso"), FoldwiseRegressor(models="ridge")]
)
def test_estimators_pass_scikit_learn_checks(estimator, check):
    assert getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator) is None


def test_unknown_key_error_suggests_a_name():
    table, sheet = simulate_data()
    with pytest.raises(foldwise.UserError, match="Did you mean 'correlation'"):
        FoldwiseClassifier(filters={"corelation": 0.8}).fit(table, sheet["y"])
