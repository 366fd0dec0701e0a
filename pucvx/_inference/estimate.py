"""A number estimated from a sample, with its uncertainty."""

from dataclasses import dataclass

#: Standard errors on each side of a 95% interval.
Z_95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    """An estimate with a 95% interval that covers sampling noise only.

    Attributes
    ----------
    value : float
        The estimate; also ``float(estimate)``.
    standard_error : float
        Its standard error, by the delta method.
    interval : tuple of float
        The normal interval around it, cut to the range that the quantity can have.
    assumption : str
        What must hold, beyond the interval, for the estimate to be right.
    """

    value: float
    standard_error: float
    interval: tuple[float, float]
    assumption: str = ""

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:.3f} (95% interval {low:.3f} to {high:.3f}). {self.assumption}".strip()


def normal_estimate(
    value: float, error: float, assumption: str = "", *, most: float = 1.0
) -> Estimate:
    """Return the estimate of a quantity that lies between 0 and `most`."""
    low, high = (min(max(value + sign * Z_95 * error, 0.0), most) for sign in (-1, 1))
    return Estimate(float(value), float(error), (float(low), float(high)), assumption)
