"""Finding the rows of some checks in a table, which may have changed since they were made.

Declared names are trusted. Rows that are only numbered, or that go by position, must prove to be
the same rows, by their marks and their landmarks.
"""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from ..data.arrays import Array, Matrix
from ..data.errors import InputError
from ..data.names import Names, digests_of
from ..data.partitions import ENOUGH_ROWS, Partitions
from ..data.samples import PUData
from ..data.sampling import NEGATIVE, POSITIVE, Ledger
from ..data.tables.schema import Schema
from ..tuning.split import Draw
from .history import History
from .identity import Roster, contradict
from .rounds import Reach, Round

if TYPE_CHECKING:
    from .checks import Checks

OTHER_TABLE = (
    "checks belongs to another table, or to this one in another order: {}. Rows that are only "
    "numbered, as by read_csv, must stay the same rows. To follow them through new exports, name "
    "them by an index or by ids=, wherever you plan and fit. Checks that were made without names "
    "get them from the old export, by checks += pucvx.Checks.of([None] * len(old), ids=old['id'])."
)
#: Named rows are those of another table if more than this share of their marks has gone.
_LOST_MARKS = 0.5
#: Chances are refused if the rows that they imply are off by so many standard errors.
_IMPLAUSIBLE = 6.0
#: Rows that left at random are taken to have left for their verdicts so seldom.
_BY_CHANCE = 1e-4
#: The finds have been taken out if more than this share of them has left.
_EMPTIED = 0.9


class Listing(NamedTuple):
    """A table as checks see it: its rows `X`, read by a `schema`, their `names` and their marks."""

    X: Matrix | Partitions
    schema: Schema
    names: Names | None
    marked: Array


@dataclass(frozen=True, eq=False)
class Matched:
    """`checks` whose entries are the rows of a table, and that table's marks without any finds.

    Those are `marked` from the first, or came `later`, after a round had measured the row. If the
    table has been thinned since, each row that is left `stands_for` a number of rows. `n_verdicts`
    also counts the checked rows that are not in the table. The `roster` names all its rows.
    """

    checks: "Checks"
    roster: Roster
    marked: Array
    later: Array
    origin: str
    n_verdicts: int
    stands_for: Array | float = 1.0

    @classmethod
    def of(cls, checks: "Checks", table: Listing, labels: Sequence[Hashable]) -> "Matched":
        """Find the argument `checks` in a table, whose y has these `labels`."""
        origin = _origin(checks._rounds[0])
        n_verdicts = len(checks._entries)
        checks, roster = _found(checks, table)
        rounds = tuple(each.read(labels) for each in checks._rounds)
        reach = checks._reach
        marks = table.marked & ~_finds(rounds, reach, table.marked)
        is_planned = np.array([each.kind == "planned" for each in rounds])
        later = marks & (reach.shares * is_planned * ~reach.marked).any(axis=1)[reach.cohort]
        marked = marks & ~later
        _check_not_denied(rounds, marked)
        rounds = tuple(each.moved(kept := each.rows[~marked[each.rows]], kept) for each in rounds)
        checks = replace(checks, _rounds=rounds, _reach=_while_unmarked(reach, marks))
        return cls(checks, roster, marked, later, origin, n_verdicts)

    @cached_property
    def history(self) -> History:
        """What the rounds add up to."""
        reach = self.checks._reach
        reach = replace(reach, exposure=np.nan_to_num(reach.exposure, posinf=0))
        return History.of(self.checks._rounds, reach, np.flatnonzero(self.later))

    @cached_property
    def is_open(self) -> Array:
        """Which rows are neither marked nor checked."""
        is_open = ~self.marked
        is_open[self.history.rows] = False
        return is_open

    @property
    def measures(self) -> bool:
        """Whether any round drew rows by chance."""
        return bool(self.checks._reach.shares.any())

    @cached_property
    def is_unmeasured(self) -> Array:
        """Which open rows no round could have drawn, though some rounds measure."""
        return self.is_open & (self.checks._reach.total == 0) & self.measures

    def ledger(self, used: Array, n_rounds: int | None = None) -> Ledger:
        """Return the ledger of a table in which the `used` rows count, after so many rounds."""
        history = self.history.until(n_rounds or len(self.checks._rounds))
        return history.ledger(used & ~self.marked).standing_for(self.stands_for)

    def take(self, index: Array, stands_for: Array | float) -> "Matched":
        """Return the checks of some rows, each of which `stands_for` a number of rows."""
        checks = self.checks._on(index[None], self.checks._roster.take(index))
        return replace(
            self,
            checks=checks,
            marked=self.marked[index],
            later=self.later[index],
            stands_for=stands_for,
        )

    def check_chances(self, used: Array) -> None:
        """Refuse chances that cannot be those of a table with these `used` rows."""
        if not (used & self.is_open).any():
            return  # nothing is left to estimate, so the chances play no part
        reach = self.checks._reach
        at_risk = used & ~self.marked
        if (passed := at_risk & ~self.later & np.isinf(reach.exposure)).any():
            raise InputError(
                f"A round of checks gave no chance to {passed.sum()} rows that are neither marked "
                f"nor checked before it, the first at position {np.argmax(passed)}. Add up all the "
                "rounds, earliest first, as in earlier + later. If those rows could not be drawn, "
                "give them no weight, or use Checks.of without chances."
            )
        for number, each in enumerate(self.checks._rounds):
            if each.kind == "own" and each.chances is not None:
                share = at_risk * reach.shares[reach.cohort, number]
                _check_plausible(each, number, share, self.history.reach.exposure)
            at_risk[each.rows] = False


