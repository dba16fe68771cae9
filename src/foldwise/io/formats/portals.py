"""Repository formats for data of any kind: GCT, GEO, cBioPortal and Xena."""

from dataclasses import replace

from foldwise.core.messages import UserError
from foldwise.io.formats.base import Format
from foldwise.io.formats.rows import get_row_annotation, replace_row_ids
from foldwise.io.names import is_missing
from foldwise.io.sheets.sheet import parse_geo_samples
from foldwise.io.table import ReadOptions, Table, build_text_frame
from foldwise.io.text.raw_table import RawTable


def _parse_gct_sizes(raw: RawTable) -> list[int]:
    """Parse line 2: features, samples and, from version 1.3, annotation columns and rows."""
    sizes = " ".join(raw.preamble[1]).split() if len(raw.preamble) == 2 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise UserError(f"{raw.path}, line 2: expected the row and column counts of the GCT file.")
    return [int(size) for size in sizes]


def _count_gct_annotations(raw: RawTable) -> tuple[int, int]:
    sizes = _parse_gct_sizes(raw)
    if len(sizes) == 2:
        return 1, 0  # Version 1.2 has only the Description column.
    return sizes[2], sizes[3]


def _validate_gct_shape(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    row_count, column_count = _parse_gct_sizes(raw)[:2]
    if table.values.shape != (row_count, column_count):
        raise UserError(
            f"{raw.path}: line 2 declares {row_count:,} features and {column_count:,} samples, "
            f"but the file has {len(table.obs):,} and {len(table.var):,}. The file is truncated, "
            "or line 2 is out of date."
        )
    return table


def _add_geo_sheet(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    samples = table.var.index.tolist()
    sheet = parse_geo_samples(raw)
    if sheet.get("geo_accession") != samples:
        return table
    return replace(table, var=build_text_frame(samples, sheet))


def _fill_ids_from_entrez(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    pairs = zip(table.obs.index, get_row_annotation(table, "entrezgeneid"), strict=True)
    return replace_row_ids(table, [entrez if is_missing(name) else name for name, entrez in pairs])


FORMATS = [
    Format(
        "gct",
        first_cell=r"#1\.[23]$",
        count_annotations=_count_gct_annotations,
        postprocess_raw=_validate_gct_shape,
    ),
    Format(
        "geo",
        first_cell="!S(eries|ample)_",
        end_marker="!series_matrix_table_end",
        empty_message=(
            "the table of this series matrix is empty, as is usual for sequencing. Set "
            "`data.table` to its supplementary counts, and `data.samples` to this file."
        ),
        postprocess_raw=_add_geo_sheet,
    ),
    Format(
        "cbioportal",
        header=r"(Hugo_Symbol|Entrez_Gene_Id)\t",
        annotation="Hugo_Symbol|Entrez_Gene_Id|Cytoband",
        postprocess_raw=_fill_ids_from_entrez,
    ),
    Format("xena"),
]
