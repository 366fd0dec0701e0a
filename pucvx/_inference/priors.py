"""Estimating the two class priors."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._measures.bound import prior_bound
from .._measures.identified import prior_from_negatives, prior_from_propensities
from .._measures.shares import allowing_for_groups
from .._selection import recipe
from .._selection.search import Search
from .._task.checks import check_count
from .._task.data import PUData, check_prior, one_table, refuse_dask
from .._task.errors import InputError
from .._task.estimate import Estimate, as_prior
from .._task.rows import Rows
from .audit import Audit, drawn_audit, verified_prior
from .drift import Profile
from .gauge import PriorGauge


def plan_audit(
    X: Any,
    y: Any,
    n: int,
    *,
    sampling: str,
    pos_label: Any = None,
    random_state: Any = 0,
    sample_weight: Any = None,
) -> Audit:
    r"""Choose `n` unmarked rows whose true labels will give the training prior.

    Rows are drawn with a chance in proportion to a weight $w$ that rises with their held-out
    score. If a share $q$ of them proves positive, and a share $m$ of the unlabeled sample is
    marked,

    $$\pi = m + q\,E_U[w \cdot \text{unmarked}] / E_P[w].$$

    Parameters
    ----------
    X, y, sampling, pos_label, sample_weight
        As for `PUData.from_labels`.
    n : int
        The number of rows that you can check.
    random_state : int or None
        Seeds the scores and the draw.

    Examples
    --------
    >>> from pucvx.theory import GaussianPopulation
    >>> X, truth = GaussianPopulation(1, 0).sample_labeled(2000, 0.2, random_state=0)
    >>> marked = (truth == 1) & (np.arange(2000) % 3 == 0)
    >>> audit = plan_audit(X, marked, 200, sampling="single_sample")
    >>> round(audit.estimate(truth[audit.rows] == 1).value, 1)
    0.2
    """
    refuse_dask("plan_audit", X, y)
    rows = Rows.read(y, sampling, pos_label, sample_weight, X)
    used = np.flatnonzero(rows.weight)
    n_marked, n_others = rows.marked[used].sum(), (~rows.marked[used]).sum()
    if check_count("n", n) > n_others:
        weighted = " and have a weight" * (len(used) < len(rows))
        raise InputError(f"n is {n}, but only {n_others} rows are unmarked{weighted}. Lower n.")
    if n_marked < 2:
        raise InputError(
            "y marks one row, and plan_audit needs at least 2. Mark more, or check a plain random "
            "sample and pass its labels to estimate_train_prior(verified=...)."
        )
    search = Search.on(rows, min(5, n_marked), "auto", random_state, arguments=())
    audit = drawn_audit(search.rows, recipe.rank(search), n, search.rng)
    return replace(audit, rows=used[audit.rows])


def estimate_train_prior(
    data: PUData,
    *,
    scale: Any = "auto",
    cv: int = 5,
    random_state: Any = 0,
    verified: Any = None,
) -> Estimate:
    r"""Bound the share of positives in the unlabeled sample; with `verified` rows, estimate it.

    For any set $h$, $\pi \le E_U[h] / E_P[h]$, with equality if $h$ holds positives only. The
    value is that quotient in the best top bin of a cross-validated P-against-U model (Garg et al.,
    2021). On real tables it is often several times the truth, so the interval reaches down to the
    marked share. `plan_audit` does far better.

    Known negatives in `data` identify the prior: for a score $f$,
    $\pi = (E_U[f] - E_N[f])/(E_P[f] - E_N[f])$.

    Parameters
    ----------
    data : PUData
        The two samples.
    scale, cv, random_state
        As for `PUClassifier`.
    verified : array-like of bool, optional
        The true labels of a plain random sample of the unmarked rows. No model is then fitted.

    Examples
    --------
    >>> from pucvx.theory import GaussianPopulation
    >>> data = GaussianPopulation(2, -2).sample(500, 2000, 0.4, random_state=0)
    >>> round(estimate_train_prior(data).value, 1)
    0.4
    >>> estimate_train_prior(data, verified=[True] * 38 + [False] * 62).value
    0.38
    """
    rows = one_table(data)
    if verified is not None:
        return verified_prior(rows.take(np.flatnonzero(rows.weight)), verified)
    return prior_without_audit(Search.on(rows, cv, scale, random_state))


def prior_without_audit(search: Search) -> Estimate:
    """Return the training prior where the rows identify it, and otherwise a bound on it."""
    if search.rows.single_sample and search.rows.propensity is not None:
        return prior_from_propensities(search.rows)
    scores = recipe.rank(search)[search.rows.fold >= 0]
    rows = allowing_for_groups(search.rows.scored, scores)
    return (prior_from_negatives if rows.negative.any() else prior_bound)(rows, scores)


def estimate_test_prior(
    data: PUData,
    X_test: Any,
    train_prior: float | Estimate,
    *,
    scale: Any = "auto",
    cv: int = 5,
    random_state: Any = 0,
) -> Estimate:
    r"""Estimate the share of positives in an unlabeled test batch $T$.

    For a cross-validated score $f$,

    $$\pi' = \frac{E_T[f] - E_N[f]}{E_P[f] - E_N[f]},$$

    cut to [0.001, 0.999]. It warns if the classes themselves have drifted. A fitted
    estimator's `estimate_test_prior` does the same without fitting again.

    Parameters
    ----------
    data : PUData
        The two training samples.
    X_test : data frame, array-like or sparse matrix
        The batch.
    train_prior : float or Estimate
        The training prior. The interval spans that of an `Estimate`.
    scale, cv, random_state
        As for `PUClassifier`.
    """
    prior = as_prior("train_prior", train_prior)
    search = Search.on(one_table(data), cv, scale, random_state)
    refuse_dask("estimate_test_prior", X_test)
    batch = search.rows.schema.read(X_test, "X_test", "data")
    check_prior(prior, search.sample.marked_share)
    held_out = replace(recipe.tune(search, prior)[0].held_out, rows=search.sample.scored)
    drift = Profile.of(held_out).compare(batch, search.rows.schema)
    return PriorGauge.calibrate(held_out).read(batch, prior, drift)
