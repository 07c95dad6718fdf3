"""Vectorised operations on an FST's arcs, stored as columns of shape (num_arcs,)."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.formats.fst import Fst

Hashes = NDArray[np.uint64]

_STEPS_PER_NAT = 1024  # Cost quantisation, as OpenFst's delta.
_COLUMN_DTYPES = (np.int32, np.int32, np.int32, np.int32, np.float32)


class ArcTable(NamedTuple):
    source: Ints
    target: Ints
    input: Ints
    output: Ints
    cost: Floats

    @classmethod
    def from_fst(cls, fst: Fst) -> ArcTable:
        return cls(fst.source, fst.target, fst.input, fst.output, fst.cost)

    @classmethod
    def from_groups(cls, groups: Iterable[Iterable[ArrayLike]]) -> ArcTable:
        """Concatenate `groups`, broadcasting each group's columns, and sort by source state."""
        columns = zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
        arcs = cls._make(
            np.concatenate(column, None, dtype=dtype, casting="unsafe")
            for column, dtype in zip(columns, _COLUMN_DTYPES, strict=True)
        )
        return arcs.take(np.argsort(arcs.source, kind="stable"))

    def take(self, selection: NDArray[Any]) -> ArcTable:
        index = np.flatnonzero(selection) if selection.dtype == bool else selection
        return ArcTable._make(column.take(index) for column in self)

    def get_outgoing(self, states: Ints) -> tuple[Ints, ArcTable]:
        """Return the arcs that leave `states`, preceded by each arc's index into `states`. Requires sorted arcs."""
        counts = np.bincount(self.source, minlength=states.max(initial=0) + 1)
        state_counts = counts[states]
        state_indices = np.repeat(np.arange(len(states), dtype=np.int32), state_counts)
        shifts = np.cumsum(counts)[states] - np.cumsum(state_counts)
        return state_indices, self.take(np.arange(len(state_indices)) + shifts[state_indices])

    def compute_hashes(self) -> Hashes:
        """Hash each arc without its source. The sum of the hashes identifies a set of arcs."""
        return hash_rows(self.target, self.input, self.output, np.rint(self.cost * _STEPS_PER_NAT).astype(np.int32))


def hash_rows(*columns: Ints) -> Hashes:
    """Hash each row to 64 bits. Among a million rows, a collision occurs once in 30 million graphs."""
    hashes = np.ones(columns[0].shape, np.uint64)
    for column in columns:
        np.add(hashes, column, out=hashes, dtype=np.uint64, casting="unsafe")
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def enumerate_unique(keys: NDArray[Any]) -> tuple[NDArray[np.bool_], Ints]:
    """Return a mask of first occurrences, and each key's id in order of first occurrence."""
    order = np.argsort(keys)
    is_new = mark_run_starts(keys[order])
    first_indices = np.minimum.reduceat(order, np.flatnonzero(is_new))
    is_first, unique_ids = np.zeros(len(keys), bool), np.empty(len(keys), np.int32)
    is_first[first_indices] = True
    unique_ids[order] = (np.cumsum(is_first) - 1)[first_indices][np.cumsum(is_new) - 1]
    return is_first, unique_ids


def mark_run_starts(*columns: NDArray[Any]) -> NDArray[np.bool_]:
    """Return whether each row differs from the previous row."""
    is_new: NDArray[np.bool_] = np.arange(len(columns[0])) == 0
    for column in columns:
        is_new[1:] |= column[1:] != column[:-1]
    return is_new


def sort_unique(keys: Ints) -> Ints:
    ascending = np.sort(keys)  # Many times faster than `np.unique`.
    return ascending[mark_run_starts(ascending)]


def merge_equivalent_states(fst: Fst) -> Fst:
    """Merge the states that have the same outgoing arcs and final cost."""
    arcs, signatures = ArcTable.from_fst(fst), hash_rows(fst.final.astype(np.float32).view(np.int32))
    np.add.at(signatures, arcs.source, arcs.compute_hashes())
    is_unique, state = enumerate_unique(signatures)
    unique_arcs = arcs.take(is_unique[arcs.source])
    unique_arcs = unique_arcs._replace(source=state[unique_arcs.source], target=state[unique_arcs.target])
    return Fst(*unique_arcs, fst.final[is_unique], int(state[fst.start]))
