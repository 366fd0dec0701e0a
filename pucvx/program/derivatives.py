"""The KKT conditions of an optimum, differentiated (Fiacco, 1976).

With the Lagrangian's Hessian H and the rows G of the active equations, a change of the program that
adds `pull` to the gradient and `moves` to those equations moves θ by the solution of

    H·dθ + Gᵀ·dy = −pull,        G·dθ = −moves.

It is solved in the null space of G, which lets the equations repeat each other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ..data.arrays import Array, to_dense
from ..data.errors import InputError
from .derivatives_faces import Face, ball_curvature, faces_at
from .program import Point, Program

#: A singular value or an eigenvalue that is this far below the largest is zero.
_SINGULAR = 1e-10
#: Two moves that differ by this share of themselves, or by this little in all, are one.
_AGREE, _NO_MOVE = 1e-5, 1e-9


class NoDerivative(InputError):
    """The optimum has no derivative there. The message says why."""


@dataclass(frozen=True, eq=False)
class Linearization:
    """An optimum's `hessian` and `faces`, and a `typical` change in each parameter."""

    hessian: Array
    faces: tuple[Face, ...]
    typical: Array

    @classmethod
    def of(cls, program: Program, point: Point) -> "Linearization":
        """Linearise at a certified point that has all its multipliers."""
        design, theta = program.design, point.theta
        A, z = to_dense(design.matrix()), design.scores(theta)
        hessian = np.diag(program.ridge) + sum(ball_curvature(t, theta, A) for t in program.terms)
        if program.loss.is_smooth:
            slopes, curvatures = program.loss.derivatives(z)
            weights = program.weighted(point.duals).weights * curvatures
            hessian += program.quadratic[0] if program.is_quadratic else (A.T * weights) @ A
        else:
            slopes = point.duals["loss"]
        if program.extension is not None:
            hessian += program.extension.hessian
        faces = (face for face in faces_at(program, point, A, slopes) if len(face.rows))
        return cls(hessian, tuple(faces), program.typical)

    def response(self, pull: Array, moves: Array) -> Array:
        """Return a column of dθ for each column of `pull` and of the faces' `moves`."""
        held = self._held.solve(pull, moves)
        if not self._are_weak.any():
            return held
        gap = np.abs(self._released.solve(pull, moves[~self._are_weak]) - held).T / self.typical
        if gap.max() > _AGREE * np.abs(held.T / self.typical).max() + _NO_MOVE:
            names = ", ".join(dict.fromkeys(f.name for f in self.faces if f.are_weak.any()))
            raise NoDerivative(
                f"The derivative is one-sided here: {names} binds, but its multiplier is at the "
                "end of its range, so it lets go under a change in one direction. Solve at a "
                "slightly different setting, on the side that you want."
            )
        return held

    @cached_property
    def _rows(self) -> Array:
        return np.vstack([self.hessian[:0], *(face.rows for face in self.faces)])

    @cached_property
    def _are_weak(self) -> Array:
        return np.concatenate([np.zeros(0, dtype=bool), *(face.are_weak for face in self.faces)])

    @cached_property
    def _held(self) -> "_NullSpace":
        return _NullSpace(self.hessian, self._rows, self.typical)

    @cached_property
    def _released(self) -> "_NullSpace":
        return _NullSpace(self.hessian, self._rows[~self._are_weak], self.typical)


class _NullSpace:
    """The factors of one such system, with each parameter in units of its `typical` change."""

    def __init__(self, hessian: Array, rows: Array, typical: Array) -> None:
        self._typical, self._hessian = typical[:, None], hessian * np.outer(typical, typical)
        lengths = np.linalg.norm(rows * typical, axis=1)[:, None]
        self._lengths = np.where(lengths > 0, lengths, 1)
        self._rows = rows * typical / self._lengths
        left, values, right = np.linalg.svd(self._rows, full_matrices=len(rows) < len(typical))
        rank = np.count_nonzero(values > _SINGULAR * values.max(initial=0))
        self._inverse, self._free = (
            right[:rank].T / values[:rank] @ left[:, :rank].T,
            right[rank:].T,
        )
        curvatures, axes = linalg.eigh(self._free.T @ self._hessian @ self._free)
        if (curvatures <= _SINGULAR * np.abs(self._hessian).max()).any():
            raise NoDerivative(
                "The optimum is not unique, so it has no derivative: the objective is flat along a "
                "direction that nothing binds. Raise lam, drop columns that repeat others, or if "
                "it is the intercept of a double hinge, use a smooth loss."
            )
        roots = self._free @ axes / np.sqrt(curvatures)
        roots *= self._typical
        #: The move of θ, in its own units, for each unit of pull.
        self._compliance = -roots @ roots.T

    def solve(self, pull: Array, moves: Array) -> Array:
        if not len(moves):
            return self._compliance @ pull
        moves = moves / self._lengths
        forced = -self._inverse @ moves
        if (
            np.abs(self._rows @ forced + moves).max(initial=0)
            > _AGREE * np.abs(moves).max(initial=0) + _NO_MOVE
        ):
            raise NoDerivative(
                "The derivative is one-sided here: more equations bind than are independent, and "
                "this change cannot keep them all. Drop the scenarios or bounds that repeat others."
            )
        pull = pull + self._hessian @ forced / self._typical
        return self._typical * forced + self._compliance @ pull
