"""Rounds of checks, and how they add up to a ledger.

Each round that was drawn by chance measures the rows that were open then, and counts by its share
ω of all the draws. What earlier rounds had checked, it takes as known.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.sampling import NEGATIVE, POSITIVE, UNCHECKED, Ledger
from .words import are_answers, meanings

OTHER_TABLE = (
    "checks belongs to another table, or to this one in another order: {}. Pass the rows that "
    "the checks were planned on, in that order, or select the same rows of both, as in "
    "checks[positions]."
)
#: Chances are refused if the rows that they imply are off by so many standard errors.
_IMPLAUSIBLE = 6.0


@dataclass(frozen=True, eq=False)
class Round:
    """Rows that were chosen together, with one entry for each row of the table.

    Attributes
    ----------
    verdicts : ndarray of int
        As in a `Ledger`; or if there are `words`, the position of each row's word.
    chances : ndarray or None
        Each row's chance of being chosen, or None if the round measures nothing.
    draws : int
        The number of rows that were left to chance. The round's share ω is in proportion to it.
    marked : ndarray of bool or None
        The marks when the round was planned, or None if it is the user's own.
    words : tuple of str
        The verdicts as they were given, if they still have to be read by the labels of y.
    """

    verdicts: Array
    chances: Array | None
    draws: int
    marked: Array | None = None
    words: tuple[str, ...] = ()

    @property
    def is_legible(self) -> bool:
        """Whether the verdicts can be read without the labels of y."""
        return are_answers(self.words)

    def read(self, labels: Sequence[Hashable] = ()) -> "Round":
        """Return the round with verdicts in place of words."""
        if not self.words:
            return self
        verdicts = meanings("verdicts", self.words, labels, UNCHECKED)[self.verdicts]
        return replace(self, verdicts=verdicts, words=())

    @property
    def checked(self) -> Array:
        """Which rows were looked at."""
        if self.words:
            return np.array([bool(word) for word in self.words])[self.verdicts]
        return self.verdicts != UNCHECKED

    def take(self, index: Array) -> "Round":
        """Return the round on some rows. It keeps its share."""
        chances, marked = (None if a is None else a[index] for a in (self.chances, self.marked))
        return replace(self, verdicts=self.verdicts[index], chances=chances, marked=marked)


def appended(rounds: tuple[Round, ...], later: Round) -> tuple[Round, ...]:
    """Return the rounds and one more. One that was recorded before can only settle more rows."""
    repeated = [each for each in rounds if _repeats(later, each)]
    if any(r.words == later.words and (r.verdicts == later.verdicts).all() for r in repeated):
        return rounds
    return (*rounds, replace(later, chances=None, draws=0) if repeated else later)


def _repeats(later: Round, earlier: Round) -> bool:
    if later.chances is None or earlier.chances is None:
        is_as_likely = later.chances is earlier.chances
    else:
        is_as_likely = np.array_equal(later.chances, earlier.chances)
    return is_as_likely and np.array_equal(later.checked, earlier.checked)


def verdicts_of(rounds: Sequence[Round]) -> Array:
    """Return each row's verdict. A later round may settle a row, but not overturn it."""
    verdicts = np.array([each.verdicts for each in rounds])
    if (both := (verdicts == POSITIVE).any(axis=0) & (verdicts == NEGATIVE).any(axis=0)).any():
        raise InputError(
            f"checks calls {both.sum()} rows both positive and negative, the first at position "
            f"{np.argmax(both)}. To correct a verdict, add the rounds up anew, with the corrected "
            "one in place of the old."
        )
    return verdicts.max(axis=0)


def ledger_of(rounds: Sequence[Round], marked: Array, used: Array, guess: Array) -> Ledger:
    """Return the ledger of a table with these first marks, whose `used` rows count."""
    verdict = np.where(marked, UNCHECKED, verdicts_of(rounds)).astype(np.int8)
    weight, noise, exposure = np.zeros((3, len(marked)))
    checked = used & (verdict != UNCHECKED)
    if (checked == used & ~marked).all():  # then nothing is left to estimate
        return Ledger(verdict, 1.0 * checked, noise, exposure, guess)
    for share, at_risk, drawn, chance in draws_of(rounds, marked, used):
        weight += share * ((checked & ~at_risk) + drawn / chance)
        noise += share**2 * drawn * (1 - chance) / chance**2
        exposure += share**2 * at_risk * (1 - chance) / chance
    return Ledger(verdict, weight, noise, exposure, guess)


