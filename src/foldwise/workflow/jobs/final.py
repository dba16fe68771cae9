"""Fit the final model on all samples, with the same procedure as each outer fold."""

from foldwise.workflow.jobs.fit import fit_and_save
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import FitJobSettings


def run(job: Job) -> None:
    fit_and_save(
        job, paths.MODEL, (job.parse_settings(FitJobSettings).seed, 0, 0), score_training_rows=True
    )
