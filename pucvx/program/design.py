"""The linear map from parameters to the scores of all rows, and derivatives through it.

A pass over the rows is the dear part of every method. So a `Gradient` or a `Hessian` is collected
in parts, to which each term adds, and all of them then share one pass.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import add
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..data.arrays import (
    Array,
    Matrix,
    Numbers,
    RowVector,
    is_dask,
    issparse,
    known_dense,
    stack_rows,
    take_rows,
    to_dense,
)
from ..features.kernels import MAX_CENTERS
from .losses import Kinks, Surrogate
from .sample import AffineSample, Sample

if TYPE_CHECKING:
    import cvxpy as cp

#: So many rows of each sample show the sizes of the columns.
_FEW_ROWS = 100
#: With at most so many features, a design is narrow even if it has fewer rows than that.
_ALWAYS_NARROW = 256
#: With more features than this, a sparse design is wide however many rows it has.
_WIDE_IF_SPARSE = 1000


@dataclass(frozen=True, eq=False)
class Design:
    """Samples stacked into one matrix ``A``, so that the scores are ``z = A·θ + offsets``.

    A sample stands here once for each tilt of its loss, but a product reads its rows only once.

    The parameters ``θ`` are the coefficients, followed by the intercept if there is one.
    A design is `wide` when a features × features matrix must not be formed for it. With an
    `origin`, that has been subtracted from the features, and the intercept in θ makes up for it.
    """

    samples: tuple[Sample, ...]
    has_intercept: bool
    wide: bool
    origin: Array | None = None

    @classmethod
    def of(cls, samples: Sequence[Sample], has_intercept: bool, origin: Array | None) -> "Design":
        """Stack samples, and judge whether they are wide."""
        n_rows = sum(s.n_rows for s in samples)
        n_features = samples[0].n_features
        limit = _WIDE_IF_SPARSE if any(s.is_sparse for s in samples) else MAX_CENTERS
        wide = n_features > max(_ALWAYS_NARROW, min(n_rows, limit))
        return cls(tuple(samples), has_intercept, wide, origin)

    @cached_property
    def n_features(self) -> int:
        """The number of coefficients."""
        return self.samples[0].n_features

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return self.n_features + self.has_intercept

    @cached_property
    def n_rows(self) -> int:
        """The number of rows."""
        return sum(sample.n_rows for sample in self.samples)

    @property
    def n_entries(self) -> float:
        """How many numbers the features are; infinitely many, if they are not stored."""
        is_stored = self.in_memory and all(sample.basis is None for sample in self.samples)
        return sum(sample.rows.size for sample in self.samples) if is_stored else np.inf

    @cached_property
    def penalised(self) -> Array:
        """One for each coefficient, and zero for the intercept."""
        return (np.arange(self.size) < self.n_features).astype(float)

    @property
    def in_memory(self) -> bool:
        """Whether row vectors are NumPy arrays rather than Dask arrays."""
        return self.samples[0].in_memory

    @cached_property
    def is_affine(self) -> bool:
        """Whether some rows are no features of a case, but any affine function of θ."""
        return any(isinstance(sample, AffineSample) for sample in self.samples)

    @cached_property
    def has_offsets(self) -> bool:
        """Whether some score is not zero at θ = 0."""
        return any(np.any(sample.offset) for sample in self.samples)

    @cached_property
    def offsets(self) -> Array:
        """The scores at θ = 0."""
        return _join([np.broadcast_to(sample.offset, sample.n_rows) for sample in self.samples])

    def split(self, theta: Array) -> tuple[Array, float]:
        """Return the coefficients and the intercept."""
        return theta[: self.n_features], theta[-1] if self.has_intercept else 0.0

    def pack(self, coef: Array, intercept: float) -> Array:
        """Return θ for a model of the features as the user has them."""
        shift = 0.0 if self.origin is None else self.origin @ coef
        return np.append(coef, intercept + shift)[: self.size]

    def unpack(self, theta: Array) -> tuple[Array, float]:
        """Undo `pack`."""
        coef, intercept = self.split(theta)
        return coef, float(intercept - (0.0 if self.origin is None else self.origin @ coef))

    def scores(self, theta: Array) -> RowVector:
        """Return the scores at the point θ, or a column of them for each column of θ."""
        z = self.times(theta)
        return (z.T + self.offsets).T if self.has_offsets else z

    def times(self, direction: Array) -> RowVector:
        """Return ``A·direction``, by which the scores move."""
        moves = {sample: sample.times(*self.split(direction)) for sample in self.distinct}
        return _join([moves[sample] for sample in self.samples])

    def adjoint(self, values: RowVector) -> Array:
        """Return ``Aᵀ·values``."""
        return reduce(add, (s.adjoint(own) for s, own in self._merged(values)))[: self.size]

    def gram(self, weights: RowVector) -> Array:
        """Return ``Aᵀ·diag(weights)·A`` for non-negative weights."""
        gram = reduce(add, (sample.gram(own) for sample, own in self._merged(weights)))
        return gram[: self.size, : self.size]

    def thinned_gram(self, weights: Array, stride: int) -> Array:
        """Return an estimate of `gram` from one row in every `stride`."""
        thinned = np.zeros_like(weights)
        thinned[::stride] = stride * weights[::stride]
        return self.gram(thinned)

    def sweep(
        self, theta: Array, losses: Sequence[Surrogate], shares: Array
    ) -> tuple[float, Array, Array]:
        """Return the samples' mean `losses` summed by `shares`, with its gradient and Hessian."""
        size = self.size
        parts = zip(shares, self.samples, losses, strict=True)
        sweeps = (share * s.sweep(s.weights, *self.split(theta), loss) for share, s, loss in parts)
        total = reduce(add, sweeps)
        return float(total[-1, 0]), total[-2, :size], total[:size, :size]

    def squares(self, weights: RowVector) -> Array:
        """Return the diagonal of `gram`, without the rest."""
        return reduce(add, (s.squares(own) for s, own in self._merged(weights)))[: self.size]

    def row_weights(self, shares: Iterable[float]) -> RowVector:
        """Return each row's weight when the samples have the given total weights."""
        return _join([share * s.weights for share, s in zip(shares, self.samples, strict=True)])

    def sample_means(self, values: Array) -> Array:
        """Return each sample's weighted mean of one value for each row."""
        return np.array([dot(sample.weights, values[rows]) for sample, rows in self._parts])

    def sample_gradients(self, slopes: Array) -> Array:
        """Return the gradient of each sample's mean loss, given the slope of each row's loss."""
        gradients = [sample.adjoint(sample.weights * slopes[rows]) for sample, rows in self._parts]
        return np.array(gradients)[:, : self.size]

    def mean(self, shares: Iterable[float]) -> Array:
        """Return the sum of the samples' mean rows, each times its share."""
        return self._mix("mean", shares)[: self.size]

    def mean_squares(self, shares: Iterable[float]) -> Array:
        """Return the sum of the samples' mean squared rows, each times its share."""
        return self._mix("mean_squares", shares)[: self.size]

    def second_moments(self, shares: Iterable[float]) -> Array:
        """Return the sum of the samples' second moments, each times its share."""
        return self._mix("second_moments", shares)[: self.size, : self.size]

    def take(self, mask: Array) -> "Design":
        """Return the design of the rows where `mask` is true."""
        taken = (sample.take(np.flatnonzero(mask[rows])) for sample, rows in self._parts)
        return replace(self, samples=tuple(taken))

    def first_rows(self) -> "Design":
        """Return a design of a few rows, in memory, which is enough to give θ its scale."""
        heads = (take_rows(s.rows, np.arange(min(s.n_rows, _FEW_ROWS))) for s in self.samples)
        basis = self.samples[0].basis
        samples = (Sample(X, np.full(X.shape[0], 1 / X.shape[0]), basis) for X in heads)
        return replace(self, samples=tuple(samples))

    def matrix(self) -> Matrix:
        """Return ``A`` itself; sparse if the features are."""
        parts = [sample.features() for sample in self.samples]
        last = _join([np.broadcast_to(s.on_intercept, s.n_rows) for s in self.samples])[:, None]
        last = last[:, : int(self.has_intercept)]
        if any(map(issparse, parts)):
            return sparse.hstack([stack_rows(parts), sparse.csr_array(last)], format="csr")
        matrix = np.empty((self.n_rows, self.size))
        np.concatenate([*map(known_dense, parts)], out=matrix[:, : self.n_features])
        matrix[:, self.n_features :] = last
        return matrix

    @cached_property
    def stacked(self) -> Matrix:
        """`matrix`, kept for all the solves of a path."""
        return self.matrix()

    def filled(self, values: Array | float) -> RowVector:
        """Return the row vector that has one value throughout, or one for each sample."""
        pairs = zip(self.samples, np.broadcast_to(values, len(self.samples)), strict=True)
        return _join([np.full_like(sample.weights, value) for sample, value in pairs])

    def keep(self, values: RowVector) -> RowVector:
        """Return a row vector that is computed once, however often it is used."""
        return values.persist() if is_dask(values) else values

    @cached_property
    def distinct(self) -> list[Sample]:
        """The samples, each once."""
        return list(dict.fromkeys(self.samples))

    @cached_property
    def slices(self) -> list[slice]:
        """Where each sample's rows lie in a row vector."""
        edges = accumulate((sample.n_rows for sample in self.samples), initial=0)
        return [slice(*edge) for edge in pairwise(edges)]

    @cached_property
    def _parts(self) -> list[tuple[Sample, slice]]:
        return list(zip(self.samples, self.slices, strict=True))

    def _merged(self, values: RowVector) -> Iterable[tuple[Sample, RowVector]]:
        """Return each distinct sample, with the sum of its parts of a row vector."""
        sums: dict[Sample, RowVector] = {}
        for sample, rows in self._parts:
            sums[sample] = sums[sample] + values[rows] if sample in sums else values[rows]
        return sums.items()

    def _mix(self, statistic: str, shares: Iterable[float]) -> Array:
        # A sample with no share is skipped: its statistic may cost a pass over the data.
        pairs = [(share, s) for share, s in zip(shares, self.samples, strict=True) if share]
        pairs = pairs or [(0, self.samples[0])]
        return reduce(add, (share * getattr(sample, statistic) for share, sample in pairs))


