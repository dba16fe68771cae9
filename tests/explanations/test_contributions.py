"""Contributions sum to the predicted score, and agree with Shapley values from the definition."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from math import factorial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from explained_scores import compute_explained_scores
from studies import (
    make_multi_assay_samples,
    make_samples,
    make_settings,
    make_survival_outcome,
    read_tsv,
    simulate_data,
)

from foldwise import UserError, load_model
from foldwise.cli import main
from foldwise.inference.explanation.models import explain_aligned
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # findings about the new tables

STORED = Path(__file__).parents[1] / "stored"
OTHER_MODELS = {
    "knn": {"k": 7, "distance": "weighted", "votes": "distance"},
    "mahalanobis": {"family": "knn", "k": 7, "distance": "mahalanobis"},
    "manhattan": {"family": "knn", "k": 7, "distance": "manhattan"},
    "polynomial": {"family": "svm", "kernel": "polynomial", "degree": 3, "C": 1},
    "qda": {"shrinkage": 0.3},
    "random_forest": {"trees": 10, "min_leaf": 2},
    "boosting": {"trees": 10, "depth": 3},
    "mlp": {"units": 4, "penalty": 1},
}


def fit_model(samples, task="classification", **keys):
    positive = "case" if "case" in samples.outcome.classes else None
    settings = make_settings(task, positive, {"inner_folds": 3}, **keys)
    return LoadedModel(fit(samples, settings, (1,))[0])


@cache
def fit_study(kind, feature_count):
    """Return the default models of an outcome, or `OTHER_MODELS`, with their training table."""
    classes = {"binary": 2, "multiclass": 3, "others": 2}.get(kind, 0)
    table, sheet = simulate_data(60, feature_count, effect=1, classes=classes, informative=2)
    samples = make_samples(table, sheet)
    if kind == "survival":
        outcome = make_survival_outcome(sheet["y"])
        samples = replace(samples, design=replace(samples.design, outcome=outcome))
    keys = {"models": OTHER_MODELS} if kind == "others" else {}
    return fit_model(samples, "classification" if classes else kind, **keys), table


def assert_sums_to_score(model, data, name=None, **options):
    contributions = model.explain(data, name, **options)
    attrs = contributions.attrs
    expected = compute_explained_scores(
        model.predict(data, name), attrs.get("class"), attrs.get("versus")
    )
    np.testing.assert_allclose(contributions.sum(axis=1, skipna=False), expected, 0, 1e-5)
    return contributions


def compute_shapley_values(model, name, sample, reference, contrast):
    """Return Shapley's formula, evaluated through `predict` on raw values."""
    count = len(sample)
    subsets = [set(part) for size in range(count + 1) for part in combinations(range(count), size)]
    rows = [np.where(np.isin(range(count), list(part)), sample, reference) for part in subsets]
    table = pd.DataFrame(rows, [f"r{row}" for row in range(len(rows))], sample.index)
    classes = [[label] * len(rows) for label in contrast or ()]
    scores = compute_explained_scores(model.predict(table, name), *classes)
    score_by_subset = dict(zip(map(frozenset, subsets), scores, strict=True))
    values = np.zeros(count)
    for subset, score in score_by_subset.items():
        for feature in subset:
            weight = factorial(len(subset) - 1) * factorial(count - len(subset)) / factorial(count)
            values[feature] += weight * (score - score_by_subset[subset - {feature}])
    return values


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "survival", "others"])
def test_small_models_have_exact_shapley_values(kind):
    model, table = fit_study(kind, 5)
    new_table = simulate_data(2, 5, seed=1)[0]
    contrast = model.classes[:-3:-1] or None
    for name in model.models:
        contributions = model.explain(new_table, name, contrast=contrast)[table.columns]
        expected = compute_shapley_values(model, name, new_table.iloc[0], table.mean(), contrast)
        np.testing.assert_allclose(contributions.iloc[0], expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("kind", "name", "tolerance"),
    [
        ("binary", "rank_kernel", 0.05),
        ("binary", "svm", 0.1),
        ("binary", "knn", 0.35),
        ("binary", "ensemble", 0.1),
        ("multiclass", "ensemble", 0.1),
        ("others", "mahalanobis", 0.5),
        ("others", "manhattan", 0.2),
        ("others", "polynomial", 0.1),
        ("others", "mlp", 0.25),
        ("others", "qda", 1e-5),
        ("others", "random_forest", 1e-5),
        ("others", "boosting", 1e-5),
    ],
)
def test_methods_for_wide_tables_approximate_enumeration(kind, name, tolerance):
    model = fit_study(kind, 5)[0].model
    samples = model.select_features(make_samples(*simulate_data(20, 5, seed=1)))
    contrasts = np.tile([-1.0, 1, 0][: len(model.classes)], (20, 1))
    exact = explain_aligned(model, name, samples, contrasts).contributions
    approximate = explain_aligned(model, name, samples, contrasts, 0).contributions
    assert np.abs(approximate - exact).sum() <= tolerance * np.abs(exact).sum()
    np.testing.assert_allclose(approximate.sum(axis=1), exact.sum(axis=1), atol=1e-5)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "survival", "others"])
