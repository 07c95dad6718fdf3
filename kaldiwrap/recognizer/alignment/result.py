"""Alignment results: a transcript with word and phone times, and its mismatches with the audio."""

from dataclasses import dataclass

from kaldiwrap.recognizer.transcript import TimedWord, Transcript


@dataclass(frozen=True, slots=True)
class TimedPhone:
    phone: str
    start: float
    end: float


@dataclass(frozen=True, slots=True, kw_only=True)
class AlignedWord(TimedWord):
    """A token as written. It has no phones if it is not spoken or was not found in the audio."""

    phones: tuple[TimedPhone, ...]


@dataclass(frozen=True, slots=True)
class Mismatch:
    """An interval where `text`, possibly empty, does not match the audio. Unspoken text has zero duration."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AlignedTranscript(Transcript):
    words: tuple[AlignedWord, ...]
    mismatches: tuple[Mismatch, ...]
