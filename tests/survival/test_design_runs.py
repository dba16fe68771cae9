"""A study with competing events, delayed entry and pooled cohorts, through the workflow."""

import numpy as np
import pandas as pd
import pytest
from studies import StudyDirectory, read_tsv, run_foldwise
from survival_designs import DESIGNS, simulate_population

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("designs")
    population = simulate_population(400, 0, **DESIGNS["all three"])
    outcome, table = population.outcome, population.table[population.is_sampled]
    statuses = np.select([outcome.events, outcome.is_competing], ["relapse", "death"], "censored")
    sheet = pd.DataFrame(
        {"status": statuses, "months": outcome.times, "sampled": outcome.entries}, table.index
    )
    data = []
    for name in ("north", "south"):
        sheet.join(table)[outcome.strata == name].to_csv(directory / f"{name}.tsv", sep="\t")
        data.append({"name": name, "table": f"{name}.tsv", "kind": "continuous"})
    keys = {"column": "status", "positive": "relapse", "competing": ["death"], "time": "months"}
    study = StudyDirectory(directory, {}).update(
        data=data,
        outcome=keys | {"entry": "sampled", "horizons": [30]},
        split={"folds": 3, "repeats": 1},
        covariates=["sampled"],
        models=["lasso"],
        panel=3,
        permutations=4,
    )
    study.run()
    return study


def test_only_the_true_features_predict(study):
    assert study.get_metric("lasso", "c_index")["lower"] > 0.6
    assert study.get_metric("covariates", "c_index")["lower"] < 0.5
    assert study.read_table("permutations").set_index("model").loc["lasso", "p"] == 0.2
    true_features = {"g0000", "g0001", "g0002"}
    signature = study.read_table("signature").query("model == 'panel3'")
    assert set(signature["feature"]) == {*true_features, "(intercept)"}
    assert 0 < signature["baseline_incidence_30"].max() < 1
    assert set(study.read_table("associations").query("fdr < 0.01")["feature"]) == true_features


def test_each_cohort_has_a_baseline_hazard(study):
    predictions = study.read_table("predictions").query("model == 'lasso'")
    is_south = predictions["sample"].isin(read_tsv(study.directory / "south.tsv").iloc[:, 0])
    north, south = predictions["incidence_30"].groupby(is_south).mean()
    assert south > north + 0.15


@pytest.mark.parametrize("page", ["report.html", "supplement.html"])
def test_the_pages_show_cumulative_incidence(study, page):
    text = (study.output_directory / page).read_text(encoding="utf-8")
    assert 'id="figure-decision-curve-1-at-30"' in text
    assert "Aalen-Johansen" in text
    assert "Kaplan-Meier" not in text


def test_the_audit_passes(study):
    assert "The audit found no leak" in run_foldwise("audit", study.output_directory, "--folds", 1)
