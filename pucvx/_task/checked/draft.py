"""A round that has been planned, and waits for its verdicts."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import InputError, warn
from ..keys import keys_of, positions_of
from .checks import Checks
from .identity import Identity
from .rounds import Round
from .verdicts import UNCHECKED, UNSETTLED, Words, meanings


@dataclass(frozen=True, eq=False)
class Draft:
    """The `chances`, `draws` and `marked` rows of a `Round`, the `labels` of y, and the table."""

    chances: Array | None
    draws: int
    marked: Array
    labels: tuple[Hashable, ...]
    identity: Identity

    def checks(self, rows: Array, verdicts: Array) -> Checks:
        """Return the round in which the chosen `rows` got these `verdicts`."""
        of_all = np.full(len(self.marked), UNCHECKED, dtype=np.int8)
        of_all[rows] = verdicts
        return Checks((Round(of_all, self.chances, self.draws, self.marked),), self.identity)


def verdicts_for(rows: Array, labels: ArrayLike, owner: str, draft: Draft | None) -> Array:
    """Return the argument `labels` as one verdict for each of the `rows` of an `owner`."""
    words, index = Words.of("labels", labels), keys_of(labels)
    verdicts = meanings("labels", words.distinct, draft.labels if draft else (), UNSETTLED)
    keys = draft.identity.keys if draft else None
    order = None if index is None else _order(rows, index, keys, owner)
    if order is not None:
        return verdicts[words.of_row[order]]
    if len(words.of_row) != len(rows):
        raise InputError(
            f"labels has {len(words.of_row)} values, but the {owner} has {len(rows)} rows. Pass "
            f"one for each of {owner}.rows, in that order, with a gap for a row that could not be "
            "settled."
        )
    return verdicts[words.of_row]


def _order(rows: Array, index: Array, keys: Array | None, owner: str) -> Array | None:
    """Return where each row stands in a Series, or None if its index does not name the rows.

    It may hold their keys in X, their positions there, or their numbers on a sheet of its own.
    """
    named = [] if keys is None else [keys[rows]]
    on_a_sheet = [np.arange(len(rows))] * (len(index) == len(rows))
    for wanted in (*named, rows, *on_a_sheet):
        if np.array_equal(wanted, index):
            return np.arange(len(rows))
        if (order := positions_of(wanted, index)) is not None:
            return order
    counts_up = index.dtype.kind != "U" and (np.diff(index) == 1).all()
    of_table = index.dtype.kind != "U" if keys is None else np.isin(index, keys).all()
    if of_table and not counts_up:
        raise InputError(
            f"The index of labels names other rows than those of the {owner}, or not each once. "
            f"Pass a verdict for each of X.index[{owner}.rows], or labels.to_numpy() if they are "
            "in that order."
        )
    if not counts_up:
        warn(
            f"The index of labels does not name the rows of X, so labels is read in the order of "
            f"{owner}.rows. If that is right, pass labels.to_numpy()."
        )
    return None
