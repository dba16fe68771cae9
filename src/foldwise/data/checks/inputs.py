"""The input of the data checks."""

from dataclasses import dataclass
from functools import cached_property

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.samples import Design


@dataclass(frozen=True)
class CheckInputs:
    """One assay with its design, sorted by id and feature so that file order has no effect."""

    x: Array
    kind: str
    features: Array
    design: Design
    outcome_column: str
    columns: dict[str, Array]
    """The other sample sheet columns as text, with "" for a missing value."""

    @cached_property
    def encoded_targets(self) -> Array:
        """One-hot class indicators, or one column of values."""
        return self.design.outcome.encoded_targets

    def compute_strata(self, bin_count: int) -> Array:
        """Return outcome strata: the classes, or `bin_count` quantile bins of a number."""
        return encode_labels(self.design.outcome.compute_strata(bin_count))
