"""The samples of a table of rows in a problem's features."""

from dataclasses import dataclass

import numpy as np

from .._features.maps import ChainMap, FeatureMap, ScaleMap
from .._program.sample import Sample, make_sample
from .._task.arrays import Array
from .._task.checks import check_positive
from .._task.errors import InputError
from .._task.rows import Rows
from .._task.scenario import Scenario, negatives_weight


@dataclass(frozen=True, eq=False)
class Samples:
    """The known positives, the unlabeled rows and any known negatives."""

    positive: Sample
    unlabeled: Sample
    negative: Sample | None = None

    @classmethod
    def of(cls, rows: Rows, basis: FeatureMap, origin: Array | None) -> "Samples":
        """Return the features of `rows`, less any `origin`."""
        if origin is not None:
            basis = ChainMap(basis, ScaleMap(origin, np.ones_like(origin)))
        return cls(*(make_sample(X, weights, basis) for X, weights in rows.samples.values()))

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


def check_pn_weight(given: float | None, rows: Rows) -> float | None:
    """Return the argument `pn_weight` of a builder."""
    if given is None:
        return None
    if (given := check_positive("pn_weight", given, or_zero=True)) > 1:
        raise InputError(f"pn_weight must lie between 0 and 1, got {given:g}.")
    if given and "N" not in rows.weights:
        raise InputError("pn_weight needs known negatives. Pass PUData(..., negative=...).")
    return given
