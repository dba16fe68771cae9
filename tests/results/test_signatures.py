"""A signature is self-contained, and signature.tsv suffices for manual scoring."""

import numpy as np
import pandas as pd
import pytest
from studies import StudyDirectory, read_tsv, run_foldwise, simulate_data

from foldwise import UserError, load_model

TRAIN_SIZE = 70
# The tables have missing values on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:Found .* NA cells", "ignore:Coverage is too low")


def score_manually(signature, table):
    """Apply the formulas of docs/signatures.md to `table`."""
    scores = {}
    for label, rows in signature.groupby("class", dropna=False):
        score = 0
        for row in rows.itertuples():
            if row.feature == "(intercept)":
                score += row.coefficient
                continue
            value = table[row.feature]
            if row.zero_is_missing:
                value = value.where(value > 0)
            if row.normalize == "depth":
                value = value / table.sum(axis=1) * row.total
            value = value.fillna(row.fill)
            if row.transform == "log2":
                value = np.log2(value + row.pseudocount)
            score += row.coefficient * (value - row.centre) / row.spread
        scores[label] = score
    return pd.DataFrame(scores)


def run_signature_study(directory, kind, classes=2, **keys):
    table, sheet = simulate_data(TRAIN_SIZE + 30, 40, kind, classes=classes)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.05)
    study = StudyDirectory.write(
        directory,
        table[:TRAIN_SIZE],
        sheet[:TRAIN_SIZE],
        kind,
        models="lasso",
        panel=[2, 5],
        **keys,
    )
    names = pd.Series("Gene " + table.columns.str[2:], table.columns, name="symbol")
    names.rename_axis("feature").to_csv(directory / "names.tsv", sep="\t")
    study.update(data=study.keys["data"] | {"annotation": "names.tsv"})
    output = study.run()
    return study, table[TRAIN_SIZE:], output


@pytest.fixture(scope="module")
def count_study(tmp_path_factory):
    keys = {"decision": {"specificity": 0.9}, "prevalence": 0.02}
    study, new_table, output = run_signature_study(
        tmp_path_factory.mktemp("counts"), "counts", **keys
    )
    signature_path = study.directory / "panel.foldwise"
    run_foldwise(
        "export",
        study.output_directory / "model.foldwise",
        "--model",
        "panel5",
        "--out",
        signature_path,
    )
    return study, new_table, output, signature_path


def test_manual_scores_of_counts_equal_predict(count_study):
    study, new_table, _, signature_path = count_study
    new_table.T.to_csv(study.directory / "new.tsv", sep="\t", na_rep="NA")
    run_foldwise(
        "predict",
        signature_path,
        study.directory / "new.tsv",
        "--out",
        study.directory / "scored.tsv",
    )
    signature = study.read_table("signature").query("model == 'panel5'")
    predictions = read_tsv(study.directory / "scored.tsv")
    p = 1 / (1 + np.exp(-score_manually(signature, new_table)["case"]))
    assert len(signature) == 6 and new_table[signature["feature"][:-1]].isna().any(axis=None)
    np.testing.assert_allclose(predictions["p_case"], p, atol=1e-6, rtol=0)
    expected_labels = np.where(p > signature["threshold"].iloc[0], "case", "control")
    assert predictions["predicted"].tolist() == expected_labels.tolist()
    from_full_model = load_model(study.output_directory / "model.foldwise").predict(
        new_table, "panel5"
    )
    np.testing.assert_allclose(from_full_model["p_case"], p, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("kind", "classes"), [("intensity", 3), ("continuous", 0)])
