"""The part of a survival model that converts risk scores to probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from foldwise.core.arrays import Array
from foldwise.core.column_schema import MIN_PARTICIPANTS
from foldwise.core.serializable import Serializable

STEPS_PER_HORIZON = 5
"""The number of steps in which cumulative incidence is integrated from one horizon to the next."""
MAX_LOG_HAZARD = 100


@dataclass(frozen=True)
class BaselineHazard(Serializable, serialized_name="Baseline"):
    """The cumulative hazard at a risk score of zero, and the cutoffs between risk groups."""

    times: Array
    hazard: Array
    cutoffs: Array
    has_event_times: bool = True
    """Whether `times` are the training events'. In a shared model they are the horizons."""
    competing_hazard: Array | None = None
    """The cumulative hazard of competing events at `times`, if the study has them."""
    competing_slope: float = 0.0
    """The log hazard ratio of a competing event per unit of the risk score."""

    def prepend(self, earlier: BaselineHazard, start_time: float) -> BaselineHazard:
        """Return the hazards of `earlier` up to `start_time`, followed by these later ones."""
        count = earlier.times.searchsorted(start_time, "right")

        def join_hazards(first: Array, second: Array) -> Array:
            return np.append(first[:count], first[:count].max(initial=0) + second)

        competing_hazard = None
        if earlier.competing_hazard is not None and self.competing_hazard is not None:
            competing_hazard = join_hazards(earlier.competing_hazard, self.competing_hazard)
        return replace(
            self,
            times=np.append(earlier.times[:count], self.times),
            hazard=join_hazards(earlier.hazard, self.hazard),
            competing_hazard=competing_hazard,
        )

    def summarize(self, horizons: Sequence[float]) -> BaselineHazard:
        """Return the hazards that `predict_survival` needs for `horizons`, without event times.

        With competing events, each horizon occurs `STEPS_PER_HORIZON` times. A step before a
        horizon merges at least `MIN_PARTICIPANTS` event times, and does not record when it ends.
        """
        if not self.has_event_times:
            return self
        times = np.array(horizons, np.float64)
        ends, competing_hazard = self.times.searchsorted(times, "right"), None
        if self.competing_hazard is not None:
            times = times.repeat(STEPS_PER_HORIZON)
            ends = np.array([_divide_range(*pair) for pair in pairwise([0, *ends])], int).ravel()
            competing_hazard = np.append(0.0, self.competing_hazard)[ends]
        return replace(
            self,
            times=times,
            hazard=np.append(0.0, self.hazard)[ends],
            has_event_times=False,
            competing_hazard=competing_hazard,
        )

    def predict_survival(self, risks: Array, horizons: Sequence[float]) -> Array:
        """Return the probability of not having had the event, of shape (samples, horizons).

        With competing events it is one minus the cumulative incidence of the two cause-specific
        Cox models. Within a step, the causes share the exits in proportion to their hazards.
        """
        summary = self.summarize(horizons)
        hazards = np.outer(np.exp(np.minimum(risks, MAX_LOG_HAZARD)), np.append(0, summary.hazard))
        columns = summary.times.searchsorted(horizons, "right")
        if summary.competing_hazard is None:
            return np.exp(-hazards[:, columns])
        ratios = np.exp(np.minimum(self.competing_slope * risks, MAX_LOG_HAZARD))
        totals = hazards + np.outer(ratios, np.append(0, summary.competing_hazard))
        event_fractions = np.diff(hazards) / np.maximum(np.diff(totals), 1e-300)
        incidences = np.zeros(totals.shape)
        incidences[:, 1:] = np.cumsum(-np.diff(np.exp(-totals)) * event_fractions, axis=1)
        return 1 - incidences[:, columns].clip(0, 1)


def _divide_range(start: int, end: int) -> Array:
    """Return the ends of `STEPS_PER_HORIZON` parts of the range, of which the last may be empty."""
    part_count = np.clip((end - start) // MIN_PARTICIPANTS, 1, STEPS_PER_HORIZON)
    part_numbers = np.minimum(np.arange(1, STEPS_PER_HORIZON + 1), part_count)
    ends: Array = start + (end - start) * part_numbers // part_count
    return ends
