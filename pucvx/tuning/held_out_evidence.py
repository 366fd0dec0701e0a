"""The held-out scores of a fitted model, read at any threshold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..checks.findings_findings import Findings
from ..data.arrays import Array
from ..data.estimate import Estimate
from ..evaluation.marks import Rates
from ..evaluation.marks_area import area
from ..evaluation.marks_shares import sides
from ..evaluation.priors import is_refuted
from ..evaluation.shares_values import Values
from ..evaluation.verdicts_verified import VerifiedRates, rates_of
from ..problem.predictor_model import Model
from .held_out import HeldOut

#: A held-out output this close to −1 has been put on the kink of the hinge.
_KINK = 0.05


@dataclass(frozen=True, eq=False)
class Evidence:
    """A `model`, and outputs on its scale for rows that were `held_out`, and any `findings`."""

    model: Model
    held_out: HeldOut
    findings: Findings | None = None

    @cached_property
    def scores(self) -> Array:
        """The held-out scores, which are positive for flagged rows."""
        return self.model.decision(self.held_out.outputs)

    @cached_property
    def refutes_prior(self) -> bool:
        """Whether the scores show the model's training prior to be too high."""
        return is_refuted(self.model.scenario.train_prior, self.held_out.rows, self.scores)

    def rates(self, cut: float = 0.0) -> Rates | VerifiedRates:
        """Return the rates of flagging the scores above `cut`."""
        flagged = Values(self.scores > cut)
        return rates_of(self.held_out.rows, flagged, self.model.scenario, self.refutes_prior)

    def recall(self, rates: Rates | VerifiedRates) -> Estimate:
        """Return the recall of the model's `rates`. Aiming at it flatters the few finds."""
        found, point = rates.recall().estimate(), self.model.point
        if not (isinstance(rates, VerifiedRates) and point and point.name == "recall"):
            return found
        (low, high), stopped = found.interval, rates.cut_at_a_find().recall().estimate()
        return replace(found, interval=(min(low, stopped.interval[0]), high))

    def area(self) -> Estimate:
        """Return the AUC, widened by a quarter of the pairs whose order is an accident."""
        rows = self.held_out.rows
        found = area(rows, self.scores, self.model.scenario, self.refutes_prior).checked()
        (low, high), margin = found.interval, self._pairs_on_kink / 4
        return replace(
            found, interval=(max(low - margin, min(low, 0.0)), min(high + margin, max(high, 1.0)))
        )

    @property
    def _pairs_on_kink(self) -> float:
        """The share of pairs of a marked and an unmarked row that a hinge has both put at −1.

        With rare positives that is most pairs, and the folds order them unlike the final model.
        """
        if self.model.has_ratio:
            return 0.0
        on_kink = np.abs(self.held_out.outputs + 1) < _KINK
        return float(np.prod([weights @ on_kink for weights in sides(self.held_out.rows)]))
