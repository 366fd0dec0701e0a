"""Fitting the features of a table's columns, without its labels."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.arrays import Array, Matrix, to_dense
from ..data.privacy import LEAST_ROWS, blurred, blurred_quantiles, common_values, outer_ends
from ..data.tables.column import Column
from ..data.tables.schema import Schema
from .encoding_columnwise import CYCLES, Curves, Encoding, Indicators, TableMap, Terms, part_of
from .encoding_outliers import fences
from .maps import FeatureMap

#: Kernels, whose centres are dense, get the indicators of so many levels of a column.
_KERNEL_LEVELS = 100
#: Models that need dense features give an indicator to only so many levels of a column.
COMMON_LEVELS = 30
#: An encoding is sparse if it has more features than this, and so many to each that a row fills.
_DENSE_FEATURES, _EMPTY = 500, 10
#: The additive basis has so many straight pieces a column.
_PIECES = 8
#: A normal column correlates with its ranks at 0.98, and an exponential one at 0.87.
_EVEN = 0.9
#: A rank is interpolated between so many quantiles, and a circle between so many points.
_QUANTILES, _CORNERS = 64, 15
#: The sizes of a curve's trend and of its ramps, which say how far the ridge lets each vary.
_TREND, _RAMP = 0.5, 0.6
#: Gaps stand so many spans below the lowest value, where no true value will.
_FAR_BELOW = 1e6
#: Dates must go through a cycle so many times before it says anything that they do not.
_LEAST_CYCLES = 1.5
#: A column is constant if its span is below this share of its size.
_ROUNDING = 1e-12
#: A rank is uniform, and so has a variance of one when it is multiplied by this.
_UNIT_VARIANCE = np.sqrt(12)


class Variable(NamedTuple):
    """A column of quantities, or the place of its dates in a cycle, with `known` values sorted."""

    column: int
    part: str
    kind: str
    known: Array

    def curves(self, knots: Array, heights: Array) -> Curves:
        """Return the curves of this variable through these points."""
        heights = np.reshape(heights, (len(knots), -1))
        median = float(blurred_quantiles(self.known, [0.5])[0])
        return Curves(self.column, self.part, median, knots, heights)

    def quantiles(self, count: int) -> tuple[Array, Array]:
        """Return about `count` + 1 values, spread over the rows, and the rank of each in [0, 1]."""
        values = self.known
        # A value that fills most rows must leave some knots to the others.
        common = values[np.linspace(0, len(values) - 1, count + 1).round().astype(int)]
        distinct = np.unique(values)
        spare = count + 1 - len(np.unique(common))
        others = distinct[np.linspace(0, len(distinct) - 1, spare // 2 + 2).round().astype(int)]
        knots = np.union1d(common, others if spare else common)
        knots = np.union1d(outer_ends(values), blurred(knots[1:-1], values))
        ends = np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")
        return knots, ends / (2 * len(values))


def encoded(
    schema: Schema,
    X: Matrix,
    of_variable: Callable[[Variable], Encoding],
    most_levels: int | None = None,
    height: float = 1.0,
    least_rows: int = LEAST_ROWS,
) -> TableMap:
    """Encode each quantity by `of_variable`, and gaps and common levels by indicators.

    Of text, this takes only the length.
    """
    encodings: list[Encoding] = []
    for j, values in enumerate(to_dense(X).T):
        if (column := schema.column(j)).kind == "category":
            codes = common_values(values, most_levels, least_rows)
            codes = codes[:0] if (values == values[0]).all() else codes
        elif column.kind == "identifier":
            continue
        else:
            encodings += map(of_variable, _variables(j, column, values))
            codes = np.full(int(0 < np.isnan(values).sum() < len(values)), np.nan)
        encodings += [Indicators(j, codes, height)] if len(codes) else []
    if not encodings and (terms := terms_in(schema)):  # the models beside the text need a feature
        encodings.append(Indicators(terms[0].column, np.array([np.nan])))
    return TableMap(tuple(encodings), schema.count)


def with_terms(schema: Schema, table: TableMap) -> TableMap:
    """Add the terms of any text to an encoding. The result is sparse if that saves much."""
    encodings = (*table.encodings, *terms_in(schema))
    return lean(TableMap(encodings, table.n_columns, len(encodings) > len(table.encodings)))


def for_kernels(scaler: FeatureMap) -> FeatureMap:
    """Return a scaler without the terms of text, and without the rarer levels if they are many."""
    if not isinstance(scaler, TableMap):
        return scaler
    others = [each for each in scaler.encodings if not isinstance(each, Terms)]
    most = None if sum(each.size for each in others) <= _DENSE_FEATURES else _KERNEL_LEVELS
    kept = (replace(e, codes=e.codes[:most]) if isinstance(e, Indicators) else e for e in others)
    return lean(TableMap(tuple(kept), scaler.n_columns))


def lean(table: TableMap) -> TableMap:
    """Return an encoding that is sparse if most of its many features are indicators."""
    filled = sum(1 if isinstance(each, Indicators) else each.size for each in table.encodings)
    is_empty = table.size > max(_DENSE_FEATURES, _EMPTY * filled)
    return replace(table, is_sparse=True) if is_empty else table


def terms_in(schema: Schema) -> tuple[Terms, ...]:
    """Return the block of each column of text that has any terms."""
    sizes = (sum(len(each.terms) for each in c.vocabularies) for c in schema.columns or ())
    return tuple(Terms(j, size) for j, size in enumerate(sizes) if size)


def as_it_is(variable: Variable) -> Curves:
    """Return a number itself, a date in years, a text's relative length, a cycle as a circle."""
    if variable.part != "whole":
        angles = np.linspace(0, 2 * np.pi, _CORNERS)
        knots = np.linspace(0, CYCLES[variable.part][0], _CORNERS)
        return variable.curves(knots, np.column_stack([np.cos(angles), np.sin(angles)]) / 2)
    ends = outer_ends(variable.known)
    if variable.kind == "date":
        return variable.curves(ends, (ends - ends[0]) / CYCLES["year"][0])
    return variable.curves(ends, ends / ends[1] if variable.kind == "text" else ends)


