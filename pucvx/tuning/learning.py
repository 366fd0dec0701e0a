"""The recipe of `PUClassifier` when some rows have been checked.

With m the chance that a row is marked, which all rows teach, and h the chance that an unmarked row
is positive, which the checked ones teach, the posterior is ``m + (1 − m)·h``. With two samples it
is h itself. A last logistic risk calibrates it, on the verdicts and held-out chances of all rows.

Rows were chosen for checking by their columns alone, so the likelihood needs no weights. Logit h is
a ridge logistic regression that starts from one of two offsets. If the marks are random, that is
logit m. If not, it is the score of the `finder`, which learns from marks and finds alike. All
columns may pull h a little away from the offset, and one column a lot. Models that allow more or
less of each are averaged by their marginal likelihood.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..data.arrays import TINY, Array, Matrix, known_dense, to_dense
from ..data.names import located
from ..data.samples import MARKED, UNMARKED, PUData
from ..data.scenario import Scenario
from ..evaluation.logistic import Logistic
from ..features.attribution import folded
from ..features.encoding import bent, encoded
from ..features.maps import ChainMap, EitherMap, FeatureMap, ProjectionMap, ScoreMap, union
from .blend import Member
from .finder import IN_THE_BOX, finder
from .kernels import is_wide_and_sparse
from .recipe import Recipe
from .search import Outcome
from .split import Split, evenly

#: The prior means and spreads of the slopes in logit m, the finder's score and its box: if the
#: marks are random, and if they are not.
_IF_RANDOM = np.array([[1.0, 0.0, 0.0], [0.5, 0.2, 0.01]])
_IF_BIASED = np.array([[0.0, 1.0, IN_THE_BOX], [0.2, 0.4, 1.5]])
#: The odds on the first of these are the marks' share of the known positives, to this power.
_WANING = 3
#: The prior spread of the intercept, about the one at which h agrees with the prior.
_LEVEL = 1.0
#: The prior spreads that are tried for what all columns add to logit h.
_BY_ALL = (0.01, 1.0, 2.5)
#: The prior spread of each feature of a single column.
_BY_ONE = 1.5
#: A column's curve has so many pieces.
_PIECES = 5
#: So many of a column's levels get an indicator.
_LEVELS = 30
#: All columns together count by so many of their principal axes on the checked rows.
_AXES = 40
#: So many unmarked rows show the mean of each feature.
_TYPICAL_ROWS = 500
#: Log-odds are moved by no more than this to agree with the prior.
_FARTHEST = 20.0
#: The prior spread of the intercept and the slope that turn a model's outputs into logit m.
_CALIBRATION = 10.0


@dataclass(frozen=True, eq=False)
class Learning:
    """The `recipe` for the user's rows and scenario."""

    recipe: Recipe

    def run(self, earlier: Outcome | None = None) -> Outcome:
        """Fit m, unless an `earlier` model can stand for it, and then h and the posterior."""
        split = self.recipe.split
        # With the marked share as prior, the PU risk learns the marks.
        pooled = split.mapped(_as_one_table)
        scenario = Scenario(pooled.rows.marked_share)
        of_marks = earlier or replace(self.recipe, split=pooled, scenario=scenario).run()
        posterior, hidden = self._posterior([_of_marks(of_marks, pooled), *finder(self.recipe)])
        taught = _with_soft_labels(split.validation, hidden, self.recipe.scenario.train_prior)
        solution, held_out = self.recipe.blended([posterior], taught)
        ledger = replace(taught.ledger, guess=special.expit(hidden))
        held_out = replace(held_out, rows=held_out.rows.sampled(ledger=ledger))
        return Outcome(solution, held_out, of_marks.trials, of_marks)

    def _posterior(self, members: list[Member]) -> tuple[Member, Array]:
        """Return the posterior's log-odds, and each row's logit h by the other folds' verdicts."""
        rows = self.recipe.split.validation
        scores = np.column_stack([m.scores for m in members])
        lessons = Lessons.of(
            rows, scores, self.recipe.scaling.map, self.recipe.scenario.train_prior
        )
        holder = self.recipe.split.folds.holding(rows)
        hidden = np.empty(len(rows))
        taught_in = holder[rows.ledger.taught]
        of_folds = []
        for fold, *maps in zip(np.unique(holder), *(m.of_folds for m in members), strict=True):
            model = lessons.take(taught_in != fold).fit()
            held = holder == fold
            hidden[held] = model.transform(scores[held], rows.X[held])
            of_folds.append(self._joined(maps, model))
        final = self._joined([m.final for m in members], lessons.fit())
        both = np.column_stack([scores[:, 0], hidden])
        outputs = EitherMap().transform(both)[:, 0] if rows.sampling.single_sample else hidden
        return Member(final, tuple(of_folds), outputs, 1.0), hidden

    def _joined(self, maps: Sequence[FeatureMap], hidden: "_Hidden") -> FeatureMap:
        """Return the posterior's log-odds, from the `maps` for logit m and the finder's scores."""
        parts = union([*maps, hidden.line])
        of_hidden = np.append(hidden.slopes, 1.0)
        origin = np.zeros(parts.size)
        if not self.recipe.split.rows.sampling.single_sample:
            return ChainMap(parts, ProjectionMap(origin, of_hidden[:, None]))
        axes = np.column_stack([np.eye(parts.size)[0], of_hidden])
        return ChainMap(ChainMap(parts, ProjectionMap(origin, axes)), EitherMap())


