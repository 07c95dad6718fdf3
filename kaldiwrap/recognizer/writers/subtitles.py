"""SubRip (SRT) and WebVTT subtitles: grouping words into readable cues."""

import html
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kaldiwrap.recognizer.transcript import TimedWord
from kaldiwrap.recognizer.writers.timeline import Timeline

MAX_LINE_CHARS = 42
MAX_CUE_SECONDS = 7
_MIN_CUE_SECONDS = 1
_CUE_BREAK_SILENCE_SECONDS = 0.7
# Scores of a cue break, in equivalent seconds of silence.
_SENTENCE_END_BONUS = 0.6
_CLAUSE_END_BONUS = 0.25
_LANGUAGE_SWITCH_BONUS = 0.2
_IMBALANCE_PENALTY = 0.3


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]
    speaker: str | None


def format_srt(timeline: Timeline) -> str:
    # SubRip has no escapes, so an invisible word joiner keeps text from being parsed as a tag or a timestamp.
    return "".join(
        f"{number}\n{_format_time_range(cue, ',')}\n{text}\n\n"
        for number, cue in enumerate(build_cues(timeline), 1)
        for text in [re.sub(r"([<{]|--(?=>))", "\\1\u2060", "\n".join(cue.lines))]
    )


def format_vtt(timeline: Timeline) -> str:
    cues = build_cues(timeline)
    has_several_speakers = len({cue.speaker for cue in cues}) > 1
    blocks = ["WEBVTT"]
    for cue in cues:
        speaker = html.escape(" ".join((cue.speaker or "").split()), False)
        speaker_tag = f"<v {speaker}>" if has_several_speakers and cue.speaker else ""
        blocks.append(f"{_format_time_range(cue, '.')}\n{speaker_tag}" + html.escape("\n".join(cue.lines), False))
    return "".join(f"{block}\n\n" for block in blocks)


def build_cues(timeline: Timeline) -> list[Cue]:
    """Build cues sorted by start time. A short one is extended to `_MIN_CUE_SECONDS`, up to the start of the next."""
    cues = []
    for entry in timeline.entries:
        for words in itertools.chain.from_iterable(map(_split_to_fit, _split_at_silences(entry.transcript.words))):
            if words[-1].end > words[0].start:
                start, end = entry.to_recording_time(words[0].start), entry.to_recording_time(words[-1].end)
                cues.append(Cue(start, end, _wrap_lines(words), entry.utterance.speaker))
    cues.sort(key=lambda cue: cue.start)
    limits = [*(cue.start for cue in cues), timeline.seconds][1:]
    return [
        cue._replace(end=max(cue.end, min(cue.start + _MIN_CUE_SECONDS, limit)))
        for cue, limit in zip(cues, limits, strict=True)
    ]


def _split_at_silences(words: Sequence[TimedWord]) -> list[Sequence[TimedWord]]:
    gaps = [after.start - before.end for before, after in itertools.pairwise(words)]
    cuts = [index for index, gap in enumerate(gaps, 1) if gap >= _CUE_BREAK_SILENCE_SECONDS]
    return [words[first:last] for first, last in itertools.pairwise([0, *cuts, len(words)]) if words]


def _split_to_fit(words: Sequence[TimedWord]) -> Iterator[Sequence[TimedWord]]:
    num_words = len(words)
    is_short = words[-1].end - words[0].start <= MAX_CUE_SECONDS and num_words <= MAX_LINE_CHARS
    if num_words == 1 or (is_short and max(map(len, _wrap_lines(words))) <= MAX_LINE_CHARS):
        yield words
        return

    def score_break(index: int) -> float:
        before, after = words[index - 1], words[index]
        punctuation = before.word.rstrip("\"'”’»)")[-1:]
        return (
            (after.start - before.end)
            + _SENTENCE_END_BONUS * (punctuation in tuple(".?!…"))
            + _CLAUSE_END_BONUS * (punctuation in tuple(",;:"))
            + _LANGUAGE_SWITCH_BONUS * (before.language != after.language)
            - _IMBALANCE_PENALTY * abs(2 * index / num_words - 1)
        )

    cut = max(range(1 + num_words // 8, num_words - num_words // 8), key=score_break)
    yield from _split_to_fit(words[:cut])
    yield from _split_to_fit(words[cut:])


def _wrap_lines(words: Sequence[TimedWord]) -> list[str]:
    """Wrap `words` into one line, or two of similar length."""
    texts = [word.word for word in words]
    if len(line := " ".join(texts)) <= MAX_LINE_CHARS or len(texts) == 1:
        return [line]
    pairs = ([" ".join(texts[:index]), " ".join(texts[index:])] for index in range(1, len(texts)))
    return min(pairs, key=lambda pair: max(map(len, pair)))


def _format_time_range(cue: Cue, decimal_separator: str) -> str:
    def format_time(seconds: float) -> str:
        total, milliseconds = divmod(round(1000 * seconds), 1000)
        return f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}{decimal_separator}{milliseconds:03}"

    return f"{format_time(cue.start)} --> {format_time(cue.end)}"
