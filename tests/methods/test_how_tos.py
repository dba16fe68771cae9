"""The how-tos in docs/architecture.md work as written."""

import sys
import types

import numpy as np
from manual import get_code_blocks
from studies import make_samples, make_settings, predict, simulate_data

from foldwise.config import families
from foldwise.preprocessing.pipelines import build_transformers
from foldwise.tuning import search_space
from foldwise.tuning.fit import fit
from foldwise.workflow.audit.inner_cv import find_inner_cv_leak

PAGE = "docs/architecture.md"


def test_a_model_family_can_be_added(monkeypatch):
    source, entry = get_code_blocks(PAGE, "Add a model family")
    family = eval(entry, vars(families))
    module = types.ModuleType(family.module)
    exec(source, vars(module))
    monkeypatch.setitem(sys.modules, family.module, module)
    monkeypatch.setitem(families.FAMILIES, "nearest_mean", family)
    samples = make_samples(*simulate_data(90, 100, classes=3, effect=2))
    model, _ = fit(
        samples, make_settings(models={"nearest_mean": {"top": [2, 10]}, "lda": None}), (1,)
    )
    assert model.base_learners["nearest_mean"].params == {"top": 10}
    assert model.ensembles["ensemble"].weights["nearest_mean"] > 0.3


def test_a_transformer_can_be_added(monkeypatch):
    [source] = get_code_blocks(PAGE, "Add a transformer")
    namespace = {}
    exec(source, namespace)

    def build_extended(*arguments):
        *leading, last = build_transformers(*arguments)
        return (*leading, namespace["MeanDifferenceFilter"](1.0), last)

    monkeypatch.setattr(search_space, "build_transformers", build_extended)
    samples = make_samples(*simulate_data(90, 100, effect=2))
    fit_settings = make_settings(models=["lda"])
    model, record = fit(samples, fit_settings, (1,))
    assert model.primary_schema.features == [f"g000{index}" for index in range(5)]
    assert (
        "We kept features whose class means differed by 1 or more."
        in record.preprocessing["omics"].descriptions
    )
    assert np.mean(predict(model, samples).predicted_labels["lda"] == samples.outcome.values) > 0.9
    assert find_inner_cv_leak(samples, fit_settings, (1,), record) is None
