"""Why a fit is refused: a column that gives the marks away, or labels or a prior that cannot be."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..checks.findings import Findings
from ..data.arrays import Array, issparse, terms_of
from ..data.errors import InputError, warn
from ..data.labels import RENUMBERED
from ..data.samples import PUData
from ..data.scenario import Scenario
from ..data.tables.containers import Label
from ..evaluation.knowledge import knowledge_of
from ..evaluation.marks import Rates
from ..evaluation.priors import prior_bound, upper_limit
from ..evaluation.shares import Values
from ..tuning.held_out import Evidence, HeldOut
from ..tuning.search import Trial

#: A 95% interval that is stretched so far is missed about once in a thousand times.
_BEYOND_DOUBT = 1.7
#: A telltale set of rows holds at least this share of the marks.
_SHARE_OF_MARKS = 0.3
#: It holds at least so many marks.
_MARKS = 20
#: It holds no more than so many other rows for each mark.
_STRAYS = 0.01
#: Its other rows are fewer than this share of the hidden positives that it should hold.
_OF_EXPECTED = 0.1
#: A level with fewer rows may hold only marks by chance.
_LEVEL_ROWS = 5
#: An identifier's ranks go with the marks beyond so many standard errors.
_RELATED = 4
#: scikit-learn's own checks fit fully labelled tables of up to so many rows, at any prior. Such a
#: table is not refused for being separable, though its report is.
_TOY_ROWS = 400


def check_fit(
    evidence: Evidence, findings: Findings | None, sample: PUData, best: Trial, trusts_marks: bool
) -> None:
    """Refuse reversed labels and a refuted prior. Warn of a model that is surely not as meant."""
    model = evidence.model
    # These signs rest on a prior and on random marks. Checks that measure have no need of them.
    by_marks = model.scenario is not None and not knowledge_of(sample).measures
    if by_marks and _look_reversed(best.held_out):
        raise InputError(
            "The labels look reversed: most rows are marked, and those seem to hold both classes, "
            f"but the others only one. Check y and pos_label. {RENUMBERED}"
        )
    check_against_rows(evidence, findings, trusts_marks)
    has_own_lam = by_marks and trusts_marks and best.setting.lams is not None
    if np.ptp(np.sign(evidence.scores)) > 1 and not has_own_lam:
        return  # the held-out rows show both decisions, which spares scoring the others
    flagged = model._decision(model._output(sample.X)) > 0
    if flagged.all() or not flagged.any():
        warn(
            f"The model flags {'every' if flagged.any() else 'no'} training row: at these priors "
            "and costs, no row is sure enough to change the decision. To choose a threshold of "
            "your own, call retarget(alert_rate=...) or retarget(recall=...)."
        )
    elif has_own_lam:
        # This is the plain standard error: a warning may well be quicker than a claim.
        rows = sample.sampled(inflation=1.0)
        risk = Rates.of(rows, Values(flagged), evidence.scenario).risk()
        if risk.value < -2 * risk.standard_error - 1e-12:
            warn(
                f"At the given lam, the training risk is clearly negative ({risk.value:.3g}), so "
                "the model has fitted some noise. The report allows for that. Try lam='auto'."
            )


def check_against_rows(evidence: Evidence, findings: Findings | None, trusts_marks: bool) -> None:
    """Refuse a training prior that the checks refute, or the marks if they are trusted."""
    if (scenario := evidence.model.scenario) is None:
        return
    if findings and (doubt := findings.against(scenario.train_prior, _BEYOND_DOUBT)):
        raise InputError(doubt)
    if trusts_marks and len(evidence.held_out.rows) > _TOY_ROWS:
        evidence.knowledge.check_not_refuted(scenario.train_prior, evidence.scores)


def _look_reversed(held_out: HeldOut) -> bool:
    """Tell whether the unmarked rows fit into the marked ones better than those into them.

    That also happens with rare positives, so the marks must be the majority.
    """
    rows = held_out.rows
    scores = held_out.models[0]._link.score(held_out.outputs)
    if rows.is_negative.any() or rows.sampling.propensity is not None:
        return False
    if rows.weight @ rows.is_marked <= rows.weight @ ~rows.is_marked:
        return False
    as_given, turned = (
        PUData.of_marks(side, rows.weight, False) for side in (rows.is_marked, ~rows.is_marked)
    )
    return prior_bound(turned, -scores).value > upper_limit(as_given, scores)


def check_leaks(rows: PUData, scenario: Scenario | None) -> None:
    """Refuse a column by which many marks stand apart from all unmarked rows.

    Nothing honest is filled in for marked rows alone. A level or a word that only they have may
    also be the rule that marked them, which checks mend. And only a prior says that some positives
    are hidden, which would have to reach the same extremes.
    """
    if issparse(rows.X):
        return
    marked = rows.is_marked
    hidden = _hidden_positives(rows, scenario)
    for j, values in enumerate(np.asarray(rows.X).T):
        column = rows.schema.column(j)
        label = rows.schema.label(j)
        if column.kind == "identifier":
            _check_unrelated(label, values, marked)
            continue
        tried = [(flags, np.inf) for flags in _filled(values, marked)]
        if column.kind == "category" or (scenario is not None and len(rows) > _TOY_ROWS):
            tried += [(flags, hidden) for flags in _sets(values, marked, column.kind)]
        trace = _trace(rows, j, hidden) if column.kind == "text" else ""
        if trace or any(_is_telltale(flags, marked, most) for flags, most in tried):
            or_else = " Or else the labels look reversed: check pos_label."
            raise InputError(
                f"X, column {label!r}, gives the marks away: many marked rows have "
                f"{trace or 'values'} there that hardly any other row has. A model would learn "
                "that, and find nothing new. If it was filled in because a row was marked, take it "
                f"out, as in X.drop(columns=[{label!r}]). If a rule on it made the "
                "marks, fit with the checks of pucvx.plan_audit."
                + (or_else if marked.mean() > 0.5 else "")
            )


def _hidden_positives(rows: PUData, scenario: Scenario | None) -> float:
    """Return how many unmarked positives should look like the marks. Checks excuse any bias."""
    if knowledge_of(rows).measures:
        return 0.0
    if scenario is None:
        return np.inf
    share = rows.marked_share
    return (scenario.train_prior - share) / (1 - share) * np.count_nonzero(~rows.is_marked)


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


def _trace(rows: PUData, column: int, hidden: float) -> str:
    """Return the word or pair that gives the most marks away, in quotes, or else ""."""
    words = rows.schema.column(column).vocabularies[0].terms
    if not words:
        return ""
    has_word = sparse.csc_array(terms_of(rows.X, column)[:, : len(words)] > 0)
    marks, others = (1.0 * side @ has_word for side in (rows.is_marked, ~rows.is_marked))
    best = np.argmax(marks * (others <= _STRAYS * marks))
    flags = has_word[:, [best]].toarray().ravel()
    return f"a trace, {words[best]!r}," if _is_telltale(flags, rows.is_marked, hidden) else ""


def _sets(values: Array, marked: Array, kind: str) -> Iterator[Array]:
    """Yield the levels, or the two ends of a quantity, that unmarked rows hardly reach."""
    if kind == "category":
        level = np.unique(values, return_inverse=True)[1]
        marks = np.bincount(level, marked)
        others = np.bincount(level, ~marked)
        yield ((marks >= _LEVEL_ROWS) & (others <= _STRAYS * marks))[level]
    elif len(others := np.sort(values[~marked & ~np.isnan(values)])):
        spare = min(int(_STRAYS * _SHARE_OF_MARKS * marked.sum()), len(others) - 1)
        yield from (values < others[spare], values > others[-1 - spare])


def _is_telltale(flags: Array, marked: Array, hidden: float) -> bool:
    marks = np.count_nonzero(flags & marked)
    others = np.count_nonzero(flags & ~marked)
    if marks < max(_MARKS, _SHARE_OF_MARKS * marked.sum()) or others > _STRAYS * marks:
        return False
    return bool(others + 1 < _OF_EXPECTED * hidden * marks / marked.sum())
