"""The rates and the AUC of a classifier, if the marks stand for all positives.

`Shares` holds the means of some flags over the samples, as certain as the rows' design makes them.
The false positive rate is then what the flags on U leave once its positives are taken out, and
every other metric of `Rates` is a formula of that and the recall.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from ..data.arrays import TINY, Array, Numbers
from ..data.estimate import TAIL, as_estimate, prior_variance
from ..data.samples import PUData
from ..data.scenario import Scenario, has_shift, negatives_weight
from .intervals import Correlations, Metric, Quantity
from .shares import NONE, Share, Values, effective_rows, share_below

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
    def of(cls, rows: PUData, values: Values) -> "Shares":
        """Return the means of some values."""
        inflation = rows.sampling.inflation
        on_marked, on_rest = sides(rows)
        marked = values.share(on_marked).allowing_for(_unseen_weight(rows))
        rest = values.share(on_rest)
        shares = cls(
            marked.inflated(inflation),
            rest.inflated(rows.sampling.inflation_of(rest.size)),
            marked_part(rows),
        )
        if not rows.is_negative.any():
            return shares
        known = values.share(rows.on("N"))
        covariance = values.products(rows.on("N") * on_rest, known.value, rest.value)
        spread = np.sqrt(known.variance * rest.variance)
        correlation = np.clip(covariance / np.where(spread > 0, spread, np.inf), -1, 1)
        correlations = {_REST_AND_NEGATIVE: correlation}
        return replace(shares, negative=known.inflated(inflation), correlations=correlations)

    @property
    def each(self) -> tuple[Share, Share, Share, Share]:
        """The four shares, in the order of the fields."""
        return self.marked, self.rest, self.part, self.negative

    def quantity(self, formula: Callable[..., Numbers], most: float = 1.0) -> Quantity:
        """Return ``formula(marked, rest, part, negative, *priors)``."""
        return Quantity(formula, self.each, most, self.correlations)


def sides(rows: PUData) -> tuple[Array, Array]:
    """Return the row weights of a mean over the marked rows, and of one over the rest.

    If marking was biased, the marked rows do not stand for U's positives, so the rest is all of U.
    The rows that it shares with P make their difference steadier than that of two samples. A few
    heavy marks would decide by how much, so intervals take no credit for it.
    """
    rest = rows.on("U") * ~rows.is_marked if rows.sampling.holds_marks_evenly else rows.on("U")
    return rows.on("P"), rest / rest.sum()


def marked_part(rows: PUData) -> Share:
    """Return the share of the unlabeled sample that is marked, and not among the rest."""
    return Values(rows.is_marked).share(rows.on("U")) if rows.sampling.holds_marks_evenly else NONE


def _unseen_weight(rows: PUData) -> float:
    """Return the weight in P of a positive that biased marking may well have passed over.

    Those with the least chance weigh the most and are the hardest, and few marks often hold none.
    """
    return 0.0 if rows.sampling.propensity is None else float(rows.on("P").max())


def pn_weight_of(rows: PUData, prior: float) -> float:
    """Return the share of a mean over negatives that is best taken on the known ones."""
    if not rows.is_negative.any():
        return 0.0
    sizes = map(effective_rows, (*sides(rows), rows.on("N")))
    return negatives_weight(prior, float(marked_part(rows).value), *sizes)


def on_population(rows: PUData, prior: float) -> Array:
    """Return the row weights of a mean over U's population, with known negatives used too."""
    if not (gamma := pn_weight_of(rows, prior)):
        return rows.on("U")
    return (1 - gamma) * rows.on("U") + gamma * (prior * rows.on("P") + (1 - prior) * rows.on("N"))


