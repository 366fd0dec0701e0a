"""Ranking rows by the density ratio pos/unl, which needs no prior.

`Contrast` is the whole recipe of `PUClassifier` on P against the rest. `Ranking` is a quicker one,
of kernels alone, whose held-out scores serve to estimate the prior and to plan an audit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..data.arrays import Array, Matrix
from ..data.partitions import Partitions
from ..data.samples import PUData
from ..data.scenario import Scenario
from ..evaluation.logistic import Logistic
from ..evaluation.marks import allowing_for_groups
from ..features.maps import FeatureMap
from ..features.scaling import Scaling
from ..problem.links import NoLink, OddsLink
from ..problem.predictor import Predictor, outputs_of
from .folds import CV
from .forests import balanced_forests
from .held_out import HeldOut
from .recipe import Recipe
from .search import Outcome, Search
from .split import Split, balanced
from .text import has_text, text_member

#: Beside a few marks, so many other rows are enough to tune on.
_LEAST_UNMARKED = 1000
#: Beside many marks, so many other rows for each are enough.
_ROWS_A_MARK = 10
#: The blend's trust in the forests, beside 2 in the kernel model and 1 in the additive one.
_FOREST_TRUST = 3.0
#: The folds' scores are squeezed as posteriors at this prior. Any would do to gauge a test prior.
_GAUGE_PRIOR = 0.25
#: The prior spread of the intercept and the slope that turn outputs into log-odds.
_SPREAD = 5.0
#: That slope is at least this, so that it keeps the ranking.
_LEAST_SLOPE = 1e-3


@dataclass(frozen=True, eq=False)
class Contrast:
    """`PUClassifier`'s `recipe` on the rows of a `split`, after those have been `balanced`."""

    split: Split
    recipe: Recipe

    @classmethod
    def of(cls, recipe: Recipe) -> "Contrast":
        """Return the procedure, from a recipe at a prior of one half."""
        fewer = recipe.split.tuned_on(_LEAST_UNMARKED, _ROWS_A_MARK, recipe.search.rng)
        return cls(recipe.split, replace(recipe, split=fewer.mapped(balanced)))

    def run(self, earlier: Outcome | None = None) -> Outcome:
        """Blend the members into the log-odds of P against the rest, and read those as a ratio."""
        recipe = self.recipe
        tuned = recipe.tune()
        forests = partial(balanced_forests, recipe.split, _FOREST_TRUST, recipe.search.rng)
        solution, held_out = recipe.blended(recipe.members(tuned, forests), recipe.split.validation)
        link = OddsLink(self.split.rows.marked_share)
        held_out = replace(held_out.read_as(link, Scenario(0.5)), rows=self.split.validation)
        return Outcome(replace(solution, _link=link), held_out, tuned.kernels)


def without_prior(model: Predictor, held_out: HeldOut) -> tuple[Predictor, HeldOut]:
    """Return a model that flags where its ratio exceeds one, and whose prior is unknown.

    A model with no ratio of its own gets one by logistic regression on its held-out outputs.
    """
    link = _calibrated(held_out) if isinstance(model._link, NoLink) else model._link
    model = replace(model, _link=link, scenario=None, _marked_share=held_out.rows.marked_share)
    return model, held_out.read_as(link, Scenario(_GAUGE_PRIOR))


def _calibrated(held_out: HeldOut) -> OddsLink:
    rows = balanced(held_out.rows)
    design = np.column_stack([np.ones(len(rows)), held_out.outputs])
    weight = 2 * min(rows.is_marked.sum(), (~rows.is_marked).sum()) * rows.on("U")
    offset, slope = Logistic.of(design, rows.is_marked, np.full(2, _SPREAD), weight=weight).coef
    return OddsLink(held_out.rows.marked_share, max(float(slope), _LEAST_SLOPE), float(offset))


@dataclass(frozen=True, eq=False)
class Ranking:
    """A ranker for each fold of a `split`."""

    split: Split
    rankers: tuple[Callable[[Matrix], Array], ...]

    @classmethod
    def of(cls, search: Search, split: Split, scaling: Scaling) -> "Ranking":
        """Fit the rankers."""
        pooled = replace(split, sample=balanced(split.sample))
        trials = Recipe(search, pooled, scaling, Scenario(0.5)).rankers()
        of_text = text_member(search, split).of_folds if has_text(split) else ()
        texts = dict(zip(split.folds.numbers(split.validation), of_text, strict=False))
        kernels = zip(*(trial.held_out.models for trial in trials), strict=True)
        folds = zip(split.folds.numbers(split.sample), kernels, strict=True)
        return cls(split, tuple(partial(_rank, own, texts.get(fold)) for fold, own in folds))

    def held_out(self) -> Array:
        """Return the score of each row of the split, by the ranker that did not see it."""
        rows = self.split.rows
        scores = np.empty(len(rows))
        numbers = self.split.scorers(rows)
        for number, ranker in enumerate(self.rankers):
            held = numbers == number
            scores[held] = ranker(rows.X[held])
        return scores

    def scored(self) -> tuple[PUData, Array]:
        """Return the rows that some fold holds out, and their scores."""
        folds = self.split.folds
        rows = self.split.rows
        scores = self.held_out()[folds.are_scored(rows)]
        return allowing_for_groups(folds.scored(rows), scores), scores

    def of_table(self, table: PUData) -> Array:
        """Return a held-out score for each row of the whole table that has a weight."""
        rows = self.split.rows
        if not isinstance(table.columns, Partitions) or len(rows) == np.count_nonzero(table.weight):
            scores = np.full(len(table), -np.inf)
        else:  # the others are on a cluster, and no ranker has seen them
            scores = np.asarray(table.columns.map(self.rankers[0]).astype(np.float32))
        scores[rows.index] = self.held_out()
        return scores


def prepared(
    rows: PUData, cv: CV, scale: bool | str, search: Search
) -> tuple[Search, Split, Scaling]:
    """Return the arguments of `Ranking.of`, for rows that no estimator has split and scaled."""
    split = Split.of(rows, cv, search.rng)
    scaling = Scaling.of(split.rows, scale)
    return search.after(scaling.map), split, scaling


def _rank(kernels: tuple[Predictor, ...], text: FeatureMap | None, X: Matrix) -> Array:
    """Return the log-odds of P against U, by one fold's `kernels` and its model of any `text`."""
    scores = outputs_of(kernels, X).mean(axis=1)
    # Both are log-odds at equal weight, so they add up as independent evidence does.
    return scores if text is None else scores + text.transform(X)[:, 0]
