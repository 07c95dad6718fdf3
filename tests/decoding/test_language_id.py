import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.decoding.language_id import (
    compute_identity_score,
    find_best_rescored_path,
    find_language_hypotheses,
    select_language_hypotheses,
)
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice
from kaldiwrap.formats.lattice import LatticeArc

LANGUAGE_OF = {1: "en", 2: "en", 3: "es", 4: "es"}


def make_sausage(*slots):
    """Build a confusion network. Each slot maps its words to their costs."""
    return Lattice(
        [
            LatticeArc(state, state + 1, word, cost, 0, bytes(40))
            for state, slot in enumerate(slots)
            for word, cost in slot.items()
        ]
    )


@st.composite
def generate_lattices(draw):
    end, cost = draw(st.integers(1, 5)), st.floats(0, 50)
    steps = [(state, state + 1) for state in range(end)]
    steps += draw(st.lists(st.sampled_from([(a, b) for b in range(end + 1) for a in range(b)]), max_size=7))
    return Lattice([LatticeArc(*step, draw(st.integers(0, 4)), draw(cost), draw(cost), b"") for step in sorted(steps)])


def list_paths(lattice, weights, state=0):
    outgoing = [
        pair for pair in zip(lattice.arcs, lattice.compute_costs(weights), strict=True) if pair[0].source == state
    ]
    return [
        (cost + rest, (arc.word,) * bool(arc.word) + words)
        for arc, cost in outgoing
        for rest, words in list_paths(lattice, weights, arc.target)
    ] or [(0, ())]


@given(generate_lattices())
def test_the_n_best_list_is_every_path_in_order(lattice):
    costs = [cost for cost, _ in lattice.generate_n_best_paths(lattice.compute_costs(DecodingWeights()))]
    assert costs == pytest.approx(sorted(cost for cost, _ in list_paths(lattice, DecodingWeights())))


@given(generate_lattices())
def test_grid_search_finds_the_best_words_for_each_weight(lattice):
    grid = [DecodingWeights(1, -9), DecodingWeights(30, 0), DecodingWeights(8, 20)]
    for weights, words in zip(grid, lattice.find_best_words_on_grid(grid), strict=True):
        paths = list_paths(lattice, weights)
        assert min(cost for cost, path_words in paths if path_words == words) == pytest.approx(min(paths)[0])


def test_identity_score_is_the_majority_language_fraction():
    assert compute_identity_score(["en", "sv", "en", "en"]) == 0.75
    assert compute_identity_score([]) == 1


@pytest.mark.parametrize(("weight", "last"), [(0, 3), (2.9, 3), (3.1, 2)])
def test_code_switch_is_removed_when_its_penalty_exceeds_its_advantage(weight, last):
    lattice = make_sausage({1: 0}, {1: 0}, {3: 0, 2: 1})
    assert find_best_rescored_path(lattice, DecodingWeights(language_weight=weight), LANGUAGE_OF)[-1].word == last


def test_speaker_prior_decides_only_ambiguous_segments():
    english, ambiguous, clear = make_sausage(*[{1: 0}] * 30), make_sausage({3: 0, 2: 1}), make_sausage({3: 0, 2: 5})
    utterances = [
        [find_language_hypotheses(lattice, DecodingWeights(), LANGUAGE_OF)]
        for lattice in (ambiguous, ambiguous, english, clear)
    ]
    selected = select_language_hypotheses(utterances, ["ann", "bea", "ann", "ann"])
    assert [hypothesis.language for (hypothesis,) in selected] == ["en", "es", "en", "es"]


def test_speaker_prior_does_not_turn_silence_into_words():
    utterances = [
        [find_language_hypotheses(lattice, DecodingWeights(), LANGUAGE_OF)]
        for lattice in (make_sausage({0: 0, 1: 0.1}), make_sausage({1: 0}))
    ]
    assert [len(hypothesis.words) for (hypothesis,) in select_language_hypotheses(utterances, ["ann", "ann"])] == [0, 1]
