"""The KKT check of a point, computed from the program's data and nothing else.

For slopes ``s`` of the rows' losses and multipliers ``y`` of the terms, the Lagrangian
replaces each loss and each term by its tangent of that slope. It is a lower bound on the
objective, and is linear in θ but for the ridge, so its minimum is known. The duality gap is

    (objective − Lagrangian at θ)  +  (Lagrangian at θ − its minimum),

the complementarity plus ``‖gradient‖² / (2·lam)``. The slopes may be changed at will to make
that bound tighter, and must be, to cancel the gradient where no ridge absorbs it.

Solvers and certificate read the same arrays, so a user's term that was misread would deceive
both. A point that passes is therefore shown to the program's witness, which reads them otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..data.arrays import Array, Numbers, RowVector, column_squares
from .design import Gradient, Hessian, dot
from .linear_systems import Solve, newton_system
from .program import Extension, Point, Program
from .sets import Equality, MultiplierSet
from .terms import NO_SCORES, Combinations, Term, with_auxiliary_sizes

#: The rounding error of a score, as a share of its terms, over the least tolerance in use.
_SCORE_NOISE = 1e-7
#: To correct the slopes as if there were no ridge, this share of it keeps the system solvable.
_FAINT_RIDGE = 1e-3
#: The relative residual of the linear solve that corrects the slopes.
_ACCURACY = 1e-8
#: The cost of moving a kink's slope is measured over a move of at most this size.
_PROBE = 1e-3
#: A move that costs less than this is free, up to rounding.
_NO_COST = 1e-12
#: An auxiliary variable counts for at most so many times the parameters that stand beside it.
_LARGEST_AUXILIARY = 100

#: Constraints that differ by less than this share are the same but for rounding.
_SINGULAR = 1e-12
#: A multiplier that leaves its cone is dropped, and the others are moved again, so many times.
_ROUNDS = 4

#: A wild point overflows, and then fails the check.
_quietly = np.errstate(all="ignore")


@dataclass(frozen=True)
class KKTReport:
    """Relative optimality residuals of a point, recomputed in NumPy from the data.

    Attributes
    ----------
    stationarity : float
        The largest entry of the Lagrangian's gradient, relative to the terms that form it.
    primal_feasibility : float
        The largest violation of a constraint, relative to that constraint's size.
    dual_feasibility : float
        How far the multipliers lie outside their ranges.
    complementarity : float
        The objective minus the Lagrangian: zero when only active terms have multipliers.
    duality_gap : float
        How far the objective lies above a dual bound; `inf` if none could be computed.
    tol : float
        The tolerance that `ok` refers to.
    """

    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementarity: float
    duality_gap: float
    tol: float

    @property
    def ok(self) -> bool:
        """Whether every residual is within `tol`."""
        return all(value <= self.tol for value in _residuals(self).values())

    def __str__(self) -> str:
        lines = [f"KKT check {'passed' if self.ok else 'FAILED'} at tol {self.tol:g}"]
        for name, value in _residuals(self).items():
            mark = "" if value <= self.tol else "  <- too large"
            lines.append(f"  {name.replace('_', ' '):<19}{value:.1e}{mark}")
        return "\n".join(lines)


@_quietly
def certify(program: Program, point: Point, tol: float) -> tuple[float, KKTReport]:
    """Return the objective at a point and its KKT report."""
    if not point.is_finite:
        return np.nan, KKTReport(np.inf, np.inf, np.inf, np.inf, np.inf, tol)
    return _Check(program, point).verdict(tol)


@_quietly
def certify_together(
    programs: Sequence[Program], points: Sequence[Point], tol: float
) -> list[tuple[float, KKTReport]]:
    """Return what `certify` does, for programs of one design, in two passes over its rows."""
    design = programs[0].design
    scores = design.scores(np.column_stack([point.theta for point in points])).T.copy()
    checks = [_Check(*parts) for parts in zip(programs, points, scores, strict=True)]
    gradients = design.adjoint(np.array([check.weights * check.slopes for check in checks]).T)
    for check, gradient in zip(checks, gradients.T, strict=True):
        check.loss_gradient = gradient
    return [check.verdict(tol) for check in checks]


def worst_residual(report: KKTReport) -> float:
    """Return the largest residual, by which two reports are compared."""
    return max(_residuals(report).values())


def _residuals(report: KKTReport) -> dict[str, float]:
    return {name: value for name, value in vars(report).items() if name != "tol"}


@_quietly
def corrected_slopes(program: Program, point: Point) -> RowVector:
    """Return the rows' slopes, moved at least cost so that the Lagrangian's gradient vanishes."""
    return _Check(program, point).corrected_slopes(program.ridge * _FAINT_RIDGE)


@_quietly
def implied_multipliers(program: Program, point: Point) -> dict[str, Array]:
    """Return the multipliers that the certificate finds by itself: those of the penalties."""
    if not any(term.is_implied for term in program.terms):
        return {}
    check = _Check(program, point)
    return check.absorb(check.loss_gradient)[2]


@_quietly
def stationarity_gradient(program: Program, point: Point) -> Array:
    """Return the Lagrangian's gradient, which is zero at an optimum."""
    check = _Check(program, point)
    return check.absorb(check.loss_gradient)[0]


