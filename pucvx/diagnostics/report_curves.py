"""The plot of a report: what every threshold would give."""

from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array
from ..evaluation.marks_shares import sides
from ..evaluation.shares import effective_rows
from ..evaluation.shares_values import Above, cuts_between
from ..tuning.held_out_evidence import Evidence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 50
#: The curves start where so many unmarked rows are flagged: before that they are all noise.
_LEAST_ROWS = 10


def draw_curves(evidence: Evidence, ax: "Axes") -> "Axes":
    """Draw precision and recall against the alert rate, and mark the model's own threshold."""
    every = [evidence.rates(cut) for cut in _cuts(evidence)]
    alerts = np.maximum.accumulate([rates.alert_rate().value for rates in every])
    for name, color in (("precision", "C0"), ("recall", "C1")):
        estimates = [getattr(rates, name)().estimate() for rates in every]
        low, high = np.transpose([estimate.interval for estimate in estimates])
        ax.plot(alerts, [estimate.value for estimate in estimates], color, label=name)
        ax.fill_between(alerts, low, high, color=color, alpha=0.2, linewidth=0)
    ax.fill([], [], color="0.5", alpha=0.3, linewidth=0, label="95% interval")
    if (alert_rate := evidence.rates().alert_rate().value) > 0:
        ax.axvline(alert_rate, color="k", linestyle=":", label="this threshold")
    if evidence.model.scenario.test_prior < 0.1:  # then all that matters is near zero
        ax.set_xscale("log")
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(xlabel="alert rate: the share of rows flagged", ylim=(0, 1.02))
    ax.margins(x=0)
    ax.legend()
    return ax


def _cuts(evidence: Evidence) -> Array:
    """Return thresholds that are spread over both the marked and the unmarked rows."""
    rows, cuts = evidence.held_out.rows, cuts_between(evidence.scores)
    marked, rest = map(Above(evidence.scores, cuts).total, sides(rows))
    first = min(_LEAST_ROWS / effective_rows(rows.weights["U"][~rows.marked]), 0.1)
    start = np.searchsorted(rest, first)
    levels = np.searchsorted(rest, np.geomspace(first, 1 - 1e-9, _POINTS))
    steps = np.searchsorted(marked, np.linspace(0.05, 0.95, _POINTS // 2))
    return cuts[np.unique(np.concatenate([levels, steps]).clip(start, len(cuts) - 1))]