@dataclass
class Gradient:
    """The vector ``Aᵀ·rows + own``. `rows` is None until a term adds to it."""

    own: Array
    rows: RowVector | None = None

    def add_rows(self, values: RowVector) -> None:
        """Add ``Aᵀ·values``."""
        self.rows = values if self.rows is None else self.rows + values


@dataclass
class Hessian:
    """The matrix ``Aᵀ·diag(rows)·A + diag(diagonal) + Σ Bᵀ·diag(w)·B`` over `factors` (B, w)."""

    diagonal: Array
    rows: RowVector | None = None
    factors: list[tuple[Matrix, Array]] = field(default_factory=list)

    @property
    def row_weights(self) -> RowVector:
        """`rows`, of a Hessian to which the loss has added."""
        assert self.rows is not None
        return self.rows

    def add_rows(self, weights: RowVector) -> None:
        """Add ``Aᵀ·diag(weights)·A``."""
        self.rows = weights if self.rows is None else self.rows + weights

    def add_factor(self, matrix: Matrix, weights: Array) -> None:
        """Add ``matrixᵀ·diag(weights)·matrix``, for weights of one sign. Zeros are left out."""
        if (kept := np.flatnonzero(weights)).size:
            rows = matrix if kept.size == len(weights) else matrix[kept]
            self.factors.append((rows, weights[kept]))

    def added_to(self, matrix: Numbers, design: Design) -> Array:
        """Return a dense matrix plus all but the diagonal part."""
        if self.rows is not None:
            matrix = matrix + design.gram(self.rows)
        for rows, w in self.factors:
            # A matrix times its own transpose costs half as much as any other product.
            root = rows * np.sqrt(np.abs(w))[:, None]
            matrix = matrix + np.sign(w[0]) * to_dense(root.T @ root)
        return np.asarray(matrix)

    def factor_roots(self) -> list[Matrix]:
        """Return the factors that add curvature, each row times the root of its weight."""
        return [rows * np.sqrt(w)[:, None] for rows, w in self.factors if w.min() > 0]

    def root(self, design: Design) -> Matrix:
        """Return the design's rows and `factor_roots`, weighted likewise, as one matrix."""
        rows = design.matrix() * np.sqrt(np.abs(self.row_weights))[:, None]
        others = self.factor_roots()
        if not others:
            return rows
        return stack_rows([rows, *(others if issparse(rows) else map(to_dense, others))])

    def times(self, vector: Array) -> Array:
        """Multiply by all but the part of the design's rows."""
        product = self.diagonal * vector
        for rows, weights in self.factors:
            product += (weights * (rows @ vector)) @ rows
        return product


