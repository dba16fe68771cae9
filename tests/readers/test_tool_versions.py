"""Outputs that look like another tool's, or that hold more than features."""

import anndata
import numpy as np
import pandas as pd
import pytest
from manual import get_code_blocks

from foldwise.core.messages import UserError
from foldwise.io import read_table
from foldwise.io.formats import registry
from foldwise.io.formats.base import Format


def get_values(adata):
    return adata.to_df().to_dict("list")


def test_a_format_is_added_with_one_entry(write_file, monkeypatch):
    lines = (
        "Compound | m/z | Area a | Height a | Area b | Height b",
        "alanine | 90.05 | 100 | 7 | 0 | 0",
        "TIC | NA | 900 | 9 | 800 | 8",
    )
    with pytest.raises(UserError, match="is not a format"):
        read_table(write_file("peaks.tsv", *lines), format="peaks")
    [entry] = get_code_blocks("docs/architecture.md", "Add a format")
    peaks = eval(entry, {"Format": Format})
    monkeypatch.setattr(registry, "FORMATS", [peaks, *registry.FORMATS])
    path = write_file("peaks.tsv", *lines)
    adata = read_table(path)
    assert (adata.uns["format"], adata.uns["kind"]) == ("peaks", "intensity")
    assert adata.obs["TIC"].to_dict() == {"a": "900", "b": "800"}
    np.testing.assert_array_equal(adata.X, [[100], [np.nan]])
    assert read_table(path, format="peaks", layer="height").X[0, 0] == 7


@pytest.mark.parametrize(
    "lines",
    [
        ["ID_REF | a | Detection Pval | b | Detection Pval", "ILMN_1 | 90 | 0 | 700 | 0.5"],
        ["ID_REF | a | a.Detection Pval | b | b.Detection Pval", "ILMN_1 | 90 | 0 | 700 | 0.5"],
        [
            "Illumina Inc. GenomeStudio version 1.9.0",
            "TargetID | ProbeID | a.AVG_Signal | a.BEAD_STDERR | b.AVG_Signal | b.BEAD_STDERR",
            "TP53 | ILMN_1 | 90 | 3 | 700 | 4",
        ],
        [
            "PROBE_ID | AVG_Signal-a | Detection-a | AVG_Signal-b | Detection-b",
            "ILMN_1 | 90 | 1 | 700 | 1",
        ],
    ],
)
def test_a_beadchips_signals_are_intensities(write_file, lines):
    adata = read_table(write_file("t.txt", *lines))
    assert (adata.uns["kind"], list(adata.obs_names)) == ("intensity", ["a", "b"])
    assert get_values(adata) == {"ILMN_1": [90, 700]}


@pytest.mark.parametrize(
    ("row", "kind", "expected"),
    [
        ("6450255 | 90 | 0 | 700 | 0", "intensity", [90, 700]),
        ("ILMN_1 | -4 | 0 | 700 | 0", "intensity", [0, 700]),
        ("ILMN_1 | 6.5 | 0 | 12 | 0", "continuous", [6.5, 12]),
        ("cg00000029 | 0.5 | 0 | 0.25 | 0", "continuous", [0.5, 0.25]),
        ("cg00000029 | -3 | 0 | 2 | 0", "continuous", [-3, 2]),
    ],
)
def test_with_detection_p_values_the_probes_and_the_scale_determine_the_kind(
    write_file, row, kind, expected
):
    adata = read_table(write_file("t.txt", "ID_REF | a | Detection Pval | b | Detection Pval", row))
    assert (adata.uns["kind"], adata.X[:, 0].tolist()) == (kind, expected)


MOTUS_4 = "#tool_version=4.0.4 | database_version=4.0 | min_mgcs=3 | value_type=counts"
UNASSIGNED = "mOTUv4.0_unassigned | d__;p___A;c__;o__;f__;g__;s__"