def allowing_for_groups(rows: PUData, scores: Array) -> PUData:
    """Return the rows with their groups turned into one design effect, which serves every cut.

    It is the factor by which the groups raise the variance of the scores' mean rank, with
    Student's allowance for their being few.
    """
    if rows.sampling.groups is None:
        return rows
    ranks = Values(np.searchsorted(np.sort(scores), scores))
    effects = [1.0]
    for weights in sides(rows):
        of_rows = ranks.contributions(weights)
        of_groups = rows.sampling.by_draw(of_rows)
        ratio = (of_groups @ of_groups) / (of_rows @ of_rows or 1.0)
        count = max(effective_rows(rows.sampling.by_draw(weights)), 2)
        student = special.stdtrit(count - 1, 1 - TAIL) / special.ndtri(1 - TAIL)
        few = student**2 * count / (count - 1)
        effects.append(min(ratio * few, effective_rows(weights)))
    return rows.sampled(groups=None, inflation=rows.sampling.inflation * max(effects))


class Formulas(ABC):
    """Every metric as a formula of the recall, the false positive rate and the test prior."""

    scenario: Scenario

    def recall(self) -> Metric:
        """Return the true positive rate."""
        return self._metric(lambda hit, alarm, prior: hit, needs_prior=False)

    def false_positive_rate(self) -> Metric:
        """Return the false positive rate."""
        return self._metric(lambda hit, alarm, prior: alarm)

    def alert_rate(self) -> Metric:
        """Return the share of rows that are flagged at the test prior."""
        is_shifted = has_shift(self.scenario)  # or else this is just the share of U that is flagged

        def formula(hit: Numbers, alarm: Numbers, prior: Numbers) -> Numbers:
            return prior * hit + (1 - prior) * (np.maximum(alarm, 0) if is_shifted else alarm)

        return self._metric(formula, needs_prior=is_shifted)

    def risk(self) -> Metric:
        """Return the expected cost at the test prior."""
        miss = self.scenario.cost_fn
        false = self.scenario.cost_fp
        return self._metric(
            lambda hit, alarm, prior: miss * prior * (1 - hit) + false * (1 - prior) * alarm,
            most=max(miss * prior + false * (1 - prior) for prior in self._test_priors),
        )

    def accuracy(self) -> Metric:
        """Return the accuracy at the test prior."""
        return self._metric(lambda hit, alarm, prior: prior * hit + (1 - prior) * (1 - alarm))

    def precision(self) -> Metric:
        """Return the precision at the test prior."""
        return self._metric(lambda hit, alarm, prior: part_of(prior * hit, (1 - prior) * alarm))

    def f1(self) -> Metric:
        """Return F1 at the test prior."""
        return self._metric(
            lambda hit, alarm, prior: 2 * part_of(prior * hit, (1 - prior) * alarm, prior)
        )

    @property
    def _test_priors(self) -> tuple[float, float]:
        """The least and the greatest that the test prior may be."""
        return as_estimate(self.scenario.test_prior).interval

    @abstractmethod
    def grown(self, factor: float) -> "Formulas":
        """Return the rates with the limits that `factor` times the evidence would give them."""

    @abstractmethod
    def _metric(
        self, formula: Callable[..., Numbers], *, most: float = 1.0, needs_prior: bool = True
    ) -> Metric:
        """Return the estimate of a formula, which may depend on the training prior."""


