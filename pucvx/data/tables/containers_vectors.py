"""One column as a NumPy vector, with what its owner declared of it."""

import datetime as dt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, array_of
from .cells import EXACT_INTEGERS

if TYPE_CHECKING:
    import narwhals as nw


class Vector(NamedTuple):
    """The `values` of a column, whether it `is_declared` to hold categories, and its time `zone`.

    Moments and durations are in microseconds, which hold any year. Those with a zone are in UTC.
    """

    values: Array
    is_declared: bool = False
    zone: str = ""

    @classmethod
    def of(cls, column: "nw.Series | ArrayLike") -> "Vector":
        """Read a series of any library, or a sequence."""
        import narwhals as nw

        series = column
        if not isinstance(series, nw.Series):
            series = nw.from_native(column, series_only=True, pass_through=True)  # type: ignore[call-overload]
        if not isinstance(series, nw.Series):
            return cls(_in_microseconds(vector_of(column)))
        dtype = series.dtype
        if zone := getattr(dtype, "time_zone", None) or "":
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        is_wide = isinstance(dtype, (nw.Int128, nw.UInt128, nw.Decimal))
        is_plain = dtype.is_numeric() or isinstance(dtype, (nw.Boolean, nw.Datetime, nw.Duration))
        if dtype.is_integer() and 0 < series.null_count() < len(series):  # floats have the gaps
            is_wide = is_wide or max(-int(series.min()), int(series.max())) > EXACT_INTEGERS
        if is_plain and not is_wide:
            return cls(_in_microseconds(series.to_numpy()), zone=zone)
        is_declared = isinstance(dtype, (nw.Categorical, nw.Enum))
        # By way of a list, text is not padded to its longest cell and no integer is rounded.
        return cls(np.fromiter(series.to_list(), object), is_declared)

    def take(self, index: Array) -> "Vector":
        """Return a copy of some rows."""
        return Vector(self.values[index], self.is_declared, self.zone)

    def above(self, other: "Vector") -> "Vector":
        """Return these values, followed by those of another column."""
        is_declared, kinds = self.is_declared or other.is_declared, {self.kind, other.kind}
        if (len(kinds) == 1 or kinds <= set("biuf")) and bool(self.zone) == bool(other.zone):
            return Vector(np.concatenate([self.values, other.values]), is_declared, self.zone)
        return Vector(np.concatenate([self.objects(), other.objects()]), is_declared)

    @property
    def kind(self) -> str:
        """NumPy's letter for the type of the values."""
        return self.values.dtype.kind

    def objects(self) -> Array:
        """Return the cells as Python's own values."""
        cells = self.values.astype(object)
        if not self.zone:
            return cells
        return np.array([cell and cell.replace(tzinfo=dt.UTC) for cell in cells], dtype=object)


def vector_of(column: object) -> Array:
    """Return one value a row as a NumPy vector, with None in its masked cells."""
    if isinstance(column, np.ma.MaskedArray) and column.mask.any():
        return np.where(column.mask, np.array(None), _in_microseconds(column.data).astype(object))
    if hasattr(column, "to_pylist") and hasattr(getattr(column, "type", None), "index_type"):
        return np.array(column.to_pylist(), dtype=object)  # Arrow would make its nulls a level
    return array_of(column)


def _in_microseconds(values: Array) -> Array:
    return values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "mM" else values
