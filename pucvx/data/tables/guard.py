"""The guard for batches: whether a column can be the one that a model was fitted on.

It counts cells of a sort that the training rows seldom had. A batch may hold positives alone, or be
picked by its scores, so a sort's share is measured on the marked rows and on the others, and the
batch may have far more than either. Only what chance cannot explain is refused.
"""

import re
from typing import NamedTuple

import numpy as np
from scipy import special

from ..arrays import Array
from ..errors import InputError

#: A batch is refused if it is so unlikely, even at the share that is allowed.
_BY_CHANCE = 1e-3
#: A sort's odds may be so many times the usual ones, short of filling nearly all of a batch.
_ODDS = 10
_NEARLY_ALL = 0.98
#: What UTF-8 looks like when it is read as a Western code page, and the other way round.
GARBLED = re.compile("\ufffd|[Â-ô][\x80-¿ŒœŠšŸŽžƒˆ˜–—‘-„†-•…‰‹›€™]")


class Sort(NamedTuple):
    """A sort of cell: `what` it is, the share of it that any batch has `free`, and a `remedy`."""

    what: str
    free: float
    remedy: str

    def check(self, where: str, cells: Array, flags: Array, usual: float = 0.0) -> None:
        """Refuse too many flagged `cells`, of which training had the `usual` share."""
        likely = _ODDS * usual / (1 - usual + _ODDS * usual)
        allowed = min(self.free + (1 - self.free) * likely, max(_NEARLY_ALL, (1 + usual) / 2))
        if special.bdtrc(flags.sum() - 1, len(flags), allowed) < _BY_CHANCE:
            raise refusal(
                f"{where} has {self.what} in {flags.sum():,} of {len(flags):,} cells, such as "
                f"{cells[np.argmax(flags)]!s:.60}. The training rows had "
                f"{f'at most {usual:.1%}' if usual else 'none'}. {self.remedy}"
            )


_CHECK_UNIT = "Check its unit, and if such values stand for gaps, make them NaN."
GAPS = Sort("gaps", 0.2, "Check the export, and any join that fills the column.")
FAR = Sort("values far beyond the training range", 0.03, _CHECK_UNIT)
PLACEHOLDERS = Sort("one placeholder", 0.0, _CHECK_UNIT)
MISSPELT = Sort("levels in another encoding or type", 0.0, "Read the file as in training.")
#: What is odd in each kind of column.
ODD = {
    "number": Sort("values far too small", 0.2, _CHECK_UNIT),
    "date": Sort("dates with no time of day", 0.2, "Export the times too, or refit without them."),
    "category": Sort("new or rare levels", 0.3, "Spell them as in training, or refit."),
    "text": Sort("texts with hardly a known word", 0.3, "Check their encoding and language."),
}


def check_alike(where: str, what: str, found: str, fitted: str) -> None:
    """Refuse a column whose unit or time zone is not the `fitted` one."""
    here, there = (f"the {what} {each!r}" if each else f"no {what}" for each in (found, fitted))
    if found != fitted:
        raise refusal(f"{where} has {here}, but the training rows had {there}. Write both alike.")


def refusal(cause: str) -> InputError:
    """Return the error for a column that cannot be the fitted one."""
    return InputError(f"{cause} To predict anyway, set check_batches=False on the estimator.")


def usual_share(flags: Array, marked: Array) -> float:
    """Return the share of some cells among the marked rows or among the others, if that is more."""
    return float(max((flags[side].mean() for side in (marked, ~marked) if side.any()), default=0))
