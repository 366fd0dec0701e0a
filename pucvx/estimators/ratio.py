"""The estimator over `ratio_problem`."""

from dataclasses import dataclass
from functools import partial

from ..data.scenario import Scenario
from ..features.bases import Basis
from ..features.kernels import GaussianBasis
from ..problem.builders import ratio_problem
from ..problem.solving import SolverChoice
from ..tuning.search import Builder, Judge, log_likelihood, ratio_fit
from .grid import Choices, GridEstimator, choices, is_auto


@dataclass(eq=False, repr=False, kw_only=True)
class RatioClassifier(GridEstimator):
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
    warm_start : bool
        When the same rows are fitted again with checks, keep the folds and `best_params_`.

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

    def _builder(self, scenario: Scenario) -> Builder:
        return partial(ratio_problem, scenario=scenario, loss=self.loss)

    def _tuned(self, of_negatives: dict[str, object]) -> dict[str, object]:
        tuned: dict[str, object] = {"direction": self.direction, "constraint": self._constraints()}
        if choices("relative", self.relative) != [0]:
            tuned["relative"] = self.relative
        return tuned | of_negatives

    def _whitens(self, params: dict[str, object]) -> bool:
        return params["constraint"] != "nonnegative"

    def _judge(self, scenario: Scenario, has_prior: bool) -> Judge:
        by_squares = has_prior and self.loss != "kl"
        return partial(ratio_fit if by_squares else log_likelihood, scenario.train_prior)

    def _constraints(self) -> Choices[str]:
        if not is_auto(self.constraint):
            return self.constraint
        if self.loss == "kl":
            return "unconstrained"
        basis = self.basis
        bumps = not basis.whiten if isinstance(basis, GaussianBasis) else basis == "gaussian"
        return (
            ["unconstrained", "bounded", "nonnegative"] if bumps else ["unconstrained", "bounded"]
        )
