"""What is learned of one column in training, and reading later rows of it in the same way."""

import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..errors import InputError, warn
from ..privacy import LEAST_ROWS, blurred_quantiles, common_values
from ..validation import check_choice
from . import guard
from .cells import FIRST_HASH, Cell, Cells, code_of, codes_of, common_levels, spelled, spellings_of
from .containers import Label, Vector
from .quantities import (
    DURATION,
    ORDERS,
    Quantities,
    check_integers,
    is_currency,
    is_date,
    is_number,
    resembles_date,
    unit_in,
)
from .text import Vocabulary, is_prose, learn_terms, lengths_of, read_terms

#: So many of a column's distinct values tell its kind.
_SAMPLED = 500
#: Up to so many values do well as levels. Numbers with more units than this are codes, like seats.
_FEW_VALUES = 20
_FEW_UNITS = 3
#: It takes so many rows to tell an identifier from a column that happens not to repeat itself.
_KEY_ROWS = 100
#: Integers are an identifier if none are equal where so many pairs would be by chance.
_KEY_PAIRS = 20
#: A number that stands apart or has decimals, unlike those in "C123" and "10.0.0.1".
_AMOUNT = re.compile(r"(?<!\S)[0-9]+(?!\S)|(?<![\d.])\d+[.,]\d+(?![\d.@])")
#: A number is tiny below this part of this quantile of the training rows' sizes.
_TINY_PART = 1 / 3
_SMALL = 0.02
#: A number is far beyond the training rows by so many times their size, a date by half a century.
_FAR = 4
_FAR_DAYS = 18_262
#: A heavy tail does not repeat itself, so a value that lies twice as far, in so many rows, is a
#: placeholder. Small counts do repeat.
_PLACEHOLDER_ROWS = 3
_LEAST_PLACEHOLDER = 99
#: A text is foreign with this part of the usual terms, in at most so many characters.
_FEW_TERMS = 0.2
_SHORT_TEXT = 200


class Block(NamedTuple):
    """What a column yields: one number a row, and for text its sparse `terms`."""

    values: Array
    terms: sparse.csr_array | None = None


