"""The forests of `PUClassifier`: one for each fold, grown on the rows that it may train on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from ..data.arrays import Array, known_dense
from ..data.privacy import LEAST_ROWS
from ..data.samples import MARKED, UNMARKED, PUData
from ..data.sampling import Sampling
from ..features.encoding import (
    COMMON_LEVELS,
    Curves,
    Lookup,
    TableMap,
    comparable,
    encoded,
    ordered,
    part_of,
)
from ..features.forest import ForestMap, grow_balanced_forest, grow_forest
from ..features.maps import ChainMap, FeatureMap
from .blend import Member
from .folds import Folds
from .search import Search
from .split import Split, evenly

#: On more rows than the second number, each tree is steadier and dearer, and fewer are grown.
_TREES = 160
_FULL_FOREST = 45_000
#: A column with more levels, or days, than this is also given to the trees as their marked rates.
FEW_LEVELS = 8
#: A level's rate is drawn toward the overall one, as by rows that hold so many marks.
_PRIOR_MARKS = 3
#: The forests' trust among the members when positives are rare; the kernel model's is 2.
_TRUST = 2.4
#: No fold gets fewer trees than this, nor more than it would if there were so many folds.
_LEAST_TREES = 10
_LEAST_FOLDS = 4
#: The link is tabulated at these shares, which crowd toward zero as those of rare marks do.
_SHARES = np.linspace(0, 1, 129) ** 3
#: The link's two odds are raised by these, and the second rounded off with this sharpness.
_POSITIVE_FLOOR = 0.05
_NEGATIVE_FLOOR = 0.1
_SHARPNESS = 5
#: With two samples, this keeps the ratio finite in a leaf of marked rows alone.
_LEAST_DENSITY = 1e-3
#: The trees of all folds together.
_BALANCED_TREES = 500
#: A forest's share is kept so far from 0 and 1 before its log-odds are taken.
_EDGE = 0.03
#: The link is tabulated at these shares.
_EVEN_SHARES = np.linspace(0, 1, 65)
#: Each fold has so many trees, with so many rows to a leaf. True labels can bear small leaves.
_LABELLED_TREES = 60
_LEAF = 3


class Grown(NamedTuple):
    """A `forest`, whose last features are the `rates` of marks among its own rows."""

    forest: ForestMap
    rates: tuple[Lookup, ...]


def forest_member(search: Search, split: Split, encoding: TableMap, prior: float) -> Member:
    """Return the forests' estimate of the log-odds. Together they score new rows."""
    rows = split.validation
    link = _link(split.validation, prior)
    numbers = split.folds.numbers(rows)
    trees = min(_TREES, _TREES * _FULL_FOREST // len(rows))
    of_a_fold = max(trees // max(len(numbers), _LEAST_FOLDS), _LEAST_TREES)
    counts: dict[int | None, int] = dict.fromkeys(numbers, of_a_fold)
    if split.folds.trains is not None:  # some rows, such as the latest, are in no fold's forest
        counts[None] = trees // 2
    jobs = (
        delayed(_forest)(split.drawn(fold, rng), split.folds, encoding, link, count, rng)
        for (fold, count), rng in zip(counts.items(), search.rng.spawn(len(counts)), strict=True)
    )
    forests = _on_one_encoding(encoding, Parallel(search.n_jobs, prefer="threads")(jobs))
    # Where nearly all rows are positive, as under a high prior, a leaf's share is mere noise.
    trust = _TRUST * (1 - prior) ** 2
    return Member.of_ensemble(split, forests[: len(numbers)], forests[len(numbers) :], trust)


def _forest(
    rows: PUData,
    folds: Folds,
    encoding: TableMap,
    link: Curves,
    count: int,
    rng: np.random.Generator,
) -> Grown:
    rates = [_marked_rates(rows, folds.holding(rows), j, part) for j, part in _many_levels(rows)]
    features = np.column_stack(
        [known_dense(encoding.transform(rows.X)), *(held_out for _, held_out in rates)]
    )
    forest = grow_forest(features, _marks(rows), rows.weight, count, link, rng)
    return Grown(forest, tuple(rate for rate, _ in rates))


def _on_one_encoding(encoding: TableMap, grown: list[Grown]) -> list[FeatureMap]:
    """Give all forests the same features, so that a new row is encoded once and not for each."""
    rates = tuple(rate for each in grown for rate in each.rates)
    whole = replace(encoding, encodings=encoding.encodings + rates)
    forests = []
    for number, (forest, own) in enumerate(grown):
        is_rate = forest.feature >= encoding.size
        feature = np.where(is_rate, forest.feature + number * len(own), forest.feature)
        forests.append(ChainMap(whole, replace(forest, feature=feature)))
    return list(forests)


def _marks(rows: PUData) -> Array:
    """Return 1 for each marked row; more or less, if its chance of a mark was low or high."""
    return rows.weights["P"] / rows.weight


def _many_levels(rows: PUData) -> list[tuple[int, str]]:
    return [
        (j, "date" if column.kind == "date" else "whole")
        for j, column in enumerate(rows.schema.columns or ())
        if column.kind == "date" or len(column.levels) > FEW_LEVELS
    ]


def _marked_rates(rows: PUData, holder: Array, column: int, part: str) -> tuple[Lookup, Array]:
    """Return how much more often each level is marked, and that for each row from other folds.

    A row's own mark in its level's rate would be all that the trees learn.
    """
    keys = comparable(part_of(known_dense(rows.X)[:, column], part))
    codes, level, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_common = counts >= LEAST_ROWS
    weight = rows.weight / rows.weight.mean()
    overall = np.average(_marks(rows), weights=weight)

    def rates(chosen: Array) -> Array:
        excess = np.bincount(level, chosen * weight * (_marks(rows) - overall))
        return is_common * excess / (overall * np.bincount(level, chosen * weight) + _PRIOR_MARKS)

    held_out = np.empty(len(rows))
    for fold in np.unique(holder):
        held_out[holder == fold] = rates(holder != fold)[level[holder == fold]]
    return Lookup(column, part, codes[is_common], rates(np.ones(len(rows)))[is_common]), held_out


def _link(rows: PUData, prior: float) -> Curves:
    """Return the log-odds of being positive, from the share of rows that is marked.

    Its ends are flattened, since a leaf's share is too noisy to tell 99% from 90%.
    """
    overall = np.average(_marks(rows), weights=rows.weight)
    marked_share = rows.marked_share
    positive = _SHARES / overall
    rest = (1 - _SHARES) / (1 - overall)
    ratio = positive / (marked_share * positive + (1 - marked_share) * rest + _LEAST_DENSITY)
    # The negatives' part of the density is 1 − π·ratio, which noise must not take below zero.
    negative = np.logaddexp(0, _SHARPNESS * (1 - prior * ratio)) / _SHARPNESS
    odds = (ratio + _POSITIVE_FLOOR) / (negative + _NEGATIVE_FLOOR)
    return Curves(0, "whole", 0.0, _SHARES, np.log(odds)[:, None])


def balanced(rows: PUData) -> PUData:
    """Return one table that is half P and half the rest of U.

    There the PU risk at a prior of 1/2 is logistic regression, and its output is log(pos/rest).
    """
    positive = rows.is_marked | (rows.on("P") > 0)
    rest = ~positive * rows.on("U")
    weights = {"P": rows.on("P"), "U": rows.on("P") + rest / rest.sum()}
    kind = np.where(positive, MARKED, UNMARKED)
    return rows.changed(kind=kind, weights=weights, sampling=Sampling(single_sample=True))


def log_odds_link() -> Curves:
    """Return the link from a forest's share to finite log-odds."""
    odds = (_EVEN_SHARES + _EDGE) / (1 - _EVEN_SHARES + _EDGE)
    return Curves(0, "whole", 0.0, _EVEN_SHARES, np.log(odds)[:, None])


def balanced_forests(split: Split, trust: float, rng: np.random.Generator) -> Member:
    """Return a forest for each fold, whose trees each get as many other rows as marks.

    With few marks, this does far better than weighting them.
    """
    some = evenly(split.rows)
    rows = split.validating.taken_from(split.rows)
    encoding = encoded(some.schema, some.X, ordered, COMMON_LEVELS)
    folds = split.folds
    features = known_dense(encoding.transform(rows.X))
    numbers = folds.numbers(split.validation)
    forests = []
    for fold in numbers:
        own = folds.training(rows, fold)
        count = -(-_BALANCED_TREES // len(numbers))
        forest = grow_balanced_forest(
            features[own], rows.is_marked[own], rows.weight[own], count, log_odds_link(), rng
        )
        forests.append(ChainMap(encoding, forest))
    return Member.of_ensemble(split, forests, (), trust)


def labelled_forests(split: Split, rng: np.random.Generator) -> Member:
    """Return a forest for each fold, which scores log-odds. Together they score new rows."""
    ledger = split.sample.ledger
    some = evenly(split.rows)
    rows = split.sample.take(split.sample.is_marked | ledger.settled)
    encoding = encoded(some.schema, some.X, ordered, COMMON_LEVELS)
    features = known_dense(encoding.transform(rows.X))
    ledger = rows.ledger
    positive = rows.is_marked | ledger.found
    # Many marks must not drown the checked rows, which alone show what the marks have missed.
    weight = np.where(rows.is_marked, min(ledger.settled.sum() / rows.is_marked.sum(), 1), 1.0)
    link = log_odds_link()
    forests = []
    for fold in split.folds.numbers(split.validation):
        own = split.folds.training(rows, fold)
        forest = grow_forest(
            features[own], 1.0 * positive[own], weight[own], _LABELLED_TREES, link, rng, _LEAF
        )
        forests.append(ChainMap(encoding, forest))
    return Member.of_ensemble(split, forests, (), 1.0)
