"""The two builders, which write the mathematics of a scenario as a program.

Each checks its arguments, fits the basis, and writes its objective as blocks of weighted rows. The
`Problem` also gets the function that wrote it, so that it can be differentiated in the scenario.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.samples import PUData, check_prior, refuse_dask
from ..data.scenario import RiskWeights, Scenario, risk_weights, scenarios_in
from ..data.validation import check_choice, check_flag, check_positive, check_type
from ..features.bases import Applied, Basis, encoded_columns, fit_basis
from ..features.maps import FeatureMap, GaussianMap, LinearMap
from ..program.design import Design
from ..program.losses import LOSSES, Exponential
from ..program.own_loss import Loss, resolve_loss
from ..program.program import Program
from ..program.pu_risks import EmpiricalRisks, Samples, check_pn_weight, form_of
from ..program.risks import Block, Risk, SumOfMaxima
from ..program.sample import Sample, far_origin
from ..program.sets import Balls, Inequality
from ..program.terms import Entries, Scores, Term
from .links import Link, NoLink, RatioLink, RiskLink
from .predictor import Predictor
from .problem import Problem, Written, l1_terms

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
    scenarios = _checked(data, scenario)
    is_minimax = not isinstance(scenario, Scenario)
    surrogate = resolve_loss(loss)
    lam = check_positive("lam", lam, or_zero=True)
    pn_weight = check_pn_weight(pn_weight, data)
    clamped = check_flag("clamp_risk", clamp_risk)
    is_literal = check_choice("formulation", formulation, ("convex", "literal")) == "literal"
    features, samples, design = _featurize(data, basis, fit_intercept)
    terms = penalties(features, l1, group_l1, feature_groups)
    gamma = samples.pn_weight(scenarios, pn_weight)
    risks = EmpiricalRisks(samples, surrogate, scenarios, gamma, clamped)
    each = [risk_weights(scenario) for scenario in scenarios]
    is_concave = is_literal and not all(map(risks.is_literal_convex, each))
    if is_concave and (clamped or is_minimax):
        raise InputError(
            f"{'clamp_risk' if clamped else 'A minimax'} needs a convex risk, and the literal "
            "one is not convex when the scenario's threshold is above 1/2. Use "
            "formulation='convex'."
        )
    objective = risks.worst(scenarios, is_literal=is_literal)
    program = Program(design, surrogate, objective, max(map(_unit, each)), lam, terms)
    warm_up = None
    if is_concave:
        refuse_dask("The literal risk, where it is not convex,", data.kind)
        warm_up = replace(program, objective=risks.worst(scenarios))
    program.table  # noqa: B018 - it reads the rows, so that a bad one is an error now
    blank = _blank(features, _link(risks, scenarios[0], is_literal), scenarios[0])
    write = partial(_write_risk, risks, pn_weight, terms, is_literal)
    return Problem(program, blank, scenarios, samples, write, risks, pn_weight, warm_up)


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
    scenarios = _checked(data, scenario)
    pn_weight = check_pn_weight(pn_weight, data)
    check_choice("direction", direction, ("p/u", "u/p"))
    if (beta := check_positive("relative", relative, or_zero=True)) >= 1:
        raise InputError(f"relative must be below 1, where nothing is left to fit; got {beta:g}.")
    check_choice("constraint", constraint, ("nonnegative", "bounded", "unconstrained"))
    lam = check_positive("lam", lam, or_zero=True)
    is_log = check_choice("loss", loss, ("squared", "kl")) == "kl"
    constraint = "unconstrained" if is_log and constraint == "nonnegative" else constraint
    if constraint == "bounded":
        refuse_dask("constraint='bounded'", data.kind)
        if not fit_intercept:
            raise InputError("constraint='bounded' can be infeasible without fit_intercept=True.")
    is_nonnegative = constraint == "nonnegative"
    features, samples, design = _featurize(data, basis, fit_intercept, centre=not is_nonnegative)
    if is_nonnegative:
        _check_nonnegative(features.basis, design)
    link = RatioLink(direction, scenario.train_prior, beta, is_log)
    write = partial(_write_ratio, samples, design, link, constraint, pn_weight)
    objective, terms = write(scenarios)
    surrogate = Exponential() if is_log else LOSSES["squared"]
    program = Program(design, surrogate, objective, unit=0.5, lam=lam, terms=terms)
    program.table  # noqa: B018 - it reads the rows, so that a bad one is an error now
    return Problem(program, _blank(features, link, scenario), scenarios, samples, write)


def _checked(data: PUData, scenario: Scenario | Sequence[Scenario]) -> tuple[Scenario, ...]:
    """Return the scenarios, whose priors the data must allow."""
    check_type("data", data, PUData)
    scenarios = scenarios_in(scenario)
    if data.is_as_given:  # a fold may hold more than its share of the marks by chance
        for each in scenarios:
            check_prior(each.train_prior, data.marked_share)
    return scenarios


def _featurize(
    rows: PUData, basis: Basis, fit_intercept: bool, *, centre: bool = True
) -> tuple[Applied, Samples, Design]:
    """Fit the basis, and return it with the samples of its features and their design."""
    has_intercept = check_flag("fit_intercept", fit_intercept)
    if isinstance(basis, Applied):
        fitted: FeatureMap = LinearMap(rows.schema.count)
    else:
        fitted = fit_basis(basis, rows)
        basis = Applied(fitted, rows.schema)
    origin = far_origin(rows.samples["U"].X, fitted) if has_intercept and centre else None
    samples = Samples.of(rows, fitted, origin)
    design = Design.of(samples.all, has_intercept, origin)
    if design.wide:
        refuse_dask("A basis with more features than rows", rows.kind)
    return basis, samples, design


def _blank(features: Applied, link: Link, scenario: Scenario) -> Predictor:
    """Return the model that is still without coefficients."""
    return Predictor(np.empty(0), 0.0, scenario, features.basis, features.inputs, link)


# --------------------------------------------------------------------------------------------------
# The parts of `risk_problem`.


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


def _unit(weights: RiskWeights) -> float:
    """Return the risk of the better constant classifier, unless rounding would drown it."""
    a, c, d = weights
    return max(min(a, d - c), _LEAST_UNIT * (c - a))


def _link(risks: EmpiricalRisks, scenario: Scenario, is_literal: bool) -> Link:
    """Return how the outputs at the optimum of a scenario's risk give the density ratio."""
    if is_literal and not risks.is_literal_convex(risk_weights(scenario)):
        reason = "the literal risk gives none when it is not convex."
        return NoLink(f"{reason} Use formulation='convex'.")
    if risks.loss.link is None:
        remedy = "Use loss='logistic' or 'squared', or ratio_problem."
        return NoLink(f"{risks.loss.title} gives none. {remedy}")
    return RiskLink.of(risks.loss.link, scenario, *form_of(scenario, is_literal))


