"""Telling the positives from the other rows at equal weight, which needs no prior."""

from dataclasses import replace

import numpy as np

from ..data.samples import MARKED, UNMARKED, Rows
from ..data.sampling import Sampling
from ..features.encoding import COMMON_LEVELS, encoded, ordered
from ..features.encoding_columnwise import Curves
from ..features.forest import grow_balanced_forest
from ..features.maps import ChainMap
from .blend import Member
from .split import Split, evenly

#: The trees of all folds together.
_TREES = 500
#: A forest's share is kept so far from 0 and 1 before its log-odds are taken.
_EDGE = 0.03
#: The link is tabulated at these shares.
_SHARES = np.linspace(0, 1, 65)


def balanced(rows: Rows) -> Rows:
    """Return one table that is half P and half the rest of U.

    There the PU risk at a prior of 1/2 is logistic regression, and its output is log(pos/rest).
    """
    positive = rows.marked | (rows.on("P") > 0)
    rest = ~positive * rows.on("U")
    weights = {"P": rows.on("P"), "U": rows.on("P") + rest / rest.sum()}
    kind = np.where(positive, MARKED, UNMARKED)
    return replace(rows, kind=kind, weights=weights, sampling=Sampling(single_sample=True))


def log_odds_link() -> Curves:
    """Return the link from a forest's share to finite log-odds."""
    odds = (_SHARES + _EDGE) / (1 - _SHARES + _EDGE)
    return Curves(0, "whole", 0.0, _SHARES, np.log(odds)[:, None])


def balanced_forests(split: Split, trust: float, rng: np.random.Generator) -> Member:
    """Return a forest for each fold, whose trees each get as many other rows as marks.

    With few marks, this does far better than weighting them.
    """
    some, rows = evenly(split.rows), split.validating.taken_from(split.rows)
    encoding, folds = encoded(some.schema, some.X, ordered, COMMON_LEVELS), split.folds
    features, numbers, forests = encoding.transform(rows.X), folds.numbers(split.validation), []
    for fold in numbers:
        own, count = folds.training(rows, fold), -(-_TREES // len(numbers))
        forest = grow_balanced_forest(
            features[own], rows.marked[own], rows.weight[own], count, log_odds_link(), rng
        )
        forests.append(ChainMap(encoding, forest))
    return Member.of_ensemble(split, forests, (), trust)
