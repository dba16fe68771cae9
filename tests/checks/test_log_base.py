"""Another log base scales the spread of the values; another background only shifts them."""

import numpy as np
import pytest

from foldwise.core.scale_profile import check_log_base, compute_scale_profile

COLUMNS = np.arange(300)


def collect_codes(reference, x):
    findings = check_log_base(reference, x, COLUMNS, COLUMNS >= 0, "continuous", ("a", "b"))
    return [finding.code for finding in findings]


@pytest.mark.parametrize("sample_count", [1, 40])
@pytest.mark.parametrize("factor", [np.log(2), 1 / np.log(2), np.log10(np.e)])
def test_a_shift_to_the_level_of_another_base_is_not_reported(factor, sample_count):
    rng = np.random.default_rng(0)
    x = rng.normal(rng.normal(10, 1, 300), 0.5, (80, 300))
    reference, new = compute_scale_profile(x[40:], COLUMNS, "continuous"), x[:sample_count]
    assert collect_codes(reference, new * factor) == ["log-base"]
    assert collect_codes(reference, new + (factor - 1) * reference["level"][1]) == []
    del reference["spread"]  # as in a model of format 2
    assert collect_codes(reference, new * factor) == ["log-base"]
