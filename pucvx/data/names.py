"""What the rows of a table are called: by `ids=`, or else by a frame's index."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, is_dask
from .errors import InputError, import_extra
from .labels import has_index
from .partitions import is_dask_frame
from .tables.cells import is_missing, spelled
from .tables.containers import vector_of

if TYPE_CHECKING:
    import pandas as pd


#: The type and the label of each level of an index, if they are known.
Look: TypeAlias = tuple[str, ...]
#: This control character joins the levels of a name into one text.
_BETWEEN_LEVELS = "\x1f"


@dataclass(frozen=True, eq=False)
class Names:
    """One of the `values` for each row, as integers or as text, and the `look` that they had.

    Integers in an index that has no name of its own may be mere row numbers, such as `read_csv`
    makes. All other names `are_declared`.
    """

    values: Array
    are_declared: bool
    look: Look = ()

    @classmethod
    def of(cls, *indexed: object, ids: ArrayLike | None = None, n_rows: int = 0) -> "Names | None":
        """Return the `ids` of so many rows, or else the first index among the `indexed`."""
        if ids is not None:
            return cls._of_ids(ids, n_rows)
        for each in indexed:
            if has_index(each) or is_dask_frame(each):
                index = each.index.compute() if is_dask(each) else each.index
                values = _keys(index)
                are_numbers = values.dtype != object and index.name is None
                return cls(values, not are_numbers, _look(index))
        return None

    @classmethod
    def _of_ids(cls, ids: ArrayLike, n_rows: int) -> "Names":
        values = vector_of(np.asarray(ids) if is_dask(ids) else ids)
        if values.shape != (n_rows,):
            raise InputError(
                f"ids must hold one name for each of the {n_rows} rows, as in ids=frame['id'], but "
                f"has shape {values.shape}."
            )
        if values.dtype.kind not in "iu" and any(gaps := [*map(is_missing, values)]):
            raise InputError(f"ids has a gap at position {gaps.index(True)}. Name every row.")
        names = cls(_keys(values), True, _look(ids))
        names.check_unique("ids")
        return names

    @cached_property
    def are_numbers(self) -> bool:
        """Whether the rows are just numbered from zero, in any order."""
        if self.are_declared:
            return False
        return np.array_equal(np.sort(self.values), np.arange(len(self.values)))

    @cached_property
    def repeated(self) -> list[object]:
        """The names that several rows have."""
        distinct, counts = np.unique(self.values, return_counts=True)
        return distinct[counts > 1].tolist()

    def check_unique(self, what: str = "The index of X") -> None:
        """Refuse names that several rows have."""
        if self.repeated:
            raise InputError(
                f"{what} has {len(self.repeated)} repeated names, such as {self.repeated[0]!r}, so "
                "a verdict could not find its row. Drop the rows that came twice, or pass one "
                "unique name a row as ids=."
            )

    def salt(self) -> str:
        """Return a digest of all names together, whatever their order; for mere numbers, none."""
        if self.are_numbers:
            return ""
        whole = b"\0".join(sorted(_as_bytes(self.values)))
        return hashlib.blake2b(whole, digest_size=16).hexdigest()


def digests_of(names: Array, salt: str) -> Array:
    """Return a 64-bit number for each name. With no salt, integers stand for themselves."""
    if not salt and names.dtype != object:
        return names.astype(np.int64, copy=False)
    key = bytes.fromhex(salt)
    each = (hashlib.blake2b(name, digest_size=8, key=key).digest() for name in _as_bytes(names))
    return np.frombuffer(b"".join(each), dtype="<i8")


def located(wanted: Array, among: Array) -> Array:
    """Return where each of the `wanted` integers first stands `among` some others, or else -1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among, kind="stable")
    found = order[np.searchsorted(among, wanted, sorter=order).clip(max=len(among) - 1)]
    return np.where(among[found] == wanted, found, -1)


def positions_of(wanted: Array, names: Array) -> Array:
    """Return where each of the `wanted` names stands in `names`, or else -1. 7 and "7" are one."""
    return located(*(digests_of(each.astype(object), "") for each in (wanted, names)))


def as_index(names: Array, look: Look) -> "pd.Index":
    """Return names as a pandas index, with the levels and the types that they had."""
    pandas = import_extra("pandas", "tables")
    if len(look) > 2:
        levels = np.array([str(name).split(_BETWEEN_LEVELS) for name in names], dtype=object)
        if levels.shape[1:] == (len(look) // 2,):
            each = [as_index(level, look[2 * k : 2 * k + 2]) for k, level in enumerate(levels.T)]
            return pandas.MultiIndex.from_arrays(each)
        look = ()
    dtype, label = look or ("", "")
    index = pandas.Index(names.tolist(), name=label or None)
    # Whatever was no integer has been kept as text.
    return (
        index.astype(dtype) if dtype.startswith(("datetime64", "period", "float", "int")) else index
    )


def _look(names: object) -> Look:
    if hasattr(names, "levels"):
        return tuple(part for level in names.levels for part in _look(level))
    label = getattr(names, "name", None)
    return str(getattr(names, "dtype", "")), label if isinstance(label, str) else ""


def _keys(values: "Array | pd.Index") -> Array:
    """Return integers as they are, and anything else as the text that it is in a CSV file."""
    if (array := np.asarray(values)).dtype.kind in "iu":
        return array
    items = array.astype("M8[us]").tolist() if array.dtype.kind == "M" else values
    # These are objects, since NumPy would pad every text to the length of the longest.
    return np.array([*map(_as_text, items)], dtype=object)


def _as_text(name: object) -> str:
    if isinstance(name, tuple):
        return _BETWEEN_LEVELS.join(map(_as_text, name))
    return spelled(name if isinstance(name, float) else str(name))


def _as_bytes(names: Array) -> list[bytes]:
    return [str(name).encode(errors="surrogatepass") for name in names.tolist()]
