"""Phone sharing across languages. A language-specific phone is tagged: `r@es` is the `r` of Spanish words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kaldiwrap.errors import InputError
from kaldiwrap.formats.suggestions import format_suggestion
from kaldiwrap.lexicon.phonology.inventory import get_phone_classes, group_phones_by_class, split_language

ALL_PHONES = "all"


@dataclass(frozen=True)
class PhoneSharing:
    """Each language trains its own copy of the phones and classes named in `apart`.

    With `language_questions`, the decision tree may also split shared phones by language.
    """

    apart: tuple[str, ...] = ()
    language_questions: bool = False

    def is_language_specific(self, phone: str) -> bool:
        return not {ALL_PHONES, phone, *get_phone_classes(phone)}.isdisjoint(self.apart)

    def validate_apart(self, phones: Iterable[str]) -> None:
        universal_phones = group_by_universal_phone(phones)
        valid_names = sorted({ALL_PHONES, *universal_phones, *group_phones_by_class(universal_phones)})
        for unknown in sorted(set(self.apart) - set(valid_names)):
            suggestion = format_suggestion(unknown, valid_names)
            raise InputError(f"phones.apart: the speech has no phone or class {unknown}; {suggestion}")

    def get_phone_name(self, phone: str, language: str) -> str:
        return f"{phone}@{language}" if self.language_questions or self.is_language_specific(phone) else phone


def group_by_universal_phone(phones: Iterable[str]) -> dict[str, dict[str | None, str]]:
    """Return a model's phone names, by universal phone and language. A shared phone's language is None."""
    names: dict[str, dict[str | None, str]] = {}
    for phone in phones:
        universal_phone, language = split_language(phone)
        names.setdefault(universal_phone, {})[language] = phone
    return names


def select_phone_name(names: Mapping[str | None, str], language: str) -> str:
    """Return the name for `language`, or else that for one of its dialects, or else the first."""
    base_code = language.partition("-")[0]
    related = (name for code, name in names.items() if code and code.partition("-")[0] == base_code)
    return names.get(language) or next(related, None) or next(iter(names.values()))
