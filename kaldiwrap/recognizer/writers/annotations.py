"""Word times as NIST's CTM and as Praat's TextGrid."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from kaldiwrap.recognizer.alignment.result import AlignedTranscript
from kaldiwrap.recognizer.writers.timeline import Timeline, TimelineEntry

_Interval = tuple[float, float, str]
_MIN_MISMATCH_SECONDS = 0.01


def format_ctm(timeline: Timeline) -> str:
    rows = [
        ((entry.utterance.audio.channel or 0) + 1, entry.to_recording_time(word.start), word)
        for entry in timeline.entries
        for word in entry.transcript.words
    ]
    # In upper case, <ALT> and related tags are CTM markup.
    return "".join(
        f"{timeline.name} {channel} {start:.3f} {word.end - word.start:.3f}"
        f" {word.word.replace('<ALT', '<alt')} {word.confidence:.3f}\n"
        for channel, start, word in sorted(rows, key=lambda row: row[:2])
    )


def format_textgrid(timeline: Timeline) -> str:
    from praatio.utilities.textgrid_io import getTextgridAsStr

    groups, seconds, tiers = _group_by_speaker(timeline.entries), timeline.seconds, []
    for speaker, entries in groups.items():
        by_kind: dict[str, list[_Interval]] = defaultdict(list)
        for entry in entries:
            convert_time = entry.to_recording_time
            for kind, intervals in _build_tiers(entry).items():
                by_kind[kind] += ((convert_time(start), convert_time(end), text) for start, end, text in intervals)
        for kind, intervals in by_kind.items():
            name = f"{speaker} - {kind}" if len(groups) > 1 else kind
            clipped = list(_clip_intervals(intervals, seconds))
            tiers.append({"class": "IntervalTier", "name": name, "xmin": 0, "xmax": seconds, "entries": clipped})
    grid: dict[str, Any] = {"xmin": 0, "xmax": seconds, "tiers": tiers}
    return str(getTextgridAsStr(grid, "long_textgrid", includeBlankSpaces=True))


def _group_by_speaker(entries: Iterable[TimelineEntry]) -> dict[str, list[TimelineEntry]]:
    """Group `entries` by speaker or channel. An entry that would overlap in its tier goes to a numbered one."""
    groups: dict[str, list[TimelineEntry]] = {}
    end_times: dict[str, float] = {}
    for entry in entries:
        speaker, channel = entry.utterance.speaker, entry.utterance.audio.channel
        name = base_name = " ".join((speaker or "").split()) or ("speaker" if channel is None else f"channel {channel}")
        words, suffix = entry.transcript.words, 1
        while words and end_times.get(name, 0) > entry.to_recording_time(words[0].start):
            name = f"{base_name} {(suffix := suffix + 1)}"
        groups.setdefault(name, []).append(entry)
        if words:
            end_times[name] = entry.to_recording_time(words[-1].end)
    return groups


def _build_tiers(entry: TimelineEntry) -> dict[str, list[_Interval]]:
    transcript = entry.transcript
    words = [(word.start, word.end, word.word) for word in transcript.words]
    tiers = {"words": words}
    if isinstance(transcript, AlignedTranscript):
        tiers["phones"] = [(phone.start, phone.end, phone.phone) for word in transcript.words for phone in word.phones]
        tiers["mismatches"] = [
            (
                min(mismatch.start, max(0, mismatch.end - _MIN_MISMATCH_SECONDS)),
                max(mismatch.end, _MIN_MISMATCH_SECONDS),
                mismatch.text or "?",
            )
            for mismatch in transcript.mismatches
        ]
    return tiers | {"text": [(words[0][0], words[-1][1], transcript.text)] if words else []}


def _clip_intervals(intervals: Iterable[_Interval], duration: float) -> Iterator[_Interval]:
    """Clip `intervals` to `duration` and to the end of the previous one, and drop those left empty."""
    previous_end = 0.0
    for start, end, text in intervals:
        if (first := max(start, previous_end)) < (last := min(end, duration)):
            yield first, (previous_end := last), text
