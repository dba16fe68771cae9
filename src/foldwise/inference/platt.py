"""Platt scaling for any number of classes and inputs, vectorised over a parameter grid."""

import numpy as np

from foldwise.core.arrays import Array, log_softmax

MIN_SLOPE = 0.01
"""A negative slope, which noise produces half of the time, would reverse a model's ranking."""
MIN_STD = 1e-6


def fit_platt_scaling(scores: Array, class_indices: Array) -> tuple[Array, Array]:
    """Return slopes (grid, inputs) and offsets (grid, classes) that convert `scores` to logits.

    `scores` has shape (grid, inputs, samples, classes). Targets are smoothed as in Platt (1999), so
    that slopes stay finite when the classes are separable.
    """
    # numpy is fastest with the long axis last
    scores = np.ascontiguousarray(scores.swapaxes(2, 3))
    grid_size, input_count, class_count, sample_count = scores.shape
    scores = scores - scores.mean(axis=2, keepdims=True)
    means = scores.mean(axis=3)
    scores -= means[..., None]
    stds = np.sqrt((scores**2).mean(axis=(2, 3)))
    scores /= np.where(stds > MIN_STD, stds, np.inf)[..., None, None]
    stds = np.where(stds > MIN_STD, stds, 1)
    lower_bounds = np.hstack(
        [MIN_SLOPE * np.minimum(stds, 1), np.full((grid_size, class_count), -np.inf)]
    )

    one_hot = np.eye(class_count)[class_indices].T
    smoothing = 1 / (one_hot.sum(axis=1)[class_indices] + 2)
    targets = one_hot * (1 - smoothing) + (1 - one_hot) * smoothing / (class_count - 1)

    def compute_loss(theta: Array, scores: Array) -> tuple[Array, Array]:
        logits = (
            np.einsum("gm,gmkn->gkn", theta[:, :input_count], scores) + theta[:, input_count:, None]
        )
        log_probabilities = log_softmax(logits, axis=1)
        return -np.einsum("gkn,kn->g", log_probabilities, targets) / sample_count, np.exp(
            log_probabilities
        )

    theta = np.hstack(
        [lower_bounds[:, :input_count], np.tile(np.log(targets.mean(axis=1)), (grid_size, 1))]
    )
    active = np.arange(grid_size)
    loss, probabilities = compute_loss(theta, scores)
    for _ in range(50):
        step, decrement = _compute_newton_step(
            scores, probabilities, targets, theta[active] <= lower_bounds[active]
        )
        is_active = decrement > 1e-10
        if not is_active.any():
            break
        active = active[is_active]
        scores = scores[is_active]
        step = step[is_active]
        loss = loss[is_active]
        for _ in range(30):
            trial = np.maximum(theta[active] + step, lower_bounds[active])
            trial_loss, probabilities = compute_loss(trial, scores)
            is_worse = trial_loss > loss + 1e-12
            if not is_worse.any():
                break
            step[is_worse] /= 2
        theta[active], loss = trial, trial_loss
    slopes = theta[:, :input_count] / stds
    offsets = theta[:, input_count:] - np.einsum("gm,gmk->gk", slopes, means)
    return slopes, offsets - offsets.mean(axis=1, keepdims=True)


def _compute_newton_step(
    scores: Array, probabilities: Array, targets: Array, is_at_bound: Array
) -> tuple[Array, Array]:
    """Return the Newton step for slopes and offsets, and the squared Newton decrement."""
    grid_size, input_count, class_count, sample_count = scores.shape
    residuals = probabilities - targets
    gradient = (
        np.hstack([np.einsum("gmkn,gkn->gm", scores, residuals), residuals.sum(axis=2)])
        / sample_count
    )
    deviations = scores - np.einsum("gmkn,gkn->gmn", scores, probabilities)[:, :, None]
    weighted = deviations * probabilities[:, None]
    hessian = np.empty((grid_size, input_count + class_count, input_count + class_count))
    hessian[:, :input_count, :input_count] = np.einsum("gmkn,glkn->gml", weighted, deviations)
    cross_terms = weighted.sum(axis=3)
    hessian[:, :input_count, input_count:] = cross_terms
    hessian[:, input_count:, :input_count] = cross_terms.swapaxes(1, 2)
    hessian[:, input_count:, input_count:] = probabilities.sum(axis=2)[..., None] * np.eye(
        class_count
    ) - probabilities @ probabilities.swapaxes(1, 2)
    is_free = ~(is_at_bound & (gradient > 0))
    hessian = np.where(is_free[:, None] & is_free[..., None], hessian / sample_count, 0)
    hessian += 1e-9 * np.eye(input_count + class_count)
    step = np.linalg.solve(hessian, -np.where(is_free, gradient, 0)[..., None])[..., 0]
    return step, -(step * gradient).sum(axis=1)
