"""Heteroscedastic discriminant analysis (HDA; Saon et al.): LDA with a separate covariance per class.

It maximises `log|θ B θ'| - Σ wⱼ · log|θ Σⱼ θ'|`, for the between-class covariance `B`, class weights `wⱼ` and
class covariances `Σⱼ`. That determines only the row space of `θ`; within it, the LDA basis is used.
"""

from dataclasses import dataclass

import numpy as np

from kaldiwrap.acoustic.gaussians import SortedFrames
from kaldiwrap.acoustic.lda import LdaStats, estimate_lda
from kaldiwrap.formats.binary import Floats
from kaldiwrap.runtime.jobs import parallel_imap

PRIOR_FRAMES = 100
_MIN_CLASS_FRAMES = 30
_MAX_COVARIANCES = 4000
_MAX_EVALUATIONS = 30
_MIN_RELATIVE_GAIN = 1e-5
_BATCH_CLASSES = 64
_BETWEEN_RIDGE = 1e-4  # With fewer classes than dimensions, the determinant would be 0.


@dataclass(frozen=True)
class HdaStats:
    class_weights: Floats
    covariances: Floats
    between_covariance: Floats

    @classmethod
    def from_frames(cls, labelled: SortedFrames, basis: Floats, prior_frames: float) -> HdaStats:
        """Estimate covariances in the whitening `basis`, smoothed towards the identity. Small classes are pooled."""
        counts, identity = labelled.counts, np.eye(len(basis), dtype=np.float32)
        largest = np.argsort(-counts, kind="stable")[:_MAX_COVARIANCES]
        labels = largest[counts[largest] >= _MIN_CLASS_FRAMES].tolist()
        indices = {label: index for index, label in enumerate(labels, 1)}
        covariances, sizes = np.zeros((len(indices) + 1, *identity.shape), np.float32), np.zeros(len(indices) + 1)
        means = np.zeros((len(counts), len(basis)))
        for label, frames in enumerate(np.split(labelled.frames, np.cumsum(counts)[:-1])):
            if len(frames):
                projected = frames @ basis.T
                means[label] = mean = projected.mean(axis=0)
                projected -= mean
                covariances[indices.get(label, 0)] += projected.T @ projected
                sizes[indices.get(label, 0)] += len(frames)
        priors = np.where(sizes > 0, prior_frames, 1).astype(np.float32)[:, None]
        np.einsum("jii->ji", covariances)[:] += priors
        covariances /= (sizes[:, None] + priors)[..., None].astype(np.float32)
        between = np.cov(means, rowvar=False, bias=True, fweights=counts) + _BETWEEN_RIDGE * identity
        return cls(sizes / sizes.sum(), covariances, between)

    def compute_objective(self, projection: Floats) -> tuple[float, Floats]:
        """Return the objective per frame, and its gradient in the shape of `projection`."""

        def compute_batch(start: int) -> tuple[float, Floats]:
            batch = slice(start, start + _BATCH_CLASSES)
            return _sum_log_determinants(projection, self.covariances[batch], self.class_weights[batch])

        value, gradient = _sum_log_determinants(projection, self.between_covariance[None], np.ones(1))
        starts = range(0, len(self.class_weights), _BATCH_CLASSES)
        for batch_value, batch_gradient in parallel_imap(compute_batch, starts):
            value, gradient = value - batch_value, gradient - batch_gradient
        return value, gradient


def estimate_hda(labelled: SortedFrames, dimension: int, prior_frames: float = PRIOR_FRAMES) -> Floats:
    """Return the projection (dimension, input_dim) with unit within-class variance, by L-BFGS starting from LDA."""
    from scipy.optimize import minimize

    lda_stats, input_dim = LdaStats.from_frames(labelled, len(labelled.counts)), labelled.frames.shape[1]
    basis = estimate_lda(lda_stats, input_dim)
    hda_stats = HdaStats.from_frames(labelled, basis, prior_frames)

    def build_projection(parameters: Floats) -> Floats:
        # The objective is invariant to mixing the rows, so the leading block can stay the identity.
        return np.hstack([np.eye(dimension), parameters.reshape(dimension, input_dim - dimension)])

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        value, gradient = hda_stats.compute_objective(build_projection(parameters))
        return -value, -gradient[:, dimension:].ravel()

    parameters = np.zeros(dimension * (input_dim - dimension))
    if len(parameters):
        limits = {"maxfun": _MAX_EVALUATIONS, "ftol": _MIN_RELATIVE_GAIN}
        parameters = minimize(compute_loss, parameters, jac=True, method="L-BFGS-B", options=limits).x
    return estimate_lda(lda_stats, dimension, build_projection(parameters) @ basis)


def _sum_log_determinants(projection: Floats, matrices: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return `Σ wⱼ · log|θ Mⱼ θ'|` and its gradient, `Σ 2 wⱼ (θ Mⱼ θ')⁻¹ θ Mⱼ`."""
    output_dim, input_dim = projection.shape
    projection = projection.astype(matrices.dtype)
    products = projection @ matrices
    projected = (products.reshape(-1, input_dim) @ projection.T).reshape(-1, output_dim, output_dim)
    pivots = np.linalg.cholesky(projected).diagonal(axis1=1, axis2=2)
    weighted = np.linalg.inv(projected) * weights.astype(matrices.dtype)[:, None, None]
    gradient = 2 * weighted.reshape(-1, output_dim).T @ products.reshape(-1, input_dim)
    return float(2 * weights @ np.log(pivots, dtype=float).sum(axis=1)), gradient.astype(float)
