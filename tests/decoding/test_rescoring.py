import gzip
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap import lm
from kaldiwrap.decoding.compounds import Compound, CompoundSplitter, write_compounds
from kaldiwrap.decoding.lattice_archives import read_lattices
from kaldiwrap.decoding.rescoring import Rescorer
from kaldiwrap.formats.lattice import LatticeArc
from kaldiwrap.lm.rescoring import RescoringModelPair

WORDS = ["a", "b", "c", "d"]
TOKENS = dict(enumerate(WORDS, 1))


def generate_text(seed, words=WORDS):
    generator = random.Random(seed)
    return [generator.choices(words, k=generator.randint(1, 7)) for _ in range(40)]


def list_paths(arcs, state=0):
    """Yield each path's words, graph cost and acoustic cost."""
    outgoing = [arc for arc in arcs if arc.source == state]
    if not outgoing:
        yield (), 0.0, 0.0
    for arc in outgoing:
        for words, graph, acoustic in list_paths(arcs, arc.target):
            yield (arc.word,) * bool(arc.word) + words, graph + arc.graph_cost, acoustic + arc.acoustic_cost


def make_sausage(slots):
    """Build a confusion network whose acoustic costs identify each path."""
    arcs = [
        LatticeArc(state, state + 1, word, 0.5, word * 5.0**-state, b"")
        for state, words in enumerate(slots)
        for word in words
    ]
    return [*arcs, LatticeArc(len(slots), len(slots) + 1, 0, 0.0, 0.0, b"")]


def compute_cost_delta(rescorer, words):
    ids = {token: number for number, token in rescorer.tokens.items()}
    ((_, graph, _),) = list_paths(rescorer(make_sausage([[ids[word]] for word in words]), 1, 100))
    return graph - 0.5 * len(words)


def compute_lm_cost(model, words):
    return lm.perplexity(model, [words]).cost


def compute_graph_cost(model, words):
    return lm.to_graph(model).sentence_cost(words)


@given(
    st.lists(st.sets(st.integers(0, 4), min_size=1, max_size=2), min_size=1, max_size=4),
    st.integers(1, 4),
    st.integers(1, 5),
)
def test_every_path_gets_the_new_lm_cost(slots, old_order, new_order):
    old = lm.prune(lm.estimate(generate_text(0), old_order), size=30)
    new = lm.estimate(generate_text(1), new_order, "good-turing")
    arcs = make_sausage([[1], *slots])
    rescored = Rescorer(TOKENS, {"all": RescoringModelPair(old.to_packed(), new.to_packed())})(arcs, 1, 1000)
    assert all(arc.source < arc.target for arc in rescored)
    before, after = (sorted(list_paths(lattice), key=lambda path: path[2]) for lattice in (arcs, rescored))
    for (words, graph, acoustic), actual in zip(before, after, strict=True):
        sentence = [TOKENS[word] for word in words]
        assert actual == (
            words,
            pytest.approx(graph - compute_graph_cost(old, sentence) + compute_lm_cost(new, sentence), abs=1e-3),
            acoustic,
        )


def test_the_beam_applies_to_the_new_costs():
    old, new = lm.estimate([WORDS], 1), lm.estimate([["a", "c"]] * 50 + [WORDS], 2, "witten-bell")
    rescorer = Rescorer(TOKENS, {"all": RescoringModelPair(old.to_packed(), new.to_packed())})
    assert [words for words, _, _ in list_paths(rescorer(make_sausage([[1], [1, 2, 3, 4]]), 0.01, 2))] == [(1, 3)]
    assert rescorer([], 1, 1) == []


def test_a_dense_lattice_stays_small():
    pair = RescoringModelPair(
        lm.estimate(generate_text(0), 1).to_packed(),
        lm.estimate(generate_text(1) * 2 + generate_text(2), 5).to_packed(),
    )
    arcs = make_sausage([[1, 2, 3, 4]] * 200)
    assert len(Rescorer(TOKENS, {"all": pair})(arcs, 0, 1000)) <= 12 * len(arcs)


@pytest.mark.parametrize("sentence", ["a b c d", "b", "a a b", "a b c a b", "a b a", "d a"])
def test_class_members_are_scored_as_their_class(tmp_path, sentence):
    classes = lm.WordClasses({"x": [["a", "b"], ["a", "b", "c"]], "y": [["d"]]})
    old, new = (lm.estimate(map(classes.rewrite_sentence, generate_text(seed)), 3, vocabulary=WORDS) for seed in (0, 1))
    Rescorer(TOKENS, {"all": RescoringModelPair(old.to_packed(), new.to_packed(), classes.class_of)}).save(
        tmp_path / "saved"
    )
    tokens = classes.rewrite_sentence(sentence.split())
    expected = compute_lm_cost(new, tokens) - compute_graph_cost(old, tokens)
    assert compute_cost_delta(Rescorer.load(tmp_path / "saved"), sentence.split()) == pytest.approx(expected, abs=1e-4)


