"""A recall floor, an alert budget and monotone coefficients, each with its shadow price.

A hinge lies above a step, so bounding its mean bounds a rate on the training rows. The bound
is safe rather than tight: the rate ends up well inside it.
"""

import cvxpy as cp
import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

data = GaussianPopulation([0.8, 1.4, 0.5], [0, 0, 0]).sample(300, 900, 0.3, random_state=0)
base = pucvx.risk_problem(data, pucvx.Scenario(0.3), loss="logistic", lam=1e-2)
misses = cp.mean(cp.pos(1 - base.output(data.positive)))
alerts = cp.mean(cp.pos(1 + base.output(data.unlabeled)))

for name, constraints in {
    "unconstrained": [],
    "recall >= 80%": [misses <= 0.2],
    "alerts <= 15%": [alerts <= 0.15],
    "w1 >= w2 >= w3": [cp.diff(base.coef) <= 0],
}.items():
    solution = base.subject_to(*constraints).solve()
    recall, rate = (np.mean(solution.predict(X) == 1) for X in (data.positive, data.unlabeled))
    print(
        f"{name:15} recall {recall:4.0%}  alerts {rate:4.0%}  coef {solution.coef.round(2)}  "
        f"shadow prices {np.round(solution.shadow_prices, 3).ravel()}"
    )
