"""The KKT check of a point, computed from the program's data and nothing else.

For slopes ``s`` of the rows' losses and multipliers ``y`` of the constraints, the Lagrangian
replaces each loss by its tangent of that slope. It is a lower bound on the objective, and
is linear in θ but for the ridge, so its minimum is known. The duality gap is

    (objective − Lagrangian at θ)  +  (Lagrangian at θ − its minimum),

the complementarity plus ``‖gradient‖² / (2·lam)``. The slopes may be changed at will to make
that bound tighter, and must be, to cancel the gradient where no ridge absorbs it.
"""

from functools import cached_property

import numpy as np

from .._task.arrays import Array, RowVector
from .._task.losses import is_smooth
from .design import dot
from .normal_equations import Solve, cholesky, normal_equations
from .program import Point, Program
from .report import KKTReport


def certify(program: Program, point: Point, tol: float) -> tuple[float, KKTReport]:
    """Return the objective at a point and its KKT report."""
    numbers = (point.theta, point.auxiliary, *point.duals.values())
    if not all(np.isfinite(values).all() for values in numbers):
        return np.nan, KKTReport(*[np.inf] * 5, tol)  # type: ignore[call-arg]
    with np.errstate(all="ignore"):  # a wild point overflows, and then fails the check
        check = _Check(program, point)
        residuals = (
            check.stationarity(),
            check.primal_violation,
            check.dual_violation / check.size,
            check.complementarity() / check.size,
            check.duality_gap(tol * check.size) / check.size,
        )
    a, b, c, d, e = (float(value) if value >= 0 else np.inf for value in residuals)
    return check.objective, KKTReport(a, b, c, d, e, tol)


def corrected_slopes(program: Program, point: Point) -> RowVector:
    """Return the rows' slopes, moved at least cost so that the Lagrangian's gradient vanishes."""
    with np.errstate(all="ignore"):
        return _Check(program, point).corrected_slopes(with_ridge=False)


