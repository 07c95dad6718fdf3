"""Word and phone error rates of a G2P model. A match with any of a word's reference variants is correct."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kaldiwrap.errors import InputError
from kaldiwrap.lexicon.g2p.model import G2pModel
from kaldiwrap.text.characters import fold


class MispredictedWord(NamedTuple):
    word: str
    expected: tuple[str, ...]  # The reference variant nearest to the prediction.
    predicted: tuple[str, ...]


class G2pAccuracy(NamedTuple):
    num_words: int
    word_error_rate: float
    phone_error_rate: float
    n_best_error_rate: float
    errors: list[MispredictedWord]


def evaluate(model: G2pModel, entries: Iterable[tuple[str, Sequence[str]]], n_best: int = 1) -> G2pAccuracy:
    """Return error rates as fractions. A word without a prediction counts as an error, with all phones deleted."""
    from kaldialign import edit_distance

    references: dict[str, list[tuple[str, ...]]] = {}
    for word, phones in entries:
        if phones:
            references.setdefault(fold(word), []).append(tuple(phones))
    if not references:
        raise InputError("there are no pronunciations to compare with")
    errors = []
    num_edits = num_phones = n_best_errors = 0
    predictions = model.predict(list(references), n_best)
    for (word, variants), hypotheses in zip(references.items(), predictions, strict=True):
        best = hypotheses[0][0] if hypotheses else ()
        distance, nearest = min((edit_distance(variant, best)["total"], variant) for variant in variants)
        num_edits += distance
        num_phones += len(nearest)
        n_best_errors += not any(phones in variants for phones, _ in hypotheses)
        if distance:
            errors.append(MispredictedWord(word, nearest, best))
    num_words = len(references)
    return G2pAccuracy(num_words, len(errors) / num_words, num_edits / num_phones, n_best_errors / num_words, errors)
