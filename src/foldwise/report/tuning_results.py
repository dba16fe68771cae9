"""Parse the tuning tables, and detect parameters whose best value is on the grid's boundary."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from foldwise.config.families import FAMILIES
from foldwise.config.settings import Params
from foldwise.config.tasks import METRICS
from foldwise.core.arrays import Array
from foldwise.report.results import Results, get_fold_indices, group_rows

_PARAMS_WITH_MIN_ONE = {"k", "min_leaf", "degree", "depth", "features", "components"}
_PARAMS_WITH_MAX_ONE = {"shrinkage", "fraction", "l1_ratio", "max_features"}
_MIN_BOUNDARY_IMPROVEMENT = 0.005
"""The improvement over the last grid step that justifies a wider grid.

It is relative for metrics in outcome units, and absolute for the others.
"""
_parse_params = cache(json.loads)


@dataclass(frozen=True)
class GridScores:
    """The candidates of one model in one training set, simplest first, with validation scores.

    Grids depend on the training set, so they can differ between folds.
    """

    param_grid: list[Params]
    scores: Array
    best_params: Params

    @classmethod
    def from_columns(cls, params: Array, scores: Array, is_best: Array) -> GridScores:
        """Build from the columns `params`, `score` and `chosen` of a tuning table."""
        param_grid = [_parse_params(text) for text in params]
        return cls(param_grid, scores, param_grid[is_best.argmax()])

    def get_numeric_values(self, param_name: str) -> list[float]:
        return collect_numeric_values(self.param_grid, param_name)

    def find_slice_indices(self, param_name: str) -> list[int]:
        """Return the indices of candidates that equal `best_params` except in `param_name`."""
        return [
            index
            for index, params in enumerate(self.param_grid)
            if param_name in params
            and params | {param_name: self.best_params[param_name]} == self.best_params
        ]


@dataclass(frozen=True)
class TuningResult:
    """One model's grid searches, in the final fit and in each outer fold."""

    model: str
    family: str
    final: GridScores
    training_scores: Array
    """The training score of each candidate of the final fit."""
    folds: list[GridScores]

    @property
    def best_params_per_fold(self) -> list[Params]:
        return [fold.best_params for fold in self.folds]

    @property
    def plotted_param(self) -> str | None:
        """The family's complexity parameter if it was tuned, else any tuned numeric parameter."""
        final, complexity = self.final, FAMILIES[self.family].complexity_param
        for param_name in sorted(final.best_params, key=lambda name: name != complexity):
            if (
                final.get_numeric_values(param_name)
                and len(final.find_slice_indices(param_name)) > 1
            ):
                return param_name
        return None


def _get_final_search(results: Results, model: str) -> GridScores:
    rows = results.get_table("final_tuning", model=model)
    return GridScores.from_columns(
        *(rows[column].to_numpy() for column in ("params", "score", "chosen"))
    )


def collect_candidates(results: Results, model: str) -> list[Params]:
    """Return the final fit's candidates of the study-file entry `model`, over all search spaces."""
    summary = results.summary
    base_learners = [name for name in summary.final if summary.get_model_id(name).learner == model]
    return [
        params for name in base_learners for params in _get_final_search(results, name).param_grid
    ]


def collect_numeric_values(param_grid: list[Params], param_name: str) -> list[float]:
    """Return the sorted distinct values of `param_name`; empty unless all are numeric."""
    values = [params[param_name] for params in param_grid if param_name in params]
    return sorted(set(values)) if set(map(type, values)) <= {int, float} else []


def collect_tuning_results(results: Results) -> list[TuningResult]:
    """Return the tuning result of each base learner, such as `species/transform=log/lasso`."""
    rows_by_model, tuning_results = group_rows(results.get_table("tuning"), "model"), []
    for model in (name for name in results.summary.final if name in rows_by_model):
        rows = rows_by_model[model]
        params, scores, is_best = (rows[name].to_numpy() for name in ("params", "score", "chosen"))
        folds = [
            GridScores.from_columns(params[row_indices], scores[row_indices], is_best[row_indices])
            for row_indices in get_fold_indices(rows)
        ]
        final_rows = results.get_table("final_tuning", model=model)
        training_scores = final_rows["training_score"].to_numpy()
        family = results.summary.final[model]["family"]
        tuning_results.append(
            TuningResult(model, family, _get_final_search(results, model), training_scores, folds)
        )
    return tuning_results


def find_boundary_params(
    tuning: TuningResult, metric: str, sample_count: int, feature_count: int
) -> list[tuple[str, str, int]]:
    """Return (parameter, "lowest" or "highest", fold count) for boundaries that limit most folds.

    `sample_count` and `feature_count` are the size of a training set, which bounds some parameters.
    """
    upper_limits = dict.fromkeys(_PARAMS_WITH_MAX_ONE, 0.99) | {
        "k": sample_count / 2,
        "features": feature_count,
        "knots": 0,  # the study file cannot change them
    }
    upper_limits["components"] = min(sample_count / 2, feature_count)
    if tuning.family == "random_forest":
        upper_limits["trees"] = 0  # more trees only reduce variance
    fold_counts = Counter(
        boundary
        for fold in tuning.folds
        for boundary in _find_limiting_boundaries(fold, metric, upper_limits)
    )
    return [
        (*boundary, fold_count)
        for boundary, fold_count in fold_counts.items()
        if 2 * fold_count > len(tuning.folds)
    ]


def _find_limiting_boundaries(
    search: GridScores, metric: str, upper_limits: dict[str, float]
) -> Iterator[tuple[str, str]]:
    """Yield each parameter whose best value is at an extensible boundary and still improving."""
    losses = -search.scores if METRICS[metric].higher_is_better else search.scores

    def get_min_loss(param_name: str, value: float) -> float:
        return losses[[params.get(param_name) == value for params in search.param_grid]].min()

    for param_name, value in search.best_params.items():
        values = search.get_numeric_values(param_name)
        if len(values) < 3:
            continue
        lower_limit = 1 if param_name in _PARAMS_WITH_MIN_ONE else 0
        if value == values[0] and value > lower_limit:
            end, neighbour = "lowest", values[1]
        elif value == values[-1] and value < upper_limits.get(param_name, np.inf):
            end, neighbour = "highest", values[-2]
        else:
            continue
        boundary_loss = get_min_loss(param_name, value)
        scale = boundary_loss if METRICS[metric].in_outcome_units else 1
        if get_min_loss(param_name, neighbour) - boundary_loss > _MIN_BOUNDARY_IMPROVEMENT * scale:
            yield param_name, end
