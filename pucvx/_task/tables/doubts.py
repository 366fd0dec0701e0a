"""Signs that a column does not mean what it is read as."""

import datetime as dt

import numpy as np

from ..arrays import Array
from ..errors import InputError, warn
from .cells import EXACT_INTEGERS, Cells, spelled
from .dates import EPOCH
from .numbers import is_currency
from .quantities import DURATION, Quantities

#: What happens so seldom by chance is worth a warning.
BY_CHANCE = 1e-3
#: It takes so many rows to tell an identifier from a column that happens not to repeat itself.
_KEY_ROWS = 100
#: A later number is out of all proportion so many times the training span beyond it.
_FAR = 10
#: So many texts are foreign if they have this part of the usual terms in so many characters.
_FOREIGN_ROWS, _FOREIGN, _SHORT_TEXT = 3, 0.2, 200
#: In days: a year of two digits is doubted so far ahead, and any date so far before the first.
_DECADE, _HALF_CENTURY = 3653, 18_262


def today() -> float:
    """Return the days since 1970."""
    return (dt.datetime.now() - EPOCH).days


def check_numbers(where: str, found: Quantities, unit: str, span: tuple[float, ...]) -> None:
    """Compare later numbers with the `unit` and the `span` of the training rows."""
    units = {found.unit, unit}
    if len(units) > 1 and not np.isnan(found.values).all():
        here, there = (f"in {each!r}" if each else "in no unit" for each in (found.unit, unit))
        message = (
            f"{where} is {here}, as in {found.example!r}, but the training rows were {there}. "
            "Write both alike."
        )
        if "" not in units or DURATION in units or found.unit == "%":
            raise InputError(message)
        if not is_currency(found.unit or unit):
            warn(f"{message} Until then, the unit is ignored, so 12% is 12, and 1.5k is 1.5.")
    low, high = span or (0, 0)
    far = np.abs(found.values - (low + high) / 2) > (_FAR + 0.5) * (high - low)
    if low < high and far.any():
        warn(
            f"{where} has values such as {found.values[far][0]:g} in {far.sum()} of {len(far)} "
            f"rows, where training had {low:g} to {high:g}. Check the unit, and if they stand for "
            "gaps, make them NaN."
        )


def check_dates(
    where: str, found: Quantities, zone: str | None, at_midnight: float, span: tuple[float, ...]
) -> None:
    """Compare later dates with the `zone`, the times of day and the `span` of the training rows."""
    if not len(known := found.values[~np.isnan(found.values)]):
        return
    if zone is not None and bool(zone) != bool(found.zone):
        here, there = (f"the time zone {z}" if z else "no time zone" for z in (found.zone, zone))
        warn(
            f"{where} has {here}, as in {found.example!r}, but the training rows had {there}. "
            "Times without one are read as UTC. If they are local, use .dt.tz_localize(...)."
        )
    if not (known % 1).any() and at_midnight ** len(known) < BY_CHANCE:
        warn(
            f"{where} has dates without a time of day, such as {found.example!r}, but the training "
            "rows had one. They are read as midnight. Export the times too, or refit without them."
        )
    if span:
        check_century(where, found, max(span[1], min(today(), span[1] + _HALF_CENTURY)))
        if known.min() < span[0] - _HALF_CENTURY:
            warn(
                f"{where} has dates such as {_day(known.min())}, long before the first in "
                f"training, {_day(span[0])}. Check their years, and make placeholders gaps."
            )


def check_century(where: str, found: Quantities, latest: float) -> None:
    """Warn if years of two digits lead far beyond the `latest` day that is to be expected."""
    if found.lacks_century and (last := np.nanmax(found.values)) > latest + _DECADE:
        warn(
            f"{where} has years of two digits, as in {found.example!r}, which are read as 1969 to "
            f"2068. That gives {_day(last)}, which may be a century late. Write the years in full."
        )


def check_is_text(where: str, cells: Cells) -> None:
    """Refuse numbers or dates in the place of free text."""
    if cells.known and not any(isinstance(cell, str) for cell in cells.known):
        raise InputError(
            f"{where} should hold text, but has values such as {spelled(cells.known[0])}. Check "
            "that the columns have not slipped."
        )


def check_terms(where: str, cells: Cells, counts: Array, lengths: Array, rate: float) -> None:
    """Warn if most texts have `counts` of known terms far below the `rate` that training had."""
    # A long text repeats its terms, so it is held to no more than a short one is.
    foreign = counts < _FOREIGN * rate * np.minimum(lengths, _SHORT_TEXT)
    if foreign.sum() >= max(_FOREIGN_ROWS, np.isfinite(lengths).sum() / 2):
        example = spelled(cells.values[cells.of_row[np.argmax(foreign)]])
        warn(
            f"{where} has hardly a word of the training rows in {foreign.sum()} of {len(foreign)} "
            f"rows, such as {example[:40]!r}. Check the file's encoding and its language."
        )


def check_integers(where: str, values: Array) -> None:
    """Warn of integers that differ, but not as floats."""
    is_long = values.dtype.kind in "iu" and max(-int(values.min()), values.max()) > EXACT_INTEGERS
    if is_long and len(np.unique(values)) > len(np.unique(values.astype(float))):
        warn(
            f"{where} has integers such as {values.max()}, too long to be told apart as numbers. "
            'If they are codes, say so with .astype("category"); else subtract the least.'
        )


def check_is_no_key(where: str, known: Array) -> None:
    """Warn of distinct integers that lie so close that, by chance, some twenty would be equal."""
    count = len(known)
    if count < _KEY_ROWS or (known[:_KEY_ROWS] % 1).any() or 40 * np.ptp(known) > count**2:
        return
    if len(np.unique(known)) == count and not (known % 1).any():
        warn(
            f"{where} looks like an identifier: its integers never repeat. If the rows were "
            "numbered in the order of their labels, that leaks them. Drop the column."
        )


def check_levels_recur(where: str, counts: Array) -> None:
    """Warn of categories in which most rows have a level of their own."""
    if (counts == 1).sum() > 0.5 * counts.sum() and counts.sum() >= _KEY_ROWS:
        warn(
            f"{where} looks like an identifier: most rows have a value of their own, so little is "
            "learned from it. Drop it, or turn it into features first."
        )


def _day(days: float) -> np.datetime64:
    return np.datetime64(int(days // 1), "D")
