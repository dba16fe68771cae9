"""Tables of the metrics at each horizon and of the hazard ratios."""

from foldwise.config.adapted_names import get_frozen_name
from foldwise.config.names import BASELINE
from foldwise.config.tasks import format_horizon_metric
from foldwise.evaluation.estimate import CV, Estimate
from foldwise.evaluation.formatting import format_list
from foldwise.report import comparisons
from foldwise.report.elements import Cell, Table
from foldwise.report.formatting import build_estimate_cell, format_model, format_p_value
from foldwise.report.outcomes.survival.design import SurvivalDesign
from foldwise.report.results import Results, get_row_estimate, group_rows


def _format_title(title: str, cohort: str) -> str:
    return title if cohort == CV else f"{title} in {cohort}"


def build_horizon_table(results: Results, cohort: str) -> Table:
    columns = [
        ("roc_auc", results.primary_model),
        ("brier", results.primary_model),
        ("brier", BASELINE),
    ]
    rows = [
        [Cell(f"{horizon:g}", horizon)]
        + [
            build_estimate_cell(
                results.get_estimate(format_horizon_metric(metric, horizon), model, cohort), metric
            )
            for metric, model in columns
        ]
        for horizon in results.summary.horizons
    ]
    design = SurvivalDesign.from_summary(results.summary)
    caption = (
        f"Of {format_model(results.primary_model)}, with 95% intervals. Its probabilities are "
        f"useful where its Brier score is below that of the {design.estimator_name} estimate."
    )
    header = [design.time_column, "AUC", "Brier score", f"Brier score of {design.estimator_name}"]
    return Table(_format_title("Metrics by horizon", cohort), caption, header, rows, "metrics.tsv")


def build_hazard_ratio_table(results: Results, cohort: str) -> Table:
    columns = {"no": "Hazard ratio"}
    caption = (
        "The factor by which the rate of events rises with one standard deviation of the predicted "
        "risk, with its 95% interval. A ratio of 1 means no association. A small p-value "
        "means that the ratio changes with time, so that hazards are not proportional."
    )
    covariates = results.summary.study.covariates
    if not results.get_table("hazard_ratios", cohort=cohort, adjusted="covariates").empty:
        columns["covariates"] = "Adjusted for the covariates"
        caption += f" The adjusted ratio holds {format_list(covariates)} fixed."
    rows = []
    ratios = results.get_table("hazard_ratios", cohort=cohort)
    for model, model_rows in group_rows(ratios, "model").items():
        if get_frozen_name(model, results.summary.models) in results.major_models:
            estimates = {
                row["adjusted"]: get_row_estimate(row, "hazard_ratio")
                for row in model_rows.to_dict("records")
            }
            not_applicable = Estimate(note="includes the covariates")
            cells = [
                build_estimate_cell(estimates.get(column, not_applicable)) for column in columns
            ]
            p_value = model_rows["proportionality_p"].iloc[0]
            cells.append(Cell(format_p_value(p_value), p_value))
            rows.append([comparisons.build_model_cell(results, model), *cells])
    title = _format_title("Hazard ratio per SD", cohort)
    header = ["Model", *columns.values(), "p of a constant ratio"]
    return Table(title, caption, header, rows, "tables/hazard_ratios.tsv")
