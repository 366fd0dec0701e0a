"""The numbers that stand for the levels of a category.

A code means the same in every table, whichever levels that happens to hold. It is lenient: "Web "
is "web", and "71" is 71. Levels that must not be merged so are told apart by their exact spelling.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from ..arrays import Array
from ..privacy import LEAST_ROWS
from .cells import Cell, Cells, folded, spelled

_TRUTHS = {"true": 1.0, "false": 0.0}
#: Hashes start here, far above any number that is a level.
FIRST_HASH = 2**52


def code_of(level: Cell) -> float:
    """Return the lenient code of a level: itself if it is a number, and else a hash of it."""
    if isinstance(level, float):
        return level
    text = folded(spelled(level))
    if re.fullmatch(r"-?[0-9]{1,15}([.,]0+|\.[0-9]+)?", text):
        return float(text.replace(",", "."))
    return _TRUTHS.get(text, _hashed(text))


def spellings_of(cells: Cells) -> list[str]:
    """Return each distinct value exactly as it was given."""
    pairs = zip(cells.given, cells.values, strict=True)
    return [given if isinstance(given, str) else spelled(value) for given, value in pairs]


def told_apart(cells: Cells, is_declared: bool) -> tuple[str, ...]:
    """Return the levels that share a lenient code, though they differ, such as "071" and "71".

    Declared levels always differ. Others may vary in case and spaces, and in how a gap is spelt.
    """
    alike = defaultdict(list)
    for value, spelling in zip(cells.values, spellings_of(cells), strict=True):
        if is_declared or value is not None:
            alike[code_of(value)].append(spelling)
    key = str if is_declared else folded
    return tuple(s for group in alike.values() if len(set(map(key, group))) > 1 for s in group)


def common_levels(cells: Cells, is_declared: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the levels that enough rows have, commonest first, and those that are told apart."""
    exact, counts = spellings_of(cells), cells.counts
    frequent = {each for each, count in zip(exact, counts, strict=True) if count >= LEAST_ROWS}
    apart = tuple(each for each in told_apart(cells, is_declared) if each in frequent)
    codes = codes_of(cells if is_declared else _without_stops(cells), apart)
    # Each level goes by its commonest spelling.
    order = np.argsort(-counts, kind="stable")
    _, first, level = np.unique(codes[order], return_index=True, return_inverse=True)
    totals = np.bincount(level, counts[order])
    kept = order[first[np.argsort(-totals, kind="stable")[: (totals >= LEAST_ROWS).sum()]]]
    return tuple(exact[i] if exact[i] in apart else spelled(cells.values[i]) for i in kept), apart


def codes_of(cells: Cells, apart: Collection[str], levels: Sequence[str] = ()) -> Array:
    """Return the code of each distinct value. Those that are told `apart` get an exact one.

    A value that is one of the `levels` but for a full stop at its end gets that level's code.
    """
    apart = set(apart)
    given = zip(cells.values, spellings_of(cells), strict=True)
    codes = np.array([_hashed(f"={s}") if s in apart else code_of(value) for value, s in given])
    if not any(each.endswith(".") for each in (*levels, *map(spelled, cells.values))):
        return codes
    known = Cells.of("levels", np.array(levels, dtype=object))
    own, stems = codes_of(known, apart), codes_of(_without_stops(known), ())
    of_stem = dict(zip(stems[::-1], own[::-1], strict=True))
    pairs = zip(codes_of(_without_stops(cells), ()), codes, strict=True)
    nearest = [of_stem.get(stem, code) for stem, code in pairs]
    return np.where(np.isin(codes, own), codes, nearest)


def _without_stops(cells: Cells) -> Cells:
    values = [each.rstrip(". ") or each if isinstance(each, str) else each for each in cells.values]
    return Cells(values, cells.given, cells.of_row)


def _hashed(text: str) -> float:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return float(FIRST_HASH + int.from_bytes(digest))
