"""The conclusions of simulated studies. benchmarks/conclusions.py measures their error rates."""

import html
import json
from dataclasses import asdict

import numpy as np
import pytest
from conclusion_designs import DESIGNS, build_levels, draw_expression, draw_factor, draw_profiles
from in_process import assess_study
from studies import read_tsv

from foldwise.core.messages import UserError
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.results.signature_sizes import SignatureComparison, select_signature


def write_design(directory, name, has_signal, seed=0):
    simulated = DESIGNS[name](np.random.default_rng(seed), has_signal)
    return simulated.question, simulated.write(directory)


def get_conclusions(study):
    return {conclusion.id: conclusion for conclusion in assess_study(study.file).conclusions}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_null_design_does_not_support_its_conclusion(tmp_path, name):
    """A rule with an error rate of 5% fails in both studies once in 400."""

    def is_supported(seed):
        question, study = write_design(tmp_path / str(seed), name, False, seed)
        if name == "cell-lines":
            with pytest.raises(UserError, match=r"split\.group"):
                assess_study(study.file)
            study.update(split={"repeats": 1, "group": "none"})
        return get_conclusions(study)[question].is_supported

    assert not (is_supported(0) and is_supported(1))


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_a_twin_with_a_real_signal_is_supported_in_one_of_five_studies(tmp_path, name):
    studies = (write_design(tmp_path / str(seed), name, True, seed) for seed in range(5))
    assert any(get_conclusions(study)[question].is_supported for question, study in studies)


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("pooled-cohorts", "'cohort'"),
        ("drift", "'drawn'"),
        ("storage", "'storage_condition'"),
        ("two-confounders", "the combination of 'age' and 'smoking'"),
    ],
)
def test_the_first_sentence_names_the_confounder_that_explains_the_result(tmp_path, name, variable):
    first, second, *_ = assess_study(write_design(tmp_path, name, False)[1].file).conclusions
    assert f", but {variable}" in first.text.split(". ")[0]
    assert second.status == ("not_shown" if name == "storage" else "contradicted")


def test_a_confounded_result_supports_no_gain_and_no_signature(tmp_path):
    rng = np.random.default_rng(0)
    simulated = DESIGNS["storage"](rng, False)
    simulated.values[:, :3] += 5 * (simulated.columns["y"] == "case")[:, None]
    simulated.columns["age"] = rng.integers(20, 80, len(simulated.values))
    simulated.keys = {"covariates": ["age"], "panel": [3]}
    conclusions = get_conclusions(simulated.write(tmp_path))
    assert [name for name, item in conclusions.items() if item.is_supported] == ["predicts"]
    assert {"adds_to_covariates", "signature"} < conclusions.keys()


def test_an_answer_changes_no_status_unless_it_excludes_a_column(tmp_path):
    _, study = write_design(tmp_path, "storage", has_signal=False)
    study.update(acknowledge={"confounder-inseparable": "we know", "log-base": "both are log2"})
    assessment = assess_study(study.file)
    findings = {finding.code: finding for finding in assessment.study_findings}
    assert findings["confounder-inseparable"].answer == "we know"
    assert findings["answer-unused"].names == ["log-base"]
    assert not assessment.is_supported("beyond_confounders")

    study.update(acknowledge={"Storage_Condition": "it follows from the diagnosis"})
    conclusion = get_conclusions(study)["beyond_confounders"]
    assert conclusion.is_supported and "excluded 'storage_condition'" in conclusion.text


def test_the_covariates_model_fits_a_u_shaped_risk(tmp_path):
    _, study = write_design(tmp_path, "u-shaped-risk", has_signal=False)
    text = get_conclusions(study)["adds_to_covariates"].text
    covariates_auc = float(text.partition("AUC is ")[2].split()[0])
    assert covariates_auc > 0.75  # a linear model gives 0.5


def test_the_smallest_sufficient_signature_without_a_significant_loss_is_selected():
    def build_comparison(size, upper, is_sufficient):
        return SignatureComparison(size, Estimate(), Estimate(upper=upper), is_sufficient)

    comparisons = [build_comparison(1, 0.1, False), build_comparison(2, -0.01, True)]
    assert select_signature(comparisons[:1]) is None
    assert select_signature(comparisons).size == 2
    assert select_signature([*comparisons, build_comparison(5, 0.01, True)]).size == 5


def test_every_output_leads_with_the_same_conclusions(tmp_path):
    rng = np.random.default_rng(0)
    simulated = DESIGNS["noise-cohort"](rng, False)
    _, is_case = build_levels([0.5])
    # Every feature is shifted in cases, and the markers carry a signal beyond that.
    simulated.values = (
        draw_expression(rng, is_case, False) + rng.normal(0.2 * is_case, 0.2)[:, None]
    )
    simulated.values += draw_profiles(rng, draw_factor(rng, is_case, True, 4))
    answer = "<b>expected</b> in s0001"
    simulated.keys |= {"panel": [3], "acknowledge": {"cohort-worse": answer}}
    study = simulated.write(tmp_path)
    output = study.run()

    summary = json.loads((study.output_directory / "summary.json").read_text())
    conclusions = summary["conclusions"]
    assert conclusions == [asdict(item) for item in assess_study(study.file).conclusions]
    assert {item["id"]: item["status"] for item in conclusions} == {
        "predicts": "supported",
        "beyond_confounders": "supported",
        "adds_to_covariates": "supported",
        "signature": "supported",
        "transfers:new": "contradicted",
    }
    report, supplement = (
        (study.output_directory / name).read_text(encoding="utf-8").partition("</header>")[0]
        for name in ("report.html", "supplement.html")
    )
    for text in (output, html.unescape(report), html.unescape(supplement)):
        offsets = [text.index(item["text"]) for item in conclusions]
        assert offsets == sorted(offsets) and offsets[-1] < text.index("Warning:")
        assert "The authors answer:" in text
    assert html.escape(answer) in report and "s0001" not in supplement
    assert [item["code"] for item in summary["findings"] if "answer" in item] == ["cohort-worse"]

    assert 0.6 < study.get_metric("technical").estimate < study.get_metric("ridge").estimate
    panels = read_tsv(study.output_directory / "tables/panels.tsv")
    assert panels["cohort"][panels["recommended"]].tolist() == ["cv"]
