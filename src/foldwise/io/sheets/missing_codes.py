"""Apply the declared codes for a missing value, and detect undeclared ones such as −9."""

import re

import numpy as np
import pandas as pd

from foldwise.config.data import SourceSection
from foldwise.core.arrays import Array
from foldwise.core.messages import UserError, format_count
from foldwise.io.sheets.labels import normalize_label
from foldwise.io.table import build_text_frame

_CODE = re.compile(r"-[1789]|9|-?(7{2,}|8{2,}|9+[6-9]|9{2,}\.9+)")
"""The codes of SPSS, PLINK, REDCap and survey data. Only the other values tell if one is real."""
_MIN_OTHER_VALUES, _MIN_CONTINUOUS_VALUES = 5, 10


def blank_missing_values(sheet: pd.DataFrame, *sources: SourceSection) -> pd.DataFrame:
    """Return `sheet` with "" for each cell that one of `sources` declares missing. Ids are kept."""
    columns = {}
    for name in sheet:
        keys = {
            _normalize_code(code)
            for source in sources
            for code in source.get_missing_values(str(name))
        }
        if keys and not (sheet[name] == sheet.index).all():
            codes = {cell for cell in set(sheet[name]) if _normalize_code(cell) in keys}
            columns[name] = ["" if cell in codes else cell for cell in sheet[name]]
    if not columns:
        return sheet
    return build_text_frame(sheet.index, {name: columns.get(name, sheet[name]) for name in sheet})


def _normalize_code(cell: str) -> str:
    return normalize_label(cell.replace("−", "-")).replace(",", ".")


def find_missing_codes(values: Array) -> list[float]:
    """Return the `values` that look like a code, and lie apart from the measurements."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_candidate = np.array([bool(_CODE.fullmatch(f"{x:.10g}")) for x in distinct], bool)
    others = np.repeat(distinct[~is_candidate], counts[~is_candidate])
    if len(others) < _MIN_OTHER_VALUES:
        return []
    codes = [
        float(value)
        for value, count in zip(distinct[is_candidate], counts[is_candidate], strict=True)
        if _is_code(value, count, others)
    ]
    nonzero = others[others != 0]
    is_continuous = len(set(nonzero)) > _MIN_CONTINUOUS_VALUES
    if is_continuous and len(others) - len(nonzero) > 1:
        std = nonzero.std()
        if nonzero.min() > 2 * std and nonzero.mean() > 4 * std:  # as for a BMI of 0
            codes.append(0.0)
    return codes


def _is_code(value: float, count: int, others: Array) -> bool:
    lowest, highest, std = others.min(), others.max(), others.std()
    if value == -1:  # also a level of contrasts and of change scores
        is_continuous = len(set(others)) > _MIN_CONTINUOUS_VALUES
        return bool(is_continuous and lowest >= 0 and (count > 2 or lowest - value > 2 * std))
    if value < 0:
        return bool(lowest >= 0 or lowest - value > max(3 * std, -value / 2))
    gap = value - highest
    if count == 1 and value < 999:  # one value in the tail of a skewed column
        return bool(gap > max(20 * std, 5))
    return bool(gap > max(3 * std, highest / 2, 4))


def validate_no_missing_codes(values: Array, location: str, expected: Array | None = None) -> None:
    """Raise `UserError` for `location` if `values` has a likely code for a missing value.

    `expected` are further values that the column can have, such as those of the training set.
    """
    all_values = values if expected is None else np.concatenate([values, expected])
    codes = [code for code in find_missing_codes(all_values) if code in values]
    if not codes:
        return
    measurements = all_values[~np.isin(all_values, codes)]
    codes_text = ", ".join(f"{code:.10g}" for code in codes)
    count_text = format_count(int(np.isin(values, codes).sum()), "sample")
    raise UserError(
        f"{location} is {codes_text} in {count_text}, and otherwise from "
        f"{np.nanmin(measurements):g} to {np.nanmax(measurements):g}, so that is probably a code "
        f"for a missing value. Set `data.missing_values: [{codes_text}]` (--missing-values). If "
        "it is a real value, list the column in `verified_columns` (--verified-columns)."
    )
