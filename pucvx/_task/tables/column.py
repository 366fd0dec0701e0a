"""What is learned of one column in training, and reading later rows of it in the same way."""

import datetime as dt
import reprlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ..arrays import Array
from ..checks import check_choice
from ..errors import InputError, warn
from . import doubts
from .cells import Cells, spelled
from .containers import Label
from .dates import EPOCH
from .levels import FIRST_HASH, codes_of, spellings_of, told_apart
from .prose import Vocabulary, learn_terms, lengths_of, read_terms
from .quantities import Quantities, kind_of, parsed
from .vectors import Vector

#: A batch may hold so many times training's share of gaps or new levels, and this much more.
_FACTOR, _SLACK = 1.5, 0.05
#: The median is taken of so many rows.
_MEDIAN_ROWS = 10_000


class Block(NamedTuple):
    """What a column yields: one number a row, and for text its sparse `terms`."""

    values: Array
    terms: sparse.csr_array | None = None


@dataclass(frozen=True)
class Column:
    """A column of numbers, dates as days since 1970, categories as codes, or text as its length.

    Attributes
    ----------
    strange : float
        The share of training rows that were gaps or, of categories, shared their level with one
        row at most.
    typical, span
        The median of a quantity, and its two ends.
    levels, apart
        The levels that came twice or more, commonest first, and those that are told apart by their
        exact spelling. In files before version 3, `apart` is None.
    spelling, unit, zone
        How a quantity was written. In files before version 3, `zone` is None.
    at_midnight : float
        The share of dates that have no time of day.
    vocabularies : tuple of Vocabulary
        The terms of text.
    term_rate : float
        How many of those a text has for each of its characters.
    """

    label: Label | None
    kind: str
    strange: float = 0.0
    typical: float = 0.0
    levels: tuple[str, ...] = ()
    spelling: str = ""
    unit: str = ""
    span: tuple[float, ...] = ()
    apart: tuple[str, ...] | None = ()
    zone: str | None = ""
    at_midnight: float = 1.0
    vocabularies: tuple[Vocabulary, ...] = ()
    term_rate: float = 0.0

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("number", "date", "category", "text"))

    @classmethod
    def fit(cls, where: str, label: Label | None, vector: Vector) -> tuple["Column", Block]:
        """Return the column that a vector is, and the vector read as that."""
        if vector.kind in "biufmM" and not vector.is_declared:
            column = cls(label, "date" if vector.kind == "M" else "number")
            doubts.check_integers(where, vector.values)
            return column._with_quantities(where, Quantities.of(where, vector, column.kind))
        cells = Cells.of(where, vector.values)
        column = cls(label, kind_of(where, cells, vector.is_declared))
        if column.kind == "category":
            return column._with_levels(where, cells, vector.is_declared)
        if column.kind == "text":
            return column._with_terms(where, cells)
        return column._with_quantities(where, parsed(where, cells, column.kind).checked(where))

    @cached_property
    def codes(self) -> Array:
        """The code of each of `levels`."""
        cells = Cells.of("levels", np.array(self.levels, dtype=object))
        return codes_of(cells, self.apart or ())[cells.of_row]

    @cached_property
    def _known_codes(self) -> frozenset[float]:
        return frozenset(self.codes.tolist())

    @property
    def is_plain(self) -> bool:
        """Whether every value that `read` returns is a number that stands for itself."""
        return self.kind == "number" and not self.strange

    def read(self, where: str, vector: Vector) -> Block:
        """Return later rows of the column. Only one that had gaps in training keeps them."""
        if self.kind == "category":
            return Block(self._levels(where, Cells.of(where, vector.values)))
        if self.kind == "text":
            cells = Cells.of(where, vector.values)
            doubts.check_is_text(where, cells)
            lengths, terms = lengths_of(cells), read_terms(where, cells, self.vocabularies)
            doubts.check_terms(where, cells, np.diff(terms.indptr), lengths, self.term_rate)
            return Block(self._filled(where, lengths), terms)
        if self.strange == 1:  # nothing was learned of it
            return Block(np.full(len(vector.values), np.nan))
        found = Quantities.of(where, vector, self.kind, self.spelling)
        if self.kind == "number":
            doubts.check_numbers(where, found, self.unit, self.span)
        else:
            doubts.check_dates(where, found, self.zone, self.at_midnight, self.span)
        return Block(self._filled(where, found.values))

    def __str__(self) -> str:
        gaps = f", {self.strange:.0%} empty" if self.strange >= 0.005 else ""
        if self.kind == "category":
            shown = ", ".join(reprlib.repr(level) for level in self.levels[:3])
            return f"categories: {len(self.levels):,} that recur{shown and f', such as {shown}'}"
        if self.kind == "text":
            words, pieces = (len(each.terms) for each in self.vocabularies)
            return f"text: {words:,} words and pairs, {pieces:,} pieces of words{gaps}"
        if not self.span:
            return "empty"
        if self.kind == "date":
            first, last = ((EPOCH + dt.timedelta(days)).date() for days in self.span)
            order = {"dmy": ", day first", "mdy": ", month first"}.get(self.spelling, "")
            return f"dates: {first} to {last}{order}{', with a time zone' * bool(self.zone)}{gaps}"
        written = f", in {self.unit}" * bool(self.unit) + ", decimal comma" * (self.spelling == ",")
        return f"numbers: {self.span[0]:g} to {self.span[1]:g}{written}{gaps}"

    def _with_quantities(self, where: str, found: Quantities) -> tuple["Column", Block]:
        column = replace(self, spelling=found.spelling, unit=found.unit, zone=found.zone)
        known = found.values[~np.isnan(found.values)]
        if self.kind == "date" and len(known):
            doubts.check_century(where, found, doubts.today())
            column = replace(column, at_midnight=float(np.mean(known % 1 == 0)))
        elif self.label is not None:
            doubts.check_is_no_key(where, known)
        return column._summary(found.values), Block(found.values)

    def _with_terms(self, where: str, cells: Cells) -> tuple["Column", Block]:
        (vocabularies, terms), lengths = learn_terms(where, cells), lengths_of(cells)
        rate = float(np.nanmedian(np.diff(terms.indptr) / lengths))
        column = replace(self, vocabularies=vocabularies, term_rate=rate)
        return column._summary(lengths), Block(lengths, terms)

    def _summary(self, values: Array) -> "Column":
        if not len(known := values[~np.isnan(values)]):
            return replace(self, strange=1.0)
        typical = float(np.median(known[:: -(-len(known) // _MEDIAN_ROWS)]))
        span = float(known.min()), float(known.max())
        return replace(self, strange=1 - len(known) / len(values), typical=typical, span=span)

    def _with_levels(self, where: str, cells: Cells, is_declared: bool) -> tuple["Column", Block]:
        codes = codes_of(cells, apart := told_apart(cells, is_declared))
        _, first, number = np.unique(codes, return_index=True, return_inverse=True)
        counts = np.bincount(number[cells.of_row])
        doubts.check_levels_recur(where, counts)
        kept = first[np.argsort(-counts, kind="stable")[: (counts > 1).sum()]]
        # By Good and Turing, so many later rows have a level that training saw once or never.
        strange, exact = float(counts[counts <= 2].sum() / counts.sum()), spellings_of(cells)
        levels = tuple(exact[i] if apart else spelled(cells.values[i]) for i in kept)
        return replace(self, strange=strange, levels=levels, apart=apart), Block(
            codes[cells.of_row]
        )

    def _levels(self, where: str, cells: Cells) -> Array:
        if self.apart is None:  # then long integers were rounded to floats
            rounded = [float(cell) if isinstance(cell, int) else cell for cell in cells.values]
            cells = Cells(rounded, cells.given, cells.of_row)
        distinct = codes_of(cells, self.apart or ())
        is_new = np.array([code not in self._known_codes for code in distinct.tolist()], bool)
        codes = distinct[cells.of_row]
        if not (new := is_new[cells.of_row]).any():
            return codes
        example = spellings_of(cells)[cells.of_row[new][0]]
        if self.levels and (self.codes >= FIRST_HASH).all() and (codes < FIRST_HASH).all():
            raise InputError(
                f"{where} holds numbers or booleans, such as {example}, but the training rows had "
                f"words, such as {self.levels[0]!r}. Map it to those, as with .map({{...}})."
            )
        if self._is_surprising(new) or (new.all() and not self.strange):
            warn(
                f"{where} has levels that training rows seldom or never had in {new.sum()} of "
                f"{len(new)} rows, such as {example!r}. They count as rare levels. Check the "
                "file's encoding and spelling, or refit."
            )
        return codes

    def _filled(self, where: str, values: Array) -> Array:
        gaps = np.isnan(values)
        if gaps.any() and (not self.strange or self._is_surprising(gaps)):
            is_filled = not self.strange and self.kind != "text"
            how = "They are read as its training median." if is_filled else "Check the file."
            warn(
                f"{where} has gaps in {gaps.sum()} of {len(gaps)} rows, where the training rows "
                f"had {f'{self.strange:.1%}' if self.strange else 'none'}. {how}"
            )
        return values if self.strange else np.where(gaps, self.typical, values)

    def _is_surprising(self, strange: Array) -> bool:
        expected = min(_FACTOR * self.strange + _SLACK, 1)
        return bool(special.bdtrc(strange.sum() - 1, len(strange), expected) < doubts.BY_CHANCE)
