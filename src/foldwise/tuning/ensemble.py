"""Construction of ensembles from the base learners' out-of-fold predictions.

Base learners of one assay are averaged with softmax weights. Assays are then stacked with one score
each, so that an assay with many features cannot dominate a small one or a covariate.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from foldwise.config.families import FAMILIES, is_linear_learner
from foldwise.config.model_id import ModelId
from foldwise.config.names import (
    COMBINED,
    COVARIATES,
    ENSEMBLE,
    LINEAR,
    OMICS,
)
from foldwise.config.settings import FitSettings
from foldwise.core.arrays import Array
from foldwise.data.outcomes.base import Outcome
from foldwise.inference.calibration import make_calibration
from foldwise.inference.postprocessing import WeightedEnsemble
from foldwise.tuning.inner_cv import has_min_class_count
from foldwise.tuning.objectives import make_objective
from foldwise.tuning.search_space import LearnerSpec, SearchSpace

TEMPERATURE = 1.5
"""A model whose inner log loss exceeds the best by TEMPERATURE / √n has 1/e of its weight.

With few samples such differences are mostly noise, so the weights are more uniform.
"""
NULL_GAIN = 4.0
"""The gain that tuning can reach on pure noise. It is informative with probability 0.5."""
MIN_STACKING_CLASS_COUNT = 10
"""Minimum number of complete samples per class for a subset of assays to be stacked."""


@dataclass
class EnsembleBuilder:
    """Accumulates ensembles and their out-of-fold predictions."""

    outcome: Outcome
    oof_predictions: dict[str, Array]
    """By name, for the base learners and each ensemble added so far."""
    ensembles: dict[str, WeightedEnsemble] = field(default_factory=dict)
    fallback_models: dict[str, list[str]] = field(default_factory=dict)

    def get_scored_indices(self, names: Iterable[str]) -> Array:
        """Return the rows for which all models in `names` have out-of-fold predictions."""
        scores = np.array([self.oof_predictions[name][:, 0] for name in names])
        return np.flatnonzero(~np.isnan(scores).any(axis=0))

    def compute_gain(self, name: str) -> float:
        """Return the out-of-fold log-likelihood of model `name` minus that of the null model."""
        row_indices = self.get_scored_indices([name])
        outcome, scores = self.outcome.take(row_indices), self.oof_predictions[name][row_indices]
        prior_scores = make_calibration(outcome).to_scores(outcome.encoded_targets.mean(axis=0))
        objective = make_objective(outcome)
        null_loss = objective.compute_log_loss(np.tile(prior_scores, (len(row_indices), 1)))
        return float(null_loss - objective.compute_log_loss(scores)) * len(row_indices)

    def add_ensemble(self, name: str, ensemble: WeightedEnsemble) -> None:
        self.ensembles[name] = ensemble
        self.oof_predictions[name] = make_calibration(self.outcome).normalize_scores(
            ensemble.apply(self.oof_predictions)
        )

    def add_best(self, name: str, learner_names: Sequence[str]) -> None:
        """Add `name` as an alias of the best of `learner_names`."""
        if list(learner_names) != [name]:
            best = max(learner_names, key=self.compute_gain)
            self.add_ensemble(
                name, WeightedEnsemble({best: 1.0}, np.zeros(self.oof_predictions[best].shape[1]))
            )

    def add_average(self, name: str, learner_specs: Mapping[str, LearnerSpec]) -> None:
        """Add a softmax-weighted average, which has lower variance than selection or stacking."""
        if len({spec.model_name for spec in learner_specs.values()}) == 1:
            self.add_best(name, list(learner_specs))
            return
        row_indices = self.get_scored_indices(learner_specs)
        scores = np.array(
            [self.oof_predictions[learner_name][row_indices] for learner_name in learner_specs]
        )
        losses = make_objective(self.outcome.take(row_indices)).compute_log_loss(scores)
        weights = np.exp((losses.min() - losses) * np.sqrt(len(row_indices)) / TEMPERATURE)
        weights *= [FAMILIES[spec.family].prior_weight for spec in learner_specs.values()]
        weights /= weights.sum()
        weights_by_name = dict(zip(learner_specs, weights.tolist(), strict=True))
        self.add_ensemble(name, WeightedEnsemble(weights_by_name, np.zeros(scores.shape[2])))

    def add_stack(self, name: str, components: Sequence[str], shrink_weak: bool = False) -> None:
        """Add a stacked ensemble. `shrink_weak` down-weights components that may be noise."""
        row_indices = self.get_scored_indices(components)
        scores = np.array(
            [self.oof_predictions[component][row_indices] for component in components]
        )
        calibration = make_calibration(self.outcome.take(row_indices))
        weights, offsets = calibration.fit_stacking_weights(scores)
        if shrink_weak:
            gains = np.array([self.compute_gain(component) for component in components])
            weights = weights * compute_shrinkage_factors(gains)
            [slope], offsets = calibration.fit_stacking_weights(
                np.tensordot(weights, scores, 1)[None]
            )
            weights = slope * weights
        contributions = (
            weights * calibration.to_linear_scale(scores).std(axis=1).mean(axis=1) + 1e-12
        )
        fractions = dict(
            zip(components, (contributions / contributions.sum()).tolist(), strict=True)
        )
        self.add_ensemble(
            name,
            WeightedEnsemble(
                dict(zip(components, weights.tolist(), strict=True)), offsets, fractions
            ),
        )

    def correct_prior(self, name: str, all_indices: Array) -> None:
        """Shift `name` to the prior of `all_indices`, so that having an assay is uninformative."""
        row_indices, ensemble = self.get_scored_indices([name]), self.ensembles[name]
        if len(row_indices) < len(all_indices):
            outcome = self.outcome.take(row_indices)
            shift = make_calibration(outcome).compute_prior_offset(
                self.outcome.take(all_indices), self.oof_predictions[name][row_indices]
            )
            self.add_ensemble(name, replace(ensemble, offsets=ensemble.offsets + shift))


def compute_shrinkage_factors(gains: Array) -> Array:
    """Return the probability that each assay is informative or that none is, from their `gains`.

    An assay therefore loses weight only beside one that is clearly informative. If all are weak,
    the differences between their gains are noise, and must not select one of them.
    """
    probabilities = 1 / (1 + np.exp((NULL_GAIN - np.maximum(gains, 0)) / 2))
    return probabilities + np.prod(1 - probabilities)


def build_ensembles(
    search_spaces: Sequence[SearchSpace],
    oof_predictions: Mapping[str, Array],
    outcome: Outcome,
    validation_indices: Array,
) -> tuple[EnsembleBuilder, list[str]]:
    """Return the ensembles and the model names, the primary model first.

    `oof_predictions` omits search spaces that could not be fitted; their models keep their names
    and score no samples. `validation_indices` are the rows held out by any inner fold.
    """
    builder, assays, secondary_names = EnsembleBuilder(outcome, dict(oof_predictions)), [], []
    for assay in dict.fromkeys(
        search_space.assay for search_space in search_spaces if search_space.assay != COVARIATES
    ):
        assay_model, *other_names = _add_assay_ensembles(
            builder,
            assay,
            [search_space for search_space in search_spaces if search_space.assay == assay],
        )
        assays.append(assay_model)
        secondary_names += other_names
    names = assays
    if search_spaces[0].assay != OMICS:
        names = _add_multi_assay_ensembles(builder, assays, validation_indices)
    if search_spaces[-1].assay == COVARIATES:
        builder.add_best(COVARIATES, list(search_spaces[-1].learner_specs))
        add_covariate_ensembles(builder, COMBINED, names[0], validation_indices)
        names, secondary_names = [COMBINED, *names], [*secondary_names, COVARIATES]
    builder.fallback_models |= {
        name: []
        for name in [*names, *secondary_names]
        if name not in builder.oof_predictions and name not in builder.fallback_models
    }
    return builder, [*names, *secondary_names]


def add_linear_ensemble(
    builder: EnsembleBuilder,
    search_spaces: Sequence[SearchSpace],
    names: list[str],
    settings: FitSettings,
    validation_indices: Array,
) -> str:
    """Add `linear`, which is built as `ensemble` is from the linear learners, to `names` too.

    Return its name, or "" if there is no ensemble or linear learner, or the study uses the name.
    """
    specs_by_assay: dict[str, dict[str, LearnerSpec]] = {}
    for search_space in search_spaces:
        for name, spec in search_space.learner_specs.items():
            if _has_linear_scores(spec, search_space, settings):
                specs_by_assay.setdefault(search_space.assay, {})[name] = spec
    is_name_taken = LINEAR in settings.models or LINEAR in names
    if ENSEMBLE not in names or is_name_taken or not specs_by_assay:
        return ""

    names.append(LINEAR)
    if OMICS in specs_by_assay:
        builder.add_average(LINEAR, specs_by_assay[OMICS])
        return LINEAR
    components = []
    for assay, learner_specs in specs_by_assay.items():
        if learner_specs.keys() <= builder.oof_predictions.keys():
            components.append(f"{LINEAR}:{assay}")
            builder.add_average(components[-1], learner_specs)
    stack_names = _add_subset_stacks(builder, components, {}, validation_indices)
    builder.fallback_models[LINEAR] = list(stack_names.values())
    return LINEAR


def _has_linear_scores(spec: LearnerSpec, search_space: SearchSpace, settings: FitSettings) -> bool:
    """Return True if the learner's log-odds, risks or numbers are linear in the omics features."""
    if not search_space.preprocessing or search_space.preprocessing.polynomial:
        return False
    predicts_fractions = FAMILIES[spec.family].score_type == "votes" and not settings.calibrate
    return is_linear_learner(spec.options) and not predicts_fractions


