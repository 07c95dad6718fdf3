"""The H of HCLG: expanding HMMs into states, which neighbouring HMMs share where their prefixes or suffixes match."""

import numpy as np

from kaldiwrap.decoding.hclg.arcs import ArcTable, enumerate_unique, mark_run_starts, sort_unique
from kaldiwrap.decoding.hclg.context import NO_STATE
from kaldiwrap.decoding.hclg.transitions import GraphTransitions
from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.fst import Fst

_NUM_LINEAR_STATES = 3  # In a non-silence phone.
_MAX_EPSILON_EXPANSION_ARCS = 8  # An epsilon arc is replaced by its target's arcs, if there are at most this many.


def expand_hmms(clg: Fst, hmms: Ints, transitions: GraphTransitions) -> Fst:
    """Return the graph with transition ids as input labels, without self-loops."""
    forward, arcs = transitions.forward, ArcTable.from_fst(clg)
    is_branching = np.zeros(len(transitions.num_hmm_states), bool)
    is_branching[transitions.phone[forward.source[forward.target != transitions.state[forward.source] + 1]]] = True
    is_linear = (~is_branching & (transitions.num_hmm_states == _NUM_LINEAR_STATES))[transitions.phone[hmms[:, 0]]]
    is_linear[0] = False
    forward_ids = np.zeros(len(transitions.phone), np.int32)
    forward_ids[forward.source] = forward.input

    builder, linear_labels = _HmmExpander(len(clg.final)), forward_ids[hmms[:, :_NUM_LINEAR_STATES]]
    builder.groups.append(arcs.take(arcs.input == 0))
    builder.groups.append(builder.add_prefix_trees(arcs.take(is_linear[arcs.input]), linear_labels))
    others = arcs.take(~is_linear[arcs.input] & (arcs.input > 0))
    others = builder.add_prefix_trees(others, np.arange(len(hmms))[:, None])
    builder.copy_hmms(others, hmms, forward)
    final = np.pad(clg.final, (0, builder.state_count - len(clg.final)), constant_values=np.inf)
    return Fst(*_remove_local_epsilons(ArcTable.from_groups(builder.groups), final), final, clg.start)


class _HmmExpander:
    def __init__(self, state_count: int) -> None:
        self.state_count = state_count
        self.groups: list[tuple[np.typing.ArrayLike, ...]] = []

    def add_prefix_trees(self, arcs: ArcTable, label_sequences: Ints) -> ArcTable:
        """Expand each state's arcs into a prefix tree, sharing equal subtrees, and return the root arcs.

        `label_sequences` has a row for each input label. Costs and words are pushed towards the root.
        """
        if not len(arcs.source):
            return arcs
        rank = np.argsort(np.lexsort(label_sequences.T[::-1]))
        arcs = arcs.take(np.argsort(arcs.source.astype(np.int64) * len(rank) + rank[arcs.input]))
        labels, arcs = list(label_sequences.T[:, arcs.input]), arcs._replace(input=np.zeros_like(arcs.input))
        while labels:
            is_new = mark_run_starts(arcs.source, *labels)
            starts, node = np.flatnonzero(is_new), np.cumsum(is_new, dtype=np.int32) - 1
            min_cost = np.minimum.reduceat(arcs.cost, starts)
            cost = min_cost - np.log(np.add.reduceat(np.exp(min_cost[node] - arcs.cost), starts))
            word = np.minimum.reduceat(arcs.output, starts)
            word[word != np.maximum.reduceat(arcs.output, starts)] = 0
            child_arcs = ArcTable(node, arcs.target, arcs.input, arcs.output - word[node], arcs.cost - cost[node])
            is_unique, state = enumerate_unique(np.add.reduceat(child_arcs.compute_hashes(), starts))
            state += self._allocate_states(np.count_nonzero(is_unique))
            self.groups.append(child_arcs._replace(source=state[node]).take(is_unique[node]))
            *labels, label = (column[starts] for column in labels)
            arcs = ArcTable(arcs.source[starts], state, label, word, cost)
        return arcs

    def copy_hmms(self, arcs: ArcTable, hmms: Ints, forward: ArcTable) -> None:
        """Expand HMMs of any topology, such as silence's. Arcs with the same target share a copy."""
        for label in sort_unique(arcs.input):
            label_arcs, row = arcs.take(arcs.input == label), hmms[label]
            state, hmm_arcs = forward.get_outgoing(row[row != NO_STATE])
            is_first, copy = enumerate_unique(label_arcs.target)
            # A row for each copy, a column for each HMM state, and a last one for the target.
            inner = np.arange(is_first.sum() * (state[-1] + 1)).reshape(is_first.sum(), -1)
            states = np.column_stack([inner + self._allocate_states(inner.size), label_arcs.target[is_first]])
            self.groups.append((states[:, state], states[:, hmm_arcs.target], hmm_arcs.input, 0, 0))
            first = hmm_arcs.take(state == 0)
            source, word, cost = label_arcs.source[:, None], label_arcs.output[:, None], label_arcs.cost[:, None]
            self.groups.append((source, states[:, first.target][copy], first.input, word, cost))

    def _allocate_states(self, count: int | np.intp) -> int:
        self.state_count += int(count)
        return self.state_count - int(count)


def _remove_local_epsilons(arcs: ArcTable, final: np.typing.NDArray[np.floating]) -> ArcTable:
    counts, has_word = np.bincount(arcs.source, minlength=len(final)), np.zeros(len(final), bool)
    has_word[arcs.source[arcs.output > 0]] = True
    is_small = (counts <= _MAX_EPSILON_EXPANSION_ARCS) & np.isinf(final)
    is_removable = (arcs.input == 0) & is_small[arcs.target] & ~((arcs.output > 0) & has_word[arcs.target])
    epsilons = arcs.take(is_removable)
    indices, outgoing = arcs.get_outgoing(epsilons.target)
    source, _, _, word, cost = epsilons.take(indices)
    shortcuts = (source, outgoing.target, outgoing.input, word + outgoing.output, cost + outgoing.cost)
    return ArcTable.from_groups([arcs.take(~is_removable), shortcuts])


def add_self_loops(fst: Fst, transitions: GraphTransitions) -> Fst:
    """Add self-loops after the forward transitions (Kaldi's `--reorder`), splitting states by incoming arc."""
    arcs = ArcTable.from_fst(fst)
    is_entered = np.zeros(len(fst.final), bool)
    is_entered[arcs.target] = is_entered[fst.start] = True
    arcs = arcs.take(is_entered[arcs.source])
    targets, loops = np.append([fst.start], arcs.target), np.append([0], transitions.self_loop[arcs.input])
    is_first, copy = enumerate_unique(targets.astype(np.int64) * len(transitions.cost) + loops)
    state, loop = targets[is_first], loops[is_first]
    arcs = arcs._replace(target=copy[1:], cost=arcs.cost + transitions.cost[arcs.input])
    source, outgoing = arcs.get_outgoing(state)
    looping = np.flatnonzero(loop)
    self_loops = (looping, looping, loop[looping], 0, transitions.cost[loop[looping]])
    return Fst(*ArcTable.from_groups([outgoing._replace(source=source), self_loops]), fst.final[state], 0)
