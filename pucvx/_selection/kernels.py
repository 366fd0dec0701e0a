"""The bases that `PUClassifier` chooses from, and how they learn which inputs matter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from .._features.encoding import encoded, evened
from .._features.kernel_features import KernelFeatures
from .._features.maps import ChainMap, FeatureMap, LinearMap
from .._features.scaling import WIDE, check_variety
from .._modeling.problem import Problem
from .._task.arrays import Array, Matrix, to_dense
from .folds import evenly
from .search import Search, Setting, Trial

#: So many levels of a column get an indicator, and of this height, beside ranks of variance 1.
_LEVELS, _LEVEL_HEIGHT = 30, 1.3


@dataclass(frozen=True, eq=False)
class Kernels:
    """The `features` of the final model, which are None if it is linear, and those of each fold.

    `widths` are multiples of the median distance between rows.
    """

    search: Search
    features: KernelFeatures | None
    of_folds: Mapping[int, KernelFeatures] = field(default_factory=dict)
    widths: tuple[float, ...] = (1.0, 0.5, 0.25)

    @classmethod
    def plain(cls, search: Search) -> "Kernels":
        """Return kernels that treat all inputs alike."""
        check_variety(search.rows, search.scaler)
        if is_wide_and_sparse(search.sample.X):
            return cls(search, None)
        if search.scale or (search.scale is None and not sparse.issparse(search.rows.X)):
            some = evenly(search.rows)
            scaler = encoded(some.schema, some.X, evened, _LEVELS, _LEVEL_HEIGHT)
            # An encoding of knots and flags takes time, and only skewed columns need one.
            if not some.schema.is_plain or not _agree(some.X, scaler, search.scaler):
                search = replace(search, scaler=scaler)
        return cls(search, _features(search))

    def unranked(self, search: Search, best: Trial) -> "Kernels | None":
        """Return the `best` width on the scaler of `search`, unless that is in use already.

        Ranks suit most skewed columns, but not those whose far tails say the most.
        """
        if self.features is None or self.search.scaler is search.scaler:
            return None
        width = best.setting.params["width"] / self.features.median
        return Kernels(search, _features(search), widths=(width,))

    def stretched(self, trials: list[Trial]) -> "Kernels":
        """Return kernels that are wider along the inputs that mattered little to the `trials`.

        Each fold learns that from its own models. With one stretch for all, held-out rows would
        have shaped the kernel that scores them, and look several points better than new ones.
        """
        if self.features is None:
            return self
        each = [
            self.features.relevance(
                trial.setting.params["width"],
                np.array([model.coef for model in trial.held_out.models]),
            )
            for trial in trials
        ]
        overall, *own = map(_stretch, np.sum(each, axis=0))
        final, folds = _features(self.search, overall), self.search.sample.folds
        return Kernels(
            self.search, final, dict(zip(folds, map(final.restretched, own), strict=True))
        )

    def settings(self, build: Callable[..., Problem]) -> list[Setting]:
        """Return a setting for each width."""
        scaler = self.search.scaler
        if self.features is None:
            return [Setting({}, ChainMap(scaler, LinearMap(scaler.size)), build)]

        def basis(features: KernelFeatures, factor: float) -> FeatureMap:
            return ChainMap(scaler, features.basis(factor * features.median))

        return [
            Setting(
                {"width": factor * self.features.median},
                basis(self.features, factor),
                build,
                fold_bases={fold: basis(own, factor) for fold, own in self.of_folds.items()},
            )
            for factor in self.widths
        ]


def _agree(X: Matrix, first: FeatureMap, second: FeatureMap) -> bool:
    """Tell whether two scalers give nearly the same distances between rows."""
    a, b = (np.diff(to_dense(each.transform(X[:200])), axis=0) for each in (first, second))
    return a.shape == b.shape and np.allclose(a, b, rtol=0.1)


def _features(search: Search, stretch: Array | None = None) -> KernelFeatures:
    rows = search.sample
    X = search.scaler.transform(rows.X)
    stretch = np.ones(X.shape[1]) if stretch is None else stretch
    return KernelFeatures.clustered(X, rows.weight, stretch, search.rng)


def _stretch(relevance: Array) -> Array:
    return np.sqrt(relevance / (np.mean(relevance) or 1.0) + 0.02)


def is_wide_and_sparse(X: Matrix) -> bool:
    """Tell whether rows are like text, on which a linear model is the best that we have."""
    return sparse.issparse(X) and X.shape[1] > min(WIDE, X.shape[0])
