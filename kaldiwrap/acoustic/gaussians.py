"""Batched GMM scoring by matrix products: log-likelihoods for decoding, Gaussian posteriors for training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldiwrap.acoustic.gmm import AmDiagGmm, MixtureTying, expand_frames
from kaldiwrap.formats.binary import Floats, Ints

_TILE_GAUSSIANS = 512  # A tile of scores must fit in a core's cache.
_TILE_FRAMES = 256
_EXPANDED_FRAMES = 4096
_MIN_LOG_POSTERIOR = -40  # Smaller posteriors would be denormal, and slow to multiply.


class GmmScorer:
    """Scores every pdf. `max_approximation` uses only an untied pdf's best Gaussian, in half the time."""

    def __init__(self, gmm: AmDiagGmm, max_approximation: bool = False) -> None:
        self.num_pdfs = gmm.num_pdfs
        tying = gmm.tying
        self._score = _TiedScorer(gmm, tying) if tying else _UntiedScorer(gmm, max_approximation)

    def compute_log_likelihoods(self, features: Floats, frame_indices: Ints | None = None) -> Floats:
        """Map (num_frames, feature_dim) to (num_frames, num_pdfs), as `gmm-compute-likes` does."""
        frames = features if frame_indices is None else features[frame_indices]
        result = np.empty((len(frames), self.num_pdfs), np.float32)
        num_chunks = max(1, round(len(frames) / _TILE_FRAMES))
        for chunk, rows in zip(np.array_split(frames, num_chunks), np.array_split(result, num_chunks), strict=True):
            pdf_scores = np.empty((self.num_pdfs, len(chunk)), np.float32)
            self._score(expand_frames(chunk).T, pdf_scores)
            rows[:] = pdf_scores.T
        return result


