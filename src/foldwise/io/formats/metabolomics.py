"""The feature tables of untargeted metabolomics."""

from foldwise.core.messages import UserError
from foldwise.io.formats.base import Format, build_header_pattern
from foldwise.io.formats.rows import get_row_annotation, replace_row_ids
from foldwise.io.table import ReadOptions, Table
from foldwise.io.text.numbers import NUMBER
from foldwise.io.text.raw_table import RawTable


def _build_mzmine_ids(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Append m/z and retention time to each row id: MZmine renumbers its rows in each batch."""
    masses = _get_numeric_annotation(table, "rowmz", "mz")
    times = _get_numeric_annotation(table, "rowretentiontime", "rt")
    ids = []
    for id, mass, time in zip(table.obs.index, masses, times, strict=True):
        if not NUMBER.fullmatch(id):
            ids.append(id)  # a name, or a row of totals
        elif NUMBER.fullmatch(mass) and NUMBER.fullmatch(time):
            ids.append(f"{float(id):.0f}/{float(mass):.4f}mz/{float(time):.2f}min")
        else:
            raise UserError(
                f"{raw.path}: row {id} lacks its m/z or its retention time. Export both."
            )
    return replace_row_ids(table, ids)


def _get_numeric_annotation(table: Table, older_name: str, newer_name: str) -> list[str]:
    pairs = zip(
        get_row_annotation(table, older_name), get_row_annotation(table, newer_name), strict=True
    )
    return [(older or newer).replace(",", ".") for older, newer in pairs]


FORMATS = [
    Format(
        "mzmine",
        "intensity",
        header="|".join(
            [
                build_header_pattern("row m/z", r"[^\t]+ Peak (area|height)"),
                build_header_pattern("mz", r"datafile:[^\t]+"),
            ]
        ),
        id="(row )?ID",
        layers={
            "area": "(?=datafile:|.* Peak )(?:datafile:)?(.+?)(?: Peak |:)area",
            "height": "(?=datafile:|.* Peak )(?:datafile:)?(.+?)(?: Peak |:)height",
        },
        label=r"row identity \(main ID\)|(compound_db_identity|spectral_db_matches):compound_name",
        zero_is_missing=True,
        postprocess_raw=_build_mzmine_ids,
    )
]
