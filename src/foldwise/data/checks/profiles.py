"""Sample profiles on a scale suitable for pairwise comparison."""

import numpy as np

from foldwise.core import column_statistics
from foldwise.core.arrays import Array, compute_squared_norms, compute_stride
from foldwise.core.scale_profile import COMPOSITIONAL_KINDS

MAX_FEATURES = 2000


def subsample_features(x: Array) -> Array:
    """Return a view of `x` with at most 10,000 evenly spaced features."""
    step = compute_stride(x.shape[1], 5 * MAX_FEATURES)
    return x[:, ::step]


def standardize_profiles(x: Array, kind: str, min_prevalence: float) -> Array:
    """Return standardised values of the most prevalent features that reach `min_prevalence`."""
    z = subsample_features(x)
    prevalences = (np.abs(z) > 0).mean(axis=0)
    ranked_features = np.argsort(-prevalences, kind="stable")[:MAX_FEATURES]
    z = z[:, ranked_features[prevalences[ranked_features] >= min_prevalence]]
    if not z.shape[1]:
        return z
    if kind == "continuous":
        if (is_missing := np.isnan(z)).any():
            z = np.where(is_missing, column_statistics.compute_medians(z), z)
    else:
        z = np.fmax(z, 0)
        if kind in COMPOSITIONAL_KINDS:
            z /= np.maximum(z.sum(axis=1, keepdims=True), 1e-30)
        z = np.log(np.maximum(z + z.mean(axis=0) / 10, 1e-37))
    mean, std = column_statistics.compute_moments(z)
    return ((z - mean) / np.where(std > 0, std, 1)).astype(np.float32)


def remove_outcome_effect(z: Array, strata: Array, targets: Array) -> Array:
    """Return the residuals of `z` after regression on `strata` and `targets`."""
    design_matrix = np.hstack([np.eye(strata.max() + 1)[strata], targets - targets.mean(axis=0)])
    design_matrix /= np.maximum(np.linalg.norm(design_matrix, axis=0), 1e-30)
    basis, singular_values, _ = np.linalg.svd(design_matrix, full_matrices=False)
    basis = basis[:, singular_values > 1e-8].astype(np.float32)
    return z - basis @ (basis.T @ z)


def compute_cosine_similarity(z: Array, whiten: bool) -> Array:
    """Return the cosine similarity of each pair of rows of `z`.

    `whiten` shrinks the leading principal directions, such as depth, batch or cell type, which
    would otherwise mask all other similarity. Models can also discount those directions.
    """
    gram = (z @ z.T).astype(np.float64)
    if whiten:
        ridge = 2 * compute_squared_norms(z).sum() / min(z.shape) + 1e-12
        gram = np.linalg.solve(gram + ridge * np.eye(len(z)), gram)
    norms = np.sqrt(np.maximum(gram.diagonal(), 1e-12))
    return gram / norms / norms[:, None]
