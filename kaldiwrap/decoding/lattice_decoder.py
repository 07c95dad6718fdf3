"""Kaldi's beam search decoders, as persistent processes that read log-likelihoods, (num_frames, num_pdfs)."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.decoding.compounds import CompoundSplitter
from kaldiwrap.decoding.graph import COMPOUNDS_FILE, RESCORING_DIRECTORY
from kaldiwrap.decoding.lattice import Lattice
from kaldiwrap.formats.archive import encode_archive, read_key
from kaldiwrap.formats.binary import HEADER, Floats, Ints, expect_token, read_array
from kaldiwrap.formats.lattice import LatticeArc, read_lattice
from kaldiwrap.runtime.process import build_command
from kaldiwrap.runtime.process_pool import ProcessPool

_MAX_LATTICE_BYTES = 3_000_000  # Mismatched speech gives dense lattices, as slow to determinise as to decode.
_PRUNE_INTERVAL_FRAMES = 100  # Kaldi's 25 takes an eighth more time.
# The first pass is only for fMLLR, which tolerates errors, so it scales down the decoder's limits.
_FIRST_PASS_BEAM_SCALE = 0.8
_FIRST_PASS_MAX_ACTIVE_SCALE = 0.15
_FIRST_PASS_MIN_ACTIVE = 20


@dataclass(frozen=True)
class DecoderOptions:
    """The `beams` table of `model.json`. Beams are costs at `acoustic_scale`; the LM weight is applied afterwards."""

    beam: float = 13
    max_active: int = 4000
    lattice_beam: float = 6
    min_active: int = 40  # Kaldi's 200 doubles the decoding time on small graphs.
    acoustic_scale: float = 1 / 13
    thinning: float = 0  # The frame skipping threshold.
    first_passes: int = 1  # Lattice passes for fMLLR. With 0, `decode_first_pass` gives the alignments.
    revisions: int = 1  # Unsupervised MLLR and MAP passes. The first rescores lattices; later ones decode again.


# A head's scores are less peaked than a GMM's, and it has no adaptation passes.
ENCODER_DECODER_OPTIONS = DecoderOptions(
    12, 1000, 5, min_active=100, acoustic_scale=1 / 16, first_passes=0, revisions=0
)


class LatticeDecoder:
    """Also applies LM rescoring and compound splitting, if the graph directory has their files."""

    def __init__(
        self, model_path: Path, graph_directory: Path, options: DecoderOptions, allow_partial: bool = True
    ) -> None:
        """Without `allow_partial`, the graph must accept a one-frame input: see `_request_decoding`."""
        self.options = options
        self._get_postprocessors = cache(lambda: list(_load_postprocessors(model_path, graph_directory, options)))
        # Kaldi's token hash table grows with use, and its collisions affect pruning. A large ratio makes them rare.
        common_options = {"allow_partial": allow_partial, "acoustic_scale": options.acoustic_scale, "hash_ratio": 64}
        inputs = model_path, graph_directory / "HCLG.fst", "ark:-"
        boundaries = graph_directory / "phones/word_boundary.int"
        self._lattice_commands = (
            build_command(
                "latgen-faster-mapped",
                *inputs,
                "ark,f:-",
                **common_options,
                beam=options.beam,
                max_active=options.max_active,
                min_active=options.min_active,
                lattice_beam=options.lattice_beam,
                prune_interval=_PRUNE_INTERVAL_FRAMES,
                max_mem=_MAX_LATTICE_BYTES,
            ).allow_empty_output(),
            build_command("lattice-align-words", boundaries, model_path, "ark:-", "ark,f:-").allow_empty_output(),
        )
        self._first_pass_command = build_command(
            "decode-faster-mapped",
            *inputs,
            "ark:/dev/null",
            "ark,f:-",
            **common_options,
            beam=_FIRST_PASS_BEAM_SCALE * options.beam,
            max_active=max(round(_FIRST_PASS_MAX_ACTIVE_SCALE * options.max_active), 2 * _FIRST_PASS_MIN_ACTIVE),
            min_active=_FIRST_PASS_MIN_ACTIVE,
        ).allow_empty_output()
        self._create_pools()

    def _create_pools(self) -> None:
        self._lattice_pool = ProcessPool(*self._lattice_commands)
        self._first_pass_pool = ProcessPool(self._first_pass_command)

    def copy_with_new_processes(self) -> LatticeDecoder:
        """Return a copy with no history, since a process's earlier inputs can slightly affect its pruning."""
        decoder = copy.copy(self)
        decoder._create_pools()
        return decoder

    def __call__(self, log_likelihoods: Floats) -> Lattice | None:
        """Return the word-aligned lattice, or None if Kaldi found no path. Thread-safe."""
        if not len(log_likelihoods):
            return Lattice([])
        arcs = _request_decoding(self._lattice_pool, log_likelihoods, read_lattice, self._get_postprocessors)
        if arcs is None:
            return None
        for postprocess in self._get_postprocessors():
            arcs = postprocess(arcs)
        return Lattice(arcs)

    def decode_first_pass(self, log_likelihoods: Floats) -> Ints | None:
        """Return a transition id for each frame, from a narrow beam search without a lattice."""
        return _request_decoding(self._first_pass_pool, log_likelihoods, _read_alignment)

    def close(self) -> None:
        self._lattice_pool.close()
        self._first_pass_pool.close()


def _request_decoding[Response](
    pool: ProcessPool,
    log_likelihoods: Floats,
    read_entry: Callable[[IO[bytes]], Response],
    while_waiting: Callable[[], object] = object,
) -> Response | None:
    """Decode one segment. `while_waiting` overlaps with Kaldi's work, which at first includes loading the graph."""

    def read_response(output: IO[bytes]) -> Response | None:
        while_waiting()
        response = None
        while True:
            key, entry = read_key(output), read_entry(output)
            if key == "end":
                return response
            response = entry

    # Kaldi writes nothing on failure, so a one-frame sentinel utterance marks the end of the response.
    request = [("speech", log_likelihoods), ("end", np.zeros((1, log_likelihoods.shape[1]), np.float32))]
    return pool.send_request(encode_archive(request), read_response)


def _read_alignment(output: IO[bytes]) -> Ints:
    expect_token(output, HEADER)
    return read_array(output)


def _load_postprocessors(
    model_path: Path, graph_directory: Path, options: DecoderOptions
) -> Iterator[Callable[[list[LatticeArc]], list[LatticeArc]]]:
    if (graph_directory / RESCORING_DIRECTORY).is_dir():
        from kaldiwrap.decoding.rescoring import Rescorer  # Lazy: most models never need the lm package.

        rescorer = Rescorer.load(graph_directory / RESCORING_DIRECTORY)
        yield partial(rescorer, acoustic_scale=options.acoustic_scale, beam=options.lattice_beam)
    if (graph_directory / COMPOUNDS_FILE).is_file():
        yield CompoundSplitter(graph_directory / COMPOUNDS_FILE, TransitionModel.load(model_path).phone_of)
