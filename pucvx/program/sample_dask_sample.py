"""A sample whose rows stay on the workers of a Dask cluster."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np

from ..data.arrays import Array, Matrix, RowVector
from ..features.maps import FeatureMap
from .losses import Surrogate
from .sample import Outcome, Sample

#: The mean loss is remembered at so many points, since each new one costs a pass over the rows.
_REMEMBERED = 4


class DaskSample(Sample):
    """A sample cut into Dask chunks: each pass runs `Sample`'s code on every chunk.

    Vectors with one value a row are Dask arrays in the same chunks. Each is a deterministic
    function of the rows, so the scheduler can compute again whatever a lost worker held.
    """

    in_memory = False

    def __init__(self, rows: Matrix, weights: RowVector, basis: FeatureMap | None = None) -> None:
        super().__init__(rows, weights, basis)
        self._mean_losses: dict[tuple[Surrogate, bytes], float] = {}

    def times(self, coef: Array, intercept: Array | float) -> RowVector:
        """Return ``Φ·coef + intercept``, held by the workers."""
        job = partial(Sample.times, coef=coef, intercept=intercept)
        run = partial(_on_chunk, job, self.basis, weights=None)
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
        key, known = (loss, np.append(coef, intercept).tobytes()), self._mean_losses
        if key not in known:
            value = super().mean_loss(loss, coef, intercept)
            self._mean_losses = dict([*known.items(), (key, value)][-_REMEMBERED:])
        return self._mean_losses[key]

    def each_chunk(self, job: Callable[[Sample, int], Outcome]) -> list[Outcome]:
        """Return what `job` makes of each chunk of the rows, and of its first row's position."""
        import dask

        run = dask.delayed(partial(_on_chunk, job, self.basis))
        starts = accumulate(self.rows.chunks[0], initial=0)
        chunks = self.rows.to_delayed().ravel(), self.weights.to_delayed()
        return list(dask.compute(*map(run, *chunks, starts)))

    def _sum(self, job: Callable[..., Array], vector: RowVector, *height: int) -> Array:
        """Add up what `job` makes of each chunk and its part of `vector`, in a tree of sums."""
        import dask.array as da

        basis, shape = self.basis, (*height, self.n_features + 1)

        def flattened(rows: Array, values: Array) -> Array:
            return _on_chunk(job, basis, rows, None, values).reshape(1, -1)

        parts = da.blockwise(
            *(flattened, "ij", self.rows, "ij", vector.rechunk((self.rows.chunks[0],)), "i"),
            adjust_chunks={"i": 1, "j": int(np.prod(shape))},
            meta=np.empty((0, 0)),
        )
        return parts.sum(axis=0).compute().reshape(shape)


def _on_chunk(
    job: Callable[..., Outcome],
    basis: FeatureMap | None,
    rows: Array,
    weights: Array | None,
    *arguments: object,
) -> Outcome:
    return job(Sample(rows, weights, basis), *arguments)
