"""Read a study's matched sets from the column `split.matched`."""

from dataclasses import replace

from foldwise.config.tasks import CLASSIFICATION
from foldwise.core.messages import UserError
from foldwise.data.ingest.columns import read_required_column
from foldwise.data.matching import match_design
from foldwise.data.outcomes.matched import MatchedOutcome
from foldwise.data.samples import Design
from foldwise.io.join.dataset import Dataset


def read_matched_design(dataset: Dataset, design: Design, column: str | None) -> Design:
    """Return `design` with the matched sets in `column`, or unchanged if `column` is None."""
    if not column:
        return design
    _validate_task(design, column)
    design = match_design(design, read_required_column(dataset, column, "split.matched"))
    assert isinstance(design.outcome, MatchedOutcome)
    if dataset.sheet_names is None:
        return design
    # Pooled cohorts each number their sets from 1, unless each sheet is one class of the same sets.
    set_ids = dataset.sheet_names.astype(object) + ": " + design.outcome.set_ids
    by_sheet = replace(design.outcome, set_ids=set_ids)
    return replace(design, outcome=by_sheet) if by_sheet.is_comparable.any() else design


def _validate_task(design: Design, column: str) -> None:
    task, class_count = design.outcome.task.name, len(design.outcome.classes)
    remedy = f"To keep the sets whole without comparing within them, use `group: {column}`"
    if task != CLASSIFICATION:
        raise UserError(
            f"split.matched: needs an outcome of two classes, but the task is '{task}'. {remedy}."
        )
    if class_count != 2:
        raise UserError(
            f"split.matched: needs an outcome of two classes, but there are {class_count}. "
            f"{remedy}; or select two with `outcome.classes`."
        )
