"""The final program of `PUClassifier`: one risk over the held-out scores of several models.

Its features are the members' mean by trust, and how each member differs from the others. The ridge
leaves the first nearly free and holds the rest back, so with few marks the trust decides.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array, column_moments, known_dense
from ..data.samples import PUData
from ..features.attribution import folded
from ..features.bases import Applied
from ..features.maps import ChainMap, FeatureMap, LinearMap, ProjectionMap, ScoreMap, union
from ..problem.predictor import Predictor, Solution
from ..problem.problem import Problem
from .folds import Folds
from .held_out import HeldOut
from .search import Builder, Judge, Search, Setting
from .split import Draw, Split

#: The standard deviation that the ridge allows the members' common weight.
_COMMON = 3.0
#: The standard deviation that it allows their differences.
_APART = 0.2
#: On a handful of marks the common weight could come out negative, and reverse the ranking.
_LEAST_WEIGHT = 0.02
#: A member that hardly varies has found little, and must not be blown up to the others' size. So
#: each counts as having this share of the greatest variance.
_LEAST_VARIANCE = 1 / 9
#: This is added to each variance, for when all members are constant.
_NO_VARIANCE = 1e-12
#: Log-odds vary by more than this only where a risk has run away, as on a level of pure positives.
_WILD_VARIANCE = 25.0


class Member(NamedTuple):
    """A score for new rows, one for each fold, and what those give the rows that they held out.

    The members' weights are drawn toward the proportions of their `trust`, and each may depart
    from its own by about its `freedom`.
    """

    final: FeatureMap
    of_folds: tuple[FeatureMap, ...]
    scores: Array
    trust: float
    freedom: float = _APART

    @classmethod
    def of(cls, final: Predictor, held_out: HeldOut, trust: float) -> "Member":
        """Return the outputs of linear models."""
        models = final, *held_out.models
        first, *rest = (ScoreMap(*folded(m.basis, m.coef), m.intercept) for m in models)
        return cls(first, tuple(rest), held_out.outputs, trust)

    @classmethod
    def of_ensemble(
        cls,
        split: Split,
        of_folds: Sequence[FeatureMap],
        final: Sequence[FeatureMap],
        trust: float,
        freedom: float = _APART,
    ) -> "Member":
        """Score each fold by its own map, and new rows by the mean of `final`, or else of those."""
        rows = split.validation
        final = final or of_folds
        holder = split.folds.holding(rows)
        scores = np.empty(len(rows))
        for fold, own in zip(split.folds.numbers(rows), of_folds, strict=True):
            scores[holder == fold] = known_dense(own.transform(rows.X[holder == fold]))[:, 0]
        mean = ScoreMap(union(final), np.full(len(final), 1 / len(final)), 0.0)
        return cls(mean, tuple(of_folds), scores, trust, freedom)


def blend(
    search: Search,
    split: Split,
    members: Sequence[Member],
    training: PUData,
    build: Builder,
    judge: Judge,
    n_positives: float,
) -> tuple[Solution, HeldOut]:
    """Weigh and calibrate the members.

    `training` is the validation rows, weighted for fitting. The ridge is a prior belief, which
    counts for less against a greater effective number `n_positives`.
    """
    rows = split.validation
    scores = np.column_stack([member.scores for member in members])
    mix = _mix(scores, rows.weight, members)
    training = training.with_features(mix.transform(scores))

    def basis(maps: Sequence[FeatureMap]) -> FeatureMap:
        return ChainMap(union(maps), mix)

    lam = 0.5 / n_positives  # in the units of `mix`, this is a standard normal prior
    setting = Setting({}, LinearMap(mix.size), partial(_floored, build), [lam])
    final = Applied(basis([member.final for member in members]), rows.schema)
    solution = search.solve(training, setting, lam, final)
    # Each fold's weights are fitted on the other folds' scores, in whatever order they were held.
    of_scores = Split(rows, Folds(split.folds.holder), rows, Draw())
    held_out = search.run(of_scores, [setting], judge, "blending", training)[0].held_out
    bases = map(basis, zip(*(member.of_folds for member in members), strict=True))
    pairs = zip(held_out.models, bases, strict=True)
    models = tuple(replace(model, _inputs=rows.schema, basis=own) for model, own in pairs)
    return solution, replace(held_out, rows=rows, models=models)


def _floored(build: Builder, rows: PUData, **options: object) -> Problem:
    return build(rows, **options)._with_floor(0, _LEAST_WEIGHT / _COMMON)


def _mix(scores: Array, weights: Array, members: Sequence[Member]) -> ProjectionMap:
    """Return the standardised scores' mean by trust, and how each differs from the others."""
    mean, variance = column_moments(scores, weights)
    count = len(mean)
    trust, freedom = np.transpose([(m.trust, m.freedom) for m in members])
    axes = np.column_stack([_COMMON * trust / trust.sum(), freedom * (np.eye(count) - 1 / count)])
    least = _LEAST_VARIANCE * min(variance.max(), _WILD_VARIANCE)
    spread = np.sqrt(np.maximum(variance, least) + _NO_VARIANCE)
    return ProjectionMap(mean, axes[:, : count + (count > 1)] / spread[:, None])