def test_motus_4_is_read_merged_and_by_sample(write_file, tmp_path):
    first, second = (f"mOTUv4.0_00000{n} | d__Bacteria;p__B;g__G;s__G s{n}" for n in (1, 2))
    rows = f"{first} | 5 | 0", f"{second} | 1 | 2", f"{UNASSIGNED} | 9 | 8"
    merged = write_file("merged.tsv", MOTUS_4, "mOTU | Taxonomy | 11 | 12", *rows)
    write_file("1.motus", MOTUS_4, "mOTU | Taxonomy | 11", *(row[:-4] for row in rows))
    write_file("2.motus", MOTUS_4, "mOTU | Taxonomy | 12", f"{second} | 2", f"{UNASSIGNED} | 8")
    for path in merged, tmp_path / "*.motus":
        adata = read_table(path)
        assert (adata.uns["kind"], adata.uns["database"]) == ("abundance", "4.0")
        assert get_values(adata) == {"mOTUv4.0_000001": [5, 0], "mOTUv4.0_000002": [1, 2]}
        assert adata.obs["mOTUv4.0_unassigned"].to_dict() == {"11": "9", "12": "8"}
    assert get_values(read_table(merged, rank="genus")) == {"d__Bacteria|p__B|g__G": [6, 2]}


@pytest.mark.parametrize(
    "corner", ["# Reaction HUMAnN v4.0.0", "# Gene Family HUMAnN v4 CPMs", "#OTU ID", "function"]
)
def test_humann_4_gives_community_totals_under_any_header(write_file, corner):
    rows = [
        "READS_UNMAPPED: NO_NAME | 9 | 8",
        "UNGROUPED | 7 | 7",
        "UNGROUPED|s__Blautia_obeum.t__SGB4811 | 7 | 7",
        "K1: NO_NAME | 3 | 4",
        "K1: NO_NAME|s__Blautia_obeum.t__SGB4811 | 3 | 1",
    ]
    adata = read_table(write_file("t.tsv", f"{corner} | S1 | S2", *rows), sample_ids=["S1", "S2"])
    assert (get_values(adata), adata.uns["kind"]) == ({"K1: NO_NAME": [3, 4]}, "abundance")
    assert adata.var["label"].tolist() == ["K1"]
    assert set(adata.obs) == {"READS_UNMAPPED: NO_NAME", "UNGROUPED"}


def test_a_humann_table_of_strata_keeps_those_of_real_functions(write_file):
    rows = ["UNMAPPED | 9", "UNINTEGRATED|g__A.s__A_b | 8", "UNINTEGRATED|unclassified | 7"]
    adata = read_table(write_file("t.tsv", "# Pathway | a", *rows, "P1: x|g__A.s__A_b | 1"))
    assert get_values(adata) == {"P1: x|g__A.s__A_b": [1]}


TYPES = {"g1": "Gene Expression", "CD3": "Antibody Capture", "CMO301": "Multiplexing Capture"}


@pytest.fixture(params=["mtx", "h5ad"])
def cells(request, write_file, tmp_path):
    """Two cells with a gene, an antibody and a tag."""
    if request.param == "mtx":
        write_file(
            "features.tsv",
            *(
                f"{feature_id} | {feature_id} | {feature_type}"
                for feature_id, feature_type in TYPES.items()
            ),
        )
        write_file("barcodes.tsv", "a", "b")
        banner = "%%MatrixMarket matrix coordinate integer general"
        return write_file("matrix.mtx", banner, "3 2 3", "1 1 5", "2 2 6", "3 1 900")
    var = pd.DataFrame({"feature_types": list(TYPES.values())}, list(TYPES))
    obs = pd.DataFrame(index=["a", "b"])
    anndata.AnnData(np.array([[5.0, 0, 900], [0, 6, 0]]), obs, var).write_h5ad(tmp_path / "t.h5ad")
    return tmp_path / "t.h5ad"


def test_cell_rangers_tags_are_no_genes_and_other_types_are_read_on_request(cells):
    assert get_values(read_table(cells)) == {"g1": [5, 0]}
    assert get_values(read_table(cells, layer="antibody capture")) == {"CD3": [0, 6]}
    assert read_table(cells, layer="all").var_names.tolist() == list(TYPES)
    with pytest.raises(UserError, match="Valid names: 'Antibody Capture'"):
        read_table(cells, layer="Antibody")
