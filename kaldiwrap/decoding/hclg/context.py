"""The C of HCLG: replacing each phone of L∘G by its context-dependent HMM."""

from collections.abc import Sequence

import numpy as np

from kaldiwrap.acoustic.context_dependency import ContextDependency
from kaldiwrap.decoding.hclg.arcs import ArcTable, enumerate_unique, hash_rows, merge_equivalent_states, sort_unique
from kaldiwrap.decoding.hclg.transitions import GraphTransitions
from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.fst import Fst

NO_STATE = -1


def compose_context(
    lg: Fst, disambiguation_ids: Sequence[int], tree: ContextDependency, transitions: GraphTransitions
) -> tuple[Fst, Ints]:
    """Return CLG, and each input label's transition states, (num_labels, max_hmm_states), padded with NO_STATE.

    A phone's HMM depends on the next phone, so a CLG state is an L∘G state plus the last two phones.
    Phone 0 is the context at both ends of an utterance.
    """
    arcs, end, num_phones = ArcTable.from_fst(lg), len(lg.final), len(transitions.num_hmm_states)
    is_epsilon, finals = np.isin(arcs.input, [0, *disambiguation_ids]), np.flatnonzero(np.isfinite(lg.final))
    epsilons = arcs.take(is_epsilon)
    phone_arcs = ArcTable.from_groups([arcs.take(~is_epsilon), (finals, end, 0, 0, lg.final[finals])])

    # Find the possible left phones of each state, and from them the phone pairs that occur.
    keys = _pack_keys(phone_arcs.target, phone_arcs.input, num_phones)
    state, left_phones = np.divmod(_compute_epsilon_closure(keys, lg.start, epsilons, num_phones), num_phones)
    indices, next_arcs = phone_arcs.get_outgoing(state)
    pair_keys = left_phones[indices] * num_phones + next_arcs.input
    pairs = sort_unique(np.append([0], pair_keys))
    # Pairs that the tree never distinguishes share one context.
    table = _compute_pdf_table(*np.divmod(pairs, num_phones), tree, transitions.num_hmm_states)
    row_hashes = np.array([hash(row.tobytes()) for row in table])
    is_first, context_ids = enumerate_unique(hash_rows(pairs % num_phones, row_hashes))
    context_of = np.zeros(num_phones * num_phones, np.int32)
    context_of[pairs], table, central_phones = context_ids, table[is_first], pairs[is_first] % num_phones

    num_contexts = len(table)
    keys = _pack_keys(next_arcs.target, context_of[pair_keys], num_contexts)
    keys = _compute_epsilon_closure(keys, lg.start, epsilons, num_contexts)
    state, context = np.divmod(keys, num_contexts)
    source, outgoing = phone_arcs.get_outgoing(state)
    next_contexts = context_of[central_phones[context[source]] * num_phones + outgoing.input]
    labels, hmms = _assign_labels(table, central_phones, context[source], outgoing.input, transitions)
    epsilon_source, outgoing_epsilons = epsilons.get_outgoing(state)
    targets = np.searchsorted(keys, _pack_keys(outgoing.target, next_contexts, num_contexts))
    epsilon_targets = np.searchsorted(keys, _pack_keys(outgoing_epsilons.target, context[epsilon_source], num_contexts))
    clg_phone_arcs = (source, targets, labels, outgoing.output, outgoing.cost)
    clg_epsilon_arcs = (epsilon_source, epsilon_targets, 0, outgoing_epsilons.output, outgoing_epsilons.cost)
    clg = ArcTable.from_groups([clg_phone_arcs, clg_epsilon_arcs])
    final = np.where(state == end, 0, np.inf).astype(np.float32)
    fst = Fst(*clg, final, int(np.searchsorted(keys, lg.start * num_contexts)))
    return merge_equivalent_states(merge_equivalent_states(fst)), hmms  # Once per phone of context.


def _pack_keys(states: Ints, contexts: Ints, num_contexts: int) -> Ints:
    return np.asarray(states.astype(np.int64) * num_contexts + contexts)


def _compute_epsilon_closure(keys: Ints, start: int, epsilon_arcs: ArcTable, num_contexts: int) -> Ints:
    """Return the sorted (state, context) keys that are reachable by `epsilon_arcs` from `keys` or `start`."""
    closure = frontier = sort_unique(np.append(keys, [start * num_contexts]))
    while len(frontier):
        indices, arcs = epsilon_arcs.get_outgoing(frontier // num_contexts)
        successors = sort_unique(_pack_keys(arcs.target, frontier[indices] % num_contexts, num_contexts))
        frontier = successors[closure[np.searchsorted(closure, successors).clip(max=len(closure) - 1)] != successors]
        closure = np.insert(closure, np.searchsorted(closure, frontier), frontier)
    return closure


def _compute_pdf_table(left: Ints, phone: Ints, tree: ContextDependency, num_hmm_states: Ints) -> Ints:
    """Return pdfs of shape (num_pairs, max_hmm_states, num_phones); the last axis is the right phone."""
    table = np.full((len(phone), num_hmm_states.max(), len(num_hmm_states)), NO_STATE, np.int32)
    pair, state = np.nonzero(np.arange(num_hmm_states.max()) < num_hmm_states[phone, None])
    table[pair, state] = tree.compute_pdfs(left[pair], phone[pair], state, len(num_hmm_states))
    return table


def _assign_labels(
    table: Ints, central_phones: Ints, contexts: Ints, right_phones: Ints, transitions: GraphTransitions
) -> tuple[Ints, Ints]:
    """Return a label for each arc, and each label's HMM. Label 0 is epsilon."""
    is_used = np.zeros((len(table), table.shape[2]), bool)
    is_used[0, 0] = is_used[contexts, right_phones] = True
    rows, columns = np.nonzero(is_used)
    pdfs, phones = table[rows, :, columns], central_phones[rows]
    is_first, hmm_ids = enumerate_unique(hash_rows(phones, *pdfs.T))
    hmms = pdfs[is_first].astype(np.int32)
    hmm, state = np.nonzero(hmms != NO_STATE)
    hmms[hmm, state] = transitions.find_transition_states(phones[is_first][hmm], state, hmms[hmm, state])
    labels = np.zeros(is_used.shape, np.int32)
    labels[is_used] = hmm_ids
    return labels[contexts, right_phones], hmms
