"""How held-out outputs are scored. Greater is better."""

from functools import partial

import numpy as np

from ..data.scenario import Scenario, has_prior
from ..evaluation.marks import Rates
from ..evaluation.marks_shares import on_population
from ..evaluation.shares_values import Values
from .held_out import HeldOut
from .search_setting import Judge

#: The ratio is drawn so far toward one, lest a single marked row at a ratio of zero decide.
_SHRINKAGE = 0.02


def ratio_judge(scenario: Scenario, *, by_likelihood: bool = False) -> Judge:
    """Return the criterion for models of the ratio, which only a prior keeps from being huge."""
    by_squares = has_prior(scenario) and not by_likelihood
    return partial(ratio_fit if by_squares else log_likelihood, scenario.train_prior)


def ratio_fit(train_prior: float, held_out: HeldOut) -> float:
    """Return the negative uLSIF criterion of the clipped ratio: far less noisy than a 0-1 risk."""
    rows, ratio = held_out.rows, held_out.posterior / train_prior
    return float(rows.on("P") @ ratio - on_population(rows, train_prior) @ ratio**2 / 2)


def log_likelihood(train_prior: float, held_out: HeldOut) -> float:
    """Return the log-likelihood of telling P from U by the ratio.

    Unlike `ratio_fit`, it is not swamped by a few large ratios when the prior is small.
    """
    rows, ratio = held_out.rows, _SHRINKAGE + (1 - _SHRINKAGE) * held_out.posterior / train_prior
    balance = min(rows.marked.sum() / rows.unlabeled.sum(), 1.0)
    total, everyone = np.log1p(balance * ratio), on_population(rows, train_prior)
    return float(rows.on("P") @ (np.log(ratio) - total) - everyone @ total / balance)


def negative_risk(held_out: HeldOut) -> float:
    """Return the negative PU estimate of the 0-1 risk, for models that yield no ratio."""
    model = held_out.models[0]
    risk = Rates.of(held_out.rows, Values(held_out.flagged_by(model)), model.scenario).risk().value
    return -round(risk, 12)  # so that equal risks tie, and the greater lam wins
