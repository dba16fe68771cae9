"""Studies whose held-out sites have site effects and unequal class proportions."""

import numpy as np
from simulation import cross_validate_for_auc
from studies import make_samples, simulate_data, to_text_array

from foldwise.data.splitting.outer import SplitScheme
from foldwise.evaluation import refits

BLOOD_BANK = [(30, 10), (30, 10), (0, 40)]
"""The case and control counts of two hospitals and a site without cases."""
SINGLE_CLASS_SITES = [(15, 0), (0, 15)] * 4


def simulate_sites(class_counts, seed=0, effect=0.0):
    """Return a table and a sheet. Each site shifts all features; `effect` shifts three in cases."""
    is_case = np.concatenate([np.repeat([True, False], counts) for counts in class_counts])
    site_indices = np.repeat(np.arange(len(class_counts)), np.sum(class_counts, axis=1))
    table, sheet = simulate_data(len(is_case), 20, effect=0, seed=seed)
    table += np.random.default_rng([seed, 1]).normal(size=(len(class_counts), 20))[site_indices]
    table.loc[is_case, table.columns[:3]] += effect
    sites = [f"site{index:02}" for index in site_indices]
    return table, sheet.assign(y=np.where(is_case, "case", "control"), site=sites)


def estimate_site_auc(class_counts, seed, settings, effect=0.0):
    """Return the primary model's AUC with its interval, when each site is held out."""
    table, sheet = simulate_sites(class_counts, seed, effect)
    units = to_text_array(sheet["site"])
    scheme = SplitScheme("leave_group_out", 5, 0.25, True, seed, settings.inner, units, None)
    result = cross_validate_for_auc(make_samples(table, sheet), settings, scheme)
    return result.estimate_metric(next(iter(result.repeats)), "roc_auc")


def compute_site_p_value(class_counts, seed, settings, effect=0.0):
    """Return the p-value of 19 permutations within the strata of each site."""
    table, sheet = simulate_sites(class_counts, seed, effect)
    samples, folds = make_samples(table, sheet), sheet["site"].factorize()[0] + 1
    statistics = [
        refits.compute_permutation_statistics(
            samples.take(folds != fold),
            folds[folds != fold],
            samples.take(folds == fold),
            settings,
            (seed, 1, fold),
            19,
            stratifies_blocks=True,
        )
        for fold, counts in enumerate(class_counts, 1)
        if all(counts)
    ]
    model = next(iter(statistics[0]))
    return refits.compute_permutation_p_value(
        np.mean([fold[model] for fold in statistics], axis=0), True
    )
