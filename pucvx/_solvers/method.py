"""What every solution method is: a source of candidates for the certificate to judge."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._program.certificate import certify
from .._program.program import Point, Program
from .._program.report import KKTReport, worst_residual
from .._task.errors import UnboundedError


@dataclass(frozen=True)
class Candidate:
    """A proposed point, the iterations spent so far, and the solver's own word on it."""

    point: Point
    iterations: int
    remark: str = ""


@dataclass(frozen=True)
class Result:
    """A candidate with the certificate's verdict, and the objectives on the way to it."""

    candidate: Candidate
    objective: float
    kkt: KKTReport
    history: tuple[float, ...] = ()


class Method(Protocol):
    """A way to solve convex programs."""

    name: str

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, Any], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield at least one point, and more accurate ones for as long as they are asked for."""


def solve_convex(
    method: Method,
    program: Program,
    tol: float,
    options: Mapping[str, Any],
    start: Point | None = None,
) -> Result:
    """Return the method's first certified candidate, or else its best."""
    results = []
    for candidate in method.candidates(program, tol, options, start):
        if program.nonnegative:  # so that the sign constraint holds exactly, not within tol
            point = replace(candidate.point, theta=np.maximum(candidate.point.theta, 0))
            candidate = replace(candidate, point=point)
        results.append(Result(candidate, *certify(program, candidate.point, tol)))
        if results[-1].kkt.ok:
            break
        if program.falls_forever(candidate.point.theta):
            raise unbounded(program)
    best = min(reversed(results), key=lambda result: worst_residual(result.kkt))
    # Whichever point is best, it is the last candidate that tells why the method stopped.
    return replace(best, candidate=replace(candidate, point=best.candidate.point))


def unbounded(program: Program) -> UnboundedError:
    """Return the error for a program whose objective has no lower bound."""
    remedy = "Set lam above zero" if program.lam == 0 else "Bound the penalized terms from below"
    return UnboundedError(
        "The problem is unbounded, to working precision: the model is flexible enough to drive "
        f"the objective down without end. {remedy}, or constrain the coefficients."
    )
