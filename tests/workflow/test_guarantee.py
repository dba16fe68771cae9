"""No information about a test sample reaches its model.

Each check must also detect a leak that is injected into a copy of the package, which the real
workflow then runs.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import StudyDirectory, run_foldwise, simulate_data

from foldwise.core.archive import read_archive
from foldwise.workflow.runner.paths import get_bundle_directory

LEAKS = {
    "jobs get every block": (
        "workflow/runner/paths.py",
        "    bundles = {",
        "    test_block = None\n    bundles = {",
    ),
    "ingest scales on all samples": (
        "data/ingest/build_samples.py",
        "    outcome = build_outcome(",
        "    dataset.adata.X /= 1 + dataset.adata.X.std(axis=0)\n    outcome = build_outcome(",
    ),
    "ingest selects on all samples": (
        "data/ingest/build_samples.py",
        "    outcome = build_outcome(",
        "    adata = dataset.adata\n"
        "    effects = abs(np.where(dataset.outcome == 'case', 1, -1) @ adata.X)\n"
        "    adata.X[:, effects < np.sort(effects)[-20]] = 0\n"
        "    outcome = build_outcome(",
    ),
    "inner folds are scaled with their held-out samples": (
        "tuning/inner_cv.py",
        "            pipeline = FittedPipeline(",
        "            if len(test_indices):\n"
        "                from foldwise.preprocessing.scaling import Scaler\n"
        "                fields = state.input_indices, state.transformers, state.output_indices\n"
        "                x_all = FittedPipeline(name, *fields).transform(values.copy())\n"
        "                state.add_transformer(Scaler(x_all.mean(axis=0), x_all.std(axis=0)))\n"
        "            pipeline = FittedPipeline(",
    ),
    "features are selected once per outer fold": (
        "tuning/inner_cv.py",
        "            state = fit_pipeline(",
        "            effects = abs((outcome.values - outcome.values.mean()) @ values)\n"
        "            from foldwise.preprocessing.filters import AllowlistFilter\n"
        "            selector = AllowlistFilter(effects >= np.sort(effects)[-20])\n"
        "            transformers = (selector, *transformers)\n"
        "            state = fit_pipeline(",
    ),
}


def inject_leak(directory, leak):
    """Return an environment that runs a copy of foldwise with `leak`, or None if `leak` is None."""
    if leak is None:
        return None
    for subdirectory in ("src", "workflow", "scripts", "envs"):
        shutil.copytree(get_bundle_directory() / subdirectory, directory / "leaky" / subdirectory)
    name, old, new = LEAKS[leak]
    path = directory / "leaky" / "src" / "foldwise" / name
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))
    return os.environ | {"PYTHONPATH": str(directory / "leaky" / "src")}


def write_study_with_fixed_folds(directory, kind, **options):
    table, sheet = simulate_data(48, 60, kind)
    rng = np.random.default_rng(0)
    sheet = sheet.assign(
        pair=np.arange(48) // 2, age=rng.integers(20, 80, 48), site=rng.choice(["a", "b"], 48)
    )
    folds = pd.Series(np.arange(48) // 24 + 1, table.index, name="repeat1")
    split = {"scheme": "given", "file": "folds.tsv", "group": "pair", "stratify": ["y", "age"]}
    study = StudyDirectory.write(directory, table, sheet, kind, split=split, **options)
    folds.to_csv(directory / "folds.tsv", sep="\t")
    return study, table, sheet, (folds == 1).to_numpy()


@pytest.mark.parametrize("leak", [None, "jobs get every block"])
def test_no_fit_job_receives_its_test_samples(tmp_path, leak):
    scheme = {"folds": 3, "repeats": 1} if leak else {"scheme": "loo"}
    study = StudyDirectory.write(tmp_path, *simulate_data(18, 10), split=scheme, models=["lda"])
    study.run(env=inject_leak(tmp_path, leak))
    # Use Snakemake's log of each job's inputs, independent of foldwise's manifests.
    log = (study.output_directory / "logs" / "snakemake.log").read_text().splitlines()
    inputs = {
        Path(log[index + 2].split()[1]).parent.name: log[index + 1].split(": ")[1].split(", ")
        for index, line in enumerate(log)
        if line.endswith("rule fit:")
    }
    folds, overlaps = study.read_table("folds").set_index("sample")["repeat1"], []
    for fold, test_folds in folds.groupby(folds):
        files = inputs[f"fit-repeat1-{fold}"]
        input_ids = {
            name
            for path in files
            for name in read_archive(study.output_directory / path)[0].design.ids
        }
        assert input_ids >= set(folds.index) - set(test_folds.index)
        overlaps.append(bool(input_ids & set(test_folds.index)))
    assert overlaps == [bool(leak)] * folds.max()


@pytest.mark.parametrize(
    ("kind", "batch", "leak"),
    [
        ("counts", "site", None),
        ("abundance", None, None),
        ("intensity", None, None),
        ("continuous", None, "ingest scales on all samples"),
    ],
)
def test_replacing_held_out_samples_leaves_their_model_byte_identical(tmp_path, kind, batch, leak):
    options = {"models": None, "select": {"k": [10, 40]}, "covariates": ["age", "site"]}
    study, table, sheet, is_test = write_study_with_fixed_folds(
        tmp_path, kind, batch=batch, **options
    )
    env, models = inject_leak(tmp_path, leak), []
    for _ in range(2):
        study.run(env=env)
        models.append(
            [
                (study.output_directory / f"folds/repeat1/fold{k}/model.foldwise").read_bytes()
                for k in (1, 2)
            ]
        )
        table.loc[is_test, table.columns[-60:]] = (
            3 * simulate_data(24, 60, kind, seed=1)[0].to_numpy()
        )
        table.insert(0, f"a_new_feature{len(models)}", np.where(is_test, 500, 0))
        sheet.loc[is_test, "y"] = np.roll(sheet.loc[is_test, "y"], 1)
        sheet.loc[is_test, ["age", "site"]] = 99, "only here"
        study.write_data(table, sheet)
    assert (models[0][0] == models[1][0]) == (leak is None)
    assert models[0][1] != models[1][1]


@pytest.mark.parametrize(
    ("leak", "outer_is_chance", "inner_is_chance"),
    [
        (None, True, True),
        ("ingest selects on all samples", False, False),
        ("features are selected once per outer fold", True, False),
    ],
)
@pytest.mark.slow
def test_on_noise_both_loops_score_at_chance(tmp_path, leak, outer_is_chance, inner_is_chance):
    options = {"select": {"k": [10, 20]}, "metric": "roc_auc", "models": ["knn", "lda", "svm"]}
    study = StudyDirectory.write(tmp_path, *simulate_data(160, 1500, effect=0), **options)
    study.run(env=inject_leak(tmp_path, leak))
    outer = study.read_table("metrics").query(
        "metric == 'roc_auc' & model not in ('baseline', 'technical')"
    )["estimate"]
    inner = study.read_table("tuning").groupby("model")["score"].mean()
    for scores, is_chance in ((outer, outer_is_chance), (inner, inner_is_chance)):
        assert (abs(scores - 0.5) < 0.12).all() if is_chance else (scores > 0.7).all()


@pytest.mark.parametrize(
    ("leak", "expected_text"),
    [
        (None, "no leak"),
        ("jobs get every block", "FAIL  Held-out samples"),
        ("ingest scales on all samples", "DIFFERENT"),
    ],
)
@pytest.mark.slow
def test_audit_passes_without_leak_and_fails_with_leak(tmp_path, leak, expected_text):
    kind = "continuous" if leak else "counts"
    study, *_ = write_study_with_fixed_folds(
        tmp_path, kind, covariates=["age", "site"], models=["lda"]
    )
    env = inject_leak(tmp_path, leak)
    study.run(env=env)
    assert expected_text in run_foldwise(
        "audit", study.output_directory, expect_success=leak is None, env=env
    )


@pytest.mark.slow
def test_audit_detects_leak_within_inner_cv(tmp_path):
    study, *_ = write_study_with_fixed_folds(tmp_path, "continuous", models=["lda"])
    env = inject_leak(tmp_path, "inner folds are scaled with their held-out samples")
    study.run(env=env)
    output = run_foldwise(
        "audit", study.output_directory, "--folds", 1, expect_success=False, env=env
    )
    assert "its model is the same, byte for byte" in output
    assert "FAIL  fit-repeat1-1: in inner fold 1, held-out samples changed the scores" in output


def test_the_example_runs_and_passes_the_audit(tmp_path):
    output = run_foldwise("run", cwd=tmp_path)
    assert "Report: results/report.html" in output
    assert "rule" not in output
    summary = json.loads((tmp_path / "results" / "summary.json").read_text())
    assert (summary["repeats"], summary["folds"], summary["headline"]) == (5, 5, "ensemble")
    assert summary["results"][0]["lower"] > 0.7
    assert (
        run_foldwise(
            "audit", "results", cwd=tmp_path, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}
        ).count("the same, byte for byte")
        == 3
    )
    assert "not a results directory" in run_foldwise("audit", tmp_path, expect_success=False)
