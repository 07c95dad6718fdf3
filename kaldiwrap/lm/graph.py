"""Word graphs (Kaldi's G.fst), and their construction from n-gram models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kaldiwrap.lm.model import MIN_PROBABILITY, NgramModel
from kaldiwrap.lm.symbols import BOS, EOS, SENTENCE_MARKERS
from kaldiwrap.lm.trie import ROOT, Float64Array, Indices

BACKOFF = -1

Arcs = tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike]  # source, target, word, cost; scalars are broadcast


@dataclass(frozen=True, eq=False, repr=False)
class WordGraph:
    """A weighted acceptor, as parallel arrays (num_arcs,) sorted by source and label.

    `word` indexes `words`. Negative labels (BACKOFF, -2, -3, ...) consume no word and become disambiguation
    symbols. Labels are unique per state and every cycle consumes a word, so L∘G is determinisable.
    Costs are negative natural logarithms; `final` (num_states,) is infinite for non-final states.
    """

    words: list[str]
    source: Indices
    target: Indices
    word: Indices
    cost: Float64Array
    final: Float64Array
    start: int

    @classmethod
    def from_arcs(cls, words: list[str], arcs: Iterable[Arcs], final: ArrayLike, start: int) -> WordGraph:
        groups = [np.broadcast_arrays(*map(np.atleast_1d, group)) for group in arcs]
        *columns, cost = (np.concatenate(parts, axis=None) for parts in zip(*groups, strict=True))
        source, target, word = (column.astype(np.int32) for column in columns)
        order = np.argsort((source.astype(np.int64) << 32) + word, kind="stable")
        costs = cost[order].astype(np.float64), np.asarray(final, np.float64)
        return cls(words, source[order], target[order], word[order], *costs, int(start))

    @property
    def num_disambig_symbols(self) -> int:
        return -int(self.word.min(initial=0))

    def __repr__(self) -> str:
        return f"<WordGraph with {len(self.final)} states and {len(self.word)} arcs>"

    def map_labels(self, word_map: Indices) -> Indices:
        """Return the arc labels (num_arcs,) with each word `w` replaced by `word_map[w]`."""
        labels = self.word.copy()
        labels[labels >= 0] = word_map[labels[labels >= 0]]
        return labels

    def sentence_cost(self, sentence: Sequence[str]) -> float:
        """Return the cost of the best path that accepts `sentence`, or infinity if there is none."""
        offsets = np.searchsorted(self.source, np.arange(len(self.final) + 1))
        reached = {self.start: 0.0}
        for token in [*sentence, None]:
            pending = list(reached)
            while pending:
                state = pending.pop()
                for arc in offsets[state] + np.flatnonzero(self.word[offsets[state] : offsets[state + 1]] < 0):
                    target, cost = int(self.target[arc]), reached[state] + float(self.cost[arc])
                    if cost < reached.get(target, np.inf):
                        reached[target] = cost
                        pending.append(target)
            if token is not None:
                label = self.words.index(token) if token in self.words else len(self.words)
                previous, reached = reached, {}
                for state, path_cost in previous.items():
                    labels = self.word[offsets[state] : offsets[state + 1]]
                    for arc in offsets[state] + np.flatnonzero(labels == label):
                        target = int(self.target[arc])
                        reached[target] = min(reached.get(target, np.inf), path_cost + float(self.cost[arc]))
        return min((cost + float(self.final[state]) for state, cost in reached.items()), default=np.inf)


def to_graph(model: NgramModel) -> WordGraph:
    """Convert `model` as `arpa2fst --disambig-symbol=#0` does: one state per history, with a BACKOFF arc."""
    trie = model.trie
    is_state = trie.is_history()
    is_state[BOS + 1] = model.order > 1
    # A node without children is bypassed: its incoming arc leads to its back-off state.
    state = np.cumsum(is_state, dtype=np.int32) - 1
    backoff_cost = -np.log(model.backoff)
    bypass_cost = np.zeros(len(trie))
    for level in trie.levels[1:]:
        bypassed = level.start + np.flatnonzero(~is_state[level])
        state[bypassed] = state[trie.suffix[bypassed]]
        bypass_cost[bypassed] = backoff_cost[bypassed] + bypass_cost[trie.suffix[bypassed]]

    cost = -np.log(model.probability.clip(min=MIN_PROBABILITY))
    final = np.full(np.count_nonzero(is_state), np.inf)
    final[state[trie.history[trie.word == EOS]]] = cost[trie.word == EOS]
    ngrams = np.flatnonzero(trie.word > EOS)
    histories = np.flatnonzero(is_state)[ROOT + 1 :]
    suffixes = trie.suffix[histories]
    words = trie.word[ngrams] - len(SENTENCE_MARKERS)
    arcs: list[Arcs] = [
        (state[histories], state[suffixes], BACKOFF, backoff_cost[histories] + bypass_cost[suffixes]),
        (state[trie.history[ngrams]], state[ngrams], words, cost[ngrams] + bypass_cost[ngrams]),
    ]
    return WordGraph.from_arcs(model.words, arcs, final, int(state[BOS + 1]))
