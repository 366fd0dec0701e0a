"""The plot of what one column adds to a model's scores."""

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Array, Matrix, to_dense
from ..data.errors import UnavailableError, import_extra
from ..data.tables.column import Column
from ..features.attribution import is_opaque
from ..problem.predictor_model import Model
from .explain import Influence, explanation, legible_score
from .explain_terms import term_effects

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

#: At most so many rows are drawn, so many levels by name, and so many terms at each end.
_DOTS, _LEVELS, _TERMS = 3000, 15, 10
#: Names of so many characters fit under the axis. Others go down the side, wrapped at this width.
_SHORT, _WIDTH = 16, 36
_EFFECT = "added to the score"


def draw_effect(
    model: Model, influence: Influence | None, X: Matrix, position: int, ax: "Axes"
) -> "Axes":
    """Draw a dot for each row, and their means; or of text, a bar for each term that counts."""
    schema, X = model.inputs, X[np.random.default_rng(0).permutation(X.shape[0])[:_DOTS]]
    column, label = schema.column(position), schema.label(position)
    name = textwrap.fill(str(label), 2 * _WIDTH) if schema.labels else f"feature {label}"
    if influence is None and is_opaque(model.basis):
        raise UnavailableError("effect cannot see into this basis. Fit an estimator with it.")
    if column.kind == "text":
        _effect_of_terms(ax, term_effects(legible_score(model, influence), schema, position))
        ax.set_ylabel(f"term of {name}", parse_math=False)
        return ax
    parts = explanation(model, influence, X)
    values, effects = (to_dense(M[:, [position]]).ravel() for M in (X, parts))
    if column.kind == "category":
        axis = _effect_of_levels(ax, column, values, effects - effects.mean())
        axis.set_label_text(name, parse_math=False)
    else:
        _effect_of_quantity(ax, column, values, effects - effects.mean())
        ax.set_xlabel(name, parse_math=False)
    ax.legend()
    return ax


def _effect_of_quantity(ax: "Axes", column: Column, values: Array, effects: Array) -> None:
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
        label = f"mean where missing ({gaps.mean():.0%} of rows)"
        ax.axhline(effects[gaps].mean(), color="C3", linestyle="--", label=label)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set_ylabel(_EFFECT)


def _effect_of_levels(ax: "Axes", column: Column, codes: Array, effects: Array) -> "Axis":
    """Draw the levels in order of their means, and return the axis that names them."""
    named = zip(column.levels[:_LEVELS], column.codes, strict=False)
    levels = [(level or "(missing)", codes == code) for level, code in named]
    levels.append(("(others)", ~np.isin(codes, column.codes[:_LEVELS])))
    shown = sorted(
        ((effects[has].mean(), n, has) for n, has in levels if has.any()), key=lambda e: e[0]
    )
    means, names, members = zip(*shown, strict=True)
    places = np.select(members, list(range(len(names))))
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    is_upright = max(map(len, names)) <= _SHORT
    order = slice(None, None, 1 if is_upright else -1)
    x, y = (places + jitter, effects)[order]
    ax.scatter(x, y, s=5, color="C0", alpha=0.4, linewidths=0, label="rows")
    ax.plot(*(range(len(names)), means)[order], "C1o", label="mean")
    if not is_upright:
        _name_rows(ax, list(names))
        return ax.yaxis
    ax.set_xticks(range(len(names)), names, rotation=40, ha="right", parse_math=False)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set_ylabel(_EFFECT)
    return ax.xaxis


def _effect_of_terms(ax: "Axes", effects: dict[str, float]) -> None:
    ascending = list(effects)[::-1]
    terms = list(dict.fromkeys(ascending[:_TERMS] + ascending[-_TERMS:]))
    heights = [effects[term] for term in terms]
    ax.barh(range(len(terms)), heights, color=["C1" if each > 0 else "C0" for each in heights])
    _name_rows(ax, terms)


def _name_rows(ax: "Axes", names: list[str]) -> None:
    """Write names in full down the side, where long ones have room."""
    wrapped = [textwrap.fill(name, _WIDTH) for name in names]
    size = "x-small" if any("\n" in name for name in wrapped) else None
    ax.set_yticks(range(len(names)), wrapped, parse_math=False, fontsize=size)
    ax.axvline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set_xlabel(_EFFECT)
