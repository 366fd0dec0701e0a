"""Mehrotra's interior-point method, for kinks, linear constraints and several kinked risks.

It solves ``minimise f(θ) + Σ_k max_{low_k ≤ y ≤ high_k} y·u_k`` for a smooth f, where each u_k is
affine in θ. A kink of the loss has two finite sides, an inequality one, and an equality none.

With ``u = above − below`` for two non-negative primal slacks, a multiplier y is optimal when
``below·(y − low) = 0`` and ``above·(high − y) = 0``. The brackets are the dual slacks. The method
follows the central path, on which all those products are equal, by the predictor-corrector steps
of Mehrotra (1992). The slacks and the multipliers are eliminated row by row.

Each iteration costs one weighted Gram product and one factorisation, several times a Newton
step, but their number hardly grows as the ridge fades and the problem turns into an LP.
A smooth risk enters each iteration as its quadratic model, and the worst rows as `TiedRows`.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...data.arrays import TINY, Array
from ...program.design import Gradient, Hessian
from ...program.linear_systems import Solve, cholesky
from ...program.program import Point, Program
from ...program.sets import Box, Jacobian
from ...program.terms import NO_SCORES, Scores, Term
from ..interface import ITERATION_LIMIT, SAFETY, Candidate, RayFound, Stop
from ..solve import falls_forever
from .steps import Job
from .tied_rows import TiedRows, can_tie

#: An equality is a kink with no sides, and is held with this penalty parameter.
_EQUALITY_RHO = 1e9
#: The most parameters of wide data that are worth a factorisation.
_WIDEST = 3000
#: The most entries of the table of what each row adds to each risk (256 MB).
_MOST_ENTRIES = 2**23
#: A smooth risk's Hessian is taken over so many rows a parameter. Its error is then about a tenth,
#: which costs no iterations.
_ROWS_A_PARAMETER = 300
#: That Hessian is kept until the scores have moved so far on average.
_DRIFT = 0.1
#: A low cap takes scores far beyond their typical size, and a path that starts too near the kinks
#: reaches those only in short steps.
_ROOM_FOR_CAPS = 4
#: A step goes at most this share of the way to where a slack would be zero.
_TO_BOUNDARY = 0.995
#: A gap and a residual that are below these are rounding error.
_LEAST_GAP = 1e-16
_LEAST_RESIDUAL = 1e-13


def suits_interior_point(program: Program) -> bool:
    """Tell whether a program has kinks or inequalities, and a Gram matrix that may be formed."""
    boxes = [term.set for term in program.terms if isinstance(term.set, Box)]
    n_tied = sum(map(can_tie, program.terms))
    if len(boxes) + n_tied < len(program.terms) or not _can_factor(program):
        return False
    if not (program.is_quadratic or program.design.in_memory):
        return False
    if program.has_outer:
        is_few = min(program.table.shares[1:].shape) * program.design.n_rows <= _MOST_ENTRIES
        return program.loss.kinks is not None and is_few
    return program.loss.kinks is not None or any(np.isfinite(box.low).any() for box in boxes)


def _can_factor(program: Program) -> bool:
    """Wide data gets a Gram matrix only under users' constraints, which can stall Newton."""
    return not program.design.wide or (program.is_constrained and program.design.size <= _WIDEST)