def standardised(variable: Variable) -> Curves:
    """Return a quantity with its outliers capped, at a mean of 0 and a variance of 1."""
    if variable.part != "whole":
        return as_it_is(variable)
    limits = fences(variable.known)
    capped = np.clip(variable.known, *limits)
    ends = np.clip(outer_ends(capped), *limits)
    shares = (capped - ends[0]) / np.ptp(ends)  # the squares of the values could underflow
    return variable.curves(ends, (np.array([0, 1]) - shares.mean()) / shares.std())


def evened(variable: Variable) -> Curves:
    """Return a quantity standardised, or its rank if it is so skewed that a few rows set its scale.

    Ranks alone would bend the sums and differences of well-behaved columns.
    """
    knots, ranks = variable.quantiles(_QUANTILES)
    rank, plain = variable.curves(knots, _UNIT_VARIANCE * (ranks - 0.5)), standardised(variable)
    if variable.part != "whole" or len(knots) == 2:
        return rank
    each = np.hstack([curves.transform(variable.known) for curves in (rank, plain)])
    return plain if np.corrcoef(each.T)[0, 1] > _EVEN else rank


def ordered(variable: Variable) -> Curves:
    """Return the rank of a quantity, with its gaps below all values, where a tree can part them."""
    knots, ranks = variable.quantiles(_QUANTILES)
    below = np.nextafter(knots[0] - np.ptp(knots) * _FAR_BELOW, -np.inf)
    curves = variable.curves(np.append(below, knots), np.append(-1, ranks))
    return replace(curves, fill=float(below))


def bent(variable: Variable, pieces: int = _PIECES) -> Curves:
    """Return a trend, and a ramp between each two quantiles, whose ridge keeps a curve smooth."""
    knots, ranks = variable.quantiles(pieces)
    ramps = np.tri(len(knots), len(knots) - 1, -1)
    if len(knots) == 2:
        return variable.curves(knots, ramps)
    line = evened(variable).transform(knots)[:, 0] if variable.part == "whole" else ranks
    each = np.interp(variable.known, knots, line)
    trend = (line - each.mean()) / each.std()
    return variable.curves(knots, np.column_stack([_TREND * trend, _RAMP * ramps]))


def _variables(position: int, column: Column, values: Array) -> Iterator[Variable]:
    known, is_date = values[~np.isnan(values)], column.kind == "date"
    span = np.ptp(known) if len(known) else 0.0
    cycles = [
        part for part, (length, _) in CYCLES.items() if is_date and span > _LEAST_CYCLES * length
    ]
    if span <= _ROUNDING * np.abs(known).max(initial=0):
        return
    for part in ("whole", *cycles):
        if np.ptp(each := part_of(known, part)):
            yield Variable(position, part, column.kind, np.sort(each))
