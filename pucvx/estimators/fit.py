"""What a fitted estimator consists of, in plain values that need no scikit-learn."""

from dataclasses import dataclass, replace

from ..checks.findings import Findings
from ..data.arrays import Array, Matrix
from ..data.errors import InputError, UnavailableError
from ..data.estimate import Estimate, as_prior, estimate_in
from ..data.samples import check_prior
from ..diagnostics.drift import Drift, Profile
from ..diagnostics.explain import Influence
from ..diagnostics.priors import PriorGauge
from ..evaluation.knowledge import RANDOM_MARKS, knowledge_of
from ..evaluation.marks import allowing_for_groups
from ..evaluation.thresholds import OperatingPoint
from ..features.maps import FeatureMap
from ..problem.predictor import Predictor, Solution
from ..tuning.folds import Folds
from ..tuning.held_out import Evidence, HeldOut


@dataclass(frozen=True, eq=False)
class Fit:
    """The model that predicts, and what cross-validation measured.

    One that was fitted without checks has no `findings`. A file may lack whatever else is optional.
    """

    model: Predictor
    #: The training prior, as an `Estimate` if it has an interval.
    prior: float | None
    gauge: PriorGauge
    held_out: HeldOut | None
    profile: Profile | None
    influence: Influence | None
    findings: Findings | None
    #: The length of the training table, and a digest of its index if it had one.
    n_rows: int | None
    order: str | None
    #: A second ranking for review lists, if the marks look as if a rule had made them.
    finder: FeatureMap | None = None

    @classmethod
    def of(
        cls,
        model: Predictor,
        held_out: HeldOut,
        folds: Folds,
        findings: Findings | None,
        n_rows: int,
        order: str | None,
    ) -> "Fit":
        """Keep what is needed of held-out rows that still have their columns."""
        rows = allowing_for_groups(held_out.rows, held_out.outputs)
        held_out = replace(held_out, rows=knowledge_of(rows).for_measuring())
        gauge = PriorGauge.calibrate(held_out)
        profile = Profile.of(held_out)
        influence = Influence.of(model, rows)
        held_out = held_out.aligned_with(model, folds)
        knowledge = knowledge_of(held_out.rows).calibrated(model._link.score(held_out.outputs))
        held_out = replace(held_out, rows=knowledge.rows)
        return cls(
            model, _prior_of(model), gauge, held_out, profile, influence, findings, n_rows, order
        )

    def importances(self) -> Array:
        """Return each column's share of the model's variation."""
        if self.influence is None:
            raise _needs_refit("feature_importances_", "measurements on the training rows")
        return self.influence.shares(self.model._inputs.count)

    def evidence(self, caller: str) -> Evidence:
        """Return the held-out scores, for the method `caller`."""
        if self.held_out is None:
            raise _needs_refit(caller, "held-out scores")
        return Evidence(self.model, self.held_out)

    def drift(self, X: Matrix) -> Drift:
        """Test some rows for drift."""
        if self.profile is None:
            raise _needs_refit("check_drift", "histograms of the training rows")
        return self.profile.compare(X, self.model._inputs)

    def test_prior(self, X: Matrix) -> Estimate:
        """Estimate the share of positives among some rows."""
        scenario = self.model._require_scenario("estimate_test_prior", "check_drift needs none.")
        drift = None if self.profile is None else self.drift(X)
        basis = knowledge_of(self.held_out.rows).basis if self.held_out else RANDOM_MARKS
        return self.gauge.read(X, scenario.train_prior, drift, basis)

    def retargeted(self, point: OperatingPoint | None, **changes: float | Estimate | None) -> "Fit":
        """Return the fit with its model moved as by `Predictor._retargeted`."""
        held_out = self.held_out
        gauge = self.gauge
        if point is not None and held_out is None:
            raise _needs_refit(f"retarget({point.name}=...)", "held-out scores")
        if changes["train_prior"] is not None:
            prior = as_prior("train_prior", changes["train_prior"])
            check_prior(prior, held_out.rows.marked_share if held_out else 0.0)
            gauge = replace(gauge, train_prior_error=0.0)
        scored = None if held_out is None else (held_out.rows, held_out.outputs)
        model = self.model._retargeted(point, scored, **changes)
        shown = self.prior if changes["train_prior"] is None else _prior_of(model)
        return replace(self, model=model, prior=shown, gauge=gauge)


def _prior_of(model: Predictor) -> float | None:
    if model.scenario is None:
        return None
    return estimate_in(model.scenario.train_prior) or float(model.scenario.train_prior)


def _needs_refit(caller: str, what: str) -> InputError:
    return UnavailableError(
        f"{caller} needs {what}, which this model lacks: it comes from a version-1 file. A refit "
        "brings them: call fit(X, y) on it, and save it again."
    )


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An estimator's class name, its parameters, its fit, and its public fitted attributes."""

    name: str
    params: dict[str, object]
    fit: Fit
    classes_: Array
    pos_label_: bool | int | float | str
    n_features_in_: int
    feature_names_in_: Array | None
    cv_results_: dict[str, object]
    best_params_: dict[str, object]
    solution_: Solution
