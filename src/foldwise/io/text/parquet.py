"""Read Parquet files, whose numeric columns need no parsing."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from foldwise.io import limits


def read_parquet(path: Path) -> pa.Table:
    """Return the Arrow table, with the index columns that pandas stores last moved to the front."""
    with path.open("rb") as stream, pq.ParquetFile(stream) as file:
        limits.validate_long_or_wide_shape(
            path, file.metadata.num_rows, file.metadata.num_columns - 1
        )
        table = file.read()
    index_columns = (table.schema.pandas_metadata or {}).get("index_columns", [])
    for index in index_columns:
        if isinstance(index, dict):
            table = _prepend_range_index(table, index)
    names = table.column_names
    table = table.select(
        sorted(range(len(names)), key=lambda index: names[index] not in index_columns)
    )
    unnamed_prefix = "__index_level_"
    return table.rename_columns(
        ["" if unnamed_prefix in name else name for name in table.column_names]
    )


def _prepend_range_index(table: pa.Table, index: dict[str, Any]) -> pa.Table:
    """Add the `RangeIndex` that pandas stores only as metadata, unless it just numbers the rows."""
    ids = range(index["start"], index["stop"], index["step"])
    if len(ids) != table.num_rows or index["name"] in table.column_names:
        return table
    if index["name"] is None:
        is_numeric = all(map(_is_numeric_type, table.schema.types))
        if ids.start == 0 or not is_numeric:
            return table
    return table.add_column(0, str(index["name"] or ""), pa.array(ids))


def _is_numeric_type(column_type: pa.DataType) -> bool:
    return bool(pa.types.is_floating(column_type) or pa.types.is_integer(column_type))


def extract_numeric_columns(table: pa.Table, column_indices: list[int]) -> np.ndarray | None:
    """Return the columns as float32 of shape (rows, columns), or None if any is not numeric."""
    types = table.schema.types
    if not all(_is_numeric_type(types[index]) for index in column_indices):
        return None
    values = np.empty((len(column_indices), table.num_rows), np.float32)
    for row, index in zip(values, column_indices, strict=True):
        row[:] = table.column(index).cast(pa.float32(), safe=False).to_numpy()
    return values.T
