"""How an optimum moves with the priors, the costs, `lam` and the rows.

The KKT conditions are linearised once, on the faces that bind. Each question is then a change to
the gradient, to the risks' values and to the faces' bounds, whose response that system gives.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.arrays import Array, read_only, to_dense
from ..data.errors import InputError, warn
from ..data.samples import dask_refusal
from ..data.validation import check_choice
from ..program.certificate import certify
from ..program.derivatives import Linearization, NoDerivative, RowIndex
from ..program.design import Gradient
from ..program.program import Point, Program
from ..program.sample import Sample
from ..program.terms import NO_SCORES
from ..solvers.dispatch import choose_method
from ..solvers.polish import completed
from ..solvers.solve import majorant, solve_convex

if TYPE_CHECKING:
    import cvxpy as cp

    from ..cvxpy_terms.row_sums import RowSums
    from .predictor import Solution
    from .problem import Problem

_PARAMETERS = ("train_prior", "test_prior", "cost_fn", "cost_fp", "lam")
#: The relative step at which a risk's few weights are differenced. They are smooth but for a = c.
_STEP = 1e-6
#: The two sides' derivatives are one if they differ by less than this share.
_SAME_SIDES = 1e-4
#: A derivative below this is rounding error, and so is such a difference between the sides.
_NO_MOVE = 1e-7
#: A solution must pass the certificate at this tolerance.
_LOOSE = 1e-4
#: It is then refined toward this tolerance, to see what binds.
_FINE = 1e-10
#: The refined point is taken if it passes at this one.
_USUAL = 1e-6
#: The system is dense, so it may have at most so many parameters.
_MOST_PARAMETERS = 3000
#: The rows are made dense too, and may have at most so many entries.
_MOST_ENTRIES = 2**27
_OTHER_SHAPE = (
    "The derivative is one-sided here: a term vanishes at this value, as one with a weight of zero "
    "does. Solve at a slightly different value."
)


class Sensitivity:
    r"""The derivatives of an optimum $\theta$, from `Problem.sensitivity`.

    Every vector holds `coef` and then `intercept`. The basis is held fixed, and so are the binding
    constraints, the zero coefficients and the rows on a kink. Where that gives no derivative, an
    `InputError` says why.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
    >>> problem = pucvx.risk_problem(data, pucvx.Scenario(0.4), loss="squared", lam=0)
    >>> problem.sensitivity(problem.solve()).derivative("train_prior").round(3)
    array([2.243, 2.841])
    """

    def __init__(self, problem: Problem, solution: Solution) -> None:
        theta = problem._point(solution.coef, solution.intercept).theta
        # The solution may come from a path, and so have other penalties than the problem's.
        if solution.l1 is not None and solution.l1 != problem._l1:
            problem = problem._with_l1(solution.l1)
        program = problem._at(problem._built.lam if solution.lam is None else solution.lam)
        _check_differentiable(program)
        self._problem = problem
        self._program = program
        self._point = point = _exact_optimum(problem, program, theta, solution.duals)
        self._system = Linearization.of(program, point)
        #: The weight of each of the program's risks in the Lagrangian.
        self._multipliers = np.concatenate([[1.0], *(point.duals[o.name] for o in program.outer)])
        self._rows: dict[tuple[Sample, float], _Rows] = {}
        self._matrices: dict[Sample, Array] = {}

    def __repr__(self) -> str:
        return f"Sensitivity({self._program.base.n_features} coefficients and the intercept)"

    def derivative(self, name: str | cp.Parameter, *, side: str | None = None) -> Array:
        r"""Return $d\theta/dp$ for a prior, a cost, `lam` or a parameter of your own.

        Parameters
        ----------
        name : {"train_prior", "test_prior", "cost_fn", "cost_fp", "lam"} or cvxpy.Parameter
            The parameter $p$, which may be a scalar that stands in your terms. A test prior that
            was left out moves with the training prior. In a minimax, $p$ moves by the same amount
            in every scenario. It also moves in the risks and rates of your terms, if they are
            written for the problem's scenario. Any other scenario stays, but for a training prior
            that it shares on the problem's own data.
        side : {"above", "below"}, optional
            The side from which to take it. The two differ where $a = c$, as with no shift and
            equal costs. Then the default is "above", with a warning.
        """
        if side is not None:
            check_choice("side", side, ("above", "below"))
        if hasattr(name, "is_scalar"):
            return self._in_parameter(name)
        check_choice("name", name, _PARAMETERS)
        if name == "lam":
            pull = self._program.base.penalised * self._point.theta
            return self._response(pull[:, None], np.zeros((len(self._multipliers), 1)))[0]
        if side is not None:
            return self._in_scenario(name, 1 if side == "above" else -1)
        above = self._in_scenario(name, 1)
        below = self._in_scenario(name, -1)
        if np.abs(above - below).max() <= _SAME_SIDES * np.abs(above).max() + _NO_MOVE:
            return (above + below) / 2
        warn(
            f"The derivative in {name} is one-sided: the convex risk has a kink where a = c, as "
            "with no shift and equal costs. This is the one from above. Pass side='above' or "
            "side='below' to choose."
        )
        return above

    @cached_property
    def influence(self) -> Mapping[str, Array]:
        r"""Each row's influence, as rows × parameters under "positive", "unlabeled" and "negative".

        It is $d\theta/d\epsilon$ when the row's weight is multiplied by $1 + \epsilon$, and its
        sample's weights are normalised again. Leaving the row out moves $\theta$ by about its
        negative. In one table a marked row is in two samples, so add its two parts.

        A row counts wherever it has entered, also through `output` or `on`. Other rows that `on`
        has brought come under "positive#2" and so on. Any others in `output` are constants.
        """
        by_row = self._by_row
        return {name: read_only(by_row[rows]) for name, rows in self._index.names.items()}

    @cached_property
    def covariance(self) -> Array:
        r"""The covariance of $\theta$ over new samples, around the penalised population optimum.

        It is the sum of the outer products of the rows' influences, and takes the priors as exact.
        """
        if not (loss := self._program.loss).is_smooth:
            raise NoDerivative(
                f"covariance needs a smooth loss, and {loss.title} has kinks, at which the "
                "rows' influences say nothing of its spread. Use the logistic or the squared loss."
            )
        by_case = np.zeros_like(self._by_row)
        np.add.at(by_case, self._index.cases, self._by_row)
        if reason := self._why_no_covariance():
            raise NoDerivative(f"covariance {reason}. Resample the table and solve again.")
        return read_only(by_case.T @ by_case)

    def _why_no_covariance(self) -> str | None:
        """Return why the spread of the optimum is not that of a sum of independent parts."""
        sums = self._sums.sums if self._sums else []
        if not self._index.is_independent:
            return "needs rows that were drawn independently, which checked rows need not be"
        if any(total.ties_rows for total in sums):
            return "needs means over single rows, but some term ties the outputs of several"
        if self._is_held_by_a_row():
            return "needs means over the rows, but a bound on the output of one of them binds"
        blocks = (block for risk in self._program.risks for block in risk.blocks)
        if not (sums or any(block.sample in self._index.samples for block in blocks)):
            return "is over new samples, but no row that output was given is in one"
        return None

    def _is_held_by_a_row(self) -> bool:
        """Tell whether the optimum rests on an extreme row, whose weight plays no part."""
        faces = {face.name: face.entries for face in self._system.faces}
        if any(term.on_scores and term.name in faces for term in self._program.terms):
            return True
        if self._problem._compiled is None or self._sums is None:
            return False
        held = {name: np.zeros(shape) for name, shape in self._program.dual_shapes.items()}
        for name in faces.keys() & held.keys():
            held[name][faces[name]] = 1
        return bool(self._problem._compiled.flagged(held) & {c.id for c in self._sums.bounds})

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex(self._problem._samples)

    @cached_property
    def _sums(self) -> RowSums | None:
        """The sums over rows in the user's terms. Finding them adds to the `_index`."""
        if self._problem._compiled is None:
            return None
        from ..cvxpy_terms.row_sums import RowSums

        source = self._problem._compiled.source
        return RowSums(source, self._index, self._program.level_loss, self._point.theta)

    @cached_property
    def _by_row(self) -> Array:
        """The influence of each row of the `_index`."""
        sums = self._sums
        total = np.zeros((len(self._index), self._program.base.n_features + 1))
        for sample, numbers in self._index.samples.items():
            np.add.at(total, numbers, self._influence_of(sample))
        if sums is not None:
            total += sum(self._influence_through(s.node, sums.parts(s)) for s in sums.sums)
        return total

    def _influence_through(self, node: cp.Expression, parts: Array) -> Array:
        """Return the rows' influence through a scalar of the user's, given their `parts` in it.

        Adding a constant to the scalar shows how θ follows its value, and how much of its gradient
        is in the Lagrangian's. All that follows from a constant is at most quadratic in it.
        """
        terms = self._problem._compiled
        assert terms is not None
        shifted = (
            self._problem._compile(terms.source.replaced(node, node + by)) for by in (1.0, -1.0)
        )
        above, below = (self._residuals(problem._program) for problem in shifted)
        change = _Residuals.combined((0.5, above), (-0.5, below))
        gradients = parts[:, :-1].T
        values = parts[:, -1]
        return self._response(
            change.lagrangian * gradients + np.outer(change.pull, values),
            np.outer(change.values, values),
            np.outer(change.bounds, values),
        )

    def _in_scenario(self, name: str, sign: int) -> Array:
        values = [getattr(scenario, name) for scenario in self._problem._scenarios]
        room = [min(value, 1 - value) if name.endswith("prior") else value for value in values]
        return self._along(partial(self._problem._in_scenarios, name), sign * _STEP * min(room))

    def _in_parameter(self, parameter: cp.Parameter) -> Array:
        terms = self._problem._compiled
        values = [value for each, value in (terms.parameters if terms else ()) if each is parameter]
        if terms is None or parameter.size > 1 or not values:
            raise InputError(
                f"name is {parameter!s:.60}, which is no scalar cp.Parameter of this problem's "
                "terms. Pass one that stands in a constraint, a penalty or the objective."
            )
        if self._program.loss.kinks and terms.source.has_in_a_mean_loss(parameter):
            raise NoDerivative(
                f"{parameter} moves the kinks of a mean_loss, which the derivative cannot follow. "
                "Use a smooth loss, or solve at two nearby values."
            )
        return self._along(
            lambda step: self._problem._compile(terms.at_values(parameter, step))._program,
            _STEP * (abs(values[0].item()) or 1.0),
        )

    def _along(self, program_at: Callable[[float], Program], step: float) -> Array:
        """Differentiate on one side, by a difference of the second order of some programs."""
        near, far = (self._residuals(program_at(steps * step)) for steps in (1, 2))
        change = _Residuals.combined(
            (-1.5 / step, self._here), (2 / step, near), (-0.5 / step, far)
        )
        return self._response(*(part[:, None] for part in change[:3]))[0]

    @cached_property
    def _here(self) -> _Residuals:
        return self._residuals(self._program)

    def _residuals(self, program: Program) -> _Residuals:
        """Return what another program of the same shape makes of this point and its multipliers."""
        theta = self._point.theta
        risks = program.risks
        if len(risks) != len(self._multipliers) or len(program.terms) != len(self._program.terms):
            raise NoDerivative(_OTHER_SHAPE)
        values = np.array([risk.constant + np.sum(risk.linear * theta) for risk in risks])
        gradients = np.array([risk.linear + np.zeros(len(theta)) for risk in risks])
        for k, risk in enumerate(risks):
            for sample, share, slope, tilt in risk.blocks:
                rows = self._rows_of(sample, tilt)
                values[k] += (share, slope) @ rows.means
                gradients[k] += (share, slope) @ rows.gradients
        pull = self._multipliers @ gradients
        lagrangian = self._multipliers @ values
        if program.extension is not None:
            pull = pull + program.extension.gradient(theta)
            lagrangian += program.extension.value(theta)

        z = program.design.scores(theta) if program.bounds_scores else NO_SCORES
        arguments = {term.name: term.argument(theta, z) for term in program.terms}
        for term in (term for term in program.terms if not term.is_implied):
            y = self._point.duals.get(term.name, theta[:0])
            if len(y) != len(term.operator):
                raise NoDerivative(_OTHER_SHAPE)
            lagrangian += y @ arguments[term.name]
            if term.is_users:
                term.pull(theta, y, own := Gradient(np.zeros_like(theta)))
                pull = pull + own.own
        for name, (entries, rows_there, curvature) in self._system.bends.items():
            pull = pull + arguments[name][entries] @ curvature @ rows_there
        bounds = [
            face.of(arguments[face.name]) if face.name in arguments else 0.0 * face.entries
            for face in self._system.faces
        ]
        return _Residuals(pull, values, np.concatenate([theta[:0], *bounds]), lagrangian)

    def _rows_of(self, sample: Sample, tilt: float) -> _Rows:
        if (sample, tilt) not in self._rows:
            loss = self._program.level_loss.tilted(tilt)
            matrix = self._matrix_of(sample)
            z = matrix @ self._point.theta + sample.offset
            values = np.array([loss.value(z), z])
            slopes = loss.derivative(z)
            gradients = np.array([sample.weights * slopes, sample.weights]) @ matrix
            self._rows[sample, tilt] = _Rows(values, slopes, values @ sample.weights, gradients)
        return self._rows[sample, tilt]

    def _matrix_of(self, sample: Sample) -> Array:
        if sample not in self._matrices:
            design = replace(self._program.base, samples=(sample,))
            self._matrices[sample] = to_dense(design.matrix())
        return self._matrices[sample]

    def _influence_of(self, sample: Sample) -> Array:
        """Return the influence of a sample's rows through the blocks that it is in."""
        slopes = np.zeros(sample.n_rows)
        gradient = np.zeros(len(self._point.theta))
        values = np.zeros((len(self._multipliers), sample.n_rows))
        for k, risk in enumerate(self._program.risks):
            for _, share, slope, tilt in (b for b in risk.blocks if b.sample is sample):
                rows = self._rows_of(sample, tilt)
                slopes += self._multipliers[k] * (share * rows.slopes + slope)
                gradient += self._multipliers[k] * ((share, slope) @ rows.gradients)
                values[k] += (share, slope) @ (rows.values - rows.means[:, None])
        pulls = self._matrix_of(sample) * slopes[:, None] - gradient
        return self._response(pulls.T, values) * sample.weights[:, None]

    def _response(self, pull: Array, values: Array, bounds: Array | float = 0.0) -> Array:
        """Return a row of the user's parameters for each column of changes to the program."""
        moves = [
            np.zeros((len(face.rows), pull.shape[1])) if face.risks is None else face.risks @ values
            for face in self._system.faces
        ]
        theta = self._system.response(pull, np.vstack([values[:0], *moves]) + bounds)
        design = self._program.base
        if design.has_intercept and design.origin is None:
            return theta.T
        coef, intercept = design.split(theta)
        shift = np.zeros(pull.shape[1]) if design.origin is None else design.origin @ coef
        return np.vstack([coef, intercept - shift]).T


