"""Curves with numbers at risk, and the calibration and the decision curve at each horizon."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator

from foldwise.core.arrays import Array
from foldwise.core.messages import format_count
from foldwise.data.outcomes.survival import RISK_GROUPS, SurvivalOutcome
from foldwise.evaluation.estimate import CV
from foldwise.report import plots
from foldwise.report.canvas import add_text, create_axes, render_chart
from foldwise.report.elements import Chart
from foldwise.report.formatting import build_file_stem, format_first_repeat_clause
from foldwise.report.outcomes.decision_curve import NET_BENEFIT_CAPTION, plot_net_benefit
from foldwise.report.outcomes.survival.design import SurvivalDesign
from foldwise.report.results import Results, group_rows
from foldwise.report.style import ACCENT_COLOUR, MUTED_COLOUR, SeriesStyle
from foldwise.report.text_layout import estimate_text_width

_RISK_GROUP_STYLES = (("#4477aa", "-"), ("#997700", "--"), ("#bb3344", "-"))
_LINE_HEIGHT, _MAX_STEPS = 13, 400


def _plot_survival_curves(
    results: Results, title: str, curves: Sequence[tuple[SeriesStyle, pd.DataFrame]]
) -> Axes:
    """Plot `curves`, whose tables have a row for each time of entry or exit."""
    design, styles = SurvivalDesign.from_summary(results.summary), [style for style, _ in curves]
    left = max(54, *(estimate_text_width(style.label, 10) + 22 for style in styles))
    bottom = 44 + _LINE_HEIGHT * (len(curves) + 1)
    column, y_label, initial_value = "survival", "Event-free fraction", 1
    if design.competing:
        column, y_label, initial_value = "incidence", "Cumulative incidence", 0
    legend = styles if len(styles) > 1 else []
    ax = create_axes(title, design.time_column, y_label, legend, left=left, bottom=bottom)
    # With delayed entry, a curve begins where someone enters.
    min_time = min(rows["time"].min() * (rows["at_risk"].iloc[0] == 0) for _, rows in curves)
    for style, rows in curves:
        drawn_rows = rows.iloc[plots.subsample_indices(len(rows), _MAX_STEPS)]
        times = np.append(min_time, drawn_rows["time"])
        values = np.append(initial_value, drawn_rows[column])
        ax.step(times, values, where="post", **style.line_kwargs)
        if "lower" in rows:
            # `fill_between` omits the step before a NaN, which the limits are once a curve ends.
            band = drawn_rows["time"], drawn_rows["lower"].ffill(), drawn_rows["upper"].ffill()
            ax.fill_between(*band, step="post", color=style.colour, alpha=0.12, lw=0)
    duration = max(rows["time"].max() for _, rows in curves) - min_time or 1
    ax.set(xlim=(min_time, min_time + 1.02 * duration), ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    ax.yaxis.set_major_locator(FixedLocator([0, 0.25, 0.5, 0.75, 1]))
    _draw_numbers_at_risk(ax, curves)
    return ax


def _get_time_ticks(ax: Axes) -> list[float]:
    min_time, max_time = ax.get_xlim()
    return [time for time in ax.xaxis.get_majorticklocs() if min_time <= time <= max_time]


def _count_at_risk(rows: pd.DataFrame, times: Sequence[float]) -> Array:
    steps = rows["time"].to_numpy().searchsorted(times)
    if rows["at_risk"].iloc[0] == 0:  # count those who enter exactly at the first time
        steps[np.equal(times, rows["time"].iloc[0])] = 1
    return np.append(rows["at_risk"], 0)[steps]


def _tabulate_curve(results: Results, ax: Axes, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the curve `rows` at the ticks of `ax` and at the horizons, up to its last time.

    Both pages offer a figure's table, and each of `rows` has a participant's time and status.
    """
    times = sorted({*_get_time_ticks(ax), *results.summary.horizons})
    times = [time for time in times if time <= rows["time"].max()]
    steps = rows["time"].to_numpy().searchsorted(times, "right")
    initial_value = 0.0 if "incidence" in rows else 1.0
    estimates = {
        name: np.append(initial_value, rows[name])[steps]
        for name in rows.filter(["survival", "incidence", "lower", "upper"]).columns
    }
    return pd.DataFrame({"time": times, "at_risk": _count_at_risk(rows, times), **estimates})


def _draw_numbers_at_risk(ax: Axes, curves: Sequence[tuple[SeriesStyle, pd.DataFrame]]) -> None:
    box, (min_time, max_time), ticks = ax.bbox, ax.get_xlim(), _get_time_ticks(ax)
    add_text(ax, 1, box.y0 - 31, "At risk", size=10, colour=MUTED_COLOUR, is_bold=True)
    for line_number, (style, rows) in enumerate(curves, 1):
        y = box.y0 - 31 - _LINE_HEIGHT * line_number
        add_text(ax, 1, y, style.label, size=10, colour=style.colour)
        for time, count in zip(ticks, _count_at_risk(rows, ticks), strict=True):
            x = box.x0 + (time - min_time) / (max_time - min_time) * box.width
            add_text(ax, x, y, f"{count:,.0f}", anchor="middle", size=10, colour=style.colour)


