"""Letter n-gram models of a language's spelling, for text language identification."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.formats.npz import Arrays, decode_code_points, load_arrays, save_arrays
from kaldiwrap.formats.ragged_array import Array, RaggedArray, build_alphabet, encode_code_points
from kaldiwrap.text.symbol_ngrams import SymbolNgrams, train_ngrams

_FILE_KIND = "letter model (format 1)"
_MAX_WORD_LETTERS = 60
_BATCH_SIZE = 4096
_UNKNOWN_LETTER_COST = 4.0  # nats; one n-gram symbol represents all OOV letters, and each is only one of them


@dataclass(frozen=True, eq=False)
class LetterModel:
    alphabet: str
    ngrams: SymbolNgrams

    @classmethod
    def train(cls, words: Iterable[str], order: int = 6, max_ngrams: int | None = None) -> LetterModel:
        """Train on `words`, which may also be names or lines of text. Repetitions are counted."""
        parts = [part for word in words for part in split_letter_runs(word)]
        if not parts:
            raise InputError("there are no words to learn the language's spelling from")
        alphabet = build_alphabet(parts)
        sequences = RaggedArray.from_words(parts, alphabet)
        return cls(alphabet, train_ngrams(sequences, len(alphabet) + 2, order, max_ngrams))

    def save(self, path: str | PathLike[str]) -> None:
        save_arrays(Path(path), _FILE_KIND, {"alphabet": encode_code_points(self.alphabet), **self.ngrams.to_arrays()})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> LetterModel:
        def build_model(arrays: Arrays) -> LetterModel:
            alphabet = decode_code_points(arrays["alphabet"])
            return cls(alphabet, SymbolNgrams.from_arrays(arrays, len(alphabet) + 2))

        return load_arrays(Path(path), _FILE_KIND, build_model)


class LetterModelScorer:
    """Scores several letter models in one pass, at little more than the cost of one."""

    def __init__(self, models: Sequence[LetterModel]) -> None:
        self._ngrams, self._start_states = SymbolNgrams.stack_tries([model.ngrams for model in models])
        self._alphabet = build_alphabet(model.alphabet for model in models)
        letters = [f" {self._alphabet} "]  # The spaces are placeholders for the boundary and OOV symbols.
        self._symbols = np.array([RaggedArray.from_words(letters, model.alphabet).symbols for model in models])
        self._is_unknown = self._symbols == self._symbols[:, -1:]

    def score_words(self, words: Sequence[str]) -> tuple[Array, Array]:
        """Return the log probabilities and OOV letter counts of `words`, each (num_models, num_words)."""
        count = len(self._start_states)
        scores, oov_counts = np.empty((2, count, len(words)))
        for start in range(0, len(words), _BATCH_SIZE):
            span = slice(start, start + _BATCH_SIZE)
            batch = RaggedArray.from_words(words[span], self._alphabet)
            tiled = RaggedArray(self._symbols.take(batch.symbols, axis=1).ravel(), np.tile(batch.lengths, count))
            start_states = self._start_states.repeat(len(batch))
            scores[:, span] = self._ngrams.score_sequences(tiled, start_states).reshape(count, -1)
            oov_counts[:, span] = np.add.reduceat(self._is_unknown[:, batch.symbols], batch.starts, axis=1)
        return scores - _UNKNOWN_LETTER_COST * oov_counts, oov_counts


def split_letter_runs(text: str) -> list[str]:
    """Return the case-folded runs of letters in `text`, truncated to _MAX_WORD_LETTERS."""
    if not (text.isascii() and text.isalpha()):
        text = unicodedata.normalize("NFKC", text).translate({ord(c): _map_character(c) for c in set(text)})
    return [part[:_MAX_WORD_LETTERS] for part in text.casefold().split()]


@cache
def _map_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # a soft hyphen or a joiner
        return ""
    return character if category[0] in "LM" else " "
