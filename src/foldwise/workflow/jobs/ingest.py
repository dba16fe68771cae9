"""Read, join and validate the input files. Nothing is fitted across samples."""

import hashlib

import numpy as np

from foldwise.config.ingest_config import IngestConfig
from foldwise.config.load import validate_section
from foldwise.core.archive import write_archive
from foldwise.core.disk import require_free_space
from foldwise.data.ingest.blocks import IngestResult, read_values
from foldwise.data.ingest.build_samples import ingest_data
from foldwise.io.join.dataset import Dataset
from foldwise.workflow.runner import cache_keys, paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.plan import InputRecord
from foldwise.workflow.runner.settings import IngestSettings

_HASH_BATCH_COUNT = 16


def run(job: Job) -> None:
    settings = job.parse_settings(IngestSettings)
    job.validate_key(settings.settings_hash)
    config = validate_section(IngestConfig, settings.study, "study")
    files = cache_keys.list_data_files(config)
    states, checksums = cache_keys.get_file_states(files), cache_keys.compute_checksums(files)
    try:
        dataset, ingest_result = ingest_data(config)
    finally:  # a file that changed while it was read explains any other error
        cache_keys.validate_file_states(states)
    write_ingest_result(job, dataset, ingest_result)

    # Pooled tables can be named after their directories, which no checksum covers.
    pooled_names = list(ingest_result.sheet.get("cohort", ()))
    features = [table.features.tolist() for table in ingest_result.samples.tables.values()]
    key = cache_keys.compute_digest(
        cache_keys.compute_data_key(config, checksums), pooled_names, features
    )
    samples_key = _hash_samples(job, ingest_result)
    InputRecord(states, checksums, key, samples_key).write(job.scratch_directory)


def _hash_samples(job: Job, ingest_result: IngestResult) -> str:
    """Return a hash of the data that blocks and associations use. Findings are excluded."""
    samples, archive_path = ingest_result.samples, job.scratch_directory / "samples.zip"
    write_archive(archive_path, [samples, ingest_result.scheme, ingest_result.origin])
    digest = hashlib.sha256(archive_path.read_bytes())
    archive_path.unlink()
    if ingest_result.batches is not None:
        digest.update(ingest_result.batches.tobytes())

    # Read the values back as `blocks` does, in batches to limit memory.
    dataset_path = job.prepare_result_path(paths.DATASET)
    batch_count = min(_HASH_BATCH_COUNT, len(samples))
    for row_indices in np.array_split(np.arange(len(samples)), batch_count):
        digest.update(read_values(dataset_path, row_indices).tobytes())
    return digest.hexdigest()[:16]


def write_ingest_result(job: Job, dataset: Dataset, ingest_result: IngestResult) -> None:
    """Write dataset.h5ad and the job's output archive."""
    sample_count, feature_count = dataset.adata.shape
    string_count = 3 * feature_count + sample_count * (1 + len(ingest_result.sheet))
    # HDF5 crashes on a full disk.
    require_free_space(
        job.scratch_directory, 4 * sample_count * feature_count + 128 * string_count + 500_000
    )
    dataset.adata.write_h5ad(
        job.prepare_result_path(paths.DATASET), convert_strings_to_categoricals=False
    )
    write_archive(job.archive_path, ingest_result)
