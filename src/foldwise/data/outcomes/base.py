"""The `Outcome` protocol. docs/architecture.md shows how to implement it for a new task."""

from collections.abc import Sequence
from typing import ClassVar, Protocol, Self

import numpy as np

from foldwise.config.tasks import Task
from foldwise.core.arrays import Array


class Outcome(Protocol):
    """The observed outcomes of a set of samples. With no samples, it describes a model's output.

    It is data only. What a task does with scores is in `inference.calibration`,
    `inference.decisions`, `tuning.objectives` and `evaluation.metrics`.
    """

    task: ClassVar[Task]

    # Construction and access

    @classmethod
    def from_labels(
        cls,
        labels: Array,
        positive: str | None = None,
        classes: Sequence[str] = (),
        horizons: Sequence[float] = (),
    ) -> Self:
        """Build an outcome from text `labels` and the keys of the study's `outcome` section."""

    @property
    def values(self) -> Array:
        """Class indices from 0, regression targets, or signed times."""

    @property
    def classes(self) -> list[str]:
        """Class names, with the positive class last. Empty for regression and survival."""

    @property
    def display_order(self) -> list[int]:
        """Class indices in the order of tables and figures, which is that of the study file."""

    @property
    def horizons(self) -> list[float]:
        """The times at which survival is predicted. Empty for other tasks."""

    @property
    def labels(self) -> Array:
        """`values` as written in the sample sheet."""

    @property
    def truth_columns(self) -> dict[str, Array]:
        """The columns of predictions.tsv that contain the observed outcome."""

    @property
    def is_labelled(self) -> Array:
        """Mask of the samples that have a value. Only new samples may lack one."""

    def __len__(self) -> int: ...

    def take(self, row_indices: Array) -> Self: ...

    def concatenate(self, others: Sequence[Self]) -> Self:
        """Return these samples followed by those of `others`, which are of the same study."""

    def encode_labels(self, labels: Array) -> Self:
        """Return `labels` encoded with this outcome's classes. Unknown classes are unlabelled."""

    def parse_labels(self, text: Array) -> Self:
        """Return `encode_labels` of the labels in `text`, parsing numbers first."""

    def restrict_to_observed(self) -> Self:
        """Return a copy without unobserved classes, and with default horizons if none are set."""

    def with_horizons(self, horizons: Sequence[float]) -> Self:
        """Return a copy with `horizons`. Has no effect except for survival."""

    def scramble_rows(self, row_indices: Array, rng: np.random.Generator) -> Self:
        """Return a copy with different values at `row_indices`, for the leakage audit."""

    def describe(self) -> str:
        """Return the class counts, or the range of the values, as text."""

    @property
    def label_counts(self) -> Array:
        """The number of labelled samples per class; otherwise one count, of values or events."""

    # Splitting

    @property
    def categories(self) -> Array:
        """Category codes from 0: the classes, or event and censored. All 0 for regression."""

    @property
    def required_category_count(self) -> int:
        """The number of leading categories that every training set must contain."""

    def format_category(self, category: int) -> str:
        """Return text such as `class 'cancer'`, or "" if the task has a single category."""

    def format_shortage(self, category: int, count_text: str) -> str:
        """Return a clause stating that `category` has only `count_text`, such as `3 samples`."""

    def compute_strata(self, bin_count: int) -> Array:
        """Return stratum codes from 0 for splitting. Numbers are cut into `bin_count` bins."""

    def is_metric_defined(self, counts: Array) -> Array:
        """Return whether the main metric is defined for `counts`, of shape (..., categories)."""

    # Numeric encodings

    @property
    def encodings(self) -> dict[str, Outcome]:
        """The outcomes that learners fit, by name. Except for ordinal tasks: {"": self}."""

    @property
    def encoded_targets(self) -> Array:
        """One-hot class indicators, or one column of numbers. Their mean is a valid prediction."""

    @property
    def target_matrix(self) -> Array:
        """The targets of raw scores: `encoded_targets`, but one column for two classes."""

    @property
    def target_names(self) -> list[str]:
        """The class of each column of `target_matrix`; "" for a numeric column."""

    @property
    def contrasts(self) -> Array:
        """Unit-norm columns that span the targets.

        A centred feature's squared products with them sum to its explained sum of squares.
        """
