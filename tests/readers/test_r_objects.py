"""R's serialized objects, as r/make.R simulates them."""

import gzip
import lzma
import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.io import limits, read_sheet, read_table
from foldwise.io.join.dataset import read_dataset

R_DIRECTORY = Path(__file__).parent / "r"
SAMPLES = [f"S{number}" for number in range(1, 7)]
COUNTS = 100 * np.arange(1, 5) + 7 * np.arange(1, 7)[:, None] ** 2
SHEET = {
    "class": ["control", "case"] * 3,
    "age": ["31.5", "", "47", "52", "60", "28"],
    "smoker": ["TRUE", "FALSE", "", "TRUE", "FALSE", "FALSE"],
    "seen": ["2020-02-28", "2020-02-29", *(f"2020-03-0{day}" for day in range(1, 5))],
    "town": ["Malmö", "Zürich", "", "Oslo", "Oslo", "Oslo"],
    "tube": ["11", "12", "13", "14", "15", "16"],
}
GENES = ["TP53", "EGFR", "F3", "MYC"]
TAXA = ["Blautia (F1)", "Blautia (F2)", "Prevotella (F3)", "Bacteroidota (F4)"]
XDR_HEADER = b"X\n" + struct.pack(">3i", 2, 0, 0)


@pytest.mark.parametrize(
    ("name", "kind", "labels"),
    [
        ("phyloseq.rds", "abundance", TAXA),
        ("dada2.rds", "abundance", TAXA),
        ("experiment.rds", "counts", GENES),
        ("sparse.rds", "counts", GENES),
        ("deseq.rds", "counts", GENES),
        ("dgelist.rds", "counts", GENES),
        ("expression.RData", None, GENES),
    ],
)
def test_an_object_brings_its_values_sheet_and_names(name, kind, labels):
    adata = read_table(R_DIRECTORY / name)
    np.testing.assert_array_equal(adata.X, COUNTS)
    assert (list(adata.obs_names), list(adata.var_names)) == (SAMPLES, ["F1", "F2", "F3", "F4"])
    assert adata.obs[list(SHEET)].to_dict("list") == SHEET
    assert (adata.uns.get("kind"), adata.var["label"].tolist()) == (kind, labels)


def test_a_study_needs_only_the_object_and_sums_it_by_its_taxonomy(write_file):
    data = f"data: {{table: '{R_DIRECTORY / 'phyloseq.rds'}', rank: phylum}}"
    study = write_file("study.yaml", data, "outcome: {column: class, positive: case}")
    dataset = read_dataset(load_study(study))
    assert dataset.adata.var["label"].tolist() == ["Bacteroidota", "Firmicutes"]
    np.testing.assert_array_equal(dataset.adata.X[:, 1], COUNTS[:, :2].sum(axis=1))
    assert dataset.sheet["class"].tolist() == SHEET["class"]


def test_layer_picks_an_assay_which_is_then_no_longer_counts():
    adata = read_table(R_DIRECTORY / "experiment.rds", layer="logged")
    np.testing.assert_allclose(adata.X, np.log2(COUNTS), rtol=1e-6)
    assert "kind" not in adata.uns
    with pytest.raises(UserError, match="Did you mean 'logged'"):
        read_table(R_DIRECTORY / "experiment.rds", layer="loged")


def test_experiments_take_their_subjects_ids_unless_a_subject_has_several_samples():
    with pytest.raises(UserError, match="'rna', 'rna/counts', 'rna/logged', 'protein'"):
        read_table(R_DIRECTORY / "multi.rds")
    rna = read_table(R_DIRECTORY / "multi.rds", layer="rna")
    np.testing.assert_array_equal(rna.X, COUNTS)
    assert (list(rna.obs_names), rna.obs.to_dict("list")) == (SAMPLES, SHEET)
    protein = read_table(R_DIRECTORY / "multi.rds", layer="protein")
    assert protein.obs["subject"].to_dict() == {"run1": "S2", "run2": "S2", "run3": "S5"}
    assert protein.obs["tube"].tolist() == ["12", "12", "15"]


