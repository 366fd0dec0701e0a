"""The member that reads free text: a logistic regression on its terms and its main topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ..data.arrays import Array, Matrix, column_moments
from ..data.scenario import Scenario
from ..data.tables.schema import Schema
from ..features.encoding import TableMap, terms_in
from ..features.maps import ChainMap, FeatureMap, ScoreMap, UnitMap
from ..problem.builders import risk_problem
from ..problem.predictor import Predictor
from .blend import Member
from .search import Search, Setting, log_likelihood
from .split import Split, balanced

#: So many principal axes of the terms are features too. A few marks then speak for all the words
#: that go with theirs.
_TOPICS = 50
#: The total standard deviation of those features.
_TOPIC_SPREAD = 0.5
#: Among several columns of text, each weighs its usual number of terms to this power.
_BY_LENGTH = 0.25
#: The blend's trust in the text.
_TRUST = 6.0
#: The blend's freedom to depart from that trust is wide, since text may say all or nothing.
_FREEDOM = 3.0
#: The ridges to try, for each mark. A ridge stands for a prior belief.
_RIDGES = (0.3, 0.1, 0.03, 0.01)


def text_member(search: Search, split: Split, ridges: Sequence[float] = _RIDGES) -> Member:
    """Return the log-odds of P against the other rows, at equal weight, by their text alone."""
    basis = _topics(split)
    split = split.mapped(balanced)
    build = partial(risk_problem, scenario=Scenario(0.5), loss="logistic")
    lams = [ridge / split.sample.is_marked.sum() for ridge in ridges]
    setting = Setting({}, basis, build, lams, names_features=True)
    best = search.run(split, [setting], partial(log_likelihood, 0.5), "text")[0]
    solution, held_out = search.refit(split, best, split.rows, split.rows)
    final, *of_folds = map(basis.folded, (solution, *held_out.models))
    return Member(final, tuple(of_folds), held_out.outputs, _TRUST, _FREEDOM)


def has_text(split: Split) -> bool:
    """Tell whether the rows have any terms."""
    return bool(terms_in(split.rows.schema))


@dataclass(frozen=True, eq=False)
class _Topics:
    """Some `terms`, `joined` across columns, and then their places on some `axes`."""

    terms: FeatureMap
    joined: sparse.csr_array
    axes: Array

    @property
    def size(self) -> int:
        return sum(self.axes.shape)

    def transform(self, X: Matrix) -> Matrix:
        terms = self.terms.transform(X) @ self.joined
        return sparse.hstack([terms, sparse.csr_array(terms @ self.axes)], format="csr")

    def folded(self, model: Predictor) -> ScoreMap:
        """Return the score of a model on these features, as one weight for each term."""
        own, of_topics = np.split(model.coef, [len(self.axes)])
        return ScoreMap(self.terms, self.joined @ (own + self.axes @ of_topics), model.intercept)


def _topics(split: Split) -> _Topics:
    from sklearn.utils.extmath import randomized_svd

    schema = split.rows.schema
    blocks = TableMap(terms_in(schema), schema.count, is_sparse=True)
    terms: FeatureMap = blocks
    joined = _joining(schema)
    if len(blocks.encodings) > 1:
        # Several columns are read as one text, so a title alone says as much as one with a body.
        counts = np.bincount(blocks.sources, (blocks.transform(split.sample.X) != 0).sum(axis=0))
        joined = sparse.csr_array(
            sparse.diags_array((counts[blocks.sources] + 1) ** _BY_LENGTH) @ joined
        )
        terms = ChainMap(blocks, UnitMap(joined))
    X = terms.transform(split.sample.X) @ joined
    axes = randomized_svd(X, min(_TOPICS, *X.shape), n_iter=2, random_state=0)[2].T
    variance = column_moments(X @ axes, np.ones(X.shape[0]))[1].sum()
    return _Topics(terms, joined, axes * _TOPIC_SPREAD / np.sqrt(variance or 1.0))


def _joining(schema: Schema) -> sparse.csr_array:
    """Return the matrix that adds up a term over columns: a title's word is an abstract's too."""
    vocabularies = (each for column in schema.columns or () for each in column.vocabularies)
    numbers: dict[tuple[str, str], int] = {}
    joined = [
        numbers.setdefault((v.analyzer, t), len(numbers)) for v in vocabularies for t in v.terms
    ]
    return sparse.csr_array((np.ones(len(joined)), joined, np.arange(len(joined) + 1)))
