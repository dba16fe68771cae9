"""The outcome of binary and multiclass classification."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from foldwise.config.tasks import CLASSIFICATION, TASKS, Task
from foldwise.core.arrays import (
    Array,
    encode_labels,
)
from foldwise.core.serializable import Serializable
from foldwise.data.outcomes.base import Outcome

_UNLABELLED = -1


@dataclass(frozen=True)
class ClassificationOutcome(
    Serializable, serialized_name="Classes", serialized_fields={"configured_order": "listed"}
):
    """Class labels. `base.Outcome` documents the methods."""

    values: Array
    classes: list[str]
    configured_order: list[str] = field(default_factory=list)
    """The classes in the study file's order, if it lists them."""
    task: ClassVar[Task] = TASKS[CLASSIFICATION]

    # Construction and access

    @classmethod
    def from_labels(
        cls,
        labels: Array,
        positive: str | None = None,
        classes: Sequence[str] = (),
        horizons: Sequence[float] = (),
    ) -> Self:
        names = sorted(set(labels), key=lambda name: (name.casefold(), name))
        # `positive` may be another spelling of a listed class, and the labels use that spelling.
        configured_order = [name if name in names else str(positive) for name in classes]
        if sorted(configured_order) == sorted(names):
            names = configured_order
        else:
            configured_order = []
        encoded_order = sorted(map(str, names), key=lambda name: name == positive)
        return cls(np.zeros(0, int), encoded_order, configured_order).encode_labels(labels)

    @property
    def display_order(self) -> list[int]:
        names = [name for name in self.configured_order if name in self.classes] or self.classes
        return [self.classes.index(name) for name in names]

    @property
    def labels(self) -> Array:
        names = np.array(self.classes, dtype=object)
        return np.where(self.is_labelled, names[self.values], "")

    @property
    def horizons(self) -> list[float]:
        return []

    @property
    def truth_columns(self) -> dict[str, Array]:
        return {"truth": self.labels}

    @property
    def is_labelled(self) -> Array:
        return self.values != _UNLABELLED

    def __len__(self) -> int:
        return len(self.values)

    def take(self, row_indices: Array) -> Self:
        return replace(self, values=self.values[row_indices])

    def concatenate(self, others: Sequence[Self]) -> Self:
        return replace(self, values=np.concatenate([part.values for part in (self, *others)]))

    def encode_labels(self, labels: Array) -> Self:
        class_indices = {name: index for index, name in enumerate(self.classes)}
        return replace(
            self, values=np.array([class_indices.get(name, _UNLABELLED) for name in labels], int)
        )

    def parse_labels(self, text: Array) -> Self:
        return self.encode_labels(text)

    def restrict_to_observed(self) -> Self:
        observed, values = np.unique(self.values, return_inverse=True)
        return replace(self, values=values, classes=[self.classes[index] for index in observed])

    def with_horizons(self, horizons: Sequence[float]) -> Self:
        return self

    def scramble_rows(self, row_indices: Array, rng: np.random.Generator) -> Self:
        values = self.values.copy()
        values[row_indices] = (values[row_indices] + 1) % len(self.classes)
        return replace(self, values=values)

    def describe(self) -> str:
        names = list(self.classes)
        if len(names) == 2:
            names[1] += " (positive)"
        order = self.display_order if self.configured_order else np.argsort(names)
        return ", ".join(f"{names[k]} {self.label_counts[k]:,}" for k in order)

    @property
    def label_counts(self) -> Array:
        return np.bincount(self.values[self.is_labelled], minlength=len(self.classes))

    # Splitting

    @cached_property
    def categories(self) -> Array:
        """Class codes in alphabetical order, so that folds do not depend on `positive`."""
        return encode_labels(encode_labels(np.array(self.classes, dtype=object))[self.values])

    @property
    def required_category_count(self) -> int:
        return int(self.categories.max()) + 1

    def format_category(self, category: int) -> str:
        return f"class '{self.labels[np.argmax(self.categories == category)]}'"

    def format_shortage(self, category: int, count_text: str) -> str:
        return f"{self.format_category(category)} has only {count_text}"

    def compute_strata(self, bin_count: int) -> Array:
        return self.categories

    def is_metric_defined(self, counts: Array) -> Array:
        return (counts > 0).sum(axis=-1) >= 2

    # Numeric encodings

    @property
    def encodings(self) -> dict[str, Outcome]:
        return {"": self}

    @cached_property
    def encoded_targets(self) -> Array:
        return np.eye(len(self.classes))[self.values]

    @property
    def target_matrix(self) -> Array:
        return self.encoded_targets[:, 1:] if len(self.classes) == 2 else self.encoded_targets

    @property
    def target_names(self) -> list[str]:
        return self.classes[1:] if len(self.classes) == 2 else self.classes

    @property
    def contrasts(self) -> Array:
        return self.encoded_targets / np.sqrt(self.encoded_targets.sum(axis=0))
