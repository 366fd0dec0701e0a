"""Knowing a problem's rows again, in whatever expression they turn up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array, Matrix, column_squares
from .derivatives import NoDerivative
from .pu_risks_samples import Samples
from .sample import Sample

NAMES = "positive", "unlabeled", "negative"
#: The number of a row that is in no sample, and of one that could be any of several.
NOWHERE, _UNCLEAR = -1, -2
#: Features that were computed twice can differ by this share of a column's size.
_ROUNDING = 1e-9
#: Two rows are the same if so many random projections of them are.
_PROJECTIONS = 3


class _Member(NamedTuple):
    name: str
    sample: Sample
    numbers: Array


class RowIndex:
    """Numbers the rows of the builder's samples, and then the new ones that `Problem.on` brought.

    Attributes
    ----------
    weights, owners, cases : ndarray
        For each number: the row's weight, the place of its sample, and the number of the draw that
        it came from. In one table, a marked row is one draw with a number in P and another in U.
    is_independent : bool
        Whether the draws are independent.
    """

    def __init__(self, samples: Samples) -> None:
        self._members: list[_Member] = []
        self._numbers: dict[Sample, Array] = {}
        self.weights = np.empty(0)
        self.owners = np.empty(0, dtype=int)
        self.cases = np.empty(0, dtype=int)
        self.is_independent = True

        sizes = np.sqrt(column_squares(samples.unlabeled.features()) / samples.unlabeled.n_rows)
        axes = np.random.default_rng(0).normal(size=(len(sizes), _PROJECTIONS))
        self._axes = axes / np.where(sizes > 0, sizes, 1)[:, None] / np.sqrt(len(sizes))
        self.add(samples)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def samples(self) -> dict[Sample, Array]:
        """Every sample that was added, with the numbers of its rows."""
        return self._numbers

    @property
    def names(self) -> dict[str, Array]:
        """The numbers of each sample that brought rows of its own. A second P is "positive#2"."""
        return {member.name: member.numbers for member in self._members}

    def add(self, samples: Samples) -> None:
        """Take in samples. Those of their rows that are here already keep their numbers."""
        if samples.positive in self._numbers:
            return
        named = list(zip(NAMES, samples.all, strict=False))
        found = [self.find(sample.features(), name) for name, sample in named]
        for (name, sample), numbers in zip(named, found, strict=True):
            self._numbers[sample] = self._with_new_rows(name, sample, numbers)
        if any((numbers == NOWHERE).any() for numbers in found):
            self.is_independent &= samples.shared is not None
            if samples.shared is not None and samples.shared.size:
                in_unlabeled = self._numbers[samples.unlabeled][samples.shared]
                self.cases[self._numbers[samples.positive]] = self.cases[in_unlabeled]

    def is_a_sample(self, features: Matrix) -> bool:
        """Tell whether some rows are those of one sample, all of them and in order."""
        return any(self._is_whole(features, member) for member in self._members)

    def find(self, features: Matrix, name: str | None = None) -> Array:
        """Return the number of each row, looking first in the sample of that `name`.

        Rows are known by their features. So they are taken from a sample that is just those rows,
        or else from one that holds them all, or else from any.
        """
        whole = [member for member in self._members if self._is_whole(features, member)]
        found = {member.name: member.numbers for member in whole}
        if not found:
            found = {member.name: self._look_up(features, member) for member in self._members}
            found = {k: v for k, v in found.items() if (v != NOWHERE).all()} or found
        if name in found and (found[name] != NOWHERE).all():
            found = {name: found[name]}
        return self._agreed([*found.values()], features.shape[0])

    def _agreed(self, candidates: Sequence[Array], count: int) -> Array:
        """Return the first number that each row was given, if all of them are one draw's."""
        numbers = np.full(count, NOWHERE)
        for other in candidates:
            is_twice = (numbers != NOWHERE) & (other != NOWHERE)
            differ = self.cases[numbers[is_twice]] != self.cases[other[is_twice]]
            if (other == _UNCLEAR).any() or differ.any():
                raise NoDerivative(
                    "influence and covariance must know which rows of the samples were given to "
                    "output or on, but some have the same features as others, which were not. "
                    "Give output a whole sample and index the result, as in "
                    "problem.output(data.unlabeled)[rows], or resample the table and solve again."
                )
            numbers = np.where(numbers == NOWHERE, other, numbers)
        return numbers

    def _with_new_rows(self, name: str, sample: Sample, numbers: Array) -> Array:
        is_new = numbers == NOWHERE
        if not is_new.any():
            return numbers
        fresh = len(self) + np.arange(is_new.sum())
        numbers = numbers.copy()
        numbers[is_new] = fresh
        self.weights = np.append(self.weights, sample.weights[is_new])
        self.owners = np.append(self.owners, np.full(len(fresh), len(self._members)))
        self.cases = np.append(self.cases, fresh)
        count = 1 + sum(member.name.startswith(name) for member in self._members)
        self._members.append(_Member(name if count == 1 else f"{name}#{count}", sample, numbers))
        return numbers

    def _is_whole(self, features: Matrix, member: _Member) -> bool:
        if features.shape != (member.sample.n_rows, member.sample.n_features):
            return False
        given, held = self._kinds(features, member)
        return np.array_equal(given, held)

    def _look_up(self, features: Matrix, member: _Member) -> Array:
        """Return the rows' numbers in one sample. Copies are paired in order, if all are there."""
        given, held = self._kinds(features, member)
        size = len(given) + len(held)
        n_given, n_held = (np.bincount(kinds, minlength=size) for kinds in (given, held))
        rank = np.empty(len(given), dtype=int)
        rank[np.argsort(given, kind="stable")] = np.arange(len(given))
        copy = np.minimum(rank - (np.cumsum(n_given) - n_given)[given], n_held[given] - 1)
        place = (np.cumsum(n_held) - n_held)[given] + copy
        numbers = member.numbers[np.argsort(held, kind="stable")[place]]
        is_clear = (n_held[given] == 1) | (n_held[given] == n_given[given])
        return np.select([n_held[given] == 0, is_clear], [NOWHERE, numbers], _UNCLEAR)

    def _kinds(self, features: Matrix, member: _Member) -> list[Array]:
        """Number the distinct rows of some features and of a sample, alike in both."""
        keys = np.vstack([features @ self._axes, member.sample.features() @ self._axes])
        order = np.argsort(keys, axis=0)
        steps = np.diff(np.take_along_axis(keys, order, axis=0), axis=0, prepend=-np.inf)
        levels = np.empty_like(order)
        np.put_along_axis(levels, order, np.cumsum(steps > _ROUNDING, axis=0), axis=0)
        kinds = np.unique(levels, axis=0, return_inverse=True)[1].ravel()
        return np.split(kinds, [features.shape[0]])
