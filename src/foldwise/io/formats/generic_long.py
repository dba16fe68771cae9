"""Long tables from any source, such as `pivot_longer`, `psmelt` or a database."""

import numpy as np

from foldwise.core.messages import UserError
from foldwise.io.formats.base import Format, LongSpec, find_matching_columns
from foldwise.io.table import ReadOptions, Table
from foldwise.io.text.raw_table import RawTable

_ID_SUFFIX = "s?([ ._-]?(id|name|symbol))?"
_GENERIC_SPEC = LongSpec(
    sample=(
        f"#?(sample|specimen){_ID_SUFFIX}",
        f"(subject|patient|participant|donor){_ID_SUFFIX}|id",
    ),
    feature=(
        f"(feature|gene|transcript|probe|protein|peptide|otu|asv|taxon|metabolite|compound){_ID_SUFFIX}",
        f"(lipid|analyte|assay|(bio)?marker|variable|pathway){_ID_SUFFIX}|taxa|name",
        "species",
        "genus",
    ),
    value=r"value|(read[ ._]?)?counts?|reads|(rel(ative)?[ ._]?)?abundance|expr(ession)?|intensity"
    "|concentration|tpm|cpm|fpkm|beta",
    description="columns named sample, feature and value",
)
_MIN_SORTED_ROWS = 150


def _is_long(raw: RawTable) -> bool:
    """Return True if the preview rows confirm a long layout.

    A wide table may have the same header.
    """
    if len(raw.header) > 200:
        return False
    sample_indices, feature_indices = _GENERIC_SPEC.find_id_columns(raw.header)
    if not (
        sample_indices
        and feature_indices
        and find_matching_columns(_GENERIC_SPEC.value, raw.header)
    ):
        return False
    min_cell_count = max(sample_indices[0], feature_indices[0]) + 1
    pairs = [
        (row[sample_indices[0]], row[feature_indices[0]])
        for row in raw.preview
        if len(row) >= min_cell_count
    ]
    sample_ids, feature_ids = ({pair[index] for pair in pairs} for index in (0, 1))
    has_multi_feature_sample = len(set(pairs)) > len(sample_ids)
    is_sorted_by_feature = len(pairs) > _MIN_SORTED_ROWS and len(feature_ids) == 1
    return has_multi_feature_sample or is_sorted_by_feature


def _validate_long_shape(table: Table, raw: RawTable, options: ReadOptions) -> Table:
    """Require several features, and at least one that is measured in two samples."""
    is_view = table.layer not in raw.header
    if options.format or is_view or len(raw.header) == 3 or len(table.obs) == 1:
        return table
    if len(table.var) == 1 or (np.abs(table.values) > 0).sum(axis=0).max() < 2:
        raise UserError(
            f"{raw.path}: has the columns of a long table, but its samples do not have several "
            "features in common. Set `data.format` to `table` or `long`."
        )
    return table


FORMATS = [
    Format(
        "long",
        header=".",
        confirm=_is_long,
        long=_GENERIC_SPEC,
        is_generic=True,
        postprocess_raw=_validate_long_shape,
    )
]
