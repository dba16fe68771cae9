"""Reject a study in which some training set, outer or inner, could not be fitted."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from foldwise.config.names import prefix_errors
from foldwise.config.schema import StudyConfig
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError
from foldwise.data.ingest.dimensions import parse_repeat_name
from foldwise.data.samples import Design, Samples
from foldwise.data.splitting.inner import draw_inner_folds
from foldwise.data.splitting.outer import SplitScheme
from foldwise.tuning import search
from foldwise.tuning.fit import build_target, select_fittable
from foldwise.tuning.inner_cv import InnerCV, build_inner_cvs

MAX_PREPROCESSED_VALUES = 5_000_000
"""The budget for trial preprocessing, in table cells. It adds about a second to `check`."""
_CALL_OVERHEAD = 15_000
"""The fixed cost of preprocessing one training set, in table cells."""


def validate_training_sets(
    samples: Samples, scheme: SplitScheme, folds_by_repeat: Mapping[str, Array], study: StudyConfig
) -> None:
    """Raise the `UserError` that a fold in `folds_by_repeat`, or the final fit, would raise.

    Assays and validation sets are checked in every fit. Preprocessing and grids are tried until
    `MAX_PREPROCESSED_VALUES` is reached. That covers small tables, where a filter may keep a
    feature in one training set and none in the next.
    """
    settings, budget = study.to_fit_settings(), MAX_PREPROCESSED_VALUES
    cost_per_set = _CALL_OVERHEAD + max(table.values.size for table in samples.tables.values())
    without_values = samples.with_values(np.empty((len(samples), 0), np.float32))
    for description, design, train_indices, seed in _iterate_fits(
        samples.design, scheme, folds_by_repeat
    ):
        training = replace(without_values, design=design).take(train_indices)
        folds = draw_inner_folds(training.design, seed, settings.inner)
        inner_cvs = build_inner_cvs(training, settings, folds)
        cost = cost_per_set * len(inner_cvs) * (int(folds.max()) + 1)
        try:
            with warnings.catch_warnings(action="ignore"):  # the run reports them as findings
                select_fittable(inner_cvs, training.outcome)
                _validate_decision(training, folds, study)
                if cost <= budget:
                    budget -= cost
                    training = replace(samples, design=design).take(train_indices)
                    _try_inner_cvs(build_inner_cvs(training, settings, folds), seed)
        except UserError as error:
            raise UserError(f"{error} (In {description}.)") from None


def _iterate_fits(
    design: Design, scheme: SplitScheme, folds_by_repeat: Mapping[str, Array]
) -> Iterator[tuple[str, Design, Array, tuple[int, int, int]]]:
    """Yield each fit's description, its repeat's design, its training rows, and its job's seed."""
    yield "the final fit", design, np.arange(len(design)), (scheme.seed, 0, 0)
    for repeat_name, folds in folds_by_repeat.items():
        repeat = parse_repeat_name(repeat_name)
        repeat_design = scheme.regroup(design, repeat)
        for fold in range(1, int(folds.max()) + 1):
            train_indices, seed = np.flatnonzero(folds != fold), (scheme.seed, repeat, fold)
            yield f"fold {fold} of {repeat_name}", repeat_design, train_indices, seed


def _validate_decision(training: Samples, folds: Array, study: StudyConfig) -> None:
    """Raise if the class of a target sensitivity or specificity has no validation sample."""
    for class_index, rate in enumerate(("specificity", "sensitivity")):
        target = getattr(study.decision, rate)
        if target is not None and class_index not in training.outcome.values[folds > 0]:
            raise UserError(
                f"decision.{rate}={target:g}: the validation set has 0 samples of class "
                f"'{training.outcome.classes[class_index]}'; expected at least 1. Increase its "
                "fraction in split.fractions, or set split.stratify."
            )


def _try_inner_cvs(inner_cvs: list[InnerCV], seed: tuple[int, int, int]) -> None:
    """Preprocess every training set of `inner_cvs` and build the grids, without fitting a model."""
    target = build_target(inner_cvs[0].samples.outcome, inner_cvs[0].settings, seed)
    for inner_cv in select_fittable(inner_cvs, target.outcome):
        with prefix_errors(inner_cv.search_space.name):
            search.build_candidate_grids(
                inner_cv, inner_cv.prepare_full_fit(target.outcome), target
            )
            for fold_number in inner_cv.active_fold_ids:
                inner_cv.prepare_fold(fold_number, target.outcome)