def test_manual_scores_equal_predict_for_other_kinds_tasks_and_the_lasso(tmp_path, kind, classes):
    study, new_table, _ = run_signature_study(tmp_path, kind, classes)
    model = load_model(study.output_directory / "model.foldwise")
    for name, signature in study.read_table("signature").groupby("model"):
        scores, predictions = score_manually(signature, new_table), model.predict(new_table, name)
        tolerance = 1e-4 if name == "lasso" else 1e-6  # the lasso uses float32
        if classes:
            p = np.exp(scores).div(np.exp(scores).sum(axis=1), axis=0)
            np.testing.assert_allclose(predictions.filter(like="p_"), p, atol=tolerance)
        else:
            np.testing.assert_allclose(predictions["predicted"], scores.iloc[:, 0], rtol=tolerance)


@pytest.mark.parametrize("depth", ["row", "sheet", "rest"])
def test_an_exported_signature_needs_only_marker_labels_and_depth(count_study, depth):
    study, new_table, _, signature_path = count_study
    markers = study.read_table("signature").query("model == 'panel5'")[:-1]
    assert sorted(load_model(signature_path).features) == sorted(markers["feature"])
    table, arguments = new_table[markers["feature"]].set_axis(markers["label"], axis=1), []
    if depth == "sheet":
        new_table.sum(axis=1).rename("Depth").to_csv(study.directory / "depths.csv")
        arguments = ["--samples", study.directory / "depths.csv"]
    elif depth == "row":
        table = table.assign(depth=new_table.sum(axis=1))
    else:
        table = table.assign(rest=new_table.sum(axis=1) - table.sum(axis=1))
    input_path = study.directory / f"{depth}.tsv"
    output_path = study.directory / f"{depth}.scored.tsv"
    table.T.to_csv(input_path, sep="\t", na_rep="NA")
    assert "absent" not in run_foldwise(
        "predict", signature_path, input_path, *arguments, "--out", output_path
    )
    expected = load_model(signature_path).predict(new_table)["p_case"]
    np.testing.assert_allclose(read_tsv(output_path)["p_case"], expected, atol=1e-6)


def test_markers_with_missing_or_invalid_depth_are_rejected(count_study):
    _, new_table, _, signature_path = count_study
    model = load_model(signature_path)
    markers = new_table[model.features]
    for table, message in (
        (markers, "not the samples' depth"),
        (markers.assign(depth=1), "less than the markers' sum"),
        (markers.assign(actin=5), "markers make up 9"),
        (
            markers.div(new_table.sum(axis=1), axis=0).assign(depth=new_table.sum(axis=1)),
            "markers make up 0.00",
        ),
    ):
        with pytest.raises(UserError, match=message):
            model.predict(table)


def test_results_compare_signature_sizes_and_report_selection_frequencies(
    count_study,
):
    study, *_ = count_study
    comparisons = study.read_table("tables/panels").set_index("size")
    difference = study.get_metric("panel2").estimate - study.get_metric("lasso").estimate
    assert comparisons.loc[2, "difference"] == pytest.approx(difference)
    frequencies = (
        study.read_table("features").query("model == 'panel5'").set_index("feature")["selected"]
    )
    assert frequencies.sum() == pytest.approx(5, abs=1e-4)
    markers = study.read_table("signature").query("model == 'panel5'")[:-1].set_index("feature")
    assert markers["selected"].tolist() == frequencies.reindex(markers.index, fill_value=0).tolist()


def test_the_operating_point_at_the_configured_target_equals_the_main_result(count_study):
    study, _, output, _ = count_study
    points = study.read_table("tables/operating_points").set_index(["model", "aim", "target"])
    row = points.loc["lasso", "specificity", 0.9]
    for metric in ("sensitivity", "specificity", "npv", "ppv_at_prevalence"):
        assert row[metric] == pytest.approx(study.get_metric("lasso", metric).estimate)
    true_positives = 0.02 * row["sensitivity"]
    assert row["ppv_at_prevalence"] == pytest.approx(
        true_positives / (true_positives + 0.98 * (1 - row["specificity"]))
    )
    threshold = study.read_table("signature").query("model == 'lasso'")["threshold"].iloc[0]
    assert row["threshold"] == pytest.approx(threshold)
    assert "sensitivity" in output and f"{row['specificity']:.3f}" in output
