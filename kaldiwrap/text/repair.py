"""Spelling correction and accent restoration, where a word list allows only one correction."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping

from kaldiwrap.text.characters import fold, strip_clitics

logger = logging.getLogger(__name__)

_ACCENTS = re.compile("[\u0300-\u036f]")
_VOWELS = "aeiouy"
_MIN_WORD_LETTERS = 6
_MAX_WORD_LETTERS = 30
_MAX_RARE_COUNT = 2
_MIN_COUNT_RATIO = 20  # of the correction to the misspelling, unless the misspelling is rare


def find_repairs(
    counts: Mapping[str, int], word_list: Iterable[str], capitalised: Collection[str] = (), names: Collection[str] = ()
) -> dict[str, str]:
    """Map each unambiguous misspelling in `counts` to its correction. Words in `word_list` are never changed.

    Words in `capitalised` can only gain accents. Words in `names` gain accents only if `word_list` has them
    capitalised, or if the accented form is at least as frequent in `counts`.
    """
    common: set[str] = set()
    listed_names: set[str] = set()
    accented: dict[str, set[str]] = {}
    for entry in word_list:
        (listed_names if entry.istitle() else common).add(word := fold(entry))
        if (unaccented := _strip_accents(word)) != word:
            accented.setdefault(unaccented, set()).add(word)
    listed = common | listed_names
    alphabet = set(filter(str.isalpha, set("".join(listed))))

    def find_correction(word: str, count: int) -> str | None:
        if variants := accented.get(_strip_accents(word), set()) | listed.intersection([_strip_accents(word)]):
            correction = variants.pop()
            is_safe = word not in names or correction in listed_names or counts.get(correction, 0) >= count
            return correction if is_safe and not variants and _lacks_accents(word, correction) else None
        if word in capitalised or not word.isalpha() or not _MIN_WORD_LETTERS <= len(word) <= _MAX_WORD_LETTERS:
            return None
        candidates = common.intersection(_generate_typo_corrections(word))
        if len(candidates) != 1 or len(candidates | listed.intersection(_generate_edits(word, alphabet))) != 1:
            return None
        correction = candidates.pop()
        # An edit at either end is as likely to be a prefix or an inflection.
        is_inside = word[:2] == correction[:2] and word[-2:] == correction[-2:]
        is_likely = count <= _MAX_RARE_COUNT or counts.get(correction, 0) >= _MIN_COUNT_RATIO * count
        return correction if is_inside and is_likely else None

    repairs = {}
    for word, count in counts.items():
        stem = strip_clitics(word)
        if word in listed or stem in listed:
            continue
        if correction := find_correction(word, count):
            repairs[word] = correction
        elif word.endswith(f"'{stem}") and word not in capitalised and (correction := find_correction(stem, count)):
            repairs[word] = word.removesuffix(stem) + correction
    logger.info("Repaired %d spellings (%d occurrences).", len(repairs), sum(counts[word] for word in repairs))
    return repairs


def replace_words(text: Iterable[str], replacements: Mapping[str, str]) -> Iterator[str]:
    for block in text:
        words = block.replace("\n", " \n ").split(" ")
        yield " ".join(map(replacements.get, words, words, strict=True)).replace(" \n ", "\n")


def _strip_accents(word: str) -> str:
    return word if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word))


def _lacks_accents(word: str, correction: str) -> bool:
    """Return whether `correction` only adds accents. An existing accent may mark an unlisted inflection."""
    letters = iter(unicodedata.normalize("NFD", correction))
    return all(letter in letters for letter in unicodedata.normalize("NFD", word))


def _generate_typo_corrections(word: str) -> Iterator[str]:
    """Undo a transposition, or a doubled or undoubled consonant. Other edits too often yield another valid word."""
    for index, letter in enumerate(word):
        head, tail = word[:index], word[index + 1 :]
        yield head + tail[:1] + letter + tail[1:]
        if _strip_accents(letter) not in _VOWELS:
            yield head + tail if tail[:1] == letter else head + letter + letter + tail


def _generate_edits(word: str, alphabet: Iterable[str]) -> Iterator[str]:
    for index in range(len(word) + 1):
        head, tail, rest = word[:index], word[index:], word[index + 1 :]
        yield head + rest
        for letter in alphabet:
            yield head + letter + tail
            yield head + letter + rest
