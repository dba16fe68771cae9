"""The summary and result tables of a finished study, with the report's queries on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.config.names import BASELINE, OMICS, TECHNICAL
from foldwise.config.tasks import MATCHED_TASK, TASKS, Task
from foldwise.core.arrays import Array
from foldwise.evaluation.estimate import CV, Estimate
from foldwise.evaluation.results.summary import Summary
from foldwise.report.phrases import DisplayedMetrics, Phrases


def filter_rows(table: pd.DataFrame, **conditions: object) -> pd.DataFrame:
    """Return the rows of `table` whose columns equal the values in `conditions`."""
    if table.empty or not conditions:
        return table
    matches = [table[column].to_numpy() == value for column, value in conditions.items()]
    return table[np.all(matches, axis=0)]


def group_rows(table: pd.DataFrame, column: str) -> dict[str, pd.DataFrame]:
    """Return the rows of `table` for each value of `column`, in order of first appearance."""
    if table.empty:
        return {}
    return dict(iter(table.groupby(column, sort=False)))


def group_by_assay(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows of `table` for each feature table; one-table studies lack the column."""
    return group_rows(table, "assay") if "assay" in table else {OMICS: table}


def get_row_estimate(row: Mapping[Any, Any], column: str) -> Estimate:
    """Return `row[column]` with the interval in `{column}_lower` and `{column}_upper`."""
    bounds = row[f"{column}_lower"], row[f"{column}_upper"]
    return Estimate(row[column], *bounds, row.get("note", ""))


def get_metric_estimate(row: Any) -> Estimate:
    """Return the estimate in `row`, a named tuple of the metrics table."""
    return Estimate(row.estimate, row.lower, row.upper, row.note)


def get_fold_indices(table: pd.DataFrame) -> list[Array]:
    """Return the row indices of each fold. A cohort counts as one fold, as one model scored it."""
    if "fold" not in table:
        return [np.arange(len(table))]
    return list(table.groupby(["repeat", "fold"]).indices.values())


@dataclass(frozen=True)
class Results:
    """A study's summary, its result tables by name, and what to display for its outcome type."""

    summary: Summary
    tables: Mapping[str, pd.DataFrame]
    metrics: DisplayedMetrics
    phrases: Phrases

    def get_table(self, name: str, **conditions: object) -> pd.DataFrame:
        """Return the rows of table `name` that match `conditions`; empty if it is absent."""
        if name not in self.tables:
            return pd.DataFrame()
        return filter_rows(self.tables[name], **conditions)

    @cached_property
    def major_models(self) -> list[str]:
        """The models displayed outside collapsed sections."""
        return [name for name in self.summary.models if name not in self.minor_models]

    @cached_property
    def minor_models(self) -> list[str]:
        """The component models, which are displayed in a collapsed table."""
        summary = self.summary
        return [name for name in summary.models if summary.get_model_id(name).is_component]

    @property
    def reference_models(self) -> list[str]:
        """The models without omics that every result is compared with."""
        has_control = (CV, TECHNICAL, self.task.main_metric) in self._overall_estimates
        if has_control and TECHNICAL not in self.summary.models:
            return [TECHNICAL, BASELINE]
        return [BASELINE]

    def get_conclusion_text(self, conclusion_id: str) -> str:
        """Return the text of a conclusion; empty if its question does not apply to the study."""
        conclusion = self.summary.get_conclusion(conclusion_id)
        return conclusion.text if conclusion else ""

    @property
    def has_several_assays(self) -> bool:
        return len(self.summary.assays) > 1

    @property
    def has_incomplete_assays(self) -> bool:
        """Whether any sample lacks an assay."""
        return any(
            assay["samples"] < self.summary.samples for assay in self.summary.assays.values()
        )

    @property
    def primary_model(self) -> str:
        return self.summary.headline

    @property
    def task(self) -> Task:
        return MATCHED_TASK if self.summary.study.matched_column else TASKS[self.summary.task]

    @cached_property
    def test_predictions(self) -> pd.DataFrame:
        """The primary model's cross-validation predictions."""
        return self.get_table("predictions", model=self.primary_model)

    def get_cohort_model(self, cohort: str) -> str:
        """Return the primary model, or `adapted` if `cohort` is on another scale."""
        predictions = self.get_table("cohort_predictions", cohort=cohort)
        return self.primary_model if predictions.empty else predictions["model"].iloc[0]

    @cached_property
    def _overall_estimates(self) -> dict[tuple[str, str, str], Estimate]:
        rows = self.get_table("metrics", by="").itertuples()
        return {(row.cohort, row.model, row.metric): get_metric_estimate(row) for row in rows}

    def get_estimate(self, metric: str, model: str = "", cohort: str = CV) -> Estimate:
        """Return the estimate of `metric` for `model` (default: primary); NaN if absent."""
        return self._overall_estimates.get(
            (cohort, model or self.primary_model, metric), Estimate()
        )

    @property
    def has_main_estimate(self) -> bool:
        """Whether cross-validation defines the primary model's main metric."""
        return not np.isnan(self.get_estimate(self.task.main_metric).estimate)

    def has_metric(self, metric: str, cohort: str = CV) -> bool:
        """Return True if `metric` was computed in `cohort`, even if its value is undefined."""
        return (cohort, self.primary_model, metric) in self._overall_estimates

    def get_difference(
        self, metric: str, model: str, versus: str, cohort: str = CV
    ) -> tuple[Estimate, float]:
        """Return the paired difference `model` minus `versus`, and its p-value.

        The comparisons table lists each pair in one order only.
        """
        rows = self.get_table("comparisons", cohort=cohort, metric=metric)
        for row in filter_rows(rows, model=model, versus=versus).itertuples():
            return Estimate(row.difference, row.lower, row.upper, row.note), row.p
        [row] = filter_rows(rows, model=versus, versus=model).itertuples()
        return Estimate(-row.difference, -row.upper, -row.lower, row.note), row.p
