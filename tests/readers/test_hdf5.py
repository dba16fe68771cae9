"""Cell Ranger's HDF5 matrices, laid out as its documentation says, and other HDF5 files."""

import h5py
import numpy as np
import pytest
from scipy import sparse

from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.io import read_table
from foldwise.io.join.dataset import read_dataset

COUNTS = np.array([[5, 0, 7, 1, 40], [0, 2, 0, 9, 13], [90, 80, 0, 0, 0]], np.uint32)
BARCODES = ["AAAC-1", "AAAG-1", "CCCT-1", "GGGA-2", "TTTA-2"]
FEATURES = {
    "features/id": ["ENSG1", "ENSG2", "CMO301"],
    "features/name": ["TP53", "MYC", "CMO301"],
    "features/feature_type": ["Gene Expression", "Gene Expression", "Multiplexing Capture"],
}


def write_matrix(path, group="matrix", features=FEATURES, **overrides):
    matrix = sparse.csc_array(COUNTS)
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    parts |= {"shape": np.array(COUNTS.shape, np.uint64)}
    parts |= {
        key: np.array(names, "S") for key, names in {"barcodes": BARCODES, **features}.items()
    }
    with h5py.File(path, "w") as file:
        for key, part in (parts | overrides).items():
            file[f"{group}/{key}"] = part
    return path


def test_the_genes_are_read_and_the_tags_are_not(tmp_path):
    path = write_matrix(tmp_path / "filtered.h5")
    adata = read_table(path)
    np.testing.assert_array_equal(adata.X, COUNTS[:2].T)
    assert (list(adata.obs_names), adata.var["label"].tolist()) == (BARCODES, ["TP53", "MYC"])
    assert (adata.uns["format"], adata.uns["kind"]) == ("tenx", "counts")
    assert list(read_table(path, layer="Multiplexing Capture").var_names) == ["CMO301"]


def test_version_2_names_its_matrix_after_the_genome(tmp_path):
    features = {"genes": ["g1", "g2", "g3"], "gene_names": ["A", "B", "C"]}
    adata = read_table(write_matrix(tmp_path / "old.h5", "GRCh38", features))
    np.testing.assert_array_equal(adata.X, COUNTS.T)


def test_cells_are_summed_to_the_donors_that_a_sheet_names(tmp_path, write_file):
    write_matrix(tmp_path / "m.h5")
    donors = ["d1 | case", "d1 | case", "d2 | control", "d3 | case", "d4 | control"]
    write_file(
        "cells.tsv", "barcode | donor | class", *map(" | ".join, zip(BARCODES, donors, strict=True))
    )
    data = "data: {table: m.h5, samples: cells.tsv, sum_by: donor}"
    study = write_file("study.yaml", data, "outcome: {column: class, positive: case}")
    assert read_dataset(load_study(study)).adata.X.tolist() == [[5, 2], [7, 0], [1, 9], [40, 13]]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"shape": [40_000, 6_000_000]}, "The limit is"),
        ({"shape": [4, 5]}, "not a readable HDF5 file"),
        ({"indices": np.full(9, 3)}, "not a readable HDF5 file"),
    ],
)
def test_a_matrix_that_contradicts_its_shape_or_is_too_large_is_rejected(
    tmp_path, overrides, message
):
    with pytest.raises(UserError, match=message):
        read_table(write_matrix(tmp_path / "m.h5", **overrides))


@pytest.mark.parametrize(
    ("name", "message"),
    [("row_attrs", "is a loom file.*h5ad"), ("other", "other than h5ad, BIOM or a Cell")],
)
def test_other_kinds_are_named(tmp_path, name, message):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_group(name)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "t.h5")
