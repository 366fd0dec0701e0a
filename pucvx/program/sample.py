"""The weighted feature rows of one sample, and every pass that is made over them.

The features may be stored, computed block by block in each pass, or held by a Dask cluster. Nothing
above a `Sample` needs to know which.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..data.arrays import (
    Array,
    Matrix,
    RowVector,
    column_moments,
    is_dask,
    issparse,
    row_blocks,
    take_rows,
    to_dense,
)
from ..features.maps import FeatureMap
from .losses import Surrogate

if TYPE_CHECKING:
    import dask.array as da

_Outcome = TypeVar("_Outcome")
#: So many rows show where the features lie.
_GLANCE = 64
#: A column is far from zero if its squared mean is so many times its variance.
_FAR = 1e5
#: At so many times it is constant, and centring it would leave only rounding noise to be fitted.
_CONSTANT = 1e26

#: The weights of a chunk, for a job that does not read them.
_UNUSED = np.empty(0)
#: The mean loss is remembered at so many points, since each new one costs a pass over the rows.
_REMEMBERED = 4


class Sample:
    """The matrix ``A = [Φ 1]`` of one sample, whose row weights sum to one.

    With a `basis`, `rows` are inputs and Φ is computed block by block; without, they are Φ.
    """

    #: The last column of ``A``, and what is added to ``A·θ``: one number for all rows, or one each.
    on_intercept: Array | float = 1.0
    offset: Array | float = 0.0

    #: Whether the rows, and every vector with one value a row, are in this process's memory.
    in_memory = True

    def __init__(self, rows: Matrix, weights: RowVector, basis: FeatureMap | None = None) -> None:
        self.rows = rows
        self.weights = weights
        self.basis = basis
        self.n_rows: int = rows.shape[0]
        self.n_features: int = rows.shape[1] if basis is None else basis.size
        self.is_sparse: bool = basis is None and issparse(rows)

    def times(self, coef: Array, intercept: Array | float) -> RowVector:
        """Return ``Φ·coef + intercept``."""
        return np.concatenate([features @ coef for _, features in self.blocks()]) + intercept

    def adjoint(self, values: RowVector) -> Array:
        """Return ``Aᵀ·values``."""
        if self.basis is None:
            total = self._transposed @ values
        else:
            total = np.sum([part.T @ values[block] for block, part in self.blocks()], axis=0)
        return np.concatenate([total, values.sum(axis=0, keepdims=True)])

    def gram(self, weights: RowVector) -> Array:
        """Return ``Aᵀ·diag(weights)·A`` for non-negative weights."""
        gram = np.zeros((self.n_features + 1,) * 2)
        for block, features in self.blocks(small=True):
            _add_gram(gram, features, weights[block])
        gram[-1, :-1] = gram[:-1, -1]
        return gram

    def squares(self, weights: RowVector) -> Array:
        """Return the diagonal of `gram`, without the rest."""
        total = np.zeros(self.n_features)
        for block, features in self.blocks(small=True):
            squares = features.power(2) if issparse(features) else np.square(features)
            total += weights[block] @ squares
        return np.append(total, weights.sum())

    def sweep(self, weights: RowVector, coef: Array, intercept: float, loss: Surrogate) -> Array:
        """Return the weighted loss's Hessian, above a row of its gradient and one of its value."""
        total = np.zeros((self.n_features + 3, self.n_features + 1))
        for block, features in self.blocks(small=True):
            part = Sample(features, weights[block])
            z = features @ coef + intercept
            slope, curvature = loss.derivatives(z)
            total[:-2] += part.gram(weights[block] * curvature)
            total[-2] += part.adjoint(weights[block] * slope)
            total[-1] += weights[block] @ loss.value(z)
        return total

    def minimum(self) -> float:
        """Return the smallest entry of Φ."""
        return min(float(features.min()) for _, features in self.blocks())

    def mean_loss(self, loss: Surrogate, coef: Array, intercept: float) -> float:
        """Return the weighted mean of the rows' losses."""
        return self.mean_of(loss.value(self.times(coef, intercept) + self.offset))

    def each_chunk(self, job: "Callable[[Sample, int], _Outcome]") -> list[_Outcome]:
        """Return what `job` makes of each chunk of the rows, and of its first row's position."""
        return [job(self, 0)]

    def features(self, block: slice | None = None) -> Matrix:
        """Return Φ, or a block of its rows."""
        rows = self.rows if block is None else self.rows[block]
        return rows if self.basis is None else self.basis.transform(rows)

    def take(self, index: Array) -> "Sample":
        """Return some of the rows."""
        return Sample(self.rows[index], self.weights[index], self.basis)

    def mean_of(self, values: Array | float) -> float:
        """Return the weighted mean of one value for each row, or of one for all."""
        return float(self.weights @ values if np.ndim(values) else values)

    @property
    def mean_offset(self) -> float:
        """The weighted mean of the offsets."""
        return self.mean_of(self.offset)

    @cached_property
    def second_moments(self) -> Array:
        """The weighted mean of the rows' outer products."""
        return self.gram(self.weights)

    @cached_property
    def mean(self) -> Array:
        """The weighted mean row."""
        if "second_moments" in vars(self):
            return self.second_moments[-1]
        return self.adjoint(self.weights)

    @cached_property
    def mean_squares(self) -> Array:
        """The weighted mean square of each column."""
        if "second_moments" in vars(self):
            return self.second_moments.diagonal()
        return self.squares(self.weights)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.rows.T  # for a sparse matrix, making this view costs as much as using it

    def blocks(self, *, small: bool = False) -> Iterator[tuple[slice, Matrix]]:
        """Yield Φ in pieces: whole if it is stored, unless temporaries must stay `small`."""
        if self.is_sparse or (self.basis is None and not small):
            yield slice(None), self.rows
        else:
            for block in row_blocks(self.n_rows, self.n_features):
                yield block, self.features(block)


