"""Fitted predictors, represented by arrays.

`predict` returns float64 scores with one column per class. Binary classification has one column,
for the second class, as has regression.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from foldwise.config.settings import Params
from foldwise.core.arrays import (
    Array,
    compute_inner_products,
    compute_squared_distances,
    compute_squared_norms,
    iter_chunks,
    matmul_float64,
)
from foldwise.core.messages import UserError
from foldwise.core.serializable import Serializable


class Predictor(Serializable, serialized_name="Predictor", is_private=True):
    """A fitted predictor. It is kept out of shared files, unless its class declares otherwise."""

    sample_fields: ClassVar[tuple[str, ...]] = ()
    """The fields with a row per training sample, beginning with the samples' values."""

    def predict(self, x: Array) -> Array:
        """Return raw scores of shape (n_samples, n_score_columns)."""
        raise NotImplementedError


def collapse_binary_scores(scores: Array) -> Array:
    """Return per-class log `scores` unchanged, or as one column of log-odds for two classes."""
    return scores[..., 1:] - scores[..., :1] if scores.shape[-1] == 2 else scores


@dataclass(frozen=True)
class LinearPredictor(Predictor, serialized_name="Linear", is_private=False):
    coefficients: Array
    intercepts: Array

    def predict(self, x: Array) -> Array:
        return matmul_float64(x, self.coefficients) + self.intercepts


@dataclass(frozen=True)
class QuadraticPredictor(
    Predictor, serialized_name="Quadratic", serialized_fields={"residual_variances": "rest"}
):
    """One Gaussian per class: `variances` along `axes`, `residual_variances` elsewhere."""

    means: list[Array]
    axes: list[Array]
    variances: list[Array]
    residual_variances: list[float]
    log_priors: Array

    def predict(self, x: Array) -> Array:
        densities = []
        for mean, axes, variances, residual_variance in zip(
            self.means, self.axes, self.variances, self.residual_variances, strict=True
        ):
            centred = x - mean
            projections = matmul_float64(centred, axes)
            squared_norms = compute_squared_norms(centred)
            densities.append(
                compute_log_density(
                    projections, squared_norms, variances, residual_variance, x.shape[1]
                )
            )
        return collapse_binary_scores(np.stack(densities, axis=1) + self.log_priors)


def compute_log_density(
    projections: Array,
    squared_norms: Array,
    variances: Array,
    residual_variance: float,
    feature_count: int,
) -> Array:
    """Return the Gaussian log density of centred samples, up to a constant."""
    squares = projections**2
    total = squares @ (1 / variances) + np.log(variances).sum()
    residual_dimensions = feature_count - len(variances)
    if residual_dimensions:
        residual_squares = squared_norms - squares.sum(axis=1)
        log_determinant = residual_dimensions * np.log(residual_variance)
        total += residual_squares / residual_variance + log_determinant
    return -total / 2


@dataclass(frozen=True)
class KernelPredictor(
    Predictor, serialized_name="Kernel", serialized_fields={"kernel_params": "kernel"}
):
    samples: Array
    weights: Array
    intercepts: Array
    kernel_params: Params
    sample_fields: ClassVar[tuple[str, ...]] = ("samples", "weights")

    def predict(self, x: Array) -> Array:
        squared_norms = compute_squared_norms(x), compute_squared_norms(self.samples)
        values = compute_kernel(
            matmul_float64(x, self.samples.T), *squared_norms, x.shape[1], self.kernel_params
        )
        return values @ self.weights + self.intercepts


def compute_kernel(
    products: Array,
    left_norms: Array,
    right_norms: Array,
    feature_count: int,
    kernel_params: Params,
) -> Array:
    """Return the kernel matrix from inner `products` and both sides' squared norms.

    Dividing by `feature_count` makes one parameter grid suitable for any number of features.
    """
    if kernel_params["kernel"] == "linear":
        return products / feature_count
    if kernel_params["kernel"] == "polynomial":
        return (products * (kernel_params["gamma"] / feature_count) + 1) ** kernel_params["degree"]
    values = compute_squared_distances(products, left_norms, right_norms)
    values *= -kernel_params["gamma"] / feature_count
    return np.exp(values, out=values)


@dataclass(frozen=True)
class KNNPredictor(
    Predictor,
    serialized_name="Neighbours",
    serialized_fields={"metric": "distance", "vote_weighting": "votes"},
):
    samples: Array
    targets: Array
    weights: Array
    k: int
    metric: str
    vote_weighting: str
    sample_fields: ClassVar[tuple[str, ...]] = ("samples", "targets", "weights")

    def predict(self, x: Array) -> Array:
        return self.predict_each_k(x)[:, -1]

    def predict_each_k(self, x: Array) -> Array:
        """Return scores for 1 to `k` neighbours, of shape (n_samples, k, n_score_columns)."""
        neighbour_indices, neighbour_distances = find_nearest_neighbours(
            compute_distances(x, self.samples, self.metric), self.k
        )
        return compute_votes(
            neighbour_indices, neighbour_distances, self.targets, self.weights, self.vote_weighting
        )


