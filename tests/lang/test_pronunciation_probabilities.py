import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.lang.dictionary import Dictionary, DictionaryEntry
from kaldiwrap.lang.pronunciation_probabilities import SILENCE_WORD, PronouncedWord, PronunciationStats

THE = PronouncedWord("the", ("d", "a"))
THEE = PronouncedWord("the", ("d", "i"))
END = PronouncedWord("end", ("i",))
SILENCE = PronouncedWord(SILENCE_WORD, ("SIL",))
UTTERANCES = [
    [SILENCE, THE, END, SILENCE],
    [THE, SILENCE, SILENCE, END, SILENCE],
    [SILENCE, THEE, END],
    [SILENCE, THE, END, SILENCE],
]
RARE = [DictionaryEntry("rare", ("a",)), DictionaryEntry("rare", ("i", "a"), 0.3)]
DICTIONARY = Dictionary(
    [DictionaryEntry(*THE), DictionaryEntry(*THEE), DictionaryEntry(*END), *RARE], [["a"], ["d"], ["i"]]
)


def test_probabilities_match_the_formulas_of_the_paper():
    result = PronunciationStats.from_utterances(UTTERANCES).apply_to_dictionary(DICTIONARY)
    the, thee, end, *rare = result.entries
    overall = 7 / 12
    after_the, after_thee, after_start = (1 + 2 * overall) / 5, 2 * overall / 3, (3 + 2 * overall) / 6
    expected = 3 * after_the + after_thee
    assert (the.probability, thee.probability) == (1, 2 / 4)
    assert the.silence_probs == pytest.approx((after_the, 4 / (3 * after_start + 2), 3 / (3 - 3 * after_start + 2)))
    assert end.silence_probs == pytest.approx((after_start, 3 / (expected + 2), 5 / (4 - expected + 2)))
    assert result.sentence_silence_probs == pytest.approx(
        (after_start, 5 / (4 * after_start + 2), 3 / (6 - 4 * after_start))
    )
    assert [(entry.probability, entry.silence_probs) for entry in rare] == [
        (1, (overall, 1, 1)),
        (0.3, (overall, 1, 1)),
    ]


def test_stats_survive_saving_and_renaming(tmp_path):
    stats, path = PronunciationStats.from_utterances(UTTERANCES), tmp_path / "stats.txt"
    stats.rename_words(str.upper).save(path)
    reloaded = PronunciationStats.load(path).rename_words(str.lower).apply_to_dictionary(DICTIONARY)
    for expected_entry, actual_entry in zip(
        stats.apply_to_dictionary(DICTIONARY).entries, reloaded.entries, strict=True
    ):
        assert (expected_entry.probability, *expected_entry.silence_probs) == pytest.approx(
            (actual_entry.probability, *actual_entry.silence_probs), rel=1e-5
        )
    path.write_bytes(path.read_bytes()[:25])
    with pytest.raises(InputError, match="damaged"):
        PronunciationStats.load(path)


def test_tied_homophones_get_the_silence_probs_of_the_most_frequent():
    rarer, unseen = PronouncedWord("de", THE.phones), PronouncedWord("duh", THE.phones)
    stats = PronunciationStats.from_utterances([*UTTERANCES, [rarer, END]])
    tied = stats.tie_homophones([THE, END, rarer, unseen, PronouncedWord("new", ("a",))]).entries
    tied_probs = stats.entries[THE][1]
    assert stats.entries[rarer][1] != tied_probs
    assert tied == {**stats.entries, rarer: (1, tied_probs), unseen: (0, tied_probs)}
