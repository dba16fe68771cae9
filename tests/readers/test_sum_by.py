"""`sum_by` gives the sums that pandas gives, however the cells are stored and described."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from foldwise import UserError
from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.io import limits, row_sums
from foldwise.io.join.cohort import read_cohort
from foldwise.io.join.dataset import read_dataset
from foldwise.io.join.sources import TableSource

N, GENES = 300, [f"GENE{j:02}" for j in range(20)]
RNG = np.random.default_rng(0)
IDS = pd.Index([f"AAC{i}-1" for i in range(N)], name="barcode")
COUNTS = pd.DataFrame(RNG.poisson(0.4, (N, 20)) * RNG.integers(1, 40, 20), IDS, GENES)
COUNTS.iloc[[0, 7, 8, -1]] = 0
DONOR = RNG.integers(0, 8, N)
CELLS = pd.DataFrame(
    {
        "donor": [f"D{i}" for i in DONOR],
        "dx": np.where(DONOR % 2, "case", "control"),
        "age": 40.5 + DONOR,
        "type": RNG.choice(["T", "B"], N),
        "mito": RNG.random(N),
    },
    IDS,
)
IS_T = CELLS["type"] == "T"
EXPECTED = COUNTS[IS_T].groupby(CELLS["donor"][IS_T]).sum()


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(row_sums, "_CHUNK_SIZE", 97)
    monkeypatch.chdir(tmp_path)


def write_h5ad(obs=CELLS, matrix_type=sparse.csr_matrix, x=COUNTS, name="cells.h5ad"):
    values = matrix_type(x.to_numpy(np.float32))
    anndata.AnnData(values, obs.copy(), pd.DataFrame(index=GENES)).write_h5ad(name)
    return name


def write_sheet(table):
    table.to_csv("sheet.tsv", sep="\t")
    return "sheet.tsv"


def read_summed(table, study_keys=None, **keys):
    data = {"table": table, "kind": "counts", "sum_by": "donor", "where": {"type": "T"}} | keys
    content = {"data": data, "outcome": {"column": "dx", "positive": "case"}} | (study_keys or {})
    return read_dataset(validate_section(StudyConfig, content, "test"))


def assert_matches_expected(dataset):
    assert dataset.adata.obs_names.tolist() == EXPECTED.index.tolist()
    np.testing.assert_array_equal(dataset.adata.X, EXPECTED)
    assert dataset.outcome.tolist() == ["control", "case"] * 4
    assert dataset.get_column("age", "test").tolist() == [f"{40.5 + i}" for i in range(8)]
    sizes = CELLS["donor"][IS_T].value_counts().sort_index()
    assert dataset.get_column("rows summed", "test").tolist() == list(map(str, sizes))


@pytest.mark.parametrize("matrix_type", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
def test_cells_are_summed_past_the_limit_for_samples(monkeypatch, get_finding_names, matrix_type):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 10)
    dataset = read_summed(write_h5ad(matrix_type=matrix_type))
    assert_matches_expected(dataset)
    assert get_finding_names(dataset, "varying within one donor") == ["mito"]
    with pytest.raises(UserError, match=r"The limit is.*`data.sum_by` sums"):
        read_summed("cells.h5ad", sum_by=None)


def test_the_sheet_may_list_the_donors():
    donors = CELLS.groupby("donor")[["dx", "age"]].first().assign(site="A")
    table, samples = write_h5ad(CELLS[["donor", "type"]]), write_sheet(donors[::-1])
    assert_matches_expected(read_summed(table, samples=samples, where={"type": "T", "site": "A"}))
    CELLS[["donor", "type"]].join(COUNTS).to_csv("cells.tsv", sep="\t")
    assert_matches_expected(read_summed("cells.tsv", samples=samples))


def test_the_sheet_may_list_the_rows(tmp_path):
    samples = write_sheet(CELLS[::-1])
    assert_matches_expected(read_summed(write_h5ad(CELLS[[]]), samples=samples))
    COUNTS.T.to_csv("cells.tsv", sep="\t")
    assert_matches_expected(read_summed("cells.tsv", samples=samples))
    scipy.io.mmwrite("matrix.mtx", sparse.coo_array(COUNTS.T.to_numpy()))
    (tmp_path / "features.tsv").write_text("\n".join(GENES))
    (tmp_path / "barcodes.tsv").write_text("\n".join(IDS))
    assert_matches_expected(read_summed("matrix.mtx", samples=samples))


def test_a_table_may_hold_the_sheet_or_have_a_file_for_each_donor():
    CELLS.drop(columns="mito").join(COUNTS).to_csv("cells.tsv", sep="\t")
    assert_matches_expected(read_summed("cells.tsv"))
    for donor, donor_cells in CELLS.groupby("donor"):
        write_h5ad(donor_cells, x=COUNTS.loc[donor_cells.index], name=f"part{donor}.h5ad")
    assert_matches_expected(read_summed("part*.h5ad"))


def test_a_column_that_the_study_uses_must_not_differ_within_a_donor():
    with pytest.raises(UserError, match="'mito' differs among the rows of 'D0'"):
        read_summed(write_h5ad(), {"covariates": ["mito"]})
    first = CELLS.index[IS_T & (CELLS["donor"] == "D3")][0]
    cells = CELLS.copy()
    for equivalent_label in ("Case", None):
        cells.loc[first, "dx"] = equivalent_label
        assert_matches_expected(read_summed(write_h5ad(cells)))
    cells.loc[first, "dx"] = "control"
    with pytest.raises(UserError, match=r"'dx' differs among the rows of 'D3'; expected"):
        read_summed(write_h5ad(cells))


def test_a_donor_with_no_chosen_cell_is_named(get_finding_names):
    dataset = read_summed(write_h5ad(CELLS.assign(type=CELLS["type"].where(DONOR != 2, "B"))))
    np.testing.assert_array_equal(dataset.adata.X, EXPECTED.drop("D2"))
    assert get_finding_names(dataset, "no row to sum") == ["D2"]


def test_only_counts_are_summed():
    with pytest.raises(UserError, match="appear log-transformed or scaled"):
        read_summed(write_h5ad(x=np.log1p(COUNTS)))
    with pytest.raises(UserError, match="the kind is intensity"):
        read_summed(write_h5ad(), kind="intensity")


def test_a_cohort_is_summed_as_the_study_was_or_gets_a_warning():
    is_old = DONOR > 3
    cells = CELLS.assign(set=np.where(is_old, "old", "new"))
    read_as = read_summed(write_h5ad(cells), where={"type": "T", "set": "old"}).adata.uns["read_as"]

    def read_summed_cohort(obs):
        source = validate_section(TableSource, {"table": write_h5ad(obs), "kind": "counts"}, "test")
        cohort_dataset = read_cohort(
            {"omics": source}, None, classes=[], feature_ids=GENES, read_as={"omics": read_as}
        )
        return cohort_dataset.adata.X, [
            finding.code for finding in cohort_dataset.findings if finding.level == "warning"
        ]

    x, warnings = read_summed_cohort(cells)
    np.testing.assert_array_equal(x, EXPECTED)
    assert not warnings
    x, warnings = read_summed_cohort(cells.drop(columns="type"))
    assert (len(x), warnings) == (8, ["summed-otherwise"])
    x, warnings = read_summed_cohort(cells.drop(columns="donor"))
    assert (len(x), warnings[0]) == (N, "summed-otherwise")
