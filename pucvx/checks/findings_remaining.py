"""How many positives are neither marked nor found.

Each round that measures has drawn a sample of the rows that were open then. Later rounds have
taken many of those rows away, and most of them from the top of the scores. A drawn row speaks only
for those that are left: it counts by the share q of rows with its score that are still open. The
noise of the rows that have been reviewed since, which is most of it, so drops out.
"""

from dataclasses import replace

import numpy as np

from ..data.arrays import Array
from ..data.estimate import Estimate
from ..data.samples import Rows
from ..evaluation.intervals_metric import BY_CHECKS
from ..evaluation.verdicts import Assisted, calibrated
from .checks import Matched
from .rounds import draws_of

#: The share q is counted in bins of the scores. The top one has so many rows, and each reaches so
#: many times as far down as the one before.
_TOP_BIN, _GROWTH = 20, 1.5
#: A limit that is so near a whole number is that number.
_ROUNDING = 1e-3


def remaining(table: Rows, checks: Matched, scores: Array) -> Estimate | None:
    """Return the number after some `checks`, or None if they measure nothing.

    Rows are counted, whatever their weights, unless that is zero. A row's score must owe nothing
    to its own verdict.
    """
    used = table.weight > 0
    rows, unmarked = table.sampled(ledger=checks.ledger(used)), used & ~table.marked
    if not rows.sampling.is_verified:
        return None
    ledger, counts = calibrated(rows, scores).ledger, unmarked * checks.stands_for
    is_open, bins = unmarked & ~ledger.checked, _bins(scores, counts)
    weight, noise, exposure = np.zeros((3, len(table)))
    for share, at_risk, drawn, chance in draws_of(checks.rounds, table.marked, used):
        undrawn = np.bincount(bins, counts * (at_risk & ~drawn))
        left = (np.bincount(bins, counts * is_open) / np.maximum(undrawn, 1))[bins]
        weight += share * left * drawn * (1 - chance) / chance
        noise += (share * left) ** 2 * drawn * (1 - chance) / chance**2
        exposure += (share * left) ** 2 * at_risk * (1 - chance) / chance
    # A row that could not be settled may itself be one that remains.
    ledger = replace(ledger, weight=weight + ledger.unsettled, noise=noise, exposure=exposure)
    count, unknown = counts.sum(), unmarked & ~ledger.settled
    left_out = max(1 - unmarked.sum() / count, 0.0)  # a thinned table is a sample of the whole
    ledger = ledger.standing_for(checks.stands_for)
    found = Assisted(ledger, counts / count, inflation=left_out, counted=unknown).share()
    value, low, high = np.minimum(count * np.array(found.at_least(0.0)), counts @ unknown)
    interval = float(np.floor(low + _ROUNDING)), float(abs(np.ceil(high - _ROUNDING)))
    error = float(count * np.sqrt(found.variance))
    return Estimate(float(np.clip(value, *interval)), error, interval, BY_CHECKS)


def _bins(scores: Array, counts: Array) -> Array:
    order = np.argsort(scores)
    below = np.append(0, np.cumsum(counts[order]))
    above = below[-1] - below[np.searchsorted(scores[order], scores, "right")]
    return np.ceil(np.log(np.maximum(above / _TOP_BIN, 1)) / np.log(_GROWTH)).astype(int)
