"""Formats that store a matrix separately from its ids: h5ad, BIOM, QIIME 2 and Matrix Market."""

import io
import json
import re
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem, read_h5ad, write_elem
from scipy import sparse

from foldwise.config.settings import KINDS
from foldwise.core.messages import UserError
from foldwise.io import limits, row_sums
from foldwise.io.formats.base import Format
from foldwise.io.formats.feature_types import (
    FEATURE_TYPE_COLUMN,
    list_feature_types,
    select_feature_type,
)
from foldwise.io.paths import find_mtx_sidecars
from foldwise.io.sheets.sheet import to_text_frame
from foldwise.io.table import (
    SAMPLES_IN_COLUMNS,
    SAMPLES_IN_ROWS,
    ReadOptions,
    RowGroups,
    Table,
    build_row_table,
    build_text_frame,
)
from foldwise.io.text.cells import format_cell, split_cells
from foldwise.io.text.compression import convert_parse_errors, open_decompressed, read_first_bytes
from foldwise.io.text.lines import read_lines

_MAX_MTX_ENTRIES = 200_000_000


def to_dense(matrix: sparse.sparray) -> np.ndarray:
    """Return `matrix` as dense float32, validating its indices first.

    SciPy crashes on corrupt ones.
    """
    if matrix.format in ("csr", "csc"):
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("indptr is not monotonic")
        matrix.check_format()
    with np.errstate(over="ignore"):
        return matrix.astype(np.float32).toarray()


def _read_h5ad(path: Path, options: ReadOptions) -> Table:
    with convert_parse_errors(path, "h5ad file"), h5py.File(path) as file:
        if isinstance(file["obs"], h5py.Dataset):
            return _read_legacy_h5ad(path, (len(file["obs"]), len(file["var"])), options)
        return read_anndata(path, file, options)


def _read_legacy_h5ad(path: Path, shape: tuple[int, int], options: ReadOptions) -> Table:
    """Read a file from before anndata 0.7, which anndata converts to its current layout."""
    if not options.group_rows:
        limits.validate_shape(path, *shape)
    with h5py.File(io.BytesIO(), "w") as file:
        with warnings.catch_warnings(action="ignore"):
            write_elem(file, "converted", read_h5ad(path))
        return read_anndata(path, file["converted"], options)


def read_anndata(path: Path, file: h5py.Group, options: ReadOptions) -> Table:
    """Read an AnnData group. `data.layer` selects a matrix, or a feature type of `X`."""
    path_by_layer = _find_h5ad_layers(path, file)
    var = read_text_frame(file["var"])
    types = list_feature_types(var)
    choices = (
        [*path_by_layer, *types, "all"] if types and "X" in path_by_layer else list(path_by_layer)
    )
    selected = options.select_layer(path, choices, "X" if "X" in path_by_layer else None)
    layer, feature_type = (selected, None) if selected in path_by_layer else ("X", selected)
    if path_by_layer[layer] == "raw/X":
        var = read_text_frame(file["raw/var"])
    element = file[path_by_layer[layer]]
    kind = _read_h5ad_kind(file) if layer == "X" else None
    if options.group_rows:
        obs = read_frame(file["obs"])
        row_groups = options.group_rows(build_row_table(path, obs, "h5ad", kind))
        table = row_groups.build_table(_sum_h5ad_rows(element, len(var), row_groups), var)
    else:
        values = _read_h5ad_values(path, element)
        table = Table(path, values, read_text_frame(file["obs"]), var, "h5ad", kind)
    return replace(select_feature_type(table, replace(options, layer=feature_type)), layer=selected)


def _find_h5ad_layers(path: Path, file: h5py.Group) -> dict[str, str]:
    """Return the HDF5 path of each matrix, by layer name."""
    path_by_layer = {"X": "X", "raw": "raw/X"} | {
        name: f"layers/{name}" for name in file.get("layers", ())
    }
    # anndata writes a matrix that is None as a dataset without a shape.
    path_by_layer = {
        name: key
        for name, key in path_by_layer.items()
        if key in file and getattr(file[key], "shape", ()) is not None
    }
    if not path_by_layer:
        raise UserError(
            f"{path}: contains no values; expected X or a layer. Export it with its matrix."
        )
    return path_by_layer


def _read_element(element: h5py.Group | h5py.Dataset) -> object:
    # anndata warns about files from its older versions, but reads them correctly.
    with warnings.catch_warnings(action="ignore"):
        return read_elem(element)


