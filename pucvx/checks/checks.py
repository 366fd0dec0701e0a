"""Checked rows as a value: how they are made, added up, cut, shown and given second opinions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from types import EllipsisType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array, ReadOnlyArrays
from ..data.errors import InputError, import_extra
from ..data.labels import check_paired
from ..data.names import Names, as_index, located, positions_of
from ..data.samples import PUData
from ..data.sampling import NEGATIVE, POSITIVE, UNCHECKED, UNSETTLED
from ..data.tables.cells import code_of, is_unknown
from ..data.validation import Seed, as_numbers, check_count
from ..evaluation.knowledge import as_checked
from .drawing import generator_after, systematic
from .history import History
from .identity import Roster
from .matching import OTHER_TABLE, read_checks
from .opinions import Opinions
from .rounds import Reach, Round, verdicts_of
from .words import Words, are_answers, verdicts_for

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """The true labels of some rows of a table, and how those rows were chosen.

    `Audit.record`, `Review.record` and `Checks.of` make one, and ``a + b`` appends a later round.
    Pass it as `checks=`. It finds its rows by the frame's index or by `ids=`, so the table may be
    sorted, grow, shrink and gain marks. It has the length of the table that was last planned on,
    and can be indexed by its positions, so scikit-learn's splitters cut it. It never changes, and
    `save` writes it to a file.

    Examples
    --------
    >>> first = Checks.of([True, None, False, None])
    >>> first + Checks.of([None, "yes", None, None])
    Checks(3 of 4 rows in 2 rounds: 2 positive, 1 negative; no chances, so they measure nothing)
    """

    _rounds: tuple[Round, ...]
    _roster: Roster
    _reach: Reach
    #: What an audit or a review was told: the labels of y, and the sampling.
    _labels: tuple[Hashable, ...] = ()
    _sampling: str | None = None

    def __post_init__(self) -> None:
        vars(self)["_roster"] = self._roster.naming(self._entries)

    @classmethod
    def of(
        cls, verdicts: ArrayLike, chances: ArrayLike | None = None, *, ids: ArrayLike | None = None
    ) -> "Checks":
        """Return checks that you chose yourself.

        Parameters
        ----------
        verdicts : array-like
            One value a row of X, missing where the row was not checked. Use booleans, 1 and 0, yes
            and no, or the labels of y; and "?" for a row that could not be settled. A Series is
            matched with X by its index, and may hold only some rows.
        chances : float or array-like, optional
            Each row's chance of being among the checked, such as 300/5000 for a plain random
            sample. Every unmarked row in `verdicts` must have had one, though it may be missing
            where the row was not checked. Without chances, the verdicts teach a model and measure
            nothing.
        ids : array-like, optional
            One unique name for each of the `verdicts`, in place of their index.
        """
        words = Words.of("verdicts", verdicts)
        said = {code_of(word): word for word in words.distinct if not is_unknown(word or None)}
        if len(said) > 2 and not are_answers(words.distinct):
            raise InputError(
                f"verdicts holds {', '.join(map(repr, [*said.values()][:5]))}, but there are two "
                "classes. Use one value for each, '?' for a row that could not be settled, and a "
                "gap for one that was not checked."
            )
        checked = np.array([bool(word) for word in words.distinct])[words.of_row]
        check_paired(verdicts=verdicts, ids=ids)
        names = Names.of(verdicts, ids=ids, n_rows=len(checked))
        if names is not None and names.are_declared:
            names.check_unique("The index of verdicts")
        rows = np.flatnonzero(checked)
        own = Round(rows, words.of_row[rows].astype(np.int16), None, "own", words=words.distinct)
        reach = Reach.of(np.zeros_like(checked))
        if chances is not None and len(rows):
            read = _read_chances(chances, checked, Names.of(verdicts))
            own = replace(own, chances=read[rows])
            reach = Reach.of(np.zeros_like(checked), max((read[rows] < 1).sum(), 1), read)
        return cls((own,), Roster.of(names, len(checked)), reach)

    def __add__(self, other: "Checks") -> "Checks":
        if not isinstance(other, Checks):
            return NotImplemented
        if len({self._sampling, other._sampling} - {None}) > 1:
            raise InputError("The checks that are added differ in their sampling. Plan them alike.")
        first, other = _named_alike(self, other)
        roster, where = first._roster.joined(other._roster)
        rounds, columns = _appended(first._rounds, other._rounds, where)
        if other._is_planned and (columns >= 0).any():  # the rest of an old sheet is no news
            view = where[other._roster.view].astype(np.int32)
            roster = replace(roster, view=view, is_cut=other._roster.is_cut)
        is_pinned = other._roster.is_pinned or (roster.is_pinned and not other._is_planned)
        both = Checks(
            rounds,
            replace(roster, is_pinned=is_pinned),
            _reach_of_both(first, other, where, columns, len(roster.digests), len(rounds)),
            first._labels or other._labels,
            first._sampling or other._sampling,
        )
        # A contradiction is best reported where it is made.
        verdicts_of([each for each in both._first_rounds if not each.words])
        return both

    def __radd__(self, zero: int) -> "Checks":
        return self if zero == 0 else NotImplemented  # as `sum` begins

    def __len__(self) -> int:
        return len(self._roster.view)

    @property
    def shape(self) -> tuple[int]:
        """The number of rows of the table."""
        return (len(self),)

    def __getitem__(self, rows: ArrayLike | slice | tuple[ArrayLike, EllipsisType]) -> "Checks":
        view = self._roster.view[rows]  # type: ignore[index]
        if np.ndim(view) != 1:
            raise TypeError("Index Checks by positions, a mask or a slice. to_frame() shows them.")
        if not self._roster.salts:
            return self._on(view[None], self._roster.take(view))
        # No row is dropped, since a splitter may be cutting a table that has been sorted since.
        return replace(self, _roster=replace(self._roster, view=view, is_cut=True))

    def __repr__(self) -> str:
        table = self._table()
        count = len(self._rounds)
        text = f"{len(table['row']):,} of {len(self):,} rows in {count} round{'s' * (count > 1)}"
        if self._is_legible:
            verdicts = table["verdict"].tolist()
            text += f": {verdicts.count(True):,} positive, {verdicts.count(False):,} negative"
            text += f", {verdicts.count(None):,} unsettled" if None in verdicts else ""
        if not self._reach.shares.any():
            text += "; no chances, so they measure nothing"
        return f"Checks({text})"

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of the checked rows, under their names if they have any.

        Its columns are each row's position as `row`, in the table that was last planned on, or -1
        if it had left; the `round` that first checked it, from 1; its `verdict`, missing if
        unsettled; and its `chance`, missing if the round had none. After second opinions, those
        are the verdict, beside the `first_verdict` of the rows that had one.
        """
        table = self._table()
        index = as_index(self._roster.names_of(table.pop("entry")), self._roster.look)
        frame = import_extra("pandas", "tables").DataFrame(table, index)
        if self._is_legible:
            frame = frame.astype({name: "boolean" for name in table if "verdict" in name})
        return frame.sort_values(["round", "row"])

    def plan_recheck(self, n: int, *, random_state: Seed = 0) -> "Recheck":
        """Choose `n` checked rows for a second opinion, so that figures allow for wrong verdicts.

        The second opinion is taken as right, so get it with care, and without showing the first.
        Verdicts that are likely to be wrong, and that count for much, are likely to be drawn.

        Parameters
        ----------
        n : int
            The number of rows that you can check again. About a third of all suits most tables.
        random_state : int or None
            Seeds the draw.

        Examples
        --------
        >>> checks = Checks.of([True, False, False, None, False])
        >>> again = checks.plan_recheck(4)
        >>> (checks + again.record([False] * 4)).to_frame()["verdict"].tolist()
        [False, False, False, False]
        """
        if not (self._is_legible or self._labels):
            raise InputError(
                "plan_recheck cannot tell which of the verdicts in checks mean positive. Give "
                "Checks.of booleans, as in verdicts == 'fraud'."
            )
        history = History.of([each.read(self._labels) for each in self._rounds], self._reach)
        in_pool = history.is_judged & (self._roster.positions_of(history.rows) >= 0)
        pool = history.rows[in_pool]
        opinions = Opinions(*(each[in_pool[history.is_judged]] for each in history.opinions))
        is_open = ~opinions.are_given
        if check_count("n", n) > is_open.sum():
            raise InputError(f"n is {n}, but only {is_open.sum()} verdicts lack a second. Lower n.")
        weight = np.maximum(history.weights()[0][in_pool], 1)
        chances = opinions.chances_of_more(n, history.guess[pool], weight)
        order = np.flatnonzero(is_open)[np.argsort(opinions.first[is_open], kind="stable")]
        rng = generator_after(len(self._rounds), random_state)
        verdicts = np.full(len(pool), UNCHECKED, dtype=np.int8)
        verdicts[order[systematic(chances[order], n, rng)]] = UNSETTLED
        draft = replace(
            self,
            _rounds=(Round(pool, verdicts, chances, "second"),),
            _reach=Reach.of(np.zeros(len(self._roster.digests), dtype=bool)),
        )
        return Recheck(np.sort(self._roster.positions_of(pool[verdicts == UNSETTLED])), draft)

    # What follows is for the package's own use.

    @property
    def _first_rounds(self) -> list[Round]:
        return [each for each in self._rounds if each.kind != "second"]

    @property
    def _entries(self) -> Array:
        """The entries that any round holds."""
        return _entries_in(self._rounds)

    @property
    def _is_planned(self) -> bool:
        return any(each.kind == "planned" for each in self._rounds)

    @property
    def _is_legible(self) -> bool:
        return all(each.is_legible for each in self._rounds)

    def _weighting(self, rows: PUData, labels: Sequence[Hashable], names: Names | None) -> PUData:
        return as_checked(read_checks(self, rows, labels, names))

    def _on(self, entries: Array, roster: Roster) -> "Checks":
        """Return the checks of a table with this `roster`, whose rows have these `entries` here."""
        salt, rows = np.nonzero(np.isin(entries, self._entries))
        rounds = tuple(each.moved(entries[salt, rows], rows) for each in self._rounds)
        reach = reduce(add, map(self._reach.take, entries))
        return replace(self, _rounds=rounds, _roster=roster, _reach=reach)

    def _table(self) -> dict[str, Array]:
        """Return the `entry` of each checked row, and the columns of `to_frame`."""
        entries = _entries_in(self._first_rounds)
        number = np.zeros(len(entries), dtype=int)
        chance = np.full(len(entries), np.nan)
        first: Array = np.full(len(entries), None)
        second = first.copy()
        for count, each in reversed([*enumerate(self._rounds, 1)]):
            found = located(each.rows, entries)
            shown = _shown(each)
            is_said = (found >= 0) & np.not_equal(shown, np.array(None))
            (second if each.kind == "second" else first)[found[is_said]] = shown[is_said]
            if each.kind != "second":
                number[found] = count
                chance[found] = np.nan if each.chances is None else each.chances
        has_second = np.not_equal(second, np.array(None))
        table = {"entry": entries, "row": self._roster.positions_of(entries), "round": number}
        table |= {"verdict": np.where(has_second, second, first), "chance": chance}
        if has_second.any():
            table["first_verdict"] = np.where(has_second, first, np.array(None))
        shown = (table["row"] >= 0) | (not self._roster.is_cut)
        return {name: column[shown] for name, column in table.items()}

    # A *draft* is the checks of one round whose rows still wait for their verdicts.

    def _sheet(self, rows: Array) -> "pd.DataFrame":
        """Return a frame of some rows of a draft, by their positions."""
        index = as_index(self._roster.names_of(self._roster.view[rows]), self._roster.look)
        return import_extra("pandas", "tables").DataFrame({"row": rows}, index, copy=True)

    def _verdicts(self, rows: Array, labels: ArrayLike, owner: str) -> Array:
        """Return the argument `labels` as one verdict for each of the `rows` of an `owner`."""
        roster = self._roster
        keys = roster.names_of(roster.view[rows]) if len(roster.named) else None
        return verdicts_for(rows, labels, owner, self._labels, keys)

    def _recorded(self, rows: Array, verdicts: Array) -> "Checks":
        """Return a draft with the `verdicts` on its `rows`."""
        (own,) = self._rounds
        of_round = own.verdicts.copy()
        of_round[np.searchsorted(own.rows, self._roster.view[rows])] = verdicts
        return replace(self, _rounds=(replace(own, verdicts=of_round),))


