"""What the three scikit-learn estimators share."""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._features.attribution import linear_form
from .._features.scaling import Scaling
from .._inference.diagnosis import warn_if_suspect
from .._inference.drawing import generator_after
from .._inference.drift import Drift
from .._inference.explain import explanation
from .._inference.findings import Findings
from .._inference.priors import prior_without_audit
from .._inference.report import Report, report_of
from .._inference.review import Candidates, Review, review_of
from .._measures.assisted import calibrated
from .._measures.bound import LOOSE_PRIOR
from .._measures.classes import prior_from_checks
from .._measures.operating_point import OperatingPoint
from .._measures.values import Values
from .._measures.verified import rates_of
from .._modeling.predictor import model_of
from .._selection.grids import is_auto
from .._selection.search import Search
from .._selection.setting import Procedure, results_table
from .._selection.split import Split
from .._task.arrays import Array, Matrix
from .._task.checked.checks import Checks
from .._task.checked.weights import read_checks
from .._task.checks import check_count
from .._task.data import check_prior, refuse_dask
from .._task.errors import InputError, warn
from .._task.estimate import Estimate, estimate_in
from .._task.keys import keys_of, warn_if_shuffled
from .._task.labels import label_pair, label_values, read_marks
from .._task.rows import Rows
from .._task.scenario import Scenario
from .reading import read_batch, read_rows, read_training
from .state import Fit, Snapshot

#: It stands in for "auto" while the other priors and costs are checked.
_ANY_PRIOR = 0.5


def _estimated_prior(table: Rows, search: Search, split: Split, scaling: Scaling) -> Estimate:
    if table.sampling.is_verified:
        return prior_from_checks(calibrated(table))
    prior = prior_without_audit(search, split, scaling)
    if prior.kind == "upper_bound":
        warn(f"{LOOSE_PRIOR} The bound here is {prior:.3g}.")
    return prior


def _has_ratio(estimator: "PUEstimator") -> bool:
    if hasattr(estimator, "_fit"):
        return estimator._fit.model.has_ratio
    return estimator._will_have_ratio()


