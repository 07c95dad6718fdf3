"""Splitting spellings into letters and graphemes, and accent stripping."""

import re
import unicodedata

# Accents belong to their letter. The vowel signs of Indic scripts, Arabic and Hebrew are letters themselves.
_ACCENTS = "\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f"
ACCENT = re.compile(f"[{_ACCENTS}]")
_LETTER = re.compile(f".[{_ACCENTS}]*", re.DOTALL)
_UNDECOMPOSABLE = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i", "ß": "ss", "æ": "ae", "œ": "oe"}


def split_letters(spelling: str) -> list[str]:
    return _LETTER.findall(spelling)


def strip_accents(spelling: str) -> str:
    stripped = unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFD", spelling)))
    return "".join(_UNDECOMPOSABLE.get(letter, letter) for letter in stripped)


def split_graphemes(spelling: str) -> tuple[str, ...]:
    """Return the units of a graphemic lexicon. Hangul syllables are decomposed, and punctuation is dropped."""
    letters = (unicodedata.normalize("NFC", letter) for letter in split_letters(unicodedata.normalize("NFD", spelling)))
    return tuple(letter for letter in letters if unicodedata.category(letter[0])[0] in "LMN")
