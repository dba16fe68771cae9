"""Gradient-boosted trees, fitted by scikit-learn. One fit serves all tree counts."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from foldwise.config.settings import Options, Params
from foldwise.config.tasks import CLASSIFICATION, REGRESSION
from foldwise.core.arrays import Array
from foldwise.learners.base import (
    FittedLearner,
    Target,
    TrainingSize,
    allocate_scores,
    expand_grid,
    group_params,
)
from foldwise.learners.fold_data import FoldData
from foldwise.learners.predictors import TreeEnsemble
from foldwise.learners.solvers.losses import build_loss
from foldwise.learners.tree_export import export_trees

TREE_COUNTS = (10, 25, 50, 100, 200, 300)
_MIN_CANDIDATE_FEATURES = 30
"""Up to this many features, every split considers all of them."""
_ESTIMATORS = {CLASSIFICATION: GradientBoostingClassifier, REGRESSION: GradientBoostingRegressor}


def build_param_grid(options: Options, size: TrainingSize) -> list[Params]:
    return expand_grid(
        depth=sorted(options.get("depth", (1, 3))),
        learning_rate=sorted(options.get("learning_rate", [0.05])),
        trees=sorted(options.get("trees", TREE_COUNTS)),
    )


def predict_grid(fold_data: FoldData, target: Target, param_grid: list[Params]) -> Array:
    scores = allocate_scores(fold_data, target, param_grid)
    for _, indices in group_params(param_grid, "trees"):
        estimator = _fit_estimator(fold_data, target, param_grid[indices[-1]])
        for index in indices:
            predictor = _export_stages(estimator, target, param_grid[index])
            scores[index] = predictor.predict(fold_data.test)
    return scores


def fit(fold_data: FoldData, target: Target, params: Params) -> FittedLearner:
    estimator = _fit_estimator(fold_data, target, params)
    with np.errstate(invalid="ignore"):  # 0 / 0 if no split has a positive gain
        importances = np.maximum(np.nan_to_num(estimator.feature_importances_), 0)
    return FittedLearner(_export_stages(estimator, target, params), importances)


def _fit_estimator(fold_data: FoldData, target: Target, params: Params) -> Any:
    estimator = _ESTIMATORS[target.task](
        n_estimators=params["trees"],
        max_depth=params["depth"],
        learning_rate=params["learning_rate"],
        max_features=min(
            fold_data.feature_count, max(_MIN_CANDIDATE_FEATURES, int(fold_data.feature_count**0.5))
        ),
        random_state=target.seed,
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return estimator.fit(fold_data.train, target.values, sample_weight=target.sample_weights)


def _export_stages(estimator: Any, target: Target, params: Params) -> TreeEnsemble:
    """Return the first `params["trees"]` boosting stages. A stage has one tree per score column."""
    stages = estimator.estimators_[: params["trees"]]
    step_sizes = params["learning_rate"] * np.eye(stages.shape[1])
    values = [
        tree.tree_.value[:, 0] * step_sizes[k] for stage in stages for k, tree in enumerate(stage)
    ]
    return export_trees(stages.ravel(), values, build_loss(target).compute_null_intercepts())
