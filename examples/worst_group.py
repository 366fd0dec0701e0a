"""The classifier whose worst group does best.

By the minimax theorem (von Neumann, 1928), it also minimises one weighted mean of the groups'
risks. The weights are the multipliers of the maximum, and all groups that have weight fare alike.
"""

import cvxpy as cp
import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

groups = {
    "large": GaussianPopulation([2, 0], [0, 0]).sample(800, 3200, 0.4, random_state=0),
    "small": GaussianPopulation([0.3, 1.7], [0, 0]).sample(100, 400, 0.4, random_state=1),
}
pooled = pucvx.PUData(
    np.vstack([data.positive for data in groups.values()]),
    np.vstack([data.unlabeled for data in groups.values()]),
)
problem = pucvx.risk_problem(pooled, pucvx.Scenario(0.4), loss="logistic")
risks = [problem.on(data).risk() for data in groups.values()]

fair = problem.minimize(cp.maximum(*risks)).solve()
weighted = problem.minimize(fair.scenario_weights @ cp.hstack(risks)).solve()
found = {}
for title, solution in {"pooled": problem.solve(), "minimax": fair, "weighted": weighted}.items():
    found[title] = np.array([problem.evaluate(risk, solution) for risk in risks])
    print(f"{title:9} the risks of {' and '.join(groups)} are {found[title].round(4)}")
print(f"The weights are {fair.scenario_weights.round(3)}.")

assert found["minimax"].max() < found["pooled"].max()
assert np.ptp(found["minimax"]) < 1e-5
assert np.allclose(weighted.coef, fair.coef, atol=1e-3)
