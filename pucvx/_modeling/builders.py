"""The two builders, which write the mathematics of a scenario as a program."""

from typing import Any

import numpy as np

from .._features.bases import Applied, data_for, fit_basis
from .._features.maps import ChainMap, FeatureMap, GaussianMap, ScaleMap
from .._program.design import Design
from .._program.operators import Entries, Scores
from .._program.program import Program
from .._program.risk import Risk
from .._program.sample import far_origin, make_sample
from .._program.sets.box import Inequality
from .._program.term import Term
from .._task.arrays import Array
from .._task.checks import check_choice, check_flag, check_positive, check_type
from .._task.data import PUData, check_prior, marked_share, refuse_dask, schema_of
from .._task.errors import InputError
from .._task.losses import LOSSES, resolve_loss
from .._task.losses.own import Loss
from .._task.losses.surrogate import Surrogate
from .._task.scenario import Scenario, risk_weights
from .links import Link, NoLink, RatioLink, RiskLink
from .model import Model
from .penalties import penalties
from .problem import Problem
from .statement import Statement


def risk_problem(
    data: PUData,
    scenario: Scenario,
    *,
    loss: str | Loss = "double_hinge",
    basis: Any = "linear",
    lam: float = 1e-3,
    l1: float = 0.0,
    fit_intercept: bool = True,
    formulation: str = "convex",
    clamp_risk: bool = False,
    group_l1: float = 0.0,
    feature_groups: Any = None,
) -> Problem:
    r"""Build the problem of minimising a PU estimate of the scenario's risk.

    For $g(x) = w \cdot \phi(x) + b$, the objective is
    $R(g) + \tfrac{\text{lam}}{2}\|w\|^2 + \text{l1}\,\|w\|_1$, with

    $$R(g) = E_P[(a+k)\,\ell(g) - (c-k)\,\ell(-g)] + d\,E_U[\ell(-g)],$$

    where $a = c_{fn}\pi'$, $d = c_{fp}(1-\pi')/(1-\pi)$ and $c = \pi d$.

    Parameters
    ----------
    data : PUData
        The two samples.
    scenario : Scenario
        The priors and costs.
    loss : {"double_hinge", "squared", "logistic"} or Loss
        The surrogate $\ell$. The squared and logistic losses also give probabilities.
    basis : {"linear", "additive", "gaussian"}, GaussianBasis or scikit-learn transformer
        The features $\phi$. "additive" has a curve for each column, or a step for each level. The
        linear and Gaussian bases see levels and gaps as indicators, and scale nothing. A
        transformer is cloned, and fitted to the rows of both samples as they were given.
    lam, l1 : float
        The weights of the penalties. The intercept is not penalised.
    fit_intercept : bool
        If False, $b = 0$.
    formulation : {"convex", "literal"}
        "convex" takes $k = \max(0, (c-a)/2)$, and is convex in every scenario. "literal" is the
        paper's risk, $k = 0$, which is not convex when $a < c$.
    clamp_risk : bool
        Clamp the estimated risk on negatives at zero, which curbs overfitting.
    group_l1 : float
        The weight of the group lasso, $\sum_G \sqrt{|G|}\,\|w_G\|_2$, which sets whole groups of
        coefficients to exactly zero.
    feature_groups : array-like, optional
        One label for each feature of the basis; features with equal labels form a group. If
        the basis is additive, or linear in an encoded table, give one for each column, or none to
        make each column a group.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
    >>> solution = pucvx.risk_problem(data, pucvx.Scenario(0.4, 0.3), lam=0.1).solve()
    >>> solution.status, solution.predict([[3.0], [-3.0]])
    ('optimal', array([ 1, -1]))
    """
    _check_task(data, scenario)
    surrogate, lam = resolve_loss(loss), check_positive("lam", lam, or_zero=True)
    a, c, d = weights = risk_weights(scenario)
    k = weights.k
    concave = check_choice("formulation", formulation, ("convex", "literal")) == "literal" and k > 0
    if check_flag("clamp_risk", clamp_risk) and concave:
        raise InputError(
            "clamp_risk needs a convex risk, and the literal one is not convex when the "
            "scenario's threshold is above 1/2. Use formulation='convex'."
        )
    if concave or clamp_risk or not (surrogate.is_smooth and isinstance(loss, str)):
        refuse_dask("This loss, formulation or clamp_risk", data.positive)
    features, design = _featurize(data, basis, fit_intercept)
    terms = penalties(features, l1, group_l1, feature_groups)

    def risk(on_positives: float, against_positives: float, on_unlabeled: float) -> Risk:
        """Write E_P[p·ℓ(g) + q·ℓ(−g)] + u·E_U[ℓ(−g)] with ℓ(−g) = ℓ(g) + g."""
        share = on_positives + against_positives
        shares = np.array([share if abs(share) > 1e-13 * a + 1e-15 * c else 0.0, on_unlabeled])
        return _risk(design, surrogate, shares, np.array([against_positives, on_unlabeled]))

    def program(*risks: Risk, unit: float) -> Program:
        return Program(design, surrogate, risks, unit, lam, terms).without_idle_samples()

    # The unit is the risk of the better constant classifier.
    clamp = [risk(a + k, k, 0.0)] if clamp_risk else []
    convex = program(risk(a + k, k - c, d), *clamp, unit=min(a, d - c) + k)
    if concave:
        literal = program(risk(a, -c, d), unit=min(a, d - c) + k)
        reason = "the literal risk gives none when it is not convex. Use formulation='convex'."
        return Problem(Statement(literal, _blank(features, NoLink(reason), scenario), convex))
    return Problem(Statement(convex, _blank(features, _risk_link(surrogate, scenario), scenario)))


