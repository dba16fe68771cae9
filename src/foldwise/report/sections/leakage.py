"""The section on leakage: the input files that each fit job recorded."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foldwise.core.messages import format_count
from foldwise.report import plots
from foldwise.report.canvas import render_chart
from foldwise.report.elements import Cell, Chart, Collapsible, Element, FindingList, Table
from foldwise.report.formatting import build_count_cell
from foldwise.report.results import Results, filter_rows


def build_section(results: Results) -> Iterator[Element]:
    jobs = results.get_table("jobs")
    yield (
        "The samples were written into separate files, or blocks, before anything was fitted. Each "
        "fold's model was fitted by its own job, with all filtering, scaling and tuning, and each "
        "job recorded its input files."
    )
    if leaks := [
        finding for finding in results.summary.findings if finding.code == "held-out-given"
    ]:
        yield FindingList(leaks)
    else:
        yield (
            f"By the records of {format_count(len(jobs), 'job')}, none was given the block that "
            "its model was tested on. To test this further, run `foldwise audit` on the results "
            "directory: it perturbs held-out samples, refits, and checks that the models do not "
            "change."
        )
    yield (
        "The guarantee starts at the table. It cannot undo batch correction, imputation or feature "
        "selection that was done on all samples beforehand, and it keeps related samples together "
        "only where `split.group` names them."
    )
    input_blocks = results.get_table("input_blocks")
    diagram = []
    if not input_blocks.empty:
        diagram.append(_plot_job_inputs(filter_rows(jobs, repeat=1), input_blocks))
    rows: list[list[Cell | str]] = [
        [
            f"Repeat {job.repeat}, fold {job.fold}",
            job.given,
            job.withheld,
            build_count_cell(job.training_samples),
            build_count_cell(job.held_out_samples),
        ]
        for job in jobs.itertuples()
    ]
    header = ["Job", "Input", "Withheld", "Training samples", "Held-out samples"]
    caption = "Blocks are per repeat."
    table = Table("Inputs of each job", caption, header, rows, "tables/jobs.tsv")
    yield Collapsible("The input blocks of every job", [*diagram, table])


def _plot_job_inputs(jobs: pd.DataFrame, input_blocks: pd.DataFrame) -> Chart:
    """Plot which blocks each of `jobs` read. A fold's held-out block has the fold's number."""
    all_blocks = np.union1d(input_blocks["block"], jobs["fold"])
    is_input = np.array(
        [
            np.isin(all_blocks, filter_rows(input_blocks, fold=fold)["block"])
            for fold in jobs["fold"]
        ]
    )
    intensities, texts = np.where(is_input, 0.85, 0), np.where(is_input, "", "test").tolist()
    labels = [str(block) for block in all_blocks], [f"Fold {fold}" for fold in jobs["fold"]]
    ax = plots.plot_matrix("Input blocks of each job", ("Block", "Job"), labels, intensities, texts)
    caption = (
        "Dark blocks were the job's inputs, in the first repeat. The light block was its test set."
    )
    return render_chart(ax, "jobs", caption, jobs[["fold", "given", "withheld"]])
