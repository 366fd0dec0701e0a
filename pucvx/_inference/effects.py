"""The plot of what one column adds to a model's scores."""

from typing import Any

import numpy as np

from .._modeling.model import Model
from .._task.arrays import Array, Matrix, to_dense
from .._task.errors import import_extra
from .._task.tables.column import Column
from .explain import explanation

#: At most so many rows are drawn, and so many levels by name.
_DOTS, _LEVELS = 3000, 15


def draw_effect(model: Model, X: Matrix, position: int, ax: Any) -> Any:
    """Draw a dot for each row, and their means."""
    schema, X = model.inputs, X[np.random.default_rng(0).permutation(X.shape[0])[:_DOTS]]
    parts = explanation(model, None, X)
    values, effects = (to_dense(M[:, [position]]).ravel() for M in (X, parts))
    column, label = schema.column(position), schema.label(position)
    draw = _effect_of_levels if column.kind == "category" else _effect_of_quantity
    draw(ax, column, values, effects - effects.mean())
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set(xlabel=label if schema.labels else f"feature {label}", ylabel="added to the score")
    ax.legend()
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
