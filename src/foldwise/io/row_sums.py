"""Sum the rows of a matrix by group (`data.sum_by`), reading one chunk at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import sparse

from foldwise.core.arrays import Array, iter_chunks
from foldwise.core.messages import UserError
from foldwise.core.scale_profile import MAX_LOG_VALUE, is_mostly_fractional
from foldwise.io import limits
from foldwise.io.table import RowGroups

_CHUNK_SIZE = 1 << 23
"""The number of stored values that are read at once."""


class Sliceable(Protocol):
    """An array in memory, or in an HDF5 file."""

    def __getitem__(self, index: slice, /) -> Array: ...


def sum_dense_rows(values: Sliceable, column_count: int, row_groups: RowGroups) -> Array:
    """Return the group sums of a dense matrix, as float32 of shape (groups, `column_count`)."""
    sums = _allocate_sums(column_count, row_groups)
    for row_slice in iter_chunks(len(row_groups.codes), column_count):
        codes, chunk = row_groups.codes[row_slice], values[row_slice]
        _validate_counts(chunk, row_groups, is_first_chunk=not row_slice.start)
        group_indices, codes = np.unique(codes, return_inverse=True)
        membership = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        sums[group_indices] += membership @ chunk
    return sums[:-1].astype(np.float32)


def sum_sparse_rows(
    data: Sliceable,
    indices: Sliceable,
    indptr: Array,
    is_csr: bool,
    column_count: int,
    row_groups: RowGroups,
) -> Array:
    """Return the float32 group sums of a CSR or CSC matrix, of shape (groups, `column_count`)."""
    sums = _allocate_sums(column_count, row_groups)
    major_size, minor_size = (
        (len(row_groups.codes), column_count) if is_csr else (column_count, len(row_groups.codes))
    )
    if len(indptr) != major_size + 1 or indptr[0] or (np.diff(indptr) < 0).any():
        raise ValueError("indptr does not match the declared shape")
    for start, stop in _iter_chunk_bounds(indptr):
        data_slice = slice(int(indptr[start]), int(indptr[stop]))
        values, chunk_indices = data[data_slice], indices[data_slice]
        _validate_counts(values, row_groups, is_first_chunk=not data_slice.start)
        if chunk_indices.min() < 0 or chunk_indices.max() >= minor_size:
            raise ValueError("an index is outside the declared shape")
        chunk_indptr = (indptr[start : stop + 1] - data_slice.start).astype(np.int32)
        if is_csr:
            chunk = sparse.csr_array(
                (values, chunk_indices, chunk_indptr), (stop - start, column_count)
            )
            _add_rows(sums, chunk, row_groups.codes[start:stop])
        else:
            csc_arrays = (
                values.astype(np.float64),
                row_groups.codes[chunk_indices] % len(sums),
                chunk_indptr,
            )
            # `toarray` sums the entries that have the same coordinates.
            sums[:, start:stop] = sparse.csc_array(csc_arrays, (len(sums), stop - start)).toarray()
    return sums[:-1].astype(np.float32)


def _add_rows(sums: Array, chunk: sparse.csr_array, codes: Array) -> None:
    """Add the rows of `chunk` to `sums` group by group, so that each sum stays in the CPU cache."""
    order = np.argsort(codes, kind="stable")
    order = order[codes[order] >= 0]
    chunk = chunk[order]
    group_indices, first_rows = np.unique(codes[order], return_index=True)
    bounds = chunk.indptr[[*first_rows, len(order)]].tolist()
    for group, (start, end) in zip(group_indices, pairwise(bounds), strict=True):
        np.add.at(sums[group], chunk.indices[start:end], chunk.data[start:end].astype(np.float64))


def _allocate_sums(column_count: int, row_groups: RowGroups) -> Array:
    """Return zeros with one row per group, and a last row that accumulates the excluded rows."""
    limits.validate_shape(row_groups.row_table.path, len(row_groups.obs), column_count)
    return np.zeros((len(row_groups.obs) + 1, column_count))


def _iter_chunk_bounds(indptr: Array) -> Iterator[tuple[int, int]]:
    boundaries = {
        *indptr.searchsorted(np.arange(0, indptr[-1], _CHUNK_SIZE)).tolist(),
        len(indptr) - 1,
    }
    for start, stop in pairwise(sorted(boundaries)):
        if indptr[stop] > indptr[start]:
            yield start, stop


def _validate_counts(values: Array, row_groups: RowGroups, is_first_chunk: bool) -> None:
    """Reject log-transformed or scaled `values`, which cannot be detected after summing."""
    is_transformed = np.fmin.reduce(values, axis=None) < 0
    if is_first_chunk and row_groups.kind == "counts" and values.dtype.kind == "f":
        is_transformed |= (
            is_mostly_fractional(values) and np.fmax.reduce(values, axis=None) < MAX_LOG_VALUE
        )
    if is_transformed:
        raise UserError(
            f"data.sum_by: the values of {row_groups.row_table.path.name} appear log-transformed "
            "or scaled; expected counts. Set `data.layer` to the raw counts, often `counts` or "
            "`raw`."
        )
