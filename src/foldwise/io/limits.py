"""Size limits for input files."""

from pathlib import Path

from foldwise.core.messages import UserError

MAX_SAMPLES = 100_000
MAX_FEATURES = 2_000_000
MAX_VALUES = 2_000_000_000
MAX_LINE_LENGTH = 200_000_000
"""Maximum number of characters in one line of text."""
MAX_IN_MEMORY_BYTES = 1_000_000_000
"""Maximum uncompressed size of a workbook, JSON BIOM, artifact or R file, which load in full."""
MAX_R_ELEMENTS = 10_000_000
"""Maximum number of strings and list items in an R file.

Each needs far more memory than its bytes.
"""
MAX_LONG_ROWS = 50_000_000
"""Maximum number of rows in a long table, which has one row per value."""
MAX_SPARSE_WORKSHEET_CELLS = 5_000_000
"""Maximum area of a mostly empty worksheet, from A1 to its last row and column with a value."""
MAX_SHEET_ROWS = 2_000_000
MAX_SHEET_CELLS = 50_000_000


def is_shape_allowed(row_count: int, column_count: int) -> bool:
    """Return True if the shape is within the limits in at least one orientation."""
    short_axis, long_axis = sorted((row_count, column_count))
    return (
        short_axis <= MAX_SAMPLES
        and long_axis <= MAX_FEATURES
        and short_axis * long_axis <= MAX_VALUES
    )


def validate_shape(path: Path | str, row_count: int, column_count: int) -> None:
    """Raise `UserError` if the shape exceeds the limits in both orientations."""
    if not is_shape_allowed(row_count, column_count):
        raise build_size_error(path, f"{row_count:,} rows and {column_count:,} columns, or more")


def validate_long_or_wide_shape(path: Path, row_count: int, column_count: int) -> None:
    """Apply `validate_shape` only if the shape also exceeds the limits for a long table."""
    if row_count > MAX_LONG_ROWS or row_count * column_count > 10 * MAX_LONG_ROWS:
        validate_shape(path, row_count, column_count)


def validate_uncompressed_size(path: Path, byte_count: int) -> None:
    """Raise `UserError` if `byte_count` exceeds `MAX_IN_MEMORY_BYTES`."""
    if byte_count > MAX_IN_MEMORY_BYTES:
        raise UserError(
            f"{path}: its uncompressed size exceeds {MAX_IN_MEMORY_BYTES:,} bytes, the limit for "
            "this format. Save the table as TSV or h5ad."
        )


def build_size_error(path: Path | str, size_description: str) -> UserError:
    """Return the error for a table that exceeds the limits."""
    return UserError(
        f"{path}: has {size_description}. The limit is {MAX_SAMPLES:,} samples, {MAX_FEATURES:,} "
        f"features and {MAX_VALUES:,} values. Read a subset, such as one rank or one platform."
    )
