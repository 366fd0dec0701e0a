"""Speed of the worst rows, the worst group and norms, on 3,000 rows, against Clarabel."""

import cvxpy as cp
import numpy as np
from any_rows import N_GROUPS, ByHand, Ours, worst_group
from common import FASTER, load, timed
from sklearn.decomposition import PCA

import pucvx

SHIFT = pucvx.Scenario(0.7, 0.3)
#: Each takes a problem, and the mean loss of the worst tenth of its positives.
TERMS = {
    "a norm as penalty": lambda p, worst: p.penalized(0.02 * cp.norm(p.coef)),
    "a ball": lambda p, worst: p.subject_to(cp.norm(p.coef) <= 0.3),
    "the worst tenth as penalty": lambda p, worst: p.penalized(0.1 * worst),
    "the worst tenth under a bound": lambda p, worst: p.subject_to(worst <= 0.5),
}


def principal_components(folder, count):
    """Return P and U, as so many of MNIST's principal components."""
    rows = pucvx.datasets.sample_split(
        *load("mnist", folder), 0.7, 0.3, n_positive=600, n_unlabeled=2400, random_state=0
    )
    X = PCA(count, random_state=0).fit_transform(rows.X / 255)
    return X[rows.y == 1], X[rows.y != 1]


def narrow_groups(args):
    P, U = principal_components(args.data, 40)
    values = []

    def job(kind):
        model = kind(P, U, "double_hinge", clamp=False)
        values.append(model.minimum(*worst_group(model, P, U)))

    times = timed(lambda: job(Ours), lambda: job(ByHand))
    assert np.ptp(values) < 2e-6, values
    yield f"the worst of {N_GROUPS} groups, 3,000 × 40", "CVXPY with Clarabel", *times, FASTER


def worst_rows(args):
    P, U = principal_components(args.data, 100)
    for loss in "double_hinge", "logistic":
        for name, write in TERMS.items():
            values = []

            def written(loss=loss, write=write):
                problem = pucvx.risk_problem(pucvx.PUData(P, U), SHIFT, loss=loss)
                return write(problem, cp.cvar(problem.losses(problem.output(P)), 0.9))

            def ours(written=written, values=values):
                values.append(written().solve("native").objective)

            def theirs(written=written, values=values):
                values.append(written().to_cvxpy().solve(cp.CLARABEL))

            try:
                *own, other = timed(ours, ours, ours, theirs, repeats=1)
            except cp.SolverError:  # Clarabel gives up on some exponential cones
                *own, other = *timed(ours, repeats=3), np.nan
            assert np.ptp(values) < 1e-5, values
            yield f"{loss}, {name}", "CVXPY with Clarabel", min(own), other, FASTER
