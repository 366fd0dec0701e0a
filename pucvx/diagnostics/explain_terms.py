"""Which words of a column of text count, by what the model makes of each one alone."""

from ..data.errors import InputError
from ..data.tables.schema import Schema
from ..features.maps import ScoreMap

#: So many of the commonest words and pairs are tried.
_TRIED = 5000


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
