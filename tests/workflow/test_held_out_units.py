"""No analysis divides a held-out unit or a predefined fold, even if the main metric becomes NA."""

import json
import re

import numpy as np
import pytest
from follow_up import GRADES, OUTCOME, simulate_survival
from held_out_sites import (
    BLOOD_BANK,
    SINGLE_CLASS_SITES,
    compute_site_p_value,
    estimate_site_auc,
    simulate_sites,
)
from sklearn.metrics import roc_auc_score
from studies import StudyDirectory, make_settings, run_foldwise, simulate_data

from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import load_study
from foldwise.core.messages import UserError
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.data.ingest.repeats import draw_repeats

BY_SITE = {"scheme": "leave_group_out", "by": "site", "group": "none"}
PREDEFINED = {"scheme": "given", "file": "folds.tsv", "group": "none"}
RIDGE = {"ridge": {"penalty": 1}}
FOUR_SINGLE_CLASS_SITES = SINGLE_CLASS_SITES[:4]


def write_study(directory, table, sheet, split=BY_SITE, **keys):
    study = StudyDirectory.write(directory, table, sheet, split=split, models=RIDGE, **keys)
    sheet[[]].assign(repeat1=sheet["site"].factorize()[0] + 1).to_csv(
        directory / "folds.tsv", sep="\t"
    )
    return study


def plan_repeats(study):
    config = load_study(study.file)
    return draw_repeats(ingest_data(IngestConfig.from_study(config))[1], config)


def read_findings(study):
    summary = json.loads((study.output_directory / "summary.json").read_text())
    return {finding["code"]: finding["text"] for finding in summary["findings"]}


def read_pages(study):
    return [
        (study.output_directory / name).read_text(encoding="utf-8")
        for name in ("report.html", "supplement.html")
    ]


@pytest.mark.parametrize("split", [BY_SITE, PREDEFINED], ids=["leave_group_out", "given"])
@pytest.mark.parametrize(
    ("class_counts", "repeat", "stratifies_blocks"),
    [
        (BLOOD_BANK, "repeat1", True),
        ([(10, 10)] * 2, "repeat1", True),
        ([(10, 10)] * 3 + [(0, 20)] * 4, "repeat1", False),
        (SINGLE_CLASS_SITES, "extra", False),
        ([(1, 0), (0, 1)] * 10, "extra", False),
        ([(2, 0), (0, 2)] * 10 + [(1, 1)], "extra", False),
    ],
)
def test_no_repeat_divides_a_unit(tmp_path, split, class_counts, repeat, stratifies_blocks):
    table, sheet = simulate_sites(class_counts)
    study = write_study(tmp_path, table, sheet, split, permutations=3, learning_curve=[0.7, 1])
    dimensions, folds_by_repeat = plan_repeats(study)
    assert dimensions.scored[-1] == repeat
    assert dimensions.refitted == {"permute": repeat, "curve": repeat}
    assert dimensions.stratifies_blocks == stratifies_blocks
    for folds in folds_by_repeat.values():
        assert sheet.assign(fold=folds).groupby("site")["fold"].nunique().max() == 1


def test_permutations_are_rejected_if_no_fold_of_whole_units_defines_the_metric(tmp_path):
    study = write_study(tmp_path, *simulate_sites(FOUR_SINGLE_CLASS_SITES), permutations=3)
    with pytest.raises(UserError, match=r"^permutations:"):
        plan_repeats(study)


@pytest.mark.parametrize("class_counts", [BLOOD_BANK, SINGLE_CLASS_SITES])
def test_site_effects_alone_do_not_beat_chance(class_counts):
    settings = make_settings(models=RIDGE)
    aucs = [estimate_site_auc(class_counts, seed, settings) for seed in range(20)]
    assert np.mean([auc.estimate for auc in aucs]) == pytest.approx(0.5, abs=0.12)
    assert sum(auc.lower > 0.5 for auc in aucs) <= 2


def test_permutations_within_strata_detect_a_signal_and_no_site_effect():
    settings = make_settings(models=RIDGE)
    assert compute_site_p_value(BLOOD_BANK, 0, settings, effect=2) == 0.05
    assert np.median([compute_site_p_value(BLOOD_BANK, seed, settings) for seed in range(5)]) > 0.1


