"""The one description of a problem that the CVXPY model, the solvers and the certificate read.

A `Program` is immutable. What it works out from its risks and terms is kept, and shared with the
copies that a path makes for other values of `lam`. A `Point` is a proposed answer to one.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from ..data.arrays import Array, Matrix, RowVector, column_squares, to_dense
from .design import Design, StackedLoss, dot
from .losses import LEVEL, Surrogate
from .risks import Combination, Risk, RiskTable, SumOfMaxima, columns_of
from .sample import Sample
from .sets import Inequality, MultiplierSet, Simplices
from .terms import Term, with_auxiliary_sizes

#: Rounding can put the least eigenvalue of a scaled semidefinite Hessian this far below zero.
_ROUNDING = 1e-13
#: What a program has worked out that no longer holds for another `lam` or `unit`.
_SCALED = ("ridge", "column_scale", "typical", "typical_curvature", "is_convex", "outer")

#: The unit of an objective is this share of what a typical move of the variables brings.
_SIGNIFICANT = 0.1
#: The unit follows the objective down to this share of the least that any part of it brings.
#: It needs some floor, because no point could be within a share of an optimum of zero.
_FLOOR = 1e-3
#: A nearly empty column makes its typical move huge, so no part counts for more medians than this.
_OUTLIER = 1e3


@dataclass(frozen=True, eq=False)
class Point:
    """Parameters, auxiliary variables, and multipliers by name.

    The names are the terms', "loss" for the rows' slopes, and those of `Program.outer`.
    """

    theta: Array
    duals: dict[str, Array] = field(default_factory=dict)
    auxiliary: Array = field(default_factory=lambda: np.empty(0))

    @property
    def x(self) -> Array:
        """The parameters followed by the auxiliary variables."""
        return np.append(self.theta, self.auxiliary) if self.auxiliary.size else self.theta

    @property
    def is_finite(self) -> bool:
        """Whether every variable and multiplier is finite."""
        return all(np.isfinite(values).all() for values in (self.x, *self.duals.values()))


@dataclass(frozen=True, eq=False)
class Extension:
    """The penalty ``½·‖root·x − target‖² + c·x + constant``.

    Entries of x past θ are auxiliary variables.
    """

    root: Matrix
    target: Array
    c: Array
    constant: float

    def value(self, x: Array) -> float:
        """Return the penalty."""
        residual = self.root @ x - self.target
        return float(residual @ residual / 2 + self.c @ x + self.constant)

    def gradient(self, x: Array) -> Array:
        """Return the penalty's gradient."""
        return (self.root @ x - self.target) @ self.root + self.c

    @cached_property
    def hessian(self) -> Array:
        """The penalty's Hessian, as a dense matrix."""
        return to_dense(self.root.T @ self.root)


class Outer(NamedTuple):
    """An outer function of the risks in `places`: the support function of `set` at their values.

    `size` is, for each of those risks, what a change in it is measured against.
    """

    name: str
    set: MultiplierSet
    places: slice
    size: Array


