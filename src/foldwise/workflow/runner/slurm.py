"""Correct the job states that Snakemake's SLURM plugin reads, so that it never waits indefinitely.

Plugin 2.8.0 treats as running every job whose state it does not recognise (`CANCELLED by 1000`),
that SLURM no longer lists, or that was preempted and not requeued. It has no extension point, so
its status query is wrapped.
"""

import shutil
import sys
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

_PLUGIN_MODULE = "snakemake_executor_plugin_slurm"
_REQUIRED_NAMES = ("query_job_status", "query_job_status_sacct", "query_job_status_squeue")
_CLUSTER_RESOURCES = ("cluster", "clusters", "slurm_cluster")
MAX_UNRESOLVED_POLLS = 3
"""Allows for the delays of accounting, of a requeue, and of a shared file system."""

JobStates = dict[str, str]
"""By SLURM job id."""


def patch_slurm_plugin() -> None:
    """Wrap the plugin's status query once, if it is loaded and has the expected functions."""
    plugin: Any = sys.modules.get(_PLUGIN_MODULE)
    if not all(hasattr(plugin, name) for name in _REQUIRED_NAMES):
        return
    if hasattr(plugin, "foldwise_tracker"):
        return
    tracker = plugin.foldwise_tracker = _StateTracker(plugin)
    check_active_jobs = plugin.Executor.check_active_jobs

    async def check_tracked_jobs(executor: Any, active_jobs: list[Any]) -> AsyncIterator[Any]:
        if active_jobs:  # the first poll can precede the initialisation of `run_uuid`
            tracker.start_poll(executor.run_uuid, active_jobs)
        async for job in check_active_jobs(executor, active_jobs):
            yield job

    plugin.Executor.check_active_jobs = check_tracked_jobs
    plugin.query_job_status = tracker.query_job_status


class _StateTracker:
    def __init__(self, plugin: Any) -> None:
        self._plugin, self._query = plugin, plugin.query_job_status
        self._run_id = ""
        self._jobs: dict[str, Any] = {}
        self._unresolved_polls: Counter[str] = Counter()
        self._previous_polls: Counter[str] = Counter()

    def start_poll(self, run_id: str, active_jobs: list[Any]) -> None:
        self._run_id = run_id
        # The tasks of a job array are listed under other ids, which the plugin resolves.
        self._jobs = {
            info.external_jobid: info.job for info in active_jobs if "_" not in info.external_jobid
        }
        self._previous_polls, self._unresolved_polls = self._unresolved_polls, Counter()

    async def query_job_status(
        self, command: str, logger: Any
    ) -> tuple[JobStates | None, float | None]:
        """Return the job states and the query's duration in seconds, as the plugin's function does.

        A job counts as lost only if neither squeue nor sacct lists it.
        """
        program = command.split()[0]
        states, seconds = await self._query(command, logger)
        responses: dict[str, JobStates | None] = {program: states}
        if states is None or self._jobs.keys() - states.keys():
            if program == "squeue" and shutil.which("sacct"):
                sacct = self._plugin.query_job_status_sacct(self._run_id)
                responses["sacct"], _ = await self._query(sacct, logger)
            # --all includes hidden partitions.
            squeue = f"{self._plugin.query_job_status_squeue(self._run_id)} --all"
            responses["squeue"], _ = await self._query(squeue, logger)
        if all(response is None for response in responses.values()):
            return None, None

        merged = {
            job_id: state.partition(" ")[0].rstrip("+")
            for response in (*responses.values(), states)
            for job_id, state in (response or {}).items()
        }
        has_queue = responses.get("squeue") is not None
        for job_id, job in self._jobs.items():
            is_other_cluster = any(job.resources.get(name) for name in _CLUSTER_RESOURCES)
            is_lost = job_id not in merged and has_queue and not is_other_cluster
            if not is_lost and merged.get(job_id) != "PREEMPTED":
                continue
            self._unresolved_polls[job_id] = self._previous_polls[job_id] + 1
            if self._unresolved_polls[job_id] >= MAX_UNRESOLVED_POLLS:
                # A job's output directory appears in one rename, as its last step.
                has_output = all(Path(output).exists() for output in job.output)
                merged[job_id] = "COMPLETED" if has_output else "FAILED"
                reason = "is no longer listed" if is_lost else "was preempted and not requeued"
                logger.warning(f"SLURM job {job_id} {reason}; it counts as {merged[job_id]}.")
        return merged, seconds or 0.0
