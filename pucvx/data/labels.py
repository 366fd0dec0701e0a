"""Reading what is said of each row, such as its mark, and making sure that it is of that row.

Rows are paired by position. A pandas index shows that they were meant to pair otherwise, so two
that differ are refused. Labels are also read off classifiers, ours or anyone's, since the sign of
a score depends on which label is positive.
"""

import hashlib
from collections.abc import Callable, Hashable
from numbers import Real
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, check_stable, is_dask
from .errors import InputError
from .tables.cells import Cells, codes_of, folded, is_missing, told_apart
from .tables.containers import TableLike, vector_of
from .validation import as_numbers, check_weights, warn_if_lopsided

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.base import BaseEstimator

_TWO_VALUES = "Use one value for the known positives and one for every other row."
RENUMBERED = (
    "Voting, Bagging and cross_val_predict renumber the labels as 0 and 1, so with those, mark the "
    "positives by 1 and the rest by 0."
)


def label_values(y: ArrayLike, n_rows: int | None = None) -> tuple[Array, Array]:
    """Return `y` as a vector, and its distinct values in sorted order. X has `n_rows`."""
    try:
        labels = vector_of(np.asarray(y) if isinstance(y, list | tuple) else y)
    except ValueError as error:
        raise InputError("y must be 1-D, one label a row, but is ragged.") from error
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise InputError(f"y must be 1-D, one label a row, but has shape {labels.shape}.")
    if n_rows not in (None, len(labels)):
        raise InputError(f"y has {len(labels)} labels, but X has {n_rows} rows.")
    if labels.dtype.kind == "c":  # in the words that scikit-learn looks for
        raise InputError(f"Complex data not supported in y. {_TWO_VALUES}")
    _refuse_gaps(labels)
    try:
        classes = np.unique(labels)
    except TypeError:
        raise InputError(f"y mixes types, such as numbers and text. {_TWO_VALUES}") from None
    if len(classes) < 2 or not isinstance(classes[0], str):
        return labels, classes
    return _in_one_spelling(labels)


def _as_label(value: Hashable, classes: Array) -> Hashable:
    """Return the one of `classes` that differs from `value` in case or spaces at most, if any."""
    values = classes.tolist()
    if value in values or not isinstance(value, str):
        return value
    return next((v for v in values if isinstance(v, str) and folded(v) == folded(value)), value)


def _refuse_gaps(labels: Array) -> None:
    if labels.dtype.kind in "OUST":
        gaps = np.array([_is_no_label(item) for item in labels.tolist()], dtype=bool)
    else:
        gaps = labels != labels
    if gaps.any():
        raise InputError(
            f"y has missing values (NaN or blank) in {gaps.sum()} of {len(gaps)} rows, the first "
            f"at position {np.argmax(gaps)}. Drop the rows that are empty, and give a label of "
            "their own to those that are merely unmarked, as with y.fillna(0) or y == 'yes'."
        )


def _is_no_label(value: object) -> bool:
    if isinstance(value, str | bytes):  # a gap turns into such text when a column is cast
        return value.strip().lower() in ("", b"", "nan", "<na>")
    return is_missing(value)


def _in_one_spelling(labels: Array) -> tuple[Array, Array]:
    """Give labels that differ only in case or spaces their commonest spelling."""
    classes, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    usual = {folded(classes[i]): classes[i] for i in np.argsort(counts, kind="stable")}
    spellings = np.array([usual[folded(value)] for value in classes], dtype=labels.dtype)
    return spellings[index], np.unique(spellings)


def positive_label(classes: Array, pos_label: Hashable) -> Hashable:
    """Return the one of two `classes` that marks the known positives."""
    values = classes.tolist()
    if len(values) != 2:
        count = "one class" if len(values) == 1 else f"{len(values)} classes"
        more = ", ..." if len(values) > 5 else ""
        raise InputError(
            f"Only binary classification is supported: y must have two values, but has {count} "
            f"({', '.join(map(repr, values[:5]))}{more}). {_TWO_VALUES}"
        )
    if pos_label is None:
        if not all(isinstance(value, Real) for value in values):  # only numbers have an order
            raise InputError(
                f"y has the labels {values}, and either could mark the known positives. "
                f"Name the one that does, as in pos_label={values[0]!r} or pos_label={values[1]!r}."
            )
        return values[1]
    if np.asarray(pos_label).ndim or (pos_label := _as_label(pos_label, classes)) not in values:
        hint = f" {RENUMBERED}" if values == [0, 1] else ""
        raise InputError(f"pos_label={pos_label!r} is not in y. Choose one of {values}.{hint}")
    return pos_label


