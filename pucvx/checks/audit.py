"""Rows to check, drawn so that their verdicts measure all the others.

The prior that an `Audit` gives assumes nothing of the marks. A first audit also tests whether the
marks look like a random sample of the positives, and if they do it can give a narrower interval.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..data.arrays import Array, ReadOnlyArrays, is_dask
from ..data.errors import InputError, UnavailableError, import_extra
from ..data.estimate import Estimate
from ..data.labels import check_paired, label_pair
from ..data.names import Names
from ..data.samples import PUData, sampling_of
from ..data.sampling import POSITIVE, UNSETTLED, stated_sampling
from ..data.tables.containers import TableLike
from ..data.validation import Seed, check_count, check_flag
from ..evaluation.knowledge import knowledge_of
from ..evaluation.marks import Shares
from ..evaluation.priors import prior_from_checks, prior_from_finds
from ..evaluation.shares import CLOPPER_PEARSON, Share, Values, effective_rows, share_below
from ..evaluation.verdicts import Assisted, calibrated
from ..tuning.ranking import Ranking, prepared
from ..tuning.search import Search
from .checks import Checks
from .drawing import generator_after, priorities
from .matching import Listing, in_memory, match_checks, thinned
from .planning import Planner
from .words import verdicts_for

if TYPE_CHECKING:
    import pandas as pd

#: A row's priority is its score's rank to this power.
_POWER = 4.0
#: This floor is added to every priority.
_FLOOR = 0.01
#: Each unit of the power takes so many marks: with fewer, their mean priority is too noisy.
_MARKS_PER_POWER = 20
#: A guess is so far from certainty that the marks' own noise still counts beside it.
_SURE = 1.3
#: How often marks that are a random sample are called biased.
_FALSE_ALARMS = 0.02

_RANDOM_MARKS = (
    "Assumes that the marks are a random sample of the positives. Without assume_random=True, the "
    "audit does not."
)
_BIASED_MARKS = (
    "The audit suggests biased marking, if its labels are in the order of audit.rows: the "
    "positives that it found score {} than the marked ones. This prior allows for that, but models "
    "and reports do so only if they are fitted with checks=audit.record(labels)."
)

#: An audit's first guess comes from so many folds, if there are marks enough.
_FOLDS = 5
#: Before any verdict, the guess for a row that looks as much like a mark as like the rest.
_FIRST_GUESS = 0.1


def plan_audit(
    X: TableLike,
    y: ArrayLike,
    n: int,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    random_state: Seed = 0,
    sample_weight: ArrayLike | None = None,
    checks: Checks | None = None,
    ids: ArrayLike | None = None,
) -> "Audit":
    r"""Choose `n` unmarked rows to check, whose verdicts make every figure hold under any marks.

    With $h$ a first guess at a row's chance of being positive, from its held-out score, rows are
    drawn with chances in proportion to

    $$0.6\,\sqrt{h} / \operatorname{mean}(\sqrt{h}) + 0.4.$$

    The second term looks where no marks are.

    Parameters
    ----------
    X, y, sampling, pos_label, sample_weight
        As for `PUData.from_labels`.
    n : int
        The number of rows that you can check.
    random_state : int or None
        Seeds the scores and the draw.
    checks : Checks, optional
        Earlier rounds. Their rows are not drawn again, and their verdicts improve the guess. Rows
        that have come since get most of the draws.
    ids : array-like, optional
        One unique name a row, by which the verdicts find it in a later export. The default is the
        index of a frame.

    Examples
    --------
    >>> import numpy as np
    >>> from pucvx.theory import GaussianPopulation
    >>> X, truth = GaussianPopulation(1, 0).sample_labeled(2000, 0.2, random_state=0)
    >>> marked = (truth == 1) & (np.arange(2000) % 3 == 0)
    >>> audit = plan_audit(X, marked, 200, sampling="single_sample")
    >>> round(audit.estimate(truth[audit.rows] == 1).value, 1)
    0.2
    >>> len(audit.record(truth[audit.rows] == 1).to_frame())
    200
    """
    sampling = stated_sampling(sampling, sampling_of(checks))
    check_paired(X=X, y=y, sample_weight=sample_weight, ids=ids)
    y = np.asarray(y) if is_dask(y) else y
    rows = PUData.read(y, sampling, pos_label, sample_weight, X)
    labels = label_pair(y, pos_label)
    used = rows.weight > 0
    names = Names.of(X, y, ids=ids, n_rows=len(rows))
    if names is not None and names.are_declared:
        names.check_unique()
    table = Listing(rows.anywhere, rows.schema, names, rows.is_marked)
    rows, matched = match_checks(checks, rows, labels, names)
    planner = Planner(table, labels, sampling, rows.weights["U"], matched)
    is_open = planner.is_open
    n_marked = rows.is_marked[used].sum()
    if check_count("n", n) > is_open.sum():
        state = "unmarked" if matched is None else "neither marked nor checked"
        state += "" if used.all() else " and have a weight"
        raise InputError(f"n is {n}, but only {is_open.sum()} rows are {state}. Lower n.")
    if n_marked < 2:
        raise InputError(
            "y marks one row, and plan_audit needs at least 2. Mark more, or check a plain random "
            "sample and pass its labels to estimate_train_prior(verified=...)."
        )
    search = Search.of(random_state)
    local, _ = in_memory(rows, matched, search.rng)
    search, split, scaling = prepared(local, min(_FOLDS, n_marked), "auto", search)
    scores = Ranking.of(search, split, scaling).of_table(rows)
    rng = search.rng if matched is None else generator_after(planner.n_rounds, random_state)
    return drawn_audit(planner, rows, split.folds.scored(split.rows), scores, n, rng)


def drawn_audit(
    planner: Planner, table: PUData, scored: PUData, scores: Array, n: int, rng: np.random.Generator
) -> "Audit":
    """Draw `n` open rows of a `table` by their held-out `scores`, the log-odds of pos/unl.

    The `scored` rows stand for the table, and have the ledger of any earlier checks.
    """
    # A plain float keeps the scores of a table on a cluster in single precision.
    guess = special.expit(scores + float(special.logit(_FIRST_GUESS)))
    draft = planner.draft(np.arange(0), n, _improved(guess, scored), guess, rng)
    (own,) = draft._rounds
    stands_for = planner.weight[own.rows] / planner.weight.sum() / own.chances
    plan = AuditPlan.of(scored, scores[scored.index], scores[own.rows], stands_for)
    earlier = planner.earlier.checks if planner.earlier else None
    if earlier is not None:  # they are matched again when the verdicts are in
        table = PUData.of_marks(planner.marked, table.weight, table.sampling.single_sample)
    table = table.without_columns().sampled(inflation=scored.sampling.inflation)
    return Audit(own.rows, plan, Setup(draft, table, earlier))


def _improved(guess: Array, scored: PUData) -> Array:
    """Return the guess at every row, fitted to any earlier verdicts on the `scored` rows."""
    if not knowledge_of(scored).measures:
        return guess
    before = guess[scored.index]
    after = calibrated(scored, before).ledger.guess
    improved = np.interp(guess, np.sort(before), np.sort(after)).astype(guess.dtype)
    improved[scored.index] = after
    return improved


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
    _plan: "AuditPlan" = field(repr=False)
    _setup: "Setup | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.rows.shape == self._plan.priority.shape == self._plan.stands_for.shape:
            raise InputError("rows must be those that the audit was planned with.")
        super().__post_init__()

    def __repr__(self) -> str:
        return f"Audit({len(self.rows)} rows to check)"

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of each `row`, under its name in X."""
        if self._setup is None:
            return import_extra("pandas", "tables").DataFrame({"row": self.rows}, self.rows)
        return self._setup.draft._sheet(self.rows)

    def record(self, labels: ArrayLike) -> Checks:
        """Return the verdicts as `Checks`, for `fit` and everything else that takes `checks=`.

        Parameters
        ----------
        labels : array-like
            Whether each of `rows` is truly positive, in that order: booleans, 1 and 0, yes and no,
            or the labels of y. A gap or "?" is a row that is not settled, which widens the
            intervals. A Series is matched by its index, and may lack such rows. To settle them
            later, record the sheet again and add that too.
        """
        if self._setup is None:
            raise UnavailableError(
                "record needs the chances of all rows, which this audit lacks: it comes from a "
                "version-2 file. estimate still works, and Checks.of lets its verdicts teach a "
                "model. To measure the model too, plan a new audit."
            )
        draft = self._setup.draft
        return draft._recorded(self.rows, draft._verdicts(self.rows, labels, "audit"))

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
        setup = self._setup
        plan = self._plan
        if setup is None:
            verdicts = verdicts_for(self.rows, labels, "audit", (), None)
        else:
            verdicts = setup.draft._verdicts(self.rows, labels, "audit")
        is_first = setup is None or setup.earlier is None
        found = verdicts == POSITIVE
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
            rows = setup.with_verdicts(setup.draft._recorded(self.rows, verdicts))
            fitted = knowledge_of(rows).calibrated().rows
            prior = prior_from_checks(fitted)
            narrower = _prior_if_random(fitted, rows.ledger.guess) if assume_random else prior
        if not bias:
            return narrower
        # The alarm may be false, and then it has picked out a sample on which `prior` is off.
        ends = *prior.interval, *narrower.interval
        return replace(prior, interval=(min(ends), max(ends)), assumption=bias, kind="biased_marks")


