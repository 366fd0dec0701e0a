"""The unmarked rows most worth a look, and how many positives they should hold."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._measures.values import share_below
from .._task.arrays import Array, Matrix, ReadOnlyArrays
from .._task.checked.checks import Checks, Matched
from .._task.checked.draft import Draft, verdicts_for
from .._task.checked.identity import Identity
from .._task.checked.landmarks import Landmarks
from .._task.checked.rounds import verdicts_of
from .._task.checks import check_number
from .._task.errors import InputError, UnavailableError, import_extra, warn
from .._task.estimate import Estimate
from .._task.scenario import require_prior
from .._task.tables.schema import Schema
from .drawing import draw
from .evidence import Evidence
from .expected import expected_hits
from .hits import Scored, hidden_scores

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
    probabilities : ndarray
        The chance that each is positive, given that it is not marked.
    expected_hits : Estimate
        The sum of those chances. The interval is for the number of positives in the list. It comes
        from checked rows that scored alike, or if there are none, from held-out marks that did.
    """

    rows: Array
    probabilities: Array
    expected_hits: Estimate
    _draft: Draft | None = field(default=None)

    def __repr__(self) -> str:
        return f"Rows to review: {len(self.rows)}. Expected hits: {self.expected_hits}"

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of each `row` and its `probability`, under any index of X."""
        keys = self._draft.identity.keys if self._draft else None
        table = {"row": self.rows, "probability": self.probabilities}
        index = self.rows if keys is None else keys[self.rows]
        return import_extra("pandas", "tables").DataFrame(table, index, copy=True)

    def record(self, labels: ArrayLike) -> Checks:
        """Return the verdicts as `Checks`, to be added to the earlier ones.

        Parameters
        ----------
        labels : array-like
            Whether each of `rows` is truly positive, as for `Audit.record`.
        """
        if self._draft is None:
            raise UnavailableError("record needs a Review that review has made. Use Checks.of.")
        return self._draft.checks(self.rows, verdicts_for(self.rows, labels, "review", self._draft))


def draft_of(review: Review) -> Draft | None:
    """Return what a review remembers."""
    return review._draft


class Candidates(NamedTuple):
    """The rows `X`, which are `marked`, their `checks`, the `labels` of y, and their `identity`."""

    X: Matrix
    marked: Array
    checks: Matched | None
    labels: tuple[Hashable, Hashable]
    identity: Identity

    @classmethod
    def of(
        cls,
        X: Matrix,
        schema: Schema,
        marked: Array,
        labels: tuple[Hashable, Hashable],
        keys: Array | None,
        checks: Checks | None,
    ) -> "Candidates":
        """Match any `checks` with a table that a `schema` has read, and whose index is `keys`."""
        identity = Identity(keys, Landmarks.of(X, schema))
        if checks is None:
            return cls(X, marked, None, labels, identity)
        matched = Matched.of(checks, marked, labels, keys, X, schema)
        return cls(X, matched.marked, matched, labels, identity)

    @property
    def is_open(self) -> Array:
        """Which rows are neither marked nor checked."""
        return ~self.marked if self.checks is None else ~self.marked & ~self.checks.checked


def review_of(
    evidence: Evidence, table: Candidates, k: int, explore: float, rng: np.random.Generator
) -> Review:
    """Return `k` open rows: those that score highest, and the share `explore` drawn by chance."""
    is_open, is_batch = table.is_open, not table.marked.any()
    if k > is_open.sum():
        state = "unmarked" if table.checks is None else "neither marked nor checked"
        raise InputError(f"k is {k}, but only {is_open.sum()} rows are {state}. Lower k.")
    model, n_drawn = evidence.model, _draws(k, explore)
    if is_batch:
        scores = np.asarray(model.link.score(model.output(table.X)))
    else:
        scores = hidden_scores(model, table.X)
    top, chances, identity = _highest(scores, is_open, k - n_drawn), None, table.identity
    verdicts, drawn = _verdicts(evidence, table, scores, is_batch), top[:0]
    if n_drawn:
        guess = share_below(scores, 1.0 * is_open) ** _POWER
        if verdicts is None and evidence.findings is None:
            identity = replace(identity, guess=guess)
        is_open[top] = False
        drawn, chances = draw(guess, is_open, n_drawn, rng)
        chances[top] = 1
    rows = np.append(top, drawn[np.argsort(-scores[drawn], kind="stable")])
    if verdicts is None:
        require_prior(
            model.scenario, "review, to count its hits,", "decision_function ranks rows without."
        )
        probabilities, hits = _by_marks(evidence, table.X, rows, len(top), is_batch)
    else:
        first_guess = _first_guess(evidence, table, is_batch)
        probabilities, hits = verdicts.hits(rows, scores, ~table.marked, first_guess)
    return Review(
        rows, probabilities, hits, Draft(chances, n_drawn, table.marked, table.labels, identity)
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


def _verdicts(
    evidence: Evidence, table: Candidates, scores: Array, is_batch: bool
) -> Scored | None:
    """Return the verdicts that speak for the list: the fit's, and any that it has not seen."""
    findings = None if is_batch else evidence.findings
    learned = findings.scored if findings else None
    is_training = findings is not None and findings.n_rows == len(scores)
    if table.checks is None:
        if learned and is_training and _look_learned(evidence, table.marked):
            warn(
                "This model was fitted with checks, but review was given none, so it may list rows "
                "that have been checked. Pass checks=."
            )
        return learned
    fresh = np.flatnonzero(table.checks.checked & ~table.marked)
    fresh = np.setdiff1d(fresh, learned.rows) if learned and is_training else fresh
    own = Scored(fresh, scores[fresh], verdicts_of(table.checks.rounds)[fresh])
    if learned:
        return learned.joined(own)
    return own if len(fresh) else None


def _first_guess(evidence: Evidence, table: Candidates, is_batch: bool) -> Array | None:
    """Return the guess by which the table was audited, if all verdicts are on its own rows."""
    findings = None if is_batch else evidence.findings
    is_own = findings is None or findings.n_rows == len(table.marked)
    return table.checks.guess if table.checks and is_own else None


def _look_learned(evidence: Evidence, marked: Array) -> bool:
    """Tell whether a table of the training table's length also has its marks."""
    rows = evidence.held_out.rows
    return len(rows) == len(marked) and bool(marked[rows.marked].all())


def _by_marks(
    evidence: Evidence, X: Matrix, rows: Array, n_top: int, is_batch: bool
) -> tuple[Array, Estimate]:
    """Return the chances and hits of a list whose rows after the first `n_top` were drawn."""
    if n_top == len(rows):
        return expected_hits(evidence, X[rows], is_batch)
    # Rows that were drawn score higher than the average one, and lower than the top.
    chances, of_all = expected_hits(evidence, X[rows], is_batch)
    if not n_top:
        return chances, replace(of_all, interval=(of_all.interval[0], float(len(rows))))
    top, hits = expected_hits(evidence, X[rows[:n_top]], is_batch)
    chances = np.append(top, np.minimum(chances[n_top:], top[-1]))
    value, high = float(chances.sum()), np.ceil(hits.interval[1] * len(rows) / n_top)
    return chances, replace(hits, value=value, interval=(hits.interval[0], float(max(high, value))))
