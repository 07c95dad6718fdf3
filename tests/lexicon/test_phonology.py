import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.lexicon.pack import LanguagePack
from kaldiwrap.lexicon.phonology import find_nearest_phones, get_phone_features, group_phones_by_class
from kaldiwrap.lexicon.phonology.arpabet import convert_arpabet
from kaldiwrap.lexicon.phonology.inventory import load_inventory
from kaldiwrap.lexicon.phonology.ipa import segment_ipa
from kaldiwrap.text.language_packs import list_pack_languages

TRILINGUAL = {phone for code in ("en", "es", "fr") for phone in LanguagePack(code).phone_set.phones}
phones = st.sampled_from(sorted(load_inventory()))


def test_no_two_phones_have_the_same_features():
    all_phones = set(load_inventory()).union(*(LanguagePack(code).phone_set.phones for code in list_pack_languages()))
    assert all(map(get_phone_features, all_phones))
    assert len({get_phone_features(phone) for phone in all_phones}) == len(all_phones)


def test_classes_contain_only_requested_inventory_phones():
    classes = group_phones_by_class(["m", "n", "b", "p", "ɑ̃", "iː", "SIL", "AA"])
    assert classes["nasal"] == ["m", "n"]
    assert classes["labial"] == ["b", "m", "p"]
    assert classes["voiced-stop"] == ["b"]
    assert classes["vowel"] == ["iː", "ɑ̃"]
    assert all(members and not {"SIL", "AA"} & set(members) for members in classes.values())


@pytest.mark.parametrize(
    ("phone", "trained", "expected"),
    [
        ("ts", TRILINGUAL, "t s"),
        ("ʎ", TRILINGUAL, "l j"),
        ("eː", TRILINGUAL, "e"),
        ("ʋ", TRILINGUAL, "v"),
        ("pʰ", TRILINGUAL, "p"),
        ("r", LanguagePack("en").phone_set.phones, "ɹ"),
        ("aɪ", LanguagePack("es").phone_set.phones, "a j"),
        ("ɔ̃", LanguagePack("es").phone_set.phones, "o n"),
        ("w", ["u", "b", "a"], "u"),
        ("AA", TRILINGUAL, ""),
        ("a", ["p", "SIL"], ""),
    ],
)
def test_nearest_phones(phone, trained, expected):
    assert find_nearest_phones(phone, trained) == tuple(expected.split())


@given(phones, st.lists(phones))
def test_substitutes_are_trained_phones_and_independent_of_order(phone, trained):
    nearest = find_nearest_phones(phone, trained)
    assert set(nearest) <= set(trained)
    assert nearest == find_nearest_phones(phone, reversed(trained))


@pytest.mark.parametrize(
    ("ipa", "expected"),
    [("/ˈt͡ʃiːz/", "tʃ iː z"), ("bʌtn̩", "b ʌ t ə n"), ("ga:", "ɡ aː"), ("ɪç", "ɪ ç"), ("t̪ʰã́", "tʰ ã")],
)
def test_ipa_is_segmented_into_phones(ipa, expected):
    assert segment_ipa(ipa) == tuple(expected.split())


def test_non_ipa_text_is_rejected():
    assert segment_ipa("AA1") is None


@pytest.mark.parametrize("arpabet", ["HH AH1 N D R AH0 D", "S EH1 V AH0 N", "TH ER1 D", "EH1 N T ER0", "DH AH0"])
def test_arpabet_gives_the_same_phones_without_stress(arpabet):
    assert convert_arpabet([symbol.strip("012") for symbol in arpabet.split()]) == convert_arpabet(arpabet.split())
