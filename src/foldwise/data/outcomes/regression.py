"""The outcome of regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from foldwise.config.tasks import REGRESSION, TASKS, Task
from foldwise.core.arrays import Array, compute_average_ranks, parse_numbers
from foldwise.core.serializable import Serializable
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.scalar import ScalarOutcome


@dataclass(frozen=True)
class RegressionOutcome(ScalarOutcome, Serializable, serialized_name="Numbers"):
    """Continuous targets. `base.Outcome` documents the methods."""

    task: ClassVar[Task] = TASKS[REGRESSION]

    # Construction and access

    @classmethod
    def from_labels(
        cls,
        labels: Array,
        positive: str | None = None,
        classes: Sequence[str] = (),
        horizons: Sequence[float] = (),
    ) -> Self:
        return cls(np.asarray(labels, np.float64))

    @property
    def labels(self) -> Array:
        return self.values

    @property
    def horizons(self) -> list[float]:
        return []

    @property
    def truth_columns(self) -> dict[str, Array]:
        return {"truth": self.labels}

    def encode_labels(self, labels: Array) -> Self:
        return self.from_labels(labels)

    def parse_labels(self, text: Array) -> Self:
        return self.from_labels(parse_numbers(text))

    def restrict_to_observed(self) -> Self:
        return self

    def with_horizons(self, horizons: Sequence[float]) -> Self:
        return self

    def scramble_rows(self, row_indices: Array, rng: np.random.Generator) -> Self:
        values = self.values.copy()
        values[row_indices] = rng.normal(values.mean(), 3 * values.std(), len(values[row_indices]))
        return replace(self, values=values)

    def describe(self) -> str:
        return f"numbers from {self.values.min():.4g} to {self.values.max():.4g}"

    @property
    def label_counts(self) -> Array:
        return np.array([np.count_nonzero(self.is_labelled)])

    # Splitting

    @property
    def categories(self) -> Array:
        return np.zeros(len(self), int)

    def format_category(self, category: int) -> str:
        return ""

    def format_shortage(self, category: int, count_text: str) -> str:
        return f"the data have only {count_text}"

    def compute_strata(self, bin_count: int) -> Array:
        return ((compute_average_ranks(self.values) - 1) * bin_count // len(self)).astype(int)

    def is_metric_defined(self, counts: Array) -> Array:
        return counts.sum(axis=-1) > 0

    # Numeric encodings

    @property
    def encodings(self) -> dict[str, Outcome]:
        return {"": self}

    @property
    def encoded_targets(self) -> Array:
        return self.values[:, None]

    @property
    def target_matrix(self) -> Array:
        return self.encoded_targets

    @property
    def contrasts(self) -> Array:
        centred = self.encoded_targets - self.values.mean()
        return centred / (np.linalg.norm(centred) or 1)
