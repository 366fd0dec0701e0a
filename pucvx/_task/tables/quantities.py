"""Reading a whole column of numbers or dates in one spelling, or saying why it cannot be."""

import datetime as dt
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import InputError, warn
from .cells import Cell, Cells, is_unknown, spelled
from .dates import DATE_SPELLINGS, days_in, hints_at_time, lacks_century, moment_in, resembles_date
from .numbers import NUMBER_SPELLINGS, is_currency, number_in, unit_in
from .prose import is_prose
from .vectors import Vector

#: A column with more than so many quantities is one of quantities, up to this share of other text.
_MANY, _STRAYS = 10, 0.2
#: So many of a column's distinct values tell its kind.
_SAMPLED = 500
#: No number or date has more characters.
_LONGEST = 64
#: The unit of a column of durations.
DURATION = "durations"
_AS_LEVELS = 'If its values are codes, say so with .astype("category").'


class _Kind(NamedTuple):
    parse: Callable[[Cell, str], float | None]
    spellings: Mapping[str, str]
    remedy: str

    def read(self, value: Cell, spelling: str) -> float | None:
        is_long = isinstance(value, str) and len(value) > _LONGEST
        return None if is_long else self.parse(value, spelling)

    def accepts(self, value: Cell) -> bool:
        return any(self.read(value, spelling) is not None for spelling in self.spellings)


_KINDS = {
    "number": _Kind(
        number_in, NUMBER_SPELLINGS, "Convert it, as with read_csv(decimal=..., thousands=...)."
    ),
    "date": _Kind(days_in, DATE_SPELLINGS, "Convert it, as with pandas.to_datetime(format=...)."),
}


class Quantities(NamedTuple):
    """Each row's number or days, with NaN for gaps, and how the column was written.

    `spelling` is empty unless the cells show it. `example` is one of them, for messages.
    """

    values: Array
    example: str
    spelling: str = ""
    unit: str = ""
    zone: str = ""
    lacks_century: bool = False

    @classmethod
    def of(cls, where: str, vector: Vector, kind: str, usual: str = "") -> "Quantities":
        """Read a column of this `kind`. The `usual` spelling decides between two that fit."""
        if vector.kind in ("M" if kind == "date" else "biufm"):
            found = _typed(vector)
        else:
            found = parsed(where, Cells.of(where, vector.values), kind, usual)
        return found.checked(where)

    def checked(self, where: str) -> "Quantities":
        """Refuse infinite values."""
        if np.isinf(self.values).any():
            raise InputError(f"{where} has infinite values. Replace them, with gaps if need be.")
        return self


