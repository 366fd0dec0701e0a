"""One classifier for a whole range of test priors.

Theorem (the minimax Bayes rule; Wald, 1945). The least worst-case risk is the Bayes risk at the
least favourable prior. With the double hinge and a free output at each point, the convex program
has that value, and its multipliers give that prior. A small basis falls short.
"""

import numpy as np

import pucvx
from pucvx.theory import FinitePopulation

x = np.linspace(-4, 4, 80)[:, None]
masses = np.exp(-((x - [1, -1]) ** 2) / 2).T
scenarios = [pucvx.Scenario(0.4, 0.2), pucvx.Scenario(0.4, 0.8)]
print(f"the least worst-case error: {FinitePopulation(*masses).minimax_risk(scenarios):.3f}")

for name, points in {"a free output": None, "a straight line": x}.items():
    population = FinitePopulation(*masses, points)
    solution = pucvx.risk_problem(population.data(0.4), scenarios, lam=0).solve()
    worst = max(population.risk(solution, scenario) for scenario in scenarios)
    print(
        f"{name:16} objective {solution.objective:.3f}, worst error {worst:.3f}, "
        f"least favourable prior {solution.scenario.test_prior:.2f}"
    )
