"""The KKT conditions of an optimum, differentiated (Fiacco, 1976).

With the Lagrangian's Hessian H and the rows G of the active equations, a change of the program that
adds `pull` to the gradient and `moves` to those equations moves θ by the solution of

    H·dθ + Gᵀ·dy = −pull,        G·dθ = −moves.

It is solved in the null space of G, which lets the equations repeat each other.

The active equations are what holds the optimum in place: binding constraints, zero coefficients and
rows on a kink. A small change of the program keeps each whose multiplier lies strictly inside its
set. One whose multiplier is on the edge is weak: it holds for a change one way only.

A derivative in the weight of a row needs every place where that row counts. `RowIndex` finds them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..data.arrays import Array, Matrix, column_squares, to_dense
from ..data.errors import InputError
from .program import Point, Program
from .pu_risks import Samples
from .sample import Sample
from .sets import Balls, Bounded, Box
from .terms import NO_SCORES, Combinations, Entries, Losses, Scores, Term

#: A relative slack, or a multiplier's relative distance from its edge, below this is zero.
_ZERO = 1e-8

#: A singular value or an eigenvalue that is this far below the largest is zero.
_SINGULAR = 1e-10
#: Two moves that differ by this share of themselves are one.
_AGREE = 1e-5
#: A move below this, in typical changes, is none.
_NO_MOVE = 1e-9
#: The equations themselves hold only so closely, in typical changes, and then so do their moves.
_HELD = 1e-7

_NAMES = "positive", "unlabeled", "negative"
#: The number of a row that is in no sample.
NOWHERE = -1
#: The number of a row that could be any of several.
_UNCLEAR = -2
#: Features that were computed twice can differ by this share of a column's size.
_ROUNDING = 1e-9
#: Two rows are the same if so many random projections of them are.
_PROJECTIONS = 3


class NoDerivative(InputError):
    """The optimum has no derivative there. The message says why."""


class Face(NamedTuple):
    """The gradients in θ of some equations, as `rows`, and which of them `are_weak`.

    They are the `entries` of the term called `name`, or with a `mix`, those combinations of them;
    or with `risks`, those combinations of the program's risks.
    """

    name: str
    rows: Array
    are_weak: Array
    entries: Array
    risks: Array | None = None
    mix: Array | None = None

    def of(self, argument: Array) -> Array:
        """Return the value of each equation, given the argument of its term."""
        return argument[self.entries] if self.mix is None else self.mix @ argument[self.entries]


class Bend(NamedTuple):
    """How the multipliers of some `entries` of a term follow them, and those entries' `rows`."""

    entries: Array
    rows: Array
    curvature: Array


@dataclass(frozen=True, eq=False)
class Linearization:
    """An optimum's `hessian`, `faces` and `bends`, and a `typical` change in each parameter."""

    hessian: Array
    faces: tuple[Face, ...]
    bends: dict[str, Bend]
    typical: Array

    @classmethod
    def of(cls, program: Program, point: Point) -> "Linearization":
        """Linearise at a certified point that has all its multipliers."""
        design = program.design
        theta = point.theta
        A = to_dense(design.matrix())
        z = design.scores(theta)
        hessian = np.diag(program.ridge) + sum(_ball_curvature(t, theta, A) for t in program.terms)
        if program.loss.is_smooth:
            slopes, curvatures = program.loss.derivatives(z)
            weights = program.weighted(point.duals).weights * curvatures
            hessian += program.quadratic[0] if program.is_quadratic else (A.T * weights) @ A
        else:
            slopes = point.duals["loss"]
        if program.extension is not None:
            hessian += program.extension.hessian
        faces = list(_faces_at(program, point, A, slopes))
        bends = {}
        for term in filter(_is_coupled, program.terms):
            face, bends[term.name] = _face_and_bend(program, point, term, A)
            faces.append(face)
            _, rows, curvature = bends[term.name]
            hessian += rows.T @ curvature @ rows
            if isinstance(term.operator, Losses):
                K = to_dense(term.operator.scores.matrix)
                hessian += K.T * (point.duals[term.name] * term.operator.derivatives(theta)[1]) @ K
        return cls(hessian, tuple(each for each in faces if len(each.rows)), bends, program.typical)

    def response(self, pull: Array, moves: Array) -> Array:
        """Return a column of dθ for each column of `pull` and of the faces' `moves`."""
        held = self._held.solve(pull, moves)
        if not self._are_weak.any():
            return held
        gap = np.abs(self._released.solve(pull, moves[~self._are_weak]) - held).T / self.typical
        if gap.max() > _AGREE * np.abs(held.T / self.typical).max() + _NO_MOVE:
            names = ", ".join(dict.fromkeys(f.name for f in self.faces if f.are_weak.any()))
            raise NoDerivative(
                f"The derivative is one-sided here: {names} binds, but its multiplier is at the "
                "end of its range, so it lets go under a change in one direction. Solve at a "
                "slightly different setting, on the side that you want."
            )
        return held

    @cached_property
    def _rows(self) -> Array:
        return np.vstack([self.hessian[:0], *(face.rows for face in self.faces)])

    @cached_property
    def _are_weak(self) -> Array:
        return np.concatenate([np.zeros(0, dtype=bool), *(face.are_weak for face in self.faces)])

    @cached_property
    def _held(self) -> "_NullSpace":
        return _NullSpace(self.hessian, self._rows, self.typical)

    @cached_property
    def _released(self) -> "_NullSpace":
        return _NullSpace(self.hessian, self._rows[~self._are_weak], self.typical)