@dataclass(frozen=True, eq=False)
class Setup:
    """An audit's `draft`, the `rows` of its table with no columns, and any `earlier` checks."""

    draft: Checks
    rows: PUData
    earlier: Checks | None

    def with_verdicts(self, checks: Checks) -> PUData:
        """Return rows that stand for the table, with the ledger of the earlier checks and these."""
        checks = checks if self.earlier is None else self.earlier + checks
        table, matched = match_checks(checks, self.rows, self.draft._labels, None)
        return thinned(table, matched, np.random.default_rng(0))[0]


def _prior_if_random(rows: PUData, guess: Array) -> Estimate:
    """Return the prior from calibrated checks, if the marks are a random sample.

    For any weights w, the hidden positives are then their sum of w over the marks' mean of w. The
    best weights are large where rows were likely to be drawn, and verdicts are all but certain.
    They go by the first `guess`, since weights that had seen the verdicts would favour the finds.
    """
    rest = Assisted.of(rows)
    weights = priorities(guess, rest.weight) / (_SURE - guess)
    weights /= weights.max()
    found = replace(replace(rest, weight=rest.weight * weights).share(), caution=CLOPPER_PEARSON)
    means = Shares.of(rows, Values(weights))
    return prior_from_finds(found, means.part, len(rows), _RANDOM_MARKS, (means.marked, means.rest))


