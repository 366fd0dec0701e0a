"""Plots of fitted models. They need matplotlib, the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .data.arrays import Array, to_dense
from .data.errors import InputError, import_extra
from .data.estimate import Z_95
from .data.labels import Classifier, check_paired, label_values, positive_label_of, scores_toward
from .data.samples import PUData, refuse_dask
from .data.sampling import stated_sampling
from .data.scenario import Scenario, has_shift
from .data.tables.containers import Label, TableLike
from .data.tables.schema import read_table
from .data.validation import check_choice
from .diagnostics.explain import draw_effect
from .evaluation.intervals import Metric
from .evaluation.marks import Rates
from .evaluation.shares import Values
from .features.maps import handed
from .problem.predictor import Predictor

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

    from .estimators.base import PUEstimator

__all__ = ["decision_boundary", "effect", "prior_sensitivity", "progress", "tuning_surface"]


def decision_boundary(
    model: Classifier, X: TableLike, y: ArrayLike | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Shade the flagged region of a model with two inputs, under the rows `X`.

    Parameters
    ----------
    model : classifier or callable
        Anything with `decision_function`, `predict_proba` or `predict`, or a function from rows to
        scores that are positive where it flags.
    X : array-like
        Rows with two columns, which also set the limits.
    y : array-like, optional
        PU labels, so that the known positives stand out.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    schema, rows = read_table("X", X)
    if rows.shape[1] != 2:
        raise InputError(f"X must have 2 columns to be drawn, but has {rows.shape[1]}.")
    if not schema.is_plain:
        raise InputError("X has text, dates or gaps, and so no plane to shade. Use plot.effect.")
    rows = to_dense(rows)
    ax = _axes(ax)
    margin = 0.05 * np.ptp(rows, axis=0) + 1e-9
    grid = np.meshgrid(*np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, 200).T)
    plane = np.reshape(grid, (2, -1)).T
    points: TableLike = plane
    if schema.names and _model(model):  # ours need no library for that
        points = dict(zip(schema.names, plane.T, strict=True))
    elif schema.names:
        points = handed(plane, True, schema)
    scores = np.nan_to_num(_scores(model, points), posinf=1e9, neginf=-1e9).reshape(200, 200)
    ax.contourf(*grid, scores, levels=[0, np.inf], colors=["C1"], alpha=0.2)
    if scores.min() < 0 < scores.max():
        ax.contour(*grid, scores, levels=[0], colors="k", linewidths=1.2)
    marked = np.zeros(len(rows), dtype=bool)
    if y is not None:
        marked = PUData.read(y, "two_sample", _pos_label(model), None).is_marked
    x0, x1 = rows.T
    ax.scatter(x0[~marked], x1[~marked], s=6, color="0.55", linewidths=0, label="unlabeled")
    if marked.any():
        ax.scatter(x0[marked], x1[marked], s=9, color="C3", linewidths=0, label="known positive")
    ax.fill([], [], color="C1", alpha=0.2, label="flagged")
    names = schema.names or ("feature 0", "feature 1")
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    ax.legend(loc="upper left", markerscale=2)
    return ax


def effect(clf: Classifier, X: TableLike, column: Label, *, ax: "Axes | None" = None) -> "Axes":
    """Draw what one column adds to the score of being positive, against its values.

    Each dot is a row's entry in `explain`, counted from their mean. Under an additive model the
    dots lie on one curve; otherwise their spread shows how the effect depends on other columns.
    Of free text, it draws the terms that raise and lower the score most.

    Parameters
    ----------
    clf : fitted estimator or Predictor
        The classifier.
    X : data frame, array-like or sparse matrix
        Rows with the training columns, of which at most 3,000 are drawn.
    column : str or int
        Its name or position.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    if (model := _model(clf)) is None:
        raise InputError("clf must be a Solution, or a pucvx estimator that is fitted.")
    refuse_dask("effect", X)
    rows = model._inputs.read(X)
    position = model._inputs.position(column)
    influence = own._fitted.influence if (own := _ours(clf)) else None
    return draw_effect(model, influence, rows, position, _axes(ax))