@dataclass(frozen=True)
class Column:
    """A column of numbers, dates as days since 1970, categories as codes, or text as its length.

    Nothing is learned from one whose `kind` is "identifier".

    Attributes
    ----------
    strange : float
        The share of training rows that were gaps or, of categories, had a rare level.
    typical, span
        About the median of a quantity, and its two ends.
    levels, apart
        The levels that enough rows had, commonest first, and those that are told apart by their
        exact spelling. If `apart` is None, long integers were rounded to floats.
    spelling, unit, zone
        How a quantity was written. The `zone` is None if that is not known.
    vocabularies : tuple of Vocabulary
        The terms of text.
    small : float
        Below this a number is tiny, and so is a text's count of terms for each character.
    usual_gaps, usual_odd : float
        The shares of gaps and of odd cells, as the guard for batches measures them. Odd are tiny
        numbers, dates at midnight, rare levels, and texts with hardly a known term.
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
    vocabularies: tuple[Vocabulary, ...] = ()
    small: float = 0.0
    usual_gaps: float = 0.0
    usual_odd: float = 0.0

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("number", "date", "category", "text", "identifier"))

    @classmethod
    def fit(
        cls, where: str, label: Label | None, vector: Vector, marked: Array, is_text: bool
    ) -> tuple["Column", Block]:
        """Return the column that a vector is, and the vector read as that."""
        column = cls(label, "text" if is_text else _kind_of(where, vector))
        learn = {"category": column._with_levels, "text": column._with_terms}
        column, block = learn.get(column.kind, column._with_quantities)(where, vector)
        is_vain = column.kind == "category" and not column.levels and len(marked) >= _KEY_ROWS
        if is_vain and not vector.is_declared:
            _refuse_amounts(where, Cells.of(where, vector.values))
        if is_vain or column.kind == "identifier":
            warn(f"{where} looks like an identifier: its values hardly recur, so it is left out.")
        counted, is_odd = column._odd(block)
        usual_gaps = guard.usual_share(column._gaps(block), marked)
        usual_odd = guard.usual_share(is_odd, marked[counted])
        return replace(column, usual_gaps=usual_gaps, usual_odd=usual_odd), block

    @cached_property
    def codes(self) -> Array:
        """The code of each of `levels`."""
        cells = Cells.of("levels", np.array(self.levels, dtype=object))
        return codes_of(cells, self.apart or ())[cells.of_row]

    @property
    def is_plain(self) -> bool:
        """Whether every value that `read` returns is a number that stands for itself."""
        return self.kind == "number" and not self.strange

    def read(self, where: str, vector: Vector, is_guarded: bool) -> Block:
        """Return later rows of the column. Only one that had gaps in training keeps them."""
        if self.kind == "category":
            block = self._read_levels(where, Cells.of(where, vector.values), is_guarded)
        elif self.kind == "text":
            cells = Cells.of(where, vector.values)
            block = Block(lengths_of(cells), read_terms(where, cells, self.vocabularies))
        elif self.span:
            block = self._read_quantities(where, vector, is_guarded and self.kind != "identifier")
        else:  # nothing was learned of it
            return Block(np.full(len(vector.values), np.nan))
        if is_guarded and self.kind != "identifier":
            guard.GAPS.check(where, vector.values, self._gaps(block), self.usual_gaps)
            counted, is_odd = self._odd(block)
            guard.ODD[self.kind].check(where, vector.values[counted], is_odd, self.usual_odd)
        if self.strange:
            return block
        return Block(np.where(np.isnan(block.values), self.typical, block.values), block.terms)

    def __str__(self) -> str:
        gaps = f", {self.strange:.0%} empty" if self.strange >= 0.005 else ""
        if self.kind == "identifier":
            return "an identifier, which is left out"
        if self.kind == "category":
            shown = ", ".join(reprlib.repr(level) for level in self.levels[:3])
            return f"categories: {len(self.levels):,} that recur{shown and f', such as {shown}'}"
        if self.kind == "text":
            words, pieces = (len(each.terms) for each in self.vocabularies)
            return f"text: {words:,} words and pairs, {pieces:,} pieces of words{gaps}"
        if not self.span:
            return "empty"
        if self.kind == "date":
            order = f", with {ORDERS[self.spelling]}" if self.spelling else ""
            zone = ", with a time zone" * bool(self.zone)
            first, last = np.floor(self.span).astype("M8[D]")
            return f"dates: about {first} to {last}{order}{zone}{gaps}"
        written = f", in {self.unit}" * bool(self.unit) + ", decimal comma" * (self.spelling == ",")
        return f"numbers: about {self.span[0]:.4g} to {self.span[1]:.4g}{written}{gaps}"

    def _with_quantities(self, where: str, vector: Vector) -> tuple["Column", Block]:
        found = Quantities.of(where, vector, self.kind)
        sizes = np.sort(np.abs(found.values[np.abs(found.values) > 0]))
        column = replace(self, spelling=found.spelling, unit=found.unit, zone=found.zone)
        if len(sizes) >= LEAST_ROWS:
            column = replace(column, small=_TINY_PART * blurred_quantiles(sizes, [_SMALL]).item())
        elif found.unit.isalpha() and found.unit != DURATION:  # a word that few rows have
            column = replace(column, unit="")
        if self.label is not None and self.kind == "number" and _is_identifier(vector, found):
            column = replace(column, kind="identifier")
        else:
            check_integers(where, vector.values)
        return column._summarised(found.values), Block(found.values)

    def _with_terms(self, where: str, vector: Vector) -> tuple["Column", Block]:
        cells = Cells.of(where, vector.values)
        vocabularies, terms = learn_terms(where, cells)
        lengths = lengths_of(cells)
        rate = np.nanmedian(np.diff(terms.indptr) / lengths) if terms.nnz else 0.0
        column = replace(self, vocabularies=vocabularies, small=float(_FEW_TERMS * rate))
        return column._summarised(lengths), Block(lengths, terms)

    def _summarised(self, values: Array) -> "Column":
        known = np.sort(values[~np.isnan(values)])
        if len(known) < min(LEAST_ROWS, len(values)) and len(np.unique(known)) < 2:
            return replace(self, strange=1.0)
        low, typical, high = blurred_quantiles(known, [0, 0.5, 1]).tolist()
        strange = 1 - len(known) / len(values)
        return replace(self, strange=strange, typical=typical, span=(low, high))

    def _with_levels(self, where: str, vector: Vector) -> tuple["Column", Block]:
        cells = Cells.of(where, vector.values)
        levels, apart = common_levels(cells, vector.is_declared)
        column = replace(self, levels=levels, apart=apart)
        codes = codes_of(cells, apart, levels)[cells.of_row]
        return replace(column, strange=float(np.mean(~np.isin(codes, column.codes)))), Block(codes)

    def _read_quantities(self, where: str, vector: Vector, is_guarded: bool) -> Block:
        found = Quantities.of(where, vector, self.kind, self.spelling, is_strict=is_guarded)
        values = found.values
        if not (is_guarded and np.nan_to_num(values).any()):
            return Block(values)
        if not is_currency(found.unit + self.unit):  # a sign that is often left out
            guard.check_alike(where, "unit", found.unit, self.unit)
        if self.zone is not None and bool(self.zone) != bool(found.zone):
            guard.check_alike(where, "time zone", found.zone, self.zone)
        low, high = self.span
        reach = _FAR_DAYS if self.kind == "date" else _FAR * max(abs(low), abs(high)) or np.inf
        beyond = np.maximum(low - values, values - high) / reach
        guard.FAR.check(where, vector.values, beyond > 1)
        wild = values[(beyond > 2) & (np.abs(values) >= _LEAST_PLACEHOLDER)]
        for value in common_values(wild, 1, _PLACEHOLDER_ROWS):
            guard.PLACEHOLDERS.check(where, vector.values, values == value)
        return Block(values)

    def _read_levels(self, where: str, cells: Cells, is_guarded: bool) -> Block:
        if self.apart is None:
            rounded = [float(cell) if isinstance(cell, int) else cell for cell in cells.values]
            cells = Cells(rounded, cells.given, cells.of_row)
        codes = codes_of(cells, self.apart or (), self.levels)
        is_new = ~np.isin(codes, self.codes)
        if is_guarded and is_new.any() and self.strange < 0.5:
            given = np.array(spellings_of(cells), dtype=object)
            in_ascii = {each.encode("ascii", "replace").decode() for each in self.levels}
            wrong = [each in in_ascii or bool(guard.GARBLED.search(each)) for each in given]
            are_numbers = not self.strange and codes.max() < FIRST_HASH <= self.codes.min()
            if not any(map(guard.GARBLED.search, self.levels)):
                flags = is_new & (np.array(wrong) | are_numbers)
                guard.MISSPELT.check(where, given[cells.of_row], flags[cells.of_row])
        return Block(codes[cells.of_row])

    def _gaps(self, block: Block) -> Array:
        return block.values == code_of(None) if self.kind == "category" else np.isnan(block.values)

    def _odd(self, block: Block) -> tuple[Array, Array]:
        """Return which cells count, and which of those are odd."""
        values = block.values
        counted = ~self._gaps(block)
        if self.kind == "category":
            is_odd = ~np.isin(values, self.codes)
        elif self.kind == "date":
            is_odd = values % 1 == 0
        elif block.terms is not None:  # a long text repeats its terms, so it counts as a short one
            is_odd = np.diff(block.terms.indptr) < self.small * np.minimum(values, _SHORT_TEXT)
        elif abs(np.sign(self.span).sum()) == 2:  # all had one sign, so zero is tiny too
            is_odd = np.sign(self.span[0]) * values < self.small
        else:  # zero is zero in any unit
            is_odd = np.abs(values) < self.small
            counted &= values != 0
        return counted, is_odd[counted]


def _kind_of(where: str, vector: Vector) -> str:
    """Return what a column holds. If most of it is a quantity, reading it then names the rest."""
    if vector.is_declared:
        return "category"
    if vector.kind in "biufmM":
        return "date" if vector.kind == "M" else "number"
    cells = Cells.of(where, vector.values)
    known = cells.known
    sample = known[:: -(-len(known) // _SAMPLED) or 1]
    is_varied = len(known) > _FEW_VALUES

    def holds(test: Callable[[Cell], bool]) -> bool:
        count = sum(map(test, sample))
        return count > len(sample) / 2 if is_varied else 0 < count == len(sample)

    if holds(is_number):
        words = {unit for unit in map(unit_in, sample) if not is_currency(unit)}
        are_codes = len(words) > (_FEW_UNITS if is_varied else 1)
        return "category" if are_codes or _would_merge(known, is_varied) else "number"
    if holds(is_date):
        return "date"
    if is_prose(cells, sample):
        return "text"
    return "date" if is_varied and holds(resembles_date) else "category"


def _would_merge(cells: list[Cell], is_varied: bool) -> bool:
    """Tell whether codes would be one number: "071" and "71", or among a few, "1.1" and "1.10"."""
    pattern = r"[0-9]+" if is_varied else r"[0-9]+(\.[0-9]+)?"
    codes = {cell for cell in cells if isinstance(cell, str) and re.fullmatch(pattern, cell)}
    return len(set(map(float, codes))) < len(codes)


def _refuse_amounts(where: str, cells: Cells) -> None:
    """Refuse to leave out text that hardly recurs because it holds a measurement."""
    found = [match for cell in cells.known if (match := _AMOUNT.search(spelled(cell)))]
    if 2 * len(found) <= len(cells.known):
        return
    if all(match[0].isdigit() for match in found):
        frames = {match.string.replace(match[0], "", 1) for match in found}
        if len(frames) > _FEW_VALUES or _are_serial(np.array([float(m[0]) for m in found])):
            return
    raise InputError(
        f"{where} has numbers within text, such as {found[0].string!r:.60}. Convert it, as with "
        r"""column.str.replace(",", "").str.extract(r"(-?\d+\.?\d*)")[0].astype(float), or drop """
        "it if it only names the rows."
    )


def _is_identifier(vector: Vector, found: Quantities) -> bool:
    return vector.kind in "iuO" and not found.unit and _are_serial(found.values)


def _are_serial(values: Array) -> bool:
    """Tell whether whole numbers lie so close that, were they measured, some would be equal."""
    if len(values) < _KEY_ROWS or (values % 1 != 0).any():
        return False
    is_close = 2 * _KEY_PAIRS * np.ptp(values) <= len(values) ** 2
    return bool(is_close and len(np.unique(values)) == len(values))
