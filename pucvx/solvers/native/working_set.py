"""The method of multipliers for a kinked loss under a ridge alone, on the rows near a kink.

It is the method of `newton` for the commonest program, which is

    minimise  Σ_i weight_i·ℓ(z_i) + linear·θ + (lam/2)·‖w‖²

for a piecewise linear ℓ. After a few steps nearly every row has found its side of the kinks. As in
the shrinking of SVM solvers, those rows are summed once, and steps run on a band of the others.
The band is drawn afresh when the scores drift out of it, or when it can be much narrower.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ...data.arrays import Array, scaled_rows
from ...program.linear_systems import rows_system
from ...program.losses import Kinks
from ...program.program import Point, Program
from ..interface import ITERATION_LIMIT, SAFETY, Candidate, Stop
from .steps import LAST_RHO, Job, damping, has_stalled, is_full_step, softened, step_length

#: The method copies the features, if they have at most so many entries (64 MB).
_MOST_ENTRIES = 2**23
#: A band with fewer entries than this costs no more than the calls that act on it.
_FEW_ENTRIES = 2**13
#: A Gram matrix of so many multiplications costs about as much as the rest of a step.
_CHEAP_SKETCH = 2**23
#: The band is so many times as wide as the last step was long.
_MARGIN = 3.0
#: The width of the first band, on a warm start.
_WARM_ROOM = 0.5
#: The first ρ of a cold start puts every row on a smoothed kink, so it begins by least squares.
_COLD = 0.25
#: The first ρ with the multipliers of a nearby problem.
_WARM = 10.0
#: The growth of ρ at each update of the multipliers.
_GROWTH = 1.8
#: A step shorter than this shows that the sketch was too small to hold the curvature.
_SHORT_STEP = 0.6
#: The multipliers are updated once a step gains less than so many times what their own would.
_EAGERNESS = 2.5
#: A band is narrowed only if that makes it so many times as narrow.
_NARROWING = 3
#: All rows count as a band of so many times their mean distance from the kinks.
_WHOLE_WIDTH = 1.5
#: An entry of the gradient that is below this share of a significant one is rounding error.
_ROUNDING = 1e-14
#: Fewer rows would not show how far a step moves the scores of the others.
_LEAST_ROWS = 30
#: Copying the rows of a narrower band pays only if it keeps at most this share of them.
_MOST_KEPT = 0.6


def suits_working_set(program: Program) -> bool:
    """Tell whether a program is a kinked loss and a ridge, on features that may be copied."""
    is_plain = program.loss.kinks is not None and program.is_plain
    return is_plain and program.lam > 0 and program.design.n_entries <= _MOST_ENTRIES


def working_set(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield a minimiser, and then a more accurate one."""
    run = _Run(job.program, job.origin)
    for target in job.tol / SAFETY, job.tol / SAFETY**3:
        converged = run.converge(target, max_iter)
        yield Candidate(run.point(), run.steps, Stop() if converged else ITERATION_LIMIT)
        if not converged:
            return


