"""The sets that multipliers lie in. Each makes a kind of penalty or constraint.

Boxes make kinks such as l1's, and linear constraints. Balls make norms and the group lasso,
simplices a sum of maxima, and `WorstRows` the mean of the largest losses. `Bounded` turns such a
penalty into a constraint. Only general solvers take the other cones of users' terms.
`MultiplierSet` is what the certificate, the native methods and the CVXPY model ask of any of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, Numbers, is_small, issparse

if TYPE_CHECKING:
    import cvxpy as cp

#: A penalty and its constraints.
_InCvxpy: TypeAlias = "tuple[cp.Expression, list[cp.Constraint]]"

#: So many halvings take a bracket down to rounding error.
_BISECTIONS = 60
#: Any move takes a multiplier off a cone's curved edge. Up to this share of its size, it is noise.
_NEAR = 0.01
#: A significant change in a loss moves its weight by so many full ones, at the first penalty.
_STIFFNESS = 5.0
#: The price of a bound is found to this share of itself.
_EXACT = 1e-13
#: It takes no more than so many steps.
_SECANTS = 30


class Jacobian(NamedTuple):
    """The symmetric matrix ``diag(diagonal) + Σ sign·RᵀR``, over some `factors` (R, sign)."""

    diagonal: Array
    factors: tuple[tuple[Matrix, float], ...] = ()

    def times(self, v: Array) -> Array:
        """Return the product with a vector."""
        return self.diagonal * v + sum(sign * (R @ v) @ R for R, sign in self.factors)

    def scaled(self, metric: Numbers) -> "Jacobian":
        """Return the matrix times a `metric`, which is the same within each row of a factor."""
        root = np.sqrt(metric)
        return Jacobian(metric * self.diagonal, tuple((R * root, sign) for R, sign in self.factors))


class MultiplierSet(ABC):
    """A convex set C, which stands for its support function ``u ↦ max over y in C of y·u``.

    For a bounded set that is a penalty. For a cone it is zero or infinite: a constraint.
    `size` is, for each entry of `u`, what a violation there is measured against.
    """

    is_constraint = False
    #: Whether `project` and `jacobian` are defined, which the native methods need.
    can_project = True

    def support(self, u: Array) -> float:
        """Return the penalty; zero for a constraint, even where it is violated."""
        return 0.0

    def violation(self, u: Array, size: Numbers) -> float:
        """Return the largest relative violation of the constraint."""
        return 0.0

    def slackness(self, u: Array, y: Array) -> Numbers:
        """Return parts that sum to at least ``support(u) − y·u``, and vanish at the best `y`."""
        return abs(self.support(u) - y @ u)

    def admit(self, y: Array, size: Numbers) -> tuple[Array, float]:
        """Return the multipliers to use in place of `y`, and how far `y` lies outside."""
        valid = self.project(y)
        return valid, float((np.abs(valid - y) * size).sum())

    def is_outside(self, y: Array, room: Array) -> Array:
        """Tell which multipliers have left the set, by moves of about the size of `room`."""
        return self.project(y) != y

    def project(self, y: Array) -> Array:
        """Return the nearest point of the set."""
        raise NotImplementedError

    def jacobian(self, y: Array) -> Jacobian:
        """Return the Jacobian of `project`.

        Where its diagonal is one, the multiplier is inside the set, and the term is on its kink.
        """
        raise NotImplementedError

    def free_directions(self, y: Array) -> Array:
        """Return R for which ``RᵀR`` projects onto the ways in which `y` can move to and fro."""
        raise NotImplementedError

    def metric(self, usual: Array, size: Array, unit: float) -> Array:
        """Return each multiplier's step for a unit of its entry, which has about this `size`.

        It is near the `usual` step, but must leave the set's shape as it is.
        """
        return usual

    def shared(self, sizes: Array) -> Array:
        """Return for each entry the largest size among those that it is compared with."""
        return sizes

    @abstractmethod
    def expression(self, u: "cp.Expression") -> _InCvxpy:
        """Return the penalty and the constraints in CVXPY. The first one's dual is ``y``."""


