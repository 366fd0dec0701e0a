"""Estimating the two class priors.

The training prior comes from whatever is known of the labels. The test prior of a batch is read off
the mean of a score, whose means over P and U were measured on held-out training rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import TINY, Array, Matrix
from ..data.errors import InputError
from ..data.estimate import HIGHEST_PRIOR, Z_95, Estimate, Kind, as_estimate, as_prior
from ..data.samples import PUData, check_prior, refuse_dask
from ..data.scenario import Scenario
from ..data.tables.containers import TableLike
from ..data.validation import Seed
from ..evaluation.knowledge import knowledge_of, rows_to_measure
from ..evaluation.priors import verified_prior
from ..evaluation.shares import effective_rows
from ..problem.predictor import Predictor, outputs_of
from ..tuning.held_out import HeldOut
from ..tuning.ranking import Ranking, prepared
from ..tuning.recipe import Recipe
from ..tuning.search import Search
from .drift import Drift, Profile

_JOB = "Estimating a prior"

_ASSUMPTION = (
    "Assumes that only the classes' shares have changed, not what positives and negatives look like"
)
_FROM_A_BOUND = " The training prior of this version-1 file is only an upper bound."
_AND_PRIOR = ", and that the training prior holds"
#: Below this p-value of drift, the interval says nothing.
_LIKELY_DRIFT = 0.01
#: Below this p-value of drift, the batch is refused.
_CLEAR_DRIFT = 0.001
#: The factors on the posterior's odds, from 1/16 to 16.
_TILTS = 4.0 ** np.arange(-2, 3)
#: A score whose two means differ by less than this tells nothing.
_NO_GAP = 1e-9
#: A score whose two means differ by fewer standard errors than this tells little.
_CLEAR_GAP = 3
#: No score between 0 and 1 has a greater variance than this.
_WIDEST = 0.25
#: A limit depends on the error at that limit, and settles within so many iterations.
_ITERATIONS = 30


def estimate_train_prior(
    data: PUData,
    *,
    scale: bool | str = "auto",
    cv: int = 5,
    random_state: Seed = 0,
    verified: ArrayLike | None = None,
) -> Estimate:
    r"""Bound the share of positives in the unlabeled sample; with `verified` rows, estimate it.

    For any set $h$, $\pi \le E_U[h] / E_P[h]$, with equality if $h$ holds positives only. The
    value is that quotient in the best top bin of a cross-validated P-against-U model (Garg et al.,
    2021). On real tables it is often several times the truth, so the interval reaches down to the
    marked share. `plan_audit` does far better.

    Checks in `data` measure the prior. So do known negatives: for a score $f$,
    $\pi = (E_U[f] - E_N[f])/(E_P[f] - E_N[f])$.

    Parameters
    ----------
    data : PUData
        The two samples.
    scale, cv, random_state
        As for `PUClassifier`.
    verified : array-like of bool, optional
        The true labels of a plain random sample of the unmarked rows. No model is then fitted.

    Examples
    --------
    >>> from pucvx.theory import GaussianPopulation
    >>> data = GaussianPopulation(2, -2).sample(500, 2000, 0.4, random_state=0)
    >>> round(estimate_train_prior(data).value, 1)
    0.4
    >>> estimate_train_prior(data, verified=[True] * 38 + [False] * 62).value
    0.38
    """
    rows = rows_to_measure("data", data, _JOB)
    if verified is not None:
        if rows.sampling.ledger is not None:
            raise InputError("data has checks already. Add verified to them, with Checks.of.")
        return verified_prior(rows.with_weight(), verified)
    search = Search.of(random_state, "scale")
    return knowledge_of(rows).prior(lambda: Ranking.of(*prepared(rows, cv, scale, search)).scored())


def estimate_test_prior(
    data: PUData,
    X_test: TableLike,
    train_prior: float | Estimate,
    *,
    scale: bool | str = "auto",
    cv: int = 5,
    random_state: Seed = 0,
) -> Estimate:
    r"""Estimate the share of positives in an unlabeled test batch $T$.

    For a cross-validated score $f$,

    $$\pi' = \frac{E_T[f] - E_N[f]}{E_P[f] - E_N[f]},$$

    cut to [0.001, 0.999]. It refuses a batch whose classes themselves have drifted. A fitted
    estimator's `estimate_test_prior` does the same without fitting again.

    Parameters
    ----------
    data : PUData
        The two training samples.
    X_test : data frame, array-like or sparse matrix
        The batch.
    train_prior : float or Estimate
        The training prior. The interval spans that of an `Estimate`.
    scale, cv, random_state
        As for `PUClassifier`.
    """
    prior = as_prior("train_prior", train_prior)
    rows = rows_to_measure("data", data, _JOB)
    search, split, scaling = prepared(rows, cv, scale, Search.of(random_state, "scale"))
    refuse_dask("estimate_test_prior", X_test)
    batch = rows.schema.read(X_test, "X_test", "data")
    check_prior(prior, split.sample.marked_share)
    best = Recipe(search, split, scaling, Scenario(prior)).tune_kernels()[0]
    held_out = replace(best.held_out, rows=split.folds.scored(split.sample))
    drift = Profile.of(held_out).compare(batch, rows.schema)
    return PriorGauge.calibrate(held_out).read(batch, prior, drift, knowledge_of(rows).basis)


@dataclass(frozen=True, eq=False)
class PriorGauge:
    """The fold models, and what their scores average on rows that they were not fitted on.

    Any score gives an estimate. These are the posterior with its odds times each of `tilts`,
    and a batch is read with the one that has the least variance for it.
    """

    models: tuple[Predictor, ...]
    tilts: Array
    #: For each tilt, the score's mean on P and on U, and the covariance of those two.
    means: Array
    covariances: Array
    #: The means of its square, or else the standard error of a prior that was only an upper bound.
    squares: Array | None
    train_prior_error: float = 0.0
    #: Whether checks have put the negatives in the place of U, which is then U at a prior of zero.
    of_negatives: bool = False

    @classmethod
    def calibrate(cls, held_out: HeldOut) -> "PriorGauge":
        """Measure the held-out scores."""
        rows = held_out.rows
        knowledge = knowledge_of(rows).calibrated(held_out.posterior)
        scores = _tilted(held_out.posterior, _TILTS)
        means, covariances = map(np.array, zip(*map(knowledge.means, scores), strict=True))
        # A few marked rows can score alike by chance, so two of the widest spread are added.
        count = effective_rows(rows.on("P"))
        widest = (np.ptp(scores, axis=1) / 2 / count) ** 2
        covariances[:, 0, 0] += rows.sampling.inflation * 2 * widest
        squares = np.array([knowledge.means(score**2)[0] for score in scores])
        models = held_out.models
        return cls(models, _TILTS, means, covariances, squares, of_negatives=knowledge.measures)

    def read(self, X: Matrix, train_prior: float, drift: Drift | None, basis: str) -> Estimate:
        """Estimate the share of positives among the rows `X`. `basis` is as for a `Metric`."""
        if drift is not None and drift.p_value < _CLEAR_DRIFT:
            raise InputError(
                f"{drift} So its share of positives cannot be estimated. Mend those columns, or "
                "refit on recent rows. check_drift(batch).to_frame() shows each column."
            )
        train_prior = 0.0 if self.of_negatives else train_prior
        posteriors = map(Predictor._training_posterior, self.models, outputs_of(self.models, X).T)
        scores = sum(_tilted(posterior, self.tilts) for posterior in posteriors) / len(self.models)
        reading = self._best_reading(np.asarray(scores), train_prior)
        ends = as_estimate(train_prior).interval
        limits = [reading.limit(side, min(end, HIGHEST_PRIOR)) for side in (-1, 1) for end in ends]
        span = np.ptp([reading.share(end) for end in ends]) / (2 * Z_95)
        error = np.hypot(reading.error(reading.step, train_prior), span)
        assumption = f"{_ASSUMPTION}{'' if self.of_negatives else _AND_PRIOR}. {basis}"
        kind: Kind = "measured"
        if self.train_prior_error:
            assumption += _FROM_A_BOUND
            kind = "best_case"
        if drift is not None and drift.drifted:
            assumption += f" That is in doubt (p = {drift.p_value:.2g}): see check_drift."
            kind = "suspect"
            if drift.p_value < _LIKELY_DRIFT:
                limits += [0.0, 1.0]
        if reading.separation < _CLEAR_GAP:
            assumption += " The model barely tells positives from other rows, so it says little."
        value = reading.share(train_prior)
        return Estimate(value, float(error), (min(limits), max(limits)), assumption, kind)

    def _best_reading(self, scores: Array, train_prior: float) -> "_Reading":
        readings = [
            _Reading(self, index, scores[index])
            for index, (on_p, on_u) in enumerate(self.means)
            if abs(on_p - on_u) > _NO_GAP
        ]
        if not readings:
            raise InputError(
                "The model scores positive and unlabeled rows alike, so it cannot measure a "
                "prior. Use more informative features, or PUClassifier."
            )
        return min(readings, key=lambda reading: reading.error(reading.step, train_prior))


class _Reading:
    """One score on a batch, whose mean lies a `step` of the way from that of U to that of P."""

    def __init__(self, gauge: PriorGauge, index: int, scores: Array) -> None:
        self._means = gauge.means[index]
        self._covariance = gauge.covariances[index]
        self._squares = None if gauge.squares is None else gauge.squares[index]
        self._prior_error = gauge.train_prior_error
        self._count = len(scores)
        self._spread = scores.var(ddof=1) if len(scores) > 1 else _WIDEST
        self._gap = self._means[0] - self._means[1]
        self.step = (scores.mean() - self._means[1]) / self._gap
        noise = np.sqrt(max(self._covariance.trace() - 2 * self._covariance[0, 1], TINY))
        self.separation = abs(self._gap) / noise

    def share(self, train_prior: float) -> float:
        """Return the batch's share of positives."""
        share = train_prior + (1 - train_prior) * self.step
        return float(np.clip(share, 1 - HIGHEST_PRIOR, HIGHEST_PRIOR))

    def error(self, step: float, train_prior: float) -> float:
        """Return the share's standard error, if the true step were `step`."""
        mix = np.array([step, 1 - step])
        spread = self._spread
        if self._squares is not None:  # a small batch may hold no positive to show their spread
            spread = max(spread, mix @ self._squares - (mix @ self._means) ** 2)
        noise = np.sqrt(mix @ self._covariance @ mix + spread / self._count) / abs(self._gap)
        return float(np.hypot((1 - train_prior) * noise, (1 - step) * self._prior_error))

    def limit(self, side: int, train_prior: float) -> float:
        """Return the share that lies 1.96 of its own errors above or below the estimate."""
        limit = share = self.share(train_prior)
        step = self.step
        for _ in range(1 if self._squares is None else _ITERATIONS):
            limit = float(np.clip(share + side * Z_95 * self.error(step, train_prior), 0, 1))
            step = (limit - train_prior) / (1 - train_prior)
        return limit


def _tilted(posterior: Array, tilts: Array) -> Array:
    weighted = tilts[:, None] * posterior
    return weighted / (weighted + 1 - posterior)
