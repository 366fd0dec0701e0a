"""Reading verdicts as people keep them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.tables.cells import Cell, Cells, is_unknown, spelled
from ..data.tables.cells_levels import code_of
from ..data.tables.containers_vectors import vector_of

#: What can be known of a row's true label.
UNCHECKED, UNSETTLED, NEGATIVE, POSITIVE = range(-2, 2)

_ANSWERS = {
    code_of(word): verdict
    for verdict, words in ((NEGATIVE, ("0", "no", "n")), (POSITIVE, ("1", "yes", "y")))
    for word in words
}
_BOOLEANS = ("true", "false")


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
    of_labels = {_code(label): verdict for verdict, label in enumerate(labels)}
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
    found = f"{strangers[0]!r}, which is no verdict" if strangers else _mixture(words)
    raise InputError(
        f"{name} holds {found}. Use True and False, 1 and 0, yes and no{of_y}, and '?' for a row "
        "that could not be settled."
    )


def _mixture(words: Sequence[str]) -> str:
    shown = ", ".join(repr(word) for word in words if not is_unknown(word or None))
    return f"{shown}, which are three verdicts or more, or two of different kinds"


def are_answers(words: Sequence[str]) -> bool:
    """Tell whether words can be read without the labels of y."""
    return all(_meaning(word, _ANSWERS, UNSETTLED) is not None for word in words)


def _meaning(word: str, known: dict[float, int], gap: int) -> int | None:
    if not word:
        return gap
    return known.get(code_of(word), UNSETTLED if is_unknown(word) else None)


def _code(label: Hashable) -> float:
    cell: Cell = Cells.of("y", np.array([label], dtype=object)).values[0]
    return code_of(spelled(cell))
