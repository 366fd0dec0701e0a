"""A random forest as one feature: grown by scikit-learn, and kept as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._task.arrays import Array, Matrix, ReadOnlyArrays
from .._task.errors import InputError
from .columnwise import Curves

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

#: A tree sees this share of the rows, and each split this share of the features.
_ROWS, _FEATURES = 0.6, 0.25
_LEAF = 20
#: A balanced tree has at most so many rows of each kind, and to a leaf their root over this.
_BALANCED_ROWS, _LEAVES_PER_ROOT = 5000, 4
#: So many walks down the trees fit in a cache, and take so many steps between two looks for leaves.
_WALKERS, _STRIDE = 2**14, 4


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
        if (ahead < 0).any() or np.isfinite(self.threshold[ahead == 0]).any():
            raise InputError("child must lead down the trees.")
        super().__post_init__()

    def transform(self, X: Matrix) -> Array:
        """Return the feature of dense rows."""
        return self.link.transform(self._means(X))

    def contributions(self, X: Array) -> Array:
        """Split the feature, less its value at the roots, among the inputs that the paths test."""
        moves = np.zeros(X.shape)
        for block in self._blocks(len(X)):
            flat = moves[block].reshape(-1)
            for starts, before, after in self._stages(X[block], 1):
                cells = starts + self.feature[before]
                flat += np.bincount(cells, self.value[after] - self.value[before], len(flat))
        moves, start = moves / len(self.roots), self.value[self.roots].mean(dtype=float)
        moved = moves.sum(axis=1)
        moved[np.abs(moved) < 1e-9] = 1e-9
        linked = self.link.transform(start + moved) - self.link.transform(np.array([start]))
        return moves * linked / moved[:, None]

    def _means(self, X: Array) -> Array:
        sums = np.zeros(len(X))
        for block in self._blocks(len(X)):
            for starts, _, after in self._stages(X[block], _STRIDE):
                at_leaf = self._leaf_value.take(after)
                sums[block] += np.bincount(starts // X.shape[1], at_leaf, len(sums[block]))
        return sums / len(self.roots)

    def _stages(self, X: Array, steps: int) -> Iterator[tuple[Array, Array, Array]]:
        """Walk all rows down all trees, so many `steps` at a time, and drop those at a leaf.

        Yield where each walker's row starts in `X`, flattened, and its node before and after.
        """
        values, (child, feature) = X.astype(np.float32, order="C").ravel(), self._indices
        starts = np.tile(np.arange(len(X)) * X.shape[1], len(self.roots))
        nodes = np.repeat(self.roots.astype(np.intp), len(X))
        while len(nodes):
            before = nodes
            for _ in range(steps):
                right = values.take(starts + feature.take(nodes)) > self.threshold.take(nodes)
                nodes = child.take(nodes) + right
            yield starts, before, nodes
            walking = np.flatnonzero(child.take(nodes) != nodes)
            starts, nodes = starts.take(walking), nodes.take(walking)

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
    X: Array,
    target: Array,
    weights: Array,
    count: int,
    link: Curves,
    rng: np.random.Generator,
    leaf: int = _LEAF,
) -> ForestMap:
    """Grow `count` regression trees, with `leaf` rows to a leaf if there are rows enough.

    Every third tree draws its thresholds, to smooth the mean.
    """
    from sklearn.tree import DecisionTreeRegressor

    X, trees = X.astype(np.float32), []
    leaf = int(np.clip(np.sqrt(len(X)) / 2, 1, leaf))
    for number in range(count):
        is_random = number % 3 == 2
        drawn = rng.permutation(len(X))[: None if is_random else 1 + int(_ROWS * len(X))]
        chosen = np.zeros(len(X))
        chosen[drawn] = weights[drawn] / weights.mean()
        tree = DecisionTreeRegressor(
            splitter="random" if is_random else "best",
            min_samples_leaf=-(-leaf // 2) if is_random else leaf,
            max_features=max(int(np.ceil(_FEATURES * X.shape[1])), 1),
            random_state=int(rng.integers(2**31)),
        )
        trees.append(tree.fit(X, target, chosen, check_input=False).tree_)
    return _forest_of(trees, link)


def grow_balanced_forest(
    X: Array, marked: Array, weights: Array, count: int, link: Curves, rng: np.random.Generator
) -> ForestMap:
    """Grow `count` trees, each on as many marked rows as others, drawn by their `weights`.

    Every other tree draws its thresholds.
    """
    from sklearn.tree import DecisionTreeRegressor

    X, trees, sides = X.astype(np.float32), [], (np.flatnonzero(marked), np.flatnonzero(~marked))
    size = min(*map(len, sides), _BALANCED_ROWS)
    draws = [rng.choice(s, (count, size), p=weights[s] / weights[s].sum()) for s in sides]
    for number, drawn in enumerate(np.hstack(draws)):
        tree = DecisionTreeRegressor(
            splitter="random" if number % 2 else "best",
            min_samples_leaf=max(int(np.sqrt(size) / _LEAVES_PER_ROOT), 1),
            max_features=max(int(np.ceil(_FEATURES * X.shape[1])), 1),
            random_state=int(rng.integers(2**31)),
        )
        trees.append(tree.fit(X[drawn], 1.0 * marked[drawn], check_input=False).tree_)
    return _forest_of(trees, link)


def _forest_of(trees: "list[BaseEstimator]", link: Curves) -> ForestMap:
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])], dtype=np.int32)
    child, feature, threshold, value = map(
        np.concatenate, zip(*map(_arrays, trees, roots), strict=True)
    )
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
