"""Forests on the labelled rows alone: the marks and the finds, against the checked negatives."""

import numpy as np

from ..features.encoding import COMMON_LEVELS, encoded, ordered
from ..features.forest import grow_forest
from ..features.maps import ChainMap
from .blend import Member
from .forests_balanced import log_odds_link
from .split import Split, evenly

#: Each fold has so many trees, with so many rows to a leaf. True labels can bear small leaves.
_TREES, _LEAF = 60, 3


def labelled_forests(split: Split, rng: np.random.Generator) -> Member:
    """Return a forest for each fold, which scores log-odds. Together they score new rows."""
    ledger = split.sample.ledger
    some, rows = evenly(split.rows), split.sample.take(split.sample.marked | ledger.settled)
    encoding = encoded(some.schema, some.X, ordered, COMMON_LEVELS)
    features, ledger = encoding.transform(rows.X), rows.ledger
    positive = rows.marked | ledger.found
    # Many marks must not drown the checked rows, which alone show what the marks have missed.
    weight = np.where(rows.marked, min(ledger.settled.sum() / rows.marked.sum(), 1), 1.0)
    link = log_odds_link()
    forests = []
    for fold in split.folds.numbers(split.validation):
        own = split.folds.training(rows, fold)
        forest = grow_forest(
            features[own], 1.0 * positive[own], weight[own], _TREES, link, rng, _LEAF
        )
        forests.append(ChainMap(encoding, forest))
    return Member.of_ensemble(split, forests, (), 1.0)
