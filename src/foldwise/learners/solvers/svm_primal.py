"""The primal SVM for large training sets: a linear model of the features or of Nyström features.

Minimises the squared hinge or squared ε-insensitive loss, as LIBLINEAR does.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.config.settings import Params
from foldwise.config.tasks import CLASSIFICATION
from foldwise.core.arrays import Array, iter_chunks, sample_row_indices
from foldwise.learners.base import Target
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import compute_kernel
from foldwise.learners.solvers.losses import MarginLoss
from foldwise.learners.solvers.newton_cg import FeatureDesignMatrix, solve_ridge_path
from foldwise.learners.solvers.nystroem import add_jitter


def solve_primal(
    fold_data: FoldData, target: Target, params: Params, costs: list[float]
) -> Iterator[tuple[Array, Array]]:
    """Yield (weights, intercepts) of a linear SVM on `fold_data.train` for increasing `costs`."""
    sample_weights = target.sample_weights[:, None] / len(fold_data.train)
    mean = 0.0
    target_std = 1.0
    if target.task == CLASSIFICATION:
        targets = 2 * target.score_targets - 1
        low, high = np.where(targets > 0, 1, -np.inf), np.where(targets > 0, np.inf, -1)
    else:
        mean, target_std = target.values.mean(), target.values.std() or 1.0
        targets = (target.score_targets - mean) / target_std
        low, high = targets - params["epsilon"], targets + params["epsilon"]
    penalties = [1 / (2 * cost * len(fold_data.train)) for cost in costs]
    loss = MarginLoss(targets, sample_weights, low, high)
    for weights, intercepts in solve_ridge_path(FeatureDesignMatrix(fold_data), loss, penalties):
        yield weights * target_std, intercepts * target_std + mean


@dataclass(frozen=True)
class NystroemFeatures:
    landmarks: Array
    fold_data: FoldData
    """Features whose inner products approximate the kernel."""
    centre: Array
    normalisation: Array

    def to_landmark_weights(self, weights: Array, intercepts: Array) -> tuple[Array, Array]:
        """Convert a linear model of these features to weights of the landmarks' kernel values."""
        weights = self.normalisation @ weights
        return weights, intercepts - self.centre @ weights


def compute_nystroem_features(fold_data: FoldData, params: Params) -> NystroemFeatures:
    from scipy.linalg import solve_triangular  # deferred: small fits do not need scipy

    landmark_indices = sample_row_indices(len(fold_data.train), params["landmarks"])
    landmarks = fold_data.train[landmark_indices]
    landmark_norms = fold_data.train_squared_norms[landmark_indices]
    key = ("products", len(landmark_indices))
    if key not in fold_data.cache:
        fold_data.cache[key] = fold_data.train @ landmarks.T, fold_data.test @ landmarks.T
    train, test = fold_data.cache[key]

    def compute_values(products: Array, squared_norms: Array) -> Array:
        products = products.astype(np.float64)
        return compute_kernel(
            products, squared_norms, landmark_norms, fold_data.feature_count, params
        )

    landmark_kernel = add_jitter(compute_values(train[landmark_indices], landmark_norms))
    normalisation = solve_triangular(
        np.linalg.cholesky(landmark_kernel).T, np.eye(len(landmark_kernel))
    )
    approximate_centre = landmark_kernel.mean(axis=0)
    normalisation_float32 = normalisation.astype(np.float32)

    def compute_features(products: Array, squared_norms: Array) -> Array:
        result = np.empty((len(products), normalisation_float32.shape[1]), np.float32)
        for chunk in iter_chunks(*products.shape):
            centred = compute_values(products[chunk], squared_norms[chunk]) - approximate_centre
            result[chunk] = centred.astype(np.float32) @ normalisation_float32
        return result

    train = compute_features(train, fold_data.train_squared_norms)
    test = compute_features(test, fold_data.test_squared_norms)
    residual_mean = train.mean(axis=0, dtype=np.float64)
    train -= residual_mean
    test -= residual_mean
    centre = approximate_centre + landmark_kernel @ (normalisation @ residual_mean)
    return NystroemFeatures(landmarks, FoldData(train, test), centre, normalisation)
