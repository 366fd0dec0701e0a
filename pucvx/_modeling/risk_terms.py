"""The part of a user's terms that a program can hold as risks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._program.program import Program
from .._program.risk import Risk, sum_of_maxima
from .._task.arrays import Array
from .affine import RELATIONS
from .expressions import RiskReader, addends, has_risk


@dataclass(frozen=True, eq=False)
class RiskTerms:
    """The pieces of a maximum to add to the `objective`, and the `caps` of each constraint.

    The caps are by the constraint's id, and then by its entry.
    """

    objective: tuple[Risk, ...]
    caps: dict[int, list[tuple[Risk, ...]]]

    @classmethod
    def split(
        cls, reader: RiskReader | None, costs: Sequence[Any], constraints: Sequence[Any]
    ) -> tuple["RiskTerms", list[Any], list[Any]]:
        """Return what `reader` can read of the terms, and the costs and constraints that remain."""
        if reader is None:
            return cls((), {}), list(costs), list(constraints)
        risky, others = ([c for c in costs if has_risk(c) == wanted] for wanted in (True, False))
        objective: tuple[Risk, ...] = ()
        for addend in (addend for cost in risky for addend in addends(cost)):
            if found := reader.entries(addend):
                objective = sum_of_maxima(objective, found[0]) if objective else found[0]
            else:
                others.append(addend)
        caps = {
            c.id: found
            for c in constraints
            if has_risk(c) and type(c) in RELATIONS
            if (found := reader.entries(c.expr, RELATIONS[type(c)][1]))
        }
        return cls(objective, caps), others, [c for c in constraints if c.id not in caps]

    def added_to(self, program: Program, replaces_risk: bool) -> Program:
        """Return a builder's program with these risks beside its own, or in their place."""
        if replaces_risk:
            size = max((risk.size for risk in self.objective), default=0.0)
            program = replace(program.without_risk(), unit=size / 10 or program.unit)
        caps = tuple(risk for entries in self.caps.values() for each in entries for risk in each)
        max_of = sum_of_maxima(program.max_of, self.objective) or program.max_of
        return replace(program, max_of=max_of, caps=caps)

    def prices(self, multipliers: Any) -> dict[int, Array]:
        """Return each constraint's dual by its id, given the multipliers of all caps."""
        left = iter(() if multipliers is None else multipliers)
        return {
            key: np.array([sum(next(left, np.nan) for _ in each) for each in entries])
            for key, entries in self.caps.items()
        }
