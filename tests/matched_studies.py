"""Simulated matched studies, whose sets differ much more than the classes within a set."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from simulation import cross_validate, make_scheme
from studies import make_samples, make_settings, to_text_array

from foldwise.data.matching import match_design
from foldwise.evaluation.metrics import make_evaluator
from foldwise.inference.prediction import predict_samples

FEATURE_COUNT, MARKER_COUNT = 20, 4


def simulate_matched_data(set_count=30, control_counts=(1,), effect=1.0, seed=0, prefix="s"):
    """Return a table and a sheet. A set has one case, and `control_counts` in turn controls."""
    rng = np.random.default_rng(seed)
    sizes = 1 + np.resize(control_counts, set_count)
    set_ids = np.repeat(np.arange(set_count), sizes)
    is_case = np.diff(set_ids, prepend=-1) > 0
    x = rng.normal(size=(len(set_ids), FEATURE_COUNT))
    x += 1.5 * rng.normal(size=(set_count, FEATURE_COUNT))[set_ids]
    x[is_case, :MARKER_COUNT] += effect
    order = rng.permutation(len(set_ids))
    ids = pd.Index([f"{prefix}{index:05}" for index in range(len(set_ids))], name="sample")
    columns = {
        "y": np.where(is_case, "case", "control"),
        "pair": [f"{prefix}-set{index}" for index in set_ids],
        "age": rng.integers(30, 80, set_count)[set_ids],
    }
    features = [f"g{index:04}" for index in range(FEATURE_COUNT)]
    table = pd.DataFrame(np.round(8 + x[order], 4), ids, features)
    return table, pd.DataFrame(columns).iloc[order].set_index(ids)


def make_matched_samples(table, sheet, group="pair"):
    samples = make_samples(table, sheet, group=group)
    return replace(samples, design=match_design(samples.design, to_text_array(sheet["pair"])))


@cache
def _simulate_population(control_counts, effect):
    return make_matched_samples(*simulate_matched_data(4000, control_counts, effect, seed=10**6))


def measure_concordance_interval(seed, set_count, control_counts, effect, repeat_count=1):
    """Return ridge's matched concordance, and its fold models' mean on 4,000 new sets."""
    samples = make_matched_samples(*simulate_matched_data(set_count, control_counts, effect, seed))
    new_samples = _simulate_population(control_counts, effect)
    scheme = make_scheme("kfold", samples, seed, 5)
    settings = make_settings(models={"ridge": {"penalty": 1}}, split={"inner_folds": 2})
    result, models = cross_validate(samples, settings, scheme, range(1, repeat_count + 1))
    evaluator = make_evaluator(new_samples.outcome)
    true_values = [
        evaluator.compute_refit_statistic(predict_samples(model, new_samples).scores["ridge"])
        for model in models
    ]
    return result.estimate_metric("ridge", result.main_metric), float(np.mean(true_values))
