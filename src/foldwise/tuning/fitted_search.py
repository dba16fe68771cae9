"""Tuning and refitting of the learners of one search space."""

from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.core.arrays import Array
from foldwise.inference.components import BaseLearner, FittedPipeline, OutlierDetector
from foldwise.learners import get_learner
from foldwise.learners.base import Target
from foldwise.learners.fold_data import FoldData
from foldwise.preprocessing.base import ColumnSelector
from foldwise.preprocessing.correlation import CorrelatedFeatures
from foldwise.tuning import outliers, search
from foldwise.tuning.inner_cv import InnerCV
from foldwise.tuning.record import PathPoint, PreprocessingRecord
from foldwise.tuning.sample_order import shuffle_stored_samples
from foldwise.tuning.search_space import SearchSpace
from foldwise.tuning.selection import BestCandidate, CVResults, select_best
from foldwise.tuning.tuned_transformers import TransformedFold


@dataclass
class FittedSearch:
    """The refitted best candidate of each learner in a search space, with its diagnostics."""

    search_space: SearchSpace
    row_indices: Array
    """The samples that have the search space's table."""
    fold_data: FoldData
    """Those samples, transformed by the main pipeline."""
    is_rare: Array
    """Marks the columns of `fold_data` that have too few carriers to be shared."""
    pipelines: dict[str, FittedPipeline]
    preprocessing: PreprocessingRecord
    correlated_features: CorrelatedFeatures | None
    outlier_detector: OutlierDetector | None
    base_learners: dict[str, BaseLearner] = field(default_factory=dict)
    oof_predictions: dict[str, Array] = field(default_factory=dict)
    """Calibrated out-of-fold scores by base learner; NaN for samples that were never held out."""
    cv_results: dict[str, CVResults] = field(default_factory=dict)
    paths: dict[str, list[PathPoint]] = field(default_factory=dict)


def fit_search_space(inner_cv: InnerCV, target: Target, costs: Array) -> FittedSearch:
    """Run the grid search, select each learner's best candidate and refit it on all samples."""
    search_space, full_fit = inner_cv.search_space, inner_cv.prepare_full_fit(target.outcome)
    grids = search.build_candidate_grids(inner_cv, full_fit, target)
    search_result = search.run_search(inner_cv, grids, target)
    best_candidates = {
        name: select_best(name, inner_cv, grids, search_result, target, costs)
        for name in search_space.learner_specs
    }

    state, fold_data = full_fit.states[search_space.name], full_fit.data[search_space.name]
    descriptions = state.descriptions + [
        transformer.describe_method()
        for transformer in search_space.pipeline_specs[search_space.name].tuned_transformers
    ]
    descriptions += search.describe_approximations(inner_cv, full_fit, grids)
    outlier_detector = None
    if inner_cv.detects_outliers:
        outlier_detector = outliers.fit_outlier_detector(fold_data, search_result.outlier_distances)
    fitted = FittedSearch(
        search_space,
        full_fit.train_indices,
        replace(fold_data, cache={}),  # releases the learners' cached arrays
        full_fit.is_rare,
        full_fit.pipelines,
        PreprocessingRecord(state.feature_counts, descriptions),
        state.correlated_features,
        outlier_detector,
    )
    best_grids, base_learners = [best.grid for best in best_candidates.values()], {}
    for grid, transformed, train_target in search.iter_grid_inputs(
        inner_cv, full_fit, target, best_grids
    ):
        base_learners[grid.learner_name] = _refit_candidate(
            best_candidates[grid.learner_name], transformed, train_target
        )
        if inner_cv.explain:
            feature_indices = full_fit.states[grid.pipeline_name].output_indices
            path = _compute_path_points(grid, grids, feature_indices, transformed, train_target)
            if path:
                fitted.paths[grid.learner_name] = path
    base_learners = shuffle_stored_samples(base_learners)
    for name, best in best_candidates.items():
        fitted.base_learners[name], fitted.cv_results[name] = base_learners[name], best.cv_results
        fitted.oof_predictions[name] = np.full(
            (len(inner_cv.fold_ids), best.oof_predictions.shape[1]), np.nan
        )
        fitted.oof_predictions[name][search_result.validation.row_indices] = best.oof_predictions
    return fitted


def _refit_candidate(
    best: BestCandidate, transformed: TransformedFold, target: Target
) -> BaseLearner:
    grid = best.grid
    fitted = get_learner(grid.family).fit(transformed.fold_data, target, grid.param_grid[0])
    importances = fitted.feature_importances
    for transformer in reversed(transformed.transformers):
        importances = transformer.backpropagate_importances(importances)
    return BaseLearner(
        family=grid.family,
        params=grid.transformer_params | grid.param_grid[0],
        pipeline_name=grid.pipeline_name,
        transformers=[*transformed.transformers, *fitted.transformers],
        predictor=fitted.predictor,
        calibrator=best.calibrator,
        feature_importances=(importances / (importances.sum() or 1)).astype(np.float32),
    )


def _compute_path_points(
    best_grid: search.CandidateGrid,
    grids: list[search.CandidateGrid],
    feature_indices: Array,
    transformed: TransformedFold,
    target: Target,
) -> list[PathPoint]:
    """Return the regularisation path; empty if there is none or columns combine features."""
    solve = getattr(get_learner(best_grid.family), "compute_path", None)
    if solve is None:
        return []
    for transformer in transformed.transformers:
        if not isinstance(transformer, ColumnSelector):
            return []
        feature_indices = feature_indices[transformer.column_indices]
    searched_grid = next(
        grid
        for grid in grids
        if (grid.learner_name, grid.transformer_params)
        == (best_grid.learner_name, best_grid.transformer_params)
    )
    param_grid = [
        params
        for params in searched_grid.param_grid
        if params.get("l1_ratio") == best_grid.param_grid[0].get("l1_ratio")
    ]
    points = []
    for params, (working_set, weights, _) in zip(
        param_grid, solve(transformed.fold_data, target, param_grid), strict=True
    ):
        is_nonzero = weights.any(axis=1)
        points.append(
            PathPoint(params, feature_indices[working_set[is_nonzero]], weights[is_nonzero])
        )
    return points
