"""Exports of Olink, SomaScan, DIA-NN, FragPipe, the GDC and MOFA in their less common layouts."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from foldwise import UserError
from foldwise.config.load import load_study
from foldwise.io import read_table
from foldwise.io.join.dataset import read_dataset
from foldwise.io.table import ReadOptions
from foldwise.io.tables.read import load_table


def get_values(adata):
    return adata.to_df().fillna(-1).to_dict("index")


def get_names(path, code):
    findings = load_table(path, ReadOptions()).findings
    return [finding.names for finding in findings if finding.code == code]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("has_footer", [False, True])
def test_a_wide_olink_export_is_read_by_olink_id(write_file, suffix, has_footer):
    rows = [
        ["Project", "Olink NPX Manager 3.3"],
        ["NPX data"],
        ["Panel", "Cardio", "Neuro", "Cardio", "Cardio", "Neuro", "Cardio"],
        ["Assay", "IL6", "IL6", "Inc Ctrl 1", "Plate ID", "Plate ID", "QC Warning"],
        ["Uniprot ID", "P05231", "P05231", "", "", "", ""],
        ["OlinkID", "OID00001", "OID00002", "OID00003", "", "", ""],
        [],
        ["A1", 1.5, -0.25, 9.5, "p1", "p2", "Pass"],
        ["CONTROL_SAMPLE_1", 7.5, 7.5, 9.5, "p1", "p2", "Pass"],
        ["A2", 2.5, "No Data", 9.5, "p1", "p3", "Warning"],
    ]
    if has_footer:
        rows += [[], ["LOD", 0.5, 0.5, 0.5], ["Missing Data freq.", "0%", "50%", "0%"]]
    path = write_file(f"npx.{suffix}", *(",".join(map(str, row)) for row in rows))
    if suffix == "xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(path)
    adata = read_table(path)
    assert get_values(adata) == {
        "A1": {"OID00001": 1.5, "OID00002": -0.25},
        "A2": {"OID00001": 2.5, "OID00002": -1},
    }
    assert adata.var["label"].tolist() == ["IL6", "IL6"]
    assert adata.obs["Plate ID 2"].tolist() == ["p2", "p3"]


def test_olink_columns_in_snake_case_give_npx_without_controls(write_file):
    path = write_file(
        "npx.csv",
        "sample_id,sample_type,olink_id,assay,assay_type,count,npx",
        "A1,SAMPLE,OID1,IL6,assay,900,1.5",
        "A1,SAMPLE,OID2,Ext,ext_ctrl,800,0",
        "C1,PLATE_CONTROL,OID1,IL6,assay,700,3",
        "A2,SAMPLE,OID1,IL6,assay,600,2.5",
    )
    assert get_values(read_table(path)) == {"A1": {"OID1": 1.5}, "A2": {"OID1": 2.5}}


def test_somascan_drops_mouse_controls_and_names_what_is_flagged(write_file):
    path = write_file(
        "t.adat",
        "^HEADER",
        "^TABLE_BEGIN",
        "\t\tSeqId | 1-1 | 2-1 | 3-1",
        "\t\tTarget | IL6 | Fc_MOUSE | CRP",
        "\t\tType | Protein | Protein | Protein",
        "\t\tColCheck | PASS | FLAG | FLAG",
        "SampleId | RowCheck\t\t\t\t",
        "A1 | PASS\t | 100.5 | 200.5 | 300.5",
        "A2 | FLAG\t | 400.5 | 500.5 | 600.5",
    )
    assert read_table(path).var_names.tolist() == ["1-1", "3-1"]
    assert get_names(path, "vendor-flags") == [["A2"], ["3-1"]]


def test_diann_drops_groups_of_only_contaminants(write_file):
    groups = ["P1", "cRAP-P2", "P3;cRAP-P3", "Cont_P4;Cont_P5"]
    rows = (f"{group} | G | 100 | 200" for group in groups)
    path = write_file("t.tsv", "Protein.Group | Genes | a.raw | b.raw", *rows)
    assert read_table(path).var_names.tolist() == ["P1", "P3;cRAP-P3"]
    assert get_names(path, "features-left-out") == [["Cont_P4;Cont_P5", "cRAP-P2"]]


def test_diann_precursors_are_not_averaged(write_file):
    path = write_file(
        "t.tsv",
        "Protein.Group | Genes | Proteotypic | Precursor.Charge | Precursor.Id | a | b",
        "P1 | G | 1 | 2 | AAK2 | 100 | 200",
        "P1 | G | 1 | 3 | AAK3 | 300 | 0",
        "cRAP-P2 | H | 1 | 2 | CCK2 | 500 | 600",
    )
    expected = {"a": {"AAK2": 100, "AAK3": 300}, "b": {"AAK2": 200, "AAK3": -1}}
    assert get_values(read_table(path)) == expected


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_main_diann_report_gives_maxlfq_of_confident_proteins(tmp_path, suffix):
    header = ["Run", "Protein.Group", "Precursor.Id", "PG.MaxLFQ", "Global.PG.Q.Value"]
    rows = [
        ("a", "P1", "AAK2", 100.5, 1e-5),
        ("a", "P1", "AAK3", 100.5, 1e-5),
        ("a", "P2", "CCK2", 300.5, 0.2),
        ("a", "cRAP-P3", "DDK2", 400.5, 1e-5),
        ("b", "P1", "AAK2", 200.5, 1e-5),
    ]
    getattr(pd.DataFrame(rows, columns=header), f"to_{suffix}")(tmp_path / "t", index=False)
    assert get_values(read_table(tmp_path / "t")) == {"a": {"P1": 100.5}, "b": {"P1": 200.5}}


def test_fragpipe_tmt_channels_follow_the_annotation(write_file):
    path = write_file(
        "protein.tsv",
        "Protein | Protein ID | Length | Protein Probability | Total Intensity"
        " | Indistinguishable Proteins | a | b",
        "sp|P1|A | P1 | 90 | 1 | 9000 |  | 100 | 0",
        "rev_sp|P2|B | P2 | 80 | 1 | 8000 |  | 300 | 400",
    )
    assert get_values(read_table(path)) == {"a": {"P1": 100}, "b": {"P1": -1}}


@pytest.mark.parametrize(("layer", "expected"), [(None, [50, 70]), ("stranded_second", [48, 69])])
def test_older_gdc_star_files_give_one_strand(write_file, layer, expected):
    path = write_file(
        "a.tsv",
        "#gene | unstranded | stranded_first | stranded_second",
        "N_unmapped | 9 | 9 | 9",
        "ENSG00000000003.13 | 50 | 2 | 48",
        "ENSG00000000005.5 | 70 | 1 | 69",
    )
    adata = read_table(path, layer=layer)
    assert (adata.obs_names.tolist(), adata.X.tolist()) == (["a"], [expected])


def test_each_view_of_a_long_table_is_an_assay(write_inputs, write_file, read_study):
    write_inputs()
    rows = [f"{id} | {gene} | rna | {i}.5" for i, id in enumerate("abcd") for gene in ("X", "Y")]
    rows += ["a | X | protein | 10.5", "b | X | protein | 20.5"]
    path = write_file("table.tsv", "sample | feature | view | value", *rows)
    tables = read_study().tables
    assert get_values(tables["protein"]) == {"a": {"X": 10.5}, "b": {"X": 20.5}}
    assert tables["rna"].X[:, 0].tolist() == [0.5, 1.5, 2.5, 3.5]
    assert read_table(path, layer="protein").shape == (2, 1)
    with pytest.raises(UserError, match="'protein', 'rna'"):
        read_table(path)


def test_a_modality_of_each_sample_is_no_view(write_file):
    rows = [
        f"{id} | {gene} | {modality} | {label} | {value}"
        for id, modality, label in [("a", "CT", "case"), ("b", "MRI", "control")]
        for gene, value in [("X", 1.5), ("Y", 2.5)]
    ]
    write_file("t.tsv", "sample | feature | modality | class | value", *rows)
    lines = "data: {table: t.tsv, kind: continuous}", "outcome: {column: class, positive: case}"
    assert read_dataset(load_study(write_file("study.yaml", *lines))).adata.shape == (2, 2)


@pytest.mark.parametrize("names", ["A" * 6, "AAABBBCCC", "AAAAAAABCDE"])
def test_many_features_with_few_names_are_rejected(write_file, names):
    rows = (f"{name} | {index}.5 | 2.5" for index, name in enumerate(names))
    with pytest.raises(UserError, match="distinct name"):
        read_table(write_file("t.tsv", "gene | S1 | S2", *rows))


def test_a_few_repeated_names_are_averaged(write_file):
    rows = (f"{name} | {index} | 2" for index, name in enumerate("AABBCD"))
    adata = read_table(write_file("t.tsv", "gene | S1 | S2", *rows))
    np.testing.assert_array_equal(adata.X[0], [0.5, 2.5, 4, 5])
