"""Blocks: the files that partition a repeat's samples. A fit job gets all but its test block."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from foldwise.config.settings import Options
from foldwise.core.archive import read_archive
from foldwise.core.arrays import Array
from foldwise.core.column_schema import ColumnSchema
from foldwise.core.findings import Finding
from foldwise.core.serializable import Serializable
from foldwise.data.evaluation_columns import EvaluationColumns
from foldwise.data.feature_sets import FeatureSets
from foldwise.data.ingest.column_summaries import COLUMNS_KEY
from foldwise.data.ingest.sample_statistics import SampleStatistics
from foldwise.data.samples import Design, Samples
from foldwise.data.splitting.outer import SplitScheme


@dataclass(frozen=True)
class IngestResult(Serializable, serialized_name="Ingested"):
    """The output of the ingest job except the feature values, readable with numpy alone."""

    samples: Samples
    """The assays' values are empty here; they are in dataset.h5ad."""
    scheme: SplitScheme
    sheet: dict[str, Array]
    """All columns as text. Covariates are canonical, and batches are distinct between sheets."""
    statistics: dict[str, SampleStatistics]
    """By assay."""
    origin: Options
    findings: list[Finding]
    batches: Array | None = None
    """A code for each sample's combination of `batch` and pooled cohort; None without either."""
    evaluation_columns: EvaluationColumns = field(default_factory=EvaluationColumns)
    feature_sets: dict[str, FeatureSets] = field(default_factory=dict)
    """By table."""

    @property
    def columns(self) -> list[ColumnSchema]:
        """The schemas of the columns that models use, without summaries of their values."""
        return list(self.origin.get(COLUMNS_KEY, []))


def read_values(dataset_path: Path, row_indices: Array | None = None) -> Array:
    """Return rows of `X` from dataset.h5ad. Uses h5py, because importing anndata takes a second."""
    import h5py

    with h5py.File(dataset_path, "r", locking=False) as file:
        return file["X"][:] if row_indices is None else file["X"][row_indices]


def read_blocks(files: list[Path]) -> tuple[Samples, Array, Options]:
    """Return the samples in `files` sorted by id, their block numbers, and the read options."""
    parts, block_numbers, origins = map(list, zip(*map(read_archive, files), strict=True))
    designs = [part.design for part in parts]
    order = np.argsort(np.concatenate([design.ids for design in designs]))

    def concatenate_sorted(columns: list[Array]) -> Array:
        return np.concatenate(columns)[order]

    outcome = designs[0].outcome.concatenate([design.outcome for design in designs[1:]])
    design = Design(
        ids=concatenate_sorted([design.ids for design in designs]),
        outcome=outcome.take(order),
        groups=concatenate_sorted([design.groups for design in designs]),
        strata=concatenate_sorted([design.strata for design in designs]),
    )
    assays = {
        name: replace(assay, values=np.empty((len(order), len(assay.features)), assay.values.dtype))
        for name, assay in parts[0].assays.items()
    }
    for name, assay in assays.items():
        if assay.measured_mask is not None:
            assays[name] = replace(
                assay,
                measured_mask=concatenate_sorted([part.assays[name].is_measured for part in parts]),
            )
    sheet = {
        name: concatenate_sorted([part.sheet[name] for part in parts]) for name in parts[0].sheet
    }
    destination_rows, start = np.argsort(order), 0
    while parts:  # release each part, so that the matrix is never in memory twice
        part = parts.pop(0)
        for name, assay in assays.items():
            assay.values[destination_rows[start : start + len(part)]] = part.assays[name].values
        start += len(part)
    return Samples(design, assays, sheet), concatenate_sorted(block_numbers), origins[0]
