"""The distinct values of a column, whatever types they came in, and the codes of levels."""

import datetime as dt
import hashlib
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import InputError

#: A gap, a number, a moment in UTC, or text without outer spaces.
Cell = None | float | dt.datetime | str

#: Text that is a gap in any column. `read_csv` makes gaps of it in one library and not in another.
_GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
#: Text that is a gap among numbers or dates, but may be a level.
_UNKNOWN = frozenset(
    {"none", "unknown", "missing", "n.a.", "n.a", "nil", "?", ".", "-", "--", "–", "—"}
)
_TRUTHS = {"true": 1.0, "false": 0.0}


class Cells(NamedTuple):
    """The distinct `values` of a column, and the position among them `of_row`."""

    values: list[Cell]
    of_row: Array

    @classmethod
    def of(cls, where: str, vector: Array) -> "Cells":
        """Read a column; `where` names it in errors."""
        if vector.dtype.kind in "biufmM":
            distinct, index = np.unique(vector, return_inverse=True)
            if vector.dtype.kind in "mM":
                distinct = distinct.astype(f"{vector.dtype.kind}8[us]")
            return cls([_cell(where, value) for value in distinct.tolist()], index)
        items = vector.tolist()
        try:
            seen = {item: number for number, item in enumerate(dict.fromkeys(items))}
        except TypeError:  # a list or a dict, which `_cell` names
            return cls([_cell(where, item) for item in items], np.arange(len(items)))
        index = np.fromiter(map(seen.__getitem__, items), np.intp, len(items))
        return cls([_cell(where, value) for value in seen], index)

    @property
    def known(self) -> list[Any]:
        """The values that are not gaps, were this a column of numbers or dates."""
        return [value for value in self.values if not is_unknown(value)]


def folded(text: str) -> str:
    """Return text without the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).lstrip("\ufeff").casefold().split())


def is_unknown(value: Cell) -> bool:
    """Tell whether a value stands for a gap among numbers or dates."""
    return value is None or (isinstance(value, str) and value.casefold() in _UNKNOWN)


def is_missing(value: Any) -> bool:
    """Tell whether an object is some library's missing value."""
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except (TypeError, ValueError):  # pandas' NA refuses to be true or false
        return np.ndim(value) == 0


def code_of(level: Cell) -> float:
    """Return the number that stands for a level: itself if it is a number, else a hash of it.

    Codes so mean the same in every table, whichever levels it happens to hold.
    """
    if isinstance(level, float):
        return level
    text = folded(spelled(level))
    if re.fullmatch(r"-?[0-9]{1,15}([.,]0+|\.[0-9]+)?", text):
        return float(text.replace(",", "."))
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()
    return _TRUTHS.get(text, float(2**52 + int.from_bytes(digest)))


def spelled(level: Cell) -> str:
    """Return a level as text; a gap is the empty text."""
    if isinstance(level, float):
        return np.format_float_positional(level, trim="-")
    return "" if level is None else str(level).removesuffix(" 00:00:00")


def _cell(where: str, value: Any) -> Cell:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return None if (text := value.strip()).casefold() in _GAPS else text
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, dt.datetime):
        return in_utc(value)
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.timedelta):
        return value / dt.timedelta(days=1)
    if isinstance(value, dt.time) or type(value).__name__ in ("Period", "Interval"):
        return str(value)
    return _number(where, value)


def in_utc(moment: dt.datetime) -> dt.datetime:
    """Return a moment as a plain one in UTC, as polars and Arrow hand theirs over."""
    plain = dt.datetime.combine(moment.date(), moment.time())
    return plain - (moment.utcoffset() or dt.timedelta())


def _number(where: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError) as error:
        raise _NotACellError(
            f"{where} holds a {type(value).__name__} ({error}). Give it numbers, text or dates, "
            "or drop it."
        ) from None


class _NotACellError(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is neither number nor text."""
