"""What the checks of a fit have shown: the positives that remain, and the marks' bias.

Each round that measures has drawn a sample of the rows that were open then. Later rounds have
taken many of those rows away, and most of them from the top of the scores. A drawn row speaks only
for those that are left: it counts by the share q of rows with its score that are still open. The
noise of the rows that have been reviewed since, which is most of it, so drops out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import TINY, Array, fullest_columns, issparse, to_dense
from ..data.estimate import Estimate, as_estimate
from ..data.privacy import blurred
from ..data.samples import PUData
from ..data.sampling import POSITIVE
from ..data.tables.column import Column
from ..evaluation.intervals import BY_CHECKS
from ..evaluation.priors import prior_from_checks
from ..evaluation.shares import CLOPPER_PEARSON, Share, effective_rows
from ..evaluation.verdicts import Assisted, calibrated
from ..problem.predictor import Predictor
from ..tuning.held_out import HeldOut
from .history import History
from .hits import Scored, held_out_scores, hidden_scores
from .matching import Matched

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The share q is counted in bins of the scores. The top one has so many rows.
_TOP_BIN = 20
#: Each bin reaches so many times as far down as the one before.
_GROWTH = 1.5
#: The positives that remain are estimated after so many of the rounds at most.
_STEPS = 10
#: A limit that is so near a whole number is that number.
_ROUNDING = 1e-3
#: How often marks that are a random sample are called biased.
_FALSE_ALARMS = 0.05
#: So many places of bias are named.
_NAMED = 3
#: So many levels of a column are tried as places.
_LEVELS = 5
#: So many columns of sparse rows are tried.
_SPARSE_COLUMNS = 200
#: So wide a gap between the two shares is a strong bias.
_STRONG = 0.4
#: A column of quantities is cut at each of these.
_QUANTILES = 0.2, 0.4, 0.6, 0.8


@dataclass(frozen=True, eq=False)
class Findings:
    """The length of the training table, its `scored` verdicts, and the `progress` of the rounds.

    Checks that measure also give a `prior`, whichever the model uses, and the marks' `bias`, unless
    some rows are still `unmeasured`. Second opinions give the `errors` of "no" and of "yes". The
    checks are known again by their `origin`.
    """

    n_rows: int
    scored: Scored
    progress: "Progress"
    prior: Estimate | None
    bias: "Bias | None"
    unmeasured: int
    errors: tuple[Estimate | None, Estimate | None]
    origin: str | None

    @classmethod
    def of(
        cls, rows: PUData, checks: Matched, model: Predictor, held_out: HeldOut, n_rows: int
    ) -> "Findings":
        """Summarise the checks of a table of `n_rows`, from the `rows` that stand for it.

        Both those and the held-out rows must have their columns.
        """
        held = np.searchsorted(rows.index, held_out.rows.index)
        scores = np.empty(len(rows))
        scores[held] = held_out_scores(model, held_out)
        if len(others := np.setdiff1d(np.arange(len(rows)), held)):
            scores[others] = hidden_scores(model, rows.X[others])
        scored = Scored.since(0, checks.history, scores, held)
        progress = Progress.of(rows, checks, scores)
        unmeasured = int(np.sum(checks.stands_for * checks.is_unmeasured * (rows.weight > 0)))
        prior = bias = None
        if held_out.rows.ledger.measures and not unmeasured:
            prior = prior_from_checks(calibrated(rows))
            bias = Bias.of(held_out.rows, model._link.score(held_out.outputs))
        errors = checks.history.opinions.error_rates()
        return cls(n_rows, scored, progress, prior, bias, unmeasured, errors, checks.origin)

    def are_of(self, checks: Matched) -> bool:
        """Tell whether some checks began as these did. Else their table's length must tell."""
        return self.origin == checks.origin if self.origin else self.n_rows == len(checks.marked)

    def against(self, train_prior: float, widening: float = 1.0) -> str:
        """Return what the checks say against a prior that was given, or else "".

        Their interval is first stretched about their value by the `widening`.
        """
        if self.prior is None:
            return ""
        low, high = as_estimate(train_prior).interval
        value = self.prior.value
        limits = np.array(self.prior.interval)
        least, most = value + widening * (limits - value)
        if low <= most and least <= high:
            return ""
        return (
            f"train_prior is {train_prior:.3g}, but the checks put it between {limits[0]:.3g} and "
            f'{limits[1]:.3g}. The probabilities and decisions rest on it: use train_prior="auto".'
        )