@dataclass(frozen=True, eq=False)
class Recheck(ReadOnlyArrays):
    """Checked rows that need a second opinion, from `Checks.plan_recheck`. `save` can write it.

    Attributes
    ----------
    rows : ndarray of int
        Their positions, ascending, in the table that was last planned on. If you have another
        export by now, go by the index of `to_frame`.
    """

    rows: Array
    _draft: Checks = field(repr=False)

    def __repr__(self) -> str:
        return f"Recheck({len(self.rows)} rows to check again)"

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of each `row`, under its name. It hides the first verdicts."""
        return self._draft._sheet(self.rows)

    def record(self, labels: ArrayLike) -> Checks:
        """Return the second opinions as `Checks`, to be added to the earlier ones.

        Parameters
        ----------
        labels : array-like
            Whether each of `rows` is truly positive, as for `Audit.record`.
        """
        return self._draft._recorded(self.rows, self._draft._verdicts(self.rows, labels, "recheck"))


def _entries_in(rounds: Sequence[Round]) -> Array:
    return np.unique(np.concatenate([np.arange(0), *(each.rows for each in rounds)]))


def _read_chances(chances: ArrayLike, checked: Array, index: Names | None) -> Array:
    """Return one chance a row. Those that are left out are taken to be typical."""
    values = as_numbers("chances", chances)
    own = Names.of(chances)
    if values.shape not in ((), checked.shape):
        raise InputError(
            f"chances must be one number, or one a row as verdicts is, {checked.shape}; got shape "
            f"{values.shape}."
        )
    if own and index and not np.array_equal(own.values, index.values):
        if ((order := positions_of(index.values, own.values)) < 0).any() or index.repeated:
            raise InputError(
                "The index of chances names other rows than that of verdicts. Pass "
                "chances.loc[verdicts.index], or chances.to_numpy() if their order is right."
            )
        values = values[order]
    values = np.broadcast_to(values, checked.shape)
    if (wrong := (values < 0) | (values > 1) | (checked & ~(values > 0))).any():
        raise InputError(
            f"chances must lie between 0 and 1, and above 0 for a checked row, but is "
            f"{values[wrong][0]:g} at position {np.argmax(wrong)}. Pass chances, not weights."
        )
    return np.where(np.isnan(values), 1 / np.mean(1 / values[checked]), values)


def _shown(own: Round) -> Array:
    """Return a round's verdicts as True, False and None, or else as the words that they were."""
    if not own.is_legible:
        return np.array(own.words, dtype=object)[own.verdicts]
    verdicts = own.read().verdicts
    return np.where(verdicts >= NEGATIVE, (verdicts == POSITIVE).astype(object), np.array(None))


