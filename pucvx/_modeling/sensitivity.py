"""How an optimum moves with the priors, the costs, `lam` and the rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._program.certificate import certify
from .._program.linearization import Linearization, NoDerivative
from .._program.program import Point, Program
from .._program.sample import Sample
from .._program.sets.balls import Balls
from .._program.sets.box import Box
from .._solvers.completion import completed
from .._solvers.convex_concave import majorant
from .._solvers.dispatch import choose_method
from .._solvers.solve import solve_convex
from .._task.arrays import Array, read_only, to_dense
from .._task.checks import check_choice
from .._task.data import dask_refusal
from .._task.errors import InputError, warn
from .._task.scenario import changed
from .statement import Statement

_PARAMETERS = ("train_prior", "test_prior", "cost_fn", "cost_fp", "lam")
#: The relative step at which a risk's few weights are differenced. They are smooth but for a = c.
_STEP = 1e-6
#: The two sides' derivatives are one if they differ by less than this share, or this little in all.
_SAME_SIDES, _NO_MOVE = 1e-4, 1e-7
#: A solution must pass at the first tolerance. It is refined to the last, or at least the second.
_LOOSE, _USUAL, _FINE = 1e-4, 1e-6, 1e-10
#: The system is dense, in so many parameters and entries of the rows at most.
_MOST_PARAMETERS, _MOST_ENTRIES = 3000, 2**27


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

    def __init__(self, statement: Statement, program: Program, point: Point) -> None:
        self._statement, self._program, self._point = statement, program, point
        self._system = Linearization.of(program, point)
        outer = (point.duals[each.name] for each in program.outer)
        self._rows: dict[Sample, _Rows] = {}
        self._multipliers = np.concatenate([[1.0], *outer])

    def __repr__(self) -> str:
        return f"Sensitivity({self._program.base.n_features} coefficients and the intercept)"

    def derivative(self, name: str, *, side: str | None = None) -> Array:
        r"""Return $d\theta/dp$ for a prior, a cost or `lam`.

        Parameters
        ----------
        name : {"train_prior", "test_prior", "cost_fn", "cost_fp", "lam"}
            The parameter $p$. A test prior that was left out moves with the training prior. In a
            minimax, $p$ moves by the same amount in every scenario.
        side : {"above", "below"}, optional
            The side from which to take it. The two differ where $a = c$, as with no shift and
            equal costs. Then the default is "above", with a warning.
        """
        check_choice("name", name, _PARAMETERS)
        if side is not None:
            check_choice("side", side, ("above", "below"))
        if name == "lam":
            pull = self._program.base.penalised * self._point.theta
            return self._response(pull[:, None], np.zeros((len(self._multipliers), 1)))[0]
        if side is not None:
            return self._in_scenario(name, 1 if side == "above" else -1)
        above, below = (self._in_scenario(name, sign) for sign in (1, -1))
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
        """
        samples = zip(
            ("positive", "unlabeled", "negative"), self._program.base.samples, strict=False
        )
        return {name: read_only(self._influence_of(sample)) for name, sample in samples}

    @cached_property
    def covariance(self) -> Array:
        r"""The covariance of $\theta$ over new samples, around the penalised population optimum.

        It is the sum of the outer products of the rows' influences, and takes the priors as exact.
        """
        program, rows = self._program, self._statement.origins.shared
        if not program.loss.is_smooth:
            raise NoDerivative(
                f"covariance needs a smooth loss, and {program.loss.title} has kinks, at which the "
                "rows' influences say nothing of its spread. Use the logistic or the squared loss."
            )
        samples = {block.sample for risk in program.risks for block in risk.blocks}
        if rows is None or not samples <= set(program.base.samples):
            raise NoDerivative(
                "covariance needs rows that were drawn independently, which checked rows, and "
                "those of on and mean_loss, need not be. Resample the table and solve again."
            )
        parts = dict(self.influence)
        if rows.size:
            parts["unlabeled"] = parts["unlabeled"].copy()
            parts["unlabeled"][rows] += parts.pop("positive")
        return read_only(sum(part.T @ part for part in parts.values()))

    def _in_scenario(self, name: str, sign: int) -> Array:
        """Differentiate the program on one side, by a difference of the second order."""
        statement = self._statement
        if statement.terms is not None and statement.terms.use_the_scenario:
            raise NoDerivative(
                f"The derivative in {name} cannot follow your own terms, into which risk() or "
                "false_alarm_rate has written a scenario. For a minimax, give risk_problem the "
                "scenarios; otherwise solve at two nearby values."
            )
        values = [getattr(scenario, name) for scenario in statement.origins.scenarios]
        room = [min(value, 1 - value) if name.endswith("prior") else value for value in values]
        step = sign * _STEP * min(room)

        def residuals(steps: int) -> tuple[Array, ...]:
            pairs = zip(statement.origins.scenarios, values, strict=True)
            moved = tuple(changed(each, **{name: value + steps * step}) for each, value in pairs)
            return self._residuals(statement.in_scenarios(moved))

        pull, values_move, bounds_move = (
            (4 * (one - none) - (two - none)) / (2 * step)
            for none, one, two in zip(self._here, residuals(1), residuals(2), strict=True)
        )
        return self._response(pull[:, None], values_move[:, None], bounds_move[:, None])[0]

    @cached_property
    def _here(self) -> tuple[Array, Array, Array]:
        return self._residuals(self._program)

    def _residuals(self, program: Program) -> tuple[Array, Array, Array]:
        """Return another program's gradient of the risks, their values, and its bounds' moves."""
        theta, risks = self._point.theta, program.risks
        values = np.array([risk.constant + np.sum(risk.linear * theta) for risk in risks])
        gradients = np.array([risk.linear + np.zeros(len(theta)) for risk in risks])
        for k, risk in enumerate(risks):
            for sample, share, slope in risk.blocks:
                rows = self._rows_of(sample)
                values[k] += (share, slope) @ rows.means
                gradients[k] += (share, slope) @ rows.gradients
        offsets = {t.name: np.broadcast_to(t.offset, len(t.operator)) for t in program.terms}
        bounds = [
            -offsets[face.name][face.entries] if face.name in offsets else 0.0 * face.entries
            for face in self._system.faces
        ]
        return self._multipliers @ gradients, values, np.concatenate([theta[:0], *bounds])

    def _rows_of(self, sample: Sample) -> "_Rows":
        if sample not in self._rows:
            self._rows[sample] = _Rows.of(sample, self._program, self._point.theta)
        return self._rows[sample]

    def _influence_of(self, sample: Sample) -> Array:
        rows, w = self._rows_of(sample), sample.weights
        blocks = (
            [b[1:] for b in risk.blocks if b.sample is sample] for risk in self._program.risks
        )
        weights = np.array([np.sum(own, axis=0) if own else [0.0, 0.0] for own in blocks])
        share, slope = own = self._multipliers @ weights
        pulls = rows.matrix * (share * rows.slopes + slope)[:, None] - own @ rows.gradients
        values = weights @ (rows.values - rows.means[:, None])
        return self._response(pulls.T, values) * w[:, None]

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


