"""The builders' penalties, as terms."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.validation_checks import check_positive
from ..features.bases import Applied, encoded_columns
from ..program.sets_balls import Balls
from ..program.sets_box import Box
from ..program.terms import Entries
from ..program.terms_term import Term


def penalties(
    features: Applied, l1: float, group_l1: float, feature_groups: ArrayLike | None
) -> tuple[Term, ...]:
    """Return the terms that these arguments ask for.

    The finer sets come first: the certificate gives each in turn as much of the gradient as it
    can take, which is the best split for a box inside a ball.
    """
    l1, group_l1 = (
        check_positive("l1", l1, or_zero=True),
        check_positive("group_l1", group_l1, or_zero=True),
    )
    coefficients = Entries(np.arange(features.basis.size))
    terms = [Term("l1", coefficients, Box(-l1, l1))] if l1 else []
    if group_l1 or feature_groups is not None:
        _check_order(feature_groups, features.inputs.names)
        group = _groups(feature_groups, features)
        balls = Balls(group, group_l1 * np.sqrt(np.bincount(group)))
        terms += [Term("group_l1", coefficients, balls)] if group_l1 else []
    return tuple(terms)


def _check_order(labels: object, columns: Sequence[str] | None) -> None:
    """Refuse a pandas Series whose index names the columns in another order."""
    index = getattr(labels, "index", [])
    index = list(index) if np.iterable(index) else []  # a list's is a method
    if columns and set(index) == set(columns) and index != list(columns):
        raise InputError(
            "feature_groups is read by position, but its index lists the columns in another order. "
            "Pass feature_groups.loc[X.columns]."
        )


def _groups(labels: ArrayLike | None, features: Applied) -> Array:
    """Return each feature's group. The features of an encoded column can share its label."""
    sources, count = encoded_columns(features.basis), features.inputs.count
    if sources is None or np.size(np.asarray(labels, dtype=object)) == len(sources) != count:
        return _group_numbers(labels, features.basis.size)
    of_columns = np.arange(count) if labels is None else _group_numbers(labels, count, "column")
    return np.unique(of_columns[sources], return_inverse=True)[1]


def _group_numbers(labels: ArrayLike | None, n_features: int, what: str = "feature") -> Array:
    wanted = f"one label for each of the basis's {n_features} {what}s, such as [0, 0, 1, ...]"
    if labels is None:
        raise InputError(f"group_l1 needs feature_groups: {wanted}.")
    values = np.asarray(labels, dtype=object)
    if values.ndim != 1 or any(np.ndim(value) for value in values):
        raise InputError(f"feature_groups must be {wanted}; got {labels!r:.60}.")
    if len(values) != n_features:
        raise InputError(f"feature_groups must be {wanted}; got {len(values)} labels.")
    if any(value is None or str(value) in ("<NA>", "NaT") or value != value for value in values):
        raise InputError(
            "feature_groups has a missing label. Give that feature a group of its own."
        )
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])
