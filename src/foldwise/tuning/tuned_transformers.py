"""Transformers tuned jointly with a learner: feature selection, PCA and basis expansions.

`TransformerParams` gives the output size of each, such as `{"features": 30, "components": 5}`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, islice
from math import comb
from typing import ClassVar, Protocol

import numpy as np

from foldwise.config.settings import MAX_POLYNOMIAL_TERMS, PreprocessingSettings, SelectionSettings
from foldwise.core import column_statistics
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.learners import get_learner
from foldwise.learners.base import Target, compute_r_squared
from foldwise.learners.fold_data import FoldData
from foldwise.learners.solvers.nystroem import get_nystroem_params
from foldwise.preprocessing import scaling
from foldwise.preprocessing.base import ColumnSelector, FittedTransformer
from foldwise.preprocessing.feature_extraction import LinearProjection, PolynomialFeatures
from foldwise.preprocessing.splines import SplineBasis

_FORWARD_PENALTY = 1.0
"""In units of feature variance; strong enough to admit a second marker of the same pathway."""
type TransformerParams = dict[str, int]


@dataclass(frozen=True)
class TransformedFold:
    """A fold's data after the tuned `transformers`, fitted with one `TransformerParams`."""

    fold_data: FoldData
    transformers: list[FittedTransformer] = field(default_factory=list)

    def apply_transformer(self, transformer: FittedTransformer) -> TransformedFold:
        train, test = (
            transformer.transform(x.copy()) for x in (self.fold_data.train, self.fold_data.test)
        )
        return TransformedFold(FoldData(train, test), [*self.transformers, transformer])


class TunedTransformer(Protocol):
    param_name: ClassVar[str | None]
    """The key of its size in `TransformerParams`, or None if it has no tuned parameter."""

    def get_output_sizes(self, sample_count: int, feature_count: int) -> list[int]:
        """Return increasing candidate output sizes, capped by the data's dimensions."""

    def fit(
        self, transformed: TransformedFold, target: Target, sizes: Sequence[int]
    ) -> Iterator[TransformedFold]:
        """Yield a `TransformedFold` for each of `sizes`, fitted on the training samples."""

    def describe_method(self) -> str:
        """Return a sentence for the methods text."""


def build_tuned_transformers(
    select: SelectionSettings | None, config: PreprocessingSettings
) -> tuple[TunedTransformer, ...]:
    transformers: list[TunedTransformer] = []
    if select:
        transformers.append(FeatureSelector(select.method, select.k))
    if config.pca:
        transformers.append(PCATransformer(config.pca))
    if config.polynomial:
        transformers.append(PolynomialExpander(config.polynomial))
    return tuple(transformers)


def build_transformer_grid(
    transformers: Sequence[TunedTransformer], sample_count: int, feature_count: int
) -> list[tuple[TransformerParams, int]]:
    """Return each combination of sizes, smallest first, with its number of output columns."""
    grid: list[tuple[TransformerParams, int]] = [({}, feature_count)]
    for transformer in transformers:
        grid = [
            (params | {transformer.param_name: size} if transformer.param_name else params, size)
            for params, column_count in grid
            for size in transformer.get_output_sizes(sample_count, column_count)
        ]
    return grid


def iter_transformed_folds(
    transformed: TransformedFold,
    target: Target,
    transformers: Sequence[TunedTransformer],
    param_grid: list[TransformerParams],
) -> Iterator[tuple[TransformerParams, TransformedFold]]:
    """Yield each of `param_grid` with its data. A transformer is fitted once per distinct size."""
    if not transformers:
        yield from ((params, transformed) for params in param_grid)
        return
    transformer, by_size = transformers[0], dict[int, list[TransformerParams]]()
    for params in param_grid:
        size = params[transformer.param_name] if transformer.param_name else 0
        by_size.setdefault(size, []).append(params)
    for size_grid, fitted in zip(
        by_size.values(), transformer.fit(transformed, target, list(by_size)), strict=True
    ):
        yield from iter_transformed_folds(fitted, target, transformers[1:], size_grid)


@dataclass(frozen=True)
class FeatureSelector:
    method: str
    sizes: list[int]
    param_name: ClassVar[str | None] = "features"

    def get_output_sizes(self, sample_count: int, feature_count: int) -> list[int]:
        return sorted({min(size, feature_count) for size in self.sizes})

    def fit(
        self, transformed: TransformedFold, target: Target, sizes: Sequence[int]
    ) -> Iterator[TransformedFold]:
        fold_data = transformed.fold_data
        if self.method == "rfe":
            ranking = _rank_by_rfe(fold_data, target, self.sizes)
        elif self.method == "forward":
            ranking = _select_forward(fold_data, target, min(max(sizes), fold_data.feature_count))
        else:
            ranking = np.argsort(-compute_r_squared(fold_data, target), kind="stable")
        for size in sizes:
            transformer = ColumnSelector(np.sort(ranking[:size]), fold_data.feature_count)
            train, test = (
                x.take(transformer.column_indices, axis=1)
                for x in (fold_data.train, fold_data.test)
            )
            yield TransformedFold(FoldData(train, test), [*transformed.transformers, transformer])

    def describe_method(self) -> str:
        description = "their F statistic"
        if self.method == "rfe":
            description = "SVM recursive feature elimination (Guyon et al. 2002)"
        elif self.method == "forward":
            description = "forward selection under a ridge penalty"
        sizes = _format_sizes(self.sizes)
        return f"Features were selected by {description}, their number tuned over {sizes}."


