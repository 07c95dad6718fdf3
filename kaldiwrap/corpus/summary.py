"""Corpus statistics, and warnings about speaker count and sample rate."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kaldiwrap.corpus.utterance import Utterance
from kaldiwrap.text.tokens import UNKNOWN_LANGUAGE

_MIN_TRAINING_SPEAKERS = 20


@dataclass(frozen=True)
class SpeechTotals:
    utterances: int
    seconds: float
    speakers: int
    unlabelled: int  # The number of utterances with no speaker label.

    def __str__(self) -> str:
        speaker_summary = format_count(self.speakers, "speaker") if self.speakers else "no speaker labels"
        if self.speakers and self.unlabelled:
            speaker_summary += f" and {format_count(self.unlabelled, 'utterance')} with no speaker"
        return f"{format_count(self.utterances, 'utterance')}, {_format_duration(self.seconds)}, {speaker_summary}"


@dataclass(frozen=True)
class CorpusSummary(SpeechTotals):
    languages: dict[str, SpeechTotals]  # By descending duration.
    sample_rates: dict[int, int]  # The utterance count per sample rate.

    @property
    def hours(self) -> float:
        return self.seconds / 3600


def summarize_corpus(utterances: Iterable[Utterance]) -> CorpusSummary:
    all_utterances = list(utterances)
    by_language = defaultdict(list)
    for utterance in all_utterances:
        by_language[utterance.language or UNKNOWN_LANGUAGE].append(utterance)
    languages = {language: _compute_totals(group) for language, group in by_language.items()}
    return CorpusSummary(
        **vars(_compute_totals(all_utterances)),
        languages=dict(sorted(languages.items(), key=lambda item: -item[1].seconds)),
        sample_rates=dict(sorted(Counter(utterance.sample_rate for utterance in all_utterances).items())),
    )


def get_speaker_count_warning(summary: CorpusSummary) -> str | None:
    """Return a warning if there are too few speakers for a speaker-independent model."""
    if not summary.utterances or summary.speakers >= _MIN_TRAINING_SPEAKERS:
        return None
    advice = f"for unseen speakers, a GMM needs at least {_MIN_TRAINING_SPEAKERS}, and an encoder gains from more"
    if summary.unlabelled:
        unlabelled = format_count(summary.unlabelled, "utterance")
        return f"the speakers cannot be counted, as there is no speaker label on {unlabelled}; {advice}"
    return f"the corpus has only {format_count(summary.speakers, 'speaker')}; {advice}"


def get_narrowband_warning(utterances: Iterable[Utterance], model_sample_rate: int) -> str | None:
    """Return a warning if any audio lacks much of the bandwidth of a model at `model_sample_rate`."""
    narrowband = [utterance for utterance in utterances if utterance.sample_rate < 0.75 * model_sample_rate]
    if not narrowband:
        return None
    lowest = min(narrowband, key=lambda utterance: utterance.sample_rate)
    rate = lowest.sample_rate
    return (
        f"narrowband audio in {format_count(len(narrowband), 'utterance')} ({lowest.id} is at {rate} Hz) "
        f"will be recognised poorly by a {model_sample_rate} Hz model; train one at {rate} Hz"
    )


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _compute_totals(utterances: list[Utterance]) -> SpeechTotals:
    speakers = Counter(utterance.speaker for utterance in utterances)
    unlabelled = speakers.pop(None, 0)
    return SpeechTotals(len(utterances), sum(utterance.seconds for utterance in utterances), len(speakers), unlabelled)


def _format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} seconds"
    return f"{seconds / 3600:.2f} hours" + (f" ({seconds / 60:.1f} minutes)" if seconds < 3600 else "")
