"""The multipliers of a solution under the names that users know, and what they say of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.validation import as_numbers
from ..program.certificate import stationarity_gradient
from ..program.design import dot
from ..program.program import Point, Program
from ..program.pu_risks import EmpiricalRisks
from .links import NoLink
from .predictor import Predictor

if TYPE_CHECKING:
    from ..cvxpy_terms.compiled import CompiledTerms

#: The loss's curvature is its change of slope over so wide an interval, which spreads out a kink.
_SPAN = 0.1
#: This share of the unit is added to the diagonal, to keep the Newton system solvable.
_LIFT_BY_UNIT = 1e-9
#: So is this share of the diagonal itself.
_LIFT_BY_DIAGONAL = 1e-12
#: A multiplier that is worth less than so many times the tolerance may be the solver's own error.
_BINDING = 10


@dataclass(frozen=True, eq=False)
class Duals:
    """Names the multipliers of a `program`, which is the one `built` with any user's `terms`."""

    built: Program
    program: Program
    terms: "CompiledTerms | None"
    risks: EmpiricalRisks | None

    def scenario_weights(self, point: Point) -> Array:
        """Return the multipliers of the scenarios, or of the maximum that has replaced them."""
        return self._mix(point) if self.is_replaced else self._own_mix(point).sum(axis=0)

    def active(self, program: Program, point: Point, tol: float) -> tuple[str, ...]:
        """Name the constraints that hold back a solution of `program`."""
        if not (point.is_finite and program.is_complete(point)):
            return ()
        names = []
        if (clamp := self._own_mix(point)[1:].sum()) > _BINDING * tol:
            names.append(f"the clamp (weight {clamp:.2g})")
        sizes = {t.name: t.size(program.typical) for t in program.terms if t.set.is_constraint}
        sizes |= {outer.name: outer.size for outer in program.outer if outer.set.is_constraint}
        least = _BINDING * tol * program.unit
        pulls = {
            name: 1.0 * (np.abs(point.duals[name]) * size > least / np.sqrt(np.size(size)))
            for name, size in sizes.items()
        }
        found = {f"the {t.name} bound": pulls[t.name] for t in self.built.terms if t.name in pulls}
        found |= self.terms.by_constraint(pulls) if self.terms else {}
        for name, pull in found.items():
            if count := np.count_nonzero(pull):
                names.append(f"{name} ({count} of {pull.size} entries)" if pull.size > 1 else name)
        return tuple(names)

    def public(self, point: Point) -> dict[str, Array]:
        """Return a point's multipliers as `Solution.duals` has them."""
        # The slopes are collected from any cluster, which a solution must be able to outlive.
        duals = {key: np.asarray(y) for key, y in point.duals.items() if key in self._plain_shapes}
        if self._is_one_clamp and "max_of" in point.duals:
            duals["clamp"] = np.array(point.duals["max_of"][0])
        if self.terms and (y := self.terms.block.gather(point.duals)) is not None:
            duals["cones"] = y
        return duals

    def read(self, duals: Mapping[str, ArrayLike] | None, n_rows: int) -> dict[str, Array]:
        """Undo `public`, for whichever are given. The slopes are for `n_rows` rows."""
        shapes = self._plain_shapes | {"loss": (n_rows,)}
        shapes |= {"clamp": ()} if self._is_one_clamp else {}
        shapes |= {"cones": (len(self.terms.block),)} if self.terms else {}
        given = _checked(duals, shapes)
        if (clamp := given.pop("clamp", None)) is not None:
            given["max_of"] = np.array([clamp, 1 - clamp])
        if self.terms and "cones" in given:
            given |= self.terms.block.scatter(given.pop("cones"))
        return given

    def with_distortion(self, model: Predictor, point: Point, lam: float) -> Predictor:
        """Return the model at a point, with how far the user's terms have moved it off its link."""
        if self.terms is None or not model._has_ratio:
            return model
        own = self.built.rescaled(lam=lam)
        duals = {term.name: point.duals[term.name] for term in own.terms if not term.is_implied}
        duals["max_of"] = self._own_mix(point).ravel()
        return replace(model, _distortion=_distortion(own, Point(point.theta, duals), model))

    def _own_mix(self, point: Point) -> Array:
        """Return a row of multipliers for the builder's risks, and another for any clamps."""
        count = self.built.objective.n_pieces
        mix = np.eye(count)[0] if self.is_replaced or count == 1 else self._mix(point)
        return mix.reshape(-1, len(self.risks.scenarios) if self.risks else 1)

    def _mix(self, point: Point) -> Array:
        """Return the multipliers of the program's first maximum: the builder's, if it has one."""
        simplices = self.program.simplices
        if not simplices.runs:
            return np.ones(1)
        mix = point.duals.get("max_of", simplices.vertex())
        mix = simplices.project(mix) if np.isfinite(mix).all() else simplices.vertex()
        return mix[simplices.runs[0]]

    @property
    def is_replaced(self) -> bool:
        """Whether a user's objective stands in place of the builder's risk."""
        return self.terms is not None and self.terms.replaces_risk

    @property
    def _is_one_clamp(self) -> bool:
        """Whether the program's only maximum is just that of one risk and its clamp."""
        is_clamped = self.risks is not None and self.risks.clamped and not self.is_replaced
        return is_clamped and self.program.objective.n_pieces == 2

    @cached_property
    def _plain_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the multipliers that users know by the program's own names."""
        hidden = self.terms.block.names if self.terms else set()
        if self._is_one_clamp:
            hidden.add("max_of")
        shapes = {"loss": (self.program.design.n_rows,)} | self.program.dual_shapes
        return {name: shape for name, shape in shapes.items() if name not in hidden}