@dataclass(frozen=True, eq=False)
class Box(MultiplierSet):
    """The penalty ``Σ max(low·u, high·u)``."""

    low: Numbers
    high: Numbers

    def support(self, u: Array) -> float:
        return 0.0 if self.is_constraint else float(np.maximum(self.low * u, self.high * u).sum())

    def slackness(self, u: Array, y: Array) -> Numbers:
        if self.is_constraint:
            return np.abs(y * u)
        return (np.where(u > 0, self.high, self.low) - y) * u

    def project(self, y: Array) -> Array:
        return np.minimum(np.maximum(y, self.low), self.high)

    def jacobian(self, y: Array) -> Jacobian:
        return Jacobian((self.low <= y) & (y <= self.high))

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        import cvxpy as cp

        return cp.sum(cp.maximum(self.low * u, self.high * u)), []


class Inequality(Box):
    """The constraint ``u ≤ 0``."""

    is_constraint = True

    def __init__(self) -> None:
        super().__init__(0.0, np.inf)

    def violation(self, u: Array, size: Numbers) -> float:
        return float((u / size).max(initial=0))

    def jacobian(self, y: Array) -> Jacobian:
        return Jacobian(y > 0)

    def free_directions(self, y: Array) -> Array:
        return np.eye(len(y))[y > 0]

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        return 0.0, [u <= 0]


class Equality(Box):
    """The constraint ``u = 0``."""

    is_constraint = True

    def __init__(self) -> None:
        super().__init__(-np.inf, np.inf)

    def violation(self, u: Array, size: Numbers) -> float:
        return float(np.abs(u / size).max())

    def slackness(self, u: Array, y: Array) -> Numbers:
        return abs(y @ u)

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        return 0.0, [u == 0]


