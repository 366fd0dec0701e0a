"""What the three scikit-learn estimators share."""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..checks.checks import Checks
from ..checks.drawing import generator_after
from ..checks.findings import Findings
from ..checks.matching import (
    Listing,
    Matched,
    in_memory,
    match_checks,
    read_checks,
    unmeasured_rows,
)
from ..checks.planning import Planner
from ..checks.review import Review, review_of
from ..data.arrays import Array, Matrix
from ..data.errors import InputError, UnavailableError
from ..data.estimate import Estimate, is_bound
from ..data.labels import (
    check_order,
    check_paired,
    label_pair,
    label_values,
    order_of,
    read_marks,
)
from ..data.names import Names
from ..data.samples import PUData, check_prior, refuse_dask, sampling_of
from ..data.sampling import stated_sampling
from ..data.scenario import Scenario, has_shift, least_prior, prior_needed, ratio_above_one
from ..data.tables.containers import Label, TableLike
from ..data.tables.schema import Schema
from ..data.validation import Seed, check_count, check_flag
from ..diagnostics.drift import Drift
from ..diagnostics.explain import explanation, legible_score, term_effects
from ..diagnostics.refusals import check_against_rows, check_fit, check_leaks
from ..diagnostics.report import Report, evidence_by, report_of
from ..evaluation.knowledge import knowledge_of, needs_random_marks
from ..evaluation.shares import Values
from ..evaluation.thresholds import OperatingPoint
from ..features.attribution import linear_form
from ..features.scaling import Scaling
from ..tuning.folds import CV
from ..tuning.ranking import without_prior
from ..tuning.search import Procedure, Search, results_table
from ..tuning.split import Split
from ..tuning.warm import Warm
from .fit import Fit
from .reading import (
    Priors,
    ReadTable,
    frame_like,
    read_batch,
    read_rows,
    read_sample,
    read_training,
)

#: What `warm_start` keeps. It holds training rows, so it never leaves the process.
_KEPT_WARM = "_warm", "_read"

_Method = TypeVar("_Method", bound=Callable[..., object])


class _IfProbabilistic:
    """A method that an estimator has only if it gives probabilities, and else says why not.

    scikit-learn asks `hasattr`, and its own `available_if` would hide the reason.
    """

    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, estimator: "PUEstimator | None", owner: type) -> Callable[..., object]:
        if estimator is not None:
            estimator._require_probabilities()
        return self._method.__get__(estimator, owner)


def _if_probabilistic(method: _Method) -> _Method:
    return cast(_Method, _IfProbabilistic(method))


