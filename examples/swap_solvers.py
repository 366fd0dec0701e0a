"""One problem on several solvers: the certificate, not the solver, says who is right."""

import pucvx
from pucvx.theory import GaussianPopulation

data = GaussianPopulation([1, 1], [-1, 0]).sample(100, 400, 0.7, random_state=0)
basis = pucvx.GaussianBasis(n_centers=30)

for loss in ["squared", "double_hinge", "logistic"]:
    problem = pucvx.risk_problem(data, pucvx.Scenario(0.7, 0.3), loss=loss, basis=basis, lam=1e-2)
    print(loss)
    for solver in ["native", "osqp", "ecos", "clarabel", "scs"]:
        try:
            s = problem.solve(solver)
            print(
                f"  {solver:9}{s.objective:.7f}  gap {s.kkt.duality_gap:.0e}  {s.solve_time:.3f} s"
            )
        except pucvx.InputError as error:
            print(f"  {solver:9}{error}")

print("\nStopped after three iterations:")
print(problem.solve("clarabel", options={"max_iter": 3}, check=False))
