"""The recipe of `PUClassifier` when some rows have been checked.

With m the chance that a row is marked, which all rows teach, and h the chance that an unmarked row
is positive, which the checked ones teach, the posterior is ``m + (1 − m)·h``. With two samples it
is h itself. A last logistic risk calibrates it, on the verdicts and held-out chances of all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import optimize, special

from ..data.arrays import Array
from ..data.samples import Rows
from ..data.scenario import Scenario
from ..evaluation.knowledge import as_checked
from ..features.maps import ChainMap, FeatureMap, ProjectionMap, union
from ..features.maps_either import EitherMap
from ..problem.predictor import model_of
from ..problem.predictor_solution import Solution
from .blend import Member
from .forests_labelled import labelled_forests
from .held_out import HeldOut
from .kernels import is_wide_and_sparse
from .learning_hidden import Hidden, Lessons
from .recipe import Recipe, risk_at
from .search_setting import Trial
from .text import has_text, text_member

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
        return cls(
            recipe, replace(recipe, split=pooled, scenario=Scenario(pooled.rows.marked_share))
        )

    def tune(self) -> list[list[Trial]]:
        """Return the trials of the models of the marks."""
        return self.marked.tune()

    def fit(self, tuned: list[list[Trial]]) -> tuple[Solution, HeldOut]:
        """Fit m and then h, and calibrate the posterior."""
        split, (solution, held_out) = self.recipe.split, self.marked.fit(tuned)
        members = [Member.of(model_of(solution), held_out, 1.0)]
        if not is_wide_and_sparse(split.rows.X):
            members.append(labelled_forests(split, self.recipe.search.rng))
        if has_text(split):
            with_finds = split.mapped(partial(as_checked, trust=_TRUST_IN_WEIGHTS))
            members.append(text_member(self.recipe.search, with_finds))
        posterior, hidden = self._posterior(members)
        prior = self.recipe.scenario.train_prior
        taught = _with_soft_labels(split.validation, hidden, prior)
        solution, held_out = self.recipe.blended([posterior], taught, risk_at(prior), taught)
        ledger = replace(taught.ledger, guess=special.expit(hidden))
        return solution, replace(held_out, rows=held_out.rows.sampled(ledger=ledger))

    def _posterior(self, members: list[Member]) -> tuple[Member, Array]:
        """Return the posterior's log-odds, and each row's logit h by the other folds' verdicts."""
        rows, scores = self.recipe.split.validation, np.column_stack([m.scores for m in members])
        lessons = Lessons.of(rows, scores, self.recipe.scaling.map)
        holder, hidden = self.recipe.split.folds.holding(rows), np.empty(len(rows))
        taught_in, of_folds = holder[rows.ledger.settled], []
        for fold, *maps in zip(np.unique(holder), *(m.of_folds for m in members), strict=True):
            model, held = lessons.take(taught_in != fold).fit(), holder == fold
            hidden[held] = model.transform(scores[held], rows.X[held])
            of_folds.append(self._joined(maps, model))
        final = self._joined([m.final for m in members], lessons.fit())
        both = np.column_stack([scores[:, 0], hidden])
        outputs = EitherMap().transform(both)[:, 0] if rows.sampling.single_sample else hidden
        return Member(final, tuple(of_folds), outputs, 1.0), hidden

    def _joined(self, maps: Sequence[FeatureMap], hidden: Hidden) -> FeatureMap:
        """Return the posterior's log-odds, from the `maps` for logit m and the forest's score."""
        parts, of_hidden = union([*maps, hidden.line]), np.append(hidden.slopes, 1.0)
        origin = np.zeros(parts.size)
        if not self.recipe.split.rows.sampling.single_sample:
            return ChainMap(parts, ProjectionMap(origin, of_hidden[:, None]))
        axes = np.column_stack([np.eye(parts.size)[0], of_hidden])
        return ChainMap(ChainMap(parts, ProjectionMap(origin, axes)), EitherMap())


def _as_one_table(rows: Rows) -> Rows:
    weights = {"P": rows.weights["P"], "U": rows.weight}
    return replace(rows, weights=weights).sampled(single_sample=True)


def _with_soft_labels(rows: Rows, hidden: Array, prior: float) -> Rows:
    """Return the rows with each row of U in P by its chance of being positive.

    The chances of the unchecked rows are moved together until their mean is the `prior`.
    """
    ledger, unlabeled = rows.ledger, rows.on("U")
    is_known, label = rows.marked | ledger.settled, rows.marked | ledger.found

    def positives(shift: float) -> Array:
        return unlabeled * np.where(is_known, label, special.expit(hidden + shift))

    def excess(shift: float) -> float:
        return float(positives(shift).sum() - prior)

    shift = -_FARTHEST if excess(-_FARTHEST) > 0 else _FARTHEST
    if excess(-_FARTHEST) < 0 < excess(_FARTHEST):
        shift = optimize.brentq(excess, -_FARTHEST, _FARTHEST)
    return replace(rows, weights={**rows.weights, "P": positives(shift)})
