"""A program written in CVXPY, and the way back from CVXPY's answer."""

import threading
from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._program.cones import Cone, ConeBlock, triangle_to_square
from .._program.program import Point, Program
from .._task.arrays import Array, gigabytes
from .._task.data import dask_refusal
from .._task.errors import InputError

#: CVXPY numbers its objects from one global counter, so one thread at a time may use it.
CVXPY_LOCK = threading.RLock()

#: CVXPY needs about 200 bytes for each entry of the data, so this is about 4 GB.
MAX_ENTRIES = 20_000_000


class Model:
    """A program as a CVXPY problem in the vector ``x = scale·θ``, its objective times `factor`.

    The scores are variables of their own. That keeps the data in one constraint, whose dual
    holds the loss's slopes, and keeps CVXPY from inferring wrong bounds for solvers that take
    them. With `quad_form`, a quadratic risk keeps its matrix instead of being factored.
    """

    def __init__(
        self, program: Program, x: Any, scale: Array, factor: float = 1.0, quad_form: bool = False
    ) -> None:
        self.program, self.x, self.scale, self.factor = program, x, scale, factor
        _check_size(program)
        self.named: dict[str, Any] = {}
        self.constraints: list[Any] = []
        self.auxiliary: Any = None
        if not program.is_quadratic or program.bounds:
            self.z = cp.Variable(program.design.n_rows, name="scores")
            self._require("loss", self._scaled(program.design.matrix()) @ x == self.z)
        self.objective = self._quadratic(quad_form) if program.is_quadratic else self._risk()
        if program.l1:
            weights = factor * program.l1 * program.penalised / scale
            self.objective += self._on_coef(weights) @ cp.abs(self._on_coef(x))
        if program.nonnegative:
            self._require("nonnegative", x >= 0)
        for bound in program.bounds:
            self._require(bound.name, bound.sign * (self.z - bound.level) >= 0)
        if program.block is not None:
            self._add_block(program.block)

    @classmethod
    def scaled(cls, program: Program) -> "Model":
        """Return the model on a private variable, with columns and weights of about one."""
        total = max(np.abs(risk.shares).sum() for risk in program.risks)
        factor = 1 / program.unit if program.is_quadratic else program.design.n_rows / total
        return cls(program, cp.Variable(program.design.size), program.column_scale, factor)

    def problem(self) -> Any:
        """Return the CVXPY problem."""
        return cp.Problem(cp.Minimize(self.objective), self.constraints)

    def point(self, values: Mapping[int, Any], duals: Mapping[int, Any]) -> Point:
        """Return the program's point, given CVXPY's values and duals by id."""
        program = self.program
        found = {
            name: np.ravel(duals[constraint.id]) / self.factor
            for name, constraint in self.named.items()
            if constraint.id in duals
        }
        if "clamp" in found:
            found["clamp"] = np.array(found["clamp"][0] * self.factor)
        if "nonnegative" in found:
            found["nonnegative"] = found["nonnegative"] * self.scale
        theta = np.ravel(values[self.x.id]) / self.scale
        if (pull := found.pop("loss", None)) is not None and not program.is_quadratic:
            for bound in program.bounds:
                pull = pull + bound.sign * found[bound.name]
            _, weights = program.weighted(float(np.clip(found.get("clamp", 1.0), 0, 1)))
            slopes = program.loss.derivative(program.design.scores(theta))
            found["loss"] = np.divide(pull, weights, out=slopes, where=weights > 0)
        auxiliary = np.empty(0) if self.auxiliary is None else values[self.auxiliary.id]
        return Point(theta, found, np.ravel(auxiliary))

    def _require(self, name: str, constraint: Any) -> None:
        self.named[name] = constraint
        self.constraints.append(constraint)

    def _scaled(self, matrix: Any) -> Any:
        return matrix @ sparse.diags_array(1 / self.scale)

    def _on_coef(self, vector: Any) -> Any:
        return vector[: self.program.design.n_features]

    def _quadratic(self, quad_form: bool) -> Any:
        program, x = self.program, self.x
        hessian, linear, constant = program.quadratic
        hessian = self.factor * (hessian + np.diag(program.ridge))
        affine = self.factor * (linear / self.scale @ x + constant)
        if quad_form:
            return cp.quad_form(x, hessian / np.outer(self.scale, self.scale), True) / 2 + affine
        columns = program.column_scale
        values, vectors = np.linalg.eigh(hessian / np.outer(columns, columns))
        root = (vectors * np.sqrt(np.maximum(values, 0) / 2)).T * (columns / self.scale)
        return cp.sum_squares(root @ x) + affine

    def _risk(self) -> Any:
        program, factor = self.program, self.factor
        losses = program.loss.expression(self.z)
        risks = [
            factor * weights @ losses + factor * (risk.linear / self.scale @ self.x + risk.constant)
            for risk, weights in zip(program.risks, program.row_weights, strict=True)
        ]
        objective = risks[0]
        if len(risks) > 1:
            objective = cp.Variable(name="risk")
            self._require("clamp", risks[0] <= objective)
            self.constraints.append(risks[1] <= objective)
        if program.lam == 0:
            return objective
        weights = self._on_coef(np.sqrt(factor * program.ridge / 2) / self.scale)
        return objective + cp.sum_squares(cp.multiply(weights, self._on_coef(self.x)))

    def _add_block(self, block: ConeBlock) -> None:
        x = cp.multiply(1 / self.scale, self.x)
        if n_auxiliary := len(block.c) - len(self.scale):
            self.auxiliary = cp.Variable(n_auxiliary)
            x = cp.hstack([x, self.auxiliary])
        self.objective += self.factor * (block.c @ x + block.constant)
        if block.P.nnz:
            self.objective += self.factor / 2 * cp.sum_squares(square_root(block.P) @ x)
        slack = cp.Variable(len(block.h))
        self._require("cones", block.G @ x + slack == block.h)
        self.constraints += [_membership(cone, slack[cone.rows]) for cone in block.cones]