@dataclass(frozen=True, eq=False)
class AuditPlan(ReadOnlyArrays):
    """How the drawn rows of a table's first audit compare with its marks.

    Each drawn row has a `priority`, and `stands_for` a part of the unmarked rows' weight. `means`
    holds the `Shares` of the priority. `expected` is the mean `_height` that the positives among
    the drawn rows have if marking is random.
    """

    priority: Array
    stands_for: Array
    means: tuple[Share, ...]
    expected: Share
    n_rows: int

    @classmethod
    def of(cls, rows: PUData, scores: Array, of_drawn: Array, stands_for: Array) -> "AuditPlan":
        """Return the plan from the held-out `scores` of some `rows`, and those `of_drawn` rows."""
        power = min(_POWER, effective_rows(rows.weights["P"]) / _MARKS_PER_POWER)
        weights = np.append(rows.weights["U"], np.zeros(len(of_drawn)))
        ranks = share_below(np.append(scores, of_drawn), weights)
        priority, drawn = np.split((ranks**power + _FLOOR) / (1 + _FLOOR), [len(rows)])
        expected = Values(_height(priority)).share(rows.weights["P"] * priority)
        means = Shares.of(rows, Values(priority)).each[:3]
        return cls(drawn, stands_for, means, expected, len(rows))

    def if_random(self, found: Array) -> Estimate:
        """Return the prior as `_prior_if_random` does, for an audit that has no `Setup`."""
        share = Values(found).share(self.stands_for * self.priority)
        return prior_from_finds(share, self.means[2], self.n_rows, _RANDOM_MARKS, self.means[:2])

    def plain(self, verdicts: Array) -> Estimate:
        """Return the prior from the drawn rows' weights alone, for an audit with no `Setup`."""
        found, unsettled = (verdicts == each for each in (POSITIVE, UNSETTLED))
        doubt = self.stands_for @ unsettled / self.stands_for.sum()
        share = Values(found).share(self.stands_for)
        value = share.value / (1 - doubt) if doubt < 1 else 0.5
        share = replace(share, value=value, doubt=(value * doubt, (1 - value) * doubt))
        return prior_from_finds(share, self.means[2], self.n_rows, "")

    def bias(self, found: Array) -> str:
        """Return a warning if the positives that were `found` are unlike the marks, or else ""."""
        if not found.any():
            return ""
        weights = (self.stands_for * self.priority)[found]
        own = Values(_height(self.priority[found])).share(weights)
        if own.chance_of_gap(self.expected) >= _FALSE_ALARMS:
            return ""
        return _BIASED_MARKS.format("higher" if own.value > self.expected.value else "lower")


def _height(priority: Array) -> Array:
    """Return the priority's logarithm, from 0 to 1: it is at low scores that marks go missing."""
    return 1 - np.log(priority) / np.log(_FLOOR / (1 + _FLOOR))
