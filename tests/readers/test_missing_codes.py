"""The missing-value codes of public archives."""

import numpy as np
import pytest

from foldwise.io import read_table

CODES = [
    "[Not Available]",
    "[Not Applicable]",
    "[Not Evaluated]",
    "[Unknown]",
    "[Discrepancy]",
    "not collected",
    "Not provided",
    "not applicable",
    "not_applicable",
    "restricted access",
    "missing",
    "missing: control sample",
    "not reported",
    "'--",
]


@pytest.mark.parametrize("code", CODES)
def test_a_code_is_missing_in_an_outcome_and_in_a_covariate(write_inputs, read_study, code):
    labels = ["case", "control", code, "case", "control"]
    write_inputs(
        "a b c d e", labels, age=["40", code, "1", "50", "60"], drug=["x", "y", "x", code, "y"]
    )
    dataset = read_study()
    assert list(dataset.adata.obs_names) == list("abde")
    assert list(dataset.outcome) == ["case", "control", "case", "control"]
    assert list(dataset.get_column("age", "covariates")) == ["40", "", "50", "60"]
    assert list(dataset.get_column("drug", "covariates")) == ["x", "y", "", "y"]


@pytest.mark.parametrize("level", ["none", "None", "unknown", "completed", "pending", "no", "--"])
def test_a_word_that_can_be_a_level_is_one(write_inputs, read_study, level):
    write_inputs(labels=["case", level, "case", level], drug=[level, "x", "x", level])
    dataset = read_study()
    assert list(dataset.outcome) == ["case", level, "case", level]
    assert list(dataset.get_column("drug", "covariates")) == [level, "x", "x", level]


def test_a_code_is_a_class_where_the_study_names_it(write_inputs, read_study):
    write_inputs(labels="case missing case missing")
    dataset = read_study(outcome="classes: {case: [case], gone: [missing]}, positive: case")
    assert list(dataset.outcome) == ["case", "gone", "case", "gone"]


def test_a_code_among_the_values_is_a_missing_value(write_file):
    adata = read_table(
        write_file("t.tsv", "gene | S1 | S2", "g1 | 1 | [Not Available]", "g2 | 3 | 4")
    )
    np.testing.assert_array_equal(adata.X, [[1, 3], [np.nan, 4]])
