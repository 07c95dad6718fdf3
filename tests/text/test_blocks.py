import re

from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.text.blocks import minimal_blocks

TEXT = ["a a X b b X a X b a\na b\n", "a\nb\n"]


def test_marks_show_only_true_sentence_ends():
    assert "".join(minimal_blocks(TEXT, {"a", "b"}, 2, marks=True)) == "<s> a a\nb b\nb a </s>\n<s> a b </s>\n"


def test_only_complete_sentences_are_selected():
    assert "".join(minimal_blocks(TEXT, {"a", "b"}, 2, whole_sentences=True)) == "a b\n"


@given(st.lists(st.text("abX")), st.integers(1, 5))
def test_agrees_with_a_regular_expression(lines, length):
    expected = re.findall(f"[ab]{{{length},}}", "\n".join(lines))
    output = "".join(minimal_blocks(map(" ".join, lines), {"a", "b"}, length))
    assert output.replace(" ", "").split() == expected
