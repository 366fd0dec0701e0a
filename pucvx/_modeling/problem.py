"""An unsolved problem, and all that can be done with one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._program.certificate import certify
from .._program.operators import Entries
from .._program.program import Point, Program
from .._program.report import KKTReport
from .._program.risk import Risk
from .._program.sets.box import Inequality
from .._program.term import Term
from .._solvers.completion import completed
from .._solvers.convex_concave import majorant
from .._solvers.external.protocol import QP
from .._task.checks import check_number, check_positive
from .._task.data import dask_refusal, refuse_dask
from .._task.errors import InputError, UnavailableError
from .._task.matrices import as_numbers
from .._task.scenario import Scenario, scenarios_in
from .path import Path
from .risks import Risks
from .solution import Solution
from .statement import Statement

if TYPE_CHECKING:
    from .user_terms import UserTerms


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """An unsolved, immutable problem, as built by `risk_problem` or `ratio_problem`.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
    >>> problem = pucvx.risk_problem(data, pucvx.Scenario(0.4), loss="squared")
    >>> solution = problem.subject_to(problem.coef <= 0.25).solve()
    >>> solution.status, solution.coef.round(4)
    ('optimal', array([0.25]))
    """

    #: What the builder wrote, without the user's terms.
    _statement: Statement
    #: Holds the CVXPY side once it exists, so that CVXPY is imported only when it is used.
    _lazy: dict[str, "UserTerms"] = field(default_factory=dict)

    def __repr__(self) -> str:
        program = self._statement.program
        return f"Problem({program.design.n_features} coefficients, lam={program.lam:g})"

    @property
    def coef(self) -> Any:
        """The CVXPY variable $w$. Solving gives it no value: read `Solution.coef`."""
        return self._terms.coef

    @property
    def intercept(self) -> Any:
        """The CVXPY variable $b$, or the constant 0 if there is no intercept."""
        return self._terms.intercept

    def output(self, X: Any) -> Any:
        r"""Return the CVXPY expression $\phi(X) w + b$, with one entry for each row of `X`."""
        refuse_dask("output", X)
        blank = self._statement.blank
        return blank.basis.transform(blank.inputs.read(X)).copy() @ self.coef + self.intercept

    def risk(self, scenario: Scenario | Sequence[Scenario] | None = None) -> Any:
        """Return a scenario's convex risk, less its $k$, as a CVXPY expression.

        So it stands for the 0-1 risk, and those of different scenarios can be compared. It has the
        problem's loss, `pn_weight` and clamp, and no penalty. Of several scenarios, it is the
        largest. The default is the problem's own.

        Examples
        --------
        >>> import cvxpy as cp, pucvx
        >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
        >>> problem = pucvx.risk_problem(data, pucvx.Scenario(0.4))
        >>> rare, common = (problem.risk(pucvx.Scenario(0.4, prior)) for prior in (0.1, 0.8))
        >>> problem.minimize(cp.maximum(rare, common)).solve().solver
        'native'
        """
        risks = self._risks("risk")
        scenarios = risks.scenarios if scenario is None else scenarios_in(scenario)
        return self._written("risk", risks.comparable(scenarios))

    @property
    def miss_rate(self) -> Any:
        r"""The CVXPY expression $E_P[\ell(g)]$, a surrogate of the share of positives missed."""
        return self._written("miss_rate", self._risks("miss_rate").miss_rate())

    @property
    def false_alarm_rate(self) -> Any:
        r"""The CVXPY expression $(E_U[\ell(-g)] - \pi(E_P[g] + 1)/2)/(1-\pi)$.

        It is a surrogate of the share of negatives flagged. Known negatives have their `pn_weight`
        in it, and over several training priors it is the largest.
        """
        return self._written("false_alarm_rate", self._risks("false_alarm_rate").false_alarm_rate())

    @property
    def alert_rate(self) -> Any:
        r"""The CVXPY expression $E_U[\ell(-g)]$, a surrogate of the share of U flagged."""
        return self._written("alert_rate", self._risks("alert_rate").alert_rate())

    def minimize(self, expression: Any) -> "Problem":
        """Return a new problem on the same variables, with a convex scalar in place of the risk.

        The penalties and constraints stay. Sums, multiples and maxima of the risks and rates keep
        the native solver.
        """
        return replace(self, _lazy={"terms": self._terms.minimize(expression)})

    def subject_to(self, *constraints: Any) -> "Problem":
        """Return a new problem on the same variables, with more DCP constraints.

        Those that are affine in `coef` and `intercept`, and caps on risks and rates, keep the
        native solver.
        """
        return replace(self, _lazy={"terms": self._terms.subject_to(constraints)})

    def penalized(self, expression: Any) -> "Problem":
        """Return a new problem on the same variables, with a convex scalar in the objective."""
        return replace(self, _lazy={"terms": self._terms.penalized(expression)})

    def solve(
        self,
        solver: Any = "auto",
        *,
        tol: float = 1e-6,
        options: Mapping[str, Any] | None = None,
        check: bool = True,
    ) -> Solution:
        """Solve the problem and certify the answer.

        Parameters
        ----------
        solver : str or Solver
            "native", the name of an installed CVXPY solver in any letter case, or a `Solver`.
            "auto" is native where that applies, else Clarabel. Under terms of your own,
            it is also Clarabel if `options` has more than "max_iter", or, with a warning, if the
            native solver fails.
        tol : float
            The bound on each relative KKT residual.
        options : dict, optional
            Passed to the solver. "max_iter" is understood for every solver that we configure.
        check : bool
            If False, return an inaccurate solution instead of raising.

        Raises
        ------
        SolveError
            If the certificate fails; `UnboundedError` or `InfeasibleError` if there is no optimum.
        """
        lams = [self._statement.program.lam]
        return self.solve_path(lams, solver, tol=tol, options=options, check=check)[0]

    def solve_path(
        self,
        lams: Iterable[float],
        solver: Any = "auto",
        *,
        tol: float = 1e-6,
        options: Mapping[str, Any] | None = None,
        check: bool = True,
    ) -> list[Solution]:
        """Solve for each `lam` in `lams`, sharing work; the solutions come in the order given.

        The other parameters are those of `solve`. A `lam` at which there is no optimum raises,
        whatever `check` is.
        """
        if not np.iterable(lams):
            raise InputError(f"lams must be a sequence of numbers, got {lams!r}.")
        values = [check_positive("Each of lams", lam, or_zero=True) for lam in lams]
        descending = sorted(set(values), reverse=True)
        path = Path(statement_of(self), descending, solver, tol, options)
        solved = {lam: path.solve(lam, check) for lam in descending}
        return [solved[lam] for lam in values]

    def value(self, coef: Any, intercept: float = 0.0) -> float:
        """Return the objective at any point, whether or not it meets the constraints."""
        point = self._point(coef, intercept)
        terms = self._lazy.get("terms")
        penalty = (
            terms.penalty_at(*self._statement.program.design.unpack(point.theta)) if terms else 0.0
        )
        return self._own.value(point) + penalty

    def certify(
        self,
        coef: Any,
        intercept: float = 0.0,
        duals: Mapping[str, Any] | None = None,
        *,
        tol: float = 1e-6,
    ) -> KKTReport:
        """Return the KKT report of any point.

        `duals` has the form of `Solution.duals`; the best multipliers are found for any that
        are left out, which may take a solve. The point itself is never moved. For a non-convex
        problem, the report is that of the convex subproblem taken at the point.
        """
        tol, point = check_positive("tol", tol), self._point(coef, intercept)
        statement = statement_of(self)
        program = statement.program
        if not program.is_convex:
            program = majorant(program, point.theta)
        point = replace(point, duals=statement.read_duals(duals, program.design.n_rows))
        return certify(program, completed(program, point, tol), tol)[1]

    def to_cvxpy(self) -> Any:
        """Return a `cvxpy.Problem` in `coef` and `intercept`. Solving that gives no certificate."""
        return self._terms.to_cvxpy(_convex("to_cvxpy", self._own))

    def to_qp(self) -> QP:
        """Return the problem's matrices as a `QP`, if it is one."""
        from .._solvers.external.plugin import QuadraticForm

        return QuadraticForm(_convex("to_qp", statement_of(self).program)).qp

    @property
    def _terms(self) -> "UserTerms":
        from .._solvers.external.cvxpy_model import CVXPY_LOCK
        from .user_terms import UserTerms

        with CVXPY_LOCK:
            if "terms" not in self._lazy:
                self._lazy["terms"] = UserTerms.empty(self._statement.program.design)
        return self._lazy["terms"]

    @property
    def _own(self) -> Program:
        """The builder's part of the problem."""
        program, terms = self._statement.program, self._lazy.get("terms")
        return program if terms is None or terms.objective is None else program.without_risk()

    def _risks(self, name: str) -> Risks:
        if (risks := self._statement.risks) is None:
            raise UnavailableError(
                f"{name} needs outputs that are margins, but those of ratio_problem are ratios. "
                "Use risk_problem(..., loss='squared')."
            )
        if not risks.design.in_memory:
            raise dask_refusal(name)
        return risks

    def _written(self, name: str, pieces: tuple[Risk, ...]) -> Any:
        from .expressions import written

        program = self._statement.built
        return written(pieces, name, program.design, program.loss, self.coef, self.intercept)

    def _point(self, coef: Any, intercept: float) -> Point:
        design = self._statement.program.design
        coef, intercept = as_numbers("coef", coef), check_number("intercept", intercept)
        if coef.shape != (design.n_features,) or not np.isfinite(coef).all():
            raise InputError(
                f"coef must be {design.n_features} finite numbers, one for each feature of the "
                f"basis; got shape {coef.shape}."
            )
        if intercept and not design.has_intercept:
            raise InputError("intercept must be 0, as the problem has fit_intercept=False.")
        return Point(design.pack(coef, intercept))


def statement_of(problem: Problem) -> Statement:
    """Return a problem with the user's terms, and each of their parameters at its present value."""
    plain, terms = problem._statement, problem._lazy.get("terms")
    return plain.with_terms(terms.compiled(plain.built)) if terms else plain


def with_floor(problem: Problem, index: int, floor: float) -> Problem:
    """Return a builder's problem with a least value for one coefficient. It needs no CVXPY."""
    term = Term("floor", Entries(np.array([index]), -1.0), Inequality(), -floor)
    program = problem._statement.built
    return Problem(
        replace(problem._statement, built=replace(program, terms=(*program.terms, term)))
    )


def _convex(what: str, program: Program) -> Program:
    if not program.is_convex:
        raise InputError(
            f"{what} needs a convex problem, and the literal risk is not convex when the "
            "scenario's threshold is above 1/2. Use formulation='convex', or call solve()."
        )
    return program
