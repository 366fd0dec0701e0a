"""The native solver: which of our own methods runs on which program."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._program.program import Point, Program
from ..._program.sets.box import Inequality
from ..._task.checks import check_count
from ..._task.errors import InputError
from ..method import Candidate, Stop
from .factorization import factorization, suits_factorization
from .interior_point import interior_point, suits_interior_point
from .narrowing import Narrowed
from .newton import newton
from .quasi_newton import QuasiNewton
from .sweeps import suits_sweeps, sweeps
from .working_set import suits_working_set, working_set

OPTIONS = {"max_iter"}
_MAX_ITER = 1000
#: By this many Newton steps, the interior-point method would have been the cheaper way.
_NEWTON_SHARE = 100
#: Plain Newton steps that have not converged in so many passes need the line search.
_SWEEPS = 30
#: Interior-point iterations: as the first method, and as the last resort.
_PATH_SHARE, _PATH_LIMIT = 40, 200
#: With so few parameters, one of them costs only a few Newton steps.
_CHEAP_GRAM = 150

_Method = Callable[[Program, float, int], Iterator[Candidate]]


def native_obstacle(program: Program) -> str | None:
    """Return why the native solver cannot take a program, or None if it can."""
    if program.extension is not None or not all(term.set.can_project for term in program.terms):
        return (
            "of users' terms, it takes only those that are affine in coef and intercept, and sums "
            "and maxima of the problem's risks and rates"
        )
    if not (program.loss.is_smooth or program.loss.kinks):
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
        if unknown := sorted(set(options) - OPTIONS):
            raise InputError(f"options has {unknown}; the native solver takes only 'max_iter'.")
        max_iter = check_count("options['max_iter']", options.get("max_iter", _MAX_ITER), least=0)
        if (narrow := Narrowed.of(program)) is not None:
            for last in self.candidates(narrow.program, tol, options, start and narrow.cut(start)):
                yield replace(last, point=narrow.filled(last.point))
            return
        if suits_factorization(program):
            yield (last := factorization(program))
            start = last.point
        spent = 0
        origin = start or Point(np.zeros(program.design.size))
        plan = self._plan(program, start, origin, max_iter)
        if suits_working_set(program):
            plan.insert(0, (partial(working_set, start=origin), _NEWTON_SHARE))
        elif suits_sweeps(program):
            plan.insert(0, (partial(sweeps, start=origin), _SWEEPS))
        for method, share in plan:
            for last in method(program, tol, min(max_iter - spent, share)):
                # A method that has used up only its share would gain nothing from a higher limit.
                stop = last.stop if spent + last.iterations >= max_iter else Stop()
                yield replace(last, iterations=spent + last.iterations, stop=stop)
            spent += last.iterations
            if spent >= max_iter:
                return

    def _plan(
        self, program: Program, start: Point | None, origin: Point, max_iter: int
    ) -> list[tuple[_Method, int]]:
        """Return the general methods to run in turn, each with the iterations that it is worth."""
        by_newton = partial(newton, start=origin, memory=self._memory)
        if not suits_interior_point(program):
            return [(by_newton, max_iter)]
        # Newton's steps zigzag between several risks: badly under caps, and when they start cold.
        zigzags = program.caps or (start is None and program.design.size <= _CHEAP_GRAM)
        if program.joints and zigzags and not program.design.wide:
            return [(interior_point, _PATH_LIMIT), (by_newton, max_iter)]
        if not (program.is_curved or program.design.wide):
            return [(by_newton, _NEWTON_SHARE), (interior_point, _PATH_LIMIT)]
        # Newton's method finds the active inequalities a few at a time, unless it is told them.
        is_bounded = any(isinstance(term.set, Inequality) for term in program.terms)
        if is_bounded and start is None and not program.design.wide:
            return [(interior_point, _PATH_SHARE), (by_newton, max_iter)]
        return [
            (by_newton, max(max_iter - _PATH_LIMIT, _NEWTON_SHARE)),
            (interior_point, _PATH_LIMIT),
        ]
