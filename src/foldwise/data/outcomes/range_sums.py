"""Sums over fixed ranges of positions, computed without subtraction.

The hazards of a weakly penalised Cox model span a hundred orders of magnitude, so a difference of
two running sums would lose a risk set to rounding, and the solvers would not converge.
"""

from collections.abc import Callable

import numpy as np

from foldwise.core.arrays import Array, iter_chunks

_CHUNK_SIZE = 1 << 20


class RangeSums:
    """The non-empty ranges [`starts`, `ends`) of as many positions, as a disjoint sparse table.

    Level k divides the positions into blocks of 2^k. At one level, a range is the end of an even
    block and the start of the next. Even blocks are stored in reverse, so both are running sums.
    """

    def __init__(self, starts: Array, ends: Array) -> None:
        self._size = len(starts)
        lasts = ends - 1
        levels, level_indices = np.unique(
            np.maximum(np.frexp(starts ^ lasts)[1] - 1, 0), return_inverse=True
        )
        self._block_sizes = (1 << levels.astype(int)).tolist()
        largest = max(self._block_sizes, default=1)
        self._width = (self._size // largest + 1) * largest
        positions, masks = np.arange(self._width), np.array(self._block_sizes, int)[:, None] - 1
        # Each row is its own inverse: it maps a position to its slot, and back.
        permutations = np.where(positions & (masks + 1), positions, positions ^ masks)
        slots = permutations + self._width * np.arange(len(levels))[:, None]
        self._positions, self._position_slots = permutations.ravel(), slots[:, : self._size]
        self._start_slots = slots[level_indices, starts]
        self._last_slots = slots[level_indices, lasts]
        self._has_two_parts = lasts > starts

        range_indices = np.append(np.arange(self._size), np.flatnonzero(self._has_two_parts))
        part_slots = np.append(self._start_slots, self._last_slots[self._has_two_parts])
        order = np.argsort(part_slots, kind="stable")
        self._part_ranges = range_indices[order]
        self._used_slots, self._first_parts = np.unique(part_slots[order], return_index=True)

    def sum_within(self, values: Array) -> Array:
        """Return, per range, the sum of `values` (..., positions) at its positions."""

        def sum_rows(rows: Array) -> Array:
            table = rows.take(self._positions, axis=1, mode="clip")
            self._accumulate_blocks(table, step=1)
            last_parts = table.take(self._last_slots, axis=1) * self._has_two_parts
            return table.take(self._start_slots, axis=1) + last_parts

        return self._apply_in_chunks(sum_rows, values)

    def sum_covering(self, values: Array) -> Array:
        """Return, per position, the sum of `values` (..., ranges) over the ranges that have it."""

        def sum_rows(rows: Array) -> Array:
            table = np.zeros((len(rows), len(self._positions)))
            parts = rows.take(self._part_ranges, axis=1)
            table[:, self._used_slots] = np.add.reduceat(parts, self._first_parts, axis=1)
            self._accumulate_blocks(table, step=-1)
            return table.take(self._position_slots, axis=1).sum(axis=1)

        return self._apply_in_chunks(sum_rows, values)

    def _accumulate_blocks(self, table: Array, step: int) -> None:
        """Replace each block of `table` (rows, slots) with its running sum in direction `step`."""
        levels = table.reshape(len(table), -1, self._width)
        for level, block_size in enumerate(self._block_sizes):
            blocks = levels[:, level].reshape(len(table), -1, block_size, copy=False)[..., ::step]
            np.add.accumulate(blocks, axis=-1, out=blocks)

    def _apply_in_chunks(self, function: Callable[[Array], Array], values: Array) -> Array:
        rows = values.reshape(-1, self._size).astype(np.float64, copy=False)
        sums = np.empty(rows.shape)
        for chunk in iter_chunks(len(rows), len(self._positions), _CHUNK_SIZE):
            sums[chunk] = function(rows[chunk])
        return sums.reshape(values.shape)
