"""Guarding the hardest positives, by the mean loss of their worst tenth.

That mean is the greatest that any reweighting of the rows can give, if no row's weight is more than
multiplied by ten. So a bound on it holds for every group of a tenth of the positives, though the
groups are never named (Rockafellar and Uryasev, 2000; Duchi and Namkoong, 2021).
"""

import cvxpy as cp
import numpy as np

import pucvx

rng = np.random.default_rng(0)


def positives(n):
    """One positive in ten is of a kind that shows only in the second column."""
    is_rare = np.arange(n) % 10 == 0
    return rng.normal(np.where(is_rare[:, None], [0, 2.5], [2.5, 0]), 0.5), is_rare


P, is_rare = positives(400)
U = np.vstack([positives(600)[0], rng.normal(0, 0.5, (1400, 2))])
problem = pucvx.risk_problem(pucvx.PUData(P, U), pucvx.Scenario(0.3), loss="logistic", lam=0.05)
losses = problem.losses(problem.output(P))

BOUND = 0.6
guarded = problem.subject_to(cp.cvar(losses, 0.9) <= BOUND).solve()
found = {}
for title, solution in {"free": problem.solve(), "guarded": guarded}.items():
    found[title] = problem.evaluate(losses, solution)
    recall = np.mean(solution.predict(P[is_rare]) == 1)
    loss = found[title][is_rare].mean()
    print(f"{title:8} the rare kind has a mean loss of {loss:.2f}, and a recall of {recall:.2f}")

assert guarded.solver == "native"
assert found["guarded"][is_rare].mean() <= BOUND < found["free"][is_rare].mean()
assert np.isclose(np.sort(found["guarded"])[-40:].mean(), BOUND)
