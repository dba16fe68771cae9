"""The parts of the report that are specific to survival outcomes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from foldwise.config.tasks import format_horizon_metric
from foldwise.core.arrays import Array
from foldwise.core.messages import format_count
from foldwise.data.outcomes.survival import RISK_GROUPS, SurvivalOutcome
from foldwise.evaluation.estimate import CV
from foldwise.evaluation.formatting import format_list, format_score
from foldwise.evaluation.results.summary import Summary
from foldwise.report.elements import Cell, Chart, Collapsible, Element, Heading, Table
from foldwise.report.outcomes import feature_plots
from foldwise.report.outcomes.survival import figures, tables
from foldwise.report.outcomes.survival.design import SurvivalDesign
from foldwise.report.phrases import DisplayedMetrics, Phrases
from foldwise.report.results import Results
from foldwise.report.style import SeriesStyle, build_point_styles

_COLOURS = ("#ee6677", "#4477aa", "#aaaaaa", "#228833")


class SurvivalReport:
    def __init__(self, summary: Summary) -> None:
        self.design = design = SurvivalDesign.from_summary(summary)
        self.time_column = design.time_column
        self.horizon = summary.horizons[len(summary.horizons) // 2]
        auc, brier = (format_horizon_metric(name, self.horizon) for name in ("roc_auc", "brier"))
        c_indices = ["c_index", "uno_c_index"]
        probability = "the probability of being free of the event"
        interpretation = (
            "Survival at a horizon is the baseline survival there, to the power exp(score)."
        )
        if design.competing:
            c_indices.append("cause_specific_c_index")
            probability = "the cumulative incidence of the event"
            interpretation = (
                "The baseline incidence is that at a score of zero. For any other score, use the "
                "workbook or the R script of `foldwise export`."
            )
        self.metrics = DisplayedMetrics(
            overview=["c_index", auc, brier],
            model_comparison=[*c_indices, auc, brier],
            cohort=[*c_indices, auc, brier],
            per_level="c_index",
            fallback=brier,
        )
        self.phrases = Phrases(
            target=f"survival ({self.time_column}, {summary.study.outcome_column})",
            objective="rank samples by their time to the event",
            main_metric="a C-index",
            metric_definitions="The C-index is the probability that, of two samples, the one with "
            f"the earlier event has the higher risk. The others are at {self.time_column} = "
            f"{self.horizon:g}: the AUC discriminates those with an event by then from the rest, "
            f"and the Brier score is the squared error of the predicted {design.probability_name}, "
            "so lower is better.",
            baseline=f"{design.estimator_name} estimate",
            samples=f"{summary.samples:,} samples",
            strata="event and time",
            covariate_model="ridge Cox regression",
            effect="the correlation of its ranks with the log-rank scores",
            trend="the hazard",
            positive_coefficient="raises the hazard, so the event comes sooner",
            output=f"a risk, its risk group, {probability} at each horizon, and a flag for "
            "outliers",
            score_interpretation=f"The score is the risk, a log hazard ratio. {interpretation}",
            glossary=design.build_glossary(),
            rate_definitions={},
        )

    def assign_styles(self, results: Results, outcomes: Array) -> tuple[list[SeriesStyle], Array]:
        """Style samples by their status at the horizon, which separates early from late events."""
        truth, horizon_text = SurvivalOutcome.from_labels(outcomes), f"{self.horizon:g}"
        labels = [
            f"event by {horizon_text}",
            f"no event by {horizon_text}",
            f"censored by {horizon_text}",
        ]
        if truth.predicts_incidence:
            labels.append(f"competing event by {horizon_text}")
        conditions = [truth.times > self.horizon, truth.events, truth.competing_events]
        codes = np.select(conditions, [1, 0, 3], 2)
        return build_point_styles(labels, _COLOURS[: len(labels)]), codes

    def plot_distribution(self, results: Results) -> Chart:
        return figures.plot_overall_survival(results)

    def describe_main_metric(self, results: Results) -> list[str]:
        if "extra_predictions" not in results.tables:
            return []
        return ["The C-index comes from additional stratified folds, as some have too few events."]

    def build_performance_elements(self, results: Results) -> Iterator[Element]:
        yield Heading(f"Risk groups and predicted {self.design.probability_name}")
        yield from _build_survival_elements(results, CV, "")

    def summarize_predictions(self, rows: pd.DataFrame) -> str:
        group_sizes = rows["risk_group"].value_counts()
        return format_list(f"{group_sizes.get(name, 0):,} at {name} risk" for name in RISK_GROUPS)

    def list_flagged_samples(self, rows: pd.DataFrame) -> Iterator[Element]:
        table_rows: list[list[Cell | str]] = [
            [row.sample, Cell(format_score(row.risk), row.risk), row.risk_group]
            for row in rows[rows["outlier"]].itertuples()
        ]
        if table_rows:
            caption = (
                "They are outside the training distribution, so their predictions are unreliable."
            )
            table = Table("Outliers", caption, ["Sample", "Risk", "Risk group"], table_rows)
            yield Collapsible("Samples to check", [table])

    def build_cohort_elements(
        self, results: Results, cohort: str, rows: pd.DataFrame, stem: str
    ) -> Iterator[Element]:
        return _build_survival_elements(results, cohort, f"{stem}-")

    def plot_feature(
        self, results: Results, label: str, scale: str, values: Array
    ) -> tuple[Axes, str]:
        return feature_plots.plot_by_outcome(self, results, label, scale, values)

    def plot_feature_pair(
        self, results: Results, labels: tuple[str, str], x: Array, y: Array
    ) -> tuple[Axes, str]:
        ax = feature_plots.plot_scatter(self, results, labels, x, y)
        return (
            ax,
            f"Each point is a sample, by its status at {self.time_column} = {self.horizon:g}.",
        )

    def describe_fitting(self, results: Results) -> Iterator[str]:
        truth = SurvivalOutcome.from_labels(results.get_table("samples")["outcome"].to_numpy())
        yield (
            "The linear models were Cox models, fitted to the samples' "
            f"{format_count(int(truth.events.sum()), 'event')} and their censored times."
        )
        yield from self.design.describe_fitting()
        if any(params["family"] == "rank_kernel" for params in results.summary.final.values()):
            yield "The rank kernel was fitted to the log-rank scores."

    def describe_prediction(self, results: Results) -> Iterator[str]:
        horizons = format_list(f"{horizon:g}" for horizon in results.summary.horizons)
        if results.summary.fit_settings.calibrate:
            yield "Risks were calibrated by a Cox model of the inner predictions."
        yield from self.design.describe_prediction(horizons)

    def describe_evaluation(self, results: Results) -> Iterator[str]:
        return self.design.describe_evaluation()


def _build_survival_elements(results: Results, cohort: str, prefix: str) -> Iterator[Element]:
    """Yield the figures and tables of `cohort`, with file names prefixed by `prefix`."""
    if results.get_table("risk_groups", cohort=cohort, model=results.primary_model).empty:
        return
    yield figures.plot_risk_groups(results, cohort, results.primary_model, f"{prefix}risk-groups")
    if results.summary.study.covariates:
        omics_model = results.summary.omics_model
        yield figures.plot_risk_groups(results, cohort, omics_model, f"{prefix}risk-groups-omics")
    yield from figures.plot_calibration(results, cohort, prefix)
    yield from figures.plot_decision_curves(results, cohort, prefix)
    yield tables.build_horizon_table(results, cohort)
    yield tables.build_hazard_ratio_table(results, cohort)
