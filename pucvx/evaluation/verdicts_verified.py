"""The error rates of a classifier by checked rows, which assume nothing of the marks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..data.arrays import Numbers
from ..data.samples import Rows
from ..data.scenario import Scenario, has_shift
from .intervals import Quantity
from .intervals_metric import BY_CHECKS, Metric
from .marks import Formulas, Rates, part_of
from .shares import NONE, Share
from .shares_values import Values
from .verdicts import Assisted


@dataclass(frozen=True)
class VerifiedRates(Formulas):
    """The rates of some flags, from five independent `shares`.

    They are the share of U that is marked; the shares flagged of the marked rows and of the rest;
    and the shares of positives among the rest that is flagged, and among the rest that is not.
    No training prior enters. With no shift, the test prior is the one that the shares give.
    """

    shares: tuple[Share, ...]
    scenario: Scenario

    @classmethod
    def of(cls, rows: Rows, flags: Values, scenario: Scenario) -> "VerifiedRates":
        """Return the rates of some flags."""
        rest, inflation = Assisted.of(rows), rows.sampling.inflation
        marks = rows.on("U") * rows.marked
        hit = flags.share(marks).inflated(inflation) if marks.any() else NONE
        flagged = flags.share(rest.weight).inflated(inflation)
        shares = _marked(rows), hit, flagged, rest.share(flags), rest.share(flags.negated())
        return cls(shares, scenario)

    def cut_at_a_find(self) -> "VerifiedRates":
        """Return the rates for a threshold that was lowered until it reached a checked positive."""
        *marks, above, below = self.shares
        return replace(self, shares=(*marks, replace(above, side=-1), replace(below, side=1)))

    @property
    def _test_priors(self) -> tuple[float, float]:
        return super()._test_priors if has_shift(self.scenario) else (0.0, 1.0)

    def _metric(
        self, formula: Callable[..., Numbers], *, most: float = 1.0, needs_prior: bool = True
    ) -> Metric:
        is_shifted = has_shift(self.scenario)

        def of_shares(part: Numbers, hit: Numbers, flagged: Numbers, *rest: Numbers) -> Numbers:
            above, below, _, test_prior = rest
            caught = part * hit + (1 - part) * flagged * above
            missed = part * (1 - hit) + (1 - part) * (1 - flagged) * below
            alarms = flagged * (1 - above)
            cleared = (1 - flagged) * (1 - below)
            prior = test_prior if is_shifted else caught + missed
            return formula(part_of(caught, missed), part_of(alarms, cleared), prior)

        quantity = Quantity(of_shares, self.shares, most)
        return Metric(quantity, self.scenario, 0.0, basis=BY_CHECKS)


def rates_of(
    rows: Rows, flags: Values, scenario: Scenario, refuted: bool = False
) -> Rates | VerifiedRates:
    """Return the rates of some flags: by the checks if there are any, and else by the marks."""
    if rows.sampling.is_verified:
        return VerifiedRates.of(rows, flags, scenario)
    return Rates.of(rows, flags, scenario, refuted)


def _marked(rows: Rows) -> Share:
    return Values(rows.marked).share(rows.on("U")) if rows.sampling.single_sample else NONE
