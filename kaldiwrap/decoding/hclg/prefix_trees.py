"""L∘G without composition: the words that leave each state of G become a lexical prefix tree."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from kaldiwrap.decoding.hclg.arcs import ArcTable
from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.fst import Fst
from kaldiwrap.lang.dictionary import NONSILENCE_POSITIONS, SILENCE
from kaldiwrap.lexicon import Pronunciation
from kaldiwrap.lm import WordGraph

_SILENCE_COST = math.log(2)  # Optional silence has probability 0.5, as in L.


def build_prefix_tree_lg(
    graph: WordGraph, pronunciations: Sequence[Sequence[Pronunciation]], phone_ids: Mapping[str, int]
) -> Fst:
    """Build L∘G with word ids from 1. `pronunciations` is parallel to `graph.words`.

    Costs are pushed towards each tree's root, so that beam pruning sees them early.
    """
    variants = list(chain.from_iterable(pronunciations))
    lengths = np.array([len(variant.phones) for variant in variants])
    phones, offsets = _get_position_dependent_phones(variants, lengths, phone_ids), np.cumsum(lengths) - lengths
    word_arcs, is_epsilon = np.flatnonzero(graph.word >= 0), graph.word < 0
    counts = np.array([len(word_variants) for word_variants in pronunciations])
    repeats = counts[graph.word[word_arcs]]
    arc = np.repeat(word_arcs, repeats)
    variant = np.arange(len(arc)) + np.repeat(np.cumsum(counts)[graph.word[word_arcs]] - np.cumsum(repeats), repeats)
    residual = graph.cost[arc] - np.log([entry.probability for entry in variants])[variant] + _SILENCE_COST

    # State order: G's states, a pre-silence copy of each, the start state, and the tree nodes.
    num_g_states = len(graph.final)
    g_states, start, num_states = np.arange(num_g_states), 2 * num_g_states, 2 * num_g_states + 1
    arcs: list[tuple[ArrayLike, ...]] = [
        (graph.source[is_epsilon], graph.target[is_epsilon], 0, 0, graph.cost[is_epsilon]),
        (g_states + num_g_states, g_states, phone_ids[SILENCE], 0, 0.0),
        (start, np.array([graph.start, graph.start + num_g_states]), 0, 0, _SILENCE_COST),
    ]
    node, num_phones = graph.source[arc].astype(np.int64), max(phone_ids.values()) + 1
    for depth in range(lengths.max()):
        phone, is_last = phones[offsets[variant] + depth], lengths[variant] == depth + 1
        ending, word = graph.target[arc[is_last]], graph.word[arc[is_last]] + 1
        for target in (ending, ending + num_g_states):
            arcs.append((node[is_last], target, phone[is_last], word, residual[is_last]))
        arc, variant, residual = arc[~is_last], variant[~is_last], residual[~is_last]
        branches, branch = np.unique(node[~is_last] * num_phones + phone[~is_last], return_inverse=True)
        min_cost = np.full(len(branches), np.inf)
        np.minimum.at(min_cost, branch, residual)
        arcs.append((branches // num_phones, num_states + np.arange(len(branches)), branches % num_phones, 0, min_cost))
        node, residual, num_states = num_states + branch, residual - min_cost[branch], num_states + len(branches)
    return Fst(*ArcTable.from_groups(arcs), np.append(graph.final, np.full(num_states - num_g_states, np.inf)), start)


def _get_position_dependent_phones(
    variants: Sequence[Pronunciation], lengths: Ints, phone_ids: Mapping[str, int]
) -> Ints:
    """Return the concatenated word-position-dependent phone ids of `variants`."""
    phones = list(chain.from_iterable(variant.phones for variant in variants))
    indices = {phone: index for index, phone in enumerate(set(phones))}
    ids = np.array([[phone_ids[phone + suffix] for suffix in NONSILENCE_POSITIONS] for phone in indices])
    begin, end, inside, single = map(NONSILENCE_POSITIONS.index, ("_B", "_E", "_I", "_S"))
    position, lasts = np.full(len(phones), inside), np.cumsum(lengths) - 1
    position[lasts - lengths + 1] = begin
    position[lasts] = np.where(lengths == 1, single, end)
    marked_ids: Ints = ids[np.fromiter(map(indices.__getitem__, phones), np.int64, len(phones)), position]
    return marked_ids
