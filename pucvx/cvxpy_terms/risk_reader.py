"""Finding the risks in what a user has made of them.

Sums, non-negative multiples and maxima of risks and of affine terms are a `SumOfMaxima`, which a
program holds exactly. Anything else is left to CVXPY, as any other convex term is.
"""

from collections.abc import Iterable, Iterator

import cvxpy as cp
import numpy as np

from ..data.arrays import Array, Matrix, cheapest_form, to_dense
from ..program.risks import Block, Risk, SumOfMaxima
from ..program.sample import AffineSample, Sample
from .affine import SELECTIONS, AffineReader, UnreadableError, origins, places, starts_of
from .expressions import MeanLoss, RiskExpression
from .variables import Node, Variables, nodes_of

#: The most entries of an expression, and the most pieces of one maximum or cap. A sum of maxima
#: has to be multiplied out under those, and the native solver factors a matrix of that size.
_MOST_PIECES = 1024


class RiskReader:
    """Turns each entry of an expression into a sum of risks and of their maxima."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._affine = AffineReader(variables.all)
        #: A mean loss that stands in several terms has its rows in the program once.
        self._mean_losses: dict[int, SumOfMaxima] = {}

    def cost(self, node: cp.Expression) -> SumOfMaxima | None:
        """Return a scalar as a sum of risks, or None if it is none."""
        try:
            return self._entry(node, 0, 1.0)
        except UnreadableError:
            return None

    def caps(self, node: cp.Expression, sign: int) -> list[SumOfMaxima] | None:
        """Return each entry of ``sign·node`` as one maximum of risks, or None if they are not."""
        try:
            entries = [_largest([self._entry(node, i, sign)]) for i in range(_few(node.size))]
            _few(sum(entry.n_pieces for entry in entries))
        except UnreadableError:
            return None
        return entries

    def _entry(self, node: cp.Expression, i: int, factor: float) -> SumOfMaxima:
        """Return `factor` times the entry i of `node`, counted in column-major order."""
        if isinstance(node, RiskExpression):
            if factor < 0:
                raise UnreadableError
            return self._meaning(node).map(lambda risk: risk.times(factor))
        if not has_risk(node):
            on_theta, constant = self._on_theta(self._affine.rows(node)[[i]])
            affine = Risk(linear=to_dense(on_theta)[0], constant=constant[0])
            return SumOfMaxima(affine.times(factor))

        def broadcast(argument: cp.Expression, times: float = 1.0) -> SumOfMaxima:
            return self._entry(argument, int(_at(places(argument), node, i)), factor * times)

        def every(argument: cp.Expression, times: Array | float = 1.0) -> Iterator[SumOfMaxima]:
            factors = factor * np.broadcast_to(times, _few(argument.size))
            return (self._entry(argument, j, each) for j, each in enumerate(factors))

        first = node.args[0]
        last = node.args[-1]
        constant, other = (first, last) if first.is_constant() else (last, first)
        match name := type(node).__name__:
            case "AddExpression":
                return sum(map(broadcast, node.args), SumOfMaxima())
            case "NegExpression":
                return broadcast(first, -1.0)
            case "multiply" | "DivExpression" if constant.is_constant():
                times = _at(to_dense(constant.value), node, i)
                return broadcast(other, times if name == "multiply" else 1 / times)
            case "MulExpression" if constant.is_constant() and constant.ndim == other.ndim == 1:
                return sum(every(other, constant.value), SumOfMaxima())
            case "Sum" if node.size == 1:
                return sum(every(first), SumOfMaxima())
            case "maximum" | "minimum" if (factor >= 0) == (name == "maximum"):
                return _largest(map(broadcast, node.args))
            case "max" | "min" if node.size == 1 and (factor >= 0) == (name == "max"):
                return _largest(every(first))
            case _ if name in SELECTIONS:
                return self._entry(*_selected(node, i), factor)
        raise UnreadableError

    def _meaning(self, node: RiskExpression) -> SumOfMaxima:
        if isinstance(node.meaning, SumOfMaxima):
            return node.meaning
        if (key := id(node.meaning)) not in self._mean_losses:
            self._mean_losses[key] = SumOfMaxima(self._mean_loss(node.meaning))
        return self._mean_losses[key]

    def _mean_loss(self, mean: MeanLoss) -> Risk:
        """Return a block of the rows' losses, and one of their linear parts."""
        on_theta, offset = self._on_theta(self._affine.rows(mean.output))
        design = self._variables.design
        n = design.n_features
        blocks = []
        on_intercept = to_dense(on_theta[:, n:]).sum(axis=1)
        are_cases = not offset.any() and (on_intercept == design.has_intercept).all()
        for weights, share, slope in (mean.weights, 1.0, 0.0), (mean.slopes, 0.0, 1.0):
            if (used := np.flatnonzero(weights)).size:
                total = float(np.abs(weights).sum())
                parts = cheapest_form(on_theta[used][:, :n]), weights[used] / total
                others = on_intercept[used], offset[used]
                sample = Sample(*parts) if are_cases else AffineSample(*parts, *others)
                blocks.append(Block(sample, share * total, slope * total))
        return Risk(tuple(blocks))

    def _on_theta(self, rows: Matrix) -> tuple[Matrix, Array]:
        """Return the matrix on θ, and the constants, of rows on ``(coef, intercept, 1)``."""
        return self._variables.on_theta(rows[:, :-1]), to_dense(rows[:, -1:]).ravel()


def has_risk(term: Node) -> bool:
    """Tell whether an expression or a constraint holds a risk."""
    return any(isinstance(node, RiskExpression) for node in nodes_of(term))


def addends(node: cp.Expression) -> Iterator[cp.Expression]:
    """Yield the terms of a scalar sum."""
    if type(node).__name__ in ("AddExpression", "Sum") and all(a.size == 1 for a in node.args):
        for argument in node.args:
            yield from addends(argument)
    else:
        yield node


def _at(values: Array, node: cp.Expression, i: int) -> float:
    """Return the entry i of some values, when they are broadcast to a node's shape."""
    return np.broadcast_to(values, node.shape).ravel("F")[i]


def _selected(node: cp.Expression, i: int) -> tuple[cp.Expression, int]:
    """Return the argument that an entry was picked from, and its place there."""
    starts = starts_of(node.args)
    place = int(np.ravel(origins(node), "F")[i])
    index = int(np.searchsorted(starts, place, "right")) - 1
    return node.args[index], place - starts[index]


def _largest(sums: Iterable[SumOfMaxima]) -> SumOfMaxima:
    sums = list(sums)
    _few(sum(each.n_pieces for each in sums))
    return SumOfMaxima.largest_of(piece for each in sums for piece in each.multiplied_out())


def _few(count: int) -> int:
    if count > _MOST_PIECES:
        raise UnreadableError
    return count
