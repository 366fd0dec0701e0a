"""The distinct values of a column, whatever types they came in, and the codes of its levels.

A code means the same in every table, whichever levels that happens to hold. It is lenient: "Web "
is "web", and "71" is 71. Levels that must not be merged so are told apart by their exact spelling.
"""

import datetime as dt
import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..privacy import LEAST_ROWS

_TRUTHS = {"true": 1.0, "false": 0.0}
#: Hashes start here, far above any number that is a level.
FIRST_HASH = 2**52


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
                given = items
                index = np.arange(len(items))
            else:
                given = list(seen)
                index = np.fromiter(map(seen.get, items), np.intp, len(items))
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


def code_of(level: Cell) -> float:
    """Return the lenient code of a level: itself if it is a number, and else a hash of it."""
    if isinstance(level, float):
        return level
    text = folded(spelled(level))
    if re.fullmatch(r"-?[0-9]{1,15}([.,]0+|\.[0-9]+)?", text):
        return float(text.replace(",", "."))
    return _TRUTHS.get(text, _hashed(text))


def spellings_of(cells: Cells) -> list[str]:
    """Return each distinct value exactly as it was given."""
    pairs = zip(cells.given, cells.values, strict=True)
    return [given if isinstance(given, str) else spelled(value) for given, value in pairs]


def told_apart(cells: Cells, is_declared: bool) -> tuple[str, ...]:
    """Return the levels that share a lenient code, though they differ, such as "071" and "71".

    Declared levels always differ. Others may vary in case and spaces, and in how a gap is spelt.
    """
    alike = defaultdict(list)
    for value, spelling in zip(cells.values, spellings_of(cells), strict=True):
        if is_declared or value is not None:
            alike[code_of(value)].append(spelling)
    key = str if is_declared else folded
    return tuple(s for group in alike.values() if len(set(map(key, group))) > 1 for s in group)


def common_levels(cells: Cells, is_declared: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the levels that enough rows have, commonest first, and those that are told apart."""
    exact = spellings_of(cells)
    counts = cells.counts
    frequent = {each for each, count in zip(exact, counts, strict=True) if count >= LEAST_ROWS}
    apart = tuple(each for each in told_apart(cells, is_declared) if each in frequent)
    codes = codes_of(cells if is_declared else _without_stops(cells), apart)
    # Each level goes by its commonest spelling.
    order = np.argsort(-counts, kind="stable")
    _, first, level = np.unique(codes[order], return_index=True, return_inverse=True)
    totals = np.bincount(level, counts[order])
    kept = order[first[np.argsort(-totals, kind="stable")[: (totals >= LEAST_ROWS).sum()]]]
    return tuple(exact[i] if exact[i] in apart else spelled(cells.values[i]) for i in kept), apart


def codes_of(cells: Cells, apart: Collection[str], levels: Sequence[str] = ()) -> Array:
    """Return the code of each distinct value. Those that are told `apart` get an exact one.

    A value that is one of the `levels` but for a full stop at its end gets that level's code.
    """
    apart = set(apart)
    given = zip(cells.values, spellings_of(cells), strict=True)
    codes = np.array([_hashed(f"={s}") if s in apart else code_of(value) for value, s in given])
    if not any(each.endswith(".") for each in (*levels, *map(spelled, cells.values))):
        return codes
    known = Cells.of("levels", np.array(levels, dtype=object))
    own = codes_of(known, apart)
    stems = codes_of(_without_stops(known), ())
    of_stem = dict(zip(stems[::-1], own[::-1], strict=True))
    pairs = zip(codes_of(_without_stops(cells), ()), codes, strict=True)
    nearest = [of_stem.get(stem, code) for stem, code in pairs]
    return np.where(np.isin(codes, own), codes, nearest)


def _without_stops(cells: Cells) -> Cells:
    values = [each.rstrip(". ") or each if isinstance(each, str) else each for each in cells.values]
    return Cells(values, cells.given, cells.of_row)


def _hashed(text: str) -> float:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return float(FIRST_HASH + int.from_bytes(digest))
