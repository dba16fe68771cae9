"""Snakemake run directly, the workflow as a module, and options forwarded by `foldwise run`."""

import json
import os
import re
import shutil
import sys

import pytest
from operations.runs import (
    FIT_JOBS,
    ROOT,
    find_refitted_jobs,
    get_finish_times,
    hash_results,
    install_startup_hook,
    run_snakemake,
    run_with_snakemake,
)
from studies import StudyDirectory, run_foldwise, simulate_data

pytestmark = pytest.mark.slow

MODULE_SNAKEFILE = """
module foldwise:
    snakefile: {snakefile!r}
    config: {config}
    {prefix}

use rule * from foldwise as cv_*

rule all:
    default_target: True
    input: {target}
"""


def test_switching_between_the_two_commands_refits_nothing(finished_study, expected_results):
    assert not find_refitted_jobs(finished_study, run_with_snakemake)
    run_with_snakemake(finished_study, "--config", "seed=2")
    assert json.loads((finished_study.output_directory / "summary.json").read_text())["seed"] == 2
    assert not find_refitted_jobs(finished_study.update(seed=2), StudyDirectory.run)
    assert find_refitted_jobs(finished_study.update(seed=None), StudyDirectory.run) == FIT_JOBS
    assert not find_refitted_jobs(finished_study, run_with_snakemake)
    assert hash_results(finished_study.output_directory) == expected_results


def test_a_first_dry_run_reads_no_table_and_writes_nothing(study, tmp_path):
    code = """
        def reject_access(event, arguments):
            if event == "open" and str(arguments[0]).endswith(("table.tsv", "samples.tsv")):
                raise RuntimeError("a table was opened")
            if event == "import" and arguments[0] in ("anndata", "h5py", "scipy", "sklearn"):
                raise RuntimeError(f"{arguments[0]} was imported")

        sys.addaudithook(reject_access)
    """
    output = run_with_snakemake(study, "--dry-run", env=install_startup_hook(tmp_path, code))
    assert re.search(r"rule ingest:\n\s+input: samples.tsv, table.tsv\n", output)
    assert "checkpoint split:" in output
    assert not study.output_directory.exists()


def test_dry_run_after_checkpoint_shows_inputs_of_each_fold(study):
    assert "no result has changed" in study.run("--", "--until", "split")
    output = study.run("--", "-n")
    jobs = re.findall(r"rule fit:\n\s+input: \S*/(\S+)\n\s+output: \S*fit-repeat1-(\d)", output)
    assert sorted(jobs) == [("block1.zip", "2"), ("block2.zip", "1")]


def test_with_no_config_the_checkout_plans_the_example(tmp_path):
    assert "leukaemia/expression" in run_snakemake("-n", cwd=tmp_path, snakefile=ROOT / "Snakefile")
    assert not (tmp_path / "results").exists()


def test_every_result_is_a_declared_output(original_study, expected_results, tmp_path):
    arguments = [
        "--configfile",
        original_study.file,
        "--config",
        f"out={original_study.output_directory}",
    ]
    summary = run_snakemake("--summary", *arguments, cwd=tmp_path)
    declared = {line.split("\t")[0] for line in summary.splitlines()}
    assert {str(original_study.output_directory / name) for name in expected_results} <= declared
    run_snakemake("--report", "workflow.html", *arguments, cwd=tmp_path)
    assert "metrics.tsv" in (tmp_path / "workflow.html").read_text()


def test_labels_stay_text_when_their_section_is_overridden(tmp_path):
    table, sheet = simulate_data(n=36, p=12)
    sheet["answer"] = sheet["y"].map({"case": "yes", "control": "no"})
    study = StudyDirectory.write(tmp_path / "study", table, sheet)
    study.file.write_text(study.file.read_text().replace("positive: case", "positive: yes"))
    overrides = ["outcome={column: answer}", "data={kind: continuous, id_column: sample}"]
    arguments = ["--until", "split", "--configfile", study.file, "--config", *overrides]
    run_snakemake(*arguments, cwd=tmp_path)
    [plan] = tmp_path.glob("results/.foldwise/jobs/split/*/plan.json")
    assert json.loads(plan.read_text())["study"]["outcome"] == {
        "column": "answer",
        "positive": "yes",
    }


PIPELINE_SNAKEFILE = """
module foldwise:
    snakefile: {snakefile!r}
    config: {{"study": "study.yaml"}}
    prefix: "cv"

use rule * from foldwise as cv_*

rule table:
    input: "raw.tsv"
    output: "table.tsv"
    shell: "cp {{input}} {{output}}"

rule markers:
    default_target: True
    input: "cv/results/signature.tsv"
    output: "markers.tsv"
    shell: "cp {{input}} {{output}}"
"""


def test_parent_workflow_creates_input_and_consumes_signature(study, original_study):
    parent_snakefile, markers = study.directory / "Snakefile", study.directory / "markers.tsv"
    parent_snakefile.write_text(
        PIPELINE_SNAKEFILE.format(snakefile=str(ROOT / "workflow/Snakefile"))
    )
    raw = (study.directory / "table.tsv").rename(study.directory / "raw.tsv")
    run_snakemake(cwd=study.directory, snakefile=parent_snakefile)
    assert markers.read_text() == (original_study.output_directory / "signature.tsv").read_text()
    assert "Nothing to be done" in run_snakemake(cwd=study.directory, snakefile=parent_snakefile)

    raw.write_text(raw.read_text().replace("g000", "gene"))
    run_snakemake(cwd=study.directory, snakefile=parent_snakefile)
    assert "gene" in markers.read_text()
    assert "g000" not in markers.read_text()
    assert "Nothing to be done" in run_snakemake(cwd=study.directory, snakefile=parent_snakefile)


