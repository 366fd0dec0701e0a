"""The bounded ratio p/u is easier to fit than u/p, and clipping coefficients solves nothing.

The shortcut solves without constraints and then zeroes the negative coefficients. The
certificate rejects it. Writes ratio_directions.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

population, scenario = GaussianPopulation(1, -1), pucvx.Scenario(0.7, 0.3)
data = population.sample(500, 2000, 0.7, random_state=0)
shared = {"basis": pucvx.GaussianBasis(1.0, n_centers=50), "lam": 1e-2}

forward = pucvx.ratio_problem(data, scenario, constraint="bounded", **shared).solve()
backward = pucvx.ratio_problem(
    data, scenario, direction="u/p", constraint="bounded", **shared
).solve()
free = pucvx.ratio_problem(data, scenario, constraint="unconstrained", **shared).solve()
clipped = np.maximum(free.coef, 0)


def shortcut(X):
    return free.basis.transform(X) @ clipped + free.intercept


print(f"Bayes risk  {population.bayes_risk(scenario):.3f}")
print(f"p/u         {population.risk(forward, scenario):.3f}")
print(f"u/p         {population.risk(backward, scenario):.3f}")
print(
    f"shortcut    {population.risk(lambda X: 0.7 * shortcut(X) - scenario.threshold, scenario):.3f}"
)
print(pucvx.ratio_problem(data, scenario, **shared).certify(clipped, free.intercept))

x = np.linspace(-3, 3, 300)[:, None]
truth = population.density_ratio(x, 0.7)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8))
left.plot(x, truth, "k", label="truth")
left.plot(x, forward.density_ratio(x), label="bounded fit")
left.plot(x, shortcut(x), "C3", label="clipping shortcut")
left.set(title="p/u is at most 1/π", xlabel="x", ylabel="ratio")
right.semilogy(x, 1 / truth, "k", label="truth")
right.semilogy(x, 1 / backward.density_ratio(x), "C1", label="bounded fit")
right.set(title="u/p has no upper bound", xlabel="x")
left.legend(), right.legend()
plt.savefig("ratio_directions.png", dpi=120, bbox_inches="tight")
