"""Read a published signature: a table of features and their weights."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foldwise.core.arrays import Array, parse_numbers
from foldwise.core.messages import UserError, format_examples
from foldwise.io.names import find_duplicates, to_alphanumeric
from foldwise.io.sheets import quantities
from foldwise.io.sheets.sheet import read_rows

_INTERCEPT_NAMES = {"intercept", "constant"}
_WEIGHT_HEADERS = {"weight", "weights", "coefficient", "coefficients", "coef", "beta"}


@dataclass(frozen=True)
class FeatureWeights:
    features: list[str]
    weights: Array
    intercept: float


def read_weights(path: Path, encoding: str | None = None) -> FeatureWeights:
    """Return the non-zero weights in `path`, whose first other column names the features.

    The header is optional if the file has a single column of numbers.
    """
    rows = [row for row in read_rows(path, None, "weights", encoding) if any(row)]
    columns = [list(cells) for cells in zip(*rows, strict=True) if any(cells)]
    has_header = not any(map(quantities.is_bare_number, rows[0]))
    header = [cells.pop(0) for cells in columns] if has_header else []
    cells = columns.pop(_find_weight_column(path, header, columns))
    features = columns[0]
    for feature, cell in zip(features, cells, strict=True):
        if not feature or not quantities.is_bare_number(cell):
            raise UserError(
                f"{path}: has the feature '{feature}' with the weight '{cell}'; expected a name "
                "and a number in every row."
            )
    if duplicates := find_duplicates(features):
        raise UserError(f"{path}: lists {format_examples(duplicates)} twice. Keep one weight each.")
    decimal_mark = "," if "," in "".join(cells) else "."  # no weight has a thousands separator
    weights = parse_numbers(quantities.normalize_numbers(cells, lambda: decimal_mark))
    is_intercept = np.array([to_alphanumeric(name) in _INTERCEPT_NAMES for name in features])
    is_used = ~is_intercept & (weights != 0)
    if not is_used.any():
        raise UserError(f"{path}: no feature has a weight other than 0.")
    used_features = [features[index] for index in np.flatnonzero(is_used)]
    return FeatureWeights(used_features, weights[is_used], float(weights[is_intercept].sum()))


def _find_weight_column(path: Path, header: list[str], columns: list[list[str]]) -> int:
    """Return the column that `header` calls the weights, or the only numeric one but the first."""
    if len(columns) < 2 or not columns[0]:
        raise UserError(f"{path}: has no row with a feature and its weight.")
    candidates = [
        index for index, name in enumerate(header) if to_alphanumeric(name) in _WEIGHT_HEADERS
    ] or [
        index
        for index, cells in enumerate(columns[1:], 1)
        if any(map(quantities.is_bare_number, cells))
    ]
    if len(candidates) != 1:
        raise UserError(
            f"{path}: has {len(candidates)} columns of numbers after the features; expected one, "
            "or one with the header `weight`."
        )
    return candidates[0]
