"""An estimate and its row in metrics.tsv. The report imports them without scipy."""

import math
from dataclasses import dataclass
from typing import TypedDict

CV = "cv"
"""The value of the `cohort` column for cross-validation."""
PER_SUBJECT = "per subject"
"""The `subset` of the rows that count each subject once."""
MEAN_ERROR = "mean_error"
"""The metric of the predicted minus the observed mean, in standard deviations of the outcome."""
MIN_EVENT_COUNT = 10
"""The participants with an event, or outside the largest class, that a subgroup or site needs."""

# Verdicts on whether a model transfers to another site.
TRANSFERS_UNCHANGED = "as it is"
TRANSFERS_AFTER_ADAPTATION = "after adapting"
TRANSFER_NOT_SHOWN = "not shown"
TRANSFER_NOT_TESTABLE = "not testable"


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its 95% confidence interval. If it is NaN, `note` gives the reason."""

    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    note: str = ""


class MetricRow(TypedDict):
    cohort: str
    model: str
    metric: str
    estimate: float
    lower: float
    upper: float
    n: int
    subset: str
    by: str
    note: str
