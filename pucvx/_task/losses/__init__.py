"""Linear-odd surrogate losses, one to a file."""

from ..checks import check_choice
from ..errors import InputError
from .double_hinge import DoubleHinge
from .logistic import Logistic
from .own import Loss, OwnLoss
from .squared import Squared
from .surrogate import Surrogate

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
