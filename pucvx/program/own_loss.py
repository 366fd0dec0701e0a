"""A user's own loss: what it offers, its checks, and what is worked out from its values."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array
from ..data.errors import InputError
from ..data.validation import check_choice
from .losses import LOSSES, DoubleHinge, LinkTable, Surrogate

if TYPE_CHECKING:
    import cvxpy as cp

#: The relative step of the central difference that stands in for a slope.
_STEP = 1e-6
#: The step of the central difference against which a user's derivatives are checked.
_CHECK_STEP = 1e-5
#: By how much they may differ from it.
_CHECK_TOL = 1e-5
#: Two forms of a loss must agree to this share.
_AGREEMENT = 1e-8
#: The relative rounding error of one value.
_ROUNDING = 1e-13
#: So many steps of a ternary search take a bracket down to rounding error.
_TRISECTIONS = 70
#: By this margin, the slope of any usual loss has reached its limit.
_FLAT = 30
#: The growth of a loss is measured at this margin.
_FAR = 1e9
#: A loss that is steeper than this out there grows faster than any line.
_STEEP = 1e3

#: Margins on which a user's loss is tried: symmetric, and clear of the usual kinks.
_MARGINS = np.sinh(np.linspace(-3.7, 3.7, 82))


class Loss(ABC):
    r"""A convex, linear-odd loss: $\ell(z) - \ell(-z) = -z$.

    Subclass it with `value` and `expression`. A smooth loss that also defines `derivative`
    and `curvature` runs on the native solver. The builders check all of them numerically.
    A loss with no kink also gives probabilities, by $\eta = 1 + \ell'(g)$.

    Examples
    --------
    >>> import cvxpy as cp, numpy as np
    >>> class Matsushita(Loss):
    ...     def value(self, z):
    ...         return (np.hypot(z, 1) - z) / 2
    ...
    ...     def expression(self, z):
    ...         return (cp.norm(cp.vstack([z, np.ones(z.shape)]), axis=0) - z) / 2
    >>> Matsushita().value(np.array([0.0, 0.75]))
    array([0.5 , 0.25])
    """

    @abstractmethod
    def value(self, z: Array) -> Array:
        """Return the loss of each margin in the array `z`."""

    @abstractmethod
    def expression(self, z: "cp.Expression") -> "cp.Expression":
        """Return the loss of each margin in the CVXPY vector `z`, as a convex expression."""

    def derivative(self, z: Array) -> Array:
        """Return the slope of the loss at each margin; by default, by central differences."""
        step = _STEP * (1 + np.abs(z))
        return (self.value(z + step) - self.value(z - step)) / (2 * step)

    def curvature(self, z: Array) -> Array:
        """Return the second derivative at each margin. Define it only for a smooth loss."""
        raise NotImplementedError


def resolve_loss(loss: str | Loss) -> Surrogate:
    """Return the loss that a `loss` argument stands for, checking a user's own."""
    if isinstance(loss, str):
        return LOSSES[check_choice("loss", loss, LOSSES)]
    if not isinstance(loss, Loss):
        raise InputError(
            f"loss must be one of {', '.join(map(repr, LOSSES))} or an instance of a "
            f"pucvx.Loss subclass; got {loss!r}."
        )
    return _OwnLoss(loss)


