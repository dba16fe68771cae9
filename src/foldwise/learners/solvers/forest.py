"""Breadth-first construction of many trees at once, each on a bootstrap sample (Breiman 2001)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from foldwise.core.arrays import Array
from foldwise.learners.solvers.tree_splits import NodeSamples, find_best_splits

_CHUNK_SIZE = 1 << 16


@dataclass(frozen=True)
class TreeBatch:
    """The nodes of several trees, roots first. A leaf's children are the leaf itself."""

    tree_indices: Array
    means: Array
    gain: Array
    feature: Array
    threshold: Array
    children: Array


@dataclass(frozen=True)
class ForestBuilder:
    x: Array
    ranks: Array
    """Shape (n_features, n_rows); equal values have equal ranks."""
    targets: Array
    max_features: int
    """Number of candidate features drawn at each node."""
    min_leaf: int

    def grow_trees(self, counts: Array, rng: np.random.Generator) -> TreeBatch:
        """Grow one tree per row of `counts`, the bootstrap counts (n_trees, n_rows)."""
        nodes = NodeSamples(
            np.count_nonzero(counts, axis=1), counts.nonzero()[1], counts[counts > 0]
        )
        tree_indices, levels, first_node = np.arange(len(counts)), [], 0
        while node_count := len(tree_indices):
            targets, starts = self.targets[nodes.row_indices], nodes.starts
            sums = np.add.reduceat(targets * nodes.counts[:, None], starts)
            means = sums / np.add.reduceat(nodes.counts, starts)[:, None]
            is_impure = np.maximum.reduceat(targets, starts) > np.minimum.reduceat(targets, starts)
            is_splittable = is_impure.any(axis=1) & (nodes.sizes >= 2 * self.min_leaf)

            gain = np.zeros(node_count)
            feature = np.zeros(node_count, int)
            threshold = np.zeros(node_count)
            if is_splittable.any():
                best_splits = self._find_splits(
                    nodes.select_nodes(is_splittable), means[is_splittable], rng
                )
                gain[is_splittable], feature[is_splittable], threshold[is_splittable] = best_splits
            is_split = gain > 0
            children = np.repeat(first_node + np.arange(node_count), 2).reshape(node_count, 2)
            children[is_split] = (
                first_node + node_count + np.arange(2 * is_split.sum()).reshape(-1, 2)
            )
            levels.append((tree_indices, means, gain, feature, threshold, children))

            nodes = self._partition_nodes(
                nodes.select_nodes(is_split), feature[is_split], threshold[is_split]
            )
            tree_indices, first_node = np.repeat(tree_indices[is_split], 2), first_node + node_count
        return TreeBatch(*(np.concatenate(parts) for parts in zip(*levels, strict=True)))

    def _find_splits(
        self, nodes: NodeSamples, means: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Return gains, features and thresholds, in chunks of nodes that fit the CPU cache."""
        residuals = (
            self.targets[nodes.row_indices] - np.repeat(means, nodes.sizes, axis=0)
        ).T * nodes.counts
        edges, feature_count = np.append(nodes.starts, len(nodes.row_indices)), len(self.ranks)
        _, chunk_starts = np.unique(
            edges[:-1] * self.max_features // _CHUNK_SIZE, return_index=True
        )
        shuffled, results = rng.permutation(feature_count), []
        for start, stop in pairwise([*chunk_starts, len(nodes.sizes)]):
            chunk = slice(edges[start], edges[stop])
            chunk_nodes = NodeSamples(
                nodes.sizes[start:stop], nodes.row_indices[chunk], nodes.counts[chunk]
            )
            # A contiguous range of the shuffled features is a draw without replacement.
            draw_indices = (
                rng.integers(feature_count, size=stop - start)
                + np.arange(self.max_features)[:, None]
            )
            candidates = shuffled.take(draw_indices, mode="wrap")
            results.append(
                find_best_splits(
                    self.ranks, chunk_nodes, residuals[:, chunk], candidates, self.min_leaf
                )
            )
        gain, feature, below, above = map(np.concatenate, zip(*results, strict=True))
        return gain, feature, (self.x[below, feature].astype(float) + self.x[above, feature]) / 2

    def _partition_nodes(self, nodes: NodeSamples, feature: Array, threshold: Array) -> NodeSamples:
        node_indices = np.repeat(np.arange(len(nodes.sizes)), nodes.sizes)
        child_indices = 2 * node_indices + (
            self.x[nodes.row_indices, feature[node_indices]] > threshold[node_indices]
        )
        order = np.argsort(child_indices, kind="stable")
        return NodeSamples(
            np.bincount(child_indices), nodes.row_indices[order], nodes.counts[order]
        )
