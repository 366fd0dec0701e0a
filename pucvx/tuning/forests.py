"""The forests of `PUClassifier`: one for each fold, grown on the rows that it may train on.

With a prior, they learn the rate of marks, which a link turns into the log-odds of being positive.
Without, or with finds among the marks, each tree sees the marks and a few of the other rows.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from joblib import Parallel, delayed

from ..data.arrays import Array, known_dense
from ..data.privacy import LEAST_ROWS
from ..data.samples import PUData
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

#: The trees of all folds together, if there is a prior.
_TREES = 160
#: On more rows than this, each tree is steadier and dearer, and fewer are grown.
_FULL_FOREST = 45_000
#: No fold gets fewer trees than this.
_LEAST_TREES = 10
#: No fold gets more trees than it would if there were so many folds.
_LEAST_FOLDS = 4
#: A column with more levels, or days, than this is also given to the trees as their marked rates.
_FEW_LEVELS = 8
#: A level's rate is drawn toward the overall one, as by rows that hold so many marks.
_PRIOR_MARKS = 3
#: The forests' trust among the members when positives are rare; the kernel model's is 2.
_TRUST = 2.4
#: The link from a rate of marks is tabulated at these shares, which crowd toward zero as rates do.
_SHARES = np.linspace(0, 1, 129) ** 3
#: That link raises the positives' part of its odds by this.
_POSITIVE_FLOOR = 0.05
#: It raises the negatives' part by this.
_NEGATIVE_FLOOR = 0.1
#: It rounds the negatives' part off at zero with this sharpness.
_SHARPNESS = 5
#: With two samples, this keeps the ratio finite in a leaf of marked rows alone.
_LEAST_DENSITY = 1e-3

#: The trees of all folds together, if there is no prior.
_BALANCED_TREES = 500
#: A forest's share is kept so far from 0 and 1 before its log-odds are taken.
_EDGE = 0.03
#: Those log-odds are tabulated at these shares.
_EVEN_SHARES = np.linspace(0, 1, 65)

#: A forest, and the rates of marks among its own rows, which are its last features.
_Grown: TypeAlias = tuple[ForestMap, tuple[Lookup, ...]]


def forest_member(search: Search, split: Split, prior: float) -> Member:
    """Return the forests' estimate of the log-odds. Together they score new rows."""
    rows = split.validation
    encoding = _encoding(split, _FEW_LEVELS)
    link = _link(rows, prior)
    folds = split.folds
    numbers = folds.numbers(rows)
    trees = min(_TREES, _TREES * _FULL_FOREST // len(rows))
    of_a_fold = max(trees // max(len(numbers), _LEAST_FOLDS), _LEAST_TREES)
    counts: dict[int | None, int] = dict.fromkeys(numbers, of_a_fold)
    if folds.trains is not None:  # some rows, such as the latest, are in no fold's forest
        counts[None] = trees // 2

    jobs = (
        delayed(_grown)(split.drawn(fold, rng), split.folds, encoding, link, count, rng)
        for (fold, count), rng in zip(counts.items(), search.rng.spawn(len(counts)), strict=True)
    )
    forests = _on_one_encoding(encoding, Parallel(search.n_jobs, prefer="threads")(jobs))
    # Where nearly all rows are positive, as under a high prior, a leaf's share is mere noise.
    trust = _TRUST * (1 - prior) ** 2
    return Member.of_ensemble(split, forests[: len(numbers)], forests[len(numbers) :], trust)


def _grown(
    rows: PUData,
    folds: Folds,
    encoding: TableMap,
    link: Curves,
    count: int,
    rng: np.random.Generator,
) -> _Grown:
    rates = [_marked_rates(rows, folds.holding(rows), *each) for each in _many_levels(rows)]
    features = [known_dense(encoding.transform(rows.X)), *(held_out for _, held_out in rates)]
    forest = grow_forest(np.column_stack(features), _marks(rows), rows.weight, count, link, rng)
    return forest, tuple(rate for rate, _ in rates)


def balanced_forests(
    split: Split, trust: float, rng: np.random.Generator, trees: int = _BALANCED_TREES, **sizes: int
) -> Member:
    """Return a forest for each fold, whose trees get the marks and only some of the other rows.

    With few marks, this does far better than weighting them. `sizes` are those of each tree.
    """
    rows = split.validating.taken_from(split.rows)
    numbers = split.folds.numbers(split.validation)
    count = -(-trees // len(numbers))
    encoding = _encoding(split, COMMON_LEVELS)
    X = known_dense(encoding.transform(rows.X))
    link = log_odds_link()
    forests = (
        grow_balanced_forest(
            X[own], rows.is_marked[own], rows.weight[own], count, link, rng, **sizes
        )
        for own in (split.folds.training(rows, fold) for fold in numbers)
    )
    return Member.of_ensemble(split, [ChainMap(encoding, each) for each in forests], (), trust)


def _encoding(split: Split, levels: int) -> TableMap:
    some = evenly(split.rows)
    return encoded(some.schema, some.X, ordered, levels)


def _on_one_encoding(encoding: TableMap, grown: list[_Grown]) -> list[FeatureMap]:
    """Give all forests the same features, so that a new row is encoded once and not for each."""
    rates = tuple(rate for _, own in grown for rate in own)
    whole = replace(encoding, encodings=encoding.encodings + rates)
    forests: list[FeatureMap] = []
    for number, (forest, own) in enumerate(grown):
        is_rate = forest.feature >= encoding.size
        feature = np.where(is_rate, forest.feature + number * len(own), forest.feature)
        forests.append(ChainMap(whole, replace(forest, feature=feature)))
    return forests


def _marks(rows: PUData) -> Array:
    """Return 1 for each marked row; more or less, if its chance of a mark was low or high."""
    return rows.weights["P"] / rows.weight


def _many_levels(rows: PUData) -> list[tuple[int, str]]:
    return [
        (j, "date" if column.kind == "date" else "whole")
        for j, column in enumerate(rows.schema.columns or ())
        if column.kind == "date" or len(column.levels) > _FEW_LEVELS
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


def log_odds_link() -> Curves:
    """Return the link from a forest's share to finite log-odds."""
    odds = (_EVEN_SHARES + _EDGE) / (1 - _EVEN_SHARES + _EDGE)
    return Curves(0, "whole", 0.0, _EVEN_SHARES, np.log(odds)[:, None])