class _Rows(NamedTuple):
    """A sample's `matrix`, each row's loss and score as `values`, and the loss's `slopes`.

    `means` are those of the values, with their `gradients`. On a kink any slope will do, since the
    row is held there and its pull is taken up.
    """

    matrix: Array
    values: Array
    slopes: Array
    means: Array
    gradients: Array

    @classmethod
    def of(cls, sample: Sample, program: Program, theta: Array) -> "_Rows":
        design, w = replace(program.base, samples=(sample,)), sample.weights
        A, z = to_dense(design.matrix()), design.scores(theta)
        values, slopes = np.array([program.loss.value(z), z]), program.loss.derivative(z)
        return cls(A, values, slopes, values @ w, np.array([w * slopes, w]) @ A)


def exact_optimum(program: Program, point: Point) -> Point:
    """Return a solution's point, solved more finely if that is needed to see what binds."""
    convex = program if program.is_convex else majorant(program, point.theta)
    if not certify(convex, point := completed(convex, point, _LOOSE), _LOOSE)[1].ok:
        raise InputError(
            "solution is no optimum of this problem, so its KKT conditions do not hold there. Pass "
            "what this problem's solve returned."
        )
    has_faces = bool(program.terms) or program.has_outer or not program.loss.is_smooth
    if not (has_faces and program.is_convex) or certify(program, point, _FINE)[1].ok:
        return point
    finer = solve_convex(choose_method("auto", program), program, _FINE, {}, point)
    return finer.candidate.point if certify(program, finer.candidate.point, _USUAL)[1].ok else point


def check_differentiable(program: Program) -> None:
    """Refuse the programs whose optimum cannot be differentiated here."""
    design = program.design
    if not design.in_memory:
        raise dask_refusal("sensitivity")
    if design.size > _MOST_PARAMETERS or design.size * design.n_rows > _MOST_ENTRIES:
        raise InputError(
            f"sensitivity takes up to {_MOST_PARAMETERS:,} parameters and {_MOST_ENTRIES:,} "
            f"entries, but the problem has {design.size:,} on {design.n_rows:,} rows. Use fewer."
        )
    if program.n_auxiliary or not all(isinstance(t.set, Box | Balls) for t in program.terms):
        raise InputError(
            f"sensitivity cannot take the term {program.foreign_term}, which needs a cone "
            "or a variable of its own. Solve at two nearby values instead."
        )
    if not (program.loss.is_smooth or program.loss.kinks):
        raise InputError("sensitivity needs the loss to define derivative and curvature.")
