"""Compute one fold of the permutation test. Saves statistics, never a model."""

from foldwise.core.archive import write_archive
from foldwise.data.ingest.blocks import read_blocks
from foldwise.evaluation import refits
from foldwise.workflow.jobs.fit import get_fold_seed
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import FitJobSettings


def run(job: Job) -> None:
    job_settings = job.parse_settings(FitJobSettings)
    train, block_numbers, _ = read_blocks(job.inputs["training"])
    test, _, _ = read_blocks(job.inputs["held_out"])
    statistics = refits.compute_permutation_statistics(
        train,
        block_numbers,
        test,
        job_settings.settings,
        get_fold_seed(job),
        job_settings.permutations,
        job_settings.stratifies_blocks,
    )
    write_archive(job.archive_path, statistics)
