"""Weighted means of values between 0 and 1, with limits that hold for small counts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._task.arrays import Array
from .._task.rows import Rows
from .._task.scenario import negatives_weight

#: A few rows understate the spread of values, so it is mixed with so many rows of the widest.
_WIDEST_ROWS = 1.0


@dataclass(frozen=True)
class Share:
    """A mean, its `variance`, and the `size` of a binomial sample that would be as certain.

    For equally weighted flags, the size is their number and the limits are exact. The fields may
    be arrays, with an entry for each of many shares.
    """

    value: Any
    variance: Any
    size: Any

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Share":
        """Return the weighted mean of flags, or of numbers between 0 and 1."""
        weights = weights / weights.sum()
        value, rows = np.clip(weights @ values, 0, 1), effective_rows(weights)
        variance = np.square(weights) @ np.square(values - value)
        size = _size(value, variance, rows)
        return cls(value, variance, np.minimum(size, rows) if values.dtype == bool else size)

    @classmethod
    def above(cls, cuts: Array, scores: Array, weights: Array) -> "Share":
        """Return, for each of the `cuts`, the weighted share of the scores that exceed it."""
        order = np.argsort(-scores)
        count, weights = np.searchsorted(-scores[order], -cuts), weights[order] / weights.sum()
        value, squares = (np.append(0, np.cumsum(w))[count] for w in (weights, weights**2))
        value, rows = np.minimum(value, 1), effective_rows(weights)
        variance = (1 - value) ** 2 * squares + value**2 * np.maximum(1 / rows - squares, 0)
        return cls(value, variance, np.minimum(_size(value, variance, rows), rows))

    def inflated(self, factor: float) -> "Share":
        """Return the share with `factor` times the variance. None or all have none to inflate."""
        varies = self.value * (1 - self.value) > 1e-12
        return Share(self.value, self.variance * factor, self.size / (1 + (factor - 1) * varies))

    def allowing_for(self, weight: float) -> "Share":
        """Return the share widened for one more row of this `weight`, at either end."""
        if not weight:
            return self
        extra = (weight * np.maximum(self.value, 1 - self.value)) ** 2
        widest = np.maximum(self.value * (1 - self.value), weight)
        return Share(self.value, self.variance + extra, 1 / (1 / self.size + extra / widest))

    def lower(self, level: Any) -> Any:
        """Return the Clopper-Pearson limit below which the truth lies with chance `level`."""
        return self.value if np.isinf(self.size).all() else _limit(self.value, self.size, level)

    def upper(self, level: Any) -> Any:
        """Return the Clopper-Pearson limit above which the truth lies with chance `level`."""
        return 1 - Share(1 - self.value, self.variance, self.size).lower(level)


#: A share of nothing, with no noise: that of the marked rows in a separate unlabeled sample.
NONE = Share(0.0, 0.0, np.inf)


class Shares(NamedTuple):
    """The mean of something on the `marked` rows and on the `rest`, and the marked `part` of U.

    Unlike the means on P and on U, which may have rows in common, the three are independent.
    """

    marked: Share
    rest: Share
    part: Share

    @classmethod
    def of(cls, rows: Rows, values: Array) -> "Shares":
        """Return the means of flags, or of numbers between 0 and 1."""
        return cls._from(rows, *(Share.of(values[mask], w) for mask, w in sides(rows)))

    @classmethod
    def above(cls, rows: Rows, cuts: Array, scores: Array) -> "Shares":
        """Return the shares of the scores that exceed each of the `cuts`."""
        return cls._from(rows, *(Share.above(cuts, scores[mask], w) for mask, w in sides(rows)))

    @classmethod
    def _from(cls, rows: Rows, marked: Share, rest: Share) -> "Shares":
        factor, marked = rows.inflation, marked.allowing_for(unseen_weight(rows))
        return cls(marked.inflated(factor), rest.inflated(factor), marked_part(rows))


def sides(rows: Rows) -> list[tuple[Array, Array]]:
    """Return the marked rows and the rest, each as a mask and its weights, which sum to one.

    If marking was biased, the rest is all of U. The rows that it shares with P then make their
    difference steadier than that of two samples, so intervals err on the wide side.
    """
    masks = {"P": rows.marked, "U": ~rows.marked if rows.holds_marks_evenly else rows.unlabeled}
    weights = [rows.weights[sample][mask] for sample, mask in masks.items()]
    return [(mask, w / w.sum()) for mask, w in zip(masks.values(), weights, strict=True)]


def marked_part(rows: Rows) -> Share:
    """Return the share of the unlabeled sample that is marked, and not among the rest."""
    return Share.of(rows.marked, rows.weights["U"]) if rows.holds_marks_evenly else NONE


def unseen_weight(rows: Rows) -> float:
    """Return the weight in P of a positive that biased marking may well have passed over.

    Those with the least chance weigh the most and are the hardest, and few marks often hold none.
    """
    return 0.0 if rows.propensity is None else float(rows.on_positive.max())


def pn_weight_of(rows: Rows, prior: float) -> float:
    """Return the share of a mean over negatives that is best taken on the known ones."""
    if not rows.negative.any():
        return 0.0
    sizes = (effective_rows(w) for w in (*(w for _, w in sides(rows)), rows.weights["N"]))
    return negatives_weight(prior, float(marked_part(rows).value), *sizes)


def on_population(rows: Rows, prior: float) -> Array:
    """Return the row weights of a mean over U's population, with known negatives used too."""
    if not (gamma := pn_weight_of(rows, prior)):
        return rows.on_unlabeled
    labeled = prior * rows.on_positive + (1 - prior) * rows.weights["N"] / rows.weights["N"].sum()
    return (1 - gamma) * rows.on_unlabeled + gamma * labeled


