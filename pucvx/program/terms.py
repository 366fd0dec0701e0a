"""The one form of every penalty and constraint but the ridge, and the maps that it acts through.

Each takes ``x``, the parameters followed by any auxiliary variables, and their scores ``z``.
`typical` is the size of a significant change in each entry of ``x``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy import sparse

from ..data.arrays import TINY, Array, Matrix, Numbers, RowVector, issparse, read_only
from .design import Gradient, Hessian
from .losses import Surrogate
from .sets import Jacobian, MultiplierSet

if TYPE_CHECKING:
    import cvxpy as cp

#: A term is made as stiff as so many entries that each match the risk: in all if it is on the
#: scores, and otherwise for each parameter.
_STIFF_ENTRIES = 10

#: This stands for the infinite slope of a loss that grows faster than any line.
_STEEP = 1e100

#: Stands in for the scores z where no operator reads them, and so spares a pass over the rows.
NO_SCORES = read_only(0.0)


@dataclass(frozen=True, eq=False)
class Term:
    """The support function of `set` at ``operator·x − offset``. Its multipliers go by `name`."""

    name: str
    operator: "Operator | Losses"
    set: MultiplierSet
    offset: Numbers = 0.0
    #: Whether a user wrote it, so that it may contradict another.
    is_users: bool = False

    @property
    def on_scores(self) -> bool:
        """Whether the term needs every row's score."""
        return isinstance(self.operator, Scores)

    @property
    def is_implied(self) -> bool:
        """Whether the best multipliers follow from the gradient, so that none need be given.

        Those of a user's penalty do not, as it may share a parameter with any other.
        """
        return isinstance(self.operator, Entries) and not (self.set.is_constraint or self.is_users)

    def argument(self, x: Array, z: RowVector) -> Array:
        """Return what the support function is taken of."""
        return self.operator.apply(x, z) - self.offset

    def size(self, typical: Array) -> Numbers:
        """Return what a violation of each entry is measured against."""
        return np.abs(self.offset) + self.operator.size(typical) + np.finfo(float).tiny

    def metric(self, typical: Array, unit: float) -> Numbers:
        """Return for each entry the curvature that makes the term about as stiff as the risk."""
        # A long row adds to the curvature of many parameters, and a tall term adds many times.
        crowd = len(self.operator) / (_STIFF_ENTRIES * (1 if self.on_scores else len(typical)))
        size = np.asarray(self.operator.size(typical))
        usual = unit / max(crowd, 1) / np.where(size > 0, size, 1) ** 2
        return self.set.metric(usual, size + TINY, unit)

    def pull(self, x: Array, y: Array, gradient: Gradient) -> None:
        """Add the gradient of ``y·argument`` at `x`."""
        if isinstance(self.operator, Losses):
            self.operator.scores.pull(self.operator.derivatives(x)[0] * y, gradient)
        else:
            self.operator.pull(y, gradient)

    def add_curvature(self, x: Array, y: Array, jacobian: Jacobian, hessian: Hessian) -> None:
        """Add the Hessian of the term at `x`, if `y` follows its argument by a `jacobian`."""
        if not isinstance(self.operator, Losses):
            self.operator.add_curvature(jacobian, hessian)
            return
        slope, curvature = self.operator.derivatives(x)
        factors = tuple((R * slope, sign) for R, sign in jacobian.factors)
        diagonal = jacobian.diagonal * slope**2 + y * curvature
        self.operator.scores.add_curvature(Jacobian(diagonal, factors), hessian)

    def far_out(self, x: Array, z: RowVector) -> Array:
        """Return the limit of the argument at s·x, over s."""
        return (
            self.operator.far_out(x)
            if isinstance(self.operator, Losses)
            else self.operator.apply(x, z)
        )


class Operator(Protocol):
    """A matrix K, kept in the form that makes it cheap."""

    def __len__(self) -> int:
        """Return the number of rows."""

    def apply(self, x: Array, z: RowVector) -> Array:
        """Return ``K·x``."""

    def pull(self, y: Array, gradient: Gradient) -> None:
        """Add ``Kᵀ·y`` to a gradient."""

    def add_curvature(self, jacobian: Jacobian, hessian: Hessian) -> None:
        """Add ``Kᵀ·jacobian·K`` to a Hessian."""

    def size(self, typical: Array) -> Numbers:
        """Return how far each entry of ``K·x`` moves when ``x`` moves by `typical`."""

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        """Return ``K·diag(steps)·x`` for the CVXPY vectors `x` and `z`."""


@dataclass(frozen=True)
class Scores:
    """The scores of all `n_rows` rows, times a sign."""

    sign: float
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def apply(self, x: Array, z: RowVector) -> Array:
        return self.sign * z

    def pull(self, y: Array, gradient: Gradient) -> None:
        gradient.add_rows(self.sign * y)

    def add_curvature(self, jacobian: Jacobian, hessian: Hessian) -> None:
        assert not jacobian.factors, "only boxes act on the scores"
        hessian.add_rows(jacobian.diagonal)

    def size(self, typical: Array) -> Numbers:
        return 1.0

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        return self.sign * z


