import json

import pytest
from click.testing import CliRunner

from kaldiwrap.cli import cli
from kaldiwrap.corpus import get_narrowband_warning, get_speaker_count_warning, read_corpus, summarize_corpus


def run_check(*arguments):
    return CliRunner().invoke(cli, ["check", *map(str, arguments)], catch_exceptions=False)


def test_each_problem_is_named(write_audio, write_text):
    (
        write_audio("good.wav"),
        write_audio("loud.wav", gain=1),
        write_audio("silent.wav", gain=0),
        write_audio("slow.wav", 20),
    )
    write_audio("fast.wav", 0.2), write_audio("beep.wav")
    texts = {"good": "hola", "loud": "sí", "silent": "no", "slow": "no", "fast": "uno dos tres cuatro"}
    texts |= {"beep": "[beep]", "absent": "no"}
    rows = [f"{name},{name}.wav,{text}" for name, text in texts.items()]
    table = write_text("t.csv", "id,audio,text", *rows, "again,good.wav,casa 語")
    result = run_check(table, "--language", "es", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["utterances"], report["seconds"]) == (1, 4, 23)
    expected_reasons = {
        "errors": {"absent": "No such", "beep": "no spoken words", "silent": "silent", "fast": "too short"},
        "warnings": {"loud": "clipped", "slow": "too long", "again": "audio of good, with another transcript"},
    }
    for kind, expected in expected_reasons.items():
        assert [problem["id"] for problem in report[kind]] == list(expected)
        assert all(expected[problem["id"]] in problem["reason"] for problem in report[kind])
    assert [(word["word"], word["utterance"]) for word in report["words"]["unpronounced"]] == [("語", "again")]
    assert f"{table}:4: silent: is silent" in run_check(table, "--language", "es").stdout


def test_mostly_unknown_words_fail_until_a_lexicon_has_them(write_audio, write_text):
    write_audio("a.wav")
    arguments = [write_text("t.csv", "audio,text", "a.wav,да нет"), "--language", "es"]
    result = run_check(*arguments)
    assert result.exit_code == 1
    assert "most words cannot be pronounced" in result.stdout
    result = run_check(*arguments, "--lexicon", write_text("words.dict", "да\td a", "нет\tn e t"))
    assert result.exit_code == 0
    assert "2 distinct: user 2" in result.stdout


def test_summary_and_advice(data):
    digits = read_corpus([data / "digits/digits.tsv"]).utterances
    summary = summarize_corpus(digits)
    assert (summary.utterances, summary.speakers, summary.sample_rates) == (600, 4, {8000: 600})
    assert summary.hours * 3600 == pytest.approx(summary.languages["en"].seconds)
    assert "only 4 speakers" in get_speaker_count_warning(summary)
    assert get_speaker_count_warning(summarize_corpus(read_corpus([data / "commonvoice/en"]).utterances)) is None
    assert "600 utterances" in get_narrowband_warning(digits, 16000)
    assert get_narrowband_warning(digits, 8000) is None