@dataclass(frozen=True, eq=False)
class Progress:
    """After each round: the rows `checked` and positives `found` so far, and those `remaining`.

    The last is None until a round has measured, and for most of very many rounds.
    """

    checked: Array
    found: Array
    remaining: tuple[Estimate | None, ...]

    @classmethod
    def of(cls, table: PUData, checks: Matched, scores: Array) -> "Progress":
        """Go through the rounds on a table, whose `scores` are as for `_remaining`."""
        history = checks.history
        n_rounds = len(checks.checks._rounds)
        counts = (checks.stands_for * (table.weight > 0))[history.rows] * ~history.late
        checked, found = (
            np.rint(np.bincount(history.round, each, n_rounds)[:n_rounds].cumsum()).astype(int)
            for each in (counts, counts * (history.standing == POSITIVE))
        )
        steps = np.linspace(n_rounds, 1, _STEPS).round()
        each = range(1, n_rounds + 1)
        rest = (_remaining(table, checks, scores, n) if n in steps else None for n in each)
        return cls(checked, found, tuple(rest))

    def draw(self, ax: "Axes") -> "Axes":
        """Draw the finds, and above them the band of the positives that remain."""
        ax.plot([0, *self.checked], [0, *self.found], "C0o-", label="found")
        measured = [
            (checked, *(found + np.array([rest, *rest.interval])))
            for checked, found, rest in zip(self.checked, self.found, self.remaining, strict=True)
            if rest is not None
        ]
        if measured:
            at, middle, low, high = np.transpose(measured)
            ax.fill_between(at, low, high, color="C1", alpha=0.2, linewidth=0)
            errors = middle - low, high - middle
            ax.errorbar(at, middle, errors, color="C1", marker=".", label="plus those that remain")
        ax.set(xlabel="rows checked", ylabel="unmarked positives, with 95% intervals")
        ax.set_xlim(left=0)
        ax.set_ylim(0, 1.2 * ax.get_ylim()[1])  # room for the legend
        ax.legend(loc="upper left")
        return ax


def _remaining(table: PUData, checks: Matched, scores: Array, n_rounds: int) -> Estimate | None:
    """Return how many positives remain after so many rounds, or None if they measure nothing.

    Rows are counted, whatever their weights, unless that is zero or no round has measured them. A
    row's score must owe nothing to its own verdict.
    """
    history = checks.history.until(n_rounds)
    used = table.weight > 0
    rows = table.sampled(ledger=checks.ledger(used, n_rounds))
    if not rows.ledger.measures:
        return None
    ledger = calibrated(rows, scores).ledger
    unmarked = used & ~table.is_marked & ((history.reach.total > 0) | ledger.checked)
    counts = unmarked * checks.stands_for
    weight, noise, kept = _for_the_open(history, _bins(scores, counts), counts, ledger.checked)
    # Rows that were marked later left for their label, not their score. So they are estimated with
    # the open rows, and then taken off. An unsettled row, or a doubtful "no", stands for itself.
    is_doubtful = ledger.unsettled | (~ledger.found & ((ledger.belief > 0) | (ledger.label != 0)))
    weight = np.where(ledger.late, ledger.weight, weight + is_doubtful)
    ledger = replace(ledger, weight=weight, noise=noise, exposure=kept * ledger.exposure)
    unknown = unmarked & (~ledger.checked | ledger.late | is_doubtful)
    count = counts.sum()
    left_out = max(1 - unmarked.sum() / count, 0.0)  # a thinned table is a sample of the whole
    found = Assisted(ledger, counts / count, inflation=left_out, counted=unknown).share()
    # One heavy find lifts every later count, so limits that are right on average fail too often.
    found = replace(found, caution=CLOPPER_PEARSON)
    late = counts @ ledger.late
    totals = np.minimum(count * np.array(found.at_least(late / count)), counts @ unknown)
    value, low, high = totals - late
    interval = float(abs(np.floor(low + _ROUNDING))), float(abs(np.ceil(high - _ROUNDING)))
    error = float(count * np.sqrt(found.variance))
    return Estimate(float(np.clip(value, *interval)), error, interval, BY_CHECKS)


def _for_the_open(
    history: History, bins: Array, counts: Array, checked: Array
) -> tuple[Array, Array, Array]:
    """Return each row's weight and noise for the open rows, and the share kept of its exposure."""
    rows = history.rows
    cohort = history.reach.cohort
    shape = bins.max() + 1, len(history.omega)
    cells = np.ravel_multi_index((bins, cohort), shape)
    still_open = (
        np.bincount(cells, counts * ~checked, np.prod(shape)).reshape(shape) @ history.omega
    )
    # What each of the other rows counted for in the rounds that passed it over.
    passed = np.arange(history.omega.shape[1]) < history.round[:, None]
    passed = passed * history.omega[cohort[rows]] * counts[rows, None]
    in_bin = np.arange(shape[0])[:, None] == bins[rows]
    left = (still_open + (in_bin & history.late) @ passed) / (still_open + in_bin @ passed + TINY)
    omega, chance = history.draws()
    share = omega * np.pad(left, ((0, 0), (0, 1)))[bins[rows], history.round] * (counts[rows] > 0)
    weight, noise = np.zeros((2, len(bins)))
    weight[rows] = share * (1 - chance) / chance
    noise[rows] = share**2 * (1 - chance) / chance**2
    return weight, noise, (left**2 @ history.omega.T)[bins, cohort]


