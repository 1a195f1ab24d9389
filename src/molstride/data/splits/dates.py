"""Dates as people write them, put in order. Day and month are never guessed."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

# Spelt out, because the standard library's names follow the locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_CLOCK = re.compile(
    r"(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)?(?: ?UTC)?$", re.IGNORECASE
)
_LAYOUTS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII).fullmatch
    for pattern in (
        r"(?P<year>\d{4})",
        r"(?P<year>\d{4})[-/. ](?P<month>\d\d?|[a-z]{3,})(?:[-/. ](?P<day>\d\d?))?",
        r"(?:(?P<day>\d\d?)[-/. ]*)?(?P<month>[a-z]{3,})[-/., ]*(?P<year>\d{4})",
        r"(?P<month>[a-z]{3,})[-/. ]+(?P<day>\d\d?)[-/., ]+(?P<year>\d{4})",
        r"(?P<month>\d\d?)[-/.](?P<year>\d{4})",
    )
]
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})", re.ASCII).fullmatch
# A fraction needs five digits before it, as a spreadsheet's day count has: 3.2024 is a month.
_COUNT = re.compile(r"\d{1,19}(?:\.0)?|\d{5,19}\.\d+", re.ASCII).fullmatch
_PACKED_YEAR_LAST = re.compile(r"[0-3]?\d[0-3]\d(?:19|20)\d\d").fullmatch
_PACKED_YEAR_FIRST = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d").fullmatch


class DateError(ValueError):
    """Why `cell` cannot be put in order."""

    def __init__(self, cell: str, reason: str) -> None:
        super().__init__(f"{cell[:40]!r} {reason}" if cell else "the date is missing")
        self.cell = cell


def order_of(cells: Sequence[str]) -> np.ndarray:
    """float64 [cells], growing with time. A column of plain numbers is its own order."""
    distinct = list(dict.fromkeys(cells))
    if "" in distinct:
        raise DateError("", "")
    if all(map(_COUNT, distinct)):
        _refuse_packed_dates_out_of_order(distinct)
        times = {cell: float(cell) for cell in distinct}
    else:
        day_first = _day_first(distinct)
        times = {cell: _moment(cell, day_first).timestamp() for cell in distinct}
    return np.array([times[cell] for cell in cells])


def _refuse_packed_dates_out_of_order(numbers: list[str]) -> None:
    others = [number for number in numbers if not _PACKED_YEAR_FIRST(number)]
    if others and all(map(_PACKED_YEAR_LAST, numbers)):
        raise DateError(others[0], "looks like a date with the year last")
    if 0 < len(others) < len(numbers) / 2:
        raise DateError(others[0], "is not YYYYMMDD, as the other dates are")


def _day_first(cells: list[str]) -> bool:
    """Whether 01/02/2024 is in February. Only a number above 12 in the column can tell."""
    found = {cell: _YEAR_LAST(_CLOCK.sub("", cell)) for cell in cells}
    pairs = {cell: (int(match[1]), int(match[2])) for cell, match in found.items() if match}
    day_first = [cell for cell, (first, second) in pairs.items() if first > 12 >= second]
    month_first = [cell for cell, (first, second) in pairs.items() if second > 12 >= first]
    if day_first and month_first:
        raise DateError(month_first[0], f"has the month first, but {day_first[0]!r} the day")
    either = [cell for cell, pair in pairs.items() if pair[0] != pair[1] and max(pair) <= 12]
    if either and not day_first and not month_first:
        raise DateError(either[0], "is ambiguous: the day or the month could be first")
    return bool(day_first)


def _moment(cell: str, day_first: bool) -> datetime:
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        try:
            moment = _written(cell, day_first)
        except (ValueError, KeyError):
            raise DateError(cell, "is not a date with a four-digit year") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _written(cell: str, day_first: bool) -> datetime:
    hour = minute = second = 0
    if clock := _CLOCK.search(cell):
        cell = cell[: clock.start()]
        hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
        if clock[4]:
            hour = hour % 12 + 12 * (clock[4].lower() == "pm")
    if match := _YEAR_LAST(cell):
        day, month = (match[1], match[2]) if day_first else (match[2], match[1])
        return datetime(int(match[3]), int(month), int(day), hour, minute, second)
    for layout in _LAYOUTS:
        if match := layout(cell):
            fields = match.groupdict()
            month = fields.get("month") or "1"
            number = int(month) if month.isdigit() else _MONTHS[month.lower()]
            day = fields.get("day") or "1"
            return datetime(int(fields["year"]), number, int(day), hour, minute, second)
    raise ValueError(cell)
