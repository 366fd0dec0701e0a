"""Scores that rank rows by pos/unl, which needs no prior. Audits and the bound start from them."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array, Matrix
from ..data.samples import Rows
from ..data.scenario import Scenario
from ..features.maps import FeatureMap
from ..features.scaling import Scaling
from ..problem.predictor_model import Model, outputs_of
from .forests_balanced import balanced
from .recipe import Recipe
from .search import Search
from .split import Split
from .text import has_text, text_member


@dataclass(frozen=True, eq=False)
class Ranker:
    """The `kernels` that one fold has fitted, and its model of any `text`."""

    kernels: tuple[Model, ...]
    text: FeatureMap | None

    def __call__(self, X: Matrix) -> Array:
        """Return the log-odds of P against U, at equal weight."""
        scores = outputs_of(self.kernels, X).mean(axis=1)
        # Both are log-odds at equal weight, so they add up as independent evidence does.
        return scores if self.text is None else scores + self.text.transform(X)[:, 0]


@dataclass(frozen=True, eq=False)
class Ranking:
    """A ranker for each fold of a `split`."""

    split: Split
    rankers: tuple[Ranker, ...]

    @classmethod
    def of(cls, search: Search, split: Split, scaling: Scaling) -> "Ranking":
        """Fit the rankers."""
        pooled = replace(split, sample=balanced(split.sample))
        trials = Recipe(search, pooled, scaling, Scenario(0.5)).rankers()
        of_text = text_member(search, split).of_folds if has_text(split) else ()
        texts = dict(zip(split.folds.numbers(split.validation), of_text, strict=False))
        kernels = zip(*(trial.held_out.models for trial in trials), strict=True)
        folds = split.folds.numbers(split.sample)
        return cls(split, tuple(map(Ranker, kernels, map(texts.get, folds))))

    def held_out(self) -> Array:
        """Return the score of each row of the split, by the ranker that did not see it."""
        rows = self.split.rows
        scores, numbers = np.empty(len(rows)), self.split.scorers(rows)
        for number, ranker in enumerate(self.rankers):
            held = numbers == number
            scores[held] = ranker(rows.X[held])
        return scores

    def of_table(self, table: Rows) -> Array:
        """Return a held-out score for each row of the whole table that has a weight."""
        rows = self.split.rows
        if len(rows) == np.count_nonzero(table.weight):
            scores = np.full(len(table), -np.inf)
        else:  # the others are on a cluster, and no ranker has seen them
            scores = np.asarray(table.X.map(self.rankers[0]).astype(np.float32))
        scores[rows.index] = self.held_out()
        return scores
