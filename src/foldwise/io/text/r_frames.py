"""Convert R data frames and vectors to rows of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from foldwise.core.messages import UserError, format_examples
from foldwise.io import limits
from foldwise.io.names import clean_text, resolve_name
from foldwise.io.text.cells import format_cell
from foldwise.io.text.compression import convert_parse_errors
from foldwise.io.text.r_parser import RValue, read_r_file

_TIME_UNITS = {"Date": "D", "POSIXct": "s"}
_CHUNK_CELLS = 200_000
_INTEGER64_NA = -(2**63)
_SHEET_SLOTS = (("phenoData", "data"), ("colData",), ("sam_data",), ("data",))
"""Of an ExpressionSet, a Summarized- or MultiAssayExperiment, phyloseq, an AnnotatedDataFrame."""


def is_data_frame(value: RValue) -> bool:
    """Return True for an R data frame or a Bioconductor DataFrame."""
    return "row.names" in value.attributes or "nrows" in value.attributes


def format_vector(vector: RValue, row_slice: slice = slice(None)) -> list[str]:
    """Return the elements of `vector` as R prints them, with "" for NA."""
    if vector.strings is not None:
        return [clean_text(cell) for cell in vector.strings[row_slice]]
    if vector.numbers is None:
        return []
    numbers = vector.numbers[row_slice]
    if "integer64" in vector.classes:
        return [format_cell(number) for number in _get_integer64(numbers)]
    levels = vector.get_slot("levels").strings
    unit = next((_TIME_UNITS[name] for name in vector.classes if name in _TIME_UNITS), None)

    def format_number(number: float) -> str:
        if number != number:
            return ""
        if levels is not None:
            return clean_text(levels[int(number) - 1])
        if vector.is_logical:
            return "TRUE" if number else "FALSE"
        if unit and np.isfinite(number):
            return str(np.datetime64(int(number), unit))  # type: ignore[call-overload]
        return format_cell(number)

    return [format_number(number) for number in numbers.tolist()]


def get_vector_length(vector: RValue) -> int:
    return len(vector.strings or []) if vector.numbers is None else len(vector.numbers)


def get_row_names(frame: RValue) -> list[str]:
    """Return the row names of `frame`, or [] if it has automatic row numbers."""
    names = frame.get_slot("row.names")
    if names.numbers is not None and len(names.numbers) == 2 and np.isnan(names.numbers[0]):
        return []
    return format_vector(names) or format_vector(frame.get_slot("rownames"))


def get_frame_columns(frame: RValue) -> list[tuple[str, RValue]]:
    """Return the (name, vector) pairs of the atomic columns, skipping nested tables and lists."""
    column_list = frame.attributes.get("listData", frame)
    names = format_vector(column_list.get_slot("names"))
    vectors = [_mask_declared_missing(_expand_runs(item)) for item in column_list.items or []]
    columns = zip(names, vectors, strict=False)
    return [(name, column) for name, column in columns if _is_atomic_column(column)]


def _expand_runs(column: RValue) -> RValue:
    """Return a Bioconductor `Rle` as a plain vector, and any other `column` unchanged."""
    values, lengths = column.get_slot("values"), column.get_slot("lengths").numbers
    if "Rle" not in column.classes or lengths is None:
        return column
    if lengths.sum(dtype=float) > limits.MAX_R_ELEMENTS:
        raise ValueError("the runs are longer than any supported column")
    counts = lengths.astype(int)
    if values.numbers is not None:
        return replace(values, numbers=values.numbers.repeat(counts))
    return replace(values, strings=np.array(values.strings, object).repeat(counts).tolist())


def _mask_declared_missing(column: RValue) -> RValue:
    """Return `column` with NA for the codes that haven imports as SPSS's user-defined missing."""
    if "haven_labelled_spss" not in column.classes and "labelled_spss" not in column.classes:
        return column
    codes, bounds = column.get_slot("na_values"), column.get_slot("na_range").numbers
    if column.numbers is None:
        missing_cells = set(codes.strings or [])
        cells = ["" if cell in missing_cells else cell for cell in column.strings or []]
        return replace(column, strings=cells)
    is_missing = np.isin(column.numbers, [] if codes.numbers is None else codes.numbers)
    if bounds is not None:
        is_missing |= (bounds[0] <= column.numbers) & (column.numbers <= bounds[1])
    return replace(column, numbers=np.where(is_missing, np.nan, column.numbers))


def _is_atomic_column(column: RValue) -> bool:
    shape = column.get_slot("dim").numbers
    return get_vector_length(column) > 0 and (
        shape is None or shape[0] == get_vector_length(column)
    )


