"""The weighted pairs of samples that a concordance index compares."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.metrics import compute_concordance


@dataclass(frozen=True)
class ComparablePairs:
    """Rows for `compute_concordance`, which pairs each row with every row of a larger key.

    A sample that is comparable only from some key on has a second row at that key, whose negative
    weight cancels its earlier pairs.
    """

    sample_indices: Array
    order_keys: Array
    weights: Array
    later_weights: Array

    @classmethod
    def from_keys(
        cls, order_keys: Array, start_keys: Array | None, weights: Array, later_weights: Array
    ) -> Self:
        """Return the pairs (i, j) with `start_keys[j] <= order_keys[i] < order_keys[j]`.

        A pair has the weight `weights[i] * later_weights[j]`.
        """
        indices = np.arange(len(order_keys))
        if start_keys is None:
            return cls(indices, order_keys, weights, later_weights)
        return cls(
            np.tile(indices, 2),
            np.append(order_keys, start_keys),
            np.append(weights, np.zeros(len(weights))),
            np.append(later_weights, -later_weights),
        )

    def __or__(self, other: ComparablePairs) -> ComparablePairs:
        """Return the pairs of both. `other` must have been built with start keys."""
        return ComparablePairs(
            np.append(self.sample_indices, other.sample_indices),
            np.append(self.order_keys, other.order_keys + self.order_keys.max() + 1),
            np.append(self.weights, other.weights),
            np.append(self.later_weights, other.later_weights),
        )

    def compute_concordance(self, scores: Array) -> float:
        """Return the concordance index of `scores`, one per sample; NaN if there is no pair."""
        return compute_concordance(
            self.order_keys, scores[self.sample_indices], self.weights, self.later_weights
        )[0]
