"""The per-sample inputs of comparators and subgroups. No fit job receives them."""

from dataclasses import dataclass, field

from foldwise.core.arrays import Array
from foldwise.core.column_schema import ColumnSchema
from foldwise.core.serializable import Serializable
from foldwise.data.samples import Assay


@dataclass(frozen=True)
class Factor(Serializable, serialized_name="Factor"):
    """A categorical column with ordered levels."""

    levels: list[str]
    codes: Array
    """Each sample's index in `levels`, or -1 if its value is missing."""


@dataclass(frozen=True)
class EvaluationColumns(Serializable, serialized_name="EvaluationColumns"):
    """The columns of a study or of a cohort. What its sheet or table lacks has no entry."""

    scores: dict[str, Array] = field(default_factory=dict)
    """By fixed comparator, each sample's score, or NaN. Higher means more risk."""
    covariates: dict[str, Assay] = field(default_factory=dict)
    """By fitted comparator, its covariates as canonical text."""
    absence_reasons: dict[str, str] = field(default_factory=dict)
    """By each other comparator, a clause on what is lacking."""
    subgroups: dict[str, Factor] = field(default_factory=dict)
    schemas: list[ColumnSchema] = field(default_factory=list)
    """Of the study's `covariates`, against which a cohort's are validated."""
    feature_ids: dict[str, list[str]] = field(default_factory=dict)
    """By comparator, the study's id of each weighted feature, or else its name in the file."""
