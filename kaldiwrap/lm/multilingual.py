"""Multilingual union of word graphs, with optional code-switching. A pooled model needs only `estimate`."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.lm.graph import BACKOFF, Arcs, WordGraph
from kaldiwrap.lm.mixing import normalize_weights
from kaldiwrap.lm.symbols import get_symbol_ids

_START_STATE = 0


def union(
    graphs: Mapping[str, WordGraph], priors: Mapping[str, float] | None = None, switch_cost: float | None = None
) -> WordGraph:
    """Build the union of language-tagged `graphs`, weighted by `priors` (uniform by default).

    Without `switch_cost`, a sentence stays in one language. With it, code-switching is allowed at that cost,
    by backing off to the other language's unigrams.
    """
    if priors is not None and (missing := graphs.keys() - priors.keys()):
        raise InputError(f"there is no prior for the language '{min(missing)}'")
    if switch_cost is not None and not switch_cost >= 0:
        raise InputError(f"the cost of switching language must be 0 or more, not {switch_cost}")
    prior = normalize_weights([1 if priors is None else priors[language] for language in graphs], len(graphs))
    if len(graphs) == 1:
        return next(iter(graphs.values()))
    words = sorted({word for graph in graphs.values() for word in graph.words})
    arcs: list[Arcs] = []
    finals = [np.array([np.inf])]
    roots, entries = [], []
    for index, graph in enumerate(graphs.values()):
        offset = sum(map(len, finals))
        source = graph.source + offset
        finals.append(graph.final)
        arcs.append((_START_STATE, offset + graph.start, BACKOFF - index, -np.log(prior[index])))
        if switch_cost is not None:
            # Move the root's arcs to a state that cannot switch again, so that every cycle consumes a word.
            root, entry = offset + _find_unigram_state(graph), offset + len(graph.final)
            source[source == root] = entry
            finals.append(np.array([np.inf]))
            arcs.append((root, entry, BACKOFF, 0))
            roots.append(root)
            entries.append(entry)
        arcs.append((source, graph.target + offset, graph.map_labels(get_symbol_ids(words, graph.words)), graph.cost))
    for old, new in permutations(range(len(roots)), 2):
        label = BACKOFF - (new - old) % len(roots)
        cost = switch_cost - np.log(prior[new] / (prior.sum() - prior[old]))
        arcs.append((roots[old], entries[new], label, cost))
    return WordGraph.from_arcs(words, arcs, np.concatenate(finals), _START_STATE)


def _find_unigram_state(graph: WordGraph) -> int:
    """Follow back-off arcs from the start state of `graph` to their end."""
    state = graph.start
    while len(targets := graph.target[(graph.source == state) & (graph.word == BACKOFF)]):
        state = int(targets[0])
    return state
