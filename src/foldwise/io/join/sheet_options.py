"""Which sheet each pooled cohort has, and the keys that describe it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from foldwise.config.data import SourceSection
from foldwise.config.ingest_config import DataSettings
from foldwise.core.arrays import Array
from foldwise.io.join.sources import Sources


def collect_sheet_options(sources: Sources, study: DataSettings) -> dict[str, SourceSection]:
    """Return each pooled cohort's first source. An assay's own `decimal` is about its table."""
    sheet_decimals = {data.decimal for data in study.data}
    options: dict[str, SourceSection] = {}
    for pooled_sources in sources.values():
        for name, source in pooled_sources.items():
            decimal = source.decimal if source.decimal in sheet_decimals else None
            options.setdefault(name, source.model_copy(update={"decimal": decimal}))
    return options


def name_separate_sheets(sheet: pd.DataFrame, options: Mapping[str, SourceSection]) -> Array | None:
    """Return, for each sample, the first cohort that has the same sheet file."""
    first_cohorts: dict[object, str] = {}
    sheet_names = {
        name: first_cohorts.setdefault(get_sheet_file(source), name)
        for name, source in options.items()
    }
    if len(first_cohorts) == 1 or any(source.shared_batches for source in options.values()):
        return None
    return np.array([sheet_names[name] for name in sheet["cohort"]], object)


def get_sheet_file(source: SourceSection) -> tuple[object, ...]:
    """Return a key that is equal for sources whose sheet is the same."""
    return (source.samples or source.table, source.worksheet)
