"""The training prior, from the true labels of a few unmarked rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from .._measures.bound import prior_estimate
from .._measures.quantity import Quantity
from .._measures.share import Share, effective_rows
from .._measures.shares import Shares, marked_part
from .._measures.values import Values, share_below
from .._task.arrays import Array, ReadOnlyArrays
from .._task.errors import InputError, warn
from .._task.estimate import Estimate
from .._task.labels import true_labels
from .._task.rows import Rows

#: A row's priority is its score's rank to this power, plus a floor that gives each row a chance.
_POWER, _FLOOR = 4.0, 0.01
#: Each unit of the power takes so many marks: with fewer, their mean priority is too noisy.
_MARKS_PER_POWER = 20
#: How often marks that are a random sample are called biased.
_FALSE_ALARMS = 0.02

_RANDOM_MARKS = "Assumes that the marked positives are a random sample of all positives."
_RANDOM_CHECKS = "Assumes that the verified rows are a random sample of the unmarked rows."
_BIASED_MARKS = (
    "The audit suggests biased marking, if its labels are in the order of audit.rows: the "
    "positives that it found score {} than the marked ones. This prior allows for that, with a "
    "wider interval, but models and reports made from these marks assume a random sample."
)


@dataclass(frozen=True, eq=False)
class AuditPlan(ReadOnlyArrays):
    """What an audit must remember in order to be read.

    Each drawn row has a `priority`, and `stands_for` a part of the unmarked rows' weight. `means`
    holds the `Shares` of the priority. `expected` is the mean `_height` that the positives among
    the drawn rows have if marking is random.
    """

    priority: Array
    stands_for: Array
    means: tuple[Share, ...]
    expected: Share
    n_rows: int


@dataclass(frozen=True, eq=False)
class Audit(ReadOnlyArrays):
    """The rows whose true labels say most about the training prior. `plan_audit` makes one.

    It can be saved with `save` while the rows are checked.

    Attributes
    ----------
    rows : ndarray of int
        The positions in `X` of the rows to check, in ascending order.
    """

    rows: Array
    _plan: AuditPlan = field(repr=False)

    def __post_init__(self) -> None:
        if not self.rows.shape == self._plan.priority.shape == self._plan.stands_for.shape:
            raise InputError("rows must be those that the audit was planned with.")
        super().__post_init__()

    def __repr__(self) -> str:
        return f"Audit({len(self.rows)} rows to check)"

    def estimate(self, labels: Any) -> Estimate:
        """Return the training prior.

        It warns if the positives that were found are unlike the marked ones, and then gives an
        estimate that does not rely on the marks being random.

        Parameters
        ----------
        labels : array-like of bool
            Whether each of `rows` is truly positive, in that order. None may be left out.
        """
        plan, found = self._plan, true_labels("labels", labels)
        if len(found) != len(self.rows):
            raise InputError(
                f"labels has {len(found)} values, but the audit has {len(self.rows)} rows. Pass "
                "one for each of audit.rows, in that order."
            )
        index = np.asarray(getattr(labels, "index", ()))
        if index.dtype.kind in "iu" and _is_shuffled(index, self.rows):
            raise InputError(
                "labels is indexed by audit.rows, but in another order. Pass "
                "labels.loc[audit.rows], or labels.to_numpy() if the order is right."
            )
        weights = plan.stands_for * plan.priority
        targeted = Quantity(_targeted, (Values(found).share(weights), *plan.means))
        estimate = _prior(targeted, plan.n_rows, _RANDOM_MARKS)
        gap = _standard_gap(_height(plan.priority[found]), weights[found], plan.expected)
        if abs(gap) < special.ndtri(1 - _FALSE_ALARMS / 2):
            return estimate
        warn(message := _BIASED_MARKS.format("higher" if gap > 0 else "lower"))
        plain = Quantity(_plain, (Values(found).share(plan.stands_for), plan.means[-1]))
        safe = _prior(plain, plan.n_rows, message)
        # The alarm may be false, and then it has picked out a sample on which `safe` is off.
        limits = *safe.interval, *estimate.interval
        return replace(safe, interval=(min(limits), max(limits)), kind="biased_marks")


def plan_of(audit: Audit) -> AuditPlan:
    """Return the plan behind an audit."""
    return audit._plan


def drawn_audit(rows: Rows, scores: Array, n: int, rng: np.random.Generator) -> Audit:
    """Draw `n` unmarked rows, with chances that rise with their weight and held-out score."""
    power = min(_POWER, effective_rows(rows.weights["P"]) / _MARKS_PER_POWER)
    priority = (share_below(scores, rows.weights["U"]) ** power + _FLOOR) / (1 + _FLOOR)
    # Drawing at even steps along the scores spreads the rows over them. Ties are shuffled.
    order = np.lexsort((rng.random(len(rows)), scores))
    order = order[~rows.marked[order]]
    chance = np.zeros(len(rows))
    chance[order] = _chances(rows.weights["U"][order] * priority[order], n)
    drawn = np.sort(order[_systematic(chance[order], n, rng)])
    expected = Values(_height(priority)).share(rows.weights["P"] * priority)
    stands_for, means = rows.on("U")[drawn] / chance[drawn], Shares.of(rows, Values(priority))
    plan = AuditPlan(priority[drawn], stands_for, means.each[:3], expected, len(rows))
    return Audit(rows.index[drawn], plan)


def verified_prior(rows: Rows, verified: Any) -> Estimate:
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
        warn(
            "The unmarked rows have unequal weights, so this prior is right only if the verified "
            "ones were drawn with chances in proportion to their weights. plan_audit does that."
        )
    quantity = Quantity(_plain, (Values(found).share(np.ones(len(found))), marked_part(rows)))
    return _prior(quantity, len(rows), _RANDOM_CHECKS)


def _is_shuffled(index: Array, rows: Array) -> bool:
    return np.array_equal(np.sort(index), rows) and not np.array_equal(index, rows)


def _targeted(found: Any, on_marked: Any, on_rest: Any, part: Any) -> Any:
    return _plain(found * on_rest / np.maximum(on_marked, 1e-300), part)


def _plain(found: Any, part: Any) -> Any:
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
    return float((found.value - expected.value) / np.sqrt(max(variance, 1e-300)))


def _chances(sizes: Array, n: int) -> Array:
    """Return chances that sum to `n`, in proportion to `sizes` but for those that reach one."""
    descending = np.sort(sizes)[::-1]
    factors = (n - np.arange(n)) / np.cumsum(descending[::-1])[::-1][:n]
    return np.minimum(sizes * factors[np.argmax(factors * descending[:n] <= 1 + 1e-12)], 1)


def _systematic(chances: Array, n: int, rng: np.random.Generator) -> Array:
    """Return `n` distinct positions, each drawn with its chance."""
    is_sure = chances > 1 - 1e-9
    sure, others = np.flatnonzero(is_sure), np.flatnonzero(~is_sure)
    steps = rng.random() + np.arange(n - len(sure))
    reached = np.searchsorted(np.cumsum(chances[others])[:-1], steps)
    return np.append(sure, others[reached])
