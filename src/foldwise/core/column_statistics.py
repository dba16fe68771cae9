"""Per-column statistics in bounded memory. NaN denotes a missing value."""

from collections.abc import Iterator

import numpy as np

from foldwise.core.arrays import Array, compute_stride, iter_chunks

_MIN_SUBSPACE_SIZE, _OVERSAMPLING, _ITERATIONS = 16, 6, 3
_ROW_CHUNK_SIZE = 32


def count_matches(x: Array, condition: np.ufunc, *operands: object) -> Array:
    """Return the number of rows per column that satisfy `condition`, such as `np.greater, 0`."""
    counts = np.zeros(x.shape[1], np.int32)
    for rows in iter_chunks(*x.shape):
        counts += condition(x[rows], *operands).sum(axis=0, dtype=np.int32)
    return counts


def compute_min_max(x: Array) -> tuple[Array, Array]:
    return np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)


def compute_moments(x: Array) -> tuple[Array, Array]:
    """Return the column means and standard deviations (ddof=0, as in glmnet) of `x` without NaN.

    float32 is sufficient for small chunks of approximately centred rows.
    """
    approximate_mean = (
        x[:: compute_stride(len(x), _ROW_CHUNK_SIZE)].mean(axis=0, dtype=np.float64).astype(x.dtype)
    )
    sums, squares = np.zeros(x.shape[1]), np.zeros(x.shape[1])
    for columns in iter_chunks(x.shape[1], 1, 4096):
        for rows in iter_chunks(len(x), 1, _ROW_CHUNK_SIZE):
            centred = x[rows, columns] - approximate_mean[columns]
            sums[columns] += centred.sum(axis=0)
            squares[columns] += np.einsum("ij,ij->j", centred, centred)
    shift = sums / len(x)
    std = np.sqrt(np.maximum(squares / len(x) - shift**2, 0))
    underflow_indices = np.flatnonzero(std < 1e-15)
    std[underflow_indices] = x[:, underflow_indices].std(axis=0, dtype=np.float64)
    return approximate_mean + shift, std


def iter_sorted_columns(x: Array) -> Iterator[Array]:
    """Yield chunks of columns of `x`, transposed and sorted with NaN last."""
    for columns in iter_chunks(x.shape[1], len(x), 1 << 17):
        block = x[:, columns].T.copy()
        block.sort(axis=1)
        yield block


def compute_medians(x: Array) -> Array:
    chunk_medians = []
    for block in iter_sorted_columns(x):
        observed_counts = np.full(len(block), len(x))
        has_missing = np.isnan(block[:, -1])
        observed_counts[has_missing] -= np.isnan(block[has_missing]).sum(axis=1)
        rows = np.arange(len(block))
        chunk_medians.append(
            block[rows, (observed_counts - 1) // 2] / 2 + block[rows, observed_counts // 2] / 2
        )
    return np.concatenate(chunk_medians)


def compute_means(x: Array) -> Array:
    return np.concatenate(
        [
            np.nanmean(x[:, chunk], axis=0, dtype=np.float64)
            for chunk in iter_chunks(x.shape[1], len(x))
        ]
    )


def compute_principal_axes(
    x: Array, max_count: int, feature_stride: int = 1
) -> tuple[Array, Array]:
    """Return up to `max_count` principal axes of centred `x`, and their sums of squares.

    Uses subspace iteration on every `feature_stride`-th feature, because a full PCA would take a
    third of the run time of a lasso-only study. Returns fewer axes than the rank of `x`.
    """
    subspace_size = max(_MIN_SUBSPACE_SIZE, max_count + _OVERSAMPLING)
    scores = np.random.default_rng(0).standard_normal((len(x), subspace_size), np.float32)
    subsample = np.ascontiguousarray(x[:, ::feature_stride])
    for _ in range(_ITERATIONS):
        scores = np.linalg.qr(subsample @ (scores.T @ subsample).T)[0]
    loadings = (scores.T @ x).astype(np.float64)
    eigenvalues, rotation = (array[..., ::-1] for array in np.linalg.eigh(loadings @ loadings.T))
    k = max(min(max_count, int(np.count_nonzero(eigenvalues > 1e-6 * eigenvalues[0])) - 1), 0)
    return (loadings.T @ rotation[:, :k] / np.sqrt(eigenvalues[:k])).astype(
        np.float32
    ), eigenvalues[:k]