def unmeasured_rows(count: int, caller: str) -> str:
    """Return why no figure is given of a table that has so many rows which no round measured."""
    return (
        f"{caller} would speak for {count:,} rows that no round of checks has measured yet, since "
        "they are new or have lost their mark. Audit them: pucvx.plan_audit(X, y, 100, "
        "checks=checks) draws mostly such rows, and so does review(X, y, k, checks=checks, "
        "explore=0.2). If they are few, give each a verdict, by Checks.of. Then add the verdicts "
        "to checks. Ranking and predicting work without."
    )


def _origin(first: Round) -> str:
    """Return a digest of the first round, by which all later sums of rounds know each other."""
    return hashlib.blake2b(first.rows.astype("<i8").tobytes(), digest_size=8).hexdigest()


# --------------------------------------------------------------------------------------------------
# Which row is which.


def _found(checks: "Checks", table: Listing) -> tuple["Checks", Roster]:
    """Return the checks with the table's rows as their entries, by the first pairing that holds."""
    doubts = []
    for entries, roster, is_trusted in _pairings(checks, table):
        found = checks._on(entries, roster)
        if not (doubt := _doubt(found, table, is_trusted)):
            _check_last_round_is_here(checks, entries)
            _check_left_by_chance(checks, entries)
            return found, roster
        doubts.append(doubt)
    lengths = f"it has {len(checks)} rows, not {len(table.marked)}"
    nameless = "the index of X, or ids, does not name its rows"
    doubt = [*doubts, nameless if len(checks) == len(table.marked) else lengths][0]
    if not checks._roster.are_declared:
        raise InputError(OTHER_TABLE.format(doubt))
    raise InputError(
        f"checks belongs to another table, or to this one in another order: {doubt}. It knows its "
        f"rows by names such as {checks._roster.names[:2].tolist()}. Give X those names, as its "
        "index or as ids=. For a metric, give y that index."
    )


def _pairings(checks: "Checks", table: Listing) -> Iterator[tuple[Array, Roster, bool]]:
    """Yield the entries that the table's rows may have, their roster, and if that is trusted."""
    roster = checks._roster
    names = table.names
    n_rows = len(table.marked)
    if names is None and roster.salts == ("",) and not roster.is_cut:
        names = Names(np.arange(n_rows), False)
    is_named = roster.are_declared and bool(roster.salts) and names and names.are_declared
    if names is not None and roster.salts and (entries := _by_name(checks, names)) is not None:
        is_trusted = names.are_declared and "" not in roster.salts
        yield entries, Roster.of(table.names, n_rows, roster.salts[-1]), is_trusted
        if is_named:
            return
    # Only a round that saw the marks can tell whether other names stand for the same rows.
    can_tell = checks._is_planned or table.names is None or not roster.salts
    if can_tell and len(roster.view) == n_rows and len(roster.salts) < 2:
        own = Roster.of(table.names, n_rows)
        if roster.salts and not (own.are_declared and "" in roster.salts):
            own = replace(roster.take(roster.view), named=own.named, names=own.names)
        yield roster.view[None], own, False


def _by_name(checks: "Checks", names: Names) -> Array | None:
    """Return for each salt the entries of some named rows, or None if the names say nothing."""
    roster = checks._roster
    digests = digests_of(names.values, roster.salts[0])
    if len(roster.salts) == 1 and np.array_equal(digests, roster.digests[roster.view]):
        return roster.view[None]
    if names.are_declared:
        names.check_unique()
    if names.repeated or (names.are_numbers and roster.are_declared):
        return None
    entries = roster.entries_of(names.values)
    is_known = (entries >= 0).any(axis=0)
    if "" in roster.salts and not names.are_declared:  # a new export has the same numbers
        is_another = names.are_numbers and len(digests) != len(roster.digests)
        if is_another or not is_known.all():
            return None
    if not is_known.any():
        return None
    if roster.is_pinned:
        raise InputError(
            "checks holds verdicts that Checks.of was given by position, and the rows of X are no "
            "longer those of that time. Give Checks.of a Series with the index of X, or ids=."
        )
    return entries