class _Check:
    """The Lagrangian of a program at a point, collected term by term."""

    def __init__(self, program: Program, point: Point, z: RowVector | None = None) -> None:
        self.point = point
        self.theta = point.theta
        self.x = point.x
        self.z = program.design.scores(self.theta) if z is None else z
        risks = program.risk_values(self.theta, program.loss.value(self.z))
        self.objective = program.total(point, self.z, risks)
        self.program = program = program.in_unit_of(self.objective)
        self.size = max(program.magnitude(self.objective), program.unit)
        self.primal_violation = self.dual_violation = 0.0
        #: The objective minus the Lagrangian, and its gradient, without losses and penalties.
        self.slackness = 0.0
        self.gradient, self.magnitude = np.zeros((2, len(self.x)))
        mix = {o.name: self._admit(o.name, o.set, risks[o.places], o.size) for o in program.outer}
        self.shares, self.weights, linear = program.weighted(mix)
        self._add_gradient(linear)
        self._add_gradient(program.ridge * self.theta)
        self._add_terms()
        if (extension := program.extension) is not None:
            self._add_gradient((extension.root @ self.x - extension.target) @ extension.root)
            self._add_gradient(extension.c)
        self.slopes = self._given_slopes()

    @cached_property
    def loss_gradient(self) -> Array:
        """The losses' part of the gradient."""
        return self.program.design.adjoint(self.weights * self.slopes)

    def verdict(self, tol: float) -> tuple[float, KKTReport]:
        """Return the objective and the report."""
        residual, slackness, _ = self.absorb(self.loss_gradient)
        residuals = np.array(
            [
                self._stationarity(residual),
                self.primal_violation,
                self.dual_violation / self.size,
                self._complementarity(slackness) / self.size,
                self._balanced()._duality_gap(tol * self.size) / self.size,
            ]
        )
        if self.program.witness is not None and (residuals <= tol).all():
            difference, violation = self.program.witness(self.program, self.point)
            residuals = np.maximum(residuals, [0, violation, 0, 0, difference / self.size])
        a, b, c, d, e = np.where(residuals >= 0, residuals, np.inf).tolist()
        return self.objective, KKTReport(a, b, c, d, e, tol)

    def absorb(self, loss_gradient: Array) -> tuple[Array, float, dict[str, Array]]:
        """Return θ's gradient with the penalties' best multipliers, their slackness, and them."""
        gradient = Gradient(loss_gradient + self.gradient[: len(self.theta)])
        slackness = 0.0
        multipliers = {}
        for term in self.program.terms:
            if term.is_implied:
                y = term.set.project(-term.operator.apply(gradient.own, NO_SCORES))
                multipliers[term.name] = y
                term.pull(self.x, y, gradient)
                slackness += np.sum(term.set.slackness(term.argument(self.x, self.z), y))
        return gradient.own, slackness, multipliers

    def corrected_slopes(self, ridge: Array) -> RowVector:
        """Return the slopes after a Newton step against what the `ridge` leaves of the gradient."""
        residual = self.absorb(self.loss_gradient)[0]
        step = self._newton_system(ridge)(residual)
        moved = self.slopes - self._freedom * self.program.design.times(step)
        return np.clip(moved, *self.program.loss.slope_range(self.z))

    def _balanced(self) -> "_Check":
        """Return the Lagrangian whose multipliers leave no gradient on any auxiliary variable."""
        extension = self.program.extension
        if extension is None or not self.program.n_auxiliary:
            return self
        duals, shift = _balance(self.program, self.point, extension)
        other = _Check(self.program, replace(self.point, duals=self.point.duals | duals), self.z)
        other._add_gradient(shift @ extension.root)
        other.slackness += shift @ shift / 2
        return other

    def _admit(self, name: str, allowed: MultiplierSet, u: Array, size: Numbers) -> Array:
        """Account for a support function at `u`, and return the valid part of its multipliers."""
        y, violation = allowed.admit(self.point.duals[name], size)
        self.primal_violation = max(allowed.violation(u, size), self.primal_violation)
        self.dual_violation += violation
        self.slackness += np.sum(allowed.slackness(u, y))
        return y

    def _add_gradient(self, part: Array) -> None:
        self.gradient[: len(part)] += part
        self.magnitude[: len(part)] += np.abs(part)

    def _add_terms(self) -> None:
        program = self.program
        sizes = np.hypot(self.x, program.typical)
        # Huge auxiliary variables that cancel must not excuse a violation of the parameters' size.
        of_parameters = sizes[: len(self.theta)]
        matching = with_auxiliary_sizes(of_parameters, program.terms, program.n_auxiliary)
        in_linear_terms = np.minimum(sizes, _LARGEST_AUXILIARY * matching)
        for term in program.terms:
            if not term.is_implied:
                size = term.size(in_linear_terms if term.set.can_project else sizes)
                y = self._admit(term.name, term.set, term.argument(self.x, self.z), size)
                pull = Gradient(np.zeros_like(self.x))
                term.pull(self.x, y, pull)
                part = pull.own if pull.rows is None else program.design.adjoint(pull.rows)
                self._add_gradient(part)

    def _given_slopes(self) -> RowVector:
        loss = self.program.loss
        given = self.point.duals.get("loss")
        if given is None:
            return loss.derivative(self.z)
        slopes = np.clip(given, *loss.slope_range(self.z))
        self.dual_violation += dot(abs(self.weights), abs(given - slopes))
        return slopes

    def _stationarity(self, residual: Array) -> float:
        """Return the largest relative entry of the Lagrangian's gradient."""
        program = self.program
        n = len(self.theta)
        pull = program.unit + dot(abs(self.weights), abs(self.slopes))
        # Huge parameters that cancel leave rounding error in the scores, which no solver can undo.
        reach = np.abs(self.theta) @ program.column_scale
        pull += _SCORE_NOISE * np.abs(self.shares).sum() * reach
        floor = np.append(pull * program.column_scale, program.unit / program.typical[n:])
        gradient = np.append(residual, self.gradient[n:])
        return float((np.abs(gradient) / (self.magnitude + floor)).max(initial=0))

    def _complementarity(self, of_penalties: float) -> float:
        """Return the objective minus the Lagrangian."""
        exact = "loss" not in self.point.duals and self.program.loss.is_smooth
        return self.slackness + of_penalties + (0.0 if exact else self._tangent_gap(self.slopes))

    def _duality_gap(self, enough: float) -> float:
        """Return a bound on the objective's excess, tightened only while above `enough`."""
        program = self.program
        if not program.is_convex:
            return np.inf
        is_held = program.lam > 0 or program.terms or program.extension
        gap = np.inf
        # Otherwise the quick bound is no bound: the Lagrangian has no minimum, or is no minorant.
        if is_held and not program.has_concave_term:
            gap = self._gap(*self._balance_intercept(self.slopes, self.loss_gradient))
        return gap if gap <= enough else min(gap, self._corrected_gap())

    def _tangent_gap(self, slopes: RowVector) -> float:
        return abs(dot(self.weights, self.program.loss.tangent_gap(self.z, slopes)))

    def _balance_intercept(self, slopes: RowVector, gradient: Array) -> tuple[RowVector, Array]:
        """Move all slopes together until the intercept's gradient is zero."""
        design = self.program.design
        excess = gradient[-1] + self.gradient[design.size - 1]
        if not design.has_intercept or excess == 0 or not (mean := design.mean(self.shares))[-1]:
            return slopes, gradient
        end = self.program.loss.slope_range(self.z)[int(excess / mean[-1] < 0)]
        if np.isinf(end):
            shift = excess / mean[-1]
            return slopes - shift, gradient - shift * mean
        at_end = end * mean
        part = np.clip(excess / (gradient[-1] - at_end[-1]), 0, 1)
        return slopes + part * (end - slopes), gradient + part * (at_end - gradient)

    def _gap(self, slopes: RowVector, loss_gradient: Array) -> float:
        program = self.program
        residual, slackness, _ = self.absorb(loss_gradient)
        n = program.design.n_features if program.lam > 0 else 0
        drop = residual[:n] @ residual[:n] / (2 * program.lam) if n else 0.0
        # Without a ridge, what is left of the gradient is charged over a move of θ's own size.
        drop += np.abs(residual[n:]) @ (np.abs(self.theta[n:]) + 1 / program.column_scale[n:])
        gap = self._fixed_gap + slackness + self._tangent_gap(slopes) + drop
        return float(gap) if gap >= 0 else np.inf

    def _corrected_gap(self) -> float:
        program = self.program
        design = program.design
        if program.has_concave_term:
            # Tangents do not bound a concave term, but the whole is an exact convex quadratic.
            gradient = design.adjoint(self.weights * program.loss.derivative(self.z))
            residual, slackness, _ = self.absorb(gradient)
            drop = residual @ self._newton_system(program.ridge)(residual) / 2
            return self._fixed_gap + slackness + drop
        slopes = self.corrected_slopes(program.ridge)
        return self._gap(*self._balance_intercept(slopes, design.adjoint(self.weights * slopes)))

    @property
    def _fixed_gap(self) -> float:
        """The part of the gap that no choice of slopes changes."""
        auxiliary = self.point.auxiliary
        return self.slackness + np.abs(self.gradient[len(self.theta) :]) @ np.abs(auxiliary)

    def _newton_system(self, ridge: Array) -> Solve:
        rows = None if self.program.is_quadratic else self.weights * self._freedom
        return newton_system(self.program, Hessian(ridge, rows), _ACCURACY)

    @cached_property
    def _freedom(self) -> RowVector:
        """Return how cheaply each slope moves: the curvature, or its like at a kink."""
        loss = self.program.loss
        z = self.z
        if loss.is_smooth:
            return loss.derivatives(z)[1]
        low, high = loss.slope_range(z)
        room = np.minimum(np.minimum(self.slopes - low, high - self.slopes), _PROBE)
        cost = sum(loss.tangent_gap(z, self.slopes + sign * room) for sign in (-1, 1))
        return (room**2 + _NO_COST**2) / (cost + _NO_COST)


