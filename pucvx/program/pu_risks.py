"""The risks and rates of one model on one set of samples, as parts of a program."""

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Array, Matrix, RowVector, is_dask, issparse, row_blocks, stack_rows
from ..data.errors import InputError
from ..data.samples import PUData
from ..data.scenario import RiskWeights, Scenario, negatives_weight, risk_weights
from ..data.validation import check_positive
from ..features.maps import ChainMap, FeatureMap, LinearMap, ScaleMap
from .losses import LEVEL, Surrogate
from .risks import Block, Risk, SumOfMaxima
from .sample import DaskSample, Sample

#: Features with more entries than this (512 MB) are recomputed by blocks in every pass.
STORED_ENTRIES = 2**26
#: Two weights that differ by less than this share are equal but for rounding.
_ROUNDING = 1e-13
#: A mix with this much weight on one scenario is that scenario.
_PURE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Samples:
    """The known positives, the unlabeled rows and any known negatives.

    `shared` says where the rows of P are among those of U. It is empty for independent samples,
    and None if they are tied in some other way.
    """

    positive: Sample
    unlabeled: Sample
    negative: Sample | None = None
    shared: Array | None = None

    @classmethod
    def of(cls, rows: PUData, basis: FeatureMap, origin: Array | None) -> "Samples":
        """Return the features of `rows`, less any `origin`."""
        if origin is not None:
            basis = ChainMap(basis, ScaleMap(origin, np.ones_like(origin)))
        made = {
            name: _make_sample(X, weights, basis) for name, (X, weights) in rows.samples.items()
        }
        return cls(made["P"], made["U"], made.get("N"), _shared(rows))

    @property
    def all(self) -> list[Sample]:
        """The samples that there are, in the order of the rows' multipliers."""
        return [each for each in (self.positive, self.unlabeled, self.negative) if each is not None]

    def pn_weight(self, scenarios: tuple[Scenario, ...], given: float | None) -> float:
        """Return the weight of the known negatives: that `given`, or else by their precision."""
        if self.negative is None:
            return 0.0
        if given is not None:
            return given
        sizes = (1 / float((sample.weights**2).sum()) for sample in self.all)
        return negatives_weight(max(each.train_prior for each in scenarios), 0.0, *sizes)


@dataclass(frozen=True, eq=False)
class EmpiricalRisks:
    """The risks on some `samples`, of whose risk on negatives the known ones take `pn_weight`.

    `scenarios` are those that the builder was given. A `clamped` risk has a second piece.
    """

    samples: Samples
    loss: Surrogate
    scenarios: tuple[Scenario, ...]
    pn_weight: float = 0.0
    clamped: bool = False

    def at_tilt(self, weights: RiskWeights, tilt: float = LEVEL) -> Risk:
        """Return the paper's risk, with the loss at a `tilt`."""
        a, c, d = weights
        rest = 1 - self.pn_weight
        of_positives = self._mean(self.samples.positive, a, -rest * c, tilt)
        of_unlabeled = self._mean(self.samples.unlabeled, 0.0, rest * d, tilt)
        return of_positives + of_unlabeled + self._of_negatives(weights, tilt)

    def worst(self, scenarios: tuple[Scenario, ...], *, is_literal: bool = False) -> SumOfMaxima:
        """Return the largest of the scenarios' risks. The clamps are its last pieces."""
        if len(set(scenarios)) > 1 and not self.loss.counts_errors:
            raise no_error_rate("The worst risk of several scenarios is asked for", self.loss)
        forms = [form_of(scenario, is_literal) for scenario in scenarios]
        kinds = [self.at_tilt, self._clamp] if self.clamped else [self.at_tilt]
        return SumOfMaxima.largest_of(kind(*form) for kind in kinds for form in forms)

    def miss_rate(self) -> SumOfMaxima:
        """Return the mean loss of P."""
        return SumOfMaxima(self._mean(self.samples.positive, 1.0, 0.0, LEVEL))

    def alert_rate(self) -> SumOfMaxima:
        """Return the mean loss of U, were it all negative."""
        return SumOfMaxima(self._mean(self.samples.unlabeled, 0.0, 1.0, LEVEL))

    def false_alarm_rate(self) -> SumOfMaxima:
        """Return the risk in which misses are free, at the worst of the training priors."""
        if not self.loss.counts_errors:
            raise no_error_rate("false_alarm_rate is asked for", self.loss)
        each = self.false_alarm_weights
        return SumOfMaxima.largest_of(self.at_tilt(w.tilted, w.tilt) for w in each)

    @property
    def false_alarm_weights(self) -> list[RiskWeights]:
        """The weights of that risk, for each of the training priors."""
        priors = dict.fromkeys(scenario.train_prior for scenario in self.scenarios)
        return [RiskWeights(0.0, prior / (1 - prior), 1 / (1 - prior)) for prior in priors]

    def counted(self, weights: RiskWeights, coef: Array, intercept: float) -> float:
        """Return the 0-1 risk of the classifier that flags the rows with a positive output."""
        a, c, d = weights
        samples = self.samples.all
        recall, alerts, *known = (s.mean_of(1.0 * (s.times(coef, intercept) > 0)) for s in samples)
        # With no c it is the share of U that is flagged, in which known negatives have no part.
        gamma = self.pn_weight if c else 0.0
        alarms = (1 - gamma) * (d * alerts - c * recall) + gamma * (d - c) * sum(known)
        return a * (1 - recall) + alarms

    def is_literal_convex(self, weights: RiskWeights) -> bool:
        """Tell whether the paper's risk has no concave term."""
        return all(block.share >= 0 for block in self.at_tilt(weights).blocks)

    def scenario_at(self, mix: Array) -> Scenario:
        """Return the scenario whose 0-1 risk is that of the builder's, summed by `mix`."""
        is_pure = mix.max() > _PURE or len(set(self.scenarios)) == 1
        return self.scenarios[np.argmax(mix)] if is_pure else _mixed(self.scenarios, mix)

    def _clamp(self, weights: RiskWeights, tilt: float) -> Risk:
        """Return the risk with that part of it at zero which P and U estimate for the negatives."""
        of_positives = self._mean(self.samples.positive, weights.a, 0.0, tilt)
        return of_positives + self._of_negatives(weights, tilt)

    def _of_negatives(self, weights: RiskWeights, tilt: float) -> Risk:
        if self.samples.negative is None:
            return Risk()
        share = self.pn_weight * (weights.d - weights.c)
        return self._mean(self.samples.negative, 0.0, share, tilt)

    def _mean(self, sample: Sample, as_positive: float, as_negative: float, tilt: float) -> Risk:
        """Return these multiples of a sample's mean loss, were it all positive or all negative."""
        share = as_positive + as_negative
        share = share if abs(share) > _ROUNDING * as_positive else 0.0
        constant = as_negative * self.loss.tilted(tilt).offset
        return Risk((Block(sample, share, as_negative, tilt),), constant=constant)


