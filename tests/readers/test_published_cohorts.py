"""Mappings, feature files, shared features, a cohort's column names, and sheets in R objects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from foldwise.config.ingest_config import IngestConfig
from foldwise.core.messages import UserError
from foldwise.io.join.cohort import read_cohort
from foldwise.io.join.feature_mapping import combine_columns, group_columns, resolve_mapping
from foldwise.io.join.mapped_table import read_mapping
from foldwise.io.join.sources import resolve_cohort_sources
from foldwise.io.sheets.sheet import read_sheet
from foldwise.workflow.runner import cache_keys

R_FILES = Path(__file__).parent / "r"
POSITIVE = "positive: case"
PROBES = (
    "id | a | b | c | d",
    "p1 | 100 | 200 | 300 | 400",
    "p2 | 300 | 600 | 100 | 800",
    "p3 | 50 | 70 | 90 | 20",
    "p4 | 11 | 15 | 12 | 19",
)


@pytest.fixture(autouse=True)
def probe_files(write_file):
    write_file("table.tsv", *PROBES)
    write_file("samples.tsv", "id | class", "a | case", "b | control", "c | case", "d | control")
    write_file("map.tsv", "probe | gene", "p1 | A", "p2 | A", "p3 | B", "p4 | ---", "p5 | NA")


@pytest.fixture
def read_new(make_config):
    """A function that reads the cohort with the YAML keys `cohort`."""

    def read_new(cohort, data="kind: continuous"):
        study = make_config(data, POSITIVE, f"cohorts: {{new: {{table: new.tsv, {cohort}}}}}")
        sources, outcome = resolve_cohort_sources(study, "new")
        return read_cohort(sources, outcome, classes=["control", "case"], feature_ids=["A", "B"])

    return read_new


def get_names(dataset, code):
    return [name for item in dataset.findings if item.code == code for name in item.names]


@pytest.mark.parametrize("kind", ["continuous", "intensity"])
def test_probes_of_one_gene_are_averaged_and_unmapped_probes_are_excluded(read_study, kind):
    dataset = read_study(f"kind: {kind}, mapping: map.tsv")
    assert dataset.adata.to_df().to_dict("list") == {
        "A": [200, 400, 200, 600],
        "B": [50, 70, 90, 20],
    }
    assert get_names(dataset, "features-left-out") == ["p4"]


@pytest.mark.parametrize("kind", ["counts", "abundance"])
def test_counts_are_summed_and_unmapped_ones_stay_in_the_total(read_study, kind):
    dataset = read_study(f"kind: {kind}, mapping: map.tsv")
    assert dataset.adata.to_df().loc["a"].to_dict() == {"A": 400, "B": 50, "p4": 11}
    assert dataset.keep_features == {"omics": ["A", "B"]}


@pytest.mark.parametrize("seed", range(5))
def test_combined_columns_match_pandas_in_any_order(seed):
    rng = np.random.default_rng(seed)
    values = rng.gamma(2, size=(6, 30)).astype(np.float32)
    values[rng.random(values.shape) < 0.2] = np.nan
    frame = pd.DataFrame(values).add_prefix("p").sample(frac=1, axis=1, random_state=seed)
    mapping = {f"p{index}": f"g{rng.integers(12)}" for index in range(30)}
    groups, by_gene = group_columns(list(frame), mapping), frame.T.groupby(mapping)
    expected = {"continuous": by_gene.mean(), "counts": by_gene.sum(skipna=False)}
    for kind, table in expected.items():
        actual = combine_columns(frame.to_numpy(), list(groups.values()), kind)
        np.testing.assert_allclose(actual, table.T[list(groups)], rtol=1e-5)


def test_a_mapping_matches_versioned_ids_and_r_names():
    mapping = {"ENSG01": "A", "1007_s_at": "B"}
    assert resolve_mapping(["ENSG01.4", "X1007_s_at"], mapping) == {
        "ENSG01.4": "A",
        "X1007_s_at": "B",
    }


def test_an_inherited_mapping_skips_a_table_with_its_new_names():
    probe_to_entrez = {"1": "3", "2": "4", "3": "5"}
    assert resolve_mapping(["3", "4", "5"], probe_to_entrez, is_inherited=True) == {}
    assert resolve_mapping(["1", "2", "3"], probe_to_entrez, is_inherited=True) == probe_to_entrez


def test_row_numbers_in_a_mapping_are_skipped(write_file):
    path = write_file("m.csv", '"","probe","gene"', '"1","p1","A"', '"2","p2","A"')
    assert read_mapping(path) == {"probe": "gene", "p1": "A", "p2": "A"}


def test_a_reversed_mapping_is_rejected(read_study, write_file):
    write_file("map.tsv", "A | p1", "B | p3")
    with pytest.raises(UserError, match="swap the two columns"):
        read_study("kind: continuous, mapping: map.tsv")


def test_a_dropped_probe_does_not_enter_its_gene(read_study, read_new, write_file):
    data = "kind: continuous, mapping: map.tsv, features: {drop: [p2, B]}"
    write_file("new.tsv", *PROBES)
    for dataset in (read_study(data), read_new("", data)):
        assert dataset.adata.to_df()["A"].tolist() == [100, 200, 300, 400]
        assert {"p2", "B"}.isdisjoint(dataset.adata.var_names)
    assert "p2" not in read_study(data).mappings["omics"]


@pytest.mark.parametrize("lines", [("p1 | TP53", "p3 | MYC"), ("A | TP53", "B | MYC")])
def test_an_annotation_may_list_the_old_or_the_new_names(read_study, write_file, lines):
    write_file("names.tsv", "id | symbol", *lines)
    dataset = read_study("kind: continuous, mapping: map.tsv, annotation: names.tsv")
    assert dataset.adata.var["label"].tolist() == ["TP53", "MYC"]


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        (("p1 | 1", "p2 | 3", "p3 | 7"), ""),
        (("A | 2", "B | 7"), ""),
        (("q1 | 1", "q2 | 3", "B | 7"), "mapping: theirs.tsv"),
    ],
)
def test_a_cohort_inherits_a_mapping_and_an_annotation_only_if_they_apply(
    read_new, write_file, lines, keys
):
    write_file("names.tsv", "id | symbol", "p1 | TP53", "p3 | MYC")
    write_file("theirs.tsv", "q1 | A", "q2 | A")
    write_file("new.tsv", "id | x", *lines)
    cohort = read_new(keys, "kind: continuous, mapping: map.tsv, annotation: names.tsv")
    assert cohort.adata.to_df().loc["x"].to_dict() == {"A": 2, "B": 7}


def test_an_explicit_cohort_annotation_must_apply(read_new, write_file):
    write_file("names.tsv", "id | symbol", "p1 | TP53")
    write_file("new.tsv", "id | x", "A | 2", "B | 7")
    with pytest.raises(UserError, match="lists none of the table's features"):
        read_new("annotation: names.tsv")


@pytest.mark.parametrize(
    "lines",
    [
        ("p1", "p3"),
        ("# chosen in 2002", "feature_id", " p3 ", "", "p1", "p1"),
        ('"","x"', '"1","p1"', '"2","p3"'),
        ("symbol;probe", "TP53;p1", "MYC;p3"),
    ],
)
def test_keep_and_drop_take_a_file(read_study, write_file, lines):
    write_file("ids.txt", *lines)
    for key, expected in (("keep", ["p1", "p3"]), ("drop", ["p2", "p4"])):
        dataset = read_study(f"kind: continuous, features: {{{key}: {{file: ids.txt}}}}")
        assert list(dataset.adata.var_names) == expected
        assert get_names(dataset, "features-absent") == []


def test_ids_in_a_file_may_contain_separators(read_study, write_file):
    names = ["1,3-diamine", "2,4-diol"]
    write_file(
        "table.tsv", *(line.replace("p1", names[0]).replace("p2", names[1]) for line in PROBES)
    )
    write_file("ids.txt", *names)
    dataset = read_study("kind: continuous, features: {keep: {file: ids.txt}}")
    assert list(dataset.adata.var_names) == names


def test_a_files_unknown_ids_are_reported_and_a_file_of_only_those_is_rejected(
    read_study, write_file
):
    data = "kind: continuous, features: {keep: {file: ids.txt}}"
    write_file("ids.txt", "p9", "p1", "p2")
    assert get_names(read_study(data), "features-absent") == ["p9"]
    write_file("ids.txt", "TP53", "MYC")
    with pytest.raises(UserError, match="lists none of the table's features"):
        read_study(data)
    with pytest.raises(UserError, match=r"data\.features\.keep: unknown key 'path'"):
        read_study(data.replace("file", "path"))


def test_ingest_inputs_include_lists_and_mappings_and_cohorts_only_if_shared(
    make_config, write_file
):
    write_file("ids.txt", "A")
    write_file("new.tsv", "id | x", "A | 2")
    for shared, cohort_files in (("false", set()), ("true", {"new.tsv"})):
        data = f"mapping: map.tsv, features: {{drop: {{file: ids.txt}}, shared: {shared}}}"
        study = make_config(data, POSITIVE, "cohorts: {new: {table: new.tsv}}")
        config = IngestConfig.from_study(study)
        names = {path.name for path in cache_keys.list_data_files(config)}
        assert names == {"table.tsv", "samples.tsv", "map.tsv", "ids.txt"} | cohort_files
        assert bool(config.cohorts) == bool(cohort_files)


@pytest.mark.parametrize("values", [("1", "2", "3"), ("NA", "0", "9000")])
def test_shared_features_follow_names_through_mappings(read_study, write_file, values):
    write_file("map.tsv", "p1 | A", "p2 | A", "p3 | B", "p4 | C")
    write_file("one.tsv", "id | x", *map("{} | {}".format, "ABD", values, strict=True))
    write_file("two.tsv", "id | y", *map("q{} | {}".format, "123", values, strict=True))
    write_file("theirs.tsv", "q1 | A", "q2 | C", "q3 | C")
    cohorts = "cohorts: {one: {table: one.tsv}, two: {table: two.tsv, mapping: theirs.tsv}}"
    data = "kind: continuous, mapping: map.tsv, features: {shared: true}"
    dataset = read_study(data, POSITIVE, cohorts)
    assert dataset.adata.to_df().to_dict("list") == {"A": [200, 400, 200, 600]}
    assert get_names(dataset, "features-left-out") == ["B", "C"]
    with pytest.raises(UserError, match="no feature is left after cohort 'two'"):
        read_study(data, POSITIVE, cohorts.replace(", mapping: theirs.tsv", ""))


def test_a_cohorts_sheet_has_the_studys_column_names(read_new, write_file):
    write_file("new.tsv", "id | x | y | z", "A | 2 | 3 | 4", "B | 7 | 8 | 9")
    write_file(
        "sheet.tsv",
        "id | DX | Stage | pSTAGE | AGE | arm",
        "x | case | cT1 | 2 | -9 | 1",
        "y | control | cT3 | 4 | 61 | 1",
        "z | control | cT3 | 4 | 70 | 2",
    )
    columns = "columns: {class: dx, stage: pSTAGE, age/years: AGE}"
    keys = f"samples: sheet.tsv, {columns}, missing_values: {{AGE: -9}}, where: {{arm: 1}}"
    cohort = read_new(f"{keys}, verified_columns: AGE")
    assert cohort.outcome.tolist() == ["case", "control"]
    assert cohort.adata.obs["stage"].tolist() == ["2", "4"]
    assert cohort.get_column("age/years", "covariates").tolist() == ["", "61"]
    assert cohort.reader.is_verified("age/years")
    with pytest.raises(UserError, match=r"columns\.stage: 'pSTAG' is not a column"):
        read_new(keys.replace("pSTAGE", "pSTAG"))


def test_renamed_columns_of_an_embedded_sheet_are_no_features(read_new, write_file):
    write_file(
        "new.tsv", "id | A | B | sick | yrs", "x | 1 | 2 | case | 50", "y | 3 | 4 | case | 61"
    )
    cohort = read_new("columns: {class: sick, age: yrs}")
    assert list(cohort.adata.var_names) == ["A", "B"]
    assert cohort.sheet["age"].tolist() == ["50", "61"]


@pytest.mark.parametrize(
    "name",
    ["expression.RData", "experiment.rds", "deseq.rds", "dgelist.rds", "phyloseq.rds", "multi.rds"],
)
def test_the_sheet_of_an_r_object_equals_its_data_frame(name):
    expected = read_sheet(R_FILES / "workspace.RData", worksheet="sheet")
    actual = read_sheet(R_FILES / name).loc[expected.index, list(expected)]
    assert actual["age"].tolist() == ["31.5", "", "47", "52", "60", "28"]
    pd.testing.assert_frame_equal(actual, expected)
