"""Kaldi's diagonal-covariance GMM-HMM model file (`final.mdl`), as arrays.

A tied-mixture model has the same transition model, which is all that Kaldi's `*-mapped` programs read,
followed by its codebooks.
"""

import io
import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO

import numpy as np

from kaldiwrap.acoustic.transition_model import TransitionModel, read_transition_model, wrap_model_errors
from kaldiwrap.formats import binary
from kaldiwrap.formats.binary import Floats, Ints

_TIED_START_TOKEN = b"<TiedMixtures> "
_TIED_END_TOKEN = b"</TiedMixtures> "
_WEIGHT_STEP = 1 / 16  # A tied weight is stored in one byte, as its negative log in steps of this many nats.


@dataclass(frozen=True, eq=False)
class MixtureTying:
    pdf_to_codebook: Ints  # (num_pdfs,)
    weights: Floats  # (num_pdfs, codebook_size)


@dataclass(frozen=True, eq=False)
class AmDiagGmm:
    """The diagonal Gaussians of every pdf, concatenated; with `tying`, those of every codebook, unweighted.

    A row of `coefficients` is (mean / variance, -1 / (2 variance), gconst), so that its product with
    a row of `expand_frames` is that Gaussian's weighted log-likelihood.
    """

    sizes: Ints  # The number of Gaussians in each pdf or codebook.
    weights: Floats  # (num_gaussians,)
    coefficients: Floats  # (num_gaussians, 2 * feature_dim + 1)
    tying: MixtureTying | None = None

    @classmethod
    def from_moments(cls, sizes: Ints, weights: Floats, means: Floats, variances: Floats) -> AmDiagGmm:
        constants = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1)
        coefficients = np.column_stack([means / variances, -0.5 / variances, constants])
        return cls(sizes, weights.astype(np.float32), coefficients.astype(np.float32))

    @classmethod
    def from_codebooks(cls, tying: MixtureTying, means: Floats, variances: Floats) -> AmDiagGmm:
        size = tying.weights.shape[1]
        codebooks = cls.from_moments(np.full(len(means) // size, size), np.ones(len(means)), means, variances)
        return replace(codebooks, tying=tying)

    def with_means(self, means: Floats) -> AmDiagGmm:
        coefficients, means = self.coefficients.copy(), means.astype(np.float32)
        linear = coefficients[:, : self.feature_dim]
        coefficients[:, -1] += np.einsum("ij,ij->i", linear, self.means) / 2
        np.divide(means, self.variances, out=linear)
        coefficients[:, -1] -= np.einsum("ij,ij->i", linear, means) / 2
        return replace(self, coefficients=coefficients)

    @property
    def num_pdfs(self) -> int:
        return len(self.tying.pdf_to_codebook if self.tying else self.sizes)

    def get_gaussian_slice(self, pdf: int) -> slice:
        group = self.tying.pdf_to_codebook[pdf] if self.tying else pdf
        return slice(self.offsets[group], self.offsets[group + 1])

    @property
    def feature_dim(self) -> int:
        return int(self.coefficients.shape[1] // 2)

    @cached_property
    def offsets(self) -> list[int]:
        """Pdf or codebook `p` has the Gaussians `offsets[p]:offsets[p + 1]`."""
        return [0, *np.cumsum(self.sizes).tolist()]

    @cached_property
    def variances(self) -> Floats:
        return -0.5 / self.coefficients[:, self.feature_dim : -1]

    @cached_property
    def means(self) -> Floats:
        return self.coefficients[:, : self.feature_dim] * self.variances


def expand_frames(frames: Floats) -> Floats:
    """Append each frame's squares and a 1, giving shape (num_frames, 2 * feature_dim + 1)."""
    num_frames, feature_dim = frames.shape
    expanded = np.empty((num_frames, 2 * feature_dim + 1), np.float32)
    expanded[:, :feature_dim] = frames
    expanded[:, feature_dim:-1] = frames * frames
    expanded[:, -1] = 1
    return expanded


@dataclass(frozen=True, eq=False)
class GmmHmm(TransitionModel):
    gmm: AmDiagGmm
    encoded_transitions: bytes

    @classmethod
    def load(cls, path: Path) -> GmmHmm:
        data = path.read_bytes()
        stream = io.BytesIO(data)
        with wrap_model_errors(path):
            transitions, end = read_transition_model(stream, path), stream.tell()
            gmm = _read_tied_gmm(stream) if data.startswith(_TIED_START_TOKEN, end) else _read_untied_gmm(stream, data)
        return cls(**vars(transitions), gmm=gmm, encoded_transitions=data[:end])

    def save_with_gmm(self, gmm: AmDiagGmm, path: Path) -> None:
        """Write this transition model followed by `gmm` to `path`."""
        chunks = _encode_tied_gmm(gmm, gmm.tying) if gmm.tying else _encode_untied_gmm(gmm)
        path.write_bytes(b"".join([self.encoded_transitions, *chunks]))


def is_tied(path: Path) -> bool:
    """Detect tied mixtures, which Kaldi's `gmm-*` programs cannot read, without loading the model."""
    with path.open("rb") as file:
        file.seek(-len(_TIED_END_TOKEN), io.SEEK_END)
        return file.read() == _TIED_END_TOKEN


def _read_untied_gmm(stream: IO[bytes], data: bytes) -> AmDiagGmm:
    binary.expect_token(stream, b"<DIMENSION> ")
    feature_dim = binary.read_integer(stream)
    binary.expect_token(stream, b"<NUMPDFS> ")
    num_pdfs = binary.read_integer(stream)
    # Slicing at computed offsets is much faster than parsing tokens, and every training pass reads a model.
    size_offset, end_token = len(b"<DiagGMM> <GCONSTS> FV \4"), b"</DiagGMM> "
    field_chunks: list[list[bytes]] = [[], [], [], []]
    offset, sizes = stream.tell(), []
    for _ in range(num_pdfs):
        (size,) = struct.unpack_from("<I", data, offset + size_offset)
        sizes.append(size)
        for (header, length), chunks in zip(_get_pdf_layout(size, feature_dim), field_chunks, strict=True):
            if not data.startswith(header, offset):
                raise ValueError(f"pdf {len(sizes) - 1} is truncated or malformed at byte {offset}")
            start, offset = offset + len(header), offset + len(header) + length
            chunks.append(data[start:offset])
        if not data.startswith(end_token, offset):
            raise ValueError(f"pdf {len(sizes) - 1} lacks </DiagGMM> at byte {offset}")
        offset += len(end_token)
    constants, weights, linear, precisions = (np.frombuffer(b"".join(chunks), "<f4") for chunks in field_chunks)
    columns = [linear.reshape(-1, feature_dim), -0.5 * precisions.reshape(-1, feature_dim), constants]
    return AmDiagGmm(np.array(sizes), weights, np.column_stack(columns))


@lru_cache(1024)
def _get_pdf_layout(size: int, feature_dim: int) -> list[tuple[bytes, int]]:
    """Return the header and byte length of each array in a pdf of `size` Gaussians."""
    vector, matrix = binary.encode_array_header((size,)), binary.encode_array_header((size, feature_dim))
    return [
        (b"<DiagGMM> <GCONSTS> " + vector, 4 * size),
        (b"<WEIGHTS> " + vector, 4 * size),
        (b"<MEANS_INVVARS> " + matrix, 4 * size * feature_dim),
        (b"<INV_VARS> " + matrix, 4 * size * feature_dim),
    ]


def _encode_untied_gmm(gmm: AmDiagGmm) -> Iterator[bytes]:
    feature_dim, coefficients = gmm.feature_dim, gmm.coefficients
    fields = coefficients[:, -1], gmm.weights, coefficients[:, :feature_dim], -2 * coefficients[:, feature_dim:-1]
    yield b"<DIMENSION> %b<NUMPDFS> %b" % (binary.encode_integer(feature_dim), binary.encode_integer(gmm.num_pdfs))
    for start, end in itertools.pairwise(gmm.offsets):
        for (header, _), values in zip(_get_pdf_layout(end - start, feature_dim), fields, strict=True):
            yield header + np.asarray(values[start:end], "<f4").tobytes()
        yield b"</DiagGMM> "


def _read_tied_gmm(stream: IO[bytes]) -> AmDiagGmm:
    binary.expect_token(stream, _TIED_START_TOKEN)
    coefficients, pdf_to_codebook = binary.read_array(stream), binary.read_array(stream)
    size = binary.read_integer(stream)
    steps = np.frombuffer(binary.read_exactly(stream, len(pdf_to_codebook) * size), np.uint8).reshape(-1, size)
    binary.expect_token(stream, _TIED_END_TOKEN)
    weights = np.exp(np.float32(-_WEIGHT_STEP) * steps)
    tying = MixtureTying(pdf_to_codebook, weights / weights.sum(axis=1, keepdims=True))
    num_gaussians = len(coefficients)
    return AmDiagGmm(np.full(num_gaussians // size, size), np.ones(num_gaussians, np.float32), coefficients, tying)


def _encode_tied_gmm(gmm: AmDiagGmm, tying: MixtureTying) -> list[bytes | memoryview]:
    steps = np.rint(-np.log(tying.weights) / _WEIGHT_STEP).clip(0, 255).astype(np.uint8)
    chunks: list[bytes | memoryview] = [_TIED_START_TOKEN, *binary.encode_array(gmm.coefficients)]
    chunks += binary.encode_array(tying.pdf_to_codebook)
    return [*chunks, binary.encode_integer(steps.shape[1]), steps.tobytes(), _TIED_END_TOKEN]