class SecondReading(NamedTuple):
    """By how much a second reading of a program differs in value, and finds it violated."""

    difference: float
    violation: float


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ``objective + (lam/2)·‖w‖² + terms + extension``, with each of `caps` ≤ 0.

    `base` is the design of the builder's samples, which says what the parameters are. The risks
    may be on any other rows too, and each of their blocks tilts the `level_loss` in its own way.

    `unit` is a small but significant change in the objective. Relative residuals are measured
    against it where the objective itself is nearer zero. With a `least_unit` it is only a guess,
    and follows the objective down to that. A `witness` reads users' terms a second way, and
    `foreign_term` quotes the first of them that has no native form.
    """

    base: Design
    level_loss: Surrogate
    objective: SumOfMaxima
    unit: float
    lam: float
    terms: tuple[Term, ...] = ()
    caps: tuple[Risk, ...] = ()
    extension: Extension | None = None
    least_unit: float | None = None
    witness: Callable[["Program", Point], SecondReading] | None = None
    foreign_term: str = ""

    @cached_property
    def risks(self) -> tuple[Risk, ...]:
        """Every risk: the objective's plain one, the pieces of its maxima, and the caps."""
        return self.objective.risks + self.caps

    @cached_property
    def columns(self) -> list[tuple[Sample, float]]:
        """The samples whose losses or scores count, with their tilts. The builder's come first."""
        tilts = columns_of(self.risks, self.level_loss)
        if self.bounds_scores or not tilts:
            return [(sample, LEVEL) for sample in self.base.samples]
        own = [sample for sample in self.base.samples if sample in tilts]
        samples = dict.fromkeys([*own, *tilts])
        return [(sample, tilt) for sample in samples for tilt in tilts[sample]]

    @cached_property
    def design(self) -> Design:
        """The rows of the `columns`."""
        samples = tuple(sample for sample, _ in self.columns)
        return self.base if samples == self.base.samples else replace(self.base, samples=samples)

    @cached_property
    def tilts(self) -> list[float]:
        """The tilt of each sample of the design."""
        return [tilt for _, tilt in self.columns]

    @cached_property
    def losses(self) -> list[Surrogate]:
        """The loss of each sample of the design."""
        return [self.level_loss.tilted(tilt) for tilt in self.tilts]

    @cached_property
    def loss(self) -> Surrogate:
        """The loss of all the design's scores."""
        is_alike = len(set(self.tilts)) == 1
        return self.losses[0] if is_alike else StackedLoss(self.losses, self.design)

    @cached_property
    def table(self) -> RiskTable:
        """The risks as arrays."""
        is_tilted_square = self.level_loss.is_quadratic and self.is_plain and not self.base.wide
        if self.is_quadratic or is_tilted_square:  # then the means cost no pass of their own
            self.design.second_moments([1.0] * len(self.design.samples))
        return RiskTable.of(self.design, self.tilts, self.risks)

    @cached_property
    def plain(self) -> Combination:
        """The objective's plain risk, which is all that there is unless `has_outer`."""
        return self.table.combined(np.eye(1, len(self.risks))[0])

    @property
    def has_outer(self) -> bool:
        """Whether some risks are under a maximum or a cap."""
        return len(self.risks) > 1

    @property
    def is_plain(self) -> bool:
        """Whether the program is one risk and the ridge, and nothing more."""
        return not (self.terms or self.extension or self.has_outer)

    @cached_property
    def simplices(self) -> Simplices:
        """The set of the multipliers of the objective's maxima."""
        return Simplices([len(pieces) for pieces in self.objective.maxima])

    @cached_property
    def outer(self) -> tuple[Outer, ...]:
        """The maxima as one outer function, and the caps as another."""
        table = self.table
        first_cap = len(self.objective.risks)
        found = []
        if self.objective.maxima:
            spreads = [np.ptp(table.shares[1:][run], axis=0).sum() for run in self.simplices.runs]
            sizes = np.maximum(spreads, self.unit)[self.simplices.owner]
            found.append(Outer("max_of", self.simplices, slice(1, first_cap), sizes))
        if self.caps:
            sizes = table.sizes + np.abs(table.constant)
            # A risk with no loss goes by how far it moves under a significant change of θ.
            moves = np.linalg.norm(table.linear / self.column_scale, axis=1)
            sizes = np.where(table.sizes > 0, sizes, sizes + moves)[first_cap:]
            found.append(Outer("caps", Inequality(), slice(first_cap, None), sizes + (sizes == 0)))
        return tuple(found)

    @cached_property
    def dual_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each multiplier without which a point cannot be checked."""
        lengths = {} if self.loss.is_smooth else {"loss": self.design.n_rows}
        lengths |= {outer.name: len(outer.size) for outer in self.outer}
        lengths |= {term.name: len(term.operator) for term in self.terms if not term.is_implied}
        return {name: (length,) for name, length in lengths.items()}

    @property
    def n_auxiliary(self) -> int:
        """The number of auxiliary variables."""
        return 0 if self.extension is None else len(self.extension.c) - self.base.size

    @property
    def bounds_scores(self) -> bool:
        """Whether some term needs the score of every row."""
        return any(term.on_scores for term in self.terms)

    @property
    def is_constrained(self) -> bool:
        """Whether it has caps or users' terms. The builders' own constraints can always be met."""
        return bool(self.caps) or any(term.is_users for term in self.terms)

    def is_complete(self, point: Point) -> bool:
        """Tell whether a point has every multiplier and auxiliary value that a check needs."""
        has_duals = self.dual_shapes.keys() <= point.duals.keys()
        return has_duals and len(point.auxiliary) == self.n_auxiliary

    def zero_duals(self) -> dict[str, Array]:
        """Return zeros for each multiplier that a check needs."""
        return {name: np.zeros(shape) for name, shape in self.dual_shapes.items()}

    def steepness(self, gradient: Array) -> float:
        """Return the most that a significant change in one parameter gains, in units."""
        return np.abs(gradient / self.column_scale).max() / self.unit

    def rescaled(self, **changes: float) -> "Program":
        """Return the program with another `lam` or unit, and all that is worked out and holds."""
        if changes.items() <= {"lam": self.lam, "unit": self.unit}.items():
            return self
        self.table  # noqa: B018 - worked out here, so that all copies share it
        other = copy.copy(self)
        vars(other).update(changes)
        for name in _SCALED:
            vars(other).pop(name, None)
        return other

    def in_unit_of(self, objective: float) -> "Program":
        """Return the program with a guessed unit lowered to suit a value of the objective."""
        if self.least_unit is None or not self.magnitude(objective) < self.unit:
            return self
        return self.rescaled(unit=max(self.magnitude(objective), self.least_unit))

    def magnitude(self, objective: float) -> float:
        """Return the size of a value of the objective. A constant in it never adds to that."""
        of_extension = self.extension.constant if self.extension else 0
        return min(abs(objective), abs(objective - (self.objective.plain.constant + of_extension)))

    @cached_property
    def ridge(self) -> Array:
        """The diagonal of the ridge penalty's Hessian."""
        return self.lam * self.base.penalised

    @property
    def sample_shares(self) -> Array:
        """How much each sample counts: its greatest share in any risk, or all alike if none has."""
        shares = np.abs(self.table.shares).max(axis=0)
        return shares if shares.any() else shares + 1

    @cached_property
    def mean_squares(self) -> Array:
        """The mean square of each column, on the rows that count."""
        shares = self.sample_shares
        return self.design.mean_squares(shares / shares.sum())

    @cached_property
    def column_scale(self) -> Array:
        """The size of each column, so that a significant change in θ is its inverse."""
        squares = self.mean_squares + self.ridge / self.unit
        if not squares.all():  # a column that is empty here may have a size on the other rows
            count = len(self.base.samples)
            squares = np.where(squares > 0, squares, self.base.mean_squares([1 / count] * count))
        return np.sqrt(np.where(squares > 0, squares, 1))

    @cached_property
    def typical(self) -> Array:
        """A significant change in each parameter and auxiliary variable."""
        return with_auxiliary_sizes(1 / self.column_scale, self.terms, self.n_auxiliary)

    @cached_property
    def typical_curvature(self) -> Array:
        """About the diagonal of the objective's Hessian."""
        return self.unit * self.column_scale**2

    @property
    def is_quadratic(self) -> bool:
        """Whether the one risk is a quadratic whose matrix is small enough to form."""
        return self.loss.is_quadratic and not self.has_outer and not self.base.wide

    @property
    def is_curved(self) -> bool:
        """Whether the loss is smooth, with a curvature that takes a pass over the rows."""
        return self.loss.is_smooth and not self.is_quadratic

    @cached_property
    def has_concave_term(self) -> bool:
        """Whether some sample's loss has a negative weight in some risk."""
        return bool(self.table.shares.min() < 0)

    @cached_property
    def is_convex(self) -> bool:
        """Whether the program is convex: term by term, or as one quadratic on the whole."""
        if not self.has_concave_term:
            return True
        is_one_quadratic = self.loss.is_quadratic and not self.has_outer
        return is_one_quadratic and self._least_curvature() > -_ROUNDING

    @cached_property
    def quadratic(self) -> tuple[Array, Array, float]:
        """The one squared-loss risk as ``½·θᵀ·H·θ + q·θ + constant``."""
        design = self.design
        shares = self.table.shares[0]
        linear = self.table.linear[0] - design.mean(shares / 2)
        constant = self.table.constant[0] + shares.sum() / 4
        if design.has_offsets:
            weighted = self.plain.weights * design.offsets
            linear = linear + design.adjoint(weighted) / 2
            constant += weighted @ (design.offsets - 2) / 4
        return design.second_moments(shares / 2), linear, float(constant)

    def weighted(self, duals: dict[str, Array]) -> Combination:
        """Return the Lagrangian's combination of the risks, given the outer multipliers."""
        if not self.has_outer:
            return self.plain
        return self.table.combined(np.concatenate([[1.0], *(duals[o.name] for o in self.outer)]))

    def risk_values(self, theta: Array, losses: RowVector) -> Array:
        """Return the value of each risk, given the loss of each row."""
        table = self.table
        totals = table.totals(losses) if self.has_outer else dot(self.plain.weights, losses)
        return totals + table.linear @ theta + table.constant

    def of_objective(self, values: Array) -> float:
        """Return what the objective makes of one value for each risk."""
        pieces = values[1 : len(self.objective.risks)]
        return values[0] + (self.simplices.support(pieces) if len(pieces) else 0.0)

    def total(self, point: Point, z: RowVector, risks: Array) -> float:
        """Return the whole objective, given the point's scores and the values of its risks."""
        x = point.x
        total = self.of_objective(risks) + self.ridge @ point.theta**2 / 2
        total += sum(t.set.support(t.argument(x, z)) for t in self.terms if not t.set.is_constraint)
        return float(total + (0.0 if self.extension is None else self.extension.value(x)))

    def value(self, point: Point) -> float:
        """Return the whole objective."""
        z = self.design.scores(point.theta)
        return self.total(point, z, self.risk_values(point.theta, self.loss.value(z)))

    def _least_curvature(self) -> float:
        """Return the smallest eigenvalue of a squared-loss Hessian, with columns scaled."""
        design = self.design
        weights = self.plain.weights
        scale = self.column_scale * np.sqrt(self.table.sizes[0])
        if not design.wide:
            hessian = self.quadratic[0] + np.diag(self.ridge)
            return float(np.linalg.eigvalsh(hessian / np.outer(scale, scale))[0])

        def product(vector: Array) -> Array:
            theta = vector / scale
            return (design.adjoint(weights * design.times(theta)) / 2 + self.ridge * theta) / scale

        operator = LinearOperator((design.size,) * 2, product, dtype=float)
        return float(eigsh(operator, 1, which="SA", v0=np.ones(design.size), tol=1e-4)[0][0])


