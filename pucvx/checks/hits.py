"""How many rows of a list will prove positive: by verdicts if there are any, else by the marks.

A row is listed, or checked, for its columns alone. So verdicts need no chances to say this.

Rows that score alike may still differ. An audit favours the rows that look like marks, and may have
taken nearly all of them, so that the list holds another kind of positive. The audit's first guess
shows how far the two differ, and the interval widens with that.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from ..data.arrays import TINY, Array, Matrix, Numbers
from ..data.estimate import TAIL, Z_95, Estimate
from ..data.partitions import Partitions
from ..data.sampling import NEGATIVE, POSITIVE, UNSETTLED
from ..data.scenario import Scenario
from ..evaluation.intervals import Metric
from ..evaluation.logistic import Logistic, log_odds
from ..evaluation.marks import sides
from ..evaluation.shares import effective_rows, share_below
from ..features.maps import hidden_log_odds
from ..problem.predictor import Predictor, posterior_at
from ..tuning.held_out import Evidence, HeldOut, rescaled
from ..tuning.split import evenly
from .history import History

_BY_VERDICTS = "From the verdicts on rows that scored alike, however the marks came about."
#: The log-odds of a hit are a line in the height, the normal quantile of a score's rank, plus
#: a bump where the list lies. These are the prior spreads of the intercept, the slope and the bump.
_SPREADS = np.array([3.0, 1.0, 1.0])
#: The prior mean of the slope.
_SLOPE = 0.7
#: The width of the bump.
_WIDTH = 0.6
#: In log-odds, a list differs by so much from checked rows of its height. This and the next were
#: set on real and made-up tables, on other seeds than the benchmark's.
_UNLIKE = 0.3
#: It differs by so much more for each unit between the heights of their first guesses.
_UNLIKE_BY_GUESS = 0.85
#: The first guesses of a list are compared with those of checked rows within about this height.
_NEAR = 0.3
#: Equally likely values of a standard normal variable.
_NORMAL = special.ndtri((np.arange(99) + 0.5) / 99)
#: Where the ratio is counted on held-out rows, each bin of scores holds about so many marks.
_MARKS_PER_BIN = 20
#: A short list is also judged by the longer ones that would reach down to these shares of marks.
_LONGER = np.array([0.3, 0.6, 0.9])
#: A longer list counts only if it holds so many marks.
_MANY_MARKS = 100
#: So many open rows show the quantiles of the final model's scores.
_MATCHED_ROWS = 1500
_AS_IN_TRAINING = "Assumes that the rows were sampled and marked as the training rows were."
_NEW_BATCH = "No row is marked, so they are taken for a new batch at the test prior."


@dataclass(frozen=True, eq=False)
class Scored:
    """Some `verdicts`, their rows' `guess`, and `scores` from a model that had not learned them.

    A settled verdict is the chance that the row is positive.
    """

    verdicts: Array
    guess: Array
    scores: Array

    @classmethod
    def since(
        cls, n_rounds: int, history: History, scores: Array, among: Array | None = None
    ) -> "Scored":
        """Return the rows checked after so many rounds, of a table with these `scores`."""
        is_fresh = (history.round >= n_rounds) & ~history.late
        is_fresh &= among is None or np.isin(history.rows, among)
        verdicts = np.where(history.verdict == UNSETTLED, UNSETTLED, history.beliefs[0])
        rows = history.rows[is_fresh]
        return cls(verdicts[is_fresh], history.guess[rows], scores[rows])

    def joined(self, other: "Scored") -> "Scored":
        """Return these rows and some others."""
        return Scored(*map(np.append, vars(self).values(), vars(other).values()))

    def hits(
        self, rows: Array, scores: Array, among: Array, guess: Array | None
    ) -> tuple[Array, Estimate]:
        """Return the chance that each of the listed `rows` is positive, and how many are.

        They were chosen from the rows `among` of a table that has these `scores`. Its first `guess`
        is None if the verdicts are not all of that table.
        """
        known, listed = _heights(scores[among], self.scores, scores[rows])
        unlike = _UNLIKE
        if guess is not None and not np.isnan(self.guess).any():
            of_known, of_list = _heights(guess[among], self.guess, guess[rows])
            near = np.exp(-0.5 * ((known - np.median(listed)) / _NEAR) ** 2) + TINY
            gap = np.average(of_known, weights=near) - of_list.mean()
            unlike = np.hypot(_UNLIKE, _UNLIKE_BY_GUESS * gap)
        low = high = curves = _chances(listed, known, self.verdicts, unlike)
        if (unsettled := self.verdicts == UNSETTLED).any():  # they count against each limit
            low, high = (
                _chances(listed, known, np.where(unsettled, worst, self.verdicts), unlike)
                for worst in (NEGATIVE, POSITIVE)
            )
        chances = curves.mean(axis=0)
        value = float(chances.sum())
        k = len(rows)
        least = min(int(np.searchsorted(_distribution(low), TAIL)), int(value))
        most = max(min(int(np.searchsorted(_distribution(high), 1 - TAIL)), k), int(np.ceil(value)))
        error = np.sqrt(np.vstack([low, high]).sum(axis=1).var() + chances @ (1 - chances))
        return chances, Estimate(value, float(error), (float(least), float(most)), _BY_VERDICTS)


def held_out_scores(model: Predictor, held_out: HeldOut) -> Array:
    """Return the `hidden_scores` of rows by the folds that held them out, on the model's scale."""
    rows = held_out.rows
    is_of_h = hidden_log_odds(model.basis, rows.X[:1]) is not None
    held = log_odds(rows.ledger.guess) if is_of_h else model._link.score(held_out.outputs)
    is_open = ~rows.is_marked & ~rows.ledger.checked
    is_open = is_open if is_open.any() else rows.ledger.checked
    target = hidden_scores(model, evenly(rows.take(is_open), _MATCHED_ROWS).X)
    scores = np.empty(len(rows))
    for fold in np.unique(held_out.fold):
        own = held_out.fold == fold
        source = held[own & is_open] if (own & is_open).any() else held[is_open]
        scores[own] = rescaled(
            held[own], source, target, np.ones(len(source)), np.ones(len(target))
        )
    return scores


