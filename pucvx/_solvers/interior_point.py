"""Mehrotra's interior-point method, for a quadratic plus kinks.

Each iteration costs one weighted Gram product and one factorisation, several times a Newton
step, but their number hardly grows as the ridge fades and the problem turns into an LP.

A kink at ``u = 0`` with slope ``y`` in ``[low, high]`` is optimal when ``u = above − below``,
``below·(y − low) = 0`` and ``above·(high − y) = 0``. Those unknowns are eliminated row by row.
"""

from collections.abc import Iterator

import numpy as np

from .._program.normal_equations import Solve, cholesky
from .._program.program import Point, Program
from .._task.arrays import Array
from .._task.losses import DoubleHinge
from .kinks import as_point, find_kinks
from .method import Candidate, unbounded


def suits_interior_point(program: Program) -> bool:
    """Tell whether a program is a quadratic plus kinks, with a Gram matrix that may be formed."""
    if isinstance(program.loss, DoubleHinge):
        return len(program.risks) == 1 and not program.design.wide
    return program.is_quadratic and bool(program.l1 or program.nonnegative or program.bounds)


def interior_point(program: Program, tol: float, max_iter: int) -> Iterator[Candidate]:
    """Yield each iterate that is complementary enough to have a chance."""
    path = _CentralPath(program)
    for iteration in range(1, max_iter + 1):
        path.step()
        if program.falls_forever(path.theta):
            raise unbounded(program)
        gap = path.gap() / max(program.unit, abs(float(path.linear @ path.theta)))
        stalled = not gap > 1e-16
        if gap < tol / 10 or stalled or iteration == max_iter:
            yield Candidate(path.point(), iteration, "stalled" if stalled else "reached max_iter")
        if stalled:
            return


class _CentralPath:
    """An iterate. Row 0 of `room` and `offset` is the low side of each kink, row 1 the high."""

    def __init__(self, program: Program) -> None:
        self.program, design = program, program.design
        self.theta = np.zeros(design.size)
        self.kinks = find_kinks(program, Point(self.theta))
        self.hessian, self.linear = np.diag(program.ridge), program.risks[0].linear
        if program.is_quadratic:
            self.hessian, self.linear = self.hessian + program.quadratic[0], program.quadratic[1]
        index, self.at, low, high, self.weight = np.concatenate(
            [
                np.reshape(np.broadcast_arrays(self._index(k.on_rows), *values), (5, -1))
                for k in self.kinks
                for values in [(k.at, k.low, k.high, k.weight)]
            ],
            axis=1,
        )
        self.live = (low < high) & (self.weight > 0)
        self.index, self.at = index[self.live].astype(int), self.at[self.live]
        ends = np.array([low, high])[:, self.live] * self.weight[self.live]
        self.has_side = np.isfinite(ends)
        boxed = self.has_side.all(axis=0)
        width = np.where(boxed, (ends[1] - ends[0]) / 2, self.weight[self.live])
        self.y = np.where(self.has_side[0], ends[0] + width, ends[1] - width)
        self.room = np.array([width, width])
        self.offset = self.has_side * (1 + np.abs(self.at))

    def gap(self) -> float:
        """Return the total complementarity."""
        return float(np.vdot(self.room, self.offset))

    def step(self) -> None:
        """Take one predictor-corrector step."""
        bend = 1 / (self.offset / self.room).sum(axis=0)
        solve = self._factor(bend)
        dual = self.hessian @ self.theta + self.linear + self._adjoint(self.y)
        primal = self._apply(self.theta) - self.at + self.offset[0] - self.offset[1]

        def direction(product: Array) -> tuple[Array, Array, Array, Array, float]:
            change = self.has_side * (product / self.room - self.offset)
            shift = primal + change[0] - change[1]
            d_theta = -solve(dual + self._adjoint(bend * shift))
            d_y = bend * (self._apply(d_theta) + shift)
            d_room = self.has_side * np.array([d_y, -d_y])
            d_offset = change - self.offset / self.room * d_room
            shrink = max(-(d_room / self.room).min(), -(d_offset / (self.offset + 1e-300)).min())
            return d_theta, d_y, d_room, d_offset, 0.995 / max(shrink, 0.995)

        _, _, d_room, d_offset, length = direction(np.zeros_like(self.room))
        reached = np.vdot(self.room + length * d_room, self.offset + length * d_offset)
        centre = (reached / self.gap()) ** 3 * self.gap() / self.has_side.sum()
        d_theta, d_y, d_room, d_offset, length = direction(centre - length * d_room * d_offset)
        self.theta = self.theta + length * d_theta
        self.y += length * d_y
        self.room += length * d_room
        self.offset += length * d_offset

    def point(self) -> Point:
        """Return the iterate as a point of the program."""
        slopes = np.zeros(len(self.live))
        slopes[self.live] = self.y / self.weight[self.live]
        parts = np.split(slopes, np.cumsum([kink.slopes.size for kink in self.kinks])[:-1])
        shaped = [k.clip(p.reshape(k.slopes.shape)) for k, p in zip(self.kinks, parts, strict=True)]
        return as_point(self.program, self.theta, self.kinks, shaped)

    def _index(self, on_rows: bool) -> Array:
        """Return the places of the scores, or of the scaled parameters, in their joint vector."""
        design = self.program.design
        return np.arange(design.n_rows) if on_rows else design.n_rows + np.arange(design.size)

    def _apply(self, theta: Array) -> Array:
        program = self.program
        return np.append(program.design.scores(theta), program.column_scale * theta)[self.index]

    def _collect(self, values: Array) -> list[Array]:
        design = self.program.design
        totals = np.bincount(self.index, values, design.n_rows + design.size)
        return np.split(totals, [design.n_rows])

    def _adjoint(self, values: Array) -> Array:
        rows, own = self._collect(values)
        return self.program.design.adjoint(rows) + self.program.column_scale * own

    def _factor(self, bend: Array) -> Solve:
        rows, own = self._collect(bend)
        squares = self.program.column_scale**2
        matrix = self.hessian + self.program.design.gram(rows)
        return cholesky(matrix, own * squares, self.program.unit * squares)
