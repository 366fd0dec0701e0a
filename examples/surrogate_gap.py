"""How far each surrogate's optimum is from the exact minimum of the empirical 0-1 risk.

Minimising that risk over linear classifiers is NP-hard (Johnson and Preparata, 1978), which is why
convex surrogates are used. On a few rows, a mixed-integer program finds the minimum. No surrogate
does better on those rows; but the exact minimiser fits their noise, and need not win on new ones.
"""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

import pucvx
from pucvx.theory import GaussianPopulation

population, scenario = GaussianPopulation([1, 0.5], [-0.5, 0]), pucvx.Scenario(0.4)
data = population.sample(12, 28, scenario.train_prior, random_state=0)
X = np.vstack([data.positive, data.unlabeled])
# With no shift, the risk is π + E_U[flagged] − 2π·E_P[flagged].
prices = np.append(-2 * scenario.train_prior * data.positive_weight, data.unlabeled_weight)


def empirical_risk(classifier):
    return scenario.train_prior + prices @ (classifier.predict(X) > 0)


def exact_minimum(margin=1e-4):
    """Return θ in [−1, 1]³, and its risk. Each row has a flag, which is one if it scores over 0."""
    rows = np.column_stack([X, np.ones(len(X))])
    reach = np.abs(rows).sum(axis=1) + margin  # no score is farther from the margin
    flags = LinearConstraint(np.hstack([rows, -np.diag(reach)]), margin - reach, -margin)
    is_flag = np.arange(3 + len(X)) >= 3
    cost, bounds = np.append(np.zeros(3), prices), Bounds(is_flag - 1.0, 1)
    result = milp(cost, constraints=flags, integrality=is_flag, bounds=bounds)
    return result.x[:3], scenario.train_prior + result.fun


theta, least = exact_minimum()
exact = pucvx.risk_problem(data, scenario).predictor(theta[:2], theta[2])
classifiers = {"exact": exact} | {
    loss: pucvx.risk_problem(data, scenario, loss=loss, lam=0.01).solve()
    for loss in ("double_hinge", "logistic", "squared")
}
print(f"{'':14}on these rows  above the least  on new rows")
for name, classifier in classifiers.items():
    own, new = empirical_risk(classifier), population.risk(classifier, scenario)
    print(f"{name:14}{own:13.3f}{abs(own - least):17.3f}{new:13.3f}")
    assert own >= least - 1e-9
assert np.isclose(empirical_risk(exact), least)
