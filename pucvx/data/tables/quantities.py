"""Numbers and dates that came as text. A column is read in the one spelling that fits all cells."""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TypeVar

import numpy as np
from dateutil import parser

from .cells import TRUTHS, Block, Cell, Cells, folded, in_utc, is_unknown, spelled
from .containers import EXACT_INTEGERS

_EPOCH = dt.datetime(1970, 1, 1)
#: The unit of a column of durations.
DURATION = "durations"
#: How to name each spelling to a user.
_MARKS = {".": "a decimal point", ",": "a decimal comma"}
ORDERS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}

_CURRENCY = r"[$€£¥₹]|r\$|chf|eur|usd|gbp"
_AFFIXED = re.compile(
    rf"(?P<sign>[-+]?)\s*(?P<before>{_CURRENCY})?\s*(?P<digits>[-+]?[\d.,' ]*\d(?:e[-+]?\d+)?)"
    rf"(?P<minus>-)?(?:\s*(?P<after>%|{_CURRENCY})|(,-)?\s*(?P<word>°?[^\W\d][^\s\d]{{0,9}}))?"
)
_GROUPED = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}(?P<gap>[{other}' ])(\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(\{mark}\d+)?(e[-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_WORDS = TRUTHS | {"inf": np.inf, "-inf": -np.inf}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[-+:.\dZ]+)?|\d{8}T[-+:.\dZ]+")
#: Three numbers, of which the day and the month could stand either way round.
_FIELDS = re.compile(r"(?<![\d:.])(\d{1,4})[-/.年] ?(\d\d?)[-/.月] ?(\d{2,4}|\d(?!\.))日?(?![\d.])")
_YEAR = re.compile(r"(?<!\d)(1[89]|2[01])\d\d(?!\d)")
#: dateutil finds a date even in "12" or "May", so it gets only text with a year or a clock.
_DATED = re.compile(rf"{_YEAR.pattern}|\d:\d\d|\d\W?[A-Za-z]{{3,9}}\W*\d\d$|[a-z] \d+, \d\d$")
_CLOCK_OR_MONTH = re.compile(r"\d:\d\d|^(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\W\d\d$")
#: No number or date has more characters.
_LONGEST = 64
#: A field with so many different values is the day of the month, and no year.
_DAYS_A_MONTH = 28
#: A year of two digits that lies so far ahead may be a century late.
_YEARS_AHEAD = 10

_AS_LEVELS = 'If its values are codes, say so with .astype("category").'
_REMEDIES = {
    "number": "Convert it, as with read_csv(decimal=..., thousands=..., na_values=...) or "
    f"pandas.to_numeric or to_timedelta. {_AS_LEVELS}",
    "date": f"Convert it, as with pandas.to_datetime(..., format=...). {_AS_LEVELS}",
}

_Value = TypeVar("_Value")


def read(cells: Cells, kind: str, usual: str = "", is_strict: bool = True) -> Block:
    """Return each row's number, or its days since 1970 if the `kind` is "date".

    The `usual` spelling decides between two that fit. A gap is NaN, and unless it `is_strict`, so
    is a cell that cannot be read.
    """
    values, _, zone = cells.vector
    if kind == "date" and cells.vector.kind == "M":
        block = Block((values - np.datetime64(0, "us")) / np.timedelta64(1, "D"), zone=zone)
    elif kind != "date" and cells.vector.kind == "m":
        block = Block(values / np.timedelta64(1, "D"), unit=DURATION)
    elif kind != "date" and cells.vector.kind in "biuf":
        block = Block(values.astype(float, copy=False))
    else:
        block = _dates(cells, usual) if kind == "date" else _numbers(cells, usual)
        for cell, value in zip(cells.values, block.values, strict=True):
            if is_strict and np.isnan(value) and not is_unknown(cell):
                raise cells.error(
                    f"should hold {kind}s, but has cells such as {spelled(cell)!r:.60}. "
                    + _REMEDIES[kind]
                )
        block = block._replace(values=block.values[cells.of_row])
    if np.isinf(block.values).any():
        raise cells.error("has infinite values. Replace them, with gaps if need be.")
    return block


def is_number(cell: Cell) -> bool:
    """Tell whether a cell is a number in some spelling."""
    return any(_number_in(cell, mark) is not None for mark in _MARKS)


def is_date(cell: Cell) -> bool:
    """Tell whether a cell is a date in some order."""
    return any(_moment_in(_year_first(cell, order)) for order in ORDERS)


def resembles_date(cell: Cell) -> bool:
    """Tell whether a cell has a clock, a month, or a year and small numbers, in any language."""
    rest, years = _YEAR.subn(" ", cell) if isinstance(cell, str) else ("", 0)
    if _CLOCK_OR_MONTH.search(rest):
        return True
    return years == 1 and bool(re.fullmatch(r"\D{0,20}(\d\d?(\D{1,20}|$))+", rest))


def unit_in(cell: Cell) -> str:
    """Return the currency, per cent sign or word that goes with a number."""
    parts = _parts(cell) if isinstance(cell, str) else None
    return parts[2] if parts else ""


def is_currency(unit: str) -> bool:
    """Tell whether a unit is money, whose sign is often left out and never changes a number."""
    return bool(re.fullmatch(_CURRENCY, unit))


def check_integers(cells: Cells) -> None:
    """Refuse integers that differ, but not as floats."""
    values = cells.vector.values
    if values.dtype.kind == "O":
        values = np.array([each for each in values if isinstance(each, int)], dtype=object)
    if values.dtype.kind not in "iuO" or np.abs(values).max(initial=0) <= EXACT_INTEGERS:
        return
    if len(np.unique(values)) > len(np.unique(values.astype(float))):
        raise cells.error(
            f"has integers such as {values.max()}, too long to be told apart as numbers. "
            f"Subtract the least. {_AS_LEVELS}"
        )


def _numbers(cells: Cells, usual: str) -> Block:
    numbers, mark = _in_one_spelling(cells, _number_in, _MARKS, usual, "number")
    if any(isinstance(each, dt.timedelta | np.timedelta64) for each in cells.distinct[0]):
        return Block(np.array(numbers, float), spelling=mark, unit=DURATION)
    units = {unit_in(cell): cell for cell, own in zip(cells.values, numbers, strict=True) if own}
    if all(map(is_currency, units.keys() - {""})):
        units.pop("", None)
    if len(units) > 1:
        first, second, *_ = map(spelled, units.values())
        raise cells.error(
            f"mixes units, as in {first!r} and {second!r}. Convert it to numbers in one unit. "
            f"{_AS_LEVELS}"
        )
    return Block(np.array(numbers, float), spelling=mark, unit=max(units, default=""))


def _dates(cells: Cells, usual: str) -> Block:
    texts, order = _in_one_spelling(cells, _year_first, _orders(cells), usual, "date")
    moments = list(map(_moment_in, texts))
    dated = [(cell, each) for cell, each in zip(cells.values, moments, strict=True) if each]
    zones = {moment.strftime("%z"): cell for cell, moment in dated}
    if "" in zones and len(zones) > 1:
        raise cells.error(
            f"has times with a time zone, and others without, such as '{zones['']}'. Give "
            "them all one, as with .dt.tz_localize(...)."
        )
    latest = dt.date.today().year + _YEARS_AHEAD
    for cell, moment in dated:
        if moment.year > latest and str(moment.year) not in str(cell):
            raise cells.error(
                f"has a year of two digits in {cell!r}, which could be {moment.year} or "
                f"{moment.year - 100}. Write the years in full."
            )
    days = [(in_utc(each) - _EPOCH) / dt.timedelta(days=1) if each else None for each in moments]
    return Block(np.array(days, float), spelling=order, zone=max(zones, default=""))


def _in_one_spelling(
    cells: Cells,
    parse: Callable[[Cell, str], _Value | None],
    spellings: Mapping[str, str],
    usual: str,
    kind: str,
) -> tuple[list[_Value | None], str]:
    """Return what each distinct cell says, and the spelling if the cells show it."""
    readings = {each: [parse(cell, each) for cell in cells.values] for each in spellings}
    disputed = [
        (cell, dict(zip(spellings, values, strict=True)))
        for cell, *values in zip(cells.values, *readings.values(), strict=True)
        if len(set(values)) > 1
    ]
    misfits = {each: cell for cell, said in disputed for each in said if said[each] is None}
    fitting = [each for each in spellings if each not in misfits]
    if not fitting:
        first, *_, second = dict.fromkeys(misfits.values())
        raise cells.error(f"mixes two spellings, {first!r} and {second!r}. {_REMEDIES[kind]}")
    if usual in fitting:
        return readings[usual], usual
    for cell, said in disputed:
        if len({said[each] for each in fitting}) > 1:
            choice = " or ".join(spellings[each] for each in fitting)
            raise cells.error(
                f"has {cell!r}, which could have {choice}, and no cell shows which. "
                + _REMEDIES[kind]
            )
    return readings[fitting[0]], fitting[0] if disputed or len(spellings) == 1 else ""


def _number_in(cell: Cell, mark: str) -> float | None:
    """Return the number that a cell holds, if it is one with the decimal `mark`."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, float | int) else None
    if (parts := _parts(cell.removesuffix(mark))) is None:
        return _WORDS.get(cell.casefold())
    sign, digits, _ = parts
    if not _GROUPED[mark].fullmatch(digits):
        return None
    return sign * float(re.sub(rf"[^-+\de\{mark}]", "", digits).replace(",", "."))


@lru_cache(maxsize=4096)
def _parts(text: str) -> tuple[int, str, str] | None:
    """Return the sign, the digits and the unit."""
    if len(text) > _LONGEST:
        return None
    text = folded(text.replace("²", "sq")).translate(str.maketrans("−–’", "--'")).lstrip("'")
    in_brackets = text.startswith("(") and text.endswith(")")  # as accountants write a loss
    if not (found := _AFFIXED.fullmatch(text[1:-1] if in_brackets else text)):
        return None
    sign = -1 if in_brackets or found["sign"] == "-" or found["minus"] else 1
    return sign, found["digits"], found["before"] or found["after"] or found["word"] or ""


def _orders(cells: Cells) -> Mapping[str, str]:
    """Return the orders to try. With years of two digits, only the days' variety shows which."""
    found = (_FIELDS.search(cell) for cell in cells.values if isinstance(cell, str))
    short = [each.groups() for each in found if each and len(each[1] + each[3]) <= 4]
    for order in "dmy", "ymd":
        days = {int(fields[order.index("d")]) for fields in short}
        if len(days) >= _DAYS_A_MONTH and max(days) <= 31:
            return {order: ORDERS[order]}
    return ORDERS


def _year_first(cell: Cell, order: str) -> Cell:
    """Return a cell with its date as ISO 8601 has it, or None if that is not in this `order`.

    Left to itself, dateutil would swap the day and the month of any cell that does not fit.
    """
    if not isinstance(cell, str) or _ISO.match(cell) or not (found := _FIELDS.search(cell)):
        return cell
    fields = dict(zip("ymd" if len(found[1]) == 4 else order, found.groups(), strict=True))
    layout = "%Y %m %d" if len(fields["y"]) == 4 else "%y %m %d"
    try:
        day = dt.datetime.strptime("{y} {m} {d}".format(**fields), layout).date()
    except ValueError:
        return None
    return cell.replace(found[0], day.isoformat())


def _moment_in(cell: Cell) -> dt.datetime | None:
    if not isinstance(cell, str):
        return cell if isinstance(cell, dt.datetime) else None
    try:
        if _ISO.fullmatch(cell):  # a hundred times as fast
            return dt.datetime.fromisoformat(cell)
        if len(cell) > _LONGEST or not (_DATED.search(cell) or _ISO.match(cell)):
            return None
        # dateutil reads "UTC+1" as POSIX does, with the sign reversed.
        return parser.parse(re.sub(r"(UTC|GMT)(?=[-+])", "", cell), default=_EPOCH, tzinfos=_offset)
    except (ValueError, OverflowError):
        return None


def _offset(name: str | None, seconds: int | None) -> int | None:
    """Refuse a zone's name without its offset, since "CST" and "IST" each stand for several."""
    if name and seconds is None:
        raise ValueError(name)
    return seconds
