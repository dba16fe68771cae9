"""Confounder analysis: whether other variables could explain a model's performance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from foldwise.config.tasks import METRICS
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.checks.variables import Variable, build_joint_basis
from foldwise.data.factors import find_constant_levels
from foldwise.evaluation import intervals
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.metrics.adjusted import Adjustment
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.variable_models import fit_adjustment, predict_held_out, remove_set_means

type Verdict = Literal["unrelated", "related", "explains", "inseparable", "not testable"]

_MAX_REMAINING_FRACTION = 1 / 3
"""Of the margin over chance, what confounders leave if they explain a result."""
_INSEPARABLE_SCORE = 0.99
"""Confounders that predict the outcome this well leave no variation in which to test a model."""


@dataclass(frozen=True)
class ConfounderAssessment:
    """The effect of one confounder, or of several jointly, on one model's result."""

    variables: Sequence[Variable]
    confounder_only: Estimate
    """The main metric when the outcome is predicted from `variables` alone, in the first repeat."""
    adjusted: Estimate
    """The model's main metric, adjusted for `variables`."""
    verdict: Verdict


def assess_confounders(
    resample_result: ResampleResult, models: Sequence[str], variables: Sequence[Variable]
) -> dict[str, ConfounderAssessment]:
    """Assess `variables` jointly as confounders of each of `models`."""
    source = resample_result.get_metric_source(resample_result.main_metric)
    basis = remove_set_means(build_joint_basis(variables), source.outcome)
    confounder_only = intervals.estimate_metric(
        source.metric_functions[source.main_metric],
        [predict_held_out(basis, source.outcome, source.first_model_repeats[0])],
        source.test_train_ratio,
    )
    is_predictive = confounder_only.lower > source.outcome.task.chance_level or any(
        variable.is_predictive for variable in variables
    )
    is_inseparable = is_predictive and (
        confounder_only.estimate >= _INSEPARABLE_SCORE
        or any(_determines_outcome(variable, source.outcome.values) for variable in variables)
    )
    adjustment, assessments = fit_adjustment(basis, source.outcome), {}
    for model in models:
        adjusted = estimate_adjusted_metric(source, model, adjustment)
        verdict: Verdict
        if is_inseparable:
            verdict, adjusted = "inseparable", Estimate(note="it determines the outcome")
        elif math.isnan(adjusted.estimate):
            verdict = "not testable"
        elif not is_predictive:
            verdict = "unrelated"
        elif _is_margin_lost(source, model, adjustment, adjusted):
            verdict = "explains"
        else:
            verdict = "related"
        assessments[model] = ConfounderAssessment(variables, confounder_only, adjusted, verdict)
    return assessments


def estimate_adjusted_metric(
    resample_result: ResampleResult, model: str, adjustment: Adjustment
) -> Estimate:
    """Return the main metric of `model` beyond the variables of `adjustment`."""
    source = resample_result.get_metric_source(resample_result.main_metric)
    metric_function = partial(source.evaluator.compute_adjusted_metric, adjustment=adjustment)
    return intervals.estimate_metric(
        metric_function, source.repeats[model], source.test_train_ratio
    )


def _determines_outcome(variable: Variable, outcome_values: Array) -> bool:
    levels = encode_labels(variable.levels)
    return variable.is_predictive and bool(find_constant_levels(levels, outcome_values).all())


def _is_margin_lost(
    source: ResampleResult, model: str, adjustment: Adjustment, adjusted: Estimate
) -> bool:
    """Return True if `adjustment` removes most of a significant margin over chance.

    The loss must be significant too, so that an imprecise adjusted estimate explains nothing.
    """
    chance_level = source.outcome.task.chance_level
    overall = source.estimate_metric(model, source.main_metric)
    if not overall.lower > chance_level:
        return False
    remaining_fraction = (adjusted.estimate - chance_level) / (overall.estimate - chance_level)
    if not METRICS[source.main_metric].is_ranking:  # R² is quadratic in the effect
        remaining_fraction = math.sqrt(max(remaining_fraction, 0))
    if remaining_fraction >= _MAX_REMAINING_FRACTION:
        return False
    no_adjustment = replace(
        adjustment, basis=adjustment.basis[:, :0], scores=np.zeros_like(adjustment.scores)
    )
    compute_metric, repeats = source.evaluator.compute_adjusted_metric, source.repeats[model]
    loss, _ = intervals.estimate_difference(
        partial(compute_metric, adjustment=no_adjustment),
        repeats,
        repeats,
        source.test_train_ratio,
        partial(compute_metric, adjustment=adjustment),
    )
    return loss.lower > 0
