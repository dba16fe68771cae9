"""Read one table of an external cohort, with its features under the study's names."""

from collections.abc import Sequence
from dataclasses import replace

from foldwise.config.data import RowSelection
from foldwise.io.join.column_names import get_cohort_name, translate_row_selection
from foldwise.io.join.feature_lists import list_candidate_names
from foldwise.io.join.mapped_table import map_table, read_mapping
from foldwise.io.join.read_source import annotate_mapped_table, read_joined_table
from foldwise.io.join.sheet import JoinedTable
from foldwise.io.join.sources import TableSource
from foldwise.io.tables.values import check_values


def read_cohort_table(
    source: TableSource,
    sheet_columns: Sequence[str],
    feature_ids: Sequence[str],
    study_read_as: RowSelection,
) -> JoinedTable:
    """Return the table of `source`, whose sheet still has the cohort's column names.

    `sheet_columns`, `feature_ids` and `study_read_as` use the study's names.
    """
    mapping = read_mapping(source.mapping, source.encoding) if source.mapping else {}
    _possible_header, *mapped_ids = mapping or [""]
    cohort_columns = [get_cohort_name(name, source.columns) for name in sheet_columns]
    joined = read_joined_table(
        source,
        [*cohort_columns, *source.columns.values()],
        [*feature_ids, *mapped_ids],
        translate_row_selection(study_read_as, source.columns),
    )
    table = joined.table.add_findings(check_values(joined.table))
    dropped_ids = set(list_candidate_names(source.features.drop, source.encoding))
    table = map_table(table, mapping, dropped_ids, "mapping" in source.inherited_keys)
    return replace(joined, table=annotate_mapped_table(table, source))
