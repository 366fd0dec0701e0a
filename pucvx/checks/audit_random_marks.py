"""What an audit says if the marks are a random sample, and whether they look like one."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..data.arrays import TINY, Array, Numbers, ReadOnlyArrays
from ..data.errors import InputError
from ..data.estimate import Estimate
from ..data.labels import true_labels
from ..data.samples import Rows
from ..evaluation.intervals import Quantity
from ..evaluation.marks_shares import Shares, marked_part
from ..evaluation.priors import prior_estimate
from ..evaluation.shares import CLOPPER_PEARSON, Share, effective_rows
from ..evaluation.shares_values import Values, share_below
from ..evaluation.verdicts import Assisted
from .drawing import priorities
from .rounds_verdicts import POSITIVE, UNSETTLED

#: A row's priority is its score's rank to this power, plus a floor.
_POWER, _FLOOR = 4.0, 0.01
#: Each unit of the power takes so many marks: with fewer, their mean priority is too noisy.
_MARKS_PER_POWER = 20
#: A guess is so far from certainty that the marks' own noise still counts beside it.
_SURE = 1.3
#: How often marks that are a random sample are called biased.
_FALSE_ALARMS = 0.02

_RANDOM_MARKS = (
    "Assumes that the marks are a random sample of the positives. Without assume_random=True, the "
    "audit does not."
)
_RANDOM_CHECKS = "Assumes that the verified rows are a random sample of the unmarked rows."
_BIASED_MARKS = (
    "The audit suggests biased marking, if its labels are in the order of audit.rows: the "
    "positives that it found score {} than the marked ones. This prior allows for that, but models "
    "and reports do so only if they are fitted with checks=audit.record(labels)."
)


@dataclass(frozen=True, eq=False)
class AuditPlan(ReadOnlyArrays):
    """How the drawn rows of a table's first audit compare with its marks.

    Each drawn row has a `priority`, and `stands_for` a part of the unmarked rows' weight. `means`
    holds the `Shares` of the priority. `expected` is the mean `_height` that the positives among
    the drawn rows have if marking is random.
    """

    priority: Array
    stands_for: Array
    means: tuple[Share, ...]
    expected: Share
    n_rows: int

    @classmethod
    def of(cls, rows: Rows, scores: Array, of_drawn: Array, stands_for: Array) -> "AuditPlan":
        """Return the plan from the held-out `scores` of some `rows`, and those `of_drawn` rows."""
        power = min(_POWER, effective_rows(rows.weights["P"]) / _MARKS_PER_POWER)
        weights = np.append(rows.weights["U"], np.zeros(len(of_drawn)))
        ranks = share_below(np.append(scores, of_drawn), weights)
        priority, drawn = np.split((ranks**power + _FLOOR) / (1 + _FLOOR), [len(rows)])
        expected = Values(_height(priority)).share(rows.weights["P"] * priority)
        means = Shares.of(rows, Values(priority)).each[:3]
        return cls(drawn, stands_for, means, expected, len(rows))

    def if_random(self, found: Array) -> Estimate:
        """Return the prior as `prior_if_random` does, from what a version-2 audit has kept."""
        share = Values(found).share(self.stands_for * self.priority)
        return _prior(Quantity(_targeted, (share, *self.means)), self.n_rows, _RANDOM_MARKS)

    def plain(self, verdicts: Array) -> Estimate:
        """Return the prior from the drawn rows' weights alone, for a version-2 audit."""
        found, unsettled = (verdicts == each for each in (POSITIVE, UNSETTLED))
        doubt = self.stands_for @ unsettled / self.stands_for.sum()
        share = Values(found).share(self.stands_for)
        value = share.value / (1 - doubt) if doubt < 1 else 0.5
        share = replace(share, value=value, doubt=(value * doubt, (1 - value) * doubt))
        return _prior(Quantity(_plain, (share, self.means[-1])), self.n_rows, "")

    def bias(self, found: Array) -> str:
        """Return a warning if the positives that were `found` are unlike the marks, or else ""."""
        weights = (self.stands_for * self.priority)[found]
        gap = _standard_gap(_height(self.priority[found]), weights, self.expected)
        if abs(gap) < special.ndtri(1 - _FALSE_ALARMS / 2):
            return ""
        return _BIASED_MARKS.format("higher" if gap > 0 else "lower")


def prior_if_random(rows: Rows, guess: Array) -> Estimate:
    """Return the prior from calibrated checks, if the marks are a random sample.

    For any weights w, the hidden positives are then their sum of w over the marks' mean of w. The
    best weights are large where rows were likely to be drawn, and verdicts are all but certain.
    They go by the first `guess`, since weights that had seen the verdicts would favour the finds.
    """
    rest = Assisted.of(rows)
    weights = priorities(guess, rest.weight) / (_SURE - guess)
    weights /= weights.max()
    found = replace(replace(rest, weight=rest.weight * weights).share(), caution=CLOPPER_PEARSON)
    means = Shares.of(rows, Values(weights)).each[:3]
    return _prior(Quantity(_targeted, (found, *means)), len(rows), _RANDOM_MARKS)


def verified_prior(rows: Rows, verified: ArrayLike) -> Estimate:
    """Return the prior from the true labels of a plain random sample of the unmarked rows."""
    found, weights = (
        true_labels("verified", verified),
        rows.weights["U"][rows.unlabeled & ~rows.marked],
    )
    if len(found) > len(weights):
        raise InputError(
            f"verified has {len(found)} labels, but only {len(weights)} rows are unmarked. Pass "
            "the true labels of a random sample of those rows, and none of marked rows."
        )
    if np.ptp(weights) > 1e-9 * weights.max():
        raise InputError(
            "verified must be a plain random sample, but the unmarked rows have unequal weights. "
            "Draw the rows with pucvx.plan_audit, or pass Checks.of(verdicts, chances) as checks=."
        )
    quantity = Quantity(_plain, (Values(found).share(np.ones(len(found))), marked_part(rows)))
    return _prior(quantity, len(rows), _RANDOM_CHECKS)


def _targeted(found: Numbers, on_marked: Numbers, on_rest: Numbers, part: Numbers) -> Numbers:
    return _plain(found * on_rest / np.maximum(on_marked, TINY), part)


def _plain(found: Numbers, part: Numbers) -> Numbers:
    return part + (1 - part) * found


def _prior(quantity: Quantity, n_rows: int, assumption: str) -> Estimate:
    """Return the estimate of a prior, whose last share is the marked part of the rows."""
    least = float(quantity.shares[-1].value)
    return prior_estimate(quantity, quantity.interval(), least, n_rows, assumption)


def _height(priority: Array) -> Array:
    """Return the priority's logarithm, from 0 to 1: it is at low scores that marks go missing."""
    return 1 - np.log(priority) / np.log(_FLOOR / (1 + _FLOOR))


def _standard_gap(heights: Array, weights: Array, expected: Share) -> float:
    """Return by how many standard errors the heights exceed what is expected."""
    if len(heights) == 0:
        return 0.0
    found = Values(heights).share(weights)
    pooled = (found.value * found.size + expected.value * expected.size) / (
        found.size + expected.size
    )
    variance = pooled * (1 - pooled) * (1 / found.size + 1 / expected.size)
    return float((found.value - expected.value) / np.sqrt(max(variance, TINY)))