def label_pair(y: ArrayLike, pos_label: Hashable) -> tuple[Hashable, Hashable]:
    """Return the label of the unmarked rows, and that of the marked ones."""
    classes = label_values(y)[1]
    first, second = classes.tolist()
    return (first, second) if second == positive_label(classes, pos_label) else (second, first)


def class_weights(sample_weight: ArrayLike | None, marked: Array) -> Array:
    """Return row weights that leave some weight on both the marked and the other rows."""
    weight = np.asarray(check_weights("sample_weight", sample_weight, len(marked)))
    if not (weight[marked].any() and weight[~marked].any()):
        raise InputError("sample_weight is zero for one whole class of y. Weight both classes.")
    for side in marked, ~marked:
        warn_if_lopsided("sample_weight", side * weight / weight[side].max())
    return weight


def read_flags(y: ArrayLike, y_pred: ArrayLike, pos_label: Hashable) -> Array:
    """Return which rows `y_pred` flags."""
    labels, classes = label_values(y)
    predicted = np.asarray(y_pred)
    positive = positive_label(classes, pos_label)
    if predicted.shape != labels.shape:
        raise InputError(f"y_pred has shape {predicted.shape}, but y has {labels.shape}.")
    if predicted.dtype == bool and labels.dtype != bool:
        return predicted
    if predicted.dtype.kind in "OU":
        distinct, index = np.unique(predicted, return_inverse=True)
        predicted = np.array([_as_label(value, classes) for value in distinct.tolist()])[index]
    values = set(predicted.tolist())
    if values <= set(classes.tolist()):
        if values <= {-1, 1} and positive != 1 and (1 in values or positive == -1):
            raise InputError(
                f"y_pred could be labels of y, where {positive!r} means flagged, or the ±1 of "
                f"Solution.predict. Pass y_pred == {positive!r} for the first, or y_pred == 1."
            )
        return predicted == positive
    if values <= {-1, 1}:
        return predicted == 1
    raise InputError(
        f"y_pred must hold the labels {classes.tolist()}, booleans or ±1. "
        "Pass the output of predict, not scores."
    )


def read_scores(y_score: ArrayLike, n_rows: int) -> Array:
    """Return one score a row."""
    scores = as_numbers("y_score", y_score)
    if scores.shape != (n_rows,) or np.isnan(scores).any():
        raise InputError(f"y_score must be {n_rows} numbers without NaN; got shape {scores.shape}.")
    return scores


def read_marks(y: ArrayLike | None, classes: Array, pos_label: Hashable, n_rows: int) -> Array:
    """Return which rows are marked, by the `classes` of a fit. It may be that none is."""
    if y is None:
        return np.zeros(n_rows, dtype=bool)
    labels, found = label_values(y, n_rows)
    known = [_as_label(value, classes) for value in found.tolist()]
    if strangers := [value for value in known if value not in classes.tolist()]:
        raise InputError(
            f"y has the label {strangers[0]!r}, but the model was fitted on {classes.tolist()}. "
            "Label the rows as in fit."
        )
    return np.isin(labels, found[[value == pos_label for value in known]])


def true_labels(name: str, values: ArrayLike) -> Array:
    """Return verified labels as booleans. Text and gaps are refused: both would count as true."""
    labels = np.asarray(values, dtype=object)
    if labels.ndim != 1 or len(labels) == 0:
        raise InputError(f"{name} must be 1-D, one label a row, but has shape {labels.shape}.")
    for position, label in enumerate(labels):
        is_masked = np.ma.isMaskedArray(values) and values[position] is np.ma.masked
        if is_masked or not isinstance(label, Real | np.bool_) or label not in (0, 1):
            raise InputError(
                f"{name} must hold True or False (or 1 or 0) for every checked row, but has "
                f"{'a gap' if is_masked else repr(label)} at position {position}. Fill in every "
                f"row, and compare other labels with the positive one, as in {name} == 'yes'."
            )
    return labels.astype(bool)


