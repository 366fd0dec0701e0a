"""Linear-odd surrogate losses."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from .arrays import Array
from .checks import check_choice
from .errors import InputError


class Loss(ABC):
    r"""A convex, linear-odd loss: $\ell(z) - \ell(-z) = -z$.

    Subclass it with `value` and `expression`. A smooth loss that also defines `derivative`
    and `curvature` runs on the native solver. The builders check all of them numerically.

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
    def expression(self, z: Any) -> Any:
        """Return the loss of each margin in the CVXPY vector `z`, as a convex expression."""

    def derivative(self, z: Array) -> Array:
        """Return the slope of the loss at each margin; by default, by central differences."""
        step = 1e-6 * (1 + np.abs(z))
        return (self.value(z + step) - self.value(z - step)) / (2 * step)

    def curvature(self, z: Array) -> Array:
        """Return the second derivative at each margin. Define it only for a smooth loss."""
        raise NotImplementedError

    def _derivatives(self, z: Array) -> tuple[Array, Array]:
        return self.derivative(z), self.curvature(z)

    def _slope_range(self, z: Array) -> tuple[Any, Any]:
        """Return the least and the greatest slope that a multiplier at `z` may have."""
        reach = _reach(z)
        edge = float(self.derivative(np.array([reach]))[0])
        return -1 - edge, edge

    def _tangent_gap(self, z: Array, slope: Array) -> Array:
        """Return how far the loss at `z` lies above its tangent of the given slope.

        That is ``ℓ(z) + ℓ*(slope) − slope·z``, which is zero exactly for a subgradient. By
        default the point of tangency is found by a ternary search, from values alone.
        """
        high = np.full_like(z, _reach(z))
        low = -high
        for _ in range(70):
            left, right = (2 * low + high) / 3, (low + 2 * high) / 3
            rising = self.value(right) - self.value(left) > slope * (right - left)
            low, high = np.where(rising, low, left), np.where(rising, right, high)
        return np.maximum(self.value(z) - self.value(low) - slope * (z - low), 0)


def _reach(z: Array) -> float:
    """Return the margin up to which a loss known only by its values is explored."""
    return 30 + 2 * float(np.abs(z).max())


class Squared(Loss):
    """The loss ``(z − 1)² / 4``."""

    def value(self, z: Array) -> Array:
        return (z - 1) ** 2 / 4

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.square(z - 1) / 4

    def derivative(self, z: Array) -> Array:
        return (z - 1) / 2

    def curvature(self, z: Array) -> Array:
        return np.full_like(z, 0.5)

    def _slope_range(self, z: Array) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _tangent_gap(self, z: Array, slope: Array) -> Array:
        return (self.derivative(z) - slope) ** 2


class Logistic(Loss):
    """The loss ``log(1 + exp(−z))``."""

    def value(self, z: Array) -> Array:
        return np.log1p(np.exp(-np.abs(z))) + np.maximum(-z, 0)

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(-z)

    def derivative(self, z: Array) -> Array:
        return -1 / (1 + np.exp(np.minimum(z, 700)))

    def curvature(self, z: Array) -> Array:
        return self._derivatives(z)[1]

    def _derivatives(self, z: Array) -> tuple[Array, Array]:
        slope = self.derivative(z)
        return slope, -slope * (1 + slope)

    def _slope_range(self, z: Array) -> tuple[Any, Any]:
        return -1.0, 0.0

    def _tangent_gap(self, z: Array, slope: Array) -> Array:
        entropy = special.entr(-slope) + special.entr(1 + slope)
        return np.maximum(self.value(z) - entropy - slope * z, 0)


