"""IPA segmentation, ignoring stress, tie bars and narrow diacritics, and mapping to a language's phone set."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from kaldiwrap.lexicon.phonology.inventory import MODIFIERS, Phones, get_phone_features, load_inventory, split_modifiers
from kaldiwrap.lexicon.phonology.nearest import find_nearest_phones

# Alternative notations, and distinctions that telephone speech does not preserve.
_EQUIVALENTS = {"g": "ɡ", ":": "ː", "ʧ": "tʃ", "ʤ": "dʒ", "ʦ": "ts", "ʣ": "dz", "ɫ": "l", "ɱ": "m", "ʀ": "ʁ", "ʍ": "w"}
_EQUIVALENTS |= {"ɧ": "x", "ɘ": "ə", "ᵊ": "ə", "ɞ": "œ", "ɶ": "œ", "ᵻ": "ɪ", "ɺ": "ɾ", "ʱ": "ʰ", "ˁ": "ˤ", "ε": "ɛ"}
_PROSODY = "ˈˌ'.‿/[]()|‖ˑˣˀ˞ˠⁿˡ¹²³⁴⁵⁻˥˦˧˨˩↗↘"
_TRANSLATION = str.maketrans(_EQUIVALENTS | dict.fromkeys(_PROSODY, ""))
_SYLLABIC = re.compile("([mnŋlɹr])[\u0329\u030d]")
_IGNORED_DIACRITICS = re.compile("(?<!c)\u0327|[\u0300-\u0302\u0304-\u0326\u0328-\u036f]")


@cache
def segment_ipa(text: str) -> Phones | None:
    """Split `text` into inventory phones by longest match. Return None if it contains any other symbol."""
    normalised = unicodedata.normalize("NFD", text).translate(_TRANSLATION)
    normalised = _IGNORED_DIACRITICS.sub("", _SYLLABIC.sub(r"ə\1", normalised))
    matches = _compile_phone_pattern().findall(normalised)
    if sum(len(base) + len(marks) for base, marks in matches) != len(normalised):
        return None
    ordered = (base + "".join(mark for mark in MODIFIERS if mark in marks) for base, marks in matches)
    return tuple(unicodedata.normalize("NFC", phone) for phone in ordered)


@cache
def _compile_phone_pattern() -> re.Pattern[str]:
    bases = sorted((unicodedata.normalize("NFD", phone) for phone in load_inventory()), key=len, reverse=True)
    return re.compile(f"({'|'.join(bases)})([{''.join(MODIFIERS)}]*)")


class PhoneSet:
    """A language's subset of the inventory. An empty set accepts every phone."""

    def __init__(self, phones: Iterable[str] = (), merges: Mapping[Phones, Phones] | None = None) -> None:
        self.phones = frozenset(phones)
        self.merges = merges or {}
        self._substitutions: dict[str, Phones] = {}

    def convert_ipa(self, symbols: Sequence[str], keep_foreign: bool = False) -> Phones:
        """Apply the merges, then replace each phone outside the set by the nearest one, unless `keep_foreign`."""
        segmented = ((symbol,) if symbol in self.phones else segment_ipa(symbol) or () for symbol in symbols)
        phones = tuple(phone for symbol_phones in segmented for phone in symbol_phones)
        result: list[str] = []
        index = 0
        while index < len(phones):
            if (pair := phones[index : index + 2]) in self.merges:
                result += self.merges[pair]
                index += len(pair)
            else:
                result += self._map_phone(phones[index], keep_foreign)
                index += 1
        return tuple(result)

    def _map_phone(self, phone: str, keep_foreign: bool) -> Phones:
        if (phone,) in self.merges:
            return self.merges[phone,]
        if not self.phones or phone in self.phones:
            return (phone,)
        base, modifiers = split_modifiers(phone)
        if modifiers and "nasalised" not in get_phone_features(phone):
            return self._map_phone(base, keep_foreign)
        if keep_foreign:
            return (phone,)
        if phone not in self._substitutions:
            self._substitutions[phone] = find_nearest_phones(phone, self.phones) or (phone,)
        return self._substitutions[phone]
