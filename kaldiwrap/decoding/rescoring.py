"""Lattice rescoring: replacing the costs of the graph's small language model by those of a larger one."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from heapq import nsmallest
from itertools import groupby
from pathlib import Path

from kaldiwrap.formats.lattice import LatticeArc, renumber_states
from kaldiwrap.lm.packed import PackedNgramModel
from kaldiwrap.lm.rescoring import LmDifferenceScorer, RescoringModelPair, RescoringState

# Bounds the work on the dense lattices of noise. Speech rarely reaches it.
_MAX_CONTEXTS_PER_STATE = 12
_INDEX_FILE = "index.json"


class Rescorer:
    """`tokens` maps each word id to its LM token. Thread-safe."""

    def __init__(self, tokens: Mapping[int, str], pairs: Mapping[str, RescoringModelPair]) -> None:
        self.tokens, self.pairs = tokens, pairs
        self._scorer = LmDifferenceScorer(pairs)

    def save(self, directory: Path) -> None:
        directory.mkdir()
        for name, pair in self.pairs.items():
            pair.old.save(directory / f"{name}.graph.npz")
            pair.new.save(directory / f"{name}.full.npz")
        members = {name: list(pair.class_of.items()) for name, pair in self.pairs.items()}
        index = {"ids": list(self.tokens), "tokens": list(self.tokens.values()), "members": members}
        (directory / _INDEX_FILE).write_text(json.dumps(index))

    @classmethod
    def load(cls, directory: Path) -> Rescorer:
        index = json.loads((directory / _INDEX_FILE).read_bytes())
        pairs = {
            name: RescoringModelPair(
                PackedNgramModel.load(directory / f"{name}.graph.npz"),
                PackedNgramModel.load(directory / f"{name}.full.npz"),
                {tuple(member): token for member, token in members},
            )
            for name, members in index["members"].items()
        }
        return cls(dict(zip(index["ids"], index["tokens"], strict=True)), pairs)

    def __call__(self, arcs: Sequence[LatticeArc], acoustic_scale: float, beam: float) -> list[LatticeArc]:
        """Rescore `arcs`, splitting states by LM history, and prune to `beam` around the new best path."""
        if not arcs:
            return []
        score_token, end = cache(self._scorer.score_token), max(arc.target for arc in arcs)
        # A new state is a pair of an old state and an LM context. `forward` and `backward` are its Viterbi costs.
        contexts: list[dict[RescoringState, int]] = [{} for _ in range(end + 1)]
        contexts[0][RescoringState()], contexts[end][RescoringState()] = 0, 1
        forward = [0.0, math.inf]
        expanded: list[tuple[int, int, float, float, LatticeArc]] = []
        for state, group in groupby(arcs, lambda arc: arc.source):
            outgoing = [(arc, arc.graph_cost + acoustic_scale * arc.acoustic_cost) for arc in group]
            ranked = nsmallest(_MAX_CONTEXTS_PER_STATE, contexts[state].items(), key=lambda item: forward[item[1]])
            for context, source in ranked:
                if forward[source] > forward[ranked[0][1]] + beam:
                    break
                for arc, cost in outgoing:
                    delta, next_context = score_token(context, self.tokens[arc.word]) if arc.word else (0.0, context)
                    if arc.target == end:
                        delta, next_context = delta + self._scorer.score_end(next_context), RescoringState()
                    target = contexts[arc.target].setdefault(next_context, len(forward))
                    if target == len(forward):
                        forward.append(math.inf)
                    forward[target] = min(forward[target], forward[source] + cost + delta)
                    expanded.append((source, target, cost + delta, delta, arc))

        backward = [math.inf] * len(forward)
        backward[1], pruned_arcs = 0.0, []
        for source, target, cost, delta, arc in reversed(expanded):
            if forward[source] + cost + backward[target] <= forward[1] + beam:
                backward[source] = min(backward[source], cost + backward[target])
                pruned_arcs.append(LatticeArc(source, target, arc.word, arc.graph_cost + delta, *arc[4:]))
        return renumber_states(pruned_arcs[::-1])
