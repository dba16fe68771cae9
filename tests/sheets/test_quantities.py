"""Cells as numbers, numbers with a unit and dates; and codes for a missing value."""

import numpy as np
import pytest

from foldwise.core.messages import UserError
from foldwise.io.sheets.missing_codes import find_missing_codes
from foldwise.io.sheets.quantities import parse_quantity, read_quantity

MAY_24, JUNE_1 = (np.datetime64(day).astype(int) for day in ("2021-05-24", "2021-06-01"))


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        (["058Y", "61y", "NA"], [58, 61, np.nan], "y"),
        (["2 years", "3 years", "6 months"], [2, 3, 0.5], "years"),
        (["24,5 kg/m2", "31 kg/m2"], [24.5, 31], "kg/m2"),
        (["12%", "7.5 %"], [12, 7.5], "%"),
        (["1 350", "2'814", "−3"], [1350, 2814, -3], ""),
        (["1,234.5", "2,814"], [1234.5, 2814], ""),
        (["1.234,5", "2.814"], [1234.5, 2814], ""),
        (["1e-3", ".5"], [0.001, 0.5], ""),
    ],
)
def test_numbers_are_read_with_their_unit(cells, expected, unit):
    quantity = read_quantity(cells)
    np.testing.assert_allclose(quantity.values, expected)
    assert (quantity.type, quantity.unit) == ("numeric", unit)


@pytest.mark.parametrize(
    "cells",
    [
        ["2021-05-24", "2021-06-01T08:30:00Z"],
        ["24/05/2021", "1/6/2021"],
        ["5/24/21", "6/1/21 2:05 PM"],
        ["24.05.2021", "01.06.2021"],
        ["24MAY2021", "01JUN2021"],
        ["24-May-21", "June 1, 2021"],
        ["20210524", "20210601"],
    ],
)
def test_dates_are_read_as_days(cells):
    quantity = read_quantity(cells)
    assert (quantity.type, quantity.values.tolist()) == ("date", [MAY_24, JUNE_1])


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "3b"],
        ["1st", "2nd"],
        ["T1", "T2"],
        ["5 mg", "1 g"],
        ["1:DEAD"],
        [""],
        ["<5", "7"],
    ],
)
def test_other_text_is_no_quantity(cells):
    assert read_quantity(cells) is None


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["527", "2.814"], "data.decimal"),
        (["1,350"], "data.decimal"),
        (["01/06/2021"], "date_order"),
        (["24/05/55", "24/05/75"], "century"),
    ],
)
def test_ambiguous_cells_are_not_guessed(cells, message):
    assert read_quantity(cells) is None
    with pytest.raises(UserError, match=message):
        parse_quantity(cells)


def simulate_columns(rng, count):
    return {
        "bmi": rng.normal(26, 4, count).round(1),
        "age": rng.normal(65, 12, count).round(),
        "binary": rng.integers(0, 2, count),
        "score": rng.integers(0, 11, count),
        "pack_years": (rng.exponential(25, count) * (rng.random(count) < 0.5)).round(),
        "crp": rng.lognormal(2, 1, count).round(),
        "change": rng.normal(0, 5, count).round(),
    }


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *[("bmi", code) for code in (-9, -1, 0, 99, 999.9)],
        *[("binary", code) for code in (-9, 9, 99)],
        ("pack_years", -8),
        ("age", 999),
        ("crp", 9999),
        ("change", -99),
    ],
)
def test_a_code_among_measurements_is_detected(name, code):
    values = simulate_columns(np.random.default_rng(0), 80)[name].astype(float)
    values[:4] = code
    assert find_missing_codes(values) == [code]


def test_measurements_are_rarely_taken_for_codes():
    rng = np.random.default_rng(1)
    columns = [x for count in [30, 100] * 100 for x in simulate_columns(rng, count).values()]
    assert np.mean([bool(find_missing_codes(x.astype(float))) for x in columns]) < 0.003
