"""Draws of `feature_sets`, and the checks of their table and of explanations."""

import numpy as np
import pandas as pd
from combinations import study_options, untidy_options  # noqa: F401  (their options come first)
from combinations.draw import register_option
from explained_scores import compute_explained_scores
from studies import read_tsv


@register_option(0.4)
def add_feature_sets(draw, random):
    assay = random.choose(*draw.assays.values())
    if assay.keys.get("rank"):
        draw.keys["feature_sets"] = "kingdom"
        return
    members = [random.sample(assay.features, random.choose(2, 5, 50)) for _ in range(6)]
    rows = [dict(enumerate(["NA", *features])) for features in members]
    names = pd.Index([f"set {index}" for index in range(len(rows))], name="# name")
    draw.side_files["sets.gmt"] = pd.DataFrame(rows, names).fillna("")
    draw.keys["feature_sets"] = "sets.gmt"


def assert_valid_feature_sets(draw, output_directory):
    path = output_directory / "tables" / "feature_sets.tsv"
    assert path.exists() == ("feature_sets" in draw.keys)
    if path.exists():
        rows = read_tsv(path)
        assert ((rows["p"] > 0) & (rows["p"] <= rows["fdr"] + 1e-12) & (rows["fdr"] <= 1)).all()


def assert_explains_predictions(explanation_path, prediction_path):
    contributions = read_tsv(explanation_path)
    expected = compute_explained_scores(
        read_tsv(prediction_path), contributions.get("(class)"), contributions.get("(versus)")
    )
    sums = contributions.loc[:, "(base)":].sum(axis=1, skipna=False)
    is_compared = ~np.isinf(expected)  # a probability can underflow to 0
    np.testing.assert_allclose(sums[is_compared], expected[is_compared], rtol=1e-9, atol=1e-4)