def hidden_scores(model: Predictor, X: Matrix | Partitions) -> Array:
    """Return scores that rise with the chance that a row is positive, if it is not marked."""
    own = hidden_log_odds(model.basis, X)
    return np.asarray(model._link.score(model._output(X)) if own is None else own)


def _heights(population: Array, *values: Array) -> list[Array]:
    """Return the normal quantiles of the ranks of some values. It sorts the `population`."""
    population.sort()  # in place, as it may be long
    ends = (population.searchsorted(v) + population.searchsorted(v, "right") for v in values)
    return [special.ndtri((each + 1) / 2 / (len(population) + 1)) for each in ends]


def _chances(listed: Array, known: Array, verdicts: Array, unlike: float) -> Array:
    """Return a row of chances at the heights `listed` for each of many equally likely curves.

    The list's log-odds may be `unlike` the curve's by that standard deviation.
    """
    settled = verdicts >= NEGATIVE
    centre = np.median(listed)

    def design(heights: Array) -> Array:
        bump = np.exp(-0.5 * ((heights - centre) / _WIDTH) ** 2)
        return np.column_stack([np.ones(len(heights)), heights, bump])

    X = design(known[settled])
    of_list = design(listed)
    coef = Logistic.of(X, verdicts[settled], _SPREADS, _SLOPE * X[:, 1]).coef
    coef[1] += _SLOPE
    fitted = special.expit(X @ coef)
    log_odds = of_list @ coef
    precision = X.T * (fitted * (1 - fitted)) @ X + np.diag(_SPREADS**-2)
    typical = of_list.mean(axis=0)
    spread = np.sqrt(typical @ np.linalg.solve(precision, typical) + unlike**2)
    # The list is in order of its scores, and so must its chances be.
    return special.expit(np.sort(log_odds)[::-1] + spread * _NORMAL[:, None])


def _distribution(chances: Array) -> Array:
    """Return the chance of at most 0, 1, 2… hits, taking those at each offset as binomial."""
    k = chances.shape[1]
    return special.bdtr(np.arange(k + 1)[:, None], k, chances.mean(axis=1)).mean(axis=1)