class AffineSample(Sample):
    """Rows whose scores are any affine function of θ, such as differences within pairs."""

    on_intercept: Array
    offset: Array

    def __init__(self, rows: Matrix, weights: Array, on_intercept: Array, offset: Array) -> None:
        super().__init__(rows, weights)
        self.on_intercept = on_intercept
        self.offset = offset

    def times(self, coef: Array, intercept: Array | float) -> Array:
        """Return ``A·θ``."""
        return self.rows @ coef + np.multiply.outer(self.on_intercept, intercept)

    def adjoint(self, values: Array) -> Array:
        """Return ``Aᵀ·values``."""
        total = super().adjoint(values)
        total[-1] = self.on_intercept @ values
        return total

    def gram(self, weights: Array) -> Array:
        """Return ``Aᵀ·diag(weights)·A`` for non-negative weights."""
        gram = super().gram(weights)
        gram[-1] = gram[:, -1] = self.adjoint(weights * self.on_intercept)
        return gram

    def squares(self, weights: Array) -> Array:
        """Return the diagonal of `gram`, without the rest."""
        return np.append(super().squares(weights)[:-1], weights @ self.on_intercept**2)

    def take(self, index: Array) -> "AffineSample":
        """Return some of the rows."""
        parts = self.weights, self.on_intercept, self.offset
        return AffineSample(self.rows[index], *(part[index] for part in parts))

    @cached_property
    def mean(self) -> Array:
        """The weighted mean row."""
        return self.adjoint(self.weights)


