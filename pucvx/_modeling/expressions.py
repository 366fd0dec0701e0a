"""Risks as CVXPY expressions, and finding them again in what a user has made of them.

Sums, non-negative multiples and maxima of risks and of affine terms are again a maximum of risks,
which a program holds exactly. Anything else is left to CVXPY, as any other convex term is.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap

from .._program.design import Design
from .._program.risk import Risk, sum_of_maxima
from .._task.arrays import to_dense
from .._task.losses.surrogate import Surrogate
from .affine import SELECTIONS, AffineReader, UnreadableError, origins, places

#: Each piece of a maximum, and each cap, costs the native solver a vector of row weights.
_MOST_PIECES = 128


class RiskExpression(Wrap):
    """An ordinary expression, which remembers the `pieces` that it is the largest of."""

    def __init__(self, expression: Any, pieces: tuple[Risk, ...], title: str) -> None:
        self.pieces, self.title = pieces, title
        super().__init__(expression)

    def get_data(self) -> list[Any]:
        """Return what a copy needs, besides its argument."""
        return [self.pieces, self.title]

    def name(self) -> str:
        """Return how it is printed."""
        return self.title

    def _supports_diffengine(self) -> bool:
        # From CVXPY 1.10, the default backend knows atoms by their class names, so not this one.
        return False


def written(
    pieces: tuple[Risk, ...], title: str, design: Design, loss: Surrogate, coef: Any, intercept: Any
) -> RiskExpression:
    """Return the largest of some risks as an expression in a problem's variables."""
    if design.origin is not None:
        intercept = intercept + design.origin @ coef
    means = {
        s: sample.weights @ loss.expression(sample.features() @ coef + intercept)
        for s, sample in enumerate(design.samples)
        if any(risk.shares[s] for risk in pieces)
    }

    def one(risk: Risk) -> Any:
        on_coef, on_intercept = design.split(risk.linear)
        affine = on_coef @ coef + on_intercept * intercept + risk.constant
        return sum((risk.shares[s] * mean for s, mean in means.items() if risk.shares[s]), affine)

    largest = cp.maximum(*map(one, pieces)) if len(pieces) > 1 else one(pieces[0])
    return RiskExpression(largest, pieces, title)


def has_risk(node: Any) -> bool:
    """Tell whether an expression or a constraint holds a risk."""
    return isinstance(node, RiskExpression) or any(map(has_risk, node.args))


def addends(node: Any) -> Iterator[Any]:
    """Yield the terms of a scalar sum."""
    if type(node).__name__ in ("AddExpression", "Sum") and all(a.size == 1 for a in node.args):
        for argument in node.args:
            yield from addends(argument)
    else:
        yield node


class RiskReader:
    """Turns each entry of an expression into the risks that it is the largest of."""

    def __init__(self, design: Design, variables: Sequence[Any]) -> None:
        self._design, self._affine = design, AffineReader(variables)

    def entries(self, node: Any, factor: float = 1.0) -> list[tuple[Risk, ...]] | None:
        """Return the pieces of each entry of ``factor·node``, or None if it has no such form."""
        try:
            found = [self._entry(node, i, factor) for i in range(_few(node.size))]
            _few(sum(map(len, found)))
        except UnreadableError:
            return None
        return found

    def _entry(self, node: Any, i: int, factor: Any) -> tuple[Risk, ...]:
        if isinstance(node, RiskExpression) and factor >= 0:
            return tuple(risk.times(factor) for risk in node.pieces)
        if not has_risk(node):
            return (self._linear(node, i).times(factor),)

        def broadcast(argument: Any, times: Any = 1.0) -> tuple[Risk, ...]:
            return self._entry(argument, _at(places(argument), node, i), factor * times)

        def every(argument: Any, times: Iterable[Any]) -> list[tuple[Risk, ...]]:
            return [self._entry(argument, j, factor * t) for j, t in enumerate(times)]

        first, last = node.args[0], node.args[-1]
        constant, other = (first, last) if first.is_constant() else (last, first)
        match name := type(node).__name__:
            case "AddExpression":
                return _total(map(broadcast, node.args))
            case "NegExpression":
                return broadcast(first, -1.0)
            case "multiply" | "DivExpression" if constant.is_constant():
                times = _at(to_dense(constant.value), node, i)
                return broadcast(other, times if name == "multiply" else 1 / times)
            case "MulExpression" if constant.is_constant() and constant.ndim == other.ndim == 1:
                return _total(every(other, constant.value[: _few(other.size)]))
            case "Sum" if node.size == 1:
                return _total(every(first, np.ones(_few(first.size))))
            case "maximum" | "minimum" if (factor >= 0) == (name == "maximum"):
                return sum(map(broadcast, node.args), ())
            case "max" | "min" if node.size == 1 and (factor >= 0) == (name == "max"):
                return sum(every(first, np.ones(_few(first.size))), ())
            case _ if name in SELECTIONS:
                return self._entry(*_selected(node, i), factor)
        raise UnreadableError

    def _linear(self, node: Any, i: int) -> Risk:
        row, design = to_dense(self._affine.rows(node)[[i]])[0], self._design
        if design.origin is not None:
            row[: design.n_features] -= row[design.n_features] * design.origin
        return Risk(np.zeros(len(design.samples)), row[:-1], float(row[-1]))


def _at(values: Any, node: Any, i: int) -> Any:
    return np.broadcast_to(values, node.shape).ravel("F")[i]


def _selected(node: Any, i: int) -> tuple[Any, int]:
    """Return the argument that an entry was picked from, and its place there."""
    starts = np.cumsum([0, *(argument.size for argument in node.args)])
    place = int(np.ravel(origins(node), "F")[i])
    index = int(np.searchsorted(starts, place, "right")) - 1
    return node.args[index], place - starts[index]


def _total(maxima: Iterable[tuple[Risk, ...]]) -> tuple[Risk, ...]:
    def add(first: tuple[Risk, ...], second: tuple[Risk, ...]) -> tuple[Risk, ...]:
        _few(len(first) * len(second))
        return sum_of_maxima(first, second)

    return reduce(add, maxima)


def _few(count: int) -> int:
    if count > _MOST_PIECES:
        raise UnreadableError
    return count
