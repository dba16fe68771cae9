"""`FeatureSets`: named sets of one table's features, such as pathways or taxonomic families."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.serializable import Serializable

MIN_SET_SIZE = 2


@dataclass(frozen=True)
class FeatureSets(Serializable, serialized_name="FeatureSets"):
    names: Array
    descriptions: Array
    sizes: Array
    feature_indices: Array
    """The members of all sets, one set after another, as column indices of the table."""

    @classmethod
    def from_members(cls, members: Mapping[tuple[str, str], Collection[int]]) -> Self:
        """Return those sets of `members`, by name and description, that have `MIN_SET_SIZE`."""
        keys = sorted(key for key, indices in members.items() if len(indices) >= MIN_SET_SIZE)
        return cls(
            np.array([name for name, _ in keys], object),
            np.array([description for _, description in keys], object),
            np.array([len(members[key]) for key in keys], int),
            np.array([index for key in keys for index in sorted(members[key])], int),
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def members(self) -> list[Array]:
        """Each set's feature indices."""
        return np.split(self.feature_indices, np.cumsum(self.sizes))[:-1]
