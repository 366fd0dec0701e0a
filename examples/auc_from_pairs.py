"""Maximising the AUC from pairs of a positive and an unlabeled row, with no prior.

For any scores, AUC(P, U) = π/2 + (1 − π)·AUC(P, N) (Xie and Li, 2018). So the scores that best
put positives above unlabeled rows also put them best above negatives, whatever the prior π is.
"""

import numpy as np
from sklearn.metrics import roc_auc_score

import pucvx
from pucvx.theory import GaussianPopulation

population = GaussianPopulation([1, 0.5], [-0.5, 0])


def auc(above, below):
    return roc_auc_score(np.arange(len(above) + len(below)) < len(above), np.append(above, below))


for prior in 0.1, 0.6:
    data = population.sample(5000, 5000, prior, random_state=0)
    # The scenario plays no part, since the objective is replaced.
    problem = pucvx.risk_problem(data, pucvx.Scenario(0.5), loss="logistic", fit_intercept=False)
    pairs = problem.output(data.positive) - problem.output(data.unlabeled)
    solution = problem.minimize(problem.mean_loss(pairs)).solve()

    X, labels = population.sample_labeled(20_000, prior, random_state=1)
    scores, best = X @ solution.coef, X @ [1.5, 0.5]  # the second is the Bayes direction
    positive, negative = scores[labels == 1], scores[labels != 1]
    true, seen = auc(positive, negative), auc(positive, scores)
    print(f"prior {prior}: AUC {true:.3f}, at best {roc_auc_score(labels, best):.3f}; ", end="")
    print(f"against unlabeled rows {seen:.3f}, by the theorem {prior / 2 + (1 - prior) * true:.3f}")
    assert abs(seen - (prior / 2 + (1 - prior) * true)) < 0.005
    assert true > roc_auc_score(labels, best) - 0.003