def _checked(
    duals: Mapping[str, ArrayLike] | None, shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, Array]:
    if duals is not None and not isinstance(duals, Mapping):
        raise InputError(f"duals must be a dict like Solution.duals, with keys in {list(shapes)}.")
    given = {name: as_numbers(f"duals[{name!r}]", values) for name, values in (duals or {}).items()}
    for name, values in given.items():
        if values.shape != shapes.get(name):
            raise InputError(
                f"duals[{name!r}] with shape {values.shape} does not belong to this problem, "
                f"whose multipliers have the shapes {shapes}."
            )
    return given


def _distortion(own: Program, point: Point, model: Predictor) -> float:
    """Return the share by which the ratio would change, were the outputs scaled and shifted freely.

    `own` is the builder's program, at whose optimum the link holds. Terms that only narrow the
    choice of models, such as signs, leave scale and shift at their best; a cap on a rate does not.
    """
    design = own.design
    loss = own.loss
    theta = point.theta
    z = design.scores(theta)
    weights = abs(own.weighted(point.duals).weights)
    curvature = weights * (loss.derivative(z + _SPAN / 2) - loss.derivative(z - _SPAN / 2)) / _SPAN
    moves = [z, 0 * z + 1] if design.has_intercept else [z]
    hessian = np.array([[dot(curvature * a, b) for a in moves] for b in moves])
    hessian[0, 0] += own.ridge @ theta**2
    gradient = stationarity_gradient(own, point)
    slopes = [gradient @ theta, gradient[-1]][: len(moves)]
    # Where the outputs are constant, to scale them is to shift them.
    lift = np.diag(_LIFT_BY_UNIT * own.unit + _LIFT_BY_DIAGONAL * hessian.diagonal())
    step = np.linalg.solve(hessian + lift, slopes)
    moved = z - sum(length * move for length, move in zip(step, moves, strict=True))
    link = model._link
    assert not isinstance(link, NoLink)
    before, after = (link.ratio(each, model._scenario_or_least.train_prior) for each in (z, moved))
    return dot(weights, abs(before - after)) / (dot(weights, np.maximum(before, after)) or 1.0)
