"""Group-aware label permutation and subsampling."""

from collections.abc import Sequence

import numpy as np

from foldwise.config.settings import DEFAULT_INNER_FOLD_COUNT
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.factors import cross_factors, find_constant_levels, find_first_indices
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.samples import Design
from foldwise.data.splitting.assign import compute_outcome_strata
from foldwise.data.splitting.validation import find_comparable_samples, find_split_problem

_STRATA_PER_BLOCK = 3


def draw_permutation(design: Design, seed: Sequence[int]) -> Array:
    """Return, for each sample of one block, the row whose outcome it receives.

    Groups with a single outcome exchange it with each other. Other groups are shuffled internally.
    In a matched study, the same applies to the subjects within each set.
    """
    rng, outcome = np.random.default_rng(seed), design.outcome
    groups, values = design.group_codes, outcome.values
    if isinstance(outcome, MatchedOutcome):
        groups = cross_factors(outcome.set_codes, encode_labels(outcome.subjects))
    first_indices = find_first_indices(groups)
    is_mixed = ~find_constant_levels(groups, values)
    within_group = _shuffle_within_levels(groups, rng)
    source_indices, exchanged = first_indices.copy(), first_indices[~is_mixed]
    if isinstance(outcome, MatchedOutcome):
        order = _shuffle_within_levels(outcome.set_codes[exchanged], rng)
    else:
        order = rng.permutation(len(exchanged))
    source_indices[~is_mixed] = exchanged[order]
    return np.where(is_mixed[groups], within_group, source_indices[groups])


def _shuffle_within_levels(level_codes: Array, rng: np.random.Generator) -> Array:
    """Return a random permutation of the indices that leaves `level_codes` unchanged."""
    indices = np.empty(len(level_codes), int)
    random_order = np.lexsort((rng.random(len(level_codes)), level_codes))
    indices[np.argsort(level_codes, kind="stable")] = random_order
    return indices


def merge_blocks_to_folds(blocks: Array) -> Array:
    """Return label-independent inner folds: the training `blocks`, merged if there are many."""
    return encode_labels(blocks) % DEFAULT_INNER_FOLD_COUNT + 1


def draw_block_strata(design: Design, blocks: Array, seed: int) -> Array:
    """Return each sample's stratum from 1 within its block, balanced on the outcome.

    The strata are the inner folds of a permutation test whose `blocks` cannot be. Outcomes are
    permuted within a block's strata, so every permutation keeps the balance. A block's strata
    depend only on its samples, and are thus the same in every fold's job.
    """
    strata = np.empty(len(design), int)
    for block in np.unique(blocks).tolist():
        block_design = design.take(blocks == block)
        outcome_strata = compute_outcome_strata(block_design, _STRATA_PER_BLOCK)
        group_strata = outcome_strata[find_first_indices(block_design.group_codes)]
        tie_breaks = np.random.default_rng((seed, 0, block, 1)).random(len(group_strata))
        ranks = np.argsort(np.lexsort((tie_breaks, group_strata)))
        strata[blocks == block] = (ranks[block_design.group_codes] + block) % _STRATA_PER_BLOCK + 1
    return strata


def draw_stratified_permutation(design: Design, strata: Array, seed: Sequence[int]) -> Array:
    """Return `draw_permutation` within each of the `strata` of one block. Stratum 0 is a block."""
    source_indices = np.arange(len(design))
    for stratum in np.unique(strata).tolist():
        indices = np.flatnonzero(strata == stratum)
        stratum_seed = (*seed, stratum) if stratum else seed
        source_indices[indices] = indices[draw_permutation(design.take(indices), stratum_seed)]
    return source_indices


def can_permute(design: Design, folds: Array) -> bool:
    """Return True if every block has labels to permute, and the blocks are valid inner folds."""
    return bool(find_comparable_samples(design, folds).all()) and can_tune_on_blocks(design, folds)


def can_tune_on_blocks(design: Design, folds: Array) -> bool:
    """Return True if the blocks of every training set are valid inner folds."""
    blocks = np.unique(folds)
    return len(blocks) >= 3 and all(
        _is_valid_split(design.take(folds != block), merge_blocks_to_folds(folds[folds != block]))
        for block in blocks
    )


def can_permute_within_strata(design: Design, folds: Array, seed: int) -> bool:
    """Return True if `draw_block_strata` gives valid inner folds and test labels to permute."""
    strata = draw_block_strata(design, folds, seed)
    is_comparable = find_comparable_samples(design, cross_factors(folds, strata))
    return bool(is_comparable[folds > 0].any()) and all(
        _is_valid_split(design.take(folds != fold), strata[folds != fold])
        for fold in range(1, folds.max() + 1)
    )


def _is_valid_split(design: Design, folds: Array) -> bool:
    return find_split_problem(design, folds, folds.max()) is None


def draw_subsample(design: Design, fraction: float, seed: Sequence[int]) -> Array:
    """Return the row indices of about `fraction` of the groups, stratified by outcome.

    For a fixed `seed`, the subsamples are nested.
    """
    rng = np.random.default_rng(seed)
    stratum_of_group = np.zeros(design.group_count, int)
    stratum_of_group[design.group_codes] = compute_outcome_strata(design, DEFAULT_INNER_FOLD_COUNT)
    quantiles = np.empty(design.group_count)
    for stratum in np.unique(stratum_of_group):
        group_indices = np.flatnonzero(stratum_of_group == stratum)
        count = len(group_indices)
        quantiles[rng.permutation(group_indices)] = (np.arange(count) + 0.5) / count
    return np.flatnonzero(quantiles[design.group_codes] <= fraction)
