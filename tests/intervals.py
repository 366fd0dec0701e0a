"""An interval must hold the truth and be narrow too, since the whole range always holds it."""

from collections import defaultdict

import numpy as np
import pandas as pd

#: The width of a normal 95% interval, in standard errors.
NORMAL_WIDTH = 2 * 1.96


def width(estimate):
    return estimate.interval[1] - estimate.interval[0]


def binomial_width(share, n):
    """Return the width of the textbook interval of a share of `n` rows."""
    return NORMAL_WIDTH * np.sqrt(share * (1 - share) / n)


def covers(estimate, truth, *, within):
    """Return whether one interval holds the truth and is narrower than `within`."""
    return estimate.interval[0] <= truth <= estimate.interval[1] and width(estimate) < within


class Tally:
    """The estimates of some figures over many runs. Each result has one entry a figure."""

    def __init__(self):
        self._runs = defaultdict(list)

    def add(self, name, estimate, truth):
        self._runs[name].append((estimate.value - truth, *np.subtract(estimate.interval, truth)))

    def _each(self, summary):
        return pd.Series({name: summary(*np.transpose(runs)) for name, runs in self._runs.items()})

    @property
    def coverage(self):
        return self._each(lambda error, low, high: np.mean((low <= 0) & (high >= 0)))

    @property
    def bias(self):
        return self._each(lambda error, low, high: error.mean())

    @property
    def width(self):
        return self._each(lambda error, low, high: np.mean(high - low))

    @property
    def needed_width(self):
        """The width of a normal interval that knew how much the errors really vary."""
        return self._each(lambda error, low, high: NORMAL_WIDTH * error.std())

    def assert_narrow(self, times, plus=0.0):
        """Allow so many `times` the needed width, `plus` what a doubt other than noise adds."""
        assert self._runs
        allowed = times * self.needed_width + plus
        assert (self.width < allowed).all(), f"\n{self.width / allowed}"
