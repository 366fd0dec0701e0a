"""Marks that favour the blatant cases.

Theorem (Bekker, Robberechts and Davis, 2019). If a positive is marked with a known chance e(x) > 0,
weighting the marks by 1/e gives an unbiased risk. It is the weights in P alone that must change.
Whatever the weights, a model can only be as right as its basis.
"""

import numpy as np
from scipy import special

import pucvx
from pucvx.theory import GaussianPopulation

X, truth = GaussianPopulation([1, 1], [0, 0]).sample_labeled(40_000, 0.3, random_state=0)
chance = 0.2 + 0.4 * special.expit(2 * (X[:, 0] - 1))
marked = (truth == 1) & (np.random.default_rng(1).random(len(X)) < chance)
model = pucvx.RiskClassifier(0.3, loss="logistic", lam=1e-4, cv=2, sampling="single_sample")

print("true coefficients:  ", np.ones(2))
for name, told in {
    "bias ignored:": {},
    "as sample_weight:": {"sample_weight": np.where(marked, 1 / chance, 1)},
    "as propensity:": {"propensity": chance},
}.items():
    print(f"{name:20}", model.fit(X, marked, **told).coef_[0].round(2))
print(
    "the prior, truly 0.3:",
    model.set_params(train_prior="auto").fit(X, marked, **told).train_prior_estimate_,
)
