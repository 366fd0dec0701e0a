"""How well a fitted model does, with intervals and what they assume.

Every figure comes from held-out scores. A group of rows keeps the model's threshold, but is
measured at priors of its own.
"""

import base64
import html
import io
import textwrap
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..checks.findings import Findings
from ..data.arrays import Array
from ..data.errors import InputError, MissingExtraError, import_extra, warn
from ..data.estimate import Estimate, as_estimate, estimate_in, figures, is_bound
from ..data.scenario import Scenario, has_shift, prior_needed
from ..data.tables.cells import is_missing
from ..data.tables.containers import Vector
from ..evaluation.intervals import SUSPECT
from ..evaluation.knowledge import Marks, knowledge_of
from ..evaluation.marks import sides
from ..evaluation.priors import GROUP_EDGE, estimate_like, upper_limit
from ..evaluation.shares import Above, cuts_between, effective_rows
from ..problem.predictor import posterior_at
from ..tuning.held_out import Evidence, HeldOut

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_FIGURES = {
    "train_prior": ("training prior", "positives, of the unlabeled sample"),
    "alert_rate": ("alert rate", "flagged, of all rows"),
    "recall": ("recall", "flagged, of the positives"),
    "precision": ("precision", "positive, of the flagged rows"),
    "false_positive_rate": ("false positive rate", "flagged, of the negatives"),
    "auc": ("AUC", "a positive outscores a negative"),
}

_REMAINING = {"remaining": ("remaining", "positives, neither marked nor found")}
#: The prior at which no unmarked row is positive, and the AUC is the least that it can be.
_NO_POSITIVES = 1e-9

