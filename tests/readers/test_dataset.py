"""Joining a table and a sheet into samples, with the input errors that users often make."""

import anndata
import numpy as np
import pytest

from foldwise.core.messages import UserError
from foldwise.io.names import make_r_name


def get_first_gene(dataset):
    return dataset.adata.to_df()["g1"].to_dict()


def test_ids_that_look_like_numbers_or_missing_stay_distinct_text(
    write_inputs, read_study, tmp_path
):
    write_inputs("007 7 1.10 1.1 NA", "case control case control case")
    read_study().adata.write_h5ad(tmp_path / "dataset.h5ad")
    stored = anndata.read_h5ad(tmp_path / "dataset.h5ad").to_df()["g1"]
    assert list(stored.items()) == [("007", 1), ("1.1", 4), ("1.10", 3), ("7", 2), ("NA", 5)]


@pytest.mark.parametrize(
    ("table", "sheet"),
    [
        ("X1A.2 X1A.3", "1A-2 1A-3"),
        ("1A-2 1A-3", "X1A.2 X1A.3"),
        (r"run/S1.sorted.bam C:\run\S2.raw.dia", "S1 S2"),
        ("S1_profile S2_profile", "S1 S2"),
        ("S1/Aligned.out.bam S2/Aligned.out.bam", "S1 S2"),
        ("007 008", "7 8"),
        ("s1 s2", "S1 S2"),
    ],
)
def test_ids_are_repaired_and_the_repairs_listed(
    write_inputs, read_study, get_finding_names, table, sheet
):
    write_inputs(table, "case control", sheet)
    dataset = read_study()
    assert get_first_gene(dataset) == dict(zip(sheet.split(), [1, 2], strict=True))
    assert get_finding_names(dataset, "after repair")[0] == " = ".join(
        sorted(zip(table.split(), sheet.split(), strict=True))[0]
    )


def test_a_repair_is_made_only_one_to_one_and_after_exact_matching(
    write_inputs, read_study, get_finding_names
):
    write_inputs(
        "A.1 A-1 X2.b c.bam d/c.bam CD4+",
        "case control case case case case",
        "A-1 A.1 2-b 2+b c CD4-",
    )
    dataset = read_study()
    assert get_first_gene(dataset) == {"A-1": 2, "A.1": 1}
    assert get_finding_names(dataset, "the sheet lacks") == ["CD4+", "X2.b", "c.bam", "d/c.bam"]
    assert get_finding_names(dataset, "The table lacks") == ["2+b", "2-b", "CD4-", "c"]


def test_make_names_agrees_with_the_rules_of_r():
    names = {
        "1A-2": "X1A.2",
        "_a": "X_a",
        ".2": "X.2",
        ".a": ".a",
        "": "X",
        "NA": "NA.",
        "é b": "é.b",
    }
    assert {name: make_r_name(name) for name in names} == names


def test_order_and_orientation_of_the_files_change_nothing(write_inputs, read_study, write_file):
    write_inputs()
    before = read_study()
    write_file("table.tsv", "x | g2 | g1", "d | 50 | 4", "b | 50 | 2", "a | 50 | 1", "c | 50 | 3")
    write_file("samples.tsv", "CLASS | tube", "case | c", "control | d", "case | a", "control | b")
    after = read_study()
    assert after.adata.to_df().equals(before.adata.to_df())
    assert after.outcome.tolist() == before.outcome.tolist()
    assert after.adata.X.flags.c_contiguous and before.adata.X.flags.c_contiguous


@pytest.mark.parametrize(
    ("table", "sheet", "message"),
    [
        ("a b c d", "w x y z", "no sample id in common.*'w'.*'a'"),
        ("a b c a", "a b c d", "table.tsv: repeats the sample id 'a'"),
        ("a b c d", "a b c a", "samples.tsv: column 'sample_id' repeats the sample id 'a'"),
        ("a b c d", "a b g1 g2", "match both its rows and its columns"),
    ],
)
def test_ids_that_cannot_be_joined_are_rejected_with_examples(
    write_inputs, read_study, table, sheet, message
):
    write_inputs(table, sheet_ids=sheet)
    with pytest.raises(UserError, match=message):
        read_study()


