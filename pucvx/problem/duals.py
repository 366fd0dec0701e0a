"""A problem as it stands at one solve, with its multipliers under the names that users know."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.scenario import Scenario
from ..data.validation import as_numbers
from ..program.program import Point, Program
from ..program.program_unit import in_its_own_unit
from ..program.pu_risks import EmpiricalRisks
from ..program.pu_risks_samples import Samples
from ..program.risks_risk import SumOfMaxima
from ..program.sets_box import Box
from ..program.terms import Entries
from ..program.terms_term import Term
from .duals_distortion import distortion
from .predictor_model import Model

if TYPE_CHECKING:
    from ..cvxpy_terms.compiled import CompiledTerms


#: A builder's objective and terms.
Written: TypeAlias = tuple[SumOfMaxima, tuple[Term, ...]]
#: A multiplier that is worth less than so many times the tolerance may be the solver's own error.
_BINDING = 10


class Origins(NamedTuple):
    """A builder's `scenarios`, how it would `write` others, and its `samples`."""

    scenarios: tuple[Scenario, ...]
    write: Callable[[tuple[Scenario, ...]], Written]
    samples: Samples


@dataclass(frozen=True, eq=False)
class Statement:
    """A program with the user's terms in it, and the model that a solve gives its coefficients.

    `built` is the builder's program. `risks` writes others on its samples, and `pn_weight` is the
    builder's argument. The literal risk descends from the solution of `warm_up`, the convex one.
    """

    built: Program
    blank: Model
    origins: Origins
    risks: EmpiricalRisks | None = None
    pn_weight: float | None = None
    warm_up: Program | None = None
    terms: "CompiledTerms | None" = None

    @cached_property
    def program(self) -> Program:
        """What is to be solved."""
        return self.built if self.terms is None else self.terms.added_to(self.built)

    def at(self, lam: float) -> Program:
        """Return what is to be solved at `lam`, in the unit that its certificate takes."""
        program = self.program.rescaled(lam=lam)
        return in_its_own_unit(program) if self._is_replaced else program

    @property
    def l1(self) -> float:
        """The weight of the builder's l1 penalty."""
        own = (term.set for term in self.built.terms if term.name == "l1")
        return next((float(box.high) for box in own if isinstance(box, Box)), 0.0)

    def with_l1(self, l1: float) -> "Statement":
        """Return the statement with another weight on the l1 penalty, which is the first term."""
        own = [Term("l1", Entries(np.arange(self.built.base.n_features)), Box(-l1, l1))] * bool(l1)

        def changed(program: Program) -> Program:
            return replace(program, terms=(*own, *(t for t in program.terms if t.name != "l1")))

        warm_up = self.warm_up and changed(self.warm_up)
        return replace(self, built=changed(self.built), warm_up=warm_up)

    def in_scenarios(self, scenarios: tuple[Scenario, ...]) -> Program:
        """Return what would be solved for other scenarios."""
        objective, terms = self.origins.write(scenarios)
        return replace(self, built=replace(self.built, objective=objective, terms=terms)).program

    def with_terms(self, terms: "CompiledTerms") -> "Statement":
        """Return the statement with a user's terms added."""
        warm_up = None if terms.replaces_risk else self.warm_up and terms.added_to(self.warm_up)
        return replace(self, warm_up=warm_up, terms=terms)

    def model(self, point: Point, lam: float) -> Model:
        """Return the model at a point, and how it is to be read."""
        coef, intercept = self.built.base.unpack(point.theta)
        model = replace(self.blank, coef=coef, intercept=intercept)
        if self.risks and len(self.risks.scenarios) > 1 and not self._is_replaced:
            model = replace(model, scenario=self.risks.scenario_at(self.scenario_weights(point)))
        if self.terms and self.program.is_complete(point) and point.is_finite:
            return self.with_distortion(model, point, lam)
        return model

    def with_distortion(self, model: Model, point: Point, lam: float) -> Model:
        """Return the model at a point, with how far the user's terms have moved it off its link."""
        if self.terms is None or not model.has_ratio:
            return model
        own = self.built.rescaled(lam=lam)
        duals = {term.name: point.duals[term.name] for term in own.terms if not term.is_implied}
        duals["max_of"] = self._own_mix(point).ravel()
        return replace(model, distortion=distortion(own, Point(point.theta, duals), model))

    def scenario_weights(self, point: Point) -> Array:
        """Return the multipliers of the scenarios, or of the maximum that has replaced them."""
        return self._mix(point) if self._is_replaced else self._own_mix(point).sum(axis=0)

    def active(self, program: Program, point: Point, tol: float) -> tuple[str, ...]:
        """Name the constraints that hold back a solution of `program`."""
        names = []
        if not (point.is_finite and program.is_complete(point)):
            return ()
        if (clamp := self._own_mix(point)[1:].sum()) > _BINDING * tol:
            names.append(f"the clamp (weight {clamp:.2g})")
        sizes = {t.name: t.size(program.typical) for t in program.terms if t.set.is_constraint}
        sizes |= {outer.name: outer.size for outer in program.outer if outer.set.is_constraint}
        least = _BINDING * tol * program.unit
        pulls = {
            name: 1.0 * (np.abs(point.duals[name]) * size > least / np.sqrt(np.size(size)))
            for name, size in sizes.items()
        }
        own = [term.name for term in self.built.terms if term.name in pulls]
        found = {f"the {name} bound": pulls[name] for name in own}
        found |= self.terms.by_constraint(pulls) if self.terms else {}
        for name, pull in found.items():
            if count := np.count_nonzero(pull):
                names.append(name + f" ({count} of {np.size(pull)} entries)" * (np.size(pull) > 1))
        return tuple(names)

    def public_duals(self, point: Point) -> dict[str, Array]:
        """Return a point's multipliers as `Solution.duals` has them."""
        # The slopes are collected from any cluster, which a solution must be able to outlive.
        duals = {key: np.asarray(y) for key, y in point.duals.items() if key in self._plain_shapes}
        if self._is_one_clamp and "max_of" in point.duals:
            duals["clamp"] = np.array(point.duals["max_of"][0])
        if self.terms and (y := self.terms.block.gather(point.duals)) is not None:
            duals["cones"] = y
        return duals

    def read_duals(self, duals: Mapping[str, ArrayLike] | None, n_rows: int) -> dict[str, Array]:
        """Undo `public_duals`, for whichever are given. The slopes are for `n_rows` rows."""
        shapes = self._plain_shapes | {"loss": (n_rows,)}
        shapes |= {"clamp": ()} if self._is_one_clamp else {}
        shapes |= {"cones": (len(self.terms.block),)} if self.terms else {}
        given = _checked(duals, shapes)
        if (clamp := given.pop("clamp", None)) is not None:
            given["max_of"] = np.array([clamp, 1 - clamp])
        if self.terms and "cones" in given:
            given |= self.terms.block.scatter(given.pop("cones"))
        return given

    def _mix(self, point: Point) -> Array:
        """Return the multipliers of the program's first maximum: the builder's, if it has one."""
        simplices = self.program.simplices
        if not simplices.runs:
            return np.ones(1)
        mix = point.duals.get("max_of", simplices.vertex())
        mix = simplices.project(mix) if np.isfinite(mix).all() else simplices.vertex()
        return mix[simplices.runs[0]]

    def _own_mix(self, point: Point) -> Array:
        """Return a row of multipliers for the builder's risks, and another for any clamps."""
        count = self.built.objective.n_pieces
        mix = np.eye(count)[0] if self._is_replaced or count == 1 else self._mix(point)
        return mix.reshape(-1, len(self.risks.scenarios) if self.risks else 1)

    @property
    def _is_replaced(self) -> bool:
        return self.terms is not None and self.terms.replaces_risk

    @property
    def _is_one_clamp(self) -> bool:
        """Whether the program's only maximum is just that of one risk and its clamp."""
        is_clamped = self.risks is not None and self.risks.clamped and not self._is_replaced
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