def _of_marks(outcome: Outcome, split: Split) -> Member:
    """Return logit m, from any model that ranks the marked rows of a `split` first."""
    member = Member.of(outcome.solution, outcome.held_out, 1.0)
    rows = split.validation
    found = located(rows.index, outcome.held_out.rows.index)
    if (found >= 0).all():
        scores = member.scores[found]
    else:  # a large table is validated on other rows each time
        scores = Member.of_ensemble(split, member.of_folds, (), 1.0).scores
    design = np.column_stack([np.ones(len(rows)), scores])
    weight = rows.weight / rows.weight.mean()
    level, slope = Logistic.of(
        design, rows.is_marked, np.full(2, _CALIBRATION), scores, weight
    ).coef
    # However few the marks, the ranking is kept.
    slope = max(1 + slope, 0.5)
    final, *of_folds = (
        ScoreMap(m, np.array([slope]), level) for m in (member.final, *member.of_folds)
    )
    return Member(final, tuple(of_folds), level + slope * scores, 1.0)


def _as_one_table(rows: PUData) -> PUData:
    """Return the rows as one table, in which the marks that came later count as marks."""
    marked = rows.is_marked | rows.ledger.late
    weights = {"P": rows.weight * marked, "U": rows.weight}
    kind = np.where(marked, MARKED, UNMARKED)
    return rows.changed(kind=kind, weights=weights).sampled(single_sample=True)


def _with_soft_labels(rows: PUData, hidden: Array, prior: float) -> PUData:
    """Return the rows with each row of U in P by its chance of being positive.

    The chances of the unchecked rows are moved together until their mean is the `prior`.
    """
    ledger = rows.ledger
    unlabeled = rows.on("U")
    is_known = rows.is_marked | ledger.settled
    label = rows.is_marked + ledger.belief

    shift = _shift(hidden, unlabeled * ~is_known, prior - unlabeled @ label)
    return rows.with_positives(unlabeled * np.where(is_known, label, special.expit(hidden + shift)))


def _shift(log_odds: Array, weights: Array, total: float) -> float:
    """Return what must be added to some log-odds for the weighted sum of chances to be `total`."""

    def excess(shift: float) -> float:
        return float(weights @ special.expit(log_odds + shift) - total)

    if excess(-_FARTHEST) < 0 < excess(_FARTHEST):
        return optimize.brentq(excess, -_FARTHEST, _FARTHEST)
    return -_FARTHEST if excess(-_FARTHEST) >= 0 else _FARTHEST


@dataclass(frozen=True, eq=False)
class _Hidden:
    """A model of logit h: the `slopes` of logit m and of other scores, and a `line`."""

    slopes: Array
    line: ScoreMap

    def transform(self, scores: Array, X: Matrix) -> Array:
        """Return logit h from the rows `X` and their `scores`: logit m, and the finder's."""
        return scores @ self.slopes + self.line.transform(X)[:, 0]


class _Start(NamedTuple):
    """The prior `mean` and `spread` of the intercept and the scores' slopes, and its log-chance."""

    mean: Array
    spread: Array
    log_prior: float


