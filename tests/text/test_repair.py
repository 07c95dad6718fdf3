import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.text.repair import find_repairs, replace_words

SPANISH = ["acerco", "acercó", "canción", "año", "ano", "público", "publicó", "pingüino", "cante", "teléfono"]
ENGLISH = ["receive", "address", "government", "desert", "dessert", "question", "remember", "ungrateful", "alternative"]


def test_only_unambiguous_accents_are_restored():
    text = ["acerco", "cancion", "ano", "publico", "pinguino", "canté", "telefóno"]
    assert find_repairs(dict.fromkeys(text, 1), SPANISH) == {"cancion": "canción", "pinguino": "pingüino"}


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"recieve": 1, "adress": 1}, {"recieve": "receive", "adress": "address"}),
        ({"recieve": 50, "receive": 60}, {}),  # too frequent to be a typo
        ({"govrenment": 5, "government": 300}, {"govrenment": "government"}),
        ({"alterative": 1, "alternative": 300}, {}),
        ({"ungraceful": 1, "ungrateful": 300}, {}),  # a substitution often yields a valid word
        ({"desesrt": 1, "dessert": 99}, {}),  # ambiguous with desert
        ({"questions": 1, "question": 99, "remembers": 1, "remember": 99}, {}),  # inflections
    ],
)
def test_misspellings(counts, expected):
    assert find_repairs(counts, ENGLISH) == expected


words = st.text("aáb", min_size=5, max_size=8)


@given(st.dictionaries(words, st.integers(1, 99)), st.sets(words))
def test_listed_words_never_change(counts, listed):
    repairs = find_repairs(counts, listed)
    assert listed.isdisjoint(repairs)
    assert listed.issuperset(repairs.values())


def test_substrings_are_not_replaced():
    assert list(replace_words(["a ab\nb a\n"], {"a": "x"})) == ["x ab\nb x\n"]


def test_an_elided_word_is_repaired_by_its_stem():
    assert find_repairs({"l'ecole": 1, "d'école": 1}, ["école"]) == {"l'ecole": "l'école"}