def draws_of(
    rounds: Sequence[Round], marked: Array, used: Array
) -> Iterator[tuple[float, Array, Array, Array]]:
    """Yield each measuring round's share ω, its rows at risk, those drawn, and their chances.

    The table has these first marks, and its `used` rows count.
    """
    at_risk = used & ~marked
    total = sum(each.draws for each in rounds)
    for each in rounds:
        if each.chances is not None:
            chance = np.where(at_risk, each.chances.astype(float), 1.0)
            yield each.draws / total, at_risk, at_risk & each.checked, chance
        at_risk = at_risk & ~each.checked


def first_marks(rounds: Sequence[Round], marked: Array) -> Array:
    """Return the marks without the finds that a user has written into y since."""
    found = np.zeros(len(marked), dtype=bool)
    planned = None
    for each in rounds:
        planned = each.marked if planned is None else planned
        found |= _finds(each, marked, planned)
    marked = marked & ~found
    for each in rounds:
        if each.marked is not None:
            _check_marks(each.marked & ~found, marked)
    if (denied := marked & (verdicts_of(rounds) == NEGATIVE)).any():
        raise InputError(
            f"checks calls {denied.sum()} rows negative that y marks as positive, the first at "
            f"position {np.argmax(denied)}. Mend one of the two, and check that both have the "
            "rows in one order."
        )
    return marked


def _finds(own: Round, marked: Array, planned: Array | None) -> Array:
    """Return the rows that a round found positive, and that were not marked before."""
    positive = own.verdicts == POSITIVE
    if planned is not None:
        return positive & ~planned
    if (positive & ~marked).any():  # so finds are not written into y
        return positive & ~marked
    if positive.any() and own.chances is not None and own.chances[marked & ~positive].any():
        raise InputError(
            "Every positive verdict of Checks.of is on a row that y marks, and marked rows had a "
            "chance of being checked. If they were marked before, leave their verdicts out. If "
            "they are finds, pass y as it was before them, or a chance of 0 for the earlier marks."
        )
    return positive


def _check_marks(then: Array, now: Array) -> None:
    if (then & ~now).any():
        raise InputError(OTHER_TABLE.format(f"y marks other rows, {(then != now).sum()} in all"))
    if (new := now & ~then).any():
        raise InputError(
            f"y marks {new.sum()} rows that were not marked when checks was planned, and that it "
            f"did not find; the first is at position {np.argmax(new)}. Add the round that found "
            "them, or if they turned up elsewhere, Checks.of(verdicts) with True for those rows."
        )


def check_chances(rounds: Sequence[Round], marked: Array, used: Array) -> None:
    """Refuse chances that cannot be those of a table with these first marks and `used` rows."""
    at_risk = used & ~marked
    if not (at_risk & (verdicts_of(rounds) == UNCHECKED)).any():
        return  # nothing is left to estimate, so the chances play no part
    for number, each in enumerate(rounds, 1):
        if each.chances is not None:
            _check_all_had_a_chance(each.chances, number, at_risk)
            if each.marked is None:
                _check_plausible(each.chances[at_risk], each.checked, number, at_risk)
        at_risk = at_risk & ~each.checked


def _check_all_had_a_chance(chances: Array, number: int, at_risk: Array) -> None:
    if (passed := at_risk & (chances == 0)).any():
        raise InputError(
            f"Round {number} of checks gave no chance to {passed.sum()} rows that are neither "
            f"marked nor checked before it, the first at position {np.argmax(passed)}. Add up all "
            "the rounds, earliest first, as in earlier + later. If those rows could not be drawn, "
            "give them no weight, or use Checks.of without chances."
        )


def _check_plausible(chance: Array, checked: Array, number: int, at_risk: Array) -> None:
    """Refuse a user's own `chance` of each row `at_risk` if it does not fit the number drawn."""
    implied = (1 / chance[checked[at_risk]]).sum()
    count = at_risk.sum()
    variance = min(((1 - chance) / chance).sum(), implied**2 / (checked.sum() or 1))
    if abs(implied - count) > 1 + _IMPLAUSIBLE * np.sqrt(variance):
        raise InputError(
            f"By their chances, the verdicts in round {number} of checks stand for {implied:,.0f} "
            f"rows, but there are {count:,}. Give each row's chance of being among the checked, "
            "such as 300/5000, and a verdict for every row that was drawn; '?' if it is unsettled."
        )
