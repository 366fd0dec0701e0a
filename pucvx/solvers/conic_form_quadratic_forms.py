"""Factoring the matrices of quadratic forms. A saddle point would meet the KKT conditions too."""

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix
from ..data.errors import InputError

#: Rounding to float32 can push an eigenvalue this far below zero, as a share of the largest.
_ROUNDING = 2e-6


def square_root(P: Matrix) -> Matrix:
    """Return a sparse R with ``RᵀR = P``, less any negative eigenvalues that are only rounding."""
    if (root := semidefinite_root(P)) is None:
        raise InputError(
            "A quad_form's matrix has a negative eigenvalue that is more than rounding error, so "
            "it is not convex, whatever psd_wrap says. Factor the matrix and use cp.sum_squares."
        )
    return root


def semidefinite_root(P: Matrix) -> Matrix | None:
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
