"""What cross-validation leaves behind: each row's output from a model that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array, Matrix
from ..data.samples import Rows
from ..evaluation.shares_values import share_below
from ..problem.predictor_model import Model, outputs_of
from .folds import Folds
from .split import evenly

#: So many unlabeled rows show the quantiles of each fold's outputs, and of the final model's.
_MATCHED_ROWS = 2500


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some training rows, the `fold` that held each out, a model for each fold, and the outputs."""

    rows: Rows
    fold: Array
    models: tuple[Model, ...]
    outputs: Array

    @classmethod
    def of(
        cls, rows: Rows, fold: Array, models: tuple[Model, ...], features: Sequence[Matrix]
    ) -> "HeldOut":
        """Score each fold's rows, given their features in its model's basis."""
        outputs = np.empty(len(rows))
        for number, model, X in zip(np.unique(fold), models, features, strict=True):
            outputs[fold == number] = X @ model.coef + model.intercept
        return cls(rows, fold, models, outputs)

    @property
    def posterior(self) -> Array:
        """Each row's probability of being positive, at the training prior."""
        return self.models[0].training_posterior(self.outputs)

    def flagged_by(self, model: Model) -> Array:
        """Return which rows lie above the threshold of `model`."""
        return model.decision(self.outputs) > 0

    def aligned_with(self, model: Model, folds: Folds) -> "HeldOut":
        """Return the outputs on the scale of the final `model`, and the rows without columns.

        Each fold's model has an offset and a spread of its own, so one threshold would mean
        something else in each. Outputs are matched by their quantile on unlabeled rows that both
        models were fitted on, so that the optimism of fitting cancels.
        """
        rows, aligned = self.rows, np.empty(len(self.rows))
        some = evenly(rows.take(rows.unlabeled), _MATCHED_ROWS)
        final, *of_folds = outputs_of((model, *self.models), some.X).T
        for fold, own in zip(np.unique(self.fold), of_folds, strict=True):
            seen, unseen = folds.training(some, fold), folds.holding(some) == fold
            if 2 * seen.sum() <= unseen.sum():  # as in the first of a time series
                seen = unseen
            held, weights = self.fold == fold, some.weights["U"][seen]
            aligned[held] = rescaled(self.outputs[held], own[seen], final[seen], weights)
        return replace(self, rows=rows.without_columns(), outputs=aligned)


def rescaled(values: Array, source: Array, target: Array, weights: Array) -> Array:
    """Return the `target` scores at the quantiles that some values have among the `source` scores.

    Beyond the ends it goes on with a slope of one.
    """
    knots, first = np.unique(source, return_index=True)
    levels, order = share_below(source, weights)[first], np.argsort(target)
    reached = np.cumsum(weights[order] / weights.sum())
    images = target[order][np.minimum(np.searchsorted(reached, levels), len(order) - 1)]
    inside = np.clip(values, knots[0], knots[-1])
    return np.interp(inside, knots, images) + (values - inside)
