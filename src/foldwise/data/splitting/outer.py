"""The outer splits of a study."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.settings import InnerSplit
from foldwise.core.arrays import Array, encode_labels
from foldwise.core.messages import UserError
from foldwise.core.serializable import Serializable
from foldwise.data.samples import Design
from foldwise.data.splitting.assign import draw_folds, draw_holdout
from foldwise.data.splitting.inner import draw_inner_folds
from foldwise.data.splitting.validation import count_required_categories, find_split_problem

_MAX_EXTRA_FOLDS = 5
EXTRA_REPEAT = 0
"""The repeat number of the additional stratified folds. The study's repeats start at 1.

These folds give the AUC and the permutation test when the study's folds are unsuitable. They
never divide a group or a held-out unit.
"""


@dataclass(frozen=True)
class SplitScheme(
    Serializable,
    serialized_name="Scheme",
    serialized_fields={
        "fold_count": "folds",
        "test_fraction": "test_share",
        "inner_split": "inner",
        "predefined_folds": "given",
    },
):
    """The outer resampling scheme. Each repeat is independent of the number of repeats."""

    name: str
    fold_count: int
    test_fraction: float
    stratify: bool
    seed: int
    inner_split: InnerSplit
    units: Array | None
    """leave_group_out: each sample's unit."""
    predefined_folds: Array | None
    """For scheme `given`: fold numbers of shape (repeats, samples)."""

    def split(self, design: Design, repeat: int) -> Array:
        """Return each sample's fold number in `repeat`."""
        rng = np.random.default_rng([self.seed, repeat])
        if repeat == EXTRA_REPEAT:
            return self._draw_extra_folds(self.regroup(design, repeat), rng)
        if self.name == "kfold":
            self._validate_fold_count(design)
            return draw_folds(design, self.fold_count, self.stratify, rng)
        if self.name == "holdout":
            return self._draw_holdout(design, rng)
        if self.predefined_folds is not None:
            folds, origin = self.predefined_folds[repeat - 1], f"split.file, repeat {repeat}"
        elif self.units is not None:
            folds, origin = encode_labels(self.units) + 1, "split.by"
        else:  # leave-one-out, by group if there are groups
            folds, origin = design.group_codes + 1, "split"
        problem = find_split_problem(design, folds, max(1, folds.max()))
        if not problem:
            return folds
        message = (
            f"{origin}: {problem}. Each group must be in one fold, and each training set must "
            "contain every outcome."
        )
        if self.unit_names:
            order = ", ".join(f"{i} is '{unit}'" for i, unit in enumerate(self.unit_names[:12], 1))
            message += f" (Fold {order}.)"
        raise UserError(message)

    def split_and_validate(self, design: Design, repeat: int) -> Array:
        """Return `split`, after validating that every training set has inner folds."""
        folds, design = self.split(design, repeat), self.regroup(design, repeat)
        for fold in range(1, folds.max() + 1):
            draw_inner_folds(
                design.take(folds != fold), (self.seed, repeat, fold), self.inner_split
            )
        return folds

    @property
    def unit_names(self) -> list[str]:
        return [] if self.units is None else sorted(set(self.units))

    @property
    def held_out_units(self) -> Array | None:
        """Each sample's unit, or None if foldwise chooses the folds.

        Predefined folds may encode sites, so each fold of the first repeat counts as a unit.
        """
        if self.predefined_folds is None:
            return self.units
        return self.predefined_folds[0].astype(str).astype(object)

    def regroup(self, design: Design, repeat: int) -> Design:
        """Return `design` with the groups of `repeat`: in the extra repeat, the held-out units.

        Additional folds compare samples of different units, so the unit is the independent
        observation for their tuning, intervals and permutations.
        """
        units = self.held_out_units
        if repeat != EXTRA_REPEAT or units is None or len(set(units)) == design.group_count:
            return design
        return replace(design, groups=units)

    def _validate_fold_count(self, design: Design) -> None:
        min_count, shortage = design.find_rarest_category()
        if min_count < self.fold_count:
            task = design.outcome.task
            advice = "Add samples"
            if min_count > task.min_train_count:
                advice = f"Set `split.folds: {min_count}`"
            raise UserError(
                f"split.folds: {self.fold_count} folds are too many, as {shortage}. "
                f"{advice}, or {task.shortage_advice}."
            )

    def _draw_holdout(self, design: Design, rng: np.random.Generator) -> Array:
        folds = draw_holdout(design, self.test_fraction, self.stratify, rng)
        if self.stratify and not count_required_categories(design, folds)[1].all():
            raise UserError(
                "split.fractions: the test set would lack an outcome, as "
                f"{design.find_rarest_category()[1]}. Hold out a larger fraction, or use scheme "
                "kfold."
            )
        return folds

    def _draw_extra_folds(self, design: Design, rng: np.random.Generator) -> Array:
        fold_count = max(2, min(_MAX_EXTRA_FOLDS, design.find_rarest_category()[0]))
        return draw_folds(design, fold_count, stratify=True, rng=rng)
