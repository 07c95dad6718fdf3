"""Joint-sequence G2P: the product of a graphone n-gram (history) and a network (letter context on both sides)."""

from dataclasses import dataclass

import numpy as np

from kaldiwrap.formats.npz import Arrays, require_valid
from kaldiwrap.formats.ragged_array import Array, RaggedArray, concatenate_ranges, find_run_starts
from kaldiwrap.lexicon.g2p.graphones import GraphoneInventory
from kaldiwrap.lexicon.g2p.network import CONTEXT_LETTERS, LetterWindowNetwork, train_network
from kaldiwrap.lexicon.g2p.search import ExtendFunction, HypothesisExtensions
from kaldiwrap.text.symbol_ngrams import START_STATE, SymbolNgrams, train_ngrams

_NGRAM_ORDER = 7
_MAX_CLASSES = 96  # Rarer chunks share the network's last output.
# Tuned on development words, so that the scores approximate log probabilities.
_NGRAM_WEIGHT = 0.5
_NETWORK_WEIGHT = 0.5
_CANDIDATE_BEAM_FRACTION = 0.6  # Of the search beam.


@dataclass
class JointSequenceScorer:
    graphones: GraphoneInventory
    ngrams: SymbolNgrams
    network: LetterWindowNetwork
    log_priors: Array  # Of each graphone, given its letter and its network output class.
    start_state: int = START_STATE

    @classmethod
    def train(cls, graphones: GraphoneInventory, entries: RaggedArray) -> JointSequenceScorer:
        classes = np.minimum(graphones.chunk_ids, _MAX_CLASSES - 1)
        words = RaggedArray(graphones.letters[entries.symbols], entries.lengths)
        network = train_network(words.get_context_windows(CONTEXT_LETTERS), classes[entries.symbols])
        counts = np.maximum(np.bincount(entries.symbols), 1)
        groups = graphones.letters * _MAX_CLASSES + classes
        log_priors = np.log(counts / np.bincount(groups, counts)[groups]).astype(np.float32)
        return cls(graphones, train_ngrams(entries, len(graphones), _NGRAM_ORDER), network, log_priors)

    def build_extend_function(self, words: RaggedArray, beam: float) -> ExtendFunction:
        offsets, counts, graphones, network_scores = self._select_candidates(words, beam)

        def extend_hypotheses(letter_indices: Array, states: Array) -> HypothesisExtensions:
            sources = np.repeat(np.arange(len(letter_indices)), counts[letter_indices])
            candidate_indices = concatenate_ranges(offsets[letter_indices], counts[letter_indices])
            log_probs, next_states = self.ngrams.advance_states(states[sources], graphones[candidate_indices])
            scores = _NGRAM_WEIGHT * log_probs + network_scores[candidate_indices]
            return HypothesisExtensions(sources, graphones[candidate_indices], scores, next_states)

        return extend_hypotheses

    def compute_final_scores(self, states: Array) -> Array:
        return _NGRAM_WEIGHT * self.ngrams.score_end(states)

    def _select_candidates(self, words: RaggedArray, beam: float) -> tuple[Array, Array, Array, Array]:
        """Return each letter's offset and count in a list of candidate graphones, that list, and its scores."""
        by_letter = np.argsort(words.symbols, kind="stable")
        windows = words.get_context_windows(CONTEXT_LETTERS)
        classes = np.minimum(self.graphones.chunk_ids, self.network.class_count - 1)
        candidates = []
        for letter_indices in np.split(by_letter, find_run_starts(words.symbols[by_letter])[1:]):
            letter = words.symbols[letter_indices[0]]
            letter_graphones = np.arange(*self.graphones.letter_offsets[letter : letter + 2])
            logits = self.network.compute_logits(windows[letter_indices])
            scores = logits[:, classes[letter_graphones]] + self.log_priors[letter_graphones]
            scores = _NETWORK_WEIGHT * (scores - scores.max(axis=1, keepdims=True))
            rows, columns = np.nonzero(scores >= -beam * _CANDIDATE_BEAM_FRACTION)
            candidates.append((letter_indices[rows], letter_graphones[columns], scores[rows, columns]))
        letter_indices, graphones, scores = map(np.concatenate, zip(*candidates, strict=True))
        offsets = np.empty(len(words.symbols), np.int64)
        offsets[by_letter] = find_run_starts(letter_indices)
        return offsets, np.bincount(letter_indices), graphones, scores

    def to_arrays(self) -> Arrays:
        return {**self.ngrams.to_arrays(), **self.network.to_arrays(), "log_shares": self.log_priors}

    @classmethod
    def from_arrays(cls, graphones: GraphoneInventory, arrays: Arrays) -> JointSequenceScorer:
        require_valid(arrays["log_shares"].shape == (len(graphones),))
        ngrams = SymbolNgrams.from_arrays(arrays, len(graphones))
        network = LetterWindowNetwork.from_arrays(arrays, len(graphones.alphabet) + 1)
        return cls(graphones, ngrams, network, arrays["log_shares"].astype(np.float32))
