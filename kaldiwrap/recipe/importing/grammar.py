"""Recovering the source of a `G.fst`: the n-gram model that `arpa2fst` compiled, or else a word graph."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from kaldiwrap import lm
from kaldiwrap.formats.fst import Fst

_START = "<s>"
_END = "</s>"

History = tuple[str, ...]


def recover_ngram_model(grammar: Fst, symbols: Mapping[int, str], scratch_directory: Path) -> lm.NgramModel | None:
    """Return None if `grammar` is not a back-off model. Any label that is not in `symbols` is a back-off arc."""
    backoff: dict[int, tuple[int, float]] = {}
    outgoing: dict[int, list[tuple[str, int, float]]] = defaultdict(list)
    columns = (column.tolist() for column in (grammar.source, grammar.output, grammar.target, grammar.cost))
    for source, word, target, cost in zip(*columns, strict=True):
        if word in symbols:
            outgoing[source].append((symbols[word], target, cost))
        elif backoff.setdefault(source, (target, cost)) != (target, cost):
            return None
    roots = [state for state in outgoing if state not in backoff]
    if len(roots) != 1 or not math.isfinite(grammar.final[roots[0]]):
        return None
    # In breadth-first order, a state is first reached by its own history; longer n-grams only back off to it.
    history: dict[int, History] = {roots[0]: ()}
    history.setdefault(grammar.start, (_START,))
    queue = list(history)
    for state in queue:
        for word, target, _ in outgoing[state]:
            ngram = (*history[state], word)
            if target not in history:
                history[target] = ngram
                queue.append(target)
            elif not _has_suffix(ngram, history[target]):
                return None
    for state in queue[1:]:
        suffix = history.get(backoff[state][0]) if state in backoff else None
        if suffix is None or not _has_suffix(history[state][1:], suffix):
            return None

    costs = {(*history[state], word): cost for state in queue for word, _, cost in outgoing[state]}
    costs |= {(*history[state], _END): grammar.final[state] for state in queue if grammar.final[state] < np.inf}
    backoff_costs = {history[state]: backoff[state][1] for state in queue[1:]}
    _write_arpa(scratch_directory / "G.arpa", {(_START,): 99 * math.log(10), **costs}, backoff_costs)
    return lm.read_arpa(scratch_directory / "G.arpa")


def _has_suffix(ngram: History, suffix: History) -> bool:
    return len(suffix) <= len(ngram) and ngram[len(ngram) - len(suffix) :] == suffix


def _write_arpa(path: Path, costs: Mapping[History, float], backoff_costs: Mapping[History, float]) -> None:
    orders = {order: list(group) for order, group in itertools.groupby(sorted(costs, key=len), len)}
    with path.open("w", encoding="utf-8") as file:
        file.writelines(["\\data\\\n", *(f"ngram {order}={len(ngrams)}\n" for order, ngrams in orders.items())])
        for order, ngrams in orders.items():
            file.write(f"\n\\{order}-grams:\n")
            for ngram in ngrams:
                weight = f"\t{-backoff_costs[ngram] / math.log(10):.7f}" if ngram in backoff_costs else ""
                file.write(f"{-costs[ngram] / math.log(10):.7f}\t{' '.join(ngram)}{weight}\n")
        file.write("\n\\end\\\n")


def convert_to_word_graph(grammar: Fst, tokens: Mapping[int, str]) -> lm.WordGraph:
    """Convert `grammar`, giving each of a state's epsilon arcs a distinct disambiguation symbol."""
    words = sorted({tokens[word] for word in grammar.output.tolist() if word in tokens})
    word_indices = {word: index for index, word in enumerate(words)}
    epsilon_counters: dict[int, Iterator[int]] = defaultdict(itertools.count)
    labels = [
        word_indices[tokens[word]] if word in tokens else lm.BACKOFF - next(epsilon_counters[source])
        for source, word in zip(grammar.source.tolist(), grammar.output.tolist(), strict=True)
    ]
    arcs = grammar.source, grammar.target, labels, grammar.cost
    return lm.WordGraph.from_arcs(words, [arcs], grammar.final, grammar.start)
