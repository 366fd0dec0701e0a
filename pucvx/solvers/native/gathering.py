"""A kinked loss on very many rows, by solving a small program after each pass over them.

Each pass gathers the rows that matter near the present point, and sums the others into a linear
term. The small program keeps every term, maximum and cap, and its optimum is the next point. The
steps shrink by a steady factor. As soon as one is so short that only rows which were sure to be
gathered cross a kink, the small program agrees with the whole, and so has found its optimum.
This is the preprocessing of Portnoy and Koenker (1997), with a bounded number of rows.

A kinked loss is its tangent at the point plus a gap, and a row's gap is zero until its score
crosses a kink. The tangents are summed exactly. The gaps are estimated from a few rows, drawn by
priority sampling (Duffield, Lund and Thorup, 2007), so that rows near a kink are sure to be drawn.

If more rows are tied on a kink than can be gathered, or if the steps stop shrinking, Newton's
method finishes from the best point.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress, pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array, Matrix, RowVector, stack_rows
from ...program.losses import Kinks, Surrogate
from ...program.program import Point, Program
from ...program.risks import Block, Risk
from ...program.sample import Sample
from ..interface import ITERATION_LIMIT, SAFETY, Candidate, NoFeasiblePoint, RayFound, Stop
from .newton import Newton, Schedule
from .steps import Job

#: A score this close to a kink is on it.
_ON_KINK = 1e-5
#: About this share of the draws ignores the kinks, so that the model also foresees long steps.
_EVENLY = 0.1

#: With so many gathered rows for each parameter, each step is several times shorter than the last.
_ROWS_PER_PARAMETER = 200
#: However few the parameters are, so many rows are gathered.
_LEAST_ROWS = 10_000
#: The gathered features take at most so many entries (256 MB).
_MOST_ENTRIES = 2**25
#: In memory, gathering pays only on features of more entries than this (64 MB).
_LEAST_ENTRIES = 2**23
#: There it must also leave so many times fewer rows.
_LEAST_REDUCTION = 4
#: Gathering ends once more steps than this have been no shorter than the one before.
_SETBACKS = 1
#: The narrowest smoothing of a kink, in a finish by Newton's method.
_LEAST_SMOOTHING = 2e-5
#: The growth of ρ in that finish.
_GROWTH = 5.0


class Request(NamedTuple):
    """Where to model the `loss`, the size of each column, and which `share` of the rows to draw."""

    loss: Surrogate
    coef: Array
    intercept: float
    column_scale: Array
    share: float
    seed: int

    @property
    def kinks(self) -> Kinks:
        """The kinks of the loss."""
        assert self.loss.kinks is not None
        return self.loss.kinks


class LocalModel(NamedTuple):
    """The mean loss is about ``weights·ℓ(rows·w + b) + linear·(w, b) + constant``.

    `positions` has the rows' places in the sample, and `slopes` those of their tangents. A row
    that `is_sure` had to be drawn. Each of the others stands for several.
    """

    rows: Matrix
    weights: Array
    positions: Array
    slopes: Array
    is_sure: Array
    is_on_kink: Array
    linear: Array
    constant: float


def suits_gathering(program: Program) -> bool:
    """Tell whether a program has a kinked loss, and rows that are many or are on a cluster."""
    design = program.design
    if program.loss.kinks is None or program.bounds_scores or design.wide or design.is_affine:
        return False
    pays = design.n_entries > _LEAST_ENTRIES and design.n_rows > _LEAST_REDUCTION * _size(program)
    return (pays or not design.in_memory) and bool(program.table.shares.any())


def gathering(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield the optimum of each small program that seems to agree with the whole."""
    program = job.program
    steps = list[float]()
    zeros = {name: np.zeros(shape) for name, shape in program.dual_shapes.items() if name != "loss"}
    point = Point(job.origin.theta, zeros)
    best = None
    while len(steps) < max_iter and _is_closing_in(steps):
        before = point.theta
        drawn = _gathered(program, point.theta, seed=len(steps))
        small = _small_program(program, drawn)
        start = _with_slopes(small, point, _joined(drawn, "slopes")) if steps else None
        try:
            point = job.solve_part(small, start)
        except (RayFound, NoFeasiblePoint):  # that proves nothing about the whole program
            break
        steps.append(float(np.linalg.norm((point.theta - before) * program.column_scale)))
        best = (drawn, point) if steps[-1] == min(steps) else best
        if not _guesses_matter(small, drawn, point):
            if _has_ties(drawn):
                best = (drawn, point)
                steps[-1] = 0.0
                break
            yield Candidate(_with_all_slopes(program, drawn, point), len(steps))
    if best is None:
        point = _with_slopes(program, point, _slopes_at(program, point))
        yield Candidate(point, len(steps), ITERATION_LIMIT)
        return
    # Newton's method sees every row. Its kinks are smoothed over about the error that is left.
    schedule = Schedule(1 / max(min(steps), _LEAST_SMOOTHING), _GROWTH)
    run = Newton(program, _with_all_slopes(program, *best), schedule)
    is_done = run.converge(job.tol / SAFETY, max_iter - len(steps))
    yield Candidate(run.point(), len(steps) + run.steps, Stop() if is_done else ITERATION_LIMIT)


