"""What the distribution of a column's levels over the outcome says about their role.

Samples are similar within a subject, a batch, a subtype and a time point. Only the design
distinguishes them: subjects are numerous, and each has one outcome or few samples.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Array, compute_average_ranks
from foldwise.data.checks import column_roles
from foldwise.data.checks.explained_variance import compute_adjusted_r2
from foldwise.data.checks.inputs import CheckInputs
from foldwise.data.checks.outcome_levels import has_design_values
from foldwise.data.factors import count_groups_per_level
from foldwise.data.outcomes.survival import SurvivalOutcome

_MAX_BATCH_COUNT = 10
"""A column with up to this many levels may be batches."""
_MIN_LEVEL_COUNT, _MIN_SMALL_LEVEL_COUNT = 4, 6
_SMALL_LEVEL_SIZE = 4
"""Levels with at most this mean size may be subjects with a few samples each."""
_SINGLE_OUTCOME_FRACTION, _ASSOCIATED_FRACTION, _BALANCED_FRACTION = 0.85, 0.5, 0.2
"""Thresholds on the fraction of the outcome's variance between levels."""
_MIN_REPEATED_LEVELS = 3
_MIN_REPEATS = 6
"""With fewer repeated samples, outcomes could agree within levels by chance."""


@dataclass(frozen=True)
class LevelSummary:
    """The distribution of a column's levels over the groups and the outcome."""

    level_count: int = 0
    mean_size: float = 0.0
    """The mean number of groups per level, among levels with more than one."""
    explained_fraction: float = 0.0
    """The fraction of the outcome's variance between levels."""
    is_block_design: bool = False
    """The levels hold several samples per outcome and do not predict it, as TMT sets do.

    Dividing them cannot leak the outcome. Pairs, with one sample per outcome, are not blocks.
    """
    has_measured_outcome: bool = False
    """The outcome is a measured number or time, and not a class or a dose that was assigned."""
    has_classes: bool = False

    @property
    def has_single_outcomes(self) -> bool:
        return self.explained_fraction >= _SINGLE_OUTCOME_FRACTION


@dataclass(frozen=True)
class SubjectRule:
    """The similarity within levels at which they count as subjects."""

    min_z: float = 3.0
    min_correlation: float = -np.inf
    is_ambiguous: bool = False
    """The levels could equally be a few batches with one outcome each."""


_PAIRS_RULE = SubjectRule(min_z=4.0)
_FEW_UNITS_RULE = SubjectRule(min_correlation=0.2, is_ambiguous=True)
"""Replicates of a unit are much more alike than the samples of a subtype."""


def summarize_levels(study: CheckInputs, level_codes: Array, groups: Array) -> LevelSummary:
    is_present, sizes = level_codes >= 0, count_groups_per_level(level_codes, groups)
    repeated_sizes = sizes[sizes > 1]
    if len(repeated_sizes) < _MIN_REPEATED_LEVELS:
        return LevelSummary()
    mean_size = float(repeated_sizes.mean())
    # Singletons count as the levels that they would fill, so that three batches among singletons
    # still count as few levels.
    level_count = len(repeated_sizes) + int(np.ceil((sizes == 1).sum() / mean_size))
    if (repeated_sizes - 1).sum() < _MIN_REPEATS:
        return LevelSummary(level_count, mean_size)
    targets = study.encoded_targets[is_present]
    fraction = _compute_explained_fraction(study, level_codes)
    has_classes = targets.shape[1] > 1
    outcome_count = targets.shape[1] if has_classes else len(np.unique(targets))
    matched_size = outcome_count if outcome_count <= _SMALL_LEVEL_SIZE else 2
    is_block_design = mean_size > matched_size + 0.5 and fraction < _BALANCED_FRACTION
    is_measured = not has_classes and not has_design_values(study.design.outcome)
    return LevelSummary(level_count, mean_size, fraction, is_block_design, is_measured, has_classes)


def _compute_explained_fraction(study: CheckInputs, level_codes: Array) -> float:
    outcome, is_present = study.design.outcome, level_codes >= 0
    fraction = compute_adjusted_r2(level_codes[is_present], study.encoded_targets[is_present])
    if not isinstance(outcome, SurvivalOutcome):
        return fraction
    # Censoring varies within a level even if the level determines the time of the event.
    is_event = is_present & outcome.events
    event_codes = level_codes[is_event]
    if len(event_codes) - len(np.unique(event_codes)) < 2 * _MIN_REPEATS:
        return fraction
    ranks = compute_average_ranks(outcome.times[is_event])
    return max(fraction, compute_adjusted_r2(event_codes, ranks[:, None]))


def select_subject_rule(name: str, summary: LevelSummary) -> SubjectRule | None:
    """Return the rule by which the levels of column `name` are subjects, if there is one."""
    level_count, mean_size = summary.level_count, summary.mean_size
    if level_count > _MAX_BATCH_COUNT and summary.has_single_outcomes:
        return SubjectRule()
    if level_count < _MIN_LEVEL_COUNT:
        return None
    if column_roles.is_subject_name(name):
        return SubjectRule()
    if summary.has_single_outcomes:
        return _select_few_units_rule(name, summary)
    if column_roles.is_batch_name(name) or summary.is_block_design:
        return None
    if level_count > _MAX_BATCH_COUNT and summary.explained_fraction >= _ASSOCIATED_FRACTION:
        return SubjectRule()
    max_size = min(_SMALL_LEVEL_SIZE, level_count / _SMALL_LEVEL_SIZE)
    if level_count >= _MAX_BATCH_COUNT and mean_size <= max_size:  # pairs, or a few visits each
        return _PAIRS_RULE
    return None


def _select_few_units_rule(name: str, summary: LevelSummary) -> SubjectRule | None:
    """Return the rule for at most `_MAX_BATCH_COUNT` levels with one outcome each.

    A batch often holds one class, but seldom one value of a measured number.
    """
    if column_roles.is_batch_name(name):
        # Batches of one class each are reported as a column that separates the classes.
        return None if summary.has_classes else _FEW_UNITS_RULE
    is_small = (
        summary.level_count >= _MIN_SMALL_LEVEL_COUNT and summary.mean_size <= _SMALL_LEVEL_SIZE
    )
    if is_small or summary.level_count == _MAX_BATCH_COUNT or summary.has_measured_outcome:
        return SubjectRule()
    return _FEW_UNITS_RULE
