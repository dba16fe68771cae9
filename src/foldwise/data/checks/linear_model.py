"""Per-feature linear models of an assay on the outcome and a factor of the sample sheet."""

from dataclasses import dataclass

import numpy as np

from foldwise.core import column_statistics
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.factors import centre_within_levels, draw_fixed_permutation, encode_levels

_MIN_SUBSAMPLE, _MAX_SUBSAMPLE, _MAX_CELLS = 50, 500, 500_000
"""Bounds on the features that are tested. Every sample is needed to reproduce a statistic."""
_MIN_VARYING_SAMPLES = 4
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class LinearModelInputs:
    x: Array
    """A subsample of the features that vary, with missing values imputed by the median."""
    kind: str
    totals: Array
    """Each sample's sum over all features, of shape (samples, 1)."""
    targets: Array
    """An orthonormal basis of the centred outcome, of shape (samples, dimensions)."""
    groups: Array
    factors: dict[str, Array]
    """The level codes of sheet columns with at least two samples per level on average."""

    @classmethod
    def from_study(cls, study: CheckInputs) -> LinearModelInputs:
        sample_count, feature_count = study.x.shape
        max_count = min(max(_MAX_CELLS // sample_count, _MIN_SUBSAMPLE), _MAX_SUBSAMPLE)
        x = study.x[:, draw_fixed_permutation(feature_count)[:max_count]]
        medians = column_statistics.compute_medians(x)
        x = np.where(np.isnan(x), medians, x).astype(np.float64)
        is_varying = (np.abs(x - medians) > 0).sum(axis=0) >= _MIN_VARYING_SAMPLES
        factors = {
            name: encode_labels(encode_levels(cells))
            for name, cells in sorted(study.columns.items())
        }
        targets = study.encoded_targets
        return cls(
            x[:, is_varying],
            study.kind,
            np.sum(study.x, axis=1, keepdims=True, where=study.x > 0, dtype=np.float64),
            compute_basis(normalize_columns(targets - targets.mean(axis=0))),
            study.design.group_codes,
            {name: codes for name, codes in factors.items() if 0 < codes.max() < sample_count // 2},
        )


def compute_logarithms(x: Array) -> Array:
    """Return the logarithms of `x`, with zeros at half of the feature's least positive value."""
    minima = np.min(x, axis=0, where=x > 0, initial=max(x.max(), 1))
    return np.log(np.maximum(x, minima / 2))


def compute_basis(design_matrix: Array) -> Array:
    """Return an orthonormal basis of `design_matrix`, whose columns have norms of at most 1."""
    basis, singular_values, _ = np.linalg.svd(design_matrix, full_matrices=False)
    return basis[:, singular_values > _TOLERANCE]


def normalize_columns(values: Array) -> Array:
    return values / np.maximum(np.linalg.norm(values, axis=0), 1e-30)


def compute_residuals(x: Array, targets: Array, level_codes: Array) -> tuple[Array, int]:
    """Return the residuals of `x` on `targets` and a factor, and their degrees of freedom."""
    basis = compute_basis(centre_within_levels(level_codes, targets))
    x = centre_within_levels(level_codes, x)
    return x - basis @ (basis.T @ x), len(x) - int(level_codes.max()) - 1 - basis.shape[1]