def _is_closing_in(steps: Sequence[float]) -> bool:
    """Tell whether the steps shrink. They may not, if the risk rests on a few extreme rows."""
    return sum(after >= before for before, after in pairwise(steps)) <= _SETBACKS


def _has_ties(drawn: Sequence[LocalModel]) -> bool:
    """Tell whether more rows lie on a kink than could be gathered, as under a constant model."""
    return bool((_joined(drawn, "is_on_kink") & ~_joined(drawn, "is_sure")).any())


def _size(program: Program) -> int:
    """Return how many rows to gather."""
    size = program.design.size
    return max(min(_ROWS_PER_PARAMETER * size, _MOST_ENTRIES // size), _LEAST_ROWS)


def _gathered(program: Program, theta: Array, seed: int) -> list[LocalModel]:
    """Draw from each sample, by the weight that its loss has in the program."""
    design = program.design
    shares = program.table.shares.max(axis=0)
    counts = _size(program) * shares / shares.sum()
    scale = program.column_scale[: design.n_features]
    requests: dict[Sample, list[Request]] = {sample: [] for sample in design.distinct}
    for sample, loss, n in zip(design.samples, program.losses, counts, strict=True):
        requests[sample].append(Request(loss, *design.split(theta), scale, n / sample.n_rows, seed))
    return [model for sample, own in requests.items() for model in draw(sample, own)]


def _small_program(program: Program, drawn: Sequence[LocalModel]) -> Program:
    """Return the program with each sample's mean loss replaced by its model."""
    table = program.table
    size = program.design.size
    totals = np.array([each.weights.sum() for each in drawn])
    samples = tuple(Sample(each.rows, each.weights / each.weights.sum()) for each in drawn)
    linear = table.linear + table.shares @ [each.linear[:size] for each in drawn]
    constant = table.constant + table.shares @ [each.constant for each in drawn]
    modelled = {}
    for k, risk in enumerate(program.risks):
        blocks = map(Block, samples, table.shares[k] * totals, 0 * totals, program.tilts)
        modelled[risk] = Risk(tuple(blocks), linear[k], constant[k])
    return replace(
        program,
        base=replace(program.design, samples=samples),
        objective=program.objective.map(modelled.__getitem__),
        caps=tuple(modelled[cap] for cap in program.caps),
        witness=None,
    )


def _guesses_matter(small: Program, drawn: Sequence[LocalModel], point: Point) -> bool:
    """Tell whether a row that stands for others has crossed a kink, as some of them then have."""
    has_crossed = _slopes_at(small, point) != _joined(drawn, "slopes")
    return bool((has_crossed & ~_joined(drawn, "is_sure")).any())


def _with_all_slopes(program: Program, drawn: Sequence[LocalModel], point: Point) -> Point:
    """Return a small program's optimum with a multiplier for every row of the whole."""
    is_sure = _joined(drawn, "is_sure")
    pairs = zip(program.design.slices, drawn, strict=True)
    index = np.concatenate([rows.start + each.positions for rows, each in pairs])
    slopes = _slopes_at(program, point)
    slopes[index[is_sure]] = point.duals["loss"][is_sure]
    return _with_slopes(program, point, slopes)


def _slopes_at(program: Program, point: Point) -> RowVector:
    """Return the slopes that a point's scores alone give."""
    assert program.loss.kinks is not None
    return _tangent_slopes(program.loss.kinks, program.design.scores(point.theta))


def _with_slopes(program: Program, point: Point, slopes: RowVector) -> Point:
    return replace(point, duals=point.duals | {"loss": program.design.keep(slopes)})


def _joined(drawn: Sequence[LocalModel], field: str) -> Array:
    return np.concatenate([getattr(each, field) for each in drawn])


def draw(sample: Sample, requests: Sequence[Request]) -> list[LocalModel]:
    """Return a model of the sample's mean loss for each request, all from one pass.

    Each is exact at the point, and so is its slope.
    """
    by_chunk = sample.each_chunk(lambda chunk, at: [_draw_in(chunk, at, r) for r in requests])
    return [_of_all_chunks(parts) for parts in zip(*by_chunk, strict=True)]


def _of_all_chunks(parts: Sequence[LocalModel]) -> LocalModel:
    rows, *vectors, linear, constant = zip(*parts, strict=True)
    joined = map(np.concatenate, vectors)
    return LocalModel._make([stack_rows(rows), *joined, np.sum(linear, 0), sum(constant)])


def _draw_in(chunk: Sample, start: int, request: Request) -> LocalModel:
    z, slopes, lengths, linear = _sweep(request, chunk)
    at, low, high = request.kinks
    distances = np.min([np.abs(z - place) for place in compress(at, low < high)], axis=0)
    # A step moves a score by about the row's length, and the gap then counts by its square.
    nearness = 1 / np.maximum(distances, _ON_KINK)
    importance = chunk.weights * lengths * (nearness + _EVENLY * nearness.mean())
    rng = np.random.default_rng([request.seed, start])
    index, chances = _priority_sample(importance, int(np.ceil(request.share * len(z))), rng)

    at_zero = request.loss.value(z) - slopes * z
    rows = chunk.take(index).features()
    weights = _weights(chunk.weights, slopes, index, chances)
    linear -= Sample(rows, weights).adjoint(weights * slopes[index])
    constant = chunk.weights @ at_zero - weights @ at_zero[index]
    is_on_kink = distances[index] <= _ON_KINK
    return LocalModel(
        rows, weights, start + index, slopes[index], chances == 1, is_on_kink, linear, constant
    )


def _sweep(request: Request, chunk: Sample) -> tuple[Array, Array, Array, Array]:
    """Return the rows' scores, slopes and squared lengths, and the gradient, from one reading."""
    z, slopes, lengths = np.empty((3, chunk.n_rows))
    gradient = np.zeros(chunk.n_features + 1)
    for block, features in chunk.blocks(small=True):
        z[block] = features @ request.coef + request.intercept
        lengths[block] = features**2 @ request.column_scale**-2 + 1
        slopes[block] = _tangent_slopes(request.kinks, z[block])
        weights = chunk.weights[block]
        gradient += Sample(features, weights).adjoint(weights * slopes[block])
    return z, slopes, lengths, gradient


def _tangent_slopes(kinks: Kinks, z: RowVector) -> RowVector:
    """Return the slope at each score. On a kink it is the middle one, which can move either way."""
    sides = (1.0 * (z > at + _ON_KINK) - (z < at - _ON_KINK) for at in kinks.at)
    pairs = zip(kinks.low, sides, strict=True)
    return reduce(add, ((kinks.high + low + (kinks.high - low) * side) / 2 for low, side in pairs))


def _priority_sample(importance: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return `size` positions, and the chance that each had. None of no importance is drawn."""
    if size >= np.count_nonzero(importance):
        return (index := np.flatnonzero(importance)), np.ones(len(index))
    priority = importance / (1 - rng.random(len(importance)))
    order = np.argpartition(-priority, size)
    index = np.sort(order[:size])
    threshold = priority[order[size]]
    return index, np.minimum(importance[index] / threshold, 1)


def _weights(own: Array, slopes: Array, index: Array, chances: Array) -> Array:
    """Return the weights of the drawn rows, which on each linear piece add up to those of all.

    The model then has the true slope far out along the intercept, and no ray that is only noise.
    """
    weights = own[index] / chances
    for slope in np.unique(slopes[index[chances < 1]]):
        on_piece = slopes[index] == slope
        guessed = on_piece & (chances < 1)
        left = own @ (slopes == slope) - weights @ (on_piece & ~guessed)
        weights[guessed] *= max(left, own[index] @ guessed) / (weights @ guessed)
    return weights
