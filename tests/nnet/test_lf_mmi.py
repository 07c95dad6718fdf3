"""LF-MMI gradients and the denominator graph."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from kaldiwrap.nnet.lf_mmi import DenominatorGraph, count_bigrams


@given(st.integers(0, 10_000), st.integers(1, 4), st.integers(1, 3))
def test_gradients_match_path_enumeration(seed, length, width):
    random, size = np.random.default_rng(seed), 3
    bigram = random.random((size, size)) * (random.random((size, size)) < 0.6) / size
    prior = random.dirichlet(np.ones(size))
    transitions = bigram + np.outer(1 - bigram.sum(axis=1), prior)
    scores, allowed = random.normal(size=(length, 2, size)), random.integers(size, size=(length, 2, width))

    def compute_posteriors(sequence_scores, choices):
        totals, steps = np.zeros_like(sequence_scores), np.arange(length)
        for path in map(list, itertools.product(*choices)):
            probability = prior[path[0]] * transitions[path[:-1], path[1:]].prod()
            totals[steps, path] += probability * np.exp(sequence_scores[steps, path].sum())
        return totals / totals[0].sum()

    gradients = DenominatorGraph(sparse.csr_array(bigram), prior).compute_gradients(scores, allowed)
    for sequence in range(2):
        denominator = compute_posteriors(scores[:, sequence], [range(size)] * length)
        numerator = compute_posteriors(scores[:, sequence], map(set, allowed[:, sequence]))
        np.testing.assert_allclose(gradients[:, sequence], denominator - numerator, atol=1e-8)


def test_denominator_bigram_predicts_successor_pdfs():
    """The pdfs cycle through 0, 1, 2, so pdf 0 is followed by 0 or 1."""
    counts = count_bigrams([np.tile(np.arange(3).repeat(6), 100)], 3, stride=3)
    graph = DenominatorGraph.from_counts(counts, np.ones(3, np.float32))
    scores = np.array([[[0, -20, -20]], [[0, 0, 0]]], np.float32)
    gradients = graph.compute_gradients(scores, np.zeros((2, 1, 1), int))
    np.testing.assert_allclose(gradients[1, 0], [0.5 - 1, 0.5, 0], atol=0.01)
