"""How many positives the checks have found, round by round, and how many remain."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array
from ..data.estimate import Estimate
from ..data.samples import Rows
from .checks import Matched
from .findings_remaining import remaining
from .rounds import verdicts_of
from .rounds_verdicts import POSITIVE, UNCHECKED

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
    def of(cls, table: Rows, checks: Matched, scores: Array) -> "Progress":
        """Go through the rounds on a table, whose `scores` are as for `remaining`."""
        steps = [checks.first(count + 1) for count in range(len(checks.rounds))]
        verdicts = np.array([verdicts_of(step.rounds) for step in steps])
        counts = checks.stands_for * ((table.weight > 0) & ~table.marked)
        checked = np.rint((verdicts != UNCHECKED) @ counts).astype(int)
        found = np.rint((verdicts == POSITIVE) @ counts).astype(int)
        return cls(checked, found, tuple(remaining(table, step, scores) for step in steps))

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
            ax.errorbar(at, middle, errors, color="C1", marker=".", label="plus those that remain")
        ax.set(xlabel="rows checked", ylabel="unmarked positives, with 95% intervals")
        ax.set_xlim(left=0)
        ax.set_ylim(0, 1.2 * ax.get_ylim()[1])  # room for the legend
        ax.legend(loc="upper left")
        return ax
