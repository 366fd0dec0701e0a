"""The distinct values of a column, whatever types they came in, and those that stand for gaps."""

import datetime as dt
import unicodedata
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import InputError

#: A gap, a number, a moment, or text without outer spaces. An int is one that no float holds.
Cell = None | float | int | dt.datetime | str

#: From here on, floats skip integers.
EXACT_INTEGERS = 2**53
#: Text that is a gap in any column. `read_csv` makes gaps of it in one library and not in another.
_GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
#: Text that is a gap among numbers or dates, but may be a level.
_UNKNOWN = frozenset(
    {"none", "unknown", "missing", "n.a.", "n.a", "nil", "?", ".", "-", "--", "–", "—"}
)


class Cells(NamedTuple):
    """The distinct `values` of a column, as they were `given`, and which is that `of_row`."""

    values: list[Cell]
    given: list[object]
    of_row: Array

    @classmethod
    def of(cls, where: str, vector: Array) -> "Cells":
        """Read a column; `where` names it in errors."""
        if vector.dtype.kind in "biufmM":
            distinct, index = np.unique(vector, return_inverse=True)
            if vector.dtype.kind in "mM":
                distinct = distinct.astype(f"{vector.dtype.kind}8[us]")
            given = distinct.tolist()
        else:
            items = vector.tolist()
            try:
                seen = {item: number for number, item in enumerate(dict.fromkeys(items))}
            except TypeError:  # a list or a dict, which `cell_of` names
                given, index = items, np.arange(len(items))
            else:
                given, index = list(seen), np.fromiter(map(seen.get, items), np.intp, len(items))
        return cls([cell_of(where, value) for value in given], given, index)

    @property
    def known(self) -> list[Cell]:
        """The values that are not gaps, were this a column of numbers or dates."""
        return [value for value in self.values if not is_unknown(value)]

    @property
    def counts(self) -> Array:
        """How many rows have each value."""
        return np.bincount(self.of_row, minlength=len(self.values))


def folded(text: str) -> str:
    """Return text without the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).lstrip("\ufeff").casefold().split())


def is_unknown(value: Cell) -> bool:
    """Tell whether a value stands for a gap among numbers or dates."""
    return value is None or (isinstance(value, str) and value.casefold() in _UNKNOWN)


def is_missing(value: object) -> bool:
    """Tell whether an object is some library's missing value."""
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except (TypeError, ValueError):  # pandas' NA refuses to be true or false
        return not np.iterable(value)


def in_utc(moment: dt.datetime) -> dt.datetime:
    """Return a moment as a plain one, in UTC if it has a time zone."""
    return moment.replace(tzinfo=None) - (moment.utcoffset() or dt.timedelta())


def spelled(level: Cell) -> str:
    """Return a level as text; a gap is the empty text."""
    if isinstance(level, float):
        return np.format_float_positional(level, trim="-")
    if isinstance(level, dt.datetime):
        level = in_utc(level)
    return "" if level is None else str(level).removesuffix(" 00:00:00")


def cell_of(where: str, value: object) -> Cell:
    """Return a value of any library as a cell."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return None if (text := value.strip()).casefold() in _GAPS else text
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, dt.datetime):
        return dt.datetime.combine(value.date(), value.timetz())
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.timedelta):
        return value / dt.timedelta(days=1)
    if isinstance(value, dt.time) or type(value).__name__ in ("Period", "Interval"):
        return str(value)
    if isinstance(value, int | np.integer) and abs(int(value)) > EXACT_INTEGERS:
        return int(value)
    return _number(where, value)


def _number(where: str, value: object) -> float:
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise _NotACellError(
            f"{where} holds a {type(value).__name__} ({error}). Give it numbers, text or dates, "
            "or drop it."
        ) from None


class _NotACellError(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is neither number nor text."""
