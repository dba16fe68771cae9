"""The metrics and phrases that the sections display, which depend on the outcome type."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DisplayedMetrics:
    """The metrics that each part of the page displays."""

    overview: list[str]
    """The metrics of the overview's tiles."""
    model_comparison: list[str]
    cohort: list[str]
    per_level: str
    """The metric for each level of a confounder or held-out unit."""
    fallback: str
    """The metric to use where the outcome is constant."""


@dataclass(frozen=True)
class Phrases:
    """Outcome-specific phrases. Each field's docstring is the sentence that it completes."""

    target: str
    """Predicting ... from 100 features"""
    objective: str
    """Trained to ..."""
    main_metric: str
    """... with ... of 0.9"""
    metric_definitions: str
    """Sentences that define the overview's metrics."""
    baseline: str
    """The baseline always predicts the ..."""
    samples: str
    """We predicted the outcome in ..."""
    strata: str
    """The folds were stratified by ..."""
    covariate_model: str
    """The covariates were modelled by ..."""
    effect: str
    """A feature's effect is ..."""
    trend: str
    """Unless it names a class, a feature's direction is that it rises or falls with ..."""
    positive_coefficient: str
    """A positive coefficient ..."""
    output: str
    """For each sample, the model gives ..."""
    score_interpretation: str
    """Sentences on how to convert a signature's score to a prediction."""
    glossary: dict[str, str]
    """Definitions of the terms that this outcome's sections use."""
    rate_definitions: dict[str, str]
    """Definitions of the overview metrics whose baseline is 0 or 1 by construction."""
