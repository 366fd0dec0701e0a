"""What each native method gains: a program that it is chosen for, solved with it and without."""

from contextlib import nullcontext
from unittest.mock import patch

import cvxpy as cp
import numpy as np
from any_rows import Ours, equal_miss_rates, minimum, worst_group
from common import FASTER, split, timed
from constrained import features
from scale import dense_rows, solver_of
from worst_rows import principal_components

import pucvx
from pucvx.program import pu_risks
from pucvx.solvers.native import newton, solver

SHIFT, LAMS = pucvx.Scenario(0.7, 0.3), np.geomspace(0.1, 1e-5, 10)


def without(name):
    if name == "reused Hessian":
        return patch.object(newton, "suits_quasi_newton", lambda program: False)
    others = [each for each in solver.METHODS if each.name != name]
    whole_path = (lambda *_: {}) if name == "factorisation" else solver.whole_path
    return patch.multiple(solver, METHODS=others, whole_path=whole_path)


def methods(args):
    rows = split("magic", args.data, 0.7, 0.3, seed=0)
    data, basis = rows.data, pucvx.GaussianBasis(whiten=True)
    components = features(args.data)

    def problem(loss, **settings):
        return pucvx.risk_problem(data, SHIFT, loss=loss, basis=basis, **settings)

    def capped(basis):
        base = pucvx.risk_problem(data, SHIFT, basis=basis)
        return base.minimize(base.miss_rate).subject_to(base.false_alarm_rate <= 0.2).solve()

    def of_groups(program):
        return minimum(Ours, program, components, "double_hinge")

    P, U = principal_components(args.data, 100)

    def worst_tenth():
        base = pucvx.risk_problem(pucvx.PUData(P, U), SHIFT)
        return base.subject_to(cp.cvar(base.losses(base.output(P)), 0.9) <= 0.5).solve()

    def unstored():
        with patch.object(pu_risks, "STORED_ENTRIES", 0):
            return problem("logistic").solve()

    def tuned():
        return pucvx.RiskClassifier(
            0.7, loss="squared", basis="gaussian", sampling="two_sample"
        ).fit(rows.X, rows.y)

    cases = [
        ("factorisation", "squared", lambda: problem("squared").solve()),
        ("factorisation", "squared, tuned by cross-validation", tuned),
        (
            "factorisation",
            "squared, 100,000 × 20",
            solver_of(*dense_rows(100_000, 20), loss="squared"),
        ),
        ("gathering", "double hinge, 300,000 × 50", solver_of(*dense_rows(300_000, 50))),
        ("working set", "double hinge", lambda: problem("double_hinge").solve()),
        ("working set", "double hinge, a path", lambda: problem("double_hinge").solve_path(LAMS)),
        ("one pass a step", "logistic, features not stored", unstored),
        ("interior point", "double hinge under a cap", lambda: capped(basis)),
        ("interior point", "the same with a linear basis", lambda: capped("linear")),
        ("interior point", "equal miss rates, MNIST", lambda: of_groups(equal_miss_rates)),
        ("interior point", "the worst of 5 groups, MNIST", lambda: of_groups(worst_group)),
        ("interior point", "a bound on the worst tenth, MNIST", worst_tenth),
        ("reused Hessian", "logistic", lambda: problem("logistic").solve()),
        ("reused Hessian", "logistic, a path", lambda: problem("logistic").solve_path(LAMS)),
        (
            "reused Hessian",
            "`PUClassifier`",
            lambda: pucvx.PUClassifier(0.7, sampling="two_sample").fit(rows.X, rows.y),
        ),
    ]
    for name, work, solve in cases:

        def job(context, solve=solve):
            def run():
                with context():
                    solve()

            return run

        ours, others = timed(job(nullcontext), job(lambda name=name: without(name)), repeats=3)
        yield f"{name}: {work}", "the other native methods", ours, others, FASTER
