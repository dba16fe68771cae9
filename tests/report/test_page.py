"""Test the content of the report and of its exported files."""

import html
import json
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from studies import StudyDirectory, read_tsv, simulate_data

from foldwise.config.load import load_study
from foldwise.core.findings import Finding
from foldwise.evaluation.estimate import Estimate
from foldwise.evaluation.formatting import format_estimate, format_score
from foldwise.io.join.dataset import read_dataset
from foldwise.report.outcomes.classification import figures, misclassified
from foldwise.report.page import build_results
from foldwise.report.sections import data, features, methods, overview
from foldwise.report.style import use_report_style


def read_page_text(study, pattern="<main>.*</main>"):
    part = re.search(pattern, study.page.read_text(encoding="utf-8"), re.DOTALL)[0]
    part = re.sub("<svg.*?</svg>", "", part, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", part)).split())


def build_methods_text(summary, tables):
    _, blockquote, *_ = methods.build_section(build_results(summary, tables))
    return " ".join(blockquote.paragraphs), " ".join(blockquote.references)


def build_overview(summary, tables):
    with use_report_style():
        return overview.build_overview(build_results(summary, tables))


def test_each_figure_is_embedded_and_saved_with_its_table(any_study):
    page = any_study.page.read_text(encoding="utf-8")
    files = sorted((any_study.output_directory / "figures").glob("*.svg"))
    assert len(files) == page.count("<svg") >= 8
    for figure in files:
        assert re.fullmatch(r"[a-z0-9-]{1,70}", figure.stem)
        assert f'id="figure-{figure.stem}"' in page
        assert "…" not in figure.read_text(encoding="utf-8")
        assert ElementTree.parse(figure).getroot().tag.endswith("svg")
        assert len(read_tsv(figure.with_suffix(".tsv")))


@pytest.mark.parametrize("name", ["report.html", "supplement.html"])
def test_ids_are_unique_and_every_link_is_internal(any_study, name):
    page = (any_study.output_directory / name).read_text(encoding="utf-8")
    ids = re.findall(r'<[^>]* id="([^"]*)"', page)
    assert len(ids) == len(set(ids))
    for target in {
        *re.findall(r'<[^>]*href="(?!data:)([^"]*)"', page),
        *re.findall(r"url\((#.*?)\)", page),
    }:
        assert target.startswith("#") and target[1:] in ids


def test_the_page_is_small_and_contains_no_path_or_raw_nan(any_study):
    page = any_study.page.read_text(encoding="utf-8")
    assert len(page.encode()) < 5_000_000
    assert str(any_study.output_directory.parent) not in page
    assert not re.search(r"\b(nan|inf|None)\b", read_page_text(any_study))


def test_the_same_results_give_the_same_bytes(study_run, report_writer):
    study = study_run("regression")
    rerendered = report_writer(*study.read_report_inputs())
    assert rerendered.page.read_bytes() == study.page.read_bytes()
    assert rerendered.supplement.read_bytes() == study.supplement.read_bytes()


def test_the_report_imports_no_library_that_it_does_not_use():
    code = "import sys, foldwise.workflow.jobs.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "matplotlib.figure" in loaded.split()
    assert not {"scipy", "sklearn", "anndata", "matplotlib.pyplot"} & set(loaded.split())


def test_the_jobs_of_a_fold_do_not_import_pandas():
    code = (
        "import sys; from foldwise.workflow.jobs import fit, score, permute, curve; "
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "foldwise.evaluation.refits" in loaded.split() and "pandas" not in loaded.split()


def test_the_overview_reports_the_main_result_and_the_omics_gain(study_run):
    study = study_run("two_classes")
    header_text = read_page_text(study, "<header.*</header>")
    metrics = read_tsv(study.output_directory / "metrics.tsv").query(
        "subset == 'all' and metric == 'roc_auc'"
    )
    for cohort in ("cv", "new"):
        row = metrics.set_index(["cohort", "model"]).loc[cohort, "combined"]
        assert format_estimate(Estimate(row.estimate, row.lower, row.upper)) in header_text
    comparisons = read_tsv(study.output_directory / "comparisons.tsv").set_index(
        ["cohort", "model", "versus", "metric"]
    )
    # The gain is from the better of the covariates and the baseline.
    gain = min(
        comparisons.loc["cv", "combined", reference, "roc_auc"]["difference"]
        for reference in ("covariates", "baseline")
    )
    assert f"{gain:+.3f}" in header_text
    omics_row = metrics.set_index(["cohort", "model"]).loc["cv", "ensemble"]
    assert f"AUC is {omics_row.estimate:.2f}" in read_page_text(study, '<p class="lead">.*?</p>')
    assert header_text.count("Baseline 0.50") == 2
    assert "Baseline 1.00" not in header_text and "Baseline 0.00" not in header_text
    for definition in (
        "weighted average of the tuned",
        "confidence interval:",
        "conformal prediction set",
    ):
        assert definition in header_text


def test_the_no_warnings_text_appears_only_without_warnings(study_run):
    summary, tables = study_run("regression").read_report_inputs()
    note, warning = Finding("a", "note", "A remark"), Finding("b", "warning", "A warning")

    def build_with_findings(study_findings, cohort_findings):
        cohort = replace(summary.cohorts["new"], findings=cohort_findings)
        return build_overview(
            replace(summary, study_findings=study_findings, cohorts={"new": cohort}), tables
        )

    without_warning = build_with_findings([note], [note])
    assert overview.NO_WARNINGS_TEXT in without_warning.highlights
    assert [finding.text for finding in without_warning.notes] == [
        "A remark",
        "Cohort 'new': A remark",
    ]
    for with_warning in (
        build_with_findings([warning], []),
        build_with_findings([note], [warning]),
    ):
        assert overview.NO_WARNINGS_TEXT not in with_warning.highlights
        assert [finding.code for finding in with_warning.warnings] == ["b"]


def test_the_overview_shows_each_finding_with_its_code(study_run):
    study = study_run("regression")
    header_text = read_page_text(study, "<header.*</header>")
    findings = json.loads((study.output_directory / "summary.json").read_text())["findings"]
    assert {finding["level"] for finding in findings} == {"note", "warning"}
    for finding in findings:
        text = finding["text"].replace("`", "")
        assert f"{finding['level'].capitalize()}: {text} [{finding['code']}]" in header_text


def test_with_covariates_the_checks_also_cover_the_omics_only_model(study_run):
    study = study_run("two_classes")
    p = read_tsv(study.output_directory / "permutations.tsv").set_index("model")["p"]["ensemble"]
    assert f"as well as the omics alone (p = {p:.2g})" in read_page_text(
        study, "<header.*</header>"
    )
    curve = read_tsv(study.output_directory / "tables/learning_curve.tsv").query(
        "model == 'ensemble'"
    )
    change = curve.groupby("share")["value"].mean().diff().iloc[-1]
    assert f"of the omics alone changed by {format_score(change, signed=True)}" in read_page_text(
        study
    )
    within = read_tsv(study.output_directory / "tables/confounders.tsv")["omics_within"][0]
    assert format_score(within) in read_page_text(study, "<h4>The same, for the omics.*?</table>")


def test_sections_appear_only_where_the_study_has_them(study_run):
    full, minimal = (
        set(re.findall("<h2>(.*)</h2>", study_run(name).page.read_text(encoding="utf-8")))
        for name in ("two_classes", "one_feature")
    )
    assert full - minimal == {
        "Covariates",
        "Confounders",
        "External cohorts",
        "Other sites",
        "Learning curve",
    }


def test_a_lasso_without_features_is_reported_as_not_above_chance(study_run):
    text = read_page_text(study_run("one_feature"))
    assert "is not shown to predict" in text
    assert "selected no feature" in text
    assert "Before you share" not in text


def test_the_report_warns_of_training_data_and_library_versions_in_the_model(
    study_run, report_writer
):
    summary, tables = study_run("one_feature").read_report_inputs()
    summary = replace(summary, carry_samples=["knn", "svm"], estimators={"bayes": "sklearn 1.7.0"})
    text = read_page_text(report_writer(summary, tables))
    assert "It is needed by knn and svm, and by their ensembles." in text
    assert "tied to its library's version, sklearn 1.7.0" in text


def test_figures_and_their_tables_preserve_special_characters(study_run, special_names):
    directory = study_run("two_classes").output_directory / "figures"
    svg_texts = set(ElementTree.parse(directory / "roc.svg").getroot().itertext())
    svg_texts |= set(ElementTree.parse(directory / "pca.svg").getroot().itertext())
    assert set(special_names["classes"]) <= svg_texts
    names = read_tsv(directory / "importance.tsv")["feature"].str.removeprefix("'")
    assert set(special_names["features"]) <= set(names)


@pytest.mark.parametrize("name", ["two_classes", "twelve_classes", "one_feature"])
def test_the_area_under_the_plotted_roc_curve_is_the_reported_auc(study_run, name):
    study = study_run(name)
    results = build_results(*study.read_report_inputs())
    curves = read_tsv(study.output_directory / "figures" / "roc.tsv").groupby("curve")
    assert len(curves) == (12 if name == "twelve_classes" else len(results.major_models))
    for label, curve in curves:
        key = (f"roc_auc:{label}",) if name == "twelve_classes" else ("roc_auc", label)
        area = np.trapezoid(curve["sensitivity"], curve["false_positive_rate"])
        assert area == pytest.approx(results.get_estimate(*key).estimate, abs=0.005)


def test_misclassified_samples_are_those_wrong_in_most_repeats(study_run):
    study = study_run("two_classes")
    rows = read_tsv(study.output_directory / "predictions.tsv").query("model == 'combined'")
    correct_counts = (rows["truth"] == rows["predicted"]).groupby(rows["sample"]).sum()
    table_text = read_page_text(study, "<h4>Misclassified samples.*?</table>")
    assert set(correct_counts) == {0, 1, 2}
    assert set(re.findall(r"<u>s\d{3}", table_text)) == set(
        correct_counts.index[correct_counts == 0]
    )


def test_a_sample_that_is_wrong_in_four_repeats_of_five_is_listed(study_run):
    summary, tables = study_run("one_feature").read_report_inputs()
    predicted_labels = {"four": "bbbba", "two": "bbaaa", "five": "bbbbb"}
    rows = [
        (name, summary.headline, "a", label, 0.4, 0.6)
        for name in predicted_labels
        for label in predicted_labels[name]
    ]
    columns = ["sample", "model", "truth", "predicted", "p_a", "p_b"]
    tables["predictions"] = pd.DataFrame(rows, columns=columns)
    [collapsible] = misclassified.list_misclassified_samples(
        build_results(summary, tables), ["a", "b"]
    )
    table_rows = [(row[0], row[2], row[-1].text) for row in collapsible.elements[0].rows]
    assert table_rows == [("five", "b", "5 of 5"), ("four", "b", "4 of 5")]


def test_a_cohorts_misclassified_and_ambiguous_samples_are_listed(study_run):
    study = study_run("two_classes")
    rows = read_tsv(study.output_directory / "cohorts/new/predictions.tsv")
    is_flagged = rows["doubt"] | rows["outlier"] | (rows["truth"] != rows["predicted"])
    table_text = read_page_text(study, "<h3>new</h3>.*?<h3>")
    assert is_flagged.any()
    assert set(re.findall(r"<u>s\d{3}", table_text)) == set(rows["sample"][is_flagged])


def test_a_regression_cohorts_largest_error_is_listed_first(study_run):
    study = study_run("regression")
    rows = read_tsv(study.output_directory / "cohorts/new/predictions.tsv")
    worst = rows["sample"][(rows["truth"] - rows["predicted"]).abs().idxmax()]
    table_text = read_page_text(study, "<h3>new</h3>.*?<h4>The largest errors.*?</table>")
    assert re.search(r"s\d{3}", table_text.partition("The largest errors")[2])[0] == worst


def test_the_roc_legend_gives_each_auc(study_run):
    study = study_run("two_classes")
    results = build_results(*study.read_report_inputs())
    svg = (study.output_directory / "figures/roc.svg").read_text()
    for model in results.major_models:
        assert (
            f"{model} (AUC {format_score(results.get_estimate('roc_auc', model).estimate)})" in svg
        )


def test_the_counts_of_a_confusion_matrix_keep_their_sum(study_run):
    summary, tables = study_run("one_feature").read_report_inputs()
    counts = [103.5, 16.5, 0.5, 119.5]
    tables["confusion"]["count"] = np.resize(counts, len(tables["confusion"]["count"]))
    with use_report_style():
        svg = figures.plot_confusion_matrix(
            build_results(summary, tables), summary.headline, "c", ""
        ).svg
    assert [float(text) for text in re.findall(r">([\d.]+)</text>", svg)] == counts


@pytest.mark.parametrize(
    ("group", "expected"),
    [("patient", "Each ‘patient’ has one sample."), ("none", "No groups were declared")],
)
def test_groups_of_one_sample_are_still_groups(study_run, group, expected):
    summary, tables = study_run("one_feature").read_report_inputs()
    summary.study.values["split"]["group"] = group
    assert expected in next(data.build_section(build_results(summary, tables)))


def test_the_methods_report_exclusions_and_define_parameters(study_run):
    summary, tables = study_run("two_classes").read_report_inputs()
    tuning = tables["final_tuning"]
    summary.settings["models"]["lasso"]["family"] = "svm"
    tuning["params"] = np.where(tuning["model"] == "lasso", '{"gamma": 1}', tuning["params"])
    text, _ = build_methods_text(replace(summary), tables)
    assert "We excluded 24 samples that did not meet the selection criteria" in text
    assert "effective gamma is the stated one over that number" in text
    assert "fraction of its variance that the outcome explained" in text


def test_the_methods_follow_the_settings_that_ran(study_run):
    classification_text, references = build_methods_text(
        *study_run("two_classes").read_report_inputs()
    )
    for expected in (
        "3-fold cross-validation, repeated twice",
        "TMM",
        "3 permutations",
        "pseudocount",
    ):
        assert expected in classification_text
    assert re.search(r"k 3 to \d+, \d+ values", classification_text)
    assert "Robinson" in references and "Ojala" in references

    summary, tables = study_run("regression").read_report_inputs()
    regression_text, references = build_methods_text(summary, tables)
    assert (
        "holding out each ‘centre’" in regression_text and "tuned over 5 and 10" in regression_text
    )
    assert not re.search("TMM|calibrated|permutation|AUC|Platt|Ojala", regression_text + references)
    assert " ".join(summary.preprocessing) in regression_text


@pytest.mark.parametrize(
    ("folds", "is_in_final_fit", "expected"),
    [
        ([], True, "ran in 0 of 3 folds and in the final fit"),
        ([2], True, "ran in 1 of 3 folds and in the final fit"),
        ([1, 2, 3], False, "ran in 3 of 3 folds and not in the final fit"),
    ],
)
def test_the_folds_and_the_final_fit_may_run_different_filters(
    study_run, folds, is_in_final_fit, expected
):
    summary, tables = study_run("regression").read_report_inputs()
    rows = []
    for fold in (1, 2, 3):
        rows.append((1, fold, "read", 25))
        if fold in folds:
            rows.append((1, fold, "abundance", 22))
        rows.append((1, fold, "constant", 20))
    tables["filters"] = pd.DataFrame(rows, columns=["repeat", "fold", "filter", "left"])
    remaining_counts = {"constant": 20, "abundance": 19} if is_in_final_fit else {"constant": 20}
    summary.assays["omics"]["final_features"] = remaining_counts
    assert expected in build_methods_text(summary, tables)[0]
    with use_report_style():
        elements = list(features.build_section(build_results(summary, tables)))
    children = [child for element in elements for child in getattr(element, "elements", [])]
    [chart] = [element for element in children if getattr(element, "name", "") == "filters"]
    assert "and 20 features remained" in chart.caption
    removed = {0: "5", 1: "2 to 5", 3: "2"}[len(folds)]
    assert f">{removed}</text>" in chart.svg


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        ({"threshold": 0.3}, "above a probability of 0.3"),
        ({"specificity": 0.95}, "to a specificity of 0.95"),
        ({"costs": {"case": {"control": 4}}}, "4 for classifying case as control"),
        ({"rule": "balanced"}, "assigned the class with the highest ratio"),
        ({"rule": "most_probable"}, "assigned the most probable class."),
    ],
)
def test_the_methods_name_the_decision_rule(study_run, decision, expected):
    summary, tables = study_run("one_feature").read_report_inputs()
    summary.settings["decision"] = decision
    assert expected in build_methods_text(summary, tables)[0]


