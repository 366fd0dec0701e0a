"""How many positives the checks have found, round by round, and how many remain."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._measures.assisted import Assisted, calibrated
from .._measures.metric import BY_CHECKS
from .._task.arrays import Array
from .._task.checked.checks import Matched
from .._task.estimate import Estimate
from .._task.rows import Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Progress:
    """After each round: the rows `checked` and positives `found` so far, and those `remaining`.

    The last is None until a round has measured.
    """

    checked: Array
    found: Array
    remaining: tuple[Estimate | None, ...]

    @classmethod
    def of(cls, rows: Rows, checks: Matched) -> "Progress":
        """Go through the rounds on a whole table. Each row that has a weight counts once."""
        used, steps = rows.weight > 0, []
        for count in range(1, len(checks.rounds) + 1):
            ledger = checks.ledger(used, count)
            checked, found = (int((used & each).sum()) for each in (ledger.checked, ledger.found))
            steps.append((checked, found, _remaining(rows.sampled(ledger=ledger), found)))
        all_checked, all_found, remaining = zip(*steps, strict=True)
        return cls(np.array(all_checked), np.array(all_found), remaining)

    def draw(self, ax: "Axes") -> "Axes":
        """Draw the finds, and above them the band of the positives that remain."""
        ax.plot([0, *self.checked], [0, *self.found], "C0o-", label="found")
        measured = [
            (checked, *(found + np.array([rest, *rest.interval])))
            for checked, found, rest in zip(self.checked, self.found, self.remaining, strict=True)
            if rest is not None
        ]
        if measured:
            at, middle, low, high = np.transpose(measured)
            ax.fill_between(at, low, high, color="C1", alpha=0.2, linewidth=0)
            errors = middle - low, high - middle
            ax.errorbar(
                at,
                middle,
                errors,
                color="C1",
                marker=".",
                label="found and remaining, with 95% interval",
            )
        ax.set(xlabel="rows checked", ylabel="positives that were not marked")
        ax.set_xlim(left=0)
        ax.set_ylim(bottom=0)
        ax.legend(loc="lower right")
        return ax


def _remaining(rows: Rows, found: int) -> Estimate | None:
    if not rows.sampling.is_verified:
        return None
    unmarked = (rows.weight > 0) & ~rows.marked
    count, ledger = unmarked.sum(), calibrated(rows).ledger
    share = Assisted(ledger, unmarked / count, inflation=0.0).share()
    most = count - (unmarked & ledger.settled).sum()
    value, low, high = np.clip(count * np.array(share.at_least(found / count)) - found, 0, most)
    interval = float(np.floor(low + 1e-3)), float(np.ceil(high - 1e-3))
    error = float(count * np.sqrt(share.variance))
    return Estimate(float(np.clip(value, *interval)), error, interval, BY_CHECKS)
