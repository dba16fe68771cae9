"""Performance and calibration by each of the study's `subgroups`, and their heterogeneity."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from foldwise.config.tasks import format_metric_name
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.data.evaluation_columns import Factor
from foldwise.data.splitting.levels import MISSING_LEVEL
from foldwise.evaluation import meta_analysis
from foldwise.evaluation.estimate import CV, MEAN_ERROR, Estimate
from foldwise.evaluation.resampling import ResampleResult
from foldwise.evaluation.results.study_outputs import StudyOutputs
from foldwise.evaluation.subgroups import SubgroupPerformance, assess_subgroup

_SIGNIFICANCE_LEVEL = 0.05
_TEST_COLUMNS = ["cohort", "model", "by", "metric"]


def build_subgroup_table(outputs: StudyOutputs) -> pd.DataFrame:
    """Return a row per cohort, model, column, metric and level.

    `p` tests whether the levels of one column differ. `p_adjusted` allows for all tests of the
    model that each cohort leads with, and is NaN for the other models.
    """
    table = pd.DataFrame(
        {"cohort": result.cohort, "model": model, "by": column, **row}
        | {"is_leading": model == outputs.list_reported_models(result)[0]}
        for result in outputs.resample_results
        for column, factor in outputs.get_evaluation_columns(result.cohort).subgroups.items()
        for model in outputs.list_reported_models(result)
        for row in _iter_level_rows(result, model, factor)
    )
    if table.empty:
        return table
    tests = table[table.pop("is_leading")].drop_duplicates(_TEST_COLUMNS)[[*_TEST_COLUMNS, "p"]]
    tests["p_adjusted"] = meta_analysis.adjust_p_values(tests.pop("p").to_numpy())
    table = table.merge(tests, how="left", on=_TEST_COLUMNS)
    return table.assign(note=table.pop("note"))


def _iter_level_rows(
    result: ResampleResult, model: str, factor: Factor
) -> Iterator[dict[str, object]]:
    performances = {}
    for code, level in [*enumerate(factor.levels), (-1, MISSING_LEVEL)]:
        subset = result.select_samples(factor.codes == code)
        if subset.count_samples(model):
            performances[level] = assess_subgroup(subset, model)
    for metric in next(iter(performances.values())).estimates if performances else ():
        estimates = [
            performance.estimates[metric]
            for level, performance in performances.items()
            if level != MISSING_LEVEL
        ]
        p_value = meta_analysis.compute_heterogeneity_p_value(*to_effects(estimates, metric))
        for level, performance in performances.items():
            yield {"subset": level, **build_performance_columns(performance, metric), "p": p_value}


def to_effects(estimates: Iterable[Estimate], metric: str) -> Array:
    """Return the effects and the variances of those `estimates` that are defined, as two rows."""
    pairs = [
        meta_analysis.to_effect(estimate, metric)
        for estimate in estimates
        if not np.isnan(estimate.estimate)
    ]
    return np.reshape(pairs, (-1, 2)).T


def build_performance_columns(performance: SubgroupPerformance, metric: str) -> dict[str, object]:
    estimate, is_calibration = performance.estimates[metric], metric == MEAN_ERROR
    return {
        "n": performance.sample_count,
        "groups": performance.group_count,
        "events": performance.event_count,
        "metric": metric,
        "estimate": estimate.estimate,
        "lower": estimate.lower,
        "upper": estimate.upper,
        "predicted": performance.predicted if is_calibration else np.nan,
        "observed": performance.observed if is_calibration else np.nan,
        "note": estimate.note,
    }


def check_subgroups(table: pd.DataFrame) -> list[Finding]:
    """Warn of each column of the subgroup `table` whose levels differ beyond chance."""
    if table.empty:
        return []
    findings = []
    tests = table[table["p_adjusted"] < _SIGNIFICANCE_LEVEL].drop_duplicates(_TEST_COLUMNS)
    for test in tests.to_dict("records"):
        location = "cross-validation" if test["cohort"] == CV else f"cohort '{test['cohort']}'"
        text = (
            f"In {location}, the {format_metric_name(test['metric'])} differs between the levels "
            f"of '{test['by']}' (adjusted p = {test['p_adjusted']:.2g}), so the overall result "
            "does not hold for each."
        )
        findings.append(Finding("subgroups-differ", "warning", text))
    return findings
