"""Learning from two unlabeled samples, with no label at all.

If two samples have known shares of positives θ > θ′, a signed mean of losses on each adds up to the
risk with every label (Lu et al., 2019). So the two have one optimum.
"""

import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

prior, high, low = 0.5, 0.8, 0.3
population = GaussianPopulation([1, 0.5], [-0.5, 0])
first, second = (
    population.sample_labeled(20_000, share, random_state=seed)[0]
    for seed, share in enumerate([high, low])
)

# The builder only lends its variables and its loss, since the objective is replaced.
problem = pucvx.risk_problem(
    pucvx.PUData(first, second), pucvx.Scenario(prior), loss="logistic", lam=0
)
on_first = problem.mean_loss(problem.output(first), (1 - low) * prior, -low * (1 - prior))
on_second = problem.mean_loss(problem.output(second), -(1 - high) * prior, high * (1 - prior))
solution = problem.minimize((on_first + on_second) / (high - low)).solve()

# With every label, the logistic optimum is the log-odds, which is linear for these classes.
coef, intercept = np.array([1.5, 0.5]), -(1.25 - 0.25) / 2
print(f"from two unlabeled samples: {solution.coef.round(2)}, {solution.intercept:.2f}")
print(f"with every label:           {coef}, {intercept:.2f}")
assert np.allclose([*solution.coef, solution.intercept], [*coef, intercept], atol=0.12)