def _select_forward(fold_data: FoldData, target: Target, size: int) -> Array:
    """Return `size` column indices by forward selection under a ridge penalty.

    Each iteration computes one column of the covariance matrix and of its Cholesky factor.
    """
    x, n = fold_data.train, len(fold_data.train)
    covariances = (target.outcome.contrasts.T.astype(np.float32) @ x).astype(np.float64)
    variances = fold_data.std**2 + _FORWARD_PENALTY
    selected: list[int] = []
    factors = np.zeros((size, fold_data.feature_count))
    for iteration in range(size):
        gains = (covariances**2).sum(axis=0) / variances
        gains[selected] = -1
        selected.append(best := int(gains.argmax()))
        column = x[:, best] @ x / n - factors[:, best] @ factors
        factors[iteration] = column / np.sqrt(variances[best])
        covariances -= np.outer(covariances[:, best], column / variances[best])
        variances = variances - factors[iteration] ** 2
    return np.array(selected)


def _rank_by_rfe(fold_data: FoldData, target: Target, sizes: list[int]) -> Array:
    """Return column indices, best first, by SVM recursive feature elimination (Guyon et al. 2002).

    Each iteration drops half of the features while many remain and a tenth afterwards, and stops at
    each of `sizes`.
    """
    ranking, remaining_count = np.arange(fold_data.feature_count), fold_data.feature_count
    while remaining_count > min(sizes):
        subset = FoldData(
            fold_data.train.take(ranking[:remaining_count], axis=1),
            fold_data.test[:0, :remaining_count],
        )
        # The kernel is divided by the feature count, so this equals the conventional C = 1.
        params = {"kernel": "linear", "C": float(remaining_count), "epsilon": 0.1}
        params |= get_nystroem_params(len(subset.train))
        weights = get_learner("svm").fit(subset, target, params).feature_importances
        ranking[:remaining_count] = ranking[np.argsort(-weights, kind="stable")]
        if remaining_count > 4 * max(sizes):
            next_count = remaining_count // 2
        else:
            next_count = min(remaining_count - 1, int(0.9 * remaining_count))
        remaining_count = max(next_count, *(size for size in sizes if size < remaining_count))
    return ranking


@dataclass(frozen=True)
class PCATransformer:
    """Principal components, scaled by one common factor to a mean variance of 1."""

    sizes: list[int]
    param_name: ClassVar[str | None] = "components"

    def get_output_sizes(self, sample_count: int, feature_count: int) -> list[int]:
        return sorted({min(size, max(sample_count - 1, 1), feature_count) for size in self.sizes})

    def fit(
        self, transformed: TransformedFold, target: Target, sizes: Sequence[int]
    ) -> Iterator[TransformedFold]:
        basis = transformed.fold_data.compute_basis(max(sizes))
        for size in sizes:
            scale = np.sqrt(basis.variances[:size].mean())
            train = (basis.train[:, :size] / scale).astype(np.float32)
            test = (basis.test[:, :size] / scale).astype(np.float32)
            yield TransformedFold(
                FoldData(train, test),
                [*transformed.transformers, LinearProjection(basis.compute_axes(size) / scale)],
            )

    def describe_method(self) -> str:
        return (
            f"They were replaced by principal components, tuned over {_format_sizes(self.sizes)}."
        )


@dataclass(frozen=True)
class PolynomialExpander:
    """Adds all products of columns up to `degree`."""

    degree: int
    param_name: ClassVar[str | None] = None

    def get_output_sizes(self, sample_count: int, feature_count: int) -> list[int]:
        return [self._count_terms(feature_count)]

    def _count_terms(self, feature_count: int) -> int:
        term_count = comb(feature_count + self.degree, self.degree) - 1
        if term_count > MAX_POLYNOMIAL_TERMS:
            raise UserError(
                f"preprocess.polynomial: degree {self.degree} on {feature_count:,} features gives "
                f"{term_count:,} terms, past the limit of {MAX_POLYNOMIAL_TERMS:,}. Reduce them "
                "first with `select` or `pca`."
            )
        return term_count

    def fit(
        self, transformed: TransformedFold, target: Target, sizes: Sequence[int]
    ) -> Iterator[TransformedFold]:
        column_count = transformed.fold_data.feature_count
        all_terms = combinations_with_replacement(range(column_count + 1), self.degree)
        # omits the last term, the constant
        factors = np.array(list(islice(all_terms, self._count_terms(column_count))))
        transformed = transformed.apply_transformer(PolynomialFeatures(factors, column_count))
        yield transformed.apply_transformer(
            scaling.build_scaler(*column_statistics.compute_moments(transformed.fold_data.train))
        )

    def describe_method(self) -> str:
        return f"All products up to degree {self.degree} were added."


def _format_sizes(sizes: list[int]) -> str:
    *leading, last = map(str, sizes)
    return f"{', '.join(leading)} and {last}" if leading else last


@dataclass(frozen=True)
class SplineExpander:
    """Adds a linear spline of each continuous column, with no knots or with three."""

    param_name: ClassVar[str | None] = "knots"

    def get_output_sizes(self, sample_count: int, feature_count: int) -> list[int]:
        return [0, 3]

    def fit(
        self, transformed: TransformedFold, target: Target, sizes: Sequence[int]
    ) -> Iterator[TransformedFold]:
        for knot_count in sizes:
            if knot_count:
                spline = SplineBasis.from_columns(transformed.fold_data.train, knot_count)
                yield transformed.apply_transformer(spline)
            else:
                yield transformed

    def describe_method(self) -> str:
        return "Whether each numeric covariate also entered as a linear spline was tuned."
