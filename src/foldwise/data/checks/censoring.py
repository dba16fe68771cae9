"""Checks for misused time-to-event columns, detected from their names and values."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
from scipy.special import gammaln

from foldwise.core.arrays import Array, encode_labels
from foldwise.core.findings import Finding
from foldwise.core.messages import format_examples
from foldwise.data.checks.endpoints import Endpoint, extract_endpoint_features, find_endpoints
from foldwise.data.checks.explained_variance import compute_adjusted_r2
from foldwise.data.checks.inputs import CheckInputs
from foldwise.io.sheets.validation import Mismatch

_DETERMINED_R2, _MIN_LEVEL_SIZE = 0.8, 4
_MAX_LOG_CHANCE = np.log(1e-4)
_MIN_RECORDED_FRACTION, _MAX_STRAY_FRACTION = 0.3, 0.05


def check_endpoints(
    sheet: Mapping[str, Array], column: str, times: Sequence[str], covariates: Collection[str]
) -> list[Finding]:
    """Return findings on the endpoints in `sheet`. `column` and `times` are the outcome's."""
    endpoints = find_endpoints(sheet)
    if not times:
        return _check_ignored_censoring(endpoints, column)
    return [
        *_check_mismatched_time(endpoints, Endpoint(times[0], column)),
        *_check_endpoint_inputs(endpoints, covariates, "Remove them from `covariates`"),
    ]


def check_event_covariates(
    covariates: Mapping[str, Array], is_event: Array, is_verified: Callable[[str], bool]
) -> list[Finding]:
    """Raise for a covariate that the event determines, or warn if it is verified."""
    findings = []
    for name, cells in covariates.items():
        if _is_missing_by_status(cells != "", is_event):
            reason = "is filled in according to whether the event occurred"
        elif _is_determined_by_status(cells, is_event):
            reason = "tells almost exactly which samples had the event"
        else:
            continue
        text = (
            f"The covariate '{name}' {reason}, so it was probably recorded after follow-up, and "
            "leaks the outcome. Remove it from `covariates`."
        )
        mismatch = Mismatch("endpoint-as-input", text, is_error=True)
        findings.append(mismatch.to_finding(name, is_verified(name)))
    return findings


def _is_missing_by_status(is_filled: Array, is_event: Array) -> bool:
    """Return True if one status has many of the values, and the other next to none."""
    if is_event.all() or not is_event.any():
        return False
    fractions = sorted([is_filled[is_event].mean(), is_filled[~is_event].mean()])
    if fractions[0] > _MAX_STRAY_FRACTION or fractions[1] < _MIN_RECORDED_FRACTION:
        return False
    return bool(_compute_log_chance(is_filled, is_event) < _MAX_LOG_CHANCE)


def _is_determined_by_status(cells: Array, is_event: Array) -> bool:
    level_codes = encode_labels(cells)
    if len(set(level_codes)) > len(cells) / _MIN_LEVEL_SIZE:  # small levels are pure by chance
        return False
    if compute_adjusted_r2(level_codes, is_event[:, None].astype(float)) < _DETERMINED_R2:
        return False
    return bool(_compute_log_chance(cells, is_event) < _MAX_LOG_CHANCE)


def _compute_log_chance(cells: Array, is_event: Array) -> float:
    """Return the log probability of the events' counts per level, if they were independent."""

    def compute_log_binomial(total: Array, count: Array) -> Array:
        return np.asarray(gammaln(total + 1) - gammaln(count + 1) - gammaln(total - count + 1))

    level_codes = encode_labels(cells)
    sizes, event_counts = np.bincount(level_codes), np.bincount(level_codes, is_event)
    arrangements = compute_log_binomial(sizes, event_counts).sum()
    return float(
        arrangements - compute_log_binomial(np.array(len(cells)), np.array(is_event.sum()))
    )


def check_endpoint_features(study: CheckInputs) -> list[Finding]:
    """Warn of endpoints read as features, as when the table is also the sample sheet."""
    features = extract_endpoint_features(study.features, study.x)
    endpoints = find_endpoints({**study.columns, **features})
    return _check_endpoint_inputs(endpoints, features, "List them in `data.features.drop`")


def _check_ignored_censoring(endpoints: list[Endpoint], column: str) -> list[Finding]:
    for time, status in endpoints:
        if column == status:
            consequence = (
                "Classifying the status treats a sample that was censored early as a survivor"
            )
        elif column == time:
            consequence = "Regressing the time treats censoring as the event"
        else:
            continue
        text = (
            f"'{time}' and '{status}' look like a censored time and its status. {consequence}. For "
            f"survival, set `outcome.column: {status}` and `outcome.time: {time}`."
        )
        return [Finding("censoring-ignored", "warning", text)]
    return []


def _check_mismatched_time(endpoints: list[Endpoint], configured: Endpoint) -> list[Finding]:
    matching_times = [
        endpoint.time for endpoint in endpoints if endpoint.status == configured.status
    ]
    if (
        configured in endpoints
        or not matching_times
        or all(endpoint.time != configured.time for endpoint in endpoints)
    ):
        return []
    text = (
        f"'{configured.time}' looks like the time of another endpoint. The time column for "
        f"'{configured.status}' is probably '{matching_times[0]}'; check `outcome.time`."
    )
    return [Finding("endpoint-mismatched", "warning", text)]


def _check_endpoint_inputs(
    endpoints: list[Endpoint], inputs: Collection[str], advice: str
) -> list[Finding]:
    names = sorted({name for endpoint in endpoints for name in endpoint if name in inputs})
    if not names:
        return []
    text = (
        f"Some inputs look like the time or status of an endpoint: {format_examples(names)}. They "
        f"are observed only after follow-up, and would leak the outcome. {advice}."
    )
    return [Finding("endpoint-as-input", "warning", text)]
