"""Estimate pronunciation and word-dependent silence probabilities from alignments.

After Chen, Xu, Wu, Povey and Khudanpur, "Pronunciation and silence probability modeling for ASR" (2015).
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kaldiwrap.errors import InputError
from kaldiwrap.formats.kaldi_text import read_rows, write_rows
from kaldiwrap.lang.dictionary import Dictionary, SilenceProbs

_SMOOTHING = 2  # λ2 and λ3 in the paper.
_PROBABILITY_FLOOR = 0.01


class PronouncedWord(NamedTuple):
    """A word and its realised phones, without position suffixes."""

    word: str
    phones: tuple[str, ...]


SILENCE_WORD = "<eps>"
_SENTENCE_BOUNDARY = PronouncedWord("<s>", ())  # The end of one sentence and the start of the next.
_UNSEEN_WORD = PronouncedWord(SILENCE_WORD, ())  # Stores the overall silence probability.


@dataclass(frozen=True)
class PronunciationStats:
    """The count and silence probabilities of each pronunciation; valid for any dictionary with the same phones."""

    entries: Mapping[PronouncedWord, tuple[int, SilenceProbs]]

    @classmethod
    def from_utterances(cls, utterances: Iterable[Iterable[PronouncedWord]]) -> PronunciationStats:
        """Estimate from word sequences in which `SILENCE_WORD` marks silence."""
        bigrams: Counter[tuple[PronouncedWord, bool, PronouncedWord]] = Counter()
        for utterance in utterances:
            previous, has_silence = _SENTENCE_BOUNDARY, False
            for word in (*utterance, _SENTENCE_BOUNDARY):
                if word.word == SILENCE_WORD:
                    has_silence = True
                else:
                    bigrams[previous, has_silence, word] += 1
                    previous, has_silence = word, False
        if not bigrams:
            raise InputError("there are no aligned utterances to count pronunciations in")
        counts, silences_after, silences_before = (Counter[PronouncedWord]() for _ in range(3))
        for (previous, has_silence, word), count in bigrams.items():
            counts[previous] += count
            silences_after[previous] += has_silence * count
            silences_before[word] += has_silence * count
        overall = _clip_probability(silences_after.total() / counts.total())
        probs = {
            word: _clip_probability((silences_after[word] + _SMOOTHING * overall) / (count + _SMOOTHING))
            for word, count in counts.items()
        }
        expected: defaultdict[PronouncedWord, float] = defaultdict(float)
        for (previous, _, word), count in bigrams.items():
            expected[word] += count * probs[previous]
        entries = {_UNSEEN_WORD: (0, SilenceProbs(overall))}
        for word, count in sorted(counts.items()):
            silence_correction = (silences_before[word] + _SMOOTHING) / (expected[word] + _SMOOTHING)
            nonsilence_correction = (count - silences_before[word] + _SMOOTHING) / (count - expected[word] + _SMOOTHING)
            corrections = max(silence_correction, _PROBABILITY_FLOOR), max(nonsilence_correction, _PROBABILITY_FLOOR)
            entries[word] = count, SilenceProbs(probs[word], *corrections)
        return cls(entries)

    def apply_to_dictionary(self, dictionary: Dictionary, with_silence_probs: bool = True) -> Dictionary:
        """Re-estimate `dictionary`. Its probabilities act as pseudo-counts, so unseen words keep theirs.

        Each word's most probable pronunciation gets probability 1, as in Kaldi.
        """
        unseen = self.entries[_UNSEEN_WORD]
        stats = [self.entries.get(PronouncedWord(entry.word, entry.phones), unseen) for entry in dictionary.entries]
        max_counts: defaultdict[str, float] = defaultdict(float)
        for entry, (count, _) in zip(dictionary.entries, stats, strict=True):
            max_counts[entry.word] = max(max_counts[entry.word], count + entry.probability)
        entries = []
        for entry, (count, probs) in zip(dictionary.entries, stats, strict=True):
            probability = (count + entry.probability) / max_counts[entry.word]
            entries.append(entry._replace(probability=probability, silence_probs=probs if with_silence_probs else None))
        if not with_silence_probs:
            return replace(dictionary, entries=entries, sentence_silence_probs=None)
        overall, sentence_probs = unseen[1].probability, self.entries[_SENTENCE_BOUNDARY][1]
        return replace(dictionary, entries=entries, silence_probability=overall, sentence_silence_probs=sentence_probs)

    def tie_homophones(self, vocabulary: Iterable[PronouncedWord]) -> PronunciationStats:
        """Give homophones the silence probabilities of the most frequent one, so that silence favours none."""
        by_count = sorted(self.pronunciations, key=lambda word: self.entries[word][0])
        probs_by_phones = {word.phones: self.entries[word][1] for word in by_count}
        tied_entries = {
            word: (self.entries[word][0] if word in self.entries else 0, probs_by_phones[word.phones])
            for word in vocabulary
            if word.phones in probs_by_phones
        }
        return PronunciationStats({**self.entries, **tied_entries})

    @property
    def pronunciations(self) -> list[PronouncedWord]:
        return [word for word in self.entries if word.phones]

    def rename_words(self, rename: Callable[[str], str]) -> PronunciationStats:
        words = (word._replace(word=rename(word.word)) if word.phones else word for word in self.entries)
        return PronunciationStats(dict(zip(words, self.entries.values(), strict=True)))

    def get_cache_identity(self) -> object:
        return list(self.entries.items())

    def save(self, path: Path) -> None:
        rows = (
            [word, count, *(f"{value:.6g}" for value in probs), *phones]
            for (word, phones), (count, probs) in self.entries.items()
        )
        write_rows(path, rows)

    @classmethod
    def load(cls, path: Path) -> PronunciationStats:
        try:
            entries = {}
            for word, count, probability, silence_correction, nonsilence_correction, *phones in read_rows(path):
                probs = SilenceProbs(float(probability), float(silence_correction), float(nonsilence_correction))
                entries[PronouncedWord(word, tuple(phones))] = int(count), probs
            if not entries.keys() >= {_UNSEEN_WORD, _SENTENCE_BOUNDARY}:
                raise ValueError("it is truncated")
        except ValueError as error:
            raise InputError(f"is damaged: {error}", path) from error
        return cls(entries)


def _clip_probability(probability: float) -> float:
    return min(max(probability, _PROBABILITY_FLOOR), 1 - _PROBABILITY_FLOOR)
