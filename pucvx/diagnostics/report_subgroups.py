"""The held-out evidence of a model, one group of rows at a time."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Array
from ..data.errors import InputError, warn
from ..data.estimate import TAIL, Z_95, Estimate, as_estimate
from ..data.samples import Rows
from ..data.scenario import Scenario, has_prior, has_shift, unknown_prior
from ..data.tables.cells import is_missing
from ..data.tables.containers_vectors import Vector
from ..evaluation.intervals_metric import basis_of
from ..evaluation.shares_values import Values
from ..evaluation.verdicts_classes import prior_from_checks
from ..problem.predictor_model import posterior_at
from ..tuning.held_out_evidence import Evidence

#: A group's share of positives is kept so far from 0 and 1.
_EDGE = 1e-4


def evidence_by(
    evidence: Evidence, by: ArrayLike, n_rows: int
) -> Iterator[tuple[Hashable, Evidence]]:
    """Yield each value of `by`, which has one for each of `n_rows`, with its rows' evidence."""
    held_out, model, skipped = evidence.held_out, evidence.model, []
    values, number = _groups(by, n_rows)
    cut = model.link.cut(model.scenario) if model.threshold is None else model.threshold
    for at, value in enumerate(values):
        inside = number[held_out.rows.index] == at
        if not _can_be_measured(rows := held_out.rows.take(inside)):
            skipped.append(value)
            continue
        scenario = _scenario(model.scenario, held_out.rows, inside)
        own = replace(
            held_out, rows=rows, fold=held_out.fold[inside], outputs=held_out.outputs[inside]
        )
        yield value, Evidence(replace(model, scenario=scenario, threshold=cut), own)
    if skipped:
        warn(
            f"by has {len(skipped)} values with too few marked or unmarked rows for a report, such "
            f"as {skipped[0]!r}. They have none. To measure them, merge them."
        )


def _groups(by: ArrayLike, n_rows: int) -> tuple[list[Hashable], Array]:
    """Return the distinct values, with None for a gap, and the position of each row's."""
    vector = Vector.of(by)
    if vector.values.shape != (n_rows,):
        raise InputError(
            f"by must hold one value for each of the {n_rows} training rows, in their order, such "
            f"as X['region']; got shape {vector.values.shape}."
        )
    cells = [None if is_missing(cell) else cell for cell in vector.objects()]
    values = sorted(set(cells), key=lambda cell: (cell is None, type(cell).__name__, cell))
    position = {value: at for at, value in enumerate(values)}
    return values, np.array([position[cell] for cell in cells])


def _can_be_measured(rows: Rows) -> bool:
    has_others = (rows.unlabeled & ~rows.marked).sum() > 1
    return bool(has_others and (rows.sampling.is_verified or rows.marked.sum() > 1))


def _scenario(whole: Scenario, rows: Rows, inside: Array) -> Scenario:
    """Return the priors within a group, which holds its own share of the positives."""
    own = rows.take(inside)
    if not has_prior(whole):
        return Scenario(unknown_prior(own.marked_share))
    if rows.sampling.is_verified:
        prior = prior_from_checks(own)
    else:
        prior = _by_marks(as_estimate(whole.train_prior), rows, inside)
    test_prior = None
    if has_shift(whole):
        train, ends = as_estimate(whole.train_prior), as_estimate(whole.test_prior).interval
        value = float(posterior_at(whole, prior.value / train.value))
        low, high = (
            posterior_at(
                Scenario(train.value, float(np.clip(end, _EDGE, 1 - _EDGE))), limit / train.value
            )
            for end, limit in zip(ends, prior.interval, strict=True)
        )
        test_prior = _estimate(value, low, high, 0.0, prior)
    return Scenario(prior, test_prior, cost_fn=whole.cost_fn, cost_fp=whole.cost_fp)


def _by_marks(prior: Estimate, rows: Rows, inside: Array) -> Estimate:
    """Return the prior times the group's share of P over its share of U, by Bayes' rule."""
    of_p, of_u = (Values(inside).share(rows.on(each)) for each in "PU")
    of_p = of_p.inflated(rows.sampling.inflation)
    steps = (
        np.hypot(np.log(max(p(TAIL), _EDGE) / of_p.value), np.log(u(TAIL) / of_u.value))
        for p, u in ((of_p.lower, of_u.upper), (of_p.upper, of_u.lower))
    )
    ratio, factors = of_p.value / of_u.value, np.exp([-1, 1] * np.array(list(steps)))
    low, high = ratio * factors * prior.interval
    like = replace(
        prior, assumption=basis_of(rows), kind="measured" if prior.kind == "given" else prior.kind
    )
    return _estimate(prior.value * ratio, low, high, rows.take(inside).marked_share, like)


def _estimate(value: float, low: float, high: float, least: float, like: Estimate) -> Estimate:
    value, low, high = map(float, np.clip([value, low, high], max(least, _EDGE), 1 - _EDGE))
    interval = min(low, value), max(high, value)
    return Estimate(value, (high - low) / (2 * Z_95), interval, like.assumption, like.kind)
