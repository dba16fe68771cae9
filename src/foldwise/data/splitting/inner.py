"""The inner folds for tuning, drawn from training samples only."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from foldwise.config.settings import DEFAULT_INNER_FOLD_COUNT, InnerSplit
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.data.samples import Design
from foldwise.data.splitting.assign import draw_folds, draw_holdout

MIN_SAMPLES = 4
SUFFICIENT_HELD_OUT_COUNT, SUFFICIENT_MINORITY_COUNT = 2000, 400
"""Held-out groups that suffice for tuning and calibration. Further default folds are skipped."""


def draw_inner_folds(design: Design, seed: Sequence[int], inner_split: InnerSplit) -> Array:
    """Return each sample's inner fold from 1, or 0 if it is never held out."""
    rng = np.random.default_rng([*seed, 1])
    min_count, shortage = design.find_rarest_category()
    task = design.outcome.task
    if min_count < task.min_train_count or len(design) < MIN_SAMPLES:
        raise UserError(
            f"split: in a training set {shortage}, too few to tune on; every training set needs "
            f"{task.min_train_count}. Add samples, hold out fewer, or {task.shortage_advice}."
        )
    if inner_split.validation:
        return draw_holdout(design, inner_split.validation, inner_split.stratify, rng)
    fold_count = inner_split.folds or min(DEFAULT_INNER_FOLD_COUNT, min_count)
    if fold_count > min_count:
        raise UserError(
            f"split.inner_folds: {fold_count} is too many, as in a training set {shortage}. Use at "
            f"most {min_count}, or omit the key."
        )
    folds = draw_folds(design, fold_count, inner_split.stratify, rng)
    folds[folds <= fold_count - count_fitted_folds(design, inner_split)] = 0
    return folds


def count_fitted_folds(design: Design, inner_split: InnerSplit) -> int:
    if inner_split.validation:
        return 1
    if inner_split.folds:
        return inner_split.folds
    return count_sufficient_folds(design)


def count_sufficient_folds(design: Design) -> int:
    """Return how many of the default folds to fit. The count is invariant to label permutation."""
    fraction = max(
        SUFFICIENT_HELD_OUT_COUNT / design.group_count,
        SUFFICIENT_MINORITY_COUNT / max(design.find_rarest_category()[0], 1),
    )
    return ceil(DEFAULT_INNER_FOLD_COUNT * min(fraction, 1))


def describe_skipped_folds(folds: Array, inner_split: InnerSplit) -> str:
    """Return a sentence for the methods text if some inner `folds` were skipped, else ""."""
    if inner_split.validation or folds.all():
        return ""
    return (
        "In a large training set, only as many inner folds were fitted as it took to hold out "
        f"{SUFFICIENT_HELD_OUT_COUNT:,} samples (or groups), with {SUFFICIENT_MINORITY_COUNT} of "
        "the rarest outcome."
    )
