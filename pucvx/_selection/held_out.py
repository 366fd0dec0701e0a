"""What cross-validation leaves behind: each row's output from a model that never saw it."""

from dataclasses import dataclass

from .._modeling.model import Model
from .._task.arrays import Array
from .._task.rows import Rows


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The tuning rows without their columns, a model for each fold, and each row's output."""

    rows: Rows
    models: tuple[Model, ...]
    outputs: Array

    @property
    def posterior(self) -> Array:
        """Each row's probability of being positive, at the training prior."""
        return self.models[0].training_posterior(self.outputs)

    def flagged_by(self, model: Model) -> Array:
        """Return which rows lie above the threshold of `model`."""
        return model.decision(self.outputs) > 0
