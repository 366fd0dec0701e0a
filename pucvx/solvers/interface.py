"""What every solution method is: a source of candidates for the certificate to judge."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..program.certificate_report import KKTReport
from ..program.program import Point, Program

#: A method's own residuals only estimate the certificate's, so it aims this many times lower.
SAFETY = 10


@dataclass(frozen=True)
class Stop:
    """Why a solver stopped, to follow its name in a sentence; the limit to raise, or a remedy."""

    cause: str = "stalled"
    option: str | None = None
    remedy: str | None = None


ITERATION_LIMIT = Stop("reached its iteration limit", "max_iter")


@dataclass(frozen=True)
class Candidate:
    """A proposed point, the iterations spent so far, the solver's word on it, and its `method`."""

    point: Point
    iterations: int
    stop: Stop = Stop()
    polished: bool = False
    method: str = ""


@dataclass(frozen=True)
class Result:
    """A candidate with the certificate's verdict, and the objectives on the way to it."""

    candidate: Candidate
    objective: float
    kkt: KKTReport
    history: tuple[float, ...] = ()


class Method(ABC):
    """A way to solve convex programs."""

    name: str

    def whole_path(
        self, program: Program, lams: Sequence[float], tol: float
    ) -> dict[float, Candidate]:
        """Return a point for those `lams` that are cheaper to solve for all at once."""
        return {}

    @abstractmethod
    def candidates(
        self, program: Program, tol: float, options: Mapping[str, object], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield at least one point, and more accurate ones for as long as they are asked for."""


class RayFound(Exception):
    """The objective falls without end: along the intercept alone, or along other directions."""

    def __init__(self, *, by_intercept: bool = False) -> None:
        self.by_intercept = by_intercept


class NoFeasiblePoint(Exception):
    """The constraints contradict each other."""
