"""A number that is known up to an interval, and priors that remember being one."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from .errors import InputError
from .validation import check_choice, check_number, check_share

#: Standard errors on each side of a 95% interval.
Z_95 = 1.959964
#: The chance that lies beyond each end of such an interval.
TAIL = 0.025
#: The risks divide by 1 − π, so no estimate of a prior, or limit of one, is put higher than this.
HIGHEST_PRIOR = 0.999
#: An interval's squared width is 12 variances if it is uniform, and 15 if normal. This is cautious.
_SQUARED_WIDTHS = 10

Kind: TypeAlias = Literal[
    "measured", "given", "upper_bound", "biased_marks", "best_case", "suspect", "lower_bound"
]


@dataclass(frozen=True, eq=False)
class Estimate(float):
    """A number with a 95% interval.

    It can stand wherever a prior does, and every interval that depends on that prior then spans
    its own. In arithmetic and comparisons it is just its value.

    Attributes
    ----------
    value : float
        The estimate; also ``float(estimate)``.
    standard_error : float
        A summary of the uncertainty. Intervals are often lopsided, so do not rebuild one from it.
    interval : tuple of float
        The lower and the upper limit, inside the range that the quantity can have. Only a
        value outside that range takes a limit with it. More than 1% outside, it is suspect.
    assumption : str
        What must hold, beyond the interval, for the estimate to be right. Its wording may change.
    kind : str
        What a program can go by:

        - "measured": estimated from rows, with nothing seen against it;
        - "given": supplied from elsewhere;
        - "upper_bound": a training prior of which the marks show only how high it can be;
        - "biased_marks": a training prior from an audit that found the marks to be biased;
        - "best_case": a figure that rests on such an upper bound;
        - "suspect": a figure whose rows speak against its assumptions;
        - "lower_bound": the least that a figure can be, if no training prior was given.
    """

    value: float
    standard_error: float
    interval: tuple[float, float]
    assumption: str = ""
    kind: Kind = "measured"

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, get_args(Kind))

    def __new__(cls, value: float, *_: object, **__: object) -> "Estimate":
        """Make the float that the estimate is."""
        return super().__new__(cls, value)

    @classmethod
    def between(cls, low: float, high: float, value: float | None = None) -> "Estimate":
        """Return a prior that is known from elsewhere to lie between `low` and `high`.

        Parameters
        ----------
        low, high : float
            The ends of the interval.
        value : float, optional
            The prior at which models are fitted. The default is the midpoint.

        Examples
        --------
        >>> Estimate.between(0.1, 0.3).value
        0.2
        """
        low = check_number("low", low)
        high = check_number("high", high)
        if not 0 <= low <= high <= 1:
            raise InputError(
                f"low and high must be shares with 0 <= low <= high <= 1, got {low:g} and "
                f"{high:g}. For 5% to 20%, pass 0.05 and 0.2."
            )
        value = check_share("value", (low + high) / 2 if value is None else value)
        if not low <= value <= high:
            raise InputError(f"value must lie between {low:g} and {high:g}, got {value:g}.")
        error = (high - low) / (2 * Z_95)
        return cls(value, error, (low, high), "Given, not estimated here.", "given")

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, Estimate) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return vars(self) != vars(other) if isinstance(other, Estimate) else super().__ne__(other)

    def __hash__(self) -> int:
        return super().__hash__()

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __str__(self) -> str:
        value, low, high = figures(self)
        return f"{value} (95% interval {low} to {high}). {self.assumption}".strip()


def figures(estimate: Estimate) -> list[str]:
    """Return the value and the limits as text, with decimals that suit their size."""
    numbers = estimate.value, *estimate.interval
    size = max(map(abs, numbers))
    decimals = 0 if size >= 20 else max(2 - math.floor(math.log10(size or 1)), 0)
    decimals = decimals if size >= 2 or size < 0.01 else 3
    return [f"{number:.{decimals}f}" for number in numbers]


class Prior(float):
    """A prior with what is known of its origin, which stays with it through copies of a `Scenario`.

    It may be the value of an `estimate`. A test prior that was never given `follows` the other.
    """

    estimate: Estimate | None = None
    follows = False


def as_prior(name: str, value: float | Estimate) -> float:
    """Return a number or an `Estimate` as a float strictly between 0 and 1."""
    given = estimate_in(value) or value
    if not isinstance(given, Estimate):
        return check_share(name, value)
    prior = Prior(check_share(name, given.value))
    low, high = given.interval
    if not 0 <= low <= prior <= high <= 1:
        raise InputError(
            f"{name} has the value {prior:g} and the interval {given.interval}, which must hold it "
            "and lie within 0 and 1. Build it with Estimate.between(low, high)."
        )
    prior.estimate = given
    return prior


def prior_variance(prior: float) -> float:
    """Return about the variance of a prior, which may lie anywhere in its interval."""
    low, high = as_estimate(prior).interval
    return (high - low) ** 2 / _SQUARED_WIDTHS


def following(train_prior: float) -> Prior:
    """Return the test prior of a scenario in which none was given."""
    prior = Prior(train_prior)
    prior.estimate = estimate_in(train_prior)
    prior.follows = True
    return prior


def follows(test_prior: float) -> bool:
    """Tell whether a test prior was left out, and so moves with the training prior."""
    return isinstance(test_prior, Prior) and test_prior.follows


def estimate_in(prior: float) -> Estimate | None:
    """Return the estimate that a prior came from, if it did."""
    return prior.estimate if isinstance(prior, Prior) else None


def as_estimate(prior: float) -> Estimate:
    """Return a prior with its interval, which for a plain number has no width."""
    if (estimate := estimate_in(prior)) is not None:
        return estimate
    value = float(prior)
    return Estimate(value, 0.0, (value, value), "Given, and taken as exact.", "given")


def is_bound(prior: float) -> bool:
    """Tell whether a prior is only the upper bound that the marks give."""
    return as_estimate(prior).kind == "upper_bound"