def ratio_problem(
    data: PUData,
    scenario: Scenario,
    *,
    direction: str = "p/u",
    basis: Any = "gaussian",
    lam: float = 1e-3,
    fit_intercept: bool = True,
    constraint: str = "nonnegative",
) -> Problem:
    r"""Build the problem of fitting the density ratio by least squares (uLSIF).

    For $r(x) = w \cdot \phi(x) + b$ and the direction p/u, the objective is

    $$\tfrac12 E_U[r^2] - E_P[r] + \tfrac{\text{lam}}{2}\|w\|^2,$$

    and the classifier flags where $\pi r > t$. For u/p, the two samples change places, and it
    flags where $r < \pi / t$.

    Parameters
    ----------
    data, scenario, basis, lam, fit_intercept
        As for `risk_problem`.
    direction : {"p/u", "u/p"}
        The ratio to fit. p/u is bounded by $1/\pi$, and so the easier one.
    constraint : {"nonnegative", "bounded", "unconstrained"}
        "nonnegative" requires $w \ge 0$ and $b \ge 0$, and a basis without negative values.
        "bounded" holds $r$ to its true range at every training row, and needs the intercept.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
    >>> solution = pucvx.ratio_problem(data, pucvx.Scenario(0.4), lam=0.1).solve()
    >>> solution.status, bool(solution.coef.min() >= 0)
    ('optimal', True)
    """
    _check_task(data, scenario)
    forward = check_choice("direction", direction, ("p/u", "u/p")) == "p/u"
    check_choice("constraint", constraint, ("nonnegative", "bounded", "unconstrained"))
    lam, prior = check_positive("lam", lam, or_zero=True), scenario.train_prior
    if constraint == "bounded":
        refuse_dask("constraint='bounded'", data.positive)
        if not fit_intercept:
            raise InputError("constraint='bounded' can be infeasible without fit_intercept=True.")
    features, design = _featurize(
        data, basis, fit_intercept, may_centre=constraint != "nonnegative"
    )
    terms: tuple[Term, ...] = ()
    if constraint == "nonnegative":
        _check_nonnegative(features.basis, design)
        terms = (Term("nonnegative", Entries(np.arange(design.size), -1.0), Inequality()),)
    elif constraint == "bounded":
        lower = Term("lower", Scores(-1.0, design.n_rows), Inequality(), 0.0 if forward else -prior)
        upper = Term("upper", Scores(1.0, design.n_rows), Inequality(), 1 / prior)
        terms = (lower, upper) if forward else (lower,)
    # With the squared loss, r²/2 = 2·ℓ(r) + r − 1/2.
    denominator = np.array([0.0, 1.0] if forward else [1.0, 0.0])
    loss = LOSSES["squared"]
    risk = _risk(design, loss, 2 * denominator, 2 * denominator - 1, -0.5)
    program = Program(design, loss, (risk,), 0.5, lam, terms).without_idle_samples()
    return Problem(Statement(program, _blank(features, RatioLink(direction, prior), scenario)))


def _check_task(data: PUData, scenario: Scenario) -> None:
    check_type("data", data, PUData)
    check_type("scenario", scenario, Scenario)
    check_prior(scenario.train_prior, marked_share(data))


def _featurize(
    data: PUData, basis: Any, fit_intercept: bool, *, may_centre: bool = True
) -> tuple[Applied, Design]:
    has_intercept = check_flag("fit_intercept", fit_intercept)
    data = data_for(basis, data)
    features = fitted = fit_basis("linear" if isinstance(basis, Applied) else basis, data)
    if not isinstance(basis, Applied):
        basis = Applied(fitted, schema_of(data))
    origin = far_origin(data.unlabeled, fitted) if has_intercept and may_centre else None
    if origin is not None:
        features = ChainMap(fitted, ScaleMap(origin, np.ones_like(origin)))
    positive = make_sample(data.positive, data.positive_weight, features)
    unlabeled = make_sample(data.unlabeled, data.unlabeled_weight, features)
    design = Design.of([positive, unlabeled], has_intercept, origin)
    if design.wide:
        refuse_dask("A basis with more features than rows", data.positive)
    return basis, design


def _blank(features: Applied, link: Link, scenario: Scenario) -> Model:
    """Return the model that is still without coefficients."""
    return Model(features.inputs, features.basis, link, scenario, np.empty(0))


def _risk(
    design: Design, loss: Surrogate, shares: Array, slopes: Array, constant: float = 0.0
) -> Risk:
    """Return the risk with these weights on each sample's mean loss and mean score."""
    if loss.is_quadratic and not design.wide:
        design.second_moments(shares)  # needed anyway, and then the mean costs no further pass
    return Risk(shares, design.mean(slopes), constant)


def _risk_link(loss: Surrogate, scenario: Scenario) -> Link:
    if loss.has_link:
        return RiskLink(loss.name, scenario)
    return NoLink(f"{loss.title} gives none. Use loss='logistic' or 'squared', or ratio_problem.")


def _check_nonnegative(basis: FeatureMap, design: Design) -> None:
    if isinstance(basis, GaussianMap) and basis.whitener is None:
        return
    if (least := min(sample.minimum() for sample in design.samples)) < 0:
        raise InputError(
            f"constraint='nonnegative' needs a basis without negative values, but this one "
            f"reaches {least:.3g}. Use an unwhitened Gaussian basis, or another constraint."
        )
