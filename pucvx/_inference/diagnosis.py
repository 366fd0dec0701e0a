"""Signs that a fitted model should not be trusted."""

from .._measures.bound import prior_bound, upper_limit
from .._measures.metric import Metric
from .._measures.rates import Rates
from .._measures.values import Values
from .._modeling.model import Model
from .._selection.held_out import HeldOut
from .._selection.setting import Trial
from .._task.arrays import Array
from .._task.errors import warn
from .._task.labels import RENUMBERED
from .._task.rows import Rows
from .._task.scenario import has_prior
from .findings import Findings


def warn_if_suspect(model: Model, sample: Rows, best: Trial, findings: Findings | None) -> None:
    """Warn of reversed labels, of flagging all rows or none, and of a prior that is off."""
    flagged = model.decision(model.output(sample.X)) > 0
    # Some signs rest on a prior and on random marks. Checks that measure have no need of them.
    is_moot = sample.sampling.is_verified or not has_prior(model.scenario)
    risk = None if is_moot else _risk(model, sample, flagged)
    if findings and (doubt := findings.against(model.scenario.train_prior)):
        message = doubt
    elif risk and _look_reversed(best.held_out, model.scenario.train_prior):
        message = (
            "The labels look reversed: the marked rows seem to hold both classes, and the others "
            "only one. Check y and pos_label; if they are right, the prior is too high or the "
            f"marks are no random sample. {RENUMBERED}"
        )
    elif flagged.all() or not flagged.any():
        message = (
            f"The model flags {'every' if flagged.any() else 'no'} training row. Check the priors, "
            "the costs and pos_label. If they are right, no row is sure enough to change the "
            "decision: choose a threshold with retarget(alert_rate=...) or retarget(recall=...)."
        )
    elif risk and _is_clearly_negative(risk) and not _is_vouched_for(model, best):
        message = (
            f"The estimated training risk is clearly negative ({risk.value:.3g}): the model "
            "overfits, train_prior is too high, or the marks are biased. Lower train_prior, "
            "regularise more, or check the rows that pucvx.plan_audit names."
        )
    else:
        return
    warn(message)


def _is_clearly_negative(risk: Metric) -> bool:
    return risk.value < -2 * risk.standard_error - 1e-12


def _look_reversed(held_out: HeldOut, prior: float) -> bool:
    """Tell whether the unmarked rows fit into the marked ones better than those into them.

    That also happens with rare positives, so the marks must be the majority, or refute the prior.
    """
    rows, scores = held_out.rows, held_out.models[0].link.score(held_out.outputs)
    if rows.negative.any() or rows.sampling.propensity is not None:
        return False
    as_given, turned = (
        Rows.of_marks(side, rows.weight, False) for side in (rows.marked, ~rows.marked)
    )
    most = upper_limit(as_given, scores)
    is_odd = rows.weight @ rows.marked > rows.weight @ ~rows.marked or prior > upper_limit(
        rows, scores
    )
    return is_odd and prior_bound(turned, -scores).value > most


def _is_vouched_for(model: Model, best: Trial) -> bool:
    """Tell whether tuning was free to regularise more, and its held-out risk is plausible.

    On separable classes, even the best model fits its training rows to a negative risk.
    """
    held_out = _risk(model, best.held_out.rows, best.held_out.flagged_by(model))
    return best.setting.lams is None and held_out.value > -held_out.standard_error


def _risk(model: Model, rows: Rows, flagged: Array) -> Metric:
    """Return the risk with the plain standard error: a warning may well be quicker than a claim."""
    return Rates.of(rows.sampled(inflation=1.0), Values(flagged), model.scenario).risk()
