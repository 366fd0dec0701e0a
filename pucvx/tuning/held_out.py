"""What cross-validation leaves behind: each row's output from a model that never saw it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.arrays import Array
from ..data.estimate import Estimate, as_estimate
from ..data.samples import PUData
from ..data.scenario import Scenario
from ..evaluation.knowledge import Marks, knowledge_of
from ..evaluation.marks import Rates, sides
from ..evaluation.shares import Values, share_below
from ..evaluation.verdicts import VerifiedRates
from ..problem.links import Link
from ..problem.predictor import Predictor, outputs_of
from .folds import Folds
from .split import evenly

#: So many unlabeled rows show the quantiles of each fold's outputs, and of the final model's.
_MATCHED_ROWS = 2500
#: What matching them leaves of the `mismatch`. It was measured on real tables, on other seeds than
#: the benchmark's.
_MISMATCH = 1 / 6000
#: In the far tail, so many rows may be flagged by a fold's model and not by the final one.
_STRAYS = 5
#: A held-out output this close to −1 has been put on the kink of the hinge.
_KINK = 0.05


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some training rows, the `fold` that held each out, a model for each fold, and the outputs."""

    rows: PUData
    fold: Array
    models: tuple[Predictor, ...]
    outputs: Array

    def on(self, rows: PUData, folds: Folds) -> "HeldOut":
        """Return the same models' outputs for more `rows` of the same folds."""
        fold = folds.holding(rows)
        outputs = np.empty(len(rows))
        for number, model in zip(np.unique(fold), self.models, strict=True):
            outputs[fold == number] = outputs_of([model], rows.X[fold == number])[:, 0]
        return HeldOut(rows, fold, self.models, outputs)

    @property
    def posterior(self) -> Array:
        """Each row's probability of being positive, at the training prior."""
        return self.models[0]._training_posterior(self.outputs)

    def read_as(self, link: Link, scenario: Scenario | None) -> "HeldOut":
        """Return the same outputs, with another meaning for every fold's model."""
        models = tuple(replace(model, _link=link, scenario=scenario) for model in self.models)
        return replace(self, models=models)

    def aligned_with(self, model: Predictor, folds: Folds) -> "HeldOut":
        """Return the outputs on the scale of the final `model`, and the rows without columns.

        Each fold's model has an offset and a spread of its own, so one threshold would mean
        something else in each. Outputs are matched by their quantile on unlabeled rows that both
        models were fitted on, so that the optimism of fitting cancels.
        """
        rows = self.rows
        aligned = np.empty(len(self.rows))
        some = evenly(rows.take(rows.is_unlabeled), _MATCHED_ROWS)
        final, *of_folds = outputs_of((model, *self.models), some.X).T
        for fold, own in zip(np.unique(self.fold), of_folds, strict=True):
            seen = folds.training(some, fold)
            unseen = folds.holding(some) == fold
            if 2 * seen.sum() <= unseen.sum():  # as in the first of a time series
                seen = unseen
            held = self.fold == fold
            weights = some.weights["U"][seen]
            aligned[held] = rescaled(self.outputs[held], own[seen], final[seen], weights)
        return replace(
            self, rows=rows.without_columns().sampled(mismatch=_MISMATCH), outputs=aligned
        )


def rescaled(values: Array, source: Array, target: Array, *weights: Array) -> Array:
    """Return the `target` scores at the quantiles that some values have among the `source` scores.

    The `weights` are those of both, or of each. Beyond the ends it goes on with a slope of one.
    """
    knots, first = np.unique(source, return_index=True)
    levels = share_below(source, weights[0])[first]
    order = np.argsort(target)
    reached = np.cumsum(weights[-1][order] / weights[-1].sum())
    images = target[order][np.minimum(np.searchsorted(reached, levels), len(order) - 1)]
    inside = np.clip(values, knots[0], knots[-1])
    return np.interp(inside, knots, images) + (values - inside)


@dataclass(frozen=True, eq=False)
class Evidence:
    """A `model`, and outputs on its scale for rows that were `held_out`."""

    model: Predictor
    held_out: HeldOut

    @cached_property
    def scores(self) -> Array:
        """The held-out scores, which are positive for flagged rows."""
        return self.model._decision(self.held_out.outputs)

    @cached_property
    def knowledge(self) -> Marks:
        """What is known of the labels of the held-out rows."""
        return knowledge_of(self.held_out.rows)

    @property
    def scenario(self) -> Scenario:
        """The model's scenario. If it has none, only figures that need no prior may be given."""
        return self.model._scenario_or_least

    @cached_property
    def refutes_prior(self) -> bool:
        """Whether the whole interval of the training prior lies above what the scores allow."""
        least = as_estimate(self.scenario.train_prior).interval[0]
        return least > self.knowledge.highest_prior(self.scores)

    def rates(self, cut: float = 0.0) -> Rates | VerifiedRates:
        """Return the rates of flagging the scores above `cut`."""
        flagged = Values(self.scores > cut)
        return self.knowledge.rates(flagged, self.scenario, self.refutes_prior)

    @cached_property
    def stricter(self) -> Rates | VerifiedRates | None:
        """The rates without the last few of the flagged rows, if so few are that it matters."""
        flagged = np.sort(self.scores[self.scores > 0])
        if not (0 < len(flagged) < _STRAYS**2 and self.held_out.rows.sampling.mismatch):
            return None
        return self.rates(flagged[:_STRAYS][-1])

    def recall(self, rates: Rates | VerifiedRates) -> Estimate:
        """Return the recall of the model's `rates`. Aiming at it flatters the few finds."""
        found = rates.recall().estimate()
        point = self.model._point
        if not (isinstance(rates, VerifiedRates) and point and point.name == "recall"):
            return found
        low, high = found.interval
        stopped = rates.cut_at_a_find().recall().estimate()
        return replace(found, interval=(min(low, stopped.interval[0]), high))

    def area(self) -> Estimate:
        """Return the AUC, widened by a quarter of the pairs whose order is an accident."""
        found = self.knowledge.area(self.scores, self.scenario, self.refutes_prior).checked()
        low, high = found.interval
        margin = self._pairs_on_kink / 4
        interval = max(low - margin, min(low, 0.0)), min(high + margin, max(high, 1.0))
        return replace(found, interval=interval)

    @property
    def _pairs_on_kink(self) -> float:
        """The share of pairs of a marked and an unmarked row that a hinge has both put at −1.

        With rare positives that is most pairs, and the folds order them unlike the final model.
        """
        if self.model._has_ratio:
            return 0.0
        on_kink = np.abs(self.held_out.outputs + 1) < _KINK
        return float(np.prod([weights @ on_kink for weights in sides(self.held_out.rows)]))
