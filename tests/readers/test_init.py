import numpy as np
import pandas as pd
import pytest

from foldwise.cli.init import write_study
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.io.join.dataset import read_dataset


def test_the_study_file_runs_once_the_positive_class_is_named(write_inputs, tmp_path):
    columns = {"sex": "f f m m", "patient #": "p1 p1 p2 p2"}
    write_inputs(labels=["yes", "no: #1"] * 2, **columns)
    study_path = tmp_path / "my study" / "study.yaml"
    output = write_study(tmp_path / "table.tsv", tmp_path / "samples.tsv", study_path)
    text = study_path.read_text()
    assert text in output
    assert "table: ../table.tsv" in text
    assert "# column: sex   # f 2, m 2" in text
    with pytest.raises(UserError, match=r"outcome\.positive: is required"):
        read_dataset(load_study(study_path))
    study_path.write_text(text.replace("positive:", "positive: yes"))
    study = load_study(study_path)
    assert study.split.group == "patient #"
    assert read_dataset(study).outcome.tolist() == ["yes", "no: #1"] * 2


@pytest.mark.parametrize(
    ("value", "kind"),
    [("7", "counts"), ("0.05", "abundance"), ("1234.5", "intensity"), ("-1", "continuous")],
)
def test_the_kind_is_proposed_from_the_values_of_a_wide_table(write_file, tmp_path, value, kind):
    header = ",".join(["id", "label", *(f"x{i}" for i in range(20))])
    table = write_file("t.csv", header, *(f"s{i},{i % 3}" + f",{value}" * 20 for i in range(6)))
    write_study(table, None, tmp_path / "study.yaml")
    dataset = read_dataset(load_study(tmp_path / "study.yaml"))
    assert (dataset.adata.uns["kind"], dataset.adata.shape) == (kind, (6, 20))


def test_init_lists_excluded_columns_and_proposes_dropping_suspected_metadata(write_file, tmp_path):
    header = "sample,label,Idx,crp level,TP53,EGFR,MYC,KRAS,PTEN"
    table = write_file("t.csv", header, *(f"s{i},{i % 3},{i},1.{i}" + ",2.5" * 5 for i in range(6)))
    study_path = tmp_path / "study.yaml"
    assert "keeps a real feature: 'Idx'" in write_study(table, None, study_path)
    study_path.write_text(study_path.read_text().replace("# features:", "features:"))
    assert read_dataset(load_study(study_path)).adata.n_vars == 5


def test_a_question_about_the_files_goes_into_the_study_file(write_file, tmp_path):
    table = write_file("t.tsv", "gene | S1 | S2", "g1 | 1,234 | 5")
    write_study(table, None, tmp_path / "study.yaml")
    assert "data.decimal" in (tmp_path / "study.yaml").read_text()


def test_an_existing_file_is_never_overwritten(write_inputs, write_file, tmp_path):
    write_inputs()
    study_path = write_file("study.yaml", "mine")
    with pytest.raises(UserError, match="exists already"):
        write_study(tmp_path / "table.tsv", tmp_path / "samples.tsv", study_path)
    assert study_path.read_text() == "mine\n"


def write_workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False)
    return path


@pytest.mark.parametrize(
    "has_label_worksheet", [False, True], ids=["labels among the values", "labels apart"]
)
def test_values_labels_names_and_qc_samples_are_detected_in_a_workbook(
    tmp_path, has_label_worksheet
):
    ids, peaks = [f"u{i}" for i in range(24)], [f"M{j}" for j in range(1, 31)]
    values = pd.DataFrame(np.random.default_rng(0).lognormal(7, 0.1, (24, 30)), columns=peaks)
    values.insert(0, "SampleID", ids)
    labels = pd.DataFrame({"SampleID": ids, "Class": ["QC", "a", "b", "c"] * 6})
    sheets = {"Peaks": pd.DataFrame({"Name": peaks, "Label": [f"acid {p}" for p in peaks]})}
    sheets |= (
        {"Info": labels, "Areas": values}
        if has_label_worksheet
        else {"Areas": labels.merge(values)}
    )
    write_study(write_workbook(tmp_path / "b.xlsx", **sheets), None, tmp_path / "study.yaml")
    dataset = read_dataset(load_study(tmp_path / "study.yaml"))
    assert (dataset.adata.shape, set(dataset.outcome)) == ((18, 30), {"a", "b", "c"})
    assert dataset.adata.var["label"]["M7"] == "acid M7"


def test_an_explicit_layer_is_read_and_written_to_the_study_file(tmp_path):
    small = pd.DataFrame({"sample": list("abcdef"), "class": list("xyzxyz"), "TP53": 0.5})
    workbook_path = write_workbook(
        tmp_path / "b.xlsx", large=small.assign(MYC=1.5, EGFR=2.5), small=small
    )
    write_study(workbook_path, None, tmp_path / "study.yaml", "small")
    assert read_dataset(load_study(tmp_path / "study.yaml")).adata.n_vars == 1


@pytest.mark.parametrize(("corner", "name"), [("OTU_ID", "40{}"), ("id", "denovo{}")])
def test_a_table_of_otus_is_abundance(write_inputs, write_file, tmp_path, corner, name):
    write_inputs()
    rows = [f"{name.format(7 * j)} | 5 | 0 | {j} | 80" for j in range(30)]
    table = write_file("otus.tsv", f"{corner} | a | b | c | d", *rows)
    assert "kind: abundance" in write_study(table, tmp_path / "samples.tsv", tmp_path / "s.yaml")


def test_a_study_file_with_no_outcome_says_why(write_inputs, tmp_path):
    write_inputs(labels="w x y z")
    table = tmp_path / "table.tsv"
    assert "the table has no labels" in write_study(table, None, tmp_path / "one.yaml")
    output = write_study(table, tmp_path / "samples.tsv", tmp_path / "two.yaml")
    assert "No outcome is proposed: no column has a few classes" in output


def test_the_public_workbook_of_metabolites_runs_as_proposed(shared, tmp_path):
    write_study(shared / "formats/more/ST001047.xlsx", None, tmp_path / "study.yaml")
    dataset = read_dataset(load_study(tmp_path / "study.yaml"))
    assert set(dataset.outcome) == {"GC", "BN", "HE"}
    assert all(name.startswith("M") for name in dataset.adata.var_names)
    assert "Citrate" in set(dataset.adata.var["label"])