def kind_of(where: str, cells: Cells, declared: bool) -> str:
    """Return "number", "date", "text" or "category"; warn of quantities that become categories."""
    known = cells.known
    known = known[:: -(-len(known) // _SAMPLED) or 1]
    for kind, reader in _KINDS.items():
        others = [value for value in known if not reader.accepts(value)]
        count = len(known) - len(others)
        if declared:
            is_text = all(isinstance(value, str) and not value.isdecimal() for value in known)
            if is_text and count > 2 * _MANY and not others:
                warn(f"{where} is typed as categories, but holds {kind}s. {reader.remedy}")
        elif count and (not others or (count > _MANY and len(others) <= _STRAYS * len(known))):
            are_codes = kind == "number" and (_are_labels(known, count) or _would_merge(cells))
            return "category" if are_codes else kind
        elif count > len(others):
            warn(
                f"{where} is read as categories, because {spelled(others[0])!r} is not a {kind}. "
                f"If it holds {kind}s, mend such cells. {_AS_LEVELS}"
            )
    if declared:
        return "category"
    if is_prose(cells, known):
        return "text"
    if 2 * sum(map(resembles_date, known)) > len(known):
        raise InputError(
            f"{where} holds dates in a spelling that is not known, such as {known[0]!r}. "
            f"{_KINDS['date'].remedy} {_AS_LEVELS}"
        )
    if 2 * sum(map(hints_at_time, known)) > max(len(known), 2 * _MANY):
        warn(
            f"{where} is read as categories, but values such as {known[0]!r} look like dates or "
            f"times in a spelling that is not known. {_KINDS['date'].remedy} {_AS_LEVELS}"
        )
    return "category"


def parsed(where: str, cells: Cells, kind: str, usual: str = "") -> Quantities:
    """Read cells that may be text as a column of this `kind`."""
    values, spelling = _in_one_spelling(where, cells, kind, usual)
    read = [cell for cell, value in zip(cells.values, values, strict=True) if not np.isnan(value)]
    found = values[cells.of_row], spelled(read[0]) if read else "", spelling
    if kind == "number":
        are_durations = any(isinstance(each, dt.timedelta | np.timedelta64) for each in cells.given)
        unit = DURATION if are_durations else _unit(where, read)
        return Quantities(*found, unit=unit)
    zone = _zone(where, read, spelling or "dmy")
    return Quantities(*found, zone=zone, lacks_century=any(map(lacks_century, read[:_SAMPLED])))


def _typed(vector: Vector) -> Quantities:
    values = vector.values - np.datetime64(0, "us") if vector.kind == "M" else vector.values
    if vector.kind in "mM":
        values = values / np.timedelta64(1, "D")
    values = values.astype(float, copy=False)
    example = str(vector.values[np.argmax(values == values)])
    return Quantities(values, example, unit=DURATION * (vector.kind == "m"), zone=vector.zone)


def _in_one_spelling(where: str, cells: Cells, kind: str, usual: str) -> tuple[Array, str]:
    """Return each distinct cell's number or days, and the spelling if the cells show it."""
    reader, values = _KINDS[kind], [None if is_unknown(v) else v for v in cells.values]
    readings = {
        spelling: np.array([reader.read(value, spelling) for value in values], dtype=float)
        for spelling in reader.spellings
    }
    readable = np.asarray(~np.isnan(list(readings.values())).all(axis=0))
    _check_strays(where, cells, kind, ~readable & [value is not None for value in values])
    failures = {spelling: readable & np.isnan(read) for spelling, read in readings.items()}
    fitting = [spelling for spelling, failed in failures.items() if not failed.any()]
    if not fitting:
        first, second = (values[np.argmax(failed)] for failed in failures.values())
        raise InputError(f"{where} mixes two spellings, {first!r} and {second!r}. {reader.remedy}")
    if len(fitting) == 1:
        if kind == "date" and usual not in ("", *fitting):
            warn(
                f"{where} is read with {reader.spellings[fitting[0]]}, as "
                f"{values[np.argmax(failures[usual])]!r} needs, though the training rows had "
                f"{reader.spellings[usual]}. {reader.remedy}"
            )
        return readings[fitting[0]], fitting[0]
    differing = [values[i] for i in np.flatnonzero(readable & np.not_equal(*readings.values()))]
    if differing and not usual:
        message = (
            f"{where} has {differing[0]!r}, which could have "
            f"{' or '.join(reader.spellings.values())}, and no cell shows which. {reader.remedy}"
        )
        if kind == "date" or any("," in str(value) for value in differing):
            raise InputError(message)
        warn(f"{message} Until then it is read as Python does, with a decimal point.")
    return readings[usual or fitting[0]], usual


def _unit(where: str, read: list[Cell]) -> str:
    """Return the one unit that is written with a column's numbers, if any is."""
    written = {unit_in(cell): cell for cell in read if number_in(cell, ".") != 0}
    if all(map(is_currency, written.keys() - {""})):
        written.pop("", None)
    if len(written) > 1:
        first, second, *_ = map(spelled, written.values())
        message = (
            f"{where} mixes units, as in {first!r} and {second!r}. Convert it to numbers in one "
            f"unit. {_AS_LEVELS}"
        )
        if len(written.keys() - {""}) > 1:
            raise InputError(message)
        warn(f"{message} Until then, the unit is ignored.")
    return max(written, default="")


def _zone(where: str, read: list[Cell], order: str) -> str:
    """Return the time zone of a column's moments, if they have one."""
    moments = filter(None, (moment_in(cell, order) for cell in read))
    zones = {moment.tzname() or "": moment for moment in moments}
    if "" in zones and len(zones) > 1:
        raise InputError(
            f"{where} has times with a time zone, and others without, such as '{zones['']}'. Give "
            "them all one, as with .dt.tz_localize(...)."
        )
    return max(zones, default="")


def _would_merge(cells: Cells) -> bool:
    """Tell whether strings of digits that differ would be one number, as "071" and "71" would."""
    digits = {str(cell) for cell in cells.values if str(cell).isdecimal()}
    return len(set(map(float, digits))) < len(digits)


def _are_labels(values: list[Cell], count: int) -> bool:
    """Tell whether the letters after `count` numbers make labels, like 1st or seat 12A."""
    units = set(map(unit_in, values)) - {""}
    is_whole = not any("." in str(value) or "," in str(value) for value in values)
    are_letters = all(len(unit) == 1 and unit.isalpha() for unit in units)
    return len(units) > 1 and (count <= _MANY or (is_whole and (are_letters or len(units) > 5)))


def _check_strays(where: str, cells: Cells, kind: str, stray: Array) -> None:
    """Warn of a few cells that cannot be read, and refuse many."""
    if not stray.any():
        return
    count, example = stray[cells.of_row].sum(), spelled(cells.values[np.argmax(stray)])
    found = f"{where} should hold {kind}s, but {count} of its cells do not, such as {example!r}."
    if 2 * stray.sum() > len(cells.known):
        raise InputError(f"{found} {_KINDS[kind].remedy}")
    warn(f"{found} They are read as gaps. {_AS_LEVELS}")
