"""What a column holds, what is learned of it in training, and reading later rows in the same way.

A declared type stands. Text becomes a number or a date if every cell agrees. Anything else is a
level or prose, or an error that shows the column, a cell and the conversion.
"""

import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..privacy import LEAST_ROWS, blurred_quantiles
from ..validation import check_choice
from . import guard, quantities, text
from .cells import Block, Cell, Cells, codes_of, common_levels, is_unknown, spelled
from .containers import Label

#: So many of a column's distinct values tell its kind.
_SAMPLED = 500
#: Up to so many values do well as levels.
_FEW_VALUES = 20
#: Numbers with more units than this are codes, like seats.
_FEW_UNITS = 3
#: It takes so many rows to tell an identifier from a column that happens not to repeat itself.
_KEY_ROWS = 100
#: Integers are an identifier if none are equal where so many pairs would be by chance.
_KEY_PAIRS = 20
#: A number that stands apart or has decimals, unlike those in "C123" and "10.0.0.1".
_AMOUNT = re.compile(r"(?<!\S)[0-9]+(?!\S)|(?<![\d.])\d+[.,]\d+(?![\d.@])")
_LEFT_OUT = "looks like an identifier: its values hardly recur, so it is left out."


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
    vocabularies: tuple[text.Vocabulary, ...] = ()
    small: float = 0.0
    usual_gaps: float = 0.0
    usual_odd: float = 0.0

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("number", "date", "category", "text", "identifier"))

    @classmethod
    def fit(
        cls, label: Label | None, cells: Cells, marked: Array, is_text: bool
    ) -> tuple["Column", Block]:
        """Return the column that some training rows are, and the rows read as that."""
        column = cls(label, "text" if is_text else _kind_of(cells))
        if column.kind == "category":
            levels, apart = common_levels(cells)
            block = Block(codes_of(cells, apart, levels))
            column = replace(column, levels=levels, apart=apart)
            column = replace(column, strange=float(column.are_new(block.values).mean()))
        elif column.kind == "text":
            vocabularies, block = text.learn(cells)
            column = replace(column, vocabularies=vocabularies)._summarised(block)
        else:
            block = quantities.read(cells, column.kind)
            column = column._summarised(block)
            may_be_key = label is not None and column.kind == "number" and not block.unit
            if may_be_key and cells.vector.kind in "iuO" and _are_serial(block.values):
                column = replace(column, kind="identifier")
            else:
                quantities.check_integers(cells)
        is_vain = column.kind == "category" and not column.levels and len(marked) >= _KEY_ROWS
        if is_vain and not cells.vector.is_declared:
            _refuse_amounts(cells)
        if is_vain or column.kind == "identifier":
            warn(f"{cells.where} {_LEFT_OUT}")
        return guard.calibrated(column, block, marked), block

    @cached_property
    def codes(self) -> Array:
        """The code of each of `levels`."""
        return codes_of(Cells.of("levels", self.levels), self.apart or ())

    def are_new(self, codes: Array) -> Array:
        """Tell which of some codes are those of none of the `levels`."""
        return self._ascending[self._ascending.searchsorted(codes)] != codes

    @cached_property
    def _ascending(self) -> Array:
        return np.append(np.sort(self.codes), np.nan)

    def read(self, cells: Cells, is_guarded: bool) -> Block:
        """Return later rows of the column. Only one that had gaps in training keeps them."""
        is_guarded = is_guarded and self.kind != "identifier"
        if self.kind == "category":
            if self.apart is None:
                cells.values = [float(c) if isinstance(c, int) else c for c in cells.values]
            block = Block(codes_of(cells, self.apart or (), self.levels))
        elif self.kind == "text":
            block = text.read(cells, self.vocabularies)
        elif self.span:
            block = quantities.read(cells, self.kind, self.spelling, is_strict=is_guarded)
        else:  # nothing was learned of it
            return Block(np.full(len(cells.vector.values), np.nan))
        if is_guarded:
            guard.check(self, cells, block)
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
            order = f", with {quantities.ORDERS[self.spelling]}" if self.spelling else ""
            zone = ", with a time zone" if self.zone else ""
            first, last = np.floor(self.span).astype("M8[D]")
            return f"dates: about {first} to {last}{order}{zone}{gaps}"
        unit = f", in {self.unit}" if self.unit else ""
        mark = ", decimal comma" if self.spelling == "," else ""
        return f"numbers: about {self.span[0]:.4g} to {self.span[1]:.4g}{unit}{mark}{gaps}"

    def _summarised(self, block: Block) -> "Column":
        """Return the column with how its training rows are written, their gaps and their range."""
        known = np.sort(block.values[~np.isnan(block.values)])
        is_word = block.unit.isalpha() and block.unit != quantities.DURATION
        unit = "" if is_word and np.count_nonzero(known) < LEAST_ROWS else block.unit  # for privacy
        column = replace(self, spelling=block.spelling, unit=unit, zone=block.zone)
        if len(known) < min(LEAST_ROWS, len(block.values)) and len(np.unique(known)) < 2:
            return replace(column, strange=1.0)
        low, typical, high = blurred_quantiles(known, [0, 0.5, 1]).tolist()
        strange = 1 - len(known) / len(block.values)
        return replace(column, strange=strange, typical=typical, span=(low, high))


