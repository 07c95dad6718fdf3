"""N-gram counting and language model estimation."""

import logging
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.lm.model import NgramModel
from kaldiwrap.lm.smoothing import SMOOTHING_METHODS
from kaldiwrap.lm.symbols import EOS, build_symbol_table, encode_text, get_symbol_ids, join_into_blocks, shift_nodes
from kaldiwrap.lm.trie import ABSENT, Indices, NgramTrie, count_keys, pack_keys
from kaldiwrap.text.tokens import UNKNOWN_WORD

logger = logging.getLogger(__name__)

MAX_ORDER = 9
_MAX_SHORT_SENTENCE_WORDS = 4  # including </s>; short sentences, such as digits and commands, recur naturally
OovPolicy = Literal["keep", "unknown", "skip"]


def estimate(
    sentences: Iterable[Sequence[str]],
    order: int = 3,
    smoothing: str = "kneser-ney",
    vocabulary: Iterable[str] = (),
    cutoffs: Sequence[int] = (),
    oov_policy: OovPolicy = "keep",
) -> NgramModel:
    """Estimate a model from `sentences`, each a sequence of tokens.

    Unseen words of `vocabulary` get part of the unigram mass. By `oov_policy`, words outside `vocabulary` are
    retained, mapped to UNKNOWN_WORD, or skipped with their n-grams. `cutoffs` are the minimum counts of bigrams,
    trigrams and so on; the last also applies to higher orders.
    """
    return estimate_from_text(join_into_blocks(sentences), order, smoothing, vocabulary, cutoffs, oov_policy)


def estimate_from_text(
    text: Iterable[str],
    order: int = 3,
    smoothing: str = "kneser-ney",
    vocabulary: Iterable[str] = (),
    cutoffs: Sequence[int] = (),
    oov_policy: OovPolicy = "keep",
) -> NgramModel:
    """Estimate a model as `estimate` does, from blocks of `text` with one sentence per line; faster on large text."""
    if smoothing not in SMOOTHING_METHODS:
        raise InputError(f"there is no smoothing method '{smoothing}'; choose from {', '.join(SMOOTHING_METHODS)}")
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the order must be from 1 to {MAX_ORDER}, not {order}")
    if len(cutoffs) >= order:
        raise InputError(f"cut-offs start at the bigrams, so order {order} takes at most {order - 1}")
    text_symbols, stream = encode_text(text)
    if not len(stream):
        raise InputError("the text for the language model has no words")
    added_words = {"keep": text_symbols, "unknown": [UNKNOWN_WORD], "skip": []}[oov_policy]
    symbols = build_symbol_table([*vocabulary, *added_words])
    oov_id = symbols.index(UNKNOWN_WORD) if oov_policy == "unknown" else ABSENT
    stream = get_symbol_ids(symbols, text_symbols, oov_id)[deduplicate_sentences(stream)]
    trie, counts = count_ngrams(stream, len(symbols), order)
    del stream
    model = SMOOTHING_METHODS[smoothing](symbols, trie, counts)
    if max(cutoffs, default=1) <= 1:
        return model
    mask = np.ones(len(trie), bool)
    for index, level in enumerate(trie.levels[2:]):
        mask[level] = counts[level] >= cutoffs[min(index, len(cutoffs) - 1)]
    return model.select_ngrams(mask)


def count_ngrams(stream: Indices, symbol_count: int, order: int) -> tuple[NgramTrie, Indices]:
    """Return the trie of n-grams up to `order` in `stream`, and its counts (num_nodes,). No n-gram spans ABSENT."""
    trie = NgramTrie.from_vocabulary_size(symbol_count)
    nodes = stream + 1
    counts = [np.zeros(1, np.int32), np.bincount(nodes, minlength=symbol_count + 1)[1:].astype(np.int32)]
    nodes[stream == ABSENT] = ABSENT
    for length in range(2, order + 1):
        nodes = shift_nodes(nodes, stream, length - 1)
        keys, occurrences = count_keys(pack_keys(nodes, stream))
        first = np.searchsorted(keys, 0)  # keys are negative where the history is too short
        trie = trie.with_level(keys[first:])
        counts.append(occurrences[first:])
        if length < order:
            nodes = trie.find_nodes(nodes, stream)
    return trie, np.concatenate(counts)


def deduplicate_sentences(stream: Indices) -> Indices:
    """If most sentences of `stream` occur k times, as when k speakers read one script, retain one copy in k.

    Smoothing estimates the unseen probability mass from singletons, which duplicates would eliminate.
    """
    ends = np.flatnonzero(stream == EOS) + 1
    lengths = np.diff(ends, prepend=0)
    # Sentences are identified by a hash of their bigrams.
    mixed = pack_keys(np.roll(stream, 1), stream).view(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    hashes = np.add.reduceat(mixed, ends - lengths)
    by_hash = np.argsort(hashes)
    _, first_indices, copies = np.unique(hashes[by_hash], return_index=True, return_counts=True)
    copies_of_long = copies[lengths[by_hash[first_indices]] > _MAX_SHORT_SENTENCE_WORDS]
    repeat_count = int(np.median(copies_of_long)) if len(copies_of_long) else 1
    if repeat_count == 1:
        return stream
    logger.info("Most sentences occur about %d times, so %d copies count as one.", repeat_count, repeat_count)
    copy_index = np.arange(len(hashes)) - np.repeat(first_indices, copies)
    mask = np.empty(len(hashes), bool)
    mask[by_hash] = copy_index < np.repeat(np.rint(copies / repeat_count).clip(min=1), copies)
    return stream.compress(np.repeat(mask, lengths))
