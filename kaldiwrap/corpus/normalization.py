"""Normalise transcripts from written to spoken form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kaldiwrap.corpus.utterance import Corpus, Problem, Utterance
from kaldiwrap.errors import InputError
from kaldiwrap.text.tokens import Word


class TranscribedUtterance(NamedTuple):
    utterance: Utterance  # Its `language` is always set.
    words: tuple[Word, ...]


def spoken_words(
    corpus: Corpus, languages: Sequence[str] | None = None
) -> tuple[list[TranscribedUtterance], list[Problem]]:
    """Normalise each transcript; also return the problems of those with no words (excluding `corpus.problems`).

    A missing language is identified from the text, among `languages` if specified.
    """
    from kaldiwrap.corpus.language_id import identify_utterance_languages
    from kaldiwrap.text.normalize import normalize

    unlabelled = [utterance for utterance in corpus.utterances if utterance.language is None]
    utt2lang = identify_utterance_languages(unlabelled, languages)
    transcribed, problems = [], []
    for utterance in corpus.utterances:
        language = utterance.language or utt2lang[utterance.id]
        try:
            words = tuple(normalize(utterance.text or "", language))
        except InputError as error:
            problems.append(Problem(utterance.id, error.message, utterance.origin))
            continue
        if words:
            labelled = utterance if utterance.language else replace(utterance, language=language)
            transcribed.append(TranscribedUtterance(labelled, words))
        else:
            problems.append(Problem(utterance.id, "its transcript has no spoken words", utterance.origin))
    return transcribed, problems
