"""Fuzz the readers: a corrupted file gives a value or a one-line InputError."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap import lm
from kaldiwrap.corpus import read_corpus
from kaldiwrap.errors import InputError
from kaldiwrap.formats.textgrid import read_tiers
from kaldiwrap.lexicon import read_word_list
from kaldiwrap.lexicon.user import read_lexicon
from kaldiwrap.recipe.runner.recipe_file import Recipe
from kaldiwrap.text.condition import condition
from kaldiwrap.text.conventions import read_conventions


def read_data_dir(path):
    (path.parent / "wav.scp").write_text("r a.wav\n")
    return read_corpus([path.parent], transcribed=False)


SAMPLES = {
    "t.csv": (lambda path: read_corpus([path]), 'audio,text,start,end,channel\na.wav,"Hi, 2",0.5,1:02,0\n'),
    "segments": (read_data_dir, "u r 0.5 -1 0\nv r 1 2\n"),
    "a.TextGrid": (read_tiers, 'File type = "x" "TextGrid" 0 3 <exists> 1 "IntervalTier" "A" 0 3 1 0 2 "hi"'),
    "lexicon": (read_lexicon, "read 0.5 R IY1 D\nread(2) 1.0 R EH1 D\n"),
    "lexicon.csv": (read_lexicon, "word,language,phones,prob\nchat,fr,ʃ a,0.5\n"),
    "words": (read_word_list, "Ana María\tes\nBo\n"),
    "phrases": (lambda path: lm.phrase_graph(lm.read_phrases(path)), "name;weight\nAna;2,5\nBo;1\n"),
    "text": (lambda path: list(condition([path], "fr")), "Le 1er mai, à 10h30.\nM. Roux a 2,5 €.\n"),
    "r.toml": (Recipe.load, '[train]\ncorpora = ["a"]\nsteps.sat.size = 2\n[tests.t]\ncorpora = "b"\n'),
    "text.toml": (lambda path: read_conventions([path.parent]), "[numbers]\nchanges = { 'a(b)' = 'c' }\n"),
}
FRAGMENTS = [*"\"',;\t\n #@\\/([{=.~²\0\u0301\u2028", "", "<eps>", "-1", "1e999", "nan", "9" * 5000, "[]", "true"]


@pytest.mark.parametrize("name", SAMPLES)
@given(edits=st.lists(st.tuples(st.integers(0, 99), st.sampled_from(FRAGMENTS)), max_size=3))
def test_damage_gives_a_value_or_a_message(tmp_path_factory, name, edits):
    read, sample = SAMPLES[name]
    tokens = re.findall(r"\w+|\W", sample)
    for index, fragment in edits:
        tokens[index % len(tokens)] = fragment
    path = tmp_path_factory.getbasetemp() / f"damaged-{name}" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(tokens), encoding="utf-8")
    try:
        read(path)
    except InputError as error:
        assert edits
        assert "\n" not in str(error)
