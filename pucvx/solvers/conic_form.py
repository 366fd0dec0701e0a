"""Turning a CVXPY problem into a block, and its answer back, without touching variables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, groupby
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, Sparse
from ..data.errors import InputError, PucvxError
from ..program.conic import ConicBlock
from ..program.program import Extension
from ..program.sets import Cones, Equality, Inequality, MultiplierSet

if TYPE_CHECKING:
    from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ConeDims

#: Rounding to float32 can push an eigenvalue this far below zero, as a share of the largest.
_ROUNDING = 2e-6


@contextmanager
def _on_internals() -> Iterator[None]:
    """Say so, if what CVXPY keeps to itself is not as it was."""
    try:
        yield
    except (AttributeError, KeyError, IndexError, TypeError, NotImplementedError) as error:
        raise PucvxError(
            f"pucvx reads the internals of CVXPY's conic form, and those of CVXPY {cp.__version__} "
            f"seem to have changed ({error!r}). Versions 1.7.5 to 1.10.0 work: "
            'pip install "cvxpy>=1.7.5,<=1.10.0".'
        ) from error


class ConicForm:
    """The block of a minimisation, with the entries of the `leading` variables first.

    The form is SCS's, which has every cone that CVXPY needs and infers no variable bounds.
    """

    @_on_internals()
    def __init__(
        self,
        objective: cp.Expression,
        constraints: Sequence[cp.Constraint],
        leading: Sequence[cp.Variable],
    ) -> None:
        # The zero terms keep a variable that nothing else mentions; SCS also needs one row.
        anchor = sum(0 * cp.sum(variable) for variable in leading)
        problem = cp.Problem(cp.Minimize(objective + anchor), [*constraints, anchor <= 1])
        data, self._chain, self._inverse = problem.get_problem_data(cp.SCS, ignore_dpp=True)
        columns = data[cp.settings.PARAM_PROB].var_id_to_col
        size = len(data["c"])
        first = np.concatenate([columns[v.id] + np.arange(v.size) for v in leading])
        self._order = order = np.append(first, np.setdiff1d(np.arange(size), first))
        #: The objective is ``½·xᵀ·P·x + c·x + constant``, and the cones act on ``G·x − h``.
        self.P = sparse.csr_array(data.get("P", (size, size)))[order][:, order]
        self.c = data["c"][order]
        self.constant = float(self._inverse[-1][cp.settings.OFFSET])
        self.G = sparse.csr_array(data["A"])[:, order]
        self.h = data["b"]
        self.cones = _cones(data["dims"])

    @cached_property
    def block(self) -> ConicBlock:
        """The form with P factored, which refuses one that is not semidefinite."""
        root = square_root(self.P)
        penalty = Extension(root, np.zeros(root.shape[0]), self.c, self.constant)
        return ConicBlock(penalty, self.G, self.h, self.cones)

    @_on_internals()
    def read(self, x: Array, y: Array) -> tuple[dict[int, Array], dict[int, Array]]:
        """Return the values of the variables and the duals of the constraints, by id."""
        info = {"status_val": 1, "pobj": 0.0, "solve_time": 0, "setup_time": 0, "iter": 0}
        answer = {"x": x[np.argsort(self._order)], "y": np.asarray(y), "info": info}
        solution = self._chain.invert(answer, self._inverse)
        return solution.primal_vars, solution.dual_vars


def _cones(dims: "ConeDims") -> tuple[tuple[slice, MultiplierSet], ...]:
    runs: list[tuple[int, MultiplierSet]] = [(dims.zero, Equality()), (dims.nonneg, Inequality())]
    runs += [(sum(run), Cones("soc", size)) for size, run in groupby(dims.soc)]
    runs += [(size, Cones("psd", size)) for size in (side * (side + 1) // 2 for side in dims.psd)]
    runs += [(3 * dims.exp, Cones("exp", 3))]
    runs += [(3 * len(list(run)), Cones("power", 3, power)) for power, run in groupby(dims.p3d)]
    ends = accumulate(count for count, _ in runs)
    pairs = zip(runs, ends, strict=True)
    return tuple((slice(end - count, end), cone) for (count, cone), end in pairs if count)


def square_root(P: Sparse) -> Matrix:
    """Return a sparse R with ``RᵀR = P``, less any negative eigenvalues that are only rounding."""
    if (root := semidefinite_root(P)) is None:
        raise InputError(
            "A quad_form's matrix has a negative eigenvalue that is more than rounding error, so "
            "it is not convex, whatever psd_wrap says. Factor the matrix and use cp.sum_squares."
        )
    return root


def semidefinite_root(P: Sparse) -> Matrix | None:
    """Return what `square_root` does, or None if the symmetric matrix has no root."""
    used = np.flatnonzero(abs(P).sum(axis=1))
    diagonal: Array = P.diagonal()[used]
    if not (np.isfinite(P.data).all() and (diagonal > 0).all()):
        return None
    root = sparse.diags_array(size := np.sqrt(diagonal), format="csr")
    if P.count_nonzero() > len(used):
        # Each entry's rounding error goes with its row's and column's size.
        values, vectors = np.linalg.eigh(P[used][:, used].toarray() / np.outer(size, size))
        if values[0] < -_ROUNDING * max(values[-1], np.sqrt(len(used))):
            return None
        root = sparse.csr_array((vectors * np.sqrt(np.maximum(values, 0))).T * size)
    return root @ sparse.eye_array(P.shape[0], format="csr")[used]