# --------------------------------------------------------------------------------------------------
# Adding checks up.


def _named_alike(first: Checks, second: Checks) -> tuple[Checks, Checks]:
    """Return two checks in whose rosters the same row can be found."""
    mine = first._roster
    theirs = second._roster
    if _takes_names(second, theirs, mine):
        return first, _with_names(second, first)
    if _takes_names(first, mine, theirs):
        return _with_names(first, second), second
    if (
        mine.are_declared != theirs.are_declared
        and "" in (mine if theirs.are_declared else theirs).salts
    ):
        raise InputError(
            "Some of the checks that are added know their rows by name, and others only by number. "
            "Give Checks.of the same index as X has, or the same ids=."
        )
    if set(theirs.salts) <= set(mine.salts) or second._is_planned or second._reach.shares.any():
        return first, second
    # Verdicts that measure nothing need no digest of any other row.
    names = Names(theirs.names, theirs.are_declared, theirs.look)
    return first, second._on(
        theirs.named[None], Roster.of(names, len(theirs.named), mine.salts[-1])
    )


def _takes_names(checks: Checks, own: Roster, other: Roster) -> bool:
    """Tell whether checks go by position, or were planned on numbers that are now given names."""
    is_numbered = own.salts == ("",) and not own.are_declared
    return not own.salts or (is_numbered and checks._is_planned and other.are_declared)


