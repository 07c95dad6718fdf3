import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.formats.ragged_array import RaggedArray
from kaldiwrap.text.symbol_ngrams import START_STATE, SymbolNgrams, train_ngrams

words = st.lists(st.text("abc", min_size=1, max_size=7), min_size=1, max_size=30)


def encode_words(words):
    return RaggedArray.from_words(words, "abc")


@given(words, st.integers(1, 6), st.none() | st.integers(1, 40))
def test_every_history_sums_to_one(words, order, max_ngrams):
    ngrams = train_ngrams(encode_words(words), 5, order, max_ngrams)
    states = np.arange(len(ngrams.keys))
    log_probs, _ = ngrams.advance_states(states.repeat(5), np.tile(np.arange(5), len(states)))
    assert np.exp(log_probs).reshape(-1, 5).sum(axis=1) == pytest.approx(1, abs=0.15)  # logs are rounded
    assert len(states) <= max(max_ngrams or np.inf, 6) + 6


def test_recovers_the_source_distribution():
    rng = np.random.default_rng(0)
    sample = rng.choice(["aba", "abb", "cba"], 5000, p=[0.6, 0.3, 0.1]).tolist()
    scores = train_ngrams(encode_words(sample), 4, 4).score_sequences(encode_words(["aba", "abb", "cba", "cbb"]))
    assert np.exp(scores) == pytest.approx([0.6, 0.3, 0.1, 0], abs=0.04)


def test_continuation_count_outweighs_frequency_in_an_unseen_context():
    ngrams = train_ngrams(RaggedArray.from_words(["xy"] * 50 + ["az", "bz", "cz", "xz"], "abcxyz"), 7, 2)
    _, state = ngrams.advance_states(np.array([START_STATE]), np.array([6]))
    (y, z), _ = ngrams.advance_states(state.repeat(2), np.array([5, 6]))
    assert z > y


@given(words, words, words)
def test_stacked_and_reloaded_models_score_the_same(first, second, tests):
    models = [train_ngrams(encode_words(first), 4, 3), train_ngrams(encode_words(second), 6, 5)]
    stacked, starts = SymbolNgrams.stack_tries(models)
    for model, start in zip(models, starts, strict=True):
        expected = model.score_sequences(encode_words(tests))
        assert stacked.score_sequences(encode_words(tests), start) == pytest.approx(expected)
        assert SymbolNgrams.from_arrays(model.to_arrays(), model.num_symbols).score_sequences(
            encode_words(tests)
        ) == pytest.approx(expected)
