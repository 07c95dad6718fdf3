"""Paragraph detection: distinguish line ends that terminate a sentence from hard wrapping."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.formats.text import read_blocks

BREAK = "\0"  # never occurs in decoded input
STOPS = ".!?…。！？।۔؟"
CLOSERS = "\"'”’»«“)]_*"

_BLANK_LINES = re.compile(r"\n\s*\n")
_FULL_STOP = re.compile(rf"\w\w[.。।۔][{re.escape(CLOSERS)}]*(?!\S)")
_LINE_END_HYPHEN = re.compile(r"(?<=[^\W\d_])-\n(?=[^\W\d_])")
_ARPA_HEADER = re.compile(r"\\data\\\s+ngram +1 *=")
_MIN_WRAP_COLUMNS = 24
_MAX_WRAP_COLUMNS = 200
_FULL_LINE_FRACTION = 0.75  # of the wrap width; manual or proportional-font wrapping is ragged
_MAX_LINES_PER_STOP = 10
_LONG_PARAGRAPH_LINES = 20  # longer paragraphs get their own width estimate; shorter ones are pooled
_SAMPLE_LINES = 2000
_MAX_CARRY_CHARACTERS = 1 << 16


def read_text_blocks(path: Path) -> Iterator[str]:
    """Yield blocks of complete lines from `path`. Reject ARPA files: `--lm` and `--lm-text` are easily confused."""
    for index, block in enumerate(read_blocks(path)):
        if not index and _ARPA_HEADER.search(block):
            raise InputError("is an ARPA language model, not text; train takes one with --lm", path)
        yield block


def read_paragraphs(path: Path) -> Iterator[str]:
    """Yield `path` in chunks, with a BREAK token wherever the layout ends a sentence."""
    buffer = ""
    for block in read_text_blocks(path):
        # Buffer one block, because its last paragraph may continue in the next.
        if buffer:
            ends = (buffer.rfind(end, -_MAX_CARRY_CHARACTERS) for end in ("\n\n", ".\n"))
            boundary = next((index + 2 for index in ends if index >= 0), len(buffer))
            yield _mark_breaks(buffer[:boundary])
            buffer = buffer[boundary:]
        buffer += block
    yield _mark_breaks(buffer)


def _mark_breaks(text: str) -> str:
    paragraphs = _BLANK_LINES.split(text.strip())
    multiline = {i: list(map(str.strip, body.split("\n"))) for i, body in enumerate(paragraphs) if "\n" in body}
    shared_width = _detect_wrap_width([lines for lines in multiline.values() if len(lines) < _LONG_PARAGRAPH_LINES])
    for index, lines in multiline.items():
        width = shared_width if len(lines) < _LONG_PARAGRAPH_LINES else _detect_wrap_width([lines])
        paragraphs[index] = _unwrap_lines(lines, width) if width else f" {BREAK} ".join(lines)
    return _dehyphenate_words(f" {BREAK} ".join(paragraphs))


def _detect_wrap_width(paragraphs: list[list[str]]) -> int | None:
    """Return the column at which `paragraphs` were hard-wrapped, or None if they were not."""
    sample: list[list[str]] = []
    remaining = _SAMPLE_LINES
    for lines in paragraphs:
        sample.append(lines[:remaining])
        if (remaining := remaining - len(lines)) <= 0:
            break
    pairs = [pair for lines in sample for pair in pairwise(lines)]
    unterminated = [(line, next_line) for line, next_line in pairs if line.rstrip(CLOSERS)[-1:] not in STOPS]
    if not unterminated:
        return None
    width = sorted(len(line) for line, _ in pairs)[len(pairs) * 9 // 10]
    stop_count = sum(len(_FULL_STOP.findall(line)) for lines in sample for line in lines)
    continuation_count = sum(not line[:1].isupper() or line.isupper() for _, line in unterminated)
    is_wrapped = (
        _MIN_WRAP_COLUMNS <= width <= _MAX_WRAP_COLUMNS
        and stop_count * _MAX_LINES_PER_STOP >= len(pairs)
        and len(unterminated) * 4 >= len(pairs)
        and sum(_is_full_line(line, next_line, width) for line, next_line in unterminated) >= 0.7 * len(unterminated)
        and continuation_count * 3 >= len(unterminated)
    )
    return width if is_wrapped else None


def _is_full_line(line: str, next_line: str, width: int) -> bool:
    return len(line) + 1 + len(next_line.partition(" ")[0]) > _FULL_LINE_FRACTION * width


def _unwrap_lines(lines: list[str], width: int) -> str:
    """Join `lines`, with a BREAK after each short line before a capital: a heading or the end of a paragraph."""
    joined = [
        line + ("\n" if next_line[:1].islower() or _is_full_line(line, next_line, width) else f" {BREAK} ")
        for line, next_line in pairwise(lines)
    ]
    return "".join(joined) + lines[-1]


def _dehyphenate_words(text: str) -> str:
    """Rejoin each word that is hyphenated at a line end, if it also occurs unhyphenated in `text`."""
    text = text.replace("\u00ad\n", "")
    if "-\n" not in text:
        return text
    words = set(re.findall(r"\w+", text.lower()))

    def replace_hyphen(hyphen: re.Match[str]) -> str:
        head = re.split(r"\W", text[max(0, hyphen.start() - 40) : hyphen.start()])[-1]
        tail = re.split(r"\W", text[hyphen.end() : hyphen.end() + 40])[0]
        return "" if (head + tail).lower() in words else "-"

    return _LINE_END_HYPHEN.sub(replace_hyphen, text)