class PUEstimator(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """Reads the input, settles the prior, lets a subclass tune and solve, and then predicts."""

    def __init__(
        self,
        train_prior: float | Estimate | str,
        test_prior: float | Estimate | None = None,
        *,
        cost_fn: float = 1.0,
        cost_fp: float = 1.0,
        sampling: str = "two_sample",
        pos_label: Any = None,
        scale: bool | str = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.train_prior = train_prior
        self.test_prior = test_prior
        self.cost_fn = cost_fn
        self.cost_fp = cost_fp
        self.sampling = sampling
        self.pos_label = pos_label
        self.scale = scale
        self.cv = cv
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        propensity: Any = None,
        known_negative: Any = None,
        checks: Checks | None = None,
    ) -> Self:
        """Tune by cross-validation, then solve on all rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            One row a case. A pandas, polars or Arrow table may hold text, categories, dates and
            gaps.
        y : array-like
            Two values: one marks the known positives, the other every other row.
        sample_weight : array-like, optional
            Non-negative row weights.
        groups : array-like, optional
            One value a row, such as a customer's number. Rows that share it share a fold, and the
            intervals allow for their being alike.
        propensity : array-like, optional
            One value a row: the chance that it had of being marked, were it positive. Only those of
            marked rows are used. In one table, they also identify `train_prior="auto"`.
        known_negative : array-like of bool, optional
            Which rows are verified negatives. They must be a random sample of the negatives. Their
            weight is tuned, as `best_params_["pn_weight"]`, and they identify `train_prior="auto"`.
        checks : Checks, optional
            Verdicts on rows of this table. The model learns from them all. Those of an audit, or of
            a review that explored, also measure `train_prior="auto"`, and make every figure hold
            however the marks came about. It makes no difference whether `y` marks the finds too.
        """
        for name in [name for name in vars(self) if name.endswith("_") or name == "_fit"]:
            delattr(self, name)  # a failed refit must not leave the old model's parts
        scenario = self._scenario(_ANY_PRIOR if is_auto(self.train_prior) else self.train_prior)
        arguments = self.get_params(deep=False)
        search = Search.of(self.random_state, *arguments, n_jobs=self.n_jobs, verbose=self.verbose)

        # Read.
        known = {"propensity": propensity, "known_negative": known_negative, "groups": groups}
        warn_if_shuffled(X=X, y=y, sample_weight=sample_weight, **known)
        rows = read_training(self, X, y, sample_weight)
        rows, matched = read_checks(checks, rows, self._labels, X, y)
        rows = rows.knowing(**known)
        split = Split.of(rows, self.cv, search.rng)
        # Encode.
        scaling = Scaling.of(split.rows, self.scale)
        search = search.after(scaling.map)
        # Tune, first the prior if it was left open.
        if is_auto(self.train_prior):
            scenario = self._scenario(_estimated_prior(rows, search, split, scaling))
        check_prior(scenario.train_prior, split.rows.marked_share)
        procedure = self._procedure(search, split, scaling, scenario)
        tuned = procedure.tune()
        # Fit.
        self.solution_, held_out = procedure.fit(tuned)
        # Measure.
        model = model_of(self.solution_)
        findings = Findings.of(rows, matched, model, held_out) if matched else None
        self._fit = Fit.of(model, held_out, split.folds, findings)
        self.cv_results_ = results_table(tuned[0])
        self.best_params_ = self.cv_results_["params"][0]
        self._show_prior()
        warn_if_suspect(model, split.sample, tuned[0][0], findings)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return a score that, as everywhere in scikit-learn, is positive for `classes_[1]`.

        So it is negative for flagged rows when `pos_label` sorts first. It is never clipped.
        """
        X, model = read_rows(self, X), self._fit.model
        return self._sign * model.decision(model.output(X))

    def predict(self, X: Any) -> Array:
        """Return the positive label for flagged rows, and the other label for the rest."""
        flagged = self.decision_function(X) * self._sign > 0
        index = flagged if self._sign > 0 else ~flagged
        if isinstance(index, np.ndarray):
            return self.classes_[index.astype(int)]
        return index.astype(int).map_blocks(self.classes_.take, dtype=self.classes_.dtype)

    @available_if(_has_ratio)
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each of `classes_`, at the test prior.

        Costs move `predict` and not the probabilities, so with unequal costs `predict` is not
        their argmax. Do not put `CalibratedClassifierCV` on top: it takes unmarked for negative.
        """
        X = read_rows(self, X)
        positive = self._fit.model.posterior(X)
        return np.stack([1 - positive, positive][:: self._sign], axis=1)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        propensity: Any = None,
        known_negative: Any = None,
        checks: Checks | None = None,
    ) -> float:
        """Return the negative PU estimate of the 0-1 risk. The arguments are as in `fit`.

        Plain accuracy on PU labels would prefer the model that flags nothing.
        """
        known = {"propensity": propensity, "known_negative": known_negative}
        warn_if_shuffled(X=X, y=y, sample_weight=sample_weight, **known)
        matrix, model = read_rows(self, X), self._fit.model
        scores = np.asarray(model.decision(model.output(matrix)))
        labels = label_values(y, len(scores))[0]
        rows = Rows.read(labels, self.sampling, self.pos_label_, sample_weight)
        if checks is not None:
            refuse_dask("score", X)
            rows = replace(rows, X=matrix, schema=model.inputs)
            rows = read_checks(checks, rows, self._labels, X, y)[0]
        rows = calibrated(rows.knowing(**known), scores)
        return -rates_of(rows, Values(scores > 0), self.scenario_).risk().value

    def report(self) -> Report:
        """Return the performance at this threshold and test prior, from held-out scores."""
        return report_of(fit_of(self).evidence("report"))

    def review(
        self, X: Any, y: Any, k: int, *, checks: Checks | None = None, explore: float = 0.0
    ) -> Review:
        r"""Return the `k` unmarked rows that are most likely to be positive.

        With checks, their chances come from the verdicts on rows that scored alike. Without, the
        marks are taken for a random share $f$ of the positives, and an unmarked row with the
        posterior $\eta$ is positive with probability $(1-f)\eta / (1 - f\eta)$. If the model has
        no posterior, or held-out rows contradict it on this list, $\eta$ is counted on those rows.

        Parameters
        ----------
        X, y
            Rows and labels as in `fit`, such as the training rows. If no row is marked, or `y` is
            None, they are a new batch at the test prior.
        k : int
            The length of the list.
        checks : Checks, optional
            The rounds so far. No row of theirs is listed again.
        explore : float
            This share of the list is drawn by chance from all the other rows, so that the round
            measures as well as finds. The estimator's `random_state` seeds the draw.
        """
        warn_if_shuffled(X=X, y=y)
        evidence, keys = fit_of(self).evidence("review"), keys_of(X, y)
        X, schema = read_batch(self, X, "review"), evidence.model.inputs
        marked = read_marks(y, self.classes_, self.pos_label_, X.shape[0])
        table = Candidates.of(X, schema, marked, self._labels, keys, checks)
        rng = generator_after(table.checks, self.random_state)
        return review_of(evidence, table, check_count("k", k), explore, rng)

    def explain(self, X: Any) -> Matrix:
        """Return what each column adds to each row's score, as an array of rows × columns.

        A row sums to `decision_function`, less one constant, and a column averages zero on the
        training rows. Linear and additive terms are exact. A kernel's part is shared out by how
        each column moves the distances, and a tree's by the splits on the row's path. A linear
        model gives sparse rows a sparse result, which counts from zero.
        """
        X = read_batch(self, X, "explain")
        return self._sign * explanation(self._fit.model, self._fit.influence, X)

    def check_drift(self, X_new: Any) -> Drift:
        """Test whether a new share of positives explains a batch, without the training data."""
        return fit_of(self).drift(read_batch(self, X_new, "check_drift"))

    def estimate_test_prior(self, X_new: Any) -> Estimate:
        """Estimate the share of positives in a new batch, and warn if it has drifted."""
        return fit_of(self).test_prior(read_batch(self, X_new, "estimate_test_prior"))

    def retarget(
        self,
        *,
        test_prior: float | Estimate | None = None,
        cost_fn: float | None = None,
        cost_fp: float | None = None,
        train_prior: float | Estimate | None = None,
        recall: float | None = None,
        alert_rate: float | None = None,
        false_positive_rate: float | None = None,
        confidence: float | None = None,
    ) -> Self:
        """Return a fitted copy for other priors or costs, or at a rate, without refitting.

        What is omitted is kept: a rate stays in force until another rate or a cost is given, or
        the copy is fitted anew. `solution_` stays the certified solution that was fitted.

        Parameters
        ----------
        test_prior, cost_fn, cost_fp, train_prior
            As for the estimator. A model with no `predict_proba` takes them only with a rate.
        recall, alert_rate, false_positive_rate : float, optional
            At most one: the rate at which to put the threshold, by the held-out scores. The alert
            rate is the share of rows flagged at the test prior.
        confidence : float, optional
            How often the recall must be at least that, or the other two at most that. Without
            it, the threshold aims at the rate, and misses on either side.
        """
        point = OperatingPoint.read(
            confidence,
            recall=recall,
            alert_rate=alert_rate,
            false_positive_rate=false_positive_rate,
        )
        changes = {"train_prior": train_prior, "test_prior": test_prior}
        changes |= {"cost_fn": cost_fn, "cost_fp": cost_fp}
        moved = copy.copy(self).set_params(**{k: v for k, v in changes.items() if v is not None})
        # An older file does not say whether its test prior was given, but its estimator does.
        if test_prior is None and self.test_prior is not None:
            changes["test_prior"] = self.scenario_.test_prior
        moved._fit = fit_of(self).retargeted(point, **changes)
        if train_prior is not None:
            moved._show_prior()
        return moved

    @property
    def scenario_(self) -> Scenario:
        """The priors and costs that the decisions are for."""
        check_is_fitted(self)
        return self._fit.model.scenario

    @property
    def feature_importances_(self) -> Array:
        """Each column's standard deviation in `explain`, on training rows, as a share of all."""
        return fit_of(self).importances()

    @property
    def coef_(self) -> Array:
        """The slopes of a linear `decision_function`, in input units, with shape (1, features)."""
        return self._linear_decision()[0]

    @property
    def intercept_(self) -> Array:
        """The constant of a linear `decision_function`, with shape (1,)."""
        return self._linear_decision()[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _procedure(
        self, search: Search, split: Split, scaling: Scaling, scenario: Scenario
    ) -> Procedure:
        """Return how this estimator tunes and fits."""

    def _will_have_ratio(self) -> bool:
        return True

    @property
    def _labels(self) -> tuple[Hashable, Hashable]:
        return label_pair(self.classes_, self.pos_label_)

    @property
    def _sign(self) -> int:
        return 1 if self.classes_[1] == self.pos_label_ else -1

    def _scenario(self, train_prior: Any) -> Scenario:
        if isinstance(train_prior, str) or train_prior is None:
            raise InputError(
                f"train_prior must be an Estimate, a number or 'auto', got {train_prior!r}."
            )
        return Scenario(train_prior, self.test_prior, cost_fn=self.cost_fn, cost_fp=self.cost_fp)

    def _show_prior(self) -> None:
        prior = self.scenario_.train_prior
        self.train_prior_, self.train_prior_estimate_ = float(prior), estimate_in(prior)

    def _linear_decision(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        model = self._fit.model
        if (form := linear_form(model.basis, model.coef)) is None:
            raise AttributeError(
                "coef_ and intercept_ exist only for a model that is linear in columns of plain "
                "numbers. For any other, see feature_importances_ and explain."
            )
        at_zero, at_one = self._sign * model.decision(np.array([0.0, 1.0]))
        slope = at_one - at_zero
        return slope * form[0][None], np.array([at_zero + slope * (model.intercept + form[1])])


def fit_of(estimator: PUEstimator) -> Fit:
    """Return what `estimator` has learned."""
    check_is_fitted(estimator)
    return estimator._fit


def restored(kind: type[PUEstimator], snapshot: Snapshot) -> PUEstimator:
    """Return the fitted estimator of which a snapshot was taken."""
    estimator: Any = kind(**snapshot.params)
    vars(estimator).update(snapshot.attributes, _fit=snapshot.fit)
    if estimator.feature_names_in_ is None:  # scikit-learn goes by whether it is there
        del estimator.feature_names_in_
    return estimator
