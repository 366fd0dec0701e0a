"""How many rows of a list should prove positive, if nothing has been checked."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from ..data.arrays import TINY, Array, Matrix, Numbers
from ..data.estimate import Z_95, Estimate
from ..data.scenario import Scenario
from ..evaluation.intervals_metric import Metric
from ..evaluation.marks_shares import sides
from ..evaluation.shares import effective_rows
from ..evaluation.shares_values import share_below
from ..problem.predictor_model import posterior_at
from ..tuning.held_out_evidence import Evidence

#: Where the ratio is counted on held-out rows, each bin of scores holds about so many marks.
_MARKS_PER_BIN = 20
#: A short list is also judged by the longer ones that would reach down to these shares of the
#: marks, if those are so many.
_LONGER, _MANY_MARKS = np.array([0.3, 0.6, 0.9]), 100
_AS_IN_TRAINING = "Assumes that the rows were sampled and marked as the training rows were."
_NEW_BATCH = "No row is marked, so they are taken for a new batch at the test prior."


def expected_hits(evidence: Evidence, X: Matrix, is_batch: bool) -> tuple[Array, Estimate]:
    """Return the chance that each of the top rows `X` is positive, and how many are."""
    model, held = evidence.model, evidence.held_out.rows
    scores = model.decision(model.output(X))
    part: Numbers = held.marked_share
    if held.sampling.single_sample and held.sampling.propensity is not None and not is_batch:
        shares = _marked_share_at(evidence, held.sampling.propensity, scores)
        part = model.scenario.train_prior * shares
        evidence = _of_hidden_positives(evidence, held.sampling.propensity)
    # The list is judged by held-out rows that score as high, or else by the highest of them.
    cut = min(scores.min(), evidence.scores[sides(evidence.held_out.rows)[1] > 0].max())
    hit_rate, chances = _hit_rate(evidence, cut, is_batch), None
    if model.has_ratio:
        chances = _chances(model.scenario, model.ratio(X), part, is_batch)
    if chances is None or not _is_plausible(chances.mean(), hit_rate):
        ratio = _counted_ratio(evidence, scores)
        chances = _chances(model.scenario, ratio, held.marked_share, is_batch)
    hits = _hits(chances, hit_rate.checked(), _NEW_BATCH if is_batch else _AS_IN_TRAINING)
    # Few held-out rows score as high as a short list, but it does no worse than a longer one.
    of_marks = np.sort(evidence.scores[held.marked])[::-1]
    counts = (_LONGER * len(of_marks)).astype(int)
    longer = [of_marks[n] for n in counts if n >= _MANY_MARKS and of_marks[n] < cut]
    rates = (_hit_rate(evidence, each, is_batch).estimate() for each in longer)
    least = max([hits.interval[0], *(_hits(chances, rate, "").interval[0] for rate in rates)])
    return chances, replace(hits, interval=(least, hits.interval[1]))


def _hit_rate(evidence: Evidence, cut: float, is_batch: bool) -> Metric:
    rates = evidence.rates(cut - 1e-9 * abs(cut) - TINY)
    return rates.precision() if is_batch else rates.hidden_precision()  # type: ignore[union-attr]


def _marked_share_at(evidence: Evidence, propensity: Array, scores: Array) -> Array:
    """Return the share that is marked of the positives at some scores, from bins of the marks."""
    rows = evidence.held_out.rows
    order = np.flatnonzero(rows.marked)[np.argsort(evidence.scores[rows.marked])]
    bins = np.array_split(order, max(len(order) // _MARKS_PER_BIN, 1))
    shares = [np.average(propensity[each], weights=rows.weights["P"][each]) for each in bins]
    return np.interp(scores, [np.median(evidence.scores[each]) for each in bins], shares)


def _of_hidden_positives(evidence: Evidence, propensity: Array) -> Evidence:
    """Weight each marked row as the ``1/e − 1`` unmarked positives that it stands for."""
    rows = evidence.held_out.rows
    hidden = rows.weights["P"] * (1 - propensity + 1e-9)
    rows = replace(rows, weights={**rows.weights, "P": hidden}).sampled(propensity=None)
    return replace(evidence, held_out=replace(evidence.held_out, rows=rows))


def _chances(scenario: Scenario, ratio: Array, part: Numbers, is_batch: bool) -> Array:
    """Return ``(1 − f)·η / (1 − f·η)``, for the posterior η, if `part` = f·π is marked."""
    ratio = np.minimum(ratio, 1 / scenario.train_prior)
    if is_batch:
        return posterior_at(scenario, ratio)
    hidden = np.maximum(scenario.train_prior - part, 0) * ratio
    return np.minimum(hidden / np.maximum(1 - part * ratio, 1e-12), 1)


def _is_plausible(share: float, hit_rate: Metric) -> bool:
    scenario = hit_rate.scenario
    low, high = hit_rate.quantity.interval(scenario.train_prior, scenario.test_prior)
    return low <= share <= high


def _counted_ratio(evidence: Evidence, scores: Array) -> Array:
    """Return pos/unl at some scores, from rising counts in bins of the held-out rows.

    Each bin holds many marks: finer ones would make certainty out of one lucky mark at the top.
    """
    rows, held = evidence.held_out.rows, evidence.scores
    count = int(np.clip(effective_rows(rows.on("P")) // _MARKS_PER_BIN, 2, 50))
    bins = np.minimum(count * share_below(held, rows.on("P")), count - 1).astype(int)
    bins = np.unique(bins, return_inverse=True)[1]
    marked, rest = (np.bincount(bins, weights) for weights in sides(rows))
    share = optimize.isotonic_regression(marked / (marked + rest), weights=marked + rest).x
    centres = [np.median(held[bins == number]) for number in range(len(share))]
    share, part = np.interp(scores, centres, share), rows.marked_share
    return share / np.maximum(part * share + (1 - part) * (1 - share), 1e-12)


def _hits(chances: Array, hit_rate: Estimate, assumption: str) -> Estimate:
    """Return the number of hits, whose own luck adds to the noise of their rate."""
    k, value = len(chances), float(chances.sum())
    ends = np.array(hit_rate.interval)
    luck = Z_95 * np.sqrt(k * ends * (1 - ends))
    below, above = np.hypot(k * (ends - hit_rate.value), luck)
    low, high = k * hit_rate.value - below, k * hit_rate.value + above
    interval = max(np.floor(min(low, value)), 0), min(np.ceil(max(high, value)), k)
    error = np.hypot(k * hit_rate.standard_error, np.sqrt(chances @ (1 - chances)))
    text = f"{assumption} {hit_rate.assumption}".strip()
    return Estimate(
        value, float(error), (float(interval[0]), float(interval[1])), text, hit_rate.kind
    )
