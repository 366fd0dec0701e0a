"""The certificate's witness: CVXPY's own values of users' terms, at a solution and around it.

The solvers and the certificate share the arrays that the terms were compiled to, so they would
agree on the optimum of a misread term. The values of the expressions owe nothing to those arrays.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ..data.arrays import TINY, Array
from ..data.errors import PucvxError
from ..program.conic import BlockTerms
from ..program.losses import Surrogate
from ..program.program import Point, Program, SecondReading
from ..program.risks import Risk, SumOfMaxima
from ..program.sample import Sample
from ..solvers.conic_form import ConicForm
from ..solvers.cvxpy_model import CVXPY_LOCK
from .affine import is_equality, is_relation, sign_of
from .native_form import Penalty, Pieces, Support
from .variables import Node, Valuation, Variables, shortened

#: Two values of a term agree within this share of its size. Single precision must pass.
_AGREEMENT = 1e-5
#: They also agree within this share of the largest number on the way to them.
_ROUNDING = 1e-12
#: The moves away from a solution, in typical sizes. Long ones show kinks, and short ones slopes.
_MOVES = (1.0, -1.0, 0.03, -0.03)
#: A tangent may overshoot by this share of the change, as its multipliers are not exact.
_OVERSHOOT = 1e-3
#: These stand for a quadrature of their cone, which is all that they mean, and have no value.
_APPROXIMATE = cp.constraints.RelEntrConeQuad, cp.constraints.OpRelEntrConeQuad


class Probe:
    """A point θ, with the values of any `others` variables, at which to compare two readings."""

    def __init__(
        self, theta: Array, others: Mapping[int, Array], variables: Variables, loss: Surrogate
    ) -> None:
        self.value = Valuation({**others, **variables.values(theta)})
        self.entries = variables.uncentred(theta)
        self._theta = theta
        self._design = variables.design
        self._loss = loss
        self._mean_losses: dict[tuple[Sample, float], float] = {}

    def total(self, risks: SumOfMaxima) -> float:
        """Return the value of a sum of risks."""
        maxima = (max(map(self._risk, pieces)) for pieces in risks.maxima)
        return self._risk(risks.plain) + sum(maxima)

    def _risk(self, risk: Risk) -> float:
        total = risk.constant + np.sum(risk.linear * self._theta)
        for sample, share, slope, tilt in risk.blocks:
            total += share * self._mean_loss(sample, tilt) if share else 0.0
            total += slope * (sample.mean[: self._design.size] @ self._theta + sample.mean_offset)
        return total

    def _mean_loss(self, sample: Sample, tilt: float) -> float:
        if (sample, tilt) not in self._mean_losses:
            loss = self._loss.tilted(tilt)
            coef, intercept = self._design.split(self._theta)
            self._mean_losses[sample, tilt] = sample.mean_loss(loss, coef, intercept)
        return self._mean_losses[sample, tilt]


class Reading(NamedTuple):
    """A user's `term`, and what we take the entries of its expression to be at a probe."""

    term: Node
    ours: Callable[[Probe], Array]

    @classmethod
    def as_risks(cls, term: Node, entries: Sequence[SumOfMaxima]) -> "Reading":
        """Return the reading of a term whose entries, times its sign, are sums of risks."""
        return cls(term, lambda probe: sign_of(term) * np.array([*map(probe.total, entries)]))

    @classmethod
    def as_rows(cls, term: Node, rows: Penalty | Pieces | Support) -> "Reading":
        """Return the reading of a term, times its sign, as what the rows of a matrix make."""
        return cls(term, lambda probe: sign_of(term) * rows.value(probe.entries))

    @classmethod
    def as_rewritten(cls, written: Node, rewritten: Node) -> "Reading":
        """Return the reading of a term as another that should equal it."""
        return cls(written, lambda probe: probe.value(_expression(rewritten)))


class Witness:
    """What a certificate asks, once it has found no fault with a point.

    The `readings` are checked at once at the `probes`, and later at each solution.
    """

    def __init__(
        self,
        readings: Sequence[Reading],
        probes: Sequence[Probe],
        variables: Variables,
        conic: "ConicTerms | None",
    ) -> None:
        self._readings = readings
        self._variables = variables
        self._conic = conic
        self._sizes = [
            np.fmax.reduce([np.abs(probe.value(_expression(term))) for probe in probes])
            for term, _ in readings
        ]
        for probe in probes:
            self._check(probe)

    def __call__(self, program: Program, point: Point) -> SecondReading:
        """Raise if one of our readings is wrong at a point; return what the other terms say."""
        conic = self._conic
        others = conic.values(point.x) if conic else {}
        self._check(Probe(point.theta, others, self._variables, program.level_loss))
        return conic.testimony(point, program.typical) if conic else SecondReading(0.0, 0.0)

    def _check(self, probe: Probe) -> None:
        """Raise if some reading differs from CVXPY's value."""
        for (term, read), size in zip(self._readings, self._sizes, strict=True):
            expression = _expression(term)
            ours = read(probe)
            theirs = probe.value(expression)
            with np.errstate(invalid="ignore"):  # outside its domain, a term has no value
                excess = np.abs(ours - theirs) - _AGREEMENT * np.fmax(size, np.abs(theirs))
            if (excess > 0).any() and (excess > _ROUNDING * probe.value.peak(expression)).any():
                worst = np.nanargmax(excess)
                raise PucvxError(
                    f"pucvx misreads the term {shortened(term)}: it takes it to be "
                    f"{ours[worst]:.6g} at a point where CVXPY {cp.__version__} gives "
                    f"{theirs[worst]:.6g}, so no answer could be trusted. Write the term with "
                    "other atoms, or solve to_cvxpy() without a certificate."
                )


