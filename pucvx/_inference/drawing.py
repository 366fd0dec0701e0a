"""Drawing rows to check, with known chances."""

import numpy as np

from .._task.arrays import Array
from .._task.checked.checks import Matched
from .._task.checks import Seed, check_random_state

#: This share of the draws is spread evenly, so that they also look where no marks are.
_EVENLY = 0.4
#: A chance so near to one is certainty.
_SURE = 1 - 1e-9
#: What rounding may add to a chance of one. It also keeps guesses of zero from summing to nothing.
_ROUNDING = 1e-12


def generator_after(checks: Matched | None, random_state: Seed) -> np.random.Generator:
    """Return random numbers for the round after some `checks`, which no earlier one has used."""
    return check_random_state(random_state).spawn(1 + (len(checks.rounds) if checks else 0))[-1]


def draw(guess: Array, weight: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return `n` of the rows that have a `weight`, and each row's chance of being among them.

    Chances in proportion to the root of a right `guess` at each label would give a total the least
    variance. Drawing at even steps along the guesses spreads the rows over them.
    """
    order = np.lexsort((rng.random(len(guess)), guess))  # ties are shuffled
    order = order[weight[order] > 0]
    chances = np.zeros(len(guess))
    chances[order] = _chances((weight * priorities(guess, weight))[order], n)
    return np.sort(order[_systematic(chances[order], n, rng)]), chances


def priorities(guess: Array, weight: Array) -> Array:
    """Return what the chances are in proportion to. The mean is one, by `weight`."""
    root = np.sqrt(guess) + _ROUNDING
    return (1 - _EVENLY) * root / np.average(root, weights=weight) + _EVENLY


def _chances(sizes: Array, n: int) -> Array:
    """Return chances that sum to `n`, in proportion to `sizes` but for those that reach one."""
    descending = np.sort(sizes)[::-1]
    factors = (n - np.arange(n)) / np.cumsum(descending[::-1])[::-1][:n]
    chances = sizes * factors[np.argmax(factors * descending[:n] <= 1 + _ROUNDING)]
    return np.where(chances > _SURE, 1.0, chances)


def _systematic(chances: Array, n: int, rng: np.random.Generator) -> Array:
    """Return `n` distinct positions, each drawn with its chance."""
    sure, others = np.flatnonzero(chances == 1), np.flatnonzero(chances < 1)
    steps = rng.random() + np.arange(n - len(sure))
    reached = np.searchsorted(np.cumsum(chances[others])[:-1], steps)
    return np.append(sure, others[reached])
