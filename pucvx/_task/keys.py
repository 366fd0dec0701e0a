"""The index of a pandas object, by which its rows may be meant to pair with another's."""

from itertools import product
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from .arrays import Array, is_dask
from .errors import warn
from .tables.cells import spelled

if TYPE_CHECKING:
    import pandas as pd


def keys_of(*objects: object) -> Array | None:
    """Return the index of the first of the `objects` that has one, as integers or as text."""
    for each in objects:
        if _has_index(each):
            keys = np.asarray(each.index)
            return keys if keys.dtype.kind in "iu" else np.array([*map(_as_text, each.index)])
    return None


def _has_index(value: object) -> "TypeGuard[pd.Series]":
    """Tell a pandas object. A Dask frame's index is on the cluster, and its rows go by position."""
    return hasattr(value, "iloc") and hasattr(value, "index") and not is_dask(value)


def _as_text(key: object) -> str:
    """Return a key as it is after a trip through a CSV file, or would be."""
    return spelled(key if isinstance(key, float) else str(key))


def positions_of(wanted: Array, keys: Array) -> Array | None:
    """Return where each of the `wanted` keys stands in `keys`, if each does so once."""
    if (wanted.dtype.kind == "U") != (keys.dtype.kind == "U"):
        wanted, keys = wanted.astype(str), keys.astype(str)
    order = np.argsort(keys, kind="stable")
    first, after = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    is_one_each = (after - first == 1).all() and len(np.unique(first)) == len(wanted)
    return order[first] if is_one_each else None


def warn_if_shuffled(**arguments: object) -> None:
    """Warn if pandas would pair the rows of some arguments otherwise than by position."""
    indexes = [(name, each.index) for name, each in arguments.items() if _has_index(each)]
    for (lead, own), (name, index) in product(indexes[:1], indexes[1:]):
        is_alike = len(own) == len(index) and own.is_unique and not own.equals(index)
        if is_alike and own.isin(index).all():
            warn(
                f"{lead} and {name} have the same index in different orders, but are paired by "
                f"position. Pass {name}.loc[{lead}.index], or {name}.to_numpy() if the positions "
                "are right."
            )
