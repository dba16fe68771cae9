"""Default horizons for survival predictions."""

import numpy as np

from foldwise.core.arrays import Array
from foldwise.data.outcomes.risk_sets import has_event

_MIN_AT_RISK_FRACTION = 0.15
_MAX_HORIZONS = 3


def choose_default_horizons(signed_times: Array) -> list[float]:
    """Return round times near the event-time quartiles, with enough samples still at risk."""
    times = np.abs(signed_times)
    event_times = times[has_event(signed_times) & (times > 0)]
    if not len(event_times):
        return [1.0]
    max_horizon = max(
        float(np.quantile(times, 1 - _MIN_AT_RISK_FRACTION)), float(event_times.min())
    )
    quartiles = np.quantile(event_times, np.arange(1, _MAX_HORIZONS + 1) / (_MAX_HORIZONS + 1))
    candidates = _list_round_times(float(event_times.min()), max_horizon)
    if not len(candidates):
        return [float(event_times.min())]
    nearest_indices = np.abs(np.log(candidates / quartiles[:, None])).argmin(axis=1)
    return sorted(set(candidates[nearest_indices].tolist()))


def _list_round_times(min_time: float, max_time: float) -> Array:
    """Return the round times from `min_time` to `max_time`.

    These have one significant digit, or begin with 15 or 25. If there are none, two digits are
    allowed.
    """
    powers = range(int(np.floor(np.log10(min_time))) - 1, int(np.log10(max_time)) + 1)
    for digits in ([10, 15, 20, 25, *range(30, 100, 10)], range(10, 100)):
        times = np.array([float(f"{digit}e{power}") for power in powers for digit in digits])
        times = times[(min_time <= times) & (times <= max_time)]
        if len(times):
            break
    return times
