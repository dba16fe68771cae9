"""HDF5 files other than h5ad and BIOM: Cell Ranger matrices, and unsupported types."""

from pathlib import Path

import h5py
import numpy as np
from scipy import sparse

from foldwise.core.messages import UserError, format_examples
from foldwise.io import limits, row_sums
from foldwise.io.formats.base import Format
from foldwise.io.formats.feature_types import FEATURE_TYPE_COLUMN, select_feature_type
from foldwise.io.formats.matrices import to_dense
from foldwise.io.table import SAMPLES_IN_ROWS, ReadOptions, Table, build_row_table, build_text_frame
from foldwise.io.text.cells import format_cell
from foldwise.io.text.compression import convert_parse_errors
from foldwise.io.text.unsupported import build_unsupported_error

_OTHER_FORMAT_GROUPS = ("obs", "var", "X", "mod", "observation")
"""Top-level groups of h5ad, h5mu and BIOM files."""
_UNSUPPORTED = {
    "row_attrs": ("a loom file", "Convert it to h5ad"),
    "meta.data": ("an h5Seurat file", "Convert it to h5ad"),
    "barcode_idx": ("a Cell Ranger molecule info file", "Use filtered_feature_bc_matrix.h5"),
    "est_counts": ("kallisto's HDF5 file", "Use abundance.tsv from the same directory"),
}
"""The file type and the remedy, by top-level name."""


def _read_hdf5(path: Path, options: ReadOptions) -> Table | None:
    with convert_parse_errors(path, "HDF5 file"), h5py.File(path) as file:
        for name, (file_type, remedy) in _UNSUPPORTED.items():
            if name in file:
                raise build_unsupported_error(path, file_type, remedy)
        if any(name in file for name in _OTHER_FORMAT_GROUPS):
            return None
        # Before version 3, Cell Ranger named the matrix after its genome.
        names = [name for name in file if f"{name}/barcodes" in file]
        if not names:
            file_type = "an HDF5 file other than h5ad, BIOM or a Cell Ranger matrix"
            raise build_unsupported_error(path, file_type, "Save the table as h5ad or TSV")
        if len(names) > 1:
            raise UserError(
                f"{path}: contains a matrix for each of {format_examples(names)}; expected one. "
                "Save one of them as h5ad."
            )
        return select_feature_type(_read_cell_ranger_matrix(path, file[names[0]], options), options)


def _read_cell_ranger_matrix(path: Path, matrix: h5py.Group, options: ReadOptions) -> Table:
    """Return barcodes by features.

    The stored CSC matrix is read as the CSR form of its transpose.
    """

    def read_names(key: str) -> list[str]:
        limits.validate_uncompressed_size(path, matrix[key].nbytes)
        return [format_cell(name) for name in matrix[key][...].tolist()]

    feature_count, barcode_count = map(int, matrix["shape"][...])
    limits.validate_long_or_wide_shape(path, max(feature_count, barcode_count), 1)
    if not options.group_rows:
        limits.validate_shape(path, barcode_count, feature_count)
    if "features" in matrix:
        annotations = {
            "symbol": read_names("features/name"),
            FEATURE_TYPE_COLUMN: read_names("features/feature_type"),
        }
        var = build_text_frame(read_names("features/id"), annotations)
    else:
        var = build_text_frame(read_names("genes"), {"symbol": read_names("gene_names")})
    obs = build_text_frame(read_names("barcodes"))
    data = matrix["data"]
    indices = matrix["indices"]
    is_consistent = (
        len(matrix["indptr"]) == barcode_count + 1
        and len(data) == len(indices) <= barcode_count * feature_count
    )
    if not is_consistent or (len(obs), len(var)) != (barcode_count, feature_count):
        raise ValueError("the datasets do not match the declared shape")
    indptr = matrix["indptr"][...].astype(np.int64)
    if options.group_rows:
        row_groups = options.group_rows(build_row_table(path, obs, "tenx", "counts"))
        return row_groups.build_table(
            row_sums.sum_sparse_rows(data, indices, indptr, True, feature_count, row_groups), var
        )
    values = sparse.csr_array((data[...], indices[...], indptr), (barcode_count, feature_count))
    return Table(path, to_dense(values), obs, var, "tenx", "counts", SAMPLES_IN_ROWS)


FORMATS = [Format("tenx", readers={"hdf5": _read_hdf5})]
