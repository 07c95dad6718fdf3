"""fMLLR (constrained MLLR): a per-speaker affine feature transform, with a prior towards the identity."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kaldiwrap.acoustic.feature_transforms import TransformStats, optimise_transforms, sum_weighted_outer_products
from kaldiwrap.acoustic.gaussians import compute_posterior_expectations
from kaldiwrap.acoustic.gmm import AmDiagGmm
from kaldiwrap.formats.binary import Floats, Ints

MIN_FMLLR_FRAMES = 150
_MAX_FMLLR_FRAMES = 12_000
_BATCH_SPEAKERS = 16


class SpeakerFrames(NamedTuple):
    """One speaker's unadapted non-silence frames, their aligned pdfs, and the current transform, if any."""

    frames: Floats  # (num_frames, feature_dim)
    pdfs: Ints  # (num_frames,)
    transform: Floats | None = None  # (feature_dim, feature_dim + 1)

    def subsample_frames(self) -> SpeakerFrames:
        step = -(-len(self.frames) // _MAX_FMLLR_FRAMES) or 1
        return SpeakerFrames(self.frames[::step], self.pdfs[::step], self.transform)


def apply_transform(frames: Floats, transform: Floats | None) -> Floats:
    return frames if transform is None else frames @ transform[:, :-1].T + transform[:, -1]


class FmllrEstimator:
    """The prior is `prior_frames` frames sampled from the `target` model, for which the identity is optimal."""

    def __init__(self, target: AmDiagGmm, prior_frames: float = 200, num_iterations: int = 6) -> None:
        self._target, self._num_iterations = target, num_iterations
        self._prior = _compute_prior_stats(target) * prior_frames

    def estimate_transforms(
        self, speakers: Iterable[SpeakerFrames], alignment_model: AmDiagGmm | None = None
    ) -> Iterator[Floats]:
        """Yield each speaker's transform. Gaussian posteriors come from `alignment_model`, or else the target."""
        subsampled = (speaker.subsample_frames() for speaker in speakers)
        for batch in itertools.batched(subsampled, _BATCH_SPEAKERS, strict=False):
            identity = np.eye(self._target.feature_dim, self._target.feature_dim + 1)
            initial = np.stack([identity if speaker.transform is None else speaker.transform for speaker in batch])
            smoothed = [stats + self._prior for stats in self._accumulate_stats(batch, alignment_model or self._target)]
            yield from optimise_transforms(smoothed, initial, self._num_iterations).astype(np.float32)

    def _accumulate_stats(self, batch: Sequence[SpeakerFrames], gmm: AmDiagGmm) -> Iterator[TransformStats]:
        adapted = np.concatenate([apply_transform(speaker.frames, speaker.transform) for speaker in batch])
        pdfs = np.concatenate([speaker.pdfs for speaker in batch])
        expectations = compute_posterior_expectations(gmm, adapted, pdfs, self._target.coefficients[:, :-1])
        ends = np.cumsum([len(speaker.pdfs) for speaker in batch])
        for speaker, rows in zip(batch, np.split(expectations, ends[:-1]), strict=True):
            yield _compute_transform_stats(speaker.frames, rows, len(rows))


def _compute_transform_stats(frames: Floats, coefficients: Floats, count: float) -> TransformStats:
    extended = np.column_stack([frames, np.ones(len(frames), np.float32)])
    linear, quadratic = np.split(coefficients, 2, axis=1)
    return TransformStats(count, -2 * sum_weighted_outer_products(extended, quadratic), linear.T @ extended)


def _compute_prior_stats(gmm: AmDiagGmm) -> TransformStats:
    """Return the expected statistics of one frame sampled from `gmm`."""
    weighted = gmm.coefficients[:, :-1] * (gmm.weights / gmm.weights.sum())[:, None]
    stats = _compute_transform_stats(gmm.means, weighted, 1)
    diagonal = np.arange(gmm.feature_dim)
    stats.quadratic[:, diagonal, diagonal] -= 2 * weighted[:, gmm.feature_dim :].T @ gmm.variances
    return stats
