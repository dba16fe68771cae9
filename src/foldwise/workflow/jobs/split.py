"""The checkpoint: run the preflight checks, write the blocks, and plan the remaining jobs."""

from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.core.archive import read_archive
from foldwise.data.ingest.blocks import IngestResult
from foldwise.data.ingest.repeats import draw_repeats
from foldwise.workflow import preflight
from foldwise.workflow.jobs.blocks import write_missing_blocks
from foldwise.workflow.runner import paths, store
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.plan import PLANNED_RULES, InputRecord
from foldwise.workflow.runner.planning import build_plan
from foldwise.workflow.runner.settings import SplitSettings


def run(job: Job) -> None:
    settings, ingest_directory = job.parse_settings(SplitSettings), job.get_input("ingest")
    job.validate_key(settings.settings_hash)
    study = validate_section(StudyConfig, settings.study, "study")
    ingest_result: IngestResult = read_archive(ingest_directory / paths.JOB_ARCHIVE)
    dataset_path = ingest_directory / paths.RESULTS / paths.DATASET

    dimensions, folds_by_repeat = draw_repeats(ingest_result, study)
    preflight.validate_settings(ingest_result, study)
    plan = build_plan(
        study,
        settings,
        store.Manifest.read(ingest_directory).key,
        InputRecord.read(ingest_directory),
        dimensions,
    )
    for path in plan.list_directories("blocks", *PLANNED_RULES):
        directory = job.output_directory / path
        if directory.exists() and not store.is_complete(directory):
            store.remove_path(job.output_directory, directory)
    if not all((job.output_directory / path).exists() for path in plan.list_directories("cohort")):
        import anndata  # slow import

        preflight.check_cohorts(anndata.read_h5ad(dataset_path), ingest_result, study)

    write_missing_blocks(job.output_directory, plan, ingest_result, dataset_path, folds_by_repeat)
    plan.write(job.scratch_directory)