def test_each_language_of_a_union_has_its_own_models():
    words = {code: [f"{word}@{code}" for word in WORDS] for code in ("en", "es")}
    models = {code: [lm.estimate(generate_text(f"{code}{n}", words[code]), n) for n in (2, 3)] for code in words}
    pairs = {code: RescoringModelPair(old.to_packed(), new.to_packed()) for code, (old, new) in models.items()}
    rescorer = Rescorer(dict(enumerate(words["en"] + words["es"], 1)), pairs)
    for code, (old, new) in models.items():
        assert compute_cost_delta(rescorer, words[code]) == pytest.approx(
            compute_lm_cost(new, words[code]) - compute_graph_cost(old, words[code]), abs=1e-4
        )

    def compute_switched_cost(english, spanish):
        """The LM history is empty after a language switch."""
        english, spanish = english.to_packed(), spanish.to_packed()
        first = english.score_token(english.score_token((), "<s>")[1], "a@en")[0]
        second, history = spanish.score_token((), "b@es")
        return first + second + spanish.score_token(history, "</s>")[0]

    old_cost, new_cost = map(compute_switched_cost, models["en"], models["es"], strict=True)
    assert compute_cost_delta(rescorer, ["a@en", "b@es"]) == pytest.approx(new_cost - old_cost, abs=1e-4)


def test_compound_is_split_between_two_equal_phones(tmp_path):
    # Phone 1 has the transition ids 1 to 6 and phone 2 has 7 to 12; the odd ones are self-loops.
    phone_of = np.array([0] + [1] * 6 + [2] * 6)
    first, second = [2, 1, 4, 6, 8, 10, 9, 12, 11, 11], [8, 7, 10, 12]
    write_compounds(tmp_path / "table", {9: Compound([3, 4], [([1, 2], [0, 1]), ([1, 2, 2], [0, 2])])})
    frames = np.array(first + second, "<i4").tobytes()
    arcs = [
        LatticeArc(0, 1, 9, 1.0, 2.0, frames),
        LatticeArc(0, 1, 5, 3.0, 4.0, frames),
        LatticeArc(1, 2, 0, 0.0, 0.0, b""),
    ]
    split = CompoundSplitter(tmp_path / "table", phone_of)(arcs)
    assert sorted(list_paths(split)) == [((3, 4), 1.0, 2.0), ((5,), 3.0, 4.0)]
    assert {arc.word: len(arc.transitions) // 4 for arc in split} == {3: 10, 4: 4, 5: 14, 0: 0}
    assert all(arc.source < arc.target for arc in split)


@pytest.fixture
def rescore(tmp_path, kaldiwrap):
    (tmp_path / "words.txt").write_text("<eps> 0\n" + "".join(f"{w} {n}\n" for n, w in TOKENS.items()))
    lm.write_model(lm.estimate(generate_text(0), 2), tmp_path / "old.arpa")
    lm.write_model(lm.estimate(generate_text(1), 3).renamed("{}@en".format), tmp_path / "new.npz")

    def run(lattices, *extra_options, check=True):
        (tmp_path / "lat.1.gz").write_bytes(gzip.compress(lattices.encode()))
        options = "--words words.txt --old old.arpa --new new.npz --beam 100 -o out.gz".split()  # noqa: SIM905
        return kaldiwrap("rescore", "lat.1.gz", *options, *extra_options, cwd=tmp_path, check=check)

    return run


def test_the_command_on_an_unsorted_text_archive(tmp_path, rescore):
    rescore("first\n2 0 1 1,5,7_8\n2 0 2 1,6,9_9\n0 1 3 1,0,4\n1 0.5,0,\n\nsecond\n0 1 4 0,1,2\n1\n\n")
    lattices = dict(read_lattices(tmp_path / "out.gz"))
    assert list(lattices) == ["first", "second"]
    old, new = lm.estimate(generate_text(0), 2), lm.estimate(generate_text(1), 3)
    actual = {words: (graph, acoustic) for words, graph, acoustic in list_paths(lattices["first"])}
    assert actual == {
        (word, 3): pytest.approx(
            (2.5 - compute_graph_cost(old, sentence) + compute_lm_cost(new, sentence), acoustic), abs=1e-3
        )
        for word, sentence, acoustic in [(1, ["a", "c"], 5), (2, ["b", "c"], 6)]
    }
    assert [arc.transitions for arc in lattices["second"]] == [b"\2\0\0\0", b""]


@pytest.mark.parametrize(
    ("lattices", "extra_options", "message"),
    [
        ("u\n0 1 77 0,1,2\n1\n\n", [], "word 77"),
        ("u  [ 1 2 3 ]\n", [], "archive of Kaldi lattices"),
        ("u\n0 1 1 0,1,2\n1\n\n", ["--new", "upper.arpa"], "few words in common"),
        ("u\n0 1 1 0,1,2\n1\n\n", ["-o", "lat.1.gz"], "one of the inputs"),
    ],
)
def test_the_command_rejects_invalid_input(tmp_path, rescore, lattices, extra_options, message):
    lm.write_model(lm.estimate(generate_text(0), 2).renamed(str.upper), tmp_path / "upper.arpa")
    result = rescore(lattices, *extra_options, check=False)
    assert result.returncode != 0
    assert message in result.stderr
    assert not list(tmp_path.glob("*out.gz"))
