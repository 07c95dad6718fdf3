"""Splitting the compound words of a lattice into their component words, at phone boundaries."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.lattice import LatticeArc, renumber_states


class Compound(NamedTuple):
    """Component word ids, and pairs of a pronunciation (phone ids) and each component's first phone index."""

    words: list[int]
    starts: list[tuple[list[int], list[int]]]


def write_compounds(path: Path, compounds: Mapping[int, Compound]) -> None:
    path.write_text(json.dumps(compounds))


class CompoundSplitter:
    def __init__(self, path: Path, phone_of: Ints) -> None:
        self._compounds = {int(word): Compound(*fields) for word, fields in json.loads(path.read_bytes()).items()}
        self._phone_of = phone_of

    def __call__(self, arcs: Sequence[LatticeArc]) -> list[LatticeArc]:
        """Split the compounds of `arcs`, which must be aligned to word boundaries."""
        new_states = count(-1, -1)
        result: list[LatticeArc] = []
        for _, outgoing in groupby(arcs, lambda arc: arc.source):
            chains = [self._split_arc(arc, new_states) for arc in outgoing]
            result += [chain[0] for chain in chains] + [arc for chain in chains for arc in chain[1:]]
        return renumber_states(result)

    def _split_arc(self, arc: LatticeArc, new_states: Iterator[int]) -> list[LatticeArc]:
        if not (compound := self._compounds.get(arc.word)):
            return [arc]
        transitions = np.frombuffer(arc.transitions, "<i4")
        bounds = [*self._find_word_starts(compound, transitions), len(transitions)]
        states = [arc.source, *(next(new_states) for _ in compound.words[1:]), arc.target]
        costs = [(arc.graph_cost, arc.acoustic_cost), *[(0.0, 0.0)] * (len(compound.words) - 1)]
        parts = zip(pairwise(states), compound.words, costs, pairwise(bounds), strict=True)
        return [
            LatticeArc(*endpoints, word, *cost, transitions[start:end].tobytes())
            for endpoints, word, cost, (start, end) in parts
        ]

    def _find_word_starts(self, compound: Compound, transitions: Ints) -> list[int]:
        phones = self._phone_of[transitions]
        # Transition ids increase with the HMM state, and a self-loop's is one less than its forward arc's.
        # So a larger decrease marks a repetition of the same phone, as in "that time".
        phone_starts = np.flatnonzero(np.diff(phones, prepend=0) | (np.diff(transitions, prepend=0) < -1))
        aligned_phones = phones[phone_starts].tolist()
        for pronunciation, starts in compound.starts:
            if aligned_phones == pronunciation:
                return [int(phone_starts[start]) for start in starts]
        # The audio ended inside the compound.
        return [index * len(transitions) // len(compound.words) for index in range(len(compound.words))]
