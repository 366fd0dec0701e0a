"""What is learned of one column in training, and reading later rows of it in the same way."""

import datetime as dt
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..arrays import Array
from ..checks import check_choice
from ..errors import InputError, warn
from .cells import Cells, code_of, spelled
from .quantities import kind_of, quantities, unit_of

#: It takes so many rows to tell an identifier from a column that happens not to repeat itself.
_KEY_ROWS = 100
#: A batch may hold this much more of gaps or new levels than training did, without a warning.
_SLACK = 0.05
#: A later number is out of all proportion so many times the training span beyond it.
_FAR = 10
#: The unit of a column of durations.
DURATION = "durations"


@dataclass(frozen=True)
class Column:
    """A column of numbers, of dates as days since 1970, or of categories as their codes.

    `strange` is the share of training rows that were gaps or, of categories, shared their level
    with one row at most. The `levels` that came twice or more are kept, commonest first. Of a
    quantity, `typical` is the median and `span` the two ends; `spelling` and `unit` are those of
    its text.
    """

    label: str | int | None
    kind: str
    strange: float = 0.0
    typical: float = 0.0
    levels: tuple[str, ...] = ()
    spelling: str = ""
    unit: str = ""
    span: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("number", "date", "category"))

    @classmethod
    def fit(
        cls, where: str, label: str | int | None, vector: Array, declared: bool
    ) -> tuple["Column", Array]:
        """Return the column that a vector is, and the vector read as that."""
        column, values = cls(label, "date" if vector.dtype.kind == "M" else "number"), None
        if declared or (values := _typed(vector)) is None:
            cells = Cells.of(where, vector)
            column = cls(label, kind_of(where, cells, declared))
            if column.kind == "category":
                return column._with_levels(where, cells)
            values, spelling = quantities(where, cells, column.kind, "")
            unit = unit_of(where, cells) if column.kind == "number" else ""
            column = replace(column, spelling=spelling, unit=unit)
        known = _checked(where, values)[~np.isnan(values)]
        if label is not None and column.kind == "number" and _is_key(known):
            warn(
                f"{where} looks like an identifier: its integers never repeat. If the rows were "
                "numbered in the order of their labels, that leaks them. Drop the column."
            )
        typical = float(np.median(known[:: -(-len(known) // 10_000)])) if len(known) else 0.0
        span = (float(known.min()), float(known.max())) if len(known) else ()
        if vector.dtype.kind == "m" or any(isinstance(v, dt.timedelta) for v in vector[:100]):
            column = replace(column, unit=DURATION)
        strange = 1 - len(known) / len(values)
        return replace(column, strange=strange, typical=typical, span=span), values

    @cached_property
    def codes(self) -> Array:
        """The code of each of `levels`."""
        return np.array([code_of(level) for level in self.levels])

    @property
    def is_plain(self) -> bool:
        """Whether every value that `read` returns is a number that stands for itself."""
        return self.kind == "number" and not self.strange

    def read(self, where: str, vector: Array) -> Array:
        """Return later rows of the column. Only one that had gaps in training keeps them."""
        if self.kind == "category":
            return self._levels(where, Cells.of(where, vector))
        values = self.quantities(where, vector)
        if self.strange == 1:  # nothing was learned of it
            return np.full(len(values), np.nan)
        self._check_size(where, values)
        gaps = np.isnan(values)
        if gaps.any() and (not self.strange or self._is_surprising(gaps)):
            how = "Check the file." if self.strange else "They are read as its training median."
            warn(
                f"{where} has gaps in {gaps.sum()} of {len(gaps)} rows, where the training rows "
                f"had {f'{self.strange:.1%}' if self.strange else 'none'}. {how}"
            )
        return values if self.strange else np.where(gaps, self.typical, values)

    def quantities(self, where: str, vector: Array) -> Array:
        """Return the numbers or days in a vector, with NaN for gaps."""
        agrees = (vector.dtype.kind == "M") == (self.kind == "date")
        if agrees and (values := _typed(vector)) is not None:
            if (vector.dtype.kind == "m") != (self.unit == DURATION) and not np.isnan(values).all():
                raise InputError(
                    f"{where} holds durations in training or here, but plain numbers in the other, "
                    "so their unit is not known. Give both one type."
                )
            return _checked(where, values)
        cells = Cells.of(where, vector)
        values = quantities(where, cells, self.kind, self.spelling)[0]
        unit = unit_of(where, cells) if self.kind == "number" else ""
        if unit not in ("", self.unit) and (self.unit or unit == "%"):
            raise InputError(
                f"{where} is in {unit!r}, but the training rows were "
                f"{f'in {self.unit!r}' if self.unit else 'not'}. Convert it to their unit."
            )
        return _checked(where, values)

    def _levels(self, where: str, cells: Cells) -> Array:
        codes = np.array([code_of(value) for value in cells.values])
        new = ~np.isin(codes, self.codes)[cells.of_row]
        if self._is_surprising(new):
            warn(
                f"{where} has levels that training rows seldom or never had in {new.sum()} of "
                f"{len(new)} rows, such as {spelled(cells.values[cells.of_row[new][0]])!r}. "
                "They count as rare levels. Check the file's encoding and spelling, or refit."
            )
        return codes[cells.of_row]

    def _check_size(self, where: str, values: Array) -> None:
        low, high = self.span or (0, 0)
        far = np.abs(values - (low + high) / 2) > (_FAR + 0.5) * (high - low)
        if self.kind == "number" and low < high and far.any():
            warn(
                f"{where} has values such as {values[far][0]:g} in {far.sum()} of {len(far)} rows, "
                f"where training had {low:g} to {high:g}. Check the unit, and if they stand for "
                "gaps, make them NaN."
            )

    def _with_levels(self, where: str, cells: Cells) -> tuple["Column", Array]:
        codes = np.array([code_of(value) for value in cells.values])
        _, first, number = np.unique(codes, return_index=True, return_inverse=True)
        counts = np.bincount(number[cells.of_row])
        kept = np.argsort(-counts, kind="stable")[: (counts > 1).sum()]
        # By Good and Turing, so many later rows have a level that training saw once or never.
        strange = float(counts[counts <= 2].sum() / counts.sum())
        if (counts == 1).sum() > 0.5 * counts.sum() and counts.sum() >= _KEY_ROWS:
            warn(
                f"{where} looks like an identifier or free text: most rows have a value of their "
                "own, so little is learned from it. Drop it, or turn it into features first."
            )
        levels = tuple(spelled(cells.values[i]) for i in first[kept])
        return replace(self, strange=strange, levels=levels), codes[cells.of_row]

    def _is_surprising(self, strange: Array) -> bool:
        expected = min(1.5 * self.strange + _SLACK, 1)
        return bool(special.bdtrc(strange.sum() - 1, len(strange), expected) < 1e-3)


def _typed(vector: Array) -> Array | None:
    """Return a vector whose type says what it holds, as numbers or days."""
    if vector.dtype.kind == "M":
        vector = vector.astype("M8[us]") - np.datetime64(0, "us")
    if vector.dtype.kind == "m":
        return vector / np.timedelta64(1, "D")
    return vector.astype(float, copy=False) if vector.dtype.kind in "biuf" else None


def _checked(where: str, values: Array) -> Array:
    if np.isinf(values).any():
        raise InputError(f"{where} has infinite values. Replace them, with gaps if need be.")
    return values


def _is_key(values: Array) -> bool:
    """Tell whether integers lie so close that, by chance alone, some twenty would be equal."""
    count = len(values)
    if count < _KEY_ROWS or (values[:_KEY_ROWS] % 1).any() or 40 * np.ptp(values) > count**2:
        return False
    return len(np.unique(values)) == count and not (values % 1).any()
