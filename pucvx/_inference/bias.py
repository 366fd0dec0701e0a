"""Whether the positives that an audit finds are like the marked ones, as random marks would be."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._measures.shares import Share
from .._task.arrays import Array, ReadOnlyArrays, evenly, fullest_columns, to_dense
from .._task.rows import Rows

#: How often random marks are called biased by their scores, and again by any of their columns.
_FALSE_ALARMS = 0.015
_MARKED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class BiasTest(ReadOnlyArrays):
    """The drawn rows' `traits`, each from 0 to 1: their score, and then their rank in each column.

    If marking is random, the positives among them have the `expected` means.
    """

    names: tuple[str, ...]
    traits: Array
    expected: tuple[Share, ...]

    @classmethod
    def of(cls, rows: Rows, priority: Array, drawn: Array) -> "BiasTest":
        """Describe the rows that were `drawn` by their `priority`, and the marked ones."""
        marked = evenly(np.flatnonzero(rows.marked), _MARKED_ROWS)
        both, columns = np.append(drawn, marked), fullest_columns(rows.X)
        # It is at low scores that marks go missing, and the logarithm spreads those out.
        traits = np.column_stack(
            [np.log(priority[both]), *map(_ranks, to_dense(rows.X[both][:, columns]).T)]
        )
        traits = (traits - traits.min(axis=0)) / np.maximum(np.ptp(traits, axis=0), 1e-300)
        weights = (rows.weights["P"] * priority)[marked]
        expected = tuple(Share.of(trait, weights) for trait in traits[len(drawn) :].T)
        names = (f"column {rows.names[i] if rows.names else int(i)!r}" for i in columns)
        return cls(("score", *names), traits[: len(drawn)], expected)

    def difference(self, found: Array, weights: Array) -> str | None:
        """Return how the `found` rows differ most clearly from the marked ones, if they do."""
        if not found.any():
            return None
        means = [Share.of(trait, weights[found]) for trait in self.traits[found].T]
        chances = np.array(list(map(_chance_of_gap, means, self.expected)))
        chances[1:] *= len(chances) - 1
        worst = int(np.argmin(chances))
        if chances[worst] >= _FALSE_ALARMS:
            return None
        is_higher = means[worst].value > self.expected[worst].value
        return f"{'higher' if is_higher else 'lower'} in {self.names[worst]}"


def _ranks(values: Array) -> Array:
    return np.searchsorted(np.sort(values), values)


def _chance_of_gap(*shares: Share) -> float:
    """Test two shares for equality by their likelihood ratio, which holds for rare levels too."""
    values, sizes = np.transpose([(share.value, share.size) for share in shares])
    pooled = np.clip(sizes @ values / sizes.sum(), 1e-12, 1 - 1e-12)
    gain = sizes @ (special.rel_entr(values, pooled) + special.rel_entr(1 - values, 1 - pooled))
    return float(special.chdtrc(1, max(2 * gain, 0)))
