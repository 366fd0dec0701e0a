"""The excess over the Bayes risk falls as both samples grow. Writes excess_risk.png."""

import matplotlib.pyplot as plt
import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

population, scenario = GaussianPopulation([1, 0.5], [-0.5, 0]), pucvx.Scenario(0.4, 0.6)
sizes = np.array([30, 100, 300, 1000, 3000])


def excess(n, seed):
    data = population.sample(n, 4 * n, scenario.train_prior, random_state=seed)
    # The logistic model is well specified here when fitted with no shift, and then moved.
    solution = pucvx.risk_problem(data, pucvx.Scenario(0.4), loss="logistic", lam=1 / n).solve()
    moved = solution.retarget(test_prior=scenario.test_prior)
    return population.risk(moved, scenario) - population.bayes_risk(scenario)


means = [np.mean([excess(n, seed) for seed in range(20)]) for n in sizes]
for n, mean in zip(sizes, means, strict=True):
    print(f"{n:5} positives: excess risk {mean:.5f}")
assert means[-1] < means[0] / 10

plt.loglog(sizes, means, "o-", label="logistic risk, mean of 20 samples")
plt.loglog(sizes, means[0] * sizes[0] / sizes, "k:", label="1/n")
plt.gca().set(xlabel="positives n (with 4n unlabeled)", ylabel="risk above the Bayes risk")
plt.legend()
plt.savefig("excess_risk.png", dpi=120, bbox_inches="tight")
