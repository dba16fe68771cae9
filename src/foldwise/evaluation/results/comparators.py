"""The comparators of a study, in cross-validation and in each cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.data.evaluation_columns import EvaluationColumns
from foldwise.data.samples import Design
from foldwise.data.splitting.outer import EXTRA_REPEAT
from foldwise.evaluation import comparators
from foldwise.evaluation.comparators import Comparison
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.columns import build_interval_columns
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.tuning.covariate_model import CovariateModel


@dataclass(frozen=True)
class ComparatorAnalysis:
    """Both dictionaries are keyed by cohort, with `cv` first."""

    names: list[str]
    results: dict[str, ResampleResult]
    """The study's results, with each comparator that is available as a further model."""
    comparisons: dict[str, dict[tuple[str, str], Comparison]]
    """Then by comparator and model."""

    @classmethod
    def from_outputs(cls, outputs: StudyOutputs, names: list[str]) -> Self:
        if not names:
            return cls(names, {result.cohort: result for result in outputs.resample_results}, {})
        results = {CV: _add_cv_comparators(outputs, outputs.cv_result, list(outputs.repeats))}
        results |= _add_cohort_comparators(outputs)
        comparisons = {
            cohort: dict(_iter_comparisons(outputs, result, names))
            for cohort, result in results.items()
        }
        return cls(names, results, comparisons)


def _add_cv_comparators(
    outputs: StudyOutputs, result: ResampleResult, repeat_numbers: Sequence[int]
) -> ResampleResult:
    columns, scheme = outputs.ingested.evaluation_columns, outputs.ingested.scheme
    design = outputs.get_design(CV)
    fitted = {
        name: [
            comparators.predict_fitted(
                scheme.regroup(design, repeat),
                covariates,
                template,
                outputs.settings,
                (scheme.seed, repeat),
            )
            for repeat, template in zip(repeat_numbers, result.first_model_repeats, strict=True)
        ]
        for name, covariates in columns.covariates.items()
    }
    result = _add_fixed_comparators(result.with_models(fitted), columns)
    if result.extra_result is None:
        return result
    return replace(
        result, extra_result=_add_cv_comparators(outputs, result.extra_result, [EXTRA_REPEAT])
    )


def _add_cohort_comparators(outputs: StudyOutputs) -> dict[str, ResampleResult]:
    if not outputs.cohort_results:
        return {}
    seed, design = (outputs.ingested.scheme.seed, 0, 0), outputs.get_design(CV)
    final_models = {
        name: CovariateModel.fit(design, covariates, outputs.settings, seed)
        for name, covariates in outputs.ingested.evaluation_columns.covariates.items()
    }
    results = {}
    for cohort, result in outputs.cohort_results.items():
        columns, [template] = outputs.get_evaluation_columns(cohort), result.first_model_repeats
        fitted = {
            name: [
                comparators.predict_covariates(
                    final_models[name], covariates, design.outcome, template, outputs.settings
                )
            ]
            for name, covariates in columns.covariates.items()
        }
        results[cohort] = _add_fixed_comparators(result.with_models(fitted), columns)
    return results


def _add_fixed_comparators(result: ResampleResult, columns: EvaluationColumns) -> ResampleResult:
    repeats = {
        name: [
            comparators.predict_fixed(scores, result.outcome, template)
            for template in result.first_model_repeats
        ]
        for name, scores in columns.scores.items()
    }
    return replace(result.with_models(repeats), fixed_models=frozenset(repeats))


def _iter_comparisons(
    outputs: StudyOutputs, result: ResampleResult, names: Sequence[str]
) -> Iterator[tuple[tuple[str, str], Comparison]]:
    columns, design = (
        outputs.get_evaluation_columns(result.cohort),
        outputs.get_design(result.cohort),
    )
    for name in names:
        if name not in result.repeats:
            continue
        mask = design.outcome.is_labelled & ~np.isnan(columns.scores.get(name, 0.0))
        adjustment = None
        if _can_adjust(design, mask):
            inputs = columns.scores[name] if name in columns.scores else columns.covariates[name]
            adjustment = comparators.fit_comparator_adjustment(design, inputs, mask)
        for model in outputs.list_reported_models(result):
            yield (
                (name, model),
                comparators.compare_with_comparator(result, model, name, adjustment),
            )


def _can_adjust(design: Design, mask: Array) -> bool:
    """Return True if the rows in `mask` have enough samples of each category to fit a model."""
    outcome = design.outcome.take(mask)
    counts = np.bincount(outcome.categories, minlength=design.outcome.required_category_count)
    return bool(counts[: design.outcome.required_category_count].min() >= 2)


def build_comparator_table(analysis: ComparatorAnalysis) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "cohort": cohort,
            "comparator": name,
            "model": model,
            "metric": analysis.results[cohort].main_metric,
            "n": comparison.sample_count,
            **build_interval_columns("model_estimate", comparison.model_estimate),
            **build_interval_columns("comparator_estimate", comparison.comparator_estimate),
            **build_interval_columns("difference", comparison.difference),
            "p": comparison.p_value,
            "verdict": comparison.verdict,
            **build_interval_columns("adjusted", comparison.adjusted),
            "comparator_pooled": comparators.estimate_pooled(analysis.results[cohort], name),
        }
        for cohort, comparisons in analysis.comparisons.items()
        for (name, model), comparison in comparisons.items()
    )


def check_comparators(analysis: ComparatorAnalysis, cohort: str) -> list[Finding]:
    """Warn of each fixed comparator that `cohort` shows to be reversed or on another scale."""
    result, findings = analysis.results.get(cohort), []
    for name in analysis.names:
        if result and (clause := comparators.describe_misapplication(result, name)):
            advice = "If a lower value means more risk, set its `reverse: true`."
            if not result.has_ranking_metric:
                advice = "To fit its scale in each fold, list its column under its `covariates`."
            text = f"The comparator '{name}' {clause}, so no model is said to beat it. {advice}"
            findings.append(Finding("comparator-misapplied", "warning", text))
    return findings
