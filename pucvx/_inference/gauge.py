"""The test prior of a batch, read off the mean of a score that training has calibrated."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._modeling.model import Model
from .._selection.held_out import HeldOut
from .._task.arrays import Array
from .._task.data import refuse_dask
from .._task.errors import InputError, PucvxWarning
from .estimate import Estimate, normal_estimate

_ASSUMPTION = (
    "Assumes that the training prior is right, and that only the classes' shares have changed, "
    "not what positives and negatives look like."
)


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
    train_prior: float
    train_prior_error: float

    @classmethod
    def calibrate(cls, held_out: HeldOut, train_prior: float, error: float) -> "PriorGauge":
        """Measure the held-out scores."""
        tilts = 4.0 ** np.arange(-2, 3)
        moments = [
            held_out.rows.means(score, score) for score in _tilted(held_out.posterior, tilts)
        ]
        means, covariances = (np.array(column) for column in zip(*moments, strict=True))
        return cls(held_out.models, tilts, means, covariances, train_prior, error)

    def read(self, X: Any) -> Estimate:
        """Estimate the share of positives among the rows of `X`."""
        refuse_dask("estimate_test_prior", X)
        posteriors = (model.training_posterior(model.output(X)) for model in self.models)
        scores = sum(_tilted(posterior, self.tilts) for posterior in posteriors) / len(self.models)
        readings = [
            self._reading(*parts)
            for parts in zip(scores, self.means, self.covariances, strict=True)  # type: ignore[arg-type]
            if abs(parts[1][0] - parts[1][1]) > 1e-9
        ]
        if not readings:
            raise InputError(
                "The model scores positive and unlabeled rows alike, so it cannot measure a "
                "prior. Use more informative features, or PUClassifier."
            )
        error, value, separation = min(readings)
        if separation < 3:
            message = "The model barely tells positives from unlabeled rows: distrust this prior."
            warnings.warn(message, PucvxWarning, stacklevel=3)
        return normal_estimate(np.clip(value, 0.001, 0.999), error, _ASSUMPTION)

    def _reading(
        self, scores: Array, means: Array, covariance: Array
    ) -> tuple[float, float, float]:
        """Return one score's standard error and estimate, and how well it separates P from U."""
        (on_p, on_u), rest = means, 1 - self.train_prior
        step = (scores.mean() - on_u) / (on_p - on_u)
        gradient = np.array([step, 1 - step])
        spread = scores.var(ddof=1) if len(scores) > 1 else 0.25
        variance = (gradient @ covariance @ gradient + spread / len(scores)) * (
            rest / (on_p - on_u)
        ) ** 2
        variance += ((1 - step) * self.train_prior_error) ** 2
        noise = np.sqrt(max(covariance.trace() - 2 * covariance[0, 1], 1e-300))
        return np.sqrt(variance), self.train_prior + rest * step, abs(on_p - on_u) / noise


def _tilted(posterior: Array, tilts: Array) -> Array:
    weighted = tilts[:, None] * posterior
    return weighted / (weighted + 1 - posterior)
