"""Real files from each tool, against independently derived expected values."""

import csv

import numpy as np
import pytest

from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.core.messages import UserError
from foldwise.io import read_sheet, read_table
from foldwise.io.join.dataset import read_dataset


def read_expected_rows(shared, *formats, invert=False):
    with (shared / "formats/expected.tsv").open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = [row for row in rows if (row["format"] in formats) != invert]
    assert rows
    return [(shared / "formats" / row["path"], row) for row in rows]


def test_every_table_has_its_shape_first_sample_and_spot_value(shared):
    for path, row in read_expected_rows(shared, "must_refuse", "sample_sheet", "cls", invert=True):
        adata = read_table(path, layer="0.03" if row["format"] == "mothur_shared" else None)
        assert adata.shape == (int(row["n_samples"]), int(row["n_features"])), path
        sample = row["spot_sample"]
        if row["first_sample_id"] == "(no id column)":
            sample = adata.obs_names[1]
        else:
            assert adata.obs_names[0] == row["first_sample_id"], path
        value = adata[sample, row["spot_feature"]].X.item()
        assert value == pytest.approx(float(row["spot_value"]), rel=1e-5), path


def test_every_sheet_has_its_shape_first_sample_and_spot_value(shared):
    for path, row in read_expected_rows(shared, "sample_sheet"):
        sheet = read_sheet(path)
        assert sheet.shape == (int(row["n_samples"]), int(row["n_features"])), path
        assert sheet.index[0] == row["first_sample_id"], path
        assert sheet.loc[row["spot_sample"], row["spot_feature"]] == row["spot_value"], path


def test_files_that_hold_no_table_are_rejected_with_the_cause(shared):
    causes = {".qza": r"FeatureData\[Taxonomy\]", ".gz": "supplementary", ".h5ad": "no values"}
    for path, _ in read_expected_rows(shared, "must_refuse"):
        with pytest.raises(UserError, match=causes[path.suffix]):
            read_table(path)


def test_a_cls_file_labels_its_gct(shared):
    [(path, row)] = read_expected_rows(shared, "cls")
    data = {"table": "leukemia_v1.2.gct", "samples": path.name, "kind": "continuous"}
    content = {"data": data, "outcome": {"column": "class", "positive": "AML"}}
    dataset = read_dataset(validate_section(StudyConfig, content, "study", path.parent))
    assert len(dataset.outcome) == len(read_sheet(path)) == int(row["n_samples"])
    assert dataset.outcome[dataset.adata.obs_names.get_loc(row["spot_sample"])] == row["spot_value"]


STUDIES = {
    "alon-colon": ("intensity", {"column": "class", "positive": "t"}, "patient", (62, 2000)),
    "alzheimer-csf-proteomics": (
        "intensity",
        {"column": "_primary biochemical AD classification", "positive": "biochemical AD"},
        None,
        (197, 1542),
    ),
    "baxter-16s": ("abundance", {"column": "dx"}, None, (490, 335)),
    "crc-wirbel-motu": ("abundance", {"column": "Group", "positive": "CRC"}, None, (566, 845)),
    "diabetes": ("continuous", {"column": "group"}, None, (145, 5)),
    "golub": ("continuous", {"column": "ALL.AML", "positive": "AML"}, None, (72, 7129)),
    "hiiragi-6probes": ("continuous", {"column": "Embryonic.day"}, None, (101, 6)),
    "khan-srbct": ("continuous", {"column": "class"}, None, (88, 2276)),
    "methylation-age-brain": (
        "continuous",
        {"column": "Age", "task": "regression"},
        None,
        (675, 7503),
    ),
    "mirna-cervical": ("counts", {"column": "class", "positive": "T"}, "pair", (58, 714)),
    "singh-prostate": ("continuous", {"column": "class", "positive": "Tumor"}, None, (102, 12600)),
    "zeller-metaphlan-fr": (None, {"column": "label"}, None, (156, 583)),
    "zeller-siamcat": ("abundance", {"column": "Group", "positive": "CRC"}, None, (141, 1753)),
}


@pytest.mark.parametrize("name", STUDIES)
def test_public_studies_are_read_completely(shared, name, tmp_path):
    kind, outcome, group, (samples, features) = STUDIES[name]
    directory = shared / "data" / name
    data = {"table": next(directory.glob("matrix.*")), "samples": "samples.tsv", "kind": kind}
    content = {"data": data, "outcome": outcome}
    dataset = read_dataset(
        validate_section(StudyConfig, content | {"split": {"group": group}}, "study", directory)
    )
    assert dataset.adata.shape == (samples, features)
    assert dataset.adata.X.dtype == np.float32
    dataset.adata.write_h5ad(tmp_path / "dataset.h5ad")
