"""Counters, ids and metadata never become features, and real features are never dropped as such."""

import numpy as np
import pandas as pd
import pytest

from foldwise import UserError, read_table
from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.io.join.dataset import read_dataset
from foldwise.io.tables import index_column_detection

N = 36
SYMBOLS = ["TP53", "EGFR", "MYC", "KRAS", "BRAF", "PTEN", "AKT1", "CD4", "CD8A", "GAPDH", "ACTB"]
SYMBOLS += ["XIST", "IL6", "TNF", "VEGFA", "ESR1"]
NAMES = {
    "serial": [f"M{j}" for j in range(1, 31)],
    "ensembl": [f"ENSG{7 * j:011}" for j in range(30)],
    "lineages": [f"d__Bacteria;p__P{j % 3};c__C;o__O;f__F;g__G{j}" for j in range(30)],
    "symbols": SYMBOLS,
}
RNG = np.random.default_rng(0)
MEASUREMENTS = RNG.lognormal(4, 1, N).round(1)
SHUFFLED = RNG.permutation(N) + 1


def make_table(names, is_integer=False):
    values = np.random.default_rng(1).lognormal(5, 1, (N, len(names))).round(0 if is_integer else 2)
    ids = pd.Index([f"s{i:02}" for i in range(N)], name="sample_id")
    return pd.DataFrame(values, ids, names)


