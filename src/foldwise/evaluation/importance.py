"""Feature importance of the fold models, accumulated over folds."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.serializable import Serializable
from foldwise.data.samples import Samples
from foldwise.inference.components import BaseLearner
from foldwise.inference.model import Model
from foldwise.learners.predictors import LinearPredictor, TreeEnsemble
from foldwise.preprocessing.base import ColumnSelector

TOP_FEATURE_COUNT = 20
IMPORTANCE_MEASURES = ("importance", "kept", "selected", "top", "coefficient")


@dataclass(frozen=True)
class ImportanceAccumulator(
    Serializable, serialized_name="Tally", serialized_fields={"fold_count": "folds"}
):
    """Sums over folds by model, of shape (measures, features). Covariates come last."""

    fold_count: int
    sums: dict[str, Array]

    def __add__(self, other: ImportanceAccumulator) -> ImportanceAccumulator:
        sums = {name: self.sums.get(name, 0) + values for name, values in other.sums.items()}
        return ImportanceAccumulator(self.fold_count + other.fold_count, sums)

    def find_top_features(self, model: str, count: int) -> Array:
        """Return the indices of up to `count` features that `model` used, most important first."""
        importances = self.sums[model][IMPORTANCE_MEASURES.index("importance")]
        return np.argsort(-importances, kind="stable")[: min(count, np.count_nonzero(importances))]

    def find_kept_features(self, model: str) -> Array:
        """Return a mask of the features that passed the filters of `model` in some fold."""
        return self.sums[model][IMPORTANCE_MEASURES.index("kept")] > 0


def compute_fold_importance(model: Model, samples: Samples) -> ImportanceAccumulator:
    """Return the importance measures of one fold's `model`, for every feature of `samples`."""
    feature_indices = {
        name: samples.get_column_slice(feature_schema.table).start
        + samples.assays[feature_schema.table].get_feature_indices(feature_schema.features)
        for name, feature_schema in model.feature_schemas.items()
    }
    feature_count = sum(len(assay.features) for assay in samples.assays.values())
    sums = {}
    for name in model.names:
        sums[name] = np.zeros((len(IMPORTANCE_MEASURES), feature_count), np.float32)
        importance, kept, selected, top, coefficient = sums[name]
        weights = model.get_base_learner_weights(name)
        for learner_name, weight in weights.items():
            base_learner = model.base_learners[learner_name]
            pipeline = model.pipelines[base_learner.pipeline_name]
            column_indices = feature_indices[pipeline.schema_name][pipeline.output_indices]
            np.add.at(importance, column_indices, weight * base_learner.feature_importances)
            kept[column_indices] = 1
            selected[column_indices[_find_used_features(base_learner)]] = 1
            coefficients = compute_coefficients(base_learner) if len(weights) == 1 else None
            if coefficients is not None and coefficients.shape[1] == 1:
                np.add.at(coefficient, column_indices, coefficients[:, 0])
            else:
                coefficient[:] = np.nan
        importance /= importance.sum() or 1
        top_indices = np.argsort(-importance, kind="stable")[:TOP_FEATURE_COUNT]
        top[top_indices[importance[top_indices] > 0]] = 1
    return ImportanceAccumulator(1, sums)


def _find_used_features(base_learner: BaseLearner) -> Array:
    if isinstance(base_learner.predictor, LinearPredictor | TreeEnsemble):
        return np.flatnonzero(base_learner.feature_importances)
    first_transformer = base_learner.transformers[0] if base_learner.transformers else None
    if isinstance(first_transformer, ColumnSelector):
        return first_transformer.column_indices
    return np.arange(len(base_learner.feature_importances))


def compute_coefficients(base_learner: BaseLearner) -> Array | None:
    """Return the uncalibrated coefficients of the preprocessed features, or None if not linear."""
    if not isinstance(base_learner.predictor, LinearPredictor):
        return None
    transformers, coefficients = base_learner.fold_transformers()
    return None if transformers else coefficients


def compute_stability(selection_counts: Array, fold_count: int) -> float:
    """Return the stability index of Nogueira, Sechidis and Brown (2018).

    It is 1 if all folds select the same features, and about 0 for random selections.
    """
    frequencies = selection_counts / fold_count
    null_variance = frequencies.mean() * (1 - frequencies.mean()) if len(frequencies) else 0
    if fold_count < 2 or not null_variance:
        return np.nan
    variance = fold_count / (fold_count - 1) * (frequencies * (1 - frequencies)).mean()
    return float(1 - variance / null_variance)
