"""Learn even against odd digits from positives and unlabeled images, under prior shift."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits

import pucvx

images, digits = load_digits(return_X_y=True)
sizes = {"n_positive": 200, "n_unlabeled": 700, "n_test": 600}
# 70% of the unlabeled images are even, but only 30% of the test images.
splits = [
    pucvx.datasets.sample_split(images / 16, digits % 2 == 0, 0.7, 0.3, random_state=seed, **sizes)
    for seed in range(5)
]
basis = pucvx.GaussianBasis(n_centers=100, whiten=True)

print("Even digits: 200 known, 700 unlabeled, prior 0.7 -> 0.3, mean of 5 splits\n")
for name, scenario in [("ignored", pucvx.Scenario(0.7)), ("handled", pucvx.Scenario(0.7, 0.3))]:
    correct = []
    for split in splits:
        problem = pucvx.risk_problem(
            split.data, scenario, loss="double_hinge", basis=basis, lam=3e-3
        )
        correct.append((problem.solve().predict(split.X_test) == 1) == split.y_test)
    print(f"Test accuracy, shift {name}: {np.mean(correct):.1%}")

print("\nThe last problem, on each solver:")
for solver in ["native", "osqp", "ecos", "clarabel"]:
    if solver == "native" or solver.upper() in cp.installed_solvers():
        print(f"\n{problem.solve(solver)}")