def test_a_sheet_without_its_header_is_rejected(write_inputs, read_study, write_file):
    write_inputs()
    write_file("samples.tsv", "a | case", "b | control", "c | case")
    with pytest.raises(UserError, match="no header"):
        read_study()


def test_two_columns_that_match_in_different_rows_need_id_column(
    write_inputs, read_study, write_file
):
    write_inputs("1 2 3 4")
    write_file(
        "samples.tsv",
        "row | tube | class",
        "1 | 2 | case",
        "2 | 1 | x",
        "3 | 4 | case",
        "4 | 3 | x",
    )
    with pytest.raises(UserError, match="id_column"):
        read_study()
    assert read_study("kind: continuous, id_column: tube").outcome.tolist() == ["x", "case"] * 2


@pytest.mark.parametrize(
    ("other", "positive"), [("0", "1"), ("no", "yes"), ("None", "Mild"), ("-", "+")]
)
def test_labels_that_yaml_or_pandas_would_convert_are_ordinary_names(
    write_inputs, read_study, other, positive
):
    write_inputs(labels=[other, positive] * 2)
    assert read_study(outcome=f"positive: {positive}").outcome.tolist() == [other, positive] * 2


def test_spellings_of_a_label_are_one_class_named_as_the_study_does(write_inputs, read_study):
    write_inputs(labels=["Case", "case", "case ", "1.0"])
    assert read_study(outcome="positive: CASE").outcome.tolist() == ["CASE"] * 3 + ["1.0"]
    merged = read_study(outcome="positive: ill, classes: {ill: case, well: 1}")
    assert merged.outcome.tolist() == ["ill"] * 3 + ["well"]


def test_classes_that_differ_by_case_stay_apart_when_the_study_lists_them(write_inputs, read_study):
    write_inputs(labels="AA Aa aa Aa")
    assert read_study(outcome="classes: [AA, Aa, aa]").outcome.tolist() == ["AA", "Aa", "aa", "Aa"]


def test_a_missing_label_is_excluded_and_counted_unless_it_is_named(
    write_inputs, read_study, get_finding_names
):
    write_inputs(labels=["case", "control", "NA", ""])
    assert get_finding_names(read_study(), "2 samples with no class") == ["c", "d"]
    assert read_study(outcome="positive: case, classes: [case, NA]").outcome.tolist() == [
        "case",
        "NA",
    ]


@pytest.mark.parametrize(
    ("labels", "outcome", "message"),
    [
        ("x y x y", "", r"outcome.positive: is required.*'x' \(2\), 'y' \(2\)"),
        ("x y x y", "positive: z", "not one of the classes"),
        ("x y z y", "positive: x", "is for two classes"),
        ("x x x NA", "", "only one class"),
        ("cancer y y y", "classes: [cancr, y]", "Did you mean 'cancer'"),
        ("1 2 old 4", "task: regression", "sample 'c' has class 'old'"),
        ("NA NA NA NA", "", "no sample is left"),
    ],
)
def test_an_unusable_outcome_is_rejected(write_inputs, read_study, labels, outcome, message):
    write_inputs(labels=labels)
    with pytest.raises(UserError, match=message):
        read_study(outcome=outcome)


def test_a_numeric_outcome_asks_for_the_task_and_reads_decimal_commas(write_inputs, read_study):
    write_inputs([f"s{i:02}" for i in range(12)], [f"{i},5" for i in range(12)])
    with pytest.raises(UserError, match="task: regression"):
        read_study(outcome="")
    assert read_study(outcome="task: regression").outcome.tolist() == [i + 0.5 for i in range(12)]


