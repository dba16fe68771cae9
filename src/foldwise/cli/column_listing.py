"""Describe how each sheet column of a study was read, for `foldwise check`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from foldwise.config.data import list_time_columns
from foldwise.config.schema import StudyConfig
from foldwise.config.tasks import REGRESSION
from foldwise.core.arrays import Array
from foldwise.core.column_schema import CATEGORICAL, ColumnSchema
from foldwise.data.ingest.blocks import IngestResult
from foldwise.io.join.dataset import Dataset

_MAX_LEVELS = 5


def list_columns(study: StudyConfig, dataset: Dataset, ingested: IngestResult) -> list[list[str]]:
    """Return a header, and a row for each role of each column, over the retained samples."""
    outcome, split = study.outcome, study.split
    roles: list[tuple[str, Sequence[str | None], bool]] = [
        ("status" if outcome.time else "outcome", [outcome.column], study.task == REGRESSION),
        ("time", list_time_columns(outcome.time), True),
        ("entry", [outcome.entry], True),
        ("covariate", study.covariates, True),
        ("confounder", study.confounders, True),
        ("batch", [study.batch], False),
        ("group", [split.group_column], False),
        ("held out by", [split.by], False),
    ]
    rows = [["column", "role", "type", "missing", "values"]]
    for role, names, may_be_numeric in roles:
        for name in filter(None, names):
            quantity = dataset.reader.read_quantity(name, role) if may_be_numeric else None
            if quantity is None:
                cells = ingested.sheet[dataset.reader.resolve_column(name, role)]
                column_type, values_text = CATEGORICAL, _format_levels(cells)
            else:
                cells, column_type = quantity.to_cells(), quantity.type
                schema = ColumnSchema(name, type=quantity.type, unit=quantity.unit)
                values_text = _format_range(schema, quantity.values[cells != ""])
            rows.append([name, role, column_type, f"{np.sum(cells == ''):,}", values_text])
    return rows


def _format_levels(cells: Array) -> str:
    counts = Counter(cells[cells != ""]).most_common()
    text = ", ".join(f"{level} ({count:,})" for level, count in counts[:_MAX_LEVELS])
    if len(counts) > _MAX_LEVELS:
        return f"{text} and {len(counts) - _MAX_LEVELS:,} more"
    return text


def _format_range(schema: ColumnSchema, values: Array) -> str:
    if not len(values):
        return ""
    return f"{schema.format_value(values.min())} to {schema.format_value(values.max())}"
