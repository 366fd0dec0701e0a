"""Plots of fitted models. They need matplotlib, the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ._measures.metric import Metric
from ._measures.rates import Rates
from ._modeling.predictor import Predictor, model_of, predictor_of
from ._task.arrays import Array, to_dense
from ._task.checks import check_choice
from ._task.errors import InputError, import_extra
from ._task.estimate import Z_95
from ._task.rows import Rows
from ._task.tables.column import Column
from ._task.tables.schema import read_table

__all__ = ["decision_boundary", "effect", "prior_sensitivity", "tuning_surface"]

#: `effect` draws at most so many rows, and so many levels by name.
_DOTS, _LEVELS = 3000, 15


def decision_boundary(model: Any, X: Any, y: Any = None, *, ax: Any = None) -> Any:
    """Shade the flagged region of a model with two inputs, under the rows `X`.

    Parameters
    ----------
    model : Predictor or fitted estimator
        The classifier.
    X : array-like
        Rows with two columns, which also set the limits.
    y : array-like, optional
        PU labels, so that the known positives stand out.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    predictor = _predictor(model)
    schema, rows = read_table("X", X)
    if isinstance(predictor, Predictor) and schema.names and model_of(predictor).inputs.names:
        schema = model_of(predictor).inputs
        rows = schema.read(X)
    if rows.shape[1] != 2:
        raise InputError(f"X must have 2 columns to be drawn, but has {rows.shape[1]}.")
    if not schema.is_plain:
        raise InputError("X has text, dates or gaps, and so no plane to shade. Use plot.effect.")
    rows = to_dense(rows)
    ax, margin = _axes(ax), 0.05 * np.ptp(rows, axis=0) + 1e-9
    grid = np.meshgrid(*np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, 200).T)
    scores = predictor.decision_function(np.reshape(grid, (2, -1)).T).reshape(200, 200)
    ax.contourf(*grid, scores, levels=[0, np.inf], colors=["C1"], alpha=0.2)
    if scores.min() < 0 < scores.max():
        ax.contour(*grid, scores, levels=[0], colors="k", linewidths=1.2)
    marked = np.zeros(len(rows), dtype=bool)
    if y is not None:
        marked = Rows.read(y, "two_sample", getattr(model, "pos_label_", None), None).marked
    ax.scatter(*rows[~marked].T, s=6, color="0.55", linewidths=0, label="unlabeled")
    if marked.any():
        ax.scatter(*rows[marked].T, s=9, color="C3", linewidths=0, label="known positive")
    ax.fill([], [], color="C1", alpha=0.2, label="flagged")
    names = schema.names or ("feature 0", "feature 1")
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend(loc="upper left", markerscale=2)
    return ax


