"""A transition model's HMM arcs and their costs in HCLG."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.decoding.hclg.arcs import ArcTable
from kaldiwrap.formats.binary import Floats, Ints

_SELF_LOOP_SCALE = 0.1


@dataclass(frozen=True, eq=False)
class GraphTransitions:
    """`phone`, `state` and `pdf` are indexed by transition state, and are sorted in that order of keys.

    `forward` has arcs from transition states to HMM states, with transition ids as input labels.
    `self_loop` and `cost` are indexed by transition id: its source state's self-loop (or 0), and its cost.
    """

    phone: Ints
    state: Ints
    pdf: Ints
    forward: ArcTable
    self_loop: Ints
    cost: Floats

    @classmethod
    def load(cls, am_directory: Path) -> GraphTransitions:
        model = TransitionModel.load(am_directory / "final.mdl")
        transition_state, target = model.transition_state_of[1:], model.target_of[1:]
        triples = np.column_stack([model.phone_of, model.state_of, model.pdf_of])[1:].astype(np.int64)
        triples = triples[np.unique(transition_state, return_index=True)[1]]
        probability = np.exp(model.log_probabilities[1:], dtype=np.float64)
        ids, is_loop = np.arange(1, len(transition_state) + 1), target == model.state_of[1:]
        loop, exit_probability = np.zeros(len(triples), np.int32), np.ones(len(triples))
        loop[transition_state[is_loop]] = ids[is_loop]
        exit_probability[transition_state[is_loop]] = 1 - probability[is_loop]
        # As in `add-self-loops`, only the choice between looping and exiting is scaled.
        loop_choice = np.where(is_loop, probability, exit_probability[transition_state])
        cost = -_SELF_LOOP_SCALE * np.log(loop_choice) - np.log(probability / loop_choice)
        forward = ArcTable.from_groups([(transition_state, target, ids, 0, 0)]).take(~is_loop)
        self_loop = np.append([0], loop[transition_state]).astype(np.int32)
        phone, state, pdf = triples.T
        return cls(phone, state, pdf, forward, self_loop, np.append([0], cost).astype(np.float32))

    @cached_property
    def num_hmm_states(self) -> Ints:
        """Indexed by phone id."""
        counts = np.zeros(self.phone.max() + 1, np.int32)
        np.maximum.at(counts, self.phone, self.state + 1)
        return counts

    def find_transition_states(self, phone: Ints, state: Ints, pdf: Ints) -> Ints:
        shape = len(self.num_hmm_states), self.num_hmm_states.max(), self.pdf.max() + 1
        sorted_keys = np.ravel_multi_index((self.phone, self.state, self.pdf), shape)
        return np.searchsorted(sorted_keys, np.ravel_multi_index((phone, state, pdf), shape))
