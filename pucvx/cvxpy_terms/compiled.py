"""Users' terms as the arrays of a program, and the way back to their constraints and variables.

We read the risks, and the rest if it has a native form. If not, CVXPY compiles it to a conic one.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

import cvxpy as cp
import numpy as np

from ..data.arrays import Array, to_dense
from ..data.samples import dask_refusal
from ..program.conic import BlockTerms
from ..program.program import Program
from ..program.risks import SumOfMaxima
from ..solvers.conic_form import ConicForm
from ..solvers.cvxpy_model import CVXPY_LOCK
from .affine import is_equality, is_relation, sign_of
from .expressions import check_bounds
from .native_form import ForeignTermError, NativeForm
from .risk_reader import RiskReader, addends, has_risk
from .user_terms import UserTerms, check_values, ready_to_compile
from .variables import Node, Valuation, nodes_of, shortened
from .witness import ConicTerms, Probe, Reading, Witness

#: Each reading is held against CVXPY's value at so many random points, and at the solution.
_PROBES = 3


class CompiledTerms:
    """The terms of a builder's program `built`, with each parameter at its present value."""

    def __init__(self, terms: UserTerms, built: Program) -> None:
        started = time.perf_counter()
        self._variables = terms.variables
        #: The terms as the user has them, which can be compiled again with a change.
        self.source = terms
        self.replaces_risk = terms.objective is not None
        self.constraints = [term.checked for term in terms.all_constraints]
        checked = [term.checked for term in terms.all]
        for term in checked:
            check_values(term)
        titles = {getattr(node, "title", "") for term in checked for node in nodes_of(term)}
        #: Whether the priors or costs have been written into some term.
        self.use_the_scenario = bool(titles & {"risk", "false_alarm_rate"})
        found = {id(each): each for term in checked for each in term.parameters()}
        #: Each parameter, with the value that was read.
        self.parameters = [(each, np.array(to_dense(each.value))) for each in found.values()]
        self._own = _by_name(v for term in checked for v in terms.variables.others_in(term))
        self._readings = [
            Reading.as_rewritten(old, new) for old, new, _ in terms.all if new is not old
        ]
        self._objective = SumOfMaxima()
        self._caps: dict[int, list[SumOfMaxima]] = {}
        costs = [term.checked for term in terms.costs]
        constraints = list({constraint.id: constraint for constraint in self.constraints}.values())
        # The convex-concave procedure takes one risk, and any others as plain terms.
        if self.replaces_risk or not built.has_concave_term:
            costs, constraints = self._read_risks(costs, constraints)
        rng = np.random.default_rng(0)
        thetas = built.typical * rng.normal(size=(_PROBES, built.base.size))
        self._form: NativeForm | ConicForm
        self._foreign = ""
        conic = None
        try:
            self._read_natively(costs, constraints)
        except ForeignTermError as error:
            self._foreign = shortened(error.term)
            if not built.base.in_memory:
                raise dask_refusal(f"The term {self._foreign}") from None
            conic = self._compile(costs, constraints, thetas)
        others = {v.id: rng.random(v.shape) for v in self._own.values()}
        probes = [Probe(theta, others, terms.variables, built.level_loss) for theta in thetas]
        self._witness = Witness(self._readings, probes, terms.variables, conic)
        #: How long compiling took, which counts toward the time of the solve.
        self.seconds = time.perf_counter() - started

    def added_to(self, program: Program) -> Program:
        """Return a builder's program with these terms beside its risk, or in its place."""
        objective = self._objective if self.replaces_risk else program.objective + self._objective
        caps = (p for each in self._caps.values() for entry in each for p in entry.multiplied_out())
        program = replace(program, objective=objective, caps=tuple(caps), witness=self._witness)
        return self.block.added_to(replace(program, foreign_term=self._foreign))

    def read(self, x: Array, duals: dict[str, Array]) -> tuple[tuple[Array, ...], dict[str, Array]]:
        """Return the constraints' shadow prices, and the values of the user's own variables."""
        values, prices = self._form.read(self._variables.uncentred(x), duals["cones"])
        of_caps = iter(duals.get("caps", ()))
        for key, entries in self._caps.items():
            sums = [sum(next(of_caps, np.nan) for _ in range(entry.n_pieces)) for entry in entries]
            prices[key] = np.array(sums)
        return (
            tuple(_shaped(prices.get(c.id, np.nan), c.shape) for c in self.constraints),
            {name: _shaped(values[v.id], v.shape) for name, v in self._own.items()},
        )

    def at_values(self, moved: cp.Parameter, step: float) -> UserTerms:
        """Return the terms with the parameters' values as they were read, and one `moved`."""
        terms = self.source
        for parameter, value in self.parameters:
            terms = terms.replaced(parameter, cp.Constant(value + step * (parameter is moved)))
        return terms

    def check_bounds(self, theta: Array) -> None:
        """Refuse an optimum at which a bound on a rate holds only for the losses."""
        check_bounds(self.constraints, self._variables, theta)

    def by_id(self, values: Mapping[str, Array]) -> dict[int, Array]:
        """Return the `values` of the user's own variables, which come by name, under their ids."""
        return {v.id: np.asarray(values[name]) for name, v in self._own.items() if name in values}

    def by_constraint(self, flags: dict[str, Array]) -> dict[str, Array]:
        """Return each constraint's text, with its part of some flags on the multipliers."""
        found = enumerate(zip(self.constraints, self._parts(flags), strict=True))
        return {f"constraint {n}, {shortened(c)}": on for n, (c, on) in found if on.any()}

    def flagged(self, flags: dict[str, Array]) -> set[int]:
        """Return the ids of the constraints that have a part in some flags on the multipliers."""
        pairs = zip(self.constraints, self._parts(flags), strict=True)
        return {constraint.id for constraint, on in pairs if on.any()}

    def _parts(self, flags: dict[str, Array]) -> tuple[Array, ...]:
        """Share out flags on the multipliers among the constraints, as if they were prices."""
        cones = self.block.gather(self.block.scatter(np.zeros(len(self.block))) | flags)
        assert cones is not None
        return self.read(np.zeros(self.block.n_variables), flags | {"cones": cones})[0]

    def _read_risks(
        self, costs: list[cp.Expression], constraints: list[cp.Constraint]
    ) -> tuple[list[cp.Expression], list[cp.Constraint]]:
        """Take in the terms that are made of risks, and return the others."""
        reader = RiskReader(self._variables)
        others = [c for c in costs if not has_risk(c)]
        for addend in (addend for cost in costs if has_risk(cost) for addend in addends(cost)):
            if (found := reader.cost(addend)) is None:
                others.append(addend)
            else:
                self._objective += found
                self._readings.append(Reading.as_risks(addend, [found]))
        for constraint in filter(has_risk, constraints):
            if not is_relation(constraint) or is_equality(constraint):
                continue
            if entries := reader.caps(constraint.expr, sign_of(constraint)):
                self._caps[constraint.id] = entries
                self._readings.append(Reading.as_risks(constraint, entries))
        return others, [c for c in constraints if c.id not in self._caps]

    def _read_natively(self, costs: list[cp.Expression], constraints: list[cp.Constraint]) -> None:
        """Make the block of the terms that are no risks, if they all have a native form."""
        design = self._variables.design
        self._form = form = NativeForm(costs, constraints, self._variables.all)
        self.block = BlockTerms(form.block.about(design.origin), design.size)
        self._readings += map(Reading.as_rows, costs, form.penalties)
        self._readings += [Reading.as_rows(c, form.excesses[c.id]) for c in constraints]

    def _compile(
        self, costs: list[cp.Expression], constraints: list[cp.Constraint], thetas: Array
    ) -> ConicTerms:
        """Have CVXPY make that block instead."""
        variables = self._variables
        design = variables.design
        probes = [Valuation(variables.values(theta)) for theta in thetas]
        with CVXPY_LOCK:
            costs = self._ready(costs, probes)
            constraints = self._ready(constraints, probes)
            self._form = form = ConicForm(sum(costs), constraints, variables.all)
        self.block = BlockTerms(form.block.about(design.origin), design.size)
        return ConicTerms(costs, constraints, form, self.block, variables)

    def _ready(self, terms: Sequence[Node], probes: Sequence[Valuation]) -> list[Node]:
        ready = [ready_to_compile(term, probes) for term in terms]
        pairs = zip(terms, ready, strict=True)
        self._readings += [Reading.as_rewritten(old, new) for old, new in pairs if new is not old]
        return ready


def _by_name(variables: Iterable[cp.Variable]) -> dict[str, cp.Variable]:
    """Number the later of variables that share a name, in the order in which they were made."""
    ordered = sorted({v.id: v for v in variables}.values(), key=lambda variable: variable.id)
    taken = {variable.name() for variable in ordered}
    named: dict[str, cp.Variable] = {}
    for variable in ordered:
        name = variable.name()
        if name in named:
            name = next(new for k in count(2) if (new := f"{name}#{k}") not in {*taken, *named})
        named[name] = variable
    return named


def _shaped(values: Array | float, shape: tuple[int, ...]) -> Array:
    entries = to_dense(values) + 0.0  # as floats, unless they are complex
    return entries.reshape(shape, order="F") if entries.size == np.prod(shape) else entries
