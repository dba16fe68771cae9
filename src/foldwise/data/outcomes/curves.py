"""The Kaplan-Meier estimator, and Aalen and Johansen's extension of it to competing events."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.core.arrays import Array

_NORMAL_95 = 1.959964


@dataclass(frozen=True)
class SurvivalCurve:
    """The probability of not having had the event, with a step at each of `times`."""

    times: Array
    """The distinct times of entry and exit."""
    at_risk: Array
    events: Array
    competing_events: Array

    @classmethod
    def from_follow_up(
        cls, times: Array, is_event: Array, is_competing: Array, entries: Array
    ) -> SurvivalCurve:
        """Count samples that are at risk after `entries`, up to and including `times`."""
        steps = np.union1d(times, entries[np.isfinite(entries)])
        at_risk = np.sort(entries).searchsorted(steps) - np.sort(times).searchsorted(steps)
        events, competing_events = (
            np.bincount(steps.searchsorted(times[mask]), minlength=len(steps))
            for mask in (is_event, is_competing)
        )
        return cls(steps, at_risk, events, competing_events)

    @cached_property
    def hazards(self) -> Array:
        """The fraction of those at risk that have the event at each time."""
        return self.events / np.maximum(self.at_risk, 1)

    @cached_property
    def competing_hazards(self) -> Array:
        return self.competing_events / np.maximum(self.at_risk, 1)

    @cached_property
    def overall_survival(self) -> Array:
        """The probability of no event of either kind, before each time and after the last."""
        fractions = np.maximum(1 - self.hazards - self.competing_hazards, 0)
        return np.append(1.0, np.cumprod(fractions))

    @cached_property
    def survival(self) -> Array:
        """One minus the cumulative incidence. Without competing events, Kaplan and Meier's."""
        competing_incidence = np.cumsum(self.overall_survival[:-1] * self.competing_hazards)
        return np.minimum(self.overall_survival[1:] + competing_incidence, 1)

    def evaluate(self, times: Array) -> Array:
        """Return `survival` at `times`."""
        return np.append(1.0, self.survival)[self.times.searchsorted(times, "right")]

    def compute_later_fraction(self, start_time: float, horizon: float) -> float:
        """Return log `survival` at `horizon` given no exit by `start_time`, over that overall."""
        earlier, survival = self.evaluate(np.array([min(start_time, horizon), horizon]))
        remaining = self.overall_survival[self.times.searchsorted(start_time, "right")]
        if not (0 < survival < 1 and remaining > 0):
            return 1.0
        later_survival = max(1 - (earlier - survival) / remaining, 1e-12)
        return float(np.log(later_survival) / np.log(survival))

    def compute_variance(self) -> Array:
        """Return the delta-method variance of `survival`; Greenwood's without competing events."""
        at_risk, exits = np.maximum(self.at_risk, 1), self.events + self.competing_events
        survival, previous = self.survival, self.overall_survival[:-1]
        greenwood = exits / at_risk / np.maximum(at_risk - exits, 1)
        covariances = previous * self.hazards / at_risk
        # The terms have the incidence after each step, survival[step] − survival[now], expanded.
        return (
            survival**2 * np.cumsum(greenwood)
            - 2 * survival * np.cumsum(survival * greenwood - covariances)
            + np.cumsum(survival**2 * greenwood - 2 * survival * covariances)
            + np.cumsum(previous * covariances * (1 - self.hazards))
        ).clip(min=0)

    def compute_interval(self) -> tuple[Array, Array]:
        """Return 95% bounds of `survival` on the log-log scale; NaN where it is 0 or 1."""
        is_inside = (self.survival > 0) & (np.cumsum(self.events) > 0)
        survival = np.where(is_inside, self.survival, np.nan)
        error = np.sqrt(self.compute_variance()) / survival
        power = np.exp(np.minimum(-_NORMAL_95 * error / np.log(survival), 100))
        return survival**power, survival ** (1 / power)

    def to_columns(self, is_incidence: bool) -> dict[str, Array]:
        """Return the curve and its bounds as a table, of cumulative incidence if `is_incidence`."""
        lower, upper = self.compute_interval()
        counts = {"time": self.times, "at_risk": self.at_risk, "events": self.events}
        if not is_incidence:
            return counts | {"survival": self.survival, "lower": lower, "upper": upper}
        return counts | {
            "competing_events": self.competing_events,
            "incidence": 1 - self.survival,
            "lower": 1 - upper,
            "upper": 1 - lower,
        }

    def compute_influence(
        self, times: Array, is_event: Array, is_competing: Array, entries: Array, horizon: float
    ) -> Array:
        """Return the influence on the incidence at `horizon` of each sample of `from_follow_up`."""
        later_incidence = self.survival - self.evaluate(np.array(horizon))
        remaining = np.maximum(1 - self.hazards - self.competing_hazards, 1e-12)
        scale = (self.times <= horizon) / np.maximum(self.at_risk, 1)
        competing_effects = -scale * later_incidence / remaining
        event_effects = scale * self.overall_survival[:-1] + competing_effects
        expected = event_effects * self.hazards + competing_effects * self.competing_hazards
        cumulative = np.append(0, np.cumsum(expected))
        steps = self.times.searchsorted(times)
        observed = is_event * event_effects[steps] + is_competing * competing_effects[steps]
        influence: Array = (
            observed - cumulative[steps + 1] + cumulative[self.times.searchsorted(entries, "right")]
        )
        return influence


def fit_matching_hazard(hazards: Array, risks: Array) -> Array:
    """Return the cumulative baseline hazard at which `risks` have the mean survival of `hazards`.

    `hazards` are a `SurvivalCurve`'s, of either cause.
    """
    target_hazard = np.cumsum(hazards)  # Nelson-Aalen
    if not target_hazard.any():
        return target_hazard
    lowest, highest = np.log(target_hazard[target_hazard > 0][[0, -1]])
    grid = np.linspace(lowest - risks.max(), highest - risks.min(), 500)
    survival = np.array([np.exp(-np.exp(log_hazard + risks)).mean() for log_hazard in grid])
    log_hazards = np.interp(-np.exp(-target_hazard), -survival, grid)
    return np.where(target_hazard > 0, np.exp(log_hazards), 0)
