"""What every solution method is: a source of candidates for the certificate to judge."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from .._program.program import Point, Program
from .._program.report import KKTReport


@dataclass(frozen=True)
class Stop:
    """Why a solver stopped, to follow its name in a sentence; the limit to raise, or a remedy."""

    cause: str = "stalled"
    option: str | None = None
    remedy: str | None = None


ITERATION_LIMIT = Stop("reached its iteration limit", "max_iter")


@dataclass(frozen=True)
class Candidate:
    """A proposed point, the iterations spent so far, and the solver's own word on it."""

    point: Point
    iterations: int
    stop: Stop = Stop()
    polished: bool = False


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


class RayFound(Exception):
    """The objective falls without end: along the intercept alone, or along other directions."""

    def __init__(self, *, by_intercept: bool = False) -> None:
        self.by_intercept = by_intercept


class NoFeasiblePoint(Exception):
    """The constraints contradict each other."""
