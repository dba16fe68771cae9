"""A trial fit of third-party estimators, so that `foldwise check` reports their errors."""

from foldwise.learners import estimator
from foldwise.learners.base import Target
from foldwise.learners.estimator_serialization import deserialize_estimators, serialize_estimators
from foldwise.learners.predictors import ExternalPredictor
from foldwise.tuning import search
from foldwise.tuning.inner_cv import InnerCV


def run_trial_fit(inner_cv: InnerCV, target: Target) -> None:
    """Raise `UserError` if an estimator cannot be fitted, scored, saved or loaded."""
    smallest_fold_id = min(
        inner_cv.active_fold_ids, key=lambda fold_id: len(inner_cv.get_train_indices(fold_id))
    )
    fold = inner_cv.prepare_fold(smallest_fold_id, target.outcome)
    grids = search.build_candidate_grids(inner_cv, fold, target)
    search.predict_fold(inner_cv, fold, target, grids)

    grid_per_learner = list({grid.learner_name: grid for grid in grids}.values())
    for grid, transformed, train_target in search.iter_grid_inputs(
        inner_cv, fold, target, grid_per_learner
    ):
        predictor = estimator.fit(transformed.fold_data, train_target, grid.param_grid[0]).predictor
        assert isinstance(predictor, ExternalPredictor)
        predictors = {grid.learner_name: predictor}
        deserialize_estimators(predictors, serialize_estimators(predictors))
        estimator.predict_scores(
            predictor, transformed.fold_data.test, train_target, grid.param_grid[0]
        )
