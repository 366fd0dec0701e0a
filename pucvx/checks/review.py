"""The unmarked rows most worth a look, and how many positives they should hold."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array, Matrix, ReadOnlyArrays, known_dense
from ..data.errors import InputError, UnavailableError, import_extra
from ..data.estimate import Estimate
from ..data.partitions import Partitions, map_rows
from ..data.scenario import prior_needed
from ..data.validation import check_number
from ..evaluation.knowledge import needs_random_marks
from ..evaluation.shares import share_below
from ..features.maps import FeatureMap
from ..tuning.held_out import Evidence
from .checks import Checks
from .findings import Findings
from .hits import Scored, expected_hits, hidden_scores
from .matching import Matched, unmeasured_rows
from .planning import Planner

if TYPE_CHECKING:
    import pandas as pd

#: With no verdict to go by, a row's guess is the rank of its score to this power.
_POWER = 4


@dataclass(frozen=True, eq=False, repr=False)
class Review(ReadOnlyArrays):
    """A list of rows to look at, from `review`. It can be saved with `save` while they are checked.

    Attributes
    ----------
    rows : ndarray of int
        Their positions in `X`, the most likely positive first.
    """

    rows: Array
    _probabilities: Array | None
    _expected_hits: Estimate | None
    _draft: Checks | None = None
    #: Why the hits were not counted, if they were not.
    _obstacle: str = ""

    @property
    def probabilities(self) -> Array:
        """The chance that each row is positive, given that it is not marked."""
        if self._probabilities is None:
            raise UnavailableError(self._obstacle)
        return self._probabilities

    @property
    def expected_hits(self) -> Estimate:
        """The sum of those chances, with an interval for the number of positives in the list.

        It comes from checked rows that scored alike, or else from held-out marks that did.
        """
        if self._expected_hits is None:
            raise UnavailableError(self._obstacle)
        return self._expected_hits

    def __repr__(self) -> str:
        hits = self._expected_hits
        hits_text = "not known; expected_hits says why" if hits is None else hits
        return f"Rows to review: {len(self.rows)}. Expected hits: {hits_text}"

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of each `row` and any `probability`, under its name in X."""
        if self._draft is None:
            frame = import_extra("pandas", "tables").DataFrame({"row": self.rows}, self.rows)
        else:
            frame = self._draft._sheet(self.rows)
        return (
            frame if self._probabilities is None else frame.assign(probability=self._probabilities)
        )

    def record(self, labels: ArrayLike) -> Checks:
        """Return the verdicts as `Checks`, to be added to the earlier ones.

        Parameters
        ----------
        labels : array-like
            Whether each of `rows` is truly positive, as for `Audit.record`.
        """
        if self._draft is None:
            raise UnavailableError("record needs a Review that review has made. Use Checks.of.")
        return self._draft._recorded(self.rows, self._draft._verdicts(self.rows, labels, "review"))


def review_of(
    evidence: Evidence,
    findings: Findings | None,
    finder: FeatureMap | None,
    planner: Planner,
    k: int,
    explore: float,
    rng: np.random.Generator,
    is_trusted: bool,
) -> Review:
    """Return `k` open rows: those that score highest, and the share `explore` drawn by chance.

    The model takes turns with any `finder`. Their hits are counted if the evidence `is_trusted`, or
    if the table's own checks measure.
    """
    X = planner.table.X
    checks = planner.earlier
    is_open = planner.is_open
    is_batch = not planner.marked.any()
    findings = None if is_batch else findings  # they are of the training table's unmarked rows
    if findings is not None:
        _check_not_behind(findings, checks)
    if k > is_open.sum():
        state = "unmarked" if checks is None else "neither marked nor checked"
        raise InputError(f"k is {k}, but only {is_open.sum()} rows are {state}. Lower k.")
    model = evidence.model
    scores = (
        np.asarray(model._link.score(model._output(X))) if is_batch else hidden_scores(model, X)
    )
    if finder is not None and not is_batch:
        others = np.asarray(map_rows(lambda rows: known_dense(finder.transform(rows))[:, 0], X, 1))
        scores = np.maximum(*(share_below(each, 1.0 * is_open) for each in (scores, others)))
    n_drawn = _draws(k, explore)
    top = _highest(scores, is_open, k - n_drawn)
    guess = share_below(scores, 1.0 * is_open) ** _POWER if n_drawn else scores
    draft = planner.draft(top, n_drawn, guess, None, rng)
    drawn = np.setdiff1d(draft._rounds[0].rows, top)
    rows = np.append(top, drawn[np.argsort(-scores[drawn], kind="stable")])

    verdicts = _verdicts(findings, checks, scores)
    if obstacle := _obstacle(evidence, checks, rows, is_trusted, verdicts is not None):
        return Review(rows, None, None, draft, obstacle)
    if verdicts is None:
        return Review(rows, *_by_marks(evidence, X, rows, len(top), is_batch), draft)
    # The guess by which the table was audited helps only if all verdicts are on its own rows.
    is_own = checks is not None and (findings is None or findings.are_of(checks))
    first_guess = checks.history.guess if checks and is_own else None
    return Review(rows, *verdicts.hits(rows, scores, ~planner.marked, first_guess), draft)