@pytest.mark.parametrize("order", [1, -1])
def test_repeated_names_are_averaged_and_repeated_dates_excluded(
    write_inputs, read_study, write_file, get_finding_names, order
):
    write_inputs("a b", "case control")
    rows = [
        "g1 | 1 | NA",
        "1-Mar | 5 | 5",
        "g1 | 3 | 4",
        "1-Mar | 7 | 7",
        "2-Sep | 1 | 1",
        " | 1 | 1",
    ]
    write_file("table.tsv", "gene | a | b", *rows[::order])
    dataset = read_study()
    assert dataset.adata.to_df().to_dict("list") == {"2-Sep": [1, 1], "g1": [2, 4]}
    assert get_finding_names(dataset, "Averaged") == ["g1"]
    assert get_finding_names(dataset, "Dropped 1 repeated") == ["1-Mar"]
    assert get_finding_names(dataset, "Kept 1 feature name") == ["2-Sep"]


def test_empty_and_shallow_samples_are_named_with_their_class(
    write_inputs, read_study, write_file, get_finding_names
):
    write_inputs()
    rows = "k__B | 99 | 99 | 99 | 99", "k__B|s__x | 50 | 60 | 0 | 5", "k__B|s__y | 0 | 0 | 0 | 0"
    write_file("table.tsv", "taxon | a | b | c | d", *rows)
    dataset = read_study("min_depth: 10")
    assert dataset.adata.X.tolist() == [[50, 0], [60, 0]]
    assert get_finding_names(dataset, "at rank species") == ["c (case)"]
    assert get_finding_names(dataset, "min_depth") == ["d (control)"]


@pytest.mark.parametrize(
    ("row", "data", "message"),
    [
        ("g1 | 100 | -3", "kind: counts", "feature 'g1' of sample 'b' is -3"),
        ("g1 | 7.2 | 9.1", "kind: counts", "feature 'g1' of sample 'a' is 7.2.*not counts"),
        ("g1 | 1 | 2", "", "data.kind"),
    ],
)
def test_values_that_do_not_fit_a_kind_are_rejected(
    write_inputs, read_study, write_file, row, data, message
):
    write_inputs("a b", "case control")
    write_file("table.tsv", "gene | a | b", row)
    with pytest.raises(UserError, match=message):
        read_study(data)


def test_awkward_names_stay_text_and_can_be_stored(read_study, write_file, tmp_path):
    names = ["$x$", "<b>", "=1+1", "a/b", "it's", "腫瘍"]
    write_file("table.tsv", "\t".join(["gene", *names]), *(name + "\t1" * 6 for name in names[:2]))
    rows = (f"{name} | {names[index % 2]} | {name} | x | " for index, name in enumerate(names))
    write_file("my files/the sheet.tsv", "id | class | t [ng/L] | _index | empty", *rows)
    dataset = read_study(outcome="positive: <b>", sheet="my files/the sheet.tsv")
    dataset.adata.write_h5ad(tmp_path / "dataset.h5ad")
    assert list(anndata.read_h5ad(tmp_path / "dataset.h5ad").obs_names) == names
    assert dataset.get_column("T [ng/L]", "covariates").tolist() == names


def test_a_column_is_normalized_to_one_spelling(write_inputs, read_study):
    write_inputs(donor=["P1", "p1 ", "P1", "n/a"], dose=["1,5", "2.5", "", "1,250"])
    dataset = read_study("kind: continuous", "positive: case", "split: {group: none}")
    assert dataset.get_column("Donor", "split.group").tolist() == ["P1", "P1", "P1", ""]
    assert dataset.get_column("dose", "covariates").tolist() == ["1.5", "2.5", "", "1.250"]
    with pytest.raises(UserError, match=r"split\.group: 'doner'.*Did you mean 'donor'"):
        dataset.get_column("doner", "split.group")


