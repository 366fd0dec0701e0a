"""The one description of a problem that the CVXPY model, the solvers and the certificate read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from .._task.arrays import Array, RowVector
from .._task.losses import DoubleHinge, Logistic, Loss, Squared
from .cones import ConeBlock
from .design import Design, dot


@dataclass(frozen=True, eq=False)
class Risk:
    """The function ``Σ_s shares[s]·E_s[ℓ(z)] + linear·θ + constant``, over the samples s."""

    shares: Array
    linear: Array
    constant: float = 0.0

    def mixed(self, other: "Risk", weight: float) -> "Risk":
        """Return ``weight·self + (1 − weight)·other``."""
        return Risk(
            weight * self.shares + (1 - weight) * other.shares,
            weight * self.linear + (1 - weight) * other.linear,
            weight * self.constant + (1 - weight) * other.constant,
        )


@dataclass(frozen=True)
class ScoreBound:
    """The constraint ``sign·(z − level) ≥ 0`` on the score of every row."""

    name: str
    sign: float
    level: float


@dataclass(frozen=True, eq=False)
class Point:
    """Parameters, their multipliers by name, and the cone block's auxiliary variables."""

    theta: Array
    duals: dict[str, Array] = field(default_factory=dict)
    auxiliary: Array = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ``max(risks) + (lam/2)·‖w‖² + l1·‖w‖₁``, with any bounds and cone block.

    `unit` is a small but significant change in the objective. Relative residuals are
    measured against it where the objective itself is nearer zero.
    """

    design: Design
    loss: Loss
    risks: tuple[Risk, ...]
    unit: float
    lam: float
    l1: float = 0.0
    nonnegative: bool = False
    bounds: tuple[ScoreBound, ...] = ()
    block: ConeBlock | None = None

    def without_idle_samples(self) -> "Program":
        """Drop the rows of samples that enter through the linear term alone."""
        used = np.any([risk.shares != 0 for risk in self.risks], axis=0) | bool(self.bounds)
        risks = tuple(replace(risk, shares=risk.shares[used]) for risk in self.risks)
        return replace(self, design=self.design.only(used), risks=risks)

    @cached_property
    def row_weights(self) -> tuple[RowVector, ...]:
        """For each risk, the weight of each row's loss."""
        return tuple(self.design.row_weights(risk.shares) for risk in self.risks)

    @cached_property
    def penalised(self) -> Array:
        """One for each coefficient, and zero for the intercept."""
        return (np.arange(self.design.size) < self.design.n_features).astype(float)

    @cached_property
    def ridge(self) -> Array:
        """The diagonal of the ridge penalty's Hessian."""
        return self.lam * self.penalised

    @cached_property
    def column_scale(self) -> Array:
        """The size of each column, so that a significant change in θ is its inverse."""
        return self.scale_at(np.array([self.lam]))[:, 0]

    def scale_at(self, lams: Array) -> Array:
        """Return `column_scale` for each of `lams`, as columns."""
        shares = np.abs([risk.shares for risk in self.risks]).max(axis=0)
        squares = self.design.mean_squares(shares / shares.sum())[:, None]
        squares = squares + np.outer(self.penalised, lams / self.unit)
        return np.sqrt(np.where(squares > 0, squares, 1))

    @property
    def is_quadratic(self) -> bool:
        """Whether the risk is a quadratic whose matrix is small enough to form."""
        return isinstance(self.loss, Squared) and len(self.risks) == 1 and not self.design.wide

    @property
    def has_concave_term(self) -> bool:
        """Whether some sample's loss has a negative weight."""
        return bool(self.risks[0].shares.min() < 0)

    @cached_property
    def is_convex(self) -> bool:
        """Whether the objective is convex: term by term, or as a quadratic on the whole."""
        if not self.has_concave_term:
            return True
        return isinstance(self.loss, Squared) and self._least_curvature() > -1e-13

    @cached_property
    def quadratic(self) -> tuple[Array, Array, float]:
        """A squared-loss risk as ``½·θᵀ·H·θ + q·θ + constant``."""
        risk = self.risks[0]
        hessian = self.design.second_moments(risk.shares / 2)
        linear = risk.linear - self.design.mean(risk.shares / 2)
        return hessian, linear, risk.constant + risk.shares.sum() / 4

    def weighted(self, mu: float) -> tuple[Risk, RowVector]:
        """Return the risk and row weights of the Lagrangian, with `mu` on the first risk."""
        if len(self.risks) == 1:
            return self.risks[0], self.row_weights[0]
        first, second = self.row_weights
        return self.risks[0].mixed(self.risks[1], mu), mu * first + (1 - mu) * second

    def risk_values(self, theta: Array, losses: RowVector) -> Iterator[float]:
        """Yield the value of each risk, given the loss of each row."""
        for risk, weights in zip(self.risks, self.row_weights, strict=True):
            yield dot(weights, losses) + float(risk.linear @ theta) + risk.constant

    def penalty(self, point: Point) -> float:
        """Return all of the objective but the risk."""
        coef, _ = self.design.split(point.theta)
        total = float(self.lam / 2 * (coef @ coef) + self.l1 * np.abs(coef).sum())
        if self.block is not None:
            total += self.block.penalty(np.append(point.theta, point.auxiliary))
        return total

    def value(self, point: Point) -> float:
        """Return the objective."""
        losses = self.loss.value(self.design.scores(point.theta))
        return max(self.risk_values(point.theta, losses)) + self.penalty(point)

    @property
    def may_be_unbounded(self) -> bool:
        """False where the ridge, or the clamp at zero, is known to bound the objective."""
        if self.block is not None and self.block.c.any():
            return True
        return self.lam == 0 and len(self.risks) == 1

    def falls_forever(self, direction: Array) -> bool:
        """Tell whether the objective is known to fall without bound along a feasible ray."""
        if self.lam > 0 or len(self.risks) > 1 or self.block is not None:
            return False
        if self.nonnegative:
            direction = np.maximum(direction, 0)
        z, (weights,) = self.design.scores(direction), self.row_weights
        length = float(np.linalg.norm(direction * self.column_scale))
        linear = self.risks[0].linear
        rate = linear @ direction + self.l1 * np.abs(direction) @ self.penalised
        if isinstance(self.loss, DoubleHinge | Logistic):  # both tend to max(−z, 0)
            rate += dot(weights, np.maximum(-z, 0))
            return bool(rate < -1e-11 * (np.abs(linear) @ np.abs(direction)))
        if not isinstance(self.loss, Squared):
            return False
        flat = dot(weights, z * z) <= 1e-15 * self.unit * length**2
        allowed = all((bound.sign * z).min() >= -1e-8 * length for bound in self.bounds)
        return bool(flat and allowed and rate - dot(weights, z) / 2 < -1e-9 * self.unit * length)

    def _least_curvature(self) -> float:
        """Return the smallest eigenvalue of a squared-loss Hessian, with columns scaled."""
        design, (weights,) = self.design, self.row_weights
        scale = self.column_scale * np.sqrt(np.abs(self.risks[0].shares).sum())
        if not design.wide:
            hessian = self.quadratic[0] + np.diag(self.ridge)
            return float(np.linalg.eigvalsh(hessian / np.outer(scale, scale))[0])

        def product(vector: Array) -> Array:
            theta = vector / scale
            return (design.adjoint(weights * design.scores(theta)) / 2 + self.ridge * theta) / scale

        operator = LinearOperator((design.size,) * 2, product, dtype=float)
        return float(eigsh(operator, 1, which="SA", v0=np.ones(design.size), tol=1e-4)[0][0])
