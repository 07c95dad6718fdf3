"""Compound words: frequent sequences of short words, such as `il_y_a`, that become one language model token."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress, count, pairwise

import numpy as np
from numpy.typing import NDArray

from kaldiwrap.errors import InputError
from kaldiwrap.text.tokens import UNKNOWN_WORD, Word

JOINER = "_"
MAX_COMPOUND_WORDS = 5
MAX_WORD_LETTERS = 5
MAX_WORD_PHONES = 3
_RATES_PER_MILLION = {2: 150, 3: 50, 4: 20, 5: 10}  # default thresholds, by number of words
_MIN_DEFAULT_COUNT = 5  # prevents every sequence of a small text from becoming a compound
_LINE_END = "\0"

PhoneCounts = Mapping[str, int] | Callable[[str], int | None]


def find_compounds(
    text: Iterable[str], phone_counts: PhoneCounts, thresholds: Mapping[int, int] | None = None
) -> dict[str, int]:
    """Return the compounds of conditioned `text` with their counts, most frequent first.

    `phone_counts` gives each word's pronunciation length; words without one are excluded.
    `thresholds` maps a number of words to its minimum count; the default is proportional to the size of `text`.
    """
    if thresholds and not all(2 <= length <= MAX_COMPOUND_WORDS and limit > 0 for length, limit in thresholds.items()):
        raise InputError(f"thresholds are counts of at least 1, for sequences of 2 to {MAX_COMPOUND_WORDS} words")
    words, stream = _encode_text(text)
    if not thresholds:
        millions = np.count_nonzero(stream) / 1e6
        thresholds = {n: max(_MIN_DEFAULT_COUNT, math.ceil(rate * millions)) for n, rate in _RATES_PER_MILLION.items()}
    count_phones = phone_counts.get if isinstance(phone_counts, Mapping) else phone_counts
    is_eligible = np.bincount(stream, minlength=len(words)) >= min(thresholds.values())
    for word_id in np.flatnonzero(is_eligible):
        word = words[word_id]
        is_eligible[word_id] = word_id and _has_few_letters(word) and 0 < (count_phones(word) or 0) <= MAX_WORD_PHONES

    compound_counts = {}
    starts = np.flatnonzero(is_eligible[stream])
    prefixes = stream[starts].astype(np.int64)
    for length in range(2, max(thresholds) + 1):
        last = stream[starts + length - 1]  # in range, because the stream ends with a line end
        starts, keys = starts[is_eligible[last]], (prefixes * len(words) + last)[is_eligible[last]]
        _, first_indices, prefixes, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        for index in np.flatnonzero(counts >= thresholds.get(length, math.inf)):
            start = starts[first_indices[index]]
            sequence = [Word.from_token(words[word_id], "") for word_id in stream[start : start + length]]
            spellings, languages = zip(*sequence, strict=True)
            if len(set(languages)) == 1:  # a compound has one language tag, as in il_y_a@fr, or none
                compound_counts[_make_token(JOINER.join(spellings), languages[0])] = int(counts[index])
        # No sequence is more frequent than its prefix.
        is_frequent = counts[prefixes] >= min(limit for n, limit in thresholds.items() if n >= length)
        starts, prefixes = starts[is_frequent], prefixes[is_frequent]
    return dict(sorted(compound_counts.items(), key=lambda item: (-item[1], item[0])))


def split(token: str) -> list[str]:
    """Split a compound `token` into words, each with the compound's language tag if it has one."""
    spelling, language = Word.from_token(token, "")
    parts = spelling.split(JOINER)
    return [_make_token(part, language) for part in parts] if all(parts) else [token]


def join(text: Iterable[str], compounds: Iterable[str]) -> Iterator[str]:
    """Replace `compounds` in lines or blocks of `text` with single tokens, by leftmost-longest matching."""
    tokens = {tuple(words): token for token in compounds if len(words := split(token)) > 1}
    max_lengths = {words[:2]: len(words) for words in sorted(tokens, key=len)}
    for block in text:
        words = block.replace("\n", " \n ").split(" ")
        next_index = 0
        for index in list(compress(count(), map(max_lengths.__contains__, pairwise(words)))):
            if index < next_index:
                continue
            for length in range(max_lengths[words[index], words[index + 1]], 1, -1):
                if compound := tokens.get(sequence := tuple(words[index : index + length])):
                    next_index = index + len(sequence)
                    words[index:next_index] = [compound] + [""] * (len(sequence) - 1)
                    break
        yield " ".join(filter(None, words)).replace(" \n", "\n").replace("\n ", "\n")


def _make_token(spelling: str, language: str) -> str:
    return Word(spelling, language).token if language else spelling


def _has_few_letters(token: str) -> bool:
    spelling = Word.from_token(token).spelling
    return spelling != UNKNOWN_WORD and JOINER not in spelling and sum(map(str.isalpha, spelling)) <= MAX_WORD_LETTERS


def _encode_text(text: Iterable[str]) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct words, and `text` as word IDs with 0 at the end of each line."""
    word_ids: dict[str, int] = defaultdict(count(1).__next__, {_LINE_END: 0})
    chunks = [np.zeros(1, np.int32)]
    for block in text:
        words = f"{block}\n".replace("\n", f" {_LINE_END} ").split()
        chunks.append(np.fromiter(map(word_ids.__getitem__, words), np.int32, len(words)))
    return list(word_ids), np.concatenate(chunks)
