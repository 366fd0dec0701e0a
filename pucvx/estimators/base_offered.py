"""Methods that an estimator has only under some settings."""

from collections.abc import Callable
from typing import TypeVar, cast

from sklearn.base import BaseEstimator

Method = TypeVar("Method", bound=Callable[..., object])
Check = Callable[[BaseEstimator], None]


def offered_if(check: Check) -> Callable[[Method], Method]:
    """Offer a method unless `check` raises an `AttributeError`, which then says why not.

    scikit-learn asks `hasattr`, and its own `available_if` would hide the reason.
    """

    def offer(method: Method) -> Method:
        return cast(Method, _Offered(check, method))

    return offer


class _Offered:
    def __init__(self, check: Check, method: Callable[..., object]) -> None:
        self._check, self._method, self.__doc__ = check, method, method.__doc__

    def __get__(self, estimator: BaseEstimator | None, owner: type) -> Callable[..., object]:
        if estimator is not None:
            self._check(estimator)
        return self._method.__get__(estimator, owner)
