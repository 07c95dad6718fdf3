"""Maximum-likelihood linear transforms (Gales, 1998): MLLT (semi-tied covariance), and fMLLR's row update.

Both maximise `count · log|det A| + Σ (wᵢ·kᵢ - wᵢ Gᵢ wᵢ / 2)` over the rows `wᵢ` of `A`, or of `[A b]`.
"""

from dataclasses import dataclass

import numpy as np

from kaldiwrap.acoustic.gaussians import compute_gaussian_posteriors, sort_frames
from kaldiwrap.acoustic.gmm import AmDiagGmm
from kaldiwrap.formats.binary import Floats, Ints

_CHUNK_FRAMES = 512
_NUM_MLLT_ITERATIONS = 40


@dataclass(frozen=True)
class TransformStats:
    """`quadratic[i]` is Gᵢ and `linear[i]` is kᵢ."""

    count: float
    quadratic: Floats
    linear: Floats

    def __add__(self, other: TransformStats) -> TransformStats:
        return TransformStats(self.count + other.count, self.quadratic + other.quadratic, self.linear + other.linear)

    def __mul__(self, scale: float) -> TransformStats:
        return TransformStats(self.count * scale, self.quadratic * scale, self.linear * scale)


def sum_weighted_outer_products(vectors: Floats, weights: Floats) -> Floats:
    """Sum the outer products of `vectors` (N, dim) with each column of `weights` (N, K), giving (K, dim, dim)."""
    size = vectors.shape[1]
    rows, columns = np.tril_indices(size)
    packed = np.zeros((len(rows), weights.shape[1]))
    for start in range(0, len(vectors), _CHUNK_FRAMES):
        chunk = np.ascontiguousarray(vectors[start : start + _CHUNK_FRAMES].T)
        products = np.empty((len(rows), chunk.shape[1]), chunk.dtype)
        for row in range(size):
            offset = row * (row + 1) // 2
            np.multiply(chunk[: row + 1], chunk[row], out=products[offset : offset + row + 1])
        packed += products @ weights[start : start + _CHUNK_FRAMES]
    result = np.empty((weights.shape[1], size, size))
    result[:, rows, columns] = result[:, columns, rows] = packed.T
    return result


def optimise_transforms(batch: list[TransformStats], initial_transforms: Floats, num_iterations: int) -> Floats:
    """Update `initial_transforms` (batch_size, num_rows, num_columns) row by row; batching amortises overhead."""
    transforms = initial_transforms.astype(np.float64)
    feature_dim = transforms.shape[1]
    counts = np.array([stats.count for stats in batch])
    inverse_g = np.linalg.inv(np.stack([stats.quadratic for stats in batch], axis=1))
    unconstrained = (inverse_g @ np.stack([stats.linear for stats in batch], axis=1)[..., None])[..., 0]
    for _ in range(num_iterations):
        inverse = np.linalg.inv(transforms[:, :, :feature_dim])
        for row in range(feature_dim):
            cofactor = inverse[:, :, row].copy()
            direction = (inverse_g[row, :, :, :feature_dim] @ cofactor[..., None])[..., 0]
            curvature = (cofactor * direction[:, :feature_dim]).sum(axis=1)
            slope = (cofactor * unconstrained[row, :, :feature_dim]).sum(axis=1)
            step = (np.copysign(np.sqrt(slope**2 + 4 * curvature * counts), slope) - slope) / (2 * curvature)
            updated = unconstrained[row] + step[:, None] * direction
            # Sherman-Morrison update of the inverse for the changed row.
            change = (updated - transforms[:, row])[:, None, :feature_dim] @ inverse
            inverse -= (cofactor / (1 + change[:, :, row]))[..., None] * change
            transforms[:, row] = updated
    return transforms


def accumulate_mllt_stats(gmm: AmDiagGmm, frames: Floats, pdfs: Ints) -> TransformStats:
    """Accumulate over `frames` (num_frames, feature_dim), assigning each to its aligned pdf's best Gaussian."""
    aligned, _ = sort_frames(frames, pdfs)
    best_gaussians = np.empty(len(frames), np.intp)
    for block in compute_gaussian_posteriors(gmm, aligned):
        best_gaussians[block.frames] = block.gaussians.start + block.posteriors.argmax(axis=0)
    residuals = aligned.frames - gmm.means[best_gaussians]
    quadratic = sum_weighted_outer_products(residuals, (1 / gmm.variances)[best_gaussians])
    return TransformStats(len(frames), quadratic, np.zeros((gmm.feature_dim,) * 2))


def estimate_mllt(stats: TransformStats) -> Floats:
    """Return the MLLT matrix, shape (feature_dim, feature_dim)."""
    identity = np.eye(len(stats.linear))[None]
    return np.array(optimise_transforms([stats], identity, _NUM_MLLT_ITERATIONS)[0], np.float32)
