"""Gradients and Hessians in parts, so that all terms share one pass over the rows."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, Numbers, RowVector, stack_rows, to_dense
from .design import Design


@dataclass
class Gradient:
    """The vector ``Aᵀ·rows + own``. `rows` is None until a term adds to it."""

    own: Array
    rows: RowVector = None

    def add_rows(self, values: RowVector) -> None:
        """Add ``Aᵀ·values``."""
        self.rows = values if self.rows is None else self.rows + values


@dataclass
class Hessian:
    """The matrix ``Aᵀ·diag(rows)·A + diag(diagonal) + Σ Bᵀ·diag(w)·B`` over `factors` (B, w)."""

    diagonal: Array
    rows: RowVector = None
    factors: list[tuple[Matrix, Array]] = field(default_factory=list)

    def add_rows(self, weights: RowVector) -> None:
        """Add ``Aᵀ·diag(weights)·A``."""
        self.rows = weights if self.rows is None else self.rows + weights

    def add_factor(self, matrix: Matrix, weights: Array) -> None:
        """Add ``matrixᵀ·diag(weights)·matrix``, keeping only the rows that count."""
        if (kept := np.flatnonzero(weights)).size:
            self.factors.append(
                (matrix if kept.size == len(weights) else matrix[kept], weights[kept])
            )

    def added_to(self, matrix: Numbers, design: Design) -> Array:
        """Return a dense matrix plus all but the diagonal part."""
        if self.rows is not None:
            matrix = matrix + design.gram(self.rows)
        for rows, weights in self.factors:
            weighted = (
                sparse.diags_array(weights) @ rows
                if sparse.issparse(rows)
                else weights[:, None] * rows
            )
            matrix = matrix + to_dense(rows.T @ weighted)
        return matrix

    def factor_roots(self) -> list[Matrix]:
        """Return the factors that add curvature, each row times the root of its weight."""
        return [rows * np.sqrt(w)[:, None] for rows, w in self.factors if w.min() > 0]

    def root(self, design: Design) -> Matrix:
        """Return the design's rows and `factor_roots`, weighted likewise, as one matrix."""
        rows, others = design.matrix() * np.sqrt(np.abs(self.rows))[:, None], self.factor_roots()
        if not others:
            return rows
        return stack_rows([rows, *(others if sparse.issparse(rows) else map(to_dense, others))])

    def times(self, vector: Array) -> Array:
        """Multiply by all but the part of the design's rows."""
        product = self.diagonal * vector
        for rows, weights in self.factors:
            product += (weights * (rows @ vector)) @ rows
        return product