class _NullSpace:
    """The factors of one such system, with each parameter in units of its `typical` change."""

    def __init__(self, hessian: Array, rows: Array, typical: Array) -> None:
        self._typical = typical[:, None]
        self._hessian = hessian * np.outer(typical, typical)
        lengths = np.linalg.norm(rows * typical, axis=1)[:, None]
        self._lengths = np.where(lengths > 0, lengths, 1)
        self._rows = rows * typical / self._lengths
        left, values, right = np.linalg.svd(self._rows, full_matrices=len(rows) < len(typical))
        rank = np.count_nonzero(values > _SINGULAR * values.max(initial=0))
        self._inverse = right[:rank].T / values[:rank] @ left[:, :rank].T
        self._free = right[rank:].T
        curvatures, axes = linalg.eigh(self._free.T @ self._hessian @ self._free)
        if (curvatures <= _SINGULAR * np.abs(self._hessian).max()).any():
            raise NoDerivative(
                "The optimum is not unique, so it has no derivative: the objective is flat along a "
                "direction that nothing binds. Raise lam, drop columns that repeat others, or if "
                "it is the intercept of a double hinge, use a smooth loss."
            )
        roots = self._free @ axes / np.sqrt(curvatures)
        roots *= self._typical
        #: The move of θ, in its own units, for each unit of pull.
        self._compliance = -roots @ roots.T

    def solve(self, pull: Array, moves: Array) -> Array:
        if not len(moves):
            return self._compliance @ pull
        moves = moves / self._lengths
        forced = -self._inverse @ moves
        missed = np.abs(self._rows @ forced + moves).max(initial=0)
        if missed > _AGREE * np.abs(moves).max(initial=0) + _HELD:
            raise NoDerivative(
                "The derivative is one-sided here: more equations bind than are independent, and "
                "this change cannot keep them all. Drop the scenarios or bounds that repeat others."
            )
        pull = pull + self._hessian @ forced / self._typical
        return self._typical * forced + self._compliance @ pull


def _faces_at(program: Program, point: Point, A: Array, slopes: Array) -> Iterator[Face]:
    """Yield the faces of an optimum, given the design's matrix and the slope of each row's loss."""
    z = program.design.scores(point.theta)
    weights = program.weighted(point.duals).weights
    if (kinks := program.loss.kinks) is not None:
        for at, low, share in zip(kinks.at, kinks.low, kinks.shared_out(slopes), strict=True):
            room = np.minimum(share - low, kinks.high - share)
            is_felt = (weights > _ZERO * weights.max()) & (low < kinks.high)
            slack = np.where(is_felt, np.abs(z - at), np.inf)
            yield _face("a row on a kink of the loss", A, slack, room)
    yield from _outer_faces(program, point, z, slopes)
    pressure = _pressure(program, point, A, slopes)
    for term in filterfalse(_is_coupled, program.terms):
        K = _matrix_of(term, point.theta, A)
        u = term.argument(point.theta, z)
        size = term.size(program.typical)
        y = K @ pressure if term.is_implied else point.duals[term.name]
        if isinstance(term.set, Box):
            room = np.minimum(y - term.set.low, term.set.high - y)
            if term.is_implied:  # the groups, which come later, get what is left
                pressure = pressure - K.T @ term.set.project(y)
        else:
            assert isinstance(term.set, Balls)
            u = term.set.norms(u)[term.set.group]
            room = (term.set.radius - term.set.norms(y))[term.set.group]
        yield _face(term.name, K, np.abs(u) / size, room * size * len(K) / program.unit)


def _is_coupled(term: Term) -> bool:
    """Tell a user's term whose multipliers do not each keep to an interval of their own."""
    return term.is_users and not isinstance(term.set, Box)


