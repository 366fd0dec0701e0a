"""The unmarked rows most worth a look, and how many positives they should hold."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array, Matrix, ReadOnlyArrays
from ..data.errors import InputError, UnavailableError, import_extra
from ..data.estimate import Estimate
from ..data.partitions import Partitions
from ..data.validation import check_number
from ..evaluation.knowledge import needs_random_marks
from ..evaluation.shares import share_below
from ..tuning.held_out import Evidence
from .checks import Checks, Draft, Matched
from .drawing import draw
from .findings import Findings
from .hits import Scored, expected_hits, hidden_scores
from .identity import Identity
from .rounds import verdicts_of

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
    #: Both are None if they would rest on marks that nobody has called random.
    _probabilities: Array | None
    _expected_hits: Estimate | None
    _draft: Draft | None = None

    @property
    def probabilities(self) -> Array:
        """The chance that each row is positive, given that it is not marked."""
        if self._probabilities is None:
            raise UnavailableError(needs_random_marks("probabilities"))
        return self._probabilities

    @property
    def expected_hits(self) -> Estimate:
        """The sum of those chances, with an interval for the number of positives in the list.

        It comes from checked rows that scored alike, or else from held-out marks that did.
        """
        if self._expected_hits is None:
            raise UnavailableError(needs_random_marks("expected_hits"))
        return self._expected_hits

    def __repr__(self) -> str:
        hits = self._expected_hits
        hits_text = "not known without checks or assume_random=True" if hits is None else hits
        return f"Rows to review: {len(self.rows)}. Expected hits: {hits_text}"

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of each `row` and any `probability`, under any index of X."""
        table = {"row": self.rows}
        table |= {} if self._probabilities is None else {"probability": self._probabilities}
        index = self._draft.identity.names_of(self.rows) if self._draft else self.rows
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
        return self._draft.checks(self.rows, self._draft.verdicts(self.rows, labels, "review"))


class Candidates(NamedTuple):
    """The rows `X`, which are `marked`, their `checks`, and the `labels` of y.

    Given the rows of a list, `identity` returns what that list remembers of the table.
    """

    X: Matrix | Partitions
    marked: Array
    checks: Matched | None
    labels: tuple[Hashable, Hashable]
    identity: Callable[[Array], Identity]

    @property
    def is_open(self) -> Array:
        """Which rows are neither marked nor checked."""
        return ~self.marked if self.checks is None else ~self.marked & ~self.checks.checked


def review_of(
    evidence: Evidence,
    findings: Findings | None,
    table: Candidates,
    k: int,
    explore: float,
    rng: np.random.Generator,
    is_trusted: bool,
) -> Review:
    """Return `k` open rows: those that score highest, and the share `explore` drawn by chance.

    Their hits are counted if the evidence `is_trusted`, or if the table's own checks measure.
    """
    is_open = table.is_open
    is_batch = not table.marked.any()
    was_checked = findings is not None
    findings = None if is_batch else findings  # they are of the training table's unmarked rows
    is_own = findings is None or findings.n_rows == len(table.marked)
    if findings is not None:
        _check_not_behind(findings, table.checks, is_own)
    if k > is_open.sum():
        state = "unmarked" if table.checks is None else "neither marked nor checked"
        raise InputError(f"k is {k}, but only {is_open.sum()} rows are {state}. Lower k.")
    model = evidence.model
    n_drawn = _draws(k, explore)
    if is_batch:
        scores = np.asarray(model._link.score(model._output(table.X)))
    else:
        scores = hidden_scores(model, table.X)
    top = _highest(scores, is_open, k - n_drawn)
    chances = None
    kept_guess = None
    verdicts = _verdicts(findings.scored if findings else None, table, scores, is_own)
    drawn = top[:0]
    if n_drawn:
        guess = share_below(scores, 1.0 * is_open) ** _POWER
        if verdicts is None and not was_checked:
            kept_guess = guess
        is_open[top] = False
        drawn, chances = draw(guess, is_open, n_drawn, rng)
        chances[top] = 1
    rows = np.append(top, drawn[np.argsort(-scores[drawn], kind="stable")])
    identity = replace(table.identity(rows), guess=kept_guess)
    draft = Draft(chances, n_drawn, table.marked, table.labels, identity)
    rounds = table.checks.rounds if table.checks else ()
    if not (is_trusted or any(each.chances is not None for each in rounds)):
        return Review(rows, None, None, draft)
    if verdicts is None:
        remedy = "decision_function ranks rows without."
        model._require_scenario("review, to count its hits,", remedy)
        probabilities, hits = _by_marks(evidence, table.X, rows, len(top), is_batch)
    else:
        # The guess by which the table was audited helps only if all verdicts are on its own rows.
        first_guess = table.checks.guess if table.checks and is_own else None
        probabilities, hits = verdicts.hits(rows, scores, ~table.marked, first_guess)
    return Review(rows, probabilities, hits, draft)


def _check_not_behind(findings: Findings, checks: Matched | None, is_own: bool) -> None:
    """Refuse a table that lacks checks of which the model knows, whose rows would come again."""
    n_checked = 0 if checks is None else checks.checked.sum()
    if checks is None or (is_own and n_checked < findings.progress.checked[-1]):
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


def _verdicts(
    learned: Scored | None, table: Candidates, scores: Array, is_own: bool
) -> Scored | None:
    """Return the verdicts that speak for the list: those that the fit `learned`, and any others."""
    if table.checks is None:
        return learned
    fresh = np.flatnonzero(table.checks.checked & ~table.marked)
    fresh = np.setdiff1d(fresh, learned.rows) if learned and is_own else fresh
    own = Scored(fresh, scores[fresh], verdicts_of(table.checks.rounds)[fresh])
    if learned:
        return learned.joined(own)
    return own if len(fresh) else None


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
