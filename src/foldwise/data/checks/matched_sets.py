"""Checks of matched sets, and the test of a variable's association with the class within them."""

import numpy as np
from scipy.special import chdtrc

from foldwise.core.arrays import Array, compute_average_ranks, encode_labels
from foldwise.core.findings import Finding, Level
from foldwise.core.messages import UserError, format_count
from foldwise.data.factors import centre_within_levels, cross_factors, find_constant_levels
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.samples import Design

_MAX_TESTED_LEVELS = 200
_MAX_EXPLAINED_FRACTION = 0.99
"""A variable that orders every set need not separate the classes, which a fraction of 1 means."""


def check_matched_sets(design: Design, column: str | None) -> list[Finding]:
    """Report the sets that lack a class, or suggest `split.matched` if the groups resemble sets.

    `column` is that of `split.matched` or else of `split.group`; None if the study has neither.
    """
    outcome = design.outcome
    if not isinstance(outcome, MatchedOutcome):
        return _suggest_matching(design, column) if column else []
    if not outcome.is_comparable.any():
        raise UserError(
            f"split.matched: no value of '{column}' has samples of both classes; expected a name "
            "that each case shares with its controls. For subjects that have one class each, use "
            f"`group: {column}`."
        )
    ids = design.ids[~outcome.is_comparable].tolist()
    if not ids:
        return []
    level: Level = "warning" if 2 * len(ids) > len(design) else "note"
    set_count = len(set(outcome.set_ids[outcome.is_comparable]))
    text = (
        f"The matched concordance rests on the {format_count(set_count, 'set')} of '{column}' with "
        f"both classes. It omits {format_count(len(ids), 'sample')} in sets of one class, which "
        "training and the other metrics include"
    )
    return [Finding("matched-sets-incomplete", level, text, ids)]


def _suggest_matching(design: Design, column: str) -> list[Finding]:
    """Return a note if most samples are in groups of several, and all those have both classes."""
    if design.outcome.task.main_metric != "roc_auc" or len(design.outcome.classes) != 2:
        return []
    sizes = np.bincount(design.group_codes)
    is_mixed = ~find_constant_levels(design.group_codes, design.outcome.values)
    if not is_mixed[sizes > 1].all() or 2 * sizes[is_mixed].sum() < len(design):
        return []
    text = (
        f"Every group of '{column}' with several samples has both classes. If they are matched "
        "sets, such as a tumour and its normal tissue, or a case and its controls, set "
        f"`matched: {column}` under `split`, so that samples are compared within their set."
    )
    return [Finding("groups-look-matched", "note", text)]


def compute_within_set_association(
    design: Design, levels: Array, numbers: Array | None
) -> tuple[float, float]:
    """Return the fraction of the class that a variable explains within sets, and the p-value.

    It is the score test of a conditional logistic regression, with the variance between groups:
    McNemar's test for pairs and two `levels`. `numbers`, if set, add their rank within the set,
    which detects a difference that is small beside those between sets.
    """
    assert isinstance(design.outcome, MatchedOutcome)
    set_codes, level_codes = design.outcome.set_codes, encode_labels(levels)
    if level_codes.max() >= _MAX_TESTED_LEVELS:
        return 0.0, 1.0
    residuals = centre_within_levels(set_codes, design.outcome.target_matrix)[:, 0]
    scores = np.zeros((design.group_count, level_codes.max() + 2))
    np.add.at(scores, (design.group_codes, level_codes), residuals)
    if numbers is not None:
        # The residuals sum to zero in each set, which cancels the offset of its ranks.
        ranks = compute_average_ranks(cross_factors(set_codes, encode_labels(numbers)))
        is_complete = (np.bincount(set_codes, np.isnan(numbers)) == 0)[set_codes]
        scores[:, -1] = np.bincount(design.group_codes, residuals * ranks * is_complete)
    axes, singular_values, _ = np.linalg.svd(scores, full_matrices=False)
    axes = axes[:, singular_values > 1e-6]
    statistic, term_count = float((axes.sum(axis=0) ** 2).sum()), axes.shape[1]
    group_count = len(set(design.group_codes[design.outcome.is_comparable]))
    if not 0 < term_count < group_count:
        return 0.0, 1.0
    fraction = (statistic - term_count) / (group_count - term_count)
    return min(max(fraction, 0.0), _MAX_EXPLAINED_FRACTION), float(chdtrc(term_count, statistic))
