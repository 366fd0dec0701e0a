"""Asking a classifier, ours or anyone's, which label is positive and how it scores some rows."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .tables.containers import TableLike

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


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
