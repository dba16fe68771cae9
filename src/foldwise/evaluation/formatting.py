"""Estimates and lists as text, for conclusions, findings and the report."""

import math
import re
from collections.abc import Iterable

from foldwise.config.tasks import METRICS
from foldwise.evaluation.estimate import Estimate


def format_significant(value: float, digits: int = 3, keep_zeros: bool = False) -> str:
    """Format `value` to `digits` significant digits; `keep_zeros` keeps trailing zeros."""
    if not math.isfinite(value):
        return "NA"
    value += 0.0  # converts −0 to 0
    if 10**digits <= abs(value) < 1e6:
        text = f"{value:,.0f}"
    elif keep_zeros:
        text = f"{value:#.{digits}g}".rstrip(".")
    else:
        text = f"{value:.{digits}g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def format_score(value: float, metric: str = "", signed: bool = False) -> str:
    """Format a value of `metric`. Differences and Brier scores are small, so get three decimals."""
    if value == math.inf:
        return "∞"
    in_outcome_units = metric in METRICS and METRICS[metric].in_outcome_units
    if in_outcome_units or not abs(value) < 100:
        sign = "+" if signed and value > 0 else ""
        return sign + format_significant(value, keep_zeros=True)
    # A third decimal keeps a score just below 1 from being rounded to 1.00.
    is_small = signed or metric.startswith("brier")
    decimals = 3 if is_small or 0.995 <= value < 0.9995 else 2
    rounded = round(value, decimals) + 0.0
    sign = "+" if signed and rounded > 0 else ""
    return f"{sign}{rounded:.{decimals}f}".replace("-", "−")


def format_interval(estimate: Estimate, metric: str = "", signed: bool = False) -> str:
    """Return "LOWER to UPPER", or an empty string if `estimate` is NaN."""
    if math.isnan(estimate.estimate):
        return ""
    return (
        f"{format_score(estimate.lower, metric, signed)} to "
        f"{format_score(estimate.upper, metric, signed)}"
    )


def format_estimate(estimate: Estimate, metric: str = "", signed: bool = False) -> str:
    """Return `estimate` with its confidence interval, for use in a sentence."""
    if math.isnan(estimate.estimate):
        return f"NA ({estimate.note})"
    return (
        f"{format_score(estimate.estimate, metric, signed)} (95% CI "
        f"{format_interval(estimate, metric, signed)})"
    )


def format_list(items: Iterable[str]) -> str:
    """Join `items` as "a, b and c"."""
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last
