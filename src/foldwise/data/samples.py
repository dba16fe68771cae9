"""`Samples`: a design, an outcome and named assays over the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from foldwise.config.names import get_assay_name
from foldwise.core.arrays import Array, encode_labels
from foldwise.core.messages import format_count
from foldwise.core.serializable import Serializable
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.outcomes.registry import OUTCOME_TYPES

if TYPE_CHECKING:
    from foldwise.config.data import OutcomeSection

SHEET_KIND = "sheet"
"""The kind of an assay whose values are sample sheet text, with "" for a missing value."""


@dataclass(frozen=True)
class Design(Serializable, serialized_name="Design"):
    """The per-sample information that splitting uses."""

    ids: Array
    outcome: Outcome
    groups: Array
    """The sample id, if the study has no groups."""
    strata: Array
    """The additional stratification columns as text, joined by tabs; "" if there are none."""

    @classmethod
    def from_ids(cls, ids: Array, outcome: Outcome) -> Design:
        """Return a design of unlabelled samples, with the task and classes of `outcome`."""
        unlabelled = outcome.parse_labels(np.array([""], object)).take(np.zeros(len(ids), int))
        return cls(ids, unlabelled, ids, np.full(len(ids), "", object))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, row_indices: Array) -> Design:
        outcome = self.outcome.take(row_indices)
        return Design(
            self.ids[row_indices], outcome, self.groups[row_indices], self.strata[row_indices]
        )

    @cached_property
    def group_codes(self) -> Array:
        return encode_labels(self.groups)

    @property
    def subjects(self) -> Array:
        """The values of `split.group`. `groups` merges those that share a matched set."""
        return self.outcome.subjects if isinstance(self.outcome, MatchedOutcome) else self.groups

    @property
    def group_count(self) -> int:
        return int(self.group_codes.max()) + 1

    def find_rarest_category(self) -> tuple[int, str]:
        """Return the group count of the smallest required category, and a clause that states it."""
        categories, required_count = self.outcome.categories, self.outcome.required_category_count
        category_count = categories.max() + 1
        pairs = np.unique(self.group_codes * category_count + categories)
        group_counts = np.bincount(pairs % category_count)[:required_count]
        min_count = int(group_counts.min())
        count_text = format_count(min_count, "sample" if self.group_count == len(self) else "group")
        return min_count, self.outcome.format_shortage(int(group_counts.argmin()), count_text)


@dataclass(frozen=True)
class Assay(
    Serializable,
    serialized_name="Assay",
    serialized_fields={"allowed_features": "allowed", "measured_mask": "measured"},
):
    """One table of measurements."""

    values: Array
    """Shape (samples, features), as read: float32, or text for `SHEET_KIND`."""
    features: Array
    kind: str
    allowed_features: Array | None = None
    """The only features that models may use. The rest still count towards a sample's depth."""
    labels: Array | None = None
    """Display names, if any differs from its feature id."""
    measured_mask: Array | None = None
    """Mask of the samples that have this assay, or None for all. Other rows are undefined."""
    rank: str = ""
    """Set if the study lists several ranks, each of which is a separate table."""
    database: str | None = None
    """The reference database that a new table declares, to compare with the model's."""

    @property
    def display_names(self) -> Array:
        return self.features if self.labels is None else self.labels

    @property
    def is_measured(self) -> Array:
        """Mask of the samples that have this assay."""
        return np.ones(len(self.values), bool) if self.measured_mask is None else self.measured_mask

    @property
    def measured_values(self) -> Array:
        """The rows of the samples that have this assay. Not a copy if all samples have it."""
        return self.values if self.is_measured.all() else self.values[self.is_measured]

    def take(self, row_indices: Array) -> Assay:
        measured = None if self.measured_mask is None else self.measured_mask[row_indices]
        return replace(self, values=self.values[row_indices], measured_mask=measured)

    @classmethod
    def from_sheet(cls, columns: Mapping[str, Array]) -> Assay:
        values = np.stack(list(columns.values()), axis=1).astype(object)
        return cls(values, np.array(list(columns), dtype=object), SHEET_KIND)

    def get_feature_indices(self, names: Sequence[str]) -> Array:
        """Return the column index of each of `names`, all of which must be present."""
        feature_indices = {name: index for index, name in enumerate(self.features)}
        return np.array([feature_indices[name] for name in names], int)

    def select_features(self, names: Sequence[str]) -> Array:
        return self.values.take(self.get_feature_indices(names), axis=1)


@dataclass(frozen=True)
class Samples(Serializable, serialized_name="Samples"):
    """A training set, a test fold, an external cohort or a site's reference batch.

    As read, assays are keyed by table name. Aligned to a model, they are keyed by schema name.
    """

    design: Design
    assays: dict[str, Assay]
    """By name. Additional ranks follow their assay, under names such as `species/genus`."""
    sheet: dict[str, Array] = field(default_factory=dict)
    """The sample sheet columns that transformers use, such as the batch, as text."""

    def __len__(self) -> int:
        return len(self.design)

    @property
    def outcome(self) -> Outcome:
        return self.design.outcome

    @property
    def tables(self) -> dict[str, Assay]:
        """All assays except the covariates."""
        return {name: assay for name, assay in self.assays.items() if assay.kind != SHEET_KIND}

    @property
    def omics(self) -> Assay:
        """The first table, which is the only one in most studies."""
        return next(iter(self.assays.values()))

    @property
    def assay_names(self) -> list[str]:
        return list(dict.fromkeys(map(get_assay_name, self.tables)))

    def take(self, row_indices: Array) -> Samples:
        assays = {name: assay.take(row_indices) for name, assay in self.assays.items()}
        sheet = {name: text[row_indices] for name, text in self.sheet.items()}
        return Samples(self.design.take(row_indices), assays, sheet)

    def with_values(self, values: Array) -> Samples:
        """Return a copy with `values`: the tables' columns in order, as in dataset.h5ad."""
        tables = {
            name: replace(assay, values=values[:, self.get_column_slice(name)])
            for name, assay in self.tables.items()
        }
        return replace(self, assays=self.assays | tables)

    def get_column_slice(self, name: str) -> slice:
        """Return the columns of assay `name` in the concatenation of all assays."""
        ends = np.cumsum([len(assay.features) for assay in self.assays.values()])
        end = int(ends[list(self.assays).index(name)])
        return slice(end - len(self.assays[name].features), end)


def build_outcome(section: OutcomeSection, labels: Array) -> Outcome:
    """Return the outcome of `labels`, for the task that `section` configures."""
    classes = list(section.classes or ())
    return OUTCOME_TYPES[section.task_name].from_labels(
        labels, section.positive, classes, section.horizons
    )
