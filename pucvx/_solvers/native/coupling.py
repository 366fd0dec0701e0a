"""How a maximum of risks, and caps on risks, enter the interior-point method.

Each risk is a linear constraint ``value − level + slack = 0`` on θ and on the kinks' offsets. The
level is the objective for the risks under the maximum, and zero for the caps. Their multipliers,
the `mix`, set the rows' weights and so the width of every kink's box. They are few, so they border
the Newton system with a few more solves by the same factorisation.
"""

from collections.abc import Callable

import numpy as np

from ..._program.factoring import Solve
from ..._program.program import Program
from ..._task.arrays import Array


def first_mix(program: Program) -> Array:
    """Return multipliers that give each cap about the weight of the objective."""
    sizes, count = np.array([risk.size for risk in program.risks]), len(program.max_of)
    of_caps = max(sizes[:count].max(), program.unit) / np.where(sizes > 0, sizes, 1)[count:]
    return np.append(np.full(count, 1 / count), of_caps)


class Coupling:
    """The risks' part of an iterate. `sides` holds what each offset adds to each risk."""

    def __init__(self, program: Program, sides: Array, product: float) -> None:
        self.mix, self._sides = first_mix(program), sides
        self.slack, self._level = product / self.mix, 0.0
        self._linear = np.array([risk.linear for risk in program.risks])
        self._constant = np.array([risk.constant for risk in program.risks])
        self._under = 1.0 * (np.arange(len(self.mix)) < len(program.max_of))

    @property
    def linear(self) -> Array:
        """The linear term of the Lagrangian."""
        return self.mix @ self._linear

    def border(
        self, ratio: Array, bend: Array, adjoint: Callable[[Array], Array], solve: Solve
    ) -> None:
        """Eliminate the offsets and θ, given each offset's `ratio` to its room."""
        self._tilt = bend * (ratio[0] * self._sides[0] - ratio[1] * self._sides[1])
        rows = self._linear - np.array([adjoint(each) for each in self._tilt])
        self._solved = np.array([solve(row) for row in rows])
        width = self._sides.sum(axis=0)
        inner = rows @ self._solved.T + (width * ratio[0] * ratio[1] * bend) @ width.T
        inner += np.diag(self.slack / self.mix)
        self._matrix = np.block([[inner, self._under[:, None]], [self._under, 0]])

    def direction(
        self, theta: Array, offset: Array, shift: Array, product: Array
    ) -> tuple[Array, Array, float]:
        """Return the steps of the mix, the slack and the level.

        `theta` is where a step would lead if the mix stood still, and `offset` if the rooms did.
        The slopes would then move by ``bend·shift``.
        """
        values = self._linear @ theta + self._constant
        values += self._sides[0] @ offset[0] + self._sides[1] @ offset[1] - self._tilt @ shift
        excess = values - self._level * self._under + product / self.mix
        try:
            *d_mix, d_level = np.linalg.solve(self._matrix, np.append(excess, 0))
        except np.linalg.LinAlgError:  # the path has come to its end
            *d_mix, d_level = np.full(len(self._matrix), np.nan)
        return np.array(d_mix), (product - self.slack * d_mix) / self.mix - self.slack, d_level

    def effects(self, d_mix: Array) -> tuple[Array, Array, Array]:
        """Return what a step of the mix adds to those of θ, the slopes and the rooms."""
        return -d_mix @ self._solved, -d_mix @ self._tilt, d_mix @ self._sides

    def move(self, length: float, d_mix: Array, d_slack: Array, d_level: float) -> None:
        """Take a step."""
        self.mix, self.slack = self.mix + length * d_mix, self.slack + length * d_slack
        self._level += length * d_level
