import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.lang.dictionary import Dictionary, DictionaryEntry
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.grammar_fst import write_grammar_fst
from kaldiwrap.lang.writer import write_lang
from kaldiwrap.lm import (
    WordClasses,
    WordGraph,
    estimate,
    grammar_graph,
    parse_jsgf,
    phrase_graph,
    prune,
    to_graph,
    union,
    write_arpa,
)
from kaldiwrap.lm.smoothing import SMOOTHING_METHODS
from kaldiwrap.runtime.process import build_command, run_pipeline


def split_sentences(*lines):
    return [line.split() for line in lines]


@pytest.mark.parametrize("smoothing", SMOOTHING_METHODS)
@pytest.mark.parametrize(("order", "size"), [(2, 9999), (3, 9999), (3, 900), (5, 2000)])
def test_graph_is_equivalent_to_arpa2fsts(zipf_sentences, tmp_path, assert_determinisable, smoothing, order, size):
    model = prune(estimate(zipf_sentences, order, smoothing, ["unseen"]), size=size)
    write_arpa(model, tmp_path / "lm.arpa")
    table = ["<eps>", *model.words, "#0", "<s>", "</s>"]
    write_rows(tmp_path / "words.txt", ((symbol, index) for index, symbol in enumerate(table)))
    arpa2fst = build_command("arpa2fst", "lm.arpa", "-", disambig_symbol="#0", read_symbol_table="words.txt")
    printed = run_pipeline(arpa2fst, build_command("fstprint", numeric=True), cwd=tmp_path).decode()
    rows = [[*map(float, line.split()), 0] for line in printed.splitlines()]
    source, target, label, _, cost = np.array([row[:5] for row in rows if len(row) > 3]).T
    final = np.full(int(source.max()) + 1, np.inf)
    for row in rows:
        if len(row) <= 3:
            final[int(row[0])] = row[1]
    word = np.where(label > len(model.words), -1, np.where(label == 0, -2, label - 1))
    expected = WordGraph.from_arcs(model.words, [(source, target, word, cost)], final, rows[0][0])

    actual = to_graph(model)
    assert_determinisable(actual)
    assert len(actual.word) <= len(expected.word)
    for sentence in [[], ["unseen"], *zipf_sentences[:20], *(sentence[::-1] for sentence in zipf_sentences[:20])]:
        assert actual.sentence_cost(sentence) == pytest.approx(expected.sentence_cost(sentence), abs=1e-3)


def test_unigram_graph():
    graph = to_graph(estimate(split_sentences("a a b"), 1))
    assert (len(graph.final), graph.num_disambig_symbols) == (1, 0)
    assert graph.sentence_cost(["a", "b"]) == pytest.approx(math.log(32))


GRAPHS = {
    "en": to_graph(estimate(split_sentences("thank@en you@en", "you@en <unk>"))),
    "es": to_graph(estimate(split_sentences("muchas@es gracias@es", "<unk> gracias@es"))),
    "fr": phrase_graph(split_sentences("merci@fr")),
}


def test_constrained_union(assert_determinisable):
    graph = union(GRAPHS, {"en": 2, "es": 1, "fr": 1})
    assert_determinisable(graph)
    english = ["you@en", "thank@en"]
    assert graph.sentence_cost(english) == pytest.approx(GRAPHS["en"].sentence_cost(english) + math.log(2))
    assert graph.sentence_cost(["you@en", "gracias@es"]) == math.inf


def test_union_with_switching(assert_determinisable):
    low_cost, high_cost = union(GRAPHS, switch_cost=5), union(GRAPHS, switch_cost=7)
    assert_determinisable(low_cost)
    assert low_cost.num_disambig_symbols == 3
    english, spanish = split_sentences("thank@en you@en", "muchas@es gracias@es")
    assert low_cost.sentence_cost(english) == pytest.approx(union(GRAPHS).sentence_cost(english))
    assert high_cost.sentence_cost(english + spanish) == pytest.approx(low_cost.sentence_cost(english + spanish) + 2)
    code_switched = ["thank@en", "gracias@es", "you@en"]
    assert high_cost.sentence_cost(code_switched) == pytest.approx(low_cost.sentence_cost(code_switched) + 2 * 2)


