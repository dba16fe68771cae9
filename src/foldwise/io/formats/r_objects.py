"""R matrices, and Bioconductor objects that combine a matrix with sample and feature annotations.

An object is recognised by its slots rather than its class, so that subclasses are supported.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from foldwise.core.messages import UserError
from foldwise.io import limits
from foldwise.io.formats.base import Format
from foldwise.io.formats.feature_types import is_feature_type, select_feature_type
from foldwise.io.formats.matrices import to_dense
from foldwise.io.names import find_duplicates, match_name
from foldwise.io.sheets.sheet import Columns, reindex_columns
from foldwise.io.table import (
    SAMPLES_IN_COLUMNS,
    SAMPLES_IN_ROWS,
    ReadOptions,
    Table,
    build_text_frame,
)
from foldwise.io.text.compression import convert_parse_errors
from foldwise.io.text.r_frames import (
    format_vector,
    get_frame_columns,
    get_numbers,
    get_row_names,
    is_data_frame,
)
from foldwise.io.text.r_parser import NULL, RValue, read_r_file

_KIND_BY_ASSAY_NAME = {
    "counts": "counts",
    "relabundance": "abundance",
    "relative_abundance": "abundance",
}


@dataclass(frozen=True)
class _Layer:
    """A lazily read table of an R file."""

    read: Callable[[], Table] | None
    """None for a base data frame, which is read as rows of cells."""
    is_default: bool = True


type _LayerByName = dict[str, _Layer]


def _read_r_object(path: Path, options: ReadOptions) -> Table | None:
    value = read_r_file(path)
    with convert_parse_errors(path, "R file"):
        layers = _find_layers(path, value) or _find_workspace_layers(path, value)
        if not layers:
            raise _build_unsupported_error(path, value)
        defaults = [name for name, layer in layers.items() if layer.is_default]
        name, feature_type = "", None
        if (
            options.layer
            and is_feature_type(options.layer)
            and not match_name(options.layer, layers)
        ):
            feature_type, options = options.layer, replace(options, layer=None)
        if list(layers) != [""]:
            name = options.select_layer(
                path, list(layers), defaults[0] if len(defaults) == 1 else None
            )
        read = layers[name].read
        if read is None:
            return None
        table = read()
        if table.orientation == SAMPLES_IN_COLUMNS:
            type_options = replace(options, layer=feature_type)
            table = select_feature_type(table.transpose(), type_options).transpose()
        return table if feature_type else replace(table, layer=name or None)


def _build_unsupported_error(path: Path, value: RValue) -> UserError:
    classes = value.classes or [
        name for member in value.members.values() for name in member.classes
    ]
    if "Seurat" in classes:
        return UserError(
            f"{path}: is a Seurat object, which is not supported. In R, save "
            "as.SingleCellExperiment(x) with saveRDS(), or export it as h5ad."
        )
    description = (
        f"an R object of class {classes[0][:40]}" if classes else "an R file with no table"
    )
    return UserError(
        f"{path}: is {description}, which is not supported. Save a matrix, a data frame, a "
        "SummarizedExperiment or a phyloseq object with saveRDS()."
    )


def _find_layers(path: Path, value: RValue) -> _LayerByName:
    """Return the tables of one object by name. A single-table object uses the name ""."""
    slots = value.attributes
    if "otu_table" in slots:
        return {"": _Layer(partial(_read_phyloseq, path, value))}
    if "ExperimentList" in slots:
        return _find_multi_assay_layers(path, value)
    if "assays" in slots and "colData" in slots:
        return _find_summarized_experiment_layers(path, value)
    if "assayData" in slots:
        return _find_expression_set_layers(path, value)
    if "DGEList" in value.classes:
        return {"": _Layer(partial(_read_dge_list, path, value))}
    if is_data_frame(value):
        return {"": _Layer(None)}
    if "Dim" in slots or (
        value.numbers is not None and len(format_vector(value.get_slot("dim"))) == 2
    ):
        return {"": _Layer(partial(_read_base_matrix, path, value))}
    return {}


def _find_workspace_layers(path: Path, value: RValue) -> _LayerByName:
    """Return the tables of an .RData file or of a list without a class."""
    if value.classes:
        return {}
    return _flatten_layers(
        {name: _find_layers(path, member) for name, member in value.members.items()}
    )


def _flatten_layers(objects: dict[str, _LayerByName]) -> _LayerByName:
    """Merge several objects' tables: `rna` is an object's default table, and `rna/tpm` another."""
    objects = {name: layers for name, layers in objects.items() if layers}
    if len(objects) == 1 and "" not in next(iter(objects.values())):
        return next(iter(objects.values()))
    flattened = {}
    for object_name, layers in objects.items():
        defaults = [layer for layer in layers.values() if layer.is_default]
        if len(defaults) == 1:
            flattened[object_name] = defaults[0]
        for layer_name, layer in layers.items():
            if layer_name:
                flattened[f"{object_name}/{layer_name}"] = replace(
                    layer, is_default=len(defaults) != 1
                )
    return flattened


def _read_matrix(path: Path, value: RValue) -> tuple[np.ndarray, list[str], list[str]]:
    """Return a matrix's values, row names and column names. Absent names are []."""
    if is_data_frame(value):
        columns = get_frame_columns(value)
        numbers = [
            column.numbers
            for _, column in columns
            if column.numbers is not None and not column.classes
        ]
        if len(numbers) == len(columns):
            return (
                _to_float32(np.array(numbers).T),
                get_row_names(value),
                [name for name, _ in columns],
            )
    shape = tuple(
        map(int, format_vector(value.get_slot("dim")) or format_vector(value.get_slot("Dim")))
    )
    limits.validate_shape(path, *(shape if len(shape) == 2 else (0, 0)))
    stored = value.get_slot("x").numbers if "dgeMatrix" in value.classes else get_numbers(value)
    if "dgCMatrix" in value.classes:
        data, row_indices, indptr = (np.asarray(value.get_slot(part).numbers) for part in "xip")
        matrix = sparse.csc_array(
            (_to_float32(data), row_indices.astype(int), indptr.astype(int)), shape
        )
        values = to_dense(matrix)
    elif stored is not None and len(shape) == 2:
        values = _to_float32(stored).reshape(shape, order="F")
    else:
        raise UserError(
            f"{path}: stores its values as a {(value.classes or ['table of text'])[0][:40]}; "
            "expected a numeric matrix. In R, convert them with as.matrix(), and save the object "
            "again."
        )
    names = value.get_slot("dimnames").items or value.get_slot("Dimnames").items or [NULL, NULL]
    return values, format_vector(names[0]), format_vector(names[1])


