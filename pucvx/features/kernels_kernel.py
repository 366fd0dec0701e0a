"""The basis of any kernel, and fitting it to data."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array, Matrix, ReadOnlyArrays, to_dense
from ..data.errors import InputError, warn
from ..data.samples import Rows
from ..data.tables.containers import TableLike
from ..data.validation_checks import Seed, check_choice, check_random_state
from .kernels import NULL_EIGENVALUE
from .kernels_centers import check_centers, chosen_centers

#: A kernel in single precision can miss symmetry, or semidefiniteness, by this share.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class KernelBasis:
    r"""The features $\phi_j(x) = k(x, c_j)$ of any kernel.

    Parameters
    ----------
    kernel : str or callable
        ``kernel(A, B)`` returns the matrix between the rows of A and of B. A name is one of
        scikit-learn's `pairwise_kernels`, at its default settings. Only a name can be saved.
    n_centers, centers, whiten, random_state
        As for `GaussianBasis`.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[0.0], [0.5]], [[-2.0], [0.2], [2.0], [3.0]])
    >>> basis = KernelBasis(lambda A, B: (1 + A @ B.T) ** 2)
    >>> pucvx.risk_problem(data, pucvx.Scenario(0.3), basis=basis).solve().predict([[0], [-3]])
    array([ 1, -1])
    """

    kernel: str | Callable[[Matrix, Matrix], ArrayLike]
    _: KW_ONLY
    n_centers: int | None = 200
    centers: TableLike | None = None
    whiten: bool = True
    random_state: Seed = 0

    def __post_init__(self) -> None:
        _check_kernel(self.kernel)
        vars(self)["centers"] = check_centers(self)


@dataclass(frozen=True, eq=False)
class KernelMap(ReadOnlyArrays):
    """A `kernel` at fixed `centers`, multiplied by `whitener` if there is one."""

    kernel: str | Callable[[Matrix, Matrix], ArrayLike]
    centers: Matrix
    whitener: Array | None = None

    @property
    def size(self) -> int:
        """The number of features."""
        return self.centers.shape[0] if self.whitener is None else self.whitener.shape[1]

    def transform(self, X: Matrix) -> Array:
        """Return the features of in-memory rows."""
        shape = X.shape[0], self.centers.shape[0]
        try:
            matrix = to_dense(self._between(X.copy(), self.centers.copy())).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"kernel failed on these rows: {error}") from error
        if matrix.shape != shape or not np.isfinite(matrix).all():
            raise InputError(
                f"kernel(A, B) must return finite numbers of shape {shape}, one for each row of A "
                f"and row of B; got shape {matrix.shape}."
            )
        return matrix if self.whitener is None else matrix @ self.whitener

    def _between(self, A: Matrix, B: Matrix) -> Matrix:
        if callable(self.kernel):
            return self.kernel(A, B)
        from sklearn.metrics.pairwise import pairwise_kernels

        return pairwise_kernels(A, B, self.kernel)


def fit_kernel(basis: KernelBasis, rows: Rows) -> KernelMap:
    """Draw the centres, and whiten if asked to."""
    plain = KernelMap(
        basis.kernel, chosen_centers(basis, rows, check_random_state(basis.random_state))
    )
    gram = plain.transform(plain.centers)
    if not basis.whiten:
        return plain
    if not gram.any() or np.abs(gram - gram.T).max() > _ROUNDING * np.abs(gram).max():
        raise InputError(
            "kernel is zero or not symmetric on the centres. Mend it, or set whiten=False."
        )
    values, vectors = np.linalg.eigh(gram)
    sizes = np.abs(values)
    if values[0] < -_ROUNDING * sizes.max():
        warn(
            "kernel is not positive semidefinite, so the penalty is no RKHS norm. Its negative "
            "eigenvalues count by their size; whiten=False takes the kernel as it is."
        )
    keep = sizes > NULL_EIGENVALUE * sizes.max()
    return replace(plain, whitener=vectors[:, keep] / np.sqrt(sizes[keep]))


def _check_kernel(kernel: str | Callable[[Matrix, Matrix], ArrayLike]) -> None:
    if not callable(kernel):
        from sklearn.metrics.pairwise import kernel_metrics

        check_choice("kernel, unless it is a function,", kernel, sorted(kernel_metrics()))
