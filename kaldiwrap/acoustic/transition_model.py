"""Kaldi's transition model and HMM topology, with which every acoustic model's `final.mdl` begins."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.formats import binary
from kaldiwrap.formats.binary import Floats, Ints


class HmmState(NamedTuple):
    """`arcs` holds each transition's target state and initial probability."""

    pdf_class: int
    arcs: list[tuple[int, float]]


class Topology(NamedTuple):
    """`entry_of` is indexed by phone id, and gives an index of `entries`, or -1."""

    entries: list[list[HmmState]]
    entry_of: Ints


@dataclass(frozen=True, eq=False)
class TransitionModel:
    """The arrays are indexed by transition id, from 1; element 0 is a placeholder.

    `state_of` and `target_of` are states of the phone's HMM. `transition_state_of` counts from 0, unlike Kaldi.
    """

    path: Path
    topology: Topology
    pdf_of: Ints
    phone_of: Ints
    state_of: Ints
    target_of: Ints
    transition_state_of: Ints
    log_probabilities: Floats

    @classmethod
    def load(cls, path: Path) -> TransitionModel:
        """Read the transition model, ignoring the rest of the file."""
        with path.open("rb") as stream, wrap_model_errors(path):
            return read_transition_model(stream, path)

    @property
    def num_pdfs(self) -> int:
        return int(self.pdf_of.max()) + 1

    def is_speech(self, silence_phones: Sequence[int]) -> np.typing.NDArray[np.bool_]:
        """Return, for each transition id, whether its phone is not in `silence_phones`."""
        return ~np.isin(self.phone_of, [0, *silence_phones])

    def find_phone_starts(self, alignment: Ints) -> list[int]:
        """Return the index of the first frame of each phone in a non-empty alignment."""
        is_first_state = self.state_of[alignment] == 0
        return [0, *(np.flatnonzero(is_first_state[1:] & ~is_first_state[:-1]) + 1).tolist()]


@contextmanager
def wrap_model_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, ValueError, IndexError, ArithmeticError, struct.error) as error:
        raise InputError(f"is damaged, or not a binary Kaldi GMM model: {error}", path) from error


def read_transition_model(stream: IO[bytes], path: Path) -> TransitionModel:
    binary.expect_token(stream, binary.HEADER + b"<TransitionModel> ")
    topology = _read_topology(stream)
    binary.expect_token(stream, b"<Triples> ")
    triples = np.frombuffer(binary.read_exactly(stream, 15 * binary.read_integer(stream)), binary.SIZED_INT)
    phones, states, pdfs = triples["value"].reshape(-1, 3).T
    binary.expect_token(stream, b"</Triples> <LogProbs> ")
    log_probabilities = binary.read_array(stream)
    binary.expect_token(stream, b"</LogProbs> </TransitionModel> ")

    state_counts, entries = np.array([len(entry) for entry in topology.entries]), topology.entry_of[phones]
    # Kaldi would use these as indices without checking them.
    if min(triples["value"].min(), entries.min()) < 0 or (states >= state_counts[entries]).any():
        raise ValueError("a transition state has a phone, HMM state or pdf that is out of range")
    hmm_states = [state for entry in topology.entries for state in entry]
    arc_counts = np.array([len(state.arcs) for state in hmm_states])
    if any(not 0 <= target < len(entry) for entry in topology.entries for state in entry for target, _ in state.arcs):
        raise ValueError("a topology arc has a target state that is out of range")
    targets = np.array([target for state in hmm_states for target, _ in state.arcs], np.int32)
    state_indices = (np.cumsum(state_counts) - state_counts)[entries] + states
    counts = arc_counts[state_indices]
    if log_probabilities.shape != (counts.sum() + 1,) or not np.isfinite(log_probabilities).all():
        raise ValueError(f"expected {counts.sum() + 1} finite transition log-probabilities")
    triple_indices = np.repeat(np.arange(len(counts)), counts)
    arc_offsets = arc_counts.cumsum()[state_indices] - counts.cumsum()
    arc_indices = np.arange(len(triple_indices)) + arc_offsets[triple_indices]
    columns = pdfs[triple_indices], phones[triple_indices], states[triple_indices], targets[arc_indices], triple_indices
    pdf_of, phone_of, state_of, target_of, triple_indices = (np.insert(column, 0, 0) for column in columns)
    return TransitionModel(path, topology, pdf_of, phone_of, state_of, target_of, triple_indices, log_probabilities)


def _read_topology(stream: IO[bytes]) -> Topology:
    binary.expect_token(stream, b"<Topology> ")
    _, entry_of = (np.frombuffer(binary.read_exactly(stream, 4 * binary.read_integer(stream)), "<i4") for _ in range(2))

    def read_state() -> HmmState:
        pdf_class, arc_count = binary.read_integer(stream), binary.read_integer(stream)
        return HmmState(pdf_class, list(struct.iter_unpack("<xixf", binary.read_exactly(stream, 10 * arc_count))))

    entries = [[read_state() for _ in range(binary.read_integer(stream))] for _ in range(binary.read_integer(stream))]
    binary.expect_token(stream, b"</Topology> ")
    return Topology(entries, entry_of)
