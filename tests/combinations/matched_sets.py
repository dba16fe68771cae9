"""Matched sets in drawn studies, and the checks of their results."""

import json

from studies import read_tsv


def add_matched_sets(draw, random):
    """Match some two-class studies. It follows the untidy options, so sets may lack a class.

    A set lies within one site, ward and predefined fold, and may join several families.
    """
    if not (random.flip(0.4) and len(draw.classes) == 2):
        return
    samples_per_class = random.choose(1, 1, 3)
    for cohort in draw.cohorts:
        if cohort.role != "training" and random.flip(0.3):
            continue
        sheet = cohort.sheet
        sample_ids = sheet["donor"] if "donor" in sheet else sheet.index.to_series()
        units = sheet.reindex(columns=["site", "ward"]).set_axis(sample_ids)
        if "folds.tsv" in draw.side_files:
            units = units.join(draw.side_files["folds.tsv"])
        units = (
            units.astype(object).fillna("").astype(str).agg("-".join, axis=1).set_axis(sheet.index)
        )
        labels = sheet.reindex(columns=["y"])["y"].astype(object).fillna("")
        ranks = sample_ids.groupby([units, labels]).rank(method="dense").astype(int)
        sheet["matched_set"] = (
            cohort.name + units + "-" + ((ranks - 1) // samples_per_class).astype(str)
        )
    draw.split["matched"] = "matched_set"
    draw.options.append("add_matched_sets")


def assert_matched_results(draw, output_directory):
    """Assert that no fold divides a set, and that the matched concordance leads the results."""
    summary = json.loads((output_directory / "summary.json").read_text())
    assert (summary["shown_metrics"][0] == "matched_concordance") == ("matched" in draw.split)
    if "matched" not in draw.split:
        return
    sheet = draw.training_sheet
    set_ids = sheet.groupby("donor" if "donor" in sheet else sheet.index)["matched_set"].first()
    folds = read_tsv(output_directory / "folds.tsv").set_index("sample").filter(regex="^repeat")
    assert (folds.groupby(set_ids).nunique() <= 1).all(axis=None)
    assert "matched concordance" in summary["conclusions"][0]["text"]
