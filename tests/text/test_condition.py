import gzip
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.formats import text as text_format
from kaldiwrap.text.condition import condition
from kaldiwrap.text.normalize import normalize

PROSE = (
    "Mr. J. R. Hale left St. Ives at 5 p.m. on the train, carrying 2 bags (both of them rather heavy) and "
    "a letter for Mrs. Gray. “Is it far?” he asked the guard. Nobody knew, and neither did I. The line ran "
    "through fields, woods, etc. and ended by the sea! It cost $3.50.—Then the rain began."
)
SENTENCES = [
    "mister j r hale left saint ives at five p m on the train carrying two bags and a letter for missus gray",
    "is it far he asked the guard",
    "nobody knew and neither did i",
    "the line ran through fields woods et cetera and ended by the sea",
    "it cost three dollars and fifty cents",
    "then the rain began",
]


@pytest.fixture
def condition_text(tmp_path):
    def run_condition(text, language="en", **options):
        (tmp_path / "text").write_text(text, encoding="utf-8")
        return "".join(condition([tmp_path / "text"], language, **options)).splitlines()

    return run_condition


@pytest.mark.parametrize("width", [30, 41, 60, 72, 80, 120, 1000])
@pytest.mark.parametrize("separator", ["\n\n", "\n", "\n \n\n"])
def test_wrapping_changes_nothing(condition_text, width, separator):
    assert condition_text(separator.join([textwrap.fill(PROSE, width)] * 5)) == SENTENCES * 5


@pytest.mark.parametrize("style", [str, str.upper, str.capitalize, "{}.".format, "<s> {} </s>".format])
@pytest.mark.parametrize("repeats", [1, 20])
def test_lines_of_even_length_stay_sentences(condition_text, style, repeats):
    lines = [f"show me the flights from boston to {city}" for city in ("denver", "dallas", "tampa")] * repeats
    assert condition_text("\n".join(map(style, lines))) == lines


def test_conditioning_is_idempotent(condition_text):
    assert condition_text("\n".join(SENTENCES)) == SENTENCES


def test_heading_is_a_separate_sentence(condition_text):
    assert condition_text("The Journey\n" + textwrap.fill(PROSE, 60) + "\n\n* * *\n") == ["the journey", *SENTENCES]


def test_one_file_may_hold_both_layouts(condition_text):
    commands = ["call the office on the third floor"] * 30
    assert condition_text(textwrap.fill(PROSE, 40) + "\n\n" + "\n".join(commands)) == SENTENCES + commands


def test_line_end_hyphenation_is_rejoined(condition_text):
    text = "We took the steamer down to the har-\nbour and there we met a very well-\nknown man. A harbour!"
    assert condition_text(text) == [
        "we took the steamer down to the harbour and there we met a very well known man",
        "a harbour",
    ]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "it rained. we left. did you? yes", "it rained|we left|did you|yes"),
        ("en", "An (open bracket\n\nis no) remark.", "an open bracket|is no remark"),
        ("en", "Say hola@es. Then <unk>.", "say hola@es|then <unk>"),
        ("fr", "« Déjà ! » dit M. Roy. — Oui. Il y a 2 ans.", "déjà dit monsieur roy|oui|il y a deux ans"),
        ("es", "¿Vino el Sr. Paz? ¡Sí! Ayer.", "vino el señor paz|sí|ayer"),
        ("de", "Er kam am 3. Mai. Es war z. B. kalt.", "er kam am dritten mai|es war zum beispiel kalt"),
        ("hi", "वह आया। मैं गया।", "वह आया|मैं गया"),
        ("zh", "他来了。我走了。", "他来了|我走了"),
        ("en", "", ""),
    ],
)
def test_sentence_ends(condition_text, language, text, expected):
    assert "|".join(condition_text(text, language)) == expected


@pytest.mark.parametrize("block_size", [300, 450, 1000])
def test_sentences_span_block_boundaries(condition_text, monkeypatch, block_size):
    monkeypatch.setattr(text_format, "_BLOCK_BYTES", block_size)
    assert condition_text("\n\n".join([textwrap.fill(PROSE, 60)] * 12)) == SENTENCES * 12


def test_encodings_are_detected_and_files_end_sentences(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress("Café\r\nolé".encode("utf-16")))
    (tmp_path / "b").write_bytes("déjà’s".encode("cp1252"))
    assert "".join(condition([tmp_path / "a.gz", tmp_path / "b"], "en")) == "café\nolé\ndéjà's\n"


def test_repair_skips_names(condition_text):
    words = ["receive", "phillips", "café", "dénis", "México"]
    assert condition_text("Cafe I recieve from Philips, Denis or Mexico.", word_list=words) == [
        "café i receive from philips denis or méxico"
    ]


TOKENS = ["Mr.", "St.", "Ann", "it's", "“Go!”", "[a", "b]", "$5", "3rd", "May", "1,000", "km", "no.", "U.S.", "a—b"]


@given(st.lists(st.sampled_from(TOKENS), max_size=12).map(" ".join))
def test_words_match_normalize(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "words"
    path.write_text(text, encoding="utf-8")
    assert "".join(condition([path], "en")).split() == [word.spelling for word in normalize(text, "en")]
