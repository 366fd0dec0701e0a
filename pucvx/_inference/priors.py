"""Estimating the two class priors."""

from typing import Any

from .._selection import recipe
from .._selection.search import Search
from .._task.checks import check_share
from .._task.data import PUData, check_prior, one_table
from .._task.matrices import check_columns
from .best_bin import best_bin
from .estimate import Estimate
from .gauge import PriorGauge


def estimate_train_prior(
    data: PUData, *, scale: Any = "auto", cv: int = 5, random_state: Any = 0
) -> Estimate:
    r"""Estimate the share of positives in the unlabeled sample.

    For any set $h$, $\pi \le E_U[h] / E_P[h]$, with equality if $h$ holds positives only. The
    set is the top bin of a cross-validated P-against-U model that makes an upper confidence
    bound of that quotient least (Garg et al., 2021). Where the classes overlap everywhere, the
    result is an upper bound, and its interval does not show that.

    Parameters
    ----------
    data : PUData
        The two samples.
    scale, cv, random_state
        As for `PUClassifier`.

    Examples
    --------
    >>> from pucvx.theory import GaussianPopulation
    >>> data = GaussianPopulation(2, -2).sample(500, 2000, 0.4, random_state=0)
    >>> round(estimate_train_prior(data).value, 1)
    0.4
    """
    search = Search.on(one_table(data), cv, scale, random_state)
    return best_bin(search.sample, recipe.rank(search))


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

    cut to [0.001, 0.999]. It assumes that the classes themselves have not drifted. A fitted
    estimator's `estimate_test_prior` does the same without fitting again.

    Parameters
    ----------
    data : PUData
        The two training samples.
    X_test : array-like or sparse matrix
        The batch.
    train_prior : float or Estimate
        The training prior. An `Estimate` also widens the interval by its own error.
    scale, cv, random_state
        As for `PUClassifier`.
    """
    error = 0.0
    if isinstance(train_prior, Estimate):
        error, train_prior = train_prior.standard_error, train_prior.value
    prior = check_share("train_prior", train_prior)
    search = Search.on(one_table(data), cv, scale, random_state)
    batch = check_columns("X_test", X_test, data.n_features, data.feature_names, "data")
    check_prior(prior, search.sample.marked_share)
    trials = recipe.tune(search, prior)
    return PriorGauge.calibrate(trials[0].held_out, prior, error).read(batch)
