"""Build the lexicon FST, L, from phones to words, with optional silence between words."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kaldiwrap.formats.binary import Floats
from kaldiwrap.formats.fst import Fst
from kaldiwrap.lang.dictionary import Dictionary, SilenceProbs

_START_STATE, _LOOP_STATE, _SILENCE_STATE, _FIRST_FREE_STATE = range(4)
_SOURCE, _TARGET, _PHONE, _WORD, _COST = range(5)  # Columns of an arc array.


class LexiconLabels(NamedTuple):
    """The entries of a dictionary as integer labels."""

    words: Sequence[int]
    pronunciations: Sequence[Sequence[int]]
    silence: int
    silence_disambig: int = 0  # Distinguishes optional silence from a word pronounced as silence; 0 for none.
    self_loops: Sequence[tuple[int, int]] = ()  # (phone, word) disambiguation labels allowed between words.


def build_lexicon_fst(dictionary: Dictionary, labels: LexiconLabels) -> Fst:
    if dictionary.sentence_silence_probs:
        return _build_silprob_lexicon_fst(dictionary, labels, dictionary.sentence_silence_probs)
    silence_labels = [labels.silence, labels.silence_disambig] if labels.silence_disambig else [labels.silence]
    first_inner = _FIRST_FREE_STATE + len(silence_labels) - 1
    arcs, _, last_rows = _build_pronunciation_arcs(dictionary, labels, first_inner, return_to_loop=True)
    final = np.full(first_inner + len(arcs) - len(last_rows), np.inf)
    final[_LOOP_STATE] = 0
    loops = [(_LOOP_STATE, _LOOP_STATE, *loop, 0) for loop in labels.self_loops]
    if not (probability := dictionary.silence_probability):
        return _assemble_fst([loops, arcs], final, _LOOP_STATE)

    silence_cost, nonsilence_cost = -math.log(probability), -math.log1p(-probability)
    silence_arcs = arcs[last_rows]
    silence_arcs[:, _TARGET] = _SILENCE_STATE
    silence_arcs[:, _COST] += silence_cost
    arcs[last_rows, _COST] += nonsilence_cost
    silence_transitions = itertools.pairwise([_SILENCE_STATE, *range(_FIRST_FREE_STATE, first_inner), _LOOP_STATE])
    fixed_arcs = [
        (_START_STATE, _LOOP_STATE, 0, 0, nonsilence_cost),
        (_START_STATE, _SILENCE_STATE, 0, 0, silence_cost),
        *[(*transition, label, 0, 0) for transition, label in zip(silence_transitions, silence_labels, strict=True)],
    ]
    return _assemble_fst([fixed_arcs, loops, arcs, silence_arcs], final, _START_STATE)


def _build_silprob_lexicon_fst(dictionary: Dictionary, labels: LexiconLabels, sentence_probs: SilenceProbs) -> Fst:
    """Build L with word-dependent silence probabilities (Chen et al., 2015): words start from two states."""
    arcs, first_rows, last_rows = _build_pronunciation_arcs(dictionary, labels, _FIRST_FREE_STATE, return_to_loop=False)
    silence_probs = np.array(list(map(dictionary.get_silence_probs, dictionary.entries)))
    probability, silence_correction, nonsilence_correction = silence_probs.T
    entry_arcs = arcs[first_rows]
    entry_arcs[:, _SOURCE] = _SILENCE_STATE
    entry_arcs[:, _COST] -= np.log(silence_correction)
    arcs[first_rows, _COST] -= np.log(nonsilence_correction)
    end_states = np.append(arcs[last_rows, _TARGET], [_START_STATE])
    probability = np.append(probability, [sentence_probs.probability])
    exit_arcs = [
        np.column_stack(np.broadcast_arrays(end_states, target, label, 0, -np.log(exit_probability)))
        for target, label, exit_probability in (
            (_LOOP_STATE, labels.silence_disambig, 1 - probability),
            (_SILENCE_STATE, labels.silence, probability),
        )
    ]
    loops = [(state, state, *loop, 0) for state in (_LOOP_STATE, _SILENCE_STATE) for loop in labels.self_loops]
    final = np.full(_FIRST_FREE_STATE + len(arcs), np.inf)
    corrections = [sentence_probs.nonsilence_correction, sentence_probs.silence_correction]
    final[[_LOOP_STATE, _SILENCE_STATE]] = -np.log(corrections)
    return _assemble_fst([loops, arcs, entry_arcs, *exit_arcs], final, _START_STATE)


def _build_pronunciation_arcs(
    dictionary: Dictionary, labels: LexiconLabels, first_state: int, return_to_loop: bool
) -> tuple[Floats, list[int], list[int]]:
    """Return the arcs (num_phones, 5), and the row indices of each entry's first and last arcs.

    Each arc leads to a new state, except that `return_to_loop` sends an entry's last arc to the loop state.
    """
    lengths = np.array([len(pronunciation) for pronunciation in labels.pronunciations])
    phones = np.fromiter(itertools.chain.from_iterable(labels.pronunciations), np.int64)
    last_rows = np.cumsum(lengths) - 1
    first_rows = last_rows - lengths + 1
    has_new_state = np.ones(len(phones), bool)
    has_new_state[last_rows] = not return_to_loop
    arcs = np.zeros((len(phones), 5))
    arcs[:, _TARGET] = np.where(has_new_state, first_state + np.cumsum(has_new_state) - 1, _LOOP_STATE)
    arcs[:, _SOURCE], arcs[:, _PHONE] = np.roll(arcs[:, _TARGET], 1), phones
    arcs[first_rows, _SOURCE], arcs[first_rows, _WORD] = _LOOP_STATE, labels.words
    arcs[first_rows, _COST] = -np.log([entry.probability for entry in dictionary.entries])
    return arcs, first_rows.tolist(), last_rows.tolist()


def _assemble_fst(arc_groups: Sequence[ArrayLike], final_costs: Floats, start_state: int) -> Fst:
    arcs = np.concatenate([np.reshape(group, (-1, 5)) for group in arc_groups])
    source, target, phones, words = arcs[:, :_COST].T.astype(np.int64)
    return Fst(source, target, phones, words, arcs[:, _COST], final_costs, start_state)
