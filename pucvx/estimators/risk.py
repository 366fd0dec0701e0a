"""The estimator over `risk_problem`."""

from dataclasses import dataclass, replace
from functools import partial

from numpy.typing import ArrayLike

from ..data.errors import InputError, PucvxError
from ..data.scenario import Scenario, risk_weights
from ..features.bases import Basis
from ..problem.builders import risk_problem
from ..problem.solving import SolverChoice
from ..program.losses import LEVEL
from ..program.own_loss import Loss, resolve_loss
from ..tuning.search import (
    Builder,
    Constraints,
    Judge,
    Setting,
    log_likelihood,
    negative_risk,
    ratio_fit,
)
from .grid import Choices, GridEstimator, choices


@dataclass(eq=False, repr=False, kw_only=True)
class RiskClassifier(GridEstimator):
    """The paper's risk minimisers (DH-Lin, DH-Ker, Sq-Lin, Sq-Ker), tuned by cross-validation.

    The risk is divided by $a + c$, so that the costs' unit changes nothing. Models that yield a
    ratio are compared by the held-out uLSIF criterion, the others by the held-out 0-1 risk.
    The attributes are those of `PUClassifier`.

    Parameters
    ----------
    train_prior, test_prior, cost_fn, cost_fp, sampling, assume_random, pos_label
        As for `PUClassifier`.
    loss, clamp_risk, l1, group_l1
        As for `risk_problem`, or a sequence to choose from. The loss is the logistic by default,
        because with rare positives the double hinge flags nothing.
    formulation : {"convex", "literal"}
        As for `risk_problem`. Settings at which the literal risk is unbounded are skipped.
    basis : {"linear", "additive", "gaussian"}, GaussianBasis, KernelBasis or transformer
        Applied to the encoded and standardised inputs. "additive" has one curve a column, and
        `group_l1` then drops whole columns. "gaussian" has 200 centres, and is whitened unless
        there are `constraints`.
    lam, width : "auto", float or sequence
        "auto" tries a grid scaled to the data. Widths are in standardised units.
    constraints : callable, optional
        Takes a `Problem` and returns CVXPY constraints. Its `output` takes input rows; its
        `coef` multiplies the standardised inputs, so set `scale=False` to bound `coef_` itself.
    solver : str or Solver
        As for `Problem.solve`.
    feature_groups : array-like, optional
        As for `risk_problem`. With the linear or additive basis, that is one label for each column.
    text_columns, check_batches, scale, cv, n_jobs, verbose, random_state
        As for `PUClassifier`, except that the final model is fitted on all the rows in memory.
    warm_start : bool
        When the same rows are fitted again with checks, keep the folds and `best_params_`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(2, 1, (250, 2)), rng.normal(-2, 1, (150, 2))])
    >>> clf = RiskClassifier(0.5, 0.3, sampling="two_sample").fit(X, np.arange(400) < 100)
    >>> clf.solution_.status, np.sign(clf.coef_)
    ('optimal', array([[1., 1.]]))
    """

    loss: Choices[str | Loss] = "logistic"
    basis: Basis = "linear"
    formulation: str = "convex"
    clamp_risk: Choices[bool] = False
    lam: str | Choices[float] = "auto"
    l1: Choices[float] = 0.0
    width: str | Choices[float] = "auto"
    constraints: Constraints | None = None
    solver: SolverChoice = "auto"
    group_l1: Choices[float] = 0.0
    feature_groups: ArrayLike | None = None

    def _builder(self, scenario: Scenario) -> Builder:
        if not (self.constraints is None or callable(self.constraints)):
            raise InputError("constraints must be a function, as in lambda p: [p.coef >= 0].")
        a, c, _ = risk_weights(scenario)
        unit = a + c
        scaled = replace(scenario, cost_fn=scenario.cost_fn / unit, cost_fp=scenario.cost_fp / unit)
        return partial(
            risk_problem,
            scenario=scaled,
            formulation=self.formulation,
            feature_groups=self.feature_groups,
        )

    def _tuned(self, of_negatives: dict[str, object]) -> dict[str, object]:
        tuned = {"loss": self.loss, "clamp_risk": self.clamp_risk, "l1": self.l1, **of_negatives}
        if self.feature_groups is not None or choices("group_l1", self.group_l1) != [0]:
            tuned["group_l1"] = self.group_l1
        return tuned

    def _whitens(self, params: dict[str, object]) -> bool:
        return self.constraints is None

    def _constrained(self, setting: Setting) -> Setting:
        names_features = self.constraints is not None or self.feature_groups is not None
        return replace(setting, constraints=self.constraints, names_features=names_features)

    def _judge(self, scenario: Scenario, has_prior: bool) -> Judge:
        if not self._yields_ratio(scenario):
            return negative_risk
        return partial(ratio_fit if has_prior else log_likelihood, scenario.train_prior)

    def _yields_ratio(self, scenario: Scenario) -> bool:
        convex = self.formulation != "literal" or risk_weights(scenario).tilt == LEVEL
        losses: list[str | Loss] = choices("loss", self.loss)
        return convex and all(resolve_loss(loss).link for loss in losses)

    def _will_have_ratio(self) -> bool:
        try:
            return self._yields_ratio(self._priors.stated())
        except PucvxError:  # bad settings are for `fit` to report
            return False
