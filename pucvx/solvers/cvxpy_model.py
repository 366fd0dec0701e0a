"""A program written in CVXPY, and the way back from CVXPY's answer."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..data.arrays import Array, Numbers, gigabytes
from ..data.errors import InputError
from ..data.samples_data import dask_refusal
from ..program.design_derivatives import Gradient
from ..program.program import Extension, Outer, Point, Program
from ..program.terms_term import Term
from .cvxpy_model_scaling import Scaling

#: CVXPY numbers its objects from one global counter, so one thread at a time may use it.
CVXPY_LOCK = threading.RLock()

#: CVXPY needs about 200 bytes for each entry of the data, so this is about 4 GB.
MAX_ENTRIES = 20_000_000
#: A row's own variables cost as much as so many entries, and an entry as so many numbers in memory.
_ENTRIES_A_ROW, _NUMBERS_AN_ENTRY = 10, 25


class CvxpyModel:
    """A program's constraints and objective in `x`, the parameters under a `scaling`.

    The scores are variables of their own. That keeps the data in one constraint, whose dual
    holds the loss's slopes, and keeps CVXPY from inferring wrong bounds for solvers that take
    them. They are written only once something needs them.
    """

    def __init__(self, program: Program, scaling: Scaling, x: cp.Variable | None = None) -> None:
        self.program, self.scaling = program, scaling
        self.x = cp.Variable(program.design.size) if x is None else x
        self.constraints: list[cp.Constraint] = []
        #: For each multiplier, the constraint whose dual it is, and the factor between them.
        self._named: dict[str, tuple[cp.Constraint, Numbers]] = {}
        self.auxiliary, self._all = None, self.x
        self._steps, self._own_steps = scaling.steps, scaling.steps[: program.design.size]
        if count := program.n_auxiliary:
            self.auxiliary = cp.Variable(count)
            self._all = cp.hstack([self.x, self.auxiliary])
        self._penalties = [self._add_term(term) for term in program.terms]
        if program.caps:
            self._add_outer(program.outer[-1])

    def problem(self, *, quad_form: bool = False) -> cp.Problem:
        """Return the problem. With `quad_form`, a quadratic risk's matrix is not factored."""
        program = self.program
        risk = self._quadratic(quad_form) if program.is_quadratic else self._risk() + self._ridge()
        if program.extension is not None:
            risk += self._extension(program.extension)
        return cp.Problem(cp.Minimize(sum(self._penalties, risk)), self.constraints)

    def point(self, values: Mapping[int, Array], duals: Mapping[int, Array]) -> Point:
        """Return the program's point, given CVXPY's values and duals by id."""
        found = {
            name: np.ravel(duals[constraint.id]) * factor
            for name, (constraint, factor) in self._named.items()
            if constraint.id in duals
        }
        for outer in self.program.outer:
            if outer.name in found:
                found[outer.name] = outer.set.project(found[outer.name])
        theta = self._own_steps * np.ravel(values[self.x.id])
        if (pull := found.pop("loss", None)) is not None and not self.program.is_quadratic:
            found["loss"] = self._slopes(theta, pull, found)
        auxiliary = np.empty(0) if self.auxiliary is None else values[self.auxiliary.id]
        return Point(theta, found, self._steps[len(theta) :] * np.ravel(auxiliary))

    def _slopes(self, theta: Array, pull: Array, duals: dict[str, Array]) -> Array:
        """Return the loss's part of the `pull` on each score, without the row's weight."""
        program, rest = self.program, Gradient(np.zeros_like(theta), pull)
        for term in program.terms:
            if term.on_scores:
                term.operator.pull(-duals[term.name], rest)
        weights = program.weighted(duals).weights
        slopes = program.loss.derivative(program.design.scores(theta))
        return np.divide(rest.rows, weights, out=slopes, where=weights > 0)

    @cached_property
    def _scores(self) -> cp.Expression:
        design = self.program.design
        check_size(self.program)
        z = cp.Variable(design.n_rows, name="scores")
        distinct = replace(design, samples=tuple(design.distinct))
        moves = distinct.matrix() @ sparse.diags_array(self._own_steps / self.scaling.scores)
        scores = moves @ self.x
        if distinct.has_offsets:
            scores += distinct.offsets / self.scaling.scores
        if distinct.n_rows < design.n_rows:  # the solver is to hold each row's features only once
            once = cp.Variable(distinct.n_rows)
            self.constraints.append(scores == once)
            rows = dict(zip(distinct.samples, distinct.slices, strict=True))
            scores = cp.hstack([once[rows[sample]] for sample in design.samples])
        self._require("loss", [scores == z], 1 / (self.scaling.factor * self.scaling.scores))
        return z

    @cached_property
    def _losses(self) -> cp.Expression:
        loss, z, unit = self.program.loss, self._scores, self.scaling.scores
        if unit == 1 or loss.kinks is None:
            return loss.expression(z)
        at, lows, high = loss.kinks
        pairs = zip(lows, (z - place / unit for place in at), strict=True)
        return unit * sum(cp.maximum(cp.multiply(low, u), high * u) for low, u in pairs)

    def _require(self, name: str, constraints: list[cp.Constraint], factor: Numbers) -> None:
        if constraints:
            self._named[name] = constraints[0], factor
            self.constraints += constraints

    def _add_term(self, term: Term) -> cp.Expression:
        """Add a term's constraints, with rows of about unit size, and return its penalty."""
        z = self._scores if term.on_scores else None
        scale: Numbers = 1.0
        u = term.operator.expression(self._steps, self._all, z) - term.offset
        if term.set.is_constraint and self.scaling.scales_constraints:
            size = term.operator.size(self.program.typical)
            scale = 1 / np.where((size := term.set.shared(size)) > 0, size, 1)
            u = cp.multiply(scale, u)
        if term.set.is_constraint or term.is_implied:
            penalty, constraints = term.set.expression(u)
        else:  # the multipliers of a penalty are the duals of the equation that names its argument
            named = cp.Variable(len(term.operator))
            penalty, constraints = term.set.expression(named)[0], [u == named]
        self._require(term.name, constraints, scale / self.scaling.factor)
        return self.scaling.factor * penalty

    def _add_outer(self, outer: Outer) -> cp.Expression:
        """Add the constraints of the maxima or of the caps, and return what they cost."""
        scale: Array | float = self.scaling.factor
        if outer.set.is_constraint and self.scaling.scales_constraints:
            scale = self.scaling.of_rows / outer.size  # a cap's unit is not the objective's
        places = range(len(self.program.risks))[outer.places]
        pairs = zip(places, np.broadcast_to(scale, len(places)), strict=True)
        risks = cp.hstack([self._one_risk(place, factor) for place, factor in pairs])
        penalty, constraints = outer.set.expression(risks)
        self._require(outer.name, constraints, scale / self.scaling.factor)
        return penalty

    def _risk(self) -> cp.Expression:
        program, plain = self.program, self._one_risk(0, self.scaling.factor)
        return plain + self._add_outer(program.outer[0]) if program.objective.maxima else plain

    def _one_risk(self, place: int, factor: float) -> cp.Expression:
        table = self.program.table
        weights = table.design.row_weights(factor * table.shares[place])
        affine = self._affine(factor * table.linear[place], factor * table.constant[place])
        return weights @ self._losses + affine

    def _affine(self, linear: Array, constant: float) -> cp.Expression:
        return linear * self._own_steps @ self.x + constant

    def _ridge(self) -> cp.Expression:
        program, scaling = self.program, self.scaling
        if program.lam == 0:
            return 0.0
        n, root = program.design.n_features, np.sqrt(scaling.factor * program.lam / 2)
        return cp.sum_squares(cp.multiply(root * scaling.steps[:n], self.x[:n]))

    def _quadratic(self, quad_form: bool) -> cp.Expression:
        program, steps, factor = self.program, self._own_steps, self.scaling.factor
        check_size(program)
        hessian, linear, constant = program.quadratic
        hessian = factor * np.outer(steps, steps) * (hessian + np.diag(program.ridge))
        affine = self._affine(factor * linear, factor * constant)
        if quad_form:
            return cp.quad_form(self.x, hessian, True) / 2 + affine
        size = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        values, vectors = np.linalg.eigh(hessian / np.outer(size, size))
        root = (vectors * np.sqrt(np.maximum(values, 0) / 2)).T * size
        return cp.sum_squares(root @ self.x) + affine

    def _extension(self, extension: Extension) -> cp.Expression:
        total = extension.c * self._steps @ self._all + extension.constant
        if len(extension.target):
            root = extension.root @ sparse.diags_array(self._steps)
            total += cp.sum_squares(root @ self._all - extension.target) / 2
        return self.scaling.factor * total


def check_size(program: Program) -> None:
    """Refuse a program that CVXPY could not hold."""
    design = program.design
    if not design.in_memory:
        raise dask_refusal("A CVXPY model or general solver")
    if program.has_concave_term and not program.is_quadratic:
        raise InputError(
            "With more features than rows, the literal squared risk has no CVXPY form of "
            "reasonable size. Use solver='native' or formulation='convex'."
        )
    entries = design.size**2 if program.is_quadratic else 0
    if not program.is_quadratic or program.bounds_scores:
        entries += sum(
            s.rows.nnz if s.is_sparse else s.n_rows * design.size for s in design.distinct
        )
        entries += _ENTRIES_A_ROW * design.n_rows
    if entries > MAX_ENTRIES:
        raise InputError(
            f"This program has {entries:,} entries, for which a general solver would need about "
            f"{gigabytes(_NUMBERS_AN_ENTRY * entries)}; the limit is {MAX_ENTRIES:,}. Use "
            "solver='native', which takes affine constraints, or fewer rows or features."
        )