@pytest.mark.parametrize(("name", "factor"), [("integers.rds", 1), ("reals.rds", 0.5)])
def test_na_in_a_matrix_is_missing(name, factor):
    expected = COUNTS * float(factor)
    expected[2, 1] = np.nan
    np.testing.assert_array_equal(read_table(R_DIRECTORY / name).X * 1.0, expected)


@pytest.mark.parametrize("format", [None, "r"])
def test_a_data_frame_can_hold_both_the_table_and_the_sheet(format):
    adata = read_table(R_DIRECTORY / "frame.rds", format=format)
    np.testing.assert_array_equal(adata.X, COUNTS)
    assert adata.obs["class"].to_dict() == dict(zip(SAMPLES, SHEET["class"], strict=True))


def test_a_workspace_holds_tables_and_a_sheet_by_name():
    path = R_DIRECTORY / "workspace.RData"
    with pytest.raises(UserError, match="contains the tables 'counts', 'table', 'sheet'"):
        read_table(path)
    for layer in ("counts", "table"):
        np.testing.assert_array_equal(read_table(path, layer=layer).X, COUNTS)
    sheet = read_sheet(path, worksheet="sheet")
    assert (list(sheet.index), sheet.to_dict("list")) == (SAMPLES, SHEET)


def test_a_function_in_the_file_is_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert b"file.create" in lzma.decompress((R_DIRECTORY / "deseq.rds").read_bytes())
    read_table(shutil.copy(R_DIRECTORY / "deseq.rds", tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["deseq.rds"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("seurat.rds", "is a Seurat object.*as.SingleCellExperiment"), ("unnamed.rds", "rownames")],
)
def test_an_object_that_is_not_read_comes_with_the_remedy(name, message):
    with pytest.raises(UserError, match=message):
        read_table(R_DIRECTORY / name)


def encode_symbol(name):
    return struct.pack(">3i", 1, 9, len(name)) + name


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (struct.pack(">2i", 14, 2**31 - 1), "uncompressed size exceeds 1,000,000,000 bytes"),
        (struct.pack(">2i", 16, 2**31 - 1), "more than 10,000,000 strings"),
        # 1:1e12, which R stores in three numbers.
        (
            struct.pack(">2i", 238, 2)
            + encode_symbol(b"compact_realseq")
            + struct.pack(">3i3di", 254, 14, 3, 1e12, 1, 1, 254),
            "uncompressed size exceeds",
        ),
        (struct.pack(">2i", 19, 1) * 100_000, "is not a readable R file"),
    ],
    ids=["numbers", "strings", "sequence", "nesting"],
)
def test_a_small_file_that_declares_a_huge_object_is_rejected_early(tmp_path, value, message):
    path = tmp_path / "huge.rds"
    path.write_bytes(gzip.compress(XDR_HEADER + value))
    with pytest.raises(UserError, match=message):
        read_table(path)


def test_a_sparse_matrix_whose_columns_start_outside_it_is_rejected(tmp_path):
    content = lzma.decompress((R_DIRECTORY / "sparse.rds").read_bytes())
    damaged = content.replace(struct.pack(">3i", 16, 20, 24), struct.pack(">3i", 16, 127, -232))
    (tmp_path / "t.rds").write_bytes(damaged)
    with pytest.raises(UserError, match="is not a readable R file"):
        read_table(tmp_path / "t.rds")


def test_the_limit_counts_the_uncompressed_size(monkeypatch):
    monkeypatch.setattr(
        limits, "MAX_IN_MEMORY_BYTES", 2 * (R_DIRECTORY / "deseq.rds").stat().st_size
    )
    with pytest.raises(UserError, match="uncompressed size exceeds"):
        read_table(R_DIRECTORY / "deseq.rds")


@pytest.mark.shared
@pytest.mark.parametrize(
    "name", ["dgelist.rds", "eset.RData", "phyloseq.rds", "summarized_experiment.rds"]
)
def test_objects_from_elsewhere_equal_their_export(shared, name):
    directory = shared / "faults" / "r-objects"
    expected = pd.read_csv(directory / "expected_counts.tsv", sep="\t", index_col=0).T
    actual = read_table(directory / name).to_df()
    counts = 2**actual if name == "eset.RData" else actual
    np.testing.assert_allclose(counts.loc[expected.index, expected.columns], expected, rtol=1e-5)
