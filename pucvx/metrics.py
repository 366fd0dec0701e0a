r"""Performance at the test prior, estimated from positive and unlabeled rows alone.

Everything follows from two rates of a classifier $h$:

$$\text{recall} = E_P[h], \qquad \text{false positive rate} = (E_U[h] - \pi E_P[h])/(1-\pi).$$

Every metric takes the arguments of `risk`, and returns an `Estimate`.

With checks that measure, the two rates come from the verdicts, and hold however the marks came
about. The scenario then gives only the costs, and the test prior if that is shifted.

Without, the marks must be a random sample of the positives. The estimates then compare models under
one training prior, and cannot choose that prior. If the scenario's prior is an `Estimate`, their
intervals span its own. The unbiased ones (risk, accuracy, false positive rate, AUC) can fall
a little outside their range. One that lies outside beyond its noise is an error, since the prior is
then too high or the marks are biased.

Examples
--------
>>> import pucvx
>>> y, flagged = [1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1, 0, 0]
>>> precision(y, flagged, pucvx.Scenario(0.5), sampling="two_sample").value
0.75
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .checks.checks import Checks
from .checks.matching import read_checks
from .data.errors import InputError
from .data.estimate import Estimate
from .data.labels import check_paired, label_pair, read_flags, read_scores
from .data.names import Names
from .data.samples import PUData, check_prior, sampling_of
from .data.sampling import stated_sampling
from .data.scenario import Scenario
from .data.validation import check_choice, check_type
from .evaluation.knowledge import knowledge_of
from .evaluation.marks import Formulas, wins
from .evaluation.shares import Values

__all__ = [
    "accuracy",
    "auc",
    "f1",
    "false_positive_rate",
    "make_scorer",
    "precision",
    "recall",
    "risk",
]

#: Scores that lose by so many standard errors point the wrong way.
_RANKED_LAST = 4


class _Known(NamedTuple):
    """What the keyword arguments of a metric say about the rows."""

    sampling: str | None
    pos_label: Hashable
    sample_weight: ArrayLike | None
    propensity: ArrayLike | None
    known_negative: ArrayLike | None
    checks: Checks | None

    def rows(self, y: ArrayLike, scenario: Scenario, **output: ArrayLike) -> PUData:
        check_type("scenario", scenario, Scenario)
        check_paired(y=y, **output, **self._asdict())
        sampling = stated_sampling(self.sampling, sampling_of(self.checks))
        rows = PUData.read(y, sampling, self.pos_label, self.sample_weight)
        rows = rows.knowing(self.propensity, self.known_negative)
        if self.checks is not None:
            rows = read_checks(self.checks, rows, label_pair(y, self.pos_label), Names.of(y))
        check_prior(scenario.train_prior, rows.marked_share)
        return rows

    def rates(self, y: ArrayLike, y_pred: ArrayLike, scenario: Scenario) -> Formulas:
        rows = self.rows(y, scenario, y_pred=y_pred)
        flags = read_flags(y, y_pred, self.pos_label)
        return knowledge_of(rows).calibrated(flags).rates(Values(flags), scenario)


def risk(
    y: ArrayLike,
    y_pred: ArrayLike,
    scenario: Scenario,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Estimate:
    """Estimate the expected cost of a test case.

    Parameters
    ----------
    y : array-like
        Two values, of which one marks the known positives. The model must not have been fitted on
        these rows.
    y_pred : array-like
        Its predictions: labels like those in `y`, booleans, or the ±1 of `Solution.predict`.
    scenario : Scenario
        The priors, as numbers or estimates, and the costs.
    sampling : {"two_sample", "single_sample"}
        As for `PUData.from_labels`. It must be stated, unless the `checks` say it.
    pos_label : optional
        The value of `y` that marks positives. The default is the greater number.
    sample_weight : array-like, optional
        Non-negative row weights.
    propensity : array-like, optional
        Each row's chance of being marked, were it positive.
    known_negative : array-like of bool, optional
        Which rows are a random sample of verified negatives.
    checks : Checks, optional
        Verdicts on these rows, in place of the last two.
    """
    known = _Known(sampling, pos_label, sample_weight, propensity, known_negative, checks)
    return known.rates(y, y_pred, scenario).risk().checked()


def accuracy(
    y: ArrayLike,
    y_pred: ArrayLike,
    scenario: Scenario,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Estimate:
    """Estimate the share of test cases that are classified correctly.

    Parameters
    ----------
    y, y_pred, scenario, sampling, pos_label, sample_weight, propensity, known_negative, checks
        As for `risk`.
    """
    known = _Known(sampling, pos_label, sample_weight, propensity, known_negative, checks)
    return known.rates(y, y_pred, scenario).accuracy().checked()


def recall(
    y: ArrayLike,
    y_pred: ArrayLike,
    scenario: Scenario,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Estimate:
    """Estimate the share of positives that are flagged.

    Parameters
    ----------
    y, y_pred, scenario, sampling, pos_label, sample_weight, propensity, known_negative, checks
        As for `risk`.
    """
    if sampling is None and checks is None:  # the marked rows alone count
        sampling = "two_sample"
    known = _Known(sampling, pos_label, sample_weight, propensity, known_negative, checks)
    return known.rates(y, y_pred, scenario).recall().checked()


def false_positive_rate(
    y: ArrayLike,
    y_pred: ArrayLike,
    scenario: Scenario,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Estimate:
    """Estimate the share of negatives that are flagged.

    Parameters
    ----------
    y, y_pred, scenario, sampling, pos_label, sample_weight, propensity, known_negative, checks
        As for `risk`.
    """
    known = _Known(sampling, pos_label, sample_weight, propensity, known_negative, checks)
    return known.rates(y, y_pred, scenario).false_positive_rate().checked()


def precision(
    y: ArrayLike,
    y_pred: ArrayLike,
    scenario: Scenario,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Estimate:
    """Estimate the share of flagged test cases that are positive; 0 if no positive is flagged.

    Parameters
    ----------
    y, y_pred, scenario, sampling, pos_label, sample_weight, propensity, known_negative, checks
        As for `risk`.
    """
    known = _Known(sampling, pos_label, sample_weight, propensity, known_negative, checks)
    return known.rates(y, y_pred, scenario).precision().checked()


def f1(
    y: ArrayLike,
    y_pred: ArrayLike,
    scenario: Scenario,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Estimate:
    """Estimate the harmonic mean of precision and recall.

    Parameters
    ----------
    y, y_pred, scenario, sampling, pos_label, sample_weight, propensity, known_negative, checks
        As for `risk`.
    """
    known = _Known(sampling, pos_label, sample_weight, propensity, known_negative, checks)
    return known.rates(y, y_pred, scenario).f1().checked()


def auc(
    y: ArrayLike,
    y_score: ArrayLike,
    scenario: Scenario,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    sample_weight: ArrayLike | None = None,
    propensity: ArrayLike | None = None,
    known_negative: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Estimate:
    r"""Estimate the area under the ROC curve, $(\text{AUC}_{P,U} - \pi/2)/(1-\pi)$.

    Parameters
    ----------
    y_score : array-like
        One score a row. Higher scores must mean positive, and ties count one half.
    y, scenario, sampling, pos_label, sample_weight, propensity, known_negative, checks
        As for `risk`.
    """
    known = _Known(sampling, pos_label, sample_weight, propensity, known_negative, checks)
    rows = known.rows(y, scenario, y_score=y_score)
    scores = read_scores(y_score, len(rows))
    won = wins(rows, scores)
    if won.value < 0.5 - _RANKED_LAST * np.sqrt(won.variance):
        raise InputError(
            "y_score ranks the positives last. scikit-learn's decision_function is high for "
            "classes_[1], so pass -y_score if pos_label sorts first."
        )
    return knowledge_of(rows).calibrated(scores).area(scores, scenario).checked()


_SCORED = {metric.__name__: metric for metric in (risk, accuracy, recall, precision, f1, auc)}


def make_scorer(
    metric: str, scenario: Scenario, *, sampling: str | None = None, pos_label: Hashable = None
) -> Callable[..., float]:
    """Return a scikit-learn scorer, as `GridSearchCV` or `cross_val_score` take for `scoring`.

    `sample_weight`, `propensity`, `known_negative` and `checks` can be routed to it.

    Parameters
    ----------
    metric : {"risk", "accuracy", "recall", "precision", "f1", "auc"}
        The risk is negated, so that greater is better for all.
    scenario, sampling, pos_label
        As for the metrics. `pos_label` defaults to the estimator's own, but in
        `TunedThresholdClassifierCV` it must be given, unless it is 1 beside 0 or -1.
    """
    from .estimators.scorers import PUScorer

    check_type("scenario", scenario, Scenario)
    sampling = stated_sampling(sampling)
    function = _SCORED[check_choice("metric", metric, _SCORED)]
    return PUScorer(function, scenario=scenario, sampling=sampling, pos_label=pos_label)