def _balance(program: Program, point: Point, penalty: Extension) -> tuple[dict[str, Array], Array]:
    """Return the nearest multipliers that cancel the gradient of the auxiliary variables.

    They are new duals of the terms, and a shift of the multipliers of the penalty's squares.

    Nothing need hold a user's own variables near the solver's point. So the least gradient on one
    makes the dual bound minus infinity, and under nearly dependent constraints it does hide a far
    better point. For a true optimum, the move that cancels it is of the size of the solver's error.
    For a false one it is large, and opens the duality gap.
    """
    terms = [term for term in program.terms if isinstance(term.operator, Combinations)]
    matrices = [term.operator.matrix for term in terms if isinstance(term.operator, Combinations)]
    rows = sparse.vstack([sparse.csr_array(each) for each in (*matrices, penalty.root)])
    rows = rows.tocsc()[:, len(point.theta) :]
    fixed = penalty.gradient(point.x)[len(point.theta) :]

    shift = np.zeros(len(penalty.target))
    parts = [*(point.duals[term.name] for term in terms), shift]
    ends = np.cumsum([len(part) for part in parts])[:-1]
    rooms = [_room(term, point.duals[term.name], program) for term in terms]
    y = np.concatenate(parts)
    room = np.concatenate([*rooms, shift + np.sqrt(program.unit)])
    for _ in range(_ROUNDS):
        y = y + room * _least_move(sparse.diags_array(room) @ rows, fixed + y @ rows)
        each = zip(terms, np.split(y, ends), np.split(room, ends), strict=False)
        is_lost = np.concatenate([*(t.set.is_outside(*own) for t, *own in each), shift > 0])
        if not is_lost.any():
            break
        y[is_lost] = room[is_lost] = 0
    *parts, shift = np.split(y, ends)
    return {term.name: part for term, part in zip(terms, parts, strict=True)}, shift


def _room(term: Term, y: Array, program: Program) -> Array:
    """Return how far each multiplier may move: by its own size, unless it is free."""
    own = term.set.shared(np.abs(y))
    is_free = isinstance(term.set, Equality)
    return own + program.unit / term.size(program.typical) if is_free else own


def _least_move(rows: sparse.csc_array, gradient: Array) -> Array:
    """Return the shortest m with ``m·rows + gradient = 0``.

    The normal equations would square the condition number, and so lose the very constraints that
    matter here. The augmented system does not.
    """
    lengths = np.sqrt(column_squares(rows))
    scale = 1 / np.where(lengths > 0, lengths, np.inf)
    rows = rows @ sparse.diags_array(scale)
    height, width = rows.shape
    above, below = (_SINGULAR * sparse.eye_array(count) for count in (height, width))
    system = sparse.block_array([[above, rows], [rows.T, -below]], format="csc")
    return splu(system).solve(np.append(np.zeros(height), -scale * gradient))[:height]
