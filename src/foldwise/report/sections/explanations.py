"""The section on held-out contributions: those of the top features, and the surest mistakes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foldwise.config.names import get_assay_name
from foldwise.config.tasks import REGRESSION
from foldwise.evaluation.formatting import format_significant
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Element, ReportOnly, Table
from foldwise.report.formatting import format_first_repeat_clause, format_model
from foldwise.report.outcomes import build_outcome_report, feature_plots
from foldwise.report.results import Results, group_rows
from foldwise.report.style import GREY

_MAX_PLOTTED_FEATURES, _MAX_POINTS = 20, 3000
_COMMAND_TEXT = (
    "`foldwise predict --explain FILE` gives every feature's contribution for new samples."
)


def build_section(results: Results) -> Iterator[Element]:
    rows = results.get_table("contributions")
    if rows.empty:
        yield (
            f"There are no held-out contributions: {format_model(results.primary_model)} used no "
            "feature, or has a member that is too slow to explain in every fold."
        )
        return
    repeat_clause = format_first_repeat_clause(results.summary)
    yield (
        f"A feature's contribution is how far it moves a sample's {_describe_score(results)} from "
        "that of the average training sample; all contributions add up to that difference. Each "
        f"sample is explained by the model that held it out{repeat_clause}. "
        "Contributions describe the model, not causes, and correlated features share them."
    )
    yield _plot_contributions(results, rows)
    yield ReportOnly(_list_mistakes)
    yield ReportOnly(lambda _: [_COMMAND_TEXT])


def describe_methods(results: Results) -> Iterator[str]:
    """Yield the sentence for the methods text."""
    if "contributions" in results.tables:
        yield (
            "Held-out scores were divided among the features by Shapley values relative to the "
            "training mean (Sundararajan and Najmi 2020), which are exact for linear models and "
            "may be approximate for others."
        )


def _describe_score(results: Results) -> str:
    classes = list(results.summary.classes)
    if len(classes) == 2:
        return f"log-odds of {classes[1]}"
    if classes:
        return "log-odds of its true class against the most probable other"
    if results.task.name == REGRESSION:
        return f"predicted {results.summary.study.outcome_column}"
    return "log relative hazard"


def _format_labels(results: Results, rows: pd.DataFrame) -> list[str]:
    if not results.has_several_assays:
        return rows["label"].tolist()
    pairs = zip(rows["label"], rows["assay"], strict=True)
    return [f"{label} ({get_assay_name(assay)})" for label, assay in pairs]


def _plot_contributions(results: Results, rows: pd.DataFrame) -> Chart:
    """Plot a strip of points per feature. `rows` list the same samples for each feature in turn."""
    sample_count = rows["sample"].nunique()
    rows = rows.head(_MAX_PLOTTED_FEATURES * sample_count)
    values = rows["contribution"].to_numpy().reshape(-1, sample_count)
    styles, codes = feature_plots.get_sample_styles(build_outcome_report(results.summary), results)
    sample_indices = pd.Index(results.get_table("samples")["sample"]).get_indexer(
        pd.Index(rows["sample"].head(sample_count))
    )
    ax = plots.create_row_axes(
        "Held-out contributions",
        "Contribution to the score",
        _format_labels(results, rows.iloc[::sample_count]),
        [format_significant(mean, 2) for mean in np.abs(values).mean(axis=1).tolist()],
        styles,
        row_height=plots.compute_row_height(len(values)),
        value_heading="mean size",
    )
    drawn_indices = plots.subsample_indices(sample_count, _MAX_POINTS // len(values))
    x, point_codes = values[:, drawn_indices], codes[sample_indices[drawn_indices]]
    # Each outcome has a separate band of the row, so that its points are not hidden.
    jitter = np.random.default_rng(0).random(x.shape)
    y = np.arange(len(x))[:, None] + 0.7 * ((point_codes + jitter) / len(styles) - 0.5)
    ax.axvline(0, color=GREY, ls="--", lw=1, zorder=1)
    for code, style in enumerate(styles):
        is_drawn = point_codes == code
        points = x[:, is_drawn].ravel(), y[:, is_drawn].ravel()
        ax.plot(*points, ms=2.6, alpha=0.7, **style.line_kwargs)
    caption = (
        f"Each point is a held-out sample; to the right, the feature raised its "
        f"{_describe_score(results)}. A point is at 0 if its fold's model did not use the feature."
        f"{plots.describe_subsampling(results.summary.samples, len(drawn_indices))}"
    )
    return render_chart(ax, "contributions", caption, rows)


def _list_mistakes(results: Results) -> Iterator[Table]:
    table_rows: list[list[Cell | str]] = []
    for sample, rows in group_rows(results.get_table("mistakes"), "sample").items():
        first = rows.iloc[0]
        terms = zip(_format_labels(results, rows), rows["contribution"].tolist(), strict=True)
        remainder = float(first["score"] - first["base"] - rows["contribution"].sum())
        rival = f"against {first['versus']}" if len(results.summary.classes) > 2 else ""
        table_rows.append(
            [
                sample,
                _format_truth(first),
                Cell(format_significant(first["score"]), float(first["score"]), rival),
                Cell(format_significant(first["base"]), float(first["base"])),
                "; ".join(f"{label} {_format_signed(value)}" for label, value in terms),
                Cell(_format_signed(remainder), remainder),
            ]
        )
    if not table_rows:
        return
    caption = (
        f"The score is the {_describe_score(results)}, and the base is that of the average "
        "training sample. One dominant feature may be a faulty measurement; many small ones, a "
        "mislabelled or atypical sample. Dropping samples for their errors inflates the estimate."
    )
    header = [
        "Sample",
        "Outcome",
        "Score",
        "Base",
        "Largest contributions to the mistake",
        "All others",
    ]
    yield Table("The surest mistakes", caption, header, table_rows, "tables/mistakes.tsv")


def _format_truth(row: pd.Series) -> str:
    if row.get("competing") == "1":
        return f"competing event at {row['time']:g}"
    if "time" in row:
        return f"{'event' if row['event'] == '1' else 'no event'} at {row['time']:g}"
    if isinstance(row["truth"], str):
        return row["truth"]
    return format_significant(row["truth"])


def _format_signed(value: float) -> str:
    return ("+" if value > 0 else "") + format_significant(value, 2)