class _UntiedScorer:
    """Scores pdfs in tiles that have the same number of Gaussians."""

    def __init__(self, gmm: AmDiagGmm, max_approximation: bool) -> None:
        self._max_approximation = max_approximation
        self._tiles: list[tuple[Ints, Floats]] = []
        offsets = np.array(gmm.offsets[:-1])
        for size in sorted(set(gmm.sizes.tolist())):
            same_size_pdfs = np.flatnonzero(gmm.sizes == size)
            num_tiles = min(len(same_size_pdfs), -(-len(same_size_pdfs) * size // _TILE_GAUSSIANS))
            for pdfs in np.array_split(same_size_pdfs, num_tiles):
                rows = np.arange(size)[:, None] + offsets[pdfs]
                self._tiles.append((pdfs, gmm.coefficients[rows.ravel()]))

    def __call__(self, expanded: Floats, output: Floats) -> None:
        for pdfs, coefficients in self._tiles:
            shape = len(coefficients) // len(pdfs), len(pdfs), expanded.shape[1]
            scores = (coefficients @ expanded).reshape(shape)
            max_scores = scores.max(axis=0)
            if len(scores) > 1 and not self._max_approximation:
                scores -= max_scores
                max_scores += np.log(np.exp(scores, out=scores).sum(axis=0))
            output[pdfs] = max_scores


class _TiedScorer:
    """Scores each codebook once, then applies the weights of all its pdfs in one product."""

    def __init__(self, gmm: AmDiagGmm, tying: MixtureTying) -> None:
        pdf_groups = [np.flatnonzero(tying.pdf_to_codebook == codebook) for codebook in range(len(gmm.sizes))]
        self._codebooks = [
            (pdfs, tying.weights[pdfs], gmm.coefficients[gmm.get_gaussian_slice(pdfs.item(0))]) for pdfs in pdf_groups
        ]

    def __call__(self, expanded: Floats, output: Floats) -> None:
        for pdfs, weights, coefficients in self._codebooks:
            scores = coefficients @ expanded
            max_scores = scores.max(axis=0)
            scores -= max_scores
            np.exp(np.maximum(scores, _MIN_LOG_POSTERIOR, out=scores), out=scores)
            output[pdfs] = np.log(weights @ scores) + max_scores


@dataclass(frozen=True)
class SortedFrames:
    """Aligned frames sorted by pdf, so that each pdf is scored in one matrix product."""

    frames: Floats  # (num_frames, feature_dim)
    counts: Ints  # (num_pdfs,)
    weights: Floats | None = None  # (num_frames,); None means all 1.

    @property
    def pdfs(self) -> Ints:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def iterate_pdfs(self) -> Iterator[tuple[int, slice, Floats]]:
        """Yield (pdf, frame slice, expanded frames) for each pdf that has frames."""
        start = window_start = window_end = 0
        ends = np.cumsum(self.counts)
        for pdf, end in enumerate(ends.tolist()):
            if end > window_end:
                window_start = start
                window_end = int(ends[np.searchsorted(ends[:-1], start + _EXPANDED_FRAMES)])
                window = expand_frames(self.frames[window_start:window_end])
            if end > start:
                yield pdf, slice(start, end), window[start - window_start : end - window_start]
            start = end


def sort_frames(frames: Floats, pdfs: Ints) -> tuple[SortedFrames, Ints]:
    """Sort `frames` (num_frames, feature_dim) by `pdfs` (num_frames,); also return their original indices."""
    # NumPy uses radix sort for 16-bit keys, which is several times faster.
    rows = np.argsort(pdfs.astype(np.min_scalar_type(pdfs.max(initial=0))), kind="stable")
    return SortedFrames(frames.take(rows, axis=0), np.bincount(pdfs)), rows


class PdfPosteriors(NamedTuple):
    gaussians: slice
    frames: slice
    expanded: Floats  # (num_frames, 2 * feature_dim + 1)
    posteriors: Floats  # (num_gaussians, num_frames)
    pdf: int


def compute_gaussian_posteriors(
    gmm: AmDiagGmm, aligned: SortedFrames, log_likelihoods: Floats | None = None
) -> Iterator[PdfPosteriors]:
    """Yield the posteriors within each aligned pdf; when exhausted, fill `log_likelihoods` (num_frames,)."""
    coefficients, tying = gmm.coefficients, gmm.tying
    max_scores, total = np.empty((2, len(aligned.frames)), np.float32)
    for pdf, frames, expanded in aligned.iterate_pdfs():
        gaussians = gmm.get_gaussian_slice(pdf)
        scores = coefficients[gaussians] @ expanded.T
        if tying:
            scores += np.log(tying.weights[pdf])[:, None]
        scores -= np.maximum.reduce(scores, axis=0, out=max_scores[frames])
        np.maximum(scores, _MIN_LOG_POSTERIOR, out=scores)
        scores /= np.add.reduce(np.exp(scores, out=scores), axis=0, out=total[frames])
        if aligned.weights is not None:
            scores *= aligned.weights[frames]
        yield PdfPosteriors(gaussians, frames, expanded, scores, pdf)
    if log_likelihoods is not None:
        log_likelihoods[:] = (max_scores + np.log(total)) * (1 if aligned.weights is None else aligned.weights)


def compute_aligned_log_likelihoods(gmm: AmDiagGmm, frames: Floats, pdfs: Ints) -> Floats:
    """Score each frame under its aligned pdf, giving shape (num_frames,)."""
    aligned, rows = sort_frames(frames, pdfs)
    sorted_scores, result = np.empty((2, len(frames)), np.float32)
    for _ in compute_gaussian_posteriors(gmm, aligned, sorted_scores):
        pass
    result[rows] = sorted_scores
    return np.asarray(result)


def compute_posterior_expectations(gmm: AmDiagGmm, frames: Floats, pdfs: Ints, values: Floats) -> Floats:
    """Average `values` (num_gaussians, dim) under each frame's Gaussian posteriors, giving (num_frames, dim)."""
    aligned, rows = sort_frames(frames, pdfs)
    result = np.empty((len(frames), values.shape[1]), np.float32)
    for block in compute_gaussian_posteriors(gmm, aligned):
        result[rows[block.frames]] = block.posteriors.T @ values[block.gaussians]
    return result
