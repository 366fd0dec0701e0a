"""Running a method until the certificate accepts a candidate, or there proves to be no optimum."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from ..program.certificate import certify
from ..program.certificate_report import worst_residual
from ..program.program import Point, Program
from ..program.risks_risk import Risk, SumOfMaxima
from ..program.terms import Entries
from .interface import Candidate, Method, NoFeasiblePoint, RayFound, Result
from .solve_rays import falls_forever, intercept_falls
from .solve_snapping import clipped, snapped_forms

#: A candidate that violates a constraint by more than this is not worth waiting on.
_GROSS_VIOLATION = 1e-3
#: A unit that was guessed so many times too large is worth another solve.
_WRONG_UNIT = 3


def solve_convex(
    method: Method,
    program: Program,
    tol: float,
    options: Mapping[str, object],
    start: Point | None = None,
) -> Result:
    """Return the method's first certified candidate, or else its best."""
    check_feasible = _once_if_needed(method, program, tol)
    try:
        if intercept_falls(program):
            raise RayFound(by_intercept=True)
        result = _best(
            method.candidates(program, tol, options, start), program, tol, check_feasible
        )
    except RayFound:
        check_feasible()  # a ray means nothing without a point to start from
        raise
    if result.kkt.primal_feasibility > tol:
        check_feasible()
    better = program.in_unit_of(result.objective)
    if result.kkt.ok or result.candidate.stop.option in options:
        return result
    if _WRONG_UNIT * better.unit < program.unit:
        again = solve_convex(method, better, tol, options)
        spent = result.candidate.iterations + again.candidate.iterations
        return replace(again, candidate=replace(again.candidate, iterations=spent))
    return result


def _best(
    candidates: Iterable[Candidate],
    program: Program,
    tol: float,
    check_feasible: Callable[[], None],
) -> Result:
    seen: list[Candidate] = []
    results = []
    for candidate in candidates:
        for point in snapped_forms(program, candidate.point, tol):
            if (result := _judged(program, candidate, point, tol)).kkt.ok:
                return result
        seen.append(candidate)
        results.append(result)
        if result.kkt.primal_feasibility > _GROSS_VIOLATION:
            check_feasible()
        if falls_forever(program, candidate.point.theta):
            raise RayFound
    if any(isinstance(term.operator, Entries) for term in program.terms):
        # Exact zeros are worth more iterations, but not the loss of a certificate.
        own = [term for term in program.terms if not term.is_users]
        results += [_judged(program, each, clipped(own, each.point), tol) for each in seen]
    best = min(reversed(results), key=lambda result: worst_residual(result.kkt))
    # Whichever point is best, it is the last candidate that tells why the method stopped.
    ending = replace(best.candidate, iterations=seen[-1].iterations, stop=seen[-1].stop)
    return replace(best, candidate=ending)


def _judged(program: Program, candidate: Candidate, point: Point, tol: float) -> Result:
    return Result(replace(candidate, point=point), *certify(program, point, tol))


def _once_if_needed(method: Method, program: Program, tol: float) -> Callable[[], None]:
    """Return a function that raises if the constraints cannot be met, and works that out once."""
    # The builders' own constraints, on signs or on scores, can always be met.
    unknown = bool(program.caps) or any(term.is_users for term in program.terms)

    def check() -> None:
        nonlocal unknown
        if unknown and not _is_feasible(method, program, tol):
            raise NoFeasiblePoint
        unknown = False

    return check


def _is_feasible(method: Method, program: Program, tol: float) -> bool:
    """Tell whether the constraints may be met. A general solver knows, if it can hold the rows."""
    from .cvxpy_model_diagnosis import is_feasible

    if program.design.in_memory:
        return is_feasible(program)
    constraints = tuple(term for term in program.terms if term.set.is_constraint)
    bare = replace(program, objective=SumOfMaxima(), terms=constraints, caps=(), extension=None)
    if not is_feasible(replace(bare, base=program.base.first_rows())):
        return False
    if not program.caps:
        return True
    # The caps can be met just if the least of their greatest excess is zero.
    sizes = program.outer[-1].size
    excess = (cap.times(1 / size) for cap, size in zip(program.caps, sizes, strict=True))
    worst = SumOfMaxima.largest_of([Risk(), *excess])
    least = replace(bare, objective=worst, lam=0.0, unit=1.0, least_unit=None, witness=None)
    result = solve_convex(method, least, tol, {})
    return not (result.kkt.ok and result.objective > tol)
