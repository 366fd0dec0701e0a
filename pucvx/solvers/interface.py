"""What every solver is: a source of candidates for the certificate, and what a plug-in is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from ..data.arrays import Array, Matrix
from ..program.certificate import KKTReport
from ..program.design import Design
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


@dataclass(frozen=True, eq=False)
class QP:
    r"""A problem in OSQP's standard form.

    $$\min_x\ \tfrac12 x^T P x + q^T x + \text{constant}
    \quad\text{subject to}\quad l \le A x \le u.$$

    The first entries of $x$ are the coefficients; `unpack` returns them with the intercept.
    Duals $y$, one for each row of $A$, satisfy $P x + q + A^T y = 0$.

    Attributes
    ----------
    P, A : scipy.sparse.csc_matrix
        `P` is symmetric and stored in full. `A` may have no rows.
    q, l, u : ndarray
        The equalities, ``l == u``, come first; in the other rows `l` is ``-inf``.
    constant : float
        With it, the optimal value is the problem's.
    """

    P: Matrix
    q: Array
    A: Matrix
    l: Array
    u: Array
    constant: float
    _design: Design = field(repr=False)

    def unpack(self, x: Array) -> tuple[Array, float]:
        """Return the `coef` and the `intercept` that a point of the QP holds."""
        return self._design.unpack(x[: self._design.size].copy())


@runtime_checkable
class Solver(Protocol):
    """Any object with this `solve` method can be the `solver` of a quadratic problem.

    Its answer is certified like any other. `Solution.solver` is its `name`, if it has one.

    Examples
    --------
    >>> import numpy as np, pucvx
    >>> class Direct:
    ...     def solve(self, qp, *, tol, options):
    ...         return np.linalg.solve(qp.P.toarray(), -qp.q)
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0]])
    >>> pucvx.risk_problem(data, pucvx.Scenario(0.5), loss="squared").solve(Direct()).status
    'optimal'
    """

    def solve(
        self, qp: QP, *, tol: float, options: Mapping[str, object]
    ) -> ArrayLike | tuple[ArrayLike, ArrayLike]:
        """Return the primal point ``x``, or the pair ``(x, y)`` with the duals.

        Parameters
        ----------
        qp : QP
            The problem.
        tol : float
            The tolerance of the certificate. Aim well below it.
        options : dict
            Whatever the user passed to `Problem.solve` as `options`.
        """
