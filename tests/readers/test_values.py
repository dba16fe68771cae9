"""Values that do not fit their kind, extreme cells, and pooled tables."""

import numpy as np
import pandas as pd
import pytest
from studies import simulate_data

from foldwise import UserError
from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.core.extreme_values import check_extreme_values
from foldwise.io.join.dataset import read_dataset


@pytest.fixture
def read_tables(tmp_path):
    """Read one study from tables given by name, each with a sheet of alternating classes."""

    def read_tables(kind, features=None, **tables):
        data = []
        for name, table in tables.items():
            table.T.to_csv(tmp_path / f"{name}.tsv", sep="\t", index_label="feature")
            sheet = pd.DataFrame({"y": np.arange(len(table)) % 2}, table.index)
            sheet.to_csv(tmp_path / f"{name}_sheet.tsv", sep="\t")
            files = {"table": f"{name}.tsv", "samples": f"{name}_sheet.tsv"}
            data.append(files | {"kind": kind, "features": features})
        content = {"data": data, "outcome": {"column": "y", "positive": 1}}
        return read_dataset(validate_section(StudyConfig, content, "study", tmp_path))

    return read_tables


def get_warnings(dataset):
    return {finding.code: finding for finding in dataset.findings if finding.level == "warning"}


def normalize_rows(counts, total):
    return total * counts.div(counts.sum(axis=1), axis=0)


@pytest.mark.parametrize("width", [12, 60])
@pytest.mark.parametrize(
    ("transform", "is_logged"),
    [
        (lambda counts: np.log2(counts + 1).round(3), True),
        (lambda counts: np.log10(counts + 0.5), True),
        (lambda counts: np.log1p(normalize_rows(counts, 100)), True),
        (lambda counts: normalize_rows(counts, 100).round(2), False),
        (lambda counts: normalize_rows(counts, 1), False),
        (lambda counts: normalize_rows(counts, 100).iloc[:, ::2], False),
        (lambda counts: counts // 100, False),
    ],
)
def test_logged_abundances_are_distinguished_from_proportions_and_counts(
    read_tables, width, transform, is_logged
):
    dataset = read_tables("abundance", a=transform(simulate_data(24, width, "abundance")[0]))
    assert ("looks-logged" in get_warnings(dataset)) == is_logged


@pytest.mark.parametrize("kind", ["counts", "abundance", "intensity"])
def test_blank_cells_are_a_finding_only_where_a_tool_would_have_written_zero(read_tables, kind):
    table = simulate_data(12, 30, kind)[0].astype(float)
    table.iloc[[3, 7], 2] = np.nan
    dataset = read_tables(kind, a=table)
    assert np.isnan(dataset.adata.X).sum() == 2
    names = [finding.names for finding in dataset.findings if finding.code == "blank-cells"]
    assert names == ([] if kind == "intensity" else [["s003", "s007"]])


@pytest.mark.parametrize("kind", ["counts", "abundance", "intensity", "continuous"])
@pytest.mark.parametrize("value", [1e30, 1e12])
def test_an_extreme_cell_stops_a_study_by_name_until_its_feature_is_dropped(
    read_tables, kind, value
):
    table = simulate_data(24, 30, kind)[0].astype(float)
    table.loc["s005", "g0007"] = value
    with pytest.raises(UserError, match=r"feature 'g0007' of sample 's005' is 1e\+"):
        read_tables(kind, a=table)
    assert read_tables(kind, {"drop": "g0007"}, a=table).adata.n_vars == 29


def test_a_code_for_missing_among_logged_values_is_named(read_tables):
    table = simulate_data(24, 30)[0] + 8
    table.loc[["s002", "s009"], "g0001"] = -999
    dataset = read_tables("continuous", a=table)
    assert get_warnings(dataset)["extreme-values"].names == [
        f"feature 'g0001' of sample '{sample}' is -999" for sample in ("s002", "s009")
    ]
    assert dataset.adata.X.min() == -999
    table.iloc[::2, :4] = 999_999
    with pytest.raises(UserError, match="'g0000' of sample 's000' is 999999"):
        read_tables("continuous", a=table)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(0, 4, (20, 30)),
        lambda rng: rng.pareto(1, (20, 30)),
        lambda rng: rng.standard_cauchy((20, 30)),
        lambda rng: rng.lognormal(0, 3, (20, 30)) * (rng.random((20, 30)) < 0.1),
        lambda rng: rng.lognormal(0, 1, (20, 30)) * [1e9, *[1] * 29],
    ],
    ids=["lognormal", "pareto", "cauchy", "sparse", "other units"],
)
def test_heavy_tails_are_not_read_as_errors(draw):
    rng, names = np.random.default_rng(0), [""] * 30
    for _ in range(200):
        assert check_extreme_values(draw(rng).astype(np.float32), names, names) == []


def test_taxa_are_pooled_across_a_renamed_phylum(read_tables):
    table = simulate_data(24, 12, "abundance")[0]
    old, new = (
        [f"d__Bacteria;p__{phylum};c__C;o__O;f__F;g__G{j:02}" for j in range(12)]
        for phylum in ("Firmicutes", "Bacillota")
    )
    halves = {"a": table[:12].set_axis(old, axis=1), "b": table[12:].set_axis(new, axis=1)}
    dataset = read_tables("abundance", **halves)
    assert list(dataset.adata.var_names) == old
    np.testing.assert_array_equal(dataset.adata.X, table)
    assert list(read_tables("abundance", {"drop": new[0]}, **halves).adata.var_names) == old[1:]


def test_a_third_table_is_matched_to_features_that_only_the_second_has(read_tables):
    table = simulate_data(18, 3)[0]
    a = table[:6].iloc[:, :2].set_axis(["ENSG01.1", "ENSG02.1"], axis=1)
    b = table[6:12].set_axis(["ENSG01.2", "ENSG02", "HLA-A"], axis=1)
    c = table[12:].set_axis(["ENSG01.7_2", "ENSG02.3", "HLA.A"], axis=1)
    table.iloc[:6, 2] = np.nan
    np.testing.assert_allclose(read_tables("continuous", a=a, b=b, c=c).adata.X, table, rtol=1e-6)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("kind", "transform"),
    [
        ("continuous", np.log2),
        ("continuous", lambda x: x - x.mean()),
        ("intensity", np.log2),
        ("abundance", np.log1p),
    ],
)
def test_tables_on_two_scales_are_not_pooled(read_tables, kind, transform, order):
    table = simulate_data(24, 40, "counts")[0]
    tables = dict([("raw", table[:12]), ("changed", transform(table[12:]))][::order])
    with pytest.raises(UserError, match="cannot be pooled") as caught:
        read_tables(kind, **tables)
    assert "raw.tsv" in str(caught.value) and "changed.tsv" in str(caught.value)


def test_pooled_tables_may_differ_in_depth_and_are_warned_of_two_log_bases(read_tables):
    table = simulate_data(24, 40, "counts")[0]
    assert not get_warnings(read_tables("abundance", a=table[:12], b=normalize_rows(table[12:], 1)))
    assert not get_warnings(read_tables("continuous", a=np.log2(table[:12]), b=np.log2(table[12:])))
    dataset = read_tables("continuous", a=np.log2(table[:12]), b=np.log(table[12:]))
    assert "ln in b (b.tsv), and log2 in a (a.tsv)" in get_warnings(dataset)["log-base"].text
