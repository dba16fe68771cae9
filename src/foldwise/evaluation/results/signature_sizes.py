"""The comparison of each signature with the full omics model."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from foldwise.config.names import format_signature_name
from foldwise.evaluation.estimate import CV, Estimate
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.columns import NON_INFERIORITY_MARGIN, build_interval_columns
from foldwise.evaluation.results.study_outputs import StudyOutputs


@dataclass(frozen=True)
class SignatureComparison:
    size: int
    estimate: Estimate
    difference: Estimate
    """The signature's main metric minus that of the full omics model."""
    is_sufficient: bool
    """Whether it beats chance and is non-inferior, both by their 95% intervals."""

    @property
    def is_clearly_worse(self) -> bool:
        return self.difference.upper < 0


def compare_signatures(outputs: StudyOutputs, result: ResampleResult) -> list[SignatureComparison]:
    """Return the comparison of each signature that `result` has, by increasing size."""
    comparisons, metric = [], result.main_metric
    for size in outputs.settings.panel:
        model = format_signature_name(size)
        if {model, outputs.omics_model} <= result.repeats.keys():
            estimate = result.estimate_metric(model, metric)
            difference, _ = result.compare_models(model, outputs.omics_model, metric)
            beats_chance = estimate.lower > result.outcome.task.chance_level
            is_sufficient = beats_chance and difference.lower > -NON_INFERIORITY_MARGIN
            comparisons.append(SignatureComparison(size, estimate, difference, is_sufficient))
    return comparisons


def select_signature(comparisons: Sequence[SignatureComparison]) -> SignatureComparison | None:
    """Return the smallest sufficient signature, preferring one without a significant loss."""
    return min(
        (comparison for comparison in comparisons if comparison.is_sufficient),
        key=lambda comparison: (comparison.is_clearly_worse, comparison.size),
        default=None,
    )


def build_signature_size_table(outputs: StudyOutputs, is_supported: bool) -> pd.DataFrame:
    """Return a row per cohort and size. One is `recommended` if the conclusion `is_supported`."""
    rows = []
    for result in outputs.resample_results:
        comparisons = compare_signatures(outputs, result)
        selected = select_signature(comparisons) if is_supported and result.cohort == CV else None
        rows += [
            {
                "cohort": result.cohort,
                "model": format_signature_name(comparison.size),
                "size": comparison.size,
                "metric": result.main_metric,
                **build_interval_columns("estimate", comparison.estimate),
                "versus": outputs.omics_model,
                **build_interval_columns("difference", comparison.difference),
                "clearly_worse": comparison.is_clearly_worse,
                "sufficient": comparison.is_sufficient,
                "recommended": comparison is selected,
            }
            for comparison in comparisons
        ]
    return pd.DataFrame(rows)