def interior_point(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield each iterate that is complementary enough to have a chance."""
    program = job.program
    path = _CentralPath(program)
    if max_iter == 0:
        yield Candidate(path.point(), 0, ITERATION_LIMIT)
    for iteration in range(1, max_iter + 1):
        with np.errstate(all="ignore"):  # a path with no end overflows, and then has stalled
            path.step()
        if falls_forever(program, path.theta):
            raise RayFound
        gap = path.gap() / path.objective_size()
        stalled = not (gap > _LEAST_GAP or path.residual() > _LEAST_RESIDUAL)
        if max(gap, path.residual()) < job.tol / SAFETY or stalled or iteration == max_iter:
            yield Candidate(path.point(), iteration, Stop() if stalled else ITERATION_LIMIT)
        if stalled:
            return


class _System(NamedTuple):
    """Each primal slack's `ratio` to its dual one, each kink's `curvature`, and what they give.

    `ties` says how tied multipliers move instead. `solve` takes the system in θ alone, and
    `residual` is that of ``u = above − below``.
    """

    ratio: Array
    curvature: Array
    ties: list[tuple[slice, Jacobian]]
    solve: Solve
    residual: Array

    def follow(self, u: Array) -> Array:
        """Return the step of the multipliers that a step of the arguments calls for."""
        d_y = self.curvature * u
        for places, jacobian in self.ties:
            d_y[places] = jacobian.times(u[places])
        return d_y


class _Step(NamedTuple):
    """A change of each part of an iterate. The last three are those of a `_Coupling`."""

    theta: Array
    y: Array
    dual_slack: Array
    primal_slack: Array
    mix: Array
    slack: Array
    levels: Array


class _CentralPath:
    """An iterate. Row 0 of either slack is the low side of each kink, row 1 the high."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.theta = np.zeros(program.design.size)
        weights = program.weighted(_first_mix(program)).weights
        self.tied = {term.name: TiedRows(term) for term in program.terms if can_tie(term)}
        own = (self.tied[t.name].term if t.name in self.tied else t for t in program.terms)
        self.terms = [*_loss_terms(program, weights), *own]
        self.hessian = np.diag(program.ridge)
        self.linear = program.plain.linear
        if program.is_quadratic:
            self.hessian = self.hessian + program.quadratic[0]
            self.linear = program.quadratic[1]
        self.z_of_hessian: Array | None = None
        table = np.hstack([self._columns(term) for term in self.terms])
        self.live = table[0] < table[1]
        self._slices = _places(self.terms, np.ones_like(self.live))
        among_live = zip(self.terms, _places(self.terms, self.live), strict=True)
        self._tied_places = {term.name: own for term, own in among_live if term.name in self.tied}
        low, high, self.at, size, metric = table.compress(self.live, axis=1)
        self.has_side = np.isfinite([low, high])
        is_equality = ~self.has_side.any(axis=0)
        self.regularisation = is_equality / (_EQUALITY_RHO * metric)
        width = np.where(self.has_side.all(axis=0), (high - low) / 2, metric * size)
        self.y = np.select(list(self.has_side), [low + width, high - width], 0.0)
        self.dual_slack = np.array([width, width])
        room = _ROOM_FOR_CAPS if program.caps else 1
        self.primal_slack = self.has_side * (size + np.abs(self.at)) * room
        self.coupling: _Coupling | None = None
        if program.has_outer:
            product = self.gap() / self.has_side.sum() if self.has_side.any() else program.unit
            self.coupling = _Coupling(program, self.live, product)
        self.dual = self._gradient()

    def gap(self) -> float:
        """Return the total complementarity."""
        of_risks = self.coupling.mix @ self.coupling.slack if self.coupling else 0.0
        return float(np.vdot(self.dual_slack, self.primal_slack) + of_risks)

    def objective_size(self) -> float:
        """Return about the size of the objective."""
        return max(self.program.unit, abs(float(self.linear @ self.theta)))

    def residual(self) -> float:
        """Return how far a curved risk is from stationary; for others, that falls with the gap."""
        return self.program.steepness(self.dual) if self.program.is_curved else 0.0

    def step(self) -> None:
        """Take one predictor-corrector step."""
        system = self._system()
        mix, slack = self._of_risks
        # The predictor aims at no complementarity at all, and shows how much of that can be had.
        d, length = self._direction(system, np.zeros_like(self.dual_slack), 0 * mix)
        reached = np.vdot(
            self.dual_slack + length * d.dual_slack, self.primal_slack + length * d.primal_slack
        )
        reached += (mix + length * d.mix) @ (slack + length * d.slack)
        centring = (reached / self.gap()) ** 3
        target = centring * self.gap() / (self.has_side.sum() + len(mix))
        # The corrector aims at that, less the second-order terms that the predictor has left out.
        of_kinks = target - length * d.dual_slack * d.primal_slack
        self._move(*self._direction(system, of_kinks, target - length * d.mix * d.slack))

    @property
    def _of_risks(self) -> tuple[Array, Array]:
        """The multipliers and the slacks of any maxima and caps."""
        if self.coupling is None:
            return np.empty(0), np.empty(0)
        return self.coupling.mix, self.coupling.slack

    def _system(self) -> _System:
        """Factor the Newton system, which the predictor and the corrector share."""
        ratio = self.primal_slack / self.dual_slack
        curvature = 1 / (ratio.sum(axis=0) + self.regularisation)
        below, above = self.primal_slack
        residual = self._apply(self.theta) - self.at + below - above
        jacobians = {}
        for name, own in self._tied_places.items():
            jacobians[name] = self.tied[name].jacobian(self.y[own], curvature[own])
            # The levels account for most of it, and left in, they would drown the rest in rounding.
            residual[own] = jacobians[name].times(residual[own]) / curvature[own]
        solve = self._factor(curvature, jacobians)
        if self.coupling:
            self.coupling.border(ratio, curvature, solve)
        ties = [(self._tied_places[name], jacobian) for name, jacobian in jacobians.items()]
        return _System(ratio, curvature, ties, solve, residual)

    def _direction(self, system: _System, of_kinks: Array, of_risks: Array) -> tuple[_Step, float]:
        """Return the Newton step toward these products of slacks, and how far it may be taken."""
        ratio, _, _, solve, residual = system
        mix, slack = self._of_risks
        change = self.has_side * (of_kinks / self.dual_slack - self.primal_slack)
        shift = residual + change[0] - change[1]
        d_theta = -solve(self.dual + self._adjoint(system.follow(shift)))
        moved = self._apply(d_theta) + shift
        d_y = system.follow(moved)
        d_risks = (mix, slack, mix)
        widening: Array | float = 0.0
        if self.coupling:
            reached = self.theta + d_theta, self.primal_slack + change
            d_risks = self.coupling.direction(*reached, moved, of_risks)
            on_theta, on_y, widening = self.coupling.effects(d_risks[0])
            d_theta = d_theta + on_theta
            d_y = d_y + system.follow(self._apply(on_theta)) + on_y
        d_dual = self.has_side * np.array([d_y, -d_y]) + widening
        d = _Step(d_theta, d_y, d_dual, change - ratio * d_dual, *d_risks)
        shares = (
            d.dual_slack / self.dual_slack,
            d.primal_slack / (self.primal_slack + TINY),
            d.mix / mix,
            d.slack / slack,
        )
        return d, _TO_BOUNDARY / max(_TO_BOUNDARY, *(-each.min(initial=0) for each in shares))

    def _move(self, d: _Step, length: float) -> None:
        self.theta = self.theta + length * d.theta
        self.y += length * d.y
        self.dual_slack += length * d.dual_slack
        self.primal_slack += length * d.primal_slack
        if self.coupling:
            self.coupling.move(d, length)
        self.dual = self._gradient()

    def point(self) -> Point:
        """Return the iterate as a point of the program."""
        program = self.program
        duals = {}
        if self.coupling:
            duals = {o.name: np.append(1, self.coupling.mix)[o.places] for o in program.outer}
        weights = program.weighted(duals).weights
        pulls = []
        for term, y in self._by_term(self.y):
            if term.name == "loss":
                pulls.append(y)
            elif term.name in self.tied:
                duals[term.name] = self.tied[term.name].multipliers(y)
            else:
                duals[term.name] = term.set.project(y)
        if (kinks := program.loss.kinks) is not None:
            slopes = np.array(pulls) / np.where(weights > 0, weights, 1)
            duals["loss"] = slopes.clip(kinks.low, kinks.high).sum(axis=0)
        return Point(self.theta, duals)

    def _gradient(self) -> Array:
        """Return the Lagrangian's gradient, and renew a curved risk's Hessian if it is stale."""
        program = self.program
        design = program.design
        if self.coupling:
            self.linear = self.coupling.linear
        own = self.linear + self._adjoint(self.y)
        own += program.extension.gradient(self.theta) if program.extension else 0
        if not program.is_curved:
            return self.hessian @ self.theta + own
        z = design.scores(self.theta)
        weights = program.plain.weights
        slopes, curvature = program.loss.derivatives(z)
        if self.z_of_hessian is None or np.abs(z - self.z_of_hessian).mean() > _DRIFT:
            stride = max(design.n_rows // (_ROWS_A_PARAMETER * design.size), 1)
            self.hessian = design.thinned_gram(weights * curvature, stride) + np.diag(program.ridge)
            self.z_of_hessian = z
        return design.adjoint(weights * slopes) + program.ridge * self.theta + own

    def _columns(self, term: Term) -> Array:
        """Return a column for each entry: the ends of its box, its kink, its size and metric."""
        assert isinstance(term.set, Box)
        typical = self.program.typical
        if term.name in self.tied:
            size, metric = self.tied[term.name].scales(typical, self.program.unit)
        else:
            size = term.operator.size(typical) * np.ones(len(term.operator))
            metric = np.asarray(term.metric(typical, self.program.unit))
        return np.array(np.broadcast_arrays(term.set.low, term.set.high, term.offset, size, metric))

    def _by_term(self, values: Array) -> Iterator[tuple[Term, Array]]:
        everywhere = np.zeros(len(self.live))
        everywhere[self.live] = values
        return zip(self.terms, (everywhere[own] for own in self._slices), strict=True)

    def _apply(self, theta: Array) -> Array:
        z = self.program.design.times(theta) if any(t.on_scores for t in self.terms) else NO_SCORES
        return np.concatenate([term.operator.apply(theta, z) for term in self.terms])[self.live]

    def _adjoint(self, values: Array) -> Array:
        total = Gradient(np.zeros_like(self.theta))
        for term, y in self._by_term(values):
            term.pull(self.theta, y, total)
        return total.own + (0 if total.rows is None else self.program.design.adjoint(total.rows))

    def _factor(self, curvature: Array, tied: dict[str, Jacobian]) -> Solve:
        program = self.program
        total = Hessian(np.zeros_like(self.theta))
        for term, weights in self._by_term(curvature):
            term.add_curvature(self.theta, weights, tied.get(term.name, Jacobian(weights)), total)
        matrix = total.added_to(self.hessian, program.design)
        matrix = matrix + program.extension.hessian if program.extension else matrix
        return cholesky(matrix, total.diagonal, program.typical_curvature)


class _Coupling:
    """The part of an iterate that belongs to the maxima of risks, and to the caps on risks.

    Each such risk is a linear constraint ``value − level + slack = 0`` on θ and on the kinks'
    primal slacks. Each maximum has a level of its own, which the objective adds up, and that of a
    cap is zero. Their multipliers, the `mix`, set the rows' weights and so the width of every
    kink's box. They are few, so they border the Newton system with a few more solves by the same
    factorisation.
    """

    def __init__(self, program: Program, live: Array, product: float) -> None:
        kinks = program.loss.kinks
        assert kinks is not None
        self._design = design = program.design
        self._table = table = program.table
        self._live = live
        #: The kinks of the loss are the first so many of the path's.
        self._n_kinks = len(kinks.at) * design.n_rows
        # Each risk is a combination, by `_shares`, of a few weighted sums of losses. The sums are
        # those of the samples or of the risks themselves, whichever are fewer.
        shares = table.shares[1:]
        identity = np.eye(min(shares.shape))
        is_by_risk = len(shares) == len(identity)
        self._shares = identity if is_by_risk else shares
        sums = np.array([design.row_weights(each) for each in (shares if is_by_risk else identity)])
        sides = np.zeros((2, len(sums), len(live)))
        for side, slopes in zip(sides, (-kinks.low, kinks.high + 0 * kinks.low), strict=True):
            side[:, : self._n_kinks] = np.hstack([sums * slope for slope in slopes])
        #: What each primal slack adds to each of those sums.
        self._sides = sides.compress(live, axis=2)  # unlike a mask, this keeps rows contiguous
        self.mix = np.concatenate([*_first_mix(program).values()])
        owner = program.simplices.owner
        #: For each risk, a one under the maximum that it belongs to.
        self._under = np.zeros((len(self.mix), len(program.objective.maxima)))
        self._under[np.arange(len(owner)), owner] = 1
        self.slack = product / self.mix
        self._levels = np.zeros(self._under.shape[1])

    @property
    def linear(self) -> Array:
        """The linear term of the Lagrangian."""
        return self._table.linear[0] + self.mix @ self._table.linear[1:]

    def border(self, ratio: Array, curvature: Array, solve: Solve) -> None:
        """Eliminate the slacks and θ, given each primal slack's `ratio` to its dual one."""
        self._tilt = curvature * (ratio[0] * self._sides[0] - ratio[1] * self._sides[1])
        everywhere = np.zeros((len(self._tilt), len(self._live)))
        everywhere[:, self._live] = self._tilt
        by_kink = everywhere[:, : self._n_kinks].reshape(len(everywhere), -1, self._design.n_rows)
        adjoints = self._design.adjoint(by_kink.sum(axis=1).T).T
        rows = self._table.linear[1:] - self._shares @ adjoints
        self._solved = np.array([solve(row) for row in rows])
        width = self._sides.sum(axis=0)
        under = self._under
        of_slacks = (width * (ratio[0] * ratio[1] * curvature)) @ width.T
        inner = rows @ self._solved.T + self._shares @ of_slacks @ self._shares.T
        inner += np.diag(self.slack / self.mix)
        self._matrix = np.block([[inner, under], [under.T, np.zeros((under.shape[1],) * 2)]])

    def direction(
        self, theta: Array, primal: Array, shift: Array, product: Array
    ) -> tuple[Array, Array, Array]:
        """Return the steps of the mix, the slack and the levels.

        `theta` is where a step would lead if the mix stood still, and `primal` is where the primal
        slacks would be if the dual ones did. The slopes would then move by ``curvature·shift``.
        """
        losses = self._sides[0] @ primal[0] + self._sides[1] @ primal[1] - self._tilt @ shift
        values = self._table.linear[1:] @ theta + self._table.constant[1:] + self._shares @ losses
        excess = values - self._under @ self._levels + product / self.mix
        try:
            step = np.linalg.solve(self._matrix, np.append(excess, 0 * self._levels))
        except np.linalg.LinAlgError:  # the path has come to its end
            step = np.full(len(self._matrix), np.nan)
        d_mix, d_levels = np.split(step, [len(self.mix)])
        return d_mix, (product - self.slack * d_mix) / self.mix - self.slack, d_levels

    def effects(self, d_mix: Array) -> tuple[Array, Array, Array]:
        """Return what a step of the mix adds to those of θ, the slopes and the dual slacks."""
        d_sums = d_mix @ self._shares
        return -d_mix @ self._solved, -d_sums @ self._tilt, d_sums @ self._sides

    def move(self, d: _Step, length: float) -> None:
        """Take a step."""
        self.mix = self.mix + length * d.mix
        self.slack = self.slack + length * d.slack
        self._levels += length * d.levels


def _loss_terms(program: Program, weights: Array) -> list[Term]:
    """Return the kinks of the loss as terms, each with the rows' weights in its box."""
    if (kinks := program.loss.kinks) is None:
        return []
    scores = Scores(1.0, program.design.n_rows)
    return [
        Term("loss", scores, Box(low * weights, kinks.high * weights), at - program.design.offsets)
        for at, low in zip(kinks.at, kinks.low, strict=True)
    ]


def _places(terms: list[Term], is_kept: Array) -> list[slice]:
    """Return where each term's entries lie among those that are kept."""
    ends = np.cumsum([0, *(len(term.operator) for term in terms)])
    return [slice(*own) for own in pairwise(np.append(0, np.cumsum(is_kept))[ends])]


def _first_mix(program: Program) -> dict[str, Array]:
    """Return multipliers that give each cap about the weight of the objective."""
    sizes = program.table.sizes
    of_objective = max(program.of_objective(sizes), program.unit)
    of_caps = of_objective / np.where(sizes > 0, sizes, 1)[len(program.objective.risks) :]
    return {"max_of": program.simplices.centre(), "caps": of_caps}
