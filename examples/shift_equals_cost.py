"""A prior shift is an asymmetric error (Charoenphakdee and Sugiyama, 2019).

Equivalent scenarios have proportional risks, so with `lam` scaled alike they share a minimiser.
"""

import numpy as np

import pucvx
from pucvx.theory import GaussianPopulation

data = GaussianPopulation([1, 1], [-1, 0]).sample(200, 800, 0.7, random_state=0)
shift = pucvx.Scenario(0.7, 0.3)
cost = shift.as_asymmetric()
print(f"Shift 0.7 -> 0.3 is asymmetric error with alpha = {cost.cost_fp:.4f} = 49/58")

coefs = []
for scenario in (shift, cost):
    lam = 0.01 * scenario.cost_fn * scenario.test_prior
    coefs.append(pucvx.risk_problem(data, scenario, lam=lam).solve().coef)
    print(coefs[-1], scenario)
np.testing.assert_allclose(*coefs, atol=1e-6)
