"""What each input column, and each word, adds to a model's scores, and the plot of it."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from ..data.arrays import (
    TINY,
    Array,
    Matrix,
    ReadOnlyArrays,
    column_moments,
    issparse,
    row_blocks,
    scaled_columns,
    stack_rows,
    to_dense,
)
from ..data.errors import InputError, UnavailableError, import_extra
from ..data.samples import PUData
from ..data.tables.column import Column
from ..data.tables.schema import Schema
from ..features.attribution import contributions, is_opaque
from ..features.encoding import bent, encoded, with_terms
from ..features.maps import FeatureMap, LinearMap, ScoreMap
from ..problem.predictor import Predictor
from ..tuning.split import evenly

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

#: So many training rows show what a column adds on average, and how much that varies.
_ROWS = 1000
#: The root of the ridge that keeps a stand-in smooth.
_DAMPING = 0.5
#: Splitting a row's score holds about so many numbers at once, one for each centre of a kernel.
_WORKING_WIDTH = 256
#: So many of the commonest words and pairs are tried.
_TRIED = 5000
#: A plot shows at most so many rows.
_DOTS = 3000
#: It shows so many levels by name.
_LEVELS = 15
#: It shows so many terms at each end.
_TERMS = 10
#: Names of so many characters fit under the axis.
_SHORT = 16
#: Longer names go down the side, wrapped at this width.
_WIDTH = 36
_EFFECT = "added to the score"


@dataclass(frozen=True, eq=False)
class StandIn:
    """An `additive` model near one that cannot be seen into, and each column's share in it."""

    additive: ScoreMap
    shares: Array


@dataclass(frozen=True, eq=False)
class Influence(ReadOnlyArrays):
    """The `mean` and `spread` of what the `columns` add to the output. The others add nothing.

    A model that cannot be seen into has a `stand_in`.
    """

    columns: Array
    mean: Array
    spread: Array
    stand_in: StandIn | None = None

    @classmethod
    def of(cls, model: Predictor, rows: PUData) -> "Influence":
        """Measure a model on its unlabeled training rows."""
        chosen = np.flatnonzero(rows.is_unlabeled)
        stand_in = _stand_in(model, evenly(rows)) if is_opaque(model.basis) else None
        # Sparse parts are measured on all rows, since a sample would miss rare words.
        if not issparse(_parts(model, stand_in, rows.X[:1])):
            chosen = np.random.default_rng(0).permutation(chosen)[:_ROWS]
        parts = _parts(model, stand_in, rows.X[chosen])
        mean, variance = column_moments(parts, rows.on("U")[chosen])
        columns = np.flatnonzero((mean != 0) | (variance != 0))
        return cls(columns, mean[columns], np.sqrt(variance[columns]), stand_in)

    def shares(self, count: int) -> Array:
        """Return each of `count` columns' share of the spreads."""
        shares = np.zeros(count)
        shares[self.columns] = self.spread / (self.spread.sum() or 1.0)
        return shares


def explanation(model: Predictor, influence: Influence | None, X: Matrix) -> Matrix:
    """Return what each column adds to the decision; from its mean, if the result is dense."""
    parts = _parts(model, influence.stand_in if influence else None, X)
    if influence is not None and not issparse(parts):
        parts[:, influence.columns] -= influence.mean
    return parts * _slope(model)


def legible_score(model: Predictor, influence: Influence | None) -> ScoreMap:
    """Return the decision, less a constant, in a form that needs no cells of the user's."""
    stand_in = influence.stand_in if influence else None
    own = stand_in.additive if stand_in else ScoreMap(model.basis, model.coef, 0.0)
    return ScoreMap(own.basis, own.coef * _slope(model), 0.0)


def _slope(model: Predictor) -> float:
    return float(np.diff(model._decision(np.array([0.0, 1.0])))[0])


def _parts(model: Predictor, stand_in: StandIn | None, X: Matrix) -> Matrix:
    def of_block(rows: Matrix) -> Matrix:
        if stand_in is None:
            return contributions(model.basis, model.coef, rows)
        parts = contributions(stand_in.additive, np.ones(1), rows)
        rest = model._output(rows) - stand_in.additive.transform(rows)[:, 0]
        return parts + _shared_out(rest, rows, stand_in.shares)

    return stack_rows([of_block(X[block]) for block in row_blocks(X.shape[0], _WORKING_WIDTH)])


def _stand_in(model: Predictor, rows: PUData) -> StandIn:
    """Return the additive model that is nearest to the outputs on some rows, by least squares."""
    basis: FeatureMap = LinearMap(rows.schema.count)
    if not issparse(rows.X):
        basis = with_terms(rows.schema, encoded(rows.schema, rows.X, bent))
    features = basis.transform(rows.X)
    outputs = model._output(rows.X)
    design = sparse.hstack([sparse.csr_array(features), np.ones((len(rows), 1))], format="csr")
    coef = lsmr(design, outputs - outputs.mean(), damp=_DAMPING)[0]
    additive = ScoreMap(basis, coef[:-1], float(coef[-1] + outputs.mean()))
    parts = contributions(additive, np.ones(1), rows.X)
    return StandIn(additive, np.sqrt(column_moments(parts, rows.weight)[1]) + TINY)


def _shared_out(rest: Array, X: Matrix, shares: Array) -> Matrix:
    """Split what a stand-in has missed by the columns' `shares`; in sparse rows, those filled."""
    sizes = scaled_columns(1.0 * (X != 0) if issparse(X) else np.ones(X.shape), shares)
    return sparse.diags_array(rest / np.maximum(sizes.sum(axis=1), TINY)) @ sizes


def term_effects(score: ScoreMap, schema: Schema, position: int) -> dict[str, float]:
    """Return how far each term moves a `score` from that of a text with no known term, most first.

    The other columns, and the length of the text, are held at typical values.
    """
    if (column := schema.column(position)).kind != "text":
        raise InputError(
            f"column={schema.label(position)!r} was read as {column}, and has no terms. Print "
            "schema_ to see which columns are text."
        )
    words = column.vocabularies[0]
    texts = ["", *(words.terms[j] for j in words.commonest(_TRIED))]
    X = schema.typical_rows(len(texts), {position: texts})
    empty, *scores = score.transform(X)[:, 0].tolist()
    effects = ((text, each - empty) for text, each in zip(texts[1:], scores, strict=True))
    return dict(sorted(effects, key=lambda pair: -pair[1]))


def draw_effect(
    model: Predictor, influence: Influence | None, X: Matrix, position: int, ax: "Axes"
) -> "Axes":
    """Draw a dot for each row, and their means; or of text, a bar for each term that counts."""
    schema = model._inputs
    X = X[np.random.default_rng(0).permutation(X.shape[0])[:_DOTS]]
    column = schema.column(position)
    label = schema.label(position)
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
    x = values[~gaps]
    y = effects[~gaps]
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
    shown = [(effects[has].mean(), name, has) for name, has in levels if has.any()]
    means, names, members = zip(*sorted(shown, key=lambda each: each[0]), strict=True)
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