def _with_names(checks: Checks, named: Checks) -> Checks:
    """Return checks whose rows are, by their position, those of some that are `named`."""
    if len(checks) != len(named):
        raise InputError(OTHER_TABLE.format(f"{len(checks)} rows are added to {len(named)}"))
    own = checks._roster.take(checks._roster.view)
    roster = named._roster.take(named._roster.view)
    if not roster.salts:
        return checks
    # Only a round that saw the marks can notice later that its positions meant other rows.
    roster = replace(roster, is_pinned=roster.is_pinned or not checks._is_planned)
    if not own.salts and len(own.named):
        roster = replace(roster, named=own.named, names=own.names)
    return checks._on(checks._roster.view[None], roster)


def _appended(
    rounds: Sequence[Round], later: Sequence[Round], where: Array
) -> tuple[tuple[Round, ...], Array]:
    """Return the rounds and some `later` ones, whose entries move to `where`, and their places.

    A round that was recorded before has no place of its own, and can only settle more rows.
    """
    rounds = list(rounds)
    columns = np.full(len(later), -1)
    for number, each in enumerate(later):
        each = each.moved(each.rows, where[each.rows])
        same = next((k for k, earlier in enumerate(rounds) if each.repeats(earlier)), None)
        if same is not None and each.is_legible and rounds[same].is_legible:
            rounds[same] = rounds[same].completed_by(each)
        elif same is not None:
            rounds.append(replace(each, chances=None))
        elif len(each.rows) or each.chances is not None:
            columns[number] = len(rounds)
            rounds.append(each)
    return tuple(rounds), columns