class _Residuals(NamedTuple):
    """A program's `pull` on θ, its risks' `values`, its faces' `bounds`, and its `lagrangian`.

    Each leaves out some parts that neither a scenario nor a user's term can change.
    """

    pull: Array
    values: Array
    bounds: Array
    lagrangian: Array

    @classmethod
    def combined(cls, *parts: tuple[float, _Residuals]) -> _Residuals:
        """Return a difference quotient: the sum of some residuals, each times its factor."""
        first = parts[0][1]
        # The factors sum to zero, and taking the first off leaves no rounding where none differs.
        moves = ([f * (b - a) for a, b in zip(first, each, strict=True)] for f, each in parts)
        return cls(*(np.sum(field, axis=0) for field in zip(*moves, strict=True)))


class _Rows(NamedTuple):
    """Each row's loss and score as `values`, and the loss's `slopes`.

    `means` are those of the values, with their `gradients`. On a kink any slope will do, since the
    row is held there and its pull is taken up.
    """

    values: Array
    slopes: Array
    means: Array
    gradients: Array


def _check_differentiable(program: Program) -> None:
    """Refuse the programs whose optimum cannot be differentiated here."""
    design = program.design
    if not design.in_memory:
        raise dask_refusal("sensitivity")
    if design.size > _MOST_PARAMETERS or design.size * design.n_rows > _MOST_ENTRIES:
        raise InputError(
            f"sensitivity takes up to {_MOST_PARAMETERS:,} parameters and {_MOST_ENTRIES:,} "
            f"entries, but the problem has {design.size:,} on {design.n_rows:,} rows. Use fewer."
        )
    if program.n_auxiliary or not all(term.set.can_project for term in program.terms):
        raise InputError(
            f"sensitivity cannot take the term {program.foreign_term}, which needs a cone "
            "or a variable of its own. Solve at two nearby values instead."
        )
    if not (program.loss.is_smooth or program.loss.kinks):
        raise InputError("sensitivity needs the loss to define derivative and curvature.")


