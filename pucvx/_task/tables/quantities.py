"""Reading a whole column of numbers or dates in one spelling, or saying why it cannot be."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import InputError, warn
from .cells import Cells, is_unknown, spelled
from .dates import DATE_SPELLINGS, days_in, hints_at_time, resembles_date
from .numbers import NUMBER_SPELLINGS, number_in, unit_in

#: A column with more than so many quantities is one of quantities, up to this share of other text.
_MANY, _STRAYS = 10, 0.2
#: So many of a column's distinct values tell its kind.
_SAMPLED = 500
_AS_LEVELS = 'If its values are codes, say so with .astype("category").'


class _Kind(NamedTuple):
    parse: Callable[[Any, str], float | None]
    spellings: Mapping[str, str]
    remedy: str

    def accepts(self, value: Any) -> bool:
        return any(self.parse(value, spelling) is not None for spelling in self.spellings)


_KINDS = {
    "number": _Kind(
        number_in, NUMBER_SPELLINGS, "Convert it, as with read_csv(decimal=..., thousands=...)."
    ),
    "date": _Kind(days_in, DATE_SPELLINGS, "Convert it, as with pandas.to_datetime(format=...)."),
}


def kind_of(where: str, cells: Cells, declared: bool) -> str:
    """Return "number", "date" or "category", and warn of quantities that become categories."""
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
            if kind == "date" or not _are_codes(known, count):
                return kind
        elif count > len(others):
            warn(
                f"{where} is read as categories, because {spelled(others[0])!r} is not a {kind}. "
                f"If it holds {kind}s, mend such cells. {_AS_LEVELS}"
            )
    if not declared and 2 * sum(map(resembles_date, known)) > len(known):
        raise InputError(
            f"{where} holds dates in a spelling that is not known, such as {known[0]!r}. "
            f"{_KINDS['date'].remedy} {_AS_LEVELS}"
        )
    if not declared and 2 * sum(map(hints_at_time, known)) > max(len(known), 2 * _MANY):
        warn(
            f"{where} is read as categories, but values such as {known[0]!r} look like dates or "
            f"times in a spelling that is not known. {_KINDS['date'].remedy} {_AS_LEVELS}"
        )
    return "category"


def quantities(where: str, cells: Cells, kind: str, usual: str) -> tuple[Array, str]:
    """Return each row's number or days, with NaN for gaps, and the spelling if the cells show it.

    The `usual` spelling is that of the training rows, and decides between two that fit.
    """
    reader, values = _KINDS[kind], [None if is_unknown(v) else v for v in cells.values]
    readings = {
        spelling: np.array([reader.parse(value, spelling) for value in values], dtype=float)
        for spelling in reader.spellings
    }
    readable: Any = ~np.isnan(list(readings.values())).all(axis=0)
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
        return readings[fitting[0]][cells.of_row], fitting[0]
    differing = [values[i] for i in np.flatnonzero(readable & np.not_equal(*readings.values()))]
    # Python itself reads "1.200" with a decimal point, and so does every reader by default.
    if not usual and any(kind == "date" or "," in str(value) for value in differing):
        raise InputError(
            f"{where} has {differing[0]!r}, which could have "
            f"{' or '.join(reader.spellings.values())}, and no cell shows which. {reader.remedy}"
        )
    return readings[usual or fitting[0]][cells.of_row], usual


def unit_of(where: str, cells: Cells) -> str:
    """Return the one unit that is written with a column's numbers, if any is."""
    if len(units := _units(cells.values)) > 1:
        raise InputError(
            f"{where} mixes the units {units[0]!r} and {units[1]!r}. Convert it to numbers in one "
            f"unit. {_AS_LEVELS}"
        )
    return units[0] if units else ""


def _are_codes(values: list[Any], count: int) -> bool:
    """Tell whether the letters after `count` numbers make labels, like 1st or seat 12A."""
    units = _units(values)
    is_whole = not any("." in str(value) or "," in str(value) for value in values)
    are_letters = all(len(unit) == 1 and unit.isalpha() for unit in units)
    return len(units) > 1 and (count <= _MANY or (is_whole and (are_letters or len(units) > 5)))


def _units(values: list[Any]) -> list[str]:
    return sorted(set(map(unit_in, values)) - {""})


def _check_strays(where: str, cells: Cells, kind: str, stray: Array) -> None:
    """Warn of a few cells that cannot be read, and refuse many."""
    if not stray.any():
        return
    count, example = stray[cells.of_row].sum(), spelled(cells.values[np.argmax(stray)])
    found = f"{where} should hold {kind}s, but {count} of its cells do not, such as {example!r}."
    if 2 * stray.sum() > len(cells.known):
        raise InputError(f"{found} {_KINDS[kind].remedy}")
    warn(f"{found} They are read as gaps. {_AS_LEVELS}")
