"""The forests of `PUClassifier`: one for each fold, grown on the rows that it may train on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from ..data.arrays import Array
from ..data.privacy import LEAST_ROWS
from ..data.samples import Rows
from ..features.encoding_columnwise import Curves, Lookup, TableMap, keys_of, part_of
from ..features.forest import ForestMap, grow_forest
from ..features.maps import ChainMap, FeatureMap
from .blend import Member
from .folds import Folds
from .search import Search
from .split import Split

#: On more rows than the second number, each tree is steadier and dearer, and fewer are grown.
_TREES, _FULL_FOREST = 160, 45_000
#: A column with more levels, or days, than this is also given to the trees as their marked rates.
FEW_LEVELS = 8
#: A level's rate is drawn toward the overall one, as by rows that hold so many marks.
_PRIOR_MARKS = 3
#: The forests' trust among the members when positives are rare; the kernel model's is 2.
_TRUST = 2.4
#: No fold gets fewer trees than this, nor more than it would if there were so many folds.
_LEAST_TREES, _LEAST_FOLDS = 10, 4
#: The link is tabulated at these shares, which crowd toward zero as those of rare marks do.
_SHARES = np.linspace(0, 1, 129) ** 3
#: The link's two odds are raised by these, and the second rounded off with this sharpness.
_POSITIVE_FLOOR, _NEGATIVE_FLOOR, _SHARPNESS = 0.05, 0.1, 5
#: With two samples, this keeps the ratio finite in a leaf of marked rows alone.
_LEAST_DENSITY = 1e-3


class Grown(NamedTuple):
    """A `forest`, whose last features are the `rates` of marks among its own rows."""

    forest: ForestMap
    rates: tuple[Lookup, ...]


def forest_member(search: Search, split: Split, encoding: TableMap, prior: float) -> Member:
    """Return the forests' estimate of the log-odds. Together they score new rows."""
    rows, link = split.validation, _link(split.validation, prior)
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
    rows: Rows, folds: Folds, encoding: TableMap, link: Curves, count: int, rng: np.random.Generator
) -> Grown:
    rates = [_marked_rates(rows, folds.holding(rows), j, part) for j, part in _many_levels(rows)]
    features = np.column_stack([encoding.transform(rows.X), *(held_out for _, held_out in rates)])
    forest = grow_forest(features, _marks(rows), rows.weight, count, link, rng)
    return Grown(forest, tuple(rate for rate, _ in rates))


def _on_one_encoding(encoding: TableMap, grown: list[Grown]) -> list[FeatureMap]:
    """Give all forests the same features, so that a new row is encoded once and not for each."""
    rates = tuple(rate for each in grown for rate in each.rates)
    whole, forests = replace(encoding, encodings=encoding.encodings + rates), []
    for number, (forest, own) in enumerate(grown):
        is_rate = forest.feature >= encoding.size
        feature = np.where(is_rate, forest.feature + number * len(own), forest.feature)
        forests.append(ChainMap(whole, replace(forest, feature=feature)))
    return list(forests)


def _marks(rows: Rows) -> Array:
    """Return 1 for each marked row; more or less, if its chance of a mark was low or high."""
    return rows.weights["P"] / rows.weight


def _many_levels(rows: Rows) -> list[tuple[int, str]]:
    return [
        (j, "date" if column.kind == "date" else "whole")
        for j, column in enumerate(rows.schema.columns or ())
        if column.kind == "date" or len(column.levels) > FEW_LEVELS
    ]


def _marked_rates(rows: Rows, holder: Array, column: int, part: str) -> tuple[Lookup, Array]:
    """Return how much more often each level is marked, and that for each row from other folds.

    A row's own mark in its level's rate would be all that the trees learn.
    """
    keys = keys_of(part_of(rows.X[:, column], part))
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


def _link(rows: Rows, prior: float) -> Curves:
    """Return the log-odds of being positive, from the share of rows that is marked.

    Its ends are flattened, since a leaf's share is too noisy to tell 99% from 90%.
    """
    overall, marked_share = np.average(_marks(rows), weights=rows.weight), rows.marked_share
    positive, rest = _SHARES / overall, (1 - _SHARES) / (1 - overall)
    ratio = positive / (marked_share * positive + (1 - marked_share) * rest + _LEAST_DENSITY)
    # The negatives' part of the density is 1 − π·ratio, which noise must not take below zero.
    negative = np.logaddexp(0, _SHARPNESS * (1 - prior * ratio)) / _SHARPNESS
    odds = (ratio + _POSITIVE_FLOOR) / (negative + _NEGATIVE_FLOOR)
    return Curves(0, "whole", 0.0, _SHARES, np.log(odds)[:, None])
