"""The guard for batches: whether a column can be the one that a model was fitted on.

It counts cells of a sort that the training rows seldom had. A batch may hold positives alone, or be
picked by its scores, so a sort's share is measured on the marked rows and on the others, and the
batch may have far more than either. Only what chance cannot explain is refused.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from ..arrays import Array
from ..errors import InputError
from ..privacy import LEAST_ROWS, blurred_quantiles, common_values
from .cells import FIRST_HASH, Block, Cells, code_of
from .quantities import is_currency

if TYPE_CHECKING:
    from .column import Column

#: A batch is refused if it is so unlikely, even at the share that is allowed.
_BY_CHANCE = 1e-3
#: A sort's odds may be `_ODDS` times the usual ones, short of filling `_NEARLY_ALL` of a batch.
_ODDS = 10
_NEARLY_ALL = 0.98
#: A number is tiny below `_TINY_PART` of the `_SMALL` quantile of the training rows' sizes.
_TINY_PART = 1 / 3
_SMALL = 0.02
#: A number is far beyond the training rows by so many times their size, a date by half a century.
_FAR_TIMES = 4
_FAR_DAYS = 18_262
#: A heavy tail does not repeat itself, so a value that lies twice as far, in so many rows, is a
#: placeholder. Small counts do repeat, so it has a least size.
_PLACEHOLDER_ROWS = 3
_LEAST_PLACEHOLDER = 99
#: A text is foreign with `_FEW_TERMS` of the usual terms, in at most `_SHORT_TEXT` characters.
_FEW_TERMS = 0.2
_SHORT_TEXT = 200
#: What UTF-8 looks like when it is read as a Western code page, and the other way round.
_GARBLED = re.compile("\ufffd|[Â-ô][\x80-¿ŒœŠšŸŽžƒˆ˜–—‘-„†-•…‰‹›€™]")
_ANYWAY = "To predict anyway, set check_batches=False on the estimator."


class _Sort(NamedTuple):
    """A sort of cell: `what` it is, the share of it that any batch has `free`, and a `remedy`."""

    what: str
    free: float
    remedy: str

    def check(self, where: str, cells: Array, flags: Array, usual: float = 0.0) -> None:
        """Refuse too many flagged `cells`, of which training had the `usual` share."""
        likely = _ODDS * usual / (1 - usual + _ODDS * usual)
        allowed = min(self.free + (1 - self.free) * likely, max(_NEARLY_ALL, (1 + usual) / 2))
        if special.bdtrc(flags.sum() - 1, len(flags), allowed) < _BY_CHANCE:
            raise InputError(
                f"{where} has {self.what} in {flags.sum():,} of {len(flags):,} cells, such as "
                f"{cells[np.argmax(flags)]!s:.60}. The training rows had "
                f"{f'at most {usual:.1%}' if usual else 'none'}. {self.remedy} {_ANYWAY}"
            )


_CHECK_UNIT = "Check its unit, and if such values stand for gaps, make them NaN."
_GAPS = _Sort("gaps", 0.2, "Check the export, and any join that fills the column.")
_FAR = _Sort("values far beyond the training range", 0.03, _CHECK_UNIT)
_PLACEHOLDERS = _Sort("one placeholder", 0.0, _CHECK_UNIT)
_MISSPELT = _Sort("levels in another encoding or type", 0.0, "Read the file as in training.")
#: What is odd in each kind of column.
_ODD = {
    "number": _Sort("values far too small", 0.2, _CHECK_UNIT),
    "date": _Sort("dates with no time of day", 0.2, "Export the times too, or refit without them."),
    "category": _Sort("new or rare levels", 0.3, "Spell them as in training, or refit."),
    "text": _Sort("texts with hardly a known word", 0.3, "Check their encoding and language."),
}


def calibrated(column: "Column", block: Block, marked: Array) -> "Column":
    """Return a column with what is usual in the `block` of its training rows."""
    if block.terms is not None:
        rate = np.nanmedian(np.diff(block.terms.indptr) / block.values) if block.terms.nnz else 0.0
        column = replace(column, small=float(_FEW_TERMS * rate))
    elif column.kind != "category":
        sizes = np.sort(np.abs(block.values[np.abs(block.values) > 0]))
        if len(sizes) >= LEAST_ROWS:
            column = replace(column, small=_TINY_PART * blurred_quantiles(sizes, [_SMALL]).item())
    is_gap, counted, is_odd = _flags(column, block)
    usual_odd = _usual_share(is_odd[counted], marked[counted])
    return replace(column, usual_gaps=_usual_share(is_gap, marked), usual_odd=usual_odd)


def check(column: "Column", cells: Cells, block: Block) -> None:
    """Refuse later `cells`, which were read as a `block`, if they cannot be of this column."""
    is_quantity = column.kind in ("number", "date") and (np.abs(block.values) > 0).any()
    if is_quantity:
        _check_writing(column, cells, block)
    elif column.kind == "category":
        _check_levels(column, cells, block.values)
    if len(block.values) == 1:  # any one cell may be odd by chance
        return
    if is_quantity:
        _check_range(column, cells, block.values)
    is_gap, counted, is_odd = _flags(column, block)
    given = cells.vector.values
    _GAPS.check(cells.where, given, is_gap, column.usual_gaps)
    _ODD[column.kind].check(cells.where, given[counted], is_odd[counted], column.usual_odd)


def _flags(column: "Column", block: Block) -> tuple[Array, Array, Array]:
    """Return which cells are gaps, which count toward the share of odd ones, and which are odd."""
    values = block.values
    is_gap = values == code_of(None) if column.kind == "category" else np.isnan(values)
    counted = ~is_gap
    if column.kind == "category":
        is_odd = column.are_new(values)
    elif column.kind == "date":
        is_odd = values % 1 == 0
    elif block.terms is not None:  # a long text repeats its terms, so it counts as a short one
        is_odd = np.diff(block.terms.indptr) < column.small * np.minimum(values, _SHORT_TEXT)
    elif abs(np.sign(column.span).sum()) == 2:  # all had one sign, so zero is tiny too
        is_odd = np.sign(column.span[0]) * values < column.small
    else:  # zero is zero in any unit
        is_odd = np.abs(values) < column.small
        counted &= values != 0
    return is_gap, counted, is_odd


def _usual_share(flags: Array, marked: Array) -> float:
    """Return the share of some cells among the marked rows or among the others, if that is more."""
    return float(max((flags[side].mean() for side in (marked, ~marked) if side.any()), default=0))


def _check_levels(column: "Column", cells: Cells, codes: Array) -> None:
    is_new = column.are_new(codes)
    if not is_new.any() or column.strange >= 0.5 or any(map(_GARBLED.search, column.levels)):
        return
    in_ascii = {each.encode("ascii", "replace").decode() for each in column.levels}
    garbled = [each in in_ascii or bool(_GARBLED.search(each)) for each in cells.spellings]
    are_numbers = not column.strange and codes.max() < FIRST_HASH <= column.codes.min()
    flags = is_new & (np.array(garbled)[cells.of_row] | are_numbers)
    _MISSPELT.check(cells.where, np.array(cells.spellings, object)[cells.of_row], flags)


def _check_writing(column: "Column", cells: Cells, block: Block) -> None:
    # A currency's sign is often left out.
    if block.unit != column.unit and not is_currency(block.unit + column.unit):
        raise _unlike(cells, "unit", block.unit, column.unit)
    if column.zone is not None and bool(block.zone) != bool(column.zone):
        raise _unlike(cells, "time zone", block.zone, column.zone)


def _check_range(column: "Column", cells: Cells, values: Array) -> None:
    low, high = column.span
    reach = _FAR_DAYS if column.kind == "date" else _FAR_TIMES * max(abs(low), abs(high)) or np.inf
    beyond = np.maximum(low - values, values - high) / reach
    _FAR.check(cells.where, cells.vector.values, beyond > 1)
    wild = values[(beyond > 2) & (np.abs(values) >= _LEAST_PLACEHOLDER)]
    for value in common_values(wild, 1, _PLACEHOLDER_ROWS):
        _PLACEHOLDERS.check(cells.where, cells.vector.values, values == value)


def _unlike(cells: Cells, what: str, found: str, fitted: str) -> InputError:
    here, usual = (f"the {what} {each!r}" if each else f"no {what}" for each in (found, fitted))
    return cells.error(
        f"has {here}, but the training rows had {usual}. Write both alike. {_ANYWAY}"
    )
