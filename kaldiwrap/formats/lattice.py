"""Kaldi's CompactLattice format: reading binary archives and writing text archives."""

import math
import struct
from collections.abc import Sequence
from typing import IO, NamedTuple

from kaldiwrap.formats.binary import read_exactly

_HEADER = struct.Struct("<ii6si16siiQqqq")
_FINAL = struct.Struct("<ffi")
_ARC = struct.Struct("<4xiffi")


class LatticeArc(NamedTuple):
    """`transitions` holds one little-endian int32 transition ID per frame. Word 0 is epsilon."""

    source: int
    target: int
    word: int
    graph_cost: float
    acoustic_cost: float
    transitions: bytes


def renumber_states(arcs: Sequence[LatticeArc]) -> list[LatticeArc]:
    """Number the states from 0 in the order of `arcs`. The one state without outgoing arcs comes last."""
    state_ids = {state: index for index, state in enumerate(dict.fromkeys(arc.source for arc in arcs))}
    return [LatticeArc(state_ids[arc.source], state_ids.get(arc.target, len(state_ids)), *arc[2:]) for arc in arcs]


def read_lattice(stream: IO[bytes]) -> list[LatticeArc]:
    """Read the arcs, sorted by source state. Final weights become arcs to an added superfinal state."""
    *_, arc_type, _, _, _, _, state_count, _ = _HEADER.unpack(read_exactly(stream, _HEADER.size))
    if arc_type != b"compactlattice44":
        raise ValueError(f"expected a compact lattice, not arc type {arc_type!r}")
    arcs = []
    for state in range(state_count):
        graph_cost, acoustic_cost, length = _FINAL.unpack(read_exactly(stream, _FINAL.size))
        payload = read_exactly(stream, 4 * length + 8)
        if math.isfinite(graph_cost):
            arcs.append(LatticeArc(state, state_count, 0, graph_cost, acoustic_cost, payload[:-8]))
        for _ in range(int.from_bytes(payload[-8:], "little")):
            word, graph_cost, acoustic_cost, length = _ARC.unpack(read_exactly(stream, _ARC.size))
            payload = read_exactly(stream, 4 * length + 4)
            target = int.from_bytes(payload[-4:], "little")
            arcs.append(LatticeArc(state, target, word, graph_cost, acoustic_cost, payload[:-4]))
    return arcs


def format_lattice(key: str, arcs: Sequence[LatticeArc]) -> bytes:
    """Format a text archive entry. Arcs to the superfinal state become final weights."""
    final_state, lines = max((arc.target for arc in arcs), default=0), [f"{key} "]
    for source, target, word, graph_cost, acoustic_cost, transitions in arcs:
        alignment = "_".join(str(transition_id) for (transition_id,) in struct.iter_unpack("<i", transitions))
        prefix = f"{source}" if target == final_state else f"{source} {target} {word}"
        lines.append(f"{prefix} {graph_cost},{acoustic_cost},{alignment}")
    return "\n".join([*lines, "", ""]).encode()