def penalties(
    features: Applied, l1: float, group_l1: float, feature_groups: ArrayLike | None
) -> tuple[Term, ...]:
    """Return the terms that these arguments ask for.

    The finer sets come first: the certificate gives each in turn as much of the gradient as it
    can take, which is the best split for a box inside a ball.
    """
    l1 = check_positive("l1", l1, or_zero=True)
    group_l1 = check_positive("group_l1", group_l1, or_zero=True)
    terms = l1_terms(l1, features.basis.size)
    if group_l1 or feature_groups is not None:
        _check_order(feature_groups, features.inputs.names)
        group = _groups(feature_groups, features)
    if group_l1:
        balls = Balls(group, group_l1 * np.sqrt(np.bincount(group)))
        terms += (Term("group_l1", Entries(np.arange(len(group))), balls),)
    return terms


def _check_order(labels: object, columns: Sequence[str] | None) -> None:
    """Refuse a pandas Series whose index names the columns in another order."""
    index = getattr(labels, "index", [])
    index = list(index) if np.iterable(index) else []  # a list's is a method
    if columns and set(index) == set(columns) and index != list(columns):
        raise InputError(
            "feature_groups is read by position, but its index lists the columns in another order. "
            "Pass feature_groups.loc[X.columns]."
        )


def _groups(labels: ArrayLike | None, features: Applied) -> Array:
    """Return each feature's group. The features of an encoded column can share its label."""
    sources = encoded_columns(features.basis)
    count = features.inputs.count
    if sources is None or np.size(np.asarray(labels, dtype=object)) == len(sources) != count:
        return _group_numbers(labels, features.basis.size)
    of_columns = np.arange(count) if labels is None else _group_numbers(labels, count, "column")
    return np.unique(of_columns[sources], return_inverse=True)[1]


def _group_numbers(labels: ArrayLike | None, n_features: int, what: str = "feature") -> Array:
    wanted = f"one label for each of the basis's {n_features} {what}s, such as [0, 0, 1, ...]"
    if labels is None:
        raise InputError(f"group_l1 needs feature_groups: {wanted}.")
    values = np.asarray(labels, dtype=object)
    if values.ndim != 1 or any(np.ndim(value) for value in values):
        raise InputError(f"feature_groups must be {wanted}; got {labels!r:.60}.")
    if len(values) != n_features:
        raise InputError(f"feature_groups must be {wanted}; got {len(values)} labels.")
    if any(value is None or str(value) in ("<NA>", "NaT") or value != value for value in values):
        raise InputError(
            "feature_groups has a missing label. Give that feature a group of its own."
        )
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


# --------------------------------------------------------------------------------------------------
# The parts of `ratio_problem`.


def _write_ratio(
    samples: Samples,
    design: Design,
    link: RatioLink,
    constraint: str,
    pn_weight: float | None,
    scenarios: tuple[Scenario, ...],
) -> Written:
    """Return the objective of `ratio_problem` for one scenario, and its constraint."""
    prior = scenarios[0].train_prior
    gamma = samples.pn_weight(scenarios, pn_weight)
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


def _range_terms(link: RatioLink, n_rows: int) -> tuple[Term, ...]:
    """Return the bounds that hold each row's output to what a true ratio could give."""
    at_zero = link.output_for(0.0) if link.direction == "p/u" or link.relative else np.inf
    low, high = sorted([at_zero, link.output_for(1 / link.train_prior)])
    lower = Term("lower", Scores(-1.0, n_rows), Inequality(), -low)
    upper = Term("upper", Scores(1.0, n_rows), Inequality(), high)
    return tuple(term for term in (lower, upper) if np.isfinite(term.offset))


def _check_nonnegative(basis: FeatureMap, design: Design) -> None:
    if isinstance(basis, GaussianMap) and basis.whitener is None:
        return
    if (least := min(sample.minimum() for sample in design.samples)) < 0:
        raise InputError(
            f"constraint='nonnegative' needs a basis without negative values, but this one "
            f"reaches {least:.3g}. Use an unwhitened Gaussian basis, or another constraint."
        )
