"""How large the auxiliary variables of a conic form are, going by the rows that they are in.

CVXPY gives each atom a variable that bounds it, such as t with ``|w| ≤ t``. Its unit is that of
the other entries of its row or cone, so sizes spread outward from those of the parameters.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..data.arrays import TINY, Array
from .terms import Combinations
from .terms_term import Term


def with_auxiliary_sizes(typical: Array, terms: Sequence[Term], count: int) -> Array:
    """Return the `typical` sizes of the parameters, followed by those of `count` variables."""
    sizes = np.append(typical, np.zeros(count))
    while not sizes.all():
        # A plain number in a row, as in t ≥ 1e-9, says less than a variable does.
        found = _next_sizes(sizes, terms, with_offsets=False)
        found = found if found.any() else _next_sizes(sizes, terms, with_offsets=True)
        sizes = sizes + found if found.any() else np.where(sizes > 0, sizes, 1.0)
    return sizes


def _next_sizes(sizes: Array, terms: Sequence[Term], *, with_offsets: bool) -> Array:
    """Return the size that each unsized variable needs to match the sized ones beside it."""
    logs, counts = np.zeros((2, len(sizes)))
    for term in terms:
        if isinstance(term.operator, Combinations):
            of_variables = term.set.shared(term.operator.size(sizes))
            of_offsets = term.set.shared(np.abs(term.offset) * np.ones(len(term.operator)))
            if with_offsets or not term.set.can_project:
                of_variables = of_variables + of_offsets * (with_offsets | (of_variables > 0))
            entries = sparse.coo_array(term.operator.matrix)
            ratios = of_variables[entries.row] / np.maximum(np.abs(entries.data), TINY)
            kept = (ratios > 0) & (entries.data != 0) & (sizes[entries.col] == 0)
            logs += np.bincount(entries.col[kept], np.log(ratios[kept]), len(sizes))
            counts += np.bincount(entries.col[kept], minlength=len(sizes))
    return np.exp(logs / np.maximum(counts, 1)) * (counts > 0)
