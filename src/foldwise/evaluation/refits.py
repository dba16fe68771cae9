"""Evaluations that refit a fold: permutation tests, learning curves and the transfer matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.data.outcomes.base import Outcome
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.samples import Samples
from foldwise.data.splitting.inner import MIN_SAMPLES, count_sufficient_folds
from foldwise.data.splitting.resample import (
    draw_block_strata,
    draw_stratified_permutation,
    draw_subsample,
    merge_blocks_to_folds,
)
from foldwise.evaluation.metrics import make_evaluator
from foldwise.inference.model import Model
from foldwise.inference.prediction import predict_samples
from foldwise.tuning.fit import fit, fit_inner_cvs
from foldwise.tuning.inner_cv import build_inner_cvs

_TIE_TOLERANCE = 1e-9
"""The relative difference below which two statistics differ only by rounding."""


class LearningCurveRow(TypedDict):
    model: str
    share: float  # public name
    n: int
    """The number of training samples at this fraction."""
    value: float


class TransferRow(TypedDict):
    tested: int
    """The fold number of the test unit."""
    model: str
    value: float


def compute_refit_statistics(model: Model, test: Samples, outcome: Outcome) -> dict[str, float]:
    """Return the refit statistic of each model on `test`, with `outcome` as the true labels."""
    truth = model.outcome.encode_labels(outcome.labels)
    if isinstance(outcome, MatchedOutcome):  # every training set has both classes
        truth = outcome
    predictions, statistics = predict_samples(model, test), {}
    for name, scores in predictions.scores.items():
        row_indices = np.flatnonzero(predictions.is_scored(name))
        if len(row_indices):
            evaluator = make_evaluator(truth.take(row_indices))
            statistics[name] = evaluator.compute_refit_statistic(scores[row_indices])
        else:
            statistics[name] = np.nan
    return statistics


def compute_permutation_statistics(
    train: Samples,
    blocks: Array,
    test: Samples,
    settings: FitSettings,
    seed: Sequence[int],
    permutation_count: int,
    stratifies_blocks: bool = False,
) -> dict[str, Array]:
    """Return one fold's statistics by model: for the true labels, then for each permutation.

    `seed` is (seed, repeat, fold), and `blocks` has the block of each training sample. A block gets
    the same permutation in every fold's job. The training blocks are the inner folds, also for the
    true labels, so that folds are label-independent and preprocessing can be reused. The result is
    empty if those inner folds cannot be fitted for some permutation. With `stratifies_blocks`, the
    inner folds are strata of the blocks instead, and outcomes are permuted within those.
    """
    if stratifies_blocks:
        train_strata = draw_block_strata(train.design, blocks, seed[0])
        test_strata = draw_block_strata(test.design, np.full(len(test), seed[2]), seed[0])
        folds = train_strata.copy()
    else:
        train_strata, test_strata = np.zeros(len(train), int), np.zeros(len(test), int)
        folds = merge_blocks_to_folds(blocks)
    folds[folds > count_sufficient_folds(train.design)] = 0
    inner_cvs = build_inner_cvs(train, settings, folds, cache_folds=True)
    designs = {int(block): train.design.take(blocks == block) for block in np.unique(blocks)}
    statistics = []
    for permutation_index in range(permutation_count + 1):
        train_indices, test_indices = np.arange(len(train)), np.arange(len(test))
        if permutation_index:
            for block, design in designs.items():
                block_indices = np.flatnonzero(blocks == block)
                permutation = draw_stratified_permutation(
                    design, train_strata[block_indices], (seed[0], permutation_index, block)
                )
                train_indices[block_indices] = block_indices[permutation]
            test_indices = draw_stratified_permutation(
                test.design, test_strata, (seed[0], permutation_index, seed[2])
            )
        try:
            model, _ = fit_inner_cvs(inner_cvs, train.outcome.take(train_indices), seed)
        except UserError as error:  # omitting the fold treats all permutations equally
            print(f"This fold is omitted from the permutation test: {error}")  # to the job's log
            return {}
        statistics.append(compute_refit_statistics(model, test, test.outcome.take(test_indices)))
    return {name: np.array([row[name] for row in statistics]) for name in statistics[0]}


def compute_permutation_p_value(values: Array, higher_is_better: bool) -> float:
    """Return the p-value of the observed `values[0]` against the null in `values[1:]`."""
    observed, null = values[0], values[1:]
    gains = null - observed if higher_is_better else observed - null
    extreme_count = np.count_nonzero(gains >= -_TIE_TOLERANCE * max(abs(observed), 1e-3))
    return (1 + extreme_count) / len(values)


def compute_learning_curve(
    train: Samples,
    test: Samples,
    settings: FitSettings,
    seed: Sequence[int],
    fractions: list[float],
) -> list[LearningCurveRow]:
    """Refit on each of `fractions` of `train` that is large enough, and score `test`."""
    rows: list[LearningCurveRow] = []
    for fraction in fractions:
        row_indices = draw_subsample(train.design, fraction, (*seed, 3))
        if set(train.outcome.categories[row_indices]) != set(train.outcome.categories):
            continue
        subset = train if len(row_indices) == len(train) else train.take(row_indices)
        if model := _fit_if_possible(subset, settings, seed):
            for name, value in compute_refit_statistics(model, test, test.outcome).items():
                rows.append(
                    LearningCurveRow(model=name, share=fraction, n=len(row_indices), value=value)
                )
    return rows


def compute_transfer_rows(
    train: Samples, other_units: Samples, blocks: Array, settings: FitSettings, seed: Sequence[int]
) -> list[TransferRow]:
    """Fit on the unit `train`, if possible, and score each block of `other_units`."""
    model = _fit_if_possible(train, settings, seed)
    if model is None:
        return []
    rows = []
    for block in np.unique(blocks).tolist():
        test = other_units.take(blocks == block)
        for name, value in compute_refit_statistics(model, test, test.outcome).items():
            rows.append(TransferRow(tested=block, model=name, value=value))
    return rows


def _fit_if_possible(train: Samples, settings: FitSettings, seed: Sequence[int]) -> Model | None:
    """Fit with as many inner folds as `train` allows, or return None if it is too small."""
    min_count = train.design.find_rarest_category()[0]
    is_too_small = min_count < train.outcome.task.min_train_count or len(train) < MIN_SAMPLES
    if is_too_small or len(np.unique(train.outcome.values)) < 2:
        return None
    if settings.inner.folds and settings.inner.folds > min_count:
        settings = replace(settings, inner=replace(settings.inner, folds=min_count))
    try:
        model, _ = fit(train, _drop_absent_classes(settings, train.outcome), seed)
    except UserError as error:  # for example, a filter that keeps no feature
        print(f"No model from {len(train)} samples: {error}")  # to the job's log
        return None
    return model


def _drop_absent_classes(settings: FitSettings, outcome: Outcome) -> FitSettings:
    """Return `settings` without the weights and costs of classes that have no row in `outcome`."""
    present_classes = set(outcome.restrict_to_observed().classes)
    absent_classes = set(outcome.classes) - present_classes
    if not absent_classes:
        return settings

    def is_present(name: str) -> bool:
        """Match `name` as the study file does: exactly, or else in any case."""
        caseless_classes = {label.casefold() for label in present_classes}
        return name not in absent_classes and name.casefold() in caseless_classes

    weights, costs = settings.class_weights, settings.decision.costs
    if isinstance(weights, dict):
        # Unlisted classes have weight 1. Listing them keeps `weights` non-empty, which preserves
        # the decision rule.
        weights = dict.fromkeys(sorted(present_classes), 1.0) | {
            name: weight for name, weight in weights.items() if is_present(name)
        }
    if costs is not None:
        costs = {
            true_class: {name: cost for name, cost in row.items() if is_present(name)}
            for true_class, row in costs.items()
            if is_present(true_class)
        }
    return replace(
        settings, class_weights=weights, decision=replace(settings.decision, costs=costs)
    )
