"""Compilation of a weighted phrase list to a prefix tree acceptor."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.lm.graph import WordGraph
from kaldiwrap.lm.symbols import build_word_list

Phrase = tuple[str, ...]


def phrase_graph(
    phrases: Mapping[Phrase, float] | Iterable[Sequence[str]], weights: Iterable[float] | None = None
) -> WordGraph:
    """Build the acceptor of `phrases`, each a sequence of tokens, with probabilities proportional to their weights.

    Weights are `weights`, else the values of a mapping, else uniform. A duplicate phrase keeps its maximum weight.
    """
    distinct = normalize_phrase_weights(phrases, weights)
    words = build_word_list(word for phrase in distinct for word in phrase)
    word_ids = {word: word_id for word_id, word in enumerate(words)}
    children: dict[tuple[int, int], int] = {}
    prefix_mass, final_mass = [0.0], [0.0]  # per state, the weight of phrases that pass through it and that end in it
    for phrase, weight in distinct.items():
        state = 0
        prefix_mass[state] += weight
        for word in phrase:
            state = children.setdefault((state, word_ids[word]), len(prefix_mass))
            if state == len(prefix_mass):
                prefix_mass.append(0.0)
                final_mass.append(0.0)
            prefix_mass[state] += weight
        final_mass[state] = weight
    source, label = np.array(list(children)).T
    with np.errstate(divide="ignore"):
        log_prefix, log_final = np.log(prefix_mass), np.log(final_mass)
    # Merge all leaves into the last state.
    is_inner = np.bincount(source, minlength=len(prefix_mass)) > 0
    state_map = np.where(is_inner, np.cumsum(is_inner) - 1, np.count_nonzero(is_inner))
    arcs = (state_map[source], state_map[1:], label, log_prefix[source] - log_prefix[1:])
    return WordGraph.from_arcs(words, [arcs], np.append((log_prefix - log_final)[is_inner], [0]), 0)


def normalize_phrase_weights(
    phrases: Mapping[Phrase, float] | Iterable[Sequence[str]], weights: Iterable[float] | None = None
) -> dict[Phrase, float]:
    """Return the distinct `phrases`, with weights that sum to one."""
    if weights is None and isinstance(phrases, Mapping):
        weights = phrases.values()
    pairs = ((phrase, 1.0) for phrase in phrases) if weights is None else zip(phrases, weights, strict=True)
    distinct: dict[Phrase, float] = {}
    for phrase, weight in pairs:
        tokens = tuple(phrase.split() if isinstance(phrase, str) else phrase)
        if not 0 < weight < np.inf:
            raise InputError(f"the weight of '{' '.join(tokens)}' must be above 0, not {weight}")
        if tokens:
            distinct[tokens] = max(weight, distinct.get(tokens, 0))
    if not distinct:
        raise InputError("the list has no phrase with a word in it")
    total = sum(distinct.values())
    return {phrase: weight / total for phrase, weight in distinct.items()}
