"""An n-gram trie stored as one sorted key array, for vectorised lookup of millions of n-grams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]
Keys = NDArray[np.int64]
Float64Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

ROOT = 0
ABSENT = -1
_BLOCK_SIZE = 1 << 20


def split_span(span: slice, block_size: int = _BLOCK_SIZE) -> Iterator[slice]:
    """Split `span` into slices of `block_size`, to bound the size of temporary arrays."""
    return (slice(start, min(start + block_size, span.stop)) for start in range(span.start, span.stop, block_size))


def pack_keys(histories: Indices, words: Indices) -> Keys:
    keys = histories.astype(np.int64)
    keys <<= 32
    keys |= words
    return keys


def count_keys(keys: Keys) -> tuple[Keys, Indices]:
    """Return the distinct `keys`, ascending, and their counts. Unlike `np.unique`, this sorts `keys` in place."""
    keys.sort()
    is_edge = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge).astype(np.int32)
    return keys[is_edge[:-1]], edges[1:] - edges[:-1]


@dataclass(eq=False)
class NgramTrie:
    """Nodes are sorted by order and then by key: the empty history, all unigrams, the bigrams, and so on.

    `keys` (num_nodes,) pack each node's history node and last word. Every prefix of an n-gram is a node.
    """

    keys: Keys
    ends: list[int]

    def __post_init__(self) -> None:
        self.levels = [slice(*bounds) for bounds in pairwise([0, *self.ends])]  # the nodes of each order
        halves = self.keys.view(np.int32)  # little-endian, as on every platform that Kaldi is built for
        self.word, self.history = halves[0::2], halves[1::2]

    @classmethod
    def from_vocabulary_size(cls, word_count: int) -> NgramTrie:
        """Build the unigram trie, in which word `w` is node `w + 1`."""
        return cls(np.arange(-1, word_count, dtype=np.int64), [1, word_count + 1])

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def order(self) -> int:
        return len(self.levels) - 1

    def with_level(self, keys: Keys) -> NgramTrie:
        """Return a copy with one more order, whose `keys` must be distinct and ascending."""
        return NgramTrie(np.concatenate([self.keys, keys]), [*self.ends, len(self) + len(keys)])

    def find_nodes(self, histories: Indices, words: Indices) -> Indices:
        """Return the node of each history followed by its word, or ABSENT; all arrays are (batch_size,)."""
        nodes = np.empty(len(words), np.int32)
        for block in split_span(slice(0, len(words))):
            queries = pack_keys(histories[block], words[block])
            ascending = np.argsort(queries)  # sorted queries are several times faster
            queries = queries[ascending]
            indices = np.searchsorted(self.keys, queries).clip(max=len(self) - 1)
            nodes[block][ascending] = np.where((self.keys[indices] == queries) & (queries >= 0), indices, ABSENT)
        return nodes

    @cached_property
    def suffix(self) -> Indices:
        """The back-off node (num_nodes,) of each node: its longest proper suffix in the trie."""
        suffix = np.full(len(self), ROOT, np.int32)
        for order, level in enumerate(self.levels[2:], 2):
            if order == 2:
                suffix[level] = self.word[level] + 1
                continue
            for block in split_span(level):
                pending = np.arange(block.start, block.stop)
                histories = self.history[block]
                while len(pending):
                    histories = suffix[histories]
                    suffix[pending] = matches = self.find_nodes(histories, self.word[pending])
                    pending, histories = pending[matches == ABSENT], histories[matches == ABSENT]
        return suffix

    def is_history(self) -> Mask:
        """Return a mask (num_nodes,) of the nodes that have children."""
        has_children = np.zeros(len(self), bool)
        has_children[self.history[1:]] = True
        return has_children

    def sum_by_history(self, order: int, values: Float64Array | Indices | Mask) -> Float64Array:
        """Sum the `values` (num_ngrams,) of the n-grams of `order` by history, giving (num_histories,)."""
        history_level = self.levels[order - 1]
        sums = np.bincount(self.history[self.levels[order]], values, history_level.stop)
        return sums[history_level].astype(np.float64, copy=False)

    def gather_by_history(self, order: int, values: Float64Array) -> Float64Array:
        """Index `values` (num_histories,) by the history of each n-gram of `order`, giving (num_ngrams,)."""
        return values[self.history[self.levels[order]] - self.levels[order - 1].start]

    def get_word_columns(self, order: int, nodes: slice) -> list[Indices]:
        """Return the word IDs of `nodes`, which are all of `order`, as one array per position."""
        columns, histories = [self.word[nodes]], self.history[nodes]
        for _ in range(order - 1):
            columns.insert(0, self.word[histories])
            histories = self.history[histories]
        return columns

    def select_nodes(self, mask: Mask) -> tuple[NgramTrie, Mask]:
        """Return the trie of the nodes in `mask`, their prefixes and all unigrams, and the mask of those nodes."""
        retained = mask.copy()
        retained[: self.ends[1]] = True
        for level in reversed(self.levels[3:]):
            retained[self.history[level][retained[level]]] = True
        node_map = np.cumsum(retained, dtype=np.int32) - 1
        keys = pack_keys(node_map[self.history[retained]], self.word[retained])
        keys[ROOT] = self.keys[ROOT]
        return NgramTrie(keys, [int(node_map[end - 1]) + 1 for end in self.ends]), retained


def merge_tries(
    tries: Sequence[NgramTrie], word_maps: Sequence[Indices], word_count: int
) -> tuple[NgramTrie, list[Indices]]:
    """Merge `tries` after applying `word_maps` (ABSENT removes a word); also return each trie's node map."""
    merged = NgramTrie.from_vocabulary_size(word_count)
    node_maps = [np.full(len(trie), ROOT, np.int32) for trie in tries]
    for order in range(1, max(trie.order for trie in tries) + 1):
        parts = [
            (nodes[level], nodes[trie.history[level]], words[trie.word[level]])
            for trie, words, nodes in zip(tries, word_maps, node_maps, strict=True)
            for level in trie.levels[order : order + 1]
        ]
        if order > 1:
            keys = np.concatenate([pack_keys(histories, words) for _, histories, words in parts])
            merged = merged.with_level(count_keys(keys[keys >= 0])[0])
        for nodes, histories, words in parts:
            nodes[:] = merged.find_nodes(histories, words)
    return merged, node_maps