def compute_distances(x: Array, samples: Array, metric: str, use_float32: bool = False) -> Array:
    """Return the distance matrix between the rows of `x` and of `samples`.

    `use_float32` computes Euclidean distances from float32 products, which is faster.
    """
    if metric == "euclidean":
        return compute_euclidean_distances(
            compute_inner_products(x, samples, use_float32),
            compute_squared_norms(x, use_float32),
            compute_squared_norms(samples, use_float32),
        )
    result = np.empty((len(x), len(samples)))
    for chunk in iter_chunks(len(samples), samples.shape[1], 1 << 17):
        for row, values in enumerate(x):
            differences = samples[chunk] - values
            np.abs(differences, out=differences)
            result[row, chunk] = (
                differences.max(axis=1) if metric == "maximum" else differences.sum(axis=1)
            )
    if metric == "braycurtis":
        sums = x.sum(axis=1, dtype=np.float64)[:, None] + samples.sum(axis=1, dtype=np.float64)
        result /= np.where(sums > 0, sums, 1)
    return result


def compute_euclidean_distances(products: Array, left_norms: Array, right_norms: Array) -> Array:
    squares = compute_squared_distances(products, left_norms, right_norms)
    squares[squares < 1e-12 * left_norms[:, None]] = 0  # rounding error between identical samples
    return np.sqrt(squares, out=squares)


def find_nearest_neighbours(distances: Array, k: int) -> tuple[Array, Array]:
    """Return the indices and values of each row's `k` smallest `distances`, in stable order."""
    # Rounding to float32 stops rounding error in a matrix product from breaking ties. Non-negative
    # floats sort like their bit patterns, so distance and column index fit in one int64 key.
    keys = distances.astype(np.float32).view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= np.arange(distances.shape[1])
    keys.partition(k - 1, axis=1)
    neighbour_indices = np.sort(keys[:, :k], axis=1) & 0xFFFFFFFF
    return neighbour_indices, np.take_along_axis(distances, neighbour_indices, axis=1)


def compute_votes(
    neighbour_indices: Array,
    neighbour_distances: Array,
    targets: Array,
    weights: Array,
    vote_weighting: str,
) -> Array:
    """Return the neighbours' weighted mean target, of shape (n_samples, k, n_columns)."""
    vote_weights = weights[neighbour_indices]
    if vote_weighting == "distance":
        vote_weights = vote_weights / np.maximum(neighbour_distances, 1e-30)
    return (
        np.cumsum(vote_weights[..., None] * targets[neighbour_indices], axis=1)
        / np.cumsum(vote_weights, axis=1)[..., None]
    )


@dataclass(frozen=True)
class TreeEnsemble(Predictor, serialized_name="Trees"):
    """A sum of trees with concatenated node arrays. A leaf's children are the leaf itself."""

    roots: Array
    feature: Array
    threshold: Array
    children: Array
    values: Array
    intercepts: Array

    def predict(self, x: Array) -> Array:
        scores = np.empty((len(x), self.values.shape[1]))
        for rows in iter_chunks(len(x), len(self.roots)):
            x_chunk = x[rows]
            nodes = np.tile(self.roots, (len(x_chunk), 1))
            for _ in self.feature:  # the node count bounds the depth
                is_above = (
                    np.take_along_axis(x_chunk, self.feature[nodes], 1) > self.threshold[nodes]
                )
                previous_nodes, nodes = nodes, self.children[nodes, is_above.astype(np.int8)]
                if np.array_equal(nodes, previous_nodes):
                    break
            scores[rows] = self.values[nodes].sum(axis=1)
        return scores + self.intercepts


@dataclass(frozen=True)
class MLPPredictor(Predictor, serialized_name="Layers"):
    """A multilayer perceptron with ReLU hidden layers."""

    layers: list[LinearPredictor]

    def predict(self, x: Array) -> Array:
        for layer in self.layers[:-1]:
            x = np.maximum(layer.predict(x), 0)
        return self.layers[-1].predict(x)


@dataclass
class ExternalPredictor(Predictor, serialized_name="External"):
    """Wraps a third-party estimator, which `inference.persistence` saves in a separate file."""

    library: str
    version: str
    method: str
    estimator: Any = field(default=None, init=False, repr=False)

    def predict(self, x: Array) -> Array:
        if self.estimator is None:
            raise UserError(
                f"This model includes an estimator from {self.library} {self.version}, which is "
                "loaded only on request, since loading it can run code. If you trust its source, "
                "pass --load-estimators (in Python, load_estimators=True); else choose a "
                "built-in model with --model."
            )
        scores = np.asarray(getattr(self.estimator, self.method)(x), np.float64).reshape(len(x), -1)
        if self.method == "predict_proba":
            scores = np.log(np.clip(scores, 1e-6, None))
        return collapse_binary_scores(scores)
