"""Reading verdicts as people keep them: as booleans, 1 and 0, yes and no, or the labels of y."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.names import Names, positions_of
from ..data.sampling import NEGATIVE, POSITIVE, UNSETTLED
from ..data.tables.cells import Cells, code_of, is_unknown, spelled
from ..data.tables.containers import vector_of

_ANSWERS = {
    code_of(word): verdict
    for verdict, words in ((NEGATIVE, ("0", "no", "n")), (POSITIVE, ("1", "yes", "y")))
    for word in words
}
_BOOLEANS = ("true", "false")


def verdicts_for(
    rows: Array, labels: ArrayLike, owner: str, of_y: Sequence[Hashable], keys: Array | None
) -> Array:
    """Return the argument `labels` as one verdict for each of the `rows` of an `owner`.

    `of_y` holds any labels of y, and `keys` any names that the rows have in X.
    """
    words = Words.of("labels", labels)
    distinct = (*words.distinct, "")  # the last is for the rows that a Series lacks
    verdicts = meanings("labels", distinct, of_y, UNSETTLED)
    if (index := Names.of(labels)) is not None:
        cells = np.append(words.of_row, -1)[_order(rows, index, keys, owner)]
    elif len(cells := words.of_row) != len(rows):
        raise InputError(
            f"labels has {len(cells)} values, but the {owner} has {len(rows)} rows. Pass one for "
            f"each of {owner}.rows, in that order, with '?' for a row that is not settled."
        )
    n_empty = np.count_nonzero(np.array(distinct)[cells] == "")
    if n_empty == len(rows):
        raise InputError("labels is empty in every row. Pass the column that holds the verdicts.")
    if n_empty and POSITIVE in verdicts[cells] and NEGATIVE not in verdicts[cells]:
        raise InputError(
            f"labels has only 'yes', and {n_empty} empty cells, which could mean 'no' or "
            "unsettled. Pass every row and say which, as in labels.fillna('no') or "
            "labels.fillna('?')."
        )
    return verdicts[cells]


def _order(rows: Array, index: Names, keys: Array | None, owner: str) -> Array:
    """Return where each row stands in a Series of all of them or of some, or else -1.

    Its index holds their `keys` in X, or else their positions, if those cannot be taken for keys.
    """
    if index.repeated and not (keys is not None and np.array_equal(keys, index.values)):
        raise InputError(f"labels has several lines for the row {index.repeated[0]!r}. Keep one.")
    has_numbers_for_keys = keys is not None and keys.dtype != object
    choices = [] if keys is None else [keys]
    for wanted in choices if has_numbers_for_keys else [*choices, rows]:
        if np.array_equal(wanted, index.values):
            return np.arange(len(rows))
        order = positions_of(wanted, index.values)
        is_part = len(index.values) == np.count_nonzero(order >= 0) and not index.are_numbers
        if is_part or (order >= 0).all():
            return order
    raise InputError(
        f"The index of labels does not name the rows of the {owner}, each once: it has "
        f"{index.values[:3].tolist()}, where they are "
        f"{(rows if keys is None else keys)[:3].tolist()}. A sheet that was sorted would go "
        "astray, so read it with its index unchanged, as in read_csv(file, index_col=0), and with "
        f"dtype=str if names start with 0. If it is surely in the order of {owner}.rows, pass "
        "labels.to_numpy()."
    )


class Words(NamedTuple):
    """The distinct cells of a column of verdicts, as text, and the position among them `of_row`.

    A gap is the empty text.
    """

    distinct: tuple[str, ...]
    of_row: Array

    @classmethod
    def of(cls, name: str, values: ArrayLike) -> "Words":
        """Read the argument `name`."""
        vector = vector_of(np.array(values, dtype=object) if isinstance(values, list) else values)
        vector = vector[:, 0] if vector.shape[1:] == (1,) else vector
        if vector.ndim != 1 or len(vector) == 0:
            raise InputError(
                f"{name} must be 1-D, one verdict a row, but has shape {vector.shape}."
            )
        if vector.dtype.kind in "bO":  # or else True could not be told from a label of 1
            items = [str(v) if isinstance(v, bool | np.bool_) else v for v in vector.tolist()]
            vector = np.array(items, dtype=object)
        cells = Cells.of(name, vector)
        return cls(tuple(map(spelled, cells.values)), cells.of_row)


def meanings(name: str, words: Sequence[str], labels: Sequence[Hashable], gap: int) -> Array:
    """Return the verdict that each word stands for, as an answer or as one of the `labels` of y.

    `labels` are that of the unmarked rows and that of the marked ones, or none. A gap means `gap`.
    """
    cells = (Cells.of("y", np.array([label], dtype=object)).values[0] for label in labels)
    of_labels = {code_of(spelled(cell)): verdict for verdict, cell in enumerate(cells)}
    answers = [_meaning(word, _ANSWERS, gap) for word in words]
    labelled = [_meaning(word, of_labels, gap) for word in words]
    are_booleans = all(word.casefold() in _BOOLEANS or is_unknown(word or None) for word in words)
    if None not in answers and (are_booleans or None in labelled or answers == labelled):
        return np.array(answers, dtype=np.int8)
    if None not in answers:
        raise InputError(
            f"{name} can be read in two ways, since y marks its positives by {labels[1]!r}. Pass "
            "booleans, with True for a positive."
        )
    if None not in labelled:
        return np.array(labelled, dtype=np.int8)
    of_y = f", or the labels {list(labels)} of y" if labels else ""
    strangers = [w for w, a, b in zip(words, answers, labelled, strict=True) if a is b is None]
    shown = ", ".join(repr(word) for word in words if not is_unknown(word or None))
    mixture = f"{shown}, which are three verdicts or more, or two of different kinds"
    found = f"{strangers[0]!r}, which is no verdict" if strangers else mixture
    raise InputError(
        f"{name} holds {found}. Use True and False, 1 and 0, yes and no{of_y}, and '?' for a row "
        "that could not be settled."
    )


def are_answers(words: Sequence[str]) -> bool:
    """Tell whether words can be read without the labels of y."""
    return all(_meaning(word, _ANSWERS, UNSETTLED) is not None for word in words)


def _meaning(word: str, known: dict[float, int], gap: int) -> int | None:
    if not word:
        return gap
    return known.get(code_of(word), UNSETTLED if is_unknown(word) else None)