@dataclass(frozen=True)
class Rates(Formulas):
    """The `shares` of rows that are flagged, read under a `scenario`.

    `refuted` says that other evidence has shown the training prior to be too high. The share
    flagged of any known negatives counts by `pn_weight`. `basis` is that of each `Metric`.
    """

    shares: Shares
    scenario: Scenario
    refuted: bool = False
    pn_weight: float = 0.0
    basis: str = ""

    @classmethod
    def of(
        cls, rows: PUData, flags: Values, scenario: Scenario, refuted: bool = False, basis: str = ""
    ) -> "Rates":
        """Return the rates of some flags."""
        pn_weight = pn_weight_of(rows, scenario.train_prior)
        return cls(Shares.of(rows, flags), scenario, refuted, pn_weight, basis)

    def grown(self, factor: float) -> "Rates":
        """Return the rates with the limits that `factor` times the rows would give them."""
        marked, rest, part, negative = (each.grown(factor) for each in self.shares.each)
        return replace(self, shares=Shares(marked, rest, part, negative, self.shares.correlations))

    def hidden_precision(self) -> Metric:
        """Return the share of positives among the flagged rows of U that are not marked."""

        def formula(
            hit: Numbers, rest: Numbers, part: Numbers, _: Numbers, prior: float, __: float
        ) -> Numbers:
            hidden = np.maximum(prior - part, 0) * hit
            return part_of(hidden, (1 - part) * rest - hidden)

        return self._judged(self.shares.quantity(formula))

    def _metric(
        self, formula: Callable[..., Numbers], *, most: float = 1.0, needs_prior: bool = True
    ) -> Metric:
        pn_weight = self.pn_weight if needs_prior else 0.0

        def of_shares(
            hit: Numbers, rest: Numbers, part: Numbers, known: Numbers, *priors: float
        ) -> Numbers:
            alarm = _alarm(hit, rest, part, known, *priors)
            return formula(hit, alarm + pn_weight * (known - alarm), priors[1])

        quantity = self.shares.quantity(of_shares, most)
        if needs_prior:
            return self._judged(quantity)
        return Metric(quantity, self.scenario, float(self.shares.part.value), basis=self.basis)

    def _judged(self, quantity: Quantity) -> Metric:
        witnesses = (self.shares.quantity(_alarm),)
        least = float(self.shares.part.value)
        return Metric(quantity, self.scenario, least, witnesses, self.refuted, self.basis)


def _alarm(
    hit: Numbers, rest: Numbers, part: Numbers, _: Numbers, train_prior: float, __: float
) -> Numbers:
    """Return the false positive rate that P and U imply."""
    return ((part - train_prior) * hit + (1 - part) * rest) / (1 - train_prior)


def part_of(true: Numbers, false: Numbers, extra: float = 0.0) -> Numbers:
    """Return ``true / (true + false + extra)``; a negative `false` would give it a pole."""
    return true / np.maximum(true + np.maximum(false, 0) + extra, TINY)


def wins(rows: PUData, scores: Array, others: Array | None = None) -> Share:
    """Return how often a marked row outscores one of the rest, with ties as one half.

    Row weights in `others` stand in for the rest.
    """
    marked = rows.on("P")
    others = sides(rows)[1] if others is None else others
    # The mean of a pair's win is that of each marked row's wins, and of each other row's losses.
    beaten = Values(share_below(scores, others))
    beating = Values(share_below(-scores, marked))
    first = beaten.share(marked).allowing_for(_unseen_weight(rows))
    second = beating.share(others)
    size = 1 / (1 / first.size + 1 / second.size)
    won = Share(first.value, first.variance + second.variance, size)
    return won.inflated(rows.sampling.inflation)


def area(rows: PUData, scores: Array, scenario: Scenario, refuted: bool, basis: str) -> Metric:
    """Return the AUC of positives against negatives: the known ones, if they say more."""
    from_pu = Quantity(_area, (wins(rows, scores), marked_part(rows)))
    quantity = from_pu
    if _negatives_say_more(rows, scenario.train_prior):
        quantity = Quantity(lambda won, *_: won, (wins(rows, scores, rows.on("N")),))
    return Metric(quantity, scenario, rows.marked_share, (from_pu,), refuted, basis)


def _negatives_say_more(rows: PUData, prior: float) -> bool:
    if not rows.is_negative.any():
        return False
    of_p, of_u, of_n = (1 / effective_rows(rows.weights[sample]) for sample in "PUN")
    unmarked = 1 - marked_part(rows).value
    without = (unmarked**2 * (of_p + of_u) + prior_variance(prior)) / (1 - prior) ** 2
    return bool(of_p + of_n < without)


def _area(won: Numbers, part: Numbers, train_prior: float, _: float) -> Numbers:
    return ((1 - part) * won + (part - train_prior) / 2) / (1 - train_prior)