def test_the_page_gives_versions_and_checksums(study_run):
    study = study_run("one_feature")
    summary = json.loads((study.output_directory / "summary.json").read_text())
    text = read_page_text(study)
    assert all(f"{name} {version}" in text for name, version in summary["versions"].items())
    assert [digest in text for _, digest in summary["checksums"]] == [True, True]


def test_the_leakage_section_reports_no_leak_only_without_a_finding(study_run, report_writer):
    study = study_run("one_feature")
    assert "none was given the block" in read_page_text(study)
    summary, tables = study.read_report_inputs()
    leak = Finding("held-out-given", "warning", "Given their own block", ["repeat 1 fold 1"])
    text = read_page_text(
        report_writer(replace(summary, study_findings=[leak]), tables), "<h2>Leakage.*"
    )
    assert "none was given the block" not in text and "'repeat 1 fold 1'" in text


def test_the_methods_paraphrase_the_study_keys_in_findings(study_run, tmp_path):
    table, sheet = simulate_data(n=40, p=10)
    sheet.loc[sheet.index[:2], "y"] = "other"
    outcome = {"column": "y", "positive": "case", "classes": ["case", "control"]}
    study = StudyDirectory.write(tmp_path, table, sheet, outcome=outcome)
    study.update(data=study.keys["data"] | {"features": {"drop": [table.columns[0]]}})
    findings = read_dataset(load_study(study.file)).findings
    summary, tables = study_run("one_feature").read_report_inputs()
    text, _ = build_methods_text(replace(summary, study_findings=findings), tables)
    assert "We excluded 2 samples of other classes" in text
    assert "We dropped 1 feature that we had listed for exclusion" in text
