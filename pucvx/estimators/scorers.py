"""Our metrics as scikit-learn's own kind of scorer, which its searches and routing ask for."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import sklearn.metrics
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ..checks.checks import Checks
from ..data.arrays import Array
from ..data.errors import InputError
from ..data.estimate import Estimate
from ..data.labels import label_values, positive_label, positive_label_of, scores_toward
from ..data.tables.containers import TableLike

#: The class has no public name.
_Scorer: Any = type(sklearn.metrics.make_scorer(len))


class PUScorer(_Scorer):
    """A scorer that takes the positive label from the estimator, unless it was given one."""

    def __init__(self, metric: Callable[..., Estimate], **settings: object) -> None:
        method = ("decision_function", "predict_proba") if metric.__name__ == "auc" else "predict"
        sign = -1 if metric.__name__ == "risk" else 1
        super().__init__(_value, sign, {"metric": metric, **settings}, method)

    def __call__(
        self,
        estimator: BaseEstimator,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **known: ArrayLike | Checks | None,
    ) -> float:
        """Return the score. Greater is better."""
        return self._score(None, estimator, X, y, sample_weight=sample_weight, **known)

    def __repr__(self) -> str:
        return f"pucvx.metrics.make_scorer({self._kwargs['metric'].__name__!r})"

    def _score(
        self,
        method_caller: object,
        estimator: BaseEstimator,
        X: TableLike,
        y_true: ArrayLike,
        **known: ArrayLike | Checks | None,
    ) -> float:
        given = self._kwargs["pos_label"]
        named = positive_label_of(estimator) if given is None else given
        positive = positive_label(classes := label_values(y_true)[1], named)
        _check_not_ambiguous(classes, named)
        is_label = self._response_method == "predict"
        output = estimator.predict(X) if is_label else scores_toward(positive, estimator, X)
        settings = self._kwargs | known | {"pos_label": positive}
        return self._sign * _value(y_true, output, **settings)


def _check_not_ambiguous(classes: Array, pos_label: Hashable) -> None:
    if pos_label is None and not set(classes.tolist()) <= {-1, 0, 1}:
        raise InputError(
            f"Either of the labels {classes.tolist()} could mark the positives, and the scorer "
            "cannot learn which from the estimator. Give make_scorer its pos_label."
        )


def _value(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    metric: Callable[..., Estimate],
    pos_label: Hashable,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
    **settings: object,
) -> float:
    """Return a metric's value. Threshold tuning calls this, and shows it no estimator."""
    classes = label_values(y_true)[1]
    _check_not_ambiguous(classes, pos_label)
    positive = positive_label(classes, pos_label)
    # Booleans are read as flags, unless they are the labels of y.
    is_as_given = metric.__name__ == "auc" or classes.dtype == bool
    output = y_pred if is_as_given else np.asarray(y_pred) == positive
    known = {"propensity": propensity, "known_negative": known_negative, "checks": checks}
    return metric(
        y_true, output, pos_label=positive, sample_weight=sample_weight, **known, **settings
    ).value
