"""Approximate Shapley values of kernel machines and nearest neighbours.

Both depend on a sample only through its squared distances to stored samples, or its inner products
with them, whose Shapley values are known exactly. The score is linearised in those, which is the
rescale rule of Shrikumar et al. (2017), and costs about as much as a prediction.
"""

import numpy as np

from foldwise.core.arrays import (
    Array,
    compute_squared_distances,
    compute_squared_norms,
    iter_chunks,
    matmul_float64,
)
from foldwise.learners.predictors import KernelPredictor, KNNPredictor

_PATH_NODE_COUNT = 8
_BISECTION_STEPS = 14
_LOGISTIC_SCALE = 0.55
"""The scale of a logistic distribution with unit variance."""


def explain_kernel(predictor: KernelPredictor, x: Array, reference: Array, weights: Array) -> Array:
    """Return the contributions to each row's `predictor.predict(x) @ weights`."""
    params, samples = predictor.kernel_params, predictor.samples
    dual_weights = weights @ predictor.weights.T
    if params["kernel"] == "rbf":
        rate = params["gamma"] / x.shape[1]
        start, end = (rate * _compute_distances(values, samples) for values in (reference, x))
        spans = np.maximum(np.abs(end - start), 1e-12)
        slopes = rate * np.exp(-np.minimum(start, end)) * np.expm1(-spans) / spans
        return _divide_distances(dual_weights * slopes, x, reference, samples)

    slopes = np.full(dual_weights.shape, 1 / x.shape[1])
    if params["kernel"] == "polynomial":
        rate, degree = params["gamma"] / x.shape[1], params["degree"]
        start, end = (rate * matmul_float64(values, samples.T) + 1 for values in (reference, x))
        slopes = rate * sum(start**power * end ** (degree - 1 - power) for power in range(degree))
    return _combine_samples(dual_weights * slopes, samples) * (x - reference)


def explain_neighbours(
    predictor: KNNPredictor, x: Array, reference: Array, weights: Array
) -> Array:
    """Return the contributions to each row's `predictor.predict(x) @ weights`, for Euclidean KNN.

    The vote is a step function, but its mean over coalitions of one size is smooth: their distances
    scatter around the line from the reference's to the sample's. Its gradient is integrated along
    that line (Owen 1972).
    """
    samples, differences = predictor.samples, x - reference
    start, end = _compute_distances(reference, samples), _compute_distances(x, samples)
    scatter = 2 * np.sqrt(np.square(differences) @ samples.var(axis=0, dtype=np.float64))
    targets = weights @ predictor.targets.T
    slopes = np.zeros(end.shape)
    for fraction in (np.arange(_PATH_NODE_COUNT) + 0.5) / _PATH_NODE_COUNT:
        bandwidths = _LOGISTIC_SCALE * np.sqrt(fraction * (1 - fraction)) * scatter[:, None]
        slopes += _compute_vote_gradients(
            predictor, start + fraction * (end - start), np.maximum(bandwidths, 1e-9), targets
        )
    contributions = _divide_distances(slopes / _PATH_NODE_COUNT, x, reference, samples)

    # Smoothing leaves part of the change in the vote unexplained.
    changes = np.vecdot(predictor.predict(x) - predictor.predict(reference), weights)
    magnitudes = np.abs(contributions)
    is_flat = ~magnitudes.any(axis=1)
    magnitudes[is_flat] = np.square(differences[is_flat])
    remainders = (changes - contributions.sum(axis=1)) / np.maximum(magnitudes.sum(axis=1), 1e-300)
    return contributions + remainders[:, None] * magnitudes


def _compute_vote_gradients(
    predictor: KNNPredictor, distances: Array, bandwidths: Array, targets: Array
) -> Array:
    """Return the gradient of the vote in the squared `distances`, given logistic noise in them."""

    def compute_memberships(radii: Array) -> Array:
        return (1 + np.tanh((radii - distances) / (2 * bandwidths))) / 2

    # Find the radius that holds k neighbours on average.
    kth_distances = np.partition(distances, predictor.k - 1, axis=1)[:, predictor.k - 1, None]
    radii, step = kth_distances, 4 * bandwidths
    for _ in range(_BISECTION_STEPS):
        is_small = compute_memberships(radii).sum(axis=1, keepdims=True) < predictor.k
        radii, step = radii + np.where(is_small, step, -step), step / 2
    memberships = compute_memberships(radii)
    densities = memberships * (1 - memberships) / bandwidths

    vote_weights = np.broadcast_to(predictor.weights, distances.shape)
    if predictor.vote_weighting == "distance":
        vote_weights = vote_weights / np.sqrt(np.maximum(distances, 1e-30))
    totals = np.vecdot(memberships, vote_weights)[:, None]
    votes = np.vecdot(memberships * vote_weights, targets)[:, None] / totals
    gains = vote_weights * (targets - votes) / totals
    # A neighbour that leaves is replaced by another from the boundary.
    replacement_gains = np.vecdot(densities, gains) / np.maximum(densities.sum(axis=1), 1e-300)
    return densities * (replacement_gains[:, None] - gains)


def _compute_distances(x: Array, samples: Array) -> Array:
    squared_norms = compute_squared_norms(x), compute_squared_norms(samples)
    return compute_squared_distances(matmul_float64(x, samples.T), *squared_norms)


def _divide_distances(slopes: Array, x: Array, reference: Array, samples: Array) -> Array:
    """Return each feature's part of `slopes` × the change in squared distance to `samples`."""
    contributions = _combine_samples(-2 * slopes, samples)
    contributions += slopes.sum(axis=1, keepdims=True) * (x + reference)
    contributions *= x - reference
    return contributions


def _combine_samples(slopes: Array, samples: Array) -> Array:
    """Return `slopes @ samples` in float64, without a float64 copy of `samples`."""
    result = np.empty((len(slopes), samples.shape[1]))
    for columns in iter_chunks(samples.shape[1], len(samples)):
        result[:, columns] = slopes @ samples[:, columns]
    return result
