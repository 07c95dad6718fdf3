"""Praat TextGrid files, in the long and short text formats.

praatio is not used: it gives no line numbers, ignores interval counts, and rejects exponents and decimal commas.
"""

import re
from pathlib import Path
from typing import NamedTuple

from kaldiwrap.errors import InputError
from kaldiwrap.formats.text import read_text

MAX_TEXTGRID_CHARACTERS = 300_000_000

# Both formats are the same sequence of strings and free-standing numbers; everything else is a comment.
_NUMBER = r"[-+]?(?:\d{1,12}(?:[.,]\d*)?|\.\d+)(?:[eE](?:-\d+|\+?0?\d\d?))?"
_TOKEN = re.compile(rf'"((?:[^"]|"")*+)"|!.*|(?<![^\s=])({_NUMBER})(?!\S)')


class Interval(NamedTuple):
    start: float
    end: float
    text: str
    line: int


class Tier(NamedTuple):
    name: str
    intervals: list[Interval]


def read_tiers(path: Path) -> list[Tier]:
    """Read the interval tiers of `path`, without their empty intervals."""
    reader = _TokenReader(path)
    if not reader.content.lstrip().startswith("File type") or reader.read_strings(2)[1] != "TextGrid":
        raise InputError("is not a TextGrid; in Praat, use 'Save as text file'", path)
    tiers = []
    for _ in range(int(reader.read_numbers(3)[2])):
        kind, name = reader.read_strings(2)
        intervals = []
        for _ in range(int(reader.read_numbers(3)[2])):
            times = reader.read_numbers(2 if kind == "IntervalTier" else 1)
            if text := reader.read_strings(1)[0].strip():
                intervals.append(Interval(times[0], times[-1], text, reader.line))
        if kind == "IntervalTier":
            tiers.append(Tier(name.strip(), intervals))
    if next(reader.tokens, None):
        raise InputError("the TextGrid has more intervals than its 'size' declares", path, reader.line)
    return tiers


class _TokenReader:
    def __init__(self, path: Path) -> None:
        self.path, self.content = path, read_text(path, MAX_TEXTGRID_CHARACTERS)
        self.tokens = (token for token in _TOKEN.finditer(self.content) if token.lastindex)
        self.line, self.offset = 1, 0

    def read_strings(self, count: int) -> list[str]:
        return [self._read_token(1, "a quoted string").replace('""', '"') for _ in range(count)]

    def read_numbers(self, count: int) -> list[float]:
        return [float(self._read_token(2, "a number").replace(",", ".")) for _ in range(count)]

    def _read_token(self, group: int, expected: str) -> str:
        token = next(self.tokens, None)
        if token:
            self.line += self.content.count("\n", self.offset, token.start())
            self.offset = token.start()
        if token is None or token.lastindex != group:
            raise InputError(f"the TextGrid is damaged or truncated: expected {expected}", self.path, self.line)
        return token[group]
