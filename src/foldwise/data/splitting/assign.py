"""Stratified group assignment: groups stay intact, and classes and strata stay in proportion."""

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.core.messages import UserError
from foldwise.data.samples import Design
from foldwise.data.splitting.levels import to_levels
from foldwise.data.splitting.validation import count_required_categories, find_split_problem

_MAX_ATTEMPTS = 30
_MAX_BINS = 10


def draw_folds(design: Design, fold_count: int, stratify: bool, rng: np.random.Generator) -> Array:
    """Return each sample's fold number, from 1, for k-fold cross-validation."""
    return _draw_split(design, np.full(fold_count, 1 / fold_count), 1, stratify, rng)


def draw_holdout(
    design: Design, test_fraction: float, stratify: bool, rng: np.random.Generator
) -> Array:
    """Return fold 1 for about `test_fraction` of the samples, and 0 for the rest."""
    return _draw_split(design, np.array([1 - test_fraction, test_fraction]), 0, stratify, rng)


def compute_outcome_strata(design: Design, fold_count: int) -> Array:
    """Return outcome strata, with as many numeric bins as `fold_count` folds can balance."""
    bin_count = int(np.clip(design.group_count // fold_count, 1, _MAX_BINS))
    return design.outcome.compute_strata(bin_count)


def _compute_sheet_strata(design: Design) -> Array:
    """Return codes of `design.strata`, with numeric columns cut at these samples' quartiles."""
    columns = zip(*(text.split("\t") for text in design.strata), strict=True)
    binned_columns = [to_levels(np.array(column, dtype=object)) for column in columns]
    return encode_labels(np.array(["\t".join(row) for row in zip(*binned_columns, strict=True)]))


def _draw_split(
    design: Design, fractions: Array, first_fold: int, stratify: bool, rng: np.random.Generator
) -> Array:
    """Return the first valid split with every class in every fold, or else the closest to that.

    The folds take `fractions` of the samples, and are numbered from `first_fold`.
    """
    outcome_strata = (
        compute_outcome_strata(design, len(fractions)) if stratify else np.zeros(len(design), int)
    )
    sheet_strata = _compute_sheet_strata(design)
    is_ungrouped_kfold = design.group_count == len(design) and first_fold == 1
    best_folds, min_empty_count, problem = None, np.inf, None
    for _ in range(_MAX_ATTEMPTS):
        if is_ungrouped_kfold:
            folds = _assign_round_robin(outcome_strata, sheet_strata, len(fractions), rng)
        else:
            groups = design.group_codes
            folds = _assign_greedily(groups, outcome_strata, sheet_strata, fractions, rng)
        folds += first_fold
        problem = find_split_problem(design, folds, len(fractions) - 1 + first_fold)
        if problem:
            continue
        if is_ungrouped_kfold or not stratify:  # another draw cannot be better
            return folds
        empty_count = int(np.count_nonzero(count_required_categories(design, folds)[1:] == 0))
        if not empty_count:
            return folds
        if empty_count < min_empty_count:
            best_folds, min_empty_count = folds, empty_count
    if best_folds is None:
        raise UserError(
            f"split: no valid split was found, as {problem} and "
            f"{design.find_rarest_category()[1]}. Stratify on the outcome, add samples, or "
            f"{design.outcome.task.shortage_advice}."
        )
    return best_folds


def _assign_round_robin(
    outcome_strata: Array, sheet_strata: Array, fold_count: int, rng: np.random.Generator
) -> Array:
    """Assign samples to folds cyclically, sorted by outcome stratum and sheet stratum."""
    order = np.lexsort((rng.permutation(len(outcome_strata)), sheet_strata, outcome_strata))
    folds = np.empty(len(outcome_strata), int)
    folds[order] = rng.permutation(fold_count)[np.arange(len(outcome_strata)) % fold_count]
    return folds


def _assign_greedily(
    groups: Array,
    outcome_strata: Array,
    sheet_strata: Array,
    fractions: Array,
    rng: np.random.Generator,
) -> Array:
    """Assign each group, largest first, to the fold that most lacks the group's strata."""
    cells = encode_labels(outcome_strata * (sheet_strata.max() + 1) + sheet_strata)
    # A sample counts towards its class, its (class, stratum) cell, and the total.
    keys = np.stack(
        [outcome_strata, outcome_strata.max() + 1 + cells, np.full(len(cells), -1)], axis=1
    )
    keys = encode_labels(keys.ravel()).reshape(keys.shape)
    totals = np.bincount(keys.ravel())
    weights = np.ones(len(totals))
    weights[keys[:, 1]] = (outcome_strata.max() + 1) / (cells.max() + 1)
    weights /= totals**2

    group_sizes = np.bincount(groups)
    group_keys = np.split(keys[np.argsort(groups, kind="stable")], np.cumsum(group_sizes)[:-1])
    # The jitter makes repeats differ even where no two groups have the same size.
    order = np.argsort(-group_sizes * rng.uniform(0.5, 1.5, len(group_sizes)))
    loads = np.zeros((len(totals), len(fractions)))
    fold_of_group = np.empty(len(group_sizes), int)
    for group, tie_break in zip(order, rng.random((len(group_sizes), len(fractions))), strict=True):
        present_keys, counts = np.unique(group_keys[group], return_counts=True)
        # The increase in Σ load² / fraction, which is minimal when loads are proportional to
        # fractions.
        cost_increase = (
            (weights[present_keys] * counts)
            @ (2 * loads[present_keys] + counts[:, None])
            / fractions
        )
        fold = np.argmin(cost_increase * (1 + 1e-9 * tie_break))
        fold_of_group[group] = fold
        loads[present_keys, fold] += counts
    return fold_of_group[groups]
