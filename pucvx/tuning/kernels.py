"""The bases that `PUClassifier` chooses from, and how they learn which inputs matter."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, to_dense
from ..features.encoding import COMMON_LEVELS, encoded, evened, for_kernels, lean
from ..features.maps import ChainMap, FeatureMap, LinearMap
from ..features.scaling import WIDE, Scaling, check_variety
from .kernels_kernel_features import KernelFeatures
from .search_setting import Builder, Setting, Trial
from .split import Split, evenly

#: The widths to try, as multiples of the median distance between rows.
_WIDTHS = (1.0, 0.5, 0.25)
#: The height of a level's indicator, beside ranks of variance 1.
_LEVEL_HEIGHT = 1.3
#: Every input keeps this share of the mean relevance, so that a later round can still use it.
_LEAST_RELEVANCE = 0.02
#: Two scalers are alike if they agree within this share on the distances between so many rows.
_ALIKE, _COMPARED_ROWS = 0.1, 200


@dataclass(frozen=True, eq=False)
class Kernels:
    """The `features` of the final model, which are None if it is linear, and those of each fold.

    They apply after the `scaler`, and at each of the `widths`.
    """

    split: Split
    scaler: FeatureMap
    features: KernelFeatures | None = None
    of_folds: Mapping[int, KernelFeatures] = field(default_factory=dict)
    widths: tuple[float, ...] = _WIDTHS

    @classmethod
    def each_scaling(
        cls, split: Split, scaling: Scaling, rng: np.random.Generator
    ) -> "Iterator[Kernels]":
        """Yield kernels that treat all inputs alike: on the ranks of any skewed ones, and without.

        Ranks suit most skewed columns, but not those whose far tails say the most.
        """
        check_variety(split.rows, scaling.map)
        scaler = for_kernels(scaling.map)
        if is_wide_and_sparse(split.sample.X):
            yield cls(split, scaler)
            return
        if scaling.scale or (scaling.scale is None and not sparse.issparse(split.rows.X)):
            some = evenly(split.rows)
            ranks = lean(encoded(some.schema, some.X, evened, COMMON_LEVELS, _LEVEL_HEIGHT))
            # An encoding of knots and flags takes time, and only skewed columns need one.
            if not some.schema.is_plain or not _agree(some.X, ranks, scaler):
                yield cls(split, ranks, _features(split, ranks, rng))
        yield cls(split, scaler, _features(split, scaler, rng))

    @property
    def middle(self) -> "Kernels":
        """The same kernels, at their middle width alone."""
        return replace(self, widths=(self.widths[len(self.widths) // 2],))

    def stretched(self, trials: list[Trial], rng: np.random.Generator) -> "Kernels":
        """Return kernels that are wider along the inputs that mattered little to the `trials`.

        Each fold learns that from its own models. With one stretch for all, held-out rows would
        have shaped the kernel that scores them, and look several points better than new ones.
        """
        if self.features is None:
            return self
        each = [
            self.features.relevance(
                _width(trial),
                np.array([model.coef for model in trial.held_out.models]),
            )
            for trial in trials
        ]
        overall, *own = map(_stretch, np.sum(each, axis=0))
        final = _features(self.split, self.scaler, rng, overall)
        folds = self.split.folds.numbers(self.split.sample)
        of_folds = dict(zip(folds, map(final.restretched, own), strict=True))
        return Kernels(self.split, self.scaler, final, of_folds)

    def settings(self, build: Builder) -> list[Setting]:
        """Return a setting for each width."""
        scaler = self.scaler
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
    a, b = (
        np.diff(to_dense(each.transform(X[:_COMPARED_ROWS])), axis=0) for each in (first, second)
    )
    return a.shape == b.shape and np.allclose(a, b, rtol=_ALIKE)


def _width(trial: Trial) -> float:
    return cast(float, trial.setting.params["width"])


def _features(
    split: Split, scaler: FeatureMap, rng: np.random.Generator, stretch: Array | None = None
) -> KernelFeatures:
    X = scaler.transform(split.sample.X)
    stretch = np.ones(X.shape[1]) if stretch is None else stretch
    return KernelFeatures.clustered(X, split.sample.weight, stretch, rng)


def _stretch(relevance: Array) -> Array:
    return np.sqrt(relevance / (np.mean(relevance) or 1.0) + _LEAST_RELEVANCE)


def is_wide_and_sparse(X: Matrix) -> bool:
    """Tell whether rows are like text, on which a linear model is the best that we have."""
    return sparse.issparse(X) and X.shape[1] > min(WIDE, X.shape[0])
