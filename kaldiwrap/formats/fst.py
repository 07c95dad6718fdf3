"""OpenFst's binary vector and const formats, as NumPy arrays. Writing a million arcs takes 0.1 s."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from kaldiwrap.formats.binary import Floats, Ints

_MAGIC = 2125659606
_VERSION = 2  # For a const FST, version 2 is unaligned.
_EXPANDED = 0x1
_MUTABLE = 0x2
_SORTED_BY = {"input": 0x1000_0000, "output": 0x4000_0000}
_SYMBOL_TABLE_FLAGS = 0x3
_STATE_WORDS = 3  # 32-bit words
_ARC_WORDS = 4
_VECTOR_HEADER = struct.Struct("<ii6si8siiQqqq")
_VECTOR_SIGNATURE = _MAGIC, 6, b"vector", 8, b"standard", _VERSION, 0  # 0: no symbol tables
_CONST_HEADER = struct.Struct("<ii5si8siiQqqq")
_CONST_SIGNATURE = _MAGIC, 5, b"const", 8, b"standard", _VERSION, 0
_CONST_STATE = np.dtype([("final", "<f4"), *((name, "<i4") for name in ("offset", "arcs", "input_eps", "output_eps"))])
_CONST_ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])


@dataclass(frozen=True)
class Fst:
    """Arrays of shape (num_arcs,), except `final` (num_states,): final costs, infinite for non-final states."""

    source: Ints
    target: Ints
    input: Ints
    output: Ints
    cost: Floats
    final: Floats
    start: int = 0

    def save(self, path: Path, sort_by: Literal["input", "output"]) -> None:
        with path.open("wb") as stream:
            stream.writelines(self.encode(sort_by))

    def encode(self, sort_by: Literal["input", "output"]) -> list[bytes | memoryview]:
        order = np.argsort((self.source.astype(np.int64) << 32) + getattr(self, sort_by), kind="stable")
        num_states, num_arcs = len(self.final), len(order)
        arc_counts = np.bincount(self.source, minlength=num_states)
        body = np.zeros(_STATE_WORDS * num_states + _ARC_WORDS * num_arcs, "<i4")
        state_offsets = _STATE_WORDS * np.arange(num_states) + _ARC_WORDS * (np.cumsum(arc_counts) - arc_counts)
        body[state_offsets], body[state_offsets + 1] = _view_as_int32(self.final), arc_counts
        arc_offsets = _STATE_WORDS * (self.source[order].astype(np.int64) + 1) + _ARC_WORDS * np.arange(num_arcs)
        for offset, column in enumerate((self.input, self.output, _view_as_int32(self.cost), self.target)):
            body[arc_offsets + offset] = column[order]
        properties = _EXPANDED | _MUTABLE | _SORTED_BY[sort_by]
        return [_VECTOR_HEADER.pack(*_VECTOR_SIGNATURE, properties, self.start, num_states, num_arcs), body.data]


def parse_const_fst(data: bytes, skip_symbols: bool = False) -> Fst:
    *signature, flags, _, start, num_states, num_arcs = _CONST_HEADER.unpack_from(data)
    symbol_flags = flags & _SYMBOL_TABLE_FLAGS if skip_symbols else 0
    if (*signature, flags - symbol_flags) != _CONST_SIGNATURE:
        raise ValueError("expected an unaligned const FST with no symbol tables")
    expected_size = _CONST_HEADER.size + num_states * _CONST_STATE.itemsize + num_arcs * _CONST_ARC.itemsize
    symbol_bytes = len(data) - expected_size  # Symbol tables lie between the header and the arrays.
    if min(num_states, num_arcs, symbol_bytes) < 0 or (symbol_bytes and not symbol_flags):
        raise ValueError(f"it has {len(data)} bytes, but its header implies {expected_size}")
    states = np.frombuffer(data, _CONST_STATE, num_states, _CONST_HEADER.size + symbol_bytes)
    arcs = np.frombuffer(data, _CONST_ARC, num_arcs, _CONST_HEADER.size + symbol_bytes + states.nbytes)
    bounds = np.append(states["offset"], [num_arcs])
    if bounds[0] or (states["arcs"] < 0).any() or (np.diff(bounds) != states["arcs"]).any():
        raise ValueError(f"its states' arc ranges do not partition its {num_arcs} arcs")
    source = np.repeat(np.arange(num_states, dtype=np.int32), states["arcs"])
    return Fst(source, arcs["target"], arcs["input"], arcs["output"], arcs["cost"], states["final"], start)


def save_const_fst(path: Path, fst: Fst) -> None:
    """Write `fst`, whose arcs must be sorted by source state, in the const format."""
    states, arcs = np.empty(len(fst.final), _CONST_STATE), np.empty(len(fst.source), _CONST_ARC)
    for name in _CONST_ARC.names or ():
        arcs[name] = getattr(fst, name)
    states["final"], states["arcs"] = fst.final, np.bincount(fst.source, minlength=len(states))
    states["offset"] = np.cumsum(states["arcs"]) - states["arcs"]
    states["input_eps"] = np.bincount(fst.source[fst.input == 0], minlength=len(states))
    states["output_eps"] = np.bincount(fst.source[fst.output == 0], minlength=len(states))
    header = _CONST_HEADER.pack(*_CONST_SIGNATURE, _EXPANDED, fst.start, len(states), len(arcs))
    with path.open("wb") as stream:
        stream.writelines([header, states.data, arcs.data])


def _view_as_int32(costs: Floats) -> Ints:
    return costs.astype("<f4").view("<i4")
