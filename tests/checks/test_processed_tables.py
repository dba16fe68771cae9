"""Tables processed with the outcome. benchmarks/supervised_processing.py has the rates."""

from dataclasses import replace

import numpy as np
import pytest
from designs import collect_findings
from processed_tables import (
    HONEST_DESIGNS,
    SELECTIONS,
    TASKS,
    collect_codes,
    draw_corrected_study,
    draw_honest_study,
    draw_selected_study,
)
from scipy import stats
from studies import simulate_data

from foldwise.data.checks.processed_tables import check_supervised_processing


@pytest.mark.parametrize("selection", SELECTIONS)
def test_selection_by_the_outcome_is_reported(selection):
    study = draw_selected_study(np.random.default_rng(0), selection, 100, 3000)
    assert collect_codes(study) == ["table-prefiltered"]


def test_added_control_features_and_missing_values_hide_no_selection():
    rng = np.random.default_rng(0)
    study = draw_selected_study(rng, "t-test", 200)
    study.x[:, :10] = rng.normal(size=(len(study.x), 10))
    study.x[rng.random(study.x.shape) < 0.02] = np.nan
    assert collect_codes(study) == ["table-prefiltered"]


@pytest.mark.parametrize("design", HONEST_DESIGNS)
def test_real_effects_are_not_selection(design):
    for seed in range(8):
        assert collect_codes(draw_honest_study(np.random.default_rng(seed), design)) == []


def test_only_selection_on_the_same_samples_is_reported(tmp_path):
    table, sheet = simulate_data(120, 2000, effect=0.5, informative=200)
    p_values = stats.ttest_ind(table[:60:2], table[1:60:2]).pvalue
    table = table.iloc[:, np.argsort(p_values)[:50]]
    findings = collect_findings(tmp_path, table[:60], sheet[:60])
    assert [(finding.code, finding.level) for finding in findings] == [
        ("table-prefiltered", "warning")
    ]
    assert collect_findings(tmp_path, table[60:], sheet[60:]) == []


@pytest.mark.parametrize("method", ["linear", "combat"])
@pytest.mark.parametrize("task", TASKS)
def test_only_correction_with_the_outcome_is_reported(task, method):
    study = draw_corrected_study(np.random.default_rng(1), method, True, task)
    (finding,) = check_supervised_processing(study)
    assert (finding.code, finding.level, finding.names) == ("table-corrected", "warning", ["plate"])
    for seed in range(4):
        study = draw_corrected_study(np.random.default_rng(seed), method, False, task)
        assert collect_codes(study) == []


def test_correction_is_reported_after_the_logarithm_is_undone():
    study = draw_corrected_study(np.random.default_rng(1), "combat", True)
    assert collect_codes(replace(study, x=np.exp2(study.x), kind="intensity")) == [
        "table-corrected"
    ]


@pytest.mark.parametrize("kind", ["continuous", "counts", "intensity"])
@pytest.mark.parametrize("value", [0, 1, np.nan, "outcome"])
def test_a_table_without_noise_has_no_finding(kind, value):
    study = draw_corrected_study(np.random.default_rng(0), "none", False)
    study.x[:] = study.encoded_targets[:, :1] if value == "outcome" else value
    assert collect_codes(replace(study, kind=kind)) == []
