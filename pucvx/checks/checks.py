"""Checked rows as a value, and matching them with their table.

A `Draft` is a round that waits for its verdicts. `Checks` holds rounds as the user keeps them, with
what is remembered of their table. `Matched` holds them once they have been found to fit a table,
whose rows they then give a ledger.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from types import EllipsisType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array, Matrix
from ..data.errors import InputError, import_extra
from ..data.labels import keys_of, positions_of
from ..data.partitions import ENOUGH_ROWS, Partitions
from ..data.samples import PUData
from ..data.sampling import NEGATIVE, POSITIVE, UNCHECKED, Ledger
from ..data.tables.cells import code_of, is_unknown
from ..data.tables.schema import Schema
from ..data.validation import as_numbers, check_type
from ..evaluation.knowledge import as_checked
from ..tuning.split import Draw
from .identity import Identity, Keys, contradict
from .rounds import OTHER_TABLE, Round, appended, check_chances, first_marks, ledger_of, verdicts_of
from .words import Words, are_answers, verdicts_for

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """The true labels of some rows of a table, and how those rows were chosen.

    `Audit.record`, `Review.record` and `Checks.of` make one, and ``a + b`` appends a later round.
    Pass it as `checks=` with the table that it was made for. It has that table's length and can be
    indexed by its positions, so scikit-learn's splitters cut it. It never changes, and `save`
    writes it to a file.

    Examples
    --------
    >>> first = Checks.of([True, None, False, None])
    >>> first + Checks.of([None, "yes", None, None])
    Checks(3 of 4 rows in 2 rounds: 2 positive, 1 negative; no chances, so they measure nothing)
    """

    _rounds: tuple[Round, ...]
    _identity: Identity

    def __post_init__(self) -> None:
        vars(self)["_identity"] = self._identity.naming(self._rows)

    @classmethod
    def of(cls, verdicts: ArrayLike, chances: ArrayLike | None = None) -> "Checks":
        """Return checks that you chose yourself.

        Parameters
        ----------
        verdicts : array-like
            One value a row of X, missing where the row was not checked. Use booleans, 1 and 0, yes
            and no, or the labels of y; and "?" for a row that could not be settled. A Series is
            matched with X by its index.
        chances : float or array-like, optional
            Each row's chance of being among the checked, such as 300/5000 for a plain random
            sample. Every unmarked row must have had one, though it may be missing where the row
            was not checked. Without chances, the verdicts teach a model and measure nothing.
        """
        words = Words.of("verdicts", verdicts)
        keys = keys_of(verdicts)
        said = {code_of(word): word for word in words.distinct if not is_unknown(word or None)}
        if len(said) > 2 and not are_answers(words.distinct):
            raise InputError(
                f"verdicts holds {', '.join(map(repr, [*said.values()][:5]))}, but there are two "
                "classes. Use one value for each, '?' for a row that could not be settled, and a "
                "gap for one that was not checked."
            )
        own = Round(words.of_row.astype(np.int16), None, 0, None, words.distinct)
        if chances is not None and own.checked.any():
            read = _read_chances(chances, own.checked, keys)
            own = replace(own, chances=read, draws=max(int((read[own.checked] < 1).sum()), 1))
        return cls((own,), Identity(None if keys is None else Keys.of(keys)))

    def __add__(self, other: "Checks") -> "Checks":
        if not isinstance(other, Checks):
            return NotImplemented
        if len(self) != len(other):
            raise InputError(OTHER_TABLE.format(f"{len(self)} rows are added to {len(other)}"))
        other = other._by_keys(self._identity.keys)
        first = self._by_keys(other._identity.keys)
        mine = first._identity.keys
        theirs = other._identity.keys
        if mine and theirs and mine.salt == theirs.salt and not theirs.agree_with(mine):
            raise InputError(OTHER_TABLE.format("the two that are added differ in their index"))
        if len({self._sampling, other._sampling} - {None}) > 1:
            raise InputError(OTHER_TABLE.format("the two that are added differ in their sampling"))
        rounds = reduce(appended, other._rounds, first._rounds)
        if planned := [each for each in rounds if not each.words]:
            verdicts_of(planned)  # a contradiction is best reported where it is made
        return Checks(rounds, first._identity.completed_by(other._identity))

    def __len__(self) -> int:
        return len(self._rounds[0].verdicts)

    @property
    def shape(self) -> tuple[int]:
        """The number of rows of the table."""
        return (len(self),)

    def __getitem__(self, rows: ArrayLike | slice | tuple[ArrayLike, EllipsisType]) -> "Checks":
        index = np.arange(len(self))[rows]  # type: ignore[index]
        if np.ndim(index) != 1:
            raise TypeError("Index Checks by positions, a mask or a slice. to_frame() shows them.")
        return Checks(tuple(r.take(index) for r in self._rounds), self._identity.take(index))

    def __repr__(self) -> str:
        n_checked = len(self._rows)
        count = len(self._rounds)
        text = f"{n_checked:,} of {len(self):,} rows in {count} round{'s' if count > 1 else ''}"
        if all(each.is_legible for each in self._rounds):
            verdicts = verdicts_of([each.read() for each in self._rounds])
            positive, negative = ((verdicts == each).sum() for each in (POSITIVE, NEGATIVE))
            unsettled = n_checked - positive - negative
            text += f": {positive:,} positive, {negative:,} negative"
            text += f", {unsettled:,} unsettled" if unsettled else ""
        if all(each.chances is None for each in self._rounds):
            text += "; no chances, so they measure nothing"
        return f"Checks({text})"

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of the checked rows, under the table's index if it had one.

        Its columns are each row's position as `row`, the `round` that first checked it, from 1,
        its `verdict`, missing if unsettled, and its `chance`, missing if the round had none.
        """
        pandas = import_extra("pandas", "tables")
        rows = self._rows
        first = np.argmax([each.checked[rows] for each in self._rounds], axis=0)
        chances = [np.nan if r.chances is None else r.chances[rows] for r in self._rounds]
        verdict = pandas.Series(None, range(len(rows)), dtype=object)
        for each in self._rounds:
            verdict = verdict.where(verdict.notna(), _shown(each, rows))
        frame = pandas.DataFrame({"row": rows, "round": first + 1, "verdict": verdict})
        frame["chance"] = np.select([first == number for number in range(len(chances))], chances)
        if all(each.is_legible for each in self._rounds):
            frame["verdict"] = frame["verdict"].astype("boolean")
        return frame.set_axis(self._identity.names_of(rows)).sort_values(["round", "row"])

    @property
    def _rows(self) -> Array:
        """The positions of the rows that any round has checked."""
        return np.flatnonzero(np.any([each.checked for each in self._rounds], axis=0))

    @property
    def _sampling(self) -> str | None:
        return self._identity.sampling

    def _weighting(self, rows: PUData, labels: Sequence[Hashable], keys: Array | None) -> PUData:
        return as_checked(_with_ledger(*match_checks(self, rows, labels, keys)))

    @property
    def _is_planned(self) -> bool:
        return any(each.marked is not None for each in self._rounds)

    def _by_keys(self, keys: Keys | None) -> "Checks":
        """Return a user's own checks in the order of an index. Planned ones go by position."""
        own = self._identity.keys
        if own is None or keys is None or self._is_planned:
            return self
        if (order := own.order_of(keys)) is None:
            raise InputError(
                "The index of the verdicts in checks does not name the rows of X, each once. Give "
                "Checks.of verdicts.loc[X.index], or verdicts.to_numpy() if their order is right."
            )
        return self[order]


