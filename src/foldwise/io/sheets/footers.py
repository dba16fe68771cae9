"""Recognise the rows of a sheet that describe no sample: totals, notes and rules."""

import re

from foldwise.io.text.cells import Rows
from foldwise.io.text.numbers import is_number_like

_SUFFIX = r"\s*(\(.*\))?\s*:?"
_TOTAL = re.compile(rf"(?i)(grand |sub-?)?totals?( [a-z ]+)?{_SUFFIX}")
_STATISTIC = re.compile(
    rf"(?i)(sum|count|n|mean|average|median|sd|sem|st\.? ?dev|min(imum)?|max(imum)?){_SUFFIX}"
)
_NOTE = re.compile(r"[*†‡(].*|.*([:=]|\s\S+\s).*")
"""A footnote mark, a label such as `Source:`, or at least three words."""
_RULE = re.compile(r":?[-=_~]{3,}:?")


def drop_non_sample_rows(rows: Rows) -> Rows:
    """Return `rows` without horizontal rules, and without the totals and notes at their end."""
    rows = [row for row in rows if not _is_rule(row)]
    end = len(rows)
    while end > 1 and _is_footer(rows[end - 1], rows[0]):
        end -= 1
    return rows[:end]


def _is_rule(row: list[str]) -> bool:
    return all(map(_RULE.fullmatch, filter(None, row)))


def _is_footer(row: list[str], first_row: list[str]) -> bool:
    label, *cells = filter(None, row)
    first_label, *first_cells = filter(None, first_row)
    # A label in another column than the first row's is a value of a sample without an id.
    if row.index(label) > first_row.index(first_label):
        return False
    if _TOTAL.fullmatch(label):
        return not _TOTAL.fullmatch(first_label)
    if _STATISTIC.fullmatch(label):
        # `Max` or `N` may be a sample, which then has a cell for each column.
        return len(cells) < len(first_cells) and all(map(is_number_like, cells))
    return not cells and bool(_NOTE.fullmatch(label)) and not _NOTE.fullmatch(first_label)
