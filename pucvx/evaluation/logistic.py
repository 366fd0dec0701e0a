"""Ridge logistic regression with few coefficients."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ..data.arrays import Array

_MOST_STEPS = 100
#: Newton's method stops when its step promises no more than this gain in log-likelihood.
_SETTLED = 1e-8
#: Chances are kept so far from 0 and 1 that their log-odds stay finite.
_EDGE = 1e-6


class Logistic(NamedTuple):
    """The most probable `coef`, and the log marginal likelihood by Laplace's approximation."""

    coef: Array
    evidence: float

    @classmethod
    def of(
        cls,
        X: Array,
        y: Array,
        spread: Array,
        offset: Array | float = 0.0,
        weight: Array | float = 1.0,
    ) -> "Logistic":
        """Fit ``logit P(y) = offset + X·coef``, with a normal prior of this `spread` on each.

        `y` may hold chances. Steps are halved until they gain, since an offset may start far from
        the answer.
        """
        Z = X * spread
        coef = np.zeros(X.shape[1])

        def log_posterior(w: Array) -> float:
            z = offset + Z @ w
            fits = weight * (y * z + special.log_expit(-z))
            return float(fits.sum() - w @ w / 2)

        for _ in range(_MOST_STEPS):
            chance = special.expit(offset + Z @ coef)
            gradient = Z.T @ (weight * (y - chance)) - coef
            root = linalg.cholesky(Z.T * (weight * chance * (1 - chance)) @ Z + np.eye(len(coef)))
            step = linalg.cho_solve((root, False), gradient)
            before = log_posterior(coef)
            if gradient @ step < _SETTLED:
                break
            while log_posterior(coef + step) < before:
                step /= 2
            coef = coef + step
        return cls(coef * spread, log_posterior(coef) - float(np.log(np.diag(root)).sum()))


def log_odds(chance: Array) -> Array:
    """Return finite log-odds."""
    return special.logit(np.clip(chance, _EDGE, 1 - _EDGE))