def tuning_surface(estimator: "BaseEstimator", *, ax: "Axes | None" = None) -> "Axes":
    """Draw the held-out score against `lam`, one curve for each choice of the other settings.

    Parameters
    ----------
    estimator : fitted estimator
        The source of `cv_results_`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    if not hasattr(estimator, "cv_results_"):
        raise InputError("estimator must be a fitted pucvx estimator. Call fit first.")
    ax = _axes(ax)
    params = estimator.cv_results_["params"]
    scores = estimator.cv_results_["mean_test_score"]
    varied = [k for k in params[0] if k != "lam" and any(row[k] != params[0][k] for row in params)]
    curves: dict[str, list[tuple[float, float]]] = {}
    for row, score in sorted(zip(params, scores, strict=True), key=lambda x: x[0].get("width", 0)):
        values = (f"{k} {row[k]:.3g}" if isinstance(row[k], float) else f"{row[k]}" for k in varied)
        curves.setdefault(", ".join(values), []).append((row["lam"], score))
    for label, points in curves.items():
        ax.plot(*np.transpose(sorted(points)), ".-", label=label)
    ax.plot(params[0]["lam"], scores[0], "k*", markersize=13, label="chosen")
    ax.set(xscale="log", xlabel="lam", ylabel="held-out score")
    ax.legend(fontsize="small")
    return ax


def prior_sensitivity(
    estimator: Classifier,
    X: TableLike,
    y: ArrayLike,
    *,
    vary: str = "test_prior",
    priors: Sequence[float] | Array | None = None,
    ax: "Axes | None" = None,
    scenario: Scenario | None = None,
    sampling: str | None = None,
) -> "Axes":
    """Show how the share flagged and the estimated risk move with an assumed prior.

    The model is not refitted: its density ratio is thresholded as each prior would have it. One
    with no ratio keeps its decisions, and only their risk moves.

    The band is the risk's 95% interval. The curve cannot choose the training prior, as the
    risk at each point takes that point's prior for true; but a clearly negative risk rules
    that prior out.

    Parameters
    ----------
    estimator : classifier or callable
        As `model` in `decision_boundary`.
    X, y
        Held-out PU rows, labelled as in `fit`.
    vary : {"test_prior", "train_prior"}
        The prior to move.
    priors : array-like, optional
        Its values.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    scenario : Scenario, optional
        The priors and costs to start from. Our own models know theirs.
    sampling : {"two_sample", "single_sample"}, optional
        As for `PUData.from_labels`. An estimator of ours knows its own.
    """
    refuse_dask("prior_sensitivity", X)
    check_paired(X=X, y=y)
    check_choice("vary", vary, ("test_prior", "train_prior"))
    estimator, X = _last_step(estimator, X)
    model = _model(estimator)
    fitted = scenario or (model and model._require_scenario("prior_sensitivity"))
    if not (isinstance(fitted, Scenario) and (model or sampling)):
        raise InputError("A model that is not pucvx's needs scenario= and sampling=. Pass both.")
    ratio = model._ratio(model._inputs.read(X)) if model and model._has_ratio else None
    flagged = _scores(estimator, X) > 0
    if not sampling:
        sampling = own._fitted_sampling() if (own := _ours(estimator)) else stated_sampling(None)
    rows = PUData.read(label_values(y, len(flagged))[0], sampling, _pos_label(estimator), None)
    assumed = getattr(fitted, vary)
    if priors is None:
        low = max(assumed / 2, rows.marked_share)
        high = (1 + assumed) / 2
        priors = np.linspace(0.02, 0.98) if vary == "test_prior" else np.linspace(low, high)
    # With no test prior of its own, the estimator takes the training prior for both.
    is_tied = getattr(estimator, "test_prior", None) is None and not has_shift(fitted)
    moving = {vary, "test_prior"} if is_tied else {vary}
    shares = []
    risks = []
    for prior in priors:
        moved = replace(fitted, **dict.fromkeys(moving, prior))
        if ratio is not None:
            flagged = moved.train_prior * ratio > moved.threshold
        shares.append(rows.on("U") @ flagged)
        risks.append(Rates.of(rows, Values(flagged), moved).risk())
    ax = _axes(ax)
    ax.plot(priors, shares, "C0", label="share of unlabeled rows flagged")
    ax.plot(priors, [risk.value for risk in risks], "C3", label="estimated risk")
    ax.fill_between(priors, *np.transpose([_band(r, vary) for r in risks]), color="C3", alpha=0.2)
    ax.axvline(assumed, color="k", linestyle=":", label="fitted for")
    ax.set(xlabel=f"assumed {vary.replace('_', ' ')}", ylabel="share, or cost a case")
    ax.legend()
    return ax


def progress(estimator: "BaseEstimator", *, ax: "Axes | None" = None) -> "Axes":
    """Draw the positives found against the rows checked, under the band of those that remain.

    Each point is the end of a round. The band rests on the verdicts up to then, and the last gap
    between the two lines is `Report.remaining`.

    Parameters
    ----------
    estimator : PUClassifier, RiskClassifier or RatioClassifier
        One that was fitted with checks.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    findings = own._fitted.findings if (own := _ours(estimator)) else None
    if findings is None:
        raise InputError("estimator must be one of pucvx's, fitted with checks=. Fit it so first.")
    return findings.progress.draw(_axes(ax))


def _last_step(estimator: "BaseEstimator", X: TableLike) -> tuple[Classifier, TableLike]:
    """Return the last step of a pipeline, and the rows as they reach it."""
    while hasattr(estimator, "steps"):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    return estimator, X


def _band(risk: Metric, vary: str) -> tuple[float, float]:
    if vary == "test_prior":
        return risk.estimate().interval
    # Each training prior is on trial here, so the band must be free to lie below zero.
    margin = Z_95 * risk.standard_error
    return risk.value - margin, risk.value + margin


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def _ours(classifier: object) -> "PUEstimator | None":
    """Return a classifier if it is one of our own estimators."""
    if isinstance(classifier, Predictor):  # which needs no scikit-learn
        return None
    from .estimators.base import PUEstimator

    return classifier if isinstance(classifier, PUEstimator) else None


def _model(classifier: Classifier) -> Predictor | None:
    """Return the model behind one of our own classifiers."""
    if own := _ours(classifier):
        return own._fitted.model
    return classifier if isinstance(classifier, Predictor) else None


def _pos_label(classifier: Classifier) -> Hashable:
    own = positive_label_of(classifier)
    return getattr(classifier, "classes_", [None])[-1] if own is None else own


def _scores(classifier: Classifier, X: TableLike) -> Array:
    """Return scores that are positive where anything that predicts would flag."""
    if model := _model(classifier):
        return model._decision(model._output(model._inputs.read(X)))
    positive = _pos_label(classifier)
    if hasattr(classifier, "decision_function") or hasattr(classifier, "predict_proba"):
        return scores_toward(positive, classifier, X)
    if not callable(predict := getattr(classifier, "predict", classifier)):
        raise InputError(f"The model must predict or be a function; got {classifier!r:.60}.")
    found = np.asarray(predict(X))
    flags = found if positive is None else found == positive
    if flags.dtype.kind not in "biuf":
        raise InputError(
            f"The model predicts labels such as {flags[0]!r}, but has no classes_. Pass a "
            "function that is true where it flags."
        )
    return flags - 0.5 if np.isin(flags, (0, 1)).all() else flags.astype(float)
