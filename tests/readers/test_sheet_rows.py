"""Which rows of a sheet are samples, and which samples of a table they describe."""

import openpyxl
import pytest

from foldwise import UserError
from foldwise.io import read_sheet

ROWS = ["sample,class,age", "S1,case,50", "S2,control,60"]


@pytest.mark.parametrize(
    "lines",
    [
        [*ROWS, "Total,2,110"],
        [*ROWS, "TOTAL (n=2),,", "Mean,,55"],
        [*ROWS, "", "Source: the registry", "* measured twice"],
        ["```csv", *ROWS, "```"],
        [ROWS[0], "---,---,---", *ROWS[1:]],
    ],
)
def test_totals_notes_and_markup_are_not_samples(write_file, lines):
    assert read_sheet(write_file("s", *lines)).equals(read_sheet(write_file("clean", *ROWS)))


@pytest.mark.parametrize("row", ["Max,case,7", "S 3,,", "Total1,case,7", "N,control,"])
def test_a_last_sample_with_an_unusual_id_is_retained(write_file, row):
    assert read_sheet(write_file("s", *ROWS, row)).index[-1] == row.split(",")[0]


def test_a_merged_cell_applies_to_all_its_rows(tmp_path):
    workbook = openpyxl.Workbook()
    rows = [
        ["Samples of the trial"],
        ["sample", "patient", "class", "age"],
        ["S1", "P1", "case", 50],
        ["S2"],
        ["S3", "P2", "control", 60],
        ["S4"],
        ["Exported on 1 May"],
    ]
    for row in rows:
        workbook.active.append(row)
    for cell_range in "A1:D1", "B3:B4", "C3:C4", "B5:B6", "C5:C6", "A7:D7":
        workbook.active.merge_cells(cell_range)
    workbook.save(tmp_path / "s.xlsx")
    assert read_sheet(tmp_path / "s.xlsx").to_dict("list") == {
        "patient": ["P1", "P1", "P2", "P2"],
        "class": ["case", "case", "control", "control"],
        "age": ["50", "", "60", ""],
    }


def test_rows_that_differ_only_in_unused_columns_are_merged(write_inputs, write_file, read_study):
    write_inputs("a b c", "case control case")
    rows = ["u1,a,case,drug", "u1,a,'--,rays", "u2,b,control,drug", "u2,b,control,rays"]
    write_file("samples.tsv", "case_id,case_submitter_id,class,therapy", *rows, "u3,c,case,drug")
    dataset = read_study()
    assert dataset.outcome.tolist() == ["case", "control", "case"]
    assert [item.names for item in dataset.findings if item.code == "rows-merged"] == [["therapy"]]
    with pytest.raises(UserError, match="different values of 'therapy'"):
        read_study("kind: continuous", "positive: case", "covariates: [therapy]")


@pytest.mark.parametrize("separator", ["-", "."])
def test_normal_tissue_does_not_get_its_patients_label(write_inputs, read_study, separator):
    patients = [f"TCGA-AB-100{number}" for number in range(5)]
    types = ["01A", "06A", "11A", "01B", "10A"]
    ids = [f"{id}-{code}".replace("-", separator) for id, code in zip(patients, types, strict=True)]
    write_inputs(ids, "case control case case control", patients)
    dataset = read_study()
    assert dataset.adata.obs_names.tolist() == [patients[index] for index in (0, 1, 3)]
    [finding] = [item for item in dataset.findings if item.code == "ids-ambiguous"]
    assert (finding.level, finding.names) == ("warning", [ids[2], ids[4]])


def test_another_suffix_after_a_subjects_id_gets_a_warning(write_inputs, read_study):
    patients = [f"P{number}" for number in range(11, 19)]
    ids = [f"{id}_tumour" for id in patients[:-1]] + ["P18_normal"]
    write_inputs(ids, ["case", "control"] * 4, patients)
    findings = read_study().findings
    assert [item.names for item in findings if item.code == "ids-ambiguous"] == [["P18_normal"]]
