"""The numerical parts of G2P, compared with brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.formats.ragged_array import RaggedArray
from kaldiwrap.lexicon.g2p.alignment import _compute_posteriors, _find_viterbi_sizes
from kaldiwrap.lexicon.g2p.graphones import learn_graphones
from kaldiwrap.lexicon.g2p.network import LetterWindowNetwork
from kaldiwrap.lexicon.g2p.search import HypothesisExtensions, run_beam_search


@given(st.integers(1, 4), st.integers(1, 8), st.integers(0, 99))
def test_alignment_matches_path_enumeration(num_letters, num_phones, seed):
    num_phones = min(num_phones, 2 * num_letters)
    weights = np.random.default_rng(seed).uniform(0.01, 1, (num_letters, 3, num_phones + 1, 1))
    expected = np.zeros_like(weights)
    paths = {}
    for sizes in product(range(3), repeat=num_letters):
        if sum(sizes) == num_phones:
            arcs = np.arange(num_letters), sizes, np.cumsum(sizes) - sizes
            paths[sizes] = weights[arcs].prod()
            expected[arcs] += paths[sizes]
    assert _compute_posteriors(weights) == pytest.approx(expected / sum(paths.values()))
    assert tuple(_find_viterbi_sizes(np.log(weights))[:, 0]) == max(paths, key=paths.get)


def test_graphones_pair_each_letter_with_its_phones(toy_entries):
    graphones, _ = learn_graphones(toy_entries[0])
    pairs = zip(graphones.letters[1:], graphones.chunk_ids[1:], strict=True)
    learned = {(graphones.alphabet[letter - 1], "".join(graphones.chunks[chunk_id])) for letter, chunk_id in pairs}
    assert {pair for pair in learned if pair[0] in "xcet"} == {
        ("x", "ks"),
        ("c", "k"),
        ("c", "s"),
        ("e", "e"),
        ("e", ""),
        ("t", "t"),
    }


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(4, 2))
    weights = [rng.normal(size=shape) for shape in [(6, 5), (5, 4), (4, 3)]]
    network = LetterWindowNetwork(embeddings, weights, [rng.normal(size=size) for size in (5, 4, 3)])
    windows, targets = rng.integers(4, size=(7, 3)), rng.integers(3, size=7)

    def compute_loss():
        logits = network.compute_logits(windows)
        return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(7), targets])

    for values, gradient in zip(network.get_parameters(), network.compute_gradients(windows, targets), strict=True):
        for index in np.ndindex(values.shape):
            before = compute_loss()
            values[index] += 1e-7
            assert (compute_loss() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-4)
            values[index] -= 1e-7


class BigramScorer:
    """Allows graphones 1, 2 and 3 for any letter, scored by the letter and the preceding graphone."""

    start_state = 0
    scores = np.random.default_rng(0).normal(size=(3, 4, 4))

    def build_extend_function(self, words, beam):
        def extend_hypotheses(letter_indices, states):
            sources, graphones = np.repeat(np.arange(len(letter_indices)), 3), np.tile([1, 2, 3], len(letter_indices))
            scores = self.scores[words.symbols[letter_indices[sources]], states[sources], graphones]
            return HypothesisExtensions(sources, graphones, scores, graphones)

        return extend_hypotheses

    def compute_final_scores(self, states):
        return self.scores[0, states, 0]


@given(st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=4))
def test_a_wide_beam_finds_every_path_and_max_active_limits_them(words):
    spellings = RaggedArray.from_words(words, "ab")
    paths = run_beam_search(BigramScorer(), spellings, beam=100, max_active=81)
    assert np.bincount(paths.word_indices).tolist() == [3 ** len(word) for word in words]
    for word, score, row in zip(*paths, strict=True):
        path = row[row > 0][::-1].tolist()
        letters = [*spellings.select_rows(np.array([word])).symbols, 0]
        assert score == pytest.approx(BigramScorer.scores[letters, [0, *path], [*path, 0]].sum())
    assert np.bincount(run_beam_search(BigramScorer(), spellings, beam=100, max_active=2).word_indices).tolist() == [
        2
    ] * len(words)
