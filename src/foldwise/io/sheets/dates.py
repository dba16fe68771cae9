"""Parse a sheet column of dates as days since 1970-01-01."""

import re
from collections.abc import Collection
from datetime import date, datetime

from foldwise.core.messages import UserError

_TIME_OF_DAY = re.compile(r"(?i)[T ]+\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|utc|[+-]\d\d:?\d\d)?$")
_DATE_LIKE = re.compile(
    r"(?i)\d{4}-\d\d?-\d\d?|\d\d?-\d\d?-(\d\d){1,2}|(19|20)\d{6}"
    r"|(\d\d?-?[a-z]{3,9}-?|[a-z]{3,9}-\d\d?-)(\d\d){1,2}"
)
_UNAMBIGUOUS_FORMATS = (
    *("%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d%b%Y"),
    *("%d-%b-%y", "%d%b%y"),
)
_FORMATS_BY_ORDER = {
    "day_first": ("%d-%m-%Y", "%d-%m-%y"),
    "month_first": ("%m-%d-%Y", "%m-%d-%y"),
}
_FOUR_DIGIT_YEAR = re.compile(r"\d{4}")
_MAX_TWO_DIGIT_SPAN_DAYS = 60 * 365
_EPOCH = date(1970, 1, 1).toordinal()


def _normalize_date(cell: str) -> str:
    return re.sub(r"[-/., ]+", "-", _TIME_OF_DAY.sub("", cell.strip()))


def is_date_like(cell: str) -> bool:
    return _DATE_LIKE.fullmatch(_normalize_date(cell)) is not None


def parse_dates(cells: Collection[str], date_order: str | None) -> dict[str, float] | None:
    """Return the day number of each of the distinct `cells`, or None unless all are dates.

    Raises `UserError` if the order of day and month, or the century, is ambiguous.
    """
    if not all(map(is_date_like, cells)):
        return None
    orders = [date_order] if date_order else list(_FORMATS_BY_ORDER)
    candidates = [
        days
        for order in orders
        if (days := _parse_with_formats(cells, (*_UNAMBIGUOUS_FORMATS, *_FORMATS_BY_ORDER[order])))
    ]
    if not candidates:
        return None
    days = candidates[0]
    # No locale writes the month first with points.
    ambiguous = [cell for cell in cells if days[cell] != candidates[-1][cell] and "." not in cell]
    if ambiguous:
        raise UserError(
            f"'{ambiguous[0]}' could have the day or the month first. Set `date_order` "
            "(--date-order) to `day_first` or `month_first`, or write dates as 2021-05-24."
        )
    short_dates = [cell for cell in cells if not _FOUR_DIGIT_YEAR.search(cell)]
    if short_dates and max(days.values()) - min(days.values()) > _MAX_TWO_DIGIT_SPAN_DAYS:
        raise UserError(f"the century of '{short_dates[0]}' is ambiguous. Write four-digit years.")
    return days


def _parse_with_formats(cells: Collection[str], formats: tuple[str, ...]) -> dict[str, float]:
    """Return the day number of each cell, or {} if one has none of the `formats`."""
    days: dict[str, float] = {}
    remaining_formats = list(formats)
    for cell in cells:
        for date_format in remaining_formats:
            try:
                parsed = datetime.strptime(_normalize_date(cell), date_format)
            except ValueError:
                continue
            days[cell] = parsed.toordinal() - _EPOCH
            # The next cell most likely has the same format.
            remaining_formats.sort(key=date_format.__ne__)
            break
        else:
            return {}
    return days
