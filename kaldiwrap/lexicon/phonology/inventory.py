"""The universal phone set: the rows of `inventory.tsv`, with optional modifiers as in `aː` and `pʰ`."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

Phones = tuple[str, ...]

# In canonical order.
MODIFIERS = {
    "\u0303": "nasalised",
    "ʲ": "palatalised",
    "ʷ": "labialised",
    "ˤ": "pharyngealised",
    "ʰ": "aspirated",
    "ʼ": "ejective",
    "ː": "long",
}

# Each feature defines a phone class. These further classes are unions of features.
_UNIONS = {
    "labial": "bilabial labiodental",
    "coronal": "dental alveolar postalveolar retroflex alveolopalatal",
    "dorsal": "palatal velar uvular",
    "hushing": "postalveolar alveolopalatal",
    "obstruent": "stop affricate fricative click",
    "occlusive": "stop affricate",
    "sonorant": "vowel nasal trill tap approximant",
    "liquid": "lateral rhotic",
    "high": "close near-close",
    "middle": "close-mid mid open-mid",
    "low": "near-open open",
    "nasal-airflow": "nasal nasalised",
    "heavy": "long diphthong",
}
# These are intersections of two classes.
_INTERSECTIONS = [
    *((voicing, manner) for voicing in ("voiced", "voiceless") for manner in ("stop", "fricative", "obstruent")),
    *((articulator, manner) for articulator in ("labial", "coronal", "dorsal") for manner in ("stop", "obstruent")),
    *((height, backness) for height in ("high", "middle") for backness in ("front", "back")),
    ("front", "rounded"),
    ("back", "rounded"),
    ("sonorant", "consonant"),
]


class InventoryEntry(NamedTuple):
    features: frozenset[str]
    parts: Phones  # The two phones that can substitute for it, if any.


@cache
def load_inventory() -> dict[str, InventoryEntry]:
    lines = Path(__file__).with_name("inventory.tsv").read_text(encoding="utf-8").splitlines()[1:]
    cells = (f"{line}\t".split("\t") for line in lines)
    return {row[0]: InventoryEntry(frozenset(row[1].split()), tuple(row[2].split())) for row in cells}


def split_language(phone: str) -> tuple[str, str | None]:
    """Split a language-specific phone such as `r@es`. SAMPA's schwa `@` is not a language tag."""
    match = re.fullmatch(r"(.+)@([a-z]{2,3}(?:-[\w-]+)?)", phone)
    return (match[1], match[2]) if match else (phone, None)


def split_modifiers(phone: str) -> tuple[str, str]:
    decomposed = unicodedata.normalize("NFD", phone)
    base = decomposed.rstrip("".join(MODIFIERS))
    return unicodedata.normalize("NFC", base), decomposed[len(base) :]


@cache
def get_phone_features(phone: str) -> frozenset[str]:
    """Return the articulatory features of `phone`, or an empty set if it is not in the inventory."""
    base, modifiers = split_modifiers(split_language(phone)[0])
    row = load_inventory().get(base)
    return row.features | {MODIFIERS[mark] for mark in modifiers} if row else frozenset()


@cache
def get_phone_classes(phone: str) -> frozenset[str]:
    features = get_phone_features(phone)
    names = features | {name for name, members in _UNIONS.items() if features.intersection(members.split())}
    if "approximant" in names and "liquid" not in names:
        names |= {"glide"}
    return names | {f"{first}-{second}" for first, second in _INTERSECTIONS if {first, second} <= names}


def group_phones_by_class(phones: Iterable[str]) -> dict[str, list[str]]:
    """Return the members of each non-empty phone class among `phones`, for use as decision-tree questions."""
    classes: dict[str, list[str]] = {}
    for phone in sorted(set(phones)):
        for name in get_phone_classes(phone):
            classes.setdefault(name, []).append(phone)
    return dict(sorted(classes.items()))
