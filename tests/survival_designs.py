"""Simulated survival studies with competing events, delayed entry or pooled cohorts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from follow_up import predict_cohort
from simulation import cross_validate, make_scheme
from studies import make_samples, make_settings, simulate_data

from foldwise.data.outcomes.survival import SurvivalOutcome
from foldwise.evaluation.intervals import estimate_metric
from foldwise.evaluation.metrics.survival import compute_hazard_ratio

HORIZON = 30.0
DESIGNS = {
    "competing events": {"has_competing": True},
    "delayed entry": {"has_entry": True},
    "pooled cohorts": {"is_pooled": True},
    "all three": {"has_competing": True, "has_entry": True, "is_pooled": True},
}


@dataclass(frozen=True)
class SourcePopulation:
    """Everyone at time zero, of whom those in `is_sampled` live to enter the study."""

    table: pd.DataFrame
    risks: np.ndarray
    is_case: np.ndarray
    """Whether the event occurs by `HORIZON`, observed or not."""
    is_sampled: np.ndarray
    outcome: SurvivalOutcome
    """Of the sampled."""


def simulate_population(n, seed, effect=1.0, has_competing=False, has_entry=False, is_pooled=False):
    """Three features set the log hazard, with SD `effect`; three others measure entry and cohort.

    Censoring counts from entry, as in a study that ends on a fixed day.
    """
    table, _ = simulate_data(n, 10, effect=0, seed=seed)
    rng = np.random.default_rng([seed, 1])
    risks = effect * table.iloc[:, :3].sum(axis=1).to_numpy() / np.sqrt(3)
    is_south = is_pooled & (rng.random(n) < 0.5)
    entries = rng.uniform(-8, 28, n).clip(min=0) * has_entry
    table.iloc[:, 3:6] += (2 * is_south - entries / 5)[:, None]
    event_times = rng.exponential(60 * np.exp(-risks - is_south))
    competing_times = rng.exponential(70 * np.exp(-0.3 * risks)) if has_competing else np.inf
    exits = np.minimum(event_times, competing_times)
    times = np.minimum(exits, entries + rng.uniform(10, 70, n))
    outcome = SurvivalOutcome(
        np.where(times == event_times, times, -times),
        [HORIZON],
        entries if has_entry else None,
        times == competing_times if has_competing else None,
        np.where(is_south, "south", "north").astype(object) if is_pooled else None,
    )
    is_case, is_sampled = (exits == event_times) & (exits <= HORIZON), exits > entries
    return SourcePopulation(table, risks, is_case, is_sampled, outcome.take(is_sampled))


def simulate_samples(n, seed, **design):
    """Return `n` samples of a population."""
    population = simulate_population(3 * n, seed, **design)
    table = population.table[population.is_sampled][:n]
    samples = make_samples(table, pd.DataFrame({"y": 0.0}, table.index))
    outcome = population.outcome.take(np.arange(n))
    return replace(samples, design=replace(samples.design, outcome=outcome))


def cross_validate_design(n, seed, **design):
    """Return the resample result and the fold models of a Cox ridge with three penalties."""
    samples = simulate_samples(n, seed, **design)
    settings = make_settings("survival", "dead", models={"ridge": {"penalty": [10, 1, 0.1]}})
    return cross_validate(samples, settings, make_scheme("kfold", samples, seed), [1])


def compute_design_intervals(n, seed, new_samples, **design):
    """Return, by metric, the interval of one study and its fold models' mean on `new_samples`."""
    resample_result, fold_models = cross_validate_design(n, seed, **design)
    cohorts = [predict_cohort(model, new_samples) for model in fold_models[::2]]
    functions = resample_result.metric_functions | {"hazard_ratio": compute_hazard_ratio}
    functions.pop("cause_specific_c_index", None)
    results = {}
    for metric, function in functions.items():
        true_value = np.mean([function(cohort).estimate for cohort in cohorts])
        interval = estimate_metric(
            function, resample_result.repeats["ridge"], resample_result.test_train_ratio
        )
        results[metric] = interval, np.exp(true_value) if metric == "hazard_ratio" else true_value
    return results
