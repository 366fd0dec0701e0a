"""What a user's own solver is given, and what it must offer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from ..data.arrays import Array, Matrix
from ..program.design import Design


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
