"""A user's constraints and penalties in conic form, and as the terms of a program."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, cheapest_form, to_dense
from .losses import Surrogate
from .program import Extension, Program
from .risks import Risk, SumOfMaxima
from .sets import Box, MultiplierSet
from .terms import Combinations, Entries, Losses, Term


class OfLosses(NamedTuple):
    """A `set` that acts on ``weights·ℓ(z) + slopes·z``, for the entries z of its slice."""

    set: MultiplierSet
    loss: Surrogate
    weights: Array
    slopes: Array


@dataclass(frozen=True, eq=False)
class ConicBlock:
    """A penalty, and the support functions of the `cones`, or boxes, at slices of ``G·x − h``.

    Here ``x`` is the program's parameters followed by any auxiliary variables.
    """

    penalty: Extension
    G: Matrix
    h: Array
    cones: tuple[tuple[slice, MultiplierSet | OfLosses], ...]

    def about(self, origin: Array | None) -> "ConicBlock":
        """Return the block for parameters whose intercept includes ``origin·coef``."""
        if origin is None:
            return self
        old = self.penalty
        n = len(origin)
        size = len(old.c)
        shear = sparse.csr_array((origin, (np.full(n, n), np.arange(n))), shape=(size, size))
        change = sparse.eye_array(size, format="csr") - shear
        penalty = replace(old, root=old.root @ change, c=change.T @ old.c)
        return replace(self, penalty=penalty, G=self.G @ change)


class BlockTerms:
    """A block as terms, with bounds on single parameters apart, and the way to its multipliers."""

    def __init__(self, block: ConicBlock, n_parameters: int) -> None:
        self._block = block
        self._n_parameters = n_parameters
        self._rows: dict[str, Array] = {}
        self._terms: list[Term] = []
        for rows, cone in block.cones:
            inner = cone.set if isinstance(cone, OfLosses) else cone
            for index, operator in self._split(np.arange(len(block.h))[rows], inner):
                name = f"cones {len(self._terms)}"
                term = Term(name, operator, inner, block.h[index], is_users=True)
                if isinstance(cone, OfLosses) and isinstance(operator, Combinations):
                    losses = Losses(operator, -block.h[index], *cone[1:])
                    term = replace(term, operator=losses, offset=0.0)
                self._rows[name] = index
                self._terms.append(term)

    def __len__(self) -> int:
        return len(self._block.h)

    @property
    def n_variables(self) -> int:
        """The number of parameters and auxiliary variables."""
        return len(self._block.penalty.c)

    @property
    def names(self) -> set[str]:
        """The names of the terms' multipliers."""
        return set(self._rows)

    def added_to(self, program: Program) -> Program:
        """Return the program with the block. A linear penalty becomes a part of the risk."""
        penalty = self._block.penalty
        terms = (*program.terms, *self._terms)
        if len(penalty.c) > self._n_parameters or len(penalty.target):
            return replace(program, terms=terms, extension=penalty)
        linear = SumOfMaxima(Risk(linear=penalty.c, constant=penalty.constant))
        return replace(program, terms=terms, objective=program.objective + linear)

    def gather(self, duals: Mapping[str, Array]) -> Array | None:
        """Return the multipliers of all the block's rows, if `duals` has those of its terms."""
        if not self._rows.keys() <= duals.keys():
            return None
        y = np.zeros_like(self._block.h)
        for name, index in self._rows.items():
            y[index] = duals[name]
        return y

    def scatter(self, y: Array) -> dict[str, Array]:
        """Undo `gather`."""
        return {name: y[index] for name, index in self._rows.items()}

    def _split(
        self, index: Array, cone: MultiplierSet
    ) -> Iterator[tuple[Array, Entries | Combinations]]:
        """Yield the rows on single parameters, and then the others that say anything."""
        G = self._block.G
        if isinstance(cone, Box) and index.size:
            used = G != 0
            counts = used.sum(axis=1)[index]
            column = np.ravel(used.argmax(axis=1))[index]
            single = (counts == 1) & (column < self._n_parameters)
            if single.any():
                factors = to_dense(G[index[single], column[single]])
                yield index[single], Entries(column[single], factors)
            holds_anyway = (counts == 0) & (cone.project(-self._block.h[index]) == 0)
            index = index[~single & ~holds_anyway]
        if index.size:
            yield index, Combinations(cheapest_form(G[index]))
