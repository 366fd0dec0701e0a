"""Random, often nasty problems, each held against a model written separately.

A solve must be certified and no worse than the reference, or raise one of our errors.
The suite runs a few seeds; `python -m tests.campaign FIRST LAST` runs as many as wanted.
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.linalg import null_space

import pucvx

from .reference import LOSSES, abcdk, gaussian_features, risk_expression, risk_value

DISTORTIONS = {
    "none": lambda X, rng: X,
    "duplicated rows": lambda X, rng: X[rng.integers(0, max(len(X) // 4, 2), len(X))],
    "constant column": lambda X, rng: np.c_[X, np.full(len(X), 3.0), np.zeros(len(X))],
    "collinear columns": lambda X, rng: np.c_[X, X[:, 0], X.sum(axis=1)],
    "huge column": lambda X, rng: X * np.r_[1e6, np.ones(X.shape[1] - 1)],
    "more features than rows": lambda X, rng: np.c_[X, rng.normal(size=(len(X), len(X) + 5))],
    "wide": lambda X, rng: np.c_[X, rng.normal(size=(len(X), 300))],
    "integers": lambda X, rng: X.round(),
    "float32": lambda X, rng: X.astype(np.float32),
    "non-contiguous": lambda X, rng: np.repeat(X, 2, axis=1)[:, ::2],
}
USER_CONSTRAINTS = {
    "none": lambda w: [],
    "sign": lambda w: [w >= 0],
    "norm1": lambda w: [cp.norm1(w) <= 1],
    "norm2": lambda w: [cp.norm2(w) <= 0.5],
}


@dataclass
class Case:
    data: pucvx.PUData
    scenario: pucvx.Scenario
    settings: dict
    features: list
    distortion: str = "none"
    user: str = "none"
    solver: str = "auto"

    def problem(self):
        build = pucvx.risk_problem if "loss" in self.settings else pucvx.ratio_problem
        problem = build(self.data, self.scenario, **self.settings)
        if self.user == "none":
            return problem
        return problem.subject_to(*USER_CONSTRAINTS[self.user](problem.coef))

    def objective(self, w, b, symbolic=False):
        s, data = self.settings, self.data
        g_p, g_u = (F @ w + b for F in self.features)
        squares, norm1 = (cp.sum_squares(w), cp.norm1(w)) if symbolic else (w @ w, abs(w).sum())
        penalty = s["lam"] / 2 * squares + s.get("l1", 0) * norm1
        if "loss" in s:
            risk = risk_expression if symbolic else risk_value
            clamp = s.get("clamp_risk", False)
            return risk(data, self.scenario, s["loss"], g_p, g_u, clamp=clamp) + penalty
        if s["direction"] == "p/u":
            return data.unlabeled_weight @ g_u**2 / 2 - data.positive_weight @ g_p + penalty
        return data.positive_weight @ g_p**2 / 2 - data.unlabeled_weight @ g_u + penalty

    def constraints(self, w, b):
        s, prior = self.settings, self.scenario.train_prior
        r, constraints = np.vstack(self.features) @ w + b, USER_CONSTRAINTS[self.user](w)
        if s.get("constraint") == "nonnegative":
            constraints += [w >= 0, b >= 0]
        elif s.get("constraint") == "bounded":
            constraints += [r >= 0, r * prior <= 1] if s["direction"] == "p/u" else [r >= prior]
        return constraints

    def violation(self, w, b):
        constraints = self.constraints(cp.Constant(w), cp.Constant(b))
        return max((np.max(c.violation()) for c in constraints), default=0)

    def reference(self):
        """Return Clarabel's status, and the objective at its point if that is feasible."""
        w = cp.Variable(self.features[0].shape[1])
        b = cp.Variable() if self.settings.get("fit_intercept", True) else cp.Constant(0.0)
        problem = cp.Problem(cp.Minimize(self.objective(w, b, True)), self.constraints(w, b))
        with warnings.catch_warnings(action="ignore"):
            try:
                problem.solve(cp.CLARABEL)
            except cp.SolverError:
                return "failed", np.inf
        if w.value is None or self.violation(w.value, b.value) > 1e-9:
            return problem.status, np.inf
        return problem.status, self.objective(w.value, b.value)

    def has_a_free_fall(self):
        """Tell whether some model is zero on one sample and has a mean on the other.

        A quadratic then falls without end, though Clarabel may miss so shallow a ray.
        """
        quadratic = self.settings.get("loss", "squared") == "squared"
        other, squared = (np.c_[F, np.ones(len(F))] for F in self.features)
        if self.settings.get("direction") == "u/p":
            other, squared = squared, other
        else:
            squared = squared[self.data.unlabeled_weight > 0]
        return quadratic and np.abs(other.mean(axis=0) @ null_space(squared, 1e-7)).sum() > 1e-10

    def check(self, solution):
        """Assert that a certified solution is feasible, and as good as the reference."""
        a, c, d, k = abcdk(self.scenario)
        w, b = solution.coef, solution.intercept
        value, unit = self.objective(w, b), min(a, d - c) + k if "loss" in self.settings else 0.5
        slack = 3e-6 * max(abs(value), unit)
        if self.settings.get("loss") == "squared":  # the two-sided formula cancels huge squares
            slack += 1e-15 * (a + c) * np.max((self.features[0] @ w + b) ** 2)
        assert solution.status == "optimal"
        assert abs(solution.objective - value) <= slack
        assert self.violation(w, b) <= 1e-5 * (1 + np.abs(w).max())
        status, best = self.reference()
        assert value <= best + slack, (value, best)
        assert status != "unbounded" or self.settings["lam"] > 0


