"""Time the pseudobulk aggregation of a simulated single-cell h5ad file against anndata's reader.

    python benchmarks/cells.py [CELLS]

The default is 500,000 cells by 20,000 genes, 3% non-zero, from 100 donors in random order. The file
takes 2.5 GB in the temporary directory, and anndata as much memory. Linux only.
"""

import json
import sys
import tempfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from reading import measure_call

GENE_COUNT, GENES_PER_CELL, DONOR_COUNT = 20_000, 600, 100
CHUNK_SIZE = 10_000


def write_simulated_cells(path, cell_count):
    """Write the h5ad file in chunks, and return the expected sums, shape (donors, genes)."""
    rng = np.random.default_rng(0)
    donor_indices = rng.integers(0, DONOR_COUNT, cell_count)
    obs = pd.DataFrame(
        {
            "donor": [f"D{i:03}" for i in donor_indices],
            "dx": np.where(donor_indices % 2, "case", "control"),
            "type": rng.choice(["T", "B", "NK"], cell_count),
            **{name: rng.random(cell_count) for name in ("mito", "doublet score", "depth")},
        },
        [f"cell{i}" for i in range(cell_count)],
    )
    var = pd.DataFrame(index=[f"ENSG{j:011}" for j in range(GENE_COUNT)])
    anndata.AnnData(obs=obs, var=var).write_h5ad(path)
    expected_sums, stride = np.zeros(DONOR_COUNT * GENE_COUNT), GENE_COUNT // GENES_PER_CELL
    with h5py.File(path, "a") as file:
        file.pop("X", None)
        x = file.create_group("X")
        x.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        x.attrs["shape"] = cell_count, GENE_COUNT
        x["indptr"] = np.arange(cell_count + 1, dtype=np.int32) * GENES_PER_CELL
        data = x.create_dataset("data", cell_count * GENES_PER_CELL, np.float32)
        indices = x.create_dataset("indices", cell_count * GENES_PER_CELL, np.int32)
        for start in range(0, cell_count, CHUNK_SIZE):
            chunk_donors = donor_indices[start : start + CHUNK_SIZE, None]
            shape = len(chunk_donors), GENES_PER_CELL
            gene_indices = stride * np.arange(GENES_PER_CELL) + rng.integers(
                0, stride, shape, np.int32
            )
            counts = rng.integers(1, 6, shape, np.int8)
            chunk_slice = slice(start * GENES_PER_CELL, start * GENES_PER_CELL + counts.size)
            data[chunk_slice] = counts.ravel().astype(np.float32)
            indices[chunk_slice] = gene_indices.ravel().astype(np.int32)
            expected_sums += np.bincount(
                (chunk_donors * GENE_COUNT + gene_indices).ravel(),
                counts.ravel(),
                expected_sums.size,
            )
    return expected_sums.reshape(DONOR_COUNT, GENE_COUNT)


def main(cell_count=500_000):
    from foldwise.config.load import load_study
    from foldwise.io.join.dataset import read_dataset

    with tempfile.TemporaryDirectory() as directory:
        table, study = Path(directory, "cells.h5ad"), Path(directory, "study.yaml")
        expected_sums = write_simulated_cells(table, cell_count)
        data = {"table": table.name, "kind": "counts", "sum_by": "donor"}
        study.write_text(
            json.dumps({"data": data, "outcome": {"column": "dx", "positive": "case"}})
        )
        np.testing.assert_array_equal(read_dataset(load_study(study)).adata.X, expected_sums)
        for name, path, call in (
            ("foldwise, summing", study, "read_dataset(load_study(path))"),
            ("anndata, reading", table, "anndata.read_h5ad(path)"),
        ):
            seconds, memory = measure_call(path, call)
            print(f"{name}: {seconds:.1f} s, {memory:,.0f} MB above the imports")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