def test_where_selects_rows_before_ids_must_be_unique(write_inputs, read_study, get_finding_names):
    write_inputs("a b c", "case control case control", "a b c a", assay="rna RNA dna dna")
    dataset = read_study("kind: continuous, where: {Assay: rna}")
    assert list(get_first_gene(dataset)) == ["a", "b"]
    assert get_finding_names(dataset, "by `where`") == ["c"]
    with pytest.raises(UserError, match="Did you mean"):
        read_study("kind: continuous, where: {assay: rnaa}")


def test_keep_is_applied_at_once_only_where_nothing_is_normalised(
    write_inputs, read_study, write_file
):
    write_inputs()
    write_file("names.tsv", "id | type | symbol", "g1 | coding | XIST")
    assert list(read_study("kind: continuous, features: {keep: g2}").adata.var_names) == ["g2"]
    counts = read_study("kind: counts, annotation: names.tsv, features: {keep: xist}")
    assert (counts.adata.var["label"].tolist(), counts.keep_features) == (
        ["XIST", "g2"],
        {"omics": ["g1"]},
    )
    assert list(read_study("kind: counts, features: {drop: g2}").adata.var_names) == ["g1"]
    with pytest.raises(UserError, match="'XIST' is not a feature"):
        read_study("kind: counts, features: {drop: XIST}")


def test_predefined_folds_are_matched_by_id_and_exclude_unlisted_samples(
    write_inputs, read_study, write_file, get_finding_names
):
    write_inputs()
    study_yaml = "kind: continuous", "positive: case", "split: {scheme: given, file: folds.csv}"
    write_file("folds.csv", "sample,r1,r2", "C,0,1", "b,2,1", "a,1,2.0")
    dataset = read_study(*study_yaml)
    assert dataset.folds.tolist() == [[1, 2, 0], [2, 1, 1]]
    assert get_finding_names(dataset, "`split.file` lacks") == ["d"]
    write_file("folds.csv", "sample,r1", "a,1", "b,test")
    with pytest.raises(UserError, match="sample 'b', column 'r1': 'test'"):
        read_study(*study_yaml)


def test_a_sheet_column_of_a_wide_table_is_a_feature_only_on_request(read_study, write_file):
    header = "g1 | Age | class | tray | _score | note | g2"
    write_file("table.tsv", header, "1.5 | 60 | 1 | 7 | 1 | x | 2", "3.5 | 70 | 0 | 8 | 2 | x | 4")
    dataset = read_study("kind: continuous", "positive: 1", "confounders: tray", sheet=None)
    assert dataset.adata.to_df().to_dict("list") == {"g1": [1.5, 3.5], "g2": [2, 4]}
    assert dataset.outcome.tolist() == ["1", "0"]
    explicit = read_study(
        "kind: continuous, features: {keep: [g1, Age]}", "positive: 1", sheet=None
    )
    assert list(explicit.adata.var_names) == ["Age", "g1"]


def test_a_wide_table_may_hold_its_outcome_in_a_row(read_study, write_file):
    write_file("table.tsv", "gene | a | b", "g1 | 5 | 6", "class | 1 | 0")
    dataset = read_study(outcome="positive: 1", sheet=None)
    assert (dataset.adata.X.tolist(), dataset.outcome.tolist()) == ([[5], [6]], ["1", "0"])


def test_the_outcome_recoded_as_numbers_never_becomes_a_feature(
    write_inputs, read_study, write_file
):
    rows = [f"s{i} | {i} | {i % 2} | {['case', 'control'][i % 2]}" for i in range(10)]
    write_file("table.tsv", "id | g1 | y01 | class", *rows)
    with pytest.raises(UserError, match="'y01' is a numeric copy of the outcome 'class'"):
        read_study(sheet=None)
    write_inputs("a b c", "case control case")
    write_file("table.tsv", "id | g1 | Class", "a | 5 | 1", "b | 6 | 0", "c | 7 | 1")
    np.testing.assert_array_equal(read_study().adata.X, [[5], [6], [7]])
