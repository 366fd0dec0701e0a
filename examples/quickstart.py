"""Learn even against odd digits from positives and unlabeled images, under prior shift."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits

import pucvx

images, digits = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
even, odd = (rng.permutation(images[digits % 2 == parity]) / 16 for parity in (0, 1))

# 70% of the unlabeled images are even, but only 30% of the test images.
data = pucvx.PUData(positive=even[:200], unlabeled=np.vstack([even[200:690], odd[:210]]))
X_test = np.vstack([even[690:870], odd[210:630]])
y_test = np.repeat([1, -1], [180, 420])
basis = pucvx.GaussianBasis(n_centers=100, whiten=True)

print("Digits, even against odd: 200 positives, 700 unlabeled, prior 0.7 -> 0.3\n")
for name, scenario in [("ignored", pucvx.Scenario(0.7)), ("handled", pucvx.Scenario(0.7, 0.3))]:
    problem = pucvx.risk_problem(data, scenario, loss="double_hinge", basis=basis, lam=3e-3)
    solution = problem.solve()
    print(f"Test accuracy, shift {name}: {np.mean(solution.predict(X_test) == y_test):.1%}")

for solver in ["native", "osqp", "ecos", "clarabel"]:
    if solver == "native" or solver.upper() in cp.installed_solvers():
        print(f"\n{problem.solve(solver)}")