def plot_overall_survival(results: Results) -> Chart:
    truth = SurvivalOutcome.from_labels(results.get_table("samples")["outcome"].to_numpy())
    design = SurvivalDesign.from_summary(results.summary)
    columns = truth.fit_curve().to_columns(truth.predicts_incidence)
    table = pd.DataFrame(columns).filter(["time", "at_risk", "survival", "incidence"])
    style = SeriesStyle("all", ACCENT_COLOUR, line_style="-", line_width=2)
    event_count, competing_count = int(truth.events.sum()), int(truth.competing_events.sum())
    competing_text = f" {competing_count:,} competing," if truth.predicts_incidence else ""
    caption = (
        f"The {design.estimator_name} curve of all samples: {format_count(event_count, 'event')},"
        f"{competing_text} and {len(truth) - event_count - competing_count:,} censored. The event "
        "count limits the precision of the estimates."
    )
    ax = _plot_survival_curves(results, "The outcome", [(style, table)])
    return render_chart(ax, "outcome", caption, _tabulate_curve(results, ax, table))


def plot_risk_groups(results: Results, cohort: str, model: str, name: str) -> Chart:
    rows = results.get_table("risk_groups", cohort=cohort, model=model)
    groups = group_rows(rows, "risk_group")
    curves = [
        (SeriesStyle(group, colour, line_style=line_style, line_width=1.8), groups[group])
        for group, (colour, line_style) in zip(RISK_GROUPS, _RISK_GROUP_STYLES, strict=True)
        if group in groups
    ]
    sample_description = f"the cohort ‘{cohort}’"
    if cohort == CV:
        sample_description = f"held-out samples{format_first_repeat_clause(results.summary)}"
    estimator = SurvivalDesign.from_summary(results.summary).estimator_name
    caption = (
        f"{estimator} curves of {sample_description}, with 95% bands. The cut-offs are the "
        "tertiles of the risk in the model's training samples, so the groups can differ in size."
    )
    ax = _plot_survival_curves(results, f"Risk groups: {model}", curves)
    table = pd.concat(
        _tabulate_curve(results, ax, curve).assign(risk_group=style.label)
        for style, curve in curves
    )
    return render_chart(ax, name, caption, table)


def plot_calibration(
    results: Results, cohort: str, prefix: str, model: str = ""
) -> Iterator[Chart]:
    """Yield a calibration plot for each horizon to which some bin of samples was followed."""
    design = SurvivalDesign.from_summary(results.summary)
    repeat_clause = format_first_repeat_clause(results.summary) if cohort == CV else ""
    caption = (
        f"Bins of samples with similar predictions, against their {design.estimator_name} estimate "
        f"with its 95% interval{repeat_clause}. Calibrated predictions lie on the diagonal."
    )
    for number, horizon in enumerate(results.summary.horizons, 1):
        conditions = {"cohort": cohort, "model": model or results.primary_model, "horizon": horizon}
        rows = results.get_table("survival_calibration", **conditions)
        if rows.empty:
            continue
        title, quantity = (
            f"Calibration at {design.time_column} = {horizon:g}",
            design.probability_name,
        )
        ax = create_axes(title, f"Predicted {quantity}", f"Observed {quantity}")
        values = rows[["predicted", "observed", "lower", "upper"]]
        limits = (min(values.min().min(), 0.8) - 0.03, 1.01)
        if design.competing:
            limits = (-0.01, max(values.max().max(), 0.2) + 0.03)
        ax.set(xlim=limits, ylim=limits)
        plots.draw_diagonal(ax)
        ax.vlines(rows["predicted"], rows["lower"], rows["upper"], ACCENT_COLOUR, lw=1, alpha=0.6)
        ax.plot(rows["predicted"], rows["observed"], "o", color=ACCENT_COLOUR, ms=7, clip_on=False)
        name = build_file_stem(f"{prefix}calibration", number, f"at {horizon:g}")
        yield render_chart(ax, name, caption, rows.drop(columns="cohort"))
        caption = ""


def plot_decision_curves(results: Results, cohort: str, prefix: str) -> Iterator[Chart]:
    """Yield a decision curve for each horizon to which a sample was followed."""
    time_column = SurvivalDesign.from_summary(results.summary).time_column
    caption = f"A positive has the event by the horizon. {NET_BENEFIT_CAPTION}"
    for number, horizon in enumerate(results.summary.horizons, 1):
        rows = results.get_table("decision_curve", cohort=cohort, horizon=horizon)
        if rows.empty or results.primary_model not in set(rows["model"]):
            continue
        ax, table = plot_net_benefit(
            results, f"Decision curve at {time_column} = {horizon:g}", rows
        )
        name = build_file_stem(f"{prefix}decision-curve", number, f"at {horizon:g}")
        yield render_chart(ax, name, caption, table)
