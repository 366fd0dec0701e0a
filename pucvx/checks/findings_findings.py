"""What the checks that a model was fitted with have shown."""

from dataclasses import dataclass

import numpy as np

from ..data.estimate import Estimate, as_estimate
from ..data.samples import Rows
from ..evaluation.verdicts import calibrated
from ..evaluation.verdicts_classes import prior_from_checks
from ..problem.predictor_model import Model
from ..tuning.held_out import HeldOut
from .checks import Matched
from .findings import Bias
from .findings_progress import Progress
from .hits import Scored, hidden_scores


@dataclass(frozen=True, eq=False)
class Findings:
    """The length of the training table, its `scored` verdicts, and the `progress` of the rounds.

    Checks that measure also give a `prior`, whichever the model uses, and the marks' `bias`.
    """

    n_rows: int
    scored: Scored
    progress: Progress
    prior: Estimate | None
    bias: Bias | None

    @classmethod
    def of(
        cls, rows: Rows, checks: Matched, model: Model, held_out: HeldOut, n_rows: int
    ) -> "Findings":
        """Summarise the checks of a table of `n_rows`, from the `rows` that stand for it.

        Both those and the held-out rows must have their columns.
        """
        scored, scores = Scored.of(model, held_out), hidden_scores(model, rows.X)
        scores[np.searchsorted(rows.index, scored.rows)] = scored.scores
        progress = Progress.of(rows, checks, scores)
        if not held_out.rows.sampling.is_verified:
            return cls(n_rows, scored, progress, None, None)
        bias = Bias.of(held_out.rows, model.link.score(held_out.outputs))
        return cls(n_rows, scored, progress, prior_from_checks(calibrated(rows)), bias)

    def against(self, train_prior: float, widening: float = 1.0) -> str:
        """Return what the checks say against a prior that was given, or else "".

        Their interval is first stretched about their value by the `widening`.
        """
        if self.prior is None:
            return ""
        low, high = as_estimate(train_prior).interval
        value, limits = self.prior.value, np.array(self.prior.interval)
        least, most = value + widening * (limits - value)
        if low <= most and least <= high:
            return ""
        return (
            f"train_prior is {train_prior:.3g}, but the checks put it between {limits[0]:.3g} and "
            f'{limits[1]:.3g}. The probabilities and decisions rest on it: use train_prior="auto".'
        )
