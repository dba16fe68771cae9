"""Runs on the single-node cluster started by .ci/start-slurm."""

import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml
from operations.runs import (
    FIT_JOBS,
    ROOT,
    JobBarrier,
    hash_results,
    start_run,
    wait_for_exit,
    wait_until,
)
from studies import StudyDirectory

pytestmark = pytest.mark.slurm
# The test cluster keeps finished jobs for 300 s, so quick polls miss none.
SLURM_ARGUMENTS = ["--profile", "slurm", "--", "--slurm-init-seconds-before-status-checks", "2"]
SUBMITTED_JOBS = {*FIT_JOBS, "ingest", "split", "describe", "biomarkers", "evaluate"}


def get_job_info(job_id):
    output = subprocess.check_output(["scontrol", "show", "job", str(job_id)], text=True)
    return dict(field.split("=", 1) for field in output.split() if "=" in field)


def test_slurm_gives_the_local_results_and_retries_a_cancelled_job(
    study, expected_results, tmp_path
):
    barrier = JobBarrier(tmp_path)
    user_options = ["--default-resources", "slurm_partition=other", "slurm_account=lab"]
    with start_run(study, *SLURM_ARGUMENTS, *user_options, env=barrier.env) as process:
        first = get_job_info(barrier.wait_for_job())
        subprocess.run(["scancel", first["JobId"]], check=True)
        second = get_job_info(barrier.wait_for_job(2))
        barrier.release()
        wait_for_exit(process, 0)
    assert hash_results(study.output_directory) == expected_results
    assert (first["Partition"], first["Account"]) == ("other", "lab")
    megabytes = [int(job["MinMemoryNode"].removesuffix("M")) for job in (first, second)]
    assert megabytes[1] == 2 * megabytes[0]
    assert second["TimeLimit"] > first["TimeLimit"]
    log = (study.output_directory / "logs/snakemake.log").read_text()
    assert log.count("has been submitted with SLURM jobid") == len(SUBMITTED_JOBS) + 1
    assert "\nrule ingest:" in log
    assert "localrule score" in log


def test_ctrl_c_cancels_cluster_jobs(study, tmp_path):
    barrier = JobBarrier(tmp_path)
    with start_run(study, *SLURM_ARGUMENTS, env=barrier.env) as process:
        job_id = barrier.wait_for_job()
        wait_until(
            lambda: (
                f"SLURM jobid {job_id} "
                in (study.output_directory / "logs/snakemake.log").read_text()
            )
        )
        os.killpg(process.pid, signal.SIGINT)
        wait_for_exit(process, 130)
    wait_until(lambda: get_job_info(job_id)["JobState"] not in ("RUNNING", "COMPLETING"))
    assert get_job_info(job_id)["JobState"] == "CANCELLED"


def test_invalid_partition_reports_slurm_message(study):
    arguments = [*SLURM_ARGUMENTS, "--default-resources", "slurm_partition=nowhere"]
    assert "invalid partition specified: nowhere" in study.run(*arguments, expect_success=False)


def test_cluster_generic_gives_the_local_results_through_sbatch(study, expected_results):
    submit = "sbatch --parsable --output /dev/null --mem {resources.mem_mb} -t {resources.runtime}"
    study.run("--profile", "cluster-generic", "--", "--cluster-generic-submit-cmd", submit)
    assert hash_results(study.output_directory) == expected_results
    log = (study.output_directory / "logs/snakemake.log").read_text()
    assert log.count("with external jobid") == len(SUBMITTED_JOBS)


def record_peak_memory(peaks, names):
    """Record in `peaks` the peak resident memory, in MiB, of every process of every SLURM job."""
    for step in psutil.process_iter(["name"]):
        if step.info["name"] != "slurmstepd":
            continue
        # Processes may exit at any time, and then report no memory.
        with suppress(psutil.Error, OSError, TypeError, AttributeError):
            job = re.search(r"\[(\d+)\.", " ".join(step.cmdline()))[1]
            for process in step.children(recursive=True):
                arguments = process.cmdline()
                # forked but not yet exec'd; shares its parent's memory
                if arguments == process.parent().cmdline():
                    continue
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks[job][process.pid] = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
                if arguments[2:3] and arguments[2].endswith("scripts/job.py"):
                    names[job] = arguments[3]


def test_process_tree_of_each_job_stays_within_memory_request(tmp_path):
    """The sum of the per-process peaks is an upper bound on the peak of the process tree."""
    example = ROOT / "resources/leukaemia"
    header, *rows = (example / "samples.tsv").read_text().splitlines()
    parts = [f"{row}\t{'new' if index % 5 == 0 else 'study'}" for index, row in enumerate(rows)]
    (tmp_path / "samples.tsv").write_text("\n".join([f"{header}\tpart", *parts]))
    data = {"table": str(example / "expression.tsv.gz"), "samples": "samples.tsv"}
    study = StudyDirectory(
        tmp_path, {"data": data | {"kind": "continuous", "where": {"part": "study"}}}
    )
    study.update(
        outcome={"column": "subtype", "positive": "BCR/ABL"},
        split={"folds": 3, "repeats": 1},
        models=["random_forest", "lasso", "svm"],
        cohorts={"new": {"where": {"part": "new"}}},
        permutations=1,
        learning_curve=[1],
    )
    peaks, names = defaultdict(dict), {}
    with start_run(study, *SLURM_ARGUMENTS) as process:
        while process.poll() is None:
            record_peak_memory(peaks, names)
            time.sleep(0.05)
        wait_for_exit(process, 0)
    rules = {name.partition("-")[0] for name in names.values()}
    assert rules >= {"ingest", "split", "fit", "final", "cohort", "permute", "curve", "evaluate"}
    for job, name in names.items():
        peak_megabytes = sum(peaks[job].values())
        requested_megabytes = int(get_job_info(job)["MinMemoryNode"].rstrip("M"))
        print(
            f"{name}: {len(peaks[job])} processes held {peak_megabytes:.0f} of "
            f"{requested_megabytes} MiB"
        )
        assert len(peaks[job]) >= 3
        assert peak_megabytes < requested_megabytes


def test_profile_uses_sacct_if_job_could_leave_queue_between_polls():
    """The plugin polls at least every 180 s, and compares MinJobAge with 3 initial intervals."""
    profile = yaml.safe_load((ROOT / "workflow/profiles/slurm/config.yaml").read_text())
    assert 3 * profile["slurm-init-seconds-before-status-checks"] > 180
