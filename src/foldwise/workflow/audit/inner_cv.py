"""Test the inner cross-validation of one fit for leakage from its validation samples.

In each inner fold, all validation samples get different labels and half of them different values.
Every candidate's scores on the other half must not change. This detects any transformer fitted on
validation samples, whether or not it uses labels.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array
from foldwise.data.samples import SHEET_KIND, Assay, Samples
from foldwise.data.splitting.inner import draw_inner_folds
from foldwise.inference.decisions import make_decision_policy
from foldwise.learners.base import Target
from foldwise.tuning import search
from foldwise.tuning.fit import build_target, select_fittable
from foldwise.tuning.inner_cv import InnerCV, build_inner_cvs
from foldwise.tuning.record import FitRecord
from foldwise.tuning.selection import select_best


def find_inner_cv_leak(
    samples: Samples, settings: FitSettings, seed: Sequence[int], record: FitRecord
) -> str | None:
    """Return a description of the first leak, or None.

    `record` is the output of the fit job that had the same `samples`, `settings` and `seed`.
    """
    inner_cvs = build_inner_cvs(
        samples, settings, draw_inner_folds(samples.design, seed, settings.inner)
    )
    target = build_target(samples.outcome, settings, seed)
    with warnings.catch_warnings(action="ignore"):  # already reported by the fit job
        leaks = (
            _find_leak(inner_cv, target, seed, record)
            for inner_cv in select_fittable(inner_cvs, target.outcome)
        )
        return next(filter(None, leaks), None)


def _find_leak(
    inner_cv: InnerCV, target: Target, seed: Sequence[int], record: FitRecord
) -> str | None:
    samples, settings = inner_cv.samples, inner_cv.settings
    grid_searches = search.build_candidate_grids(
        inner_cv, inner_cv.prepare_full_fit(target.outcome), target
    )
    search_result = search.run_search(inner_cv, grid_searches, target)
    if not _matches_recorded_scores(inner_cv, grid_searches, search_result, target, record):
        return "rerunning the inner cross-validation does not reproduce the recorded scores"

    rng, validation = np.random.default_rng(0), search_result.validation
    for fold_number in inner_cv.active_fold_ids:
        test_indices = np.flatnonzero(
            (inner_cv.fold_ids == fold_number) & inner_cv.table.is_measured
        )
        is_unchanged = np.arange(len(test_indices)) % 2 == 0
        perturbed_cv = replace(
            inner_cv,
            samples=_perturb_samples(samples, test_indices, test_indices[~is_unchanged], rng),
        )
        perturbed_target = build_target(perturbed_cv.samples.outcome, settings, seed)
        # as a fit does, in case an inner fold reuses it
        perturbed_cv.prepare_full_fit(perturbed_target.outcome)
        fold = perturbed_cv.prepare_fold(fold_number, perturbed_target.outcome)
        scores_after = search.concatenate_by_learner(
            grid_searches, search.predict_fold(perturbed_cv, fold, perturbed_target, grid_searches)
        )
        for name, scores_before in validation.scores.items():
            scores_before = scores_before[:, np.isin(validation.row_indices, test_indices)]
            if not _are_close(scores_before[:, is_unchanged], scores_after[name][:, is_unchanged]):
                return f"in inner fold {fold_number}, held-out samples changed the scores of {name}"
    return None


def _matches_recorded_scores(
    inner_cv: InnerCV,
    grid_searches: list[search.CandidateGrid],
    search_result: search.SearchResult,
    target: Target,
    record: FitRecord,
) -> bool:
    """Return True if the loop under test reproduces the tuning scores in `record`."""
    settings = inner_cv.settings
    costs = make_decision_policy(target.outcome).build_cost_matrix(
        settings.decision, settings.class_weights, settings.calibrate
    )
    return all(
        _are_close(
            select_best(
                name, inner_cv, grid_searches, search_result, target, costs
            ).cv_results.scores,
            cv_results.scores,
        )
        for name, cv_results in record.cv_results.items()
        if name in inner_cv.search_space.learner_specs
    )


def _are_close(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    return np.allclose(first, second, rtol=1e-6, atol=1e-9, equal_nan=True)


def _perturb_samples(
    samples: Samples, label_indices: Array, value_indices: Array, rng: np.random.Generator
) -> Samples:
    design = replace(samples.design, outcome=samples.outcome.scramble_rows(label_indices, rng))
    assays = {
        name: _perturb_assay(assay, value_indices, rng) for name, assay in samples.assays.items()
    }
    sheet = {name: text.copy() for name, text in samples.sheet.items()}
    for text in sheet.values():
        text[value_indices] = rng.choice(text, len(value_indices))
    return Samples(design, assays, sheet)


def _perturb_assay(assay: Assay, row_indices: Array, rng: np.random.Generator) -> Assay:
    """Return `assay` with random values in `row_indices`.

    Magnitudes only decrease, so the values stay valid for every transform.
    """
    values = assay.values.copy()
    if assay.kind == SHEET_KIND:
        values[row_indices] = values[rng.integers(len(values))]
    else:
        factors = rng.uniform(0.25, 1, values[row_indices].shape)
        values[row_indices] = rng.permuted(values[row_indices], axis=1) * factors
    return replace(assay, values=values)