def _doubt(checks: "Checks", table: Listing, is_trusted: bool) -> str:
    """Return why checks that have been put on a table cannot be its own, or else ""."""
    reach = checks._reach
    was_marked = reach.was_marked
    n_lost = np.count_nonzero(was_marked & ~table.marked)
    if n_lost > (_LOST_MARKS * was_marked.sum() + 1 if is_trusted else 0):
        return f"y lacks {n_lost} of the marks that it had"
    if is_trusted or not table.schema.count:
        return ""
    landmarks = [(each.rows, each.landmarks) for each in checks._rounds if each.landmarks]
    return (
        "the columns of X hold other values" if contradict(landmarks, table.X, table.schema) else ""
    )


def _check_last_round_is_here(checks: "Checks", entries: Array) -> None:
    """Refuse a user's latest verdicts if the whole table has none of their names."""
    last = checks._rounds[-1]
    is_whole = entries.shape[1] >= len(checks) and not checks._roster.is_cut
    if last.kind == "own" and is_whole and len(last.rows) and not np.isin(last.rows, entries).any():
        raise InputError(
            "The index of the last verdicts in checks does not name the rows of X: it has "
            f"{checks._roster.names_of(last.rows[:3]).tolist()}. Give Checks.of those of X."
        )


def _check_left_by_chance(checks: "Checks", entries: Array) -> None:
    """Refuse a table from which drawn rows seem to have been taken because they were checked."""
    reach = checks._reach
    has_left = np.ones(len(reach.cohort), dtype=bool)
    has_left[entries[entries >= 0]] = False
    drawn = [r for r in checks._first_rounds if r.chances is not None and r.is_legible]
    if not (drawn and has_left.any()):
        return
    chances = np.concatenate([each.chances for each in drawn if each.chances is not None])
    is_gone = np.concatenate([has_left[each.rows] for each in drawn])[chances < 1]
    is_find = np.concatenate([each.read().verdicts == POSITIVE for each in drawn])[chances < 1]
    if not (n_gone := int(is_gone.sum())):
        return
    # Rows that leave for their columns take many along that the rounds had passed over.
    has_left[checks._entries] = False
    n_passed = (reach.shares * ~reach.marked > 0).sum(axis=1)[reach.cohort[has_left]].sum()
    too_few = special.bdtrc(n_gone - 1, n_gone + n_passed, chances[chances < 1][is_gone].mean())
    # Among many that leave for other reasons, the finds still show if hardly one of them stays.
    n_finds = int(is_find.sum())
    n_both = int((is_find & is_gone).sum())
    is_emptied = n_both > _EMPTIED * n_finds and not checks._roster.is_cut
    if (
        min(too_few, special.bdtrc(n_both - 1, n_finds, is_gone.mean()) if is_emptied else 1)
        < _BY_CHANCE
    ):
        raise InputError(
            f"X lacks {n_gone} rows that checks drew by chance, and they seem to have been taken "
            "out because they were checked. They stand for the unchecked rows, and every figure "
            "would be wrong without them. Keep them in X: review lists none again. If you chose "
            "the rows by their columns, say so with checks[mask]."
        )


# --------------------------------------------------------------------------------------------------
# Marks, finds and chances.


def _finds(rounds: Sequence[Round], reach: Reach, marked: Array) -> Array:
    """Return the rows that a round found positive, and that were not marked before."""
    found = np.zeros(len(marked), dtype=bool)
    was_marked = None
    for number, each in enumerate(rounds):
        if was_marked is None and each.kind == "planned":
            was_marked = reach.marked[reach.cohort, number]
        positive = each.rows[each.verdicts == POSITIVE]
        if was_marked is not None:
            positive = positive[~was_marked[positive]]
        elif not marked[positive].all():  # so finds are not written into y
            positive = positive[~marked[positive]]
        elif len(positive) and each.chances is not None:
            _check_marks_had_no_chance(np.setdiff1d(np.flatnonzero(marked), positive), reach)
        found[positive] = True
    return found


def _check_marks_had_no_chance(marks: Array, reach: Reach) -> None:
    if (np.isfinite(reach.exposure[marks]) & (reach.total[marks] > 0)).any():
        raise InputError(
            "Every positive verdict of Checks.of is on a row that y marks, and marked rows had a "
            "chance of being checked. If they were marked before, leave their verdicts out. If "
            "they are finds, pass y as it was before them, or a chance of 0 for the earlier marks."
        )


