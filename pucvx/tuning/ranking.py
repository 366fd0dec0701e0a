"""Fitting with no prior: rows are flagged where the density ratio pos/unl exceeds one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..data.scenario import Scenario, unknown_prior
from ..evaluation.logistic import Logistic
from ..problem.links import NoLink, OddsLink
from ..problem.predictor import read_as
from ..problem.predictor_model import Model
from ..problem.predictor_solution import Solution
from .forests_balanced import balanced, balanced_forests
from .held_out import HeldOut
from .recipe import Recipe, risk_at
from .search_setting import Trial

#: Beside a few marks, so many other rows are enough to tune on, or so many for each mark.
_TUNING_ROWS, _ROWS_A_MARK = 1000, 10
#: The blend's trust in the forests, beside 2 in the kernel model and 1 in the additive one.
_FOREST_TRUST = 3.0
#: The folds' scores are squeezed as posteriors at this prior. Any would do to gauge a test prior.
_GAUGE_PRIOR = 0.25
#: The prior spread of the intercept and the slope that turn outputs into log-odds; the least slope.
_SPREAD, _LEAST_SLOPE = 5.0, 1e-3


@dataclass(frozen=True, eq=False)
class Contrast:
    """`PUClassifier`'s `recipe` on the rows as they are, and the one on them `balanced`."""

    recipe: Recipe
    balanced: Recipe

    @classmethod
    def of(cls, recipe: Recipe) -> "Contrast":
        """Return the procedure."""
        split = recipe.split.tuned_on(_TUNING_ROWS, _ROWS_A_MARK, recipe.search.rng).mapped(
            balanced
        )
        return cls(recipe, replace(recipe, split=split, scenario=Scenario(0.5)))

    def tune(self) -> list[list[Trial]]:
        """Return the trials of the models that tell P from the rest."""
        return self.balanced.tune()

    def fit(self, tuned: list[list[Trial]]) -> tuple[Solution, HeldOut]:
        """Blend the members into the log-odds of P against the rest, and read those as a ratio."""
        recipe, rows = self.balanced, self.balanced.split.validation
        forests = partial(balanced_forests, recipe.split, _FOREST_TRUST, recipe.search.rng)
        members = recipe.members(tuned, forests)
        solution, held_out = recipe.blended(members, rows, risk_at(0.5), rows)
        link = OddsLink(self.recipe.split.rows.marked_share)
        models = tuple(replace(model, link=link) for model in held_out.models)
        held_out = replace(held_out, rows=self.recipe.split.validation, models=models)
        return read_as(solution, link, self.recipe.scenario), held_out


def without_prior(model: Model, held_out: HeldOut) -> tuple[Model, HeldOut]:
    """Return a model that flags where its ratio exceeds one, and whose prior is unknown.

    A model with no ratio of its own gets one by logistic regression on its held-out outputs.
    """
    link = _calibrated(held_out) if isinstance(model.link, NoLink) else model.link
    prior = unknown_prior(held_out.rows.marked_share)
    cut = link.cut(Scenario(prior, 0.5))
    models = (replace(m, link=link, scenario=Scenario(_GAUGE_PRIOR)) for m in held_out.models)
    model = replace(model, link=link, scenario=Scenario(prior), threshold=cut)
    return model, replace(held_out, models=tuple(models))


def _calibrated(held_out: HeldOut) -> OddsLink:
    rows = balanced(held_out.rows)
    design = np.column_stack([np.ones(len(rows)), held_out.outputs])
    weight = 2 * min(rows.marked.sum(), (~rows.marked).sum()) * rows.on("U")
    offset, slope = Logistic.of(design, rows.marked, np.full(2, _SPREAD), weight=weight).coef
    return OddsLink(held_out.rows.marked_share, max(float(slope), _LEAST_SLOPE), float(offset))
