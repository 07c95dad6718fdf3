"""The serialised form of an n-gram model: a few bytes per n-gram, and scorable without unpacking."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaldiwrap.errors import InputError
from kaldiwrap.formats.npz import read_npz, require_valid
from kaldiwrap.lm.trie import ROOT, NgramTrie, pack_keys

NgramHistory = tuple[int, ...]  # the nodes of the history's suffixes, longest first
BackoffStates = tuple[tuple[int, float], ...]  # active graph states down to the root, with costs relative to the best

NO_HISTORY: BackoffStates = ((ROOT, 0.0),)
_ARRAYS = ("word", "first_child", "cost", "backoff_cost")
_OOV_COST = 20.0


@dataclass(frozen=True, eq=False, repr=False)
class PackedNgramModel:
    """The nodes of an `NgramTrie`. The children of node `n` are `first_child[n]:first_child[n + 1]`."""

    symbols: list[str]
    ends: list[int]
    word: NDArray[Any]  # (num_nodes,)
    first_child: NDArray[np.int32]  # (num_histories + 1,)
    cost: NDArray[Any]  # (num_nodes,)
    backoff_cost: NDArray[Any]  # (num_histories,)

    def to_trie(self) -> NgramTrie:
        children = np.diff(self.first_child)
        histories = np.repeat(np.arange(len(children), dtype=np.int32), children)
        return NgramTrie(np.append([-1], pack_keys(histories, self.word[1:])), self.ends)

    def save(self, path: Path) -> None:
        symbols = np.frombuffer("\n".join(self.symbols).encode(), np.uint8)
        with path.open("wb") as stream:
            np.savez(stream, symbols=symbols, ends=self.ends, **{name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def load(cls, path: Path) -> PackedNgramModel:
        try:
            arrays = read_npz(path)
            symbols = arrays["symbols"].tobytes().decode().split("\n")
            model = cls(symbols, arrays["ends"].tolist(), *(arrays[name] for name in _ARRAYS))
            require_valid(model._is_consistent())
            return model
        except (ValueError, TypeError, LookupError) as error:
            raise InputError("this is not a saved n-gram model, or it is damaged", path) from error

    def _is_consistent(self) -> bool:
        node_count, history_count = self.ends[-1], self.ends[-2]
        return bool(
            self.word.shape == self.cost.shape == (node_count,)
            and (self.backoff_cost.shape, self.first_child.shape) == ((history_count,), (history_count + 1,))
            and self.ends == sorted(self.ends)
            and self.ends[:2] == [1, len(self.symbols) + 1]
            and (self.word.dtype.kind, self.first_child.dtype.kind) == ("u", "i")
            and self.word[1:].max() < len(self.symbols)
            and (self.first_child[0], self.first_child[-1]) == (1, node_count)
            and (self.first_child[1:] >= self.first_child[:-1]).all()
        )

    @cached_property
    def symbol_ids(self) -> dict[str, int]:
        return {symbol: symbol_id for symbol_id, symbol in enumerate(self.symbols)}

    def score_token(self, history: NgramHistory, token: str) -> tuple[float, NgramHistory]:
        """Return the cost of `token` after `history`, and the next history. An OOV token costs _OOV_COST."""
        if (word := self.symbol_ids.get(token)) is None:
            return _OOV_COST, ()
        cost, matches = 0.0, []
        for node in (*history, ROOT):
            if child := self._find_child(node, word):
                matches.append(child)
            elif not matches:
                cost += self.backoff_cost.item(node)
        cost += self.cost.item(matches[0])
        return cost, tuple(matches[1:] if matches[0] >= len(self.backoff_cost) else matches)

    def score_token_in_graph(self, states: BackoffStates, token: str) -> tuple[float, BackoffStates]:
        """Score `token` by the best path in the word graph, which may back off even where an n-gram exists."""
        if (word := self.symbol_ids.get(token)) is None:
            return _OOV_COST, NO_HISTORY
        cost, min_cost, reached = math.inf, math.inf, []
        for node, residual in states:
            if child := self._find_child(node, word):
                cost = min(cost, residual + self.cost.item(child))
                min_cost = min(min_cost, cost)
                if child < len(self.backoff_cost):
                    reached.append((child, cost))
                    cost += self.backoff_cost.item(child)
        # Rounding lets histories merge.
        return min_cost, tuple([(node, round(cost - min_cost, 5)) for node, cost in (*reached, (ROOT, cost))])

    def _find_child(self, node: int, word: int) -> int | None:
        if node == ROOT:
            return word + 1
        words, first_child = self._views
        end = first_child[node + 1]
        child = bisect_left(words, word, first_child[node], end)
        return child if child < end and words[child] == word else None

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview]:
        return self.word.data, self.first_child.data  # much faster to index than arrays
