"""Long tables, protein panels and other tool-specific layouts, each in a few lines."""

import re

import numpy as np
import pandas as pd
import pytest
from readers.lab_files import FILES, KRAKEN, LONG, MOTHUR, OLINK, SOMASCAN

from foldwise.core.messages import UserError
from foldwise.io import limits, read_table

NAN = float("nan")
LACHNO = "Bacteria;Firmicutes;Clostridia;Clostridiales;Lachnospiraceae"
# By format: its kind, and each feature's label and values in the samples a and b.
EXPECTED = {
    "long": (None, {"g1": ("g1", [1.5, 3]), "g2": ("g2", [2, NAN])}),
    "olink": ("continuous", {"OID1": ("IL6", [-0.25, 1.5]), "OID2": ("TNF", [3, NAN])}),
    "somascan": ("intensity", {"10-1": ("CRP", [510.5, 620]), "12-3": ("IL-6", [70, 80])}),
    "spectronaut": ("intensity", {"P1;P2": ("ALB", [900.5, 800]), "P3": ("TTR", [70, NAN])}),
    "spectronaut_pivot": ("intensity", {"P1": ("ALB", [900.5, 800]), "P3": ("TTR", [70, NAN])}),
    "fragpipe": ("intensity", {"P1": ("ALB", [900.5, NAN]), "P3": ("TTR", [70, 80])}),
    "mzmine": (
        "intensity",
        {
            "7/180.0634mz/1.25min": ("7/180.0634mz/1.25min", [900.5, NAN]),
            "9/76.0400mz/12.00min": ("9/76.0400mz/12.00min", [70, 80]),
        },
    ),
    "mothur_summary": (
        "abundance",
        {f"{LACHNO};Blautia": ("Blautia", [6, 1]), f"{LACHNO};Dorea": ("Dorea", [3, 7])},
    ),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_tools_file_gives_only_its_study_samples_and_features(write_file, name):
    kind, features = EXPECTED[name]
    adata = read_table(write_file("export.txt", *FILES[name]))
    assert (adata.uns["format"], adata.uns.get("kind")) == (name, kind)
    assert (list(adata.obs_names), list(adata.var_names)) == (["a", "b"], list(features))
    assert adata.var["label"].tolist() == [label for label, _ in features.values()]
    np.testing.assert_array_equal(adata.X.T, [values for _, values in features.values()])


@pytest.mark.parametrize("order", ["sample", "gene", "noise"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_long_table_equals_the_wide_one_however_it_is_sorted(tmp_path, order, suffix):
    rng = np.random.default_rng(0)
    samples = pd.Index([f"S{number}" for number in range(210)], name="sample")
    wide = pd.DataFrame(rng.normal(size=(210, 4)).round(4), samples, list("ABCD"), np.float32)
    rows = wide.reset_index().melt("sample", var_name="gene")
    rows = rows.assign(noise=rng.random(len(rows)), arm=rows["sample"].str[-1]).sort_values(order)
    path = tmp_path / f"long.{suffix}"
    getattr(rows, f"to_{suffix}")(path)
    adata = read_table(path)
    np.testing.assert_array_equal(adata.to_df().loc[samples, list("ABCD")], wide)
    assert adata.obs.to_dict() == {"arm": {sample: sample[-1] for sample in samples}}


def test_a_pair_with_no_row_is_zero_only_among_counts(write_file):
    path = write_file("t.tsv", *LONG[:-1])
    assert np.isnan(read_table(path, kind="intensity").X[1, 1])
    adata = read_table(path, kind="counts")
    assert adata.X[1, 1] == 0
    assert "no row for 1 pair of sample and feature, set to zero" in adata.uns["notes"][0]


def test_two_values_for_one_pair_are_rejected(write_file):
    with pytest.raises(UserError, match=r"sample 'a' has two values of 'g1': 1\.5 and 9"):
        read_table(write_file("t.tsv", *LONG, "a | g1 | 9 | case"))


def test_several_columns_of_values_need_a_choice(write_file):
    path = write_file("t.tsv", "sample | gene | count | tpm", "a | g1 | 1 | 5", "a | g2 | 2 | 6")
    with pytest.raises(UserError, match="'count', 'tpm'"):
        read_table(path)
    assert read_table(path, layer="tpm").X.tolist() == [[5, 6]]


def test_a_pair_with_no_row_is_zero_where_the_features_show_abundances(write_file):
    rows = ["S1 | UNINTEGRATED | 5", "S1 | PWY-1: a | 60", "S1 | PWY-2: b | 35"]
    rows += ["S2 | UNINTEGRATED | 30", "S2 | PWY-1: a | 70"]
    adata = read_table(write_file("t.tsv", "sample | pathway | abundance", *rows))
    assert adata.uns["kind"] == "abundance"
    np.testing.assert_array_equal(adata.X, [[60, 35], [70, 0]])


def test_three_columns_of_any_name_are_long_on_request(write_file):
    path = write_file("t.tsv", "who | what | level", "a | g1 | 1", "b | g1 | 2")
    assert read_table(path, format="long").to_df().to_dict() == {"g1": {"a": 1, "b": 2}}


def test_a_wide_table_with_such_column_names_stays_wide(write_file):
    rows = [f"S{number} | mouse | {number % 3}.5 | 0.{number}" for number in range(1, 9)]
    adata = read_table(write_file("t.tsv", "sample | species | value | other", *rows))
    assert (adata.uns["format"], adata.shape) == ("table", (8, 2))


def test_a_wide_table_that_looks_long_stops(write_file):
    rows = [f"P{number // 2} | lesion {number} | 1.5 | 0.{number}" for number in range(8)]
    with pytest.raises(UserError, match="do not have several features in common"):
        read_table(write_file("t.tsv", "patient | name | intensity | other", *rows))


def test_a_long_table_has_a_separate_row_limit(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LONG_ROWS", 4)
    with pytest.raises(UserError, match="5 lines, or more"):
        read_table(write_file("t.tsv", *LONG))


def test_panels_bring_their_sheets_and_name_their_controls(write_file):
    olink = read_table(write_file("npx.tsv", *OLINK))
    assert olink.obs["PlateID"].tolist() == ["p1", "p2"]
    assert olink.uns["notes"][0] == "Excluded 1 control sample: 'SC'"
    somascan = read_table(write_file("t.adat", *SOMASCAN))
    assert somascan.obs["SampleGroup"].tolist() == ["case", "control"]
    assert "Excluded 2 control samples: '170', '190'" in somascan.uns["notes"]


def test_a_plate_of_controls_alone_is_read_by_well_with_a_warning(write_file):
    header = SOMASCAN[10].replace("SampleGroup", "PlatePosition")
    rows = [f"p1 | 170 | QC | {well} | 1 |  | 500 | 9 | 75" for well in ("A1", "B1")]
    adata = read_table(write_file("t.adat", *SOMASCAN[:10], header, *rows))
    assert list(adata.obs_names) == ["170_p1_A1", "170_p1_B1"]
    assert "has no study samples" in adata.uns["notes"][-1]


@pytest.mark.parametrize("name", ["long", "olink", "spectronaut", "fragpipe", "mzmine", "gdc"])
def test_the_order_of_the_columns_and_a_row_of_totals_change_nothing(write_file, name):
    rows = [re.split(r" \| |,", line) for line in FILES[name] if not line.startswith("#")]
    expected = read_table(write_file("t.tsv", *map("\t".join, rows))).to_df().to_dict()
    reversed_columns = read_table(write_file("t.tsv", *("\t".join(row[::-1]) for row in rows)))
    total = ["Total", *[""] * (len(rows[0]) - 1)]
    with_totals = read_table(write_file("t.tsv", *map("\t".join, [*rows, total])))
    for adata in (reversed_columns, with_totals):
        pd.testing.assert_frame_equal(
            adata.to_df(), pd.DataFrame(expected, dtype="f"), check_like=True
        )


def test_a_spectronaut_report_without_protein_quantities_says_what_it_lacks(write_file):
    path = write_file(
        "t.tsv", "R.FileName | PG.ProteinGroups | EG.Qvalue | FG.Quantity", "a | P | 0 | 1"
    )
    with pytest.raises(UserError, match=r"needs R\.FileName, PG\.ProteinGroups and PG\.Quantity"):
        read_table(path)


def test_fragpipes_other_quantities_are_layers(write_file):
    path = write_file("t.tsv", *FILES["fragpipe"])
    assert read_table(path, layer="Intensity").to_df()["P3"].to_dict() == {"a": 71, "b": 81}


def test_the_quantities_of_one_fragpipe_experiment_are_not_read_as_samples(write_file):
    header = "Protein ID | Protein Probability | Total Intensity | Razor Intensity"
    with pytest.raises(UserError, match="has none of the value columns"):
        read_table(write_file("protein.tsv", header, "P1 | 1 | 900 | 800"))


def test_mzmines_full_export_is_read_too(write_file):
    header = "id,area,mz,rt,datafile:a.mzML:area,datafile:a.mzML:height,datafile:b.mzML:area"
    adata = read_table(write_file("t.csv", header, "7,99,180.06341,1.25,90,9,80"))
    assert adata.to_df().to_dict() == {"7/180.0634mz/1.25min": {"a.mzML": 90, "b.mzML": 80}}


def test_gdc_files_are_one_sample_each(write_file):
    write_file("gdc/a.tsv", *FILES["gdc"])
    pattern = write_file("gdc/b.tsv", *FILES["gdc"]).with_name("*.tsv")
    adata = read_table(pattern)
    assert adata.to_df().to_dict() == {"ENSG01.5": {"a": 100, "b": 100}}
    assert (adata.uns["kind"], adata.var["label"].tolist()) == ("counts", ["TP53"])
    assert read_table(pattern, layer="stranded_second").X[0, 0] == 97
    with pytest.raises(UserError, match="stranded_first strand has under 20%"):
        read_table(pattern, layer="stranded_first")


@pytest.mark.parametrize("name", ["S0.genes.results", "S0.isoforms.results.gz"])
def test_rsems_suffix_is_not_part_of_the_sample_id(write_file, name):
    path = write_file(name, "gene_id | length | expected_count | TPM", "g1 | 9 | 409.00 | 1.2")
    assert read_table(path).to_df().to_dict() == {"g1": {"S0": 409}}


def test_kraken_reports_give_the_clade_reads_of_one_rank(write_file):
    write_file("k/a.kraken2.report.txt", *KRAKEN)
    with_minimizers = ["100.00 | 5 | 0 | 70 | 7 | R | 1 | root"]
    with_minimizers += ["100.00 | 5 | 5 | 70 | 7 | G | 55087 |   Bacillus"]
    pattern = write_file("k/b.kreport", *with_minimizers).with_name("*")
    genera = read_table(pattern, rank="genus")
    assert genera.to_df().to_dict() == {
        "Bacillus (taxid 1386)": {"a": 60, "b": 0},
        "Bacillus (taxid 55087)": {"a": 0, "b": 5},
    }
    assert genera.obs["unclassified"]["a"] == "40"
    species = read_table(pattern)
    assert (species.var["label"].tolist(), species.X[0, 0]) == (["Bacillus subtilis"], 50)


def test_a_mothur_summary_gives_any_rank_and_must_be_in_its_order(write_file):
    adata = read_table(write_file("t.summary", *MOTHUR), rank="family")
    assert adata.to_df().to_dict() == {LACHNO: {"a": 9, "b": 8}}
    for rows in ([*MOTHUR, MOTHUR[-3]], [*MOTHUR[:2], *MOTHUR[3:]]):
        with pytest.raises(UserError, match="sorted, filtered or truncated"):
            read_table(write_file("t.summary", *rows))


@pytest.mark.parametrize(
    "lines",
    [
        ["# Pathway | a | b", "UNMAPPED | 9 | 8", "P1: x | 1.5 | 2", "P1: x|g__A.s__A_b | 1 | 3"],
        ["#consensus_taxonomy | a | b", "X [ref_mOTU_v3_1] | 1 | 2", "Y [ref_mOTU_v3_2] | 0 | 5"],
        ["mOTU | Taxonomy | a | b", "mOTUv4.0_1 | d__B | 1 | 2", "mOTUv4.0_2 | d__A | 0 | 5"],
    ],
)
def test_a_profilers_table_with_its_columns_reversed_reads_the_same(write_file, lines):
    expected = read_table(write_file("plain.tsv", *lines))
    reversed_lines = [" | ".join(line.split(" | ")[::-1]) for line in lines]
    reversed_columns = read_table(write_file("reversed.tsv", *reversed_lines))
    assert reversed_columns.uns["format"] == expected.uns["format"]
    assert reversed_columns.to_df().to_dict() == expected.to_df().to_dict()


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "shape", "feature", "value"),
    [
        ("fragpipe_combined_protein.tsv", (20, 10), "P02790", 2216637.5),
        ("spectronaut.tsv", (1, 33), "A0A0B4J2D5;P0DPI2", 1449.77978515625),
        ("somascan.adat", (11, 4979), "10000-28", 704.6),
        ("*.kraken2.report.txt", (2, 2), "Saccharomyces cerevisiae (taxid 4932)", 96),
    ],
)
def test_real_files_read_as_their_tools_define(shared, name, shape, feature, value):
    adata = read_table(shared / "formats" / "more" / name)
    assert (adata.shape, adata.to_df()[feature].iloc[0]) == (shape, np.float32(value))
