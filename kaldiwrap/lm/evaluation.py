"""Perplexity and OOV rate of a language model on a text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.lm.model import MIN_PROBABILITY, NgramModel
from kaldiwrap.lm.symbols import EOS, encode_text, get_symbol_ids, join_into_blocks, shift_nodes
from kaldiwrap.lm.trie import ABSENT, ROOT, Float64Array, Indices
from kaldiwrap.text import compounds
from kaldiwrap.text.tokens import UNKNOWN_WORD


@dataclass(frozen=True)
class Perplexity:
    """OOV tokens are counted but not scored, so compare only models with the same vocabulary. Fields are JSON keys."""

    cost: float  # negative log-likelihood of the in-vocabulary tokens and sentence ends, in nats
    sentences: int
    tokens: int  # in-vocabulary tokens
    words: int  # words in those tokens: a compound or class member may contain several
    unknown: int  # OOV tokens

    @property
    def per_word(self) -> float:
        return math.exp(self.cost / (self.words + self.sentences))

    @property
    def per_token(self) -> float:
        return math.exp(self.cost / (self.tokens + self.sentences))

    @property
    def oov_rate(self) -> float:
        return self.unknown / (self.unknown + self.tokens)


def perplexity(model: NgramModel, sentences: Iterable[Sequence[str]]) -> Perplexity:
    symbols, stream = encode_text(join_into_blocks(sentences))
    probability = compute_token_probabilities(model, symbols, stream)
    scored = stream[probability > 0]
    tokens = scored[scored != EOS]
    if not len(tokens):
        raise InputError("every word of the text is OOV for the model; check the language, the case and any tags")
    word_counts = np.array([count_token_words(symbol) for symbol in symbols])
    cost = -float(np.log(probability[probability > 0]).sum())
    sentence_count, word_count = len(scored) - len(tokens), int(word_counts[tokens].sum())
    return Perplexity(cost, sentence_count, len(tokens), word_count, len(stream) - len(scored))


def count_token_words(token: str) -> int:
    return len(compounds.split(token))


def compute_token_probabilities(model: NgramModel, symbols: Sequence[str], stream: Indices) -> Float64Array:
    """Return the probabilities (num_tokens,) of `stream`, whose IDs index `symbols`; 0 for OOV tokens."""
    words = get_symbol_ids(model.symbols, symbols)[stream]
    in_vocabulary = words != ABSENT
    words[~in_vocabulary] = get_symbol_ids(model.symbols, [UNKNOWN_WORD])[0]
    histories = np.full(len(stream), ROOT, np.int32)
    nodes = histories.copy()
    for order in range(1, model.order):
        nodes = shift_nodes(model.trie.find_nodes(nodes, words), stream, order)
        histories = np.maximum(histories, nodes)  # longer n-grams have higher node indices
    return np.where(in_vocabulary, model.predict_words(histories, words)[0].clip(min=MIN_PROBABILITY), 0)
