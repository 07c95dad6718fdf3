"""The built-in languages."""

import zlib

import pytest

from kaldiwrap.lexicon import Pronouncer, language_pronouncer
from kaldiwrap.lexicon.pack import LanguagePack
from kaldiwrap.lexicon.pack_validation import find_mismatches, read_references, validate_pack
from kaldiwrap.text.language_packs import list_pack_languages
from kaldiwrap.text.tokens import Word

CASES = """
en party's p ɑː ɹ t iː z
en asterisk's æ s t ɚ ɪ s k s
en quiz's k w ɪ z ɪ z
en café k ə f eɪ
en pbx p iː b iː ɛ k s
es guerra ɡ e r a
es pingüino p i n ɡ w i n o
es cielo s j e l o
es-ES cielo θ j e l o
es-ES z θ e t a
es contrasena k o n t ɾ a s e ɲ a
es y i
es ivr i b e e r e
es dvořák d b o ɾ a k
fr l'appel l a p ɛ l
fr d'agent d a ʒ ɑ̃
fr aujourd'hui o ʒ u ʁ d ɥ i
fr qu'est k ɛ
fr n'y n i
fr numero n y m e ʁ o
fr entre ɑ̃ t ʁ
fr veuillez v œ j e
fr parlent p a ʁ l
fr vraiment v ʁ ɛ m ɑ̃
fr vient v j ɛ̃
fr quatrième k a t ʁ i j ɛ m
fr b b e
de straße ʃ t ʁ aː s ə
de könig k øː n ɪ ç
it figlio f i ʎ ʎ o
it ciao tʃ a o
fi kenkä k e ŋ k æ
sv sju x ʉː
"""


def get_variants(spelling, language):
    word = Word(spelling, language)
    return [" ".join(variant.phones) for variant in Pronouncer().build_lexicon([word]).entries[word]]


@pytest.fixture(autouse=True)
def forbid_g2p(monkeypatch):
    """Fail if any of these words loads a G2P model."""
    monkeypatch.delattr(language_pronouncer, "_CachedG2p")


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_best_pronunciation(case):
    language, spelling, phones = case.split(" ", 2)
    assert get_variants(spelling, language)[0] == phones


def test_variants():
    assert get_variants("les", "fr") == ["l e", "l e z"]
    assert get_variants("samedi", "fr") == ["s a m d i", "s a m ə d i"]
    assert get_variants("y", "fr") == ["i", "i ɡ ʁ ɛ k"]
    assert get_variants("a", "en") == ["ə", "eɪ"]


def test_failure_reason_names_the_letter_without_a_rule():
    lexicon = Pronouncer().build_lexicon([Word("caжa", "es"), Word("a" * 500, "es")])
    assert not lexicon.entries
    assert list(lexicon.unpronounced.values()) == ["no rule for the letter 'ж'", "it has more than 200 letters"]


@pytest.mark.parametrize("code", list_pack_languages())
def test_built_in_packs_validate_without_warnings(code):
    assert validate_pack(LanguagePack(code)).warnings == []


@pytest.mark.parametrize(("code", "limit"), [("es", 0.02), ("fi", 0.02), ("it", 0.08)])
def test_accuracy_on_held_out_words(data, code, limit):
    references = read_references(data / "wikipron" / f"{code}.tsv.gz", LanguagePack(code))
    held_out = {
        word: phones for word, phones in references.items() if word.isalpha() and zlib.crc32(word.encode()) % 5 == 0
    }
    assert len(find_mismatches(LanguagePack(code), held_out)) <= limit * len(held_out)
