import logging
from dataclasses import replace

import pytest
from common.asterisk import read_prompts

from kaldiwrap.corpus import Corpus, read_corpus, spoken_words


def identify_languages(utterances, languages=None):
    unlabelled = [replace(utterance, language=None) for utterance in utterances]
    return [item.utterance.language for item in spoken_words(Corpus(unlabelled, []), languages)[0]]


def test_each_text_is_spoken_in_its_own_language(write_audio, write_text):
    write_audio("a.wav")
    rows = ["a,a.wav,Press 2 [beep].,en", "b,a.wav,¡Marque\u00a02!,es", "c,a.wav,...,fr"]
    transcribed, problems = spoken_words(read_corpus([write_text("t.csv", "id,audio,text,language", *rows)]))
    tokens = [[word.token for word in item.words] for item in transcribed]
    assert tokens == [["press@en", "two@en"], ["marque@es", "dos@es"]]
    assert [problem.id for problem in problems] == ["c"]


def test_short_utterances_follow_their_corpus(data, caplog):
    with caplog.at_level(logging.INFO, "kaldiwrap"):
        assert set(identify_languages(read_prompts(data / "prompts-sv", "sv").utterances)) == {"sv"}
    assert "Identified the language from the text: sv" in caplog.text
    assert set(identify_languages(read_corpus([data / "digits"]).utterances)) == {"en"}


@pytest.mark.parametrize("languages", [None, ["en", "es", "fr"]])
def test_multilingual_corpus_in_one_table(data, languages):
    utterances = read_corpus([data / "commonvoice" / code for code in ("en", "es", "fr")]).utterances
    first = utterances[0]
    mixed = [replace(utterance, speaker=None, origin=first.origin, audio=first.audio) for utterance in utterances]
    num_correct = sum(
        language == utterance.language
        for language, utterance in zip(identify_languages(mixed, languages), mixed, strict=True)
    )
    assert num_correct >= 0.95 * len(mixed)


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (["R U B O U T", "enter seven thirty five", "J A N E", "yes"], "en"),
        (["мы идём домой сегодня вечером", "да", "okay"], "und"),
    ],
)
def test_letters_and_loan_words_follow_their_corpus(write_audio, write_text, texts, language):
    write_audio("a.wav")
    table = write_text("t.csv", "id,audio,text", *(f"{index},a.wav,{text}" for index, text in enumerate(texts * 3)))
    assert set(identify_languages(read_corpus([table]).utterances)) == {language}
