"""An in-memory Kaldi dict directory: the input from which a lang directory is built."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kaldiwrap.errors import InputError
from kaldiwrap.text.tokens import UNKNOWN_WORD

SILENCE = "SIL"
SPOKEN_NOISE = "SPN"
NONSILENCE_POSITIONS = ("_B", "_E", "_I", "_S")
SILENCE_POSITIONS = ("", *NONSILENCE_POSITIONS)


class SilenceProbs(NamedTuple):
    """The probability of silence after a word, and the word's correction factors after silence and non-silence."""

    probability: float
    silence_correction: float = 1.0
    nonsilence_correction: float = 1.0


class DictionaryEntry(NamedTuple):
    word: str
    phones: tuple[str, ...]
    probability: float = 1.0
    silence_probs: SilenceProbs | None = None


@dataclass(frozen=True)
class Dictionary:
    """Each group of `nonsilence_phones` shares a tree root. `extra_questions` are phone sets.

    `sentence_silence_probs` applies to the sentence boundary, and enables word-dependent silence probabilities.
    """

    entries: Sequence[DictionaryEntry]
    nonsilence_phones: Sequence[Sequence[str]]
    extra_questions: Sequence[Sequence[str]] = ()
    silence_phones: Sequence[Sequence[str]] = ((SILENCE,), (SPOKEN_NOISE,))
    optional_silence: str = SILENCE
    oov_word: str = UNKNOWN_WORD
    silence_probability: float = 0.5
    sentence_silence_probs: SilenceProbs | None = None

    def __post_init__(self) -> None:
        phone_set = {phone for group in (*self.nonsilence_phones, *self.silence_phones) for phone in group}
        for word, phones, _, _ in self.entries:
            if is_reserved_word(word):
                raise InputError(f"{word} is one of Kaldi's own symbols and cannot be a word")
            if not phone_set.issuperset(phones):
                raise InputError(f"{word} has the unknown phone {min(set(phones) - phone_set)}")

    def __str__(self) -> str:
        num_words = len({entry.word for entry in self.entries})
        suffix = " and silence probabilities" if self.sentence_silence_probs else ""
        return f"{num_words:,} words, with {len(self.entries):,} pronunciations{suffix}"

    def get_silence_probs(self, entry: DictionaryEntry) -> SilenceProbs:
        return entry.silence_probs or SilenceProbs(self.silence_probability)


def is_reserved_word(word: str) -> bool:
    return word in ("<eps>", "<s>", "</s>") or (word.startswith("#") and word[1:].isdigit())


def add_position_suffixes(phones: Sequence[str]) -> tuple[str, ...]:
    """Add Kaldi's word-position suffixes: `_B`, `_I` and `_E`, or `_S` for a single phone."""
    if len(phones) == 1:
        return (f"{phones[0]}_S",)
    return (f"{phones[0]}_B", *[f"{phone}_I" for phone in phones[1:-1]], f"{phones[-1]}_E")


def strip_position_suffix(phone: str) -> str:
    return phone[:-2] if phone.endswith(NONSILENCE_POSITIONS) else phone


def assign_disambig_indices(entries: Sequence[DictionaryEntry], position_dependent: bool = True) -> list[int]:
    """Number homophones from 1, and prefixes of other entries unless `position_dependent`; the rest get 0."""
    totals = Counter(entry.phones for entry in entries)
    ambiguous = {phones for phones, total in totals.items() if total > 1}
    if not position_dependent:
        ambiguous |= {phones for phones, following in pairwise(sorted(totals)) if following[: len(phones)] == phones}
    counts: Counter[tuple[str, ...]] = Counter()
    indices = []
    for entry in entries:
        if entry.phones in ambiguous:
            counts[entry.phones] += 1
        indices.append(counts.get(entry.phones, 0))
    return indices
