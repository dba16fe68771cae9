"""Train on one block and test on each of the others. Saves statistics, never a model."""

from foldwise.core.archive import write_archive
from foldwise.data.ingest.blocks import read_blocks
from foldwise.evaluation import refits
from foldwise.workflow.jobs.fit import get_fold_seed
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import FitJobSettings


def run(job: Job) -> None:
    job_settings = job.parse_settings(FitJobSettings)
    test, block_numbers, _ = read_blocks(job.inputs["training"])
    train, _, _ = read_blocks(job.inputs["held_out"])
    write_archive(
        job.archive_path,
        refits.compute_transfer_rows(
            train, test, block_numbers, job_settings.settings, get_fold_seed(job)
        ),
    )
