"""Rows to check, drawn so that their verdicts measure all the others."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..data.arrays import Array, ReadOnlyArrays
from ..data.errors import InputError, UnavailableError
from ..data.estimate import Estimate
from ..data.samples import Rows
from ..data.validation_checks import check_flag
from ..evaluation.knowledge import match_checks
from ..evaluation.verdicts import calibrated
from ..evaluation.verdicts_classes import prior_from_checks
from ..tuning.split_thinning import thinned
from .audit_random_marks import AuditPlan, prior_if_random
from .checks import Checks
from .checks_draft import Draft, verdicts_for
from .drawing import draw
from .identity import Identity
from .rounds_verdicts import POSITIVE, UNSETTLED

#: Before any verdict, the guess for a row that looks as much like a mark as like the rest.
_FIRST_GUESS = 0.1


@dataclass(frozen=True, eq=False)
class Setup:
    """An audit's `draft`, the `rows` of its table with no columns, and any `earlier` checks."""

    draft: Draft
    rows: Rows
    earlier: Checks | None

    def with_verdicts(self, checks: Checks) -> Rows:
        """Return rows that stand for the table, with the ledger of the earlier checks and these."""
        checks = checks if self.earlier is None else self.earlier + checks
        draft = self.draft
        table, matched = match_checks(checks, self.rows, draft.labels, None)
        return thinned(table, matched, np.random.default_rng(0))[0]


@dataclass(frozen=True, eq=False)
class Audit(ReadOnlyArrays):
    """Rows to check, drawn with known chances. `plan_audit` makes one.

    It can be saved with `save` while the rows are checked.

    Attributes
    ----------
    rows : ndarray of int
        The positions in `X` of the rows to check, in ascending order.
    """

    rows: Array
    _plan: AuditPlan = field(repr=False)
    _setup: Setup | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.rows.shape == self._plan.priority.shape == self._plan.stands_for.shape:
            raise InputError("rows must be those that the audit was planned with.")
        super().__post_init__()

    def __repr__(self) -> str:
        return f"Audit({len(self.rows)} rows to check)"

    def record(self, labels: ArrayLike) -> Checks:
        """Return the verdicts as `Checks`, for `fit` and everything else that takes `checks=`.

        Parameters
        ----------
        labels : array-like
            Whether each of `rows` is truly positive, in that order: booleans, 1 and 0, yes and no,
            or the labels of y. A gap or "?" is a row that could not be settled, which widens the
            intervals. A Series is matched by its index.
        """
        if self._setup is None:
            raise UnavailableError(
                "record needs the chances of all rows, which this audit lacks: it comes from a "
                "version-2 file. estimate still works, and Checks.of lets its verdicts teach a "
                "model. To measure the model too, plan a new audit."
            )
        draft = self._setup.draft
        return draft.checks(self.rows, verdicts_for(self.rows, labels, "audit", draft))

    def estimate(self, labels: ArrayLike, *, assume_random: bool = False) -> Estimate:
        """Return the training prior, in an interval that holds however the marks came about.

        If the positives that were found are unlike the marked ones, its `kind` is "biased_marks".

        Parameters
        ----------
        labels : array-like
            As for `record`.
        assume_random : bool
            Take the marks for a random sample of the positives, unless the audit speaks against
            it. The interval is then narrower, and wrong if a bias goes unnoticed.
        """
        setup, plan = self._setup, self._plan
        verdicts = verdicts_for(self.rows, labels, "audit", setup.draft if setup else None)
        is_first, found = setup is None or setup.earlier is None, verdicts == POSITIVE
        if check_flag("assume_random", assume_random) and (UNSETTLED in verdicts or not is_first):
            raise InputError(
                "assume_random=True needs a first audit, with a verdict for every row in labels. "
                "Fill in every row, or leave assume_random out."
            )
        bias = plan.bias(found) if is_first else ""
        if setup is None:
            prior = plan.plain(verdicts)
            narrower = plan.if_random(found) if assume_random else prior
        else:
            rows = setup.with_verdicts(setup.draft.checks(self.rows, verdicts))
            fitted = calibrated(rows)
            prior = prior_from_checks(fitted)
            narrower = prior_if_random(fitted, rows.ledger.guess) if assume_random else prior
        if not bias:
            return narrower
        # The alarm may be false, and then it has picked out a sample on which `prior` is off.
        limits = *prior.interval, *narrower.interval
        interval = min(limits), max(limits)
        return replace(prior, interval=interval, assumption=bias, kind="biased_marks")


def parts_of(audit: Audit) -> tuple[AuditPlan, Setup | None]:
    """Return what an audit remembers."""
    return audit._plan, audit._setup


class Origin(NamedTuple):
    """A whole `table`, the `labels` of its y, its index as `keys`, and its `earlier` checks.

    `is_open` tells which rows those checks have left to be drawn.
    """

    table: Rows
    labels: tuple[Hashable, Hashable] = (False, True)
    keys: Array | None = None
    earlier: Checks | None = None
    is_open: Array | bool = True


def drawn_audit(
    origin: Origin, scored: Rows, scores: Array, n: int, rng: np.random.Generator
) -> Audit:
    """Draw `n` open rows of a table by their held-out `scores`, the log-odds of pos/unl.

    The `scored` rows stand for the table, and have the ledger of any earlier checks.
    """
    table, labels, keys, earlier, is_open = origin
    # A plain float keeps the scores of a table on a cluster in single precision.
    guess = special.expit(scores + float(special.logit(_FIRST_GUESS)))
    unlabeled = table.weights["U"]
    rows, chances = draw(_improved(guess, scored), unlabeled * (is_open & ~table.marked), n, rng)
    n_drawn = max(int((chances[rows] < 1).sum()), 1)
    identity = Identity.of(table.X, table.schema, keys, rows, table.sampling.name)
    draft = Draft(chances, n_drawn, table.marked, labels, replace(identity, guess=guess))
    stands_for = unlabeled[rows] / unlabeled.sum() / chances[rows]
    plan = AuditPlan.of(scored, scores[scored.index], scores[rows], stands_for)
    table = table.without_columns().sampled(inflation=scored.sampling.inflation)
    return Audit(rows, plan, Setup(draft, table, earlier))


def _improved(guess: Array, scored: Rows) -> Array:
    """Return the guess at every row, fitted to any earlier verdicts on the `scored` rows."""
    if not scored.sampling.is_verified:
        return guess
    before = guess[scored.index]
    after = calibrated(scored, before).ledger.guess
    improved = np.interp(guess, np.sort(before), np.sort(after)).astype(guess.dtype)
    improved[scored.index] = after
    return improved
