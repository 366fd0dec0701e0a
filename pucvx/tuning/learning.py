"""The recipe of `PUClassifier` when some rows have been checked.

With m the chance that a row is marked, which all rows teach, and h the chance that an unmarked row
is positive, which the checked ones teach, the posterior is ``m + (1 − m)·h``. With two samples it
is h itself. A last logistic risk calibrates it, on the verdicts and held-out chances of all rows.

Rows were chosen for checking by their columns alone, so the likelihood needs no weights. If the
marks are random, h rises with the chance m of a mark, so logit m is the offset of a ridge logistic
regression. Three things may pull h away from it: all columns a little, one column a lot, as when
a rule made the marks, and a forest. Models that allow more or less of each are averaged by their
marginal likelihood, so that with random marks h stays near the offset.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy import optimize, special

from ..data.arrays import Array, Matrix, to_dense
from ..data.samples import MARKED, UNMARKED, PUData
from ..data.scenario import Scenario
from ..evaluation.knowledge import as_checked
from ..evaluation.logistic import Logistic
from ..features.encoding import bent, encoded
from ..features.maps import ChainMap, EitherMap, FeatureMap, ProjectionMap, ScoreMap, union
from ..problem.predictor import Solution
from .blend import Member
from .forests import labelled_forests
from .held_out import HeldOut
from .kernels import is_wide_and_sparse
from .recipe import Recipe
from .search import Trial
from .split import evenly
from .text import has_text, text_member

#: The prior spread of the intercept.
_LEVEL = 5.0
#: The prior spread of the slope in logit m, beyond the offset's.
_SLOPE = 0.6
#: The prior spreads that are tried for what all columns add to logit h.
_BY_ALL = (0.01, 0.7, 1.5, 3.0)
#: The prior spreads that are tried for the forest's slope.
_BY_FOREST = (0.01, 0.5)
#: The prior spread of each feature of a single column.
_BY_ONE = 1.5
#: So many columns are tried alone.
_SUSPECTS = 2
#: A column's curve has so many pieces.
_PIECES = 5
#: So many of a column's levels get an indicator.
_LEVELS = 30
#: All columns together count by so many of their principal axes on the checked rows.
_AXES = 100
#: The log-odds of unchecked rows are moved by no more than this to agree with the prior.
_FARTHEST = 20.0
#: The model of text weighs the finds halfway between their plain weight and their unbiased one.
_TRUST_IN_WEIGHTS = 0.5


@dataclass(frozen=True, eq=False)
class Learning:
    """The `recipe` for the user's rows and scenario, and the one that learns who is `marked`."""

    recipe: Recipe
    marked: Recipe

    @classmethod
    def of(cls, recipe: Recipe) -> "Learning":
        """Return the procedure. With the marked share as prior, the PU risk learns the marks."""
        pooled = recipe.split.mapped(_as_one_table)
        scenario = Scenario(pooled.rows.marked_share)
        return cls(recipe, replace(recipe, split=pooled, scenario=scenario))

    def tune(self) -> list[list[Trial]]:
        """Return the trials of the models of the marks."""
        return self.marked.tune()

    def fit(self, tuned: list[list[Trial]]) -> tuple[Solution, HeldOut]:
        """Fit m and then h, and calibrate the posterior."""
        split = self.recipe.split
        members = [Member.of(*self.marked.fit(tuned), 1.0)]
        if not is_wide_and_sparse(split.rows.X):
            members.append(labelled_forests(split, self.recipe.search.rng))
        if has_text(split):
            with_finds = split.mapped(partial(as_checked, trust=_TRUST_IN_WEIGHTS))
            members.append(text_member(self.recipe.search, with_finds))
        posterior, hidden = self._posterior(members)
        taught = _with_soft_labels(split.validation, hidden, self.recipe.scenario.train_prior)
        solution, held_out = self.recipe.blended([posterior], taught)
        ledger = replace(taught.ledger, guess=special.expit(hidden))
        return solution, replace(held_out, rows=held_out.rows.sampled(ledger=ledger))

    def _posterior(self, members: list[Member]) -> tuple[Member, Array]:
        """Return the posterior's log-odds, and each row's logit h by the other folds' verdicts."""
        rows = self.recipe.split.validation
        scores = np.column_stack([m.scores for m in members])
        lessons = Lessons.of(rows, scores, self.recipe.scaling.map)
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
        """Return the posterior's log-odds, from the `maps` for logit m and the forest's score."""
        parts = union([*maps, hidden.line])
        of_hidden = np.append(hidden.slopes, 1.0)
        origin = np.zeros(parts.size)
        if not self.recipe.split.rows.sampling.single_sample:
            return ChainMap(parts, ProjectionMap(origin, of_hidden[:, None]))
        axes = np.column_stack([np.eye(parts.size)[0], of_hidden])
        return ChainMap(ChainMap(parts, ProjectionMap(origin, axes)), EitherMap())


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

    def positives(shift: float) -> Array:
        return unlabeled * np.where(is_known, label, special.expit(hidden + shift))

    def excess(shift: float) -> float:
        return float(positives(shift).sum() - prior)

    shift = -_FARTHEST if excess(-_FARTHEST) > 0 else _FARTHEST
    if excess(-_FARTHEST) < 0 < excess(_FARTHEST):
        shift = optimize.brentq(excess, -_FARTHEST, _FARTHEST)
    return rows.with_positives(positives(shift))


