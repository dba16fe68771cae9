"""The base class of regression and survival outcomes, which have one number per sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foldwise.core.arrays import Array


@dataclass(frozen=True)
class ScalarOutcome:
    """An outcome without classes. `base.Outcome` documents the methods."""

    values: Array

    @property
    def display_order(self) -> list[int]:
        return []

    @property
    def classes(self) -> list[str]:
        return []

    @property
    def is_labelled(self) -> Array:
        return ~np.isnan(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, row_indices: Array) -> Self:
        return replace(self, values=self.values[row_indices])

    def concatenate(self, others: Sequence[Self]) -> Self:
        return replace(self, values=np.concatenate([part.values for part in (self, *others)]))

    @property
    def required_category_count(self) -> int:
        return 1

    @property
    def target_names(self) -> list[str]:
        return [""]
