"""Random chunks of encoder outputs with their pdfs, streamed from disk."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaldiwrap.features.encoder.store import StoredMatrix
from kaldiwrap.features.encoder.whisper import SUBSAMPLING
from kaldiwrap.formats.binary import Floats, Ints

CHUNK_STEPS = 48
_TOLERANCE_FRAMES = 2  # The LF-MMI numerator's tolerance on either side of the GMM alignment.
_PDF_DTYPE = np.dtype("<i4")
_BLOCK_FRAMES = 1 << 18


class LabelledUtterance(NamedTuple):
    """`pdfs` has an element for each MFCC frame."""

    outputs: StoredMatrix
    pdfs: Ints
    weight: float


class TrainingExamples:
    """A step is an encoder frame. The utterances are concatenated, so a chunk may span several."""

    def __init__(
        self, utterances: Iterable[LabelledUtterance], feature_dim: int, num_pdfs: int, pdf_path: Path
    ) -> None:
        """The pdfs are copied to `pdf_path`."""
        self.feature_dim, self._pdf_path = feature_dim, pdf_path
        self.pdf_counts: Floats = np.zeros(num_pdfs)
        self._matrices: list[StoredMatrix] = []
        lengths, weights = [], []
        with pdf_path.open("wb") as stream:
            for outputs, pdfs, weight in utterances:
                lengths.append(min(outputs.num_rows, len(pdfs) // SUBSAMPLING))
                weights.append(weight)
                self._matrices.append(outputs)
                self.pdf_counts += weight * np.bincount(pdfs, minlength=num_pdfs)
                stream.write(pdfs[: SUBSAMPLING * lengths[-1]].astype(_PDF_DTYPE).tobytes())
        self._bounds = np.cumsum([0, *lengths])
        self._cumulative_weights = np.cumsum(np.multiply(lengths, weights))
        self.num_steps = int(self._bounds[-1])

    def read_pdf_blocks(self) -> Iterator[Ints]:
        with self._pdf_path.open("rb") as stream:
            while len(pdfs := np.fromfile(stream, _PDF_DTYPE, _BLOCK_FRAMES)):
                yield pdfs

    def draw_chunks(
        self, random: np.random.Generator, num_chunks: int, max_log_tempo: float = 0
    ) -> tuple[Floats, Ints]:
        """Return features, (CHUNK_STEPS, num_chunks, feature_dim), and the pdfs around each step.

        The pdfs have shape (CHUNK_STEPS, num_chunks, 2 * tolerance + 1), with the step's own in the middle.
        """
        utterances = self._cumulative_weights.searchsorted(random.uniform(0, self._cumulative_weights[-1], num_chunks))
        centres = random.integers(self._bounds[utterances], self._bounds[utterances + 1])
        tempos = np.exp(random.uniform(-max_log_tempo, max_log_tempo, num_chunks))
        offsets = np.floor(np.outer(tempos, np.arange(CHUNK_STEPS) - CHUNK_STEPS // 2)).astype(int)
        features = np.empty((CHUNK_STEPS, num_chunks, self.feature_dim), np.float32)
        pdfs = np.empty((CHUNK_STEPS, num_chunks, 2 * _TOLERANCE_FRAMES + 1), np.int32)
        for chunk, steps in enumerate((centres[:, None] + offsets).clip(0, self.num_steps - 1)):
            features[:, chunk] = self._read_features(steps.item(0), steps.item(-1) + 1)[steps - steps[0]]
            frames = SUBSAMPLING * steps[:, None] + np.arange(-_TOLERANCE_FRAMES, _TOLERANCE_FRAMES + 1)
            pdfs[:, chunk] = self._read_pdfs(frames.clip(0, SUBSAMPLING * self.num_steps - 1))
        return features, pdfs

    def _read_features(self, start: int, end: int) -> Floats:
        parts, index = [], int(np.searchsorted(self._bounds, start, "right")) - 1
        while start < end:
            first, stop = self._bounds.item(index), min(self._bounds.item(index + 1), end)
            parts.append(self._matrices[index].read_rows(start - first, stop - first, self.feature_dim))
            start, index = stop, index + 1
        return np.concatenate(parts)

    def _read_pdfs(self, frames: Ints) -> Ints:
        first, last = frames.item(0), frames.item(-1)
        pdfs = np.fromfile(self._pdf_path, _PDF_DTYPE, last + 1 - first, offset=first * _PDF_DTYPE.itemsize)
        return np.asarray(pdfs[frames - first])
