"""The distinct values of a column, whatever types they came in, and the codes of its levels.

A code means the same in every table, whichever levels that happens to hold. It is lenient: "Web "
is "web", and "71" is 71. Levels that must not be merged so are told apart by their exact spelling.
"""

import datetime as dt
import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import InputError
from ..privacy import LEAST_ROWS
from .containers import EXACT_INTEGERS, Vector, in_microseconds

#: A gap, a number, a moment, or text without outer spaces. An int is one that no float holds.
Cell = None | float | int | dt.datetime | str

#: Hashes start here, far above any number that is a level.
FIRST_HASH = 2**52
TRUTHS = {"true": 1.0, "false": 0.0}
#: Text that is a gap in any column. `read_csv` makes gaps of it in one library and not in another.
_GAPS = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"}
#: Text that is a gap among numbers or dates, but may be a level.
_UNKNOWN = {"none", "unknown", "missing", "n.a.", "n.a", "nil", "?", ".", "-", "--", "–", "—"}


@dataclass(eq=False)
class Cells:
    """A `vector` that is being read, and `where` it is in the words of an error.

    Its distinct values are found only on demand, since a column of numbers has no need of them.
    """

    where: str
    vector: Vector

    @classmethod
    def of(cls, where: str, values: Array | Sequence[str]) -> "Cells":
        """Return the cells of some values that have no declared type."""
        return cls(where, Vector(np.asarray(values, getattr(values, "dtype", object))))

    @cached_property
    def distinct(self) -> tuple[list[object], Array]:
        """The distinct values as they were given, and which of them each row has."""
        if self.vector.kind in "biufmM":
            given, of_row = np.unique(self.vector.values, return_inverse=True)
            return in_microseconds(given).tolist(), of_row
        items = self.vector.values.tolist()
        try:
            seen = {item: number for number, item in enumerate(dict.fromkeys(items))}
        except TypeError:  # a list or a dict, which `_cell_of` names
            return items, np.arange(len(items))
        return list(seen), np.fromiter(map(seen.get, items), np.intp, len(items))

    @cached_property
    def values(self) -> list[Cell]:
        """The distinct values."""
        return [_cell_of(self.where, given) for given in self.distinct[0]]

    @cached_property
    def spellings(self) -> list[str]:
        """Each of the `values` exactly as it was written."""
        pairs = zip(self.distinct[0], self.values, strict=True)
        return [given if isinstance(given, str) else spelled(value) for given, value in pairs]

    @property
    def of_row(self) -> Array:
        """Which of the `values` each row has."""
        return self.distinct[1]

    @property
    def counts(self) -> Array:
        """How many rows have each of the `values`."""
        return np.bincount(self.of_row, minlength=len(self.values))

    def error(self, complaint: str) -> InputError:
        """Return an error that names the column."""
        return InputError(f"{self.where} {complaint}")


class Block(NamedTuple):
    """A column once read: one number a row, a text's `terms`, and how a quantity was written."""

    values: Array
    terms: sparse.csr_array | None = None
    spelling: str = ""
    unit: str = ""
    zone: str = ""


def _cell_of(where: str, value: object) -> Cell:
    """Return a value of any library as a cell."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return None if (text := value.strip()).casefold() in _GAPS else text
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = in_microseconds(np.asarray(value)).item()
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
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise _NotACellError(
            f"{where} holds a {type(value).__name__} ({error}). Give it numbers, text or dates, "
            "or drop it."
        ) from None


class _NotACellError(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is neither number nor text."""


def is_missing(value: object) -> bool:
    """Tell whether an object is some library's missing value."""
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except (TypeError, ValueError):  # pandas' NA refuses to be true or false
        return not np.iterable(value)


def is_unknown(value: Cell) -> bool:
    """Tell whether a value stands for a gap among numbers or dates."""
    return value is None or (isinstance(value, str) and value.casefold() in _UNKNOWN)


def folded(text: str) -> str:
    """Return text without the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).lstrip("\ufeff").casefold().split())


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


def code_of(level: Cell) -> float:
    """Return the lenient code of a level: itself if it is a number, and else a hash of it."""
    if isinstance(level, float):
        return level
    text = folded(spelled(level))
    if re.fullmatch(r"-?[0-9]{1,15}([.,]0+|\.[0-9]+)?", text):
        return float(text.replace(",", "."))
    return TRUTHS.get(text, _hashed(text))


def told_apart(cells: Cells) -> tuple[str, ...]:
    """Return the levels that share a lenient code, though they differ, such as "071" and "71".

    Declared levels always differ. Others may vary in case and spaces, and in how a gap is spelt.
    """
    alike = defaultdict(list)
    for value, spelling in zip(cells.values, cells.spellings, strict=True):
        if cells.vector.is_declared or value is not None:
            alike[code_of(value)].append(spelling)
    key = str if cells.vector.is_declared else folded
    return tuple(s for group in alike.values() if len(set(map(key, group))) > 1 for s in group)


def common_levels(cells: Cells) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the levels that enough rows have, commonest first, and those that are told apart."""
    exact = cells.spellings
    counts = cells.counts
    frequent = {each for each, count in zip(exact, counts, strict=True) if count >= LEAST_ROWS}
    apart = tuple(each for each in told_apart(cells) if each in frequent)
    codes = _codes(cells, code_of if cells.vector.is_declared else _code_of_stem, set(apart))
    # Each level goes by its commonest spelling.
    order = np.argsort(-counts, kind="stable")
    _, first, level = np.unique(codes[order], return_index=True, return_inverse=True)
    totals = np.bincount(level, counts[order])
    kept = order[first[np.argsort(-totals, kind="stable")[: (totals >= LEAST_ROWS).sum()]]]
    return tuple(exact[i] if exact[i] in apart else spelled(cells.values[i]) for i in kept), apart


def codes_of(cells: Cells, apart: Collection[str], levels: Sequence[str] = ()) -> Array:
    """Return the code of each row. Levels that are told `apart` get an exact one.

    A value that is one of the `levels` but for a full stop at its end gets that level's code.
    """
    codes = _codes(cells, code_of, set(apart))
    if any(each.endswith(".") for each in (*levels, *map(spelled, cells.values))):
        known = Cells.of("levels", levels)
        own = _codes(known, code_of, set(apart))
        of_stem = dict(zip(_codes(known, _code_of_stem)[::-1], own[::-1], strict=True))
        pairs = zip(_codes(cells, _code_of_stem), codes, strict=True)
        codes = np.where(np.isin(codes, own), codes, [of_stem.get(s, code) for s, code in pairs])
    return codes[cells.of_row]


def _codes(cells: Cells, code: Callable[[Cell], float], apart: Collection[str] = ()) -> Array:
    pairs = zip(cells.values, cells.spellings, strict=True)
    return np.array([_hashed(f"={s}") if s in apart else code(value) for value, s in pairs])


def _code_of_stem(level: Cell) -> float:
    return code_of((level.rstrip(". ") or level) if isinstance(level, str) else level)


def _hashed(text: str) -> float:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return float(FIRST_HASH + int.from_bytes(digest))
