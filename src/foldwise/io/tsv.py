"""Write tidy tables, and escape text that a spreadsheet would evaluate as a formula.

It imports only numpy, because per-fold jobs and `foldwise predict` also use it.
"""

import gzip
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from foldwise.core.messages import UserError

if TYPE_CHECKING:
    import pandas as pd

type Column = Sequence[object] | NDArray[Any]

TABLE_SUFFIXES = (".tsv", ".csv", ".tsv.gz", ".csv.gz", ".txt", ".tab", ".txt.gz", ".tab.gz")
"""The suffixes of output tables. All except `.csv` are tab-separated."""
# A spreadsheet formula starts with = or @, or starts with a sign and is not a number.
_FORMULA = re.compile(r"[=@].|[+-](?!(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$).*[\w(]", re.DOTALL)
_NEEDS_QUOTES = {"\t": re.compile(r'[\t\r\n]|^"'), ",": re.compile(r'[,\r\n"]')}
_CHUNK_ROW_COUNT = 50_000


def find_table_suffix(path: Path) -> str | None:
    """Return the element of `TABLE_SUFFIXES` that `path` ends in, ignoring case, or None."""
    name = path.name.lower()
    return next((suffix for suffix in TABLE_SUFFIXES if name.endswith(suffix)), None)


def write_table(
    path: Path, table: Mapping[str, Column] | pd.DataFrame, suffix: str | None = None
) -> None:
    """Write `table` to `path`. Missing values are NA, and float64 values keep full precision.

    The format follows the suffix of `path`, or `suffix` if `path` has a temporary name.
    """
    suffix = suffix or find_table_suffix(path)
    if suffix is None:
        raise UserError(f"{path.name} must end in .tsv, .csv, .tsv.gz or .csv.gz.")
    chunks = _iter_chunks(table, "," if suffix.startswith(".csv") else "\t")
    with path.open("wb") as file:
        if suffix.endswith(".gz"):
            # Without a name and a timestamp in the header, the output is reproducible.
            with gzip.GzipFile(filename="", mode="wb", fileobj=file, mtime=0) as compressed:
                compressed.writelines(chunks)
        else:
            file.writelines(chunks)


def format_table(table: Mapping[str, Column] | pd.DataFrame) -> str:
    """Return `table` as TSV text."""
    return b"".join(_iter_chunks(table, "\t")).decode()


def _iter_chunks(table: Mapping[str, Column] | pd.DataFrame, separator: str) -> Iterator[bytes]:
    """Yield the encoded header, then the rows in chunks of bounded size."""
    yield (separator.join(_escape_text(str(name), separator) for name in table) + "\n").encode()
    columns = [
        column if isinstance(column, list) else np.asarray(column) for _, column in table.items()
    ]
    for start in range(0, len(columns[0]), _CHUNK_ROW_COUNT):
        cells = [
            _format_cells(column[start : start + _CHUNK_ROW_COUNT], separator) for column in columns
        ]
        yield ("\n".join(map(separator.join, zip(*cells, strict=True))) + "\n").encode()


def _format_cells(column: list[object] | NDArray[Any], separator: str) -> list[str]:
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "f":
            format_float = repr if column.dtype == np.float64 else "{:.6g}".format
            return [format_float(value) if value == value else "NA" for value in column.tolist()]
        if column.dtype.kind in "biu":
            return list(map(str, column.tolist()))
        column = list(column.tolist())
    texts = {
        value: _escape_text(value, separator) for value in set(column) if isinstance(value, str)
    }
    return [texts[value] if isinstance(value, str) else _format_number(value) for value in column]


def _format_number(value: object) -> str:
    if value is None or value != value:
        return "NA"
    return str(value)


def _escape_text(value: str, separator: str) -> str:
    """Quote `value` if necessary, and mark a formula as text with a leading apostrophe."""
    if _FORMULA.match(value):
        value = "'" + value
    if _NEEDS_QUOTES[separator].search(value):
        return '"' + value.replace('"', '""') + '"'
    return value
