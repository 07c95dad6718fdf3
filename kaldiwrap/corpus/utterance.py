"""Data types of a corpus."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kaldiwrap.audio import AudioSource


class Origin(NamedTuple):
    """A location in an input file."""

    path: Path
    line: int | None = None

    def __str__(self) -> str:
        return str(self.path) if self.line is None else f"{self.path}:{self.line}"


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str  # The original id, qualified only if it is ambiguous.
    audio: AudioSource
    text: str | None  # Not normalised.
    speaker: str | None
    language: str | None
    seconds: float
    sample_rate: int
    origin: Origin


@dataclass(frozen=True, slots=True)
class Problem:
    """An error or warning about an utterance."""

    id: str
    reason: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.origin}: {self.id}: {self.reason}"


@dataclass(frozen=True, slots=True)
class Corpus:
    utterances: list[Utterance]
    problems: list[Problem]
    # The utterances of `problems` that have a transcript but unusable audio. Their `seconds` is 0.
    unusable_utterances: list[Utterance] = field(default_factory=list)


@dataclass(slots=True)
class CorpusEntry:
    """An utterance as read from a corpus, before audio probing and id disambiguation."""

    id: str
    origin: Origin
    audio: AudioSource | None = None
    text: str | None = None
    speaker: str | None = None
    language: str | None = None
    has_explicit_id: bool = False  # Otherwise `id` is derived from the audio file name.
    error: str | None = None
