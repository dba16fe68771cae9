"""The random-effects summary of held-out units and external cohorts."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from foldwise.evaluation import meta_analysis
from foldwise.evaluation.estimate import MIN_EVENT_COUNT, Estimate
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.columns import build_interval_columns
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.results.subgroups import build_performance_columns, to_effects
from foldwise.evaluation.subgroups import assess_subgroup


def build_random_effects_tables(outputs: StudyOutputs) -> dict[str, pd.DataFrame]:
    """Return each site's estimates and their summaries, if enough sites have an estimate."""
    site_table = pd.DataFrame(_iter_site_rows(outputs))
    if site_table.empty:
        return {}
    summaries = pd.DataFrame(_iter_summary_rows(site_table))
    return {} if summaries.empty else {"site_performance": site_table, "random_effects": summaries}


def _iter_site_results(outputs: StudyOutputs) -> Iterator[tuple[str, ResampleResult]]:
    """Yield the name and the result of each held-out unit that is not tiny, and of each cohort."""
    units = outputs.ingested.scheme.unit_names
    for _, fold in outputs.iter_folds() if units else ():
        if len(fold.ids) >= MIN_EVENT_COUNT:
            result = ResampleResult.from_folds(
                outputs.design, [[fold]], list(fold.predictions.scores)
            )
            yield units[fold.fold - 1], replace(result, test_train_ratio=0)
    yield from outputs.cohort_results.items()


def _iter_site_rows(outputs: StudyOutputs) -> Iterator[dict[str, object]]:
    site_count = len(outputs.ingested.scheme.unit_names) + len(outputs.cohort_results)
    if site_count < meta_analysis.MIN_SITE_COUNT:
        return
    for site, result in _iter_site_results(outputs):
        for model in outputs.list_reported_models(result):
            performance = assess_subgroup(result, model)
            for metric in performance.estimates:
                identity = {"site": site, "cohort": result.cohort, "model": model}
                yield identity | build_performance_columns(performance, metric)


def _iter_summary_rows(site_table: pd.DataFrame) -> Iterator[dict[str, object]]:
    defined_rows = site_table.dropna(subset="estimate")
    for (model, metric), rows in defined_rows.groupby(["model", "metric"], sort=False):
        if len(rows) < meta_analysis.MIN_SITE_COUNT:
            continue
        estimates = map(Estimate, rows["estimate"], rows["lower"], rows["upper"], strict=True)
        effects, variances = to_effects(estimates, str(metric))
        fit = meta_analysis.fit_random_effects(effects, variances)
        prediction = meta_analysis.from_effect(fit.prediction, str(metric))
        yield {
            "model": model,
            "metric": metric,
            "sites": len(rows),
            **build_interval_columns("estimate", meta_analysis.from_effect(fit.mean, str(metric))),
            "prediction_lower": prediction.lower,
            "prediction_upper": prediction.upper,
            "tau": fit.tau,
            "p": meta_analysis.compute_heterogeneity_p_value(effects, variances),
        }
