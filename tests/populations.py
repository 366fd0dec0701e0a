"""PU rows from a known population in which the classes overlap everywhere that rows fall."""

import numpy as np
from scipy import stats

from pucvx.data.samples import PUData
from pucvx.theory import GaussianPopulation

#: Only the first column tells: positives are N(1.5, 1) there and negatives N(0, 1).
POPULATION = GaussianPopulation([1.5, 0, 0], [0, 0, 0])
SETTINGS = ("single_sample", "two_sample", "weighted")


def draw(setting, size, prior, seed, marked=0.4):
    """Return X, the marks, the true labels and the keywords that say how they were sampled."""
    rng = np.random.default_rng([seed, size])
    X, truth = POPULATION.sample_labeled(size, prior, random_state=rng)
    truth = truth == 1
    y = truth & (rng.random(size) < marked)
    if setting == "two_sample":
        extra = rng.normal([1.5, 0, 0], 1, (y.sum(), 3))
        y = np.arange(size + len(extra)) >= size
        return np.vstack([X, extra]), y, np.append(truth, y[size:]), {"sampling": setting}
    if setting == "single_sample":
        return X, y, truth, {"sampling": setting}
    weight = np.where(X[:, 0] > 0.5, 3.0 * (rng.random(size) < 1 / 3), 1)
    return X, y, truth, {"sampling": "single_sample", "sample_weight": weight}


def scored(*arguments, **more):
    """Return rows with the best possible scores and the true labels, so that no fit is needed."""
    X, y, truth, how = draw(*arguments, **more)
    rows = PUData.read(y, how["sampling"], None, how.get("sample_weight"), X[:, :1])
    used = np.flatnonzero(rows.weight)
    return rows.take(used).changed(origin=None), X[used, 0], truth[used]


def fitted(estimator, X, y, how):
    """Fit on rows whose marks are a random sample of the positives."""
    estimator.set_params(sampling=how["sampling"], assume_random=True)
    return estimator.fit(X, y, how.get("sample_weight"))


def true_rates(model, prior):
    """Return the exact rates of a linear classifier."""
    coef, intercept = model.coef_[0], model.intercept_[0]
    gap, spread = 1.5 * coef[0], np.linalg.norm(coef)
    hit, alarm = stats.norm.cdf(np.array([intercept + gap, intercept]) / spread)
    alerts = prior * hit + (1 - prior) * alarm
    return {
        "recall": hit,
        "false_positive_rate": alarm,
        "alert_rate": alerts,
        "precision": prior * hit / alerts,
        "auc": stats.norm.cdf(gap / spread / np.sqrt(2)),
    }


def biased(n, seed, prior=0.3):
    """Return rows, marks and true labels. Half the positives are of a kind that is never marked.

    Those lie along the second column, and the others, of which 60% are marked, along the first.
    """
    rng = np.random.default_rng(seed)
    truth, is_usual = rng.random(n) < prior, rng.random(n) < 0.5
    X = rng.normal(size=(n, 3))
    X[:, :2] += 2.5 * truth[:, None] * np.column_stack([is_usual, ~is_usual])
    return X, truth & is_usual & (rng.random(n) < 0.6), truth
