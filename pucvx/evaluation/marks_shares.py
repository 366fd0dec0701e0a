"""The means of something over the samples of PU rows, as certain as the rows' design makes them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from ..data.arrays import Array, Numbers
from ..data.estimate import TAIL
from ..data.samples import Rows
from ..data.scenario import negatives_weight
from .intervals import Correlations, Quantity
from .shares import NONE, Share, effective_rows
from .shares_values import Values

#: The positions of the rest and of the known negatives among the shares.
_REST_AND_NEGATIVE = 1, 3


@dataclass(frozen=True)
class Shares:
    """A mean over the `marked` rows, the `rest` and any known `negative` ones.

    `part` is the share of U that is marked, and not among the rest. In one table the known
    negatives lie among the rest, which gives the two means their `correlations`.
    """

    marked: Share
    rest: Share
    part: Share
    negative: Share = NONE
    correlations: Correlations = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, values: Values) -> "Shares":
        """Return the means of some values."""
        inflation, (on_marked, on_rest) = rows.sampling.inflation, sides(rows)
        marked = values.share(on_marked).allowing_for(unseen_weight(rows))
        rest = values.share(on_rest)
        shares = cls(marked.inflated(inflation), rest.inflated(inflation), marked_part(rows))
        if not rows.negative.any():
            return shares
        known = values.share(rows.on("N"))
        covariance = values.products(rows.on("N") * on_rest, known.value, rest.value)
        correlations = {_REST_AND_NEGATIVE: correlation(covariance, known, rest)}
        return replace(shares, negative=known.inflated(inflation), correlations=correlations)

    @property
    def each(self) -> tuple[Share, Share, Share, Share]:
        """The four shares, in the order of the fields."""
        return self.marked, self.rest, self.part, self.negative

    def quantity(self, formula: Callable[..., Numbers], most: float = 1.0) -> Quantity:
        """Return ``formula(marked, rest, part, negative, *priors)``."""
        return Quantity(formula, self.each, most, self.correlations)

    def grown(self, factor: float) -> "Shares":
        """Return the shares with the limits that `factor` times the rows would give them."""
        marked, rest, part, negative = (share.grown(factor) for share in self.each)
        return replace(self, marked=marked, rest=rest, part=part, negative=negative)


def correlation(covariance: Numbers, first: Share, second: Share) -> Numbers:
    """Return the correlation of two shares; zero if either does not vary."""
    spread = np.sqrt(first.variance * second.variance)
    return np.clip(covariance / np.where(spread > 0, spread, np.inf), -1, 1)


def sides(rows: Rows) -> tuple[Array, Array]:
    """Return the row weights of a mean over the marked rows, and of one over the rest.

    If marking was biased, the marked rows do not stand for U's positives, so the rest is all of U.
    The rows that it shares with P make their difference steadier than that of two samples. A few
    heavy marks would decide by how much, so intervals take no credit for it.
    """
    rest = rows.on("U") * ~rows.marked if rows.sampling.holds_marks_evenly else rows.on("U")
    return rows.on("P"), rest / rest.sum()


def marked_part(rows: Rows) -> Share:
    """Return the share of the unlabeled sample that is marked, and not among the rest."""
    return Values(rows.marked).share(rows.on("U")) if rows.sampling.holds_marks_evenly else NONE


def unseen_weight(rows: Rows) -> float:
    """Return the weight in P of a positive that biased marking may well have passed over.

    Those with the least chance weigh the most and are the hardest, and few marks often hold none.
    """
    return 0.0 if rows.sampling.propensity is None else float(rows.on("P").max())


def pn_weight_of(rows: Rows, prior: float) -> float:
    """Return the share of a mean over negatives that is best taken on the known ones."""
    if not rows.negative.any():
        return 0.0
    sizes = map(effective_rows, (*sides(rows), rows.on("N")))
    return negatives_weight(prior, float(marked_part(rows).value), *sizes)


def on_population(rows: Rows, prior: float) -> Array:
    """Return the row weights of a mean over U's population, with known negatives used too."""
    if not (gamma := pn_weight_of(rows, prior)):
        return rows.on("U")
    return (1 - gamma) * rows.on("U") + gamma * (prior * rows.on("P") + (1 - prior) * rows.on("N"))


def allowing_for_groups(rows: Rows, scores: Array) -> Rows:
    """Return the rows with their groups turned into one design effect, which serves every cut.

    It is the factor by which the groups raise the variance of the scores' mean rank, with
    Student's allowance for their being few.
    """
    if rows.sampling.groups is None:
        return rows
    ranks, effects = Values(np.searchsorted(np.sort(scores), scores)), [1.0]
    for weights in sides(rows):
        of_rows = ranks.contributions(weights)
        of_groups = rows.sampling.by_draw(of_rows)
        ratio = (of_groups @ of_groups) / (of_rows @ of_rows or 1.0)
        count = max(effective_rows(rows.sampling.by_draw(weights)), 2)
        few = (
            (special.stdtrit(count - 1, 1 - TAIL) / special.ndtri(1 - TAIL)) ** 2
            * count
            / (count - 1)
        )
        effects.append(min(ratio * few, effective_rows(weights)))
    return rows.sampled(groups=None, inflation=rows.sampling.inflation * max(effects))
