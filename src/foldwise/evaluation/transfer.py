"""Whether the omics transfers to another site, in discrimination and in calibration."""

import math
from dataclasses import dataclass
from typing import Literal

from foldwise.config.names import BASELINE
from foldwise.config.tasks import MATCHED_CONCORDANCE, get_metric_info
from foldwise.evaluation import intervals
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.resampling import ResampleResult

type Failure = Literal["undefined", "chance", "worse", "miscalibrated", "baseline"]

_MIN_RELATIVE_DROP = 0.1
"""A drop below this fraction of the margin over the baseline is ignored, even if significant."""
_MIN_RETAINED_FRACTION = 0.5
"""Of the cross-validated margin over chance, what a site's estimate must retain."""
_MAX_MEAN_ERROR = 0.25
"""In standard deviations of the outcome: 0.125 in a probability near one half."""


@dataclass(frozen=True)
class TransferAssessment:
    """The result of one model at one site."""

    model: str
    estimate: Estimate
    failure: Failure | None
    """The first requirement that the model misses."""
    is_significant: bool = False
    """Whether `failure` holds beyond sampling error."""


def assess_transfer(
    site_result: ResampleResult, model: str, cv_estimate: Estimate
) -> TransferAssessment:
    """Assess `model` at a site, given its main metric in cross-validation."""
    metric, chance_level = site_result.main_metric, site_result.outcome.task.chance_level
    estimate = site_result.estimate_metric(model, metric)
    if math.isnan(estimate.estimate):
        return TransferAssessment(model, estimate, "undefined")
    if is_significantly_worse(metric, estimate, cv_estimate, chance_level, is_main=True):
        return TransferAssessment(model, estimate, "worse", True)
    if not estimate.lower > chance_level:
        return TransferAssessment(model, estimate, "chance")
    # Matching fixes the fraction of cases, so a matched site cannot test the probabilities.
    tests_calibration = metric != MATCHED_CONCORDANCE
    mean_error = estimate_mean_error(site_result, model)
    if tests_calibration and abs(mean_error.estimate) > _MAX_MEAN_ERROR:
        is_significant = is_significantly_miscalibrated(mean_error)
        return TransferAssessment(model, estimate, "miscalibrated", is_significant)
    cv_margin = cv_estimate.estimate - chance_level
    if estimate.estimate - chance_level < _MIN_RETAINED_FRACTION * cv_margin:
        return TransferAssessment(model, estimate, "worse")
    excess_loss, _ = site_result.compare_models(
        model, BASELINE, site_result.evaluator.proper_metric
    )
    if tests_calibration and excess_loss.estimate >= 0:
        return TransferAssessment(model, estimate, "baseline", excess_loss.lower > 0)
    return TransferAssessment(model, estimate, None)


def is_significantly_miscalibrated(mean_error: Estimate) -> bool:
    """Return True if `mean_error` is large, and its interval excludes zero."""
    return abs(mean_error.estimate) > _MAX_MEAN_ERROR and mean_error.lower * mean_error.upper > 0


def estimate_mean_error(site_result: ResampleResult, model: str) -> Estimate:
    """Return the error of the mean prediction of `model`, with its interval."""
    return intervals.estimate_metric(
        site_result.evaluator.compute_mean_error, site_result.repeats[model], test_train_ratio=0
    )


def is_significantly_worse(
    metric: str, cohort_estimate: Estimate, cv_estimate: Estimate, baseline: float, is_main: bool
) -> bool:
    """Return True if `cohort_estimate` is clearly worse than `cv_estimate`; False for NaN."""
    if get_metric_info(metric).higher_is_better:
        drop = cv_estimate.estimate - cohort_estimate.estimate
        cohort_margin = cohort_estimate.upper - cohort_estimate.estimate
        cv_margin = cv_estimate.estimate - cv_estimate.lower
    else:
        drop = cohort_estimate.estimate - cv_estimate.estimate
        cohort_margin = cohort_estimate.estimate - cohort_estimate.lower
        cv_margin = cv_estimate.upper - cv_estimate.estimate
    baseline_margin = abs(cv_estimate.estimate - baseline)
    # Newcombe's square-and-add rule gives the interval of a difference from those of its terms.
    if drop > math.hypot(cohort_margin, cv_margin) and drop > _MIN_RELATIVE_DROP * baseline_margin:
        return True
    # Losing most of the reported margin is a finding even if the cross-validation interval is wide.
    return is_main and drop > cohort_margin and drop > baseline_margin / 2