def _to_float32(numbers: np.ndarray) -> np.ndarray:
    # R's NA is a signalling NaN, which would warn in later operations; adding zero quiets it.
    with np.errstate(over="ignore", invalid="ignore"):
        return numbers.astype(np.float32) + np.float32(0)


def _format_columns(data_frame: RValue) -> Columns:
    return {name: format_vector(column) for name, column in get_frame_columns(data_frame)}


def _build_table(
    path: Path,
    values: np.ndarray,
    row_ids: list[str],
    column_ids: list[str],
    kind: str | None = None,
) -> Table:
    if values.shape != (len(row_ids), len(column_ids)):
        raise UserError(
            f"{path}: its matrix lacks row names or column names. In R, set rownames() and "
            "colnames(), and save it again."
        )
    return Table(path, values, build_text_frame(row_ids), build_text_frame(column_ids), "r", kind)


def _add_annotations(table: Table, features: RValue, samples: RValue) -> Table:
    """Attach Bioconductor's data frames, which follow the matrix's order; features are rows."""
    obs = build_text_frame(table.obs.index, _format_columns(features))
    var = build_text_frame(table.var.index, _format_columns(samples))
    return replace(table, obs=obs, var=var, orientation=SAMPLES_IN_COLUMNS)


def _read_base_matrix(path: Path, value: RValue) -> Table:
    if "taxa_are_rows" in value.attributes:
        return _read_phyloseq(path, RValue(attributes={"otu_table": value}))
    return _build_table(path, *_read_matrix(path, value))


def _read_phyloseq(path: Path, value: RValue) -> Table:
    table = _build_table(path, *_read_matrix(path, value.get_slot("otu_table")), "abundance")
    if format_vector(value.get_slot("otu_table", "taxa_are_rows")) == ["TRUE"]:
        table = table.transpose()
    sheet, taxonomy = value.get_slot("sam_data"), value.get_slot("tax_table")
    taxa, ranks = map(format_vector, taxonomy.get_slot("dimnames").items or [NULL, NULL])
    cells = np.array(format_vector(taxonomy), object).reshape(len(ranks), len(taxa))
    lineages = dict(zip(ranks, cells.tolist(), strict=True))
    obs = build_text_frame(
        table.samples, reindex_columns(table.samples, get_row_names(sheet), _format_columns(sheet))
    )
    var = build_text_frame(table.features, reindex_columns(table.features, taxa, lineages))
    return replace(table, obs=obs, var=var, orientation=SAMPLES_IN_ROWS)


