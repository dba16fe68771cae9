"""Cell Ranger's feature types: genes, antibodies, guides and multiplexing tags."""

import re
from dataclasses import replace

import pandas as pd

from foldwise.io.table import ReadOptions, Table, build_findings

_GENE_EXPRESSION = "Gene Expression"
_TENX_TYPE = re.compile(f"(?i){_GENE_EXPRESSION}|.* Capture|Peaks|Custom")
FEATURE_TYPE_COLUMN = "feature_types"
"""The `var` column in which scanpy stores the third column of Cell Ranger's features.tsv."""


def is_feature_type(layer: str) -> bool:
    """Return True if `layer` selects by feature type."""
    return layer.casefold() == "all" or _TENX_TYPE.fullmatch(layer) is not None


def _find_type_column(features: pd.DataFrame) -> str | None:
    """Return the column of feature types, which each tool names differently, or None."""
    if any(map(_TENX_TYPE.fullmatch, set(features.get(FEATURE_TYPE_COLUMN, [])))):
        return FEATURE_TYPE_COLUMN
    for name in features:
        if (features[name] == _GENE_EXPRESSION).any():
            types = set(features[name])
            if 2 * sum(bool(_TENX_TYPE.fullmatch(cell)) for cell in types) > len(types):
                return str(name)
    return None


def list_feature_types(features: pd.DataFrame) -> list[str]:
    """Return the feature types in `features`, or [] if there are none."""
    column = _find_type_column(features)
    return list(dict.fromkeys(features[column])) if column else []


def select_feature_type(table: Table, options: ReadOptions) -> Table:
    """Select one feature type, because multiplexing tags would identify the sample."""
    types = list_feature_types(table.var)
    if not types or (len(types) == 1 and not options.layer):
        return table
    selected_type = options.select_layer(
        table.path, [*types, "all"], _GENE_EXPRESSION if _GENE_EXPRESSION in types else None
    )
    table = replace(table, layer=selected_type)
    if selected_type == "all":
        return table
    is_selected = (table.var[_find_type_column(table.var)] == selected_type).to_numpy()
    template = (
        f"Selected the feature type {selected_type}, and dropped {{}} of other types (see "
        "`data.layer`)"
    )
    return table.filter_features(is_selected).add_findings(
        build_findings("features-left-out", table.var.index[~is_selected], "feature", template)
    )
