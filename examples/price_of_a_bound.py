"""A ball on the coefficients, its shadow price, and how the optimum follows its radius.

The optimum within a ball of radius r is that of the ridge whose weight is the ball's price over r.
And by the envelope theorem, the objective falls with r at just that price (Boyd and Vandenberghe,
2004, section 5.6). The derivative in r gives the second without a further solve.
"""

import cvxpy as cp
import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

data = GaussianPopulation([1.5, 1, 0.3], [0, 0, 0]).sample(300, 1200, 0.4, random_state=0)
scenario = pucvx.Scenario(0.4, 0.6)
free = pucvx.risk_problem(data, scenario, loss="logistic", lam=0)
radius = cp.Parameter(nonneg=True, value=0.8)
problem = free.subject_to(cp.norm(free.coef) <= radius)
solution = problem.solve(tol=1e-9)
price = float(solution.shadow_prices[0])

ridge = pucvx.risk_problem(data, scenario, loss="logistic", lam=price / radius.value).solve(
    tol=1e-9
)
print(f"In the ball: {solution.coef.round(4)}. With the ridge: {ridge.coef.round(4)}.")

move = problem.sensitivity(solution).derivative(radius)
STEP = 1e-4
moved = np.append(solution.coef, solution.intercept) + STEP * move
slope = (free.value(moved[:-1], moved[-1]) - solution.objective) / STEP
print(f"The price is {price:.4f}, and the objective moves by {slope:.4f} for a unit of radius.")

assert solution.solver == "native"
assert np.allclose(solution.coef, ridge.coef, atol=1e-5)
assert np.isclose(slope, -price, rtol=1e-3)
