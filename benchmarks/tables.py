"""Simulate large tables with realistic structure: latent factors, sequencing depth and noise."""

import numpy as np
import pandas as pd

_FACTOR_COUNT = 20


def simulate_table(sample_count, feature_count, kind="counts", class_count=2, seed=0):
    """Return a table (samples × features) and a sheet. Fifty features have a small effect."""
    rng = np.random.default_rng(seed)
    strengths = rng.lognormal(-0.3, 0.7, feature_count) / np.arange(1, _FACTOR_COUNT + 1)[:, None]
    loadings = (strengths * rng.normal(size=(_FACTOR_COUNT, feature_count))).astype(np.float32)
    codes = np.arange(sample_count) % class_count if class_count else rng.normal(size=sample_count)
    encoded_targets = np.eye(class_count)[codes] if class_count else codes[:, None]
    effects = rng.normal(
        0, 0.22 if class_count else 0.3, (encoded_targets.shape[1], min(feature_count, 50))
    )
    levels = rng.normal(4, 2, feature_count)
    x = np.empty((sample_count, feature_count), np.float32)
    for row in range(sample_count):
        z = rng.standard_normal(_FACTOR_COUNT, np.float32) @ loadings + rng.standard_normal(
            feature_count, np.float32
        )
        z = np.minimum(z, 80)  # keeps the counts finite
        z[:50] += encoded_targets[row] @ effects
        if kind == "continuous":  # like methylation's beta values
            x[row] = np.round(1 / (1 + np.exp(4 - levels - 0.4 * z)), 4)
        else:
            means = np.exp(levels + 0.4 * z + rng.normal(0, 0.3) - 4 * (kind == "abundance"))
            x[row] = (
                np.where(means > 10, np.round(100 * means), 0)
                if kind == "intensity"
                else rng.poisson(means)
            )
    names = np.array(
        ["control", "case"] if class_count == 2 else [f"c{k}" for k in range(class_count)]
    )
    ids = pd.Index([f"s{i:05}" for i in range(sample_count)], name="sample")
    table = pd.DataFrame(x, ids, [f"g{j:06}" for j in range(feature_count)], copy=False)
    return table, pd.DataFrame({"y": names[codes] if class_count else 50 + 10 * codes}, ids)
