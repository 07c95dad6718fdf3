from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.text.compounds import find_compounds, join, split

PHONES = {"il": 2, "y": 1, "a": 1, "trois": 4, "eurent": 2, "<unk>": 1}
sentences = st.lists(st.lists(st.sampled_from([*PHONES, "il", "y", "zut"]), max_size=12), max_size=12)


@given(sentences, st.dictionaries(st.integers(2, 5), st.integers(1, 3), min_size=1))
def test_agrees_with_plain_counting(text, thresholds):
    counts = Counter(
        tuple(words[start : start + n]) for words in text for n in thresholds for start in range(len(words) - n + 1)
    )
    expected = {
        "_".join(words): count
        for words, count in counts.items()
        if set(words) <= {"il", "y", "a"} and count >= thresholds[len(words)]
    }
    assert find_compounds(map(" ".join, text), PHONES, thresholds) == expected


def test_default_thresholds_with_a_phone_count_function():
    assert find_compounds(["il y a\n" * 5, "a il\n"], len) == {"il_y": 5, "il_y_a": 5, "y_a": 5}


def test_join_is_leftmost_longest_within_a_line():
    assert list(join(["il y a il y\na il\n"], ["il_y", "il_y_a", "y_a"])) == ["il_y_a il_y\na il\n"]


@given(sentences)
def test_split_undoes_join(text):
    block = "".join(" ".join(words) + "\n" for words in text)
    (joined,) = join([block], ["il_y", "il_y_a", "y_y", "y_il_y_il"])
    lines = [[word for token in line.split() for word in split(token)] for line in joined.splitlines()]
    assert lines == text


def test_a_compound_has_one_language():
    assert find_compounds(["il@fr y@fr a@en"], lambda word: 1, {2: 1}) == {"il_y@fr": 1}
    assert split("il_y@fr") == ["il@fr", "y@fr"]
    assert list(join(["il@fr y@fr il@fr y@es"], ["il_y@fr"])) == ["il_y@fr il@fr y@es"]


def test_invalid_threshold_is_rejected():
    with pytest.raises(InputError, match="2 to 5 words"):
        find_compounds([], PHONES, {6: 1})
