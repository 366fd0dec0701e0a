"""Signs that a fitted model should not be trusted."""

from dataclasses import replace

from .._measures.metric import Metric
from .._measures.rates import Rates
from .._modeling.model import Model
from .._selection.search import Trial
from .._task.arrays import Array
from .._task.errors import warn
from .._task.rows import Rows


def warn_if_suspect(model: Model, sample: Rows, best: Trial) -> None:
    """Warn if a model flags all or none of the rows, or has a clearly negative risk."""
    flagged = model.decision(model.output(sample.X)) > 0
    risk = _risk(model, sample, flagged)
    if flagged.all() or not flagged.any():
        message = (
            f"The model flags {'every' if flagged.any() else 'no'} training row. Check the priors, "
            "the costs and pos_label. If they are right, no row is sure enough to change the "
            "decision: choose a threshold with retarget(alert_rate=...) or retarget(recall=...)."
        )
    elif risk.value < -2 * risk.standard_error - 1e-12 and not _is_vouched_for(model, best):
        message = (
            f"The estimated training risk is clearly negative ({risk.value:.3g}): the model "
            "overfits, or train_prior is too high. Lower train_prior, or regularise more."
        )
    else:
        return
    warn(message)


def _is_vouched_for(model: Model, best: Trial) -> bool:
    """Tell whether tuning was free to regularise more, and its held-out risk is plausible.

    On separable classes, even the best model fits its training rows to a negative risk.
    """
    held_out = _risk(model, best.held_out.rows, best.held_out.flagged_by(model))
    return best.setting.lams is None and held_out.value > -held_out.standard_error


def _risk(model: Model, rows: Rows, flagged: Array) -> Metric:
    """Return the risk with the plain standard error: a warning may well be quicker than a claim."""
    return Rates.of(replace(rows, inflation=1.0), flagged, model.scenario).risk()
