"""The section on the performance of each preprocessing alternative."""

from collections.abc import Iterator

from foldwise.report.elements import Cell, Element, Table
from foldwise.report.formatting import build_estimate_cell, build_percent_cell, format_metric_title
from foldwise.report.results import Results, get_row_estimate


def build_section(results: Results) -> Iterator[Element]:
    if "alternatives" not in results.tables:
        return
    yield (
        "The study lists several preprocessing alternatives. Each fold weighted them on its "
        "training samples only, so the primary model's estimate accounts for the selection. Report "
        "the primary model: the best row here is optimistically biased."
    )
    metric = results.task.main_metric
    rows: list[list[Cell | str]] = [
        [
            row["model"].replace(",", ", "),
            build_estimate_cell(get_row_estimate(row, "estimate"), metric),
            build_percent_cell(row["weight"]),
        ]
        for row in results.get_table("alternatives").to_dict("records")
    ]
    caption = (
        "Each alternative's held-out performance with its 95% interval, and its mean ensemble "
        "weight among the alternatives of its assay."
    )
    header = ["Alternative", format_metric_title(metric), "Weight"]
    yield Table("Performance by alternative", caption, header, rows, "tables/alternatives.tsv")