def _kind_of(cells: Cells) -> str:
    """Return what a column holds. If most of it is a quantity, reading it then names the rest."""
    if cells.vector.is_declared:
        return "category"
    if cells.vector.kind in "biufmM":
        return "date" if cells.vector.kind == "M" else "number"
    known = [cell for cell in cells.values if not is_unknown(cell)]
    sample = known[:: -(-len(known) // _SAMPLED) or 1]
    is_varied = len(known) > _FEW_VALUES

    def holds(test: Callable[[Cell], bool]) -> bool:
        count = sum(map(test, sample))
        return count > len(sample) / 2 if is_varied else 0 < count == len(sample)

    if holds(quantities.is_number):
        words = {u for u in map(quantities.unit_in, sample) if not quantities.is_currency(u)}
        are_codes = len(words) > (_FEW_UNITS if is_varied else 1)
        return "category" if are_codes or _would_merge(known, is_varied) else "number"
    if holds(quantities.is_date):
        return "date"
    if text.is_prose(cells, sample):
        return "text"
    return "date" if is_varied and holds(quantities.resembles_date) else "category"


def _would_merge(cells: list[Cell], is_varied: bool) -> bool:
    """Tell whether codes would be one number: "071" and "71", or among a few, "1.1" and "1.10"."""
    pattern = r"[0-9]+" if is_varied else r"[0-9]+(\.[0-9]+)?"
    codes = {cell for cell in cells if isinstance(cell, str) and re.fullmatch(pattern, cell)}
    return len(set(map(float, codes))) < len(codes)


def _refuse_amounts(cells: Cells) -> None:
    """Refuse to leave out text that hardly recurs because it holds a measurement."""
    matches = [_AMOUNT.search(spelled(cell)) for cell in cells.values if not is_unknown(cell)]
    found = [match for match in matches if match]
    if 2 * len(found) <= len(matches):
        return
    if all(match[0].isdigit() for match in found):
        frames = {match.string.replace(match[0], "", 1) for match in found}
        if len(frames) > _FEW_VALUES or _are_serial(np.array([float(m[0]) for m in found])):
            return
    raise cells.error(
        f"has numbers within text, such as {found[0].string!r:.60}. Convert it, as with "
        r"""column.str.replace(",", "").str.extract(r"(-?\d+\.?\d*)")[0].astype(float), or drop """
        "it if it only names the rows."
    )


def _are_serial(values: Array) -> bool:
    """Tell whether whole numbers lie so close that, were they measured, some would be equal."""
    if len(values) < _KEY_ROWS or (values % 1 != 0).any():
        return False
    is_close = 2 * _KEY_PAIRS * np.ptp(values) <= len(values) ** 2
    return bool(is_close and len(np.unique(values)) == len(values))
