"""Adapt a model's preprocessing to a site and, with labels, its calibration and decision rules."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array, encode_labels
from foldwise.core.messages import UserError
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.adaptation.preprocessing import align_model
from foldwise.inference.adaptation.site import MIN_REFERENCE_SAMPLES, Site
from foldwise.inference.calibration import make_calibration
from foldwise.inference.decisions import make_decision_policy
from foldwise.inference.model import Model
from foldwise.inference.postprocessing import Predictions, WeightedEnsemble
from foldwise.inference.prediction import predict_aligned

MIN_LABELLED = 10
"""In total, to estimate the site's location; per class, to refit what depends on that class."""
_FOLD_COUNT = 5


@dataclass(frozen=True)
class AdaptationResult:
    """An adapted model with its out-of-fold predictions on the reference batch."""

    model: Model
    fold_indices: list[Array]
    """The row indices of the labelled samples, per fold."""
    predictions: list[Predictions]
    """Each fold's predictions, from a model adapted without that fold."""


def adapt_without_labels(model: Model, site: Site, target_mean: Array | None = None) -> Model:
    """Return `model` with its preprocessing aligned to `site`.

    `target_mean` is the site's expected mean of the encoded targets, if known.
    """
    _validate_adaptable(model, site)
    return align_model(model, site, None, target_mean)


def adapt_with_labels(
    model: Model, site: Site, labels: Outcome, groups: Array | None = None
) -> AdaptationResult:
    """Align `model` to `site`, recalibrate it on `labels`, and cross-validate that procedure.

    The samples of one of `groups` stay in one fold.
    """
    _validate_adaptable(model, site)
    if labels.is_labelled.sum() < MIN_LABELLED:
        raise UserError(
            f"Only {labels.is_labelled.sum()} samples of the reference batch have a label, too few "
            f"to estimate the site's location. Label at least {MIN_LABELLED}, or none."
        )
    # Computed on all samples, so that the folds test the procedure that fits the final model.
    has_min_count = labels.label_counts >= MIN_LABELLED
    group_codes = np.arange(len(labels)) if groups is None else encode_labels(groups)
    group_count = len(set(group_codes[labels.is_labelled]))
    if group_count < _FOLD_COUNT:
        raise UserError(
            f"The labelled samples are of only {group_count} groups of `split.group`, too few to "
            f"cross-validate the adaptation. Label samples of at least {_FOLD_COUNT}, or none."
        )
    folds, predictions = _SiteFolds(model, site, labels, group_codes), []
    for fold, test_indices in enumerate(folds.fold_indices):
        adapted = _recalibrate(folds, {fold}, has_min_count)
        predictions.append(
            predict_aligned(adapted, site.take(test_indices).impute_samples(adapted))
        )
    return AdaptationResult(
        _recalibrate(folds, set(), has_min_count), folds.fold_indices, predictions
    )


def can_adapt(model: Model, site: Site) -> bool:
    """Return True if `site` has enough samples of a table that the primary model uses."""
    primary_schemas = model.get_omics_schema_names(model.primary_model)
    return any(name in primary_schemas for name in site.adaptable_tables)


def _validate_adaptable(model: Model, site: Site) -> None:
    if not model.training_statistics:
        raise UserError(
            "This model was saved in format version 1, which lacks the training statistics that "
            "adaptation needs. Run its study again."
        )
    if model.adaptation:
        raise UserError("This model is adapted to a site already. Adapt the original one.")
    if can_adapt(model, site):
        return
    if site.large_tables:
        raise UserError("A signature cannot be adapted to counts or abundances of another scale.")
    usable_count = max(int(table.is_measured.sum()) for table in site.samples.tables.values())
    raise UserError(
        f"A reference batch of {usable_count} usable samples is too small: adaptation would add "
        f"more noise than it removes. Give at least {MIN_REFERENCE_SAMPLES}."
    )


