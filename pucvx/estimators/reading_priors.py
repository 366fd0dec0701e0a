"""The priors that an estimator is fitted at: given, estimated, or none at all."""

from dataclasses import dataclass

import numpy as np

from ..checks.checks import Checks
from ..data.errors import InputError
from ..data.estimate import Estimate
from ..data.samples import Rows
from ..data.scenario import Scenario, unknown_prior
from ..diagnostics.priors import prior_without_audit
from ..evaluation.verdicts import calibrated
from ..evaluation.verdicts_classes import prior_from_checks
from ..features.scaling import Scaling
from ..tuning.folds import CV
from ..tuning.search import Search
from ..tuning.split import Split

#: At this test prior and equal costs, the best classifier flags pos/unl > 1 at any training prior.
EVEN = 0.5
#: It stands in for "auto" or None while the other priors and costs are checked.
_ANY_PRIOR = 0.5
_ONLY_A_BOUND = (
    'train_prior="auto" needs checks that were drawn by chance. The marks alone give only an upper '
    "bound, which is often three times the truth. Measure the prior, with audit = "
    "pucvx.plan_audit(X, y, 200, sampling=...) and fit(X, y, checks=audit.record(verdicts)). Or "
    "pass a range, train_prior=pucvx.Estimate.between(low, high), or only rank, with "
    "train_prior=None. To fit at the bound on purpose, pass pucvx.estimate_train_prior(data)."
)


@dataclass(frozen=True)
class Priors:
    """The priors and costs as an estimator was given them."""

    train_prior: float | Estimate | str | None
    test_prior: float | Estimate | None
    cost_fn: float
    cost_fp: float

    def stated(self) -> Scenario:
        """Check them, with a stand-in for a training prior that is left open."""
        if self.train_prior is None:
            if self.test_prior is not None or self.cost_fn != self.cost_fp:
                raise InputError(
                    "test_prior and unequal costs need a prior, and train_prior is None. Leave "
                    "them out, and give them later to retarget, with train_prior."
                )
        elif not isinstance(self.train_prior, str):
            return self._at(self.train_prior)
        elif self.train_prior != "auto":
            raise InputError(
                "train_prior must be None, an Estimate, a number or 'auto', got "
                f"{self.train_prior!r}."
            )
        return self._at(_ANY_PRIOR)

    def check_measurable(self, table: Rows, checks: Checks | None) -> None:
        """Refuse "auto" at once if nothing but the marks is known."""
        if isinstance(self.train_prior, str) and checks is None and not _needs_a_prior(table):
            raise InputError(_ONLY_A_BOUND)

    def settled(self, table: Rows, search: Search, split: Split, scaling: Scaling) -> Scenario:
        """Return the scenario to fit at, now that the rows are known."""
        if self.train_prior is None and not _needs_a_prior(table):
            return Scenario(unknown_prior(split.rows.marked_share), EVEN)
        if not isinstance(self.train_prior, str | None):
            return self.stated()
        if table.sampling.is_verified:
            prior = prior_from_checks(calibrated(table))
        else:
            prior = prior_without_audit(search, split, scaling)
        if self.train_prior is None:
            return Scenario(prior, EVEN)
        if prior.kind == "upper_bound":  # the checks were not drawn by chance
            raise InputError(_ONLY_A_BOUND)
        return self._at(prior)

    def folds(self, cv: CV, rows: Rows) -> CV:
        """Return `cv`. With no prior, as for a rare species, there are no more folds than marks."""
        if self.train_prior is not None or not isinstance(cv, int):
            return cv
        return min(cv, max(int(np.count_nonzero(rows.weights["P"])), 2))

    def _at(self, train_prior: float) -> Scenario:
        return Scenario(train_prior, self.test_prior, cost_fn=self.cost_fn, cost_fp=self.cost_fp)


def _needs_a_prior(rows: Rows) -> bool:
    """Tell whether rows have verdicts, negatives or propensities, which enter a risk by one."""
    design = rows.sampling
    has_chances = design.single_sample and design.propensity is not None
    return design.ledger is not None or bool(rows.negative.any()) or has_chances