def _expression(term: Node) -> cp.Expression:
    return term.expr if isinstance(term, cp.Constraint) else term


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
        x = point.x
        y = self.block.gather(point.duals)
        n = len(point.theta)
        assert y is not None
        values, prices = self.form.read(self.variables.uncentred(x), y)
        move = np.hypot(x, typical) * np.random.default_rng(0).normal(size=len(x))
        here = Valuation(values)
        theirs = self._their_parts(here, prices)
        ours = self._our_lagrangian(x, y)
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
        outside = (_distance(cone, here, around) for cone in self._cones)
        return SecondReading(float(difference), max([self._violation(here, around), *outside]))

    @cached_property
    def _relations(self) -> list[cp.Constraint]:
        return [c for c in self.constraints if is_relation(c)]

    @cached_property
    def _cones(self) -> list[cp.Constraint]:
        return [c for c in self.constraints if not is_relation(c)]

    @cached_property
    def _domain(self) -> list[cp.Constraint]:
        expressions = [*self.costs, *(c.expr for c in self._relations)]
        return [limit for expression in expressions for limit in expression.domain]

    def _our_lagrangian(self, x: Array, y: Array) -> float:
        block = self.form.block
        x = self.variables.uncentred(x)
        return block.penalty.value(x) + float(y @ (block.G @ x - block.h))

    def _their_parts(self, value: Valuation, prices: dict[int, Array]) -> Array:
        """Return each cost, and each constraint's excess times its price."""
        priced = [np.ravel(prices[c.id], "F") @ _excess(c, value) for c in self._relations]
        priced += [_priced(cone, prices.get(cone.id), value) for cone in self._cones]
        return np.array([*(value(cost)[0].real for cost in self.costs), *priced])

    def _is_inside(self, value: Valuation, *, surely: bool) -> bool:
        """Tell whether a point is in the terms' domains, outside which their values mislead."""
        if surely and not all(map(is_relation, self._domain)):
            return False
        return not any((_excess(c, value) > 0).any() for c in self._domain if is_relation(c))

    def _violation(self, here: Valuation, around: Sequence[Valuation]) -> float:
        """Return the largest excess of a constraint, as a share of its change under a move."""
        worst = 0.0
        for constraint in self._relations:
            excess = _excess(constraint, here)
            changes = np.fmax(*(np.abs(_excess(constraint, value) - excess) for value in around))
            size = np.fmax.reduce(changes) + max(np.abs(here(a)).max() for a in constraint.args)
            shares = (np.abs(excess) if is_equality(constraint) else excess) / size
            worst = np.max(shares, initial=worst, where=np.isfinite(shares))
        return float(worst)


def _excess(constraint: cp.Constraint, value: Valuation) -> Array:
    return sign_of(constraint) * value(constraint.expr).real


def _fixed(cone: cp.Constraint, value: Valuation) -> cp.Constraint:
    """Return a copy of a constraint, with the values of its arguments in their place."""
    return cone.copy([cp.Constant(value(a).reshape(a.shape, order="F")) for a in cone.args])


def _distance(cone: cp.Constraint, here: Valuation, around: Sequence[Valuation]) -> float:
    """Return how far CVXPY finds the arguments from their cone, as a share of their size."""
    if isinstance(cone, _APPROXIMATE):
        return 0.0
    size = max(np.abs(value(a)).max() for value in (here, *around) for a in cone.args)
    with CVXPY_LOCK:
        return float(np.max(_fixed(cone, here).residual) / (size + TINY))


def _priced(cone: cp.Constraint, price: Array | None, value: Valuation) -> float:
    """Return a cone's part of the Lagrangian; NaN if CVXPY gives it no multipliers."""
    if price is None or isinstance(cone, _APPROXIMATE):
        return np.nan
    if is_equality(cone):  # of complex values
        return float(np.vdot(np.ravel(price, "F"), value(cone.expr)).real)
    with CVXPY_LOCK:
        fixed = _fixed(cone, value)
    fixed.save_dual_value(price)
    pairs = zip(fixed.dual_variables, fixed.args, strict=True)
    return -sum(float(np.vdot(dual.value, argument.value).real) for dual, argument in pairs)
