"""Several tables of the same samples, from the study file to one data set."""

from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import write_elem
from studies import simulate_data

from foldwise.cli import main
from foldwise.config.load import load_study, validate_section
from foldwise.config.schema import StudyConfig
from foldwise.core.messages import UserError
from foldwise.data.ingest.build_samples import build_samples
from foldwise.io.join.cohort import read_cohort
from foldwise.io.join.dataset import read_dataset
from foldwise.io.join.sources import resolve_cohort_sources

RNA, SHEET = simulate_data(40, 30, "counts")
PROTEIN = simulate_data(40, 6, seed=1)[0][8:]
ASSAYS = {
    "rna": {"table": "rna.tsv", "kind": "counts"},
    "protein": {"table": "protein.csv", "kind": "continuous"},
}


@pytest.fixture
def read_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(data=None, rna=RNA, protein=PROTEIN, sheet=SHEET, **keys):
        rna.T.to_csv("rna.tsv", sep="\t", index_label="gene")
        protein[::-1].to_csv("protein.csv")
        sheet.to_csv("samples.tsv", sep="\t")
        keys |= {"data": data or {"samples": "samples.tsv", "assays": ASSAYS}}
        study = validate_section(
            StudyConfig, {"outcome": {"column": "y", "positive": "case"}} | keys, "study"
        )
        dataset = read_dataset(study)
        return dataset, build_samples(dataset, study)

    return read


def assert_matches_inputs(dataset):
    assert list(dataset.adata.obs_names) == list(SHEET.index)
    assert dataset.outcome.tolist() == SHEET["y"].tolist()
    for name, table in (("rna", RNA), ("protein", PROTEIN)):
        assert list(dataset.tables[name].obs_names) == list(table.index)
        np.testing.assert_array_equal(dataset.tables[name].X, table.to_numpy(np.float32))


def write_mudata(path, sheet_group="obs"):
    with h5py.File(path, "w", userblock_size=512) as file:
        write_elem(file, "obs", SHEET[[]])
        for name, table, kind in (("rna", RNA, "counts"), ("protein", PROTEIN, "continuous")):
            ids, features = (pd.DataFrame(index=axis) for axis in table.axes)
            adata = anndata.AnnData(table.to_numpy(np.float32), ids, features, {"kind": kind})
            write_elem(file.require_group("mod"), name, adata)
        parent, _, key = sheet_group.rpartition("/")
        write_elem(file[parent or "/"], key, SHEET)
        file["mod"].attrs["mod-order"] = ["rna", "protein"]
    with Path(path).open("r+b") as file:
        file.write(b"MuData (format-version=0.1.0;creator=muon;creator-version=0.3.10)")


def test_tables_are_joined_by_id_and_keep_their_kinds(read_study):
    dataset, ingested = read_study()
    assert_matches_inputs(dataset)
    assert [table.kind for table in ingested.samples.tables.values()] == ["counts", "continuous"]
    [missing_assay_finding] = [
        finding for finding in ingested.findings if finding.code == "assay-lacking"
    ]
    assert missing_assay_finding.names == list(SHEET.index[:8])
    assert not [finding for finding in ingested.findings if finding.level == "warning"]


def test_each_assay_may_use_a_different_id_column(read_study):
    sheet = SHEET.assign(library="L" + SHEET.index[::-1], vial="V" + SHEET.index)
    rna, protein = RNA.set_axis(sheet["library"]), PROTEIN.set_axis(sheet["vial"][8:])
    assert_matches_inputs(
        read_study(rna=rna, protein=protein, sheet=sheet.rename_axis("patient"))[0]
    )


@pytest.mark.parametrize(
    "data",
    [
        {"table": "all.h5mu"},
        {"table": "all.h5mu", "assays": {"rna": {}, "protein": {"layer": "protein"}}},
        {"assays": {"rna": {"table": "all.h5mu"}, "protein": {"table": "all.h5mu"}}},
    ],
)
@pytest.mark.parametrize("sheet_in", ["obs", "mod/rna/obs"])
def test_a_mudata_file_gives_its_modalities_and_its_sheet(read_study, data, sheet_in):
    write_mudata("all.h5mu", sheet_in)
    assert_matches_inputs(read_study(data)[0])


