"""A round that has been planned, and waits for its verdicts."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.labels_keys import keys_of, positions_of
from .checks import Checks
from .identity import Identity
from .rounds import Round
from .rounds_verdicts import NEGATIVE, POSITIVE, UNCHECKED, UNSETTLED, Words, meanings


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
    keys = draft.identity.names_of(rows) if draft and draft.identity.keys else None
    if index is not None:
        cells = words.of_row[_order(rows, index, keys, owner)]
    elif len(cells := words.of_row) != len(rows):
        raise InputError(
            f"labels has {len(cells)} values, but the {owner} has {len(rows)} rows. Pass one for "
            f"each of {owner}.rows, in that order, with '?' for a row that could not be settled."
        )
    n_empty = np.count_nonzero(np.array(words.distinct)[cells] == "")
    if n_empty == len(rows):
        raise InputError("labels is empty in every row. Pass the column that holds the verdicts.")
    if n_empty and len({NEGATIVE, POSITIVE} & set(verdicts[cells].tolist())) == 1:
        given, other = ("yes", "no") if POSITIVE in verdicts[cells] else ("no", "yes")
        raise InputError(
            f"labels has only {given!r}, and {n_empty} empty cells, which could mean {other!r} or "
            f"unsettled. Say which, as in labels.fillna({other!r}) or labels.fillna('?')."
        )
    return verdicts[cells]


def _order(rows: Array, index: Array, keys: Array | None, owner: str) -> Array:
    """Return where each row stands in a Series, whose index holds their `keys` in X.

    It may hold their positions instead, if those cannot be taken for keys.
    """
    has_numbers_for_keys = keys is not None and keys.dtype.kind != "U"
    choices = [] if keys is None else [keys]
    for wanted in choices if has_numbers_for_keys else [*choices, rows]:
        if np.array_equal(wanted, index):
            return np.arange(len(rows))
        if (order := positions_of(wanted, index)) is not None:
            return order
    raise InputError(
        f"The index of labels does not name the rows of the {owner}, each once: it has "
        f"{index[:3].tolist()}, where they are {(rows if keys is None else keys)[:3].tolist()}. A "
        "sheet that was sorted would go astray, so read it with its index unchanged, as in "
        "read_csv(file, index_col=0), and with dtype=str if names start with 0. If it is surely in "
        f"the order of {owner}.rows, pass labels.to_numpy()."
    )
