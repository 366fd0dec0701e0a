"""Free text as a sparse block of tf-idf weights, by scikit-learn's vectoriser."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..privacy import LEAST_ROWS
from ..validation import check_choice
from .cells import Block, Cell, Cells, folded, spelled

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfVectorizer

#: Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each character is a token.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
#: The accents and vowel signs of other scripts, at which Python's \w would break a word.
_SIGNS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
#: A token is a word, or any other character: "?" and "!" say much about a comment.
_TOKEN = rf"(?:[^\W{_UNSPACED}]|[{_SIGNS}]){{1,40}}|\S"
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|(?<!\S)\W?(?:[^\W\d_]|[{_SIGNS}]){{2,}}(?=\W*(?:\s|$))")
_MARKUP = re.compile(r"<[^<>]*>|[\W_]")
#: The lengths of the terms of each kind, and how many of the commonest are kept. Pieces of words
#: join "nudge" with "nudging", in any language.
_KINDS = {"word": ((1, 2), 50_000), "char_wb": ((4, 4), 25_000)}

#: Prose has `_FEW_WORDS` a cell, and in a share of `_RARE_ROWS` a text that hardly recurs.
_FEW_WORDS = 3
_RARE_ROWS = 0.2
#: Or else it has `_MANY_WORDS` a cell, in more distinct texts than anyone would list as levels.
_MANY_WORDS = 8
_MANY_TEXTS = 100
#: The vocabulary is learned from `_SURVEYED` characters, of the most that a column may hold.
_SURVEYED = 20_000_000
MOST_CHARACTERS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The `terms` that an `analyzer` has found in enough rows, and the `idf` of each."""

    analyzer: str
    terms: tuple[str, ...]
    idf: Array

    def __post_init__(self) -> None:
        check_choice("analyzer", self.analyzer, tuple(_KINDS))

    def transform(self, texts: list[str]) -> sparse.csr_array:
        """Return a row of unit length for each text, or of zeros if it has none of the terms."""
        if not self.terms:
            return sparse.csr_array((len(texts), 0))
        return sparse.csr_array(self._vectorizer.transform(texts))

    def commonest(self, count: int) -> Array:
        """Return the positions of the terms that most texts have."""
        return np.argsort(self.idf, kind="stable")[:count]

    @cached_property
    def _vectorizer(self) -> "TfidfVectorizer":
        vectorizer = _vectorizer(self.analyzer).set_params(vocabulary=self.terms)
        vectorizer.idf_ = self.idf
        return vectorizer


def learn(cells: Cells) -> tuple[tuple[Vocabulary, ...], Block]:
    """Return the vocabularies of a column of training rows, words first, and its block."""
    texts = _texts(cells)
    learned = (_learned(analyzer, texts, cells.counts) for analyzer in _KINDS)
    vocabularies, blocks = zip(*learned, strict=True)
    return vocabularies, _joined(blocks, cells)


def read(cells: Cells, vocabularies: tuple[Vocabulary, ...]) -> Block:
    """Return the number of characters in each of some later rows, and their terms."""
    texts = _texts(cells)
    return _joined([each.transform(texts) for each in vocabularies], cells)


def is_prose(cells: Cells, sample: list[Cell]) -> bool:
    """Tell whether a column, of whose values this is a `sample`, holds free text."""
    words = [len(_WORD.findall(value[:500])) if isinstance(value, str) else 0 for value in sample]
    counts = cells.counts[[value is not None for value in cells.values]]
    if not words or np.mean(words) < _FEW_WORDS:
        return False
    is_varied = counts[counts <= 2].sum() >= _RARE_ROWS * counts.sum()
    return bool(is_varied or (np.mean(words) >= _MANY_WORDS and len(counts) >= _MANY_TEXTS))


def gist_of(text: Cell) -> str:
    """Return the letters and digits of a text, without its markup, case, spaces or punctuation."""
    return _MARKUP.sub("", html.unescape(spelled(text)).casefold())


def _learned(analyzer: str, texts: list[str], counts: Array) -> tuple[Vocabulary, sparse.csr_array]:
    """Return the terms that enough rows share, of `texts` that each fill some `counts` of rows."""
    from sklearn.preprocessing import normalize

    step = 1 + sum(map(len, texts)) // _SURVEYED
    vectorizer = _vectorizer(analyzer).set_params(max_features=_KINDS[analyzer][1])
    try:
        block = sparse.csr_array(vectorizer.fit_transform(texts[::step]))
    except ValueError:  # there is no term at all
        return Vocabulary(analyzer, (), np.empty(0)), sparse.csr_array((len(texts), 0))
    kept = counts[::step] @ (block > 0) >= LEAST_ROWS
    terms = tuple(vectorizer.get_feature_names_out()[kept])
    own = Vocabulary(analyzer, terms, vectorizer.idf_[kept])
    return own, normalize(block[:, kept]) if terms and step == 1 else own.transform(texts)


def _texts(cells: Cells) -> list[str]:
    texts = list(map(spelled, cells.values))
    if (size := cells.counts @ np.array([len(text) for text in texts])) > MOST_CHARACTERS:
        raise cells.error(
            f"holds {size:,} characters, and the limit is {MOST_CHARACTERS:,}. Fit on a "
            "sample of the rows, and score the others in batches."
        )
    return texts


def _joined(blocks: Sequence[sparse.csr_array], cells: Cells) -> Block:
    """Return the blocks side by side, still of unit length, with a row for each of the table's."""
    joined = sparse.csr_array(sparse.hstack(blocks, format="csr")) / np.sqrt(len(blocks))
    joined.sort_indices()
    lengths = np.array([len(folded(spelled(value))) or np.nan for value in cells.values])
    return Block(lengths[cells.of_row], joined[cells.of_row])


def _vectorizer(analyzer: str) -> "TfidfVectorizer":
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(
        analyzer=analyzer,
        preprocessor=folded,
        token_pattern=_TOKEN if analyzer == "word" else None,
        ngram_range=_KINDS[analyzer][0],
        sublinear_tf=True,
    )