def read_frame_rows(
    path: Path, name: str | None, key: str, is_sheet: bool = False
) -> Iterator[Sequence[object]]:
    """Yield the header and the rows of a data frame; `name` selects one if the file has several.

    With `is_sheet`, an object that contains a table of samples stands for that table.
    """
    frame = _select_frame(path, name, key, is_sheet)
    with convert_parse_errors(path, "R file"):
        columns = get_frame_columns(frame)
        names = get_row_names(frame)
        if names and not _has_subset_row_numbers(frame):
            columns.insert(0, ("", RValue(strings=names)))
        yield [name for name, _ in columns]
        row_count = max((get_vector_length(column) for _, column in columns), default=0)
        limits.validate_long_or_wide_shape(path, row_count, len(columns) - 1)
        chunk_size = max(8, _CHUNK_CELLS // max(len(columns), 1))
        for start in range(0, row_count, chunk_size):
            row_slice = slice(start, start + chunk_size)
            yield from zip(*(_get_cells(column, row_slice) for _, column in columns), strict=True)


def _get_cells(vector: RValue, row_slice: slice) -> Sequence[object]:
    """Return the numbers of a numeric vector, and the text of a factor, a date or any other."""
    if vector.numbers is None or vector.is_logical or "levels" in vector.attributes:
        return format_vector(vector, row_slice)
    if "integer64" in vector.classes:
        return _get_integer64(vector.numbers[row_slice])
    if not _TIME_UNITS.keys().isdisjoint(vector.classes):
        return format_vector(vector, row_slice)
    numbers: list[float] = vector.numbers[row_slice].tolist()
    return numbers


def get_numbers(vector: RValue) -> np.ndarray | None:
    """Return the elements of a numeric vector or matrix, decoding bit64's `integer64`."""
    if vector.numbers is None or "integer64" not in vector.classes:
        return vector.numbers
    integers = vector.numbers.view(">i8")
    return np.where(integers == _INTEGER64_NA, np.nan, integers)


def _get_integer64(numbers: np.ndarray) -> list[int | None]:
    """Return the integers that the bit64 package stores in doubles, with None for NA."""
    return [None if number == _INTEGER64_NA else number for number in numbers.view(">i8").tolist()]


def _has_subset_row_numbers(frame: RValue) -> bool:
    """Return True if the row names are numbers left by subsetting, and column 1 has ids."""
    columns = get_frame_columns(frame)
    if frame.get_slot("row.names").numbers is None or not columns:
        return False
    first_column = columns[0][1]
    if first_column.strings is None and "levels" not in first_column.attributes:
        return False
    ids = format_vector(first_column)
    return len(set(ids)) > 0.9 * len(ids)


def _convert_text_matrix(value: RValue) -> RValue:
    """Return a character matrix with column names as a data frame, and any other `value` as is."""
    names = value.get_slot("dimnames").items or []
    if value.strings is None or len(names) != 2 or not names[1].strings:
        return value
    columns = np.array(value.strings, object).reshape(len(names[1].strings), -1).tolist()
    attributes = {"names": names[1], "row.names": names[0]}
    return RValue(items=[RValue(strings=cells) for cells in columns], attributes=attributes)


def _extract_sheet(value: RValue) -> RValue:
    """Return the table of samples of a Bioconductor object, or else `_convert_text_matrix`."""
    if "DGEList" in value.classes:
        return value.members.get("samples", value)
    frames = (value.get_slot(*slots) for slots in _SHEET_SLOTS)
    return next(filter(is_data_frame, frames), _convert_text_matrix(value))


def _select_frame(path: Path, name: str | None, key: str, is_sheet: bool) -> RValue:
    value = read_r_file(path)
    convert = _extract_sheet if is_sheet else _convert_text_matrix
    with convert_parse_errors(path, "R file"):
        value = convert(value)
        members = {"": value} if is_data_frame(value) else value.members
        if name or not any(map(is_data_frame, members.values())):
            members = {label: convert(member) for label, member in members.items()}
    frames = {name: member for name, member in members.items() if is_data_frame(member)}
    if not frames:
        raise UserError(
            f"{path}: contains no data frame; expected one. In R, save one with saveRDS()."
        )
    if name and is_data_frame(value):
        raise UserError(
            f"{key}: '{name}' is set, but {path.name} contains only one table. Remove the key."
        )
    if name:
        return frames[resolve_name(name, frames, key, f"a data frame of {path.name}")]
    if len(frames) > 1:
        raise UserError(
            f"{path}: has the data frames {format_examples(frames, 20)}. Select one in `{key}`."
        )
    return next(iter(frames.values()))