def _read_h5ad_values(path: Path, element: h5py.Group | h5py.Dataset) -> np.ndarray:
    try:
        limits.validate_shape(path, *_get_h5ad_shape(element))
    except UserError as error:
        raise UserError(f"{error} `data.sum_by` sums the cells of each donor.") from None
    if isinstance(element, h5py.Dataset):
        return element.astype(np.float32)[...]
    return to_dense(_read_element(element))


def _get_h5ad_shape(element: h5py.Group | h5py.Dataset) -> tuple[int, ...]:
    shape = element.shape if isinstance(element, h5py.Dataset) else element.attrs["shape"]
    return tuple(map(int, shape))


def _sum_h5ad_rows(
    element: h5py.Group | h5py.Dataset, column_count: int, row_groups: RowGroups
) -> np.ndarray:
    if _get_h5ad_shape(element) != (len(row_groups.codes), column_count):
        raise ValueError("the matrix does not have the shape of `obs` and `var`")
    if isinstance(element, h5py.Dataset):
        return row_sums.sum_dense_rows(element, column_count, row_groups)
    is_csr = format_cell(element.attrs["encoding-type"]) == "csr_matrix"
    indptr = element["indptr"][...].astype(np.int64)
    return row_sums.sum_sparse_rows(
        element["data"], element["indices"], indptr, is_csr, column_count, row_groups
    )


def _read_h5ad_kind(file: h5py.Group) -> str | None:
    kind = _read_element(file["uns/kind"]) if "uns/kind" in file else None
    return kind if isinstance(kind, str) and kind in KINDS else None


def read_frame(element: h5py.Group) -> pd.DataFrame:
    return pd.DataFrame(_read_element(element))


def read_text_frame(element: h5py.Group) -> pd.DataFrame:
    return to_text_frame(read_frame(element))


def _format_biom_cell(cell: object) -> str:
    """Return a metadata cell as text.

    BIOM stores a lineage as a list, with "" for a missing rank.
    """
    if isinstance(cell, list | np.ndarray):
        return ";".join(format_cell(part).strip() for part in cell).rstrip(";")
    return format_cell(cell).strip()


def _read_hdf5_biom(path: Path, options: ReadOptions) -> Table | None:
    with convert_parse_errors(path, "h5ad or BIOM file"), h5py.File(path) as file:
        return _parse_hdf5_biom(path, file) if "observation" in file else None


def _parse_hdf5_biom(path: Path, file: h5py.File) -> Table:
    def read_axis(group: h5py.Group) -> pd.DataFrame:
        metadata = group.get("metadata", {})
        columns = {
            name: [_format_biom_cell(cell) for cell in metadata[name][...]] for name in metadata
        }
        return build_text_frame(map(_format_biom_cell, group["ids"][...]), columns)

    shape = len(file["observation/ids"]), len(file["sample/ids"])
    limits.validate_shape(path, *shape)
    csr_arrays = tuple(
        file[f"observation/matrix/{part}"][...] for part in ("data", "indices", "indptr")
    )
    matrix = sparse.csr_array(csr_arrays, shape=shape)
    features = read_axis(file["observation"])
    samples = read_axis(file["sample"])
    return Table(path, to_dense(matrix), features, samples, "biom", "abundance", SAMPLES_IN_COLUMNS)


def _read_json_biom(path: Path, options: ReadOptions) -> Table:
    content = read_first_bytes(path, limits.MAX_IN_MEMORY_BYTES + 1)
    limits.validate_uncompressed_size(path, len(content))
    with convert_parse_errors(path, "BIOM file"):
        biom = json.loads(content)

        def read_axis(key: str) -> pd.DataFrame:
            metadata = [entry.get("metadata") or {} for entry in biom[key]]
            names = dict.fromkeys(name for record in metadata for name in record)
            columns = {
                name: [_format_biom_cell(record.get(name)) for record in metadata] for name in names
            }
            return build_text_frame(
                (_format_biom_cell(entry["id"]) for entry in biom[key]), columns
            )

        shape = len(biom["rows"]), len(biom["columns"])
        limits.validate_shape(path, *shape)
        if biom["matrix_type"] == "dense":
            values = np.array(biom["data"], np.float32).reshape(shape)
        else:
            row_indices, column_indices, data = np.array(biom["data"], float).reshape(-1, 3).T
            coordinates = row_indices.astype(int), column_indices.astype(int)
            values = to_dense(sparse.coo_array((data, coordinates), shape))
        return Table(
            path,
            values,
            read_axis("rows"),
            read_axis("columns"),
            "biom",
            "abundance",
            SAMPLES_IN_COLUMNS,
        )


