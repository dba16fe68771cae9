"""No SLURM job state is awaited indefinitely. Shell scripts mock SLURM's commands."""

import asyncio
import os
import sys
from types import SimpleNamespace

import pytest
from operations.runs import start_run, wait_for_exit

from foldwise.workflow.runner.slurm import patch_slurm_plugin

# sbatch runs the job at once, and appends its state to the file that sacct and squeue print.
# The first job ends in $FIRST_STATE without running. Without $LISTS_COMPLETED, a completed job
# is not listed.
SBATCH = """
echo >> "$STATE_DIRECTORY/submissions"
job_id=$(wc -l < "$STATE_DIRECTORY/submissions")
if [ "$job_id" = 1 ]; then
  [ -z "$FIRST_STATE" ] || echo "1|$FIRST_STATE" >> "$STATE_DIRECTORY/states"
else
  for argument; do [[ $argument != --wrap=* ]] || command=${argument#--wrap=}; done
  SLURM_JOB_ID=$job_id SLURM_CPUS_PER_TASK=1 bash -c "${command/slurm-jobstep/local}" \
    > "$STATE_DIRECTORY/$job_id.log" 2>&1 && state=COMPLETED || state=FAILED
  [ -z "$LISTS_COMPLETED" ] || echo "$job_id|$state" >> "$STATE_DIRECTORY/states"
fi
echo "$job_id"
"""
PRINT_STATES = '[[ $* != *--name* ]] || cat "$STATE_DIRECTORY/states"'
SCENARIOS = {
    # status command, MinJobAge, has accounting, first job's state, lists completed jobs
    "cancelled": ("sacct", 300, True, "CANCELLED by 1000", True),
    "preempted": ("sacct", 300, True, "PREEMPTED", True),
    "purged-from-queue": ("squeue", 20, False, "", False),
    "no-purge-no-accounting": ("squeue", 0, False, "TIMEOUT", True),
}


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param(name, marks=() if name == "cancelled" else pytest.mark.slow)
        for name in SCENARIOS
    ],
)
@pytest.mark.parametrize("use_snakemake", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_job_that_ended_without_its_output_is_retried(study, tmp_path, scenario, use_snakemake):
    status_command, min_job_age, has_accounting, first_state, lists_completed = SCENARIOS[scenario]
    scripts = {
        "sbatch": SBATCH,
        "squeue": PRINT_STATES,
        "sacct": PRINT_STATES if has_accounting else "exit 1",
        "scontrol": f"echo 'MinJobAge = {min_job_age} sec'",
        "sinfo": "echo 'main*'",
        "sacctmgr": "echo lab",
        "scancel": "",
        "srun": "",
    }
    directory = tmp_path / "slurm"
    directory.mkdir()
    (directory / "states").touch()
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/bash\n{script}\n")
        (directory / name).chmod(0o755)
    env = os.environ | {
        "PATH": f"{directory}{os.pathsep}{os.environ['PATH']}",
        "STATE_DIRECTORY": str(directory),
        "FIRST_STATE": first_state,
        "LISTS_COMPLETED": "1" if lists_completed else "",
    }
    options = ["--executor", "slurm", "--jobs", "1", "--retries", "1", "--until", "ingest"]
    options += ["--slurm-status-command", status_command]
    options += ["--slurm-init-seconds-before-status-checks", "1"]
    with start_run(
        study, *([] if use_snakemake else ["--"]), *options, use_snakemake=use_snakemake, env=env
    ) as process:
        wait_for_exit(process, 0)
    assert (directory / "submissions").read_text() == "\n\n"
    assert list(study.output_directory.glob(".foldwise/jobs/ingest/*/manifest.json"))


def test_a_poll_before_the_executor_is_initialised_succeeds(monkeypatch):
    """Snakemake starts its polling thread first. If that thread fails, the run waits for ever."""

    class Executor:
        async def check_active_jobs(self, active_jobs):
            for job in active_jobs:
                yield job

    async def poll_jobs():
        return [job async for job in Executor().check_active_jobs([])]

    queries = dict.fromkeys(f"query_job_status{suffix}" for suffix in ("", "_sacct", "_squeue"))
    plugin = SimpleNamespace(Executor=Executor, **queries)
    monkeypatch.setitem(sys.modules, "snakemake_executor_plugin_slurm", plugin)
    patch_slurm_plugin()
    assert plugin.query_job_status and asyncio.run(poll_jobs()) == []
