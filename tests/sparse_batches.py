"""Simulated tables with tied values in batches of unequal class proportions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from studies import make_samples, make_settings, to_text_array

from foldwise.core.metrics import compute_binary_auc
from foldwise.inference.prediction import predict_samples
from foldwise.tuning.fit import fit

KINDS = {
    "taxa": "abundance",
    "rarefied": "abundance",
    "proteins": "intensity",
    "missing": "continuous",
    "discrete": "continuous",
    "skewed": "continuous",
}


def simulate_tied_table(
    seed, source, n, shift=0.0, detection=0.0, effect=0.0, p=300, batch_count=2
):
    """Return a table of type `source` and a sheet. The batches alternate 75% and 25% cases.

    `shift` and `detection` are the standard deviations of the batch effects on log values and on
    the log-odds of detection; `detection` also has a part common to all features. `effect` raises
    both in the cases, for 20 features.
    """
    rng, batch = np.random.default_rng(seed), np.arange(n) % batch_count
    is_case = (np.arange(n) // batch_count % 4 == 0) ^ (batch % 2 == 0)
    signal = effect * np.outer(is_case, np.arange(p) < 20)
    means, prevalences = rng.normal(size=p), rng.beta(0.7, 2, p).clip(1e-3, 0.999)
    shifts, detection_shifts = rng.normal(size=(2, batch_count, p))
    latent = means + shift * shifts[batch] + signal + rng.normal(size=(n, p))
    log_odds = np.log(prevalences / (1 - prevalences)) + signal
    log_odds += detection * (detection_shifts[batch] + batch[:, None] % 2)
    is_detected = rng.logistic(size=(n, p)) < log_odds
    if source in ("taxa", "rarefied"):
        x = is_detected * np.exp(latent)
        x /= x.sum(axis=1, keepdims=True)
        x = rng.multinomial(500, x) if source == "rarefied" else 100 * x
    elif source == "proteins":
        x = np.where(latent > -1 - detection * (batch[:, None] % 2), 1000 * np.exp(latent), 0)
    elif source == "missing":
        x = np.where(rng.random((n, p)) < 0.2, np.nan, latent)
    else:
        x = rng.poisson(np.exp(latent / 2)) if source == "discrete" else np.exp(1.5 * latent)
    ids = pd.Index([f"s{i:04}" for i in range(n)], name="sample")
    sheet = pd.DataFrame({"y": np.where(is_case, "case", "control"), "run": batch}, ids)
    return pd.DataFrame(x, ids, [f"g{j:04}" for j in range(p)]), sheet


def compute_tied_aucs(seed, source, keys, is_aligned=True, n=120, test_count=1200, **design):
    """Return by model the AUC on new samples of the same batches, overall and within batches."""
    table, sheet = simulate_tied_table(seed, source, n + test_count, **design)
    samples = make_samples(table, sheet, KINDS[source])
    samples = replace(samples, sheet={"run": to_text_array(sheet["run"])})
    settings = replace(make_settings(**keys), batch="run" if is_aligned else None)
    model, _ = fit(samples.take(np.arange(n)), settings, (seed,))
    scores = predict_samples(model, samples.take(np.arange(n, n + test_count))).scores
    is_case, batch = (sheet["y"] == "case").to_numpy()[n:], sheet["run"].to_numpy()[n:]
    masks, aucs = [batch == code for code in np.unique(batch)], {}
    for name in model.names:
        within = [compute_binary_auc(scores[name][mask, 1], is_case[mask]) for mask in masks]
        aucs[name] = compute_binary_auc(scores[name][:, 1], is_case), np.mean(within)
    return pd.DataFrame(aucs, ["overall", "within"])
