"""Constraints shape the coefficients, and have shadow prices. A threshold is what reaches a rate.

A hinge lies above a step, so bounding its mean bounds a rate, but loosely: a recall floor ends up
far exceeded, at the price of many alerts. A threshold set on held-out rows lands on the rate.
"""

import cvxpy as cp
import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

population = GaussianPopulation([0.8, 1.4, 0.5], [0, 0, 0])
data, held = (population.sample(300, 900, 0.3, random_state=seed) for seed in (0, 1))
X_new, truth = population.sample_labeled(100_000, 0.3, random_state=2)
base = pucvx.risk_problem(data, pucvx.Scenario(0.3), loss="logistic", lam=1e-2)


def show(name, model, note=""):
    flagged = model.predict(X_new) == 1
    print(
        f"{name:32} recall {flagged[truth == 1].mean():4.0%}  alerts {flagged.mean():4.0%}  {note}"
    )


plain = base.solve()
show("unconstrained", plain, f"coef {plain.coef.round(2)}")

print("\nConstraints in the program:")
misses = cp.mean(cp.pos(1 - base.output(data.positive)))
for name, constraint in {
    "w1 >= w2 >= w3": cp.diff(base.coef) <= 0,
    "hinge bound on misses <= 20%": misses <= 0.2,
}.items():
    solution = base.subject_to(constraint).solve()
    prices = np.round(solution.shadow_prices, 3).ravel()
    show(name, solution, f"coef {solution.coef.round(2)}  shadow prices {prices}")

print("\nThresholds, set on held-out rows:")
show("recall of 80%", plain.retarget(recall=0.8, on=held))
show("recall >= 80%, 95% sure", plain.retarget(recall=0.8, confidence=0.95, on=held))
show("alerts of 10%", plain.retarget(alert_rate=0.1, on=held))
show("alerts <= 10%, 95% sure", plain.retarget(alert_rate=0.1, confidence=0.95, on=held))