CITIES = {("new", "york"): 2, ("new", "york", "city"): 1, ("rome",): 1}
FLIGHTS = split_sentences("from new york city to rome on monday", "to new york", "from rome to new york please")


def estimate_class_model(classes, order=3):
    return estimate(map(classes.rewrite_sentence, FLIGHTS), order, "witten-bell", classes.tokens)


def test_the_longest_member_is_rewritten():
    assert WordClasses({"city": CITIES}).rewrite_sentence([*FLIGHTS[0][:5], "new"]) == ["from", "[city]", "to", "new"]


def test_class_graph_and_perplexity_include_member_costs(assert_determinisable):
    classes = WordClasses({"city": CITIES, "day": ["monday", "friday"]})
    model = estimate_class_model(classes)
    graph = classes.to_graph(model)
    assert_determinisable(graph)
    sentence = ["from", "new", "york", "to", "new", "york", "city", "on", "friday"]
    cost = to_graph(model).sentence_cost(classes.rewrite_sentence(sentence)) + math.log(2 * 4 * 2)
    assert graph.sentence_cost(sentence) == pytest.approx(cost)
    assert classes.compute_perplexity(model, [sentence]).per_word == pytest.approx(math.exp(cost / 10))


def test_members_change_without_retraining():
    model = estimate_class_model(WordClasses({"city": CITIES}))
    graph = WordClasses({"city": ["san juan"]}).to_graph(model)
    assert graph.sentence_cost(["to", "san", "juan"]) == pytest.approx(to_graph(model).sentence_cost(["to", "[city]"]))
    assert "rome" not in graph.words
    with pytest.raises(InputError, match=r"no token \[town\]"):
        WordClasses({"town": CITIES}).to_graph(model)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_large_class_in_many_contexts_is_stored_once(zipf_sentences, order, assert_determinisable):
    names = WordClasses({"name": [["w2"], *([f"first{n}", f"last{n}"] for n in range(10_000))]})
    model = estimate(map(names.rewrite_sentence, zipf_sentences), order)
    graph = names.to_graph(model)
    assert_determinisable(graph)
    assert len(graph.word) <= 20_001 + len(to_graph(model).word)
    assert graph.sentence_cost(["w1", "first7", "last7", "w3"]) < 20


@given(st.integers(1, 4), st.integers(0, 30), st.sampled_from([None, 0]))
def test_unions_of_class_graphs_are_determinisable(assert_determinisable, order, max_arcs, cost):
    classes = WordClasses({"city": CITIES, "day": ["monday"]})
    graph = union({"class": classes.to_graph(estimate_class_model(classes, order), max_arcs), **GRAPHS}, None, cost)
    assert_determinisable(graph)
    assert graph.sentence_cost(FLIGHTS[0]) < 20


def test_members_weighted_by_count():
    members = WordClasses({"city": CITIES}).reweight_by_counts(FLIGHTS).members["[city]"]
    assert list(members.values()) == pytest.approx([3 / 8, 2 / 8, 3 / 8])


def test_kaldi_determinises_the_lexicon_composed_with_a_union(tmp_path):
    classes = WordClasses({"city": CITIES, "day": ["monday"]})
    grammar = grammar_graph(parse_jsgf("public <a> = ([please] to* | new york)+;"))
    graph = union({"class": classes.to_graph(estimate_class_model(classes)), "jsgf": grammar, **GRAPHS}, None, 2)
    # Homophones over a single phone are the worst case for determinisation.
    entries = [DictionaryEntry(word, ("a",) * (1 + len(word) % 2)) for word in graph.words]
    write_lang(tmp_path, Dictionary(entries, [["a"]]), graph.num_disambig_symbols)
    write_grammar_fst(Lang(tmp_path), graph)
    compose = build_command("fsttablecompose", "L_disambig.fst", "G.fst")
    determinise = build_command("fstdeterminizestar", use_log=True, max_states=10_000)
    printed = run_pipeline(compose, determinise, build_command("fstprint"), cwd=tmp_path)
    outputs = {int(row[3]) for row in map(bytes.split, printed.splitlines()) if len(row) > 3}
    assert outputs == {0, *map(Lang(tmp_path).word_ids.get, graph.words)}
