"""Numbers that a file stores as numbers are never parsed as text."""

import struct
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from foldwise import UserError, read_table

WIDE = pd.DataFrame({"gene": ["g1", "g2"], "S1": [1.234, 12.0], "S2": [0.5, np.nan]})
LONG = WIDE.melt("gene", var_name="sample")
EXPECTED = np.array([[1.234, 12], [0.5, np.nan]], np.float32)


def encode_r_strings(strings):
    elements = (struct.pack(">2i", 9, len(string)) + string.encode() for string in strings)
    return struct.pack(">2i", 16, len(strings)) + b"".join(elements)


def encode_r_numbers(numbers):
    return struct.pack(f">2i{len(numbers)}d", 14, len(numbers), *numbers)


def write_rds(frame, path):
    """Write `frame` as an R data frame with automatic row numbers, in XDR version 2."""
    has_attributes, has_tag = 1 << 9, 1 << 10
    content = b"X\n" + struct.pack(">5i", 2, 0, 0, 19 | has_attributes, frame.shape[1])
    for _, column in frame.items():
        content += encode_r_numbers(column) if column.dtype == float else encode_r_strings(column)
    attributes = {
        "names": encode_r_strings(frame.columns),
        "row.names": encode_r_numbers([np.nan, -len(frame)]),
    }
    for name, value in attributes.items():
        content += struct.pack(">4i", 2 | has_tag, 1, 9, len(name)) + name.encode() + value
    path.write_bytes(content + struct.pack(">i", 254))


WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "rds": write_rds,
}


@pytest.fixture
def write_worksheet(tmp_path):
    def write_worksheet(*rows):
        workbook = openpyxl.Workbook()
        for row in [["gene", "S1", "S2"], *rows]:
            workbook.active.append(row)
        workbook.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return write_worksheet


@pytest.mark.parametrize("decimal", [None, "point", "comma"])
@pytest.mark.parametrize("frame", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_the_decimal_mark_does_not_affect_stored_numbers(
    tmp_path, monkeypatch, suffix, frame, decimal
):
    monkeypatch.setattr("foldwise.io.tables.rows._CHUNK_CELLS", 1)
    path = tmp_path / f"table.{suffix}"
    WRITERS[suffix](frame, path)
    np.testing.assert_array_equal(read_table(path, decimal=decimal).X, EXPECTED)


def test_a_parquet_decimal_column_is_numeric(tmp_path):
    WIDE.assign(S1=[Decimal("1.234"), Decimal("12.000")]).to_parquet(tmp_path / "t", index=False)
    np.testing.assert_array_equal(read_table(tmp_path / "t", decimal="comma").X, EXPECTED)


def test_text_cells_among_numbers_are_parsed_with_the_decimal_mark(write_worksheet):
    path = write_worksheet(["g1", 1.234, "0,5"], ["# checked"], [], ["g2", "12", "NA"])
    np.testing.assert_array_equal(read_table(path).X, EXPECTED)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("high", "'high' is not a number"), ("1,234", "data.decimal"), (1e99, "infinite")],
)
def test_an_invalid_cell_is_rejected_with_its_line_and_column(write_worksheet, cell, message):
    path = write_worksheet(["g1", 1.5, None], ["g2", 2, cell], ["g3", 3, 4])
    with pytest.raises(UserError, match=f"line 3, column 'S2': .*{message}"):
        read_table(path)
