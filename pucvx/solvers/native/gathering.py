"""A kinked loss on very many rows, by solving a small program after each pass over them.

Each pass gathers the rows that matter near the present point, and sums the others into a linear
term. The small program keeps every term, maximum and cap, and its optimum is the next point. The
steps shrink by a steady factor. As soon as one is so short that only rows which were sure to be
gathered cross a kink, the small program agrees with the whole, and so has found its optimum.
This is the preprocessing of Portnoy and Koenker (1997), with a bounded number of rows.

If more rows are tied on a kink than can be gathered, or if the steps stop shrinking, Newton's
method finishes from the best point.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from ...data.arrays import Array, RowVector
from ...program.program import Point, Program
from ...program.risks_risk import Block, Risk
from ...program.sample import Sample
from ..interface import ITERATION_LIMIT, SAFETY, Candidate, NoFeasiblePoint, RayFound, Stop
from .gathering_importance import LocalModel, Request, draw, tangent_slopes
from .newton import Newton, Schedule
from .steps_job import Job

#: With so many gathered rows for each parameter, each step is several times shorter than the last.
_ROWS_PER_PARAMETER = 200
_LEAST_ROWS = 10_000
#: The gathered features take at most so many entries (256 MB).
_MOST_ENTRIES = 2**25
#: In memory, gathering pays only on features of over 64 MB, and if it leaves out most of the rows.
_LEAST_ENTRIES, _LEAST_REDUCTION = 2**23, 4
#: Gathering ends once more steps than this have been no shorter than the one before.
_SETBACKS = 1
#: The narrowest smoothing of a kink in a finish by Newton's method, and the growth of its ρ.
_LEAST_SMOOTHING, _GROWTH = 2e-5, 5.0


def suits_gathering(program: Program) -> bool:
    """Tell whether a program has a kinked loss, and rows that are many or are on a cluster."""
    design = program.design
    if program.loss.kinks is None or program.bounds_scores or design.wide or design.is_affine:
        return False
    pays = design.n_entries > _LEAST_ENTRIES and design.n_rows > _LEAST_REDUCTION * _size(program)
    return (pays or not design.in_memory) and bool(program.table.shares.any())


def gathering(job: Job, max_iter: int) -> Iterator[Candidate]:
    """Yield the optimum of each small program that seems to agree with the whole."""
    program, steps = job.program, list[float]()
    shapes = {name: shape for name, shape in program.dual_shapes.items() if name != "loss"}
    point = Point(job.origin.theta, {name: np.zeros(shape) for name, shape in shapes.items()})
    best = None
    while len(steps) < max_iter and _is_closing_in(steps):
        before, drawn = point.theta, _gathered(program, point.theta, seed=len(steps))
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
                best, steps[-1] = (drawn, point), 0.0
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
    table, size = program.table, program.design.size
    totals = np.array([each.weights.sum() for each in drawn])
    samples = tuple(Sample(each.rows, each.weights / each.weights.sum()) for each in drawn)
    linear = table.linear + table.shares @ [each.linear[:size] for each in drawn]
    constant = table.constant + table.shares @ [each.constant for each in drawn]
    modelled = {
        risk: Risk(
            tuple(map(Block, samples, shares * totals, 0 * totals, program.tilts)), slope, level
        )
        for risk, shares, slope, level in zip(
            program.risks, table.shares, linear, constant, strict=True
        )
    }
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
    design, is_sure = program.design, _joined(drawn, "is_sure")
    starts = accumulate((sample.n_rows for sample in design.samples), initial=0)
    index = np.concatenate(
        [start + each.positions for start, each in zip(starts, drawn, strict=False)]
    )
    slopes = _slopes_at(program, point)
    slopes[index[is_sure]] = point.duals["loss"][is_sure]
    return _with_slopes(program, point, slopes)


def _slopes_at(program: Program, point: Point) -> RowVector:
    """Return the slopes that a point's scores alone give."""
    assert program.loss.kinks is not None
    return tangent_slopes(program.loss.kinks, program.design.scores(point.theta))


def _with_slopes(program: Program, point: Point, slopes: RowVector) -> Point:
    return replace(point, duals=point.duals | {"loss": program.design.keep(slopes)})


def _joined(drawn: Sequence[LocalModel], field: str) -> Array:
    return np.concatenate([getattr(each, field) for each in drawn])