def test_contributions_sum_to_the_score_whatever_the_other_samples(kind):
    model, table = fit_study(kind, 30)
    new_table = simulate_data(6, 30, seed=1)[0].mask(np.eye(6, 30, dtype=bool))
    new_table.iloc[5] = table.iloc[0]  # at distance 0 from a stored sample
    for name in model.models:
        contributions = assert_sums_to_score(model, new_table, name)
        assert list(contributions) == ["(base)", *table.columns]
        alone = model.explain(new_table.iloc[[3], ::-1], name)
        np.testing.assert_allclose(alone.iloc[0], contributions.iloc[3], atol=1e-7, err_msg=name)


@pytest.mark.parametrize(
    "keys",
    [
        {"preprocess": {"pca": 4}},
        {"preprocess": {"polynomial": 2}, "select": {"k": 4}},
        {"calibrate": False},
        {"models": {"knn": {"distance": "braycurtis", "k": 5}}},
        {"models": {"bayes": {"estimator": "sklearn.naive_bayes.GaussianNB"}}},
    ],
    ids=str,
)
@pytest.mark.parametrize("class_count", [2, 3])
def test_contributions_sum_to_the_score_under_other_settings(keys, class_count):
    table, sheet = simulate_data(48, 16, "abundance", classes=class_count)
    models = {"knn": {"k": 5}, "lda": {"shrinkage": 0.5}, "least_squares": {"penalty": 1}}
    model = fit_model(
        make_samples(table[:45], sheet[:45], "abundance"), **{"models": models} | keys
    )
    for name in model.models:
        assert_sums_to_score(model, table[45:], name)


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.foldwise")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_stored_models_are_explained(path):
    model, table = load_model(path), read_tsv(path.with_suffix(".input.tsv")).set_index("sample")
    for name in model.models:
        assert_sums_to_score(model, dict.fromkeys(model.assays, table), name)


def test_covariates_signatures_and_adapted_and_exported_models(tmp_path):
    table, sheet = simulate_data(60, 20, "counts", effect=1)
    sheet["age"] = np.arange(60) + 20 * (sheet["y"] == "case")
    sheet["sex"] = np.repeat(["f", "m"], 30)
    samples = make_samples(table, sheet, "counts", covariates=["age", "sex"])
    settings = replace(make_settings(models=["lasso", "rank_kernel"]), panel=[3])
    model = LoadedModel(fit(samples, settings, (1,))[0])
    data = table.join(sheet[["age", "sex"]])
    adapted = model.adapt(data, sheet["y"])
    assert adapted.model.recalibration
    for name in model.models:
        assert_sums_to_score(adapted, data[:4], name)
    signature = assert_sums_to_score(model, data[:4], "panel3+covariates")
    assert {"age", "sex"} < set(signature) and signature.shape == (4, 6)
    assert signature["age"].abs().min() > 0

    model.export("lasso", tmp_path / "lasso.foldwise")
    exported = assert_sums_to_score(load_model(tmp_path / "lasso.foldwise"), table[:4])
    pd.testing.assert_frame_equal(exported, model.explain(table[:4], "lasso")[exported.columns])


