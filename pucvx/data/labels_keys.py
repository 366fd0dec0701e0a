"""The index of a pandas object, by which its rows may be meant to pair with another's."""

import hashlib
from itertools import product
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from .arrays import Array, check_stable, is_dask
from .errors import InputError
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


def check_paired(**arguments: object) -> None:
    """Refuse arguments whose rows, which are paired by position, have different indexes."""
    for name, each in arguments.items():
        check_stable(name, each)
    indexed = [(name, each) for name, each in arguments.items() if hasattr(each, "iloc")]
    for (lead, first), (name, other) in product(indexed[:1], indexed[1:]):
        if not _may_be_paired(first, other):
            raise InputError(
                f"{lead} and {name} do not have the same index in the same order, so their rows "
                f"cannot be paired. Pass {name}.loc[{lead}.index], or {name}.to_numpy() if the "
                "order is right."
            )


def _may_be_paired(first: "pd.Series", other: "pd.Series") -> bool:
    if is_dask(other):
        return True
    if is_dask(first):  # Dask sorts a pandas frame by its index
        return other.index.is_monotonic_increasing or other.index.equals(first.index.compute())
    # Different lengths get a message of their own.
    return len(first) != len(other) or first.index.equals(other.index)


def order_of(*objects: object) -> str | None:
    """Return a digest of the index of the first of the `objects` that has one."""
    index = next((each.index for each in objects if _has_index(each)), None)
    if index is None:
        return None
    from pandas.util import hash_pandas_object

    return hashlib.blake2b(
        hash_pandas_object(index).to_numpy().tobytes(), digest_size=8
    ).hexdigest()


def check_order(name: str, values: object, order: str | None) -> None:
    """Refuse a Series whose index is not the one of which `order` is the digest."""
    if order is not None and order_of(values) not in (None, order):
        raise InputError(
            f"{name} does not have the index of the training rows in their order. Pass "
            f"{name}.loc[X.index], or {name}.to_numpy() if the order is right."
        )
