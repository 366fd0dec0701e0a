"""Numbers that came as text, with either decimal mark."""

import re
from functools import lru_cache

from .cells import Cell, folded

_CURRENCY = r"[$€£¥₹]|r\$|chf|eur|usd|gbp"
_AFFIXED = re.compile(
    rf"(?P<sign>[-+]?)\s*(?P<before>{_CURRENCY})?\s*(?P<digits>[-+]?[\d.,' ]*\d(?:e[-+]?\d+)?)"
    rf"(?P<minus>-)?(?:\s*(?P<after>%|{_CURRENCY})|(,-)?\s*(?P<word>°?[^\W\d][^\s\d]{{0,9}}))?"
)
_GROUPED = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}(?P<gap>[{other}' ])(\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(\{mark}\d+)?(e[-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = str.maketrans("−–’", "--'")

#: How to name each spelling to a user.
NUMBER_SPELLINGS = {".": "a decimal point", ",": "a decimal comma"}


def number_in(value: Cell, mark: str) -> float | None:
    """Return the number that a cell holds, if it is one with the decimal `mark`."""
    if not isinstance(value, str):
        return float(value) if isinstance(value, float | int) else None
    if (parts := _parts(value)) is None or not _GROUPED[mark].fullmatch(parts[1]):
        return _literal(value, mark)
    return parts[0] * float(re.sub(rf"[^-+\de\{mark}]", "", parts[1]).replace(",", "."))


def unit_in(value: Cell) -> str:
    """Return the currency, per cent sign or word that goes with a number."""
    parts = _parts(value) if isinstance(value, str) else None
    return parts[2] if parts else ""


def is_currency(unit: str) -> bool:
    """Tell whether a unit is money, whose sign is often left out and never changes a number."""
    return bool(re.fullmatch(_CURRENCY, unit))


def _literal(text: str, mark: str) -> float | None:
    """Read what has no digits to group: "True", "inf", "5."."""
    text = text.casefold()
    if re.fullmatch(rf"[-+]?(inf|infinity|\d+\{mark})", text):
        return float(text.rstrip(mark))
    return {"true": 1.0, "false": 0.0}.get(text)


@lru_cache(maxsize=4096)
def _parts(text: str) -> tuple[int, str, str] | None:
    """Return the sign, the digits and the unit."""
    text = folded(text.replace("²", "sq")).translate(_PLAIN).lstrip("'")
    in_brackets = text.startswith("(") and text.endswith(")")  # as accountants write a loss
    if not (found := _AFFIXED.fullmatch(text[1:-1] if in_brackets else text)):
        return None
    sign = -1 if in_brackets or found["sign"] == "-" or found["minus"] else 1
    return sign, found["digits"], found["before"] or found["after"] or found["word"] or ""