#: The curves pass through so many alert rates, and half as many recalls.
_POINTS = 50
#: The curves start where so many unmarked rows are flagged: before that they are all noise.
_LEAST_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A model's performance at its own threshold and test prior, from held-out scores.

    Print it for a table and its assumptions. A notebook also shows the `plot`.

    Attributes
    ----------
    train_prior, recall, alert_rate, precision, false_positive_rate, auc : Estimate
        Each interval spans the noise of the rows and the intervals of the priors. With
        `train_prior=None`, the prior, the precision and the false positive rate are None, and the
        AUC is a lower bound.
    """

    train_prior: Estimate | None
    recall: Estimate
    alert_rate: Estimate
    precision: Estimate | None
    false_positive_rate: Estimate | None
    auc: Estimate
    _evidence: Evidence
    _findings: Findings | None

    @property
    def remaining(self) -> Estimate | None:
        """How many positives of the training table are neither marked nor found.

        It is None unless the model was fitted with checks that measure, such as those of an audit.
        """
        return self._findings.progress.remaining[-1] if self._findings else None

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of each figure's `value`, `low`, `high` and `kind`."""
        found = {name: getattr(self, name) for name in _FIGURES | _REMAINING}
        rows = {n: (e.value, *e.interval, e.kind) for n, e in found.items() if e is not None}
        pandas = import_extra("pandas", "tables")
        columns = ["value", "low", "high", "kind"]
        return pandas.DataFrame.from_dict(rows, orient="index", columns=columns)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw precision and recall against the alert rate, with 95% bands; return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.
        """
        if self.precision is None:
            raise prior_needed("A plot of the precision")
        if ax is None:
            ax = import_extra("matplotlib.pyplot", "plot").subplots()[1]
        return _draw_curves(self._evidence, ax)

    def __repr__(self) -> str:
        table = [("", "estimate", "95% interval", "meaning"), *self._table()]
        name, value, interval, _ = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [f"{a:<{name}}  {b:>{value}}   {c:<{interval}}   {d}" for a, b, c, d in table]
        for heading, notes in self._notes().items():
            lines += ["", heading]
            lines += [textwrap.fill(f"- {note}", 88, subsequent_indent="  ") for note in notes]
        return "\n".join([textwrap.fill(self._title(), 88), "", *lines])

    def _repr_html_(self) -> str:
        head = _tags("tr", _tags("th", "", "estimate", "95% interval", "meaning"))
        body = "".join(_tags("tr", _tags("td", *row)) for row in self._table())
        text = _tags("p", self._title()) + _tags("table", head + body) + self._picture()
        for heading, notes in self._notes().items():
            text += _tags("p", heading) + _tags("ul", _tags("li", *map(html.escape, notes)))
        return text

    def _picture(self) -> str:
        if self.precision is None:
            return ""
        try:
            module = import_extra("matplotlib.figure", "plot")
        except MissingExtraError as error:
            return _tags("p", html.escape(f"There is no plot. {error}"))
        # Not through pyplot, which a notebook would show a second time.
        figure = module.Figure(figsize=(6.4, 4), layout="constrained")
        file = io.BytesIO()
        self.plot(ax=figure.subplots())
        figure.savefig(file, format="png")
        source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return f'<img alt="Precision and recall against the alert rate" src="{source}">'

    def _table(self) -> list[tuple[str, str, str, str]]:
        table = []
        shown = _FIGURES if self.remaining is None else _FIGURES | _REMAINING
        for field, (name, meaning) in shown.items():
            if (estimate := getattr(self, field)) is None:
                table.append((name, "", "needs a prior", meaning))
                continue
            value, low, high = figures(estimate)
            is_given = field == "train_prior" and not estimate.standard_error
            interval = "as given" if is_given else f"{low} to {high}"
            interval = f"at least {low}" if estimate.kind == "lower_bound" else interval
            table.append((name, value, interval, meaning))
        return table

    def _title(self) -> str:
        model = self._evidence.model
        rows = self._evidence.held_out.rows
        marked = rows.is_marked
        ledger = rows.sampling.ledger
        checked = f" and {(ledger.checked & ~ledger.late).sum():,} checked" if ledger else ""
        costs = "a density ratio of 1"
        if model.scenario is not None:
            costs = f"cost_fn={model.scenario.cost_fn:g} and cost_fp={model.scenario.cost_fp:g}"
        remedy = ""
        if self.alert_rate.value == 0:
            remedy = " That flags no row: to flag some, call retarget(alert_rate=...)."
        return (
            f"Measured on {len(marked):,} held-out rows, {marked.sum():,} of them marked{checked}, "
            f"at the threshold for {model._point or costs}.{remedy}"
        )

    def _notes(self) -> dict[str, list[str]]:
        findings = self._findings
        notes = {"What this assumes:": self._assumptions()}
        if findings is None or findings.bias is None:
            return notes
        return {"What the checks say of the marks:": findings.bias.sentences()} | notes

    def _assumptions(self) -> list[str]:
        scenario = self._evidence.scenario
        rows = self._evidence.held_out.rows
        share = f"{scenario.test_prior:.3g}" if has_shift(scenario) else "the same"
        measures = self._evidence.knowledge.measures
        notes = self._about_the_checks() if measures else self._about_the_marks()
        if rows.sampling.ledger is not None:
            notes.append(self._about_the_verdicts())
        if rows.is_negative.any():
            notes.append("The known negatives are a random sample of all negatives.")
        return [
            *notes,
            "All rows are one sample of the population, in which some positives are marked."
            if rows.sampling.single_sample
            else "The unmarked rows are a sample of the whole population, and the marked ones "
            'were collected apart. If they come from one table, set sampling="single_sample".',
            f"New positives and negatives look like these, and the share of positives is {share}. "
            "check_drift and estimate_test_prior test that on a batch.",
            "The rows, or the groups given to fit, are independent: no case appears twice.",
        ]

    def _about_the_verdicts(self) -> str:
        errors = self._findings.errors if self._findings else (None, None)
        rates = [
            f'{each:.1%} ({each.interval[0]:.1%} to {each.interval[1]:.1%}) of the "{word}"'
            for each, word in zip(errors, ("no", "yes"), strict=True)
            if each is not None
        ]
        if not rates:
            return "The verdicts are right. To allow for mistakes, use checks.plan_recheck."
        return (
            f"The second opinions are right. Of the first verdicts, {' and '.join(rates)} were "
            "wrong. The figures allow for that."
        )

    def _about_the_checks(self) -> list[str]:
        evidence = self._evidence
        notes = ["Nothing is assumed of how the marks came about."]
        if count := evidence.held_out.rows.ledger.unsettled.sum():
            notes.append(f"The intervals allow for any verdict on the {count:,} unsettled rows.")
        if self._findings and self.train_prior:
            doubt = self._findings.against(evidence.scenario.train_prior)
            notes += [doubt] if doubt else []
        return notes

    def _about_the_marks(self) -> list[str]:
        sampling = self._evidence.held_out.rows.sampling
        if sampling.propensity is not None:
            right = "The propensities are right, and every positive had some chance of a mark."
            return [self._about_the_prior(), right]
        marks = (
            "The marked rows are a random sample of all positives. Real marks seldom are, and then "
            "every figure above can be far too good. "
        )
        if self.train_prior and self.train_prior.kind == "biased_marks":
            marks += "The audit suggests that they are NOT random. "
        if sampling.ledger is not None:
            marks += "These checks were not drawn by chance, so they cannot tell. "
        remedy = "For figures that hold, fit with the checks of an audit: see pucvx.plan_audit."
        return [self._about_the_prior(), marks + remedy]

    def _about_the_prior(self) -> str:
        evidence = self._evidence
        prior = self._evidence.scenario.train_prior
        if evidence.model.scenario is None:
            return (
                "No prior is given. The AUC is that of marked against unmarked rows, so hidden "
                "positives make the true one higher. retarget(train_prior=...) gives the rest."
            )
        if is_bound(prior):
            return (
                "The training prior is only an upper bound, so the estimates that depend on it "
                "are the best case: go by their intervals. pucvx.plan_audit measures the prior."
            )
        found = (getattr(self, name) for name in _FIGURES)
        if any(each is not None and each.kind == "suspect" for each in found):
            most = upper_limit(evidence.held_out.rows, evidence.scores)
            return f"{SUSPECT} The marks allow at most {most:.3g}."
        if estimate_in(prior) is None:
            return (
                "The training prior is exactly as given. If it is too high, all but the recall and "
                "the alert rate look better than they are. pucvx.plan_audit measures it."
            )
        return "The training prior lies in its interval. The other intervals allow for all of it."


def report_of(evidence: Evidence, findings: Findings | None = None) -> Report:
    """Measure a model, unless the rows refute its prior."""
    rates = evidence.rates()

    def widened(name: str, found: Estimate) -> Estimate:
        if evidence.stricter is None:
            return found
        ends = *found.interval, *getattr(evidence.stricter, name)().estimate().interval
        return replace(found, interval=(min(ends), max(ends)))

    recall = widened("recall", evidence.recall(rates))
    alerts = widened("alert_rate", rates.alert_rate().estimate())
    scenario = evidence.model.scenario
    if scenario is None and not evidence.knowledge.measures:
        return Report(None, recall, alerts, None, None, _least_area(evidence), evidence, findings)
    evidence.knowledge.check_not_refuted(evidence.scenario.train_prior, evidence.scores)
    prior = None if scenario is None else as_estimate(scenario.train_prior)
    precision = widened("precision", rates.precision().checked())
    false_alarms = widened("false_positive_rate", rates.false_positive_rate().checked())
    auc = evidence.area()
    return Report(prior, recall, alerts, precision, false_alarms, auc, evidence, findings)


def _least_area(evidence: Evidence) -> Estimate:
    """Return the AUC of the marked rows against the others, which hidden positives lower."""
    least = Scenario(max(evidence.held_out.rows.marked_share, _NO_POSITIVES))
    auc = replace(evidence, model=replace(evidence.model, scenario=least)).area()
    return replace(auc, interval=(auc.interval[0], 1.0), kind="lower_bound")


def evidence_by(
    evidence: Evidence, by: ArrayLike, n_rows: int
) -> Iterator[tuple[Hashable, Evidence]]:
    """Yield each value of `by`, which has one for each of `n_rows`, with its rows' evidence."""
    held_out = evidence.held_out
    model = evidence.model
    skipped = []
    values, number = _groups(by, n_rows)
    for at, value in enumerate(values):
        inside = number[held_out.rows.index] == at
        rows = held_out.rows.take(inside)
        if not knowledge_of(rows).can_be_measured:
            skipped.append(value)
            continue
        scenario = model.scenario and _scenario(model.scenario, evidence.knowledge, inside)
        own = HeldOut(rows, held_out.fold[inside], held_out.models, held_out.outputs[inside])
        share = rows.marked_share
        moved = replace(model, scenario=scenario, _threshold=model._cut, _marked_share=share)
        yield value, Evidence(moved, own)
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


