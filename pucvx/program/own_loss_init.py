"""Linear-odd surrogate losses, one to a file."""

from ..data.errors import InputError
from ..data.validation_checks import check_choice
from .losses import Surrogate
from .losses_double_hinge import DoubleHinge
from .losses_logistic import Logistic
from .losses_squared import Squared
from .own_loss import Loss, OwnLoss

LOSSES: dict[str, Surrogate] = {loss.name: loss for loss in (DoubleHinge(), Squared(), Logistic())}


def resolve_loss(loss: str | Loss) -> Surrogate:
    """Return the loss that a `loss` argument stands for, checking a user's own."""
    if isinstance(loss, str):
        return LOSSES[check_choice("loss", loss, LOSSES)]
    if not isinstance(loss, Loss):
        raise InputError(
            f"loss must be one of {', '.join(map(repr, LOSSES))} or an instance of a "
            f"pucvx.Loss subclass; got {loss!r}."
        )
    return OwnLoss(loss)
