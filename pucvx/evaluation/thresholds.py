"""Thresholds that reach a rate, from held-out scores."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.samples import PUData
from ..data.scenario import Scenario, extreme_priors
from ..data.validation import check_choice, check_share
from .knowledge import Marks, knowledge_of
from .marks import Formulas, Rates, marked_part
from .shares import CLOPPER_PEARSON, Above, Values, cuts_between, share_below

_RATES = ("recall", "alert_rate", "false_positive_rate")
#: A threshold that flags more than this share of the negatives hardly tells rows apart.
_NEARLY_ALL = 0.88
#: Exact limits are slow, so cuts are tried in about so many blocks, of so many cuts or more.
_BLOCKS = 8
_LEAST_BLOCK = 400
#: The multiples of today's evidence that are tried, to say how much a promise would take.
_FACTORS = 1.1 ** np.arange(1, 60)


@dataclass(frozen=True)
class OperatingPoint:
    """A floor on the recall, or a cap on the alert rate or on the false positive rate."""

    name: str
    rate: float
    confidence: float | None = None

    def __post_init__(self) -> None:
        check_choice("name", self.name, _RATES)

    @classmethod
    def read(cls, confidence: float | None, **rates: float | None) -> "OperatingPoint | None":
        """Check the arguments of `retarget`, and return the point that they ask for, if any."""
        given = [(name, rate) for name, rate in rates.items() if rate is not None]
        if len(given) > 1:
            names = " and ".join(name for name, _ in given)
            raise InputError(f"{names} were given, but one threshold meets one rate. Keep one.")
        if confidence is not None:
            if not given:
                raise InputError(f"confidence needs a rate. Give one of {', '.join(_RATES)} too.")
            if (confidence := check_share("confidence", confidence)) < 0.5:
                raise InputError(
                    "confidence is how often the rate is to be met, so it must be at least 0.5; "
                    f"got {confidence:g}. Did you mean {1 - confidence:g}?"
                )
        return cls(given[0][0], check_share(*given[0]), confidence) if given else None

    def __str__(self) -> str:
        sure = "" if self.confidence is None else f" with confidence={self.confidence:g}"
        return f"{self.name}={self.rate:g}{sure}"

    def threshold(self, rows: PUData, scores: Array, scenario: Scenario) -> float:
        """Return the score above which to flag.

        For the recall, this is the order-statistic rule of Tong, Feng and Li (2018).
        """
        cuts = cuts_between(scores)
        if self.confidence is None:  # more noise is no reason to aim elsewhere
            rows = rows.sampled(inflation=1.0, mismatch=0.0)
        knowledge = knowledge_of(rows)
        if self.name == "recall":
            cuts = cuts[::-1]  # so that the safest cut comes first
        safest = knowledge.rates(Above(scores, cuts[:1]), scenario)
        if not self._is_met(safest, rows).all():
            raise self._too_few_rows(safest, rows)
        cut = float(cuts[self._count_met(knowledge, scores, cuts, scenario) - 1])
        if self.name == "recall" and self.confidence is not None:
            self._check_worth_keeping(knowledge, scores, cut, scenario)
        if not scores.min() < cut < scores.max():
            raise InputError(
                f"{self} can be met only by flagging {'no' if cut > scores.max() else 'every'} "
                "row: the held-out rows or the checks are too few, or the scores are tied. Check "
                "more rows with pucvx.plan_audit, or ask for less."
            )
        if getattr(safest, self.name)().witnesses:
            knowledge.check_not_refuted(scenario.train_prior, scores)
        return cut

    def _count_met(self, knowledge: Marks, scores: Array, cuts: Array, scenario: Scenario) -> int:
        """Return how many of the cuts, which begin with the safest, meet the rate."""

        def met_at(some: Array) -> Array:
            return self._is_met(knowledge.rates(Above(scores, some), scenario), knowledge.rows)

        if self.confidence is None:
            return int(met_at(cuts).sum())
        # A promise ends at the first cut that fails; going past it would pick out lucky noise.
        count = 0
        for block in np.array_split(cuts, 1 + min(len(cuts) // _LEAST_BLOCK, _BLOCKS)):
            if not (met := met_at(block)).all():
                return count + int(np.argmin(met))
            count += len(block)
        return count

    def _is_met(self, rates: Formulas, rows: PUData) -> Array:
        """Tell at which cuts the rate is met. To aim at it is to meet it half of the time."""
        quantity = getattr(rates, self.name)().quantity
        if self.confidence is not None and self.name != "recall":
            # A cap is near its limit in every fit, so limits that are right on average will not do.
            shares = [replace(each, caution=CLOPPER_PEARSON) for each in quantity.shares]
            quantity = replace(quantity, shares=shares)
        scenario = rates.scenario
        side = -1 if self.name == "recall" else 1
        level = 1 - (self.confidence or 0.5)
        corners = [(scenario.train_prior, scenario.test_prior)]
        if self.confidence is not None and self.name != "recall":
            corners = extreme_priors(scenario, float(marked_part(rows).value))
        gaps = [side * (quantity.limit(side, level, *priors) - self.rate) for priors in corners]
        return np.max(gaps, axis=0) <= 1e-12

    def _check_worth_keeping(
        self, knowledge: Marks, scores: Array, cut: float, scenario: Scenario
    ) -> None:
        """Refuse a promised recall that holds only because nearly every row is flagged."""
        rows = knowledge.rows
        rest = rows.on("U") * ~rows.is_marked
        flagged = rest @ (scores > cut) / rest.sum()
        if (
            knowledge.rates(Values(scores > cut), scenario).false_positive_rate().value
            <= _NEARLY_ALL
        ):
            return
        # More evidence is asked for so that the promise holds halfway from where the rate is aimed.
        ranks = 1 - share_below(scores, rest)
        cuts = cuts_between(scores)
        recall = knowledge.rates(Above(scores, cuts), scenario).recall().quantity
        reached = recall.formula(
            *(s.value for s in recall.shares), scenario.train_prior, scenario.test_prior
        )
        aimed = rest @ (scores > cuts[np.argmax(reached >= self.rate)]) / rest.sum()
        share = (aimed + _NEARLY_ALL) / 2
        rates = knowledge.rates(Values(ranks < share), scenario)
        factors = (f for f in _FACTORS if self._is_met(rates.grown(f), rows).all())
        remedy = "More checks would hardly help, as the model ranks too poorly. Ask for less."
        if aimed < _NEARLY_ALL and (factor := next(factors, None)):
            what, have = knowledge.evidence
            more = float(f"{(factor - 1) * have:.2g}")
            remedy = (
                f"With about {more:,.0f} more {what}, flagging {share:.0%} should do. Until then, "
                f"ask for less, or leave confidence out, which flags {aimed:.0%}."
            )
        raise InputError(
            f"{self} can be promised only by flagging {flagged:.1%} of the unmarked rows, since "
            f"too few positives are known to rule out that many score low. {remedy}"
        )

    def _too_few_rows(self, safest: Formulas, rows: PUData) -> InputError:
        if not isinstance(safest, Rates):
            return InputError(
                f"{self} cannot be promised on so few marked and checked rows. Check more with "
                "pucvx.plan_audit, settle any that are unsettled, or ask for less."
            )
        is_recall = self.name == "recall"
        have = np.ravel((safest.shares.marked if is_recall else safest.shares.rest).size)[0]

        def is_enough(count: int) -> bool:
            return count > have and bool(self._is_met(safest.grown(count / have), rows).all())

        need = bisect_left(range(10**15), True, key=is_enough)
        return InputError(
            f"{self} takes at least {need:,} held-out {'marked' if is_recall else 'unmarked'} "
            f"rows{'' if is_recall else ', and marked ones in proportion'}, but there are "
            f"{have:,.0f} (rows of unequal weight count for fewer). Add rows, or ask for less."
        )
