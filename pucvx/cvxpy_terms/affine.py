"""Reading affine CVXPY expressions straight into a matrix.

CVXPY's own compiler takes longer than a native solve does, and makes dense data sparse.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from operator import add

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from scipy import sparse

from ..data.arrays import Array, Matrix, cheapest_form, is_small, issparse, stack_rows, to_dense

#: The classes of the constraints that compare values.
_RELATIONS = {"Equality", "Zero", "Inequality", "NonPos", "NonNeg"}
#: Atoms that only pick and rearrange their arguments' entries.
SELECTIONS = {
    *("index", "special_index", "reshape", "transpose", "Promote", "broadcast_to"),
    *("Hstack", "Vstack", "Concatenate"),
}
#: Any other linear atom is tried on every unit vector, if it has no more entries than this.
_MOST_PROBES = 5000


class UnreadableError(Exception):
    """An expression has not the form that was looked for."""


class AffineReader:
    """Turns an expression into the matrix that gives its entries from ``(variables, 1)``.

    Entries are in column-major order, as in CVXPY. Any expression may stand for a variable.
    """

    def __init__(self, variables: Sequence[cp.Expression]) -> None:
        *starts, total = starts_of(variables)
        self._variables = variables
        self._starts = {id(v): start for v, start in zip(variables, starts, strict=True)}
        self.width = total + 1

    def rows(self, node: cp.Expression) -> Matrix:
        """Return the matrix of an expression."""
        if node.is_complex():
            raise UnreadableError
        if node.is_constant():
            return self.constant(to_dense(node.value).ravel(order="F"))
        if id(node) in self._starts:
            return self._single(np.ones(node.size), self._starts[id(node)] + np.arange(node.size))
        if not isinstance(node, AffAtom):
            raise UnreadableError
        return self._atom(node)

    def split(self, node: cp.Expression) -> tuple[Matrix, list[tuple[cp.Expression, Matrix]]]:
        """Return any expression's affine part, and each outermost atom with the matrix it meets."""
        atoms = list({id(atom): atom for atom in outermost_atoms(node)}.values())
        if not atoms:
            return self.rows(node), []
        table = AffineReader([*atoms, *self._variables]).rows(node)
        starts = starts_of(atoms)
        parts = [(atom, table[:, starts[i] : starts[i + 1]]) for i, atom in enumerate(atoms)]
        return table[:, starts[-1] :], parts

    def constant(self, values: Array | list[float]) -> Matrix:
        """Return the matrix of a constant vector."""
        return self._single(np.asarray(values), np.full(len(values), self.width - 1))

    def _single(self, values: Array, columns: Array) -> Matrix:
        shape = len(values), self.width
        if not is_small(shape):
            starts = np.arange(len(values) + 1)
            return sparse.csr_array((values.astype(float), columns, starts), shape)
        matrix = np.zeros(shape)
        matrix[np.arange(len(values)), columns] = values
        return matrix

    def _atom(self, node: cp.Expression) -> Matrix:
        first, *others = node.args
        match type(node).__name__:
            case "AddExpression":
                return reduce(add, (self._spread(argument, node.shape) for argument in node.args))
            case "NegExpression":
                return -self.rows(first)
            case "multiply":
                factor, rest = constant_first(node)
                return self._scaled(rest, to_dense(factor.value), node.shape)
            case "DivExpression":
                return self._scaled(first, 1 / to_dense(others[0].value), node.shape)
            case "MulExpression" if (vector := node.args[first.is_constant()]).ndim == 1:
                matrix = first.value if first.is_constant() else others[0].value.T
                if matrix.ndim <= 2:
                    return self._product(matrix.reshape(-1, vector.size), self.rows(vector))
            case "Sum" if node.size == 1:
                return self._product(np.ones((1, first.size)), self.rows(first))
            case name if name in SELECTIONS:
                return _picked(stack_rows([*map(self.rows, node.args)]), origins(node))
        return self._probed(node)

    def _spread(self, node: cp.Expression, shape: tuple[int, ...]) -> Matrix:
        """Return the matrix of an expression that is broadcast to a shape."""
        rows = self.rows(node)
        return rows if node.shape == shape else _picked(rows, np.broadcast_to(places(node), shape))

    def _scaled(self, node: cp.Expression, factor: Array, shape: tuple[int, ...]) -> Matrix:
        rows = self._spread(node, shape) * np.broadcast_to(factor, shape).ravel("F")[:, None]
        return rows.tocsr() if issparse(rows) else rows

    def _product(self, matrix: Matrix, rows: Matrix) -> Matrix:
        if issparse(matrix):
            return cheapest_form(sparse.csr_array(matrix) @ sparse.csr_array(rows))
        return matrix @ rows

    def _probed(self, node: cp.Expression) -> Matrix:
        """Return the matrix of a linear atom that has no rule, from its values at unit vectors."""
        unknown = [argument for argument in node.args if not argument.is_constant()]
        if len(unknown) > 1 or max(unknown[0].size, node.size) > _MOST_PROBES:
            raise UnreadableError
        rows = self.rows(unknown[0])
        numbered = places(unknown[0])

        def image(place: int) -> Array:
            values = [1.0 * (numbered == place) if a is unknown[0] else a.value for a in node.args]
            return to_dense(node.numeric(values)).ravel("F")

        jacobian = np.column_stack([image(place) for place in range(numbered.size)])
        return self._product(sparse.csr_array(jacobian), rows)


def _picked(rows: Matrix, numbers: Array) -> Matrix:
    """Return the rows with these `numbers`. One that is mostly zeros is not repeated densely."""
    index = np.ravel(numbers, order="F").astype(int)
    if is_small((len(index), rows.shape[1])):
        return rows[index]
    return cheapest_form(sparse.csr_array(rows)[index])


def outermost_atoms(node: cp.Expression) -> Iterator[cp.Expression]:
    """Yield the largest parts of an expression that are neither constant, affine nor variables."""
    if isinstance(node, AffAtom):
        for argument in node.args:
            yield from outermost_atoms(argument)
    elif not (isinstance(node, cp.Variable) or node.is_constant()):
        yield node


def constant_first(product: cp.Expression) -> list[cp.Expression]:
    """Return the two arguments of a product, with the constant one first."""
    return product.args if product.args[0].is_constant() else product.args[::-1]


def starts_of(nodes: Iterable[cp.Expression]) -> list[int]:
    """Return where each expression starts when their entries are in a row, and last the total."""
    return list(accumulate((node.size for node in nodes), initial=0))


def places(node: cp.Expression) -> Array:
    """Return the number of each entry of an expression."""
    return np.arange(node.size).reshape(node.shape, order="F")


def origins(selection: cp.Expression) -> Array:
    """Return where each entry was picked from, with the arguments' entries numbered in a row."""
    pairs = zip(selection.args, starts_of(selection.args), strict=False)
    return selection.numeric([start + places(argument) for argument, start in pairs])


def is_relation(constraint: cp.Constraint) -> bool:
    """Tell whether a constraint compares real values. The others are cones."""
    return type(constraint).__name__ in _RELATIONS and constraint.expr.is_real()


def is_equality(constraint: cp.Constraint) -> bool:
    """Tell whether a constraint holds its expression at zero."""
    return isinstance(constraint, cp.constraints.Equality | cp.constraints.Zero)


def sign_of(term: cp.Expression | cp.Constraint) -> int:
    """Return the sign for which a relation holds ``sign·expr`` at or below zero. A cost's is 1."""
    return -1 if isinstance(term, cp.constraints.NonNeg) else 1
