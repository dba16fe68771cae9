"""Fit one outer fold. The job's only inputs are its training blocks."""

from dataclasses import replace

from foldwise.config.settings import Options
from foldwise.core.archive import write_archive
from foldwise.data.ingest.blocks import read_blocks
from foldwise.data.ingest.column_summaries import (
    COLUMNS_KEY,
    MAPPINGS_KEY,
    list_groups,
    summarize_columns,
)
from foldwise.data.ingest.dimensions import parse_repeat_name
from foldwise.data.samples import Samples
from foldwise.inference.model import Model
from foldwise.inference.persistence import (
    get_estimators_path,
    get_external_predictors,
    save_estimators,
    save_model,
)
from foldwise.tuning.fit import fit
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import FitJobSettings

type Seed = tuple[int, int, int]
"""The study's seed, the repeat and the fold."""


def run(job: Job) -> None:
    fit_and_save(
        job, paths.FOLD_MODEL.format(**job.wildcards), get_fold_seed(job), score_training_rows=False
    )


def get_fold_seed(job: Job) -> Seed:
    repeat, fold = parse_repeat_name(job.wildcards["round"]), int(job.wildcards["fold"])
    return job.parse_settings(FitJobSettings).seed, repeat, fold


def add_origin(model: Model, samples: Samples, origin: Options) -> Model:
    """Return `model` with its read options, and with the columns and groups of its `samples`."""
    read_options = dict(origin)
    schemas, mappings = read_options.pop(COLUMNS_KEY), read_options.pop(MAPPINGS_KEY)
    return replace(
        model,
        read_options=read_options,
        feature_mappings=mappings,
        column_schemas=summarize_columns(schemas, samples),
        training_groups=list_groups(schemas, samples),
    )


def fit_and_save(job: Job, result_name: str, seed: Seed, score_training_rows: bool) -> None:
    """Fit a model on the job's training blocks, and save it as the result `result_name`."""
    samples, block_numbers, origin = read_blocks(job.inputs["training"])
    model, record = fit(
        samples,
        job.parse_settings(FitJobSettings).settings,
        seed,
        score_training_rows,
        job.thread_count,
    )
    path = job.prepare_result_path(result_name)
    save_model(add_origin(model, samples, origin), path)
    if get_external_predictors(model):
        save_estimators(model, get_estimators_path(path))
    write_archive(job.archive_path, record)
    job.sample_count = len(samples)
    job.block_numbers = sorted(set(block_numbers.tolist()))
