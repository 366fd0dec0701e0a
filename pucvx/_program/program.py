"""The one description of a problem that the CVXPY model, the solvers and the certificate read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from .._task.arrays import Array, Matrix, RowVector
from .._task.losses.surrogate import Surrogate
from .design import Design, dot
from .risk import Risk
from .sets.base import MultiplierSet
from .sets.box import Inequality
from .sets.simplex import Simplex
from .term import Term


@dataclass(frozen=True, eq=False)
class Point:
    """Parameters, auxiliary variables, and multipliers by name.

    The names are the terms', "loss" for the rows' slopes, and those of `Program.joints`.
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
    """The penalty ``½·xᵀ·P·x + c·x + constant``; entries of x past θ are auxiliary variables."""

    P: Matrix
    c: Array
    constant: float

    def value(self, x: Array) -> float:
        """Return the penalty."""
        return float(x @ (self.P @ x) / 2 + self.c @ x + self.constant)


@dataclass(frozen=True, eq=False)
class Joint:
    """The support function of `set` at the values of the risks in `places`, which have `size`."""

    name: str
    set: MultiplierSet
    places: slice
    size: Any


_DEPEND_ON_LAM = {"ridge", "column_scale", "typical", "typical_curvature", "is_convex"}


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ``max(max_of) + (lam/2)·‖w‖² + terms + extension``, with each of `caps` ≤ 0.

    `unit` is a small but significant change in the objective. Relative residuals are
    measured against it where the objective itself is nearer zero.
    """

    design: Design
    loss: Surrogate
    max_of: tuple[Risk, ...]
    unit: float
    lam: float
    terms: tuple[Term, ...] = ()
    caps: tuple[Risk, ...] = ()
    extension: Extension | None = None

    @cached_property
    def risks(self) -> tuple[Risk, ...]:
        """Every risk: those under the maximum, then the caps."""
        return self.max_of + self.caps

    @cached_property
    def joints(self) -> tuple[Joint, ...]:
        """How the risks enter, unless one of them simply is the objective."""
        count, joints = len(self.max_of), []
        if count > 1:
            spread = np.ptp([risk.shares for risk in self.max_of], axis=0).sum()
            joints.append(Joint("max_of", Simplex(), slice(count), max(spread, self.unit)))
        if self.caps:
            sizes = np.array([cap.size + abs(cap.constant) or 1.0 for cap in self.caps])
            joints.append(Joint("caps", Inequality(), slice(count, None), sizes))
        return tuple(joints)

    @cached_property
    def dual_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each multiplier without which a point cannot be checked."""
        shapes: dict[str, tuple[int, ...]] = (
            {} if self.loss.is_smooth else {"loss": (self.design.n_rows,)}
        )
        shapes |= {joint.name: (len(self.risks[joint.places]),) for joint in self.joints}
        return shapes | {t.name: (len(t.operator),) for t in self.terms if not t.is_implied}

    @property
    def n_auxiliary(self) -> int:
        """The number of auxiliary variables."""
        return 0 if self.extension is None else len(self.extension.c) - self.design.size

    @property
    def bounds_scores(self) -> bool:
        """Whether some term needs the score of every row."""
        return any(term.on_scores for term in self.terms)

    def is_complete(self, point: Point) -> bool:
        """Tell whether a point has every multiplier and auxiliary value that a check needs."""
        has_duals = self.dual_shapes.keys() <= point.duals.keys()
        return has_duals and len(point.auxiliary) == self.n_auxiliary

    def steepness(self, gradient: Array) -> float:
        """Return the most that a significant change in one parameter gains, in units."""
        return np.abs(gradient / self.column_scale).max() / self.unit

    def at(self, lam: float) -> "Program":
        """Return the program with another `lam`, and all that is worked out and holds for it."""
        if lam == self.lam:
            return self
        other = object.__new__(Program)
        known = {name: value for name, value in vars(self).items() if name not in _DEPEND_ON_LAM}
        vars(other).update(known, lam=lam)
        return other

    def without_risk(self) -> "Program":
        """Return the program with only its penalties left in the objective."""
        return replace(self, max_of=(self.max_of[0].times(0.0),))

    def without_idle_samples(self) -> "Program":
        """Drop the rows of samples that enter through the linear term alone."""
        used = np.any([risk.shares != 0 for risk in self.risks], axis=0) | self.bounds_scores
        if used.all() or not used.any():
            return self
        max_of, caps = (
            tuple(replace(risk, shares=risk.shares[used]) for risk in risks)
            for risks in (self.max_of, self.caps)
        )
        return replace(self, design=self.design.only(used), max_of=max_of, caps=caps)

    @cached_property
    def row_weights(self) -> tuple[RowVector, ...]:
        """For each risk, the weight of each row's loss."""
        return tuple(self.design.row_weights(risk.shares) for risk in self.risks)

    @cached_property
    def ridge(self) -> Array:
        """The diagonal of the ridge penalty's Hessian."""
        return self.lam * self.design.penalised

    @cached_property
    def _mean_squares(self) -> Array:
        shares = np.abs([risk.shares for risk in self.risks]).max(axis=0)
        shares = shares if shares.any() else shares + 1
        return self.design.mean_squares(shares / shares.sum())

    @cached_property
    def column_scale(self) -> Array:
        """The size of each column, so that a significant change in θ is its inverse."""
        squares = self._mean_squares + self.ridge / self.unit
        return np.sqrt(np.where(squares > 0, squares, 1))

    @cached_property
    def typical(self) -> Array:
        """A significant change in each parameter and auxiliary variable."""
        return np.append(1 / self.column_scale, np.ones(self.n_auxiliary))

    @cached_property
    def typical_curvature(self) -> Array:
        """About the diagonal of the objective's Hessian."""
        return self.unit * self.column_scale**2

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether the one risk is a quadratic whose matrix is small enough to form."""
        return self.loss.is_quadratic and not self.joints and not self.design.wide

    @property
    def is_curved(self) -> bool:
        """Whether the loss is smooth, with a curvature that takes a pass over the rows."""
        return self.loss.is_smooth and not self.is_quadratic

    @cached_property
    def has_concave_term(self) -> bool:
        """Whether some sample's loss has a negative weight in some risk."""
        return any(risk.shares.min() < 0 for risk in self.risks)

    @cached_property
    def is_convex(self) -> bool:
        """Whether the program is convex: term by term, or as one quadratic on the whole."""
        if not self.has_concave_term:
            return True
        return self.loss.is_quadratic and not self.joints and self._least_curvature() > -1e-13

    @cached_property
    def quadratic(self) -> tuple[Array, Array, float]:
        """The one squared-loss risk as ``½·θᵀ·H·θ + q·θ + constant``."""
        (risk,) = self.risks
        hessian = self.design.second_moments(risk.shares / 2)
        linear = risk.linear - self.design.mean(risk.shares / 2)
        return hessian, linear, risk.constant + risk.shares.sum() / 4

    def weighted(self, duals: dict[str, Array]) -> tuple[Risk, RowVector]:
        """Return the risk and the row weights of the Lagrangian with these joints' multipliers."""
        if not self.joints:
            return self.risks[0], self.row_weights[0]
        return self.mixed(np.concatenate([duals.get("max_of", [1.0]), duals.get("caps", [])]))

    def mixed(self, weights: Array) -> tuple[Risk, RowVector]:
        """Return a linear combination of the risks, and its row weights."""
        shares, linear, constant, row_weights = (weights @ table for table in self._tables)
        return Risk(shares, linear, float(constant)), row_weights

    @cached_property
    def _tables(self) -> list[Array]:
        parts = ((r.shares, r.linear, r.constant) for r in self.risks)
        return [*map(np.array, zip(*parts, strict=True)), np.array(self.row_weights)]

    def risk_values(self, theta: Array, losses: RowVector) -> Array:
        """Return the value of each risk, given the loss of each row."""
        pairs = zip(self.risks, self.row_weights, strict=True)
        return np.array([dot(w, losses) + risk.linear @ theta + risk.constant for risk, w in pairs])

    def objective(self, point: Point, z: RowVector, risks: Array) -> float:
        """Return the objective, given the point's scores and the values of its risks."""
        x = point.x
        total = risks[: len(self.max_of)].max() + self.ridge @ point.theta**2 / 2
        total += sum(t.set.support(t.argument(x, z)) for t in self.terms if not t.set.is_constraint)
        return float(total + (0.0 if self.extension is None else self.extension.value(x)))

    def value(self, point: Point) -> float:
        """Return the objective."""
        z = self.design.scores(point.theta)
        return self.objective(point, z, self.risk_values(point.theta, self.loss.value(z)))

    def _least_curvature(self) -> float:
        """Return the smallest eigenvalue of a squared-loss Hessian, with columns scaled."""
        design, (weights,) = self.design, self.row_weights
        scale = self.column_scale * np.sqrt(self.risks[0].size)
        if not design.wide:
            hessian = self.quadratic[0] + np.diag(self.ridge)
            return float(np.linalg.eigvalsh(hessian / np.outer(scale, scale))[0])

        def product(vector: Array) -> Array:
            theta = vector / scale
            return (design.adjoint(weights * design.scores(theta)) / 2 + self.ridge * theta) / scale

        operator = LinearOperator((design.size,) * 2, product, dtype=float)
        return float(eigsh(operator, 1, which="SA", v0=np.ones(design.size), tol=1e-4)[0][0])
