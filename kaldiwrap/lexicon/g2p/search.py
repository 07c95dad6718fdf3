"""Beam search for the most probable graphone sequences, batched over words."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from kaldiwrap.formats.npz import Arrays
from kaldiwrap.formats.ragged_array import Array, RaggedArray, find_run_starts


class HypothesisExtensions(NamedTuple):
    """At least one extension of each hypothesis, sorted by the hypothesis index in `sources`."""

    sources: Array
    graphones: Array
    scores: Array
    states: Array


ExtendFunction = Callable[[Array, Array], HypothesisExtensions]


class GraphoneScorer(Protocol):
    start_state: int

    def build_extend_function(self, words: RaggedArray, beam: float) -> ExtendFunction:
        """Return a function of each hypothesis's next letter (an index into `words.symbols`) and its state."""

    def compute_final_scores(self, states: Array) -> Array:
        """Return the score for ending a word in each of `states`."""

    def to_arrays(self) -> Arrays: ...


class GraphonePaths(NamedTuple):
    """Complete hypotheses. `graphones` is (num_paths, max_letters), in spoken order and left-padded with zeros."""

    word_indices: Array
    scores: Array
    graphones: Array


def run_beam_search(scorer: GraphoneScorer, words: RaggedArray, beam: float, max_active: int) -> GraphonePaths:
    """Search with at most `max_active` hypotheses for each word, all within `beam` of its best."""
    extend_hypotheses = scorer.build_extend_function(words, beam)
    word_indices = np.arange(len(words))
    scores = np.zeros(len(words), np.float32)
    states = np.full(len(words), scorer.start_state)
    active = np.arange(len(words))
    backpointers, finished = [], []
    for position in range(words.lengths.max()):
        extensions = extend_hypotheses(words.starts[word_indices[active]] + position, states[active])
        sources = active[extensions.sources]
        scores = scores[sources] + extensions.scores
        survivors = _prune_hypotheses(word_indices[sources], scores, beam, max_active)
        word_indices, scores, states = word_indices[sources[survivors]], scores[survivors], extensions.states[survivors]
        backpointers.append((sources[survivors], extensions.graphones[survivors]))
        is_last = words.lengths[word_indices] == position + 1
        ended, active = np.flatnonzero(is_last), np.flatnonzero(~is_last)
        finished.append((ended, word_indices[ended], scores[ended] + scorer.compute_final_scores(states[ended])))

    ends, path_words, path_scores = zip(*reversed(finished), strict=True)
    graphones = np.zeros((sum(map(len, ends)), len(backpointers)), np.int32)
    cursors = np.zeros(0, np.int64)
    for column, (ended, (sources, labels)) in enumerate(zip(ends, reversed(backpointers), strict=True)):
        cursors = np.append(cursors, ended)
        graphones[: len(cursors), column] = labels[cursors]
        cursors = sources[cursors]
    return GraphonePaths(np.concatenate(path_words), np.concatenate(path_scores), graphones)


def rank_within_groups(groups: Array, scores: Array) -> tuple[Array, Array]:
    """Return the permutation that sorts by group and descending score, and each sorted item's rank in its group."""
    order = np.argsort(groups * (float(np.ptp(scores)) + 1) - scores, kind="stable")
    starts = find_run_starts(groups[order])
    return order, np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))


def _prune_hypotheses(word_indices: Array, scores: Array, beam: float, max_active: int) -> Array:
    best_scores = np.full(word_indices[-1] + 1, -np.inf, scores.dtype)
    np.maximum.at(best_scores, word_indices, scores)
    survives = scores >= best_scores[word_indices] - beam
    over_limit = np.flatnonzero(survives & (np.bincount(word_indices[survives]) > max_active)[word_indices])
    if len(over_limit):
        order, ranks = rank_within_groups(word_indices[over_limit], scores[over_limit])
        survives[over_limit[order[ranks >= max_active]]] = False
    return np.flatnonzero(survives)
