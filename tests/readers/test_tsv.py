"""Tables are written in the format of their file suffix."""

import gzip

import numpy as np
import pandas as pd
import pytest

from foldwise.core.messages import UserError
from foldwise.io.tsv import write_table

NAMES = ["plain", "a,b", 'say "x"', '"quoted"', "tab\there", "two\nlines", "µg", "-1.5", "007"]


@pytest.mark.parametrize("suffix", [".tsv", ".csv", ".tsv.gz", ".csv.gz", ".CSV"])
def test_pandas_reads_back_what_was_written(tmp_path, suffix):
    values = np.random.default_rng(0).normal(size=len(NAMES))
    values[2] = np.nan
    path = tmp_path / f"table{suffix}"
    write_table(path, {"name, in full": NAMES, "value": values})
    separator = "\t" if "tsv" in suffix else ","
    table = pd.read_csv(path, sep=separator)
    assert table["name, in full"].tolist() == NAMES
    np.testing.assert_array_equal(table["value"], values)


def test_a_compressed_table_does_not_depend_on_its_name_or_the_time(tmp_path):
    write_table(tmp_path / "a.csv.gz", {"x": [1, None]})
    write_table(tmp_path / "b.partial", {"x": [1, None]}, ".csv.gz")
    compressed = (tmp_path / "a.csv.gz").read_bytes()
    assert compressed == (tmp_path / "b.partial").read_bytes()
    assert compressed[4:8] == bytes(4)  # the header's time stamp
    assert gzip.decompress(compressed) == b"x\n1\nNA\n"


def test_a_formula_stays_text_in_a_comma_separated_table(tmp_path):
    write_table(tmp_path / "a.csv", {"=name": ["=SUM(1,2)", "@x", "+cmd", "a,=1+1"]})
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines == ["'=name", '"\'=SUM(1,2)"', "'@x", "'+cmd", '"a,=1+1"']


def test_an_unknown_suffix_is_rejected_before_writing(tmp_path):
    with pytest.raises(UserError, match=r"out.xlsx must end in .tsv, .csv, .tsv.gz or .csv.gz"):
        write_table(tmp_path / "out.xlsx", {"x": [1]})
    assert not list(tmp_path.iterdir())
