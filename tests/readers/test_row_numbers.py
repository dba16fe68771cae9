"""Row numbers never become ids, and the real ids are found wherever a format stores them."""

import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import write_elem

from foldwise import UserError
from foldwise.config.load import load_study
from foldwise.io import read_table
from foldwise.io.join.dataset import read_dataset

IDS = [f"S{number:02}" for number in range(1, 9)]
LABELS = ["case", "control"] * 4
VALUES = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
GENES = ["TP53", "EGFR", "MYC"]


@pytest.fixture
def read_files(write_file):
    def read_files(table, sheet_ids=IDS, keys="", header="sample"):
        rows = map("{},{}".format, sheet_ids, LABELS, strict=True)
        write_file("s.csv", f"{header},class", *rows)
        data = f"data: {{table: {table}, samples: s.csv, kind: continuous, {keys}}}"
        return read_dataset(
            load_study(write_file("study.yaml", data, "outcome: {column: class, positive: case}"))
        )

    return read_files


def build_frame(index, **columns):
    return pd.DataFrame(columns, index=list(map(str, index)))


@pytest.mark.parametrize("suffix", ["h5ad", "csv", "parquet"])
def test_the_column_of_real_ids_replaces_any_row_numbers(tmp_path, read_files, suffix):
    rng = np.random.default_rng(1)
    for index in range(8), range(1, 9), rng.permutation(12)[:8], rng.permutation(900)[:8]:
        order, path = rng.permutation(8), tmp_path / f"t.{suffix}"
        ids = np.array(IDS)[order]
        if suffix == "h5ad":
            var = build_frame(range(3), gene=GENES)
            anndata.AnnData(VALUES[order], build_frame(index, tube=ids), var).write_h5ad(path)
        else:
            frame = pd.DataFrame(VALUES[order], list(index), GENES)
            frame.insert(0, "tube", ids)
            getattr(frame, f"to_{suffix}")(path)
        dataset = read_files(path.name)
        assert (dataset.adata.obs_names.tolist(), dataset.outcome.tolist()) == (IDS, LABELS)
        np.testing.assert_array_equal(dataset.adata[:, GENES].X, VALUES)


@pytest.mark.parametrize(
    ("start", "pattern"), [(0, "S{:02}"), (1, "S{:02}"), (0, "{:03}"), (1, "{:03}"), (0, "{}")]
)
def test_row_numbers_alone_match_no_sheet(tmp_path, read_files, start, pattern):
    obs = build_frame(range(start, start + 8))
    anndata.AnnData(VALUES, obs, build_frame(GENES)).write_h5ad(tmp_path / "t.h5ad")
    with pytest.raises(UserError, match="row numbers"):
        read_files("t.h5ad", [pattern.format(number) for number in range(1, 9)])


@pytest.mark.parametrize("header", ["", "id"])
def test_a_numbered_sheet_is_repaired_only_on_request(tmp_path, read_files, header):
    pd.DataFrame(VALUES, IDS, GENES).to_csv(tmp_path / "t.csv")
    with pytest.raises(UserError, match="no sample id in common"):
        read_files("t.csv", range(1, 9), header=header)
    dataset = read_files("t.csv", range(1, 9), "id_column: id", header="id")
    assert dataset.outcome.tolist() == LABELS


def test_ids_from_zero_match_a_table_that_lacks_the_first_sample(tmp_path, read_files):
    pd.DataFrame(VALUES, columns=GENES)[1:].rename_axis("sample").to_csv(tmp_path / "t.csv")
    assert read_files("t.csv", range(8)).outcome.tolist() == LABELS[1:]


def test_an_outcome_named_target_does_not_become_the_ids(tmp_path):
    obs = build_frame(range(8), target=VALUES[:, 0])
    anndata.AnnData(VALUES, obs, build_frame(GENES)).write_h5ad(tmp_path / "t.h5ad")
    assert read_table(tmp_path / "t.h5ad").obs_names.tolist() == list("01234567")


def test_entrez_ids_beside_symbols_remain_the_ids(write_file):
    path = write_file("t.csv", ",symbol,S1,S2", "7157,TP53,1,2", "1956,EGFR,3,4")
    assert read_table(path).var_names.tolist() == ["7157", "1956"]


def test_h5ad_with_compound_datasets_has_its_names_and_categories(tmp_path):
    with h5py.File(tmp_path / "t.h5ad", "w") as file:
        file["X"] = VALUES
        rows = list(zip(IDS, [0, 1] * 4, strict=True))
        file["obs"] = np.array(rows, [("index", "S3"), ("class", "i1")])
        file["var"] = np.array([(gene,) for gene in GENES], [("index", "S4")])
        file["uns/class_categories"] = np.array(["case", "control"], "S7")
    adata = read_table(tmp_path / "t.h5ad")
    with warnings.catch_warnings(action="ignore"):
        expected = anndata.read_h5ad(tmp_path / "t.h5ad")
    assert adata.obs_names.tolist() == expected.obs_names.tolist() == IDS
    assert (adata.var_names.tolist(), adata.obs["class"].tolist()) == (GENES, LABELS)
    np.testing.assert_array_equal(adata.X, VALUES)


@pytest.mark.parametrize("name", ["sample", None])
def test_a_range_index_in_parquet_metadata_gives_the_ids(tmp_path, read_files, name):
    index = pd.RangeIndex(201, 217, 2, name=name)
    pd.DataFrame(VALUES, index, GENES).to_parquet(tmp_path / "t.parquet")
    adata = read_files("t.parquet", index).adata
    assert adata.obs_names.tolist() == list(map(str, index))
    np.testing.assert_array_equal(adata[:, GENES].X, VALUES)


def test_mudata_is_summed_by_a_column_of_its_shared_sheet(tmp_path, write_file):
    cells = [f"c{number}" for number in range(8)]
    counts = np.arange(24, dtype=np.float32).reshape(8, 3)
    sheet = build_frame(cells, donor=list("abcdabcd"), status=LABELS)
    with h5py.File(tmp_path / "t.h5mu", "w") as file:
        write_elem(file, "obs", sheet[::-1])
        rna = anndata.AnnData(counts, build_frame(cells), build_frame(GENES))
        write_elem(file.create_group("mod"), "rna", rna)
    lines = (
        "data: {table: t.h5mu, kind: counts, sum_by: donor}",
        "outcome: {column: status, positive: case}",
    )
    dataset = read_dataset(load_study(write_file("study.yaml", *lines)))
    assert dataset.outcome.tolist() == LABELS[:4]
    np.testing.assert_array_equal(dataset.adata[:, GENES].X, counts[:4] + counts[4:])
