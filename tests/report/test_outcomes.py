"""Test the report on survival, ordinal outcomes, assays, signatures and operating points."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from studies import StudyDirectory, read_tsv, run_foldwise, simulate_data

from foldwise.evaluation.formatting import format_score
from foldwise.report import manual_scoring
from foldwise.report.outcomes.classification import clinical
from foldwise.report.page import build_results
from foldwise.report.sections import assays, feature_profiles, learning_curve, methods
from foldwise.report.style import use_report_style


def read_figure_texts(study, figure):
    root = ElementTree.parse(study.output_directory / "figures" / f"{figure}.svg").getroot()
    return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]


def parse_number(cell):
    return float(cell.text.replace("−", "-").replace(",", ""))


def test_the_numbers_at_risk_are_those_of_the_held_out_predictions(study_run):
    study = study_run("survival")
    rows = read_tsv(study.output_directory / "predictions.tsv").query("model == 'combined'")
    texts = read_figure_texts(study, "risk-groups")
    table = texts[texts.index("At risk") + 1 :]
    width = table.index("intermediate")
    ticks = [float(text) for text in table[3 * width : 4 * width - 1]]
    assert ticks[0] == 0 and len(ticks) >= 3
    for line in range(3):
        group, *counts = table[line * width : (line + 1) * width]
        times = rows.loc[rows["risk_group"] == group, "time"]
        assert [int(count) for count in counts] == [(times >= tick).sum() for tick in ticks]


def test_a_curves_download_has_the_horizons_and_no_participants_time(study_run):
    directory = study_run("survival").output_directory
    curves = read_tsv(directory / "tables/risk_groups.tsv").query("cohort == 'cv'")
    table = read_tsv(directory / "figures/risk-groups.tsv")
    for name in ("risk-groups", "outcome"):
        times = read_tsv(directory / f"figures/{name}.tsv")["time"]
        assert {12, 36} <= set(times) and all(time in (12, 36) or time % 5 == 0 for time in times)
    for row in table.query("time == 12").itertuples():
        curve = curves.query("model == 'combined' and risk_group == @row.risk_group and time <= 12")
        assert row.survival == pytest.approx([1, *curve["survival"]][-1])


def test_survival_figures_and_hazard_ratios_are_reported(study_run):
    study = study_run("survival")
    page = study.page.read_text(encoding="utf-8")
    calibration = "calibration-1-at-12", "calibration-2-at-36"
    for figure in ("risk-groups", *calibration, "decision-curve-2-at-36"):
        assert f'id="figure-{figure}"' in page and f'id="figure-cohort-1-new-{figure}"' in page
    ratios = read_tsv(study.output_directory / "tables/hazard_ratios.tsv")
    ensemble_ratios = ratios.query("cohort == 'cv' and model == 'ensemble'").set_index("adjusted")
    row = re.search("Hazard ratio per SD</h4>.*?(ensemble.*?)</tr>", page, re.DOTALL)[1]
    displayed = [float(value) for value in re.findall('data-value="(.*?)"', row)]
    expected = ensemble_ratios["hazard_ratio"][["no", "covariates"]].tolist()
    assert displayed == pytest.approx(
        [*expected, ensemble_ratios["proportionality_p"]["no"]], rel=1e-4
    )


@pytest.mark.parametrize(
    ("name", "order"),
    [("ordered", ["mild", "moderate", "critical"]), ("assays", ["case", "control"])],
)
def test_figures_keep_the_order_in_which_the_study_lists_its_classes(study_run, name, order):
    study = study_run(name)
    for figure in ("outcome", "pca", "confusion"):
        assert [text for text in read_figure_texts(study, figure) if text in order][
            : len(order)
        ] == order
    rows = read_tsv(study.output_directory / "predictions.tsv").query("model == 'ensemble'")
    expected = pd.crosstab(rows["truth"], rows["predicted"]).loc[order, order]
    plotted = read_tsv(study.output_directory / "figures/confusion.tsv")["count"]
    assert plotted.tolist() == expected.to_numpy().ravel().tolist()


def test_the_overview_reports_each_assays_gain(study_run):
    results = build_results(*study_run("assays").read_report_inputs())
    single_assay_text, gain_text = assays.describe_conclusions(results)
    assert (
        f"{format_score(results.get_estimate('roc_auc', 'genes').estimate)} with ‘genes’"
        in single_assay_text
    )
    assert (
        "‘genes’ to the rest helps" in gain_text and "‘noise’ to the rest is not shown" in gain_text
    )
    assert results.major_models == ["ensemble", "genes", "noise", "linear", "panel1", "panel4"]


def test_a_feature_has_no_value_in_the_samples_that_lack_its_assay(study_run):
    results = build_results(*study_run("assays").read_report_inputs())
    top_profiles = feature_profiles.collect_profiles(
        results, results.get_table("features", model="ensemble")
    )
    missing_indices = {
        (profile.assay, tuple(np.flatnonzero(np.isnan(profile.values)))) for profile in top_profiles
    }
    assert missing_indices == {("genes", ()), ("noise", tuple(range(16)))}


def test_the_methods_describe_each_assay_and_their_ensemble(study_run):
    _, blockquote, *_ = methods.build_section(
        build_results(*study_run("assays").read_report_inputs())
    )
    text = " ".join(blockquote.paragraphs)
    for expected in ("noise (10 features, 64 samples)", "also tried transform=clr", "was imputed"):
        assert expected in text


def test_manual_scoring_reproduces_the_models_probabilities(study_run):
    study = study_run("assays")
    _, scoring_table, _ = manual_scoring.build_elements(
        build_results(*study.read_report_inputs()), "panel4"
    )
    *markers, intercept, threshold = scoring_table.rows
    counts = read_tsv(study.output_directory.parent / "table.tsv").set_index("feature").T
    pseudocount = float(re.search(r"log2\(value \+ (.*?)\)", scoring_table.caption)[1])
    assert "depth (its total over all features); multiply by 1,000,000" in scoring_table.caption
    score = parse_number(intercept[1])
    for name, *numbers in markers:
        coefficient, centre, std = map(parse_number, numbers[:3])
        value = np.log2(counts[name.text] / counts.sum(axis=1) * 1e6 + pseudocount)
        score += coefficient * (value - centre) / std
    output_path = study.output_directory.parent / "by-hand.tsv"
    table_argument = f"genes={study.output_directory.parent / 'table.tsv'}"
    run_foldwise(
        "predict",
        study.output_directory / "model.foldwise",
        table_argument,
        "--model",
        "panel4",
        "--out",
        output_path,
    )
    predicted, manual_probabilities = read_tsv(output_path), 1 / (1 + np.exp(-score.to_numpy()))
    assert manual_probabilities == pytest.approx(predicted["p_case"].to_numpy(), abs=1e-3)
    assert (
        (manual_probabilities > parse_number(threshold[1])) == (predicted["predicted"] == "case")
    ).all()


def test_the_table_and_the_figure_give_the_same_operating_points(study_run):
    study = study_run("assays")
    with use_report_style():
        table, *_ = clinical.build_elements(build_results(*study.read_report_inputs()))
    displayed = {row[0]: [cell.value for cell in row[1:]] for row in table.rows}
    # The study's decision rule is 90% specificity, so the two rows must be equal.
    assert displayed.pop("The study's rule") == pytest.approx(displayed["90% specificity"])
    plotted = read_tsv(study.output_directory / "figures/thresholds.tsv")
    assert len(plotted) == len(displayed) == 6 and "PPV at 2%" in table.header
    for row in plotted.itertuples():
        expected = [row.threshold, row.sensitivity, row.specificity]
        assert displayed[f"{row.target:.0%} {row.aim}"][:3] == pytest.approx(expected, abs=1e-5)


def test_a_model_that_some_fold_could_not_fit_has_no_point_on_the_learning_curve(study_run):
    summary, tables = study_run("regression").read_report_inputs()
    rows = pd.DataFrame(tables["learning_curve"])
    is_missing = (rows["model"] == "lasso") | (
        (rows["model"] == "knn") & (rows["share"] < 1) & (rows["fold"] == 1)
    )
    tables["learning_curve"] = rows.assign(value=rows["value"].mask(is_missing))
    with use_report_style():
        _, chart = learning_curve.build_section(build_results(summary, tables))
    point_counts = chart.table.groupby("model")["rmse"].count()
    assert point_counts.to_dict() == {"ensemble": 2, "linear": 2, "knn": 1, "lasso": 0}


def test_an_infinite_likelihood_ratio_is_not_formatted_as_missing():
    assert (format_score(np.inf), format_score(np.nan)) == ("∞", "NA")


def test_a_learner_named_like_a_signature_is_not_reported_as_one(tmp_path):
    models = {"panel3": {"family": "lda"}}
    study = StudyDirectory.write(tmp_path, *simulate_data(n=40, p=30), models=models, panel=[2])
    study.run()
    assert set(study.read_table("signature")["model"]) == {"panel2"}
    stability = study.read_table("tables/stability").set_index("model")["of"]
    assert stability.to_dict() == {"panel3": "top 20", "panel2": "selected"}
    assert set(study.read_table("figures/roc")["curve"]) == {"panel3"}
    page = (study.output_directory / "report.html").read_text(encoding="utf-8")
    assert "signature of 2 markers" in page and "signature of 3 markers" not in page
