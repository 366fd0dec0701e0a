"""The native solver: which of our own methods runs on which program."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._program.program import Point, Program
from .._task.checks import check_count
from .._task.errors import InputError
from .._task.losses import DoubleHinge, is_smooth
from .factorization import factorization, suits_factorization
from .interior_point import interior_point, suits_interior_point
from .method import Candidate
from .newton import newton
from .quasi_newton import QuasiNewton

_MAX_ITER = 1000
#: By this many Newton steps, the interior-point method would have been the cheaper way.
_NEWTON_SHARE = 100


def native_obstacle(program: Program) -> str | None:
    """Return why the native solver cannot take a program, or None if it can."""
    if program.block is not None:
        return "it does not take terms from subject_to or penalized"
    if not (is_smooth(program.loss) or isinstance(program.loss, DoubleHinge)):
        return "it needs the loss to define derivative and curvature"
    return None


class Native:
    """A factorisation, Newton's method, and an interior-point method where Newton is slow."""

    name = "native"

    def __init__(self) -> None:
        self._memory = QuasiNewton()

    def candidates(
        self, program: Program, tol: float, options: Mapping[str, Any], start: Point | None
    ) -> Iterator[Candidate]:
        """Yield the candidates of each method that suits the program, cheapest first."""
        if unknown := sorted(set(options) - {"max_iter"}):
            raise InputError(f"options has {unknown}; the native solver takes only 'max_iter'.")
        max_iter = check_count("options['max_iter']", options.get("max_iter", _MAX_ITER), least=0)
        if suits_factorization(program):
            yield (last := factorization(program))
            start = last.point
        finish = suits_interior_point(program)
        steps = min(max_iter, _NEWTON_SHARE) if finish else max_iter
        start = start or Point(np.zeros(program.design.size))
        for last in newton(program, tol, steps, start, self._memory):
            yield last
        if finish:
            for candidate in interior_point(program, tol, min(max_iter - last.iterations, 200)):
                yield replace(candidate, iterations=last.iterations + candidate.iterations)
