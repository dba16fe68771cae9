"""Antibody-based and aptamer-based protein panels: Olink and SomaScan."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, takewhile, zip_longest

import numpy as np

from foldwise.core.findings import Finding
from foldwise.core.messages import UserError
from foldwise.io.formats.base import Format, LongSpec, build_header_pattern
from foldwise.io.formats.rows import get_row_annotation, replace_row_ids
from foldwise.io.table import SAMPLES_IN_ROWS, ReadOptions, Table, build_findings, build_text_frame
from foldwise.io.text.cells import NumberedRow, split_cells
from foldwise.io.text.raw_table import RawTable

_SOMASCAN_CONTROLS = ("buffer", "calibrator", "qc", "blank")
_SOMASCAN_CONTROL_TARGET = "Fc_MOUSE"
"""The target of the negative controls that have the type `Protein`."""
_MAX_PREAMBLE_ROWS = 2000

_OLINK_SAMPLE_ID = "Sample[ ._]?ID"
_OLINK_ID = "Olink[ ._]?ID"
_OLINK_CONTROL_SAMPLE = "(CONTROL_SAMPLE|(NEG|PLATE)_CTRL|(NEGATIVE|PLATE)_CONTROL).*"
_OLINK_CONTROL_ASSAY = r"(Incubation|Amplification|Extension) control.*|(Inc|Det|Ext) Ctrl.*"
_OLINK_HEADER_ROW = re.compile(rf"(?i)Panel.*|Assay|Uniprot.*|Unit|{_OLINK_ID}")
_OLINK_FOOTER_ROW = re.compile(
    r"(?i)((Max|Plate).?)?LOD|Missing Data freq.*|Normalization|Assay warning|[LU]LOQ"
    "|Lowest quantifiable level"
)


def _is_olink_wide(raw: RawTable) -> bool:
    rows = [*raw.preamble, raw.header, *raw.preview[:8]]
    return any(_is_olink_id_row(row) and any(cell[:3] == "OID" for cell in row) for row in rows)


def _get_first_cell(row: NumberedRow) -> str:
    return split_cells(row[1])[0]


def _locate_olink_table(raw: RawTable) -> RawTable:
    """Return the sample rows under a header of Olink ids, with the assay names as the preamble."""
    header_rows = list(raw.preamble)
    rows = chain([raw.header_row], raw.rows)
    for row in rows:
        cells = split_cells(row[1])
        has_ids = any(_is_olink_id_row(other_row) for other_row in header_rows)
        if has_ids and not _OLINK_HEADER_ROW.fullmatch(cells[0]):
            break
        if len(header_rows) > _MAX_PREAMBLE_ROWS:
            raise _build_olink_error(raw)
        header_rows.append(cells)
    else:
        raise _build_olink_error(raw)
    ids = next(filter(_is_olink_id_row, header_rows))
    assays = next((cells for cells in header_rows if cells[0].casefold() == "assay"), [])
    # Columns such as `Plate ID` have no Olink id, and recur for each panel.
    header, counts = ["SampleID"], Counter[str]()
    for id, assay in zip_longest(ids[1:], assays[1:], fillvalue=""):
        name = id or assay
        counts[name] += 1
        header.append(f"{name} {counts[name]}" if assay and not id and counts[name] > 1 else name)
    sample_rows = takewhile(
        lambda row: not _OLINK_FOOTER_ROW.fullmatch(_get_first_cell(row)), chain([row], rows)
    )
    return replace(raw, preamble=[ids, assays], header=header, preview=[cells], rows=sample_rows)


def _is_olink_id_row(row: list[str]) -> bool:
    return re.fullmatch(_OLINK_ID, row[0], re.IGNORECASE) is not None


def _build_olink_error(raw: RawTable) -> UserError:
    return UserError(f"{raw.path}: has no samples below a row `OlinkID`. It may be truncated.")


def _drop_olink_controls(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    assay_by_id = dict(zip(*raw.preamble, strict=False))
    assays = [assay_by_id.get(id, "") for id in table.features]
    table = replace(table, var=build_text_frame(table.features, {"Assay": assays}))
    is_control_assay = _flag_matches(_OLINK_CONTROL_ASSAY, assays)
    is_control = _flag_matches(_OLINK_CONTROL_SAMPLE, table.samples)
    control_ids, control_assays = (
        set(table.obs.index[is_control]),
        table.var.index[is_control_assay],
    )
    return table.take(~is_control, ~is_control_assay).add_findings(
        build_findings("samples-left-out", control_ids, "control sample", "Excluded {}")
        + build_findings("features-left-out", control_assays, "control assay", "Excluded {}")
    )


def _flag_matches(pattern: str, cells: Iterable[str]) -> np.ndarray:
    return np.array([bool(re.fullmatch(pattern, cell, re.IGNORECASE)) for cell in cells], bool)


def _locate_adat_table(raw: RawTable) -> RawTable:
    """Return the sample rows under a single header, with the reagent annotations as the preamble.

    A reagent annotation row starts with empty cells, followed by its name in a dedicated column.
    """
    lines = chain([raw.header_row], raw.rows)
    rows = chain(raw.preamble, (split_cells(line) for _, line in lines))
    reagent_rows: list[list[str]] = []
    is_in_table = False
    for _, row in zip(range(_MAX_PREAMBLE_ROWS), rows, strict=False):
        if not is_in_table:
            is_in_table = row[0] == "^TABLE_BEGIN"
        elif not row[0]:
            reagent_rows.append(row)
        elif id_row := next(
            (reagent_row for reagent_row in reagent_rows if "SeqId" in reagent_row), None
        ):
            start = id_row.index("SeqId") + 1
            header = [*(row + [""] * start)[: start - 1], "", *filter(None, id_row[start:])]
            first_line = next(lines, None)
            if first_line is None:
                break
            return replace(
                raw,
                preamble=[
                    reagent_row[start - 1 :]
                    for reagent_row in reagent_rows
                    if len(reagent_row) >= start
                ],
                header=header,
                preview=[split_cells(first_line[1])],
                rows=chain([first_line], lines),
            )
    raise UserError(
        f"{raw.path}: the ADAT file has no table of samples after ^TABLE_BEGIN. It may be "
        "truncated."
    )


def _drop_somascan_controls(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    feature_count = len(table.var)
    annotations = {
        name: (cells + [""] * feature_count)[:feature_count]
        for name, *cells in raw.preamble
        if name
    }
    table = replace(table, var=build_text_frame(table.features, annotations))
    is_protein = np.array(
        [
            reagent_type == "Protein"
            for reagent_type in annotations.get("Type", ["Protein"] * feature_count)
        ]
    )
    is_protein &= ~_flag_matches(_SOMASCAN_CONTROL_TARGET, annotations.get("Target", [""]))
    text = "Dropped {} marked as control or deprecated"
    findings = build_findings("features-left-out", table.var.index[~is_protein], "reagent", text)
    sample_types = get_row_annotation(table, "sampletype")
    is_control = np.array(
        [sample_type.casefold() in _SOMASCAN_CONTROLS for sample_type in sample_types]
    )
    if not is_control.all():
        control_ids = set(table.obs.index[is_control])
        findings += build_findings("samples-left-out", control_ids, "control sample", "Excluded {}")
        table = table.take(~is_control, is_protein)
        return table.add_findings([*findings, *_report_somascan_flags(table)])
    # All wells of a control have the same id.
    plates = get_row_annotation(table, "plateid")
    wells = get_row_annotation(table, "plateposition")
    table = replace_row_ids(table, map("_".join, zip(table.samples, plates, wells, strict=True)))
    text = "The file has no study samples, so its buffers, calibrators and QC samples were read."
    return table.filter_features(is_protein).add_findings(
        [*findings, Finding("only-controls", "warning", text)]
    )


def _report_somascan_flags(table: Table) -> list[Finding]:
    """Report the samples and reagents outside the vendor's acceptance criteria."""
    samples = table.obs.index[_flag_matches("FLAG", get_row_annotation(table, "rowcheck"))]
    reagent_checks = get_row_annotation(table.transpose(), "colcheck")
    reagents = table.var.index[_flag_matches("FLAG", reagent_checks)]
    sample_text = "Kept {} flagged in RowCheck. `data.where: {RowCheck: PASS}` excludes them"
    return [
        *build_findings("vendor-flags", samples, "sample", sample_text, "warning"),
        *build_findings("vendor-flags", reagents, "reagent", "Kept {} flagged in ColCheck"),
    ]


