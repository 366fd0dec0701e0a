"""An unsolved problem, and all that can be done with one.

A `Problem` holds the program that a builder wrote, and any CVXPY terms that a user has added. Those
may have parameters, so whatever needs the whole program first calls `_compile`. That returns a copy
in which the terms are arrays too, and whose `_program` is what the solvers and the certificate see.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array, is_dask
from ..data.errors import InputError, UnavailableError
from ..data.samples import PUData, dask_refusal, refuse_dask
from ..data.scenario import Scenario, changed, scenarios_in
from ..data.tables.containers import TableLike
from ..data.validation import as_numbers, check_flag, check_number, check_positive, check_type
from ..program.certificate import KKTReport, certify
from ..program.program import Point, Program, in_its_own_unit
from ..program.pu_risks import EmpiricalRisks, Samples
from ..program.risks import SumOfMaxima
from ..program.sets import Box, Inequality
from ..program.terms import Entries, Term
from ..solvers.interface import QP, Solver
from ..solvers.polish import completed
from ..solvers.solve import majorant
from .duals import Duals
from .predictor import Predictor, Solution
from .sensitivity import Sensitivity
from .solving import Path

if TYPE_CHECKING:
    import cvxpy as cp

    from ..cvxpy_terms.compiled import CompiledTerms
    from ..cvxpy_terms.expressions import LossVector, RisksOnData
    from ..cvxpy_terms.user_terms import UserTerms

#: Multipliers that a point lacks are found to this tolerance.
_TOL = 1e-6
#: A builder's objective and terms.
Written: TypeAlias = tuple[SumOfMaxima, tuple[Term, ...]]


class _Lazy(TypedDict, total=False):
    """The parts of a problem that need CVXPY, and so are made when they are first asked for."""

    terms: UserTerms
    risks: RisksOnData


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

    #: What the builder wrote, and the model that a solve gives its coefficients.
    _built: Program
    _blank: Predictor
    #: The builder's scenarios and samples, and how it would write the program for other scenarios.
    _scenarios: tuple[Scenario, ...]
    _samples: Samples
    _write: Callable[[tuple[Scenario, ...]], Written]
    #: What writes further risks on those samples, and the builder's argument `pn_weight`.
    _risks: EmpiricalRisks | None = None
    _pn_weight: float | None = None
    #: The convex program from whose solution the literal risk descends.
    _warm_up: Program | None = None
    #: The user's terms as arrays. Only the copy that `_compile` returns has them.
    _compiled: CompiledTerms | None = None
    #: Holds the CVXPY side once it exists, so that CVXPY is imported only when it is used.
    _lazy: _Lazy = field(default_factory=_Lazy)

    def __repr__(self) -> str:
        return f"Problem({self._built.base.n_features} coefficients, lam={self._built.lam:g})"

    @property
    def coef(self) -> cp.Variable:
        """The CVXPY variable $w$. Solving gives it no value: read `Solution.coef`."""
        return self._terms.variables.coef

    @property
    def intercept(self) -> cp.Expression:
        """The CVXPY variable $b$, or the constant 0 if there is no intercept."""
        return self._terms.variables.intercept

    def output(self, X: TableLike) -> cp.Expression:
        r"""Return the CVXPY expression $\phi(X) w + b$, with one entry for each row of `X`.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns, in memory.
        """
        from ..cvxpy_terms.expressions import Features

        refuse_dask("output", X)
        features = self._blank.basis.transform(self._blank._inputs.read(X, guard=False))
        return Features(features.copy()) @ self.coef + self.intercept

    def risk(self, scenario: Scenario | Sequence[Scenario] | None = None) -> cp.Expression:
        """Return a scenario's convex risk as a CVXPY expression.

        It has the problem's loss, `pn_weight` and clamp, and no penalty. Of several scenarios, it
        is the largest. Only under the double hinge is it an error rate, so with any other loss the
        risks of different scenarios may be summed, but not compared.

        Parameters
        ----------
        scenario : Scenario or sequence of them, optional
            The priors and costs. The default is the problem's own.

        Examples
        --------
        >>> import cvxpy as cp, pucvx
        >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
        >>> problem = pucvx.risk_problem(data, pucvx.Scenario(0.4))
        >>> rare, common = (problem.risk(pucvx.Scenario(0.4, prior)) for prior in (0.1, 0.8))
        >>> problem.minimize(cp.maximum(rare, common)).solve().solver
        'native'
        """
        return self._on_own_data("risk").risk(scenario)

    @property
    def miss_rate(self) -> cp.Expression:
        r"""The CVXPY expression $E_P[\ell(g)]$, a surrogate of the share of positives missed."""
        return self._on_own_data("miss_rate").miss_rate

    @property
    def false_alarm_rate(self) -> cp.Expression:
        r"""The CVXPY expression $(E_U[\max(1 + g, 0)] - \pi E_P[1 + g]) / (2 - 2\pi)$.

        It is a surrogate of the share of negatives flagged, and needs the double hinge. Known
        negatives have their `pn_weight` in it, and over several training priors it is the largest.
        """
        return self._on_own_data("false_alarm_rate").false_alarm_rate

    @property
    def alert_rate(self) -> cp.Expression:
        r"""The CVXPY expression $E_U[\ell(-g)]$, a surrogate of the share of U flagged."""
        return self._on_own_data("alert_rate").alert_rate

    def on(
        self, data: PUData, scenario: Scenario | Sequence[Scenario] | None = None
    ) -> RisksOnData:
        """Return the risk and the rates of other data, in this problem's variables and basis.

        Parameters
        ----------
        data : PUData
            Samples with the training columns, such as the rows of one group.
        scenario : Scenario or sequence of them, optional
            The priors and costs of `data`. The default is the problem's own, which takes the
            share of positives in `data` to be the problem's training prior.

        Returns
        -------
        object
            Its `risk(scenario=None)`, `miss_rate`, `false_alarm_rate` and `alert_rate` are those of
            this class, with the problem's loss and clamp. Known negatives in `data` get the
            problem's `pn_weight` if it was given one, and otherwise count by their precision.

        Examples
        --------
        >>> import cvxpy as cp, pucvx
        >>> north = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
        >>> south = pucvx.PUData([[3.0], [2.5]], [[1.0], [3.0], [0.0], [0.5]])
        >>> problem = pucvx.risk_problem(north, pucvx.Scenario(0.3))
        >>> worst = cp.maximum(problem.risk(), problem.on(south).risk())
        >>> problem.minimize(worst).solve().solver
        'native'
        """
        from ..cvxpy_terms.expressions import RisksOnData

        own = self._require_risks("on")
        check_type("data", data, PUData)
        rows = data.read_again(self._blank._inputs, "data")
        if is_dask(rows.kind) == own.samples.unlabeled.in_memory:
            raise InputError(
                "data must be Dask arrays if the problem's own samples are, and in memory if those "
                "are. Convert it with dask.array.from_array, or with .compute()."
            )
        scenarios = own.scenarios if scenario is None else scenarios_in(scenario)
        samples = Samples.of(rows, self._blank.basis, self._built.base.origin)
        pn_weight = samples.pn_weight(scenarios, self._pn_weight)
        risks = replace(own, samples=samples, scenarios=scenarios, pn_weight=pn_weight)
        return RisksOnData(risks, self._terms.variables, rows.marked_share)

    def mean_loss(
        self, output: cp.Expression, positive: ArrayLike = 1.0, negative: ArrayLike = 0.0
    ) -> cp.Expression:
        r"""Return a weighted mean of the problem's loss, as a CVXPY expression.

        For the $n$ entries $z_i$ of `output`, that is

        $$\frac1n \sum_i p_i\,\ell(z_i) + q_i\,\ell(-z_i)
        = \frac1n \sum_i (p_i + q_i)\,\ell(z_i) + q_i z_i.$$

        Parameters
        ----------
        output : cvxpy.Expression
            Any affine expression of `coef` and `intercept`, such as ``output(X)`` or the
            difference of two outputs.
        positive, negative : float or array-like
            The weights $p$ and $q$: one number, or one for each entry, by position. Either may be
            negative, as long as $p_i + q_i \ge 0$.

        Raises
        ------
        InputError
            If $p_i + q_i < 0$ in some row, where the mean would not be convex.

        Examples
        --------
        A surrogate of the share of pairs of a positive and an unlabeled row that are misordered:

        >>> import pucvx
        >>> P, U = [[1.0], [2.0], [0.5]], [[0.0], [1.5], [1.0]]
        >>> problem = pucvx.risk_problem(pucvx.PUData(P, U), pucvx.Scenario(0.4))
        >>> pairs = problem.mean_loss(problem.output(P) - problem.output(U))
        >>> solution = problem.minimize(pairs).solve()
        >>> solution.solver, solution.coef.round(3)
        ('native', array([1.]))
        """
        vector = self._losses("mean_loss", output, positive, negative)
        return vector.summed(np.full(vector.size, 1 / vector.size))

    def losses(
        self, output: cp.Expression, positive: ArrayLike = 1.0, negative: ArrayLike = 0.0
    ) -> cp.Expression:
        r"""Return each row's loss, $p_i\,\ell(z_i) + q_i\,\ell(-z_i)$, as a CVXPY vector.

        Its mean is `mean_loss`, and any DCP use of it is solved and certified. The native solver
        takes its weighted sums, and its `cp.cvar`, `cp.sum_largest` or `cp.max` as a penalty or
        under a bound.

        Parameters
        ----------
        output, positive, negative
            As for `mean_loss`.

        Examples
        --------
        >>> import cvxpy as cp, pucvx
        >>> data = pucvx.PUData([[1.0], [2.0], [-1.5], [3.0]], [[0.0], [1.5], [-1.0], [-2.0]])
        >>> problem = pucvx.risk_problem(data, pucvx.Scenario(0.4))
        >>> worst_half = cp.cvar(problem.losses(problem.output(data.positive)), 0.5)
        >>> solution = problem.subject_to(worst_half <= 0.05).solve()
        >>> solution.solver, round(problem.evaluate(worst_half, solution), 4)
        ('native', 0.05)
        """
        return self._losses("losses", output, positive, negative)

    def minimize(self, expression: cp.Expression) -> Problem:
        """Return a new problem on the same variables, with a convex scalar in place of the risk.

        The penalties and constraints stay. Sums, multiples and maxima of risks, rates and mean
        losses keep the native solver.

        Parameters
        ----------
        expression : cvxpy.Expression
            A convex scalar, written with this problem's `coef`, `intercept`, `output`, risks and
            rates.
        """
        return replace(self, _lazy={"terms": self._terms.minimize(expression)})

    def subject_to(self, *constraints: cp.Constraint | list[cp.Constraint]) -> Problem:
        """Return a new problem on the same variables, with more DCP constraints.

        The native solver takes those that are affine in `coef` and `intercept`, bounds on `abs`,
        `norm`, `norm_inf` or `max` of affine expressions, and caps on risks, rates, mean losses and
        the worst `losses`.

        Parameters
        ----------
        *constraints : cvxpy.Constraint
            Constraints on this problem's variables, one by one or in a list.
        """
        return replace(self, _lazy={"terms": self._terms.subject_to(constraints)})

    def penalized(self, expression: cp.Expression) -> Problem:
        """Return a new problem on the same variables, with a convex scalar in the objective.

        The native solver takes weighted sums of risks, of the worst `losses`, and of the squares,
        quadratic forms, norms and absolute values of affine expressions.

        Parameters
        ----------
        expression : cvxpy.Expression
            A convex scalar, written with this problem's `coef`, `intercept`, `output`, risks and
            rates.
        """
        return replace(self, _lazy={"terms": self._terms.penalized(expression)})

    def solve(
        self,
        solver: str | Solver = "auto",
        *,
        tol: float = 1e-6,
        options: Mapping[str, object] | None = None,
        check: bool = True,
        polish: bool = True,
    ) -> Solution:
        """Solve the problem and certify the answer.

        Parameters
        ----------
        solver : str or Solver
            "native", the name of an installed CVXPY solver in any letter case, or a `Solver`.
            "auto" is native where that applies, else Clarabel. Under terms of your own,
            it is also Clarabel, with a warning, if the native solver fails.
        tol : float
            The bound on each relative KKT residual.
        options : dict, optional
            Passed to the solver. "max_iter" is understood for every solver that we configure.
        check : bool
            If False, return an inaccurate solution instead of raising.
        polish : bool
            If False, another solver's answer is judged without our active-set step, as is fair in
            comparing solvers.

        Raises
        ------
        SolveError
            If the certificate fails; `UnboundedError` or `InfeasibleError` if there is no optimum.
        """
        lam = self._built.lam
        polish = check_flag("polish", polish)
        path = Path(self._compile(), [lam], solver, tol, options, polish=polish)
        return path.solve(lam, check)

    def solve_path(
        self,
        lams: Iterable[float] | None = None,
        solver: str | Solver = "auto",
        *,
        tol: float = 1e-6,
        options: Mapping[str, object] | None = None,
        check: bool = True,
        polish: bool = True,
        l1: Iterable[float] | None = None,
    ) -> list[Solution]:
        """Solve for each `lam` in `lams`, sharing work; the solutions come in the order given.

        Parameters
        ----------
        lams : sequence of float
            The weights of the ridge penalty.
        solver, tol, options, check, polish
            As for `solve`. A value at which there is no optimum raises, whatever `check` is.
        l1 : sequence of float, optional
            Weights of the l1 penalty, to solve for in place of `lams`, at the problem's own `lam`.
        """
        if (lams is None) == (l1 is None):
            raise InputError(
                "solve_path needs either lams or l1, the values to solve at. Pass one."
            )
        problem = self._compile()
        polish = check_flag("polish", polish)
        path = partial(Path, solver=solver, tol=tol, options=options, polish=polish)
        if l1 is not None:
            lam = self._built.lam
            weights = _weights("l1", l1)
            solved = {w: path(problem._with_l1(w), [lam]).solve(lam, check) for w in set(weights)}
        else:
            weights = _weights("lams", lams)
            descending = sorted(set(weights), reverse=True)
            walk = path(problem, descending)
            solved = {lam: walk.solve(lam, check) for lam in descending}
        return [solved[weight] for weight in weights]

    def sensitivity(self, solution: Solution) -> Sensitivity:
        """Return the derivatives of a `solution` of this problem, or of one of its paths.

        They come from differentiating the KKT conditions, under `l1`, groups, affine constraints,
        caps, the clamp and a minimax too. See `Sensitivity`.

        Parameters
        ----------
        solution : Solution
            A solution of this problem.
        """
        check_type("solution", solution, Solution)
        return Sensitivity(self._compile(), solution)

    def evaluate(self, expression: cp.Expression, solution: Predictor) -> float | Array:
        """Return the value at a `solution` of any expression in this problem's variables.

        Parameters
        ----------
        expression : cvxpy.Expression
            Any expression in this problem's variables. It need not be convex.
        solution : Solution
            A solution of this problem.

        Examples
        --------
        >>> import pucvx
        >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
        >>> problem = pucvx.risk_problem(data, pucvx.Scenario(0.4))
        >>> problem.evaluate(problem.miss_rate, problem.predictor([0.5]))
        0.125
        """
        from ..cvxpy_terms.variables import value_at

        check_type("solution", solution, Predictor)
        values = self._terms.variables.values(self._point(solution.coef, solution.intercept).theta)
        own = solution.variables if isinstance(solution, Solution) else {}
        if own and (terms := self._compile()._compiled):
            values |= terms.by_id(own)
        return value_at(expression, values)

    def predictor(self, coef: ArrayLike, intercept: float = 0.0) -> Predictor:
        """Return the classifier of a point that was found elsewhere. It has no certificate.

        It reads its outputs by the link of the builder's risk. Under terms of your own, it gives no
        probabilities if they are uncalibrated there.

        Parameters
        ----------
        coef : array-like
            One coefficient for each feature of the basis.
        intercept : float
            It must be zero if the problem has no intercept.
        """
        point = self._point(coef, intercept)
        model = replace(self._blank, coef=np.array(coef, dtype=float), intercept=float(intercept))
        if not (model._has_ratio and self._lazy.get("terms")):
            return model
        problem = self._compile()
        if self._built.terms or self._built.has_outer:
            point = completed(problem._at(self._built.lam), point, _TOL)
        return problem._duals.with_distortion(model, point, self._built.lam)

    def value(self, coef: ArrayLike, intercept: float = 0.0) -> float:
        """Return the objective at any point, whether or not it meets the constraints.

        Parameters
        ----------
        coef : array-like
            One coefficient for each feature of the basis.
        intercept : float
            It must be zero if the problem has no intercept.
        """
        point = self._point(coef, intercept)
        value = self._own.value(point)
        if terms := self._lazy.get("terms"):
            value += terms.cost_at(*self._built.base.unpack(point.theta))
        return value

    def certify(
        self,
        coef: ArrayLike,
        intercept: float = 0.0,
        duals: Mapping[str, ArrayLike] | None = None,
        *,
        tol: float = 1e-6,
    ) -> KKTReport:
        """Return the KKT report of any point.

        The point itself is never moved. For a non-convex problem, the report is that of the convex
        subproblem taken at the point.

        Parameters
        ----------
        coef : array-like
            One coefficient for each feature of the basis.
        intercept : float
            It must be zero if the problem has no intercept.
        duals : dict, optional
            Multipliers in the form of `Solution.duals`. The best ones are found for any that are
            left out, which may take a solve.
        tol : float
            The bound on each relative KKT residual.
        """
        tol = check_positive("tol", tol)
        point = self._point(coef, intercept)
        problem = self._compile()
        program = problem._at(self._built.lam)
        if not program.is_convex:
            program = majorant(program, point.theta)
        point = replace(point, duals=problem._duals.read(duals, program.design.n_rows))
        return certify(program, completed(program, point, tol), tol)[1]

    def to_cvxpy(self) -> cp.Problem:
        """Return a `cvxpy.Problem` in `coef` and `intercept`. Solving that gives no certificate."""
        return self._terms.to_cvxpy(_convex("to_cvxpy", self._own))

    def to_qp(self) -> QP:
        """Return the problem's matrices as a `QP`, if it is one."""
        from ..solvers.external import QuadraticForm

        return QuadraticForm(_convex("to_qp", self._compile()._program)).qp

    def _compile(self, terms: UserTerms | None = None) -> Problem:
        """Return the problem with its own or other terms as arrays, at their parameters' values."""
        terms = terms or self._lazy.get("terms")
        if not terms:
            return self
        from ..cvxpy_terms.compiled import CompiledTerms

        return replace(self, _compiled=CompiledTerms(terms, self._built))

    @cached_property
    def _program(self) -> Program:
        """What is to be solved: the builder's program, with any terms that have been compiled."""
        return self._built if self._compiled is None else self._compiled.added_to(self._built)

    def _at(self, lam: float) -> Program:
        """Return what is to be solved at `lam`, in the unit that its certificate takes."""
        program = self._program.rescaled(lam=lam)
        return in_its_own_unit(program) if self._duals.is_replaced else program

    def _in_scenarios(self, name: str, step: float) -> Program:
        """Return what would be solved if a prior or a cost were greater by a `step`."""

        def moved(scenario: Scenario) -> Scenario:
            return changed(scenario, **{name: getattr(scenario, name) + step})

        def in_a_term(scenario: Scenario, is_on_own_data: bool) -> Scenario:
            priors = [each.train_prior for each in self._scenarios]
            shares_prior = (
                is_on_own_data and name == "train_prior" and scenario.train_prior in priors
            )
            return moved(scenario) if shares_prior or scenario in self._scenarios else scenario

        objective, terms = self._write(tuple(map(moved, self._scenarios)))
        other = replace(self, _built=replace(self._built, objective=objective, terms=terms))
        if self._compiled is None or not self._compiled.use_the_scenario:
            return other._program
        return other._compile(
            self._compiled.source.in_scenarios(in_a_term, self._samples, self._pn_weight)
        )._program

    @property
    def _l1(self) -> float:
        """The weight of the builder's l1 penalty."""
        own = (term.set for term in self._built.terms if term.name == "l1")
        return next((float(box.high) for box in own if isinstance(box, Box)), 0.0)

    def _with_l1(self, l1: float) -> Problem:
        """Return the problem with another weight on the l1 penalty, which is the first term."""
        own = l1_terms(l1, self._built.base.n_features)

        def changed(program: Program) -> Program:
            return replace(program, terms=(*own, *(t for t in program.terms if t.name != "l1")))

        warm_up = self._warm_up and changed(self._warm_up)
        return replace(self, _built=changed(self._built), _warm_up=warm_up)

    def _with_floor(self, index: int, floor: float) -> Problem:
        """Return the problem with a least value for one coefficient. It needs no CVXPY."""
        term = Term("floor", Entries(np.array([index]), -1.0), Inequality(), -floor)
        return replace(self, _built=replace(self._built, terms=(*self._built.terms, term)))

    @cached_property
    def _duals(self) -> Duals:
        return Duals(self._built, self._program, self._compiled, self._risks)

    def _model(self, point: Point, lam: float) -> Predictor:
        """Return the model at a point, and how it is to be read."""
        coef, intercept = self._built.base.unpack(point.theta)
        model = replace(self._blank, coef=coef, intercept=intercept)
        if self._risks and len(self._scenarios) > 1 and not self._duals.is_replaced:
            mix = self._duals.scenario_weights(point)
            model = replace(model, scenario=self._risks.scenario_at(mix))
        if self._compiled and self._program.is_complete(point) and point.is_finite:
            return self._duals.with_distortion(model, point, lam)
        return model

    @property
    def _terms(self) -> UserTerms:
        """The CVXPY variables and the user's terms, which are made at the first call."""
        from ..cvxpy_terms.user_terms import UserTerms
        from ..cvxpy_terms.variables import Variables
        from ..solvers.cvxpy_model import CVXPY_LOCK

        with CVXPY_LOCK:
            if "terms" not in self._lazy:
                self._lazy["terms"] = UserTerms(Variables.of(self._built.base))
        return self._lazy["terms"]

    @property
    def _own(self) -> Program:
        """The builder's part of the problem."""
        terms = self._lazy.get("terms")
        if terms is None or terms.objective is None:
            return self._built
        return replace(self._built, objective=SumOfMaxima())

    def _require_risks(self, name: str) -> EmpiricalRisks:
        if self._risks is None:
            raise UnavailableError(
                f"{name} needs outputs that are margins, but those of ratio_problem are ratios. "
                "Use risk_problem(..., loss='squared')."
            )
        return self._risks

    def _losses(
        self, name: str, output: cp.Expression, positive: ArrayLike, negative: ArrayLike
    ) -> LossVector:
        from ..cvxpy_terms.expressions import losses

        if not self._built.base.in_memory:
            raise dask_refusal(name)
        return losses(self._require_risks(name).loss, output, positive, negative)

    def _on_own_data(self, name: str) -> RisksOnData:
        from ..cvxpy_terms.expressions import RisksOnData

        own = RisksOnData(self._require_risks(name), self._terms.variables)
        return self._lazy.setdefault("risks", own)

    def _point(self, coef: ArrayLike, intercept: float) -> Point:
        """Check a user's coefficients, and return them as a point of the program."""
        design = self._built.base
        coef = as_numbers("coef", coef)
        intercept = check_number("intercept", intercept)
        if coef.shape != (design.n_features,) or not np.isfinite(coef).all():
            raise InputError(
                f"coef must be {design.n_features} finite numbers, one for each feature of the "
                f"basis; got shape {coef.shape}."
            )
        if intercept and not design.has_intercept:
            raise InputError("intercept must be 0, as the problem has fit_intercept=False.")
        return Point(design.pack(coef, intercept))


def l1_terms(l1: float, n_features: int) -> tuple[Term, ...]:
    """Return the term of the l1 penalty, unless its weight is zero."""
    return (Term("l1", Entries(np.arange(n_features)), Box(-l1, l1)),) if l1 else ()


def _weights(name: str, values: Iterable[float] | None) -> list[float]:
    if values is None or not np.iterable(values):
        raise InputError(f"{name} must be a sequence of numbers, got {values!r}.")
    return [check_positive(f"Each of {name}", value, or_zero=True) for value in values]


def _convex(what: str, program: Program) -> Program:
    if not program.is_convex:
        raise InputError(
            f"{what} needs a convex problem, and the literal risk is not convex when the "
            "scenario's threshold is above 1/2. Use formulation='convex', or call solve()."
        )
    return program
