"""Markov chain Monte Carlo over the subsets of effects of a `SparseRegression`.

The prior is a spike and slab: the number of effects is geometric, and all subsets of one size are
equally likely, which corrects for multiplicity (Scott and Berger 2010).

A step removes one effect from the model, or none. It then proposes to add any one effect, or none,
with the probabilities of the `QuadraticApproximation`, so correlated features replace each other
in a single step. A Metropolis-Hastings test on the outcome's own likelihood corrects the proposal.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from foldwise.core.arrays import Array
from foldwise.evaluation.biomarkers.likelihood import (
    ModelFit,
    QuadraticApproximation,
    SparseRegression,
)

MAX_MODEL_SIZE = 150
_SIZE_RATIO = 0.5
"""The prior probability of k + 1 effects over that of k."""
_CHAIN_COUNT = 4
_ADAPTATION_COUNT = 3
_EPOCHS_PER_ADAPTATION = 6
_EPOCH_COUNT = 50
_MAX_STEP_COUNT = 2000
"""Limits the epochs of a chain whose models are large."""
_MIN_EMPTY_PROBABILITY = 0.1
"""The least probability of proposing no effect, so that an overstated one can leave the model."""
_MIN_LOG_WEIGHT = -60.0

type Model = tuple[int, ...]
"""Effect indices, in ascending order."""


@dataclass(frozen=True)
class PosteriorSample:
    models: list[Model]
    """The distinct models that the chains visited."""
    probabilities: Array
    """The posterior probability of each of `models`."""
    coefficients: list[Array]
    """The coefficients of the effects of each of `models`."""
    proposal_totals: Array
    """By effect, the sum of its proposal probabilities: a smooth ranking of rare visitors."""
    epoch_count: int
    """The number of times that the chains could have removed each effect."""


def sample_posterior(regression: SparseRegression, rng: np.random.Generator) -> PosteriorSample:
    """Return the pooled sample of independent chains, each of which starts from the empty model."""
    probabilities: dict[Model, float] = {}
    coefficients: dict[Model, Array] = {}
    proposal_totals, total_epoch_count = np.zeros(regression.effect_count), 0
    for _ in range(_CHAIN_COUNT):
        chain = _Chain(regression, rng)
        for _ in range(_ADAPTATION_COUNT):
            for _ in range(_EPOCHS_PER_ADAPTATION):
                for _ in range(_count_slots(len(chain.model))):
                    chain.take_step()
            chain.adapt()
        slot_count = _count_slots(len(chain.model))
        epoch_count = min(_EPOCH_COUNT, _MAX_STEP_COUNT // slot_count)
        step_count = epoch_count * slot_count
        step_weight = 1 / (step_count * _CHAIN_COUNT)
        for _ in range(step_count):
            proposal_totals += chain.take_step()
            probabilities[chain.model] = probabilities.get(chain.model, 0) + step_weight
            coefficients[chain.model] = chain.fit.coefficients[regression.nuisance_count :]
        total_epoch_count += epoch_count
    return PosteriorSample(
        list(probabilities),
        np.array(list(probabilities.values())),
        list(coefficients.values()),
        proposal_totals,
        total_epoch_count,
    )


def _count_empty_slots(model_size: int) -> int:
    return max(3, model_size // 3)


def _count_slots(model_size: int) -> int:
    """Return the steps in an epoch. A step picks a slot, which has an effect or is empty."""
    return model_size + _count_empty_slots(model_size)


class _Chain:
    def __init__(self, regression: SparseRegression, rng: np.random.Generator) -> None:
        self._regression, self._rng = regression, rng
        self._max_size = min(
            MAX_MODEL_SIZE, regression.effect_count, regression.residual_degrees_of_freedom // 2
        )
        self.model: Model = ()
        self.fit = regression.fit(self.model, np.zeros(regression.nuisance_count))
        self.adapt()

    def adapt(self) -> None:
        """Estimate the dispersion and centre the proposals at `model`. For burn-in only."""
        self._regression = self._regression.estimate_dispersion(self.model, self.fit)
        self.fit = self._regression.fit(self.model, self.fit.coefficients)
        self._fits: dict[Model, ModelFit] = {self.model: self.fit}
        self._approximation = QuadraticApproximation(self._regression, self.model, self.fit)
        self._conditional = self._approximation.condition_on(self.model)

    def take_step(self) -> Array:
        """Update one slot, and return the probability with which each effect was proposed."""
        model, no_effect = self.model, self._regression.effect_count
        slot_draw, proposal_draw, acceptance_draw = self._rng.random(3).tolist()
        slot = int(slot_draw * _count_slots(len(model)))
        current = model[slot] if slot < len(model) else no_effect
        others = model[:slot] + model[slot + 1 :]
        if len(others) == self._max_size:
            return np.zeros(no_effect)

        log_prior_odds = self._compute_log_prior_odds(len(others))
        scores, precisions = self._conditional.exclude(slot)
        probabilities = self._compute_proposal(scores, precisions, others, log_prior_odds)
        cumulative = probabilities.cumsum()
        proposed = int(cumulative.searchsorted(proposal_draw * cumulative[-1], "right"))
        if proposed != current:
            proposed_model = others if proposed == no_effect else tuple(sorted((*others, proposed)))
            proposed_fit = self._get_fit(proposed_model, scores, precisions)
            log_ratio = (
                proposed_fit.log_marginal_likelihood
                - self.fit.log_marginal_likelihood
                + log_prior_odds * (len(proposed_model) - len(model))
                + log(probabilities[current] / probabilities[proposed])
            )
            if log(1 - acceptance_draw) < log_ratio:
                self.model, self.fit = proposed_model, proposed_fit
                self._conditional = self._approximation.condition_on(self.model)
        return probabilities[:-1]

    def _compute_log_prior_odds(self, size: int) -> float:
        """Return the log odds of adding a given effect to a model of `size`, before the data.

        They include the probability with which each of the two models picks this slot.
        """
        prior_odds = _SIZE_RATIO * (size + 1) / (self._regression.effect_count - size)
        slot_odds = _count_slots(size) / (_count_empty_slots(size) * _count_slots(size + 1))
        return log(prior_odds * slot_odds)

    def _compute_proposal(
        self, scores: Array, precisions: Array, others: Model, log_prior_odds: float
    ) -> Array:
        """Return the probability of adding each effect to `others`, and lastly of adding none."""
        log_weights = np.empty(len(scores) + 1, np.float32)
        log_weights[:-1] = self._approximation.compute_log_bayes_factors(scores, precisions)
        log_weights[-1] = -log_prior_odds
        excluded = list(others)
        log_weights[excluded] = -np.inf
        weights = np.exp(np.maximum(log_weights - log_weights.max(), _MIN_LOG_WEIGHT)).astype(float)
        weights[excluded] = 0
        weights *= (1 - _MIN_EMPTY_PROBABILITY) / weights.sum()
        weights[-1] += _MIN_EMPTY_PROBABILITY
        return weights

    def _get_fit(self, model: Model, scores: Array, precisions: Array) -> ModelFit:
        """Return the fit of `model`, warm-started from the current one if it is not cached."""
        if model not in self._fits:
            nuisance_count = self._regression.nuisance_count
            coefficients = self.fit.coefficients.tolist()
            by_effect = dict(zip(self.model, coefficients[nuisance_count:], strict=True))
            start = coefficients[:nuisance_count] + [
                by_effect[effect] if effect in by_effect else scores[effect] / precisions[effect]
                for effect in model
            ]
            self._fits[model] = self._regression.fit(model, np.array(start))
        return self._fits[model]
