"""Sums over risk sets, and the Cox estimators that use them.

A *signed time* is positive for an event and negative otherwise; censoring at zero is −0. Ties use
Breslow's method, as in glmnet.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from foldwise.core.arrays import Array, encode_labels
from foldwise.data.outcomes.range_sums import RangeSums


def has_event(signed_times: Array) -> Array:
    return ~np.signbit(signed_times) & ~np.isnan(signed_times)


class RiskSets:
    """Computes sums over risk sets along the last axis, within each stratum.

    A sample is at risk after its entry, up to and including its time.
    """

    def __init__(
        self, signed_times: Array, strata: Array | None = None, entries: Array | None = None
    ) -> None:
        self.events = has_event(signed_times).astype(np.float64)
        sample_count, times = len(signed_times), np.abs(signed_times)
        strata = np.zeros(sample_count, int) if strata is None else encode_labels(strata)
        self._bounds = list(pairwise([0, *np.cumsum(np.bincount(strata)).tolist()]))
        ranks = encode_labels(times if entries is None else np.append(times, entries))
        keys = strata * len(ranks) + ranks[:sample_count]
        self._order = np.argsort(keys, kind="stable")
        ordered = keys[self._order]
        # These index the result of `_accumulate`, which has one more entry for each stratum.
        self._first_tie = ordered.searchsorted(keys) + strata
        self._after_last_tie = ordered.searchsorted(keys, "right") + strata
        self._ranges: RangeSums | None = None
        if entries is not None:
            self._positions = ordered.searchsorted(keys)
            starts = ordered.searchsorted(strata * len(ranks) + ranks[sample_count:], "right")
            self._ranges = RangeSums(starts, ordered.searchsorted(keys, "right"))

    def sum_at_risk(self, values: Array) -> Array:
        """Return, per sample, the sum of `values` over the samples at risk at its time."""
        if self._ranges is not None:
            return self._ranges.sum_covering(values)[..., self._positions]
        return self._accumulate(values[..., self._order], is_reversed=True)[..., self._first_tie]

    def sum_up_to(self, values: Array) -> Array:
        """Return, per sample, the sum of `values` over the samples at whose time it is at risk."""
        if self._ranges is not None:
            return self._ranges.sum_within(values[..., self._order])
        sums = self._accumulate(values[..., self._order], is_reversed=False)
        return sums[..., self._after_last_tie]

    def _accumulate(self, values: Array, is_reversed: bool) -> Array:
        """Return each stratum's sums of its first 0, 1, … `values`; or of all but those.

        One running sum over all strata would lose a stratum's small hazards to rounding.
        """
        sums = np.zeros((*values.shape[:-1], values.shape[-1] + len(self._bounds)))
        step = -1 if is_reversed else 1
        for stratum, (start, end) in enumerate(self._bounds):
            output = sums[..., start + stratum : end + stratum + 1][..., ::step]
            np.cumsum(values[..., start:end][..., ::step], axis=-1, out=output[..., 1:])
        return sums

    def evaluate_cox(self, risks: Array) -> CoxState:
        """Return the Cox model at log relative hazards `risks`, of shape (..., samples)."""
        shifted = risks - risks.max(axis=-1, keepdims=True)
        hazards = np.exp(shifted)
        totals = np.maximum(self.sum_at_risk(hazards), 1e-150)
        expected = hazards * self.sum_up_to(self.events / totals)
        return CoxState(self, hazards, totals, expected, self.events * (np.log(totals) - shifted))


@dataclass(frozen=True)
class CoxState:
    """A Cox model at fixed log relative hazards. Every array has shape (..., samples)."""

    risk_sets: RiskSets
    hazards: Array
    risk_set_totals: Array
    """The sum of `hazards` over each sample's risk set."""
    expected_events: Array
    """The expected number of events during each sample's follow-up."""
    losses: Array
    """Each event's term of the negative log partial likelihood."""

    @property
    def residuals(self) -> Array:
        """The martingale residuals: observed minus expected events."""
        return self.risk_sets.events - self.expected_events

    def compute_risk_set_means(self, x: Array) -> Array:
        """Return the hazard-weighted means of `x` (..., inputs, samples) over each risk set."""
        return (
            self.risk_sets.sum_at_risk(x * self.hazards[..., None, :])
            / self.risk_set_totals[..., None, :]
        )

    def compute_information(self, x: Array) -> Array:
        """Return the Hessian of the summed losses with respect to the coefficients of `x`."""
        means = self.compute_risk_set_means(x)[..., self.risk_sets.events > 0]
        weighted = x * np.sqrt(self.expected_events[..., None, :])
        return weighted @ weighted.swapaxes(-1, -2) - means @ means.swapaxes(-1, -2)

    def compute_score_residuals(self, x: Array, time_weights: Array | float = 1.0) -> Array:
        """Return each sample's term of the score of `x`, times `time_weights` at each time."""
        means, events = self.compute_risk_set_means(x), self.risk_sets.events * time_weights
        increments = events / self.risk_set_totals
        expected = x * self.risk_sets.sum_up_to(increments) - self.risk_sets.sum_up_to(
            means * increments
        )
        return events * (x - means) - self.hazards * expected

    def compute_influences(self, x: Array) -> Array:
        """Return each sample's influence on each coefficient of `x` (Lin and Wei 1989)."""
        covariance = np.linalg.pinv(self.compute_information(x), hermitian=True)
        return covariance @ self.compute_score_residuals(x)


def fit_cox(
    x: Array, risk_sets: RiskSets, lower_bounds: Array | float = -np.inf, ridge: float = 1e-8
) -> Array:
    """Return Cox coefficients (grid, inputs) for `x` (grid, inputs, samples).

    The solver is a projected Newton method with step halving.
    """

    def compute_loss(beta: Array) -> tuple[Array, CoxState]:
        state = risk_sets.evaluate_cox(np.einsum("gm,gmn->gn", beta, x))
        return state.losses.sum(axis=1) + ridge * (beta**2).sum(axis=1) / 2, state

    beta, identity = np.maximum(np.zeros(x.shape[:2]), lower_bounds), np.eye(x.shape[1])
    loss, state = compute_loss(beta)
    for _ in range(50):
        gradient = ridge * beta - np.einsum("gmn,gn->gm", x, state.residuals)
        is_free = ~((beta <= lower_bounds) & (gradient > 0))
        hessian = np.where(is_free[:, None] & is_free[..., None], state.compute_information(x), 0)
        step = np.linalg.solve(hessian + ridge * identity, -(gradient * is_free)[..., None])[..., 0]
        if -(step * gradient).sum(axis=1).min() < 1e-10:
            break
        for _ in range(30):
            trial = np.maximum(beta + step, lower_bounds)
            trial_loss, state = compute_loss(trial)
            is_worse = trial_loss > loss + 1e-9
            if not is_worse.any():
                break
            step[is_worse] /= 2
        beta, loss = trial, trial_loss
    return beta
