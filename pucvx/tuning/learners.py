"""A user's own classifiers as members of the blend. Each learns which rows are marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from ..data.arrays import Array, Matrix
from ..data.errors import InputError
from ..data.samples import PUData
from ..features.encoding import COMMON_LEVELS, encoded, standardised
from ..features.maps import ChainMap, FeatureMap, TransformerMap, handed
from .blend import Member
from .recipe import Learner
from .split import Split, evenly

#: The blend's trust in a learner.
_TRUST = 1.0
#: The blend's freedom to depart from that trust is wide, since any learner may be given.
_FREEDOM = 1.5
#: Chances are kept from 0 and 1 by this part of the marked share.
_EDGE = 0.1


def check_learners(learners: object) -> tuple[Learner, ...]:
    """Return what makes a member of each classifier in the argument `learners`."""
    if not isinstance(learners, Sequence) or hasattr(learners, "fit"):
        raise InputError(f"learners must be a list of classifiers, as in [{learners!r:.60}].")
    for each in learners:
        can_score = hasattr(each, "decision_function") or hasattr(each, "predict_proba")
        if isinstance(each, type) or not (hasattr(each, "fit") and can_score):
            raise InputError(
                f"learners holds {each!r:.60}, which is no classifier with predict_proba or "
                "decision_function. Pass unfitted instances, such as LogisticRegression()."
            )
    return tuple(partial(_member, each) for each in learners)


def _member(
    learner: BaseEstimator, split: Split, scaler: FeatureMap, rng: np.random.Generator
) -> Member:
    """Fit a learner in each fold and on all rows, on the first form of them that it takes."""
    rows = split.rows
    failures = []
    learner = _seeded(learner, rng)
    for encoding in _encodings(rows, scaler):
        try:
            final = _fitted(learner, rows, encoding)
        except (TypeError, ValueError, AttributeError) as error:
            failures.append(str(error))
            continue
        parts = (split.folds.training(rows, f) for f in split.folds.numbers(split.validation))
        of_folds = [_fitted(learner, rows.take(part), encoding) for part in parts]
        return Member.of_ensemble(split, of_folds, [final], _TRUST, _FREEDOM)
    causes = " ".join(dict.fromkeys(failures))
    raise InputError(f"learners: {type(learner).__name__} could not be fitted. {causes}")


def _seeded(learner: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
    """Return a copy in which every `random_state` that was left open is set."""
    settings = learner.get_params()
    unset = [k for k, value in settings.items() if k.endswith("random_state") and value is None]
    return clone(learner).set_params(**{name: int(rng.integers(2**31)) for name in unset})


def _encodings(rows: PUData, scaler: FeatureMap) -> list[FeatureMap | None]:
    """Return the model's own features, dense ones without terms, and None for the user's cells."""
    if not rows.schema.columns:
        return [scaler]
    some = evenly(rows)
    return [scaler, encoded(some.schema, some.X, standardised, COMMON_LEVELS), None]


def _fitted(learner: BaseEstimator, rows: PUData, encoding: FeatureMap | None) -> FeatureMap:
    as_cells = encoding is None
    inputs = rows.schema
    X = handed(rows.X if encoding is None else encoding.transform(rows.X), as_cells, inputs)
    fitted = _fit(clone(learner), X, rows)
    scores = TransformerMap(_LogOdds(fitted, _EDGE * rows.is_marked.mean()), 1, as_cells, inputs)
    return scores if encoding is None else ChainMap(encoding, scores)


def _fit(learner: BaseEstimator, X: Matrix, rows: PUData) -> BaseEstimator:
    """Fit a learner to the marks. One that takes no weights gets each row as often as it weighs."""
    marks = rows.is_marked.astype(int)
    sides = rows.on("P")[rows.is_marked], rows.weight[~rows.is_marked]
    if all(np.allclose(side, side[0], atol=0) for side in sides):  # each class is weighted evenly
        return learner.fit(X, marks)
    rest = ~rows.is_marked * rows.weight
    rest = rest / rest[~rows.is_marked].mean()
    weight = np.where(rows.is_marked, rows.on("P") * marks.sum(), rest)
    if has_fit_parameter(learner, "sample_weight"):
        return learner.fit(X, marks, sample_weight=weight)
    # Evenly spaced draws, one class after the other, keep each class's number of rows.
    order = np.argsort(marks, kind="stable")
    ends = np.cumsum(weight[order])
    drawn = order[np.searchsorted(ends, (np.arange(len(order)) + 0.5) * ends[-1] / len(order))]
    return learner.fit(_safe_indexing(X, drawn), marks[drawn])


@dataclass(frozen=True, eq=False)
class _LogOdds:
    """A fitted `learner` as a transformer with one output. Its chances are kept off the `edge`."""

    learner: BaseEstimator
    edge: float

    def transform(self, X: Matrix) -> Array:
        """Return the log-odds of a mark, or else the learner's own score."""
        if hasattr(self.learner, "decision_function"):
            return np.reshape(self.learner.decision_function(X), (-1, 1))
        chance = self.learner.predict_proba(X)[:, 1:]
        return np.log((chance + self.edge) / (1 - chance + self.edge))
