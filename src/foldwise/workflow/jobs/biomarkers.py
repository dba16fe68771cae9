"""Give each feature a q-value for carrying signal beyond the others, and write biomarkers.tsv."""

from foldwise.core.archive import read_archive, write_archive
from foldwise.data.ingest.blocks import IngestResult, read_values
from foldwise.evaluation.biomarkers import FDR_LEVEL
from foldwise.evaluation.biomarkers.analysis import find_biomarkers
from foldwise.io.tsv import write_table
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.settings import FitJobSettings


def run(job: Job) -> None:
    job_settings, ingest_directory = job.parse_settings(FitJobSettings), job.get_input("ingest")
    ingest_result: IngestResult = read_archive(ingest_directory / paths.JOB_ARCHIVE)
    samples = ingest_result.samples.with_values(
        read_values(ingest_directory / paths.RESULTS / paths.DATASET)
    )
    result = find_biomarkers(
        samples, ingest_result.batches, job_settings.settings, job_settings.seed
    )
    features = result.features
    write_table(job.prepare_result_path(paths.format_table_path("biomarkers")), features)

    # The report needs only the discoveries.
    is_selected = (features["q_value"] <= FDR_LEVEL) | (features["cluster_q_value"] <= FDR_LEVEL)
    selected = {column: values[is_selected] for column, values in features.items()}
    write_archive(job.archive_path, {"biomarkers": selected, "biomarker_analyses": result.analyses})
