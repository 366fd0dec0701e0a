"""Signs that a fitted model should not be trusted."""

import warnings

from .._modeling.predictor import Predictor
from .._task.errors import PucvxWarning
from .rates import Rates
from .table import Table
from .tuning import Trial


def warn_if_suspect(model: Predictor, sample: Table, best: Trial) -> None:
    """Warn if a model flags all or none of the rows, or has a clearly negative risk."""
    flagged = model.decision_function(sample.X) > 0
    risk = Rates(sample.labels, flagged, model.scenario).risk()
    if flagged.all() or not flagged.any():
        message = (
            f"The model flags {'every' if flagged.any() else 'no'} training row. Check the priors, "
            "the costs and pos_label; if they are right, the features may say too little."
        )
    elif risk.value < -2 * risk.standard_error - 1e-12 and not _is_vouched_for(model, sample, best):
        message = (
            f"The estimated training risk is clearly negative ({risk.value:.3g}): the model "
            "overfits, or train_prior is too high. Lower train_prior, or regularise more."
        )
    else:
        return
    warnings.warn(message, PucvxWarning, stacklevel=3)


def _is_vouched_for(model: Predictor, sample: Table, best: Trial) -> bool:
    """Tell whether tuning was free to regularise more, and its held-out risk is plausible.

    On separable classes, even the best model fits its training rows to a negative risk.
    """
    held_out = Rates(sample.labels, model._decision(best.outputs) > 0, model.scenario).risk()
    return best.candidate.lams is None and held_out.value > -held_out.standard_error