def _read_chances(chances: ArrayLike, checked: Array, keys: Array | None) -> Array:
    """Return one chance a row. Those that are left out are taken to be typical."""
    values = as_numbers("chances", chances)
    own = keys_of(chances)
    if values.shape not in ((), checked.shape):
        raise InputError(
            f"chances must be one number, or one a row as verdicts is, {checked.shape}; got shape "
            f"{values.shape}."
        )
    if own is not None and keys is not None and not np.array_equal(own, keys):
        if (order := positions_of(keys, own)) is None:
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


def _shown(own: Round, rows: Array) -> Array:
    if not own.is_legible:
        return np.array([word or None for word in own.words], dtype=object)[own.verdicts[rows]]
    return np.array([None, None, False, True])[own.read().verdicts[rows] - UNCHECKED]


@dataclass(frozen=True, eq=False)
class Draft:
    """The `chances`, `draws` and `marked` rows of a `Round`, the `labels` of y, and the table."""

    chances: Array | None
    draws: int
    marked: Array
    labels: tuple[Hashable, ...]
    identity: Identity

    def checks(self, rows: Array, verdicts: Array) -> Checks:
        """Return the round in which the chosen `rows` got these `verdicts`."""
        of_all = np.full(len(self.marked), UNCHECKED, dtype=np.int8)
        of_all[rows] = verdicts
        return Checks((Round(of_all, self.chances, self.draws, self.marked),), self.identity)

    def verdicts(self, rows: Array, labels: ArrayLike, owner: str) -> Array:
        """Return the argument `labels` as one verdict for each of the `rows` of an `owner`."""
        keys = self.identity.names_of(rows) if self.identity.keys else None
        return verdicts_for(rows, labels, owner, self.labels, keys)


