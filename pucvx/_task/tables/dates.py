"""Dates that came as text, with the day or the month first; and dates as numbers of days."""

import datetime as dt
import re
from functools import lru_cache
from typing import Any

from .cells import folded, in_utc

EPOCH = dt.datetime(1970, 1, 1)

#: How to name each spelling to a user. With the year first, both read the same.
DATE_SPELLINGS = {"dmy": "the day first", "mdy": "the month first"}

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ")
_CLOCK = re.compile(
    r"(?:^|t|,? +)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?$"
)


def days_in(value: Any, order: str) -> float | None:
    """Return the days since 1970 that a cell holds, if it is a date in this `order`.

    A time of day with no date falls on the first of those days.
    """
    if isinstance(value, str):
        value = _moment(value, order)
    return (value - EPOCH) / dt.timedelta(days=1) if isinstance(value, dt.datetime) else None


def resembles_date(value: Any) -> bool:
    """Tell whether text has a day, a word and a year, as a date in another language has."""
    return isinstance(value, str) and bool(re.match(r"\d\d?\W.{2,20}\W(19|20)\d\d\b", value))


def hints_at_time(value: Any) -> bool:
    """Tell whether text has a clock, or a year or a month's name beside another number."""
    parts = re.findall(r"\d+|[a-z]+", value.casefold()) if isinstance(value, str) else []
    numbers = [part for part in parts if part.isdecimal()]
    has_year = len(numbers) > 1 and any(re.fullmatch(r"(19|20)\d\d", n) for n in numbers)
    return bool(has_year or (numbers and (any(map(_month, parts)) or re.search(r"\d:\d", value))))


def _moment(text: str, order: str) -> dt.datetime | None:
    try:
        if re.match(r"(\d{4}-\d\d-\d\d([T ]\d\d:[-+:.\dZ]+)?|\d{8}T[-+:.\dZ]+)$", text):
            return in_utc(dt.datetime.fromisoformat(text))
        text = _WEEKDAY.sub("", folded(text))
        text = re.sub(r"( [\d:]{8})( \d{4})$", r"\2\1", text)  # C's ctime has the year last
        if not (clock := _CLOCK.search(text)):
            return _day(text, order)
        day = _day(text[: clock.start()], order) if clock.start() else EPOCH
        return day and day + _time(*clock.groups())
    except (ValueError, OverflowError):  # such as a thirteenth month
        return None


@lru_cache(maxsize=4096)
def _day(text: str, order: str) -> dt.datetime | None:
    fields = re.findall(r"\d+|[^-/., \d年月日]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    named = [number for field in fields if (number := _month(field))]
    digits = [field for field in fields if field.isdecimal()]
    if len(named) > 1 or len(named) + len(digits) != len(fields):
        return None
    lengths = [len(field) for field in digits]
    if len(fields) == 2 and 4 in lengths and (named or 2 in lengths):  # a whole month
        month, year = sorted([*named, *map(int, digits)])
        return dt.datetime(year, month, 1) if 1800 < year < 2200 else None
    if len(fields) != 3 or not (lengths[0] == 4 or lengths[-1] in (2, 4)):
        return None
    if lengths[0] == 4:
        month, day = *named, *map(int, digits[1:])
        return dt.datetime(int(digits[0]), month, day)
    *rest, year = map(int, digits)
    month, day = (*named, *rest) if named or order == "mdy" else rest[::-1]
    return dt.datetime(year + (lengths[-1] == 2) * (2000 if year < 69 else 1900), month, day)


def _month(field: str) -> int | None:
    matches = (n for n, name in enumerate(_MONTHS, 1) if len(field) > 2 and name.startswith(field))
    return next(matches, None)


def _time(*fields: str | None) -> dt.timedelta:
    half, sign = fields[3:5]
    hour, minute, second, *zone = (float(field or 0) for field in (*fields[:3], *fields[5:]))
    if half:
        hour = hour % 12 + 12 * (half == "pm")
    offset = dt.timedelta(hours=zone[0], minutes=zone[1]) * (-1 if sign == "-" else 1)
    return dt.timedelta(hours=hour, minutes=minute, seconds=second) - offset