def test_table_may_be_temporary_output_of_another_rule(study):
    parent_snakefile = study.directory / "Snakefile"
    content = PIPELINE_SNAKEFILE.format(snakefile=str(ROOT / "workflow/Snakefile"))
    parent_snakefile.write_text(content.replace('output: "table.tsv"', 'output: temp("table.tsv")'))
    (study.directory / "table.tsv").rename(study.directory / "raw.tsv")
    run_snakemake(cwd=study.directory, snakefile=parent_snakefile)
    assert not (study.directory / "table.tsv").exists()
    assert "Nothing to be done" in run_snakemake(cwd=study.directory, snakefile=parent_snakefile)
    study.update(models=["lda", "lasso"])
    run_snakemake(cwd=study.directory, snakefile=parent_snakefile)
    assert "lda" in (study.directory / "cv/results/metrics.tsv").read_text()


@pytest.mark.parametrize(
    ("config", "prefix", "target", "output_directory"),
    [
        ('{"study": "study.yaml"}', 'prefix: "cv"', "rules.cv_all.input", "cv/results"),
        ("config", "", '"results/report.html"', "results"),
    ],
)
def test_the_workflow_is_a_module_and_never_shows_a_stale_result(
    study, expected_results, config, prefix, target, output_directory
):
    parent_snakefile = study.directory / "Snakefile"
    fields = {"config": config, "prefix": prefix, "target": target}
    parent_snakefile.write_text(
        MODULE_SNAKEFILE.format(snakefile=str(ROOT / "workflow/Snakefile"), **fields)
    )
    run_with_snakemake(
        study.update(split={"folds": 2, "repeats": 2}, seed=5), snakefile=parent_snakefile
    )
    assert (study.directory / output_directory / "folds/repeat2").is_dir()
    run_with_snakemake(
        study.update(split={"folds": 2, "repeats": 1}, seed=None), snakefile=parent_snakefile
    )
    assert hash_results(study.directory / output_directory) == expected_results
    before = get_finish_times(study.directory / output_directory)
    run_with_snakemake(study, snakefile=parent_snakefile)
    assert get_finish_times(study.directory / output_directory) == before


def test_paths_may_contain_spaces_braces_and_unicode(study, expected_results, tmp_path):
    directory = study.directory.rename(tmp_path / "étude {a} 研究 #1: it's")
    output_directory = tmp_path / "résultats {b} $HOME 結果"
    assert "checkpoint split" in run_foldwise(
        "run", directory / "study.yaml", "--out", output_directory, "--", "-n"
    )
    run_foldwise("run", directory / "study.yaml", "--out", output_directory)
    assert hash_results(output_directory) == expected_results

    moved = shutil.move(output_directory, tmp_path / "mes résultats")
    (moved / "folds/repeat1/fold1/model.foldwise").unlink()
    run_snakemake(
        "--configfile", directory / "study.yaml", "--config", f"out={moved}", cwd=tmp_path
    )
    assert hash_results(moved) == expected_results
    assert "braces" in run_snakemake("--config", "out=a{b}", cwd=tmp_path, expect_success=False)


@pytest.mark.parametrize(
    ("settings", "by_name", "log_pattern"),
    [
        ("retries: 1", True, r"Provided resources: mem_mb"),
        ("cores: 1\nresources: {mem_mb: 5}", False, r"Provided cores: 1 (?s:.*)mem_mb=5\b"),
    ],
)
def test_user_profile_is_applied_and_memory_limits_jobs(
    finished_study, tmp_path, monkeypatch, settings, by_name, log_pattern
):
    profile = tmp_path / "snakemake/mine"
    profile.mkdir(parents=True)
    (profile / "config.yaml").write_text(settings)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (finished_study.output_directory / "supplement.html").unlink()
    finished_study.run("--profile", "mine" if by_name else "snakemake/mine", cwd=tmp_path)
    assert (finished_study.output_directory / "supplement.html").exists()
    assert re.search(
        log_pattern, (finished_study.output_directory / "logs/snakemake.log").read_text()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--profile", "nowhere"], "nowhere"),
        (["--profile", "cluster-generic"], "--cluster-generic-submit-cmd"),
        (["--", "--no-such-option"], "--no-such-option"),
        (["--", "--config", "seed=2"], "Edit the study file"),
    ],
)
def test_invalid_snakemake_option_is_reported_and_keeps_results(
    finished_study, expected_results, arguments, message
):
    output = finished_study.update(seed=2).run(*arguments, expect_success=False)
    assert message in output
    assert len(output.splitlines()) <= 5
    assert hash_results(finished_study.output_directory) == expected_results


def test_job_uses_python_of_active_conda_environment(study, expected_results, tmp_path):
    """`BASH_ENV` activates a mock conda environment in every job's shell."""
    python = tmp_path / "environment/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\necho "$3" >> "{tmp_path}/ran"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    (tmp_path / "activate").write_text(f'export CONDA_PREFIX="{tmp_path}/environment"')
    run_with_snakemake(study, env=os.environ | {"BASH_ENV": str(tmp_path / "activate")})
    assert set((tmp_path / "ran").read_text().split()) >= {"ingest", "publish", *FIT_JOBS}
    assert hash_results(study.output_directory) == expected_results
