"""The model that looks for hidden positives: all that are known, against all other rows.

Marks that a rule made lie inside a box, and a model of them learns the box and little else. So the
other rows are weighted until as many of them lie inside as of the known positives. The box then
says nothing, and the model learns what goes with a positive within it. That also holds outside.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array, column_moments, known_dense
from ..data.samples import MARKED, UNMARKED, PUData
from ..data.sampling import NEGATIVE, Sampling
from ..evaluation.knowledge import as_checked
from ..evaluation.logistic import Logistic
from ..features.attribution import folded
from ..features.encoding import COMMON_LEVELS, Curves, encoded, ordered
from ..features.forest import ForestMap
from ..features.maps import ChainMap, FeatureMap, ScoreMap, union
from .blend import Member
from .forests import balanced_forests
from .kernels import is_wide_and_sparse
from .recipe import Recipe, additive
from .search import Outcome
from .split import Draw, Split, evenly
from .text import has_text, text_member

#: A box has at most so many sides.
_SIDES = 2
#: A side is an edge of the marks if random rows would all lie within it with this log-chance.
_BY_CHANCE = -10.0
#: It must also cut off this share of the rows.
_LEAST_CUT = 0.2
#: Its place is rounded outward to this step in a column's ranks, so that it is no row's value.
_STEP = 1 / 256
#: The rows outside a box weigh as if so many positives more had been found there.
_UNSEEN = 0.25
#: Inside a box, a rule has marked many positives or all. So the log-odds of the rest fall by this.
IN_THE_BOX = -0.5
#: If the hidden positives would be this share of the box's other rows, looking there first is best.
_CROWDED = 0.3
#: The finds weigh halfway between their plain weight and their unbiased one.
_TRUST_IN_WEIGHTS = 0.5
#: A checked negative weighs as much as so many unchecked rows, beside those that it stands for.
_NEGATIVE = 5.0
#: An unchecked row weighs the share of negatives among such rows, to this power.
_DISTRUST = 3
#: The trees of all folds together, the other rows for each positive, and the most of either.
_TREES, _OTHERS, _MOST = 100, 8, 600
#: The additive model is fitted on so many draws of the other rows.
_DRAWS = 1000
#: They weigh so many times as much as the positives.
_ODDS = 3.0
#: It takes the additive basis of this rank in fineness.
_COARSE = 2
#: The ridge of the model of text, for each known positive.
_TEXT_RIDGE = 0.4


def finder(recipe: Recipe) -> list[Member]:
    """Return the score, and then the indicator of any box; nothing if the rows are too wide."""
    return [] if is_wide_and_sparse(recipe.split.rows.X) else _members(recipe, _box(recipe.split))


@dataclass(frozen=True, eq=False)
class Wary:
    """A `recipe` on marks that a rule may have made, with no verdict yet to tell."""

    recipe: Recipe

    def run(self, earlier: Outcome | None = None) -> Outcome:
        """Fit the recipe, and a finder too if the marks have a box that the positives may lack."""
        outcome = self.recipe.run()
        rows = self.recipe.split.sample
        if is_wide_and_sparse(rows.X) or (box := _box(self.recipe.split)) is None:
            return outcome
        hidden = self.recipe.scenario.train_prior - rows.marked_share
        if hidden > _CROWDED * (rows.on("U") * ~rows.is_marked) @ _are_inside(rows, box):
            return outcome
        maps = union([each.final for each in _members(self.recipe, box)])
        return replace(outcome, finder=ScoreMap(maps, np.array([1.0, IN_THE_BOX]), 0.0))


def _members(recipe: Recipe, box: FeatureMap | None) -> list[Member]:
    split = recipe.split
    rows = split.validating.taken_from(split.rows)
    inside = _are_inside(rows, box)
    rows = _as_found(rows, inside)
    own = Split(rows, split.folds, rows, Draw())
    rng = recipe.search.rng
    members = [balanced_forests(own, 1.0, rng, _TREES, others=_OTHERS, most=_MOST)]
    if (basis := additive(evenly(rows), _COARSE)) is not None:
        members.append(_curves(own, basis, rng))
    if has_text(own):
        members.append(text_member(recipe.search, own, [_TEXT_RIDGE]))
    score = replace(recipe, split=own).merged(members)
    if box is None:
        return [score]
    held_out = 1.0 * inside[split.folds.are_scored(rows)]
    return [score, Member(box, (box,) * len(score.of_folds), held_out, 1.0)]


def _are_inside(rows: PUData, box: FeatureMap | None) -> Array:
    if box is None:
        return np.ones(len(rows), dtype=bool)
    return known_dense(box.transform(rows.X))[:, 0] > 0.5


def _box(split: Split) -> FeatureMap | None:
    """Return the indicator of the box that holds all the marks and few other rows, if any does."""
    rows = split.sample
    some = evenly(rows, _DRAWS)
    encoding = encoded(some.schema, some.X, ordered, COMMON_LEVELS)
    X = known_dense(encoding.transform(some.X))
    marks = known_dense(encoding.transform(rows.X[rows.is_marked]))
    low = (np.floor(marks.min(axis=0) / _STEP) - 0.5) * _STEP
    high = (np.ceil(marks.max(axis=0) / _STEP) + 0.5) * _STEP
    beyond = np.hstack([low > X, high < X])
    sides: list[int] = []
    while len(sides) < _SIDES and beyond.size:
        side = int(np.argmax(shares := beyond.mean(axis=0)))
        if shares[side] < _LEAST_CUT or len(marks) * np.log1p(-shares[side]) > _BY_CHANCE:
            break
        sides.append(side)
        beyond = beyond[~beyond[:, side]]
    if not sides:
        return None
    is_upper, features = np.divmod(sides, X.shape[1])
    return ChainMap(encoding, _as_tree(features, np.append(low, high)[sides], is_upper))


def _as_tree(features: Array, limits: Array, is_upper: Array) -> ForestMap:
    """Return the tree that is one where some features are within their limits, and else zero."""
    n_nodes = 1 + 2 * len(features)
    within = np.append(0, 2 + 2 * np.arange(len(features)) - is_upper)
    child = np.arange(n_nodes)
    child[within[:-1]] = 1 + 2 * np.arange(len(features))
    feature = np.zeros(n_nodes, dtype=int)
    feature[within[:-1]] = features
    threshold = np.full(n_nodes, np.inf)
    threshold[within[:-1]] = limits
    value = 1.0 * (np.arange(n_nodes) == within[-1])
    as_it_is = Curves(0, "whole", 0.0, np.array([-1.0, 2.0]), np.array([[-1.0], [2.0]]))
    return ForestMap(np.zeros(1, dtype=int), child, feature, threshold, value, as_it_is)


def _as_found(rows: PUData, inside: Array) -> PUData:
    """Return one table that is half known positives, and half others as often `inside` as they."""
    is_known = rows.is_marked
    positive = rows.weights["P"]
    others = 1.0 * rows.weight
    if (ledger := rows.sampling.ledger) is not None:
        is_known = is_known | ledger.found
        positive = is_known * as_checked(rows, _TRUST_IN_WEIGHTS).weights["P"]
        # Where many of the unchecked rows are positive, they are poor examples of the negatives.
        hidden = ledger.weight @ ledger.belief / (ledger.weight.sum() + 1)
        unchecked = (1 - hidden) ** _DISTRUST
        others *= np.where(ledger.verdict == NEGATIVE, _NEGATIVE + ledger.weight, unchecked)
    positive = positive / positive.sum()
    others[is_known] = 0
    outside = positive @ ~inside + _UNSEEN / is_known.sum()
    for side, share in (inside, 1 - min(outside, 0.9)), (~inside, outside):
        others[side] *= share / (others[side].sum() or 1.0)
    weights = {"P": positive, "U": positive + others / others.sum()}
    kind = np.where(is_known, MARKED, UNMARKED)
    return rows.changed(kind=kind, weights=weights, sampling=Sampling(single_sample=True))


def _curves(split: Split, basis: FeatureMap, rng: np.random.Generator) -> Member:
    """Return a ridge logistic regression for each fold, on the positives and some other rows."""
    rows = split.rows
    others = ~rows.is_marked * rows.weight
    n_positives = rows.is_marked.sum()
    weight = n_positives * (
        rows.on("P") + _ODDS * rng.multinomial(_DRAWS, others / others.sum()) / _DRAWS
    )
    some = rows.take(weight > 0)
    weight = weight[weight > 0]
    X = known_dense(basis.transform(some.X))
    mean, variance = column_moments(X, weight)
    design = np.column_stack([np.ones(len(X)), X - mean])
    spread = np.append(5.0, np.full(len(mean), 1 / np.sqrt(variance.sum() or 1.0)))
    masks = (split.folds.training(some, fold) for fold in split.folds.numbers(split.validation))
    coefs = [
        Logistic.of(design[own], some.is_marked[own], spread, weight=weight[own]).coef
        for own in masks
    ]
    final, *of_folds = (
        ScoreMap(*folded(basis, coef[1:]), float(coef[0] - mean @ coef[1:]))
        for coef in (np.mean(coefs, axis=0), *coefs)
    )
    return Member.of_ensemble(split, of_folds, [final], 1.0)
