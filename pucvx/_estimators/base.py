"""What the three scikit-learn estimators share."""

import copy
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._features.maps import linear_form
from .._inference.best_bin import best_bin
from .._inference.diagnosis import warn_if_suspect
from .._inference.estimate import Estimate
from .._inference.gauge import PriorGauge
from .._inference.rates import Rates
from .._modeling.predictor import model_of
from .._modeling.solution import Solution
from .._selection import recipe
from .._selection.search import Search, Trial, results_table
from .._task.arrays import Array, Matrix
from .._task.checks import check_share
from .._task.data import PUData, check_prior, refuse_dask
from .._task.errors import InputError, PucvxWarning
from .._task.labels import are_numbers, label_values, positive_label
from .._task.matrices import check_matrix, column_names
from .._task.rows import Rows
from .._task.scenario import Scenario
from .state import Fit, Snapshot


@contextmanager
def _our_errors() -> Iterator[None]:
    """Raise what scikit-learn's validation rejects as our own error."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def _has_ratio(estimator: "PUEstimator") -> bool:
    if hasattr(estimator, "_fit"):
        return estimator._fit.model.has_ratio
    return estimator._will_have_ratio()


class PUEstimator(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """Reads the input, settles the prior, lets a subclass tune and solve, and then predicts."""

    def __init__(
        self,
        train_prior: float | str,
        test_prior: float | None = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune by cross-validation, then solve on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix
            One row a case.
        y : array-like
            Two values: one marks the known positives, the other every other row.
        sample_weight : array-like, optional
            Non-negative row weights.
        """
        for name in [name for name in vars(self) if name.endswith("_") or name == "_fit"]:
            delattr(self, name)  # a failed refit must not leave the old model's parts
        is_auto = isinstance(self.train_prior, str) and self.train_prior == "auto"
        scenario = self._scenario(0.5 if is_auto else self.train_prior)
        search = Search.on(
            self._read_training(X, y, sample_weight),
            *(self.cv, self.scale, self.random_state),
            arguments=set(self.get_params(deep=False)),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        estimate = best_bin(search.sample, recipe.rank(search)) if is_auto else None
        if estimate is not None:
            scenario = self._scenario(estimate.value)
        check_prior(scenario.train_prior, search.rows.marked_share)

        trials, self.solution_ = self._tune_and_solve(search, scenario)
        self.train_prior_, self.train_prior_estimate_ = scenario.train_prior, estimate
        self.cv_results_ = results_table(trials)
        self.best_params_ = self.cv_results_["params"][0]
        held_out, error = trials[0].held_out, estimate.standard_error if estimate else 0.0
        gauge = PriorGauge.calibrate(held_out, self.train_prior_, error)
        self._fit = Fit(model_of(self.solution_), gauge, held_out)
        warn_if_suspect(self._fit.model, search.sample, trials[0])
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
        their argmax.
        """
        X = read_rows(self, X)
        positive = self._fit.model.posterior(X)
        return np.stack([1 - positive, positive][:: self._sign], axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the negative PU estimate of the 0-1 risk, with `y` labelled as in `fit`.

        Plain accuracy on PU labels would prefer the model that flags nothing.
        """
        flagged = self.predict(X) == self.pos_label_
        rows = Rows.read(
            label_values(y, len(flagged))[0], self.sampling, self.pos_label_, sample_weight
        )
        return -Rates(rows, flagged, self.scenario_).risk().value

    def estimate_test_prior(self, X_new: Any) -> Estimate:
        """Estimate the share of positives in a new batch, without the training data."""
        X_new = read_rows(self, X_new)
        return self._fit.gauge.read(X_new)

    @available_if(_has_ratio)
    def retarget(
        self,
        *,
        test_prior: float | None = None,
        cost_fn: float | None = None,
        cost_fp: float | None = None,
    ) -> Self:
        """Return a fitted copy for another test prior or other costs, without refitting.

        What is omitted is kept. `solution_` stays the certified solution that was fitted.
        """
        check_is_fitted(self)
        changes = {"test_prior": test_prior, "cost_fn": cost_fn, "cost_fp": cost_fp}
        moved = copy.copy(self)
        moved._fit = replace(self._fit, model=self._fit.model.retargeted(**changes))
        return moved.set_params(**{k: v for k, v in changes.items() if v is not None})

    @property
    def scenario_(self) -> Scenario:
        """The priors and costs that the decisions are for."""
        check_is_fitted(self)
        return self._fit.model.scenario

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
    def _tune_and_solve(self, search: Search, scenario: Scenario) -> tuple[list[Trial], Solution]:
        """Return the trials, best first, and the solution on all rows."""

    def _will_have_ratio(self) -> bool:
        return True

    @property
    def _sign(self) -> int:
        return 1 if self.classes_[1] == self.pos_label_ else -1

    def _scenario(self, train_prior: Any) -> Scenario:
        if isinstance(train_prior, str) or train_prior is None:
            raise InputError(f"train_prior must be a number or 'auto', got {train_prior!r}.")
        prior = check_share("train_prior", train_prior)
        return Scenario(prior, self.test_prior, cost_fn=self.cost_fn, cost_fp=self.cost_fp)

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        refuse_dask(f"{type(self).__name__}.fit", X, y)
        if isinstance(X, PUData):
            raise InputError(
                "X must be a table of rows, labelled by y. PUData is for the builders."
            )
        matrix = check_matrix("X", X)
        with _our_errors():
            validate_data(self, X, y, skip_check_array=True)
            y = column_or_1d(y, warn=True) if np.ndim(np.asarray(y)) == 2 else y
            y, self.classes_ = label_values(y)
            if len(self.classes_) > 2:
                check_classification_targets(y)
        pos_label = self.pos_label
        if pos_label is None and len(self.classes_) == 2 and not are_numbers(self.classes_):
            pos_label = self.classes_.tolist()[1]
            warnings.warn(
                f"y has the labels {self.classes_.tolist()}: taking {pos_label!r}, which sorts "
                "last, to mark the known positives. Set pos_label to say which one does.",
                PucvxWarning,
                stacklevel=3,
            )
        self.pos_label_ = positive_label(self.classes_, pos_label)
        return Rows.read(y, self.sampling, self.pos_label_, sample_weight, matrix, column_names(X))

    def _linear_decision(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        model = self._fit.model
        if (form := linear_form(model.basis)) is None:
            raise AttributeError("coef_ and intercept_ exist only for a linear model.")
        at_zero, at_one = self._sign * model.decision(np.array([0.0, 1.0]))
        slope, coef = at_one - at_zero, model.coef * form.factor
        return slope * coef[None], np.array(
            [at_zero + slope * (model.intercept - coef @ form.shift)]
        )


def read_rows(estimator: PUEstimator, X: Any) -> Matrix:
    """Return `X` as a matrix, which must have the columns that `estimator` was fitted on."""

    def with_checked_columns(X: Any) -> Any:
        with _our_errors():
            return validate_data(estimator, X, reset=False, skip_check_array=True)

    check_is_fitted(estimator)
    if hasattr(X, "columns"):  # wrong names explain a NaN or a wrong width, so they come first
        return check_matrix("X", with_checked_columns(X))
    return with_checked_columns(check_matrix("X", X))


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
