"""The outcome of a matched study: two classes, compared within sets of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from foldwise.config.tasks import MATCHED_TASK, Task
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.outcomes.classification import ClassificationOutcome


@dataclass(frozen=True, kw_only=True)
class MatchedOutcome(ClassificationOutcome, serialized_name="MatchedClasses"):
    """Two classes, and each sample's matched set.

    Only evaluation reads the sets. Learners fit the classes alone, so a model scores one sample.
    """

    set_ids: Array
    """The name of each sample's set."""
    subjects: Array
    """Each sample's value of `split.group`, or of `split.matched` if the study has only that."""
    task: ClassVar[Task] = MATCHED_TASK

    @classmethod
    def from_classes(cls, outcome: ClassificationOutcome, set_ids: Array, subjects: Array) -> Self:
        return cls(
            outcome.values,
            outcome.classes,
            outcome.configured_order,
            set_ids=set_ids,
            subjects=subjects,
        )

    def take(self, row_indices: Array) -> Self:
        return replace(
            self,
            values=self.values[row_indices],
            set_ids=self.set_ids[row_indices],
            subjects=self.subjects[row_indices],
        )

    def concatenate(self, others: Sequence[Self]) -> Self:
        return replace(
            super().concatenate(others),
            set_ids=np.concatenate([part.set_ids for part in (self, *others)]),
            subjects=np.concatenate([part.subjects for part in (self, *others)]),
        )

    def encode_labels(self, labels: Array) -> Self:
        """Return the outcome of other samples, each of which is in a set by itself."""
        names = np.arange(len(labels)).astype(str).astype(object)
        return replace(super().encode_labels(labels), set_ids=names, subjects=names)

    @cached_property
    def set_codes(self) -> Array:
        return encode_labels(self.set_ids)

    @cached_property
    def is_comparable(self) -> Array:
        """Mask of the labelled samples whose set has both classes."""
        has_controls, has_cases = (
            np.bincount(self.set_codes, self.values == class_index) > 0 for class_index in (0, 1)
        )
        return (has_controls & has_cases)[self.set_codes] & self.is_labelled
