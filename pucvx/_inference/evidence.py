"""The held-out scores of a fitted model, read at any threshold."""

from dataclasses import dataclass
from functools import cached_property

from .._measures.area import area
from .._measures.bound import is_refuted
from .._measures.metric import Metric
from .._measures.rates import Rates
from .._modeling.model import Model
from .._selection.held_out import HeldOut
from .._task.arrays import Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """A `model`, and outputs on its scale for rows that were `held_out`."""

    model: Model
    held_out: HeldOut

    @cached_property
    def scores(self) -> Array:
        """The held-out scores, which are positive for flagged rows."""
        return self.model.decision(self.held_out.outputs)

    @cached_property
    def refutes_prior(self) -> bool:
        """Whether the scores show the model's training prior to be too high."""
        return is_refuted(self.model.scenario.train_prior, self.held_out.rows, self.scores)

    def rates(self, cut: float = 0.0) -> Rates:
        """Return the rates of flagging the scores above `cut`."""
        flagged = self.scores > cut
        return Rates.of(self.held_out.rows, flagged, self.model.scenario, self.refutes_prior)

    def area(self) -> Metric:
        """Return the AUC."""
        return area(self.held_out.rows, self.scores, self.model.scenario, self.refutes_prior)