@dataclass(frozen=True, eq=False)
class Entries:
    """Single parameters, each times a factor. A term on these can be met exactly."""

    index: Array
    factor: Numbers = 1.0

    def __len__(self) -> int:
        return len(self.index)

    def apply(self, x: Array, z: RowVector) -> Array:
        return self.factor * x[self.index]

    def undo(self, values: Numbers) -> Array:
        """Return what each parameter is when `apply` gives `values`; never a negative zero."""
        return values / self.factor + np.zeros(len(self))

    def pull(self, y: Array, gradient: Gradient) -> None:
        gradient.own += np.bincount(self.index, self.factor * y, len(gradient.own))

    def add_curvature(self, jacobian: Jacobian, hessian: Hessian) -> None:
        width = len(hessian.diagonal)
        hessian.diagonal += np.bincount(self.index, self.factor**2 * jacobian.diagonal, width)
        for directions, sign in jacobian.factors:
            if issparse(directions):
                spread = directions @ self._matrix(width)
            else:
                spread = np.zeros((len(directions), width))
                np.add.at(spread.T, self.index, (directions * self.factor).T)
            hessian.add_factor(spread, np.full(spread.shape[0], sign))

    def size(self, typical: Array) -> Numbers:
        return np.abs(self.factor) * typical[self.index]

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        return (self._matrix(len(steps)) @ sparse.diags_array(steps)) @ x

    def _matrix(self, width: int) -> Matrix:
        values = self.factor * np.ones(len(self))
        starts = np.arange(len(self) + 1)
        return sparse.csr_array((values, self.index, starts), (len(self), width))


@dataclass(frozen=True, eq=False)
class Combinations:
    """The rows of any dense or CSR matrix."""

    matrix: Matrix

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def apply(self, x: Array, z: RowVector) -> Array:
        return self.matrix @ x

    def pull(self, y: Array, gradient: Gradient) -> None:
        gradient.own += self._transposed @ y

    def add_curvature(self, jacobian: Jacobian, hessian: Hessian) -> None:
        hessian.add_factor(self.matrix, jacobian.diagonal)
        for directions, sign in jacobian.factors:
            hessian.add_factor(directions @ self.matrix, np.full(directions.shape[0], sign))

    def size(self, typical: Array) -> Numbers:
        return np.sqrt(self._squares @ typical**2)

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        return (self.matrix @ sparse.diags_array(steps)) @ x

    @cached_property
    def _transposed(self) -> Matrix:
        return self.matrix.T  # for a sparse matrix, making this view costs as much as using it

    @cached_property
    def _squares(self) -> Matrix:
        return self.matrix**2


@dataclass(frozen=True, eq=False)
class Losses:
    """For each of the scores ``z = scores·x + shift``, ``weight·ℓ(z) + slope·z``.

    It is the one operator that is not linear. Its loss is smooth, and its set holds no negative
    multiplier, so the term is convex, and lies above its tangent, as the certificate needs.
    """

    scores: Combinations
    shift: Array
    loss: Surrogate
    weights: Array
    slopes: Array

    def __len__(self) -> int:
        return len(self.scores)

    def apply(self, x: Array, z: RowVector) -> Array:
        own = self.scores.matrix @ x + self.shift
        return self.weights * self.loss.value(own) + self.slopes * own

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        """Return each entry's slope and curvature in its score."""
        slope, curvature = self.loss.derivatives(self.scores.matrix @ x + self.shift)
        return self.weights * slope + self.slopes, self.weights * curvature

    def far_out(self, x: Array) -> Array:
        own = self.scores.matrix @ x
        if np.isinf(self.loss.growth):
            return np.where(self.weights * own == 0, self.slopes * own, _STEEP)
        return self.weights * self.loss.far_slope(own) + self.slopes * own

    def size(self, typical: Array) -> Numbers:
        return (self.weights + np.abs(self.slopes)) * self.scores.size(typical)

    def expression(self, steps: Array, x: "cp.Expression", z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        own = self.scores.expression(steps, x, z) + self.shift
        return cp.multiply(self.weights, self.loss.expression(own)) + cp.multiply(self.slopes, own)


def with_auxiliary_sizes(typical: Array, terms: Sequence[Term], count: int) -> Array:
    """Return the `typical` sizes of the parameters, followed by those of `count` variables.

    CVXPY gives each atom a variable that bounds it, such as t with ``|w| ≤ t``. Its unit is that of
    the other entries of its row or cone, so sizes spread outward from those of the parameters.
    """
    sizes = np.append(typical, np.zeros(count))
    while not sizes.all():
        # A plain number in a row, as in t ≥ 1e-9, says less than a variable does.
        found = _next_sizes(sizes, terms, with_offsets=False)
        found = found if found.any() else _next_sizes(sizes, terms, with_offsets=True)
        sizes = sizes + found if found.any() else np.where(sizes > 0, sizes, 1.0)
    return sizes


def _next_sizes(sizes: Array, terms: Sequence[Term], *, with_offsets: bool) -> Array:
    """Return the size that each unsized variable needs to match the sized ones beside it."""
    logs, counts = np.zeros((2, len(sizes)))
    for term in terms:
        if isinstance(term.operator, Combinations):
            of_variables = term.set.shared(np.asarray(term.operator.size(sizes)))
            of_offsets = term.set.shared(np.abs(term.offset) * np.ones(len(term.operator)))
            if with_offsets or not term.set.can_project:
                of_variables = of_variables + of_offsets * (with_offsets | (of_variables > 0))
            entries = sparse.coo_array(term.operator.matrix)
            ratios = of_variables[entries.row] / np.maximum(np.abs(entries.data), TINY)
            kept = (ratios > 0) & (entries.data != 0) & (sizes[entries.col] == 0)
            logs += np.bincount(entries.col[kept], np.log(ratios[kept]), len(sizes))
            counts += np.bincount(entries.col[kept], minlength=len(sizes))
    return np.exp(logs / np.maximum(counts, 1)) * (counts > 0)
