import gzip
import unicodedata

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.cli import cli
from kaldiwrap.errors import InputError
from kaldiwrap.text.identify import DEFAULT_LANGUAGES, identify_text, identify_words
from kaldiwrap.text.language_packs import use_packs
from kaldiwrap.text.letter_model import LetterModel

WELSH = (
    "Mae hi'n bwrw glaw heddiw ac rydw i eisiau mynd adref i gael paned gyda fy chwaer "
    "oherwydd bod y tywydd yn ofnadwy yng Nghymru"
)


def identify_best_languages(*arguments):
    return [ranking[0][0] if ranking else None for ranking in identify_words(*arguments)]


def test_words_and_names_with_several_parts():
    names = [
        "Whitworth",
        "José Rodríguez",
        "Jean-Pierre Lefèvre",
        "SCHMETTERLING",
        "D'Agostino",
        "Hämäläinen",
        "Åsa Sjöberg",
    ]
    assert identify_best_languages(names) == list(DEFAULT_LANGUAGES)
    assert identify_words([unicodedata.normalize("NFD", name.lower()) for name in names]) == identify_words(names)


def test_a_name_from_two_languages_keeps_both():
    assert {code for code, probability in identify_words(["Giuseppe Hämäläinen"])[0] if probability > 0.1} == {
        "it",
        "fi",
    }


def test_ranking_is_empty_without_in_vocabulary_letters():
    assert identify_best_languages(["", "1234", "Москва", "東京", "Łukasz Müller"], ["de", "fr"]) == [
        None,
        None,
        None,
        None,
        "de",
    ]
    assert identify_words([]) == []


def test_requested_codes_are_preserved():
    assert identify_best_languages(["cabeza", "through"], ["es-ES", "en"]) == ["es-ES", "en"]


def test_language_without_a_model_gets_uncovered_words():
    assert identify_best_languages(["Москва", "through"], ["en", "ru"]) == ["ru", "en"]
    assert identify_text(WELSH, ["en", "cy"])[0][0] == "cy"


@given(st.lists(st.text(), max_size=4))
def test_any_input_gets_a_distribution_or_nothing(words):
    for ranking in [*identify_words(words), identify_text(" ".join(words))]:
        probabilities = [probability for _, probability in ranking]
        assert probabilities == sorted(probabilities, reverse=True)
        assert not probabilities or (len(probabilities) == 7 and sum(probabilities) == pytest.approx(1))


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Please enter your password, followed by the pound key.", "en"),
        ("R U B O U T G M E F THREE NINE", "en"),
        ("uno dos tres cuatro " * 1000, "es"),
        ("Veuillez laisser votre message apres le bip", "fr"),
        ("Ich habe das Meeting mit Mr Smith verschoben", "de"),
        ("Il numero che hai chiamato è occupato", "it"),
        ("Huomenna sataa lunta", "fi"),
        ("Jag förstår inte vad du säger", "sv"),
        (WELSH, None),
        ("Não sei onde fica a estação, mas posso perguntar ao meu irmão", None),
        ("Ik weet niet waar het station is", None),
        ("Habari za asubuhi, jina langu ni Juma na ninaishi mjini", None),
        ("Я не знаю, где находится мой iPhone", None),
        ("123 ...", None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_text(text, language):
    assert [code for code, _ in identify_text(text)[:1]] == ([language] if language else [])


def test_ranking_is_empty_for_a_non_candidate_language():
    assert identify_text("Il numero che hai chiamato è occupato", ["en", "es"]) == []


def test_an_eighth_language_from_a_model_or_a_pack(tmp_path):
    LetterModel.train([WELSH]).save(tmp_path / "cy.npz")
    models = {"cy": LetterModel.load(tmp_path / "cy.npz")}
    assert identify_best_languages(["bydd", "through"], None, models) == ["cy", "en"]
    assert identify_text(WELSH, models=models)[0][0] == "cy"
    (tmp_path / "cy").mkdir()
    (tmp_path / "cy" / "words.txt").write_text(WELSH, "utf-16")
    with use_packs([tmp_path]):
        assert identify_words(["bydd"]) == identify_words(["bydd"], [*DEFAULT_LANGUAGES, "cy"], models)
    with pytest.raises(InputError, match="no words"):
        LetterModel.train(["123"])


def test_accuracy_and_calibration_on_dictionary_words(data):
    is_correct, confidences = [], []
    for language in DEFAULT_LANGUAGES:
        with gzip.open(data / "wikipron" / f"{language}.tsv.gz", "rt", encoding="utf-8") as lines:
            words = [line.partition("\t")[0] for line in lines]
        for ranking in filter(None, identify_words(words[:: len(words) // 500])):
            is_correct.append(ranking[0][0] == language)
            confidences.append(ranking[0][1])
    assert np.mean(is_correct) > 0.8
    assert np.mean(confidences) == pytest.approx(np.mean(is_correct), abs=0.03)


def test_command(tmp_path):
    def run_identify(*arguments):
        return CliRunner().invoke(cli, ["identify", *map(str, arguments)]).stdout

    (tmp_path / "names.txt").write_text("Hämäläinen\r\nМосква\r\n", "utf-16")
    (tmp_path / "welsh.txt").write_text(WELSH)
    assert run_identify(tmp_path / "names.txt") == "Hämäläinen\tfi\t1.00\nМосква\tund\n"
    assert run_identify("--text", tmp_path / "welsh.txt") == "und\n"
    assert (
        run_identify("--text", tmp_path / "welsh.txt", "-l", "en", "--learn", f"cy={tmp_path / 'welsh.txt'}")
        == "cy\t1.00\n"
    )