@dataclass(eq=False, repr=False)
class PUEstimator(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """Reads the input, settles the prior, lets a subclass tune and solve, and then predicts."""

    train_prior: float | Estimate | str | None
    test_prior: float | Estimate | None = None
    _: KW_ONLY
    cost_fn: float = 1.0
    cost_fp: float = 1.0
    sampling: str | None = None
    pos_label: Hashable = None
    scale: bool | str = "auto"
    cv: CV = 5
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = 0
    assume_random: bool = False
    text_columns: Sequence[Label] = ()
    check_batches: bool = True
    warm_start: bool = False

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        known_negative: ArrayLike | None = None,
        checks: Checks | None = None,
        ids: ArrayLike | None = None,
    ) -> Self:
        """Tune by cross-validation, then solve on all rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            One row a case. A pandas, polars, Arrow or Dask table may hold text, categories, dates
            and gaps. Of Dask data, up to 100,000 marked rows and 100,000 others are fitted on.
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
        ids : array-like, optional
            One unique name a row, by which the checks find it. The default is the index of a frame.
        """
        warm = getattr(self, "_warm", None)
        read = getattr(self, "_read", None)
        for name in [k for k in vars(self) if k.endswith("_") or k in ("_fit", *_KEPT_WARM)]:
            delattr(self, name)  # a failed refit must not leave the old model's parts
        self._priors.stated()  # a bad one is an error before any row is read
        arguments = self.get_params(deep=False)
        search = Search.of(self.random_state, *arguments, n_jobs=self.n_jobs, verbose=self.verbose)

        # Read the table and all that is known of its labels. One on a cluster is thinned.
        known = {"propensity": propensity, "known_negative": known_negative, "groups": groups}
        check_paired(X=X, y=y, sample_weight=sample_weight, ids=ids, **known)
        sampling = self._sampling_to_fit(checks, propensity, known_negative)
        table = read_training(self, X, y, sample_weight, sampling, read).knowing(**known)
        self._priors.check_measurable(table, checks)
        names = _names(checks, ids, len(table), X, y)
        table, matched = match_checks(checks, table, self._labels, names)
        rows, matched = in_memory(table, matched, search.rng)

        # Draw the folds, encode the columns, and settle the prior if it was left open.
        settings = {k: v for k, v in arguments.items() if k not in vars(self._priors)}
        is_warm = check_flag("warm_start", self.warm_start) and checks is not None
        warm = warm.for_refit(settings, rows) if warm and is_warm else None
        cv = self._priors.folds(self.cv, rows)
        split = Split.of(rows, cv, search.rng, table, warm and warm.folds)
        scaling = Scaling.of(split.rows, self.scale)
        search = search.after(scaling.map)
        scenario = self._priors.settled(search, split, scaling, warm and warm.bound)
        if scenario is not None:
            check_prior(scenario.train_prior, split.rows.marked_share)
        check_leaks(split.sample, scenario)

        # Tune by cross-validation, and solve on all rows.
        outcome = self._procedure(search, split, scaling, scenario).run(warm and warm.outcome)
        solution = outcome.solution
        held_out = outcome.held_out
        if scenario is None:
            solution = replace(solution, scenario=None, _marked_share=split.rows.marked_share)
        model = solution._alone()
        if self.train_prior is None:
            model, held_out = without_prior(model, held_out)

        # Summarise the held-out scores, for reports, drift and test priors.
        findings = Findings.of(rows, matched, model, held_out, len(table)) if matched else None
        fit = Fit.of(model, held_out, split.folds, findings, len(table), order_of(X, y))
        check_fit(
            fit.evidence("fit"), findings, split.sample, outcome.trials[0], self._trusts(rows)
        )
        self._fit = replace(fit, finder=outcome.finder)
        self.solution_ = solution
        self.cv_results_ = results_table(outcome.trials)
        self.best_params_ = self.cv_results_["params"][0]
        if self.warm_start:
            warm = warm or Warm.of(outcome, settings, rows, split.folds)
            is_at_bound = self.train_prior is None and scenario and is_bound(scenario.train_prior)
            self._warm = replace(
                warm, bound=scenario.train_prior if scenario and is_at_bound else None
            )
            self._read = ReadTable.of(self, X, table)
        return self

    def decision_function(self, X: TableLike) -> Array:
        """Return a score that, as everywhere in scikit-learn, is positive for `classes_[1]`.

        So it is negative for flagged rows when `pos_label` sorts first. It is never clipped.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        X = read_rows(self, X)
        model = self._fit.model
        return self._sign * model._decision(model._output(X))

    def predict(self, X: TableLike) -> Array:
        """Return the positive label for flagged rows, and the other label for the rest.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        flagged = self.decision_function(X) * self._sign > 0
        index = flagged if self._sign > 0 else ~flagged
        if isinstance(index, np.ndarray):
            return self.classes_[index.astype(int)]
        return index.astype(int).map_blocks(self.classes_.take, dtype=self.classes_.dtype)

    @_if_probabilistic
    def predict_proba(self, X: TableLike) -> Array:
        """Return the probability of each of `classes_`, at the test prior.

        Costs move `predict` and not the probabilities, so with unequal costs `predict` is not
        their argmax. Do not put `CalibratedClassifierCV` on top: it takes unmarked for negative.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        X = read_rows(self, X)
        positive = self._fit.model._posterior(X)[:, None]
        return np.where(self.classes_ == self.pos_label_, positive, 1 - positive)

    def density_ratio(self, X: TableLike) -> Array:
        r"""Return pos(x)/unl(x): how much commoner such a row is among positives than overall.

        It needs no prior, and with one it is cut to its range $[0, 1/\pi]$.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns. Dask rows give a lazy result.
        """
        X = read_rows(self, X)
        return self._fit.model._ratio(X)

    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        propensity: ArrayLike | None = None,
        known_negative: ArrayLike | None = None,
        checks: Checks | None = None,
        ids: ArrayLike | None = None,
    ) -> float:
        """Return the negative PU estimate of the 0-1 risk.

        Plain accuracy on PU labels would prefer the model that flags nothing. With no prior, it is
        the mean of the two error rates on marked and unmarked rows, which orders models alike.

        Parameters
        ----------
        X, y, sample_weight, propensity, known_negative, checks, ids
            As for `fit`, but of rows that the model was not fitted on.
        """
        known = {"propensity": propensity, "known_negative": known_negative}
        check_paired(X=X, y=y, sample_weight=sample_weight, ids=ids, **known)
        matrix = read_batch(self, X)
        model = self._fit.model
        scores = np.asarray(model._decision(model._output(matrix)))
        labels = label_values(y, len(scores))[0]
        sampling = stated_sampling(self._fitted_sampling(), sampling_of(checks))
        rows = PUData.read(labels, sampling, self.pos_label_, sample_weight).knowing(**known)
        rows = rows.changed(columns=matrix, schema=model._inputs)
        rows = read_checks(checks, rows, self._labels, _names(checks, ids, len(rows), X, y))
        knowledge = knowledge_of(rows).calibrated(scores)
        scenario = model.scenario or ratio_above_one(least_prior(knowledge.rows.marked_share))
        return -knowledge.rates(Values(scores > 0), scenario).risk().value

    @overload
    def report(self, *, by: None = None) -> Report: ...
    @overload
    def report(self, *, by: ArrayLike) -> dict[Hashable, Report]: ...
    def report(self, *, by: ArrayLike | None = None) -> Report | dict[Hashable, Report]:
        """Return the performance at this threshold and test prior, from held-out scores.

        Parameters
        ----------
        by : array-like, optional
            One value for each training row, in their order, such as a region. The result is then a
            dict with a report for each value. A group's own prior is measured by the checks, or
            else follows from its share of the marks.
        """
        evidence = self._fitted.evidence("report")
        self._require_figures("report")
        if by is None:
            return report_of(evidence, self._fit.findings)
        check_order("by", by, self._fit.order)
        n_rows = self._fit.n_rows or len(evidence.held_out.rows)
        return {value: report_of(own) for value, own in evidence_by(evidence, by, n_rows)}

    def review(
        self,
        X: TableLike,
        y: ArrayLike | None,
        k: int,
        *,
        checks: Checks | None = None,
        explore: float = 0.0,
        ids: ArrayLike | None = None,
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
            The rounds so far. No row of theirs is listed again. A model that was fitted with checks
            needs them, unless the rows are a new batch.
        explore : float
            This share of the list is drawn by chance from all the other rows, so that the round
            measures as well as finds. Rows that are new get most of those draws. The estimator's
            `random_state` seeds them.
        ids : array-like, optional
            As for `fit`.
        """
        check_paired(X=X, y=y, ids=ids)
        evidence = self._fitted.evidence("review")
        rows = read_batch(self, X)
        marked = read_marks(y, self.classes_, self.pos_label_, rows.shape[0])
        table = Listing(rows, self.schema_, Names.of(X, y, ids=ids, n_rows=len(marked)), marked)
        sampling = stated_sampling(self._fitted_sampling(), sampling_of(checks))
        matched = None if checks is None else Matched.of(checks, table, self._labels)
        planner = Planner(table, self._labels, sampling, np.ones(len(marked), np.uint8), matched)
        rng = generator_after(planner.n_rounds, self.random_state)
        is_trusted = self._trusts(evidence.held_out.rows)
        k = check_count("k", k)
        finder = None if is_trusted else self._fit.finder
        return review_of(evidence, self._fit.findings, finder, planner, k, explore, rng, is_trusted)

    def explain(self, X: TableLike, *, as_frame: bool = False) -> Matrix:
        """Return what each column adds to each row's score, as an array of rows × columns.

        The score is `decision_function`, but always points toward the positives.

        A row sums to its score, less one constant, and a column averages zero on the
        training rows. Linear and additive terms are exact. A kernel's part is shared out by how
        each column moves the distances, and a tree's by the splits on the row's path. A linear
        model gives sparse rows a sparse result, which counts from zero. With `learners`, or a
        transformer of your own frame, the parts are those of the nearest additive model, and what
        that misses is shared out by the columns' importance.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix
            Rows with the training columns, in memory.
        as_frame : bool
            Return a pandas frame with the index of `X` and the columns' names.
        """
        refuse_dask("explain", X)
        rows = read_rows(self, X)
        parts = explanation(self._fit.model, self._fit.influence, rows)
        if check_flag("as_frame", as_frame):
            return frame_like(X, parts, self.schema_.labels)
        return parts

    def terms(self, column: str | int) -> dict[str, float]:
        """Return what the commonest words and pairs of a column of text add to the score.

        Each is the change in the score when a typical row has that text and no other. The one
        that speaks most for a positive comes first.

        Parameters
        ----------
        column : str or int
            The name or the position of a column of free text.
        """
        fit = self._fitted
        position = self.schema_.position(column)
        score = legible_score(fit.model, fit.influence)
        return term_effects(score, self.schema_, position)

    def check_drift(self, X_new: TableLike) -> Drift:
        """Test whether a new share of positives explains a batch, without the training data.

        Parameters
        ----------
        X_new : data frame, array-like or sparse matrix
            A batch of unlabeled rows with the training columns.
        """
        return self._fitted.drift(read_sample(self, X_new, guard=False))

    def estimate_test_prior(self, X_new: TableLike) -> Estimate:
        """Estimate the share of positives in a new batch. One that has drifted is refused.

        Parameters
        ----------
        X_new : data frame, array-like or sparse matrix
            A batch of unlabeled rows with the training columns.
        """
        self._require_measured("estimate_test_prior")
        return self._fitted.test_prior(read_sample(self, X_new))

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
        if train_prior is not None:
            self._fitted_sampling()  # the prior means another thing in each
        moved._fit = fit = self._fitted.retargeted(point, **changes)
        point = fit.model._point
        if point and (point.name != "alert_rate" or has_shift(fit.model._scenario_or_least)):
            self._require_figures(f"retarget({point.name}=...)")
        if train_prior is not None and fit.held_out is not None:
            is_trusted = self._trusts(fit.held_out.rows)
            check_against_rows(fit.evidence("retarget"), fit.findings, is_trusted)
        return moved

    @property
    def train_prior_(self) -> float | None:
        """The training prior that was used."""
        return None if (prior := self._shown_prior) is None else float(prior)

    @property
    def train_prior_estimate_(self) -> Estimate | None:
        """The prior with its interval, unless it was given as a plain number."""
        return prior if isinstance(prior := self._shown_prior, Estimate) else None

    @property
    def scenario_(self) -> Scenario:
        """The priors and costs that the decisions are for."""
        return self._fitted.model._require_scenario("scenario_")

    @property
    def schema_(self) -> Schema:
        """How each column was read. Print it."""
        return self._fitted.model._inputs

    @property
    def feature_importances_(self) -> Array:
        """Each column's standard deviation in `explain`, on training rows, as a share of all."""
        return self._fitted.importances()

    @property
    def coef_(self) -> Array:
        """The slopes of a linear `decision_function`, in input units, with shape (1, features)."""
        return self._linear_decision()[0]

    @property
    def intercept_(self) -> Array:
        """The constant of a linear `decision_function`, with shape (1,)."""
        return self._linear_decision()[1]

    def __getstate__(self) -> dict[str, object]:
        return {k: v for k, v in super().__getstate__().items() if k not in _KEPT_WARM}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _procedure(
        self, search: Search, split: Split, scaling: Scaling, scenario: Scenario | None
    ) -> Procedure:
        """Return how this estimator tunes and fits."""

    def _will_have_ratio(self) -> bool:
        return True

    def _sampling_to_fit(self, checks: Checks | None, *known: ArrayLike | None) -> str:
        """Return the sampling. Marked against unmarked rows rank alike under either."""
        check_flag("assume_random", self.assume_random)
        only_ranks = self.train_prior is None and all(each is None for each in (checks, *known))
        if only_ranks and self.sampling is None:
            return "two_sample"
        return stated_sampling(self.sampling, sampling_of(checks))

    @property
    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    def _fitted_sampling(self) -> str:
        """Return the sampling that the estimator was fitted under, if that was stated."""
        fit = self._fitted
        if fit.held_out is None:
            return stated_sampling(self.sampling)
        fitted = fit.held_out.rows.sampling.name
        if fit.findings is None and stated_sampling(self.sampling) != fitted:
            raise InputError(f"sampling={self.sampling!r} was set after fit. Fit again.")
        return fitted

    def _trusts(self, rows: PUData) -> bool:
        """Tell whether figures may be given of these rows."""
        is_assumed = check_flag("assume_random", self.assume_random)
        return is_assumed or not knowledge_of(rows).rests_on_random_marks

    def _require_measured(self, caller: str) -> None:
        if (findings := self._fitted.findings) and findings.unmeasured:
            raise UnavailableError(unmeasured_rows(findings.unmeasured, caller))

    def _require_figures(self, caller: str) -> None:
        self._fitted_sampling()
        self._require_measured(caller)
        if (held_out := self._fit.held_out) is not None and not self._trusts(held_out.rows):
            raise InputError(needs_random_marks(caller))

    @property
    def _labels(self) -> tuple[Hashable, Hashable]:
        return label_pair(self.classes_, self.pos_label_)

    @property
    def _sign(self) -> int:
        return 1 if self.classes_[1] == self.pos_label_ else -1

    def _require_probabilities(self) -> None:
        is_fitted = hasattr(self, "_fit")
        if (self._fit.model.scenario if is_fitted else self.train_prior) is None:
            raise prior_needed("predict_proba", "density_ratio needs none.")
        if is_fitted and (reason := self._fit.model._why_no_ratio):
            raise UnavailableError(f"predict_proba needs a density ratio, but {reason}")
        if not (is_fitted or self._will_have_ratio()):
            raise UnavailableError(
                f"{type(self).__name__} has no attribute 'predict_proba' with these settings. "
                "For probabilities, use loss='logistic' and the convex formulation."
            )

    @property
    def _priors(self) -> Priors:
        return Priors(self.train_prior, self.test_prior, self.cost_fn, self.cost_fp)

    @property
    def _shown_prior(self) -> float | None:
        if isinstance(self.train_prior, str):
            self._require_measured("train_prior_")
        return self._fitted.prior

    def _linear_decision(self) -> tuple[Array, Array]:
        model = self._fitted.model
        if (form := linear_form(model.basis, model.coef)) is None:
            raise AttributeError(
                "coef_ and intercept_ exist only for a model that is linear in columns of plain "
                "numbers. For any other, see feature_importances_ and explain."
            )
        at_zero, at_one = self._sign * model._decision(np.array([0.0, 1.0]))
        slope = at_one - at_zero
        return slope * form[0][None], np.array([at_zero + slope * (model.intercept + form[1])])


def _names(
    checks: Checks | None, ids: ArrayLike | None, n_rows: int, *indexed: object
) -> Names | None:
    """Return the names of the rows. An index is read only if there are checks to look for."""
    return Names.of(*(() if checks is None else indexed), ids=ids, n_rows=n_rows)