@dataclass(frozen=True, eq=False)
class _Hidden:
    """A model of logit h: the `slopes` of logit m and of other scores, and a `line`."""

    slopes: Array
    line: ScoreMap

    def transform(self, scores: Array, X: Matrix) -> Array:
        """Return logit h from the rows `X` and their `scores`: logit m, a forest's and a text's."""
        return scores @ self.slopes + self.line.transform(X)[:, 0]


@dataclass(frozen=True, eq=False)
class Lessons:
    """The `verdicts` on some rows, their held-out `scores`, and their `features` by an `encoding`.

    `sources` says which column each feature comes from. It is empty for text, whose words are too
    many to be tried alone.
    """

    verdicts: Array
    scores: Array
    features: Matrix
    encoding: FeatureMap
    sources: Array
    axes: Array

    @classmethod
    def of(cls, rows: PUData, scores: Array, scaler: FeatureMap) -> "Lessons":
        """Return what the settled ones among some rows teach."""
        from sklearn.utils.extmath import randomized_svd

        encoding = scaler
        sources = np.arange(0)
        settled = rows.ledger.taught
        if not is_wide_and_sparse(rows.X):
            some = evenly(rows)
            curves = encoded(some.schema, some.X, partial(bent, pieces=_PIECES), _LEVELS)
            encoding = curves
            sources = np.asarray(curves.sources)
        features = encoding.transform(rows.X[settled])
        axes = randomized_svd(features, min(_AXES, *features.shape), random_state=0)[2].T
        return cls(rows.ledger.belief[settled], scores[settled], features, encoding, sources, axes)

    def take(self, chosen: Array) -> "Lessons":
        """Return some of the lessons."""
        return replace(
            self,
            verdicts=self.verdicts[chosen],
            scores=self.scores[chosen],
            features=self.features[chosen],
        )

    def fit(self) -> _Hidden:
        """Return the mean of the models, weighted by their posterior probability."""
        count = self.scores.shape[1]
        n_columns = len(np.unique(self.sources))
        if not len(self.verdicts):  # all lie in the fold that is held out, so the offset stands
            return _Hidden(np.eye(count)[0], ScoreMap(self.encoding, np.zeros(len(self.axes)), 0.0))
        # That one column stands out is as likely as that none does.
        fits = [*self._models(np.arange(0), 0.0)]
        for own in self._suspects():
            fits += self._models(own, -np.log(n_columns))
        coef = special.softmax([fit.evidence for fit in fits]) @ [fit.coef for fit in fits]
        means = np.append(self.scores.mean(axis=0), self.features.mean(axis=0))
        line = ScoreMap(self.encoding, coef[1 + count :], float(coef[0] - means @ coef[1:]))
        return _Hidden(coef[1 : 1 + count] + np.eye(count)[0], line)

    def _models(self, own: Array, log_prior: float) -> Iterator[Logistic]:
        """Yield the models that single out the features `own`, with a slope for every feature."""
        count = self.scores.shape[1]
        principal = self.features @ self.axes
        alone = [to_dense(self.features[:, own])] if len(own) else []
        design = _design(self.scores, principal, *alone)
        unit = principal.var(axis=0).sum() ** 0.5
        widths = 1, 1, count - 1, principal.shape[1], len(own)
        for by_all, by_forest in product(_BY_ALL, _BY_FOREST[:count]):
            spread = np.repeat([_LEVEL, _SLOPE, by_forest, by_all / (unit or 1), _BY_ONE], widths)
            coef, evidence = Logistic.of(design, self.verdicts, spread, self.scores[:, 0])
            head, of_axes, of_own = np.split(coef, np.cumsum(widths)[2:4])
            slopes = self.axes @ of_axes
            slopes[own] += of_own
            yield Logistic(np.append(head, slopes), evidence + log_prior)

    def _suspects(self) -> list[Array]:
        """Return the features of the columns that would each add most to the scores alone."""
        spread = [_LEVEL, _SLOPE, *[_BY_FOREST[-1]] * (self.scores.shape[1] - 1)]

        def evidence(own: Array) -> float:
            design = _design(self.scores, to_dense(self.features[:, own]))
            spreads = np.append(spread, np.full(len(own), _BY_ONE))
            return Logistic.of(design, self.verdicts, spreads, self.scores[:, 0]).evidence

        columns = [np.flatnonzero(self.sources == j) for j in np.unique(self.sources)]
        return sorted(columns, key=evidence, reverse=True)[:_SUSPECTS]


def _design(*inputs: Array) -> Array:
    """Return a column of ones, and the centred inputs."""
    X = np.column_stack(inputs)
    return np.column_stack([np.ones(len(X)), X - X.mean(axis=0)])
