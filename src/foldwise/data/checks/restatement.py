"""Whether a sheet column restates the outcome, in which case it cannot confound the study.

Values decide wherever they have a meaning. A column's name counts only if its values are codes,
such as 0 and 1, or to keep a batch that coincides with the outcome from being excused.
"""

import re

import numpy as np

from foldwise.config.tasks import SURVIVAL
from foldwise.core.arrays import Array, encode_labels
from foldwise.data.checks import column_roles
from foldwise.data.checks.explained_variance import compute_adjusted_r2
from foldwise.data.checks.outcome_levels import restates_outcome
from foldwise.data.factors import cross_factors, find_first_indices
from foldwise.data.outcomes.base import Outcome
from foldwise.io.names import to_alphanumeric

_MIN_SHARED_VARIANCE = 0.8
"""A copy of the labels may differ from them in a few samples."""
_MIN_EMPTY_FRACTION = 0.9
_CODE = re.compile(r"\d*|[ivx]+[abc]?|[a-z]|yes|no|none|true|false|(pos|neg).*|low|high|mid.*")
_DIAGNOSIS = re.compile(
    "(case|control|ctrl?|hc|patient|tumou?r|cancer)s?|healthy.*|normal|benign|diseased?|(un)?affected"
)
_LABEL_NAME = re.compile(
    "(dx|status|label|class|group|condition|phenotype|outcome|response|responder|case|control"
    r"|binary|bin|coded?|numeric|num|is|has|y|\d)+"
)
_VITAL_STATE = re.compile(r"\d?(alive|living|dead|died|deceased|censored).*")
"""A column with such a value, as a cause of death has, was recorded at the end of follow-up."""
_NUMBER = re.compile(r"(?<!\w)-?\d*\.?\d+|\d+")


def is_restatement(name: str, cells: Array, outcome: Outcome, outcome_column: str) -> bool:
    """Return True if the column `name` recodes `outcome`, or is recorded for some classes only."""
    pairs = (
        _list_value_pairs(cells, outcome) if outcome.classes and _is_nested(cells, outcome) else []
    )
    text_pairs = [(value, label) for value, label in pairs if not _CODE.fullmatch(value)]
    if any(value == label or _DIAGNOSIS.fullmatch(value) for value, label in text_pairs):
        return True
    if column_roles.is_batch_name(name) or column_roles.is_subject_name(name):
        return False
    if _is_empty_for_a_category(cells, outcome):
        return True
    has_label_name = _has_label_name(name, outcome, outcome_column)
    if outcome.classes:
        has_codes = len(text_pairs) < len(pairs)
        return (has_label_name and has_codes) or any(_is_variant(*pair) for pair in text_pairs)
    if outcome.task.name == SURVIVAL:
        if any(_VITAL_STATE.fullmatch(to_alphanumeric(cell)) for cell in set(cells)):
            return True
        return _is_nested(cells, outcome) or _restates_numbers(cells, np.abs(outcome.values), False)
    if _restates_numbers(cells, outcome.values, has_label_name):
        return True
    return restates_outcome(outcome, cells)


def _is_empty_for_a_category(cells: Array, outcome: Outcome) -> bool:
    """Return True for a column such as a tumour's site, which controls lack."""
    categories = encode_labels(outcome.categories)
    empty_fractions = np.bincount(categories, cells == "") / np.bincount(categories)
    return bool(empty_fractions.max() >= _MIN_EMPTY_FRACTION > empty_fractions.min())


def _has_label_name(name: str, outcome: Outcome, outcome_column: str) -> bool:
    """Return True if `name` denotes a diagnosis, the outcome column or one of its classes."""
    letters = to_alphanumeric(name)
    terms = [to_alphanumeric(term) for term in (outcome_column, *outcome.classes)]
    if any(len(term) > 2 and term in letters for term in terms):
        return True
    return column_roles.is_subtype_name(name) or bool(_LABEL_NAME.fullmatch(letters))


def _is_nested(cells: Array, outcome: Outcome) -> bool:
    """Return True if the levels of `cells` subdivide or merge the categories of `outcome`."""
    level_codes, categories = encode_labels(cells), encode_labels(outcome.categories)
    if compute_adjusted_r2(level_codes, _to_indicators(categories)) >= _MIN_SHARED_VARIANCE:
        return True
    if level_codes.max() >= categories.max():
        return False
    return compute_adjusted_r2(categories, _to_indicators(level_codes)) >= _MIN_SHARED_VARIANCE


def _to_indicators(codes: Array) -> Array:
    return np.eye(codes.max() + 1)[codes]


def _list_value_pairs(cells: Array, outcome: Outcome) -> list[tuple[str, str]]:
    """Return each observed combination of a cell and a class label, normalised."""
    indices = find_first_indices(cross_factors(encode_labels(cells), outcome.categories))
    pairs = zip(cells[indices], outcome.labels[indices], strict=True)
    return [(to_alphanumeric(cell), to_alphanumeric(label)) for cell, label in pairs]


def _is_variant(value: str, label: str) -> bool:
    """Return True if the shorter of `value` and `label` abbreviates, or is part of, the longer."""
    shorter, longer = sorted([value, label], key=len)
    return len(shorter) > 1 and (
        longer.startswith(shorter) or (len(shorter) > 2 and shorter in longer)
    )


def _restates_numbers(cells: Array, values: Array, has_label_name: bool) -> bool:
    """Return True if `cells` are `values` in another unit, on a log scale or in intervals."""
    cells, values = cells[cells != ""], values[cells != ""]
    matches = [_NUMBER.search(cell) for cell in cells]
    if has_label_name and _has_disjoint_ranges(encode_labels(cells), values):
        return True
    if not all(matches):
        return False
    numbers = np.array([float(match[0]) for match in matches if match])
    tolerance = 0.02 * values.std()
    if numbers.any() and _compute_scaling_error(numbers, values) < tolerance:
        return True
    if values.min() > 0 and numbers.any():
        logs = np.log(values)
        if _compute_scaling_error(numbers, logs) < 0.02 * logs.std():
            return True
    is_same_unit = np.median(np.abs(numbers - values)) < values.std() / 2
    return bool(is_same_unit) and _has_disjoint_ranges(encode_labels(cells), values)


def _compute_scaling_error(numbers: Array, values: Array) -> float:
    """Return the root mean squared error of `values` as a multiple of `numbers`."""
    residuals = values - numbers * (numbers @ values) / (numbers @ numbers)
    return float(np.sqrt(np.mean(residuals**2)))


def _has_disjoint_ranges(level_codes: Array, values: Array) -> bool:
    """Return True if each level is an interval of `values`."""
    sorted_codes = level_codes[np.lexsort((level_codes, values))]
    return bool(np.count_nonzero(np.diff(sorted_codes)) == level_codes.max())