FORMATS = [
    Format(
        "olink",
        "continuous",
        header=build_header_pattern(_OLINK_SAMPLE_ID, _OLINK_ID),
        long=LongSpec(
            sample=(_OLINK_SAMPLE_ID,),
            feature=(_OLINK_ID,),
            value="NPX",
            description="SampleID, OlinkID and NPX",
            control_samples={
                "Sample.?Type": ".*CONTROL",
                _OLINK_SAMPLE_ID: _OLINK_CONTROL_SAMPLE,
            },
            control_features={
                "Assay.?Type": ".*_ctrl",
                "Assay": _OLINK_CONTROL_ASSAY,
            },
        ),
        label="Assay",
    ),
    Format(
        "olink_wide",
        "continuous",
        header=".",
        confirm=_is_olink_wide,
        locate_table=_locate_olink_table,
        layers={"NPX": r"(OID\d+)"},
        label="Assay",
        orientation=SAMPLES_IN_ROWS,
        missing_token="No Data",
        postprocess_raw=_drop_olink_controls,
    ),
    Format(
        "somascan",
        "intensity",
        first_cell=r"!Checksum|\^HEADER",
        locate_table=_locate_adat_table,
        id="SampleId",
        layers={"RFU": r"(\d+-\d+(?:_\d+)?)"},
        label="Target",
        orientation=SAMPLES_IN_ROWS,
        postprocess_raw=_drop_somascan_controls,
    ),
]