class DoubleHinge(Loss):
    """The loss ``max(−z, (1 − z)/2, 0)``: half a hinge at −1 plus half a hinge at 1."""

    def value(self, z: Array) -> Array:
        return np.maximum(np.maximum(-z, (1 - z) / 2), 0)

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        return cp.maximum(-z, (1 - z) / 2, 0)

    def derivative(self, z: Array) -> Array:
        return -0.5 * (z < -1) - 0.5 * (z < 1)

    def _slope_range(self, z: Array) -> tuple[Any, Any]:
        return -1.0, 0.0

    def _tangent_gap(self, z: Array, slope: Array) -> Array:
        return np.maximum(self.value(z) - np.minimum(-slope, 1 + slope) - slope * z, 0)


LOSSES: dict[str, Loss] = {
    "double_hinge": DoubleHinge(),
    "squared": Squared(),
    "logistic": Logistic(),
}


def is_smooth(loss: Loss) -> bool:
    """Tell whether a loss has declared a second derivative."""
    return type(loss).curvature is not Loss.curvature


def resolve_loss(loss: str | Loss) -> Loss:
    """Return the loss that a `loss` argument stands for, checking a user's own."""
    if isinstance(loss, str):
        return LOSSES[check_choice("loss", loss, LOSSES)]
    if not isinstance(loss, Loss):
        raise InputError(
            f"loss must be one of {', '.join(map(repr, LOSSES))} or an instance of a "
            f"pucvx.Loss subclass; got {loss!r}."
        )
    _check_linear_odd(loss)
    _check_expression(loss)
    _check_derivatives(loss)
    return loss


#: Margins on which a user's loss is tried: symmetric, and clear of the usual kinks.
_MARGINS = np.sinh(np.linspace(-3.7, 3.7, 82))


def _check_linear_odd(loss: Loss) -> None:
    name, values = type(loss).__name__, np.asarray(loss.value(_MARGINS.copy()))
    if values.shape != _MARGINS.shape or not np.isfinite(values).all():
        raise InputError(f"loss: {name}.value must return one finite number for each margin.")
    factor = (values[::-1] - values) / _MARGINS
    if np.allclose(factor, 1, rtol=1e-8):
        return
    if np.allclose(factor, factor[0], rtol=1e-8) and factor[0] > 0:
        raise InputError(
            f"loss: {name} is not linear-odd: l(z) - l(-z) is {-factor[0]:g}z where it must be "
            f"-z, which would solve to a wrong classifier. Divide the loss by {factor[0]:g}."
        )
    raise InputError(
        f"loss: {name} is not linear-odd: l(z) - l(-z) must equal -z, or the PU risk is not "
        "convex. Use e(z) - z/2 with an even, convex e; in place of the hinge, 'double_hinge'."
    )


def _check_expression(loss: Loss) -> None:
    import cvxpy as cp

    name, margins = type(loss).__name__, cp.Variable(_MARGINS.shape, value=_MARGINS)
    expression = loss.expression(margins)
    if getattr(expression, "shape", None) != _MARGINS.shape or not expression.is_convex():
        raise InputError(
            f"loss: {name}.expression must return one entry for each margin, convex by the "
            "DCP rules. Rewrite it with CVXPY's atoms."
        )
    if not np.allclose(expression.value, loss.value(_MARGINS), rtol=1e-8):
        raise InputError(f"loss: {name}.expression and .value differ. Make them one function.")


def _check_derivatives(loss: Loss) -> None:
    pairs = [("derivative", loss.derivative, loss.value)]
    if is_smooth(loss):
        if type(loss).derivative is Loss.derivative:
            raise InputError(f"loss: {type(loss).__name__} has curvature; define derivative too.")
        pairs.append(("curvature", loss.curvature, loss.derivative))
    for name, claimed, primitive in pairs:
        measured = (primitive(_MARGINS + 1e-5) - primitive(_MARGINS - 1e-5)) / 2e-5
        if not np.allclose(claimed(_MARGINS), measured, atol=1e-5):
            raise InputError(
                f"loss: {type(loss).__name__}.{name} disagrees with finite differences. "
                "Correct it, or leave it out."
            )