def read_groups(groups: ArrayLike, n_rows: int) -> Array:
    """Return a number from zero up for each row's group."""
    vector = vector_of(groups)
    if vector.shape != (n_rows,):
        raise InputError(f"groups must hold one value a row, ({n_rows},); got {vector.shape}.")
    cells = Cells.of("groups", vector)
    if None in cells.values:
        position = np.argmax(cells.of_row == cells.values.index(None))
        raise InputError(f"groups has a gap at position {position}. Give every row a group.")
    if vector.dtype.kind in "iu":  # long identifiers differ in more digits than a float has
        return cells.of_row
    return np.unique(codes_of(cells, told_apart(cells)), return_inverse=True)[1]


def read_negatives(known_negative: ArrayLike, marked: Array) -> Array:
    """Return which rows are verified negatives."""
    if (mask := vector_of(known_negative)).shape != marked.shape:
        raise InputError(
            f"known_negative must be a mask with one value a row, {marked.shape}, and not a list "
            f"of positions; got shape {mask.shape}."
        )
    mask = mask if mask.dtype == bool else true_labels("known_negative", mask)
    if (both := mask & marked).any():
        raise InputError(
            f"known_negative is true for {both.sum()} rows that y marks as positive, the first at "
            f"position {np.argmax(both)}. Mend one of the two."
        )
    return mask


def read_propensity(propensity: ArrayLike, marked: Array) -> Array:
    """Return each marked row's chance of having been marked, and one for the other rows."""
    values = vector_of(propensity)
    if values.shape != marked.shape:
        raise InputError(
            f"propensity must hold one value a row, {marked.shape}; got shape {values.shape}. "
            "Those of unmarked rows are not used."
        )
    chance = np.ones(len(marked))
    chance[marked] = as_numbers("propensity", values[marked])
    if (wrong := ~((chance > 0) & (chance <= 1))).any():
        raise InputError(
            f"propensity must be above 0 and at most 1 for every marked row, but is "
            f"{chance[wrong][0]:g} at position {np.argmax(wrong)}. Pass chances, not weights."
        )
    return chance


def check_paired(**arguments: object) -> None:
    """Refuse arguments whose rows, which are paired by position, have different indexes."""
    for name, each in arguments.items():
        check_stable(name, each)
    indexed = [(name, each) for name, each in arguments.items() if hasattr(each, "iloc")]
    for name, other in indexed[1:]:
        lead, first = indexed[0]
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


def has_index(value: object) -> "TypeGuard[pd.Series]":
    """Tell a pandas object."""
    return hasattr(value, "iloc") and hasattr(value, "index") and not is_dask(value)


def order_of(*objects: object) -> str | None:
    """Return a digest of the index of the first of the `objects` that has one."""
    index = next((each.index for each in objects if has_index(each)), None)
    if index is None:
        return None
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(index).to_numpy()
    return hashlib.blake2b(hashes.tobytes(), digest_size=8).hexdigest()


def check_order(name: str, values: object, order: str | None) -> None:
    """Refuse a Series whose index is not the one of which `order` is the digest."""
    if order is not None and order_of(values) not in (None, order):
        raise InputError(
            f"{name} does not have the index of the training rows in their order. Pass "
            f"{name}.loc[X.index], or {name}.to_numpy() if the order is right."
        )


class Predicts(Protocol):
    """Anything that predicts as scikit-learn's classifiers do."""

    def predict(self, X: TableLike, /) -> ArrayLike:
        """Return a label for each row."""


#: A model, or a function from rows to scores that are positive where it flags.
Classifier: TypeAlias = Predicts | Callable[..., ArrayLike]


def positive_label_of(classifier: object) -> Hashable:
    """Return the positive label of an estimator of ours, even in a pipeline or a search."""
    if hasattr(classifier, "pos_label_"):
        return classifier.pos_label_
    if hasattr(classifier, "steps"):
        return positive_label_of(classifier.steps[-1][1])
    inner = getattr(classifier, "best_estimator_", getattr(classifier, "estimator_", None))
    return None if inner is None else positive_label_of(inner)


def scores_toward(positive: Hashable, classifier: "BaseEstimator", X: TableLike) -> Array:
    """Return scores that are above zero for `positive`; scikit-learn's are for `classes_[1]`."""
    sign = 1 if getattr(classifier, "classes_", [positive])[-1] == positive else -1
    if hasattr(classifier, "decision_function"):
        return sign * np.asarray(classifier.decision_function(X))
    return sign * (np.asarray(classifier.predict_proba(X))[:, 1] - 0.5)
