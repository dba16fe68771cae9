"""Write the block files of each repeat. This runs inside `split`, under its own cache key.

Blocks are stored outside the output of `split`, so that plans with the same samples share them.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from foldwise.core.archive import write_archive
from foldwise.core.arrays import Array
from foldwise.data.ingest.blocks import IngestResult, read_values
from foldwise.data.ingest.dimensions import parse_repeat_name
from foldwise.workflow.runner import paths
from foldwise.workflow.runner.job import Job
from foldwise.workflow.runner.plan import Plan


def write_missing_blocks(
    output_directory: Path,
    plan: Plan,
    ingest_result: IngestResult,
    dataset_path: Path,
    folds_by_repeat: dict[str, Array],
) -> None:
    """Write the blocks of each repeat in `folds_by_repeat` that are not cached."""
    for repeat_name, block_numbers in folds_by_repeat.items():
        directory = output_directory / plan.get_directory("blocks", repeat_name)
        if not directory.exists():
            job = Job(output_directory, directory)
            samples = ingest_result.samples
            design = ingest_result.scheme.regroup(samples.design, parse_repeat_name(repeat_name))
            regrouped = replace(ingest_result, samples=replace(samples, design=design))
            write_blocks(job, regrouped, dataset_path, block_numbers)


def write_blocks(
    job: Job, ingest_result: IngestResult, dataset_path: Path, block_numbers: Array
) -> None:
    """Write the block files of one repeat. `block_numbers` has each sample's block."""
    numbers = np.unique(block_numbers).tolist()
    files = {
        paths.format_block_name(number): [number] for number in numbers
    } | paths.group_into_bundles(numbers)
    for name, bundled_numbers in files.items():
        row_indices = np.flatnonzero(np.isin(block_numbers, bundled_numbers))
        block_samples = ingest_result.samples.take(row_indices).with_values(
            read_values(dataset_path, row_indices)
        )
        write_archive(
            job.scratch_directory / name,
            [block_samples, block_numbers[row_indices], ingest_result.origin],
        )
    job.commit()
