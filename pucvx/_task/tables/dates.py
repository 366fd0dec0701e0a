"""Dates that came as text, with the day or the month first; and dates as numbers of days."""

import datetime as dt
import re
from functools import lru_cache

from .cells import Cell, folded, in_utc

EPOCH = dt.datetime(1970, 1, 1)

#: How to name each spelling to a user. With the year first, both read the same.
DATE_SPELLINGS = {"dmy": "the day first", "mdy": "the month first"}

_MONTH = (
    r"(?<![a-z])(?=(...))(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    r"|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)(?![a-z])"
)
_ISO = re.compile(r"(\d{4}-\d\d-\d\d([T ]\d\d:[-+:.\dZ]+)?|\d{8}T[-+:.\dZ]+)$")
#: What `strptime` has no directive for is dropped or respelt. A clock alone gets the first day.
_TIDYING = [
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* |(?<=\d)(st|nd|rd|th)\b|(?<=\.\d{6})\d+", ""),
    (r"(?<=[\dm]) ?(z|utc|gmt)$", "+0000"),
    (r" ?(utc|gmt)(?=[-+])", ""),
    (_MONTH, r"\1"),
    (r"^(?=\d\d?:\d\d)", "1970-01-01 "),
]
#: The directive for each part of a date in which every digit is a zero, in the order of trying.
_DIRECTIVES = [
    (r"00?:00(?=.*[ap]m)", "%I:%M"),
    (r"(?<![-+:0])00?:00", "%H:%M"),
    (r"(?<=%M):00", ":%S"),
    (r"(?<=%S)\.0+", ".%f"),
    (r"[ap]m", "%p"),
    (r"(%[MSfp] ?)[-+]00:?00$", r"\1%z"),
    (r"(?<!0)0000(?!0)", "%Y"),
    (_MONTH, "%b"),
]
_ZEROS = str.maketrans("123456789", "0" * 9)


def moment_in(value: Cell, order: str) -> dt.datetime | None:
    """Return the moment that a cell holds, if it is one with its day and month in this `order`."""
    if not isinstance(value, str):
        return value if isinstance(value, dt.datetime) else None
    try:
        if _ISO.match(value):
            return dt.datetime.fromisoformat(value)
        layout = _layout(text := _tidied(value), order)
        moment = dt.datetime.strptime(text, layout) if layout else None
    except ValueError:  # such as a thirteenth month
        return None
    # With no day, a code such as 12-4711 would pass for a month.
    return moment if moment and ("%d" in layout or 1800 < moment.year < 2200) else None


def days_in(value: Cell, order: str) -> float | None:
    """Return the days since 1970 of the moment that a cell holds, if it holds one."""
    moment = moment_in(value, order)
    return None if moment is None else (in_utc(moment) - EPOCH) / dt.timedelta(days=1)


def lacks_century(value: Cell) -> bool:
    """Tell whether a date has a year of two digits, which is read as 1969 to 2068."""
    return isinstance(value, str) and "%y" in _layout(_tidied(value), "dmy")


def resembles_date(value: Cell) -> bool:
    """Tell whether text has a day, a word and a year, as a date in another language has."""
    return isinstance(value, str) and bool(re.match(r"\d\d?\W.{2,20}\W(19|20)\d\d\b", value))


def hints_at_time(value: Cell) -> bool:
    """Tell whether text has a clock, or a year or a month's name beside another number."""
    text = value.casefold() if isinstance(value, str) else ""
    numbers = re.findall(r"\d+", text)
    has_year = len(numbers) > 1 and any(re.fullmatch(r"(19|20)\d\d", n) for n in numbers)
    return bool(has_year or (numbers and re.search(rf"{_MONTH}|\d:\d", text)))


def _tidied(text: str) -> str:
    text = folded(text)
    for pattern, replacement in _TIDYING:
        text = re.sub(pattern, replacement, text)
    return text


def _layout(text: str, order: str) -> str:
    """Return the format for `strptime` that text has, or "" if it has none."""
    return "" if "%" in text else _layout_of_shape(text.translate(_ZEROS), order)


@lru_cache(maxsize=1024)
def _layout_of_shape(layout: str, order: str) -> str:
    for pattern, directive in _DIRECTIVES:
        layout = re.sub(pattern, directive, layout, count=1)
    numbers = re.findall("0+", layout)
    fields = "md" if layout.startswith("%Y") else order.replace("y", "" if "%Y" in layout else "y")
    fields = fields.replace("m", "" if "%b" in layout else "m")
    if "%Y" in layout and numbers == ["00"] * (len(fields) - 1):  # a whole month
        fields = fields.replace("d", "")
    if len(numbers) != len(fields):
        return ""
    for field in fields:
        layout = re.sub("0+", f"%{field}", layout, count=1)
    return layout if re.fullmatch(r"(%.|[-/.,: t年月日])+", layout) else ""
