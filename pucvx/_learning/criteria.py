"""How held-out outputs are scored. Greater is better."""

import numpy as np

from .._task.scenario import Scenario
from .rates import Rates
from .table import Labels
from .tuning import Trial


def ratio_fit(labels: Labels, train_prior: float, trial: Trial) -> float:
    """Return the negative uLSIF criterion of the clipped ratio: far less noisy than a 0-1 risk."""
    ratio = trial.posterior / train_prior
    return float(labels.on_positive @ ratio - labels.on_unlabeled @ ratio**2 / 2)


def log_likelihood(labels: Labels, train_prior: float, trial: Trial) -> float:
    """Return the log-likelihood of telling P from U by the ratio.

    Unlike `ratio_fit`, it is not swamped by a few large ratios when the prior is small.
    """
    ratio = 0.02 + 0.98 * trial.posterior / train_prior
    balance = min(labels.marked.sum() / labels.unlabeled.sum(), 1.0)
    total = np.log1p(balance * ratio)
    return float(
        labels.on_positive @ (np.log(ratio) - total) - labels.on_unlabeled @ total / balance
    )


def negative_risk(labels: Labels, scenario: Scenario, trial: Trial) -> float:
    """Return the negative PU estimate of the 0-1 risk, for models that yield no ratio."""
    return -round(
        Rates(labels, trial.models[0]._decision(trial.outputs) > 0, scenario).risk().value, 12
    )
