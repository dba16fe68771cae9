"""The contributions to one base learner's score, by the method that suits its predictor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Self

import numpy as np

from foldwise.core.arrays import Array, expand_binary_scores, matmul_float64
from foldwise.inference.components import BaseLearner, FittedPipeline
from foldwise.inference.explanation.distances import explain_kernel, explain_neighbours
from foldwise.inference.explanation.shapley import enumerate_shapley_values, sample_shapley_values
from foldwise.inference.explanation.trees import explain_trees
from foldwise.inference.postprocessing import Calibrator
from foldwise.learners.predictors import (
    KernelPredictor,
    KNNPredictor,
    LinearPredictor,
    MLPPredictor,
    Predictor,
    QuadraticPredictor,
    TreeEnsemble,
)
from foldwise.preprocessing.base import ColumnSelector, FittedTransformer, apply_transformers
from foldwise.preprocessing.feature_extraction import LinearProjection
from foldwise.preprocessing.scaling import Scaler

ENUMERATION_BUDGET = 1 << 20
"""Shapley values are enumerated if coalitions × stored samples is at most this."""
MAX_SAMPLED_FEATURES = 1000
_MIN_COALITION_COST = 256
"""The least that a coalition counts for, which limits enumeration to 12 features."""


@dataclass(frozen=True)
class LearnerExplainer:
    """Explains one base learner, given the output of its pipeline."""

    learner: BaseLearner
    """Without its leading column selectors."""
    column_indices: Array
    """The pipeline's output columns that those select."""
    reference: Array
    """The training means of these columns, of shape (1, columns)."""

    @classmethod
    def from_learner(cls, learner: BaseLearner, pipeline: FittedPipeline) -> Self:
        selectors = list(
            takewhile(lambda item: isinstance(item, ColumnSelector), learner.transformers)
        )
        [indices] = apply_transformers(selectors, np.arange(len(pipeline.output_indices))[None])
        reference = np.zeros((1, len(indices)), np.float32)
        if not any(isinstance(transformer, Scaler) for transformer in pipeline.transformers):
            assert isinstance(learner.predictor, KNNPredictor), "only proportions are not centred"
            reference[:] = learner.predictor.samples.mean(axis=0, dtype=np.float64)
        remaining_transformers = learner.transformers[len(selectors) :]
        return cls(replace(learner, transformers=remaining_transformers), indices, reference)

    @property
    def reference_scores(self) -> Array:
        """The calibrated scores of the reference, of shape (1, score columns)."""
        return self.learner.predict(self.reference)

    def needs_sampling(self, enumeration_budget: int) -> bool:
        """Return True if only permutation sampling applies, which is slow."""
        has_method = _find_method(self.learner.predictor) is not None
        return not has_method and not self._can_enumerate(enumeration_budget)

    def _can_enumerate(self, enumeration_budget: int) -> bool:
        predictor = self.learner.predictor
        stored_count = 0
        if isinstance(predictor, KernelPredictor | KNNPredictor):
            stored_count = len(predictor.samples)
        coalition_count = enumeration_budget // max(stored_count, _MIN_COALITION_COST)
        return len(self.column_indices) < coalition_count.bit_length()

    def explain(self, x: Array, contrasts: Array, enumeration_budget: int) -> Array:
        """Return the contributions of `column_indices` to each row's scores × its contrast."""
        if len(self.column_indices) < x.shape[1]:
            x = x.take(self.column_indices, axis=1)
        learner, reference = self.learner, self.reference
        is_linear = isinstance(learner.predictor, LinearPredictor)
        if not is_linear and self._can_enumerate(enumeration_budget):
            return enumerate_shapley_values(learner.predict, x, reference, contrasts)
        explain_predictor = _find_method(learner.predictor)
        if explain_predictor is None:
            return sample_shapley_values(learner.predict, x, reference, contrasts)

        # The reference keeps its precision, so that it is rounded as in `reference_scores`.
        stages = [np.concatenate([reference, x])]
        for transformer in learner.transformers:
            reference, x = transformer.transform(reference.copy()), transformer.transform(x.copy())
            stages.append(np.concatenate([reference, x]))
        weights = _linearise_calibrator(learner, stages[-1], contrasts)
        inputs = stages[-1].astype(np.float64, copy=False)
        contributions = explain_predictor(learner.predictor, inputs[1:], inputs[:1], weights)
        return _backpropagate(learner.transformers, stages, contributions)


