"""Interrupted publishing leaves one complete set of results, never a mixture."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress
from itertools import count

import pytest
from operations.runs import (
    get_finish_times,
    hash_fresh_results,
    hash_results,
    install_startup_hook,
    run_with_snakemake,
    start_run,
)
from studies import simulate_data

from foldwise.workflow.runner import paths, publishing
from foldwise.workflow.runner.job import Job

pytestmark = pytest.mark.slow


class SimulatedKill(BaseException):
    pass


def publish_version(output_directory, version, names):
    job = Job(output_directory, output_directory / paths.format_job_directory("report", version))
    for name in names:
        job.prepare_result_path(name).write_text(f"{name} {version}")
    job.commit()
    publishing.publish_results(output_directory, [job.job_directory], version, version)


def read_versions(directory):
    """Return the version of each result at its documented path."""
    names = [name for name in hash_results(directory) if not name.startswith((paths.STAGING, "."))]
    return {name: (directory / name).read_text().split()[-1] for name in names}


@pytest.mark.parametrize("has_links", [True, False])
def test_kill_before_any_file_operation_leaves_complete_results(tmp_path, monkeypatch, has_links):
    old = dict.fromkeys(["report.html", "metrics.tsv", "folds/1/m", "tables/dropped.tsv"], "old")
    new = dict.fromkeys(["report.html", "metrics.tsv", "folds/1/m", "figures/added.svg"], "new")
    remaining_operations = -1

    def wrap_operation(operation):
        def call(*arguments, **options):
            nonlocal remaining_operations
            if remaining_operations == 0:
                raise SimulatedKill
            remaining_operations -= 1
            if operation.__name__ == "link" and not has_links:
                raise PermissionError
            return operation(*arguments, **options)

        return call

    for name in ("rename", "replace", "link", "unlink", "rmdir", "mkdir"):
        monkeypatch.setattr(os, name, wrap_operation(getattr(os, name)))
    observed_states = set()
    for operation_count in count():
        output_directory, remaining_operations = tmp_path / str(operation_count), -1
        publish_version(output_directory, "old", old)
        remaining_operations = operation_count
        with suppress(SimulatedKill):
            publish_version(output_directory, "new", new)
            break
        remaining_operations, versions = -1, read_versions(output_directory)
        assert len(set(versions.values())) <= 1
        if versions not in (old, new):
            assert "report.html" not in versions
            assert read_versions(output_directory / paths.STAGING) == new
        observed_states.add("old" if versions == old else "new" if versions == new else "staged")
        publish_version(output_directory, "new", new)
        assert read_versions(output_directory) == new
        assert not (output_directory / paths.STAGING).exists()
    assert observed_states == {"old", "staged", "new"}


EDITS = [
    {"seed": 2},
    {"seed": None},
    {"split": {"folds": 2, "repeats": 2}},
    {"split": {"folds": 3, "repeats": 1}},
    {"models": ["lda"]},
    {"models": ["knn", "lasso"]},
    {"learning_curve": [1]},
    {"learning_curve": None},
]
INVALID_EDITS = [{"sed": 2}, {"confounders": ["nowhere"]}, {"preprocess": {"transform": "arcsine"}}]
QUERY_OPTIONS = [["-n"], ["--unlock"], ["--summary"], ["--dag"]]


def edit_study(study, rng, tmp_path):
    if rng.random() < 0.25:
        study.write_data(*simulate_data(n=36, p=12, seed=rng.randrange(2)))
    else:
        study.update(**rng.choice(EDITS))


def run_invalid_study(study, rng, tmp_path):
    invalid_edit = rng.choice(INVALID_EDITS)
    study.update(**invalid_edit).run(expect_success=False)
    study.update(**dict.fromkeys(invalid_edit))


def run_with_failing_job(study, rng, tmp_path):
    job = rng.choice(["split", "evaluate", "report", "publish"])
    env = install_startup_hook(tmp_path, "import os; os.kill(os.getpid(), 9)", job)
    study.update(report={"title": str(rng.random())}).run(expect_success=False, env=env)


def run_query(study, rng, tmp_path):
    study.run("--", *rng.choice(QUERY_OPTIONS))


def kill_run(study, rng, tmp_path):
    """Kill a run after a random number of finished jobs, whatever the machine's speed."""
    edit_study(study, rng, tmp_path)
    before, job_count = get_finish_times(study.output_directory).keys(), rng.randrange(10)
    with start_run(study) as process:
        while process.poll() is None:
            # superseded job directories are being deleted
            with suppress(FileNotFoundError):
                if len(get_finish_times(study.output_directory).keys() - before) >= job_count:
                    break
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.2))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, rng.choice([signal.SIGKILL, signal.SIGINT]))
        process.wait()


def finish_run(study, rng, tmp_path):
    run_with_snakemake(study) if rng.random() < 0.3 else study.run()


@pytest.mark.parametrize(
    ("seed", "event_count"),
    [(0, 5), *((n, 12) for n in range(1, 7))],
)
def test_random_event_sequence_keeps_complete_results_and_matches_fresh_run(
    finished_study, tmp_path, seed, event_count
):
    rng, study = random.Random(seed), finished_study
    (study.output_directory / "figures/mine.svg").write_text("mine")
    current_results = hash_results(study.output_directory)
    user_files = {"figures/mine.svg": current_results["figures/mine.svg"]}
    for event in rng.choices(
        [
            edit_study,
            run_invalid_study,
            run_with_failing_job,
            run_query,
            kill_run,
            kill_run,
            finish_run,
        ],
        k=event_count,
    ):
        event(study, rng, tmp_path)
        if hash_results(study.output_directory) == current_results:
            continue
        # Only a run that reached `publish` may change the results, and only to this study's.
        assert event in (kill_run, finish_run)
        shutil.rmtree(study.directory / "fresh", ignore_errors=True)
        fresh_results = hash_fresh_results(study)
        staged_results = hash_results(study.output_directory / paths.STAGING)
        if staged_results:
            assert staged_results.items() > fresh_results.items()
            study.run()
        current_results = hash_results(study.output_directory)
        assert current_results == fresh_results | user_files
    study.run()
    shutil.rmtree(study.directory / "fresh", ignore_errors=True)
    assert hash_results(study.output_directory) == hash_fresh_results(study) | user_files