def effect(clf: Any, X: Any, column: Any, *, ax: Any = None) -> Any:
    """Draw what one column adds to the score of being positive, against its values.

    Each dot is a row's entry in `explain`. Under an additive model the dots lie on one curve;
    otherwise their spread shows how much the effect depends on other columns.

    Parameters
    ----------
    clf : fitted estimator
        The classifier.
    X : data frame, array-like or sparse matrix
        Rows with the training columns, of which at most 3,000 are drawn.
    column : str or int
        Its name or position.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    from ._estimators.base import fit_of
    from ._estimators.reading import read_batch
    from ._inference.explain import explanation

    fit, rows = fit_of(_fitted("clf", clf)), read_batch(clf, X, "effect")
    schema, rng = fit.model.inputs, np.random.default_rng(0)
    position, rows = schema.position(column), rows[rng.permutation(rows.shape[0])[:_DOTS]]
    parts = explanation(fit.model, fit.influence, rows)
    values, effects = (to_dense(M[:, [position]]).ravel() for M in (rows, parts))
    ax, kind = _axes(ax), schema.column(position)
    draw = _effect_of_levels if kind.kind == "category" else _effect_of_quantity
    draw(ax, kind, values, effects)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    label = schema.label(position)
    ax.set(xlabel=label if schema.labels else f"feature {label}", ylabel="added to the score")
    ax.legend(markerscale=1.5)
    return ax


def _effect_of_quantity(ax: Any, column: Column, values: Array, effects: Array) -> None:
    def shown(days: Array) -> Array:
        return (86_400 * days).astype("M8[s]") if column.kind == "date" else days

    gaps = np.isnan(values)
    x, y = values[~gaps], effects[~gaps]
    ax.scatter(shown(x), y, s=5, color="C0", alpha=0.4, linewidths=0, label="rows")
    if len(x):
        bins = np.unique(np.searchsorted(np.sort(x), x) * 30 // len(x), return_inverse=True)[1]
        centres, means = (np.bincount(bins, each) / np.bincount(bins) for each in (x, y))
        ax.plot(shown(centres), means, "C1.-", label="mean")
        if column.kind == "date":
            dates = import_extra("matplotlib.dates", "plot")
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        elif len(distinct := np.unique(x)) <= 5:
            ax.set_xticks(distinct)
        elif x.min() > 0 and x.max() > 20 * np.median(x):
            ax.set_xscale("log")
    if gaps.any():
        ax.axhline(effects[gaps].mean(), color="C3", linestyle="--", label="mean where missing")


def _effect_of_levels(ax: Any, column: Column, codes: Array, effects: Array) -> None:
    named = zip(column.levels[:_LEVELS], column.codes, strict=False)
    levels = {f"{level:.20}" or "(missing)": codes == code for level, code in named}
    levels["(others)"] = ~np.isin(codes, column.codes[:_LEVELS])
    means = {name: effects[has].mean() for name, has in levels.items() if has.any()}
    names = sorted(means, key=means.__getitem__)
    places = np.select([levels[name] for name in names], list(range(len(names))))
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    ax.scatter(places + jitter, effects, s=5, color="C0", alpha=0.4, linewidths=0, label="rows")
    ax.plot([means[name] for name in names], "C1o", label="mean")
    ax.set_xticks(range(len(names)), names, rotation=40, ha="right", parse_math=False)


def tuning_surface(estimator: Any, *, ax: Any = None) -> Any:
    """Draw the held-out score against `lam`, one curve for each choice of the other settings.

    Parameters
    ----------
    estimator : fitted estimator
        The source of `cv_results_`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    _fitted("estimator", estimator)
    ax, params, scores = _axes(ax), *map(estimator.cv_results_.get, ("params", "mean_test_score"))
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
    estimator: Any, X: Any, y: Any, *, vary: str = "test_prior", priors: Any = None, ax: Any = None
) -> Any:
    """Show how the share flagged and the estimated risk move with an assumed prior.

    The model is not refitted: its density ratio is thresholded as each prior would have it.
    The band is the risk's 95% interval. The curve cannot choose the training prior, as the
    risk at each point takes that point's prior for true; but a clearly negative risk rules
    that prior out.

    Parameters
    ----------
    estimator : fitted estimator
        One that has `predict_proba`.
    X, y
        Held-out PU rows, labelled as in `fit`.
    vary : {"test_prior", "train_prior"}
        The prior to move.
    priors : array-like, optional
        Its values.
    ax : matplotlib.axes.Axes, optional
        Where to draw.
    """
    from ._estimators.base import fit_of
    from ._estimators.reading import read_rows

    check_choice("vary", vary, ("test_prior", "train_prior"))
    _fitted("estimator", estimator)
    ratio, fitted = fit_of(estimator).model.ratio(read_rows(estimator, X)), estimator.scenario_
    rows = Rows.read(y, estimator.sampling, estimator.pos_label_, None)
    assumed = getattr(fitted, vary)
    if priors is None:
        low, high = max(assumed / 2, rows.marked_share), (1 + assumed) / 2
        priors = np.linspace(0.02, 0.98) if vary == "test_prior" else np.linspace(low, high)
    # With no test prior of its own, the estimator takes the training prior for both.
    moving = {vary, "test_prior"} if estimator.test_prior is None else {vary}
    shares, risks = [], []
    for prior in priors:
        scenario = replace(fitted, **dict.fromkeys(moving, prior))
        flagged = scenario.train_prior * ratio > scenario.threshold
        shares.append(rows.on_unlabeled @ flagged)
        risks.append(Rates.of(rows, flagged, scenario).risk())
    ax = _axes(ax)
    ax.plot(priors, shares, "C0", label="share of unlabeled rows flagged")
    ax.plot(priors, [risk.value for risk in risks], "C3", label="estimated risk")
    ax.fill_between(priors, *np.transpose([_band(r, vary) for r in risks]), color="C3", alpha=0.2)
    ax.axvline(assumed, color="k", linestyle=":", label="fitted for")
    ax.set(xlabel=f"assumed {vary.replace('_', ' ')}", ylabel="share, or cost a case")
    ax.legend()
    return ax


def _band(risk: Metric, vary: str) -> tuple[float, float]:
    if vary == "test_prior":
        return risk.estimate().interval
    # Each training prior is on trial here, so the band must be free to lie below zero.
    margin = Z_95 * risk.standard_error
    return risk.value - margin, risk.value + margin


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def _fitted(name: str, estimator: Any) -> Any:
    if not hasattr(estimator, "cv_results_"):
        raise InputError(f"{name} must be a fitted pucvx estimator. Call fit first.")
    return estimator


def _predictor(model: Any) -> Any:
    """Return what scores plain arrays, positive where flagged."""
    if isinstance(model, Predictor):  # which needs no scikit-learn
        return model
    from ._estimators.base import PUEstimator, fit_of

    return predictor_of(fit_of(model).model) if isinstance(model, PUEstimator) else model
