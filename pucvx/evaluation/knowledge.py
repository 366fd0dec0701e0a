"""The sample of positives that marks and checks make together."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..checks.checks import Checks, Matched
from ..checks.rounds import check_chances
from ..data.arrays import TINY, Array, Matrix, squared_norms
from ..data.errors import InputError
from ..data.labels_keys import keys_of
from ..data.samples import Rows


def read_checks(
    checks: Checks | None, rows: Rows, labels: Sequence[Hashable], *indexed: object
) -> Rows:
    """Return freshly read rows with the ledger of any `checks`.

    `labels` are those of y. The first of the `indexed` arguments with an index names the rows.
    """
    if checks is None:
        return rows
    return with_ledger(*match_checks(checks, rows, labels, keys_of(*indexed)))


def match_checks(
    checks: Checks | None, rows: Rows, labels: Sequence[Hashable], keys: Array | None
) -> tuple[Rows, Matched | None]:
    """Return freshly read rows with their first marks as all of P, and the `checks` of them."""
    if checks is None:
        return rows, None
    if rows.sampling.propensity is not None or "N" in rows.weights:
        raise InputError(
            "checks takes the place of propensity and known_negative, so pass it alone. Add "
            "any known negatives to it, as checks + Checks.of(verdicts)."
        )
    matched = Matched.of(checks, rows.marked, labels, keys, rows.X, rows.schema)
    if not rows.weight[matched.marked].any():
        raise InputError(
            "y marks only rows that checks has found, and some must have been marked before. If "
            "they were, leave their verdicts out of Checks.of."
        )
    check_chances(matched.rounds, matched.marked, rows.weight > 0)
    first = Rows.of_marks(matched.marked, rows.weight, rows.sampling.single_sample)
    return replace(rows, kind=first.kind, weights=first.weights), matched


def with_ledger(rows: Rows, checks: Matched | None) -> Rows:
    """Return the rows with the ledger of any `checks` that have been matched with them."""
    return rows if checks is None else rows.sampled(ledger=checks.ledger(rows.weight > 0))


def as_marked(rows: Rows) -> Rows:
    """Return the rows without any finds in P, which are no random sample of anything."""
    return _with_positives(rows, rows.marked * rows.weights["P"])


def as_checked(rows: Rows, trust: float = 1.0) -> Rows:
    """Return the rows with P weighted into a sample of all positives, however they were marked.

    A `trust` below one mixes in the marks and finds at their plain weights, which are less noisy.
    Checks that measure nothing give only those.
    """
    ledger, unlabeled = rows.ledger, rows.weights["U"]
    marks, finds = rows.marked * rows.weight, ledger.found * unlabeled
    plain = marks + finds
    if not ledger.measures:
        return _with_positives(rows, plain)
    if not rows.sampling.single_sample:
        # Marks from elsewhere say nothing sure of U. As one typical find, they fill an empty P.
        typical = (ledger.weight**2 @ unlabeled) / ledger.weight.sum()
        marks = marks * typical / marks.sum()
    weighted = marks + ledger.weight * finds
    mixed = trust * weighted + (1 - trust) * plain * weighted.sum() / plain.sum()
    chance = 1 / np.where(ledger.found, np.maximum(ledger.weight, 1), 1)
    return _with_positives(rows, mixed).sampled(propensity=chance)


def for_learning(rows: Rows, features: Callable[[Matrix], Matrix]) -> Callable[[Rows], Rows]:
    """Return what weights the positives of these rows, or of some of them, for fitting a risk."""
    if rows.sampling.ledger is None:
        return lambda same: same
    return partial(as_checked, trust=_trust_in_weights(rows, features))


def _trust_in_weights(rows: Rows, features: Callable[[Matrix], Matrix]) -> float:
    """Return how much of the gap between the weighted and the plain positives is more than noise.

    This is the factor of James and Stein (1961) for the two means of their `features`. It is near
    zero if the marks are random, and then the weights would only add noise.
    """
    weighted, plain = (as_checked(rows, trust).on("P") for trust in (1.0, 0.0))
    X = features(rows.X[(known := plain > 0)])
    weighted, step = weighted[known], (weighted - plain)[known]
    mean, gap = X.T @ weighted, X.T @ step
    distances = squared_norms(X) - 2 * X @ mean + mean @ mean
    return float(np.clip(1 - step**2 @ distances / max(gap @ gap, TINY), 0, 1))


def _with_positives(rows: Rows, weights: Array) -> Rows:
    return replace(rows, weights={**rows.weights, "P": weights})