class _OwnLoss(Surrogate):
    """A user's `Loss`, checked."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self.name = self.title = name = type(loss).__name__
        self.is_smooth = type(loss).curvature is not Loss.curvature
        _check_linear_odd(loss, name)
        _check_expression(loss, name)
        _check_derivatives(loss, name, self.is_smooth)
        self.growth = _growth(loss)
        self.link = LinkTable.of(loss.derivative)
        self.counts_errors = np.allclose(loss.value(_MARGINS), DoubleHinge().value(_MARGINS))

    def value(self, z: Array) -> Array:
        return self._loss.value(z)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        return self._loss.expression(z)

    def derivative(self, z: Array) -> Array:
        return self._loss.derivative(z)

    def derivatives(self, z: Array) -> tuple[Array, Array]:
        return self._loss.derivative(z), self._loss.curvature(z)

    def slope_range(self, z: Array) -> tuple[float, float]:
        edge = float(self.derivative(np.array([_reach(z)]))[0])
        return -1 - edge, edge

    def tangent_gap(self, z: Array, slope: Array) -> Array:
        """Find the point of tangency by a ternary search."""
        high = np.full_like(z, _reach(z))
        low = -high
        for _ in range(_TRISECTIONS):
            left = (2 * low + high) / 3
            right = (low + 2 * high) / 3
            rising = self.value(right) - self.value(left) > slope * (right - left)
            low = np.where(rising, low, left)
            high = np.where(rising, right, high)
        return np.maximum(self.value(z) - self.value(low) - slope * (z - low), 0)


def _reach(z: Array) -> float:
    """Return the margin up to which a loss known only by its values is explored."""
    return _FLAT + 2 * float(np.abs(z).max())


def _growth(loss: Loss) -> float:
    """Return the slope at the largest margin that still leaves digits to solve with."""
    with np.errstate(all="ignore"):
        near, far = loss.value(np.array([_FAR, 2 * _FAR]))
        slope = float(far - near) / _FAR
    return round(slope, 12) if slope < _STEEP else np.inf


def _check_linear_odd(loss: Loss, name: str) -> None:
    values = np.asarray(loss.value(_MARGINS.copy()))
    if values.shape != _MARGINS.shape or not np.isfinite(values).all():
        raise InputError(f"loss: {name}.value must return one finite number for each margin.")
    factor = (values[::-1] - values) / _MARGINS
    # The even part of a steep loss leaves its rounding error in the difference.
    noise = _AGREEMENT + _ROUNDING * np.abs(values / _MARGINS)
    middle = factor[len(factor) // 2]
    if np.allclose(factor, 1, rtol=_AGREEMENT, atol=noise):
        return
    if np.allclose(factor, middle, rtol=_AGREEMENT, atol=noise) and middle > 0:
        raise InputError(
            f"loss: {name} is not linear-odd: l(z) - l(-z) is {-middle:g}z where it must be "
            f"-z, which would solve to a wrong classifier. Divide the loss by {middle:g}."
        )
    raise InputError(
        f"loss: {name} is not linear-odd: l(z) - l(-z) must equal -z, or the PU risk is not "
        "convex. Use e(z) - z/2 with an even, convex e; in place of the hinge, 'double_hinge'."
    )


def _check_expression(loss: Loss, name: str) -> None:
    import cvxpy as cp

    margins = cp.Variable(_MARGINS.shape, value=_MARGINS)
    expression = loss.expression(margins)
    if getattr(expression, "shape", None) != _MARGINS.shape or not expression.is_convex():
        raise InputError(
            f"loss: {name}.expression must return one entry for each margin, convex by the "
            "DCP rules. Rewrite it with CVXPY's atoms."
        )
    if not np.allclose(expression.value, loss.value(_MARGINS), rtol=_AGREEMENT):
        raise InputError(f"loss: {name}.expression and .value differ. Make them one function.")


def _check_derivatives(loss: Loss, name: str, is_smooth: bool) -> None:
    pairs = [("derivative", loss.derivative, loss.value)]
    if is_smooth:
        if type(loss).derivative is Loss.derivative:
            raise InputError(f"loss: {name} has curvature; define derivative too.")
        pairs.append(("curvature", loss.curvature, loss.derivative))
    for method, claimed, primitive in pairs:
        rise = primitive(_MARGINS + _CHECK_STEP) - primitive(_MARGINS - _CHECK_STEP)
        if not np.allclose(claimed(_MARGINS), rise / (2 * _CHECK_STEP), atol=_CHECK_TOL):
            raise InputError(
                f"loss: {name}.{method} disagrees with finite differences. "
                "Correct it, or leave it out."
            )