class _Run:
    """The state of the iteration."""

    def __init__(self, program: Program, start: Point) -> None:
        self.program = program
        self.theta = start.theta
        self.steps = 0
        #: How many of the active rows an early step looks at.
        self.n_sketched = max(2 * (size := program.design.size), _CHEAP_SKETCH // size**2)
        assert program.loss.kinks is not None
        self.kinks = kinks = program.loss.kinks
        self.is_cold = "loss" not in start.duals
        if self.is_cold:
            middle = (kinks.low + kinks.high) / 2 + np.zeros(program.design.n_rows)
            self.band = Band(program, kinks, self.theta, middle, _COLD)
        else:
            slopes = kinks.shared_out(start.duals["loss"])
            self.band = Band(program, kinks, self.theta, slopes, _WARM)
            self.band.narrow(_WARM_ROOM)

    def point(self) -> Point:
        """Return the parameters with the new multipliers."""
        return Point(self.theta, {"loss": self.band.everywhere(self.band.y).sum(axis=0)})

    def converge(self, target: float, max_iter: int) -> bool:
        """Iterate until the relative residuals are about `target`; False if that fails."""
        program = self.program
        decrease = np.inf
        length = 0.0
        while True:
            band = self.band
            of_ridge = program.ridge * self.theta
            gradient = of_ridge + band.pull(band.y)
            residual = program.steepness(gradient)
            active = band.trial == band.y
            size = max(program.unit, of_ridge @ self.theta)
            is_level = residual <= target and gradient @ gradient <= program.lam * target * size
            flat = is_level or has_stalled(decrease, target, size)
            # The inner problem needs no more accuracy than the multipliers' step has.
            if flat or (is_full_step(length) and decrease < _EAGERNESS * band.movement()):
                if band.slackness() > target * size:
                    self._advance()
                    # Rows that the update pushes off a kink mostly come back: the step holds them.
                    gradient = of_ridge + band.pull(np.where(active, band.trial, band.y))
                elif flat:
                    if not self._widen(np.inf):
                        return True
                    decrease = np.inf
                    length = 0.0
                    continue
            if self.steps >= max_iter:
                return False
            decrease, length = self._step(self._direction(gradient, active, residual))
            if length < _SHORT_STEP:
                self.n_sketched = min(4 * self.n_sketched, program.design.n_rows)

    def _advance(self) -> None:
        band = self.band
        self.is_cold = False
        band.centres = band.y
        band.rho = min(_GROWTH * band.rho, LAST_RHO)
        band.move_to(band.u)

    def _direction(self, gradient: Array, active: Array, residual: float) -> Array:
        program = self.program
        band = self.band
        counts = reduce(np.add, active.view(np.int8))
        kept = counts.nonzero()[0]
        # While the active rows are changing by the hundred, some of them tell as much as all.
        stride = max(len(kept) // self.n_sketched, 1) if band.rho < 1 else 1
        kept = kept[::stride]
        roots = np.sqrt(stride * band.rho * band.weights[kept] * counts[kept])
        diagonal = program.ridge + damping(program, residual, band.rho)
        # Where the risk is flat, so slight a damping would turn rounding error into a step.
        gradient = gradient * (np.abs(gradient) > _ROUNDING * program.unit * program.column_scale)
        return -rows_system(program, scaled_rows(band.rows, kept, roots), diagonal)(gradient)

    def _step(self, direction: Array) -> tuple[float, float]:
        """Move along a direction; return about twice the decrease, and the length."""
        self.steps += 1
        while True:
            band = self.band
            dz = band.rows @ direction
            slope, length = self._search(direction, dz)
            if not (reach := length * np.abs(dz).max(initial=0)) > band.room:
                break
            if self._widen(_MARGIN * reach):
                return np.inf, 0.0
        self.theta = self.theta + length * direction
        u = band.u + length * dz
        band.room -= reach
        if self.is_cold:
            band.rho = softened(band.rho, u)
        band.move_to(u)
        if band.rows.size > _FEW_ENTRIES:
            width = band.room if band.room < np.inf else _WHOLE_WIDTH * np.abs(u).mean()
            if _MARGIN * reach < width / _NARROWING:
                band.narrow(_MARGIN * reach)
        return (-slope * length, length) if length else (np.inf, 0.0)

    def _search(self, direction: Array, dz: Array) -> tuple[float, float]:
        """Return the slope along a direction that moves the scores by `dz`, and how far to go."""
        band = self.band
        of_ridge = self.program.ridge * direction
        weighted = band.weights * dz
        move = band.rho * dz
        start = float(of_ridge @ self.theta + band.linear @ direction)
        curvature = float(of_ridge @ direction)

        def slope_at(length: float) -> float:
            y = band.cut(band.trial + length * move) if length else band.y
            return start + length * curvature + sum((y @ weighted).tolist())

        slope = slope_at(0.0)
        return slope, step_length(slope_at, slope) if slope < 0 else 0.0

    def _widen(self, room: float) -> bool:
        """Draw the band from all rows again; tell whether one outside had reached a kink."""
        old = self.band
        if len(old.index) == self.program.design.n_rows:
            return False
        centres = old.everywhere(old.centres)
        self.band = Band(self.program, self.kinks, self.theta, centres, old.rho)
        strayed = self.band.y != self.band.centres
        strayed[:, old.index] = False
        if room < np.inf:
            self.band.narrow(room)
        return bool(strayed.any())


class Band:
    """Some rows, their weights, and the risk's `linear` term with that of all other rows added.

    Its arrays have a row for each kink: `u` is the distance from it, `centres` the multipliers,
    and `trial` and `y` their next value, before and after it is cut to the loss's slopes.
    """

    def __init__(
        self, program: Program, kinks: Kinks, theta: Array, centres: Array, rho: float
    ) -> None:
        self.low = kinks.low
        self.high = kinks.high
        self.index = np.arange(program.design.n_rows)
        self.all_centres = centres.copy()
        self.rows = program.design.stacked
        self.weights = program.plain.weights
        self.columns = self.rows.T
        self.linear = program.plain.linear
        self.centres = centres
        self.rho = rho
        #: How far the scores may move before a row outside can reach a kink.
        self.room = np.inf
        self.move_to(self.rows @ theta + program.design.offsets - np.array(kinks.at)[:, None])

    def move_to(self, u: Array) -> None:
        """Set the distances from the kinks."""
        self.u = u
        self.trial = self.centres + self.rho * u
        self.y = self.cut(self.trial)

    def cut(self, trial: Array) -> Array:
        """Return the nearest slopes that a kink has."""
        return trial.clip(self.low, self.high)

    def pull(self, y: Array) -> Array:
        """Return the risk's gradient at these multipliers."""
        return self.linear + self.columns @ (self.weights * reduce(np.add, y))

    def narrow(self, room: float) -> None:
        """Drop the rows that have settled farther than `room` from every kink, if they are many."""
        near = reduce(np.logical_or, (np.abs(self.u) < room) | (self.y != self.centres))
        if not _LEAST_ROWS <= len(kept := near.nonzero()[0]) <= _MOST_KEPT * len(near):
            return
        self.linear = self.pull(self.y * ~near)
        self.everywhere(self.centres)
        self.index = self.index[kept]
        self.rows = self.rows[kept]
        self.weights = self.weights[kept]
        self.columns = self.rows.T
        self.centres = self.centres.take(kept, axis=1)
        self.room = room
        if self.low.shape[1] > 1:
            self.low = self.low.take(kept, axis=1)
        self.move_to(self.u.take(kept, axis=1))

    def everywhere(self, y: Array) -> Array:
        """Write the band's multipliers among those of all rows, and return these."""
        self.all_centres[:, self.index] = y
        return self.all_centres

    def movement(self) -> float:
        """Return the squared length of the multipliers' next step, in the objective's units."""
        return sum((np.square(self.y - self.centres) @ self.weights).tolist()) / self.rho

    def slackness(self) -> float:
        """Return how far the next multipliers are from complementary."""
        best = np.where(self.u > 0, self.high, self.low)
        return sum((((best - self.y) * self.u) @ self.weights).tolist())
