"""The two builders, which write the mathematics of a scenario as a program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..data.errors import InputError
from ..data.samples import Rows
from ..data.samples_data import PUData, check_prior, refuse_dask, rows_in
from ..data.scenario import RiskWeights, Scenario, risk_weights, scenarios_in
from ..data.validation_checks import check_choice, check_flag, check_positive, check_type
from ..features.bases import Applied, Basis, fit_basis
from ..features.maps import FeatureMap, GaussianMap, LinearMap
from ..program.design import Design
from ..program.losses_exponential import Exponential
from ..program.own_loss import Loss
from ..program.own_loss_init import LOSSES, resolve_loss
from ..program.program import Program
from ..program.pu_risks import EmpiricalRisks
from ..program.pu_risks_samples import Samples, check_pn_weight
from ..program.risks_risk import Block, Risk, SumOfMaxima
from ..program.sample import Sample, far_origin
from ..program.sets_box import Inequality
from ..program.terms import Entries, Scores
from ..program.terms_term import Term
from .builders_penalties import penalties
from .duals import Origins, Statement, Written
from .links import Link, RatioLink
from .predictor_model import Model
from .problem import Problem

#: A tilted risk is a difference of sums of the size of c, so its unit is at least this share of it.
_LEAST_UNIT = 0.01


def risk_problem(
    data: PUData,
    scenario: Scenario | Sequence[Scenario],
    *,
    loss: str | Loss = "double_hinge",
    basis: Basis = "linear",
    lam: float = 1e-3,
    l1: float = 0.0,
    fit_intercept: bool = True,
    formulation: str = "convex",
    clamp_risk: bool = False,
    group_l1: float = 0.0,
    feature_groups: ArrayLike | None = None,
    pn_weight: float | None = None,
) -> Problem:
    r"""Build the problem of minimising a PU estimate of the scenario's risk.

    For $g(x) = w \cdot \phi(x) + b$, the objective is
    $R(g) + \tfrac{\text{lam}}{2}\|w\|^2 + \text{l1}\,\|w\|_1$. With $a = c_{fn}\pi'$,
    $d = c_{fp}(1-\pi')/(1-\pi)$ and $c = \pi d$, the paper's risk is

    $$R(g) = E_P[a\,\ell(g) - c\,\ell(-g)] + d\,E_U[\ell(-g)].$$

    That is not convex if $a < c$, as when the prior falls. The default is then

    $$R(g) = \tfrac{a+c}{2}\,(E_U[\varphi(g)]/\pi - E_P[g]) + \text{constant},$$

    where $\varphi$ is $\ell(-g)$, tilted to have the slope $c/(a+c)$ at zero.

    Parameters
    ----------
    data : PUData
        The two samples.
    scenario : Scenario or sequence of them
        The priors and costs. Given several, the problem is to minimise the largest risk, which
        needs the double hinge; `Solution.scenario_weights` says which are the worst.
    loss : {"double_hinge", "squared", "logistic"} or Loss
        The surrogate $\ell$. The squared and logistic losses also give probabilities.
    basis : {"linear", "additive", "gaussian"}, GaussianBasis, KernelBasis or transformer
        The features $\phi$. "additive" has a curve for each column, or a step for each level. The
        linear and Gaussian bases see levels and gaps as indicators, and scale nothing. A
        scikit-learn transformer is cloned, and fitted to all rows as they were given.
    lam, l1 : float
        The weights of the penalties. The intercept is not penalised.
    fit_intercept : bool
        If False, $b = 0$.
    formulation : {"convex", "literal"}
        "convex" tilts the loss when $a < c$, and is convex in every scenario. "literal" is the
        paper's risk on both sides.
    clamp_risk : bool
        Clamp the estimated risk on negatives at zero, which curbs overfitting.
    group_l1 : float
        The weight of the group lasso, $\sum_G \sqrt{|G|}\,\|w_G\|_2$, which sets whole groups of
        coefficients to exactly zero.
    feature_groups : array-like, optional
        One label for each feature of the basis; features with equal labels form a group. If
        the basis is additive, or linear in an encoded table, give one for each column, or none to
        make each column a group.
    pn_weight : float, optional
        The share $\gamma$ of the risk on negatives that is measured on the data's known negatives,
        from 0 to 1. By default each estimate counts by its precision, as the sample sizes give it.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
    >>> solution = pucvx.risk_problem(data, pucvx.Scenario(0.4, 0.3), lam=0.1).solve()
    >>> solution.status, solution.predict([[3.0], [-3.0]])
    ('optimal', array([ 1, -1]))
    """
    (rows, scenarios), is_minimax = _checked(data, scenario), not isinstance(scenario, Scenario)
    surrogate, lam = resolve_loss(loss), check_positive("lam", lam, or_zero=True)
    pn_weight, clamped = check_pn_weight(pn_weight, rows), check_flag("clamp_risk", clamp_risk)
    is_literal = check_choice("formulation", formulation, ("convex", "literal")) == "literal"
    features, samples, design = _featurize(rows, basis, fit_intercept)
    terms = penalties(features, l1, group_l1, feature_groups)
    risks = EmpiricalRisks(
        samples, surrogate, scenarios, samples.pn_weight(scenarios, pn_weight), clamped
    )
    each = [risk_weights(scenario) for scenario in scenarios]
    is_concave = is_literal and not all(map(risks.is_literal_convex, each))
    if is_concave and (clamped or is_minimax):
        raise InputError(
            f"{'clamp_risk' if clamped else 'A minimax'} needs a convex risk, and the literal "
            "one is not convex when the scenario's threshold is above 1/2. Use "
            "formulation='convex'."
        )
    unit = max(map(_unit, each))
    write = partial(_write_risk, risks, pn_weight, terms)
    program = Program(design, surrogate, write(is_literal, scenarios)[0], unit, lam, terms)
    origins = Origins(scenarios, partial(write, is_literal), samples)
    blank = _blank(features, risks.link(scenarios[0], is_literal=is_literal), scenarios[0])
    if not is_concave:
        return _problem(Statement(program, blank, origins, risks, pn_weight))
    refuse_dask("The literal risk, where it is not convex,", rows.kind)
    convex = replace(program, objective=write(False, scenarios)[0])
    return _problem(Statement(program, blank, origins, risks, pn_weight, convex))


def _unit(weights: RiskWeights) -> float:
    """Return the risk of the better constant classifier, unless rounding would drown it."""
    a, c, d = weights
    return max(min(a, d - c), _LEAST_UNIT * (c - a))


def _write_risk(
    risks: EmpiricalRisks,
    pn_weight: float | None,
    terms: tuple[Term, ...],
    is_literal: bool,
    scenarios: tuple[Scenario, ...],
) -> Written:
    """Return the objective of `risk_problem` for some scenarios, and its `terms`."""
    risks = replace(risks, pn_weight=risks.samples.pn_weight(scenarios, pn_weight))
    return risks.worst(scenarios, is_literal=is_literal), terms


def ratio_problem(
    data: PUData,
    scenario: Scenario,
    *,
    direction: str = "p/u",
    basis: Basis = "gaussian",
    lam: float = 1e-3,
    fit_intercept: bool = True,
    constraint: str = "nonnegative",
    relative: float = 0.0,
    pn_weight: float | None = None,
    loss: str = "squared",
) -> Problem:
    r"""Build the problem of fitting the density ratio by least squares (uLSIF), or by likelihood.

    For $r(x) = w \cdot \phi(x) + b$ and the direction p/u, the objective is

    $$\tfrac12 E_U[r^2] - E_P[r] + \tfrac{\text{lam}}{2}\|w\|^2,$$

    and the classifier flags where $\pi r > t$. For u/p, the two samples change places, and it
    flags where $r < \pi / t$.

    Parameters
    ----------
    data, scenario, basis, lam, fit_intercept, pn_weight
        As for `risk_problem`.
    direction : {"p/u", "u/p"}
        The ratio to fit. p/u is bounded by $1/\pi$, and so the easier one.
    constraint : {"nonnegative", "bounded", "unconstrained"}
        "nonnegative" requires $w \ge 0$ and $b \ge 0$, and a basis without negative values.
        "bounded" holds $r$ to its true range at every training row, and needs the intercept.
    relative : float
        RuLSIF's $\beta$, in [0, 1): fit $p/(\beta p + (1-\beta)u)$, which stays below $1/\beta$,
        or likewise with p and u exchanged. `density_ratio` is still p/u.
    loss : {"squared", "kl"}
        With "kl" (Tsuboi et al., 2009), the ratio is $r = e^g$ for the linear model $g$,
        and the risk is $E_U[e^g] - E_P[g]$. It is positive anyway, so "nonnegative" constrains
        nothing. At `lam=0` it is unbounded if the mean features of P lie outside the hull of U's.

    Examples
    --------
    >>> import pucvx
    >>> data = pucvx.PUData([[1.0], [2.0]], [[0.0], [1.5], [-1.0], [-2.0]])
    >>> solution = pucvx.ratio_problem(data, pucvx.Scenario(0.4), lam=0.1).solve()
    >>> solution.status, bool(solution.coef.min() >= 0)
    ('optimal', True)
    """
    check_type("scenario", scenario, Scenario)
    rows, scenarios = _checked(data, scenario)
    pn_weight = check_pn_weight(pn_weight, rows)
    check_choice("direction", direction, ("p/u", "u/p"))
    if (beta := check_positive("relative", relative, or_zero=True)) >= 1:
        raise InputError(f"relative must be below 1, where nothing is left to fit; got {beta:g}.")
    check_choice("constraint", constraint, ("nonnegative", "bounded", "unconstrained"))
    lam, prior = check_positive("lam", lam, or_zero=True), scenario.train_prior
    is_log = check_choice("loss", loss, ("squared", "kl")) == "kl"
    constraint = "unconstrained" if is_log and constraint == "nonnegative" else constraint
    if constraint == "bounded":
        refuse_dask("constraint='bounded'", rows.kind)
        if not fit_intercept:
            raise InputError("constraint='bounded' can be infeasible without fit_intercept=True.")
    features, samples, design = _featurize(
        rows, basis, fit_intercept, may_centre=constraint != "nonnegative"
    )
    if constraint == "nonnegative":
        _check_nonnegative(features.basis, design)
    link = RatioLink(direction, prior, beta, is_log)
    write = partial(_write_ratio, samples, design, link, constraint, pn_weight)
    objective, terms = write(scenarios)
    program = Program(
        design, Exponential() if is_log else LOSSES["squared"], objective, 0.5, lam, terms
    )
    origins = Origins(scenarios, write, samples)
    return _problem(Statement(program, _blank(features, link, scenario), origins))


def _write_ratio(
    samples: Samples,
    design: Design,
    link: RatioLink,
    constraint: str,
    pn_weight: float | None,
    scenarios: tuple[Scenario, ...],
) -> Written:
    """Return the objective of `ratio_problem` for one scenario, and its constraint."""
    prior, gamma = scenarios[0].train_prior, samples.pn_weight(scenarios, pn_weight)
    terms: tuple[Term, ...] = ()
    if constraint == "nonnegative":
        terms = (Term("nonnegative", Entries(np.arange(design.size), -1.0), Inequality()),)
    elif constraint == "bounded":
        terms = _range_terms(replace(link, train_prior=prior), design.n_rows)
    # Each density is a mix of the samples, and known negatives stand in for a part of U.
    pos = {samples.positive: 1.0}
    unl = {samples.positive: gamma * prior, samples.unlabeled: 1 - gamma}
    unl |= {samples.negative: gamma * (1 - prior)} if samples.negative else {}
    pair = (pos, unl) if link.direction == "p/u" else (unl, pos)
    return SumOfMaxima(_ratio_risk(*pair, link)), terms


def _ratio_risk(
    numerator: dict[Sample, float], denominator: dict[Sample, float], link: RatioLink
) -> Risk:
    """Return the denominator's ``E[r²]/2`` less the numerator's ``E[r]``; or ``E[e^g] − E[g]``.

    The link's `relative` share of the numerator is mixed into the denominator. With the squared
    loss, ``r²/2 = 2·ℓ(r) + r − 1/2``.
    """
    blocks = []
    for sample in numerator | denominator:
        above = numerator.get(sample, 0.0)
        below = link.relative * above + (1 - link.relative) * denominator.get(sample, 0.0)
        weights = (below, -above) if link.is_log else (2 * below, below - above)
        blocks.append(Block(sample, *weights))
    return Risk(tuple(blocks), constant=0.0 if link.is_log else -0.5)


def _problem(statement: Statement) -> Problem:
    statement.built.table  # noqa: B018 - it reads the rows, so that a bad one is an error now
    return Problem(statement)


def _range_terms(link: RatioLink, n_rows: int) -> tuple[Term, ...]:
    """Return the bounds that hold each row's output to what a true ratio could give."""
    at_zero = link.output_for(0.0) if link.direction == "p/u" or link.relative else np.inf
    low, high = sorted([at_zero, link.output_for(1 / link.train_prior)])
    lower = Term("lower", Scores(-1.0, n_rows), Inequality(), -low)
    upper = Term("upper", Scores(1.0, n_rows), Inequality(), high)
    return tuple(term for term in (lower, upper) if np.isfinite(term.offset))


def _checked(
    data: PUData, scenario: Scenario | Sequence[Scenario]
) -> tuple[Rows, tuple[Scenario, ...]]:
    rows, scenarios = rows_in("data", data), scenarios_in(scenario)
    if isinstance(data, PUData):  # a fold may hold more than its share of the marks by chance
        for each in scenarios:
            check_prior(each.train_prior, rows.marked_share)
    return rows, scenarios


def _featurize(
    rows: Rows, basis: Basis, fit_intercept: bool, *, may_centre: bool = True
) -> tuple[Applied, Samples, Design]:
    has_intercept = check_flag("fit_intercept", fit_intercept)
    if isinstance(basis, Applied):
        fitted: FeatureMap = LinearMap(rows.schema.count)
    else:
        fitted = fit_basis(basis, rows)
        basis = Applied(fitted, rows.schema)
    origin = far_origin(rows.samples["U"].X, fitted) if has_intercept and may_centre else None
    samples = Samples.of(rows, fitted, origin)
    design = Design.of(samples.all, has_intercept, origin)
    if design.wide:
        refuse_dask("A basis with more features than rows", rows.kind)
    return basis, samples, design


def _blank(features: Applied, link: Link, scenario: Scenario) -> Model:
    """Return the model that is still without coefficients."""
    return Model(features.inputs, features.basis, link, scenario, np.empty(0))


def _check_nonnegative(basis: FeatureMap, design: Design) -> None:
    if isinstance(basis, GaussianMap) and basis.whitener is None:
        return
    if (least := min(sample.minimum() for sample in design.samples)) < 0:
        raise InputError(
            f"constraint='nonnegative' needs a basis without negative values, but this one "
            f"reaches {least:.3g}. Use an unwhitened Gaussian basis, or another constraint."
        )