def _obstacle(
    evidence: Evidence, checks: Matched | None, rows: Array, is_trusted: bool, has_verdicts: bool
) -> str:
    """Return why the hits among some `rows` cannot be counted, or else ""."""
    caller = "Counting the hits"
    if checks is not None and checks.is_unmeasured[rows].any():
        why = unmeasured_rows(int(checks.is_unmeasured[rows].sum()), caller)
        return f"{why} If this list explores, record it, and the next one will have the figure."
    if evidence.model.scenario is None and not has_verdicts:
        return str(prior_needed(caller, "The list itself needs none."))
    return "" if is_trusted or (checks and checks.measures) else needs_random_marks(caller)


def _check_not_behind(findings: Findings, checks: Matched | None) -> None:
    """Refuse a table that lacks checks of which the model knows, whose rows would come again."""
    n_checked = 0 if checks is None else checks.n_verdicts
    is_own = checks is None or findings.are_of(checks) or findings.n_rows == len(checks.marked)
    if is_own and n_checked < max(findings.progress.checked[-1], 1):
        raise InputError(
            f"This model was fitted with {findings.progress.checked[-1]:,.0f} checked rows, but "
            f"checks has {n_checked:,}, so they could be listed again. Pass all the rounds, as in "
            "review(X, y, k, checks=checks). For a new batch, pass y=None."
        )


def _highest(scores: Array, is_open: Array, count: int) -> Array:
    """Return so many of the open rows, from the highest score down. Ties go by position."""
    lowest = np.partition(scores[is_open], -count)[-count] if count else np.inf
    rows = np.flatnonzero(is_open & (scores >= lowest))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def _draws(k: int, explore: float) -> int:
    if not 0 <= (share := check_number("explore", explore)) <= 1:
        raise InputError(f"explore must be a share from 0 to 1, got {share:g}. For 20%, pass 0.2.")
    return max(round(share * k), 1) if share else 0


def _verdicts(findings: Findings | None, checks: Matched | None, scores: Array) -> Scored | None:
    """Return the verdicts that speak for the list: those that the fit learned, and any others."""
    known = findings.scored if findings else None
    if checks is not None:
        n_learned = len(findings.progress.checked) if findings and findings.are_of(checks) else 0
        fresh = Scored.since(n_learned, checks.history, scores)
        known = known.joined(fresh) if known else fresh
    return known if known and len(known.scores) else None


def _by_marks(
    evidence: Evidence, X: Matrix | Partitions, rows: Array, n_top: int, is_batch: bool
) -> tuple[Array, Estimate]:
    """Return the chances and hits of a list whose rows after the first `n_top` were drawn."""
    chances, of_all = expected_hits(evidence, X[rows], is_batch)
    if n_top == len(rows):
        return chances, of_all
    # Rows that were drawn score higher than the average one, and lower than the top.
    if not n_top:
        return chances, replace(of_all, interval=(of_all.interval[0], float(len(rows))))
    top, hits = expected_hits(evidence, X[rows[:n_top]], is_batch)
    chances = np.append(top, np.minimum(chances[n_top:], top[-1]))
    value = float(chances.sum())
    high = np.ceil(hits.interval[1] * len(rows) / n_top)
    return chances, replace(hits, value=value, interval=(hits.interval[0], float(max(high, value))))
