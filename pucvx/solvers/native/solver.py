"""The native solver: the table of our own methods, and the one place that chooses among them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.arrays import Array, few_used_columns
from ...data.errors import InputError
from ...data.validation import check_count
from ...program.design import Design
from ...program.program import Point, Program
from ...program.risks import Block, Risk, SumOfMaxima
from ...program.sample import Sample
from ..interface import Candidate, Method, Stop
from ..solve import solve_convex
from .factorization import (
    SIDE_STEPS,
    by_sides,
    factorization,
    suits_factorization,
    suits_sides,
    whole_path,
)
from .gathering import gathering, suits_gathering
from .interior_point import interior_point, suits_interior_point
from .newton import newton, suits_sweeps, sweeps
from .quasi_newton import QuasiNewton
from .steps import Job
from .tied_rows import can_tie
from .working_set import suits_working_set, working_set

#: The default of the one option, "max_iter", which all the methods share.
_MAX_ITER = 1000
#: By this many Newton steps, the interior-point method would have been the cheaper way.
_NEWTON_STEPS = 100
#: Plain Newton steps that have not converged in so many passes need the line search.
_SWEEPS = 30
#: The interior-point method gets so many iterations.
_INTERIOR_STEPS = 200
#: The most passes of the gathering method, with any Newton steps that end it.
_GATHERINGS = 100
#: Newton's method soon finds the mix of so many risks in a maximum, as in the clamp.
_FEW_RISKS = 2
#: A part of a program is solved to this share of the tolerance of the whole.
_PART_ACCURACY = 0.01

#: How many of the remaining iterations a method is worth on a program: none if it is unsuited.
_Budget = Callable[[Program, int], int]


class _NativeMethod(NamedTuple):
    """A method, by the `name` that a solution reports.

    ``run(job, max_iter)`` yields at least one candidate, whose multipliers have the program's
    `dual_shapes`. It is resumed only if the certificate refuses the last.
    """

    name: str
    run: Callable[[Job, int], Iterator[Candidate]]
    budget: _Budget


def _if(suits: Callable[[Program], bool], iterations: int) -> _Budget:
    return lambda program, left: iterations if suits(program) else 0


def _interior_point_first(program: Program, left: int) -> int:
    """Put it first where Newton's steps zigzag: under caps, many risks or the worst rows."""
    has_many_risks = len(program.simplices.owner) > _FEW_RISKS
    zigzags = program.caps or has_many_risks or any(map(can_tie, program.terms))
    is_first = zigzags and suits_interior_point(program) and not program.design.wide
    return _INTERIOR_STEPS if is_first else 0


def _interior_point_last(program: Program, left: int) -> int:
    is_untried = suits_interior_point(program) and not _interior_point_first(program, left)
    return _INTERIOR_STEPS if is_untried else 0


def _newton_budget(program: Program, left: int) -> int:
    """Leave room for the interior-point method, and more the cheaper its iterations are."""
    if not _interior_point_last(program, left):
        return left
    is_dear = program.is_curved or program.design.wide
    return max(left - _INTERIOR_STEPS, _NEWTON_STEPS) if is_dear else _NEWTON_STEPS


#: Those that suit a program run in this order, until the certificate accepts an answer. Newton's
#: method may take all the iterations that are left, so a new one belongs before it.
METHODS = (
    _NativeMethod("factorisation", factorization, _if(suits_factorization, 1)),
    _NativeMethod("factorisation", by_sides, _if(suits_sides, SIDE_STEPS)),
    _NativeMethod("gathering", gathering, _if(suits_gathering, _GATHERINGS)),
    _NativeMethod("working set", working_set, _if(suits_working_set, _NEWTON_STEPS)),
    _NativeMethod("one pass a step", sweeps, _if(suits_sweeps, _SWEEPS)),
    _NativeMethod("interior point", interior_point, _interior_point_first),
    _NativeMethod("Newton", newton, _newton_budget),
    _NativeMethod("interior point", interior_point, _interior_point_last),
)


def native_obstacle(program: Program) -> str | None:
    """Return why the native solver cannot take a program, or None if it can."""
    if program.n_auxiliary or not all(term.set.can_project for term in program.terms):
        return f"the term {program.foreign_term} needs a cone or a variable of its own"
    if not (program.loss.is_smooth or program.loss.kinks):
        return "it needs the loss to define derivative and curvature"
    return None


class Native(Method):
    """Runs each of the `METHODS` that suits a program."""

    name = "native"

    def __init__(self) -> None:
        self._memory = QuasiNewton()

    def whole_path(
        self, program: Program, lams: Sequence[float], tol: float
    ) -> dict[float, Candidate]:
        """Return the points of a squared risk's path, which share one Gram matrix."""
        points = whole_path(program, lams, tol)
        return {lam: Candidate(point, 1, method="factorisation") for lam, point in points.items()}

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, object], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the candidates of each method that suits the program."""
        if unknown := sorted(set(options) - {"max_iter"}):
            raise InputError(
                f"options has {unknown}; the native solver takes only 'max_iter'. "
                "Name the solver that they are for, as in solver='clarabel'."
            )
        max_iter = check_count("options['max_iter']", options.get("max_iter", _MAX_ITER), least=0)
        job = Job(program, tol, start, self._memory, partial(_solve_part, tol))
        used = _few_used_columns(program)
        return _in_turn(job, max_iter) if used is None else _on_columns(job, used, max_iter)


def _solve_part(tol: float, program: Program, start: Point | None) -> Point:
    return solve_convex(Native(), program, tol * _PART_ACCURACY, {}, start).candidate.point


def _in_turn(job: Job, max_iter: int) -> Iterator[Candidate]:
    spent = 0
    for name, run, budget in METHODS:
        if not (iterations := budget(job.program, max(max_iter - spent, 1))):
            continue
        for last in run(job, min(max_iter - spent, iterations)):
            # A method that has used up only its budget would gain nothing from a higher limit.
            stop = last.stop if spent + last.iterations >= max_iter else Stop()
            yield replace(last, iterations=spent + last.iterations, stop=stop, method=name)
        if (spent := spent + last.iterations) >= max_iter:
            return
        if run is factorization and np.isfinite(last.point.theta).all():
            job = replace(job, start=last.point)  # Newton's method refines what rounding spoilt


def _few_used_columns(program: Program) -> Array | None:
    """Return the columns in use, if nothing ties the columns and most of them are empty."""
    design = program.design
    is_plain = program.lam > 0 and program.is_plain and not design.is_affine
    if not (is_plain and design.wide and all(sample.is_sparse for sample in design.samples)):
        return None
    return few_used_columns([sample.rows for sample in design.samples])


def _on_columns(job: Job, used: Array, max_iter: int) -> Iterator[Candidate]:
    """Solve for the intercept and the `used` columns alone.

    The others meet only the linear term and the ridge, which settle each of them at once.
    """
    whole = job.program
    design = whole.design
    plain = whole.plain
    kept = np.append(used, np.arange(design.n_features, design.size))
    samples = [Sample(sample.rows[:, used], sample.weights) for sample in design.samples]
    blocks = tuple(map(Block, samples, plain.shares, 0 * plain.shares, whole.tilts))
    narrow = Design.of(samples, design.has_intercept, None)
    program = replace(whole, base=narrow, objective=SumOfMaxima(Risk(blocks, plain.linear[kept])))
    start = job.start and replace(job.start, theta=job.start.theta[kept])
    for each in _in_turn(replace(job, program=program, start=start), max_iter):
        theta = 0.0 - plain.linear / whole.lam
        theta[kept] = each.point.theta
        yield replace(each, point=replace(each.point, theta=theta))
