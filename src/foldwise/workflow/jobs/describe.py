"""Test each feature's association with the outcome, and write associations.tsv."""

import numpy as np

from foldwise.config.names import OMICS
from foldwise.core.archive import read_archive, write_archive
from foldwise.data.ingest.blocks import IngestResult, read_values
from foldwise.evaluation.associations import compute_associations
from foldwise.io.tsv import write_table
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job


def run(job: Job) -> None:
    ingest_directory = job.get_input("ingest")
    ingest_result: IngestResult = read_archive(ingest_directory / paths.JOB_ARCHIVE)
    samples = ingest_result.samples.with_values(
        read_values(ingest_directory / paths.RESULTS / paths.DATASET)
    )
    statistics = {}
    for name, table in samples.tables.items():
        row_indices = np.flatnonzero(table.is_measured)
        statistics[name] = compute_associations(
            table if table.is_measured.all() else table.take(row_indices),
            samples.design.take(row_indices),
            None if ingest_result.batches is None else ingest_result.batches[row_indices],
        )
    write_archive(job.archive_path, statistics)

    parts = []
    for name, table in samples.tables.items():
        part = {"feature": table.features, **statistics[name], "label": table.display_names}
        if list(statistics) != [OMICS]:
            part["assay"] = np.full(len(table.features), name, object)
        parts.append(part)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.lexsort((-np.abs(columns["effect"]), columns["p"]))
    write_table(
        job.prepare_result_path(paths.ASSOCIATIONS),
        {name: column[order] for name, column in columns.items()},
    )
