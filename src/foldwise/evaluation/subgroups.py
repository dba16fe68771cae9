"""A model's discrimination and calibration within one subgroup or site."""

import math
from dataclasses import dataclass

import numpy as np

from foldwise.evaluation.estimate import MEAN_ERROR, MIN_EVENT_COUNT, Estimate
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.transfer import estimate_mean_error


@dataclass(frozen=True)
class SubgroupPerformance:
    sample_count: int
    group_count: int
    event_count: int
    """Events, samples of the positive class or outside the largest one, or else all samples."""
    estimates: dict[str, Estimate]
    """The main metric and, unless there are three or more classes, `MEAN_ERROR`."""
    predicted: float = math.nan
    observed: float = math.nan


def assess_subgroup(result: ResampleResult, model: str) -> SubgroupPerformance:
    """Assess `model` on all samples of `result`, or withhold its estimates for too few events."""
    held_out, outcome = result.pool_repeats(model), result.outcome
    row_indices, first_indices = np.unique(held_out.row_indices, return_index=True)
    groups = held_out.groups[first_indices]
    if outcome.classes:
        classes = outcome.values[row_indices]
        is_event = classes != np.bincount(classes, minlength=1).argmax()
        event_group_count = min(len(set(groups[is_event])), len(set(groups[~is_event])))
        if len(outcome.classes) == 2:
            is_event = classes == 1
    else:
        is_event = outcome.categories[row_indices] == 0
        event_group_count = len(set(groups[is_event]))
    counts = len(row_indices), len(set(groups)), int(is_event.sum())
    metrics = [result.main_metric] + ([MEAN_ERROR] if len(outcome.classes) <= 2 else [])
    if event_group_count < MIN_EVENT_COUNT:
        note = f"withheld: fewer than {MIN_EVENT_COUNT} {_describe_events(result)}"
        return SubgroupPerformance(*counts, dict.fromkeys(metrics, Estimate(note=note)))
    estimates = {result.main_metric: result.estimate_metric(model, result.main_metric)}
    if MEAN_ERROR not in metrics:
        return SubgroupPerformance(*counts, estimates)
    estimates[MEAN_ERROR] = estimate_mean_error(result, model)
    _, predicted, observed = result.evaluator.compare_means(held_out)
    return SubgroupPerformance(*counts, estimates, predicted, observed)


def _describe_events(result: ResampleResult) -> str:
    if result.outcome.classes:
        return "participants outside the largest class"
    return "participants with an event" if result.outcome.horizons else "participants"
