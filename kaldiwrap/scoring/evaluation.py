"""Evaluate hypotheses against references: WER, language ID errors, phrase accuracy and confidence calibration."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kaldiwrap.corpus import Problem
from kaldiwrap.scoring.wer import (
    AlignedPair,
    ErrorCounts,
    ErrorRate,
    Proportion,
    align_words,
    compute_percent,
    mark_correct_words,
)
from kaldiwrap.text.tokens import Word

NO_LANGUAGE = "none"
_NUM_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class ScoredUtterance:
    """An utterance that failed to decode has an empty `hypothesis`, and so counts as deletions."""

    id: str
    speaker: str | None
    language: str
    reference: Sequence[Word]
    recognised_language: str | None
    hypothesis: Sequence[Word]
    is_in_grammar: bool | None = None  # Whether the phrase list or grammar, if any, accepts `reference`.
    confidences: Sequence[float] = ()  # One per word of `hypothesis`.

    @cached_property
    def pairs(self) -> list[AlignedPair]:
        return align_words(*([word.spelling for word in words] for words in (self.reference, self.hypothesis)))

    @cached_property
    def errors(self) -> ErrorCounts:
        return ErrorCounts.from_alignment(self.pairs)


@dataclass(frozen=True)
class LanguageErrors:
    """Language identification errors, counted as by Weng et al. (1997). Field names are JSON keys."""

    word_miss: float  # The percentage of hypothesis words in a language that the reference lacks.
    sentence_miss: float  # The percentage of utterances with such a word.
    mixed: int  # The number of code-switched references.
    mixed_found: int  # How many of those have all their languages in the hypothesis.
    confusion: dict[str, dict[str, int]]  # Utterance counts by reference language, then hypothesis language.

    @classmethod
    def from_utterances(cls, utterances: Sequence[ScoredUtterance]) -> LanguageErrors:
        references = [{word.language for word in scored.reference} or {scored.language} for scored in utterances]
        hypotheses = [[word.language for word in scored.hypothesis] for scored in utterances]
        pairs = list(zip(references, hypotheses, strict=True))
        misses = [sum(language not in reference for language in hypothesis) for reference, hypothesis in pairs]
        mixed = [reference.issubset(hypothesis) for reference, hypothesis in pairs if len(reference) > 1]
        counts = Counter((scored.language, scored.recognised_language or NO_LANGUAGE) for scored in utterances)
        confusion: dict[str, dict[str, int]] = {}
        for (language, recognised_language), count in sorted(counts.items()):
            confusion.setdefault(language, {})[recognised_language] = count
        word_miss = compute_percent(sum(misses), sum(map(len, hypotheses)))
        sentence_miss = compute_percent(sum(map(bool, misses)), len(utterances))
        return cls(word_miss, sentence_miss, len(mixed), sum(mixed), confusion)


@dataclass(frozen=True)
class PhraseAccuracy:
    """Sentence-level results with a phrase list or grammar. Field names are JSON keys."""

    right: Proportion  # In-grammar utterances with no errors.
    rejected: Proportion  # False rejections of in-grammar utterances.
    accepted: Proportion  # False acceptances of out-of-grammar utterances.

    @classmethod
    def from_utterances(cls, utterances: Sequence[ScoredUtterance]) -> PhraseAccuracy:
        in_grammar = [scored for scored in utterances if scored.is_in_grammar]
        return cls(
            Proportion.from_outcomes([not scored.errors.total for scored in in_grammar]),
            Proportion.from_outcomes([not scored.hypothesis for scored in in_grammar]),
            Proportion.from_outcomes([bool(scored.hypothesis) for scored in utterances if not scored.is_in_grammar]),
        )


class CalibrationBin(NamedTuple):
    confidence: float  # The mean confidence.
    right: float  # The fraction of correct words.
    words: int


@dataclass(frozen=True)
class CalibrationStats:
    """Word confidence metrics: ROC AUC and expected calibration error (ECE)."""

    auc: float | None  # None unless there are both correct and incorrect words.
    calibration_error: float  # The word-weighted mean over the bins of |confidence - accuracy|.
    bins: list[CalibrationBin]

    @classmethod
    def from_confidences(cls, confidences: Sequence[float], is_correct: Sequence[bool]) -> CalibrationStats:
        values, correct = np.array(confidences), np.array(is_correct, bool)
        incorrect_values = np.sort(values[~correct])
        below, not_above = (incorrect_values.searchsorted(values[correct], side) for side in ("left", "right"))
        num_pairs = len(below) * len(incorrect_values)
        bin_indices = np.minimum((values * _NUM_CALIBRATION_BINS).astype(int), _NUM_CALIBRATION_BINS - 1)
        bins = [
            CalibrationBin(round(float(values[mask].mean()), 4), round(float(correct[mask].mean()), 4), int(mask.sum()))
            for mask in (bin_indices == index for index in np.unique(bin_indices))
        ]
        error = sum(word_bin.words * abs(word_bin.confidence - word_bin.right) for word_bin in bins) / len(values)
        auc = round(float((below + not_above).sum() / (2 * num_pairs)), 3) if num_pairs else None
        return cls(auc, round(error, 3), bins)


@dataclass(frozen=True)
class EvaluationScore(ErrorRate):
    language_accuracy: float

    @classmethod
    def from_utterances(cls, utterances: Sequence[ScoredUtterance]) -> EvaluationScore:
        num_correct = sum(utterance.language == utterance.recognised_language for utterance in utterances)
        rate = ErrorRate.from_counts([utterance.errors for utterance in utterances])
        return cls(**vars(rate), language_accuracy=compute_percent(num_correct, len(utterances)))


@dataclass(frozen=True)
class Evaluation:
    utterances: Sequence[ScoredUtterance]
    problems: Sequence[Problem]

    @cached_property
    def overall(self) -> EvaluationScore:
        return EvaluationScore.from_utterances(self.utterances)

    @cached_property
    def by_language(self) -> dict[str, EvaluationScore]:
        return self.score_groups(lambda utterance: utterance.language)

    @cached_property
    def language_errors(self) -> LanguageErrors:
        return LanguageErrors.from_utterances(self.utterances)

    @cached_property
    def matches(self) -> PhraseAccuracy | None:
        """None, unless a phrase list or grammar was used."""
        return None if self.utterances[0].is_in_grammar is None else PhraseAccuracy.from_utterances(self.utterances)

    @property
    def errors(self) -> list[ErrorCounts]:
        return [utterance.errors for utterance in self.utterances]

    @cached_property
    def confidence(self) -> CalibrationStats | None:
        """None if no word was recognised."""
        with_confidences = [utterance for utterance in self.utterances if utterance.confidences]
        confidences = [value for utterance in with_confidences for value in utterance.confidences]
        outcomes = [is_correct for utterance in with_confidences for is_correct in mark_correct_words(utterance.pairs)]
        return CalibrationStats.from_confidences(confidences, outcomes) if with_confidences else None

    def score_groups(self, get_group: Callable[[ScoredUtterance], str]) -> dict[str, EvaluationScore]:
        groups: dict[str, list[ScoredUtterance]] = defaultdict(list)
        for utterance in self.utterances:
            groups[get_group(utterance)].append(utterance)
        return {name: EvaluationScore.from_utterances(groups[name]) for name in sorted(groups)}

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self.overall) | {
            "languages": {language: dataclasses.asdict(score) for language, score in self.by_language.items()},
            "language_errors": dataclasses.asdict(self.language_errors),
            "matches": self.matches and dataclasses.asdict(self.matches),
            "confidence": self.confidence
            and {"auc": self.confidence.auc, "calibration_error": self.confidence.calibration_error},
            "problems": [{"id": problem.id, "reason": problem.reason} for problem in self.problems],
        }
