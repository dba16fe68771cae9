"""The model file with and without its training data file, and the model `linear`."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import (
    make_multi_assay_samples,
    make_samples,
    make_settings,
    predict,
    read_tsv,
    simulate_data,
)

from foldwise.core.messages import UserError
from foldwise.inference.disclosure import list_shareable_models
from foldwise.inference.persistence import get_training_data_path, read_model, save_model
from foldwise.loaded_model import LoadedModel, load_model
from foldwise.tuning.fit import fit


def save_alone(model, path):
    save_model(model, path)
    get_training_data_path(path).unlink()
    return load_model(path)


@pytest.mark.parametrize(
    ("kind", "classes", "keys"),
    [
        ("counts", 2, {}),
        ("abundance", 3, {"preprocess": {"transform": ["log", "clr"]}}),
        ("intensity", 0, {"select": {"k": 8}, "preprocess": {"pca": 3}}),
        ("continuous", 2, {"select": {"k": 4}, "preprocess": {"polynomial": 2}}),
    ],
)
def test_shareable_models_predict_alike_from_every_file(kind, classes, keys, tmp_path):
    table, sheet = simulate_data(70, 40, kind, classes=classes)
    table.iloc[3:50, -4:] = 0
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.03)
    sheet["age"] = 30 + np.arange(70) % 17
    task = ("classification", "case" if classes == 2 else None) if classes else ("regression", None)
    settings = make_settings(*task, models=["knn", "ridge", "lasso"], **keys)
    samples = make_samples(table, sheet, kind, covariates=["age"]).take(np.arange(50))
    model, _ = fit(samples, replace(settings, panel=[3]), (1,))
    save_model(model, tmp_path / "complete.foldwise")
    complete, alone = load_model(tmp_path / "complete.foldwise"), save_alone(model, tmp_path / "m")
    expected_names = {"ridge", "lasso", "panel3", "panel3+covariates", "covariates"}
    if kind != "continuous":
        expected_names |= {"linear", "linear+covariates"}
    assert (complete.models, set(alone.models)) == (model.names, expected_names)

    new_table = table.join(sheet["age"])[50:]
    for name in model.names:
        with warnings.catch_warnings(action="ignore"):
            expected = LoadedModel(model).predict(new_table, name)
            pd.testing.assert_frame_equal(
                complete.predict(new_table, name), expected, rtol=0, atol=0
            )
            if name not in expected_names - {"covariates"}:
                continue
            alone.export(name, tmp_path / "export.foldwise")
            for loaded_model in (alone, load_model(tmp_path / "export.foldwise")):
                pd.testing.assert_frame_equal(
                    loaded_model.predict(new_table, name).drop(columns="outlier"),
                    expected.drop(columns="outlier"),
                    rtol=0,
                    atol=1e-9,
                )


def test_the_outlier_check_works_without_training_samples(tmp_path):
    table, sheet = simulate_data(600, 300)
    model, _ = fit(make_samples(table[:100], sheet[:100]), make_settings(), (1,))
    alone = save_alone(model, tmp_path / "model.foldwise").model
    shifted = table + np.random.default_rng(0).normal(0, 1, 300)
    rates = [
        predict(alone, make_samples(values[100:], sheet[100:])).is_outlier["linear"].mean()
        for values in (table, shifted)
    ]
    assert rates[0] < 0.1 and rates[1] > 0.95


def test_another_models_training_data_is_rejected(tmp_path):
    for seed, name in enumerate("ab"):
        model, _ = fit(make_samples(*simulate_data(seed=seed)), make_settings(models=["knn"]), (1,))
        save_model(model, tmp_path / f"{name}.foldwise")
    (tmp_path / "b.training_data").replace(tmp_path / "a.training_data")
    with pytest.raises(UserError, match="another model"):
        read_model(tmp_path / "a.foldwise")
    with pytest.raises(UserError, match=r"'knn' needs .*b\.training_data"):
        read_model(tmp_path / "b.foldwise")


def test_equal_models_have_equal_files_that_survive_loading(tmp_path):
    samples = make_samples(*simulate_data())
    for name in "ab":
        save_model(fit(samples, make_settings(), (1,))[0], tmp_path / f"{name}.foldwise")
    save_model(read_model(tmp_path / "a.foldwise"), tmp_path / "c.foldwise")
    for suffix in ("foldwise", "training_data"):
        assert len({(tmp_path / f"{name}.{suffix}").read_bytes() for name in "abc"}) == 1


def test_linear_is_the_ensemble_of_a_study_with_only_the_linear_learners():
    table, sheet = simulate_data(90, 30, effect=0.8)
    tables = {"rna": table.iloc[:, ::2], "blood": table.iloc[10:, 1::2]}
    for samples in (make_samples(table, sheet), make_multi_assay_samples(tables, sheet)):
        train, test = samples.take(np.arange(90) % 3 > 0), samples.take(np.arange(90) % 3 == 0)
        actual, expected = (
            predict(fit(train, make_settings(models=models), (1,))[0], test)
            for models in (["knn", "lda", "lasso", "svm"], ["lda", "lasso"])
        )
        np.testing.assert_allclose(actual.scores["linear"], expected.scores["ensemble"], atol=1e-9)
        assert np.abs(actual.scores["linear"] - actual.scores["ensemble"]).max() > 0.01


def test_a_studys_model_or_assay_named_linear_takes_precedence():
    table, sheet = simulate_data()
    settings = make_settings(models={"linear": {"family": "knn"}, "lasso": None})
    model, _ = fit(make_samples(table, sheet), settings, (1,))
    assert model.names == ["ensemble", "lasso", "linear"]
    assert model.get_base_learner_names("linear") == ["linear"]
    samples = make_multi_assay_samples({"linear": table, "other": table**2}, sheet)
    model, _ = fit(samples, make_settings(models=["lasso"]), (1,))
    assert model.names == ["ensemble", "linear", "other"]
    assert model.get_schema_names("linear") == ["linear"]


@pytest.mark.parametrize(
    "path",
    sorted((Path(__file__).parents[1] / "stored").glob("format[12]/*.foldwise")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_released_model_can_be_saved_again_and_exported(path, tmp_path):
    original, table = load_model(path), read_tsv(path.with_suffix(".input.tsv")).set_index("sample")
    original.save(tmp_path / "model.foldwise")
    assert load_model(tmp_path / "model.foldwise").models == original.models
    for name in set(list_shareable_models(original.model)) - {"covariates"}:
        original.export(name, tmp_path / "export.foldwise")
        with warnings.catch_warnings(action="ignore"):
            actual, expected = (
                item.predict(
                    dict.fromkeys(item.assays, table.drop(columns="run", errors="ignore")), name
                )
                for item in (load_model(tmp_path / "export.foldwise"), original)
            )
        columns = expected.select_dtypes("float").columns
        pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=1e-5)


@pytest.mark.parametrize("effect", [0, 2])
def test_an_exported_lasso_can_be_adapted_and_exported_again(effect, tmp_path):
    table, sheet = simulate_data(140, 200, effect=effect)
    model, _ = fit(make_samples(table[:60] + 8, sheet[:60]), make_settings(models=["lasso"]), (1,))
    LoadedModel(model).export("lasso", tmp_path / "lasso.foldwise")
    site_table = 100 * 2 ** (table[60:] + 8)
    adapted = load_model(tmp_path / "lasso.foldwise").adapt(site_table[:40], sheet["y"][60:100])
    adapted.export("lasso", tmp_path / "site.foldwise")
    actual = load_model(tmp_path / "site.foldwise").predict(site_table[40:])
    np.testing.assert_allclose(actual["p_case"], adapted.predict(site_table[40:])["p_case"])
    assert ((actual["predicted"] == sheet["y"][100:]).mean() > 0.85) == bool(effect)
