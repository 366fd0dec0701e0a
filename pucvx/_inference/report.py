"""How well a fitted model does, with intervals and what they assume."""

import base64
import html
import io
import textwrap
from dataclasses import dataclass
from typing import Any

from .._measures.bound import is_bound, upper_limit
from .._measures.metric import SUSPECT
from .._task.errors import MissingExtraError, import_extra, warn
from .._task.estimate import Estimate, as_estimate, estimate_in, figures
from .._task.scenario import has_shift
from .curves import draw_curves
from .evidence import Evidence

_FIGURES = {
    "train_prior": ("training prior", "positives, of the unlabeled sample"),
    "alert_rate": ("alert rate", "flagged, of all rows"),
    "recall": ("recall", "flagged, of the positives"),
    "precision": ("precision", "positive, of the flagged rows"),
    "false_positive_rate": ("false positive rate", "flagged, of the negatives"),
    "auc": ("AUC", "a positive outscores a negative"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A model's performance at its own threshold and test prior, from held-out scores.

    Print it for a table and its assumptions. A notebook also shows the `plot`.

    Attributes
    ----------
    train_prior, recall, alert_rate, precision, false_positive_rate, auc : Estimate
        Each interval spans the noise of the rows and the intervals of the priors.
    """

    train_prior: Estimate
    recall: Estimate
    alert_rate: Estimate
    precision: Estimate
    false_positive_rate: Estimate
    auc: Estimate
    _evidence: Evidence

    def plot(self, *, ax: Any = None) -> Any:
        """Draw precision and recall against the alert rate, with 95% bands; return the axes."""
        if ax is None:
            ax = import_extra("matplotlib.pyplot", "plot").subplots()[1]
        return draw_curves(self._evidence, ax)

    def __repr__(self) -> str:
        table = [("", "estimate", "95% interval", "meaning"), *self._table()]
        lines = [f"{a:<21}{b:>8}   {c:<20}{d}" for a, b, c, d in table]
        notes = [
            textwrap.fill(note, 88, initial_indent="- ", subsequent_indent="  ")
            for note in self._assumptions()
        ]
        title = textwrap.fill(self._title(), 88)
        return "\n".join([title, "", *lines, "", "What this assumes:", *notes])

    def _repr_html_(self) -> str:
        head = _tags("tr", _tags("th", "", "estimate", "95% interval", "meaning"))
        body = "".join(_tags("tr", _tags("td", *row)) for row in self._table())
        notes = _tags("ul", _tags("li", *map(html.escape, self._assumptions())))
        text = _tags("p", self._title()) + _tags("table", head + body)
        return text + self._picture() + _tags("p", "What this assumes:") + notes

    def _picture(self) -> str:
        try:
            module = import_extra("matplotlib.figure", "plot")
        except MissingExtraError as error:
            return _tags("p", html.escape(f"There is no plot. {error}"))
        # Not through pyplot, which a notebook would show a second time.
        figure, file = module.Figure(figsize=(6.4, 4), layout="constrained"), io.BytesIO()
        self.plot(ax=figure.subplots())
        figure.savefig(file, format="png")
        source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return f'<img alt="Precision and recall against the alert rate" src="{source}">'

    def _table(self) -> list[tuple[str, str, str, str]]:
        table = []
        for field, (name, meaning) in _FIGURES.items():
            estimate = getattr(self, field)
            value, low, high = figures(estimate)
            interval = f"{low} to {high}" if estimate.standard_error else "as given"
            table.append((name, value, interval, meaning))
        return table

    def _title(self) -> str:
        model, marked = self._evidence.model, self._evidence.held_out.rows.marked
        costs = f"cost_fn={model.scenario.cost_fn:g} and cost_fp={model.scenario.cost_fp:g}"
        remedy = " That flags no row: to flag some, call retarget(alert_rate=...)."
        return (
            f"Measured on {len(marked):,} held-out rows, {marked.sum():,} of them marked, at the "
            f"threshold for {model.point or costs}.{remedy * (self.alert_rate.value == 0)}"
        )

    def _assumptions(self) -> list[str]:
        scenario, rows = self._evidence.model.scenario, self._evidence.held_out.rows
        share = f"{scenario.test_prior:.3g}" if has_shift(scenario) else "the same"
        is_biased = self.train_prior.kind == "biased_marks"
        doubt = " The audit suggests that they are NOT random." if is_biased else ""
        return [
            self._about_the_prior(),
            "The marked rows are a random sample of all positives. If the easy ones were marked "
            f"more often, the model does worse than this.{doubt}"
            if rows.sampling.propensity is None
            else "The propensities are right, and every positive had some chance of a mark.",
            *["The known negatives are a random sample of all negatives."]
            * bool(rows.negative.any()),
            "All rows are one sample of the population, in which some positives are marked."
            if rows.sampling.single_sample
            else "The unmarked rows are a sample of the whole population, and the marked ones "
            'were collected apart. If they come from one table, set sampling="single_sample".',
            f"New positives and negatives look like these, and the share of positives is {share}. "
            "check_drift and estimate_test_prior test that on a batch.",
            "The rows, or the groups given to fit, are independent: no case appears twice.",
        ]

    def _about_the_prior(self) -> str:
        evidence, prior = self._evidence, self._evidence.model.scenario.train_prior
        if is_bound(prior):
            return (
                "The training prior is only an upper bound, so the estimates that depend on it "
                "are the best case: go by their intervals. pucvx.plan_audit measures the prior."
            )
        if _is_suspect(self):
            most = upper_limit(evidence.held_out.rows, evidence.scores)
            return f"{SUSPECT} The marks allow at most {most:.3g}."
        if estimate_in(prior) is None:
            return (
                "The training prior is exactly as given. If it is too high, all but the recall and "
                "the alert rate look better than they are. pucvx.plan_audit measures it."
            )
        return "The training prior lies in its interval. The other intervals allow for all of it."


def report_of(evidence: Evidence) -> Report:
    """Measure a model, with one warning if its prior is suspect."""
    rates = evidence.rates()
    metrics = rates.recall(), rates.alert_rate(), rates.precision(), rates.false_positive_rate()
    recall, alerts, precision, false_alarms = (metric.estimate() for metric in metrics)
    prior, auc = as_estimate(evidence.model.scenario.train_prior), evidence.area()
    report = Report(prior, recall, alerts, precision, false_alarms, auc, evidence)
    if _is_suspect(report):
        warn(SUSPECT)
    return report


def _is_suspect(report: Report) -> bool:
    return any(getattr(report, name).kind == "suspect" for name in _FIGURES)


def _tags(name: str, *contents: str) -> str:
    return "".join(f"<{name}>{content}</{name}>" for content in contents)