class _Check:
    """The Lagrangian of a program at a point, collected term by term."""

    def __init__(self, program: Program, point: Point) -> None:
        self.program, self.point, self.theta = program, point, point.theta
        self.z = program.design.scores(self.theta)
        risks = list(program.risk_values(self.theta, program.loss.value(self.z)))
        self.objective = max(risks) + program.penalty(point)
        self.size = max(abs(self.objective), program.unit)
        self.primal_violation = self.dual_violation = self.auxiliary_residual = 0.0
        #: The objective minus the Lagrangian, and its gradient, without the losses and l1.
        self.slackness = 0.0
        self.other_gradient = np.zeros_like(self.theta)
        self.magnitude = np.zeros_like(self.theta)
        self.auxiliary_gap = 0.0
        self._add_risks(risks)
        self._add_gradient(program.ridge * self.theta)
        self._add_bounds()
        if program.block is not None:
            self._add_block()
        self.slopes = self._given_slopes()
        self.loss_gradient = program.design.adjoint(self.weights * self.slopes)

    def stationarity(self) -> float:
        """Return the largest relative entry of the Lagrangian's gradient."""
        program = self.program
        residual, _ = self._absorb_l1(self.loss_gradient)
        pull = program.unit + dot(abs(self.weights), abs(self.slopes))
        # Huge parameters that cancel leave rounding error in the scores, which no solver can undo.
        pull += 1e-7 * np.abs(self.risk.shares).sum() * (np.abs(self.theta) @ program.column_scale)
        scale = self.magnitude + program.l1 + pull * program.column_scale
        return float(np.max(np.abs(residual) / scale, initial=self.auxiliary_residual))

    def complementarity(self) -> float:
        """Return the objective minus the Lagrangian."""
        _, slackness = self._absorb_l1(self.loss_gradient)
        exact = "loss" not in self.point.duals and is_smooth(self.program.loss)
        return self.slackness + slackness + (0.0 if exact else self._tangent_gap(self.slopes))

    def duality_gap(self, enough: float) -> float:
        """Return a bound on the objective's excess, tightened only while above `enough`."""
        program = self.program
        if not program.is_convex:
            return np.inf
        constrained = program.l1 or program.nonnegative or program.bounds or program.block
        gap = np.inf
        # Otherwise the quick bound is no bound: the Lagrangian has no minimum, or is no minorant.
        if (program.lam > 0 or constrained) and not program.has_concave_term:
            gap = self._gap(*self._balance_intercept(self.slopes, self.loss_gradient))
        return gap if gap <= enough else min(gap, self._corrected_gap())

    def corrected_slopes(self, *, with_ridge: bool) -> RowVector:
        """Return the slopes after a Newton step against the gradient, or the ridge's part of it."""
        program = self.program
        residual, _ = self._absorb_l1(self.loss_gradient)
        step = self._newton_system(program.ridge * (1 if with_ridge else 1e-3))(residual)
        moved = self.slopes - self._freedom * program.design.scores(step)
        return np.clip(moved, *program.loss._slope_range(self.z))

    def _add_gradient(self, term: Array) -> None:
        self.other_gradient += term
        self.magnitude += np.abs(term)

    def _add_risks(self, values: list[float]) -> None:
        given = float(self.point.duals["clamp"]) if len(values) > 1 else 1.0
        mu = min(max(given, 0.0), 1.0)
        self.dual_violation += abs(given - mu) * self.size
        self.slackness += max(values) - mu * values[0] - (1 - mu) * values[-1]
        self.risk, self.weights = self.program.weighted(mu)
        self._add_gradient(self.risk.linear)

    def _add_bounds(self) -> None:
        program = self.program
        if program.nonnegative:
            scale = program.column_scale
            multipliers = self._add_inequality(
                self.theta * scale, self.point.duals["nonnegative"] / scale, 1.0
            )
            self._add_gradient(-multipliers * scale)
        for bound in program.bounds:
            multipliers = self._add_inequality(
                bound.sign * (self.z - bound.level), self.point.duals[bound.name], 1 + bound.level
            )
            self._add_gradient(-bound.sign * program.design.adjoint(multipliers))

    def _add_inequality(self, slack: Array, multipliers: Array, size: float) -> Array:
        """Account for ``slack ≥ 0``, and return the valid part of its multipliers."""
        valid = np.maximum(multipliers, 0)
        self.primal_violation = max(self.primal_violation, -slack.min() / size)
        self.dual_violation += (valid - multipliers).sum() * size
        self.slackness += valid @ np.abs(slack)
        return valid

    def _add_block(self) -> None:
        program, block, n = self.program, self.program.block, len(self.theta)
        assert block is not None
        auxiliary, y = self.point.auxiliary, self.point.duals["cones"]
        x = np.append(self.theta, auxiliary)
        typical = np.append(1 / program.column_scale, np.ones_like(auxiliary))
        for primal, dual in block.violations(x, y, typical):
            self.primal_violation = max(self.primal_violation, primal)
            self.dual_violation += dual
        self.slackness += abs(y @ (block.h - block.G @ x))
        gradient = block.P @ x + block.c + block.G.T @ y
        magnitude = np.abs(block.P @ x) + np.abs(block.c) + abs(block.G).T @ np.abs(y)
        self.other_gradient += gradient[:n]
        self.magnitude += magnitude[:n]
        relative = np.abs(gradient[n:]) / (magnitude[n:] + program.unit)
        self.auxiliary_residual = relative.max(initial=0)
        self.auxiliary_gap = np.abs(gradient[n:]) @ np.abs(auxiliary)

    def _given_slopes(self) -> RowVector:
        loss, given = self.program.loss, self.point.duals.get("loss")
        if given is None:
            return loss.derivative(self.z)
        slopes = np.clip(given, *loss._slope_range(self.z))
        self.dual_violation += dot(abs(self.weights), abs(given - slopes))
        return slopes

    def _tangent_gap(self, slopes: RowVector) -> float:
        return abs(dot(self.weights, self.program.loss._tangent_gap(self.z, slopes)))

    def _absorb_l1(self, loss_gradient: Array) -> tuple[Array, float]:
        """Return the gradient with the best subgradient of the l1 term, and that one's slack."""
        gradient, program = loss_gradient + self.other_gradient, self.program
        if not program.l1:
            return gradient, 0.0
        limit = program.l1 * program.penalised
        subgradient = np.clip(-gradient, -limit, limit)
        return gradient + subgradient, limit @ np.abs(self.theta) - subgradient @ self.theta

    def _balance_intercept(self, slopes: RowVector, gradient: Array) -> tuple[RowVector, Array]:
        """Move all slopes together until the intercept's gradient is zero."""
        design, shares = self.program.design, self.risk.shares
        excess = gradient[-1] + self.other_gradient[-1]
        if not design.has_intercept or excess == 0:
            return slopes, gradient
        end = self.program.loss._slope_range(self.z)[int(excess < 0)]
        if np.isinf(end):
            shift = excess / shares.sum()
            return slopes - shift, gradient - shift * design.mean(shares)
        at_end = end * design.mean(shares)
        part = np.clip(excess / (gradient[-1] - at_end[-1]), 0, 1)
        return slopes + part * (end - slopes), gradient + part * (at_end - gradient)

    def _gap(self, slopes: RowVector, loss_gradient: Array) -> float:
        program = self.program
        residual, slackness = self._absorb_l1(loss_gradient)
        ridged = program.ridge > 0
        drop = residual[ridged] ** 2 @ (0.5 / program.ridge[ridged])
        # Without a ridge, what is left of the gradient is charged over a move of θ's own size.
        drop += np.abs(residual) @ (~ridged * (np.abs(self.theta) + 1 / program.column_scale))
        gap = self.slackness + self.auxiliary_gap + slackness + self._tangent_gap(slopes) + drop
        return gap if gap >= 0 else np.inf

    def _corrected_gap(self) -> float:
        program, design = self.program, self.program.design
        if program.has_concave_term:
            # Tangents do not bound a concave term, but the whole is an exact convex quadratic.
            gradient = design.adjoint(self.weights * program.loss.derivative(self.z))
            residual, slackness = self._absorb_l1(gradient)
            drop = residual @ self._newton_system(program.ridge)(residual) / 2
            return self.slackness + self.auxiliary_gap + slackness + drop
        slopes = self.corrected_slopes(with_ridge=True)
        return self._gap(*self._balance_intercept(slopes, design.adjoint(self.weights * slopes)))

    def _newton_system(self, ridge: Array) -> Solve:
        program = self.program
        floor = program.unit * program.column_scale**2
        if program.is_quadratic:
            return cholesky(program.quadratic[0], ridge, floor)
        return normal_equations(program.design, self.weights * self._freedom, ridge, floor, 1e-8)

    @cached_property
    def _freedom(self) -> RowVector:
        """Return how cheaply each slope moves: the curvature, or its like at a kink."""
        loss, z, slopes = self.program.loss, self.z, self.slopes
        if is_smooth(loss):
            return loss.curvature(z)
        low, high = loss._slope_range(z)
        room = np.minimum(np.minimum(slopes - low, high - slopes), 1e-3)
        cost = sum(loss._tangent_gap(z, slopes + sign * room) for sign in (-1, 1))
        return (room**2 + 1e-24) / (cost + 1e-12)
