"""Options that draw `comparators` and `subgroups`, and the check of their results."""

import json

import pandas as pd
from combinations.draw import has_several_assays, register_option
from studies import read_tsv


@register_option(0.35)
def add_comparators(draw, random):
    comparators = {"clinical": {"covariates": random.choose(["age"], ["age", "sex"])}}
    if draw.task != "multiclass":
        name, assay = random.choose(*draw.assays.items())
        features = pd.Index(assay.features[:3], name="feature")
        draw.side_files["weights.tsv"] = pd.DataFrame({"weight": [1, -1, 0.5]}, features)
        transforms = ["none"] + ["log2", "log2_cpm", "fraction"] * (assay.kind != "continuous")
        signature = {"weights": "weights.tsv"} | (
            {"assay": name} if has_several_assays(draw) else {}
        )
        sheets = pd.concat(cohort.sheet for cohort in draw.cohorts)
        smoking_levels = {cell for cell in sheets["smoking"] if isinstance(cell, str) and cell}
        comparators |= {
            "age": {"column": "age", "reverse": random.flip(0.2)},
            "smoking": {"column": "smoking", "levels": sorted(smoking_levels)},
            "signature": signature | random.choose_keys({"transform": transforms}, 0.6),
        }
        if "taxonomy" in assay.keys:  # the features are summed under other names
            del comparators["signature"]
    names = random.sample(comparators, random.choose(1, 2, 4))
    draw.keys["comparators"] = {name: comparators[name] for name in names}


@register_option(0.3)
def add_subgroups(draw, random):
    draw.keys["subgroups"] = random.choose({"sex": None, "age": [55]}, ["site", "age"])


def assert_comparisons_reported(draw, output_directory):
    """Assert that each comparator has its conclusions, and that subgroups partition the samples."""
    summary = json.loads((output_directory / "summary.json").read_text())
    conclusion_ids = {conclusion["id"] for conclusion in summary["conclusions"]}
    for name in draw.keys.get("comparators", {}):
        cohort_ids = {f"adds_to:{name}:{cohort}" for cohort in summary["cohorts"]}
        assert {f"adds_to:{name}", *cohort_ids} <= conclusion_ids
    if "subgroups" in draw.keys:
        keys = ["cohort", "model"]
        subgroups = read_tsv(output_directory / "tables" / "subgroups.tsv")
        totals = subgroups.groupby([*keys, "by", "metric"])["n"].sum().reset_index()
        metrics = read_tsv(output_directory / "metrics.tsv").query("subset == 'all'")
        sample_counts = metrics.groupby(keys)["n"].first()
        assert list(totals["n"]) == list(sample_counts[pd.MultiIndex.from_frame(totals[keys])])