class _SiteFolds:
    """Stratified folds of a site's labelled rows, and the models aligned without them."""

    def __init__(self, model: Model, site: Site, labels: Outcome, group_codes: Array) -> None:
        self.model, self.site, self.labels = model, site, labels
        labelled_indices = np.flatnonzero(labels.is_labelled)
        sorted_indices = labelled_indices[
            np.argsort(labels.values[labelled_indices], kind="stable")
        ]
        # Groups are dealt in the order of their lowest label.
        sorted_groups = list(dict.fromkeys(group_codes[sorted_indices].tolist()))
        self.fold_indices = [
            np.flatnonzero(
                labels.is_labelled & np.isin(group_codes, sorted_groups[fold::_FOLD_COUNT])
            )
            for fold in range(_FOLD_COUNT)
        ]
        self._aligned_models: dict[frozenset[int], Model] = {}

    def align_without(self, excluded_folds: set[int]) -> Model:
        """Return the model aligned on all rows outside `excluded_folds`."""
        key = frozenset(excluded_folds)
        if key not in self._aligned_models:
            excluded_indices = [row for fold in excluded_folds for row in self.fold_indices[fold]]
            row_indices = np.setdiff1d(np.arange(len(self.labels)), excluded_indices)
            self._aligned_models[key] = align_model(
                self.model, self.site.take(row_indices), self.labels.take(row_indices)
            )
        return self._aligned_models[key]


def _recalibrate(folds: _SiteFolds, excluded_folds: set[int], has_min_count: Array) -> Model:
    """Return the model aligned, recalibrated and given new decision rules without `excluded_folds`.

    Calibration and conformal limits use out-of-fold scores: each from an alignment that excluded
    the sample.
    """
    model, row_indices, fold_scores = folds.model, [], []
    for fold, test_indices in enumerate(folds.fold_indices):
        if fold not in excluded_folds:
            aligned = folds.align_without({fold, *excluded_folds})
            row_indices.append(test_indices)
            test_samples = folds.site.take(test_indices).impute_samples(aligned)
            fold_scores.append(predict_aligned(aligned, test_samples, model.decision_rules).scores)
    full_outcome = folds.labels.take(np.concatenate(row_indices))
    settings = FitSettings.from_dict(model.settings)

    decision_rules, recalibration = dict(model.decision_rules), {}
    for name, decision_rule in model.decision_rules.items():
        scores = np.concatenate([model_scores[name] for model_scores in fold_scores])
        scored_indices = np.flatnonzero(~np.isnan(scores[:, 0]))
        outcome, scores = full_outcome.take(scored_indices), scores[scored_indices]
        can_refit = has_min_count
        if len(outcome) < len(full_outcome):  # some samples lack an assay of this model
            can_refit = has_min_count & (outcome.label_counts >= MIN_LABELLED)
        calibration, policy = make_calibration(outcome), make_decision_policy(outcome)
        if can_refit.all():
            [slope], offsets = calibration.fit_stacking_weights(scores[None])
            recalibration[name] = WeightedEnsemble({name: float(slope)}, offsets)
            scores = calibration.normalize_scores(recalibration[name].apply({name: scores}))
            costs = policy.build_cost_matrix(
                settings.decision, settings.class_weights, calibrated=True
            )
            decision_rule = replace(decision_rule, costs=costs)
        if can_refit.any():
            decision_rules[name] = policy.refit_rule(
                decision_rule, scores, settings.decision, can_refit
            )

    aligned = folds.align_without(excluded_folds)
    assert aligned.adaptation
    refitted_parts = ["calibration"] if recalibration else []
    primary_models = model.get_fallback_models(model.primary_model)
    if any(
        not np.array_equal(decision_rules[model_name].costs, model.decision_rules[model_name].costs)
        for model_name in primary_models
    ):
        refitted_parts.append("threshold")
    if has_min_count.any():
        refitted_parts.append(full_outcome.task.uncertainty_name)
    adaptation = replace(aligned.adaptation, renewed=refitted_parts)
    return replace(
        aligned, decision_rules=decision_rules, recalibration=recalibration, adaptation=adaptation
    )
