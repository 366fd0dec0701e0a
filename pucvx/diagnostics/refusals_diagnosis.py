"""Signs that a fitted model should not be trusted."""

from ..data.arrays import Array
from ..data.errors import InputError, warn
from ..data.labels import RENUMBERED
from ..data.samples import Rows
from ..data.scenario import has_prior
from ..evaluation.intervals_metric import Metric
from ..evaluation.marks import Rates
from ..evaluation.priors import check_not_refuted, prior_bound, upper_limit
from ..evaluation.shares_values import Values
from ..problem.predictor_model import Model
from ..tuning.held_out import HeldOut
from ..tuning.held_out_evidence import Evidence
from ..tuning.search_setting import Trial
from .refusals import TOY_ROWS

#: A 95% interval that is stretched so far is missed about once in a thousand times.
_BEYOND_DOUBT = 1.7


def check_fit(evidence: Evidence, sample: Rows, best: Trial, trusts_marks: bool) -> None:
    """Refuse reversed labels and a refuted prior. Warn of a model that is surely not as meant."""
    model = evidence.model
    # These signs rest on a prior and on random marks. Checks that measure have no need of them.
    by_marks = has_prior(model.scenario) and not sample.sampling.is_verified
    if by_marks and _look_reversed(best.held_out):
        raise InputError(
            "The labels look reversed: most rows are marked, and those seem to hold both classes, "
            f"but the others only one. Check y and pos_label. {RENUMBERED}"
        )
    check_against_rows(evidence, trusts_marks)
    flagged = model.decision(model.output(sample.X)) > 0
    if flagged.all() or not flagged.any():
        warn(
            f"The model flags {'every' if flagged.any() else 'no'} training row: at these priors "
            "and costs, no row is sure enough to change the decision. To choose a threshold of "
            "your own, call retarget(alert_rate=...) or retarget(recall=...)."
        )
        return
    is_untuned = by_marks and trusts_marks and best.setting.lams is not None
    if is_untuned and _is_clearly_negative(risk := _risk(model, sample, flagged)):
        warn(
            f"At the given lam, the training risk is clearly negative ({risk.value:.3g}), so "
            "the model has fitted some noise. The report allows for that. Try lam='auto'."
        )


def check_against_rows(evidence: Evidence, trusts_marks: bool) -> None:
    """Refuse a training prior that the checks refute, or the marks if they are trusted."""
    scenario, rows = evidence.model.scenario, evidence.held_out.rows
    if not has_prior(scenario):
        return
    if evidence.findings and (
        doubt := evidence.findings.against(scenario.train_prior, _BEYOND_DOUBT)
    ):
        raise InputError(doubt)
    if trusts_marks and len(rows) > TOY_ROWS:
        check_not_refuted(scenario.train_prior, rows, evidence.scores)


def _is_clearly_negative(risk: Metric) -> bool:
    return risk.value < -2 * risk.standard_error - 1e-12


def _look_reversed(held_out: HeldOut) -> bool:
    """Tell whether the unmarked rows fit into the marked ones better than those into them.

    That also happens with rare positives, so the marks must be the majority.
    """
    rows, scores = held_out.rows, held_out.models[0].link.score(held_out.outputs)
    if rows.negative.any() or rows.sampling.propensity is not None:
        return False
    if rows.weight @ rows.marked <= rows.weight @ ~rows.marked:
        return False
    as_given, turned = (
        Rows.of_marks(side, rows.weight, False) for side in (rows.marked, ~rows.marked)
    )
    return prior_bound(turned, -scores).value > upper_limit(as_given, scores)


def _risk(model: Model, rows: Rows, flagged: Array) -> Metric:
    """Return the risk with the plain standard error: a warning may well be quicker than a claim."""
    return Rates.of(rows.sampled(inflation=1.0), Values(flagged), model.scenario).risk()
