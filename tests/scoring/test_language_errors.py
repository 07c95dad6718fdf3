import pytest

from kaldiwrap.scoring.evaluation import Evaluation, ScoredUtterance
from kaldiwrap.scoring.tables import format_evaluation_tables
from kaldiwrap.scoring.wer import Proportion
from kaldiwrap.text.tokens import Word


def build_utterance(language, reference_text, recognised_language, hypothesis_text, is_in_grammar=None):
    reference, hypothesis = (
        [Word.from_token(token, language) for token in text.split()] for text in (reference_text, hypothesis_text)
    )
    return ScoredUtterance("id", None, language, reference, recognised_language, hypothesis, is_in_grammar)


def test_misses_and_confusions():
    utterances = [
        build_utterance("en", "a b c", "en", "a b c@sv"),
        build_utterance("en", "a", None, ""),
        build_utterance("sv", "a b", "en", "a@en b@en"),
        build_utterance("sv", "a b c@en", "sv", "a b c@en"),
    ]
    evaluation = Evaluation(utterances, [])
    assert evaluation.as_json()["language_errors"] == {
        "word_miss": 37.5,
        "sentence_miss": 50,
        "mixed": 1,
        "mixed_found": 1,
        "confusion": {"en": {"en": 1, "none": 1}, "sv": {"en": 1, "sv": 1}},
    }
    assert "| Spoken | As en | As sv | As none |" in format_evaluation_tables(evaluation)
    assert evaluation.matches is None


def test_phrase_accuracy():
    in_grammar = [build_utterance("en", "a", "en", hypothesis_text, True) for hypothesis_text in ("a", "a", "b", "")]
    out_of_grammar = [build_utterance("en", "x", "en", hypothesis_text, False) for hypothesis_text in ("a", "")]
    matches = Evaluation(in_grammar + out_of_grammar, []).matches
    assert (matches.right.percent, matches.rejected.percent, matches.accepted.percent) == (50, 25, 50)


@pytest.mark.parametrize(("count", "total", "interval"), [(81, 263, (25.53, 36.62)), (0, 20, (0, 16.11))])
def test_wilson_interval(count, total, interval):
    assert Proportion.from_outcomes([index < count for index in range(total)]).interval == pytest.approx(
        interval, abs=0.02
    )
