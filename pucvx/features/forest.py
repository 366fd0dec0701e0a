"""A random forest as one feature: grown by scikit-learn, and kept as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array, Matrix, ReadOnlyArrays, known_dense
from ..data.errors import InputError
from .encoding import Curves

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

#: A tree sees this share of the rows.
_ROWS = 0.5
#: A split sees this share of the features.
_FEATURES = 0.25
#: Past 100 features, a split sees only so many times the root of their number.
_FEATURES_A_ROOT = 2.5
#: A leaf holds at least so many rows, on a table that is large enough.
_LEAF = 17
#: Features are ranks from 0 to 1, or of that size. Cut into so many bins, they sort twice as fast.
_BINS = 256
#: A balanced tree has at most so many rows of each kind.
_BALANCED_ROWS = 5000
#: Its leaves hold at least the root of its rows of one kind, divided by this.
_LEAVES_PER_ROOT = 4
#: So many walks down the trees fit in a cache.
_WALKERS = 2**15
#: Walks take so many steps before we first look for those that have ended.
_FIRST_STRIDE = 8
#: After that, we look once in so many steps.
_STRIDE = 4
#: Moves that cancel to less than this are shared out by the link's slope over so short a step.
_LEAST_MOVE = 1e-9


@dataclass(frozen=True, eq=False)
class ForestMap(ReadOnlyArrays):
    """The `link` of the mean `value` at the leaves that a row reaches from the `roots`.

    A node sends a row to its `child`, or to the node after that if the row's `feature` exceeds its
    `threshold`. A leaf is its own child.
    """

    roots: Array
    child: Array
    feature: Array
    threshold: Array
    value: Array
    link: Curves
    size = 1

    def __post_init__(self) -> None:
        ahead = self.child - np.arange(len(self.child))
        leads_out = (ahead < 0) | (self.child + (ahead > 0) >= len(self.child))
        if leads_out.any() or np.isfinite(self.threshold[ahead == 0]).any():
            raise InputError("child must lead down the trees.")
        super().__post_init__()

    def transform(self, X: Matrix) -> Array:
        """Return the feature of dense rows."""
        return self.link.transform(self._means(known_dense(X)))

    def contributions(self, X: Array) -> Array:
        """Split the feature, less its value at the roots, among the inputs that the paths test."""
        moves = np.zeros(X.shape)
        for block in self._blocks(len(X)):
            flat = moves[block].reshape(-1)
            for starts, before, after in self._stages(X[block], repeat(1)):
                cells = starts + self.feature[before]
                flat += np.bincount(cells, self.value[after] - self.value[before], len(flat))
        moves = moves / len(self.roots)
        start = self.value[self.roots].mean(dtype=float)
        moved = moves.sum(axis=1)
        moved[np.abs(moved) < _LEAST_MOVE] = _LEAST_MOVE
        linked = self.link.transform(start + moved) - self.link.transform(np.array([start]))
        return moves * linked / moved[:, None]

    def _means(self, X: Array) -> Array:
        sums = np.zeros(len(X))
        for block in self._blocks(len(X)):
            strides = chain([_FIRST_STRIDE], repeat(_STRIDE))
            for starts, _, after in self._stages(X[block], strides):
                at_leaf = self._leaf_value.take(after)
                sums[block] += np.bincount(starts // X.shape[1], at_leaf, len(sums[block]))
        return sums / len(self.roots)

    def _stages(self, X: Array, strides: Iterator[int]) -> Iterator[tuple[Array, Array, Array]]:
        """Walk all rows down all trees, a stride of steps at a time, and drop those at a leaf.

        Yield where each walker's row starts in `X`, flattened, and its node before and after.
        """
        values = X.astype(np.float32, order="C").ravel()
        child, feature = self._indices
        starts = np.tile(np.arange(len(X)) * X.shape[1], len(self.roots))
        nodes = np.repeat(self.roots.astype(np.intp), len(X))
        while len(nodes):
            before = nodes
            for _ in range(next(strides)):
                # No node leads out of the trees, and "wrap" is the mode that does not check that.
                tested = values.take(starts + feature.take(nodes, mode="wrap"))
                goes_right = tested > self.threshold.take(nodes, mode="wrap")
                nodes = child.take(nodes, mode="wrap")
                nodes += goes_right
            yield starts, before, nodes
            walking = np.flatnonzero(child.take(nodes) != nodes)
            starts = starts.take(walking)
            nodes = nodes.take(walking)

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        height = 1 + _WALKERS // len(self.roots)
        return (slice(start, start + height) for start in range(0, n_rows, height))

    @cached_property
    def _indices(self) -> tuple[Array, Array]:
        return self.child.astype(np.intp), self.feature.astype(np.intp)

    @cached_property
    def _leaf_value(self) -> Array:
        return np.where(self.child == np.arange(len(self.child)), self.value, np.float64(0))


def grow_forest(
    X: Array, target: Array, weights: Array, count: int, link: Curves, rng: np.random.Generator
) -> ForestMap:
    """Grow `count` regression trees. Every third draws its thresholds, to smooth the mean."""
    X = np.asfortranarray(X, np.float32)
    trees = []
    seeds = _legacy(rng)
    leaf = int(np.clip(np.sqrt(len(X)) / 2, 1, _LEAF))
    weights = weights / weights.mean()
    binned = np.round(X * _BINS) / _BINS
    for number in range(count):
        if number % 3 == 2:
            trees.append(_tree(X, target, weights, "random", -(-leaf // 2), seeds))
        else:
            is_drawn = rng.permutation(len(X)) <= _ROWS * len(X)
            trees.append(_tree(binned, target, weights * is_drawn, "best", leaf, seeds))
    return _forest_of(trees, link)


def grow_balanced_forest(
    X: Array,
    marked: Array,
    weights: Array,
    count: int,
    link: Curves,
    rng: np.random.Generator,
    others: int = 1,
    most: int = _BALANCED_ROWS,
) -> ForestMap:
    """Grow `count` trees, each on marked rows and so many `others` for each, by their `weights`.

    A tree has at `most` so many rows of either kind. Every other one draws its thresholds.
    """
    X = X.astype(np.float32)
    trees = []
    sides = (np.flatnonzero(marked), np.flatnonzero(~marked))
    size = min(*map(len, sides), most)
    sizes = size, min(others * size, most)
    seeds = _legacy(rng)
    leaf = max(int(np.sqrt(sizes[1]) / _LEAVES_PER_ROOT), 1)
    draws = [
        rng.choice(side, (count, n), p=weights[side] / weights[side].sum())
        for side, n in zip(sides, sizes, strict=True)
    ]
    for number, drawn in enumerate(np.hstack(draws)):
        splitter = "random" if number % 2 else "best"
        trees.append(_tree(X[drawn], 1.0 * marked[drawn], None, splitter, leaf, seeds))
    return _forest_of(trees, link)


def _legacy(rng: np.random.Generator) -> np.random.RandomState:
    """Return the kind of generator that scikit-learn takes. Seeding one for each tree is slow."""
    return np.random.RandomState(rng.integers(2**31))


def _tree(
    X: Array,
    target: Array,
    weights: Array | None,
    splitter: str,
    leaf: int,
    seeds: np.random.RandomState,
) -> "BaseEstimator":
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    features = int(np.ceil(min(_FEATURES * X.shape[1], _FEATURES_A_ROOT * np.sqrt(X.shape[1]))))
    tree = DecisionTreeRegressor(
        splitter=splitter, min_samples_leaf=leaf, max_features=max(features, 1), random_state=seeds
    )
    # Checking the arguments would take a fifth as long as growing the tree.
    with config_context(skip_parameter_validation=True, assume_finite=True):
        return tree.fit(X, target, weights, check_input=False).tree_


def _forest_of(trees: "list[BaseEstimator]", link: Curves) -> ForestMap:
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])], dtype=np.int32)
    arrays = zip(*map(_arrays, trees, roots), strict=True)
    child, feature, threshold, value = map(np.concatenate, arrays)
    return ForestMap(roots, child, feature, threshold, value, link)


def _arrays(tree: "BaseEstimator", root: int) -> tuple[Array, ...]:
    """Return a tree's nodes from the position `root` on, in an order that has siblings together."""
    splits = np.flatnonzero(tree.children_left >= 0)
    order = np.append(0, np.column_stack([tree.children_left, tree.children_right])[splits])
    child = np.argsort(order)
    child[splits] = 1 + 2 * np.arange(len(splits))
    is_split = tree.children_left[order] >= 0
    return (
        (root + child[order]).astype(np.int32),
        np.where(is_split, tree.feature[order], 0).astype(np.int32),
        np.where(is_split, tree.threshold[order], np.inf).astype(np.float32),
        tree.value[order, 0, 0].astype(np.float32),
    )
