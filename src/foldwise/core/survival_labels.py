"""Conversion between survival labels and arrays.

A label is `12.5` for an event, `12.5+` if censored and `12.5*` for a competing event. With delayed
entry it is an interval, `(3,12.5+]`, as in R's `Surv`. A pooled cohort follows: `12.5 in north`.

A signed time is positive for an event and negative otherwise; censoring at zero is −0.
"""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Array, parse_numbers

CENSORED_SUFFIX, COMPETING_SUFFIX = "+", "*"
_STRATUM_SEPARATOR = " in "
_INTERVAL = re.compile(r"\((.*),(.*)\]")


class FollowUp(NamedTuple):
    """The contents of survival labels, with one entry per sample. None if no label has it."""

    signed_times: Array
    """NaN for an unlabelled sample."""
    entries: Array | None = None
    """The time after which a sample is at risk; −inf if it always was."""
    is_competing: Array | None = None
    strata: Array | None = None
    """The name of each sample's pooled cohort."""


def format_survival_labels(follow_up: FollowUp) -> Array:
    """Return each sample's label, or "" if it has no time."""
    signed_times, entries, is_competing, strata = follow_up
    suffixes = np.where(np.signbit(signed_times), CENSORED_SUFFIX, "").astype(object)
    if is_competing is not None:
        suffixes[is_competing] = COMPETING_SUFFIX
    labels = _format_times(np.abs(signed_times)) + suffixes
    if entries is not None:
        intervals = "(" + _format_times(entries) + "," + labels + "]"
        labels = np.where(np.isfinite(entries), intervals, labels)
    if strata is not None:
        labels = labels + _STRATUM_SEPARATOR + strata
    return np.where(np.isnan(signed_times), "", labels)


def _format_times(times: Array) -> Array:
    return np.array([repr(float(time)).removesuffix(".0") for time in times.tolist()], object)


def parse_survival_labels(labels: Iterable[object]) -> FollowUp:
    """Return the contents of `labels`. An invalid label has the signed time NaN."""
    entry_texts, exit_texts, strata = [], [], []
    for label in labels:
        text, _, stratum = str(label).partition(_STRATUM_SEPARATOR)
        interval = _INTERVAL.fullmatch(text)
        entry_texts.append(interval[1] if interval else "")
        exit_texts.append(interval[2] if interval else text)
        strata.append(stratum)
    is_competing = np.array([text.endswith(COMPETING_SUFFIX) for text in exit_texts], bool)
    is_censored = np.array([text.endswith(CENSORED_SUFFIX) for text in exit_texts], bool)
    times = parse_numbers(text.rstrip(CENSORED_SUFFIX + COMPETING_SUFFIX) for text in exit_texts)
    has_entry = np.array([text != "" for text in entry_texts], bool)
    entries = np.where(has_entry, parse_numbers(entry_texts), -math.inf)
    times[~((times >= 0) & (entries < times))] = np.nan
    return FollowUp(
        np.copysign(times, np.where(is_censored | is_competing, -1.0, 1.0)),
        entries if has_entry.any() else None,
        is_competing if is_competing.any() else None,
        np.array(strata, object) if any(strata) else None,
    )