def expected_hits(evidence: Evidence, X: Matrix, is_batch: bool) -> tuple[Array, Estimate]:
    """Return the chance that each of the top rows `X` is positive, and how many are."""
    model = evidence.model
    held = evidence.held_out.rows
    scores = model._decision(model._output(X))
    part: Numbers = held.marked_share
    if held.sampling.single_sample and held.sampling.propensity is not None and not is_batch:
        shares = _marked_share_at(evidence, held.sampling.propensity, scores)
        part = evidence.scenario.train_prior * shares
        evidence = _of_hidden_positives(evidence, held.sampling.propensity)
    # The list is judged by held-out rows that score as high, or else by the highest of them.
    cut = min(scores.min(), evidence.scores[sides(evidence.held_out.rows)[1] > 0].max())
    hit_rate = _hit_rate(evidence, cut, is_batch)
    scenario = evidence.scenario
    is_plausible = False
    if model._has_ratio:
        chances = _chances_by_ratio(scenario, model._ratio(X), part, is_batch)
        low, high = hit_rate.quantity.interval(scenario.train_prior, scenario.test_prior)
        is_plausible = low <= chances.mean() <= high
    if not is_plausible:
        ratio = _counted_ratio(evidence, scores)
        chances = _chances_by_ratio(scenario, ratio, held.marked_share, is_batch)
    hits = _hits(chances, hit_rate.checked(), _NEW_BATCH if is_batch else _AS_IN_TRAINING)
    # Few held-out rows score as high as a short list, but it does no worse than a longer one.
    of_marks = np.sort(evidence.scores[held.is_marked])[::-1]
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
    order = np.flatnonzero(rows.is_marked)[np.argsort(evidence.scores[rows.is_marked])]
    bins = np.array_split(order, max(len(order) // _MARKS_PER_BIN, 1))
    shares = [np.average(propensity[each], weights=rows.weights["P"][each]) for each in bins]
    return np.interp(scores, [np.median(evidence.scores[each]) for each in bins], shares)


def _of_hidden_positives(evidence: Evidence, propensity: Array) -> Evidence:
    """Weight each marked row as the ``1/e − 1`` unmarked positives that it stands for."""
    rows = evidence.held_out.rows
    hidden = rows.weights["P"] * (1 - propensity + 1e-9)
    rows = rows.with_positives(hidden).sampled(propensity=None)
    return replace(evidence, held_out=replace(evidence.held_out, rows=rows))


def _chances_by_ratio(scenario: Scenario, ratio: Array, part: Numbers, is_batch: bool) -> Array:
    """Return ``(1 − f)·η / (1 − f·η)``, for the posterior η, if `part` = f·π is marked."""
    ratio = np.minimum(ratio, 1 / scenario.train_prior)
    if is_batch:
        return posterior_at(scenario, ratio)
    hidden = np.maximum(scenario.train_prior - part, 0) * ratio
    return np.minimum(hidden / np.maximum(1 - part * ratio, 1e-12), 1)


def _counted_ratio(evidence: Evidence, scores: Array) -> Array:
    """Return pos/unl at some scores, from rising counts in bins of the held-out rows.

    Each bin holds many marks: finer ones would make certainty out of one lucky mark at the top.
    """
    rows = evidence.held_out.rows
    held = evidence.scores
    count = int(np.clip(effective_rows(rows.on("P")) // _MARKS_PER_BIN, 2, 50))
    bins = np.minimum(count * share_below(held, rows.on("P")), count - 1).astype(int)
    bins = np.unique(bins, return_inverse=True)[1]
    marked, rest = (np.bincount(bins, weights) for weights in sides(rows))
    share = optimize.isotonic_regression(marked / (marked + rest), weights=marked + rest).x
    centres = [np.median(held[bins == number]) for number in range(len(share))]
    share = np.interp(scores, centres, share)
    part = rows.marked_share
    return share / np.maximum(part * share + (1 - part) * (1 - share), 1e-12)


def _hits(chances: Array, hit_rate: Estimate, assumption: str) -> Estimate:
    """Return the number of hits, whose own luck adds to the noise of their rate."""
    k = len(chances)
    value = float(chances.sum())
    ends = np.array(hit_rate.interval)
    luck = Z_95 * np.sqrt(k * ends * (1 - ends))
    below, above = np.hypot(k * (ends - hit_rate.value), luck)
    low = k * hit_rate.value - below
    high = k * hit_rate.value + above
    interval = float(max(np.floor(min(low, value)), 0)), float(min(np.ceil(max(high, value)), k))
    error = np.hypot(k * hit_rate.standard_error, np.sqrt(chances @ (1 - chances)))
    text = f"{assumption} {hit_rate.assumption}".strip()
    return Estimate(value, float(error), interval, text, hit_rate.kind)
