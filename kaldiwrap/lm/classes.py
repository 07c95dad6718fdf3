"""Class-based language models: n-grams over class tokens such as `[city]`, with separate member lists."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.lm.evaluation import Perplexity, count_token_words, perplexity
from kaldiwrap.lm.graph import BACKOFF, Arcs, WordGraph, to_graph
from kaldiwrap.lm.model import NgramModel
from kaldiwrap.lm.phrases import Phrase, normalize_phrase_weights, phrase_graph
from kaldiwrap.lm.symbols import get_symbol_ids, join_into_blocks

MAX_ARCS_PER_CLASS = 20_000


def format_class_token(name: str) -> str:
    return f"[{name}]"


def match_longest_member(words: Phrase, members: Container[Phrase]) -> Phrase:
    """Return the longest prefix of `words` that is in `members`, or () if there is none."""
    while words and words not in members:
        words = words[:-1]
    return words


class WordClasses:
    """The members of each class, as `phrase_graph` takes them. A phrase in several classes parses as the first."""

    def __init__(self, members: Mapping[str, Mapping[Phrase, float] | Iterable[Sequence[str]]]) -> None:
        self.members: dict[str, dict[Phrase, float]] = {}
        self.class_of: dict[Phrase, str] = {}
        for name, phrases in members.items():
            if name.split() != [name]:
                raise InputError(f"a class's name is one word, not '{name}'")
            try:
                self.members[format_class_token(name)] = normalize_phrase_weights(phrases)
            except InputError as error:
                raise InputError(f"class '{name}': {error}") from error
        for token, class_phrases in reversed(self.members.items()):
            self.class_of.update(dict.fromkeys(class_phrases, token))
        self._max_lengths = {phrase[0]: len(phrase) for phrase in sorted(self.class_of, key=len)}

    @property
    def tokens(self) -> list[str]:
        """The class tokens. Pass them as `estimate`'s vocabulary, so that unseen classes remain possible."""
        return list(self.members)

    def rewrite_sentence(self, sentence: Sequence[str]) -> list[str]:
        """Replace each member in `sentence` with its class token, by leftmost-longest matching."""
        return [token for token, _ in self._parse_sentence(sentence)]

    def rewrite_text(self, text: Iterable[str]) -> Iterable[str]:
        """Apply `rewrite_sentence` to blocks of lines."""
        first_words, lines = self._max_lengths.keys(), (line.split() for block in text for line in block.split("\n"))
        sentences = (words if first_words.isdisjoint(words) else self.rewrite_sentence(words) for words in lines)
        return join_into_blocks(sentences) if self.members else text

    def reweight_by_counts(self, sentences: Iterable[Sequence[str]]) -> WordClasses:
        """Return a copy in which each member's weight is its count in `sentences` plus one."""
        counts = Counter(match for sentence in sentences for match in self._parse_sentence(sentence))
        classes = self.members.items()
        return WordClasses({token[1:-1]: {p: counts[token, p] + 1.0 for p in phrases} for token, phrases in classes})

    def compute_perplexity(self, model: NgramModel, sentences: Iterable[Sequence[str]]) -> Perplexity:
        """Compute the word-level perplexity of `sentences`, including the class membership costs."""
        self._require_tokens(model)
        matches: list[tuple[str, Phrase]] = []

        def rewrite_and_record(sentence: Sequence[str]) -> list[str]:
            parsed = list(self._parse_sentence(sentence))
            matches.extend((token, member) for token, member in parsed if member)
            return [token for token, _ in parsed]

        result = perplexity(model, map(rewrite_and_record, sentences) if self.members else sentences)
        cost = -sum(math.log(self.members[token][member]) for token, member in matches)
        words = sum(sum(map(count_token_words, member)) - count_token_words(token) for token, member in matches)
        return replace(result, cost=result.cost + cost, words=result.words + words)

    def prune_for_graph(self, model: NgramModel, max_arcs_per_class: int = MAX_ARCS_PER_CLASS) -> NgramModel:
        """Prune the n-grams that span a class token, except in the histories for which `to_graph` copies the class."""
        self._require_tokens(model)
        trie = model.trie
        frequency, is_history = model.compute_joint_probabilities(), trie.is_history()
        is_pruned = np.zeros(len(trie), bool)
        for token, tree in self._trees.items():
            max_copies = max_arcs_per_class // len(tree.word)
            histories = np.flatnonzero(is_history & (trie.word == model.symbols.index(token)))
            histories = histories[histories >= trie.ends[1]]
            is_pruned[histories[np.argsort(-frequency[histories], kind="stable")[max(max_copies - 1, 0) :]]] = True
        if not is_pruned.any():
            return model
        mask = np.ones(len(trie), bool)
        for level in trie.levels[3:]:
            mask[level] = mask[trie.history[level]] & ~is_pruned[trie.history[level]]
        return model.select_ngrams(mask)

    def to_graph(self, model: NgramModel, max_arcs_per_class: int = MAX_ARCS_PER_CLASS) -> WordGraph:
        """Build the word graph of `model`, with each class token expanded to its members.

        Preserving the history across a class takes one copy of its members per history.
        The most probable histories get a copy, until the copies of a class total `max_arcs_per_class` arcs.
        """
        trees, graph = self._trees, to_graph(self.prune_for_graph(model, max_arcs_per_class))
        words = sorted(set(graph.words).difference(trees).union(*(tree.words for tree in trees.values())))
        labels, target = graph.map_labels(get_symbol_ids(words, graph.words)), graph.target.copy()
        arcs: list[Arcs] = []
        state_count = len(graph.final)
        for index, (token, tree) in enumerate(trees.items()):
            is_class_arc = graph.word == graph.words.index(token)
            return_states, copy_indices = np.unique(graph.target[is_class_arc], return_inverse=True)
            # One row per copy. The tree's last state, its merged leaf, maps to the copy's return state.
            inner_count = len(tree.final) - 1
            new_states = state_count + np.arange(len(return_states) * inner_count).reshape(-1, inner_count)
            states = np.column_stack([new_states, return_states])
            state_count += new_states.size
            labels[is_class_arc], target[is_class_arc] = BACKOFF - 1 - index, states[copy_indices, tree.start]
            tree_labels = tree.map_labels(get_symbol_ids(words, tree.words))
            arcs.append((states[:, tree.source], states[:, tree.target], tree_labels, tree.cost))
            prefix_finals = np.flatnonzero(np.isfinite(tree.final[:inner_count]))  # "new york" before "city"
            arcs.append((states[:, prefix_finals], return_states[:, None], BACKOFF, tree.final[prefix_finals]))
        arcs.append((graph.source, target, labels, graph.cost))
        final = np.pad(graph.final, (0, state_count - len(graph.final)), constant_values=np.inf)
        return WordGraph.from_arcs(words, arcs, final, graph.start)

    @cached_property
    def _trees(self) -> dict[str, WordGraph]:
        return {token: phrase_graph(members) for token, members in self.members.items()}

    def _parse_sentence(self, sentence: Sequence[str]) -> Iterator[tuple[str, Phrase]]:
        """Yield each token of the rewritten `sentence` with the member that it replaces, or ()."""
        start = 0
        while start < len(sentence):
            window = sentence[start : start + self._max_lengths.get(sentence[start], 0)]
            member = match_longest_member(tuple(window), self.class_of)
            yield self.class_of.get(member, sentence[start]), member
            start += len(member) or 1

    def _require_tokens(self, model: NgramModel) -> None:
        if missing := self.members.keys() - model.words:
            raise InputError(f"the language model has no token {min(missing)}; train it with that class")
