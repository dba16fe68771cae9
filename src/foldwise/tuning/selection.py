"""Calibration and scoring of out-of-fold predictions, and selection of the best candidate."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.families import FAMILIES
from foldwise.config.settings import Params
from foldwise.config.tasks import METRICS
from foldwise.core.arrays import Array
from foldwise.core.serializable import Serializable
from foldwise.data.outcomes.ordinal import RANK_ENCODING
from foldwise.inference.calibration import make_calibration
from foldwise.inference.postprocessing import Calibrator
from foldwise.learners.base import Target
from foldwise.tuning.inner_cv import InnerCV
from foldwise.tuning.objectives import make_objective
from foldwise.tuning.search import CandidateGrid, SearchResult


@dataclass(frozen=True)
class CVResults(
    Serializable,
    serialized_name="Trials",
    serialized_fields={"params": "settings", "best_index": "chosen"},
):
    """Inner scores of one learner's candidates. The best score is optimistically biased."""

    params: list[Params]
    scores: Array
    training_scores: Array | None
    best_index: int


@dataclass(frozen=True)
class BestCandidate:
    grid: CandidateGrid
    """Its `param_grid` contains only the best parameters."""
    calibrator: Calibrator
    oof_predictions: Array
    """Calibrated out-of-fold predictions."""
    cv_results: CVResults


def select_best(
    name: str,
    inner_cv: InnerCV,
    grids: list[CandidateGrid],
    search_result: SearchResult,
    target: Target,
    costs: Array,
) -> BestCandidate:
    """Return the best candidate of learner `name` by the tuning metric, with its calibrator."""
    candidates = [
        replace(grid, param_grid=[params])
        for grid in grids
        if grid.learner_name == name
        for params in grid.param_grid
    ]
    spec = inner_cv.search_space.learner_specs[name]
    metric = inner_cv.settings.metric
    calibrate = inner_cv.settings.calibrate
    row_indices = search_result.validation.row_indices
    raw_scores = search_result.validation.scores[name]
    outcome, score_type = target.outcome.take(row_indices), FAMILIES[spec.family].score_type
    if spec.coding == RANK_ENCODING:
        score_type = RANK_ENCODING
    # Calibration would rescale a nearly empty lasso to score as well as a fuller one. Families that
    # fit log-odds are therefore tuned uncalibrated, unless class weights have shifted the log-odds.
    tune_uncalibrated = (
        score_type == "log_odds" and METRICS[metric].is_proper and not target.is_weighted
    )
    calibration, objective = make_calibration(outcome), make_objective(outcome)
    calibrators = calibration.fit_calibrator(
        raw_scores, score_type, calibrate and not tune_uncalibrated
    )
    oof_predictions = calibrators.apply(raw_scores)
    scores, standard_errors = objective.score_folds(
        metric, oof_predictions, inner_cv.fold_ids[row_indices], costs
    )

    losses = np.round(-scores if METRICS[metric].higher_is_better else scores, 9)
    # Remaining ties go to the first candidate, which is the simplest.
    tie_breakers = np.round(objective.compute_tie_breaker(oof_predictions), 9)
    best_index = int(np.lexsort((tie_breakers, losses))[0])
    if spec.options.get("rule") == "one_se":
        best_params = candidates[best_index].transformer_params
        has_same_inputs = np.array(
            [other.transformer_params == best_params for other in candidates]
        )
        is_within_one_se = losses <= losses[best_index] + standard_errors[best_index]
        best_index = int(np.argmax(has_same_inputs & is_within_one_se))

    training, training_scores = search_result.training, None
    if len(training.row_indices):
        training_predictions = calibrators.apply(training.scores[name])
        single_fold_ids = np.zeros(len(training.row_indices))
        training_scores, _ = make_objective(target.outcome.take(training.row_indices)).score_folds(
            metric, training_predictions, single_fold_ids, costs
        )
    calibrator = calibration.fit_calibrator(raw_scores[best_index], score_type, calibrate)
    candidate_params = [
        candidate.transformer_params | candidate.param_grid[0] for candidate in candidates
    ]
    cv_results = CVResults(candidate_params, scores, training_scores, best_index)
    return BestCandidate(
        candidates[best_index], calibrator, calibrator.apply(raw_scores[best_index]), cv_results
    )