def _face_and_bend(program: Program, point: Point, term: Term, A: Array) -> tuple[Face, Bend]:
    """Linearise a term by the Jacobian J of its set's projection, at a step t from its multipliers.

    They satisfy ``dy = J·(dy + t·du)``. So where J has the eigenvalue one, du is held at zero, and
    at any other eigenvalue μ, the multipliers move by ``t·μ/(1 − μ)`` times du.
    """
    y = point.duals[term.name]
    u = term.argument(point.theta, NO_SCORES)
    step = float(np.mean(term.metric(program.typical, program.unit)))
    jacobian = term.set.jacobian(y + step * u)
    factors = [(to_dense(R), sign) for R, sign in jacobian.factors]
    entries = np.flatnonzero(jacobian.diagonal + sum(np.abs(R).sum(axis=0) for R, _ in factors))
    J = np.diag(1.0 * jacobian.diagonal[entries])
    J += sum(sign * R[:, entries].T @ R[:, entries] for R, sign in factors)
    values, axes = np.linalg.eigh(J)
    is_held = values > 1 - _ZERO
    rows = _matrix_of(term, point.theta, A)[entries]
    mix = axes[:, is_held].T
    # A bound that holds with no price would let go under a change one way.
    is_weak = (
        isinstance(term.set, Bounded)
        and abs(y[-1]) * term.set.excess(np.asarray(term.size(program.typical)))
        < _ZERO * program.unit
    )
    # Between rows that are tied at a loss of zero, an equation has no gradient but rounding error.
    gradients = mix @ rows
    gradients[np.abs(gradients) < _SINGULAR * np.abs(rows).max(axis=0, initial=0)] = 0
    face = Face(term.name, gradients, np.full(len(mix), is_weak), entries, mix=mix)
    free = axes[:, ~is_held]
    return face, Bend(
        entries, rows, free * (step * values[~is_held] / (1 - values[~is_held])) @ free.T
    )


def _outer_faces(program: Program, point: Point, z: Array, slopes: Array) -> Iterator[Face]:
    """Yield the caps that bind, and the ties of each maximum's pieces with its leading one."""
    if not program.has_outer:
        return
    values = program.risk_values(point.theta, program.loss.value(z))
    gradients = program.table.gradients(program.design.sample_gradients(slopes))
    for outer in program.outer:
        risks = np.eye(len(values))[outer.places]
        y = point.duals[outer.name]
        name = "a cap"
        size = outer.size
        if not outer.set.is_constraint:
            simplices = program.simplices
            name = "a piece of a maximum"
            leads = np.array([run.start + np.argmax(y[run]) for run in simplices.runs])
            others = np.setdiff1d(np.arange(len(y)), leads)
            risks = (risks - risks[leads[simplices.owner]])[others]
            y = y[others]
            size = size[others]
        yield _face(name, risks @ gradients, np.abs(risks @ values) / size, y, risks)


def _face(name: str, rows: Array, slack: Array, room: Array, risks: Array | None = None) -> Face:
    """Keep the equations whose `slack` is nearer to zero than their multiplier's `room` is."""
    held = np.flatnonzero(slack < np.maximum(room, _ZERO))
    return Face(name, rows[held], room[held] < _ZERO, held, None if risks is None else risks[held])


def _pressure(program: Program, point: Point, A: Array, slopes: Array) -> Array:
    """Return minus the gradient of all but the penalties that have no multipliers of their own."""
    risk = program.weighted(point.duals)
    gradient = A.T @ (risk.weights * slopes) + risk.linear + program.ridge * point.theta
    if program.extension is not None:
        gradient += program.extension.gradient(point.theta)
    given = (term for term in program.terms if not term.is_implied)
    return -gradient - sum(_matrix_of(t, point.theta, A).T @ point.duals[t.name] for t in given)


def _ball_curvature(term: Term, theta: Array, A: Array) -> Array | float:
    """Return the Hessian of the groups that are not zero, ``radius·(I − û·ûᵀ)/‖u‖`` for each."""
    if term.is_users or not isinstance(balls := term.set, Balls):
        return 0.0
    K = _matrix_of(term, theta, A)
    norms = balls.norms(u := K @ theta)[balls.group]
    inverse = np.divide(1, norms, out=np.zeros(len(u)), where=norms > 0)
    across = np.eye(len(u)) - (balls.group[:, None] == balls.group) * np.outer(*[u * inverse] * 2)
    return K.T @ ((balls.radius[balls.group] * inverse)[:, None] * across) @ K


