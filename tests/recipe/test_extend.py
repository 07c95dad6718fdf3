import json
import logging
import shutil

import numpy as np
import pytest

from kaldiwrap import InputError, Recognizer, extend, lm, train
from kaldiwrap.audio import load
from kaldiwrap.corpus import read_corpus
from kaldiwrap.lexicon import Lexicon
from kaldiwrap.model.language_model import SavedLm
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.recipe.update.added_words import LISTED_CLASS
from kaldiwrap.text.tokens import Word

GERMAN = "Der Zug nach München fährt um sieben Uhr.\nWir haben heute keine Zeit für das Essen.\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write_text


@pytest.fixture(scope="module")
def transcribe_digits(digits):
    """Return a function that transcribes concatenated recordings of digits."""
    utterance_by_text = {utterance.text: utterance for utterance in read_corpus([digits / "test.tsv"]).utterances}

    def run(model, *texts):
        with Recognizer(model) as recognizer:
            clips = ([load(utterance_by_text[word].audio, 8000) for word in text.split()] for text in texts)
            return [recognizer.transcribe(np.concatenate(waveforms), 8000) for waveforms in clips]

    return run


def get_texts(results):
    return [result.text for result in results]


def test_a_name_is_recognised_as_a_phrase_and_old_words_remain(
    model, kaldiwrap, write_file, transcribe_digits, tmp_path
):
    names = write_file("names.txt", "Ate Tew Nyne\r\nMaría Núñez\r\n", "utf-16")
    kaldiwrap("extend", model, "--words", names, "-o", tmp_path / "new")
    assert get_texts(transcribe_digits(tmp_path / "new", "eight two nine", "eight", "six")) == [
        "ate tew nyne",
        "eight",
        "six",
    ]
    old, new = Manifest.load(model), Manifest.load(tmp_path / "new")
    assert (new.languages, new.acoustic_identity) == (("en",), old.acoustic_identity)


def test_extending_again_in_place_equals_extending_once(model, write_file, tmp_path):
    first, second = write_file("a", "Ann Stone\ten\n"), write_file("b", "Ivan Ford\ten\n")
    once = SavedLm.load(extend(model, tmp_path / "once", words=[first, second]))
    path = extend(model, tmp_path / "twice", words=first)
    (path / "notes.txt").write_text("mine")
    twice = SavedLm.load(extend(path, path, words=[second, first]))
    assert twice.members["en"][LISTED_CLASS] == pytest.approx(once.members["en"][LISTED_CLASS])
    assert twice.models["en"].probability == pytest.approx(once.models["en"].probability, rel=0.01)
    assert (path / "notes.txt").read_text() == "mine"


def test_a_new_language_is_mapped_and_recognised(model, write_file, transcribe_digits, tmp_path, caplog):
    words = write_file("words", "Nein Nein Nein\tde\nMünchen\tde\n")
    with caplog.at_level(logging.INFO):
        new = extend(model, tmp_path / "new", words=words)
    assert "ç as " in caplog.text
    assert Manifest.load(new).languages == ("en", "de")
    (result,) = transcribe_digits(new, "nine nine nine")
    assert (result.text, result.language) == ("nein nein nein", "de")


def test_text_is_interpolated_and_its_language_identified(model, write_file, transcribe_digits, tmp_path):
    english = write_file("en.txt", "Two for nine.\n" * 3)
    new = extend(model, tmp_path / "new", lm_text=[english, write_file("de.txt", GERMAN)])
    saved = SavedLm.load(new)
    assert list(saved.models) == ["en", "de"]
    assert {"münchen@de", "sieben@de"} <= set(saved.models["de"].words)
    assert get_texts(transcribe_digits(new, "two four nine", "four")) == ["two for nine", "four"]


def test_a_lexicon_corrects_old_words_and_applies_to_later_ones(model, write_file, transcribe_digits, tmp_path):
    lexicon = write_file("my.dic", "six S EH V AH N\nseven S IH K S\nxq Z IY R OW T UW\n")
    new = extend(model, tmp_path / "new", lexicons=lexicon)
    extend(new, new, words=write_file("words", "xq\n"))
    assert get_texts(transcribe_digits(new, "six")) == ["seven"]
    assert Lexicon.load(new / "lexicon.tsv").entries[Word("xq", "en")][0].phones[-2:] == ("t", "uː")
    extend(new, new, lexicons=lexicon)
    assert len(list((new / "lexicons").iterdir())) == 1


