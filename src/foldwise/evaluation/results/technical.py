"""The technical variables of a study, and the negative control that predicts from them alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from foldwise.config.names import TECHNICAL
from foldwise.core.arrays import Array
from foldwise.data.checks.variables import Variable
from foldwise.data.ingest.blocks import IngestResult
from foldwise.data.ingest.sample_statistics import SampleStatistics
from foldwise.data.samples import Assay
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.columns import DEPTH_CONFOUNDER
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.variable_models import predict_held_out

_MIN_FEATURE_COUNT = 20
"""In a smaller panel, a sample's total reflects its markers and not the measurement."""
_MAX_PERCENTAGE_TOTAL = 200
"""Percentages sum to 100, so a larger total of abundances means counts of taxa."""
_MIN_RELATIVE_RANGE = 0.01
"""Totals that vary less were normalised, and differ by rounding."""


def build_measurement_variables(ingested: IngestResult) -> list[Variable]:
    """Return each assay's technical statistics that vary between samples."""
    variables = []
    for assay_name, statistics in ingested.statistics.items():
        assay = ingested.samples.assays[assay_name]
        suffix = "" if len(ingested.statistics) == 1 else f" of {assay_name}"
        for name, numbers, is_log_scale in _iter_statistics(statistics, assay):
            if np.ptp(numbers[assay.is_measured]) > 0:
                variable = Variable.from_numbers(name + suffix, numbers, ingested.samples.design)
                variables.append(variable.to_log_scale() if is_log_scale else variable)
    return variables


def _iter_statistics(
    statistics: SampleStatistics, assay: Assay
) -> Iterator[tuple[str, Array, bool]]:
    """Yield the name and values of each statistic that applies, and whether it is log-scaled."""
    totals = statistics.totals[assay.is_measured]
    is_normalised = np.ptp(totals) <= _MIN_RELATIVE_RANGE * totals.max()
    has_depth = assay.kind == "counts" or (
        assay.kind == "abundance" and np.median(totals) > _MAX_PERCENTAGE_TOTAL
    )
    if has_depth and not is_normalised:
        yield DEPTH_CONFOUNDER, statistics.totals, True
    if len(assay.features) < _MIN_FEATURE_COUNT:
        return
    if assay.kind in ("continuous", "intensity"):
        yield "total signal", statistics.offsets, False
    if assay.kind == "abundance" and not has_depth:
        if not is_normalised:
            yield "total signal", statistics.totals, True
        yield "detection limit", statistics.minima, True
    if _has_frequent_zeros(statistics, assay):
        yield "detected features", statistics.detected_counts, False
    yield "missing values", statistics.missing_fractions, False


def _has_frequent_zeros(statistics: SampleStatistics, assay: Assay) -> bool:
    """Return True if zeros are too frequent to be rounded values that happen to be 0."""
    nonzero_fractions = statistics.detected_counts / len(assay.features)
    return bool(np.nanmean(1 - statistics.missing_fractions - nonzero_fractions) > 0.01)


def cross_validate_control(
    outputs: StudyOutputs, variables: Sequence[Variable]
) -> ResampleResult | None:
    """Return the result of the model `technical`, fitted to `variables` on the study's folds."""
    if not variables or TECHNICAL in outputs.model.names:
        return None
    basis = np.hstack([variable.build_basis(knot_count=0) for variable in variables])

    def predict_repeats(result: ResampleResult) -> ResampleResult:
        repeats = [
            predict_held_out(basis, outputs.outcome, held_out, outputs.settings)
            for held_out in result.first_model_repeats
        ]
        extra_result = predict_repeats(result.extra_result) if result.extra_result else None
        return replace(result, repeats={TECHNICAL: repeats}, extra_result=extra_result)

    return predict_repeats(outputs.cv_result)
