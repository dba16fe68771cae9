"""`features.shared`: the features that every external cohort lists. It uses their names alone."""

from collections.abc import Sequence

from foldwise.config.data import RowSelection
from foldwise.config.ingest_config import DataSettings
from foldwise.core.messages import UserError, format_examples
from foldwise.io.join.cohort_table import read_cohort_table
from foldwise.io.join.feature_matching import match_features
from foldwise.io.join.sources import resolve_cohort_sources
from foldwise.io.table import Table


def find_shared_features(
    table: Table, table_name: str, study: DataSettings, read_as: RowSelection
) -> set[str]:
    """Return the features of the training `table` that are in every cohort that has its assay."""
    shared_ids = set(table.features)
    for name in study.cohorts:
        sources, outcome = resolve_cohort_sources(study, name)
        if table_name not in sources:
            continue
        try:
            cohort_ids = read_cohort_table(
                sources[table_name], outcome.required_columns, table.features, read_as
            ).table.features
        except UserError as error:
            raise UserError(f"cohorts.{name}: {error}") from None
        shared_ids &= _match_ids(table, cohort_ids)
        if not shared_ids:
            raise UserError(
                f"data.features.shared: no feature is left after cohort '{name}', which has names "
                f"such as {format_examples(cohort_ids, 3)}. The study has "
                f"{format_examples(table.features, 3)}. Give one of them a `mapping`."
            )
    return shared_ids


def _match_ids(table: Table, cohort_ids: Sequence[str]) -> set[str]:
    """Return the features of `table` that prediction would find among `cohort_ids`."""
    column_indices, _ = match_features(table.features, cohort_ids, (), table.var["label"].tolist())
    return set(table.var.index[column_indices >= 0])