class DaskSample(Sample):
    """A sample cut into Dask chunks: each pass runs `Sample`'s code on every chunk.

    Vectors with one value a row are Dask arrays in the same chunks. Each is a deterministic
    function of the rows, so the scheduler can compute again whatever a lost worker held.
    """

    in_memory = False
    rows: "da.Array"
    weights: "da.Array"

    def __init__(self, rows: Matrix, weights: RowVector, basis: FeatureMap | None = None) -> None:
        super().__init__(rows, weights, basis)
        self._mean_losses: dict[tuple[Surrogate, bytes], float] = {}

    def times(self, coef: Array, intercept: Array | float) -> RowVector:
        """Return ``Φ·coef + intercept``, held by the workers."""
        job = partial(Sample.times, coef=coef, intercept=intercept)
        run = partial(_on_chunk, job, self.basis, weights=_UNUSED)
        return self.rows.map_blocks(run, drop_axis=1, meta=np.empty(0)).persist()

    def adjoint(self, values: RowVector) -> Array:
        """Return ``Aᵀ·values``."""
        return self._sum(Sample.adjoint, values)

    def gram(self, weights: RowVector) -> Array:
        """Return ``Aᵀ·diag(weights)·A`` for non-negative weights."""
        return self._sum(Sample.gram, weights, self.n_features + 1)

    def squares(self, weights: RowVector) -> Array:
        """Return the diagonal of `gram`, without the rest."""
        return self._sum(Sample.squares, weights)

    def sweep(self, weights: RowVector, coef: Array, intercept: float, loss: Surrogate) -> Array:
        """Return the weighted loss's Hessian, above a row of its gradient and one of its value."""
        job = partial(Sample.sweep, coef=coef, intercept=intercept, loss=loss)
        return self._sum(job, weights, self.n_features + 3)

    def minimum(self) -> float:
        """Return the smallest entry of Φ."""
        return min(self.each_chunk(lambda chunk, _: chunk.minimum()))

    def mean_loss(self, loss: Surrogate, coef: Array, intercept: float) -> float:
        """Return the weighted mean of the rows' losses."""
        key = (loss, np.append(coef, intercept).tobytes())
        known = self._mean_losses
        if key not in known:
            value = super().mean_loss(loss, coef, intercept)
            self._mean_losses = dict([*known.items(), (key, value)][-_REMEMBERED:])
        return self._mean_losses[key]

    def each_chunk(self, job: Callable[[Sample, int], _Outcome]) -> list[_Outcome]:
        """Return what `job` makes of each chunk of the rows, and of its first row's position."""
        import dask

        run = dask.delayed(partial(_on_chunk, job, self.basis))
        starts = accumulate(self.rows.chunks[0], initial=0)
        chunks = self.rows.to_delayed().ravel(), self.weights.to_delayed()
        return list(dask.compute(*map(run, *chunks, starts)))

    def _sum(self, job: Callable[..., Array], vector: "da.Array", *height: int) -> Array:
        """Add up what `job` makes of each chunk and its part of `vector`, in a tree of sums."""
        import dask.array as da

        basis = self.basis
        shape = (*height, self.n_features + 1)

        def flattened(rows: Array, values: Array) -> Array:
            return _on_chunk(job, basis, rows, _UNUSED, values).reshape(1, -1)

        parts = da.blockwise(
            *(flattened, "ij", self.rows, "ij", vector.rechunk((self.rows.chunks[0],)), "i"),
            adjust_chunks={"i": 1, "j": int(np.prod(shape))},
            meta=np.empty((0, 0)),
        )
        return parts.sum(axis=0).compute().reshape(shape)


def far_origin(X: Matrix, basis: FeatureMap) -> Array | None:
    """Return what to subtract from features that lie far from zero for their spread, if any do.

    Such a column, a timestamp say, is all but the intercept's: rounding would hide its slope
    from solvers and certificate alike. A few rows tell, as any nearby origin will do.
    """
    step = 1 if is_dask(X) else max(X.shape[0] // _GLANCE, 1)
    features = basis.transform(take_rows(X, np.arange(0, X.shape[0], step)[:_GLANCE]))
    mean, variance = column_moments(features, np.ones(features.shape[0]))
    far = (_FAR * variance < mean**2) & (mean**2 < _CONSTANT * variance)
    return mean * far if far.any() else None


def _add_gram(gram: Array, features: Matrix, weights: Array) -> None:
    """Add one block's terms to the upper part of a bordered Gram matrix."""
    if not weights.all():  # near a kinked optimum, most rows drop out here
        kept = np.flatnonzero(weights)
        features = features[kept]
        weights = weights[kept]
    if weights.size == 0:
        return
    gram[:-1, -1] += features.T @ weights
    gram[-1, -1] += weights.sum()
    if weights.min() == weights.max():
        gram[:-1, :-1] += weights[0] * to_dense(features.T @ features)
    else:
        scaled = features * np.sqrt(weights)[:, None]
        gram[:-1, :-1] += to_dense(scaled.T @ scaled)


def _on_chunk(
    job: Callable[..., _Outcome],
    basis: FeatureMap | None,
    rows: Array,
    weights: Array,
    *arguments: object,
) -> _Outcome:
    return job(Sample(rows, weights, basis), *arguments)
