"""Checking and factoring the matrices of quadratic forms, which CVXPY does unreliably.

Its check fails on most kernel matrices, `psd_wrap` checks nothing, and a saddle point meets the
KKT conditions.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.quad_form import QuadForm
from scipy import sparse

from ..._task.arrays import Array, Matrix
from ..._task.errors import InputError

#: Rounding to float32 can push an eigenvalue this far below zero, as a share of the largest.
_ROUNDING = 2e-6


def square_root(P: Matrix) -> Matrix:
    """Return a sparse R with ``RᵀR = P``, less any negative eigenvalues that are only rounding."""
    if (root := _root(P)) is None:
        raise InputError(
            "A quad_form's matrix has a negative eigenvalue that is more than rounding error, so "
            "it is not convex, whatever psd_wrap says. Factor the matrix and use cp.sum_squares."
        )
    return root


def with_checked_forms(term: Any) -> Any:
    """Return a CVXPY term in which each semidefinite `quad_form` is exactly so, and marked."""
    checked = {}
    for form in _constant_forms(term):
        P = form.args[1]
        # A wrapped matrix must pass. A bare one that fails is left for the DCP rules to judge.
        root = (square_root if isinstance(P, cp.psd_wrap) else _root)(sparse.csr_array(P.value))
        if root is not None:
            checked[id(P)] = cp.psd_wrap(cp.Constant(root.T @ root))
    return term.tree_copy(checked) if checked else term


def _constant_forms(node: Any) -> Iterator[Any]:
    if isinstance(node, QuadForm) and not node.args[1].parameters() and node.args[1].is_real():
        yield node
    for argument in node.args:
        yield from _constant_forms(argument)


def _root(P: Matrix) -> Matrix | None:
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