def _add_assay_ensembles(
    builder: EnsembleBuilder, assay: str, search_spaces: Sequence[SearchSpace]
) -> list[str]:
    """Add the ensembles of `assay`, and return its overall, alternative and family names."""
    learner_specs = {
        name: spec
        for search_space in search_spaces
        for name, spec in search_space.learner_specs.items()
    }
    families: dict[str, list[str]] = {}
    for name, spec in learner_specs.items():
        families.setdefault(ModelId(assay, learner=spec.model_name).name, []).append(name)
    assay_model = assay
    if assay == OMICS:
        assay_model = ENSEMBLE if len(families) > 1 else next(iter(families))
    alternatives = [search_space for search_space in search_spaces if search_space.alternative]
    if learner_specs.keys() <= builder.oof_predictions.keys():
        for search_space in alternatives:
            builder.add_average(search_space.alternative, search_space.learner_specs)
        for name, learner_names in families.items():
            builder.add_best(name, learner_names)
        if assay_model not in families:
            builder.add_average(assay_model, learner_specs)
    family_names = list(families) if len(families) > 1 else []
    return [
        assay_model,
        *(search_space.alternative for search_space in alternatives),
        *family_names,
    ]


def _add_multi_assay_ensembles(
    builder: EnsembleBuilder, assays: list[str], validation_indices: Array
) -> list[str]:
    """Add a calibrated ensemble for each subset of `assays`, and return the model names."""
    names_by_subset = {tuple(assays): ENSEMBLE}
    if len(assays) > 2:
        names_by_subset |= {
            tuple(assay for assay in assays if assay != omitted): ModelId(
                omitted_assay=omitted
            ).name
            for omitted in assays
        }
    fitted_assays = [assay for assay in assays if assay in builder.oof_predictions]
    stack_names = _add_subset_stacks(builder, fitted_assays, names_by_subset, validation_indices)
    for model_assays, name in names_by_subset.items():
        builder.fallback_models[name] = [
            stack_name
            for subset, stack_name in stack_names.items()
            if set(subset) <= set(model_assays)
        ]
    return [ENSEMBLE, *assays, *list(names_by_subset.values())[1:]]


