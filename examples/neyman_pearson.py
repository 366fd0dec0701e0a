"""The fewest misses under a cap on false alarms.

Theorem (Neyman and Pearson, 1933). The best test flags the highest likelihood ratios, and at random
on the edge. With the double hinge and a free output at each point, the convex program has its miss
rate. On a small basis the rates are only surrogates, and a threshold does better.
"""

import numpy as np

import pucvx
from pucvx.theory import FinitePopulation

x, CAP = np.linspace(-4, 4, 80)[:, None], 0.1
masses = np.exp(-((x - [1, -1]) ** 2) / 2).T
print(f"the least miss rate: {FinitePopulation(*masses).neyman_pearson_risk(CAP):.3f}")


def show(name, population, chance):
    misses, alarms = population.positive @ (1 - chance), population.negative @ chance
    print(f"{name:36} misses {misses:.3f}, false alarms {alarms:.3f}")


for name, points in {"a free output": None, "a straight line": x}.items():
    population = FinitePopulation(*masses, points)
    base = pucvx.risk_problem(population.data(0.4), pucvx.Scenario(0.4), lam=0)
    solution = base.minimize(base.miss_rate).subject_to(base.false_alarm_rate <= CAP).solve()
    g = solution.decision_function(population.points)
    show(f"{name}, flagging at random", population, np.clip((1 + g) / 2, 0, 1))
    show(f"{name}, by its sign", population, g > 0)

held_out = population.sample(20_000, 50_000, 0.4, random_state=0)
moved = base.solve().retarget(false_positive_rate=CAP, on=held_out)
show("a straight line and a threshold", population, moved.predict(x) == 1)
