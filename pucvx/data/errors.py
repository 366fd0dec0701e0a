"""The exceptions and the warning that pucvx raises."""

import importlib
import inspect
import warnings
from types import ModuleType


class PucvxError(Exception):
    """Base of every error that pucvx raises."""


class InputError(PucvxError, ValueError):
    """An argument cannot be used. The message names it, the cause and the remedy."""


class UnavailableError(InputError, AttributeError):
    """A model of its kind cannot do what was asked, as if it lacked the method."""


class SolveError(PucvxError):
    """A solve ended without a certified answer.

    Attributes
    ----------
    solution : Solution or None
        The uncertified point with its KKT report, if the solver got as far as a point.
    """

    def __init__(self, message: str, solution: object = None) -> None:
        super().__init__(message)
        self.solution = solution


class UnboundedError(SolveError):
    """The objective has no lower bound."""


class InfeasibleError(SolveError):
    """No point meets all the constraints."""


class MissingExtraError(PucvxError, ImportError):
    """An optional dependency is not installed."""


class PucvxWarning(UserWarning):
    """A result is right, but may well surprise you. What would be wrong is an error instead."""


def warn(message: str, category: type[Warning] = PucvxWarning) -> None:
    """Give a warning at the line that called into the package."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("pucvx."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def install_command(extra: str) -> str:
    """Return the advice for installing one of the package's extras."""
    return f'run pip install ".[{extra}]" in your clone of pucvx'


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"This needs {module}: {install_command(extra)}.") from error
