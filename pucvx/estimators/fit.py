"""What a fitted estimator consists of, in plain values that need no scikit-learn."""

from dataclasses import dataclass, replace

from ..checks.findings_findings import Findings
from ..data.arrays import Array, Matrix
from ..data.errors import InputError, UnavailableError
from ..data.estimate import Estimate, as_prior
from ..data.samples_data import check_prior
from ..data.scenario import require_prior
from ..diagnostics.drift import Drift, Profile
from ..diagnostics.explain import Influence
from ..diagnostics.priors_gauge import PriorGauge
from ..evaluation.intervals_metric import RANDOM_MARKS, basis_of
from ..evaluation.knowledge import as_checked, as_marked
from ..evaluation.marks_shares import allowing_for_groups
from ..evaluation.thresholds import OperatingPoint
from ..evaluation.verdicts import calibrated
from ..problem.predictor_model import Model
from ..tuning.folds import Folds
from ..tuning.held_out import HeldOut
from ..tuning.held_out_evidence import Evidence


@dataclass(frozen=True, eq=False)
class Fit:
    """The model that predicts, and what cross-validation measured.

    A model from a version-1 file has no `held_out`, `profile` or `influence`. One that was fitted
    without checks has no `findings`. Files before version 3 lack the training table's `n_rows`.
    """

    model: Model
    gauge: PriorGauge
    held_out: HeldOut | None
    profile: Profile | None
    influence: Influence | None
    findings: Findings | None = None
    n_rows: int | None = None
    #: A digest of the training table's index, if it had one.
    order: str | None = None

    @classmethod
    def of(
        cls, model: Model, held_out: HeldOut, folds: Folds, findings: Findings | None, n_rows: int
    ) -> "Fit":
        """Keep what is needed of held-out rows that still have their columns."""
        rows = allowing_for_groups(held_out.rows, held_out.outputs)
        held_out = replace(
            held_out, rows=as_checked(rows) if rows.sampling.is_verified else as_marked(rows)
        )
        gauge, profile = PriorGauge.calibrate(held_out), Profile.of(held_out)
        influence, held_out = Influence.of(model, rows), held_out.aligned_with(model, folds)
        rows = calibrated(held_out.rows, model.link.score(held_out.outputs))
        return cls(model, gauge, replace(held_out, rows=rows), profile, influence, findings, n_rows)

    def importances(self) -> Array:
        """Return each column's share of the model's variation."""
        if self.influence is None:
            raise _needs_refit("feature_importances_", "measurements on the training rows")
        return self.influence.shares(self.model.inputs.count)

    def evidence(self, caller: str) -> Evidence:
        """Return the held-out scores, for the method `caller`."""
        if self.held_out is None:
            raise _needs_refit(caller, "held-out scores")
        return Evidence(self.model, self.held_out, self.findings)

    def drift(self, X: Matrix) -> Drift:
        """Test some rows for drift."""
        if self.profile is None:
            raise _needs_refit("check_drift", "histograms of the training rows")
        return self.profile.compare(X, self.model.inputs)

    def test_prior(self, X: Matrix) -> Estimate:
        """Estimate the share of positives among some rows."""
        require_prior(self.model.scenario, "estimate_test_prior", "check_drift needs none.")
        drift = None if self.profile is None else self.drift(X)
        basis = basis_of(self.held_out.rows) if self.held_out else RANDOM_MARKS
        return self.gauge.read(X, self.model.scenario.train_prior, drift, basis)

    def retargeted(self, point: OperatingPoint | None, **changes: float | Estimate | None) -> "Fit":
        """Return the fit with its model moved as by `Model.retargeted`."""
        held_out, gauge = self.held_out, self.gauge
        if point is not None and held_out is None:
            raise _needs_refit(f"retarget({point.name}=...)", "held-out scores")
        if changes["train_prior"] is not None:
            prior = as_prior("train_prior", changes["train_prior"])
            check_prior(prior, held_out.rows.marked_share if held_out else 0.0)
            gauge = replace(gauge, train_prior_error=0.0)
        scored = None if held_out is None else (held_out.rows, held_out.outputs)
        return replace(self, model=self.model.retargeted(point, scored, **changes), gauge=gauge)


def _needs_refit(caller: str, what: str) -> InputError:
    return UnavailableError(
        f"{caller} needs {what}, which this model lacks: it comes from a version-1 file. A refit "
        "brings them: call fit(X, y) on it, and save it again."
    )


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An estimator's class name, its parameters, its public fitted attributes and its fit."""

    name: str
    params: dict[str, object]
    attributes: dict[str, object]
    fit: Fit
