"""Linear discriminant analysis (LDA), with pdfs as the classes."""

from dataclasses import dataclass

import numpy as np

from kaldiwrap.acoustic.gaussians import SortedFrames
from kaldiwrap.formats.binary import Floats, Ints


@dataclass(frozen=True)
class LdaStats:
    counts: Ints  # (num_classes,)
    sums: Floats  # (num_classes, input_dim)
    products: Floats  # (input_dim, input_dim)

    @classmethod
    def from_frames(cls, aligned: SortedFrames, num_classes: int) -> LdaStats:
        counts = np.pad(aligned.counts, (0, num_classes - len(aligned.counts)))
        sums = np.array([frames.sum(axis=0) for frames in np.split(aligned.frames, np.cumsum(counts)[:-1])], float)
        return cls(counts, sums, (aligned.frames.T @ aligned.frames).astype(float))

    def __add__(self, other: LdaStats) -> LdaStats:
        return LdaStats(self.counts + other.counts, self.sums + other.sums, self.products + other.products)


def estimate_lda(stats: LdaStats, output_dim: int, basis: Floats | None = None) -> Floats:
    """Return the projection (output_dim, input_dim) with unit within-class variance, as `est-lda` does.

    Rows are in decreasing order of discrimination, and restricted to the row space of `basis` if it is given.
    """
    if basis is not None:
        projected_stats = LdaStats(stats.counts, stats.sums @ basis.T, basis @ stats.products @ basis.T)
        return np.asarray(estimate_lda(projected_stats, output_dim) @ basis, np.float32)
    total, is_observed = stats.counts.sum(), stats.counts > 0
    mean = stats.sums.sum(axis=0) / total
    class_products = (stats.sums[is_observed].T / stats.counts[is_observed]) @ stats.sums[is_observed]
    within = (stats.products - class_products) / total
    between = class_products / total - np.outer(mean, mean)
    ridge = 1e-6 * np.trace(within) / len(within) * np.eye(len(within))  # For tiny corpora.
    whitener = np.linalg.inv(np.linalg.cholesky(within + ridge))
    _, eigenvectors = np.linalg.eigh(whitener @ between @ whitener.T)
    return np.array(eigenvectors.T[::-1][:output_dim] @ whitener, np.float32)