def in_its_own_unit(program: Program) -> Program:
    """Return the program with the unit of an objective that a user wrote, and that unit's floor.

    It grows in proportion to the objective, and the units of the columns cancel in it. So neither a
    multiple of the objective nor a change of those units changes the certificate's verdict.
    """
    # Without the ridge, the size of a typical move does not depend on the unit.
    typical = program.rescaled(lam=0.0).typical
    parts = np.append(_of_losses(program), _of_variables(program, typical))
    if not parts.any():
        parts = program.ridge * typical[: program.base.size] ** 2 / 2
    parts = parts[parts > 0] if parts.any() else np.ones(1)
    total = np.minimum(parts, _OUTLIER * np.median(parts)).sum()
    # Under very unequal costs, the optimum is of the size of the cheaper error's weight. That is
    # the weight of one sample, or of the lighter side of a tilted loss.
    shares = np.abs(program.table.shares[: len(program.objective.risks)]).max(axis=0)
    # A column at a tilt of 0 or 1 is one side already.
    shares = shares * [2 * min(tilt, 1 - tilt) or 1.0 for tilt in program.tilts]
    least = shares.min(initial=parts.min(), where=shares > 0)
    return program.rescaled(unit=_SIGNIFICANT * total, least_unit=_FLOOR * least)


def _of_losses(program: Program) -> Array:
    """Return the weight on losses of the plain risk, and the greatest under each maximum."""
    sizes = program.table.sizes
    return np.array([sizes[0], *(sizes[1:][run].max() for run in program.simplices.runs)])


def _of_variables(program: Program, typical: Array) -> Array:
    """Return what a typical move of each variable adds to the objective, losses and ridge aside."""
    n = program.base.size
    extension = program.extension
    slopes, curvatures = np.zeros((2, len(typical)))
    slopes[:n] = sum(np.abs(risk.linear) for risk in program.objective.risks)
    if extension is not None:
        slopes += np.abs(extension.c)
        curvatures += column_squares(extension.root)
    changes = slopes * typical + curvatures * typical**2 / 2
    penalties = [
        t.set.support(np.asarray(t.operator.size(typical)))
        for t in program.terms
        if not t.on_scores
    ]
    return np.append(changes, penalties)
