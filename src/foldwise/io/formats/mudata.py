"""MuData's h5mu format: one AnnData per modality, and a sheet of all their samples."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import h5py
import pandas as pd

from foldwise.io.formats.base import Format
from foldwise.io.formats.matrices import read_anndata, read_frame, read_text_frame
from foldwise.io.names import match_name
from foldwise.io.sheets.sheet import to_text_frame
from foldwise.io.table import ReadOptions, Table
from foldwise.io.text.cells import format_cell
from foldwise.io.text.compression import convert_parse_errors


def read_modalities(path: Path) -> list[str]:
    with convert_parse_errors(path, "MuData file"), h5py.File(path) as file:
        return _get_modality_names(file)


def _get_modality_names(file: h5py.File) -> list[str]:
    ordered = [format_cell(name) for name in file["mod"].attrs.get("mod-order", [])]
    return ordered if sorted(ordered) == sorted(file["mod"]) else list(file["mod"])


def _read_h5mu(path: Path, options: ReadOptions) -> Table | None:
    """Read the modality in `data.layer`, or one of its layers as in `rna/counts`."""
    with convert_parse_errors(path, "HDF5 file"), h5py.File(path) as file:
        if "mod" not in file:
            return None
        names = _get_modality_names(file)
        modality, _, layer = (options.layer or "").partition("/")
        preferred_modality, _, preferred_layer = (options.preferred_layer or "").partition("/")
        if modality and not layer and preferred_modality and not match_name(modality, names):
            modality, layer = "", modality  # the assay name selects the modality
        default_modality = names[0] if len(names) == 1 else None
        modality_options = replace(
            options, layer=modality or None, preferred_layer=preferred_modality or None
        )
        modality = modality_options.select_layer(path, names, default_modality)
        layer_options = replace(
            options, layer=layer or None, preferred_layer=preferred_layer or None
        )
        sheets = [file["obs"], *(file["mod"][name]["obs"] for name in names if name != modality)]
        if group_rows := options.group_rows:
            layer_options = replace(
                layer_options,
                group_rows=lambda rows: group_rows(_merge_sheets(rows, map(read_frame, sheets))),
            )
        table = read_anndata(path, file["mod"][modality], layer_options)
        if table.aggregation is None:
            table = _merge_sheets(table, map(read_text_frame, sheets))
            table = replace(table, obs=to_text_frame(table.obs))
    return replace(table, format="h5mu", layer=f"{modality}/{table.layer}")


def _merge_sheets(table: Table, sheets: Iterable[pd.DataFrame]) -> Table:
    """Add the columns of `sheets` that `table` lacks; often only one modality has the outcome."""
    obs = table.obs
    for sheet in sheets:
        if sheet.index.is_unique:
            new_columns = sheet[[name for name in sheet if name not in obs]].reindex(obs.index)
            obs = pd.concat([obs, new_columns], axis=1)
    return replace(table, obs=obs)


FORMATS = [Format("h5mu", readers={"hdf5": _read_h5mu})]