@pytest.mark.slow
def test_auc_is_the_mean_over_the_sites_with_both_classes(tmp_path):
    keys = {"permutations": 3, "learning_curve": [0.6, 1]}
    study = write_study(tmp_path, *simulate_sites(BLOOD_BANK), **keys)
    study.run()
    predictions = study.read_table("predictions").query("model == 'ridge' and fold < 3")
    expected = np.mean(
        [
            roc_auc_score(rows["truth"] == "case", rows["p_case"])
            for _, rows in predictions.groupby("fold")
        ]
    )
    assert study.get_metric("ridge").estimate == pytest.approx(expected, abs=1e-3)
    curve = study.read_table("tables/learning_curve").query("share == 1")
    assert curve["value"].mean() == pytest.approx(expected, abs=1e-3)
    assert study.read_table("permutations")["observed"].item() == pytest.approx(expected, abs=0.1)
    findings = read_findings(study)
    assert "site02" in findings["folds-excluded"] and "site01" not in findings["folds-excluded"]
    assert "chance" in findings and "extra-folds" not in findings
    assert all("defined in 2 of 3 folds" in page for page in read_pages(study))


@pytest.mark.slow
def test_single_class_sites_are_the_independent_observations_of_extra_folds(tmp_path):
    table, sheet = simulate_sites([(8, 0), (0, 8)] * 3, effect=8)
    sheet["mouse"] = [f"m{index // 2}" for index in range(len(sheet))]
    study = write_study(tmp_path, table, sheet, BY_SITE | {"group": "mouse"}, permutations=2)
    assert "ready to run" in run_foldwise("check", study.file)
    study.run()
    # Three case sites all outscore their control sites with probability 1/8.
    for subset, count in (("all", 48), ("per subject", 24)):
        auc = study.get_metric("ridge", subset=subset)
        assert auc.n == count and auc.estimate > 0.95 and auc.lower < 0.5
    output = run_foldwise("audit", study.output_directory, "--folds", 2)
    assert "fit-extra" in output and "The audit found no leak" in output


def write_undefined_classification(directory):
    table, sheet = simulate_sites(FOUR_SINGLE_CLASS_SITES)
    sheet["age"] = np.random.default_rng(0).integers(20, 80, len(sheet))
    keys = {
        "covariates": ["age"],
        "confounders": ["site"],
        "panel": [2],
        "learning_curve": [0.6, 1],
    }
    study = write_study(directory, table, sheet, **keys)
    (-(table.add_prefix("p") ** 2)).T.to_csv(
        directory / "second.tsv", sep="\t", index_label="feature"
    )
    assays = {"rna": {"table": "table.tsv"}, "protein": {"table": "second.tsv"}}
    return study.update(data={"samples": "samples.tsv", "kind": "continuous", "assays": assays})


def write_undefined_ordinal(directory):
    table, sheet = simulate_sites([(10, 0)] * 6)
    sheet["y"] = np.repeat(GRADES[:3] * 2, 10)
    outcome = {"column": "y", "classes": GRADES[:3], "ordered": True}
    return write_study(directory, table, sheet, outcome=outcome)


def write_holdout(directory, table, sheet, is_test, **keys):
    sheet["site"] = np.where(is_test, "test", "train")
    study = write_study(directory, table, sheet, PREDEFINED, confounders=["site"], **keys)
    sheet[[]].assign(repeat1=is_test.astype(int)).to_csv(directory / "folds.tsv", sep="\t")
    return study


def write_undefined_survival(directory):
    table, sheet = simulate_survival(60, 10)
    return write_holdout(directory, table, sheet, sheet["y"] == "alive", outcome=OUTCOME)


def write_undefined_regression(directory):
    table, sheet = simulate_data(40, 10, classes=0)
    sheet.loc[sheet.index[:10], "y"] = 50.0
    return write_holdout(directory, table, sheet, sheet["y"] == 50)


@pytest.mark.slow
@pytest.mark.parametrize(
    "write_undefined_study",
    [
        write_undefined_classification,
        write_undefined_ordinal,
        write_undefined_survival,
        write_undefined_regression,
    ],
)
def test_undefined_main_metric_is_na_and_supports_no_claim(tmp_path, write_undefined_study):
    study = write_undefined_study(tmp_path)
    assert "[metric-undefined]" in study.run()
    row = json.loads((study.output_directory / "summary.json").read_text())["results"][0]
    assert row["estimate"] is None and row["note"]
    unsupported_codes = {"chance", "extra-folds", "confounder-explains", "confounder-related"}
    assert not unsupported_codes & set(read_findings(study))
    for page in read_pages(study):
        assert "The study could not test whether" in page
        assert not re.search(r"[ >]nan[ <.,)]|The omics (adds|predicts|transfers)", page)
