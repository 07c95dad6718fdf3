"""Ragged arrays: many short symbol sequences in one flat array, for vectorized operations across words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BOUNDARY = 0


@dataclass(frozen=True)
class RaggedArray:
    """`symbols` (num_symbols,) in rows of `lengths` (num_rows,). IDs start at 1; 0 is the sequence boundary."""

    symbols: Array
    lengths: Array

    @classmethod
    def from_words(cls, words: Sequence[str], alphabet: str) -> RaggedArray:
        """Map each letter to its 1-based index in `alphabet`, and any other letter to `len(alphabet) + 1`."""
        points = encode_code_points("".join(words))
        alphabet_points = encode_code_points(alphabet)
        symbol_ids = np.full(max(points.max(initial=0), alphabet_points.max(initial=0)) + 1, len(alphabet) + 1)
        symbol_ids[alphabet_points] = np.arange(1, len(alphabet) + 1)
        return cls(symbol_ids[points], np.fromiter(map(len, words), np.int64, len(words)))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    @cached_property
    def row_ids(self) -> Array:
        """The row index of each symbol, (num_symbols,)."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def select_rows(self, row_indices: Array) -> RaggedArray:
        lengths = self.lengths[row_indices]
        return RaggedArray(self.symbols[concatenate_ranges(self.starts[row_indices], lengths)], lengths)

    def pad_rows(self, padding: int) -> tuple[Array, Array]:
        """Return the symbols with `padding` boundaries around every row, and each symbol's index in that array."""
        indices = np.arange(len(self.symbols)) + (self.row_ids + 1) * padding
        padded = np.full(len(self.symbols) + (len(self) + 1) * padding, BOUNDARY, np.int32)
        padded[indices] = self.symbols
        return padded, indices

    def get_context_windows(self, context: int) -> Array:
        """Return each symbol with `context` neighbours on either side, (num_symbols, 2 * context + 1)."""
        padded, indices = self.pad_rows(context)
        return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, 2 * context + 1)[indices - context])

    def iter_columns(self) -> Iterator[tuple[Array, Array]]:
        """Yield, per column, the indices of the rows that have that column and of their symbols in it."""
        rows = np.arange(len(self))
        for position in range(self.lengths.max(initial=0)):
            rows = rows[self.lengths[rows] > position]
            yield rows, self.starts[rows] + position


def build_alphabet(words: Iterable[str]) -> str:
    return "".join(sorted(set("".join(words))))


def encode_code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Concatenate `range(start, start + length)` for all `starts` and `lengths`."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths))


def find_run_starts(values: Array) -> Array:
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    return np.flatnonzero(is_start)
