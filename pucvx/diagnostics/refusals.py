"""Columns that give the marks away, such as a date that only marked rows have."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..data.arrays import Array
from ..data.arrays_table_matrix import terms_of
from ..data.errors import InputError
from ..data.samples import Rows
from ..data.scenario import Scenario, has_prior
from ..data.tables.containers import Label

#: A telltale set of rows holds this share of the marks, and this many.
_SHARE_OF_MARKS, _MARKS = 0.3, 20
#: It holds no more than so many other rows for each mark, and of the positives that they hide.
_STRAYS, _OF_EXPECTED = 0.01, 0.1
#: A level with fewer rows may hold only marks by chance.
_LEVEL_ROWS = 5
#: An identifier's ranks go with the marks beyond so many standard errors.
_RELATED = 4
#: scikit-learn's own checks fit fully labelled tables of up to so many rows, at any prior. Such a
#: table is not refused for being separable, though its report is.
TOY_ROWS = 400


def check_leaks(rows: Rows, scenario: Scenario) -> None:
    """Refuse a column by which many marks stand apart from all unmarked rows.

    Nothing honest is filled in for marked rows alone. A level or a word that only they have may
    also be the rule that marked them, which checks mend. And only a prior says that some positives
    are hidden, which would have to reach the same extremes.
    """
    if sparse.issparse(rows.X):
        return
    share, marked, is_verified = rows.marked_share, rows.marked, rows.sampling.is_verified
    hidden = (scenario.train_prior - share) / (1 - share) * (~marked).sum()
    hidden = 0.0 if is_verified else hidden if has_prior(scenario) else np.inf
    for j, values in enumerate(np.asarray(rows.X).T):
        column = rows.schema.column(j)
        if column.kind == "identifier":
            _check_unrelated(rows.schema.label(j), values, marked)
            continue
        tried = [(flags, np.inf) for flags in _filled(values, marked)]
        if column.kind == "category" or (has_prior(scenario) and len(rows) > TOY_ROWS):
            tried += [(flags, hidden) for flags in _sets(values, marked, column.kind)]
        trace = _trace(rows, j, hidden) if column.kind == "text" else ""
        if trace or any(_is_telltale(flags, marked, most) for flags, most in tried):
            raise InputError(
                f"X, column {rows.schema.label(j)!r}, gives the marks away: many marked rows have "
                f"{trace or 'values'} there that hardly any other row has. A model would learn "
                "that, and find nothing new. If it was filled in because a row was marked, take it "
                f"out, as in X.drop(columns=[{rows.schema.label(j)!r}]). If a rule on it made the "
                "marks, fit with the checks of pucvx.plan_audit."
                + " Or else the labels look reversed: check pos_label."
                * bool(marked.mean() > 0.5)
            )


def _check_unrelated(label: Label, values: Array, marked: Array) -> None:
    """Refuse to leave out an identifier that goes with the marks, since it may be a quantity."""
    ranks = np.argsort(np.argsort(values))
    if abs(np.corrcoef(ranks, marked)[0, 1]) * np.sqrt(len(values)) > _RELATED:
        raise InputError(
            f"X, column {label!r}, looks like an identifier, but goes with the marks. If the rows "
            f"were numbered in some order of their labels, take it out, as in "
            f"X.drop(columns=[{label!r}]). If it is a quantity, say so with .astype(float)."
        )


def _filled(values: Array, marked: Array) -> Iterator[Array]:
    """Yield the gaps, the cells that are none, and those that differ from a constant such as 0."""
    yield from (np.isnan(values), ~np.isnan(values))
    usual = np.sort(values[~marked])[np.count_nonzero(~marked) // 2]
    if len(np.unique(values[marked])) > 2:  # a flag may be the rule that made the marks
        yield (values != usual) & ~np.isnan(values + usual)


def _trace(rows: Rows, column: int, hidden: float) -> str:
    """Return the word or pair that gives the most marks away, in quotes, or else ""."""
    words = rows.schema.column(column).vocabularies[0].terms
    has_word = sparse.csc_array(terms_of(rows.X, column)[:, : len(words)] > 0)
    marks, others = (1.0 * side @ has_word for side in (rows.marked, ~rows.marked))
    best = np.argmax(marks * (others <= _STRAYS * marks)) if words else None
    if best is None or not _is_telltale(has_word[:, [best]].toarray().ravel(), rows.marked, hidden):
        return ""
    return f"a trace, {words[best]!r},"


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