def read_artifact_member(path: Path, type_pattern: str, member: str, expected: str) -> bytes:
    """Return the data file `member` of a QIIME 2 artifact whose type matches `type_pattern`.

    `expected` describes a valid artifact in the error message.
    """
    with convert_parse_errors(path, "QIIME 2 artifact"), zipfile.ZipFile(path) as archive:
        # The provenance directory contains further files named metadata.yaml.
        metadata_path = min(
            (name for name in archive.namelist() if name.endswith("/metadata.yaml")), key=len
        )
        artifact_type = re.findall(r"(?m)^type: *(.*\S)", archive.read(metadata_path).decode())[0]
        if not re.match(type_pattern, artifact_type):
            raise UserError(
                f"{path}: is a QIIME 2 artifact of type {artifact_type}; expected {expected}."
            )
        return archive.read(metadata_path.replace("metadata.yaml", f"data/{member}"))


def _read_qza(path: Path, options: ReadOptions) -> Table:
    content = read_artifact_member(
        path,
        r"FeatureTable\[(Relative)?Frequency\]",
        "feature-table.biom",
        "FeatureTable[Frequency]. A taxonomy belongs in `data.taxonomy`",
    )
    with convert_parse_errors(path, "QIIME 2 artifact"), h5py.File(io.BytesIO(content)) as file:
        return replace(_parse_hdf5_biom(path, file), format="qza")


def _read_mtx(path: Path, options: ReadOptions) -> Table:
    from scipy.io import mmread

    with convert_parse_errors(path, "Matrix Market file"):
        first_lines = read_first_bytes(path, 100_000).splitlines()
        size_line = next(line for line in first_lines if line.strip() and not line.startswith(b"%"))
        if not options.group_rows:
            limits.validate_shape(path, *map(int, size_line.split()[:2]))
        elif max(map(int, size_line.split())) > _MAX_MTX_ENTRIES:
            raise UserError(
                f"{path}: exceeds the limit of {_MAX_MTX_ENTRIES:,} values for a Matrix Market "
                "file. Save it as h5ad, which is summed in chunks."
            )
        with open_decompressed(path) as content, warnings.catch_warnings(action="ignore"):
            values = sparse.coo_array(mmread(io.BytesIO(content.read())))
    features, samples = _read_mtx_ids(path, options.encoding)
    if len(features) == len(samples) and not options.orientation:
        raise UserError(
            f"{path}: has {len(samples):,} samples and as many features, so its orientation is "
            "ambiguous. Set `data.orientation`."
        )
    inferred_orientation = (
        SAMPLES_IN_COLUMNS if values.shape[0] == len(features) else SAMPLES_IN_ROWS
    )
    orientation = options.orientation or inferred_orientation
    oriented = values.T if orientation == SAMPLES_IN_COLUMNS else values
    if oriented.shape != (len(samples), len(features)):
        raise UserError(
            f"{path}: has {values.shape[0]:,} rows and {values.shape[1]:,} columns, but its id "
            f"files list {len(features):,} features and {len(samples):,} samples. They need one "
            "id per line, and no header."
        )
    kind = "counts" if b"integer" in first_lines[0] else None
    if options.group_rows:
        row_groups = options.group_rows(build_row_table(path, samples, "mtx", kind, orientation))
        csr = oriented.tocsr()
        group_sums = row_sums.sum_sparse_rows(
            csr.data, csr.indices, csr.indptr, True, len(features), row_groups
        )
        table = row_groups.build_table(group_sums, features)
    else:
        oriented = to_dense(values).T if orientation == SAMPLES_IN_COLUMNS else to_dense(values)
        table = Table(path, oriented, samples, features, "mtx", kind, orientation)
    table = select_feature_type(table, options)
    return table.transpose() if orientation == SAMPLES_IN_COLUMNS else table


def _read_mtx_ids(path: Path, encoding: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the feature and sample annotations.

    A feature line has an id, and optional symbol and type.
    """
    features, samples = (
        [split_cells(line.rstrip("\n")) for line in read_lines(file, encoding) if line.strip()]
        for file in find_mtx_sidecars(path)
    )
    columns = {"symbol": [row[1] if len(row) > 1 else row[0] for row in features]}
    if all(len(row) > 2 for row in features):
        columns[FEATURE_TYPE_COLUMN] = [row[2] for row in features]
    var = build_text_frame((row[0] for row in features), columns)
    obs = build_text_frame(row[0] for row in samples)
    return var, obs


FORMATS = [
    Format("biom", is_generic=True, readers={"hdf5": _read_hdf5_biom, "json": _read_json_biom}),
    Format("qza", is_generic=True, readers={"qza": _read_qza}),
    Format("h5ad", readers={"hdf5": _read_h5ad}),
    Format("mtx", readers={"mtx": _read_mtx}),
]