def _bins(scores: Array, counts: Array) -> Array:
    order = np.argsort(scores)
    below = np.append(0, np.cumsum(counts[order]))
    above = below[-1] - below[np.searchsorted(scores[order], scores, "right")]
    return np.ceil(np.log(np.maximum(above / _TOP_BIN, 1)) / np.log(_GROWTH)).astype(int)


@dataclass(frozen=True)
class Bias:
    """The number of finds, and the `places` where their share differs from that of the marks.

    A place is a description of some rows, the share of the marks that lies there, and that of the
    unmarked positives.
    """

    n_finds: int
    places: tuple[tuple[str, float, float], ...]

    @classmethod
    def of(cls, rows: PUData, scores: Array) -> "Bias":
        """Compare the two in the held-out `scores` and in each column, all tests at once."""
        ledger = rows.ledger
        marks = rows.is_marked * rows.weight
        finds = ledger.found * ledger.belief * ledger.weight * rows.weight
        if not (marks.any() and finds.any()):
            return cls(0, ())
        known = marks + finds > 0
        marks = marks[known] / marks.sum()
        finds = finds[known] / finds.sum()
        tried = [
            [(text, marks @ flags, finds @ flags) for text, flags in places]
            for places in _places(rows.take(known), scores[known], marks + finds)
        ]
        n_marks = effective_rows(marks)
        n_finds = effective_rows(finds)

        def p_value(place: tuple[str, float, float]) -> float:
            return Share(place[1], 0.0, n_marks).chance_of_gap(Share(place[2], 0.0, n_finds))

        limit = _FALSE_ALARMS / max(sum(map(len, tried)), 1)
        best = [min((p_value(p), p) for p in places) for places in tried if places]
        clear = [place for chance, place in sorted(best) if chance < limit]
        return cls(int(np.count_nonzero(finds)), tuple(clear[:_NAMED]))

    def sentences(self) -> list[str]:
        """Say how biased the marks seem, and where."""
        if not self.n_finds:
            return ["The rows drawn by chance held no positive to compare the marks with."]
        if not self.places:
            return [
                f"The marks look like the {self.n_finds:,} positives that were drawn by chance: no "
                "bias shows, though a small one could go unseen."
            ]
        gap = max(abs(marks - finds) for _, marks, finds in self.places)
        degree = "strongly biased" if gap > _STRONG else "biased"
        return [f"The marks are {degree}. The figures above allow for that."] + [
            f"Rows {text} hold {finds:.0%} of the unmarked positives, but {marks:.0%} of the marks."
            for text, marks, finds in self.places
        ]


def _places(rows: PUData, scores: Array, weights: Array) -> Iterator[list[tuple[str, Array]]]:
    """Yield for the score, and for each column, some sets of rows and their descriptions."""
    middle = np.quantile(scores, 0.5, weights=weights, method="inverted_cdf")
    yield [("that score below the typical positive", scores < middle)]
    columns = np.arange(rows.X.shape[1])
    if issparse(rows.X):
        columns = fullest_columns(rows.X, _SPARSE_COLUMNS)
    for j, values in zip(columns.tolist(), to_dense(rows.X[:, columns]).T, strict=True):
        name = repr(label) if isinstance(label := rows.schema.label(j), str) else f"column {label}"
        sides = _sides(rows.schema.column(j), values, weights)
        yield [(f"where {name} is {text}", flags) for text, flags in sides if np.ptp(1 * flags)]


def _sides(column: Column, values: Array, weights: Array) -> Iterator[tuple[str, Array]]:
    if column.kind == "category":
        for level, code in zip(column.levels[:_LEVELS], column.codes, strict=False):
            yield repr(level) if level else "missing", values == code
        return
    yield "missing", (gaps := np.isnan(values))
    if gaps.all():
        return
    cuts = np.quantile(values[~gaps], _QUANTILES, weights=weights[~gaps], method="inverted_cdf")
    for cut in np.unique(blurred(cuts, np.sort(values[~gaps]))):
        if column.kind == "date":
            yield f"after {np.datetime64(int(cut // 1), 'D')}", values >= cut // 1 + 1
        elif column.kind == "text":
            yield f"longer than {cut:,.0f} characters", values > cut
        else:
            yield f"above {cut:.4g}", values > float(f"{cut:.4g}")
