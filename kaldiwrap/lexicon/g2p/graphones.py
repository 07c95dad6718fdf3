"""Graphones: pairs of one letter and a chunk of zero or more phones."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.formats.npz import Arrays, decode_code_points, require_valid, validate_indices
from kaldiwrap.formats.ragged_array import Array, RaggedArray, build_alphabet, encode_code_points
from kaldiwrap.lexicon.g2p.alignment import align_letters_to_phones, assign_chunk_ids
from kaldiwrap.text.characters import fold

log = logging.getLogger(__name__)

MAX_LETTERS = 200
_MAX_PHONES_PER_LETTER = 8
_HANGUL = re.compile("[가-힣]+")


def prepare_spelling(word: str) -> str:
    """Return `word` as model input: case-folded, with Hangul syllables decomposed, and reversed.

    Word endings determine stress and vowels in many languages, so decoding them first is more accurate.
    """
    word = fold(word)
    if not word.isascii():
        word = _HANGUL.sub(lambda match: unicodedata.normalize("NFD", match[0]), word)
    return word[::-1]


@dataclass(frozen=True)
class GraphoneInventory:
    """Graphone `g` pairs letter `letters[g]` with phones `chunks[chunk_ids[g]]`. Graphone 0 is the word boundary.

    Graphones are sorted by letter, and chunks by descending frequency.
    """

    alphabet: str
    chunks: list[tuple[str, ...]]
    letters: Array
    chunk_ids: Array

    def __len__(self) -> int:
        return len(self.letters)

    @cached_property
    def letter_offsets(self) -> Array:
        """The graphones of letter `l` are `letter_offsets[l]:letter_offsets[l + 1]`."""
        return np.searchsorted(self.letters, np.arange(len(self.alphabet) + 2))

    def to_arrays(self) -> Arrays:
        return {
            "alphabet": encode_code_points(self.alphabet),
            "chunks": encode_code_points("\n".join(map(" ".join, self.chunks))),
            "letters": self.letters,
            "sounds": self.chunk_ids,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> GraphoneInventory:
        alphabet = decode_code_points(arrays["alphabet"])
        chunks = [tuple(line.split()) for line in decode_code_points(arrays["chunks"]).split("\n")]
        letters = validate_indices(arrays["letters"], len(alphabet) + 1)
        chunk_ids = validate_indices(arrays["sounds"], len(chunks))
        graphones = cls(alphabet, chunks, letters, chunk_ids)
        require_valid(len(letters) == len(chunk_ids) and (np.diff(letters) >= 0).all())
        require_valid(np.diff(graphones.letter_offsets).all())
        return graphones


def learn_graphones(entries: Iterable[tuple[str, Sequence[str]]]) -> tuple[GraphoneInventory, RaggedArray]:
    """Return the graphone inventory, and `entries` as graphone sequences. Their order and duplicates are ignored."""
    reversed_entries = {(prepare_spelling(word), tuple(phones)[::-1]) for word, phones in entries}
    usable, max_phones = _select_entries(sorted(reversed_entries))
    spellings, phone_lists = zip(*usable, strict=True)
    alphabet = build_alphabet(spellings)
    words = RaggedArray.from_words(spellings, alphabet)
    phones = list(chain.from_iterable(phone_lists))
    phone_ids = {phone: phone_id for phone_id, phone in enumerate(sorted(set(phones)), 1)}
    if invalid_phones := [phone for phone in phone_ids if phone.split() != [phone]]:
        raise InputError(f"the phone {invalid_phones[0]!r} is empty or has a space in it")
    pronunciations = RaggedArray(np.array([phone_ids[phone] for phone in phones]), np.array([*map(len, phone_lists)]))

    sizes = align_letters_to_phones(words, pronunciations, max_phones)
    starts = np.cumsum(sizes) - sizes
    ids = assign_chunk_ids(pronunciations.symbols, max_phones)[sizes, starts]
    _, first_indices, inverse, counts = np.unique(ids, return_index=True, return_inverse=True, return_counts=True)
    by_count = np.argsort(-counts, kind="stable")
    chunks = [tuple(phones[starts[index] : starts[index] + sizes[index]])[::-1] for index in first_indices[by_count]]
    pairs, labels = np.unique(words.symbols * len(chunks) + np.argsort(by_count)[inverse], return_inverse=True)
    letters, chunk_ids = np.divmod(np.append([0], pairs), len(chunks))
    return GraphoneInventory(alphabet, chunks, letters, chunk_ids), RaggedArray(labels + 1, words.lengths)


def _select_entries(entries: list[tuple[str, tuple[str, ...]]]) -> tuple[list[tuple[str, tuple[str, ...]]], int]:
    """Return the usable entries, and the maximum number of phones per letter, which covers 99% of entries."""
    phones_per_letter = np.ceil(
        [len(phones) / len(word) if phones and 0 < len(word) <= MAX_LETTERS else np.inf for word, phones in entries]
    )
    plausible = phones_per_letter[phones_per_letter <= _MAX_PHONES_PER_LETTER]
    if not len(plausible):
        raise InputError("the dictionary has no word with a pronunciation to train on")
    max_phones = max(2, int(np.quantile(plausible, 0.99, method="higher")))
    if len(skipped := np.flatnonzero(phones_per_letter > max_phones)):
        message = "Skipping %d of %d entries, such as %r: too many phones for the letters, or none"
        log.info(message, len(skipped), len(entries), entries[skipped[0]][0][::-1][:40])
    return [entries[index] for index in np.flatnonzero(phones_per_letter <= max_phones)], max_phones
