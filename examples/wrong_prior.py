"""What a wrong training or test prior costs, by the derivative of the optimum and by refits.

A wrong prior moves the threshold on the density ratio (Charoenphakdee and Sugiyama, SDM 2019), and
at the Bayes classifier the risk is flat. So in a well-specified model, a prior that is off by δ
costs an excess risk of order δ², which one solve and its derivative predict.
Writes wrong_prior.png.
"""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import pucvx
from pucvx.theory import GaussianPopulation

population, truth = GaussianPopulation(1, -0.5), pucvx.Scenario(0.4, 0.4)
errors = np.array([-0.01, -0.005, -0.0025, 0.0025, 0.005, 0.01])

# A grid that is weighted by the densities stands for the population itself, with no noise.
x = np.linspace(-7, 7, 400)
positive, negative = norm.pdf(x, 1), norm.pdf(x, -0.5)
weights = {"positive_weight": positive, "unlabeled_weight": 0.4 * positive + 0.6 * negative}
data = pucvx.PUData(x[:, None], x[:, None], **weights)


def problem_for(scenario):
    return pucvx.risk_problem(data, scenario, loss="logistic", lam=0)


problem = problem_for(truth)
solution = problem.solve()
sensitivity = problem.sensitivity(solution)


def excess(classifier):
    return population.risk(classifier, truth) - population.bayes_risk(truth)


def by_derivative(name, error):
    # With no shift the risk has a kink, so each side has a derivative of its own.
    step = error * sensitivity.derivative(name, side="above" if error > 0 else "below")
    return excess(problem.predictor(solution.coef + step[:-1], solution.intercept + step[-1]))


def by_refit(name, error):
    return excess(problem_for(replace(truth, **{name: 0.4 + error})).solve())


for name, colour in ("train_prior", "C0"), ("test_prior", "C1"):
    predicted, found = (
        np.array([how(name, e) for e in errors]) for how in (by_derivative, by_refit)
    )
    print(f"{name} off by {errors} costs, in a million cases:")
    print(f"  predicted {(1e6 * predicted).round(1)}\n  refitted  {(1e6 * found).round(1)}")
    assert np.abs(predicted - found).max() < 0.25 * found.max()
    # Twice the error costs about four times as much.
    assert 3.5 < (found[0] + found[-1]) / (found[1] + found[-2]) < 4.5
    plt.plot(errors, found, f"{colour}o", label=f"{name.replace('_', ' ')}, refitted")
    fine = np.linspace(errors[0], errors[-1], 41)
    plt.plot(fine, [by_derivative(name, e) for e in fine], colour, label="by the derivative")
plt.gca().set(
    xticks=[-0.01, -0.005, 0, 0.005, 0.01], xlabel="error in the prior", ylabel="excess 0-1 risk"
)
plt.legend()
plt.savefig("wrong_prior.png", dpi=120, bbox_inches="tight")
