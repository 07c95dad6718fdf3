import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.formats.kaldi_text import read_rows
from kaldiwrap.lang.dictionary import Dictionary, DictionaryEntry, SilenceProbs, add_position_suffixes
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.from_lexicon import write_lang_with_grammar
from kaldiwrap.lang.pronunciation_probabilities import SILENCE_WORD, PronouncedWord, PronunciationStats
from kaldiwrap.lang.writer import LangOptions, write_lang
from kaldiwrap.lexicon import Lexicon, Pronunciation
from kaldiwrap.lm import phrase_graph
from kaldiwrap.runtime.process import build_command, encode_text_archive, run_pipeline
from kaldiwrap.text.tokens import Word

UNKNOWN = DictionaryEntry("<unk>", ("SPN",))
PHONES = [["n"], ["o"], ["ɲ"]]
ENTRIES = [
    UNKNOWN,
    DictionaryEntry("know@en", ("n", "o")),
    DictionaryEntry("no@en", ("n", "o")),
    DictionaryEntry("no@en", ("n",), 0.25),
    DictionaryEntry("ñoño@es", ("ɲ", "o", "ɲ", "o")),
]


def compute_path_cost(lang, phones, word):
    arcs = [[state, state + 1, *[lang.phone_ids[phone]] * 2] for state, phone in enumerate(phones)]
    printed = run_pipeline(
        build_command("fstcompile"),
        build_command("fstcompose", "-", lang.directory / "L.fst"),
        build_command("fstproject", "--project_type=output"),
        build_command("fstrmepsilon"),
        build_command("fstprint"),
        stdin=encode_text_archive([*arcs, [len(arcs)]]),
    )
    rows = [row.split() for row in printed.decode().splitlines()]
    arc = next(row for row in rows if row[2:3] == [str(lang.word_ids[word])])
    return sum(map(float, arc[4:] + next(row for row in rows if row[0] == arc[1] and len(row) < 3)[1:]))


def test_lexicon_fst_has_silence_and_pronunciation_costs(tmp_path):
    write_lang(tmp_path, Dictionary(ENTRIES, PHONES, silence_probability=0.2))
    lang = Lang(tmp_path)
    assert compute_path_cost(lang, ["n_B", "o_E"], "know@en") == pytest.approx(-math.log(0.8 * 0.8), abs=1e-5)
    assert compute_path_cost(lang, ["SIL", "n_S"], "no@en") == pytest.approx(-math.log(0.2 * 0.25 * 0.8), abs=1e-5)


def test_lexicon_fst_has_word_dependent_silence_costs(tmp_path):
    entries = [UNKNOWN, DictionaryEntry("no", ("n", "o"), 0.5, SilenceProbs(0.3, 2, 0.25))]
    write_lang(tmp_path, Dictionary(entries, PHONES, sentence_silence_probs=SilenceProbs(0.9, 1.5, 0.1)))
    for phones, probability in (
        (["SIL", "n_B", "o_E"], 0.9 * 2 * 0.5 * 0.7 * 0.1),
        (["n_B", "o_E", "SIL"], 0.1 * 0.25 * 0.5 * 0.3 * 1.5),
    ):
        assert compute_path_cost(Lang(tmp_path), phones, "no") == pytest.approx(-math.log(probability), abs=1e-5)


def test_pronunciation_stats_preserve_tie_breaks_and_ignore_sentence_boundaries(tmp_path):
    lexicon = Lexicon({Word("no", "en"): [Pronunciation(("n", "o"), 0.5, "user")]})
    stats = PronunciationStats.from_utterances(
        [[PronouncedWord("no@en", ("n", "o")), PronouncedWord(SILENCE_WORD, ("SIL",))]] * 6
    )
    write_lang_with_grammar(tmp_path, lexicon, ["n", "o"], phrase_graph({("no@en",): 1}), stats)
    cost = compute_path_cost(Lang(tmp_path), ["n_B", "o_E", "SIL"], "no")
    assert cost == pytest.approx(-math.log(0.5 * (8 / 7.25) * 0.5 * (7 / 8)), abs=1e-5)


@settings(max_examples=20)
@given(
    st.booleans(),
    st.sampled_from([None, SilenceProbs(0.5)]),
    st.sets(st.tuples(st.sampled_from("abcd"), st.lists(st.sampled_from("noɲ"), min_size=1, max_size=3).map(tuple))),
)
def test_any_lexicon_is_complete_and_determinizable(tmp_path_factory, positions, sentence_probs, pairs):
    directory, entries = tmp_path_factory.mktemp("lang"), [UNKNOWN, *(DictionaryEntry(*pair) for pair in sorted(pairs))]
    write_lang(directory, Dictionary(entries, PHONES, sentence_silence_probs=sentence_probs), 2, LangOptions(positions))
    assert run_pipeline(build_command("fstdeterminizestar", directory / "L_disambig.fst", max_states=5000))
    assert read_rows(directory / "phones/align_lexicon.txt")[1:] == [
        [word, word, *(add_position_suffixes(phones) if positions else phones)] for word, phones, *_ in entries
    ]


@pytest.mark.parametrize("word", ["<eps>", "<s>", "</s>", "#0"])
def test_kaldis_own_symbols_are_refused_as_words(word):
    with pytest.raises(InputError, match="one of Kaldi's own symbols"):
        Dictionary([DictionaryEntry(word, ("n",))], PHONES)