def test_a_pack_is_stored_in_the_model(model, write_file, tmp_path):
    (tmp_path / "xx").mkdir()
    write_file("xx/pack.toml", 'name = "Test"\nphones = "n aɪ"\n')
    write_file("xx/rules.txt", "q -> n\nw -> aɪ\n")
    new = extend(model, tmp_path / "new", words=write_file("a", "qwq\txx\n"), packs=tmp_path / "xx")
    shutil.rmtree(tmp_path / "xx")
    extend(new, new, words=write_file("b", "wq\n"), language="xx")
    assert Lexicon.load(new / "lexicon.tsv").entries[Word("wq", "xx")][0].phones == ("aɪ", "n")


@pytest.mark.parametrize("kind", ["arpa", "rescored"])
def test_other_kinds_of_model(kind, model, digits, write_file, transcribe_digits, tmp_path):
    """The shared model's acoustic stages are reused, so only the language model and graph are built."""
    shutil.copytree(model.with_name("model.work"), tmp_path / "old.work", symlinks=True)
    table = {"classes": {"number": str(write_file("numbers", "six\nseven\n"))}}
    text = write_file("text", "Eight two won nine six.\n" * 9 + "Eight two.\n" * 40 + "Two one. Nine two one.\n" * 9)
    inputs = {"lm_text": text}
    if kind == "arpa":
        words = ["eight", "two", "won", "nine", "[number]"]
        lm.write_arpa(lm.estimate([words], order=1), tmp_path / "lm.arpa")
        inputs = {"lm": tmp_path / "lm.arpa"}
    else:
        table |= {"compounds": True, "compound_counts": 30, "graph_ngrams": 1, "text_weight": 0.9}
    old = train(digits / "train.tsv", tmp_path / "old", preset="gmm", settings={"language_model": table}, **inputs)
    new = extend(
        old,
        tmp_path / "new",
        words=write_file("names", "Fyve Sicks Fyve\ten\n"),
        lm_text=write_file("more", "Eight two for three.\n"),
        classes={"number": write_file("members", "Fore Fore\ten\n")},
    )
    references = "five six five", "eight two one nine four four", "eight two four three"
    assert get_texts(transcribe_digits(new, *references)) == [
        "fyve sicks fyve",
        "eight two won nine fore fore",
        "eight two for three",
    ]
    before, after = (json.loads((directory / "lm/summary.json").read_bytes()) for directory in (old, new))
    assert after["ngrams"] > before["ngrams"]
    assert all((new / "graph" / name).exists() == (kind == "rescored") for name in ("rescoring", "compounds.json"))


def test_every_model_of_a_bundle_is_extended(model, write_file, tmp_path):
    bundle = shutil.copytree(model, tmp_path / "bundle")
    shutil.copytree(model, bundle / "codecs/gsm")
    Manifest.load(bundle).save(bundle)
    extend(bundle, bundle, words=write_file("words", "stone\ten\n"))
    Manifest.load(bundle).verify_files(bundle, "")
    assert all("stone" in (directory / "graph/words.txt").read_text() for directory in (bundle, bundle / "codecs/gsm"))


def test_a_bad_entry_is_reported_and_the_rest_added(model, write_file, tmp_path, caplog):
    new = extend(model, tmp_path / "new", words=write_file("words", "stone\n東京\n"))
    assert "words:2: '東京' cannot be pronounced" in caplog.text
    assert ("stone@en",) in SavedLm.load(new).members["en"][LISTED_CLASS]


def test_rejected_additions_leave_the_output_unchanged(model, write_file, tmp_path):
    output, words = shutil.copytree(model, tmp_path / "old"), write_file("words", "stone\n")
    for additions, message in [
        ({}, "nothing to add"),
        ({"words": tmp_path / "absent"}, "no such file"),
        ({"words": write_file("marks", "???\n")}, "marks:1: '.*' has no spoken words"),
        ({"classes": {"city": words}}, "no class city"),
        ({"lexicons": write_file("my.dic", "stone S T OW N\n")}, "none of its words"),
        ({"lm_text": words, "text_weight": 1}, "below 1"),
    ]:
        with pytest.raises(InputError, match=message):
            extend(model, output, **additions)
    with pytest.raises(InputError, match="outside the source model"):
        extend(output, output / "inner", words=words)
    assert Manifest.load(output) == Manifest.load(model)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_sentence_token_gets_its_probability_and_the_model_stays_normalised(order):
    model = lm.estimate([["a", "b", "c"], ["a", "c"], ["b", "b"]], order)
    for probability in (0.1, 0.02):
        model = model.with_sentence_token("x", probability)
        packed = model.to_packed(np.float64)
        start = packed.score_token((), "<s>")[1]
        assert np.exp(-packed.score_token(start, "x")[0]) == pytest.approx(probability, rel=0.15)
        for history in ((), start, packed.score_token(start, "a")[1], packed.score_token(start, "x")[1]):
            assert sum(np.exp(-packed.score_token(history, token)[0]) for token in model.symbols[1:]) == pytest.approx(
                1
            )
