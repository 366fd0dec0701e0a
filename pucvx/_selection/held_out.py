"""What cross-validation leaves behind: each row's output from a model that never saw it."""

from dataclasses import dataclass, replace

import numpy as np

from .._measures.area import share_below
from .._modeling.model import Model, outputs_of
from .._task.arrays import Array
from .._task.rows import Rows
from .folds import evenly


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some training rows, a model for each fold, and each row's output."""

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

    def aligned_with(self, model: Model) -> "HeldOut":
        """Return the outputs on the scale of the final `model`, and the rows without columns.

        Each fold's model has an offset and a spread of its own, so one threshold would mean
        something else in each. Outputs are matched by their quantile on unlabeled rows that both
        models were fitted on, so that the optimism of fitting cancels.
        """
        rows, aligned = self.rows, np.empty(len(self.rows))
        some = evenly(rows.take(rows.unlabeled))
        final, *of_folds = outputs_of((model, *self.models), some.X).T
        for fold, own in zip(rows.folds, of_folds, strict=True):
            seen, unseen = some.training(fold), some.fold == fold
            if 2 * seen.sum() <= unseen.sum():  # as in the first of a time series
                seen = unseen
            knots, images = _matched(own[seen], final[seen], some.weights["U"][seen])
            aligned[rows.fold == fold] = _extended(self.outputs[rows.fold == fold], knots, images)
        return HeldOut(
            replace(rows.with_features(None), groups=None, trains=None), self.models, aligned
        )


def _matched(source: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """Return the distinct values of `source`, and those of `target` at the same quantiles."""
    knots, first = np.unique(source, return_index=True)
    levels, order = share_below(source, weights)[first], np.argsort(target)
    reached = np.cumsum(weights[order] / weights.sum())
    return knots, target[order][np.minimum(np.searchsorted(reached, levels), len(order) - 1)]


def _extended(values: Array, knots: Array, images: Array) -> Array:
    """Interpolate between the knots, and go on with a slope of one beyond them."""
    inside = np.clip(values, knots[0], knots[-1])
    return np.interp(inside, knots, images) + (values - inside)
