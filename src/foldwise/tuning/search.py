"""Grid search: the raw out-of-fold scores of every candidate."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from foldwise.config.families import is_linear_learner
from foldwise.config.names import join_name
from foldwise.config.settings import Params
from foldwise.core.arrays import Array
from foldwise.data.splitting import inner
from foldwise.learners import get_learner
from foldwise.learners.base import Target, TrainingSize
from foldwise.learners.fold_data import LARGE_FEATURE_COUNT, LARGE_SAMPLE_COUNT
from foldwise.tuning import outliers
from foldwise.tuning.inner_cv import InnerCV, PreparedFold
from foldwise.tuning.tuned_transformers import (
    TransformedFold,
    TransformerParams,
    build_transformer_grid,
    iter_transformed_folds,
)


@dataclass(frozen=True)
class CandidateGrid:
    """Candidates of one learner that have the same pipeline and transformer parameters."""

    learner_name: str
    family: str
    coding: str
    pipeline_name: str
    transformer_params: TransformerParams
    param_grid: list[Params]


@dataclass(frozen=True)
class CandidateScores:
    """Scores by learner, of shape (n_candidates, n_rows, n_columns), in grid order."""

    row_indices: Array
    scores: dict[str, Array]


@dataclass(frozen=True)
class SearchResult:
    validation: CandidateScores
    training: CandidateScores
    """Empty unless `InnerCV.explain` is set."""
    outlier_distances: Array
    """Of the validation rows; empty unless `InnerCV.detects_outliers`."""


def build_candidate_grids(
    inner_cv: InnerCV, full_fit: PreparedFold, target: Target
) -> list[CandidateGrid]:
    """Return the grids for all folds, sized for the smallest inner training set."""
    outcome, search_space = target.outcome, inner_cv.search_space
    train_categories = [
        outcome.categories[inner_cv.get_train_indices(fold_id)]
        for fold_id in inner_cv.active_fold_ids
    ]
    sample_count = min(map(len, train_categories))
    min_class_count = int(
        min(
            np.bincount(categories)[: outcome.required_category_count].min()
            for categories in train_categories
        )
    )
    grids = []
    for pipeline_name, pipeline_spec in search_space.pipeline_specs.items():
        feature_count = full_fit.data[pipeline_name].feature_count
        for transformer_params, column_count in build_transformer_grid(
            pipeline_spec.tuned_transformers, sample_count, feature_count
        ):
            for name, spec in search_space.learner_specs.items():
                if spec.marker_count and column_count != min(spec.marker_count, feature_count):
                    continue
                coded_target = target.apply_coding(spec.coding)
                size = TrainingSize(
                    sample_count,
                    column_count,
                    coded_target.task,
                    coded_target.class_count,
                    min_class_count,
                )
                param_grid = [
                    params
                    for params in get_learner(spec.family).build_param_grid(spec.options, size)
                    if join_name(search_space.name, spec.get_extra_pipeline(params))
                    == pipeline_name
                ]
                if param_grid:
                    grids.append(
                        CandidateGrid(
                            name,
                            spec.family,
                            spec.coding,
                            pipeline_name,
                            transformer_params,
                            param_grid,
                        )
                    )
    return grids


def describe_approximations(
    inner_cv: InnerCV, full_fit: PreparedFold, grids: list[CandidateGrid]
) -> list[str]:
    """Return methods-text sentences on the approximations used at this training set's size."""
    descriptions = [inner.describe_skipped_folds(inner_cv.fold_ids, inner_cv.settings.inner)]
    if full_fit.data[inner_cv.search_space.name].allows_float32:
        descriptions.append(
            f"With more than {LARGE_FEATURE_COUNT:,} features, samples were compared in single "
            "precision during fitting, and the axes for flagging outliers came from some of the "
            "features."
        )
    for grid in grids:
        if (
            "components" in grid.transformer_params
            and full_fit.data[grid.pipeline_name].needs_randomised_pca
        ):
            descriptions.append(
                f"With more than {LARGE_SAMPLE_COUNT:,} samples and features, principal components "
                "were estimated by randomised subspace iteration."
            )
        if describe := getattr(get_learner(grid.family), "describe_approximation", None):
            descriptions.append(describe(grid.param_grid[0], int(inner_cv.table.is_measured.sum())))
    return [description for description in dict.fromkeys(descriptions) if description]


