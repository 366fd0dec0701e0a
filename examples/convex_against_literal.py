"""The price of convexity: on a linear model, the convex risk flags too little.

The classes are N(1, 1) and N(-1, 1), and the prior shifts from 0.7 to 0.3. The paper's literal
risk lands near the Bayes boundary but is only solved to a stationary point. Fitting with no
shift and then moving the threshold is convex and unbiased. Writes convex_against_literal.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

import pucvx
from pucvx.theory import FinitePopulation

x = np.linspace(-6, 6, 1201)
population = FinitePopulation(norm.pdf(x, 1), norm.pdf(x, -1), points=x[:, None])
data, shift = population.data(0.7), pucvx.Scenario(0.7, 0.3)
shared = {"loss": "logistic", "lam": 1e-6}
models = {
    "convex": pucvx.risk_problem(data, shift, **shared).solve(),
    "literal": pucvx.risk_problem(data, shift, formulation="literal", **shared).solve(),
    "no shift, then retargeted": pucvx.risk_problem(data, pucvx.Scenario(0.7), **shared)
    .solve()
    .retarget(test_prior=0.3),
}


def error(boundary):
    return 0.3 * norm.cdf(boundary, 1) + 0.7 * norm.sf(boundary, -1)


print(f"{'Bayes':26} boundary {np.log(7 / 3) / 2:.3f}  error {population.bayes_risk(shift):.1%}")
grid = np.linspace(-0.3, 1.4)
plt.plot(grid, error(grid), "k")
for (name, model), marker in zip(models.items(), "os^", strict=True):
    boundary = brentq(lambda at, model=model: model.decision_function([[at]])[0], -6, 6)
    print(f"{name:26} boundary {boundary:.3f}  error {error(boundary):.1%}")
    plt.plot(boundary, error(boundary), marker, markersize=9, label=name)
plt.gca().set(xlabel="decision boundary", ylabel="test error")
plt.legend()
plt.savefig("convex_against_literal.png", dpi=120, bbox_inches="tight")
