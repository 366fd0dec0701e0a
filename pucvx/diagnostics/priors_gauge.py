"""The test prior of a batch, read off the mean of a score that training has calibrated."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..data.arrays import TINY, Array, Matrix
from ..data.errors import InputError
from ..data.estimate import HIGHEST_PRIOR, Z_95, Estimate, Kind, as_estimate
from ..data.samples import Rows
from ..evaluation.shares import effective_rows
from ..evaluation.shares_values import Values
from ..evaluation.verdicts import calibrated
from ..evaluation.verdicts_classes import class_means
from ..problem.predictor_model import Model, outputs_of
from ..tuning.held_out import HeldOut
from .drift import Drift

_ASSUMPTION = (
    "Assumes that only the classes' shares have changed, not what positives and negatives look like"
)
_FROM_A_BOUND = " The training prior of this version-1 file is only an upper bound."
_AND_PRIOR = ", and that the training prior holds"
#: Below the first p-value the interval says nothing, and below the second the batch is refused.
_LIKELY_DRIFT, _CLEAR_DRIFT = 0.01, 0.001
#: The factors on the posterior's odds, from 1/16 to 16.
_TILTS = 4.0 ** np.arange(-2, 3)
#: A score whose two means differ by less than this tells nothing, and by fewer standard errors than
#: the second number, little.
_NO_GAP, _CLEAR_GAP = 1e-9, 3
#: No score between 0 and 1 has a greater variance than this.
_WIDEST = 0.25
#: A limit depends on the error at that limit, and settles within so many iterations.
_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class PriorGauge:
    """The fold models, and what their scores average on rows that they were not fitted on.

    Any score gives an estimate. These are the posterior with its odds times each of `tilts`,
    and a batch is read with the one that has the least variance for it.
    """

    models: tuple[Model, ...]
    tilts: Array
    #: For each tilt, the score's mean on P and on U, and the covariance of those two.
    means: Array
    covariances: Array
    #: The means of its square. Version-1 files have none, and have an error of the prior instead.
    squares: Array | None
    train_prior_error: float = 0.0
    #: Whether checks have put the negatives in the place of U, which is then U at a prior of zero.
    of_negatives: bool = False

    @classmethod
    def calibrate(cls, held_out: HeldOut) -> "PriorGauge":
        """Measure the held-out scores."""
        rows, tilts = held_out.rows, _TILTS
        scores, is_verified = _tilted(held_out.posterior, tilts), rows.sampling.is_verified
        moments = (
            partial(class_means, calibrated(rows, held_out.posterior))
            if is_verified
            else partial(_sample_means, rows)
        )
        means, covariances = map(np.array, zip(*map(moments, scores), strict=True))
        # A few marked rows can score alike by chance, so two of the widest spread are added.
        count = effective_rows(rows.on("P"))
        covariances[:, 0, 0] += (
            rows.sampling.inflation * 2 * (np.ptp(scores, axis=1) / 2 / count) ** 2
        )
        squares = np.array([moments(score**2)[0] for score in scores])
        return cls(held_out.models, tilts, means, covariances, squares, of_negatives=is_verified)

    def read(self, X: Matrix, train_prior: float, drift: Drift | None, basis: str) -> Estimate:
        """Estimate the share of positives among the rows `X`. `basis` is as for a `Metric`."""
        if drift is not None and drift.p_value < _CLEAR_DRIFT:
            raise InputError(
                f"{drift} So its share of positives cannot be estimated. Mend those columns, or "
                "refit on recent rows. check_drift(batch).to_frame() shows each column."
            )
        train_prior = 0.0 if self.of_negatives else train_prior
        posteriors = map(Model.training_posterior, self.models, outputs_of(self.models, X).T)
        scores = sum(_tilted(posterior, self.tilts) for posterior in posteriors) / len(self.models)
        reading = self._best_reading(np.asarray(scores), train_prior)
        ends = as_estimate(train_prior).interval
        limits = [reading.limit(side, min(end, HIGHEST_PRIOR)) for side in (-1, 1) for end in ends]
        span = np.ptp([reading.share(end) for end in ends]) / (2 * Z_95)
        error, assumption = (
            np.hypot(reading.error(reading.step, train_prior), span),
            f"{_ASSUMPTION}{'' if self.of_negatives else _AND_PRIOR}. {basis}",
        )
        kind: Kind = "measured"
        if self.train_prior_error:
            assumption += _FROM_A_BOUND
            kind = "best_case"
        if drift is not None and drift.drifted:
            assumption += f" That is in doubt (p = {drift.p_value:.2g}): see check_drift."
            kind = "suspect"
            limits += [0.0, 1.0] * (drift.p_value < _LIKELY_DRIFT)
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
        self._means, self._covariance = gauge.means[index], gauge.covariances[index]
        self._squares = None if gauge.squares is None else gauge.squares[index]
        self._prior_error, self._count = gauge.train_prior_error, len(scores)
        self._spread = scores.var(ddof=1) if len(scores) > 1 else _WIDEST
        self._gap = self._means[0] - self._means[1]
        self.step = (scores.mean() - self._means[1]) / self._gap
        noise = np.sqrt(max(self._covariance.trace() - 2 * self._covariance[0, 1], TINY))
        self.separation = abs(self._gap) / noise

    def share(self, train_prior: float) -> float:
        """Return the batch's share of positives."""
        return float(
            np.clip(train_prior + (1 - train_prior) * self.step, 1 - HIGHEST_PRIOR, HIGHEST_PRIOR)
        )

    def error(self, step: float, train_prior: float) -> float:
        """Return the share's standard error, if the true step were `step`."""
        mix, spread = np.array([step, 1 - step]), self._spread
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


def _sample_means(rows: Rows, values: Array) -> tuple[Array, Array]:
    """Return the means of some values over P and over U, and their covariance."""
    samples = np.array([rows.on("P"), rows.on("U")])
    contributions = np.array([Values(values).contributions(weights) for weights in samples])
    return samples @ values, rows.sampling.covariance(contributions)


def _tilted(posterior: Array, tilts: Array) -> Array:
    weighted = tilts[:, None] * posterior
    return weighted / (weighted + 1 - posterior)
