"""The certificate's witness: CVXPY's own values of users' terms, at a solution and around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from .._program.conic import BlockTerms
from .._program.program import Point, Program, SecondReading
from .._solvers.external.conic_form import ConicForm
from .._task.arrays import Array
from .affine import RELATIONS
from .readings import Probe, Readings
from .valuation import Valuation
from .variables import Variables

#: The moves away from a solution, in typical sizes. Long ones show kinks, and short ones slopes.
_MOVES = (1.0, -1.0, 0.03, -0.03)
#: A tangent may overshoot by this share of the change, as its multipliers are not exact.
_OVERSHOOT = 1e-3


@dataclass(frozen=True, eq=False)
class ConicTerms:
    """The costs and constraints that CVXPY compiled to a `form`, which is a program's `block`.

    The form has a value only where its auxiliary variables are at their best, as at a solution.
    There its Lagrangian must equal that of the expressions. Elsewhere it must not exceed theirs,
    since the duality gap takes it for a lower bound.
    """

    costs: Sequence[cp.Expression]
    constraints: Sequence[cp.Constraint]
    form: ConicForm
    block: BlockTerms
    variables: Variables

    def values(self, x: Array) -> dict[int, Array]:
        """Return the value of every variable, the user's own too, by its id."""
        return self.form.read(self.variables.uncentred(x), np.zeros(len(self.block)))[0]

    def testimony(self, point: Point, typical: Array) -> SecondReading:
        """Return how far the expressions' values are from bearing out a solution."""
        x, y, n = point.x, self.block.gather(point.duals), len(point.theta)
        assert y is not None
        values, prices = self.form.read(self.variables.uncentred(x), y)
        move = np.hypot(x, typical) * np.random.default_rng(0).normal(size=len(x))
        here = Valuation(values)
        theirs, ours = self._their_parts(here, prices), self._our_lagrangian(x, y)
        differences = [abs(theirs.sum() - ours) if self._is_inside(here, surely=False) else 0.0]
        for length in _MOVES:
            moved = np.append(x[:n] + length * move[:n], x[n:])
            there = Valuation(values | self.variables.values(moved[:n]))
            if self._is_inside(there, surely=True):
                changes = self._their_parts(there, prices) - theirs
                excess = self._our_lagrangian(moved, y) - ours - changes.sum()
                excess = excess if len(x) > n else abs(excess)  # then nothing is left to minimise
                differences.append(excess - _OVERSHOOT * np.abs(changes).sum())
        around = [Valuation(self.values(x + sign * move)) for sign in (1, -1)]
        difference = np.max(differences, initial=0, where=np.isfinite(differences))
        return SecondReading(float(difference), self._violation(here, around))

    @cached_property
    def _relations(self) -> list[cp.Constraint]:
        """The constraints that compare real values. The others are cones of CVXPY's own."""
        return [c for c in self.constraints if _is_relation(c)]

    @cached_property
    def _domain(self) -> list[cp.Constraint]:
        expressions = [*self.costs, *(c.expr for c in self._relations)]
        return [limit for expression in expressions for limit in expression.domain]

    def _our_lagrangian(self, x: Array, y: Array) -> float:
        block, x = self.form.block, self.variables.uncentred(x)
        return block.penalty.value(x) + float(y @ (block.G @ x - block.h))

    def _their_parts(self, value: Valuation, prices: dict[int, Array]) -> Array:
        """Return each cost, and each constraint's excess times its price."""
        priced = [np.ravel(prices[c.id], "F") @ _excess(c, value) for c in self._relations]
        return np.array([*(value(cost)[0].real for cost in self.costs), *priced])

    def _is_inside(self, value: Valuation, *, surely: bool) -> bool:
        """Tell whether a point is in the terms' domains, outside which their values mislead."""
        if surely and not all(map(_is_relation, [*self._domain, *self.constraints])):
            return False
        return not any((_excess(c, value) > 0).any() for c in self._domain if _is_relation(c))

    def _violation(self, here: Valuation, around: Sequence[Valuation]) -> float:
        """Return the largest excess of a constraint, as a share of its change under a move."""
        worst = 0.0
        for constraint in self._relations:
            excess, is_equality = _excess(constraint, here), RELATIONS[type(constraint)][0]
            changes = np.fmax(*(np.abs(_excess(constraint, value) - excess) for value in around))
            size = np.fmax.reduce(changes) + max(np.abs(here(a)).max() for a in constraint.args)
            shares = (np.abs(excess) if is_equality else excess) / size
            worst = np.max(shares, initial=worst, where=np.isfinite(shares))
        return float(worst)


@dataclass(frozen=True, eq=False)
class Witness:
    """What a certificate asks, once it has found no fault with a point."""

    readings: Readings
    variables: Variables
    conic: ConicTerms | None

    def __call__(self, program: Program, point: Point) -> SecondReading:
        """Raise if one of our readings is wrong at a point; return what the other terms say."""
        others = {} if self.conic is None else self.conic.values(point.x)
        self.readings.check(Probe(point.theta, others, self.variables, program.loss))
        if self.conic is None:
            return SecondReading(0.0, 0.0)
        return self.conic.testimony(point, program.typical)


def _is_relation(constraint: cp.Constraint) -> bool:
    return type(constraint) in RELATIONS and constraint.expr.is_real()


def _excess(constraint: cp.Constraint, value: Valuation) -> Array:
    return RELATIONS[type(constraint)][1] * value(constraint.expr).real
