"""Reading an estimator's rows and priors, by scikit-learn's conventions but with our own errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..checks.checks import Checks
from ..data.arrays import Array, Matrix, is_dask, issparse, text_columns
from ..data.errors import InputError, import_extra, warn
from ..data.estimate import Estimate
from ..data.labels import label_values, positive_label
from ..data.partitions import ENOUGH_ROWS, Partitions
from ..data.samples import PUData
from ..data.scenario import Scenario, ratio_above_one
from ..data.tables.containers import Label, Table, TableLike, table_in, table_of_matrix
from ..data.tables.schema import Schema
from ..data.validation import as_numbers, check_flag, check_shape
from ..evaluation.knowledge import knowledge_of
from ..features.scaling import Scaling
from ..tuning.folds import CV
from ..tuning.ranking import Ranking
from ..tuning.search import Search
from ..tuning.split import Split

if TYPE_CHECKING:
    import pandas as pd

#: It stands in for "auto" or None while the other priors and costs are checked.
_ANY_PRIOR = 0.5
_ONLY_A_BOUND = (
    'train_prior="auto" needs checks that were drawn by chance. The marks alone give only an upper '
    "bound, which is often three times the truth. Measure the prior, with audit = "
    "pucvx.plan_audit(X, y, 200, sampling=...) and fit(X, y, checks=audit.record(verdicts)). Or "
    "pass a range, train_prior=pucvx.Estimate.between(low, high), or only rank, with "
    "train_prior=None. To fit at the bound on purpose, pass pucvx.estimate_train_prior(data)."
)


class ReadTable(NamedTuple):
    """A table with text as it was read, which takes longer than all the rest of a warm fit."""

    digest: str
    schema: Schema
    matrix: Array

    @classmethod
    def of(cls, estimator: BaseEstimator, X: TableLike, rows: PUData) -> "ReadTable | None":
        """Keep the `rows` of a table in memory, if it has text."""
        if not (isinstance(rows.columns, np.ndarray) and text_columns(rows.columns)):
            return None
        return cls(joblib.hash((X, estimator.text_columns)), rows.schema, rows.columns)

    def is_of(self, estimator: BaseEstimator, X: TableLike) -> bool:
        """Tell whether `X` has the very same cells."""
        return not is_dask(X) and joblib.hash((X, estimator.text_columns)) == self.digest


def read_training(
    estimator: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    sampling: str,
    known: "ReadTable | None",
) -> PUData:
    """Return the arguments of `fit` as rows, and note their columns and labels on `estimator`."""
    if isinstance(X, PUData):
        raise InputError("X must be a table of rows, labelled by y. PUData is for the builders.")
    if y is None:  # in the words that scikit-learn looks for
        raise InputError("fit requires y to be passed, but the target y is None. Pass the marks.")
    try:
        y = np.asarray(y) if is_dask(y) else y
        y = column_or_1d(y, warn=True) if np.ndim(np.asarray(y)) == 2 else y
        y, estimator.classes_ = label_values(y)
        if len(estimator.classes_) > 2:
            check_classification_targets(y)
    except ValueError as error:  # what scikit-learn's validation rejects is our own error too
        raise InputError(str(error)) from None
    estimator.pos_label_ = positive_label(estimator.classes_, estimator.pos_label)
    check_flag("check_batches", estimator.check_batches)
    read = partial(PUData.read, y, sampling, estimator.pos_label_, sample_weight)
    if known and known.is_of(estimator, X) and len(known.matrix) == len(y):
        rows = read().changed(schema=known.schema, columns=known.matrix)
    else:
        rows = read(_as_table(X) if _has_gaps(X) else X, estimator.text_columns)
    estimator.n_features_in_ = rows.schema.count
    if rows.schema.names:
        estimator.feature_names_in_ = np.array(rows.schema.names, dtype=object)
    return rows


def read_rows(estimator: BaseEstimator, X: TableLike, guard: bool = True) -> Matrix:
    """Return `X` as the schema of a fitted `estimator` reads it, with any `guard` for batches."""
    check_is_fitted(estimator)
    if (known := getattr(estimator, "_read", None)) and known.is_of(estimator, X):
        return known.matrix
    schema = estimator._fit.model._inputs
    reader = type(estimator).__name__
    guard = guard and check_flag("check_batches", estimator.check_batches)
    is_of_numbers = schema.columns and not schema.has_codes
    given = _as_table(X) if is_of_numbers and isinstance(X, np.ndarray) else X
    table = table_in("X", given, schema.labels or ())
    matrix = schema.read(X if table is None else table, "X", reader, guard)
    labels = getattr(X, "columns", ()) if table is None else table.labels or ()
    has_names = any(isinstance(label, str) for label in labels)
    if schema.names and not has_names:  # scikit-learn's own warnings, which people filter on
        message = f"X does not have valid feature names, but {reader} was fitted with feature names"
        warn(message, UserWarning)
    elif has_names and not schema.labels:
        warn(f"X has feature names, but {reader} was fitted without feature names", UserWarning)
    return matrix


def read_batch(estimator: BaseEstimator, X: TableLike, guard: bool = True) -> Matrix | Partitions:
    """Return `X` as by `read_rows`, in a form whose rows come into memory when it is indexed."""
    rows = read_rows(estimator, X, guard)
    return Partitions.of_array(rows) if is_dask(rows) else rows


def read_sample(estimator: BaseEstimator, X: TableLike, guard: bool = True) -> Matrix:
    """Return `X` in memory; from a cluster, more of its rows than training has summarised."""
    rows = read_batch(estimator, X, guard)
    return rows.at_most(2 * ENOUGH_ROWS) if isinstance(rows, Partitions) else rows


def _has_gaps(X: TableLike) -> TypeGuard[Array]:
    if not isinstance(X, np.ndarray) or X.dtype.kind != "f":
        return False
    return bool(np.isnan(np.asarray(X).min(initial=0)))


def _as_table(X: Array) -> TableLike | Table:
    """Return a NumPy matrix as a table, whose columns are read one by one and may have gaps."""
    if (table := table_in("X", X)) is not None:
        return table
    check_shape("X", X.shape)
    return table_of_matrix(as_numbers("X", X))


def frame_like(X: object, values: Matrix, labels: Sequence[Label] | None) -> "pd.DataFrame":
    """Return a pandas frame of one value for each cell of `X`, under its index if it has one."""
    pandas = import_extra("pandas", "tables")
    if issparse(values):
        return pandas.DataFrame.sparse.from_spmatrix(values).fillna(0.0)  # pandas leaves NaN
    index = X.index if isinstance(X, pandas.DataFrame) else None
    return pandas.DataFrame(values, index, labels and list(labels))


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

    def check_measurable(self, table: PUData, checks: Checks | None) -> None:
        """Refuse "auto" at once if nothing but the marks is known."""
        is_auto = isinstance(self.train_prior, str)
        if is_auto and checks is None and not knowledge_of(table).says_more:
            raise InputError(_ONLY_A_BOUND)

    def settled(
        self, search: Search, split: Split, scaling: Scaling, bound: float | None
    ) -> Scenario | None:
        """Return the scenario to fit at, now that the rows are known; None if none is needed.

        An earlier fit on the same marks may have found their `bound`.
        """
        if not isinstance(self.train_prior, str | None):
            return self.stated()
        knowledge = knowledge_of(split.rows)
        if self.train_prior is None and not knowledge.says_more:
            return None
        if bound is not None and self.train_prior is None and not knowledge.measures:
            return ratio_above_one(bound)
        prior = knowledge.prior(lambda: Ranking.of(search, split, scaling).scored())
        if self.train_prior is None:
            return ratio_above_one(prior)
        if prior.kind == "upper_bound":  # the checks were not drawn by chance
            raise InputError(_ONLY_A_BOUND)
        return self._at(prior)

    def folds(self, cv: CV, rows: PUData) -> CV:
        """Return `cv`. With no prior, as for a rare species, there are no more folds than marks."""
        if self.train_prior is not None or not isinstance(cv, int):
            return cv
        return min(cv, max(int(np.count_nonzero(rows.weights["P"])), 2))

    def _at(self, train_prior: float) -> Scenario:
        return Scenario(train_prior, self.test_prior, cost_fn=self.cost_fn, cost_fp=self.cost_fp)
