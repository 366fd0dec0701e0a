"""Holding what we have read in users' terms against CVXPY's own values of them.

The solvers and the certificate share the arrays that the terms were compiled to, so they would
agree on the optimum of a misread term. The values of the expressions owe nothing to those arrays.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from ..data.arrays import Array
from ..data.errors import PucvxError
from ..program.losses import Surrogate
from ..program.risks_risk import Risk, SumOfMaxima
from ..program.sample import Sample
from .native_form import Penalty, Pieces
from .variables import Node, Variables, shortened
from .variables_valuation import Valuation

#: Two values of a term agree within this share of its size. Single precision must pass.
_AGREEMENT = 1e-5
#: They also agree within this share of the largest number on the way to them.
_ROUNDING = 1e-12


class Probe:
    """A point θ, with the values of any `others` variables, at which to compare two readings."""

    def __init__(
        self, theta: Array, others: Mapping[int, Array], variables: Variables, loss: Surrogate
    ) -> None:
        self.value = Valuation({**others, **variables.values(theta)})
        self.entries = variables.uncentred(theta)
        self._theta, self._design, self._loss = theta, variables.design, loss
        self._mean_losses: dict[tuple[Sample, float], float] = {}

    def total(self, risks: SumOfMaxima) -> float:
        """Return the value of a sum of risks."""
        maxima = (max(map(self._risk, pieces)) for pieces in risks.maxima)
        return self._risk(risks.plain) + sum(maxima)

    def _risk(self, risk: Risk) -> float:
        total = risk.constant + np.sum(risk.linear * self._theta)
        for sample, share, slope, tilt in risk.blocks:
            total += share * self._mean_loss(sample, tilt) if share else 0.0
            total += slope * (sample.mean[: self._design.size] @ self._theta + sample.mean_offset)
        return total

    def _mean_loss(self, sample: Sample, tilt: float) -> float:
        if (sample, tilt) not in self._mean_losses:
            loss = self._loss.tilted(tilt)
            self._mean_losses[sample, tilt] = sample.mean_loss(
                loss, *self._design.split(self._theta)
            )
        return self._mean_losses[sample, tilt]


class Reading(NamedTuple):
    """A user's `term`, and what we take the entries of its expression to be at a probe."""

    term: Node
    ours: Callable[[Probe], Array]

    @classmethod
    def as_risks(cls, term: Node, entries: Sequence[SumOfMaxima], sign: int = 1) -> "Reading":
        """Return the reading of a term whose entries, times `sign`, are sums of risks."""
        return cls(term, lambda probe: sign * np.array(list(map(probe.total, entries))))

    @classmethod
    def as_rows(cls, term: Node, rows: Penalty | Pieces, sign: int = 1) -> "Reading":
        """Return the reading of a term, times `sign`, as what the rows of a matrix make."""
        return cls(term, lambda probe: sign * rows.value(probe.entries))

    @classmethod
    def as_rewritten(cls, written: Node, rewritten: Node) -> "Reading":
        """Return the reading of a term as another that should equal it."""
        return cls(written, lambda probe: probe.value(_expression(rewritten)))


class Readings:
    """Some readings, which are checked at once at the `probes`, and later at each solution."""

    def __init__(self, readings: Sequence[Reading], probes: Sequence[Probe]) -> None:
        self._readings = readings
        self._sizes = [
            np.fmax.reduce([np.abs(probe.value(_expression(term))) for probe in probes])
            for term, _ in readings
        ]
        for probe in probes:
            self.check(probe)

    def check(self, probe: Probe) -> None:
        """Raise if some reading differs from CVXPY's value."""
        for (term, read), size in zip(self._readings, self._sizes, strict=True):
            expression = _expression(term)
            ours, theirs = read(probe), probe.value(expression)
            with np.errstate(invalid="ignore"):  # outside its domain, a term has no value
                excess = np.abs(ours - theirs) - _AGREEMENT * np.fmax(size, np.abs(theirs))
            if (excess > 0).any() and (excess > _ROUNDING * probe.value.peak(expression)).any():
                worst = np.nanargmax(excess)
                raise PucvxError(
                    f"pucvx misreads the term {shortened(term)}: it takes it to be "
                    f"{ours[worst]:.6g} at a point where CVXPY {cp.__version__} gives "
                    f"{theirs[worst]:.6g}, so no answer could be trusted. Write the term with "
                    "other atoms, or solve to_cvxpy() without a certificate."
                )


def _expression(term: Node) -> cp.Expression:
    return term.expr if isinstance(term, cp.Constraint) else term
