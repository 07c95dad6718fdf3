"""The back-off n-gram language model, and edits to its vocabulary."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from kaldiwrap.lm.packed import PackedNgramModel
from kaldiwrap.lm.symbols import BOS, EOS, SENTENCE_MARKERS, build_symbol_table, get_symbol_ids
from kaldiwrap.lm.trie import ABSENT, ROOT, Float64Array, Indices, Mask, NgramTrie, merge_tries, pack_keys, split_span

logger = logging.getLogger(__name__)

MIN_PROBABILITY = 1e-99  # the ARPA convention for zero
_ROUNDING_TOLERANCE = 1e-9
_SENTENCE_END_PROBABILITY = 0.5
_NEW_WORD_PROBABILITY = 1e-4
_NEW_WORDS_MASS = 0.02
_MAX_NEW_WORDS_MASS = 0.2  # before renormalisation


@dataclass(frozen=True, eq=False, repr=False)
class NgramModel:
    """`probability` holds P(word | history) and `backoff` the back-off weight of each node; both are (num_nodes,)."""

    symbols: list[str]
    trie: NgramTrie
    probability: Float64Array
    backoff: Float64Array

    @property
    def order(self) -> int:
        return self.trie.order

    @property
    def words(self) -> list[str]:
        """The vocabulary, without `<s>` and `</s>`."""
        return self.symbols[len(SENTENCE_MARKERS) :]

    @property
    def num_ngrams(self) -> int:
        return len(self.trie) - 1

    @property
    def num_ngrams_by_order(self) -> list[int]:
        return [level.stop - level.start for level in self.trie.levels[1:]]

    def __repr__(self) -> str:
        return f"<NgramModel with {' + '.join(map(str, self.num_ngrams_by_order))} n-grams>"

    def predict_words(self, histories: Indices, words: Indices) -> tuple[Float64Array, Indices]:
        """Return P(`words` | `histories`), 0 for ABSENT, and the longest matching nodes; all are (batch_size,)."""
        probability = (words != ABSENT).astype(np.float64)
        nodes = np.full(len(words), ROOT, np.int32)
        pending = np.flatnonzero(words != ABSENT)
        histories = histories[pending]
        while len(pending):
            nodes[pending] = matches = self.trie.find_nodes(histories, words[pending])
            missed = matches == ABSENT
            probability[pending] *= np.where(missed, self.backoff[histories], self.probability[matches])
            pending, histories = pending[missed], self.trie.suffix[histories[missed]]
        return probability, nodes

    def compute_lower_order(self, order: int) -> Float64Array:
        """Return the probability of each n-gram of `order` (above 1) without the first word of its history."""
        trie, level = self.trie, self.trie.levels[order]
        lower = self.probability[trie.suffix[level]]
        for block in split_span(slice(0, len(lower))):
            suffixes = trie.suffix[trie.history[level][block]]
            gaps = np.flatnonzero(trie.history[trie.suffix[level][block]] != suffixes)
            lower[block][gaps] = self.predict_words(suffixes[gaps], trie.word[level][block][gaps])[0]
        return lower

    def compute_joint_probabilities(self) -> Float64Array:
        """Return the joint probability (num_nodes,) of each node's words, by the chain rule."""
        joint = self.probability.copy()
        joint[ROOT], joint[BOS + 1] = 1, joint[EOS + 1]
        for level in self.trie.levels[2:]:
            joint[level] *= joint[self.trie.history[level]]
        return joint

    def fit_backoff(self, order: int) -> None:
        """Set the back-off weights in place so that each history of the n-grams of `order` sums to one."""
        trie = self.trie
        explicit = self.probability[trie.levels[order]]
        explicit_mass = trie.sum_by_history(order, explicit)
        lower_mass = 1 - trie.sum_by_history(order, self.compute_lower_order(order))
        # If no word or no mass remains for back-off, normalise the explicit n-grams to sum to one.
        is_saturated = (lower_mass < _ROUNDING_TOLERANCE) | (explicit_mass > 1)
        explicit /= trie.gather_by_history(order, np.where(is_saturated, explicit_mass, 1))
        weight = (1 - explicit_mass) / lower_mass.clip(min=_ROUNDING_TOLERANCE)
        self.backoff[trie.levels[order - 1]] = np.where(is_saturated, MIN_PROBABILITY, weight.clip(min=MIN_PROBABILITY))

    def select_ngrams(self, mask: Mask) -> NgramModel:
        """Retain the nodes in `mask` (num_nodes,), their prefixes and all unigrams, and refit the back-off weights."""
        trie, retained = self.trie.select_nodes(mask)
        model = NgramModel(self.symbols, trie, self.probability[retained], np.ones(len(trie)))
        for order in range(2, self.order + 1):
            model.fit_backoff(order)
        return model

    def renamed(self, mapping: Callable[[str], str | None], quiet: bool = False) -> NgramModel:
        """Rename each word, including UNKNOWN_WORD, by `mapping`; None removes the word.

        Merged words add their probabilities, and their histories are averaged by frequency.
        """
        names = [mapping(word) for word in self.words]
        symbols = build_symbol_table(name for name in names if name is not None)
        word_map = get_symbol_ids(symbols, [*SENTENCE_MARKERS, *names])
        trie, (node_map,) = merge_tries([self.trie], [word_map], len(symbols))
        dropped = [word for word, name in zip(self.words, names, strict=True) if name is None]
        if dropped and not quiet:
            logger.info(
                "Removed from the language model: %d of %d words (such as %s) and %d of %d n-grams.",
                *(len(dropped), len(names), ", ".join(dropped[:3]), (node_map == ABSENT).sum(), self.num_ngrams),
            )
        model = self._map_to_trie(symbols, trie, node_map)
        return model if len(symbols) == len(self.symbols) else model._renormalize_histories()

    def with_words(self, words: Iterable[str]) -> NgramModel:
        """Add the OOV `words` as unigrams, each with at least the median unigram probability.

        An added word is expected to occur, so in a large model it gets 1 in 10,000, up to 2% in total.
        The total is capped at one sixth of the unigram mass.
        """
        symbols = build_symbol_table([*self.symbols, *words])
        if len(symbols) == len(self.symbols):
            return self
        trie, (node_map,) = merge_tries([self.trie], [get_symbol_ids(symbols, self.symbols)], len(symbols))
        model = self._map_to_trie(symbols, trie, node_map)
        new = np.flatnonzero(get_symbol_ids(self.symbols, symbols) == ABSENT) + 1
        median = float(np.median(self.probability[EOS + 1 : self.trie.ends[1]]))
        expected = max(median, min(_NEW_WORD_PROBABILITY, _NEW_WORDS_MASS / len(new)))
        model.probability[new] = min(expected, _MAX_NEW_WORDS_MASS / len(new))
        return model._renormalize_histories()

    def with_sentence_token(self, token: str, probability: float) -> NgramModel:
        """Give `token` the `probability` as a unigram and after `<s>`, and a high probability of `</s>` after it."""
        symbols = build_symbol_table([*self.symbols, token])
        word = symbols.index(token)
        bigrams = pack_keys(np.array([BOS + 1, word + 1], np.int32), np.array([word, EOS], np.int32))
        word_maps = [get_symbol_ids(symbols, self.symbols), get_symbol_ids(symbols, symbols)]
        tries = [self.trie, NgramTrie.from_vocabulary_size(len(symbols)).with_level(bigrams)]
        trie, (node_map, added_nodes) = merge_tries(tries, word_maps, len(symbols))
        model, nodes = self._map_to_trie(symbols, trie, node_map), added_nodes[[word + 1, -2, -1]]
        for node, target in zip(nodes, (probability, probability, _SENTENCE_END_PROBABILITY), strict=True):
            previous = model.probability[node] or (model.probability[EOS + 1] if node == nodes[-1] else 0)
            model.probability[node] = target / (1 - target) * (1 - previous)
        return model._renormalize_histories()

    def to_packed(self, dtype: DTypeLike = np.float32) -> PackedNgramModel:
        """Convert to the compact form. With `dtype` float16, costs are accurate to 0.05%."""
        trie, history_count = self.trie, self.trie.ends[-2]
        return PackedNgramModel(
            self.symbols,
            trie.ends,
            trie.word.astype(np.min_scalar_type(len(self.symbols))),
            np.cumsum(np.append([1], np.bincount(trie.history[1:], minlength=history_count)), dtype=np.int32),
            -np.log(self.probability.clip(min=MIN_PROBABILITY)).astype(dtype),
            -np.log(self.backoff[:history_count]).astype(dtype),
        )

    def save(self, path: Path) -> None:
        """Write the model to `path` as `.npz`, which loads much faster than ARPA."""
        self.to_packed().save(path)

    @classmethod
    def load(cls, path: Path) -> NgramModel:
        packed = PackedNgramModel.load(path)
        backoff = np.ones(len(packed.cost))
        backoff[: len(packed.backoff_cost)] = np.exp(-packed.backoff_cost, dtype=np.float64)
        return cls(packed.symbols, packed.to_trie(), np.exp(-packed.cost, dtype=np.float64), backoff)

    def _map_to_trie(self, symbols: Sequence[str], trie: NgramTrie, node_map: Indices) -> NgramModel:
        """Transfer the model to `trie`, averaging the nodes that `node_map` (num_nodes,) merges."""

        def sum_by_node(values: Float64Array) -> Float64Array:
            return np.bincount(node_map + 1, values, len(trie) + 1)[1:].astype(np.float64, copy=False)

        frequency = self.compute_joint_probabilities().clip(min=MIN_PROBABILITY)
        total = sum_by_node(frequency).clip(min=MIN_PROBABILITY)
        weight = frequency / total[node_map]
        history_weight = weight[self.trie.history]
        history_weight[ROOT] = 1
        backoff = np.where(sum_by_node(weight) > 0, sum_by_node(weight * self.backoff), 1)
        model = NgramModel(list(symbols), trie, sum_by_node(history_weight * self.probability), backoff)
        if np.count_nonzero(node_map != ABSENT) <= np.count_nonzero(sum_by_node(weight)):
            return model
        # A merged n-gram also gets the back-off probability of its variants that had no explicit entry.
        counted = history_weight * self.backoff[self.trie.history]
        for order in range(2, self.order + 1):
            counted[self.trie.levels[order]] *= self.compute_lower_order(order)
        counted = sum_by_node(counted)
        for order, level in enumerate(trie.levels[2:], 2):
            by_backoff = backoff[trie.history[level]] * model.compute_lower_order(order)
            model.probability[level] += (by_backoff - counted[level]).clip(min=0)
        return model

    def _renormalize_histories(self) -> NgramModel:
        """Return a copy in which each history's probabilities sum to one."""
        trie = self.trie
        total = np.ones(len(trie))
        total[ROOT] = self.probability[EOS + 1 : trie.ends[1]].sum()
        for order, histories in enumerate(trie.levels[1:-1], 2):
            lower_mass = total[trie.suffix[histories]] - trie.sum_by_history(order, self.compute_lower_order(order))
            explicit = trie.sum_by_history(order, self.probability[trie.levels[order]])
            total[histories] = (explicit + self.backoff[histories] * lower_mass.clip(min=0)).clip(min=MIN_PROBABILITY)
        backoff = self.backoff * total[trie.suffix] / total
        backoff[trie.levels[-1]] = 1
        probability = self.probability.copy()
        probability[1:] /= total[trie.history[1:]]
        return NgramModel(self.symbols, trie, probability, backoff)