def _read_dge_list(path: Path, value: RValue) -> Table:
    members = value.members
    table = _build_table(path, *_read_matrix(path, members["counts"]), "counts")
    return _add_annotations(table, members.get("genes", NULL), members.get("samples", NULL))


def _build_assay_layers(
    assays: dict[str, RValue], default_name: str, read: Callable[[str], Table]
) -> _LayerByName:
    """Return a layer per assay.

    Without `default_name`, all tie as defaults, so the study must choose.
    """
    return {
        name: _Layer(partial(read, name), name == default_name or default_name not in assays)
        for name in assays
    }


def _find_expression_set_layers(path: Path, value: RValue) -> _LayerByName:
    assays = value.get_slot("assayData").members
    features = value.get_slot("featureData", "data")
    samples = value.get_slot("phenoData", "data")

    def read_assay(name: str) -> Table:
        return _add_annotations(
            _build_table(path, *_read_matrix(path, assays[name])), features, samples
        )

    return _build_assay_layers(assays, "exprs", read_assay)


def _find_summarized_experiment_layers(path: Path, value: RValue) -> _LayerByName:
    # Before Bioconductor 3.10, the assays were stored in an environment.
    legacy_members = value.get_slot("assays", ".xData").members
    assay_list = (
        legacy_members.get(".->data")
        or legacy_members.get("data")
        or value.get_slot("assays", "data")
    )
    assays = assay_list.get_slot("listData").members
    # A ranged experiment stores its feature names and annotations in `rowRanges`.
    ranges, samples = value.get_slot("rowRanges"), value.get_slot("colData")
    features = (value if ranges is NULL else ranges).get_slot("elementMetadata")
    name_holders = value, ranges.get_slot("ranges"), ranges.get_slot("partitioning")
    names = [name for holder in name_holders for name in format_vector(holder.get_slot("NAMES"))]

    def read_assay(name: str) -> Table:
        values, row_ids, column_ids = _read_matrix(path, assays[name])
        table = _build_table(
            path,
            values,
            names or row_ids,
            get_row_names(samples) or column_ids,
            _KIND_BY_ASSAY_NAME.get(name),
        )
        table = _add_annotations(table, features, samples)
        is_taxon_counts = table.kind == "counts" and "phylum" in map(str.casefold, table.obs)
        return replace(table, kind="abundance") if is_taxon_counts else table

    return _build_assay_layers(assays, "counts", read_assay)


def _find_multi_assay_layers(path: Path, value: RValue) -> _LayerByName:
    experiments = {}
    for name, experiment in value.get_slot("ExperimentList", "listData").members.items():
        experiments[name] = {
            layer_name: replace(layer, read=partial(_read_with_subjects, layer.read, value, name))
            for layer_name, layer in _find_layers(path, experiment).items()
            if layer.read
        }
    return _flatten_layers(experiments)


def _read_with_subjects(read: Callable[[], Table], value: RValue, experiment: str) -> Table:
    """Read one experiment with the subjects' sheet, indexed by subject if each has one sample."""
    table = read()
    sample_map = _format_columns(value.get_slot("sampleMap"))
    rows = zip(sample_map["assay"], sample_map["colname"], sample_map["primary"], strict=True)
    subject_by_sample = {sample: subject for assay, sample, subject in rows if assay == experiment}
    samples = table.var.index.tolist()
    subjects = [subject_by_sample[sample] for sample in samples]
    sheet = value.get_slot("colData")
    columns = reindex_columns(subjects, get_row_names(sheet), _format_columns(sheet))
    columns = _merge_columns(
        {name: table.var[name].tolist() for name in table.var}, columns, experiment
    )
    if find_duplicates(subjects):
        var = build_text_frame(samples, {"subject": subjects} | columns)
    else:
        var = build_text_frame(subjects, columns)
    return replace(table, var=var, orientation=SAMPLES_IN_COLUMNS)


def _merge_columns(sample_columns: Columns, subject_columns: Columns, experiment: str) -> Columns:
    """Merge two sheets. Columns of one name that disagree become `rna:name` and `subject:name`."""
    columns = sample_columns | subject_columns
    for name in [name for name in sample_columns if name in subject_columns]:
        pairs = list(zip(sample_columns[name], subject_columns[name], strict=True))
        if any(first and second and first != second for first, second in pairs):
            del columns[name]
            columns[f"{experiment}:{name}"] = sample_columns[name]
            columns[f"subject:{name}"] = subject_columns[name]
        else:
            columns[name] = [first or second for first, second in pairs]
    return columns


FORMATS = [Format("r", orientation=None, is_generic=True, readers={"r": _read_r_object})]
