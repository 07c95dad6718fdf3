"""Read a lang directory written by kaldiwrap or by Kaldi."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kaldiwrap.formats.kaldi_text import read_rows, read_symbols


@dataclass(frozen=True)
class Lang:
    directory: Path

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return read_symbols(self.directory / "words.txt")

    @cached_property
    def phone_ids(self) -> dict[str, int]:
        return read_symbols(self.directory / "phones.txt")

    @cached_property
    def silence_ids(self) -> list[int]:
        return self.read_ids("phones/silence.int")

    def read_ids(self, name: str) -> list[int]:
        return [int(field) for row in read_rows(self.directory / name) for field in row]