def form_of(scenario: Scenario, is_literal: bool) -> tuple[RiskWeights, float]:
    """Return the weights of a scenario's risk, and the tilt of its loss."""
    weights = risk_weights(scenario)
    return (weights, LEVEL) if is_literal else (weights.tilted, weights.tilt)


def check_pn_weight(given: float | None, rows: PUData) -> float | None:
    """Return the argument `pn_weight` of a builder."""
    if given is None:
        return None
    if (given := check_positive("pn_weight", given, or_zero=True)) > 1:
        raise InputError(f"pn_weight must lie between 0 and 1, got {given:g}.")
    if given and "N" not in rows.weights:
        raise InputError("pn_weight needs known negatives. Pass PUData(..., negative=...).")
    return given


def no_error_rate(what: str, loss: Surrogate) -> InputError:
    """Return the error for a use of a loss's values as if they were error rates."""
    return InputError(
        f"{what}, but the mean of {loss.title} is no error rate, and its scale differs from one "
        "scenario to the next. Use loss='double_hinge', whose risks are error rates. Or keep this "
        "loss, solve for one scenario, and move the threshold with retarget."
    )


def _shared(rows: PUData) -> Array | None:
    if not rows.sampling.single_sample:
        return np.arange(0) if rows.sampling.ledger is None else None
    is_plain = rows.sampling.ledger is None and "N" not in rows.weights
    return np.flatnonzero(rows.is_marked) if is_plain else None


def _make_sample(X: Matrix, weights: RowVector, basis: FeatureMap) -> Sample:
    """Return the sample of the features of `X`, stored if they fit."""
    if isinstance(basis, LinearMap):
        return DaskSample(X, weights) if is_dask(X) else Sample(basis.transform(X), weights)
    if is_dask(X):
        return DaskSample(X, weights, basis)
    if issparse(basis.transform(X[:1])):
        return Sample(basis.transform(X), weights)
    if X.shape[0] * basis.size > STORED_ENTRIES:
        return Sample(X, weights, basis)
    blocks = [basis.transform(X[block]) for block in row_blocks(X.shape[0], basis.size)]
    return Sample(blocks[0] if len(blocks) == 1 else stack_rows(blocks), weights)


def _mixed(scenarios: tuple[Scenario, ...], mix: Array) -> Scenario:
    """Return the scenario whose 0-1 risk is this mix of those of the `scenarios`."""
    a, c, d = mix @ np.array([risk_weights(scenario) for scenario in scenarios])
    test = float(mix @ [scenario.test_prior for scenario in scenarios])
    train = scenarios[0].train_prior
    if any(scenario.train_prior != train for scenario in scenarios):
        train = c / d
    return Scenario(train, test, cost_fn=a / test, cost_fp=(d - c) / (1 - test))
