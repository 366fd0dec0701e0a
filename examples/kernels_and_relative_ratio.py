"""The relative density ratio, on the basis of any kernel.

Theorem (RuLSIF; Yamada et al., 2011). Least squares against a mixture recovers the bounded ratio
pos/(β·pos + (1−β)·unl), and so pos/unl, whatever β is. That takes a basis that can represent it:
on a small one, the choice of β matters.
"""

import numpy as np

import pucvx
from pucvx.theory import FinitePopulation

x = np.linspace(-4, 4, 40)[:, None]
population = FinitePopulation(*np.exp(-((x - [1, -1]) ** 2) / 2).T, x)
data, truth = population.data(0.1), population.density_ratio(x, 0.1)
bases = {
    "Laplacian kernel": pucvx.KernelBasis("laplacian", centers=x),
    "cubic kernel": pucvx.KernelBasis(lambda A, B: (1 + A @ B.T / 8) ** 3),
    "straight line": "linear",
}

for name, basis in bases.items():
    errors = []
    for beta in (0, 0.2, 0.6):
        settings = {"basis": basis, "lam": 0, "constraint": "unconstrained", "relative": beta}
        solution = pucvx.ratio_problem(data, pucvx.Scenario(0.1), **settings).solve()
        errors.append(f"{data.unlabeled_weight @ np.abs(solution.density_ratio(x) - truth):.3f}")
    print(f"{name:17} mean error of pos/unl at beta 0, 0.2 and 0.6:", *errors)
