"""Estimating the two class priors."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..checks.audit import Audit, Origin, drawn_audit
from ..checks.audit_random_marks import verified_prior
from ..checks.checks import Checks, sampling_of
from ..checks.drawing import generator_after
from ..data.arrays import is_dask
from ..data.errors import InputError
from ..data.estimate import Estimate, as_prior
from ..data.labels import label_pair
from ..data.labels_keys import check_paired, keys_of
from ..data.samples import Rows
from ..data.samples_data import PUData, check_prior, refuse_dask, rows_in_memory
from ..data.sampling import stated_sampling
from ..data.scenario import Scenario
from ..data.tables.containers import TableLike
from ..data.validation_checks import Seed, check_count
from ..evaluation.intervals_metric import basis_of
from ..evaluation.knowledge import match_checks
from ..evaluation.marks_shares import allowing_for_groups
from ..evaluation.priors import prior_bound
from ..evaluation.priors_identified import prior_from_negatives, prior_from_propensities
from ..evaluation.verdicts import calibrated
from ..evaluation.verdicts_classes import prior_from_checks
from ..features.scaling import Scaling
from ..tuning.folds import CV
from ..tuning.ranking_ranking import Ranking
from ..tuning.recipe import Recipe
from ..tuning.search import Search
from ..tuning.split import Split
from ..tuning.split_thinning import in_memory
from .drift import Profile
from .priors_gauge import PriorGauge

_JOB = "Estimating a prior"
#: An audit's first guess comes from so many folds, if there are marks enough.
_FOLDS = 5


def plan_audit(
    X: TableLike,
    y: ArrayLike,
    n: int,
    *,
    sampling: str | None = None,
    pos_label: Hashable = None,
    random_state: Seed = 0,
    sample_weight: ArrayLike | None = None,
    checks: Checks | None = None,
) -> Audit:
    r"""Choose `n` unmarked rows to check, whose verdicts make every figure hold under any marks.

    With $h$ a first guess at a row's chance of being positive, from its held-out score, rows are
    drawn with chances in proportion to

    $$0.6\,\sqrt{h} / \operatorname{mean}(\sqrt{h}) + 0.4.$$

    The second term looks where no marks are.

    Parameters
    ----------
    X, y, sampling, pos_label, sample_weight
        As for `PUData.from_labels`.
    n : int
        The number of rows that you can check.
    random_state : int or None
        Seeds the scores and the draw.
    checks : Checks, optional
        Earlier rounds. Their rows are not drawn again, and their verdicts improve the guess.

    Examples
    --------
    >>> import numpy as np
    >>> from pucvx.theory import GaussianPopulation
    >>> X, truth = GaussianPopulation(1, 0).sample_labeled(2000, 0.2, random_state=0)
    >>> marked = (truth == 1) & (np.arange(2000) % 3 == 0)
    >>> audit = plan_audit(X, marked, 200, sampling="single_sample")
    >>> round(audit.estimate(truth[audit.rows] == 1).value, 1)
    0.2
    >>> len(audit.record(truth[audit.rows] == 1).to_frame())
    200
    """
    sampling = stated_sampling(sampling, sampling_of(checks))
    check_paired(X=X, y=y, sample_weight=sample_weight)
    y = np.asarray(y) if is_dask(y) else y
    rows = Rows.read(y, sampling, pos_label, sample_weight, X)
    labels, used = label_pair(y, pos_label), rows.weight > 0
    rows, matched = match_checks(checks, rows, labels, keys_of(X, y))
    is_open = used & ~rows.marked & (True if matched is None else ~matched.checked)
    n_marked = rows.marked[used].sum()
    if check_count("n", n) > is_open.sum():
        state = "unmarked" if matched is None else "neither marked nor checked"
        state += "" if used.all() else " and have a weight"
        raise InputError(f"n is {n}, but only {is_open.sum()} rows are {state}. Lower n.")
    if n_marked < 2:
        raise InputError(
            "y marks one row, and plan_audit needs at least 2. Mark more, or check a plain random "
            "sample and pass its labels to estimate_train_prior(verified=...)."
        )
    search = Search.of(random_state)
    local, _ = in_memory(rows, matched, search.rng)
    search, split, scaling = _prepared(local, min(_FOLDS, n_marked), "auto", search)
    scores = Ranking.of(search, split, scaling).of_table(rows)
    origin = Origin(rows, labels, keys_of(X, y), checks, is_open)
    rng = search.rng if matched is None else generator_after(matched, random_state)
    return drawn_audit(origin, split.folds.scored(split.rows), scores, n, rng)


def estimate_train_prior(
    data: PUData,
    *,
    scale: bool | str = "auto",
    cv: int = 5,
    random_state: Seed = 0,
    verified: ArrayLike | None = None,
) -> Estimate:
    r"""Bound the share of positives in the unlabeled sample; with `verified` rows, estimate it.

    For any set $h$, $\pi \le E_U[h] / E_P[h]$, with equality if $h$ holds positives only. The
    value is that quotient in the best top bin of a cross-validated P-against-U model (Garg et al.,
    2021). On real tables it is often several times the truth, so the interval reaches down to the
    marked share. `plan_audit` does far better.

    Checks in `data` measure the prior. So do known negatives: for a score $f$,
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
    rows = rows_in_memory("data", data, _JOB)
    if verified is not None:
        if rows.sampling.ledger is not None:
            raise InputError("data has checks already. Add verified to them, with Checks.of.")
        return verified_prior(rows.with_weight(), verified)
    if rows.sampling.is_verified:
        return prior_from_checks(calibrated(rows))
    return prior_without_audit(*_prepared(rows, cv, scale, Search.of(random_state, "scale")))


