"""Measure a run on two cores against the resource estimates of `foldwise check`."""

import resource
from dataclasses import dataclass
from pathlib import Path

from common import time_call

from foldwise.workflow.runner import paths, resources
from foldwise.workflow.runner.output_directory import read_published_plan
from foldwise.workflow.runner.store import Manifest

_MB_PER_MIB = 1.049


@dataclass(frozen=True)
class RunMeasurement:
    seconds: float
    cpu_seconds: float
    """The CPU time of all processes, including Snakemake."""
    estimated_seconds: float
    peak_megabytes: float
    """The peak memory of the largest job."""
    max_memory_fraction: float
    """The largest ratio, over all jobs, of peak memory to requested memory."""

    @property
    def estimate_cells(self):
        """The table cells for the columns `ESTIMATE_HEADER`."""
        return [
            f"{self.estimated_seconds / self.cpu_seconds:.2f}",
            f"{self.max_memory_fraction:.2f}",
        ]


ESTIMATE_HEADER = ["Estimate / CPU time", "Memory / estimate"]


def _get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_run(study):
    before = _get_child_cpu_seconds()
    seconds, _ = time_call(study.run, "--cores", 2)
    cpu_seconds = _get_child_cpu_seconds() - before
    plan = read_published_plan(study.output_directory)
    cohorts = plan.study.get("cohorts", {})
    peaks, memory_fractions = [], []
    for rule in resources.count_jobs(plan.dimensions, list(cohorts)):
        if rule in ("ingest", "split"):  # these run before the dimensions are known
            requested = resources.estimate_reading(map(Path, plan.file_states))
        else:
            files = [Path(cohort["table"]) for cohort in cohorts.values()]
            requested = resources.estimate_job(
                rule, plan.dimensions, plan.get_fit_settings(rule), files
            )
        for path in (study.output_directory / paths.JOBS).glob(f"{rule}*/*/{paths.MANIFEST}"):
            peaks.append(Manifest.read(path.parent).peak_mb * _MB_PER_MIB)
            memory_fractions.append(peaks[-1] / requested.megabytes)
    estimated_seconds = resources.estimate_study(
        plan.dimensions, plan.get_fit_settings("fit"), list(cohorts)
    ).seconds
    return RunMeasurement(
        seconds, cpu_seconds, estimated_seconds, max(peaks), max(memory_fractions)
    )