def _matrix_of(term: Term, theta: Array, A: Array) -> Array:
    """Return the derivative of a term's argument as a dense matrix, given that of the design."""
    match operator := term.operator:
        case Losses(scores):
            return to_dense(scores.matrix) * operator.derivatives(theta)[0][:, None]
        case Scores(sign):
            return sign * A
        case Entries(index, factor):
            return np.eye(A.shape[1])[index] * np.reshape(factor, (-1, 1))
    assert isinstance(operator, Combinations)
    return to_dense(operator.matrix)


class RowIndex:
    """Numbers the rows of the builder's samples, and then the new ones that `Problem.on` brought.

    It knows them again by their features, in whatever expression they turn up.

    Attributes
    ----------
    samples : dict
        Every sample that was added, with the numbers of its rows.
    names : dict
        The numbers of each sample that brought rows of its own. A second P is "positive#2".
    weights, owners, cases : ndarray
        For each number: the row's weight, the place of its sample, and the number of the draw that
        it came from. In one table, a marked row is one draw with a number in P and another in U.
    is_independent : bool
        Whether the draws are independent.
    """

    def __init__(self, samples: Samples) -> None:
        self.samples: dict[Sample, Array] = {}
        self.names: dict[str, Array] = {}
        self._named: dict[str, Sample] = {}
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

    def add(self, samples: Samples) -> None:
        """Take in samples. Those of their rows that are here already keep their numbers."""
        if samples.positive in self.samples:
            return
        named = list(zip(_NAMES, samples.all, strict=False))
        found = [self.find(sample.features(), name) for name, sample in named]
        for (name, sample), numbers in zip(named, found, strict=True):
            self.samples[sample] = self._with_new_rows(name, sample, numbers)
        if any((numbers == NOWHERE).any() for numbers in found):
            self.is_independent &= samples.shared is not None
            if samples.shared is not None and samples.shared.size:
                in_unlabeled = self.samples[samples.unlabeled][samples.shared]
                self.cases[self.samples[samples.positive]] = self.cases[in_unlabeled]

    def is_a_sample(self, features: Matrix) -> bool:
        """Tell whether some rows are those of one sample, all of them and in order."""
        return any(self._is_whole(features, sample) for sample in self._named.values())

    def find(self, features: Matrix, name: str | None = None) -> Array:
        """Return the number of each row, looking first in the sample of that `name`.

        Rows are known by their features. So they are taken from a sample that is just those rows,
        or else from one that holds them all, or else from any.
        """
        found = {k: v for k, v in self.names.items() if self._is_whole(features, self._named[k])}
        if not found:
            found = {each: self._look_up(features, each) for each in self.names}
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
        self.owners = np.append(self.owners, np.full(len(fresh), len(self.names)))
        self.cases = np.append(self.cases, fresh)
        if earlier := sum(each.startswith(name) for each in self.names):
            name = f"{name}#{earlier + 1}"
        self.names[name] = numbers
        self._named[name] = sample
        return numbers

    def _is_whole(self, features: Matrix, sample: Sample) -> bool:
        if features.shape != (sample.n_rows, sample.n_features):
            return False
        given, held = self._kinds(features, sample)
        return np.array_equal(given, held)

    def _look_up(self, features: Matrix, name: str) -> Array:
        """Return the rows' numbers in one sample. Copies are paired in order, if all are there."""
        given, held = self._kinds(features, self._named[name])
        size = len(given) + len(held)
        n_given, n_held = (np.bincount(kinds, minlength=size) for kinds in (given, held))
        rank = np.empty(len(given), dtype=int)
        rank[np.argsort(given, kind="stable")] = np.arange(len(given))
        copy = np.minimum(rank - (np.cumsum(n_given) - n_given)[given], n_held[given] - 1)
        place = (np.cumsum(n_held) - n_held)[given] + copy
        numbers = self.names[name][np.argsort(held, kind="stable")[place]]
        is_clear = (n_held[given] == 1) | (n_held[given] == n_given[given])
        return np.select([n_held[given] == 0, is_clear], [NOWHERE, numbers], _UNCLEAR)

    def _kinds(self, features: Matrix, sample: Sample) -> list[Array]:
        """Number the distinct rows of some features and of a sample, alike in both."""
        keys = np.vstack([features @ self._axes, sample.features() @ self._axes])
        order = np.argsort(keys, axis=0)
        steps = np.diff(np.take_along_axis(keys, order, axis=0), axis=0, prepend=-np.inf)
        levels = np.empty_like(order)
        np.put_along_axis(levels, order, np.cumsum(steps > _ROUNDING, axis=0), axis=0)
        kinds = np.unique(levels, axis=0, return_inverse=True)[1].ravel()
        return np.split(kinds, [features.shape[0]])
