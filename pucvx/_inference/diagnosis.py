"""Signs that a fitted model should not be trusted."""

import warnings

from .._modeling.model import Model
from .._selection.search import Trial
from .._task.errors import PucvxWarning
from .._task.rows import Rows
from .rates import Rates


def warn_if_suspect(model: Model, sample: Rows, best: Trial) -> None:
    """Warn if a model flags all or none of the rows, or has a clearly negative risk."""
    flagged = model.decision(model.output(sample.X)) > 0
    risk = Rates(sample, flagged, model.scenario).risk()
    if flagged.all() or not flagged.any():
        message = (
            f"The model flags {'every' if flagged.any() else 'no'} training row. Check the priors, "
            "the costs and pos_label; if they are right, the features may say too little."
        )
    elif risk.value < -2 * risk.standard_error - 1e-12 and not _is_vouched_for(model, best):
        message = (
            f"The estimated training risk is clearly negative ({risk.value:.3g}): the model "
            "overfits, or train_prior is too high. Lower train_prior, or regularise more."
        )
    else:
        return
    warnings.warn(message, PucvxWarning, stacklevel=3)


def _is_vouched_for(model: Model, best: Trial) -> bool:
    """Tell whether tuning was free to regularise more, and its held-out risk is plausible.

    On separable classes, even the best model fits its training rows to a negative risk.
    """
    held_out = Rates(best.held_out.rows, best.held_out.flagged_by(model), model.scenario).risk()
    return best.setting.lams is None and held_out.value > -held_out.standard_error