class StackedLoss(Surrogate):
    """One of the `losses`, which differ only in tilt, on each sample's part of the scores."""

    def __init__(self, losses: Sequence[Surrogate], design: Design) -> None:
        self._parts = list(zip(losses, design.slices, strict=True))
        first = losses[0]
        self.name = first.name
        self.title = first.title
        self.is_smooth = first.is_smooth
        self.growth = max(loss.growth for loss in losses)
        if first.kinks is not None:
            lows = np.hstack([loss.kinks.low for loss in losses if loss.kinks])
            by_row = np.stack([design.filled(of_kink) for of_kink in lows])
            self.kinks = Kinks(first.kinks.at, by_row, first.kinks.high)

    @property
    def least_slope(self) -> float:
        return min(loss.least_slope for loss, _ in self._parts)

    def value(self, z: Array) -> Array:
        return np.concatenate([loss.value(z[rows]) for loss, rows in self._parts])

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.hstack([loss.expression(z[rows]) for loss, rows in self._parts])

    def derivative(self, z: Array) -> Array:
        return np.concatenate([loss.derivative(z[rows]) for loss, rows in self._parts])

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        pairs = [loss.derivatives(z[rows]) for loss, rows in self._parts]
        slopes, curvatures = zip(*pairs, strict=True)
        return np.concatenate(slopes), np.concatenate(curvatures)

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        gaps = [loss.tangent_gap(z[rows], slope[rows]) for loss, rows in self._parts]
        return np.concatenate(gaps)

    def far_slope(self, z: RowVector) -> RowVector:
        return np.concatenate([loss.far_slope(z[rows]) for loss, rows in self._parts])

    def slope_range(self, z: Array) -> tuple[float, float]:
        lows, highs = zip(*(loss.slope_range(z[rows]) for loss, rows in self._parts), strict=True)
        return min(lows), max(highs)


def dot(left: RowVector, right: RowVector) -> float:
    """Return the inner product of two row vectors."""
    if isinstance(left, np.ndarray):
        return float(left @ right)
    return float((left * right).sum())


def _join(parts: list[RowVector]) -> RowVector:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