def _linearise_calibrator(learner: BaseLearner, inputs: Array, contrasts: Array) -> Array:
    """Return weights of the raw scores under which they change as the contrasts of scores do.

    `inputs` are the predictor's, with the reference in the first row.
    """
    calibrator = learner.calibrator
    if calibrator.scale == "share":
        return _linearise_log_votes(calibrator, learner.predictor.predict(inputs), contrasts)
    # The other calibrators are linear but for a constant per sample, which a contrast cancels.
    origin = np.zeros_like(learner.predictor.predict(inputs[:1]))
    return contrasts @ (calibrator.apply(np.eye(origin.shape[1])) - calibrator.apply(origin)).T


def _linearise_log_votes(calibrator: Calibrator, votes: Array, contrasts: Array) -> Array:
    """Return the secant slopes from the reference's `votes`, in the first row, to each other's."""
    scores = calibrator.apply(votes)
    changes = scores[1:] - scores[:1]
    if votes.shape[1] == 1:
        return _divide(np.vecdot(changes, contrasts)[:, None], votes[1:] - votes[:1])
    log_votes = np.log(np.clip(votes, 1e-6, None))
    return contrasts * _divide(log_votes[1:] - log_votes[:1], votes[1:] - votes[:1])


def _backpropagate(
    transformers: Sequence[FittedTransformer], stages: Sequence[Array], contributions: Array
) -> Array:
    """Return the contributions of the first stage's columns, given those of the last stage's."""
    for index, transformer in reversed(list(enumerate(transformers))):
        if isinstance(transformer, LinearProjection):
            inputs = stages[index].astype(np.float64)
            differences = inputs[1:] - inputs[:1]
            slopes = _divide(contributions, matmul_float64(differences, transformer.axes))
            contributions = differences * (slopes @ transformer.axes.T)
        else:  # a column's contribution goes to the inputs that it is a function of
            contributions = np.array(
                [transformer.backpropagate_importances(row) for row in contributions]
            )
    return contributions


def _divide(numerators: Array, denominators: Array) -> Array:
    """Return the quotients, and 0 where a denominator is 0."""
    return numerators / np.where(denominators == 0, np.inf, denominators)


def _explain_linear(
    predictor: LinearPredictor, x: Array, reference: Array, weights: Array
) -> Array:
    return (weights @ predictor.coefficients.T) * (x - reference)


def _explain_quadratic(
    predictor: QuadraticPredictor, x: Array, reference: Array, weights: Array
) -> Array:
    """Use the gradient at the midpoint, which gives a quadratic's Shapley values exactly."""
    class_weights = weights if weights.shape[1] > 1 else 2 * expand_binary_scores(weights)
    gradients = np.zeros(x.shape)
    for k, (mean, axes) in enumerate(zip(predictor.means, predictor.axes, strict=True)):
        centred = (x + reference) / 2 - mean
        residual_precision = 0.0
        if axes.shape[1] < x.shape[1]:
            residual_precision = 1 / predictor.residual_variances[k]
        scaled = (centred @ axes) * (1 / predictor.variances[k] - residual_precision)
        gradients -= class_weights[:, k, None] * (scaled @ axes.T + residual_precision * centred)
    return gradients * (x - reference)


def _explain_perceptron(
    predictor: MLPPredictor, x: Array, reference: Array, weights: Array
) -> Array:
    """Replace each ReLU by its secant between the reference and the sample."""
    activations, secants = np.concatenate([reference, x]), []
    for layer in predictor.layers[:-1]:
        sums = layer.predict(activations)
        activations = np.maximum(sums, 0)
        secants.append(_divide(activations[1:] - activations[:1], sums[1:] - sums[:1]))
    slopes = weights @ predictor.layers[-1].coefficients.T
    for layer, secant in zip(predictor.layers[-2::-1], secants[::-1], strict=True):
        slopes = (slopes * secant) @ layer.coefficients.T
    return slopes * (x - reference)


type _Method = Callable[[Any, Array, Array, Array], Array]
"""Maps a predictor, `x`, the reference and each row's weights of raw scores to contributions."""

_METHODS: dict[type[Predictor], _Method] = {
    LinearPredictor: _explain_linear,
    QuadraticPredictor: _explain_quadratic,
    MLPPredictor: _explain_perceptron,
    KernelPredictor: explain_kernel,
    KNNPredictor: explain_neighbours,
    TreeEnsemble: explain_trees,
}


def _find_method(predictor: Predictor) -> _Method | None:
    if isinstance(predictor, KNNPredictor) and predictor.metric != "euclidean":
        return None
    return _METHODS.get(type(predictor))