def square_root(P: Any) -> Any:
    """Return a sparse R with ``RᵀR = P``; CVXPY's own check of `quad_form` is unreliable."""
    used = np.flatnonzero(abs(P).sum(axis=1))
    if P.count_nonzero() == np.count_nonzero(P.diagonal()):
        values, vectors = P.diagonal()[used], sparse.eye_array(len(used))
    else:
        values, vectors = np.linalg.eigh(P[used][:, used].toarray())
    if values.min(initial=0) < -1e-10 * np.abs(values).max(initial=0):
        raise InputError(
            f"A penalty's quad_form has the eigenvalue {values.min() / 2:.3g}, so it is not "
            "convex, whatever psd_wrap says. Factor the matrix and use cp.sum_squares."
        )
    root = sparse.csr_array((vectors * np.sqrt(np.maximum(values, 0))).T)
    return root @ sparse.eye_array(P.shape[0], format="csr")[used]


def _membership(cone: Cone, slack: Any) -> Any:
    points = cp.reshape(slack, (cone.count, cone.dimension), order="C")
    match cone.kind:
        case "zero":
            return slack == 0
        case "nonneg":
            return slack >= 0
        case "soc":
            return cp.SOC(points[:, 0], points[:, 1:], axis=1) if cone.dimension > 1 else slack >= 0
        case "exp":
            return cp.ExpCone(points[:, 0], points[:, 1], points[:, 2])
        case "power":
            return cp.PowCone3D(points[:, 0], points[:, 1], points[:, 2], cone.exponent)
    index, factor = triangle_to_square(cone.dimension)
    return cp.multiply(factor, cp.reshape(slack[index.ravel()], index.shape, order="C")) >> 0


def _check_size(program: Program) -> None:
    design = program.design
    if not design.in_memory:
        raise dask_refusal("A CVXPY model or general solver")
    if program.has_concave_term and not program.is_quadratic:
        raise InputError(
            "With more features than rows, the literal squared risk has no CVXPY form of "
            "reasonable size. Use solver='native' or formulation='convex'."
        )
    entries = design.size**2 if program.is_quadratic else 0
    if not program.is_quadratic or program.bounds:
        entries += sum(
            s.rows.nnz if s.is_sparse else s.n_rows * design.size for s in design.samples
        )
        entries += 10 * design.n_rows
    if entries > MAX_ENTRIES:
        raise InputError(
            f"This program has {entries:,} entries, for which a general solver would need about "
            f"{gigabytes(25 * entries)}; the limit is {MAX_ENTRIES:,}. Use solver='native' "
            "without subject_to or penalized, or fewer rows or features."
        )
