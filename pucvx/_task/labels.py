"""Reading which rows a label vector marks as known positives."""

from numbers import Real
from typing import Any

import numpy as np

from .arrays import Array
from .errors import InputError
from .matrices import check_weights

_TWO_VALUES = "Use one value for the known positives and one for every other row."


def label_values(y: Any, n_rows: int | None = None) -> tuple[Array, Array]:
    """Return `y` as a vector, and its distinct values in sorted order. X has `n_rows`."""
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise InputError("y must be 1-D, one label a row, but is ragged.") from error
    if labels.ndim != 1:
        raise InputError(f"y must be 1-D, one label a row, but has shape {labels.shape}.")
    if n_rows not in (None, len(labels)):
        raise InputError(f"y has {len(labels)} labels, but X has {n_rows} rows.")
    try:
        classes = np.unique(labels)
        missing = bool((classes != classes).any())
    except TypeError:
        missing = True
    if missing:
        raise InputError(f"y has missing values (NaN) or mixes types. {_TWO_VALUES}")
    return labels, classes


def are_numbers(classes: Array) -> bool:
    """Tell whether the labels have an order that means something."""
    return all(isinstance(value, Real) for value in classes.tolist())


def positive_label(classes: Array, pos_label: Any) -> Any:
    """Return the one of two `classes` that marks the known positives."""
    values = classes.tolist()
    if len(values) != 2:
        count = "one class" if len(values) == 1 else f"{len(values)} classes"
        raise InputError(
            f"Only binary classification is supported: y must have two values, but has {count} "
            f"({', '.join(map(repr, values[:5]))}{', ...' * (len(values) > 5)}). {_TWO_VALUES}"
        )
    if pos_label is None:
        if not are_numbers(classes):
            raise InputError(
                f"y has the labels {values}, and either could mark the known positives. "
                "Name the one that does with pos_label."
            )
        return values[1]
    if np.ndim(pos_label) or pos_label not in values:
        raise InputError(f"pos_label={pos_label!r} is not in y. Choose one of {values}.")
    return pos_label


def class_weights(sample_weight: Any, marked: Array) -> Array:
    """Return row weights that leave some weight on both the marked and the other rows."""
    weight = check_weights("sample_weight", sample_weight, len(marked))
    if not (weight[marked].any() and weight[~marked].any()):
        raise InputError("sample_weight is zero for one whole class of y. Weight both classes.")
    return weight
