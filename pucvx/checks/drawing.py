"""Drawing rows to check, with known chances."""

import numpy as np

from ..data.arrays import Array
from ..data.partitions import ENOUGH_ROWS
from ..data.validation import Seed, check_random_state

#: This share of the draws is spread evenly, so that they also look where no marks are.
_EVENLY = 0.4
#: The pool of a large table has at least so many rows for each that is drawn from it.
_POOLED_FOR_A_DRAW = 10
#: A chance so near to one is certainty.
_SURE = 1 - 1e-9
#: What rounding may add to a chance of one. It also keeps guesses of zero from summing to nothing.
_ROUNDING = 1e-12


def generator_after(n_rounds: int, random_state: Seed) -> np.random.Generator:
    """Return random numbers for the round after so many, which no earlier one has used."""
    return check_random_state(random_state).spawn(1 + n_rounds)[-1]


def draw(guess: Array, weight: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return `n` of the rows that have a `weight`, and each row's chance of being among them.

    Chances in proportion to the root of a right `guess` at each label would give a total the least
    variance. Drawing at even steps along the guesses spreads the rows over them.
    """
    sizes = weight * priorities(guess, weight)
    n_pooled = max(ENOUGH_ROWS, _POOLED_FOR_A_DRAW * n)
    if np.count_nonzero(weight) <= n_pooled:
        return _along(guess, sizes, n, rng)
    return _through_a_pool(guess, sizes, n, n_pooled, rng)


def priorities(guess: Array, weight: Array) -> Array:
    """Return what the chances are in proportion to. The mean is one, by `weight`."""
    root = np.sqrt(guess) + _ROUNDING
    return (1 - _EVENLY) * root / np.average(root, weights=weight) + _EVENLY


def _along(guess: Array, sizes: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return `n` rows at even steps along the guesses, and all rows' chances by their `sizes`."""
    order = np.lexsort((rng.random(len(guess)), guess))  # ties are shuffled
    order = order[sizes[order] > 0]
    chances = _chances(sizes.astype(float), n)
    return np.sort(order[systematic(chances[order], n, rng)]), chances


def _through_a_pool(
    guess: Array, sizes: Array, n: int, n_pooled: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw in two phases, so that a large table need not be put in order of its guesses.

    About `n_pooled` rows are drawn independently, and the `n` from those. A row of the pool has
    the product of its two chances (Särndal, Swensson and Wretman, 1992).
    """
    chances = _chances(sizes, n_pooled)
    pool = np.flatnonzero(rng.random(len(chances), dtype=np.float32) < chances)
    first = chances[pool].astype(float)
    rows, second = _along(guess[pool], sizes[pool] / first, n, rng)
    chances *= n / n_pooled  # what the other rows could expect; it enters only the variance
    chances[pool] = first * second
    return pool[rows], chances


def _chances(sizes: Array, n: int) -> Array:
    """Return chances that sum to `n`, in proportion to `sizes` but for those that reach one."""
    chances = sizes * _factor(sizes, n)
    chances[chances > _SURE] = 1
    return chances


def _factor(sizes: Array, n: int) -> float:
    """Return the chance for a unit of size, once the fewest possible rows are taken for sure."""
    ascending = np.sort(sizes)
    largest = ascending[-n:].astype(float)
    totals = ascending[:-n].sum(dtype=float) + np.cumsum(largest)  # of the rows up to each
    factors = np.arange(1, n + 1) / totals
    return float(factors[np.flatnonzero(factors * largest <= 1 + _ROUNDING)[-1]])


def systematic(chances: Array, n: int, rng: np.random.Generator) -> Array:
    """Return `n` distinct positions, each drawn with its chance."""
    sure = np.flatnonzero(chances == 1)
    others = np.flatnonzero(chances < 1)
    steps = rng.random() + np.arange(n - len(sure))
    reached = np.searchsorted(np.cumsum(chances[others])[:-1], steps)
    return np.append(sure, others[reached])
