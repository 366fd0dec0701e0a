"""Newton directions for a smooth program, without a Gram product at every step.

A Gram product costs as much as one gradient for every dozen features. So it is taken over a
part of the rows, kept from step to step and from one `lam` to the next, and corrected by the
gradients seen since (L-BFGS). It is renewed, over more rows, only when progress is slow.
"""

import numpy as np

from .._program.design import Design
from .._program.normal_equations import Solve, cholesky
from .._program.program import Program
from .._task.arrays import Array
from .lagrangian import Local

_FEATURES_A_GRADIENT = 12
#: A solve that needs more renewals than this is a hard one, and gets exact Newton steps.
_RENEWALS = 3


def suits_quasi_newton(program: Program) -> bool:
    """Tell whether a smooth program's Gram products are dear enough to be worth saving."""
    design = program.design
    return design.in_memory and not (design.wide or program.is_quadratic) and design.size > 30


class QuasiNewton:
    """An approximate inverse Hessian that lasts through the solves of one path."""

    def __init__(self) -> None:
        self._gram: Array | None = None
        self._design: Design | None = None

    def begin(self, program: Program) -> None:
        """Start a solve. The last Gram product is kept if it was of the same rows."""
        design = program.design
        if self._design is None or self._design.samples != design.samples:
            n_rows = np.clip(48 * design.n_rows // design.size, 3 * design.size, 300 * design.size)
            self._gram, self._design, self._stride = None, design, max(design.n_rows // n_rows, 1)
        self._program, self._renewals = program, 0
        self._solve: Solve | None = None
        self._steps: list[tuple[Array, Array]] = []
        self._last: tuple[Array, Array, float] | None = None

    @property
    def is_exhausted(self) -> bool:
        """Whether this solve has proved too hard for approximate steps."""
        return self._renewals > _RENEWALS

    def direction(self, local: Local, gradient: Array) -> Array:
        """Return a descent direction at `local`."""
        slow = False
        if self._last is not None:
            theta, previous, size = self._last
            if (move := local.theta - theta) @ (change := gradient - previous) > 0:
                self._steps.append((move, change))
            stale = len(self._steps) * _FEATURES_A_GRADIENT >= len(gradient) / 4
            slow = stale and float(gradient @ self._apply(gradient)) > 0.01 * size
        if slow or self._gram is None:
            self._renew(local, finer=slow)
        step = self._apply(gradient)
        self._last = local.theta, gradient, float(gradient @ step)
        return -step

    def _renew(self, local: Local, *, finer: bool) -> None:
        if finer:
            self._renewals, self._stride = self._renewals + 1, max(self._stride // 2, 1)
        curvature = np.zeros_like(local.z)
        part = slice(None, None, self._stride)
        curvature[part] = self._stride * local.weights[part] * local.loss_curvature[part]
        self._gram, self._solve, self._steps = self._program.design.gram(curvature), None, []

    def _apply(self, gradient: Array) -> Array:
        """Multiply by the inverse Hessian, with the two-loop recursion."""
        if self._solve is None:
            program = self._program
            assert self._gram is not None
            floor = program.unit * program.column_scale**2
            self._solve = cholesky(self._gram, program.ridge + 1e-9 * floor, floor)
        vector, factors = gradient, []
        for move, change in reversed(self._steps):
            factors.append(move @ vector / (move @ change))
            vector = vector - factors[-1] * change
        vector = self._solve(vector)
        for (move, change), factor in zip(self._steps, reversed(factors), strict=True):
            vector += (factor - change @ vector / (move @ change)) * move
        return vector
