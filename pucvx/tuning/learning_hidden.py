"""The chance h that an unmarked row is positive, learned from the verdicts on checked rows.

Rows were chosen for checking by their columns alone, so the likelihood needs no weights. If the
marks are random, h rises with the chance m of a mark, so logit m is the offset of a ridge logistic
regression. Three things may pull h away from it: all columns a little, one column a lot, as when
a rule made the marks, and a forest. Models that allow more or less of each are averaged by their
marginal likelihood, so that with random marks h stays near the offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy import special

from ..data.arrays import Array, Matrix
from ..data.samples import Rows
from ..evaluation.logistic import Logistic
from ..features.encoding import bent, encoded
from ..features.maps import FeatureMap, ScoreMap
from .kernels import is_wide_and_sparse
from .split import evenly

#: The prior spreads of the intercept, and of the slope in logit m beyond the offset's.
_LEVEL, _SLOPE = 5.0, 0.6
#: The prior spreads that are tried for what all columns add to logit h, and for the forest's slope.
_BY_ALL, _BY_FOREST = (0.01, 0.7, 1.5, 3.0), (0.01, 0.5)
#: The prior spread of each feature of a single column, and how many columns are tried alone.
_BY_ONE, _SUSPECTS = 1.5, 2
#: A column's curve has so many pieces, and so many of its levels get an indicator.
_PIECES, _LEVELS = 5, 30
#: All columns together count by so many of their principal axes on the checked rows.
_AXES = 100


@dataclass(frozen=True, eq=False)
class Hidden:
    """A model of logit h: the `slopes` of logit m and of other scores, and a `line`."""

    slopes: Array
    line: ScoreMap

    def transform(self, scores: Array, X: Matrix) -> Array:
        """Return logit h from the rows `X` and their `scores`: logit m, a forest's and a text's."""
        return scores @ self.slopes + self.line.transform(X)[:, 0]


@dataclass(frozen=True, eq=False)
class Lessons:
    """The `verdicts` on some rows, their held-out `scores`, and their `features` by an `encoding`.

    `sources` says which column each feature comes from. It is empty for text, whose words are too
    many to be tried alone.
    """

    verdicts: Array
    scores: Array
    features: Matrix
    encoding: FeatureMap
    sources: Array
    axes: Array

    @classmethod
    def of(cls, rows: Rows, scores: Array, scaler: FeatureMap) -> "Lessons":
        """Return what the settled ones among some rows teach."""
        from sklearn.utils.extmath import randomized_svd

        encoding, sources, settled = scaler, np.arange(0), rows.ledger.settled
        if not is_wide_and_sparse(rows.X):
            some = evenly(rows)
            curves = encoded(some.schema, some.X, partial(bent, pieces=_PIECES), _LEVELS)
            encoding, sources = curves, np.asarray(curves.sources)
        features = encoding.transform(rows.X[settled])
        axes = randomized_svd(features, min(_AXES, *features.shape), random_state=0)[2].T
        return cls(rows.ledger.verdict[settled], scores[settled], features, encoding, sources, axes)

    def take(self, chosen: Array) -> "Lessons":
        """Return some of the lessons."""
        parts = self.verdicts[chosen], self.scores[chosen], self.features[chosen]
        return replace(self, verdicts=parts[0], scores=parts[1], features=parts[2])

    def fit(self) -> Hidden:
        """Return the mean of the models, weighted by their posterior probability."""
        count, n_columns = self.scores.shape[1], len(np.unique(self.sources))
        if not len(self.verdicts):  # all lie in the fold that is held out, so the offset stands
            return Hidden(np.eye(count)[0], ScoreMap(self.encoding, np.zeros(len(self.axes)), 0.0))
        # That one column stands out is as likely as that none does.
        fits = [*self._models(np.arange(0), 0.0)]
        for own in self._suspects():
            fits += self._models(own, -np.log(n_columns))
        coef = special.softmax([fit.evidence for fit in fits]) @ [fit.coef for fit in fits]
        means = np.append(self.scores.mean(axis=0), self.features.mean(axis=0))
        line = ScoreMap(self.encoding, coef[1 + count :], float(coef[0] - means @ coef[1:]))
        return Hidden(coef[1 : 1 + count] + np.eye(count)[0], line)

    def _models(self, own: Array, log_prior: float) -> Iterator[Logistic]:
        """Yield the models that single out the features `own`, with a slope for every feature."""
        count, principal = self.scores.shape[1], self.features @ self.axes
        alone = [self.features[:, own]] if len(own) else []
        design, unit = _design(self.scores, principal, *alone), principal.var(axis=0).sum() ** 0.5
        widths = 1, 1, count - 1, principal.shape[1], len(own)
        for by_all, by_forest in product(_BY_ALL, _BY_FOREST[:count]):
            spread = np.repeat([_LEVEL, _SLOPE, by_forest, by_all / (unit or 1), _BY_ONE], widths)
            coef, evidence = Logistic.of(design, self.verdicts, spread, self.scores[:, 0])
            head, of_axes, of_own = np.split(coef, np.cumsum(widths)[2:4])
            slopes = self.axes @ of_axes
            slopes[own] += of_own
            yield Logistic(np.append(head, slopes), evidence + log_prior)

    def _suspects(self) -> list[Array]:
        """Return the features of the columns that would each add most to the scores alone."""
        spread = [_LEVEL, _SLOPE, *[_BY_FOREST[-1]] * (self.scores.shape[1] - 1)]

        def evidence(own: Array) -> float:
            design = _design(self.scores, self.features[:, own])
            spreads = np.append(spread, np.full(len(own), _BY_ONE))
            return Logistic.of(design, self.verdicts, spreads, self.scores[:, 0]).evidence

        columns = [np.flatnonzero(self.sources == j) for j in np.unique(self.sources)]
        return sorted(columns, key=evidence, reverse=True)[:_SUSPECTS]


def _design(*inputs: Array) -> Array:
    """Return a column of ones, and the centred inputs."""
    X = np.column_stack(inputs)
    return np.column_stack([np.ones(len(X)), X - X.mean(axis=0)])
