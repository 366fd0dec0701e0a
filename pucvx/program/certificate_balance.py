"""Multipliers under which no auxiliary variable has a gradient left.

Nothing need hold a user's own variables near the solver's point. So the least gradient on one makes
the dual bound minus infinity, and under nearly dependent constraints it does hide a far better
point. The multipliers are therefore moved until that gradient is gone. For a true optimum the move
is of the size of the solver's error. For a false one it is large, and opens the duality gap.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..data.arrays import Array, column_squares
from .program import Point, Program
from .sets_box import Equality
from .terms import Combinations
from .terms_term import Term

#: Constraints that differ by less than this share are the same but for rounding.
_SINGULAR = 1e-12
#: A multiplier that leaves its cone is dropped, and the others are moved again, so many times.
_ROUNDS = 4


class Balance(NamedTuple):
    """New `duals` of the terms, and a `shift` of the multipliers of the penalty's squares."""

    duals: dict[str, Array]
    shift: Array


def balanced(program: Program, point: Point) -> Balance:
    """Return the nearest multipliers that cancel the gradient of the auxiliary variables."""
    extension = program.extension
    assert extension is not None
    terms = [term for term in program.terms if isinstance(term.operator, Combinations)]
    matrices = [term.operator.matrix for term in terms if isinstance(term.operator, Combinations)]
    rows = sparse.vstack([sparse.csr_array(each) for each in (*matrices, extension.root)])
    rows = rows.tocsc()[:, len(point.theta) :]
    fixed = extension.gradient(point.x)[len(point.theta) :]

    shift = np.zeros(len(extension.target))
    parts = [*(point.duals[term.name] for term in terms), shift]
    ends = np.cumsum([len(part) for part in parts])[:-1]
    rooms = [_room(term, point.duals[term.name], program) for term in terms]
    y = np.concatenate(parts)
    room = np.concatenate([*rooms, shift + np.sqrt(program.unit)])
    for _ in range(_ROUNDS):
        y = y + room * _least_move(sparse.diags_array(room) @ rows, fixed + y @ rows)
        each = zip(terms, np.split(y, ends), np.split(room, ends), strict=False)
        is_lost = np.concatenate([*(t.set.is_outside(*own) for t, *own in each), shift > 0])
        if not is_lost.any():
            break
        y[is_lost] = room[is_lost] = 0
    *parts, shift = np.split(y, ends)
    return Balance({term.name: part for term, part in zip(terms, parts, strict=True)}, shift)


def _room(term: Term, y: Array, program: Program) -> Array:
    """Return how far each multiplier may move: by its own size, unless it is free."""
    own = term.set.shared(np.abs(y))
    return (
        own + program.unit / term.size(program.typical) if isinstance(term.set, Equality) else own
    )


def _least_move(rows: sparse.csc_array, gradient: Array) -> Array:
    """Return the shortest m with ``m·rows + gradient = 0``.

    The normal equations would square the condition number, and so lose the very constraints that
    matter here. The augmented system does not.
    """
    lengths = np.sqrt(column_squares(rows))
    scale = 1 / np.where(lengths > 0, lengths, np.inf)
    rows = rows @ sparse.diags_array(scale)
    height, width = rows.shape
    above, below = (_SINGULAR * sparse.eye_array(count) for count in (height, width))
    system = sparse.block_array([[above, rows], [rows.T, -below]], format="csc")
    return splu(system).solve(np.append(np.zeros(height), -scale * gradient))[:height]
