"""Search for the best split of many tree nodes with a single sort.

A split's gain is the decrease in the weighted sum of squares, which for class indicators equals the
decrease in Gini impurity. Equal values are never separated.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array


@dataclass(frozen=True)
class NodeSamples:
    """The samples of several nodes, concatenated in node order."""

    sizes: Array
    row_indices: Array
    counts: Array
    """Bootstrap multiplicity of each sample in its tree."""

    @property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def select_nodes(self, is_selected: Array) -> NodeSamples:
        sample_mask = np.repeat(is_selected, self.sizes)
        return NodeSamples(
            self.sizes[is_selected], self.row_indices[sample_mask], self.counts[sample_mask]
        )


def find_best_splits(
    ranks: Array, nodes: NodeSamples, residuals: Array, candidates: Array, min_leaf: int
) -> tuple[Array, Array, Array, Array]:
    """Return each node's gain, its feature, and the rows just below and above its threshold.

    `ranks` has shape (n_features, n_rows) and `candidates` (n_candidate_features, n_nodes).
    `residuals` has shape (n_columns, n_node_samples): multiplicity × (target − node mean). A node
    that cannot be split has gain 0.
    """
    sizes, starts, sample_count = nodes.sizes, nodes.starts, len(nodes.row_indices)
    node_indices, offsets = np.repeat(np.arange(len(sizes)), sizes), np.arange(sample_count)

    # Each sort key packs a sample's node, rank and offset, from the most significant bits down.
    offset_bits, rank_bits = sample_count.bit_length(), ranks.shape[1].bit_length()
    key_dtype = np.int32 if len(sizes).bit_length() + rank_bits + offset_bits < 32 else np.int64
    cells = np.repeat(candidates * ranks.shape[1], sizes, axis=1)
    cells += nodes.row_indices
    keys = np.left_shift(ranks.take(cells, mode="clip"), offset_bits, dtype=key_dtype)
    keys += ((node_indices << (rank_bits + offset_bits)) + offsets).astype(key_dtype)
    keys.sort(axis=1)
    order = np.bitwise_and(keys, (1 << offset_bits) - 1, out=cells)
    keys >>= offset_bits

    # Residuals sum to 0 within a node, so cumulative sums restart at each node. Integer sums are
    # fastest, and the counts are packed into the low 32 bits of the first column.
    unit = np.add.reduceat(np.abs(residuals), starts, axis=1).max() / 2**30
    quantised = np.rint(residuals / unit).astype(np.int64)
    sums = ((quantised[0] << 32) + nodes.counts).take(order, mode="clip")
    np.cumsum(sums, axis=1, out=sums)
    left_counts = sums.astype(np.int32).astype(np.float32)
    sums >>= 32
    gains = np.square(sums.astype(np.float32))
    for column in quantised[1:]:
        np.cumsum(column.take(order, mode="clip", out=sums), axis=1, out=sums)
        gains += np.square(sums.astype(np.float32))
    totals = np.add.reduceat(nodes.counts, starts).astype(np.float32)
    left_counts -= (np.cumsum(totals) - totals)[node_indices]
    padded_totals = totals[node_indices]
    # avoids division by zero at a node's last sample
    padded_totals[starts + sizes - 1] += 1
    left_counts *= padded_totals - left_counts
    gains /= left_counts
    gains[:, :-1] *= keys[:, :-1] != keys[:, 1:]

    left_sizes = offsets - starts[node_indices] + 1
    gains_by_offset = gains.max(axis=0) * (
        np.minimum(left_sizes, sizes[node_indices] - left_sizes) >= min_leaf
    )
    best_gains = np.maximum.reduceat(gains_by_offset, starts)
    best_offsets = np.minimum.reduceat(
        np.where(gains_by_offset == best_gains[node_indices], offsets, sample_count), starts
    )
    best_candidates = gains[:, best_offsets].argmax(axis=0)
    below, above = (
        nodes.row_indices[order[best_candidates, best_offsets + side]] for side in (0, 1)
    )
    gain = best_gains.astype(float) * totals * unit**2
    return gain, candidates[best_candidates, np.arange(len(sizes))], below, above
