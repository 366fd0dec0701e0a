"""What a fitted estimator consists of, in plain values that need no scikit-learn."""

from dataclasses import dataclass
from typing import Any

from .._inference.gauge import PriorGauge
from .._modeling.model import Model
from .._selection.held_out import HeldOut


@dataclass(frozen=True, eq=False)
class Fit:
    """The model that predicts, and what cross-validation measured.

    A model from a version-1 file has no `held_out`.
    """

    model: Model
    gauge: PriorGauge
    held_out: HeldOut | None


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An estimator's class name, its parameters, its public fitted attributes and its fit."""

    name: str
    params: dict[str, Any]
    attributes: dict[str, Any]
    fit: Fit