def _add_subset_stacks(
    builder: EnsembleBuilder,
    components: list[str],
    names_by_subset: Mapping[tuple[str, ...], str],
    validation_indices: Array,
) -> dict[tuple[str, ...], str]:
    """Stack each subset of `components`, and return the stacks' names in order of preference."""
    names: dict[tuple[str, ...], str] = {(component,): component for component in components}
    for component in components:
        builder.correct_prior(component, validation_indices)
    for size in range(2, len(components) + 1):
        for subset in combinations(components, size):
            row_indices = builder.get_scored_indices(subset)
            if len(row_indices) == len(validation_indices) or has_min_class_count(
                builder.outcome, row_indices, MIN_STACKING_CLASS_COUNT
            ):
                names[subset] = name = names_by_subset.get(subset, "+".join(subset))
                builder.add_stack(name, subset, shrink_weak=True)
                builder.correct_prior(name, validation_indices)
    ranked = sorted(names, key=lambda subset: (-len(subset), -builder.compute_gain(names[subset])))
    return {subset: names[subset] for subset in ranked}


def add_covariate_ensembles(
    builder: EnsembleBuilder, name: str, omics_model: str, validation_indices: Array
) -> None:
    """Add `name`, which stacks the covariates with `omics_model` or with its fallback models."""
    stack_names = []
    for index, component in enumerate(builder.fallback_models.get(omics_model, [omics_model])):
        stack_names.append(f"{COVARIATES}+{component}" if index else name)
        builder.add_stack(stack_names[-1], [COVARIATES, component])
        builder.correct_prior(stack_names[-1], validation_indices)
    if omics_model in builder.fallback_models:
        builder.fallback_models[name] = stack_names
