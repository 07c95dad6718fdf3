"""Language-specific phones."""

import json
from dataclasses import replace

import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.lang.from_lexicon import build_dictionary
from kaldiwrap.lexicon import Lexicon, Pronouncer
from kaldiwrap.lexicon.entries import Pronunciation
from kaldiwrap.lexicon.phonology.inventory import split_language
from kaldiwrap.lexicon.phonology.sharing import PhoneSharing
from kaldiwrap.text.tokens import Word


def build_lexicon(**phones):
    return Lexicon({Word("w", code): [Pronunciation(tuple(symbols), 1, "user")] for code, symbols in phones.items()})


@pytest.mark.parametrize(
    ("sharing", "roots"),
    [
        (PhoneSharing(), [["a"], ["s"]]),
        (PhoneSharing(("all",)), [["a@en"], ["a@es"], ["s@en"], ["s@es"]]),
        (PhoneSharing(("vowel",)), [["a@en"], ["a@es"], ["s"]]),
        (PhoneSharing(("a",), language_questions=True), [["a@en"], ["a@es"], ["s@en", "s@es"]]),
    ],
)
def test_roots_and_questions(sharing, roots):
    tagged = build_lexicon(en="sa", es="as").map_phones(sharing.get_phone_name)
    dictionary = build_dictionary(tagged, tagged.phones, sharing)
    assert dictionary.nonsilence_phones == roots
    assert (("a@es", "s@es") in dictionary.extra_questions) == sharing.language_questions
    # Graph compilation does not have the sharing settings, but must assign the same phone IDs.
    assert sum(build_dictionary(tagged, tagged.phones).nonsilence_phones, []) == sum(roots, [])  # noqa: RUF017


def test_a_new_word_prefers_its_languages_phones_and_falls_back_to_others():
    trained = ["a@en", "a@es", "s", "θ@en"]
    restricted, substitutions = build_lexicon(es="θaz", **{"es-ES": "a"}).restrict_to_phones(trained)
    assert [variants[0].phones[:2] for variants in restricted.entries.values()] == [("θ@en", "a@es"), ("a@es",)]
    assert substitutions == {"z": ("s",)}
    assert restricted.restrict_to_phones(trained)[0] == restricted


def test_sampa_schwa_is_not_a_language_tag():
    assert [split_language(phone)[1] for phone in ("@", "e@", "@U", "@@en", "r@es-ES")] == [None] * 3 + ["en", "es-ES"]


def test_a_misspelt_class_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean vowel"):
        PhoneSharing(("vowels",)).validate_apart(Pronouncer().build_lexicon([Word("one", "en")]).phones)


def test_added_words_work_with_language_specific_phones(kaldiwrap, train_utterances, write_corpus, tmp_path):
    respelt = {"two": "tu", "three": "zri", "six": "sics", "nine": "nain"}
    utterances = [
        replace(utterance, text=respelt[utterance.text], language="es") if utterance.text in respelt else utterance
        for utterance in train_utterances[::2]
    ]
    config, model, phrases = tmp_path / "apart.toml", tmp_path / "model", tmp_path / "phrases.txt"
    config.write_text('schedule = ["mono", "tri"]\nphones = { apart = "vowel", language_questions = true }')
    (tmp_path / "words.txt").write_text("nine\ten\n")
    options = ["--preset", "gmm", "--config", config, "--words", tmp_path / "words.txt"]
    kaldiwrap("train", write_corpus("mixed", utterances), "-o", model, *options)
    assert "nine\ten\tn@en aɪ@en n@en" in (model / "lexicon.tsv").read_text()

    phrases.write_text("tú\tes\nfore\ten\nsicks\ten\n")
    audio_paths = [
        next(utterance for utterance in train_utterances[1::2] if utterance.text == text).audio.path
        for text in ("two", "four")
    ]
    output = kaldiwrap("transcribe", model, *audio_paths, "--phrases", phrases, "--format", "json").stdout
    assert [json.loads(line)["text"] for line in output.splitlines()] == ["tú", "fore"]
