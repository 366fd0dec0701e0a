"""A quantity that depends on the class priors, which may be uncertain or plainly wrong."""

from dataclasses import dataclass

import numpy as np

from ..data.errors import InputError
from ..data.estimate import Z_95, Estimate, Kind, as_estimate
from ..data.samples import Rows
from ..data.scenario import Scenario, extreme_priors
from .intervals import Quantity
from .priors import is_bound

SUSPECT = (
    "The training prior is suspect, or else the marks are biased: these rows give rates outside "
    "their possible range. Unless noise or overfitting explains that, the prior is too high, or "
    "the marked positives are easier than the others. Check the rows that pucvx.plan_audit names, "
    "and pass the verdicts as checks=."
)
RANDOM_MARKS = (
    "Assumes that the marks are a random sample of the positives; an audit (pucvx.plan_audit) "
    "removes that assumption."
)
BY_CHECKS = "Measured on checked rows, so it holds however the marks came about."
_PROPENSITIES = "Assumes that the propensities are right."
_BEST_CASE = "The training prior is only an upper bound, so this is the best case. "
#: So far out of range, an estimate looks wrong whatever its noise.
_GLARING = 0.01
#: Standard errors out of range that noise reaches one time in twenty.
_BEYOND_NOISE = 1.645
#: And those that it hardly reaches, even on a few dozen rows and in all the fits of a search.
_IMPOSSIBLE = 4.5


@dataclass(frozen=True)
class Metric:
    """A `quantity` of the training and the test prior, under a `scenario`.

    The marked rows show the training prior to be `least_prior` or more. It is too high if the
    quantity or one of the `witnesses` leaves its range, or if it is `refuted` already. A quantity
    that does not depend on it has no witnesses. `basis` says in words what the estimate rests on.
    """

    quantity: Quantity
    scenario: Scenario
    least_prior: float
    witnesses: tuple[Quantity, ...] = ()
    refuted: bool = False
    basis: str = ""

    @property
    def value(self) -> float:
        """The estimate at the scenario's own priors. It is not cut to its range."""
        return self.quantity.value(*self._priors)

    @property
    def standard_error(self) -> float:
        """The noise of `value`, were the priors exact."""
        return self.quantity.standard_error(*self._priors)

    @property
    def is_suspect(self) -> bool:
        """Whether the rows speak against the value of the training prior."""
        glaring = abs(self.quantity.excess(*self._priors)) > _GLARING * self.quantity.most
        return glaring or self._refutes(self.scenario.train_prior)

    def estimate(self) -> Estimate:
        """Return the estimate, with an interval that spans those of the priors.

        If the rows refute the training prior's whole interval, all lower priors are spanned too.
        An impossible value is shown as it is, and the interval reaches out to it.
        """
        doubted = self._refutes(as_estimate(self.scenario.train_prior).interval[0])
        corners = [self._priors, *extreme_priors(self.scenario, self.least_prior, doubted=doubted)]
        limits = [self.quantity.interval(*priors) for priors in set(corners)]
        values = np.clip([self.quantity.value(*each) for each in corners], 0, self.quantity.most)
        error = float(np.hypot(self.standard_error, np.ptp(values) / (2 * Z_95)))
        value, kind = self.value, self._kind
        interval = float(np.min(limits, initial=value)), float(np.max(limits, initial=value))
        basis = _BEST_CASE + self.basis if kind == "best_case" else self.basis
        assumption = SUSPECT if kind == "suspect" else basis
        return Estimate(value, error, interval, assumption, kind)

    def checked(self) -> Estimate:
        """Return the estimate, unless no prior in the interval could give these rows."""
        if self._is_out_of_range(as_estimate(self.scenario.train_prior).interval[0], _IMPOSSIBLE):
            raise InputError(
                f"At train_prior={self.scenario.train_prior:.3g}, these rows give a figure that is "
                "impossible beyond its noise, such as a negative false positive rate. So the prior "
                "is too high, the marks are biased, or the model was fitted on these rows. Check "
                "the rows that pucvx.plan_audit names, and pass the verdicts as checks=."
            )
        return self.estimate()

    @property
    def _priors(self) -> tuple[float, float]:
        return self.scenario.train_prior, self.scenario.test_prior

    @property
    def _kind(self) -> Kind:
        if self.is_suspect:
            return "suspect"
        return "best_case" if self.witnesses and is_bound(self.scenario.train_prior) else "measured"

    def _refutes(self, train_prior: float) -> bool:
        return self.refuted or self._is_out_of_range(train_prior, _BEYOND_NOISE)

    def _is_out_of_range(self, train_prior: float, errors: float) -> bool:
        priors = train_prior, self.scenario.test_prior
        return any(
            (excess := abs(each.excess(*priors))) > 1e-9
            and excess > errors * each.standard_error(*priors)
            for each in self.witnesses
        )


def needs_random_marks(caller: str) -> str:
    """Return why figures are not given of one table of which only the marks are known."""
    return (
        f"{caller} would rest on the marks being a random sample of the positives. Real marks "
        "seldom are, and then every figure is far too good. Fit with the checks of "
        "pucvx.plan_audit. Or, if the marks are random, say so: set_params(assume_random=True)."
    )


def basis_of(rows: Rows) -> str:
    """Return what a figure assumes if it takes P for a sample of all positives."""
    if rows.sampling.is_verified:
        return BY_CHECKS
    return RANDOM_MARKS if rows.sampling.propensity is None else _PROPENSITIES