def _reach_of_both(
    first: Checks, second: Checks, where: Array, columns: Array, n_entries: int, n_rounds: int
) -> Reach:
    """Add up two reaches. The `second` has its entries at `where`, and its rounds in `columns`."""
    everyone = np.arange(n_entries)
    mine = first._reach.placed(np.arange(len(first._rounds)), n_rounds)
    mine = mine.take(np.where(everyone < len(mine.cohort), everyone, -1))
    # The exposure of rounds that both have must count once. It is about in step with the draws.
    draws = second._reach.shares.max(axis=0)
    shared = draws[columns < 0].sum()
    exposure = second._reach.exposure.copy()
    if shared == draws.sum():
        exposure[:] = 0
    elif shared == first._reach.shares.max(axis=0).sum() > 0:
        mine = replace(mine, exposure=np.zeros_like(mine.exposure))
    else:
        exposure *= 1 - shared / draws.sum()
        exposure[np.isin(where, first._entries)] = 0  # these rows were no longer at risk
        if second._roster.salts != first._roster.salts:
            closed = second._roster.entries_of(first._roster.names)
            exposure[closed[closed >= 0]] = 0
    theirs = replace(second._reach, exposure=exposure).placed(columns, n_rounds)
    entries = np.full(n_entries, -1)
    entries[where] = np.arange(len(where))
    return mine + theirs.take(entries)
