"""Where the marks differ from the positives that checks have found."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ..data.arrays import Array, fullest_columns, to_dense
from ..data.privacy import blurred
from ..data.samples import Rows
from ..data.tables.column import Column
from ..evaluation.shares import effective_rows

#: How often marks that are a random sample are called biased.
_FALSE_ALARMS = 0.05
#: So many places are named; so many levels of a column, and columns of sparse rows, are tried.
_NAMED, _LEVELS, _SPARSE_COLUMNS = 3, 5, 200
#: So wide a gap between the two shares is a strong bias.
_STRONG = 0.4
#: A column of quantities is cut at each of these.
_QUANTILES = 0.2, 0.4, 0.6, 0.8
#: The beta function needs a positive count.
_LEAST_COUNT = 1e-9


@dataclass(frozen=True)
class Bias:
    """The number of finds, and the `places` where their share differs from that of the marks.

    A place is a description of some rows, the share of the marks that lies there, and that of the
    unmarked positives.
    """

    n_finds: int
    places: tuple[tuple[str, float, float], ...]

    @classmethod
    def of(cls, rows: Rows, scores: Array) -> "Bias":
        """Compare the two in the held-out `scores` and in each column, all tests at once."""
        ledger = rows.ledger
        marks, finds = rows.marked * rows.weight, ledger.found * ledger.weight * rows.weight
        if not (marks.any() and finds.any()):
            return cls(0, ())
        known = marks + finds > 0
        marks, finds = marks[known] / marks.sum(), finds[known] / finds.sum()
        tried = [
            [(text, marks @ flags, finds @ flags) for text, flags in places]
            for places in _places(rows.take(known), scores[known], marks + finds)
        ]
        sizes = effective_rows(marks), effective_rows(finds)
        limit = _FALSE_ALARMS / max(sum(map(len, tried)), 1)
        best = [min((_p_value(*p[1:], *sizes), p) for p in places) for places in tried if places]
        clear = [place for p_value, place in sorted(best) if p_value < limit]
        return cls(int(np.count_nonzero(finds)), tuple(clear[:_NAMED]))

    def sentences(self) -> list[str]:
        """Say how biased the marks seem, and where."""
        if not self.n_finds:
            return ["The rows drawn by chance held no positive to compare the marks with."]
        if not self.places:
            return [
                f"The marks look like the {self.n_finds:,} positives that were drawn by chance: no "
                "bias shows, though a small one could go unseen."
            ]
        gap = max(abs(marks - finds) for _, marks, finds in self.places)
        degree = "strongly biased" if gap > _STRONG else "biased"
        return [
            f"The marks are {degree}. The figures above allow for that.",
            *(
                f"Rows {text} hold {finds:.0%} of the unmarked positives, but {marks:.0%} of the "
                "marks."
                for text, marks, finds in self.places
            ),
        ]


def _places(rows: Rows, scores: Array, weights: Array) -> Iterator[list[tuple[str, Array]]]:
    """Yield for the score, and for each column, some sets of rows and their descriptions."""
    middle = np.quantile(scores, 0.5, weights=weights, method="inverted_cdf")
    yield [("that score below the typical positive", scores < middle)]
    columns = np.arange(rows.X.shape[1])
    if sparse.issparse(rows.X):
        columns = fullest_columns(rows.X, _SPARSE_COLUMNS)
    for j, values in zip(columns, to_dense(rows.X[:, columns]).T, strict=True):
        name = repr(label) if isinstance(label := rows.schema.label(j), str) else f"column {label}"
        sides = _sides(rows.schema.column(j), values, weights)
        yield [(f"where {name} is {text}", flags) for text, flags in sides if np.ptp(1 * flags)]


def _sides(column: Column, values: Array, weights: Array) -> Iterator[tuple[str, Array]]:
    if column.kind == "category":
        for level, code in zip(column.levels[:_LEVELS], column.codes, strict=False):
            yield repr(level) if level else "missing", values == code
        return
    yield "missing", (gaps := np.isnan(values))
    if gaps.all():
        return
    cuts = np.quantile(values[~gaps], _QUANTILES, weights=weights[~gaps], method="inverted_cdf")
    for cut in np.unique(blurred(cuts, np.sort(values[~gaps]))):
        if column.kind == "date":
            yield f"after {np.datetime64(int(cut // 1), 'D')}", values >= cut // 1 + 1
        elif column.kind == "text":
            yield f"longer than {cut:,.0f} characters", values > cut
        else:
            yield f"above {cut:.4g}", values > float(f"{cut:.4g}")


def _p_value(first: float, second: float, n_first: float, n_second: float) -> float:
    """Return the two-sided chance of so wide a gap between two shares of one population.

    The smaller sample's count is taken as binomial, since a normal one overstates a rare event.
    """
    if n_first < n_second:
        first, second, n_first, n_second = second, first, n_second, n_first
    pooled = (first * n_first + second * n_second) / (n_first + n_second)
    size = n_second * (1 + n_second / n_first)
    second, pooled = (second, pooled) if second >= pooled else (1 - second, 1 - pooled)
    count = np.clip(second * size, _LEAST_COUNT, size)
    return float(2 * special.betainc(count, size - count + 1, np.clip(pooled, 0, 1)))
