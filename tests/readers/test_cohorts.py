"""Tables pooled into one study, and further cohorts to score."""

import subprocess
import sys

import numpy as np
import pytest

from foldwise.config.data import OutcomeSection, SourceSection
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.io.join.cohort import read_cohort
from foldwise.io.join.dataset import read_dataset
from foldwise.io.join.mapped_table import read_mapping
from foldwise.io.join.sources import TableSource, resolve_cohort_sources
from foldwise.io.paths import list_source_files

MODEL = {"classes": ["case", "control"], "feature_ids": ["g1", "g2"]}


@pytest.fixture
def read_pooled(write_file):
    def read_pooled(kind, other_kind=None, other_id="c"):
        write_file("fr.tsv", "id | class | f1 | f2", "a | case | 100 | 200", "b | control | 3 | 4")
        write_file("de.tsv", f"feature | {other_id}", "f2 | 500", "f3 | 6")
        write_file("de_samples.tsv", "id | CLASS | cohort", f"{other_id} | Case | old")
        data = f"- {{table: fr.tsv, kind: {kind}}}"
        other = f"- {{table: de.tsv, samples: de_samples.tsv, kind: {other_kind or kind}}}"
        outcome = "outcome: {column: class, positive: case}"
        return read_dataset(load_study(write_file("study.yaml", "data:", data, other, outcome)))

    return read_pooled


@pytest.mark.parametrize(("kind", "absent"), [("abundance", 0), ("counts", np.nan)])
def test_a_pooled_taxon_is_zero_where_absent_and_a_gene_is_missing(read_pooled, kind, absent):
    dataset = read_pooled(kind)
    np.testing.assert_array_equal(
        dataset.adata.X, [[100, 200, absent], [3, 4, absent], [absent, 500, 6]]
    )
    assert dataset.get_column("cohort", "split.by").tolist() == ["fr", "fr", "de"]
    assert dataset.outcome.tolist() == ["case", "control", "case"]


def test_tables_of_two_kinds_or_with_a_shared_id_are_not_pooled(read_pooled):
    with pytest.raises(UserError, match="fr is counts, de is intensity"):
        read_pooled("counts", "intensity")
    with pytest.raises(UserError, match="'a' is in more than one table"):
        read_pooled("counts", other_id="a")


def test_every_cohort_sample_is_kept_and_problem_samples_are_reported(
    write_file, get_finding_names
):
    table = write_file(
        "t.tsv", "x | g2 | g1", "e | 0 | 0", *(f"{sample_id} | 1 | 2" for sample_id in "dcba")
    )
    sheet = write_file("s.tsv", "id | dx", "a | CRC", "b | Control", "c | polyp", "d | NA")
    outcome = OutcomeSection(column="dx", classes={"case": "crc", "control": "healthy"})
    cohort = read_cohort({"omics": TableSource(table=table, samples=sheet)}, outcome, **MODEL)
    assert cohort.outcome.tolist() == ["case", "control", "", "", ""]
    assert cohort.adata.X.tolist() == [[2, 1]] * 4 + [[0, 0]]
    assert get_finding_names(cohort, "not valid for the model") == ["c (polyp)"]
    assert get_finding_names(cohort, "no dx") == ["d"]
    assert (
        get_finding_names(cohort, "sheet lacks") == get_finding_names(cohort, "only zeros") == ["e"]
    )


@pytest.mark.parametrize(
    "lines", [["x | new", "g1 | 1", "g2 | 2"], ["x | g1 | g2", "new | 1 | 2"], ["g1,g2", "1,2"]]
)
def test_one_unlabelled_sample_is_oriented_by_the_models_features(write_file, lines):
    cohort = read_cohort(
        {"omics": TableSource(table=write_file("t.txt", *lines))},
        OutcomeSection(column="class"),
        **MODEL,
    )
    assert (cohort.adata.X.tolist(), cohort.outcome.tolist()) == ([[1, 2]], [""])


def test_a_regression_cohort_has_nan_where_it_has_no_number(write_file):
    table = write_file("t.tsv", "id | age | g1", "a | 4,5 | 1", "b |  | 2")
    outcome = OutcomeSection(column="age", task="regression")
    cohort = read_cohort(
        {"omics": TableSource(table=table)}, outcome, classes=[], feature_ids=["g1"]
    )
    np.testing.assert_array_equal(cohort.outcome, [4.5, np.nan])


def test_a_cohort_by_where_replaces_the_studys_where(write_inputs, make_config):
    write_inputs(genotype="WT WT KO KO")
    config = make_config("where: {genotype: WT}", "", "cohorts: {ko: {where: {genotype: KO}}}")
    cohort = read_cohort(*resolve_cohort_sources(config, "ko"), **MODEL)
    assert list(cohort.adata.obs_names) == ["c", "d"]


@pytest.mark.parametrize(("sample_id", "label"), [("c", "case"), ("z", "")])
def test_a_separate_cohort_table_uses_the_study_sheet_only_for_listed_samples(
    write_inputs, make_config, write_file, sample_id, label
):
    write_inputs(genotype="WT WT KO KO")
    write_file("new.tsv", "x | g1 | g2", f"{sample_id} | 1 | 2")
    data = "where: {genotype: WT}, orientation: samples_in_columns, layer: counts, format: gct"
    config = make_config(data, "", "cohorts: {new: {table: new.tsv}}")
    cohort = read_cohort(*resolve_cohort_sources(config, "new"), **MODEL)
    assert (cohort.adata.X.tolist(), cohort.outcome.tolist()) == ([[1, 2]], [label])


def test_a_cohort_may_spell_its_outcome_differently(write_inputs, make_config, write_file):
    write_inputs()
    write_file("new.tsv", "id | sick | g1", "x | 1 | 5", "y | 0 | 6")
    outcome_yaml = "outcome: {column: sick, classes: {case: 1, control: 0}}"
    config = make_config("", "", f"cohorts: {{new: {{table: new.tsv, {outcome_yaml}}}}}")
    assert read_cohort(*resolve_cohort_sources(config, "new"), **MODEL).outcome.tolist() == [
        "case",
        "control",
    ]


def test_a_mapping_keeps_its_first_line_and_rejects_a_name_mapped_twice(write_file):
    assert read_mapping(write_file("m.csv", "7157,TP53", "x,y")) == {"7157": "TP53", "x": "y"}
    with pytest.raises(UserError, match="maps 'x' to several"):
        read_mapping(write_file("m.csv", "x,y", "x,z"))


def test_source_files_are_all_that_reading_opens(write_file, tmp_path):
    names = ["a/barcodes.tsv.gz", "a/features.tsv", "a/matrix.mtx", "samples.tsv"]
    paths = [write_file(name) for name in names]
    assert list_source_files(SourceSection(table=tmp_path / "*/*.mtx", samples=paths[-1])) == paths
    with pytest.raises(UserError, match=r"Did you mean 'samples\.tsv'"):
        list_source_files(SourceSection(table=tmp_path / "sample.tsv"))


def test_listing_files_imports_nothing_heavy():
    modules = ", ".join(f"foldwise.io.{name}" for name in ("paths", "names", "join.sources"))
    code = f"import sys, {modules}; print({{'numpy', 'pandas', 'pyarrow'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
