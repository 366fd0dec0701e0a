"""The estimator over `ratio_problem`."""

from dataclasses import dataclass
from functools import partial

from ..data.scenario import Scenario, least_prior, ratio_above_one
from ..evaluation.knowledge import knowledge_of
from ..features.bases import Basis
from ..features.kernels import GaussianBasis
from ..features.scaling import Scaling
from ..problem.builders import ratio_problem
from ..problem.solving import SolverChoice
from ..tuning.grid_search import (
    Bases,
    Choices,
    GridSearch,
    choices,
    combinations,
    is_auto,
    lam_grid,
    pn_weights,
)
from ..tuning.search import Procedure, Search, Setting, ratio_judge
from ..tuning.split import Split
from .base import PUEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class RatioClassifier(PUEstimator):
    """The paper's two uLSIF methods, tuned on the held-out uLSIF criterion.

    The attributes are those of `PUClassifier`.

    Parameters
    ----------
    train_prior, test_prior, cost_fn, cost_fp, sampling, assume_random, pos_label
        As for `PUClassifier`.
    direction : {"p/u", "u/p"} or sequence
        As for `ratio_problem`.
    constraint : "auto", str or sequence
        As for `ratio_problem`. "auto" tries all three, or the two that allow negative features
        if the basis has them. The paper ran "unconstrained".
    basis : {"gaussian", "linear", "additive"}, GaussianBasis, KernelBasis or transformer
        Applied to the encoded and standardised inputs. "gaussian" has 200 centres, and is whitened
        unless the constraint is "nonnegative".
    lam, width : "auto", float or sequence
        "auto" tries a grid scaled to the data. Widths are in standardised units.
    solver : str or Solver
        As for `Problem.solve`.
    relative : float or sequence
        RuLSIF's β, as for `ratio_problem`.
    loss : {"squared", "kl"}
        As for `ratio_problem`. "kl" is tuned on the held-out likelihood, and with the additive
        basis it is the Maxent model of ecology. Its `constraint="auto"` is "unconstrained".
    text_columns, check_batches, scale, cv, n_jobs, verbose, random_state
        As for `PUClassifier`, except that the final model is fitted on all the rows in memory.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(2, 1, (250, 2)), rng.normal(-2, 1, (150, 2))])
    >>> clf = RatioClassifier(0.5, constraint="unconstrained", sampling="two_sample")
    >>> clf.fit(X, np.arange(400) < 100).predict([[2, 2], [-2, -2]])
    array([ True, False])
    """

    direction: Choices[str] = "p/u"
    constraint: Choices[str] = "auto"
    basis: Basis = "gaussian"
    lam: str | Choices[float] = "auto"
    width: str | Choices[float] = "auto"
    solver: SolverChoice = "auto"
    relative: Choices[float] = 0.0
    loss: str = "squared"

    def _procedure(
        self, search: Search, split: Split, scaling: Scaling, scenario: Scenario | None
    ) -> Procedure:
        has_prior = scenario is not None
        scenario = scenario or ratio_above_one(least_prior(split.rows.marked_share))
        split = split.mapped(knowledge_of(split.rows).for_fitting(scaling.map.transform))
        build = partial(ratio_problem, scenario=scenario, loss=self.loss)
        bases = Bases(self.basis, self.width, split, scaling, search.rng)
        lams = lam_grid(self.lam)
        settings = [
            Setting(params | width, basis, partial(build, **params), lams, solver=self.solver)
            for params in combinations(
                **self._tuned(pn_weights(split.sample, scenario.train_prior))
            )
            for width, basis in bases.each(whiten=params["constraint"] != "nonnegative")
        ]
        judge = ratio_judge(scenario.train_prior, by_likelihood=self.loss == "kl" or not has_prior)
        return GridSearch(search, split, scenario, settings, judge)

    def _tuned(self, pn_weight: list[float]) -> dict[str, object]:
        """Return the settings of `ratio_problem` to try. Each is a column of `cv_results_`."""
        tuned: dict[str, object] = {"direction": self.direction, "constraint": self._constraints()}
        tuned |= {"relative": self.relative} if choices("relative", self.relative) != [0] else {}
        return tuned | ({"pn_weight": pn_weight} if pn_weight else {})

    def _constraints(self) -> Choices[str]:
        if not is_auto(self.constraint):
            return self.constraint
        if self.loss == "kl":
            return "unconstrained"
        basis = self.basis
        bumps = not basis.whiten if isinstance(basis, GaussianBasis) else basis == "gaussian"
        return ["unconstrained", "bounded", *["nonnegative"] * bumps]
