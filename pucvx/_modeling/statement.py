"""A problem as it stands at one solve, with its multipliers under the names that users know."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._program.program import Point, Program
from .._task.arrays import Array
from .._task.errors import InputError
from .._task.matrices import as_numbers
from .model import Model

if TYPE_CHECKING:
    from .user_terms import CompiledTerms


@dataclass(frozen=True, eq=False)
class Statement:
    """A program with the user's terms in it, and the model that a solve gives its coefficients.

    For the literal risk, `warm_up` is the convex formulation whose solution it descends from.
    """

    program: Program
    blank: Model
    warm_up: Program | None = None
    terms: "CompiledTerms | None" = None

    def with_terms(self, terms: "CompiledTerms") -> "Statement":
        """Return the statement with a user's terms added."""
        program, warm_up = terms.block.added_to(self.program), self.warm_up
        return Statement(program, self.blank, warm_up and terms.block.added_to(warm_up), terms)

    def public_duals(self, point: Point) -> dict[str, Array]:
        """Return a point's multipliers as `Solution.duals` has them."""
        duals = {name: y for name, y in point.duals.items() if name in self._plain_shapes}
        if "max_of" in point.duals:
            duals["clamp"] = np.array(point.duals["max_of"][0])
        if self.terms and (y := self.terms.block.gather(point.duals)) is not None:
            duals["cones"] = y
        return duals

    def read_duals(self, duals: Mapping[str, Any] | None, n_rows: int) -> dict[str, Array]:
        """Undo `public_duals`, for whichever are given. The slopes are for `n_rows` rows."""
        shapes = self._plain_shapes | {"loss": (n_rows,)}
        shapes |= {"clamp": ()} if len(self.program.max_of) > 1 else {}
        shapes |= {"cones": (len(self.terms.block),)} if self.terms else {}
        given = _checked(duals, shapes)
        if (clamp := given.pop("clamp", None)) is not None:
            given["max_of"] = np.array([clamp, 1 - clamp])
        if self.terms and "cones" in given:
            given |= self.terms.block.scatter(given.pop("cones"))
        return given

    @cached_property
    def _plain_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the multipliers that users know by the program's own names."""
        hidden = {"max_of", *(self.terms.block.names if self.terms else ())}
        shapes = {"loss": (self.program.design.n_rows,)} | self.program.dual_shapes
        return {name: shape for name, shape in shapes.items() if name not in hidden}


def _checked(duals: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    if duals is not None and not isinstance(duals, Mapping):
        raise InputError(f"duals must be a dict like Solution.duals, with keys in {list(shapes)}.")
    given = {name: as_numbers(f"duals[{name!r}]", values) for name, values in (duals or {}).items()}
    for name, values in given.items():
        if values.shape != shapes.get(name):
            raise InputError(
                f"duals[{name!r}] with shape {values.shape} does not belong to this problem, "
                f"whose multipliers have the shapes {shapes}."
            )
    return given
