"""Diagnostics of a fit, for the result tables. Feature indices refer to the source table."""

from dataclasses import dataclass, field

from foldwise.config.settings import Params
from foldwise.core.arrays import Array
from foldwise.core.serializable import Serializable
from foldwise.preprocessing.correlation import CorrelatedFeatures
from foldwise.tuning.selection import CVResults


@dataclass(frozen=True)
class PathPoint(
    Serializable,
    serialized_name="PathPoint",
    serialized_fields={"params": "setting", "feature_indices": "features"},
):
    """The nonzero coefficients of a sparse model at one penalty."""

    params: Params
    feature_indices: Array
    """Features with a nonzero coefficient."""
    coefficients: Array


@dataclass(frozen=True)
class PreprocessingRecord(
    Serializable,
    serialized_name="Preprocessed",
    serialized_fields={"feature_counts": "left", "descriptions": "methods"},
):
    feature_counts: dict[str, int]
    """Number of features remaining after each filter."""
    descriptions: list[str]
    """Sentences for the methods text."""


@dataclass(frozen=True)
class FitRecord(
    Serializable,
    serialized_name="FitRecord",
    serialized_fields={
        "preprocessing": "preprocessed",
        "correlated_features": "stand_ins",
        "cv_results": "trials",
        "inner_fold_count": "inner_folds",
    },
):
    preprocessing: dict[str, PreprocessingRecord]
    """By search space."""
    correlated_features: dict[str, CorrelatedFeatures]
    """By table, the pairs from the correlation filter; by signature, its markers' proxies."""
    cv_results: dict[str, CVResults]
    paths: dict[str, list[PathPoint]]
    """`cv_results` and `paths` are keyed by base learner."""
    inner_fold_count: int
    warnings: list[str] = field(default_factory=list)
