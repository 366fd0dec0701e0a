"""What `warm_start=True` keeps of a fit, and how a later fit knows that it has the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from ..data.arrays import Array
from ..data.samples import PUData
from .folds import Folds, fingerprints
from .search import Outcome


@dataclass(frozen=True, eq=False)
class Warm:
    """An `outcome` under some `settings`, of the `rows` that had these fingerprints and `folds`.

    A fit with no prior may have found the `bound` that the marks put on it.
    """

    outcome: Outcome
    settings: Mapping[str, object]
    rows: Array
    folds: Folds
    bound: float | None = None

    @classmethod
    def of(
        cls, outcome: Outcome, settings: Mapping[str, object], rows: PUData, folds: Folds
    ) -> "Warm":
        """Keep the part of an outcome that no verdict has shaped, if there is one."""
        outcome = outcome.of_marks or outcome
        held_out = replace(outcome.held_out, rows=outcome.held_out.rows.without_columns())
        return cls(replace(outcome, held_out=held_out), settings, _fingerprints(rows), folds)

    def for_refit(self, settings: Mapping[str, object], rows: PUData) -> "Warm | None":
        """Return this with each row in its old fold, if the settings and the rows are the same."""
        if not all(_is_same(self.settings[name], value) for name, value in settings.items()):
            return None
        if np.array_equal(now := _fingerprints(rows), self.rows):
            return self
        # A user's own splits go by position, so only folds that were drawn can follow a sort.
        is_drawn = isinstance(settings["cv"], int) and len(self.folds.holder) == len(now)
        if not (is_drawn and np.array_equal(np.sort(now), np.sort(self.rows))):
            return None
        was_at = np.argsort(self.rows)[np.argsort(np.argsort(now))]
        held_out = self.outcome.held_out
        moved = held_out.rows.changed(origin=np.argsort(was_at)[held_out.rows.index])
        outcome = replace(self.outcome, held_out=replace(held_out, rows=moved))
        return Warm(outcome, settings, now, Folds(self.folds.holder[was_at]), self.bound)


def _fingerprints(rows: PUData) -> Array:
    """Return a number for each row, of its cells, its weight, its group and its mark."""
    ledger = rows.sampling.ledger
    groups = rows.sampling.groups
    known = [
        rows.kind,
        rows.weight,
        0 if groups is None else 1 + groups,
        ledger.late if ledger else 0,
    ]
    return 3 * fingerprints(rows.X) + fingerprints(np.transpose(np.broadcast_arrays(*known)))


def _is_same(first: object, second: object) -> bool:
    return first is second or (isinstance(first, str | Real) and first == second)
