"""The learner protocol, its input and output types, and helpers for linear learners."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np

from foldwise.config.decision import ClassWeights
from foldwise.config.settings import Options, Params
from foldwise.core.arrays import Array, matmul
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.class_weights import compute_sample_weights
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import LinearPredictor, Predictor
from foldwise.preprocessing.base import FittedTransformer


class ConvergenceWarning(UserWarning):
    """A solver did not reach its tolerance. Fitting continues, and the report lists this."""


@dataclass(frozen=True)
class Target:
    """The training outcome, with the class weights and the seed for a learner."""

    outcome: Outcome
    class_weights: ClassWeights = None
    seed: int = 0

    def take(self, row_indices: Array) -> Target:
        return replace(self, outcome=self.outcome.take(row_indices))

    def apply_coding(self, coding: str) -> Target:
        """Return this target with the outcome in `coding`."""
        outcome = self.outcome.encodings[coding]
        return self if outcome is self.outcome else replace(self, outcome=outcome)

    @cached_property
    def sample_weights(self) -> Array:
        """Sample weights with a mean of 1. `balanced` uses these samples' class counts."""
        return compute_sample_weights(self.outcome, self.class_weights)

    @property
    def task(self) -> str:
        return self.outcome.task.name

    @property
    def values(self) -> Array:
        return self.outcome.values

    @property
    def score_targets(self) -> Array:
        """One column per class, or a single column for binary and regression tasks."""
        return self.outcome.target_matrix

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.sample_weights) > 0)

    @property
    def class_count(self) -> int:
        return len(self.outcome.classes)

    @property
    def indicators(self) -> Array:
        """One-hot class indicators, of shape (n_samples, n_classes)."""
        return self.outcome.encoded_targets

    @property
    def priors(self) -> Array:
        return np.bincount(self.values, self.sample_weights) / len(self.values)


@dataclass(frozen=True)
class TrainingSize:
    """Dimensions of the smallest training set on which a parameter grid will be fitted."""

    sample_count: int
    feature_count: int
    task: str
    class_count: int
    min_class_count: int
    """Number of samples in the smallest class."""


@dataclass(frozen=True)
class FittedLearner:
    predictor: Predictor
    feature_importances: Array
    """Non-negative importance of each column of the training matrix."""
    transformers: list[FittedTransformer] = field(default_factory=list)
    """Applied before the predictor."""


class Learner(Protocol):
    """The functions of a learner module.

    A learner that approximates on large data also defines `describe_approximation(params,
    sample_count)`.
    """

    def build_param_grid(self, options: Options, size: TrainingSize) -> list[Params]:
        """Return the candidate parameters, simplest first; ties go to the earliest."""

    def predict_grid(self, fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
        """Return scores for `fold_data.test`, of shape (n_candidates, n_samples, n_columns)."""

    def fit(self, fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
        """Fit one candidate. Its predictor must reproduce the scores of `predict_grid`."""


def expand_grid(**values: Any) -> list[Params]:
    """Return the Cartesian product of `values` as dictionaries; the last key varies fastest."""
    return [
        dict(zip(values, combination, strict=True)) for combination in product(*values.values())
    ]


def group_params(
    param_grid: list[Params], *varying_keys: str
) -> Iterator[tuple[Params, list[int]]]:
    """Yield the common parameters and indices of candidates differing only in `varying_keys`."""
    groups: dict[str, tuple[Params, list[int]]] = {}
    for index, params in enumerate(param_grid):
        common_params = {key: value for key, value in params.items() if key not in varying_keys}
        groups.setdefault(repr(common_params), (common_params, []))[1].append(index)
    return iter(groups.values())


def allocate_scores(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    return np.empty((len(param_grid), len(fold_data.test), target.score_targets.shape[1]))


def build_linear_model(
    fold_data: FoldData, coefficients: Array, intercepts: Array
) -> FittedLearner:
    """Return a linear model whose feature importances are |coefficient| × standard deviation."""
    importances = np.abs(coefficients).sum(axis=1) * fold_data.std
    return FittedLearner(LinearPredictor(coefficients, intercepts), importances)


def predict_linear_solutions(
    fold_data: FoldData, solutions: Iterable[tuple[Array, Array]]
) -> Array:
    """Return test scores for each (coefficients, intercepts) in `solutions`.

    Coefficients refer to the principal axes, or to the features if `fold_data.has_many_samples`.
    """
    if fold_data.has_many_samples:
        return np.array(
            [
                matmul(fold_data.test, coefficients) + intercepts
                for coefficients, intercepts in solutions
            ]
        )
    return np.array(
        [fold_data.basis.test @ coefficients + intercepts for coefficients, intercepts in solutions]
    )


def build_model_from_solution(
    fold_data: FoldData, coefficients: Array, intercepts: Array
) -> FittedLearner:
    """Return the linear model of one solution, as accepted by `predict_linear_solutions`."""
    if not fold_data.has_many_samples:
        coefficients = fold_data.basis.to_features(coefficients)
    return build_linear_model(fold_data, coefficients, intercepts)


def compute_r_squared(fold_data: FoldData, target: Target) -> Array:
    """Return the fraction of each feature's variance explained by `target`, which ranks like F."""
    projections = target.outcome.contrasts.T.astype(np.float32) @ fold_data.train
    explained = np.square(projections, dtype=np.float64).sum(axis=0)
    return np.minimum(explained / np.maximum(len(fold_data.train) * fold_data.std**2, 1e-300), 1)