@pytest.mark.parametrize(
    "arguments",
    [
        ["rna=rna.tsv", "protein=protein.csv", "samples.tsv"],
        ["rna.tsv", "protein.csv", "samples.tsv"],
        ["all.h5mu"],
    ],
)
def test_init_writes_a_study_of_several_assays(read_study, tmp_path, arguments):
    read_study()
    write_mudata("all.h5mu")
    assert main(["init", *arguments]) == 0
    file = tmp_path / "study.yaml"
    file.write_text(file.read_text().replace("positive: ", "positive: case"))
    assert_matches_inputs(read_dataset(load_study(file)))
    assert main(["check", "study.yaml"]) == 0


def test_cohorts_of_several_assays_are_pooled_assay_by_assay(read_study):
    data = []
    for name, rows in (("north", slice(20)), ("south", slice(20, None))):
        RNA[rows].to_csv(f"{name}.csv")
        data.append({"name": name, "samples": "samples.tsv"})
        data[-1]["assays"] = {"rna": {"table": f"{name}.csv", "kind": "counts"}}
    data[1]["assays"]["protein"] = ASSAYS["protein"]
    dataset, _ = read_study(data, protein=PROTEIN[12:])
    assert dataset.sheet["cohort"].tolist() == ["north"] * 20 + ["south"] * 20
    assert dataset.has_table("protein").tolist() == [False] * 20 + [True] * 20


def test_an_empty_sample_lacks_that_assay_and_keeps_its_others(read_study):
    dataset, _ = read_study(rna=RNA.mul(np.arange(40) != 10, axis=0))
    assert dataset.adata.n_obs == 40 and not dataset.has_table("rna")[10]


def test_an_assay_that_mostly_cases_have_is_a_warning(read_study):
    has_assay = (SHEET["y"] == "case") | (np.arange(40) < 12)
    _, ingested = read_study(protein=simulate_data(40, 6, seed=1)[0][has_assay])
    assert "assay-predicts-outcome" in [finding.code for finding in ingested.findings]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"protein": PROTEIN[SHEET["y"][8:] == "case"]}, "protein: .*none is of class 'control'"),
        ({"rna": RNA[:20], "protein": PROTEIN[12:]}, "no sample of 'rna' has another assay"),
        ({"data": {"assays": {"lasso": ASSAYS["rna"]}}}, "'lasso' cannot name an assay"),
        ({"data": {"assays": {"rna": {"kind": "counts"}}}}, "'rna' needs its `table`"),
        (
            {"data": {"samples": "samples.tsv", "assays": dict.fromkeys("ab", ASSAYS["rna"])}},
            "would be the same table",
        ),
        ({"filters": {"top_variance": list(range(1, 40))}}, "39 combinations.*limit of 36"),
        ({"preprocess": {"transform": ["log", "sqrt"]}}, "preprocess.transform: .*not 'sqrt'"),
    ],
)
def test_invalid_assay_settings_are_rejected_with_the_cause(read_study, arguments, message):
    with pytest.raises(UserError, match=message):
        read_study(**arguments)


@pytest.mark.parametrize("layer", ["counts", "rna/counts"])
def test_a_cohort_in_a_mudata_file_is_read_from_the_studys_layer(read_study, layer):
    for name in ("all.h5mu", "new.h5mu"):
        write_mudata(name)
        with h5py.File(name, "r+") as file:
            write_elem(file["mod/rna/layers"], "counts", 2 * RNA.to_numpy())
    data = {"table": "all.h5mu", "assays": {"rna": {"layer": layer, "kind": "counts"}}}
    keys = {"data": data, "outcome": {"column": "y"}, "cohorts": {"new": {"table": "new.h5mu"}}}
    sources, _ = resolve_cohort_sources(validate_section(StudyConfig, keys, "study"), "new")
    cohort = read_cohort(sources, None, classes=[], feature_ids=[])
    np.testing.assert_array_equal(cohort.tables["rna"].X, 2 * RNA)
