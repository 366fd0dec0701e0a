"""The samples of a table of rows in a problem's features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, RowVector, is_dask, row_blocks, stack_rows
from ..data.errors import InputError
from ..data.samples import Rows
from ..data.scenario import Scenario, negatives_weight
from ..data.validation_checks import check_positive
from ..features.maps import ChainMap, FeatureMap, LinearMap, ScaleMap
from .sample import Sample
from .sample_dask_sample import DaskSample

#: Features with more entries than this (512 MB) are recomputed by blocks in every pass.
STORED_ENTRIES = 2**26


@dataclass(frozen=True, eq=False)
class Samples:
    """The known positives, the unlabeled rows and any known negatives.

    `shared` says where the rows of P are among those of U. It is empty for independent samples,
    and None if they are tied in some other way.
    """

    positive: Sample
    unlabeled: Sample
    negative: Sample | None = None
    shared: Array | None = None

    @classmethod
    def of(cls, rows: Rows, basis: FeatureMap, origin: Array | None) -> "Samples":
        """Return the features of `rows`, less any `origin`."""
        if origin is not None:
            basis = ChainMap(basis, ScaleMap(origin, np.ones_like(origin)))
        made = {name: make_sample(X, weights, basis) for name, (X, weights) in rows.samples.items()}
        return cls(made["P"], made["U"], made.get("N"), _shared(rows))

    @property
    def all(self) -> list[Sample]:
        """The samples that there are, in the order of the rows' multipliers."""
        return [each for each in (self.positive, self.unlabeled, self.negative) if each is not None]

    def pn_weight(self, scenarios: tuple[Scenario, ...], given: float | None) -> float:
        """Return the weight of the known negatives: that `given`, or else by their precision."""
        if self.negative is None:
            return 0.0
        if given is not None:
            return given
        sizes = (1 / float((sample.weights**2).sum()) for sample in self.all)
        return negatives_weight(max(each.train_prior for each in scenarios), 0.0, *sizes)


def _shared(rows: Rows) -> Array | None:
    if not rows.sampling.single_sample:
        return np.arange(0) if rows.sampling.ledger is None else None
    is_plain = rows.sampling.ledger is None and "N" not in rows.weights
    return np.flatnonzero(rows.marked) if is_plain else None


def make_sample(X: Matrix, weights: RowVector, basis: FeatureMap) -> Sample:
    """Return the sample of the features of `X`, stored if they fit."""
    if isinstance(basis, LinearMap):
        return DaskSample(X, weights) if is_dask(X) else Sample(basis.transform(X), weights)
    if is_dask(X):
        return DaskSample(X, weights, basis)
    if sparse.issparse(basis.transform(X[:1])):
        return Sample(basis.transform(X), weights)
    if X.shape[0] * basis.size > STORED_ENTRIES:
        return Sample(X, weights, basis)
    blocks = [basis.transform(X[block]) for block in row_blocks(X.shape[0], basis.size)]
    return Sample(blocks[0] if len(blocks) == 1 else stack_rows(blocks), weights)


def check_pn_weight(given: float | None, rows: Rows) -> float | None:
    """Return the argument `pn_weight` of a builder."""
    if given is None:
        return None
    if (given := check_positive("pn_weight", given, or_zero=True)) > 1:
        raise InputError(f"pn_weight must lie between 0 and 1, got {given:g}.")
    if given and "N" not in rows.weights:
        raise InputError("pn_weight needs known negatives. Pass PUData(..., negative=...).")
    return given