def test_a_missing_assay_contributes_nothing_and_shared_ids_are_prefixed():
    table, sheet = simulate_data(50, 30, informative=30, effect=0.5)
    tables = {"rna": table.iloc[:, :16], "protein": table.iloc[10:, 15:]}
    model = fit_model(make_multi_assay_samples(tables, sheet), models=["lda", "rank_kernel"])
    contributions = assert_sums_to_score(model, tables)
    assert {"g0000", "rna:g0015", "protein:g0015"} <= set(contributions)
    assert (contributions["g0020"] != 0).tolist() == [False] * 10 + [True] * 40
    assert contributions["(base)"].nunique() == 2
    assert_sums_to_score(model, {"rna": tables["rna"]})


def test_several_classes_explain_the_prediction_or_a_named_contrast():
    model, table = fit_study("multiclass", 30)
    contributions = model.explain(table)
    assert contributions.attrs["class"] == model.predict(table)["predicted"].tolist()
    assert (contributions.sum(axis=1) >= 0).all()
    forward = assert_sums_to_score(model, table, contrast=("c2", "c0"))
    np.testing.assert_allclose(forward, -model.explain(table, contrast=("c0", "c2")), atol=1e-9)
    for contrast in (["c0"], ["c0", "c0"], ["c0", "other"]):
        with pytest.raises(UserError, match="contrast"):
            model.explain(table, contrast=contrast)


def test_sampling_refuses_too_many_features(monkeypatch):
    monkeypatch.setattr("foldwise.inference.explanation.models.MAX_SAMPLED_FEATURES", 20)
    model, table = fit_study("others", 30)
    with pytest.raises(UserError, match=r"'manhattan'.*30 features"):
        model.explain(table, "manhattan")


def test_the_command_writes_the_same_table_and_overwrites_no_other_file(tmp_path):
    model, table = fit_study("multiclass", 30)
    model.save(tmp_path / "model.foldwise")
    table[:8].T.to_csv(tmp_path / "new.tsv", sep="\t", index_label="feature")
    (tmp_path / "notes.tsv").write_text("mine\n")

    def predict(file_name):
        files = [tmp_path / "model.foldwise", tmp_path / "new.tsv", "--out", tmp_path / "out.tsv"]
        return main(["predict", *map(str, files), "--explain", str(tmp_path / file_name)])

    for file_name in ("notes.tsv", "new.tsv", "out.tsv", "why.xlsx"):
        assert predict(file_name) == 1
    assert not (tmp_path / "out.tsv").exists() and (tmp_path / "notes.tsv").read_text() == "mine\n"
    assert predict("why.tsv") == predict("why.tsv") == 0
    written, expected = read_tsv(tmp_path / "why.tsv"), model.explain(table[:8])
    assert list(written) == ["sample", "(class)", "(versus)", *expected]
    assert written["(versus)"].tolist() == expected.attrs["versus"]
    np.testing.assert_allclose(written[expected.columns], expected, atol=1e-6)


def test_rounding_does_not_show_in_large_scores():
    table, sheet = simulate_data(80, 3000, classes=3)
    wide_model = fit_model(make_samples(table, sheet), models={"qda": {"shrinkage": 0.1}})
    assert_sums_to_score(wide_model, simulate_data(5, 3000, seed=1)[0])

    table = table.iloc[:, :20]
    sheet["age"] = np.arange(80)
    sheet["y"] = 1e4 * ((sheet["age"] - 40) ** 2 + 100 * table["g0000"])
    samples = make_samples(table, sheet, covariates=["age"])
    model = fit_model(samples, "regression", models=["ridge", "rank_kernel"])
    assert model.model.base_learners["covariates"].transformers, "a spline"
    assert_sums_to_score(model, table.join(sheet["age"])[:5])
