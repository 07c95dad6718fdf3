"""Transcripts grouped by recording, for output formats whose times are relative to the recording."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kaldiwrap.audio import probe_audio
from kaldiwrap.corpus import Problem, Utterance
from kaldiwrap.recognizer.transcript import Transcript

_MAX_FILE_NAME_BYTES = 200


class TimelineEntry(NamedTuple):
    utterance: Utterance
    transcript: Transcript

    def to_recording_time(self, seconds: float) -> float:
        return round(self.utterance.audio.start + seconds, 3)


@dataclass(eq=False)
class Timeline:
    """The results of one recording. A whole file is named by its id; segments and channels by their recording."""

    name: str
    utterances: list[Utterance]
    entries: list[TimelineEntry] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        first = self.utterances[0]
        return probe_audio(first.audio.recording).seconds if first.audio.is_segment else first.seconds


def build_timelines(utterances: Sequence[Utterance], sanitize_name: Callable[[str], str]) -> list[Timeline]:
    """Group `utterances` by recording, with case-insensitively unique names. An already valid name has priority."""
    groups: dict[object, list[Utterance]] = defaultdict(list)
    for utterance in utterances:
        audio = utterance.audio
        groups[utterance.id if audio == audio.recording else audio.recording].append(utterance)
    timelines = [Timeline(_get_recording_name(group[0]), group) for group in groups.values()]
    used_names: set[str] = set()
    collision_counts: Counter[str] = Counter()
    for timeline in sorted(timelines, key=lambda item: (sanitize_name(item.name) != item.name, item.name)):
        name = base = sanitize_name(timeline.name)
        while name.casefold() in used_names:
            collision_counts[base] += 1
            name = f"{base}-{collision_counts[base] + 1}"
        used_names.add(name.casefold())
        timeline.name = name
    return timelines


def iter_completed_timelines(
    timelines: Sequence[Timeline], results: Iterable[Transcript | Problem]
) -> Iterator[Timeline]:
    """Yield each timeline once its last result has arrived, unless all its results are problems."""
    by_id = {utterance.id: (timeline, utterance) for timeline in timelines for utterance in timeline.utterances}
    num_pending = {timeline: len(timeline.utterances) for timeline in timelines}
    for result in results:
        timeline, utterance = by_id[result.id]
        if isinstance(result, Transcript):
            timeline.entries.append(TimelineEntry(utterance, result))
        num_pending[timeline] -= 1
        if timeline.entries and not num_pending[timeline]:
            timeline.entries.sort(key=lambda entry: entry.utterance.audio.start)
            yield timeline
            timeline.entries = []


def sanitize_file_name(name: str) -> str:
    """Make `name` a single, non-hidden path component that is valid on any file system."""
    sanitized = re.sub(r'^[.\s]+|[/\\:*?"<>|\x00-\x1f\x7f]', "_", unicodedata.normalize("NFC", name))
    truncated = sanitized.encode(errors="replace")[:_MAX_FILE_NAME_BYTES].decode(errors="ignore")
    return truncated.replace("?", "_") or "_"


def sanitize_ctm_name(name: str) -> str:
    """Restrict `name` to what CTM allows: ASCII letters, digits, hyphens and underscores."""
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    escaped = "".join(char if char.isascii() else f"u{ord(char):04x}" for char in unaccented)
    return re.sub(r"[^A-Za-z0-9_-]", "_", escaped) or "_"


def _get_recording_name(utterance: Utterance) -> str:
    audio = utterance.audio
    return audio.path.stem if audio.is_file and audio != audio.recording else utterance.id
