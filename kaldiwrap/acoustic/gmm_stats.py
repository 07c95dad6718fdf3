"""GMM EM statistics, accumulated in NumPy and passed to `gmm-est` in the format of `gmm-acc-stats-ali`."""

import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.codebooks import update_codebooks
from kaldiwrap.acoustic.gaussians import SortedFrames, compute_gaussian_posteriors
from kaldiwrap.acoustic.gmm import AmDiagGmm, GmmHmm, expand_frames
from kaldiwrap.formats import binary
from kaldiwrap.formats.binary import Floats
from kaldiwrap.runtime.process import build_command, run_pipeline

_UPDATE_ALL_FLAGS = b"\xfe\x0f\x00"


@dataclass(frozen=True)
class GmmStats:
    """A row of `moments` is one Gaussian's weighted sum of frames, sum of squares, and occupancy.

    For tied mixtures, `occupancies` has shape (num_pdfs, codebook_size).
    """

    transition_counts: Floats
    moments: Floats
    log_likelihood: float
    occupancies: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def frame_count(self) -> int:
        return int(self.transition_counts.sum())

    def __add__(self, other: GmmStats) -> GmmStats:
        return GmmStats(
            self.transition_counts + other.transition_counts,
            np.add(self.moments, other.moments, dtype=np.float64),
            self.log_likelihood + other.log_likelihood,
            np.add(self.occupancies, other.occupancies, dtype=np.float64),
        )


def accumulate_gmm_stats(
    gmm: AmDiagGmm, aligned: SortedFrames, transition_counts: Floats, observed: Floats | None = None
) -> GmmStats:
    """Accumulate the moments of `observed`, if given, or else of `aligned`, which always sets the posteriors."""
    moments = np.zeros_like(gmm.coefficients)
    occupancies = np.zeros_like(gmm.tying.weights) if gmm.tying else np.empty((0, 0))
    log_likelihoods = np.empty(len(aligned.frames), np.float32)
    for block in compute_gaussian_posteriors(gmm, aligned, log_likelihoods):
        frames = block.expanded if observed is None else expand_frames(observed[block.frames])
        if gmm.tying:
            pdf_moments = block.posteriors @ frames
            moments[block.gaussians] += pdf_moments
            occupancies[block.pdf] = pdf_moments[:, -1]
        else:
            np.matmul(block.posteriors, frames, out=moments[block.gaussians])
    return GmmStats(transition_counts, moments, float(log_likelihoods.sum(dtype=np.float64)), occupancies)


def smooth_variances(stats: GmmStats, prior_frames: float) -> GmmStats:
    """Smooth each variance towards the pooled one by `prior_frames`: estimates from few frames overfit."""
    if not prior_frames:
        return stats
    feature_dim = stats.moments.shape[1] // 2
    sums, squares, counts = np.split(stats.moments.astype(np.float64), [feature_dim, 2 * feature_dim], axis=1)
    explained = sums**2 / np.maximum(counts, 1e-10)
    scatter = squares - explained
    variances = (scatter + prior_frames * scatter.sum(axis=0) / counts.sum()) / (counts + prior_frames)
    return replace(stats, moments=np.hstack([sums, explained + counts * variances, counts]))


def encode_gmm_stats(stats: GmmStats, gmm: AmDiagGmm) -> bytes:
    feature_dim = gmm.feature_dim
    parts = np.split(stats.moments, [feature_dim, 2 * feature_dim], axis=1)
    sums, squares, counts = (np.ascontiguousarray(part, "<f4").tobytes() for part in parts)
    headers = {size: _build_headers(size, feature_dim) for size in set(gmm.sizes.tolist())}
    chunks: list[bytes | memoryview] = [binary.HEADER]
    chunks += binary.encode_array(stats.transition_counts.astype(np.float64))
    chunks += [b"<NUMPDFS> ", binary.encode_integer(len(gmm.sizes))]
    for start, end in itertools.pairwise(gmm.offsets):
        counts_header, sums_header, squares_header = headers[end - start]
        rows = slice(4 * feature_dim * start, 4 * feature_dim * end)
        chunks += [counts_header, counts[4 * start : 4 * end], sums_header, sums[rows]]
        chunks += [squares_header, squares[rows], b"</GMMACCS> "]
    chunks += [b"<total_like> ", binary.encode_double(stats.log_likelihood)]
    chunks += [b"<total_frames> ", binary.encode_double(stats.frame_count)]
    return b"".join(chunks)


def _build_headers(size: int, feature_dim: int) -> tuple[bytes, bytes, bytes]:
    template = b"<GMMACCS> <VECSIZE> %b<NUMCOMPONENTS> %b<FLAGS> %b<OCCUPANCY> "
    prefix = template % (binary.encode_integer(feature_dim), binary.encode_integer(size), _UPDATE_ALL_FLAGS)
    vector, matrix = binary.encode_array_header((size,)), binary.encode_array_header((size, feature_dim))
    return prefix + vector, b"<MEANACCS> " + matrix, b"<DIAGVARACCS> " + matrix


def reestimate_gmm(model: GmmHmm, stats: GmmStats, output_path: Path, **options: object) -> None:
    """Run `gmm-est` with `options`. Tied mixtures are updated in NumPy, and keep their size and transitions."""
    if tying := model.gmm.tying:
        updated = update_codebooks(model.gmm, tying.pdf_to_codebook, stats.moments, stats.occupancies)
        model.save_with_gmm(updated, output_path)
    else:
        program = build_command("gmm-est", model.path, "-", output_path, **options)
        run_pipeline(program, stdin=[encode_gmm_stats(stats, model.gmm)])