@dataclass(frozen=True, eq=False)
class Balls(MultiplierSet):
    """The penalty ``Σ_g radius[g]·‖u_g‖₂``, where `group` numbers each entry's group from zero."""

    group: Array
    radius: Array

    def support(self, u: Array) -> float:
        return float(self.radius @ self.norms(u))

    def project(self, y: Array) -> Array:
        return y * (self.radius / np.maximum(self.norms(y), self.radius))[self.group]

    def jacobian(self, y: Array) -> Jacobian:
        """Outside its ball, a group moves only across its own direction, and shrunken."""
        norms = np.maximum(self.norms(y), self.radius)
        shrink = self.radius / norms
        outside = norms > self.radius
        entries = np.flatnonzero(outside[self.group])
        values = (y * (np.sqrt(shrink) / norms)[self.group])[entries]
        places = ((np.cumsum(outside) - 1)[self.group[entries]], entries)
        shape = (outside.sum(), len(y))
        if not is_small(shape):
            return Jacobian(shrink[self.group], ((sparse.csr_array((values, places), shape), -1),))
        directions = np.zeros(shape)
        directions[places] = values
        return Jacobian(shrink[self.group], ((directions, -1),))

    def metric(self, usual: Array, size: Array, unit: float) -> Array:
        mean = np.bincount(self.group, np.log(usual)) / np.bincount(self.group)
        return np.exp(mean)[self.group]

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        import cvxpy as cp

        # All groups of one size make one matrix: CVXPY is slow on thousands of small atoms.
        order = np.argsort(self.group, kind="stable")
        sizes = np.bincount(self.group)
        total = 0.0
        for size in np.unique(sizes):
            members = order[sizes[self.group[order]] == size]
            groups = cp.reshape(u[members], (len(members) // size, size), order="C")
            norms = cp.norm(groups, 2, axis=1) if size > 1 else cp.abs(u[members])
            total += self.radius[sizes == size] @ norms
        return total, []

    def norms(self, u: Array) -> Array:
        """Return the length of each group."""
        return np.sqrt(np.bincount(self.group, u * u))


class Simplices(MultiplierSet):
    """The sum of the largest entries of consecutive runs of ``u``, which have these `lengths`."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.runs = [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        #: The run that each entry belongs to.
        self.owner = np.repeat(np.arange(len(lengths)), lengths)
        self._starts = np.array([run.start for run in self.runs], dtype=int)

    def support(self, u: Array) -> float:
        return float(np.maximum.reduceat(u, self._starts).sum())

    def slackness(self, u: Array, y: Array) -> Numbers:
        return y * (np.maximum.reduceat(u, self._starts)[self.owner] - u)

    def project(self, y: Array) -> Array:
        """Lower each run until its positive entries sum to one (Held, Wolfe and Crowder, 1974)."""
        # This shift changes nothing, but keeps the digits that decide.
        y = y - np.maximum.reduceat(y, self._starts)[self.owner]
        entries = y.tolist()
        levels = np.array([_level(entries[run]) for run in self.runs])
        return np.maximum(y - levels[self.owner], 0)

    def centre(self) -> Array:
        """Return the multipliers that weigh the entries of each run alike."""
        return 1 / np.bincount(self.owner)[self.owner]

    def vertex(self) -> Array:
        """Return the multipliers that pick the first entry of each run."""
        return np.bincount(self._starts, minlength=len(self.owner)).astype(float)

    def free_directions(self, y: Array) -> Array:
        """Return the projection onto the moves within each run's entries that have weight."""
        free = np.flatnonzero(y > 0)
        together = self.owner[free, None] == self.owner[free]
        directions = np.zeros((len(free), len(y)))
        directions[:, free] = np.eye(len(free)) - together / together.sum(axis=1)
        return directions[together.sum(axis=1) > 1]

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        import cvxpy as cp

        largest = cp.Variable(len(self.runs), name="risk")
        return cp.sum(largest), [u <= largest[self.owner]]


def _level(entries: list[float]) -> float:
    totals = accumulate(sorted(entries, reverse=True))
    return max((total - 1) / count for count, total in enumerate(totals, 1))


@dataclass(frozen=True)
class WorstRows(MultiplierSet):
    """The sum of the `count` largest rows over √count. A row is the largest of so many `pieces`.

    ``u`` holds the first piece of every row, then the second, and so on. The multipliers of a row
    sum to at most `most`, and all to `count` times that (Rockafellar and Uryasev, 2000).
    """

    count: float
    pieces: int = 1

    @property
    def most(self) -> float:
        """The weight of a full row, at which the set just fits into the unit ball."""
        return self.count**-0.5

    def support(self, u: Array) -> float:
        rows = np.sort(u.reshape(self.pieces, -1).max(axis=0))[::-1]
        return float(self.most * rows @ np.clip(self.count - np.arange(len(rows)), 0, 1))

    def project(self, y: Array) -> Array:
        return self._projected(y)[0].ravel()

    def jacobian(self, y: Array) -> Jacobian:
        """Weight moves among the rows that are not full, and among the pieces of one that is."""
        weights, is_full = self._projected(y)
        has_weight = weights > 0
        is_free = (has_weight & ~is_full).ravel()
        is_split = has_weight & is_full & (has_weight.sum(axis=0) > 1)
        piece, row = np.nonzero(is_split)
        _, number, sizes = np.unique(row, return_inverse=True, return_counts=True)
        places = number, piece * weights.shape[1] + row
        within = sparse.csr_array((sizes[number] ** -0.5, places), (len(sizes), len(y)))
        across = is_free[None] / np.sqrt(max(is_free.sum(), 1))
        return Jacobian(is_free | is_split.ravel(), ((within, -1), (across, -1)))

    def metric(self, usual: Array, size: Array, unit: float) -> Array:
        """A significant change in a row's loss takes its weight from none to full."""
        return np.full(len(usual), _STIFFNESS * self.most / size.mean())

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        import cvxpy as cp

        rows = cp.max(cp.reshape(u, (self.pieces, -1), order="C"), axis=0) if self.pieces > 1 else u
        level = cp.Variable()
        return self.most * (self.count * level + cp.sum(cp.pos(rows - level))), []

    def _projected(self, y: Array) -> tuple[Array, Array]:
        """Return the nearest multipliers, as pieces × rows, and which rows are full."""
        y = y.reshape(self.pieces, -1) / self.most
        tops = y.max(axis=0)
        enough = int(np.ceil(self.count))
        # Rows that lie far from the last of the largest are full or empty, however far that is.
        heights = np.clip(tops - np.partition(tops, -enough)[-enough], -1, 2)
        rows = np.flatnonzero(heights > -1)
        own = y.take(rows, axis=1) - tops[rows] + heights[rows]
        # Each row is lowered until it is no more than full, and all until they have their sum.
        totals = np.cumsum(-np.sort(-own, axis=0), axis=0)
        floors = ((totals - 1) / np.arange(1, self.pieces + 1)[:, None]).max(axis=0)
        is_used = own > floors
        knots = np.append(own[is_used], np.broadcast_to(floors, own.shape)[is_used])
        order = np.argsort(-knots)
        slopes = np.cumsum(np.where(order < len(knots) // 2, 1, -1))
        sums = np.append(0, np.cumsum(slopes[:-1] * -np.diff(knots[order])))
        level = np.interp(self.count, sums, knots[order])
        weights = np.zeros(y.shape)
        weights[:, rows] = self.most * np.maximum(own - np.maximum(floors, level), 0)
        is_full = np.zeros(len(tops), dtype=bool)
        is_full[rows] = floors >= level
        return weights, is_full


@dataclass(frozen=True)
class Bounded(MultiplierSet):
    """The constraint that the `inner` penalty of all entries but the last, plus that one, is ≤ 0.

    The last multiplier is the price of the bound, and the others lie in the inner set times it.
    That set must lie within the unit ball.
    """

    inner: MultiplierSet
    is_constraint = True

    def excess(self, u: Array) -> float:
        """Return by how much the bound is exceeded."""
        return self.inner.support(u[:-1]) + u[-1]

    def violation(self, u: Array, size: Numbers) -> float:
        return max(self.excess(u) / self.excess(size * np.ones(len(u))), 0.0)

    def project(self, y: Array) -> Array:
        price, nearest = self._price(y)
        return price * np.append(nearest, 1)

    def jacobian(self, y: Array) -> Jacobian:
        """That of the inner set, and one more direction, in which the price moves."""
        price, nearest = self._price(y)
        if not price:
            return Jacobian(np.zeros(len(y)))
        inner = self.inner.jacobian(y[:-1] / price)
        with_price = np.append(nearest - inner.times(nearest), 1)
        with_price /= np.linalg.norm(with_price)
        factors = tuple((_with_empty_column(R), sign) for R, sign in inner.factors)
        return Jacobian(np.append(inner.diagonal, 0), (*factors, (with_price[None], 1)))

    def metric(self, usual: Array, size: Array, unit: float) -> Array:
        """The inner set's, as if its penalty were weighted to be worth a unit."""
        price = unit / self.excess(size)
        inner = self.inner.metric(usual[:-1] / price**2, price * size[:-1], unit)
        return np.full(len(usual), price**2 * inner.mean())

    def shared(self, sizes: Array) -> Array:
        return np.full(len(sizes), sizes.max())

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        return 0.0, [self.inner.expression(u[:-1])[0] + u[-1] <= 0]

    def _price(self, y: Array) -> tuple[float, Array]:
        """Return the price and the point of the inner set whose multiple is nearest to `y`."""
        if not (excess := self.excess(y)) > 0:
            return 0.0, np.zeros(len(y) - 1)
        # The distance's slope starts at minus the excess, and rises by one to two for each unit of
        # price. So secant steps find its zero, and for a ball the first guess is right.
        price = excess / 2
        last = 0.0, -excess
        for _ in range(_SECANTS):
            nearest = self.inner.project(y[:-1] / price)
            slope = price - y[-1] - (y[:-1] - price * nearest) @ nearest
            rise = np.clip((slope - last[1]) / (price - last[0]), 1, 2)
            last = price, slope
            price = np.clip(price - slope / rise, excess / 2, excess)
            if abs(slope) <= _EXACT * (price + abs(y[-1])) or price == last[0]:
                break
        return float(last[0]), nearest


def _with_empty_column(R: Matrix) -> Matrix:
    if issparse(R):
        return sparse.csr_array((R.data, R.indices, R.indptr), (R.shape[0], R.shape[1] + 1))
    return np.pad(R, ((0, 0), (0, 1)))


@dataclass(frozen=True)
class Cones(MultiplierSet):
    """The constraint that ``−u`` lies in cones of one kind, `dimension` entries at a time.

    The kinds are "soc", "psd" (the lower triangle by columns, its off-diagonal times √2),
    "exp" and "power" (with `exponent`). The multipliers lie in the dual cones.
    """

    kind: str
    dimension: int
    exponent: float = 0.0

    is_constraint = True
    can_project = False

    def violation(self, u: Array, size: Numbers) -> float:
        return float((self._shortfall(self._points(-u)) / self._largest(size)).max())

    def admit(self, y: Array, size: Numbers) -> tuple[Array, float]:
        return y, float((self._dual_shortfall(y) * self._largest(size)).max())

    def is_outside(self, y: Array, room: Array) -> Array:
        return np.repeat(self._dual_shortfall(y) > _NEAR * self._largest(room), self.dimension)

    def shared(self, sizes: Array) -> Array:
        return np.repeat(self._largest(sizes), self.dimension)

    def expression(self, u: "cp.Expression") -> _InCvxpy:
        import cvxpy as cp

        slack = cp.Variable(u.size)
        return 0.0, [u + slack == 0, self._membership(slack)]

    def _points(self, values: Array) -> Array:
        return values.reshape(-1, self.dimension)

    def _largest(self, sizes: Numbers) -> Array:
        return self._points(np.asarray(sizes)).max(axis=1)

    def _membership(self, slack: "cp.Expression") -> "cp.Constraint":
        import cvxpy as cp

        points = cp.reshape(slack, (slack.size // self.dimension, self.dimension), order="C")
        match self.kind:
            case "soc" if self.dimension == 1:
                return slack >= 0
            case "soc":
                return cp.SOC(points[:, 0], points[:, 1:], axis=1)
            case "exp":
                return cp.ExpCone(points[:, 0], points[:, 1], points[:, 2])
            case "power":
                # CVXPY 1.7 takes a single power cone only as three scalars.
                rows = slice(None) if points.shape[0] > 1 else 0
                return cp.PowCone3D(*(points[rows, axis] for axis in range(3)), self.exponent)
        index, factor = _triangle_to_square(self.dimension)
        return cp.multiply(factor, cp.reshape(slack[index.ravel()], index.shape, order="C")) >> 0

    def _dual_shortfall(self, y: Array) -> Array:
        points = self._points(y)  # each dual cone is a linear image of its cone
        if self.kind == "exp":
            points = points[:, [1, 0, 2]] * [-1, -1, np.e]
        elif self.kind == "power":
            points = points / [self.exponent, 1 - self.exponent, 1]
        return self._shortfall(points)

    def _shortfall(self, points: Array) -> Array:
        """Return how far each point must move along a fixed inward direction to be inside."""
        match self.kind:
            case "soc":
                shortfall = np.linalg.norm(points[:, 1:], axis=1) - points[:, 0]
            case "psd":
                index, factor = _triangle_to_square(self.dimension)
                shortfall = -np.linalg.eigvalsh(points[:, index] * factor)[:, 0]
            case "exp":
                shortfall = _shift_needed(_in_exp_cone, points, np.array([-1.0, 1.0, 1.0]))
            case _:
                shortfall = _shift_needed(self._in_power_cone, points, np.array([1.0, 1.0, 0.0]))
        return np.maximum(shortfall, 0)

    def _in_power_cone(self, x: Array, y: Array, z: Array) -> Array:
        return (x >= 0) & (y >= 0) & (x**self.exponent * y ** (1 - self.exponent) >= np.abs(z))


def _triangle_to_square(length: int) -> tuple[Array, Array]:
    """Return the index into a packed triangle, and the factor, of each entry of its matrix."""
    side = int(np.sqrt(2 * length))
    index = np.zeros((side, side), dtype=int)
    index[np.triu_indices(side)] = np.arange(length)
    return np.maximum(index, index.T), np.where(np.eye(side), 1, np.sqrt(0.5))


def _in_exp_cone(x: Array, y: Array, z: Array) -> Array:
    return (y > 0) & (z > 0) & (x <= y * (np.log(z) - np.log(y)))


def _shift_needed(inside: Callable[..., Array], points: Array, inward: Array) -> Array:
    """Find by bisection the least multiple of `inward` that takes each point inside."""
    low = np.zeros(len(points))
    high = 4 * np.abs(points).max(axis=1)
    with np.errstate(all="ignore"):
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            found = inside(*(points + middle[:, None] * inward).T)
            low = np.where(found, low, middle)
            high = np.where(found, middle, high)
    return high