def draw_rows(rng, distortion, n_positive=None):
    n_positive = n_positive or rng.choice([1, 5, 20, 40])
    n_unlabeled, n_features = rng.choice([10, 40, 100]), rng.integers(1, 6)
    X = rng.normal(size=(n_positive + n_unlabeled, n_features))
    X[: n_positive + n_unlabeled // 2] += rng.uniform(0, 2)
    return np.split(DISTORTIONS[distortion](X, rng), [n_positive])


def draw_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    distortion = pick("none", *DISTORTIONS)
    P, U = draw_rows(rng, distortion)
    prior, test_prior = (pick(0.001, 0.999, *rng.uniform(0.05, 0.95, 6)) for _ in range(2))
    scenario = pucvx.Scenario(prior, test_prior, cost_fn=pick(1, 1, 1, 3, 1e4, 1e-4))
    settings = {"lam": pick(0, 1e-10, 1e-5, 1e-3, 1e-3, 1e-2, 1), "basis": "linear"}
    if rng.random() < 0.75:
        settings |= {"loss": pick(*LOSSES), "l1": pick(0, 0, 0, 1e-2)}
        settings |= {"clamp_risk": rng.random() < 0.2, "fit_intercept": rng.random() < 0.85}
    else:
        constraint = pick("nonnegative", "bounded", "unconstrained")
        settings |= {"direction": pick("p/u", "u/p"), "constraint": constraint}
    features = [P.astype(float), U.astype(float)]
    if settings.get("constraint") == "nonnegative" or rng.random() < 0.3:
        centers, width = features[1][:10], np.sqrt(features[1].var(axis=0).sum() + 1) * pick(0.5, 2)
        settings["basis"] = pucvx.GaussianBasis(width, centers=centers)
        features = [gaussian_features(F, centers, width) for F in features]
    if rng.random() < 0.15:
        P, U = sparse.csr_array(P), sparse.csc_matrix(U)
    weight = pick(None, None, np.append(1, rng.integers(0, 4, U.shape[0] - 1)))
    data = pucvx.PUData(P, U, unlabeled_weight=weight)
    solver = pick(*["auto"] * 8, "clarabel", "clarabel", "ecos", "osqp", "scs")
    user = pick(*["none"] * 14, *USER_CONSTRAINTS)
    return Case(data, scenario, settings, features, distortion, user, solver)


def outcome(case):
    """Return how a case ended, having asserted that this was a truthful way to end."""
    options = {"max_iter": 10_000} if case.solver in ("osqp", "scs") else None
    try:
        solution = case.problem().solve(case.solver, options=options)
    except pucvx.UnboundedError:
        status, best = case.reference()
        assert case.settings["lam"] == 0
        assert status != "optimal" or best < -1e3 or case.has_a_free_fall(), (status, best)
        return "unbounded"
    except pucvx.InfeasibleError:
        raise AssertionError("every case here is feasible") from None
    except pucvx.SolveError:
        return "inaccurate"
    except pucvx.InputError:
        assert case.solver in ("osqp", "ecos")
        return "not taken"
    case.check(solution)
    return "certified"


def main(first, last):
    counts = Counter()
    for seed in range(first, last):
        case = draw_case(seed)
        try:
            result = outcome(case)
        except Exception as error:
            result = f"FAULT {type(error).__name__}"
            print(seed, case.solver, "FAULT", repr(error)[:150], flush=True)
        solver = "native" if (case.solver, case.user) == ("auto", "none") else case.solver
        counts[
            solver, "lam >= 1e-5" if case.settings["lam"] > 1e-9 else "lam <= 1e-10", result
        ] += 1
    for key, count in sorted(counts.items()):
        print(*key, count, sep="\t")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
