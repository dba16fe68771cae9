"""Assign samples to folds for every repeat, and reject a study that cannot be split."""

import numpy as np

from foldwise.config.schema import StudyConfig
from foldwise.core.arrays import Array, encode_labels
from foldwise.core.messages import UserError
from foldwise.data.factors import find_constant_levels
from foldwise.data.ingest.blocks import IngestResult
from foldwise.data.ingest.dimensions import (
    EXTRA_REPEAT,
    StudyDimensions,
    format_repeat_name,
    parse_repeat_name,
)
from foldwise.data.samples import Design
from foldwise.data.splitting.inner import count_fitted_folds
from foldwise.data.splitting.outer import SplitScheme
from foldwise.data.splitting.resample import (
    can_permute,
    can_permute_within_strata,
    can_tune_on_blocks,
)
from foldwise.data.splitting.validation import find_comparable_samples, needs_extra_folds

_FIRST_REPEAT = format_repeat_name(1)
_EXTRA_REPEAT_NUMBER = parse_repeat_name(EXTRA_REPEAT)
_MIN_GROUPS_FOR_EXTRA_FOLDS = 3
_MIN_COMPARABLE_SAMPLES = 20
"""With this many samples in sites that define the metric, no samples of two sites are compared."""


def draw_repeats(
    ingest_result: IngestResult, study: StudyConfig
) -> tuple[StudyDimensions, dict[str, Array]]:
    """Return the study's dimensions, and each sample's block number by repeat name."""
    design, scheme = ingest_result.samples.design, ingest_result.scheme
    repeat_count = study.split.repeat_count
    if scheme.predefined_folds is not None:
        repeat_count = len(scheme.predefined_folds)
    folds_by_repeat = {
        format_repeat_name(number): scheme.split_and_validate(design, number)
        for number in range(1, repeat_count + 1)
    }

    # Only the first random repeat is checked, so that adding a repeat changes no other.
    first_folds = folds_by_repeat[_FIRST_REPEAT]
    scores_extra_folds = needs_extra_folds(design, first_folds) and allows_extra_folds(
        design, scheme
    )
    scored_repeats = list(folds_by_repeat)
    if scores_extra_folds:
        scored_repeats.append(EXTRA_REPEAT)

    refit_repeats, stratifies_blocks = {}, False
    if study.permutations:
        refit_repeats["permute"], stratifies_blocks = _plan_permutations(
            design, scheme, first_folds
        )
    if study.curve_fractions:
        refit_repeats["curve"] = (
            EXTRA_REPEAT if scores_extra_folds or scheme.name == "loo" else _FIRST_REPEAT
        )
    if study.split.pairwise:
        refit_repeats["transfer"] = _FIRST_REPEAT

    if EXTRA_REPEAT in (*scored_repeats, *refit_repeats.values()):
        min_group_count, description = design.find_rarest_category()
        if min_group_count < _MIN_GROUPS_FOR_EXTRA_FOLDS:
            raise UserError(
                f"split: {description}, and at least {_MIN_GROUPS_FOR_EXTRA_FOLDS} are needed. Add "
                f"samples, or {design.outcome.task.shortage_advice}."
            )
        folds_by_repeat[EXTRA_REPEAT] = scheme.split_and_validate(design, _EXTRA_REPEAT_NUMBER)

    dimensions = StudyDimensions(
        samples=len(design),
        widths={name: len(table.features) for name, table in ingest_result.samples.tables.items()},
        kinds={name: table.kind for name, table in ingest_result.samples.tables.items()},
        classes=len(design.outcome.classes),
        blocks={
            name: [int(folds.min()), int(folds.max())] for name, folds in folds_by_repeat.items()
        },
        scored=scored_repeats,
        refitted=refit_repeats,
        horizons=design.outcome.restrict_to_observed().horizons,
        inner_folds=count_fitted_folds(design, scheme.inner_split),
        stratifies_blocks=stratifies_blocks,
        has_biomarkers=study.biomarkers,
    )
    return dimensions, folds_by_repeat


def allows_extra_folds(design: Design, scheme: SplitScheme) -> bool:
    """Return True if there are no held-out units, or folds of several are needed and possible.

    A comparison within a unit is free of unit effects, so it is preferred wherever it has enough
    samples. Units that are the study's groups are subjects, which are meant to be compared.
    """
    if scheme.held_out_units is None:
        return True
    units = encode_labels(scheme.held_out_units)
    is_comparable = find_comparable_samples(design, units)
    are_subjects = units.max() + 1 == design.group_count
    if is_comparable.mean() >= 0.5:
        return False
    if not are_subjects and is_comparable.sum() >= _MIN_COMPARABLE_SAMPLES:
        return False
    if scheme.predefined_folds is not None and not all(
        find_constant_levels(encode_labels(folds), units).all() for folds in scheme.predefined_folds
    ):
        return False  # merging the first repeat's folds would divide those of another repeat
    unit_design = scheme.regroup(design, _EXTRA_REPEAT_NUMBER)
    if unit_design.find_rarest_category()[0] < _MIN_GROUPS_FOR_EXTRA_FOLDS:
        return False
    try:
        scheme.split_and_validate(design, _EXTRA_REPEAT_NUMBER)
    except UserError:  # too few units to tune on
        return False
    return True


def _plan_permutations(design: Design, scheme: SplitScheme, first_folds: Array) -> tuple[str, bool]:
    """Return the repeat of the permutation test, and whether it tunes on strata of the blocks."""
    if can_permute(design, first_folds):
        return _FIRST_REPEAT, False
    if allows_extra_folds(design, scheme):
        extra_design = scheme.regroup(design, _EXTRA_REPEAT_NUMBER)
        min_group_count, description = extra_design.find_rarest_category()
        if min_group_count >= _MIN_GROUPS_FOR_EXTRA_FOLDS and can_permute(
            extra_design, scheme.split(design, _EXTRA_REPEAT_NUMBER)
        ):
            return EXTRA_REPEAT, False
        raise UserError(
            f"permutations: the test needs 3 folds with a defined metric, but {description}. "
            "Remove the key, or add samples."
        )
    if np.any(find_comparable_samples(design, first_folds) & (first_folds > 0)):
        if can_tune_on_blocks(design, first_folds):
            return _FIRST_REPEAT, False
        if can_permute_within_strata(design, first_folds, scheme.seed):
            return _FIRST_REPEAT, True
    raise UserError(
        "permutations: the test permutes outcomes within the held-out folds, but too few samples "
        "of one fold differ in their outcome. Remove the key, or add samples."
    )