def prior_without_audit(search: Search, split: Split, scaling: Scaling) -> Estimate:
    """Return the training prior where the rows identify it, and otherwise a bound on it."""
    if split.rows.sampling.single_sample and split.rows.sampling.propensity is not None:
        return prior_from_propensities(split.rows)
    scores = Ranking.of(search, split, scaling).held_out()[split.folds.are_scored(split.rows)]
    rows = allowing_for_groups(split.folds.scored(split.rows), scores)
    return (prior_from_negatives if rows.negative.any() else prior_bound)(rows, scores)


def estimate_test_prior(
    data: PUData,
    X_test: TableLike,
    train_prior: float | Estimate,
    *,
    scale: bool | str = "auto",
    cv: int = 5,
    random_state: Seed = 0,
) -> Estimate:
    r"""Estimate the share of positives in an unlabeled test batch $T$.

    For a cross-validated score $f$,

    $$\pi' = \frac{E_T[f] - E_N[f]}{E_P[f] - E_N[f]},$$

    cut to [0.001, 0.999]. It refuses a batch whose classes themselves have drifted. A fitted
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
    rows = rows_in_memory("data", data, _JOB)
    search, split, scaling = _prepared(rows, cv, scale, Search.of(random_state, "scale"))
    refuse_dask("estimate_test_prior", X_test)
    batch = rows.schema.read(X_test, "X_test", "data")
    check_prior(prior, split.sample.marked_share)
    best = Recipe(search, split, scaling, Scenario(prior)).tune_kernels()[0]
    held_out = replace(best.held_out, rows=split.folds.scored(split.sample))
    drift = Profile.of(held_out).compare(batch, rows.schema)
    return PriorGauge.calibrate(held_out).read(batch, prior, drift, basis_of(rows))


def _prepared(
    rows: Rows, cv: CV, scale: bool | str, search: Search
) -> tuple[Search, Split, Scaling]:
    split = Split.of(rows, cv, search.rng)
    scaling = Scaling.of(split.rows, scale)
    return search.after(scaling.map), split, scaling
