"""Newton directions for a smooth program, without a Gram product at every step.

A Gram product costs as much as one gradient for every dozen features. So it is taken over a
part of the rows, kept from step to step and from one `lam` to the next, and corrected by the
gradients seen since (L-BFGS; Liu and Nocedal, 1989). It is renewed, over more rows, only when
progress is slow. The terms' curvature is cheap and changes abruptly, so it is exact at every step.
"""

from typing import NamedTuple

import numpy as np

from ...data.arrays import Array
from ...program.design import Design, Hessian
from ...program.linear_systems import Solve, cholesky
from ...program.program import Program
from .lagrangian import Evaluation

#: A Gram product costs one gradient for every so many features.
_FEATURES_A_GRADIENT = 12
#: A solve that needs more renewals than this is a hard one, and gets exact Newton steps.
_RENEWALS = 3
#: With fewer parameters than this, exact Newton steps are as cheap.
_LEAST_SIZE = 30
#: The first Gram product costs about so many gradients.
_FIRST_COST = 4
#: The fewest and the most rows that it has for each parameter.
_LEAST_ROWS = 3
_MOST_ROWS = 300
#: A step was foreseen badly if the gradient's squared error is this share of its squared size.
_SURPRISE = 0.01
#: This share of the typical curvature is added, since some rows may miss a direction altogether.
_LIFT = 1e-9


def suits_quasi_newton(program: Program) -> bool:
    """Tell whether a program's risk is smooth, and its Gram products dear enough to save."""
    design = program.design
    is_smooth = program.is_curved and not (program.has_outer or program.bounds_scores)
    return is_smooth and design.in_memory and not design.wide and design.size > _LEAST_SIZE


class _Step(NamedTuple):
    """Where a step began, the gradient there without and with the terms, and its squared size."""

    theta: Array
    smooth: Array
    gradient: Array
    size: float


class QuasiNewton:
    """An approximate inverse Hessian that lasts through the solves of one path."""

    def __init__(self) -> None:
        self._gram: Array | None = None
        self._design: Design | None = None

    def begin(self, program: Program) -> None:
        """Start a solve. The last Gram product is kept if it was of the same rows."""
        design = program.design
        if self._design is None or self._design.samples != design.samples:
            n_rows = _FIRST_COST * _FEATURES_A_GRADIENT * design.n_rows // design.size
            n_rows = np.clip(n_rows, _LEAST_ROWS * design.size, _MOST_ROWS * design.size)
            self._gram = None
            self._design = design
            self._stride = max(design.n_rows // n_rows, 1)
        self._program = program
        self._renewals = 0
        self._solve: Solve | None = None
        self._of_terms: Hessian | None = None
        self._steps: list[tuple[Array, Array]] = []
        self._last: _Step | None = None

    @property
    def is_exhausted(self) -> bool:
        """Whether this solve has proved too hard for approximate steps."""
        return self._renewals > _RENEWALS

    def direction(self, here: Evaluation, gradient: Array, of_terms: Hessian | None) -> Array:
        """Return a descent direction at `here`."""
        smooth = gradient - here.of_terms
        slow = self._last is not None and self._learn(self._last, here.theta, smooth)
        if slow or self._gram is None:
            self._renew(here, finer=slow)
        if of_terms is not None:
            self._solve = None
            self._of_terms = of_terms
        step = self._apply(gradient)
        self._last = _Step(here.theta, smooth, gradient, float(gradient @ step))
        return -step

    def _learn(self, last: _Step, theta: Array, smooth: Array) -> bool:
        """Take in the last step; tell whether it was foreseen so badly that a renewal pays."""
        move = theta - last.theta
        change = smooth - last.smooth
        if not move @ change > 0:
            return False
        self._steps.append((move, change))
        if len(self._steps) * _FEATURES_A_GRADIENT < len(move) / 4:
            return False
        length = -(move @ last.gradient) / last.size
        surprise = change + length * last.gradient
        if self._of_terms is not None:
            surprise += self._of_terms.times(move)
        return bool(surprise @ self._apply(surprise) > _SURPRISE * length**2 * last.size)

    def _renew(self, here: Evaluation, *, finer: bool) -> None:
        if finer:
            self._renewals += 1
            self._stride = max(self._stride // 2, 1)
        weights = here.weights * here.loss_curvature
        self._gram = self._program.design.thinned_gram(weights, self._stride)
        self._solve = None
        self._steps = []

    def _apply(self, gradient: Array) -> Array:
        """Multiply by the inverse Hessian, with the two-loop recursion."""
        steps = self._steps
        of_terms = self._of_terms
        if of_terms is not None:
            steps = [(move, change + of_terms.times(move)) for move, change in steps]
        if self._solve is None:
            assert self._gram is not None
            floor = self._program.typical_curvature
            gram = self._gram
            diagonal = self._program.ridge + _LIFT * floor
            if of_terms is not None:
                gram = of_terms.added_to(gram, self._program.design)
                diagonal = diagonal + of_terms.diagonal
            self._solve = cholesky(gram, diagonal, floor)
        vector = gradient
        factors = []
        for move, change in reversed(steps):
            factors.append(move @ vector / (move @ change))
            vector = vector - factors[-1] * change
        vector = self._solve(vector)
        for (move, change), factor in zip(steps, reversed(factors), strict=True):
            vector += (factor - change @ vector / (move @ change)) * move
        return vector
