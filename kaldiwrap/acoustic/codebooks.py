"""Tied-mixture (semi-continuous) codebooks of Gaussians: initialisation and EM update.

Moments are laid out as in `GmmStats`: a Gaussian's sum of frames, sum of squares, and occupancy.
"""

import numpy as np

from kaldiwrap.acoustic.gmm import AmDiagGmm, MixtureTying
from kaldiwrap.formats.binary import Floats, Ints

_WEIGHT_PRIOR_FRAMES = 4  # Smooths each pdf's weights towards its codebook's.
_MIN_GAUSSIAN_FRAMES = 3
_MIN_VARIANCE = 0.001  # As in gmm-est.
_NUM_MERGE_ITERATIONS = 4
_PERTURB_FACTOR = 0.2  # The offset of a copied Gaussian, in standard deviations.


def update_codebooks(gmm: AmDiagGmm, pdf_to_codebook: Ints, moments: Floats, occupancies: Floats) -> AmDiagGmm:
    """Apply the maximum-likelihood update, except to Gaussians with negligible occupancy."""
    means, variances = _estimate_gaussians(moments)
    unseen = moments[:, -1:] < _MIN_GAUSSIAN_FRAMES
    means, variances = np.where(unseen, gmm.means, means), np.where(unseen, gmm.variances, variances)
    return AmDiagGmm.from_codebooks(_estimate_tying(pdf_to_codebook, occupancies), means, variances)


def initialise_codebooks(source: AmDiagGmm, occupancies: list[Floats], pdf_to_codebook: Ints, size: int) -> AmDiagGmm:
    """Build each codebook from its pdfs' Gaussians in `source`, merged or copied to `size`.

    `occupancies[pdf]` has the occupancy of each of that pdf's Gaussians in `source`.
    """
    old_means = source.means.astype(np.float64)
    unit_moments = np.column_stack([old_means, old_means**2 + source.variances, np.ones(len(old_means))])
    indices, new_occupancies, codebooks = np.arange(len(old_means)), np.zeros((len(occupancies), size)), []
    for codebook in range(pdf_to_codebook.max() + 1):
        pdfs = np.flatnonzero(pdf_to_codebook == codebook).tolist()
        counts = np.zeros(len(indices))
        for pdf in pdfs:
            counts[source.get_gaussian_slice(pdf)] += occupancies[pdf] + 1e-3  # Include pdfs without frames.
        rows = np.flatnonzero(counts)
        means, variances, assignments = _resize_codebook(unit_moments[rows], counts[rows], size)
        codebooks.append((means, variances))
        for pdf in pdfs:
            pdf_rows = np.searchsorted(rows, indices[source.get_gaussian_slice(pdf)])
            new_occupancies[pdf] = occupancies[pdf] @ assignments[pdf_rows]
    means, variances = map(np.concatenate, zip(*codebooks, strict=True))
    return AmDiagGmm.from_codebooks(_estimate_tying(pdf_to_codebook, new_occupancies), means, variances)


def _resize_codebook(unit_moments: Floats, counts: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """Return `size` means and variances, and soft assignments of shape (num_old_gaussians, size)."""
    ranked = np.argsort(-counts, kind="stable")
    if len(counts) < size:
        seeds = np.resize(ranked, size)
        means, variances = _estimate_gaussians(unit_moments[seeds])
        signs = np.random.default_rng(0).choice([-1, 1], means.shape)
        assignments = seeds == np.arange(len(counts))[:, None]
        offsets = _PERTURB_FACTOR * np.sqrt(variances) * signs
        return means + offsets, variances, assignments / assignments.sum(axis=1, keepdims=True)
    # K-means by likelihood, initialised from the Gaussians with the highest occupancy.
    moments = unit_moments[ranked[:size]]
    for _ in range(_NUM_MERGE_ITERATIONS):
        merged = AmDiagGmm.from_moments(np.array([size]), np.ones(size), *_estimate_gaussians(moments))
        assignments = (unit_moments @ merged.coefficients.T).argmax(axis=1)[:, None] == np.arange(size)
        merged_moments = assignments.T @ (counts[:, None] * unit_moments)
        moments = np.where(merged_moments[:, -1:] > 0, merged_moments, moments)
    return *_estimate_gaussians(moments), assignments.astype(np.float64)


def _estimate_gaussians(moments: Floats) -> tuple[Floats, Floats]:
    averages = moments[:, :-1].astype(np.float64) / np.maximum(moments[:, -1:], 1e-10)
    means, squares = np.split(averages, 2, axis=1)
    return means, np.maximum(squares - means**2, _MIN_VARIANCE)


def _estimate_tying(pdf_to_codebook: Ints, occupancies: Floats) -> MixtureTying:
    pooled = np.ones((pdf_to_codebook.max() + 1, occupancies.shape[1]))
    np.add.at(pooled, pdf_to_codebook, occupancies)
    weights = occupancies + _WEIGHT_PRIOR_FRAMES * (pooled / pooled.sum(axis=1, keepdims=True))[pdf_to_codebook]
    return MixtureTying(pdf_to_codebook, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))