@pytest.fixture(params=["samples in rows", "samples in columns"])
def read_wide_table(request, write_file, read_study, tmp_path):
    """A function that reads a table that also holds the classes."""

    def read_wide_table(table, data="kind: intensity"):
        table = table.assign(**{"class": np.repeat(["case", "control"], N // 2)})
        if request.param == "samples in columns":
            table = table[["class", *table.columns[:-1]]].T.rename_axis("feature")
        table.to_csv(tmp_path / "table.tsv", sep="\t")
        return read_study(data, "positive: case", "split: {group: none}", sheet=None)

    return read_wide_table


@pytest.fixture
def read_with_sheet(read_study, tmp_path):
    def read_with_sheet(table, data="kind: intensity"):
        table.T.to_csv(tmp_path / "table.tsv", sep="\t", index_label="feature")
        sheet = pd.DataFrame({"class": np.repeat(["case", "control"], N // 2)}, table.index)
        sheet.to_csv(tmp_path / "samples.tsv", sep="\t")
        return read_study(data, "positive: case", "split: {group: none}")

    return read_with_sheet


def get_names_by_code(dataset):
    return {finding.code: finding.names for finding in dataset.findings}


@pytest.mark.parametrize("family", NAMES)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Idx", np.arange(N) + 1),
        ("ZQ", SHUFFLED),
        ("ZQ", 100 + np.repeat(RNG.permutation(12), 3)),
        ("patient", RNG.integers(1000, 9000, 9).repeat(4)),
        ("Tube ID", RNG.integers(10_000, 99_999, N)),
    ],
    ids=["counter", "shuffled counter", "subjects of any name", "sparse subjects", "sparse ids"],
)
def test_counters_and_ids_join_the_sheet(read_wide_table, read_with_sheet, family, name, values):
    table = make_table(NAMES[family], is_integer=True).assign(**{name: values})
    for dataset in read_wide_table(table), read_with_sheet(table):
        assert list(dataset.adata.var_names) == sorted(NAMES[family])
        assert dataset.get_column(name, "test").tolist() == list(map(str, values))
        assert any(name in finding.names for finding in dataset.findings)


@pytest.mark.parametrize("family", ["serial", "ensembl", "lineages"])
def test_metadata_unlike_the_other_names_joins_the_sheet_unless_it_is_included(
    read_wide_table, family
):
    table = make_table(NAMES[family]).assign(calprotectin=MEASUREMENTS, HbA1c=MEASUREMENTS[::-1])
    dataset = read_wide_table(table)
    assert get_names_by_code(dataset)["set-aside"] == ["HbA1c", "calprotectin"]
    assert list(dataset.adata.var_names) == sorted(NAMES[family])
    np.testing.assert_array_equal(
        dataset.get_column("calprotectin", "test").astype(float), MEASUREMENTS
    )
    included = read_wide_table(table, "kind: intensity, features: {include: HbA1c}")
    assert list(included.adata.var_names) == sorted([*NAMES[family], "HbA1c"])


def test_metadata_is_not_summed_with_the_taxa_even_if_it_outnumbers_them(read_wide_table):
    taxa = make_table(NAMES["lineages"][:3])
    table = taxa.assign(**{f"item {letter}": MEASUREMENTS for letter in "abcdefgh"})
    dataset = read_wide_table(table, "kind: abundance, rank: phylum")
    np.testing.assert_allclose(dataset.adata.X, taxa, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("calprotectin", MEASUREMENTS, "names among gene symbols"),
        ("ZQ", np.sort(RNG.integers(1e5, 1e6, N)), "follow the order of the samples"),
        ("ZQ", RNG.integers(1, 13, N), "where the other features have decimals"),
    ],
)
def test_a_suspected_metadata_column_stops_a_study_until_dropped_or_included(
    read_wide_table, name, values, reason
):
    table = make_table(SYMBOLS).assign(**{name: values})
    with pytest.raises(UserError, match=f"'{name}' may be metadata.*{reason}"):
        read_wide_table(table)
    for choice, size in (f"drop: {name}", 16), (f"include: {name}", 17), ("include: '*'", 17):
        assert (
            read_wide_table(table, f"kind: intensity, features: {{{choice}}}").adata.n_vars == size
        )
    assert name in read_wide_table(table, f"kind: intensity, features: {{drop: {name}}}").sheet


@pytest.mark.parametrize(
    ("name", "kind"), [("calprotectin", "abundance"), ("Storage days", "counts")]
)
def test_metadata_among_plain_names_of_taxa_stops_a_study(read_wide_table, name, kind):
    taxa = [
        "Blautia obeum",
        "Dorea",
        "Roseburia",
        "Prevotella",
        "Alistipes",
        "uncultured bacterium",
    ]
    table = make_table(taxa, is_integer=True)
    assert read_wide_table(table, f"kind: {kind}").adata.n_vars == 6
    with pytest.raises(UserError, match=f": '{name}' may be metadata"):
        read_wide_table(table.assign(**{name: MEASUREMENTS}), f"kind: {kind}")


def test_many_atypical_names_are_never_excluded_automatically(read_wide_table):
    compounds = [f"compound {first}{second}" for first in "abcdef" for second in "abcdef"]
    table = make_table([f"M{j}" for j in range(100)] + compounds).assign(Idx=SHUFFLED)
    with pytest.raises(UserError, match="may be metadata"):
        read_wide_table(table)
    assert read_wide_table(table, "kind: intensity, features: {include: '*'}").adata.n_vars == 136


def test_an_atypical_name_with_a_separate_sheet_is_kept_with_a_finding(read_with_sheet):
    dataset = read_with_sheet(
        make_table(NAMES["ensembl"]).assign(tdTomato=MEASUREMENTS, EGFP=MEASUREMENTS)
    )
    assert dataset.adata.n_vars == 32
    dataset = read_with_sheet(make_table(NAMES["ensembl"]).assign(calprotectin=MEASUREMENTS))
    assert (dataset.adata.n_vars, get_names_by_code(dataset)["features-suspect"]) == (
        31,
        ["calprotectin"],
    )


@pytest.mark.parametrize(
    "names",
    [
        ["IL1b", "IL2", "IL4", "IL6", "IL8", "IL10", "IL13", "IL17", "TNFa", "IFNg"],
        ["glucose", "lactate", "alanine", "NO", "C2", "C3", "Cholesterol", "Urea"],
        [f"pos_{j}" for j in range(40)] + [f"neg_{j}" for j in range(6)],
        [f"hsa-miR-{j}" for j in range(40)] + ["hsa-let-7a", "ebv-miR-BART1", "hsv1-miR-LAT"],
    ],
    ids=["cytokines", "metabolites", "two series", "viral miRNAs"],
)
def test_panels_of_mixed_names_keep_every_feature(read_wide_table, names):
    assert list(read_wide_table(make_table(names)).adata.var_names) == sorted(names)


def test_ranks_are_not_detected_as_counters(read_wide_table):
    assert read_wide_table(make_table(SYMBOLS).rank()).adata.n_vars == len(SYMBOLS)


@pytest.mark.parametrize("sample_count", [6, 10, 16, 24, 60])
def test_counts_are_not_detected_as_counters_by_chance(sample_count):
    rng = np.random.default_rng(sample_count)
    means = rng.lognormal(2, 2, 20_000)
    counts = rng.poisson(means * rng.gamma(8, 1 / 8, (sample_count, len(means)))).astype(np.float32)
    integer_columns = index_column_detection.find_integer_columns(counts)
    assert len(integer_columns) == len(means)
    assert (
        index_column_detection.find_counter_columns(counts, integer_columns)
        == index_column_detection.find_monotonic_columns(counts, integer_columns)
        == []
    )


def test_excluded_columns_depend_on_neither_the_labels_nor_the_order(read_wide_table):
    table = make_table(NAMES["serial"]).assign(ZQ=np.arange(N), crp=MEASUREMENTS)
    for seed in range(3):  # the fixture labels by position
        shuffled = table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
        assert list(read_wide_table(shuffled).adata.var_names) == sorted(NAMES["serial"])


def test_unannotated_features_join_the_sheet_only_without_a_separate_sheet(
    read_wide_table, read_with_sheet, write_file
):
    names = [f"{name} acid" for name in ["lactic", "citric", "malic", "oxalic", "uric"]]
    write_file(
        "names.tsv", "Idx | Name | Label", *(f"{j} | {n} | L{j}" for j, n in enumerate(names))
    )
    table, data = make_table([*names, "osmolality"]), "kind: intensity, annotation: names.tsv"
    dataset = read_wide_table(table, data)
    assert dataset.adata.var["label"].to_dict() == {n: f"L{j}" for j, n in enumerate(names)}
    assert get_names_by_code(dataset)["set-aside"] == ["osmolality"]
    separate = read_with_sheet(table, data)
    assert (separate.adata.n_vars, get_names_by_code(separate)["annotation-incomplete"]) == (
        6,
        ["osmolality"],
    )


def test_an_annotation_whose_only_match_is_its_header_is_rejected(write_file):
    table = write_file("t.tsv", "sample_id | Idx | M1", "a | 1.5 | 2", "b | 2.5 | 3")
    names = write_file("names.tsv", "Idx | Compound", "1 | urea", "2 | valine")
    with pytest.raises(UserError, match="lists none of the table's features"):
        read_table(table, annotation=names)


def test_a_column_of_numbers_is_never_read_as_the_names(write_file):
    table = write_file("t.tsv", "sample_id | M1 | M2", "a | 1.5 | 2", "b | 2.5 | 3")
    names = write_file("names.tsv", "M1 | 60.06 | urea", "M2 | 117.1 | valine")
    assert list(read_table(table, annotation=names).var["label"]) == ["urea", "valine"]


def test_the_annotation_may_be_a_worksheet_of_the_tables_workbook(tmp_path):
    path, table = tmp_path / "study.xlsx", make_table(["M1", "M2"])
    peaks = pd.DataFrame({"Idx": [1, 2], "Name": ["M2", "M1"], "Label": ["valine", "urea"]})
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Urine"]}).to_excel(book, sheet_name="Notes", index=False)
        table.to_excel(book, sheet_name="Data")
        peaks.to_excel(book, sheet_name="Peak", index=False)
    assert list(read_table(path, layer="Data", annotation=path).var["label"]) == ["urea", "valine"]
    with pd.ExcelWriter(path, mode="a") as book:
        peaks.assign(Label=["V", "U"]).to_excel(book, sheet_name="Short", index=False)
    with pytest.raises(UserError, match="annotation_worksheet"):
        read_table(path, layer="Data", annotation=path)
    short = read_table(path, layer="Data", annotation=path, annotation_worksheet="short")
    assert list(short.var["label"]) == ["U", "V"]


def test_a_published_workbook_has_its_149_metabolites_and_no_row_counter(shared):
    data = {"table": "ST001047.xlsx", "layer": "Data", "annotation": "ST001047.xlsx"}
    outcome = {"column": "Class", "classes": ["GC", "HE"], "positive": "GC"}
    content = {"data": data | {"kind": "intensity"}, "outcome": outcome}
    dataset = read_dataset(validate_section(StudyConfig, content, "study", shared / "formats/more"))
    assert dataset.adata.shape == (83, 149)
    assert dataset.adata.var["label"]["M1"] == "1_3-Dimethylurate"
    assert "Idx" in dataset.sheet


@pytest.mark.parametrize("name", ["twin", "pair", "rat"])
def test_scattered_counts_named_like_a_subject_stay_a_feature(read_with_sheet, name):
    counts = np.random.default_rng(2).negative_binomial(3, 0.01, N)
    dataset = read_with_sheet(
        make_table(SYMBOLS, is_integer=True).assign(**{name: counts}), "kind: counts"
    )
    assert name in dataset.adata.var_names
