"""Validation of scalar arguments."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from .errors import InputError

#: What the argument `random_state` may be.
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def check_number(name: str, value: object) -> float:
    """Return `value` as a finite float."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        if hasattr(value, "interval"):
            raise InputError(f"{name} must be a number, not an estimate. Pass its .value.")
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    return float(value)


def check_share(name: str, value: object) -> float:
    """Return `value`, or that of an `Estimate`, as a float strictly between 0 and 1."""
    share = check_number(name, value)
    if not 0 < share < 1:
        hint = f" For {share:g}%, pass {share / 100:g}." if 1 < share < 100 else ""
        raise InputError(f"{name} must be strictly between 0 and 1, got {share:g}.{hint}")
    return share


def check_positive(name: str, value: object, *, or_zero: bool = False) -> float:
    """Return `value` as a positive float."""
    number = check_number(name, value)
    if number < 0 or (number == 0 and not or_zero):
        raise InputError(f"{name} must be positive{' or zero' * or_zero}, got {number:g}.")
    return number


def check_count(name: str, value: object, *, least: int = 1) -> int:
    """Return `value` as an integer no smaller than `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool; a string such as "no" would otherwise count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_type(name: str, value: object, kind: type) -> None:
    """Require `value` to be an instance of the public class `kind`."""
    if not isinstance(value, kind):
        raise InputError(
            f"{name} must be a {kind.__name__}, got {type(value).__name__}. "
            f"Build one with pucvx.{kind.__name__}(...)."
        )


def check_random_state(seed: Seed) -> np.random.Generator:
    """Return a generator for a `random_state` argument."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31 - 1)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be a non-negative integer, a NumPy generator or None, got {seed!r}."
        ) from error
