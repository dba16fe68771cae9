"""Score an external cohort with the final model."""

from dataclasses import replace

import numpy as np

from foldwise.config.load import validate_section
from foldwise.config.schema import StudyConfig
from foldwise.core.archive import read_archive, write_archive
from foldwise.core.arrays import Array
from foldwise.core.findings import Finding
from foldwise.core.messages import UnscorableError, UserError
from foldwise.data.ingest.blocks import IngestResult
from foldwise.inference.cohorts.cohort_scoring import score_with_adaptation
from foldwise.inference.cohorts.cohort_validation import filter_cohort_findings
from foldwise.inference.cohorts.evaluation_columns import read_cohort_columns
from foldwise.inference.cohorts.reading import CohortReader, build_cohort_samples
from foldwise.inference.cohorts.scored_cohort import NOT_SCORED
from foldwise.inference.persistence import read_model
from foldwise.io.tsv import write_table
from foldwise.workflow.runner import cache_keys, paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import CohortSettings


def run(job: Job) -> None:
    settings = job.parse_settings(CohortSettings)
    name = job.wildcards["name"]
    ingest_directory = job.get_input("ingest")
    study = validate_section(StudyConfig, settings.study, "study")
    model = read_model(job.verify_model(job.get_input("final"), paths.MODEL), load_estimators=True)
    try:
        dataset = CohortReader.from_model(model, model.primary_model).read_study_cohort(study, name)
        training_path = ingest_directory / paths.RESULTS / paths.DATASET
        samples, findings = build_cohort_samples(dataset, model, model.primary_model)
        ingested: IngestResult = read_archive(ingest_directory / paths.JOB_ARCHIVE)
        columns, column_findings = read_cohort_columns(dataset, study, ingested.evaluation_columns)
        findings += column_findings
        scored = score_with_adaptation(model, samples, findings, training_path, mapping={})
    except UnscorableError as error:
        cache_keys.validate_file_states(settings.files)
        _write_unscored(job, np.array(dataset.adata.obs_names, object), str(error))
        return
    except UserError as error:
        raise UserError(f"cohorts.{name}: {error}") from None
    cache_keys.validate_file_states(settings.files)

    scored.findings[:] = filter_cohort_findings(study, name, scored.findings)
    write_archive(job.archive_path, replace(scored, evaluation_columns=columns))
    write_table(
        job.prepare_result_path(paths.COHORT.format(name=name)),
        scored.to_table(scored.model_names[0]),
    )


def _write_unscored(job: Job, sample_ids: Array, reason: str) -> None:
    """Write a finding instead of predictions, so that the study's other results are published.

    `check` cannot predict `reason`, which depends on the final model's feature importances.
    """
    text = (
        f"The final model cannot score this cohort, so it has no predictions or metrics. {reason}"
    )
    write_archive(job.archive_path, Finding("cohort-not-scored", "warning", text))
    table = {"sample": sample_ids, "left_out": np.full(len(sample_ids), NOT_SCORED, object)}
    write_table(job.prepare_result_path(paths.COHORT.format(name=job.wildcards["name"])), table)