def _scenario(whole: Scenario, knowledge: Marks, inside: Array) -> Scenario:
    """Return the priors within a group, which holds its own share of the positives."""
    train = as_estimate(whole.train_prior)
    prior = knowledge.prior_within(inside, train)
    test_prior = None
    if has_shift(whole):
        ends = np.clip(as_estimate(whole.test_prior).interval, GROUP_EDGE, 1 - GROUP_EDGE).tolist()
        value = float(posterior_at(whole, prior.value / train.value))
        low, high = (
            posterior_at(Scenario(train.value, end), limit / train.value)
            for end, limit in zip(ends, prior.interval, strict=True)
        )
        test_prior = estimate_like(value, low, high, 0.0, prior)
    return Scenario(prior, test_prior, cost_fn=whole.cost_fn, cost_fp=whole.cost_fp)


def _draw_curves(evidence: Evidence, ax: "Axes") -> "Axes":
    """Draw precision and recall against the alert rate, and mark the model's own threshold."""
    every = [evidence.rates(cut) for cut in _cuts(evidence)]
    alerts = np.maximum.accumulate([rates.alert_rate().value for rates in every])
    for name, color in (("precision", "C0"), ("recall", "C1")):
        estimates = [getattr(rates, name)().estimate() for rates in every]
        low, high = np.transpose([estimate.interval for estimate in estimates])
        ax.plot(alerts, [estimate.value for estimate in estimates], color, label=name)
        ax.fill_between(alerts, low, high, color=color, alpha=0.2, linewidth=0)
    ax.fill([], [], color="0.5", alpha=0.3, linewidth=0, label="95% interval")
    if (alert_rate := evidence.rates().alert_rate().value) > 0:
        ax.axvline(alert_rate, color="k", linestyle=":", label="this threshold")
    if evidence.scenario.test_prior < 0.1:  # then all that matters is near zero
        ax.set_xscale("log")
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set(xlabel="alert rate: the share of rows flagged", ylim=(0, 1.02))
    ax.margins(x=0)
    ax.legend()
    return ax


def _cuts(evidence: Evidence) -> Array:
    """Return thresholds that are spread over both the marked and the unmarked rows."""
    rows = evidence.held_out.rows
    cuts = cuts_between(evidence.scores)
    marked, rest = map(Above(evidence.scores, cuts).total, sides(rows))
    first = min(_LEAST_ROWS / effective_rows(rows.weights["U"][~rows.is_marked]), 0.1)
    start = np.searchsorted(rest, first)
    levels = np.searchsorted(rest, np.geomspace(first, 1 - 1e-9, _POINTS))
    steps = np.searchsorted(marked, np.linspace(0.05, 0.95, _POINTS // 2))
    return cuts[np.unique(np.concatenate([levels, steps]).clip(start, len(cuts) - 1))]


def _tags(name: str, *contents: str) -> str:
    return "".join(f"<{name}>{content}</{name}>" for content in contents)
