"""The priors that an estimator is fitted at: given, estimated, or none at all."""

from .._features.scaling import Scaling
from .._inference.priors import prior_without_audit
from .._measures.assisted import calibrated
from .._measures.classes import prior_from_checks
from .._selection.search import Search
from .._selection.split import Split
from .._task.errors import InputError
from .._task.estimate import Estimate
from .._task.rows import Rows
from .._task.scenario import Scenario, unknown_prior

#: At this test prior and equal costs, the best classifier flags pos/unl > 1 at any training prior.
EVEN = 0.5


def estimated_prior(table: Rows, search: Search, split: Split, scaling: Scaling) -> Estimate:
    """Return the prior by the checks if they measure, and else by whatever else is known."""
    if table.sampling.is_verified:
        return prior_from_checks(calibrated(table))
    return prior_without_audit(search, split, scaling)


def ranking_scenario(table: Rows, search: Search, split: Split, scaling: Scaling) -> Scenario:
    """Return the scenario to fit at when no prior is given.

    Verdicts, known negatives and propensities in one table enter the risk through a prior, so with
    those it is estimated, for the fit alone.
    """
    design = table.sampling
    has_chances = design.single_sample and design.propensity is not None
    if design.ledger is not None or table.negative.any() or has_chances:
        return Scenario(estimated_prior(table, search, split, scaling), EVEN)
    return Scenario(unknown_prior(split.rows.marked_share), EVEN)


def check_needs_no_prior(test_prior: object, cost_fn: float, cost_fp: float) -> None:
    """Refuse the settings that mean nothing without a training prior."""
    if test_prior is not None or cost_fn != cost_fp:
        raise InputError(
            "test_prior and unequal costs need a prior, and train_prior is None. Leave them out, "
            "and give them later to retarget, with train_prior."
        )
