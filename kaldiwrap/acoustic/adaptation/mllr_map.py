"""MLLR (maximum-likelihood linear regression) and MAP (maximum a posteriori) estimation of Gaussian means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiwrap.acoustic.feature_transforms import TransformStats, sum_weighted_outer_products
from kaldiwrap.acoustic.gaussians import compute_gaussian_posteriors, sort_frames
from kaldiwrap.acoustic.gmm import AmDiagGmm
from kaldiwrap.errors import InputError
from kaldiwrap.formats.binary import Floats, Ints

_MAX_WEIGHT_FRAMES = 50  # Caps a Gaussian's weight in `estimate_prior_frames`.
_MIN_PRIOR_FRAMES = 2
_MAX_PRIOR_FRAMES = 1000


@dataclass(frozen=True, eq=False)
class AdaptationStats:
    """Zeroth- and first-order statistics, with a row per Gaussian or per pdf."""

    counts: Floats  # (num_rows,)
    sums: Floats  # (num_rows, feature_dim)

    @classmethod
    def zeros(cls, num_rows: int, feature_dim: int) -> AdaptationStats:
        return cls(np.zeros(num_rows), np.zeros((num_rows, feature_dim)))

    @classmethod
    def from_frames(cls, gmm: AmDiagGmm, frames: Floats, pdfs: Ints) -> AdaptationStats:
        """Accumulate per Gaussian. Columns of `frames` beyond `gmm.feature_dim` use the same posteriors."""
        counts, sums = np.zeros(len(gmm.weights)), np.zeros((len(gmm.weights), frames.shape[1]))
        aligned, rows = sort_frames(frames[:, : gmm.feature_dim], pdfs)
        sorted_frames = frames.take(rows, axis=0)
        for block in compute_gaussian_posteriors(gmm, aligned):
            counts[block.gaussians] += block.posteriors.sum(axis=1)
            sums[block.gaussians] += block.posteriors @ sorted_frames[block.frames]
        return cls(counts, sums)

    def require_shape(self, num_rows: int, feature_dim: int) -> None:
        if self.sums.shape != (num_rows, feature_dim):
            shapes = f"shape {self.sums.shape}, expected {num_rows, feature_dim}"
            raise InputError(f"the speaker profile is damaged: it does not fit its model ({shapes}); start a new one")

    def __add__(self, other: AdaptationStats) -> AdaptationStats:
        return AdaptationStats(self.counts + other.counts, self.sums + other.sums)

    def __sub__(self, other: AdaptationStats) -> AdaptationStats:
        return AdaptationStats(self.counts - other.counts, self.sums - other.sums)

    def __mul__(self, scale: float | Floats) -> AdaptationStats:
        """`scale` is a scalar, or has shape (num_rows,)."""
        return AdaptationStats(self.counts * scale, (self.sums.T * scale).T)


def estimate_map_means(prior_means: Floats, stats: AdaptationStats, prior_frames: float) -> Floats:
    """Return Gauvain and Lee's MAP estimate, in which each of `prior_means` has a weight of `prior_frames`."""
    return np.asarray((stats.sums + prior_frames * prior_means) / (stats.counts[:, None] + prior_frames))


def estimate_prior_frames(prior_means: Floats, variances: Floats, folds: Sequence[AdaptationStats]) -> float:
    """Estimate the MAP prior weight (tau) from the correlation of the `folds`' offsets from `prior_means`.

    For a speaker in the training set the offsets are uncorrelated noise, which gives a strong prior.
    """
    observed = np.flatnonzero(np.sum([fold.counts > 0.5 for fold in folds], axis=0) > 1)
    counts = np.array([fold.counts[observed] for fold in folds])
    offsets = np.array([fold.sums[observed] for fold in folds]) - counts[..., None] * prior_means[observed]
    cross_products = ((offsets.sum(axis=0) ** 2 - (offsets**2).sum(axis=0)) / variances[observed]).mean(axis=1)
    total = counts.sum(axis=0)
    pair_counts, weights = total**2 - (counts**2).sum(axis=0), np.minimum(total, _MAX_WEIGHT_FRAMES) / (total + 5) ** 2
    relative_variance = cross_products @ weights / max(pair_counts @ weights, 1e-9)
    return float(1 / np.clip(relative_variance, 1 / _MAX_PRIOR_FRAMES, 1 / _MIN_PRIOR_FRAMES))


class MllrEstimator:
    """Single-class MLLR (Leggetter and Woodland, 1995).

    The prior is `prior_frames` frames sampled from `gmm`, for which the identity is optimal.
    """

    def __init__(self, gmm: AmDiagGmm, prior_frames: float) -> None:
        means, self._precisions = gmm.means, 1 / gmm.variances
        self._extended_means = np.column_stack([means, np.ones(len(means), np.float32)])
        counts = gmm.weights / gmm.weights.sum()
        self._prior = self._compute_transform_stats(AdaptationStats(counts, counts[:, None] * means), 0) * prior_frames

    def estimate_transform(self, stats: AdaptationStats) -> Floats:
        """Return `[A b]` (feature_dim, feature_dim + 1), which maps a mean `m` to `A m + b`."""
        total = self._compute_transform_stats(stats, 1e-3) + self._prior
        # Regularise towards the identity, for models with fewer Gaussians than dimensions.
        ridge = 1e-4 * np.eye(self._extended_means.shape[1])
        return np.linalg.solve(total.quadratic + ridge, (total.linear + ridge[:-1])[..., None])[..., 0]

    def estimate_means(self, stats: AdaptationStats) -> Floats:
        return np.asarray(self._extended_means @ self.estimate_transform(stats).T.astype(np.float32))

    def _compute_transform_stats(self, stats: AdaptationStats, min_count: float) -> TransformStats:
        observed = np.flatnonzero(stats.counts > min_count)
        extended, precisions = self._extended_means[observed].astype(np.float64), self._precisions[observed]
        quadratic = sum_weighted_outer_products(extended, stats.counts[observed, None] * precisions)
        return TransformStats(float(stats.counts.sum()), quadratic, (stats.sums[observed] * precisions).T @ extended)