@dataclass(frozen=True, eq=False)
class Matched:
    """Checks that have been matched with a table, and that table's marks before any find.

    If the table has been thinned since, each row that is left `stands_for` a number of rows.
    """

    rounds: tuple[Round, ...]
    marked: Array
    guess: Array
    stands_for: Array | float = 1.0

    @classmethod
    def of(
        cls,
        checks: Checks,
        marked: Array,
        labels: Sequence[Hashable],
        keys: Array | None,
        X: Matrix | Partitions,
        schema: Schema,
    ) -> "Matched":
        """Check the argument `checks` against a table's marks, labels, index and any columns."""
        check_type("checks", checks, Checks)
        if len(checks) != len(marked):
            raise InputError(OTHER_TABLE.format(f"it has {len(checks)} rows, not {len(marked)}"))
        if (own := checks._identity.keys) and not checks._is_planned:
            keys = np.arange(len(marked)) if keys is None and not own.salt else keys
            checks = checks._by_keys(None if keys is None else Keys.of(keys, own.salt))
        rounds = tuple(each.read(labels) for each in checks._rounds)
        identity = checks._identity
        if schema.count and contradict(identity.landmarks, X, schema):
            raise InputError(OTHER_TABLE.format("the columns of X hold other values"))
        guess = np.broadcast_to(0.5, len(marked)) if identity.guess is None else identity.guess
        return cls(rounds, first_marks(rounds, marked), guess)

    @property
    def checked(self) -> Array:
        """Which rows were looked at."""
        return verdicts_of(self.rounds) != UNCHECKED

    def ledger(self, used: Array) -> Ledger:
        """Return the ledger of a table in which the `used` rows count."""
        ledger = ledger_of(self.rounds, self.marked, used, self.guess.astype(float))
        return ledger.standing_for(self.stands_for)

    def take(self, index: Array, stands_for: Array | float) -> "Matched":
        """Return the checks of some rows, each of which `stands_for` a number of rows."""
        rounds = tuple(each.take(index) for each in self.rounds)
        return Matched(rounds, self.marked[index], self.guess[index], stands_for)


def read_checks(
    checks: Checks | None, rows: PUData, labels: Sequence[Hashable], *indexed: object
) -> PUData:
    """Return freshly read rows with the ledger of any `checks`.

    `labels` are those of y. The first of the `indexed` arguments with an index names the rows.
    """
    if checks is None:
        return rows
    return _with_ledger(*match_checks(checks, rows, labels, keys_of(*indexed)))


def match_checks(
    checks: Checks | None, rows: PUData, labels: Sequence[Hashable], keys: Array | None
) -> tuple[PUData, Matched | None]:
    """Return freshly read rows with their first marks as all of P, and the `checks` of them."""
    if checks is None:
        return rows, None
    if rows.sampling.propensity is not None or "N" in rows.weights:
        raise InputError(
            "checks takes the place of propensity and known_negative, so pass it alone. Add "
            "any known negatives to it, as checks + Checks.of(verdicts)."
        )
    matched = Matched.of(checks, rows.is_marked, labels, keys, rows.anywhere, rows.schema)
    if not rows.weight[matched.marked].any():
        raise InputError(
            "y marks only rows that checks has found, and some must have been marked before. If "
            "they were, leave their verdicts out of Checks.of."
        )
    check_chances(matched.rounds, matched.marked, rows.weight > 0)
    first = PUData.of_marks(matched.marked, rows.weight, rows.sampling.single_sample)
    return rows.changed(kind=first.kind, weights=first.weights), matched


def _with_ledger(rows: PUData, checks: Matched | None) -> PUData:
    """Return the rows with the ledger of any `checks` that have been matched with them."""
    return rows if checks is None else rows.sampled(ledger=checks.ledger(rows.weight > 0))


def thinned(
    table: PUData, checks: Matched | None, rng: np.random.Generator
) -> tuple[PUData, Matched | None]:
    """Return as many rows of a whole table as can be used, with no columns, and their checks.

    The ledger is made only for these rows, since it takes several numbers for each.
    """
    table = table.without_columns()
    checked = None if checks is None else checks.checked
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
