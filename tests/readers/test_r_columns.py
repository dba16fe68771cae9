"""R vectors and tables whose meaning is in their attributes. r/make_base.R writes the files."""

from pathlib import Path

import numpy as np
import pytest

from foldwise import UserError
from foldwise.config.load import load_study
from foldwise.io import read_sheet, read_table
from foldwise.io.join.dataset import read_dataset

DIRECTORY = Path(__file__).parent / "r"
COUNTS = 100.0 * np.arange(1, 5) + 7 * np.arange(1, 7)[:, None] ** 2


def test_row_numbers_of_a_subset_are_not_the_feature_ids():
    adata = read_table(DIRECTORY / "subset.rds")
    assert adata.var_names.tolist() == ["F1", "F2", "F3", "F4"]
    np.testing.assert_array_equal(adata.X, COUNTS)


def test_an_integer64_matrix_has_its_counts():
    expected = COUNTS.copy()
    expected[0, 1] = np.nan
    np.testing.assert_array_equal(read_table(DIRECTORY / "integer64.rds").X, expected)


def test_codes_that_spss_declares_missing_are_missing():
    sheet = read_sheet(DIRECTORY / "spss.rds")
    assert sheet["bmi"].tolist() == ["21", "", "23", "", "", "26"]
    assert sheet["site"].tolist() == ["a", "b", "", "a", "b", "a"]


def test_run_length_encoded_columns_are_expanded():
    sheet = read_table(DIRECTORY / "cells.rds").obs
    assert sheet["class"].tolist() == ["control"] * 2 + ["case"] * 4
    assert sheet["site"].tolist() == ["x"] * 5 + ["y"]


@pytest.mark.parametrize(
    ("layer", "indices"),
    [(None, [0, 1]), ("counts", [0, 1]), ("Antibody Capture", [2]), ("all", [0, 1, 2, 3])],
)
def test_one_feature_type_is_read(layer, indices):
    adata = read_table(DIRECTORY / "cells.rds", layer=layer)
    np.testing.assert_array_equal(adata.X, COUNTS[:, indices])


def test_a_column_of_both_subjects_and_samples_is_ambiguous(write_file):
    lines = (
        f"data: {{table: '{DIRECTORY / 'clash.rds'}'}}",
        "outcome: {column: class, positive: case}",
    )
    dataset = read_dataset(load_study(write_file("study.yaml", *lines)))
    assert dataset.get_column("rna:batch", "batch").tolist() == ["p1"] * 3 + ["p2"] * 3
    assert dataset.get_column("subject:batch", "batch").tolist() == ["w1", "w2", "w3"] * 2
    with pytest.raises(UserError, match=r"ambiguous.*'rna:batch', 'subject:batch'"):
        dataset.get_column("batch", "batch")


@pytest.mark.parametrize(
    ("name", "taxonomy"), [("numbered_ranks.rds", None), ("subset.rds", DIRECTORY / "taxa.rds")]
)
def test_a_matrix_of_taxa_gives_the_ranks(name, taxonomy):
    values = read_table(DIRECTORY / name, taxonomy=taxonomy, rank="genus").to_df()
    assert values.iloc[0].to_dict() == {
        "k__Bacteria|p__Firmicutes|g__Blautia": 107 + 207,
        "k__Bacteria|p__Bacteroidota|g__Prevotella": 307,
        "k__Bacteria|p__Bacteroidota": 407,
    }