@dataclass(frozen=True, eq=False)
class Lessons:
    """The `verdicts` on some rows, and their `design`: ones, scores and principal components.

    Those lie along the `axes` of their `features` by an `encoding`, and all are counted from the
    `centre` of the unmarked rows. `sources` says which column each feature comes from. It is empty
    for sparse rows, whose columns are too many to be tried alone.
    """

    verdicts: Array
    design: Array
    features: Matrix
    encoding: FeatureMap
    sources: Array
    axes: Array
    centre: Array
    starts: tuple[_Start, ...]

    @classmethod
    def of(cls, rows: PUData, scores: Array, scaler: FeatureMap, prior: float) -> "Lessons":
        """Return what the settled ones among some rows teach."""
        from sklearn.utils.extmath import randomized_svd

        encoding = scaler
        sources = np.arange(0)
        taught = rows.ledger.taught
        if not is_wide_and_sparse(rows.X):
            some = evenly(rows)
            curves = encoded(some.schema, some.X, partial(bent, pieces=_PIECES), _LEVELS)
            encoding = curves
            sources = np.asarray(curves.sources)
        features = encoding.transform(rows.X[taught])
        axes = randomized_svd(features, min(_AXES, *features.shape), n_iter=2, random_state=0)[2].T
        rest = rows.on("U") * ~rows.is_marked
        typical = encoding.transform(evenly(rows.take(rest > 0), _TYPICAL_ROWS).X).mean(axis=0)
        centre = np.append(rest @ scores / rest.sum(), typical)
        scores = scores - centre[: scores.shape[1]]
        design = np.column_stack(
            [np.ones(taught.sum()), scores[taught], features @ axes - typical @ axes]
        )
        starts = tuple(_starts(rows, scores, prior))
        return cls(
            rows.ledger.belief[taught], design, features, encoding, sources, axes, centre, starts
        )

    def take(self, chosen: Array) -> "Lessons":
        """Return some of the lessons."""
        return replace(
            self,
            verdicts=self.verdicts[chosen],
            design=self.design[chosen],
            features=self.features[chosen],
        )

    def fit(self) -> _Hidden:
        """Return the mean of the models, weighted by their posterior probability."""
        fits = [fit for start in self.starts for fit in self._models(start)]
        coef = special.softmax([fit.evidence for fit in fits]) @ [fit.coef for fit in fits]
        slopes, of_features = np.split(coef[1:], [len(self.starts[0].mean) - 1])
        level = float(coef[0] - self.centre @ coef[1:])
        return _Hidden(slopes, ScoreMap(*folded(self.encoding, of_features), level))

    def _models(self, start: _Start) -> Iterator[Logistic]:
        """Yield the models from one start, with a slope for every score and every feature."""
        count = len(start.mean)
        offset = self.design[:, :count] @ start.mean
        unit = np.sqrt(self.design[:, count:].var(axis=0).sum()) if len(offset) > 1 else 1.0
        choices = [(np.arange(0), 0.0)]
        if len(self.sources):  # that one column stands out is as likely as that none does
            choices.append((self._suspect(start, offset), -np.log(len(np.unique(self.sources)))))
        for (own, log_prior), by_all in product(choices, _BY_ALL):
            alone = to_dense(self.features[:, own]) - self.centre[count - 1 + own]
            widths = self.axes.shape[1], len(own)
            spread = np.append(start.spread, np.repeat([by_all / (unit or 1), _BY_ONE], widths))
            coef, evidence = Logistic.of(
                np.hstack([self.design, alone]), self.verdicts, spread, offset
            )
            head, of_axes, of_own = np.split(coef, [count, count + widths[0]])
            slopes = self.axes @ of_axes
            slopes[own] += of_own
            yield Logistic(
                np.append(start.mean + head, slopes), evidence + start.log_prior + log_prior
            )

    def _suspect(self, start: _Start, offset: Array) -> Array:
        """Return the features of the column that would add most to the scores, by a score test."""
        X = self.design[:, : len(start.mean)]
        chance = special.expit(
            offset + X @ Logistic.of(X, self.verdicts, start.spread, offset).coef
        )
        curvature = chance * (1 - chance)
        features = known_dense(self.features)
        features = features - curvature @ features / (curvature.sum() + TINY)
        gradient = _BY_ONE * (self.verdicts - chance) @ features

        def gain(own: Array) -> float:
            precision = _BY_ONE**2 * features[:, own].T * curvature @ features[:, own] + np.eye(
                len(own)
            )
            return (
                gradient[own] @ np.linalg.solve(precision, gradient[own])
                - np.linalg.slogdet(precision)[1]
            )

        return max((np.flatnonzero(self.sources == j) for j in np.unique(self.sources)), key=gain)


def _starts(rows: PUData, scores: Array, prior: float) -> Iterator[_Start]:
    """Yield the starts for centred scores. The more is found, the less the marks alone count."""
    rest = rows.on("U") * ~rows.is_marked
    hidden = max(prior - rows.marked_share, rest @ rows.ledger.belief, 1 / len(rows))
    of_marks = rows.is_marked.sum() / (rows.is_marked.sum() + rows.ledger.belief.sum())
    count = scores.shape[1]
    for (mean, spread), chance in [(_IF_RANDOM, of_marks**_WANING), (_IF_BIASED, 1.0)][:count]:
        level = _shift(scores @ mean[:count], rest, min(hidden, 0.99 * rest.sum()))
        yield _Start(
            np.append(level, mean[:count]), np.append(_LEVEL, spread[:count]), np.log(chance)
        )
