"""Array routines shared by fitting and prediction."""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_CHUNK_SIZE = 1 << 19


def iter_chunks(length: int, width: int, max_size: int = _CHUNK_SIZE) -> Iterator[slice]:
    """Yield slices of `range(length)` that hold at most `max_size` values at `width` per index."""
    step = max(1, max_size // max(1, width))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def compute_stride(length: int, max_count: int) -> int:
    """Return the slice step that selects at most `max_count` of `length` items."""
    return ceil(length / max_count)


def iter_inner_chunks(length: int, width: int) -> Iterator[slice]:
    """Yield slices of a matrix product's inner axis, sized for BLAS efficiency and memory reuse."""
    return iter_chunks(length, width, max(_CHUNK_SIZE, 512 * width))


def matmul_float64(a: Array, b: Array) -> Array:
    """Return `a @ b` in float64 without a full float64 copy of either operand."""
    result = np.zeros((len(a), b.shape[1]))
    for chunk in iter_inner_chunks(a.shape[1], len(a) + b.shape[1]):
        result += a[:, chunk].astype(np.float64, copy=False) @ b[chunk].astype(
            np.float64, copy=False
        )
    return result


def matmul(x: Array, coefficients: Array) -> Array:
    """Return `x @ coefficients` as float64, computed in the dtype of `x` to avoid copying `x`."""
    return (x @ coefficients.astype(x.dtype, copy=False)).astype(np.float64, copy=False)


def transposed_matmul(x: Array, row_values: Array) -> Array:
    """Return `x.T @ row_values` as float64, computed in the dtype of `x` to avoid copying `x`."""
    return (row_values.T.astype(x.dtype, copy=False) @ x).T.astype(np.float64, copy=False)


def sample_row_indices(row_count: int, max_count: int) -> Array:
    """Return up to `max_count` random row indices; the draw is deterministic given `row_count`."""
    return np.random.default_rng(0).permutation(row_count)[:max_count]


def compute_gram(x: Array) -> Array:
    """Return `x @ x.T` in float64, by the symmetric BLAS routine at half the cost."""
    result = np.zeros((len(x), len(x)))
    for chunk in iter_inner_chunks(x.shape[1], len(x)):
        block = x[:, chunk].astype(np.float64)
        result += block @ block.T
    return result


def compute_inner_products(left: Array, right: Array, use_float32: bool = False) -> Array:
    """Return `left @ right.T` as float64. `use_float32` skips converting the operands."""
    if use_float32:
        return (left @ right.T).astype(np.float64)
    return compute_gram(left) if left is right else matmul_float64(left, right.T)


def compute_squared_norms(x: Array, use_float32: bool = False) -> Array:
    """Return the squared row norms of `x` as float64. `use_float32` accumulates in float32."""
    if use_float32:
        return np.vecdot(x, x).astype(np.float64)
    return np.einsum("ij,ij->i", x, x, dtype=np.float64)


def compute_squared_distances(products: Array, left_norms: Array, right_norms: Array) -> Array:
    """Return squared Euclidean distances from inner `products` and both sides' squared norms."""
    distances = products * -2
    distances += left_norms[:, None]
    distances += right_norms
    return np.maximum(distances, 0, out=distances)


def log_softmax(logits: Array, axis: int = -1) -> Array:
    shifted = logits - logits.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def expand_binary_scores(scores: Array) -> Array:
    """Return one score column per class. A single column is the log-odds of the second class."""
    if scores.shape[-1] > 1:
        return scores
    return np.concatenate([-scores / 2, scores / 2], axis=-1)


def compute_row_sums(x: Array) -> Array:
    """Return the sum of each row of `x` in float64, ignoring NaN."""
    sums = x.sum(axis=1, dtype=np.float64)
    for row in np.flatnonzero(np.isnan(sums)):
        sums[row] = np.nansum(x[row], dtype=np.float64)
    return sums


def encode_labels(values: Array) -> Array:
    """Return the index of each value among the sorted unique `values`."""
    return np.unique(values, return_inverse=True)[1]


def parse_numbers(text: Iterable[str]) -> Array:
    """Return `text` as float64, with NaN for each string that is not a finite number."""

    def parse_number(value: str) -> float:
        try:
            return float(value)
        except ValueError:
            return np.nan

    numbers = np.array([parse_number(value) for value in text], np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def compute_average_ranks(values: Array) -> Array:
    """Return 1-based ranks along the last axis; ties get their average rank."""
    if not values.size:
        return np.zeros(values.shape)
    n = values.shape[-1]
    order = np.argsort(values.reshape(-1, n), axis=1)
    order += np.arange(0, values.size, n)[:, None]  # indices into the flattened array
    sorted_values = values.ravel().take(order)
    is_run_start = np.ones(sorted_values.shape, bool)
    is_run_start[:, 1:] = sorted_values[:, 1:] != sorted_values[:, :-1]
    starts = np.flatnonzero(is_run_start)
    tie_counts = np.diff(starts, append=values.size)
    start_ranks = np.tile(np.arange(n, dtype=np.float64), len(order)).take(starts)
    ranks = np.empty(values.size)
    ranks[order.ravel()] = np.repeat(start_ranks + (tie_counts + 1) / 2, tie_counts)
    return ranks.reshape(values.shape)


def compute_conformal_quantile(sorted_scores: Array, level: float) -> float:
    """Return the ⌈(n + 1) × `level`⌉-th of n `sorted_scores`, or infinity if that exceeds n."""
    rank = int(np.ceil((len(sorted_scores) + 1) * level - 1e-9))
    return float(sorted_scores[max(rank, 1) - 1]) if rank <= len(sorted_scores) else np.inf


def scatter_rows(row_count: int, row_indices: Array, values: Array | bool) -> Array:
    """Return an array of `row_count` rows with `values` at `row_indices` and zeros elsewhere."""
    values = np.asarray(values)
    if values.ndim and np.array_equal(row_indices, np.arange(row_count)):
        return values
    result = np.zeros((row_count, *values.shape[1:]), values.dtype)
    result[row_indices] = values
    return result
