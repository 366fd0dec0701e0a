"""The unit of an objective that a user wrote, read off the program itself.

It grows in proportion to the objective, and the units of the columns cancel in it. So neither a
multiple of the objective nor a change of those units changes the certificate's verdict.
"""

import numpy as np

from ..data.arrays import Array, column_squares
from .program import Program

#: A significant change is this share of what a typical move of the variables brings.
_SIGNIFICANT = 0.1
#: The unit follows the objective down to this share of the least that any part of it brings.
#: It needs some floor, because no point could be within a share of an optimum of zero.
_FLOOR = 1e-3
#: A nearly empty column makes its typical move huge, so no part counts for more medians than this.
_OUTLIER = 1e3


def in_its_own_unit(program: Program) -> Program:
    """Return the program with the unit of its whole objective, and the floor of that unit."""
    # Without the ridge, the size of a typical move does not depend on the unit.
    typical = program.rescaled(lam=0.0).typical
    parts = np.append(_of_losses(program), _of_variables(program, typical))
    if not parts.any():
        parts = program.ridge * typical[: program.base.size] ** 2 / 2
    parts = parts[parts > 0] if parts.any() else np.ones(1)
    total = np.minimum(parts, _OUTLIER * np.median(parts)).sum()
    # Under very unequal costs, the optimum is of the size of the cheaper error's weight. That is
    # the weight of one sample, or of the lighter side of a tilted loss.
    shares = np.abs(program.table.shares[: len(program.objective.risks)]).max(axis=0)
    # A column at a tilt of 0 or 1 is one side already.
    shares = shares * [2 * min(tilt, 1 - tilt) or 1.0 for tilt in program.tilts]
    least = shares.min(initial=parts.min(), where=shares > 0)
    return program.rescaled(unit=_SIGNIFICANT * total, least_unit=_FLOOR * least)


def _of_losses(program: Program) -> Array:
    """Return the weight on losses of the plain risk, and the greatest under each maximum."""
    sizes = program.table.sizes
    return np.array([sizes[0], *(sizes[1:][run].max() for run in program.simplices.runs)])


def _of_variables(program: Program, typical: Array) -> Array:
    """Return what a typical move of each variable adds to the objective, losses and ridge aside."""
    n, extension = program.base.size, program.extension
    slopes, curvatures = np.zeros((2, len(typical)))
    slopes[:n] = sum(np.abs(risk.linear) for risk in program.objective.risks)
    if extension is not None:
        slopes += np.abs(extension.c)
        curvatures += column_squares(extension.root)
    changes = slopes * typical + curvatures * typical**2 / 2
    penalties = [t.set.support(t.operator.size(typical)) for t in program.terms if not t.on_scores]
    return np.append(changes, penalties)
