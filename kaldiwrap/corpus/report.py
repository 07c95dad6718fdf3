"""The report of `kaldiwrap check`, as text or JSON: corpus statistics, lexicon coverage and OOV words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from kaldiwrap.corpus.normalization import TranscribedUtterance
from kaldiwrap.corpus.summary import CorpusSummary, format_count, get_speaker_count_warning, summarize_corpus
from kaldiwrap.corpus.utterance import Problem
from kaldiwrap.corpus.validation import CorpusValidationResult
from kaldiwrap.text.tokens import UNKNOWN_LANGUAGE, Word

_MAX_PREDICTED_WORDS_SHOWN = 40
_MAX_UNPRONOUNCED_WORDS_SHOWN = 100
_TRUSTED_SOURCES = ("user", "dictionary", "rules")


class OovWord(NamedTuple):
    word: str
    language: str
    occurrences: int
    utterance: str  # The id of the first utterance with the word.
    note: str  # The source of the predicted pronunciation, or why there is none.


@dataclass(frozen=True)
class LexiconCoverage:
    """Field names are keys of the JSON report. Lists are sorted by descending frequency."""

    running_words: int
    distinct_words: int
    sources: dict[str, int]  # The number of distinct words per pronunciation source.
    guessed: list[OovWord]  # OOV words with a predicted (G2P) pronunciation.
    unpronounced: list[OovWord]

    @property
    def is_mostly_unpronounced(self) -> bool:
        return 2 * sum(word.occurrences for word in self.unpronounced) > self.running_words


def compute_lexicon_coverage(
    utterances: Sequence[TranscribedUtterance], sources: Mapping[Word, str], failures: Mapping[Word, str]
) -> LexiconCoverage:
    """Count words by pronunciation source (`sources`); `failures` gives the reason for words with none."""
    counts = Counter(word for _, words in utterances for word in words)
    first_ids = {word: utterance.id for utterance, words in reversed(utterances) for word in words}

    def list_oov_words(notes: Mapping[Word, str]) -> list[OovWord]:
        ranked = ((word, count) for word, count in counts.most_common() if word in notes)
        return [OovWord(*word, count, first_ids[word], notes[word]) for word, count in ranked]

    letters = {word for word, source in sources.items() if source == "letters" and len(word.spelling) == 1}
    predicted = {word: sources[word] for word in sources.keys() - letters if sources[word] not in _TRUSTED_SOURCES}
    by_source = dict(Counter(sources.values()).most_common())
    return LexiconCoverage(counts.total(), len(counts), by_source, list_oov_words(predicted), list_oov_words(failures))


@dataclass(frozen=True)
class CorpusReport:
    validation: CorpusValidationResult
    coverage: LexiconCoverage

    @property
    def has_errors(self) -> bool:
        return bool(self.validation.errors) or self.coverage.is_mostly_unpronounced

    def as_json(self) -> dict[str, Any]:
        summary, coverage = self._summarize_usable(), self.coverage
        return {
            "hours": summary.hours,
            **asdict(summary),
            "words": {
                **vars(coverage),
                "guessed": [word._asdict() for word in coverage.guessed],
                "unpronounced": [word._asdict() for word in coverage.unpronounced],
            },
            "errors": [_serialize_problem(problem) for problem in self.validation.errors],
            "warnings": [_serialize_problem(problem) for problem in self.validation.warnings],
            "advice": list(self._get_advice(summary)),
        }

    def format_lines(self) -> Iterator[str]:
        summary, coverage = self._summarize_usable(), self.coverage
        if summary.utterances:
            yield f"Speech:        {summary}"
            for index, (language, language_totals) in enumerate(summary.languages.items()):
                yield f"{'' if index else 'Languages:':15}{language}: {language_totals}"
            rates = (f"{rate} Hz ({count:,})" for rate, count in summary.sample_rates.items())
            yield f"Sample rates:  {', '.join(rates)}"
            sources = {**coverage.sources, "unpronounced": len(coverage.unpronounced)}
            source_counts = ", ".join(f"{source} {count:,}" for source, count in sources.items() if count)
            yield f"Words:         {coverage.running_words:,} ({coverage.distinct_words:,} distinct: {source_counts})"
        if coverage.guessed:
            yield f"\nOOV words whose pronunciation will be predicted ({len(coverage.guessed):,}):"
            listed_words = coverage.guessed[:_MAX_PREDICTED_WORDS_SHOWN]
            for language in dict.fromkeys(word.language for word in listed_words):
                yield f"  {language}: {' '.join(word.word for word in listed_words if word.language == language)}"
            yield from _format_omitted_count(coverage.guessed, _MAX_PREDICTED_WORDS_SHOWN)
        if coverage.unpronounced:
            yield f"\nOOV words that cannot be pronounced ({len(coverage.unpronounced):,}):"
            for word in coverage.unpronounced[:_MAX_UNPRONOUNCED_WORDS_SHOWN]:
                yield f"  {word.word} ({word.language}, first in {word.utterance}): {word.note}"
            yield from _format_omitted_count(coverage.unpronounced, _MAX_UNPRONOUNCED_WORDS_SHOWN)
        errors, warnings = self.validation.errors, self.validation.warnings
        for title, problems in (("Warnings", warnings), ("Errors", errors)):
            if problems:
                yield f"\n{title} ({len(problems):,}):"
                yield from (f"  {problem}" for problem in problems)
        yield ""
        yield from (f"Note: {advice}." for advice in self._get_advice(summary))
        counts = {"usable utterance": summary.utterances, "error": len(errors), "warning": len(warnings)}
        yield ", ".join(format_count(count, noun) for noun, count in counts.items()) + "."

    def _summarize_usable(self) -> CorpusSummary:
        return summarize_corpus(transcribed.utterance for transcribed in self.validation.usable)

    def _get_advice(self, summary: CorpusSummary) -> Iterator[str]:
        if self.coverage.is_mostly_unpronounced:
            yield "most words cannot be pronounced, so training would stop; check --language and --lexicon"
        if UNKNOWN_LANGUAGE in summary.languages:
            yield "the language of some text cannot be identified; specify it with --language"
        if warning := get_speaker_count_warning(summary):
            yield warning


def _format_omitted_count(words: list[OovWord], max_shown: int) -> list[str]:
    return [f"  and {len(words) - max_shown:,} more, which --json lists"] if len(words) > max_shown else []


def _serialize_problem(problem: Problem) -> dict[str, Any]:
    path, line = problem.origin
    return {"id": problem.id, "reason": problem.reason, "file": str(path), "line": line}
