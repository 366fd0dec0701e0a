"""Speed under users' terms on 2,500 × 100, against hand-written CVXPY and no such term."""

import cvxpy as cp
import numpy as np
from common import FASTER, TIME, split, timed

import pucvx

SHIFT, LAM, N_POSITIVE = pucvx.Scenario(0.7, 0.3), 1e-3, 500

#: Each takes the coefficients, a function from rows to outputs, and the rows.
CONSTRAINTS = {
    "signs": lambda w, output, X: [w >= 0],
    "bounds": lambda w, output, X: [w >= -0.05, w <= 0.05],
    "monotone": lambda w, output, X: [cp.diff(w) >= 0],
    "parity": lambda w, output, X: [
        cp.mean(output(X[X[:, 0] > 0])) == cp.mean(output(X[X[:, 0] <= 0]))
    ],
    "a floor on 500 outputs": lambda w, output, X: [output(X[:N_POSITIVE]) >= -1],
    "parity within a bound": lambda w, output, X: [
        cp.abs(cp.mean(output(X[X[:, 0] > 0])) - cp.mean(output(X[X[:, 0] <= 0]))) <= 0.05
    ],
    "a bound on norm_inf": lambda w, output, X: [cp.norm_inf(cp.diff(w)) <= 0.05],
}
RAMP, STEPS = np.linspace(0, 1, 100), np.diff(np.eye(100), axis=0)
#: Each takes the coefficients.
PENALTIES = {
    "squared differences": lambda w: 0.1 * cp.sum_squares(cp.diff(w)),
    "a Laplacian": lambda w: 0.1 * cp.quad_form(w, STEPS.T @ STEPS),
    "a pull to a model": lambda w: 0.1 * cp.sum_squares(w - RAMP / 10),
    "weighted lasso": lambda w: 0.02 * cp.norm1(cp.multiply(RAMP, w)),
}


def features(folder):
    """Return MNIST's first 100 principal components, standardised."""
    X = split("mnist", folder, 0.7, 0.3, seed=0).X
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, :100] * np.sqrt(len(X))


def by_hand(X, loss, constrain=None, penalize=None, group_l1=0.0):
    """Return the optimal value, from the convex risk as one would write it in CVXPY."""
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    a, prior, t = SHIFT.test_prior, SHIFT.train_prior, SHIFT.threshold
    c = a * t / (1 - t)
    on_p, on_u = X[:N_POSITIVE] @ w + b, X[N_POSITIVE:] @ w + b
    if loss == "logistic":
        offset = np.log(t / (1 - t))
        losses = cp.logistic(on_u + offset)
    else:
        offset = 2 * t - 1
        losses = cp.maximum(on_u + offset, t * (1 + on_u), 0)
    risk = (a + c) / 2 * (cp.mean(losses) / prior - cp.mean(on_p) - offset)
    penalty = LAM / 2 * cp.sum_squares(w) + (penalize(w) if penalize else 0)
    if group_l1:
        penalty += (
            group_l1 * np.sqrt(5) * cp.sum(cp.norm(cp.reshape(w, (5, -1), order="F"), axis=0))
        )
    constraints = constrain(w, lambda rows: rows @ w + b, X) if constrain else []
    return cp.Problem(cp.Minimize(risk + penalty), constraints).solve(cp.CLARABEL)


def written(X, loss, constrain=None, penalize=None, group_l1=0.0):
    groups = np.arange(X.shape[1]) // 5 if group_l1 else None
    data = pucvx.PUData(X[:N_POSITIVE], X[N_POSITIVE:])
    problem = pucvx.risk_problem(
        data, SHIFT, loss=loss, lam=LAM, group_l1=group_l1, feature_groups=groups
    )
    if constrain:
        problem = problem.subject_to(constrain(problem.coef, problem.output, X))
    if penalize:
        problem = problem.penalized(penalize(problem.coef))
    return problem


def natively(X, loss, **terms):
    return written(X, loss, **terms).solve("native").objective


def solve_alone(X, loss, **terms):
    """Return the time of a solve, without that of writing the expressions."""
    problem = written(X, loss, **terms)
    return timed(lambda: problem.solve("native"), repeats=1)[0]


def constraints(args):
    X = features(args.data)
    cases = {name: {"constrain": constrain} for name, constrain in CONSTRAINTS.items()}
    cases |= {name: {"penalize": penalize} for name, penalize in PENALTIES.items()}
    for loss in ["double_hinge", "logistic"]:
        for name, terms in (cases | {"group lasso": {"group_l1": 0.02}}).items():
            values = {}

            def job(solve, loss=loss, values=values, **terms):
                return lambda: values.update({(solve, bool(terms)): solve(X, loss, **terms)})

            *times, theirs = timed(*[job(natively, **terms)] * 5, job(by_hand, **terms), repeats=2)
            pairs = [(solve_alone(X, loss, **terms), solve_alone(X, loss)) for _ in range(10)]
            job(natively)()
            size = max(abs(values[natively, True]), 1)
            assert abs(values[natively, True] - values[by_hand, True]) < 2e-6 * size
            assert values[natively, True] > values[natively, False] + 1e-4  # the term bites
            yield f"{loss}, {name}", "CVXPY with Clarabel", min(times), theirs, FASTER
            yield f"{loss}, {name}", "no such term", *np.min(pairs, axis=0), TIME
