"""Populations whose Bayes classifier and risks are known, for checking theory against optima.

A classifier here is anything with a `decision_function`, or a function from rows to scores.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from .data.arrays import Array, read_only, to_dense
from .data.errors import InputError
from .data.samples import PUData
from .data.scenario import Scenario, risk_weights, scenarios_in
from .data.validation import (
    Seed,
    as_numbers,
    check_choice,
    check_columns,
    check_count,
    check_matrix,
    check_number,
    check_random_state,
    check_share,
    check_type,
    check_weights,
)
from .program.losses import Surrogate
from .program.own_loss import Loss, resolve_loss

__all__ = ["FinitePopulation", "GaussianPopulation", "Population"]


class _HasScores(Protocol):
    def decision_function(self, X: Array, /) -> Array: ...


#: A model, or a function from rows to scores that are positive where it flags.
Scoring: TypeAlias = _HasScores | Callable[[Array], Array]


class Population(ABC):
    """A distribution of positives and one of negatives. The priors are not part of it."""

    def posterior(self, X: ArrayLike, prior: float) -> Array:
        """Return the probability that each row is positive, when that class has share `prior`.

        Parameters
        ----------
        X : array-like
            Points of the population, one a row.
        prior : float
            The share of positives.
        """
        return special.expit(self._log_odds(X) + special.logit(check_share("prior", prior)))

    def density_ratio(self, X: ArrayLike, train_prior: float) -> Array:
        """Return pos(x)/unl(x) for each row.

        Parameters
        ----------
        X : array-like
            Points of the population, one a row.
        train_prior : float
            The share of positives among the unlabeled rows.
        """
        return self.posterior(X, train_prior) / check_share("train_prior", train_prior)

    def bayes_classifier(self, scenario: Scenario) -> Callable[[ArrayLike], Array]:
        """Return the function from rows to scores that is positive where flagging costs less.

        Parameters
        ----------
        scenario : Scenario
            The priors and costs.
        """
        check_type("scenario", scenario, Scenario)
        offset = special.logit(scenario.as_shift().test_prior)
        return lambda X: self._log_odds(X) + offset

    def bayes_risk(self, scenario: Scenario) -> float:
        """Return the least 0-1 risk that any classifier has.

        Parameters
        ----------
        scenario : Scenario
            The priors and costs.
        """
        return self.risk(self.bayes_classifier(scenario), scenario)

    def neyman_pearson_risk(self, false_alarm_rate: float) -> float:
        """Return the least miss rate of any randomised classifier within a false alarm rate.

        Parameters
        ----------
        false_alarm_rate : float
            The share of negatives that may be flagged.
        """
        if not 0 <= check_number("false_alarm_rate", false_alarm_rate) <= 1:
            raise InputError(f"false_alarm_rate must lie between 0 and 1, got {false_alarm_rate}.")
        return self._least_misses(false_alarm_rate)

    def minimax_risk(self, scenarios: Sequence[Scenario]) -> float:
        """Return the least that any randomised classifier's largest risk in the scenarios can be.

        Their training priors play no part, as in `risk`.

        Parameters
        ----------
        scenarios : sequence of Scenario
            The test priors and costs to guard against.

        Examples
        --------
        >>> scenarios = [Scenario(0.4, 0.2), Scenario(0.4, 0.8)]
        >>> round(GaussianPopulation(1, -1).minimax_risk(scenarios), 3)
        0.159
        """
        a, c, d = np.transpose([risk_weights(each) for each in scenarios_in(scenarios)])

        def worst(alarms: float) -> float:
            return float((a * self._least_misses(alarms) + (d - c) * alarms).max())

        low = 0.0
        high = 1.0
        for _ in range(100):  # it is convex, but has kinks that a smooth method would stall on
            left = (2 * low + high) / 3
            right = (low + 2 * high) / 3
            if worst(left) < worst(right):
                high = right
            else:
                low = left
        return worst(low)

    def risk(self, classifier: Scoring, scenario: Scenario) -> float:
        r"""Return $c_{fn}\pi' P(g \le 0 \mid +) + c_{fp}(1-\pi') P(g > 0 \mid -)$.

        Parameters
        ----------
        classifier : model or callable
            Anything with a `decision_function`, or a function from rows to scores.
        scenario : Scenario
            The priors and costs.
        """
        check_type("scenario", scenario, Scenario)
        a, c, d = risk_weights(scenario)
        positives, negatives = self._scores(_score_function(classifier))
        return a * (1 - positives.flagged()) + (d - c) * negatives.flagged()

    def surrogate_risk(
        self,
        classifier: Scoring,
        scenario: Scenario,
        *,
        loss: str | Loss = "double_hinge",
        formulation: str = "convex",
    ) -> float:
        """Return the population value of the risk that `pucvx.risk_problem` estimates.

        Parameters
        ----------
        classifier : model or callable
            Anything with a `decision_function`, or a function from rows to scores.
        scenario : Scenario
            The priors and costs.
        loss, formulation
            As for `pucvx.risk_problem`.
        """
        check_type("scenario", scenario, Scenario)
        weights = risk_weights(scenario)
        surrogate = resolve_loss(loss)
        if check_choice("formulation", formulation, ("convex", "literal")) == "convex":
            surrogate = surrogate.tilted(weights.tilt)
            weights = weights.tilted
        positives, negatives = self._scores(_score_function(classifier))
        alarms = negatives.mean_loss(surrogate) + negatives.mean + surrogate.offset
        return weights.a * positives.mean_loss(surrogate) + (weights.d - weights.c) * alarms

    def sample(
        self, n_positive: int, n_unlabeled: int, train_prior: float, *, random_state: Seed = None
    ) -> PUData:
        """Draw independent positive and unlabeled samples.

        Parameters
        ----------
        n_positive, n_unlabeled : int
            The sizes of the two samples.
        train_prior : float
            The share of positives among the unlabeled rows.
        random_state : int or Generator, optional
            Seeds the draw.
        """
        rng = check_random_state(random_state)
        positive = self._draw(np.ones(check_count("n_positive", n_positive), dtype=bool), rng)
        unlabeled, _ = self.sample_labeled(n_unlabeled, train_prior, random_state=rng)
        return PUData(positive, unlabeled)

    def sample_labeled(
        self, n_rows: int, prior: float, *, random_state: Seed = None
    ) -> tuple[Array, Array]:
        """Draw rows and their labels, +1 with probability `prior` and otherwise -1.

        Parameters
        ----------
        n_rows : int
            How many rows to draw.
        prior : float
            The share of positives.
        random_state : int or Generator, optional
            Seeds the draw.
        """
        rng = check_random_state(random_state)
        positive = rng.random(check_count("n_rows", n_rows)) < check_share("prior", prior)
        return self._draw(positive, rng), np.where(positive, 1, -1)

    @abstractmethod
    def _log_odds(self, X: ArrayLike) -> Array:
        """Return log(pos(x)/neg(x))."""

    @abstractmethod
    def _least_misses(self, alarms: float) -> float:
        """Return the miss rate of the likelihood-ratio test with this false alarm rate."""

    @abstractmethod
    def _draw(self, positive: Array, rng: np.random.Generator) -> Array:
        """Draw one row for each class indicator."""

    @abstractmethod
    def _scores(self, score: Callable[[Array], Array]) -> list["_Law"]:
        """Return the law of the score among positives and among negatives."""


class FinitePopulation(Population):
    """Two distributions on finitely many points. All its risks are exact.

    Parameters
    ----------
    positive, negative : array-like
        Each class's mass at each point; normalised to sum to one.
    points : array-like, optional
        One distinct row a point. By default the rows of the identity matrix, on which a linear
        model can be any function.

    Examples
    --------
    >>> import pucvx
    >>> population = FinitePopulation([0.6, 0.3, 0.1], [0.1, 0.3, 0.6])
    >>> scenario = pucvx.Scenario(0.7, 0.3)
    >>> solution = pucvx.risk_problem(population.data(0.7), scenario, lam=0).solve()
    >>> round(population.risk(solution, scenario), 9), round(population.bayes_risk(scenario), 9)
    (0.19, 0.19)
    """

    def __init__(
        self, positive: ArrayLike, negative: ArrayLike, points: ArrayLike | None = None
    ) -> None:
        size = as_numbers("positive", positive).size
        rows = check_matrix("points", np.eye(size) if points is None else points)
        self.points = read_only(to_dense(rows).copy())
        self.positive = check_weights("positive", positive, len(self.points))
        self.negative = check_weights("negative", negative, len(self.points))
        self._index = {tuple(point): i for i, point in enumerate(self.points)}
        if len(self._index) < len(self.points) or not (self.positive + self.negative).all():
            raise InputError("points must be distinct and have mass. Merge or drop the others.")

    def data(self, train_prior: float) -> PUData:
        """Return the whole population as weighted samples, so that optima on it are exact.

        Parameters
        ----------
        train_prior : float
            The share of positives among the unlabeled rows.
        """
        prior = check_share("train_prior", train_prior)
        mixture = prior * self.positive + (1 - prior) * self.negative
        return PUData(
            self.points, self.points, positive_weight=self.positive, unlabeled_weight=mixture
        )

    def _log_odds(self, X: ArrayLike) -> Array:
        rows = to_dense(check_columns("X", X, self.points.shape[1], "the population"))
        index = [self._index.get(tuple(row), -1) for row in rows]
        if -1 in index:
            raise InputError(f"Row {index.index(-1)} of X is not one of the population's points.")
        with np.errstate(divide="ignore"):
            return np.log(self.positive[index]) - np.log(self.negative[index])

    def _least_misses(self, alarms: float) -> float:
        order = np.argsort(np.arctan2(self.negative, self.positive))
        costs = self.negative[order]
        gains = self.positive[order]
        left = np.maximum(alarms - (np.cumsum(costs) - costs), 0)
        flagged = np.divide(left, costs, out=np.ones_like(left), where=left < costs)
        return float(gains @ (1 - flagged))

    def _draw(self, positive: Array, rng: np.random.Generator) -> Array:
        draws = [rng.choice(len(p), len(positive), p=p) for p in (self.positive, self.negative)]
        return self.points[np.where(positive, *draws)]

    def _scores(self, score: Callable[[Array], Array]) -> list["_Law"]:
        values = np.asarray(score(self.points), dtype=float)
        return [_DiscreteScores(values, mass) for mass in (self.positive, self.negative)]


class GaussianPopulation(Population):
    """Two normal classes with one covariance, so that the Bayes boundary is a hyperplane.

    The risks of a classifier with affine scores are in closed form, or for a loss that has
    none, a one-dimensional integral. Those of any other are sums over 65,536 Sobol points,
    good to about three decimals.

    Parameters
    ----------
    positive_mean, negative_mean : float or array-like
        The class means.
    covariance : float or array-like
        A positive definite matrix, or a multiple of the identity.

    Examples
    --------
    >>> import pucvx
    >>> round(GaussianPopulation(1, -1).bayes_risk(pucvx.Scenario(0.7, 0.3)), 3)
    0.139
    """

    def __init__(
        self, positive_mean: ArrayLike, negative_mean: ArrayLike, covariance: ArrayLike = 1.0
    ) -> None:
        first = check_matrix("positive_mean", np.reshape(positive_mean, (1, -1)))
        size = first.shape[1]
        other = np.reshape(negative_mean, (1, -1))
        second = check_columns("negative_mean", other, size, "positive_mean")
        self.positive_mean = read_only(to_dense(first)[0].copy())
        self.negative_mean = read_only(to_dense(second)[0].copy())
        matrix = as_numbers("covariance", covariance)
        self.covariance = matrix = read_only(matrix * (np.eye(size) if matrix.ndim == 0 else 1))
        symmetric = matrix.shape == (size, size) and np.allclose(matrix, matrix.T)
        if not (symmetric and np.linalg.eigvalsh(matrix)[0] > 0):
            raise InputError(
                f"covariance must be a positive number or a {size} x {size} symmetric positive "
                "definite matrix."
            )
        self._root = np.linalg.cholesky(matrix)

    def _log_odds(self, X: ArrayLike) -> Array:
        rows = check_columns("X", X, len(self._root), "the population")
        normal = np.linalg.solve(self.covariance, self.positive_mean - self.negative_mean)
        return rows @ normal - (self.positive_mean + self.negative_mean) @ normal / 2

    def _least_misses(self, alarms: float) -> float:
        apart = np.linalg.solve(self._root, self.positive_mean - self.negative_mean)
        return float(special.ndtr(-special.ndtri(alarms) - np.linalg.norm(apart)))

    def _draw(self, positive: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(positive), len(self._root))) @ self._root.T
        return np.where(positive[:, None], self.positive_mean, self.negative_mean) + noise

    @cached_property
    def _nodes(self) -> Array:
        """Sobol points of the standard normal distribution."""
        return special.ndtri(stats.qmc.Sobol(len(self._root), seed=0).random_base2(16) + 1e-12)

    def _scores(self, score: Callable[[Array], Array]) -> list["_Law"]:
        return [self._law(score, mean) for mean in (self.positive_mean, self.negative_mean)]

    def _law(self, score: Callable[[Array], Array], mean: Array) -> "_Law":
        """Return the law of the score in one class. It is normal if the score is affine."""
        values = np.asarray(score(mean + self._nodes @ self._root.T), dtype=float)
        centre, *steps = score(mean + np.vstack([np.zeros(len(mean)), self._root.T]))
        slope = np.array(steps, dtype=float) - centre
        misfit = np.abs(centre + self._nodes @ slope - values).max()
        if slope.any() and misfit <= 1e-10 * np.abs(values).max():
            return _NormalScores(float(centre), float(np.linalg.norm(slope)))
        return _DiscreteScores(values, np.full(len(values), 1 / len(values)))


class _DiscreteScores:
    """The law of a score that takes finitely many values."""

    def __init__(self, values: Array, mass: Array) -> None:
        self.values = values[mass > 0]
        self.mass = mass[mass > 0]
        self.mean = float(self.mass @ self.values)

    def flagged(self) -> float:
        return float(self.mass @ (self.values > 0))

    def mean_loss(self, loss: Surrogate) -> float:
        return float(self.mass @ loss.value(self.values))


class _NormalScores(NamedTuple):
    """The law of an affine score in a normal class."""

    mean: float
    spread: float

    def flagged(self) -> float:
        return float(special.ndtr(self.mean / self.spread))

    def mean_loss(self, loss: Surrogate) -> float:
        return loss.normal_mean(self.mean, self.spread)


_Law: TypeAlias = _DiscreteScores | _NormalScores


def _score_function(classifier: Scoring) -> Callable[[Array], Array]:
    return classifier.decision_function if hasattr(classifier, "decision_function") else classifier
