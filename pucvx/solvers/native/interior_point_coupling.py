"""How maxima of risks, and caps on risks, enter the interior-point method.

Each such risk is a linear constraint ``value − level + slack = 0`` on θ and on the kinks' primal
slacks. Each maximum has a level of its own, which the objective adds up, and that of a cap is zero.
Their multipliers, the `mix`, set the rows' weights and so the width of every kink's box. They are
few, so they border the Newton system with a few more solves by the same factorisation.
"""

from collections.abc import Callable

import numpy as np

from ...data.arrays import Array
from ...program.linear_systems_factoring import Solve
from ...program.program import Program


def first_mix(program: Program) -> dict[str, Array]:
    """Return multipliers that give each cap about the weight of the objective."""
    sizes = program.table.sizes
    of_objective = max(program.of_objective(sizes), program.unit)
    of_caps = of_objective / np.where(sizes > 0, sizes, 1)[len(program.objective.risks) :]
    return {"max_of": program.simplices.centre(), "caps": of_caps}


class Coupling:
    """The risks' part of an iterate.

    Each risk is a combination, by `shares`, of a few weighted sums of losses. `sides` holds what
    each primal slack adds to each of those.
    """

    def __init__(self, program: Program, shares: Array, sides: Array, product: float) -> None:
        self.mix = np.concatenate([*first_mix(program).values()])
        self._shares, self._sides = shares, sides
        table, owner = program.table, program.simplices.owner
        self._plain, self._linear = table.linear[0], table.linear[1:]
        self._constant = table.constant[1:]
        #: For each risk, a one under the maximum that it belongs to.
        self._under = np.zeros((len(self.mix), len(program.objective.maxima)))
        self._under[np.arange(len(owner)), owner] = 1
        self.slack, self._levels = product / self.mix, np.zeros(self._under.shape[1])

    @property
    def linear(self) -> Array:
        """The linear term of the Lagrangian."""
        return self._plain + self.mix @ self._linear

    def border(
        self, ratio: Array, curvature: Array, adjoints: Callable[[Array], Array], solve: Solve
    ) -> None:
        """Eliminate the slacks and θ, given each primal slack's `ratio` to its dual one."""
        self._tilt = curvature * (ratio[0] * self._sides[0] - ratio[1] * self._sides[1])
        rows = self._linear - self._shares @ adjoints(self._tilt)
        self._solved = np.array([solve(row) for row in rows])
        width, under = self._sides.sum(axis=0), self._under
        of_slacks = (width * (ratio[0] * ratio[1] * curvature)) @ width.T
        inner = rows @ self._solved.T + self._shares @ of_slacks @ self._shares.T
        inner += np.diag(self.slack / self.mix)
        self._matrix = np.block([[inner, under], [under.T, np.zeros((under.shape[1],) * 2)]])

    def direction(
        self, theta: Array, primal: Array, shift: Array, product: Array
    ) -> tuple[Array, Array, Array]:
        """Return the steps of the mix, the slack and the levels.

        `theta` is where a step would lead if the mix stood still, and `primal` is where the primal
        slacks would be if the dual ones did. The slopes would then move by ``curvature·shift``.
        """
        losses = self._sides[0] @ primal[0] + self._sides[1] @ primal[1] - self._tilt @ shift
        values = self._linear @ theta + self._constant + self._shares @ losses
        excess = values - self._under @ self._levels + product / self.mix
        try:
            step = np.linalg.solve(self._matrix, np.append(excess, 0 * self._levels))
        except np.linalg.LinAlgError:  # the path has come to its end
            step = np.full(len(self._matrix), np.nan)
        d_mix, d_levels = step[: len(self.mix)], step[len(self.mix) :]
        return d_mix, (product - self.slack * d_mix) / self.mix - self.slack, d_levels

    def effects(self, d_mix: Array) -> tuple[Array, Array, Array]:
        """Return what a step of the mix adds to those of θ, the slopes and the dual slacks."""
        d_sums = d_mix @ self._shares
        return -d_mix @ self._solved, -d_sums @ self._tilt, d_sums @ self._sides

    def move(self, length: float, d_mix: Array, d_slack: Array, d_levels: Array) -> None:
        """Take a step."""
        self.mix, self.slack = self.mix + length * d_mix, self.slack + length * d_slack
        self._levels += length * d_levels
