"""Simulated batches and sites, with known answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
from studies import make_samples, make_settings, simulate_data, to_text_array

from foldwise.core.metrics import compute_binary_auc
from foldwise.inference.prediction import predict_samples
from foldwise.loaded_model import LoadedModel
from foldwise.tuning.fit import fit

BATCH_COUNT = 4


def simulate_population(rng, is_case, effect, p=200, correlated=True):
    """Return a table and a sheet with the classes `is_case`. Ten features carry the signal."""
    table, sheet = simulate_data(len(is_case), p, effect=0, seed=rng.integers(2**32))
    if correlated:
        table += 0.5 * rng.normal(size=(len(is_case), 5)) @ rng.normal(size=(5, p))
    table.iloc[is_case, :10] += effect
    return table, sheet.assign(y=np.where(is_case, "case", "control"))


def add_site_effects(rng, table, site, shift):
    """Return `table` with a random location and scale for each feature at each `site`."""
    size = site.max() + 1, table.shape[1]
    factors = np.exp(0.3 * min(shift, 1) * rng.normal(size=size))
    return table * factors[site] + shift * rng.normal(size=size)[site]


def compute_batch_aucs(seed, effect, shift, skew, correlated, n=120, test_count=1200):
    """Return AUCs of shape (3, 2): clean, shifted and aligned data; overall and within batches.

    Half the batches have a fraction `skew` of cases, and the others that fraction of controls.
    """
    rng, batch = np.random.default_rng(seed), np.arange(n + test_count) % BATCH_COUNT
    is_case = rng.random(n + test_count) < np.where(batch % 2, skew, 1 - skew)
    clean, sheet = simulate_population(rng, is_case, effect, 500, correlated)
    shifted = add_site_effects(rng, clean, batch, shift)
    aucs = []
    for table, column in ((clean, None), (shifted, None), (shifted, "batch")):
        samples = replace(make_samples(table, sheet), sheet={"batch": to_text_array(batch)})
        settings = replace(make_settings(models=["lda", "lasso"]), batch=column)
        model, _ = fit(samples.take(np.arange(n)), settings, (seed,))
        scores = predict_samples(model, samples.take(np.arange(n, n + test_count))).scores[
            model.primary_model
        ]
        scores, truth = scores[:, 1], is_case[n:]
        batch_masks = [batch[n:] == code for code in range(BATCH_COUNT)]
        within = np.mean([compute_binary_auc(scores[mask], truth[mask]) for mask in batch_masks])
        aucs.append((compute_binary_auc(scores, truth), within))
    return np.array(aucs)


def make_model_and_site(seed, effect=1.0, shift=0.0, n=100, site_count=1000, **keys):
    """Return a loaded model, and a table and labels from another site. The classes alternate."""
    rng = np.random.default_rng(seed)
    table, sheet = simulate_population(rng, np.arange(n + site_count) % 2 == 1, effect)
    model, _ = fit(make_samples(table[:n], sheet[:n]), make_settings(**keys), (seed,))
    return (
        LoadedModel(model),
        add_site_effects(rng, table[n:], np.zeros(site_count, int), shift),
        sheet["y"][n:],
    )


def compute_recalls(model, table, labels):
    """Return the recall of each class."""
    is_correct = model.predict(table)["predicted"].to_numpy() == labels.to_numpy()
    return pd.Series(is_correct).groupby(labels.to_numpy()).mean()


def compute_adaptation_loss(rng, model, table, labels, size, majority_class):
    """Return the balanced accuracy lost by adapting to a reference that is 90% `majority_class`.

    Both models are tested on the samples outside the reference.
    """
    is_majority = (labels == majority_class).to_numpy()
    reference_ids = [
        *rng.choice(labels.index[is_majority], size - size // 10, replace=False),
        *rng.choice(labels.index[~is_majority], size // 10, replace=False),
    ]
    remaining = table.drop(reference_ids), labels.drop(reference_ids)
    adapted = model.adapt(table.loc[reference_ids])
    return compute_recalls(model, *remaining).mean() - compute_recalls(adapted, *remaining).mean()


def compute_rates_after_adapting(seed, target, controls=30):
    """Return the frozen specificity, and specificity and sensitivity adapted on controls."""
    decision = {"specificity": target}
    model, table, labels = make_model_and_site(
        seed, shift=1, models=["lda", "lasso"], decision=decision
    )
    reference_ids = labels.index[labels == "control"][:controls]
    adapted = model.adapt(table.loc[reference_ids], labels[reference_ids])
    remaining = table.drop(reference_ids), labels.drop(reference_ids)
    frozen_recalls = compute_recalls(model, *remaining)
    adapted_recalls = compute_recalls(adapted, *remaining)
    return frozen_recalls["control"], adapted_recalls["control"], adapted_recalls["case"]
