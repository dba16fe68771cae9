"""Detection of endpoints: pairs of columns with a time to an event and its status."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from foldwise.core.arrays import Array, parse_numbers
from foldwise.io.sheets.labels import normalize_label

_ENDPOINT_ACRONYMS = r"(os|dss|css|efs|dmfs|[dpr]f[si])"
_TIME = re.compile(
    "time|months?|days?|years?|yrs|weeks?|duration|follow(ed)?up|^tte?|surv(ival)?|^aval$"
)
_BARE_TIME = re.compile(f"{_ENDPOINT_ACRONYMS}|fu|fup")
"""A name that is a time or a status, as its values decide."""
_NON_DURATION = re.compile("^age|birth|timepoint|yearof|collect|storage|extract|visit")
_STATUS = re.compile("status|stat$|events?|censor(ed|ing)?|cens|cnsr|indicator|flag|vital")
_EVENT = re.compile(
    f"dea(d|th)|died|deceased|mortality|relapse|recur|progress|metasta|^{_ENDPOINT_ACRONYMS}$"
)
_FOLLOW_UP = re.compile(
    f"surv|follow|timeto|^(fu|tte|time$|{_ENDPOINT_ACRONYMS})|{_ENDPOINT_ACRONYMS}$"
)
_STOP_TOKENS = re.compile("to|last|overall|^(fup?|os|e|t)$|dea(d|th)|died|deceased|mortality")
_STATUS_VALUE = re.compile(
    r"[012]|true|false|t|f|yes|no|y|n|\d ?:.*|alive|living|(disease|event).?free|"
    r"(no |non-?)?(dea[dt]|died|deceased|event|censor|relaps|recur|progress).*|"
    r".*(dea[dt]|died|mortality|compet).*|(alive|lost)\b.*"
)
_MIN_DISTINCT_TIMES, _MAX_DISTINCT_STATES = 6, 5
_MIN_VALID_FRACTION = 0.8
"""The minimum fraction of valid cells in a column. The rest may be `unknown` or mistyped."""


class Endpoint(NamedTuple):
    time: str
    status: str


def find_endpoints(columns: Mapping[str, Iterable[str]]) -> list[Endpoint]:
    """Return the endpoints among `columns`, by name and values. Overall survival comes first."""
    non_empty = {
        name: [cell for cell in cells if cell]
        for name, cells in columns.items()
        if _is_endpoint_name(name)
    }
    times = [name for name, cells in non_empty.items() if _is_time(name, cells)]
    statuses = [name for name, cells in non_empty.items() if _is_status(name, cells)]
    candidates = [
        Endpoint(time, status)
        for status in statuses
        for time in times
        if _extract_stem(time) == _extract_stem(status)
    ]
    paired = {name for endpoint in candidates for name in endpoint}
    times, statuses = (
        [name for name in names if name not in paired] for names in (times, statuses)
    )
    if len(times) == len(statuses) == 1 and _is_plausible_pair(times[0], statuses[0]):
        candidates.append(Endpoint(times[0], statuses[0]))
    confirmed = [
        candidate
        for candidate in candidates
        if _has_survival_terms(candidate, non_empty[candidate.status])
    ]
    return sorted(confirmed, key=lambda candidate: bool(_extract_stem(candidate.time)))


def find_event_statuses(columns: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the `columns` that are the status of an event, with or without a time."""
    non_empty = {name: [cell for cell in cells if cell] for name, cells in columns.items()}
    return [
        name
        for name, cells in non_empty.items()
        if _is_status(name, cells) and _has_survival_terms(Endpoint("", name), cells)
    ]


def extract_endpoint_features(features: Iterable[str], values: Array) -> dict[str, list[str]]:
    """Return, as text, the columns of `values` whose names could be those of a time or a status."""
    return {
        name: ["" if np.isnan(value) else f"{value:g}" for value in values[:, index]]
        for index, name in enumerate(features)
        if _is_endpoint_name(name)
    }


def _normalize_name(name: str) -> str:
    """Return the lower-case letters of `name`.

    GEO's suffix `:ch1` is removed, and its prefixes in `t.rfs` and `e.rfs` are expanded.
    """
    name = re.sub(r":ch\d$", "", name.casefold())
    name = re.sub("^e[._]", "event", re.sub("^t[._]", "time", name))
    return re.sub("[^a-z]", "", name)


def _extract_stem(name: str) -> str:
    """Return the common stem of `PFS_MONTHS` and `PFS_STATUS`; empty for overall survival."""
    return _STOP_TOKENS.sub("", _STATUS.sub("", _TIME.sub("", _normalize_name(name))))


def _is_endpoint_name(name: str) -> bool:
    letters = _normalize_name(name)
    return bool(_BARE_TIME.fullmatch(letters)) or any(
        pattern.search(letters) for pattern in (_TIME, _STATUS, _EVENT)
    )


def _is_time(name: str, cells: Sequence[str]) -> bool:
    letters = _normalize_name(name)
    if not (_TIME.search(letters) or _BARE_TIME.fullmatch(letters)) or _NON_DURATION.search(
        letters
    ):
        return False
    numbers = parse_numbers(cell.replace(",", ".") for cell in cells)
    is_time = numbers >= 0
    if len(set(numbers[is_time])) < _MIN_DISTINCT_TIMES:
        return False
    return bool(is_time.mean() >= _MIN_VALID_FRACTION)


def _is_status(name: str, cells: Sequence[str]) -> bool:
    if not (_STATUS.search(_normalize_name(name)) or _EVENT.search(_normalize_name(name))):
        return False
    states = list(map(normalize_label, cells))
    if not 2 <= len(set(states)) <= _MAX_DISTINCT_STATES:
        return False
    valid_count = sum(bool(_STATUS_VALUE.fullmatch(state)) for state in states)
    return valid_count >= _MIN_VALID_FRACTION * len(states)


def _is_plausible_pair(time: str, status: str) -> bool:
    """Return True for pairs such as (`follow_up`, `relapse`) and (`days_to_relapse`, `event`)."""
    if not _extract_stem(status):
        return True
    is_event_name = _EVENT.search(_normalize_name(status))
    return bool(
        not _extract_stem(time) and _FOLLOW_UP.search(_normalize_name(time)) and is_event_name
    )


def _has_survival_terms(endpoint: Endpoint, states: Sequence[str]) -> bool:
    """Return False for pairs like (`disease_duration`, `disease_status`), (`day`, `status`)."""
    text = " ".join([*map(_normalize_name, endpoint), *set(states)]).casefold()
    if _EVENT.search(text) or re.search("event|cens|cnsr|vital", text):
        return True
    return any(_FOLLOW_UP.search(_normalize_name(name)) for name in endpoint)