def iter_grid_inputs(
    inner_cv: InnerCV, fold: PreparedFold, target: Target, grids: list[CandidateGrid]
) -> Iterator[tuple[CandidateGrid, TransformedFold, Target]]:
    """Yield each grid with its data and target, fitting each tuned transformer only once.

    A linear learner does not get the rare features, whose coefficients would reveal their carriers.
    """
    train_target = target.take(fold.train_indices)
    grids_by_input: dict[tuple[str, str, bool], list[CandidateGrid]] = {}
    for grid in grids:
        options = inner_cv.search_space.learner_specs[grid.learner_name].options
        omits_rare = is_linear_learner(options) and bool(fold.is_rare.any())
        grids_by_input.setdefault((grid.pipeline_name, grid.coding, omits_rare), []).append(grid)
    for (pipeline_name, coding, omits_rare), matching_grids in grids_by_input.items():
        params_by_repr = {
            repr(grid.transformer_params): grid.transformer_params for grid in matching_grids
        }
        unique_params = list(params_by_repr.values())
        coded_target = train_target.apply_coding(coding)
        tuned_transformers = inner_cv.search_space.pipeline_specs[pipeline_name].tuned_transformers
        for transformer_params, transformed in iter_transformed_folds(
            fold.linear_input if omits_rare else TransformedFold(fold.data[pipeline_name]),
            coded_target,
            tuned_transformers,
            unique_params,
        ):
            yield from (
                (grid, transformed, coded_target)
                for grid in matching_grids
                if grid.transformer_params == transformer_params
            )


def predict_fold(
    inner_cv: InnerCV, fold: PreparedFold, target: Target, grids: list[CandidateGrid]
) -> list[Array]:
    """Return each grid's raw scores for the test rows, then for the scored training rows."""
    scores = {}
    for grid, transformed, train_target in iter_grid_inputs(inner_cv, fold, target, grids):
        scores[grids.index(grid)] = get_learner(grid.family).predict_grid(
            transformed.fold_data, train_target, grid.param_grid
        )
    return [scores[index] for index in range(len(grids))]


def concatenate_by_learner(grids: list[CandidateGrid], scores: list[Array]) -> dict[str, Array]:
    """Return `scores`, one array per grid, concatenated by learner along the candidate axis."""
    scores_by_learner: dict[str, list[Array]] = {}
    for grid, grid_scores in zip(grids, scores, strict=True):
        scores_by_learner.setdefault(grid.learner_name, []).append(grid_scores)
    return {name: np.vstack(grid_scores) for name, grid_scores in scores_by_learner.items()}


def run_search(inner_cv: InnerCV, grids: list[CandidateGrid], target: Target) -> SearchResult:
    """Return the raw scores of all `grids` over all inner folds."""

    def score_fold(fold_id: int) -> tuple[list[Array], Array, Array, Array]:
        fold, outlier_distances = inner_cv.prepare_fold(fold_id, target.outcome), np.zeros(0)
        scores = predict_fold(inner_cv, fold, target, grids)
        if inner_cv.detects_outliers:
            fold_data = fold.data[inner_cv.search_space.name]
            outlier_distances = outliers.compute_test_distances(fold_data)[: len(fold.test_indices)]
        row_indices = np.append(fold.test_indices, fold.scored_train_indices)
        return (
            scores,
            row_indices,
            np.arange(len(row_indices)) < len(fold.test_indices),
            outlier_distances,
        )

    # Folds have no common mutable state, so threads cannot change results. A third-party estimator
    # may not be thread-safe.
    if inner_cv.thread_count == 1 or any(grid.family == "estimator" for grid in grids):
        fold_results = list(map(score_fold, inner_cv.active_fold_ids))
    else:
        with ThreadPoolExecutor(inner_cv.thread_count) as pool:
            fold_results = list(pool.map(score_fold, inner_cv.active_fold_ids))
    fold_scores, row_indices, is_test, outlier_distances = zip(*fold_results, strict=True)
    stacked = concatenate_by_learner(
        grids, [np.hstack(grid_scores) for grid_scores in zip(*fold_scores, strict=True)]
    )

    def select_rows(mask: Array) -> CandidateScores:
        scores = {name: learner_scores[:, mask] for name, learner_scores in stacked.items()}
        return CandidateScores(np.concatenate(row_indices)[mask], scores)

    is_validation = np.concatenate(is_test)
    return SearchResult(
        select_rows(is_validation), select_rows(~is_validation), np.concatenate(outlier_distances)
    )