def _check_not_denied(rounds: Sequence[Round], marked: Array) -> None:
    """Refuse a user's "no" on a marked row. After a planned "no", the mark is news, and stands."""
    for each in rounds:
        denied = each.rows[marked[each.rows] & (each.verdicts == NEGATIVE)]
        if each.kind == "own" and len(denied):
            raise InputError(
                f"checks calls {len(denied)} rows negative that y marks as positive, the first at "
                f"position {denied[0]}. Mend one of the two, and check that both have the rows in "
                "one order."
            )


def _while_unmarked(reach: Reach, marks: Array) -> Reach:
    """Return the reach with no share of a round in rows whose mark it saw, if that has gone."""
    if not (reach.was_marked & ~marks).any():
        return reach
    shares = np.vstack([reach.shares, reach.shares * ~reach.marked])
    cohort = reach.cohort + len(reach.shares) * ~marks
    return replace(reach, cohort=cohort, shares=shares, marked=np.tile(reach.marked, (2, 1)))


def _check_plausible(own: Round, number: int, share: Array, exposure: Array) -> None:
    """Refuse a user's own chances, if they do not fit the number of rows that have a `share`."""
    assert own.chances is not None
    at_risk = share > 0
    implied = at_risk[own.rows] @ (1 / own.chances)
    count = at_risk.sum()
    variance = min(
        (exposure[at_risk] / share[at_risk] ** 2).sum(), implied**2 / (len(own.rows) or 1)
    )
    if abs(implied - count) > 1 + _IMPLAUSIBLE * np.sqrt(variance):
        raise InputError(
            f"By their chances, the verdicts in round {number + 1} of checks stand for "
            f"{implied:,.0f} rows, but there are {count:,}. Give each row's chance of being among "
            "the checked, such as 300/5000, and a verdict for every row that was drawn; '?' if it "
            "is unsettled. Also give the rows that were not, as in verdicts.reindex(X.index)."
        )


# --------------------------------------------------------------------------------------------------
# Giving a table its ledger.


def match_checks(
    checks: "Checks | None", rows: PUData, labels: Sequence[Hashable], names: Names | None
) -> tuple[PUData, Matched | None]:
    """Return freshly read rows with their first marks as all of P, and the `checks` of them."""
    if checks is None:
        return rows, None
    if rows.sampling.propensity is not None or "N" in rows.weights:
        raise InputError(
            "checks takes the place of propensity and known_negative, so pass it alone. Add "
            "any known negatives to it, as checks + Checks.of(verdicts)."
        )
    matched = Matched.of(checks, Listing(rows.anywhere, rows.schema, names, rows.is_marked), labels)
    if not rows.weight[matched.marked].any():
        raise InputError(
            "y marks only rows that checks has found, and some must have been marked before. If "
            "they were, leave their verdicts out of Checks.of."
        )
    matched.check_chances(rows.weight > 0)
    first = PUData.of_marks(matched.marked, rows.weight, rows.sampling.single_sample)
    return rows.changed(kind=first.kind, weights=first.weights), matched


def read_checks(
    checks: "Checks | None", rows: PUData, labels: Sequence[Hashable], names: Names | None
) -> PUData:
    """Return freshly read rows with the ledger of any `checks`, which must measure them all."""
    rows, matched = match_checks(checks, rows, labels, names)
    check_measured(rows, matched)
    return _with_ledger(rows, matched)


def check_measured(rows: PUData, checks: Matched | None) -> None:
    """Refuse rows for a figure if the checks measure only some of them."""
    if checks is not None and (count := checks.is_unmeasured[rows.weight > 0].sum()):
        raise InputError(unmeasured_rows(count, "This figure"))


def _with_ledger(rows: PUData, checks: Matched | None) -> PUData:
    return rows if checks is None else rows.sampled(ledger=checks.ledger(rows.weight > 0))


def thinned(
    table: PUData, checks: Matched | None, rng: np.random.Generator
) -> tuple[PUData, Matched | None]:
    """Return as many rows of a whole table as can be used, with no columns, and their checks.

    The ledger is made only for these rows, since it takes several numbers for each.
    """
    table = table.without_columns()
    checked = None if checks is None else ~checks.is_open & ~checks.marked
    draw = Draw.of(table, ENOUGH_ROWS, rng, checked)
    index = np.flatnonzero(table.weight) if draw.index is None else draw.index
    rows = table.take(index).reweighted(draw.factor / table.weight.sum())
    checks = checks and checks.take(index, draw.stands_for)
    return _with_ledger(rows, checks), checks


def in_memory(
    table: PUData, checks: Matched | None, rng: np.random.Generator
) -> tuple[PUData, Matched | None]:
    """Return a table with its ledger, and its checks. One on a cluster is `thinned` first."""
    if not isinstance(table.columns, Partitions):
        return _with_ledger(table, checks), checks
    rows, checks = thinned(table, checks, rng)
    return rows.changed(columns=table.columns[rows.index], schema=table.schema), checks