def _exact_optimum(
    problem: Problem, program: Program, theta: Array, duals: Mapping[str, Array]
) -> Point:
    """Return a solution's point, solved more finely if that is needed to see what binds.

    The multipliers of a stationary point are those of the convex program that touches there.
    """
    convex = program if program.is_convex else majorant(program, theta)
    point = Point(theta, problem._duals.read(duals, convex.design.n_rows))
    point = completed(convex, point, _LOOSE)
    if not certify(convex, point, _LOOSE)[1].ok:
        raise InputError(
            "solution is no optimum of this problem, so its KKT conditions do not hold there. Pass "
            "what this problem's solve returned."
        )
    has_faces = bool(program.terms) or program.has_outer or not program.loss.is_smooth
    if has_faces and not certify(convex, point, _FINE)[1].ok:
        finer = solve_convex(choose_method("auto", convex), convex, _FINE, {}, point).candidate
        point = finer.point if certify(convex, finer.point, _USUAL)[1].ok else point
    if convex is program or "loss" not in point.duals:
        return point
    # The rows whose loss is concave come first, and were replaced by their tangents.
    slopes = program.loss.derivative(program.design.scores(point.theta))
    slopes[len(slopes) - len(point.duals["loss"]) :] = point.duals["loss"]
    return replace(point, duals=point.duals | {"loss": slopes})
