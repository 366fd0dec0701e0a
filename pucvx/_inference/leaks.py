"""Columns that give the marks away, such as a date that only marked rows have."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._task.arrays import Array
from .._task.errors import warn
from .._task.rows import Rows
from .._task.scenario import Scenario, has_prior

#: A telltale set of rows holds this share of the marks, and this many.
_SHARE_OF_MARKS, _MARKS = 0.3, 20
#: It holds no more than so many other rows for each mark, and of the positives that they hide.
_STRAYS, _OF_EXPECTED = 0.01, 0.1
#: A level with fewer rows may hold only marks by chance.
_LEVEL_ROWS = 5
_NAMED = 3


def warn_of_leaks(rows: Rows, scenario: Scenario) -> None:
    """Warn of columns by which many marks stand apart from all unmarked rows.

    Hidden positives look like the marks, so no honest column can do that. That argument needs a
    prior and random marks, so without the one, or with checks, only the gaps are looked at.
    """
    if sparse.issparse(rows.X):
        return
    share, marked = rows.marked_share, rows.marked
    is_random = has_prior(scenario) and not rows.sampling.is_verified
    hidden = is_random * (scenario.train_prior - share) / (1 - share) * (~marked).sum()
    leaks = []
    for j, values in enumerate(np.asarray(rows.X).T):
        by_gaps = (_is_telltale(f, marked, np.inf) for f in (np.isnan(values), ~np.isnan(values)))
        sets = _sets(values, marked, rows.schema.column(j).kind)
        if any(by_gaps) or any(_is_telltale(flags, marked, hidden) for flags in sets):
            leaks.append(j)
    if leaks:
        names = ", ".join(repr(rows.schema.label(j)) for j in leaks[:_NAMED])
        warn(
            f"X, column {names}, gives the marks away: many marked rows have values there that "
            "hardly any other row has, though hidden positives should. If it was filled in because "
            "a row was marked, drop it: the report would look perfect, and find nothing new. If a "
            "rule on it made the marks, check some rows: see pucvx.plan_audit."
        )


def _sets(values: Array, marked: Array, kind: str) -> Iterator[Array]:
    """Yield the levels, or the two ends of a quantity, that unmarked rows hardly reach."""
    if kind == "category":
        level = np.unique(values, return_inverse=True)[1]
        marks, others = np.bincount(level, marked), np.bincount(level, ~marked)
        yield ((marks >= _LEVEL_ROWS) & (others <= _STRAYS * marks))[level]
    elif len(others := np.sort(values[~marked & ~np.isnan(values)])):
        spare = min(int(_STRAYS * _SHARE_OF_MARKS * marked.sum()), len(others) - 1)
        yield from (values < others[spare], values > others[-1 - spare])


def _is_telltale(flags: Array, marked: Array, hidden: float) -> bool:
    marks, others = np.count_nonzero(flags & marked), np.count_nonzero(flags & ~marked)
    if marks < max(_MARKS, _SHARE_OF_MARKS * marked.sum()) or others > _STRAYS * marks:
        return False
    return bool(others + 1 < _OF_EXPECTED * hidden * marks / marked.sum())
