"""Plug in your own solver and your own loss. Both get the same certificate as ours."""

import cvxpy as cp
import numpy as np
from scipy.optimize import LinearConstraint, minimize

import pucvx
from pucvx.theory import GaussianPopulation


class Slsqp:
    """SciPy's SLSQP. It returns no duals, so pucvx finds them."""

    def solve(self, qp, *, tol, options):
        return minimize(
            lambda x: x @ qp.P @ x / 2 + qp.q @ x,
            np.zeros(len(qp.q)),
            jac=lambda x: qp.P @ x + qp.q,
            constraints=LinearConstraint(qp.A.toarray(), qp.l, qp.u),
            method="SLSQP",
            options={"ftol": 1e-16, "maxiter": 1000, **options},
        ).x


class Matsushita(pucvx.Loss):
    """A smooth loss that is linear-odd: an even function minus z/2."""

    def value(self, z):
        return (np.hypot(z, 1) - z) / 2

    def expression(self, z):
        return (cp.norm(cp.vstack([z, np.ones(z.shape)]), axis=0) - z) / 2


population, scenario = GaussianPopulation([1, 1], [-1, 0]), pucvx.Scenario(0.7, 0.8)
data = population.sample(200, 600, 0.7, random_state=0)

basis = pucvx.GaussianBasis(n_centers=10)
print(pucvx.ratio_problem(data, scenario, basis=basis, lam=0.1).solve(Slsqp()), end="\n\n")

solution = pucvx.risk_problem(data, scenario, loss=Matsushita(), lam=0.01).solve()
print(solution)
print(
    f"risk {population.risk(solution, scenario):.3f}, Bayes {population.bayes_risk(scenario):.3f}"
)
