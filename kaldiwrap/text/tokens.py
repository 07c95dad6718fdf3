"""Language-tagged words, which keep English `no` and Spanish `no` distinct, and chunking for tokenisation."""

from collections.abc import Iterator
from typing import NamedTuple

UNKNOWN_LANGUAGE = "und"
UNKNOWN_WORD = "<unk>"
_TAG_SEPARATOR = "@"


class Word(NamedTuple):
    spelling: str
    language: str

    @property
    def token(self) -> str:
        """The tagged form used in a multilingual model's symbol tables and n-grams: `no@es`."""
        return f"{self.spelling}{_TAG_SEPARATOR}{self.language}"

    @classmethod
    def from_token(cls, token: str, default_language: str = UNKNOWN_LANGUAGE) -> Word:
        spelling, _, language = token.rpartition(_TAG_SEPARATOR)
        return cls(spelling, language) if spelling and language else cls(token, default_language)


def split_chunks(text: str, separator: str, min_characters: int) -> Iterator[str]:
    """Split `text` after a `separator` character, into chunks small enough for their tokens to stay in CPU cache."""
    start = 0
    while start < len(text):
        end = text.find(separator, start + min_characters) + 1 or len(text)
        yield text[start:end]
        start = end
