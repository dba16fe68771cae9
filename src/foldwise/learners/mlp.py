"""A perceptron with one hidden layer, trained by scikit-learn."""

import numpy as np
from sklearn.neural_network import MLPClassifier

from foldwise.config.settings import Options, Params
from foldwise.core.arrays import Array
from foldwise.learners.base import FittedLearner, Target, TrainingSize, expand_grid
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import LinearPredictor, MLPPredictor

MAX_ITERATIONS = 500


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    penalties = sorted(options.get("penalty", (10.0, 1.0, 0.1)), reverse=True)
    return expand_grid(units=sorted(options.get("units", [16])), penalty=penalties)


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    """Fit without warm starts: the loss is non-convex, and `fit` must find the same minimum."""
    test = fold_data.basis.test
    return np.array(
        [_fit_network(fold_data, target, params).predict(test) for params in param_grid]
    )


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    hidden, output = _fit_network(fold_data, target, params).layers
    hidden = LinearPredictor(fold_data.basis.to_features(hidden.coefficients), hidden.intercepts)
    active_fractions = (hidden.predict(fold_data.train) > 0).mean(axis=0)
    gradients = np.abs((hidden.coefficients * active_fractions) @ output.coefficients).sum(axis=1)
    return FittedLearner(MLPPredictor([hidden, output]), gradients * fold_data.std)


def _fit_network(fold_data: FoldData, target: Target, params: Params) -> MLPPredictor:
    """Fit in the PCA basis; the L2 penalty keeps the optimal weights in the span of the samples."""
    network = MLPClassifier(
        hidden_layer_sizes=[params["units"]],
        alpha=params["penalty"],
        solver="lbfgs",
        max_iter=MAX_ITERATIONS,
        random_state=target.seed,
    )
    network.fit(fold_data.basis.train, target.values, sample_weight=target.sample_weights)
    return MLPPredictor(
        list(map(LinearPredictor, network.coefs_, network.intercepts_, strict=True))
    )
