"""Word lists: the format of `text.lists`, without weights."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kaldiwrap.errors import InputError
from kaldiwrap.formats.text import decode_argument
from kaldiwrap.text.lists import read_list

_RESERVED = re.compile(r"(<eps>|</?s>|#0)(?: \d+)?")  # With an optional ID, as in Kaldi's words.txt.
_FILE_PATH = re.compile(r"/|\.(txt|tsv|csv|lst|list|dic|dict|gz)$", re.IGNORECASE)


class WordListEntry(NamedTuple):
    text: str
    language: str | None
    line: int


def read_word_list(path: Path) -> list[WordListEntry]:
    entries = [WordListEntry(text, language, line) for text, language, _, line in read_list(path, weighted=False)]
    for text, _, line in entries:
        if text[0] in "<#" and (match := _RESERVED.fullmatch(text)):
            raise InputError(f"Kaldi reserves '{match[1]}', so it cannot be a word; remove it", path, line)
    return entries


def read_entries(arguments: Sequence[str]) -> list[WordListEntry]:
    """Read command-line `arguments`: each is the path of a word list, `-` for standard input, or an entry."""
    entries = []
    for argument in arguments:
        if argument == "-":
            entries += read_word_list(Path("/dev/stdin"))
        elif os.path.isfile(argument) or _FILE_PATH.search(argument):  # noqa: PTH113  (accepts overlong names)
            entries += read_word_list(Path(argument))
        else:
            entries.append(WordListEntry(decode_argument(argument), None, 0))
    return entries