def effective_rows(weights: Array) -> float:
    """Return the number of equally weighted rows that say as much as these do (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def allowing_for_groups(rows: Rows, scores: Array) -> Rows:
    """Return the rows with their inflation raised by as much as those of a group score alike."""
    if rows.groups is None:
        return rows
    ranks, effects = np.searchsorted(np.sort(scores), scores), [1.0]
    for mask, weights in sides(rows):
        group = np.unique(rows.groups[mask], return_inverse=True)[1]
        influence = weights * (ranks[mask] - weights @ ranks[mask])
        ratio = np.square(np.bincount(group, influence)).sum() / (influence @ influence or 1.0)
        count = max(effective_rows(np.bincount(group, weights)), 2)
        few = (special.stdtrit(count - 1, 0.975) / special.ndtri(0.975)) ** 2 * count / (count - 1)
        effects.append(min(ratio * few, effective_rows(weights)))
    return replace(rows, inflation=rows.inflation * max(effects))


def cuts_between(scores: Array) -> Array:
    """Return a cut above all scores, one in each gap and one below all, from the highest down.

    Scores that differ by rounding alone count as tied, so that no cut depends on it.
    """
    values = np.unique(scores)[::-1]
    least_gap = 1e-10 * np.median(np.abs(values))
    inner = ((values[:-1] + values[1:]) / 2)[-np.diff(values) > least_gap]
    margin = 1e-6 * (np.abs(values).max() or 1.0)
    return np.concatenate([[values[0] + margin], inner, [values[-1] - margin]])


def _size(value: Any, variance: Any, rows: float) -> Any:
    widest = value * (1 - value)
    spread = np.where(widest > 1e-12, rows * variance / np.maximum(widest, 1e-12), 1.0)
    return rows * (rows + _WIDEST_ROWS) / (rows * spread + _WIDEST_ROWS)


def _limit(value: Any, size: Any, level: Any) -> Any:
    count = value * size
    limit = special.betaincinv(np.maximum(count, 1e-3), size - count + 1, level)
    return np.where(count > 1e-3, limit, 0.0)
