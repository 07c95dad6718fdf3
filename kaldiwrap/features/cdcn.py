"""Codeword-dependent cepstral normalisation (CDCN; Acero and Stern), for noise and channel compensation.

Clean speech `x` passes through a channel `q`, and noise `n` is added. The observed cepstra are `x + q + r`,
where the correction `r` is the DCT of `log(1 + exp(n - q - x))` over the mel bands. With a GMM codebook as the
prior of `x`, EM estimates the maximum-likelihood `n` and `q` of one utterance. Noise also reduces a codeword's
variance in the bands that it masks, which is modelled to first order.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.features.lbg import compute_cell_means, find_nearest_centroids, grow_codebook
from kaldiwrap.formats.binary import Floats

MatrixRows = tuple[tuple[float, ...], ...]

_NUM_EM_ITERATIONS = 5
_NUM_CODEBOOK_ITERATIONS = 4
_QUIET_FRACTION = 0.2
_LOUD_FRACTION = 0.3
_PRIOR_FRAMES = 5
_MIN_LOG_POSTERIOR = -40  # Smaller posteriors would be denormal, and slow to multiply.


@dataclass(frozen=True)
class CleanCodebook:
    """A diagonal-covariance GMM of clean cepstra, as tuples so that it can be stored in `model.json`."""

    weights: tuple[float, ...]
    means: MatrixRows
    variances: MatrixRows

    def __post_init__(self) -> None:
        dims = {len(row) for row in (*self.means, *self.variances)}
        if len(dims) != 1 or not len(self.weights) == len(self.means) == len(self.variances):
            raise InputError("the codebook needs a weight, and a mean and variance of one dimension, per codeword")
        if not all(value > 0 for row in (self.weights, *self.variances) for value in row):
            raise InputError("the codebook's weights and variances must be above 0")


class CdcnEnvironment(NamedTuple):
    noise: Floats
    channel: Floats
    noise_variance: Floats


def learn_codebook(cepstra: Floats, size: int) -> CleanCodebook:
    """Train `size` codewords, a power of two, on clean, mean-normalised `cepstra` (num_frames, num_cepstra)."""
    deviation = cepstra.std(axis=0) + np.float32(1e-3)
    centroids = grow_codebook(cepstra / deviation, size)
    cells, means = find_nearest_centroids(cepstra / deviation, centroids), centroids * deviation
    floor = 0.01 * deviation**2
    variances = compute_cell_means((cepstra - means[cells]) ** 2, cells, np.ones_like(means)) + floor
    counts, expanded = np.bincount(cells, minlength=size) + 1.0, _expand_cepstra(cepstra)
    for _ in range(_NUM_CODEBOOK_ITERATIONS):
        moments = _compute_posteriors(expanded, counts, means, variances) @ expanded
        # A prior of one frame at each codeword's current parameters prevents zero counts.
        counts = moments[:, -1] + 1
        sums, squares = np.split(moments[:, :-1] + np.hstack([means, variances + means**2]), 2, axis=1)
        means = sums / counts[:, None]
        variances = np.maximum(squares / counts[:, None] - means**2, floor)
    return CleanCodebook(_round_rows(counts[None] / counts.sum())[0], _round_rows(means), _round_rows(variances))


class Cdcn:
    """`dct_matrix` (num_cepstra, num_mel_bins) maps a log mel spectrum to cepstra."""

    def __init__(self, codebook: CleanCodebook, dct_matrix: Floats) -> None:
        self._weights, self._means, self._variances = (
            np.array(values, np.float32) for values in (codebook.weights, codebook.means, codebook.variances)
        )
        self._dct_matrix = dct_matrix.astype(np.float32)
        self._inverse_dct_matrix = np.linalg.pinv(self._dct_matrix)
        self._band_jacobians = np.einsum("ib,bj->bij", self._dct_matrix, self._inverse_dct_matrix)
        order = np.argsort(self._means[:, 0])
        cumulative_weights = np.cumsum(self._weights[order])
        quiet = order[cumulative_weights - self._weights[order] < _QUIET_FRACTION]
        loud = order[cumulative_weights > 1 - _LOUD_FRACTION]
        self._quiet_variance = np.average(self._variances[quiet], 0, self._weights[quiet])
        self._loud_mean = np.average(self._means[loud], 0, self._weights[loud])

    def estimate(self, cepstra: Floats) -> CdcnEnvironment:
        """Estimate noise and channel from `cepstra` (num_frames, num_cepstra), starting from quiet and loud frames."""
        by_level = cepstra[np.argsort(cepstra[:, 0])]
        quiet = by_level[: int(_QUIET_FRACTION * len(cepstra)) + 1]
        loud = by_level[-int(_LOUD_FRACTION * len(cepstra)) - 1 :]
        scatter = len(quiet) * quiet.var(axis=0) + _PRIOR_FRAMES * self._quiet_variance
        environment = initial = CdcnEnvironment(
            quiet.mean(axis=0), loud.mean(axis=0) - self._loud_mean, scatter / (len(quiet) + _PRIOR_FRAMES)
        )
        expanded = _expand_cepstra(cepstra)
        for _ in range(_NUM_EM_ITERATIONS):
            environment = self._run_em_step(environment, expanded, initial)
        return environment

    def restore(self, cepstra: Floats, environment: CdcnEnvironment) -> Floats:
        """Return the MMSE estimate of the clean cepstra, in the shape of `cepstra`."""
        means, variances, _ = self._compute_noisy_codebook(environment)
        posteriors = _compute_posteriors(_expand_cepstra(cepstra), self._weights, means, variances)
        return np.asarray(cepstra - posteriors.T @ (means - self._means), np.float32)

    def _compute_noisy_codebook(self, environment: CdcnEnvironment) -> tuple[Floats, Floats, Floats]:
        """Return each codeword's noisy mean and variance, and the mean's Jacobian by the noise and channel."""
        noise, channel, noise_variance = environment
        noise_over_speech = (noise - channel - self._means) @ self._inverse_dct_matrix.T
        correction = np.logaddexp(0, noise_over_speech)
        noise_jacobians = np.tensordot(np.exp(noise_over_speech - correction), self._band_jacobians, 1)
        jacobians = np.concatenate([noise_jacobians, np.eye(len(noise), dtype=np.float32) - noise_jacobians], axis=2)
        source_variances = np.hstack([np.broadcast_to(noise_variance, self._variances.shape), self._variances])
        variances = np.einsum("kij,kj->ki", jacobians**2, source_variances)
        return self._means + channel + correction @ self._dct_matrix.T, variances, jacobians

    def _run_em_step(self, environment: CdcnEnvironment, expanded: Floats, initial: CdcnEnvironment) -> CdcnEnvironment:
        """Take one Gauss-Newton step. A prior keeps poorly determined parameters near `initial`."""
        means, variances, jacobians = self._compute_noisy_codebook(environment)
        moments = _compute_posteriors(expanded, self._weights, means, variances) @ expanded
        counts, sums = moments[:, -1:], moments[:, : means.shape[1]]
        jacobians = jacobians.reshape(means.size, -1)
        prior = np.tile(1 / self._quiet_variance, 2)
        current, start = np.concatenate(environment[:2]), np.concatenate(initial[:2])
        hessian = (jacobians.T * (counts / variances).ravel()) @ jacobians + np.diag(prior)
        gradient = ((sums - counts * means) / variances).ravel() @ jacobians + prior * (start - current)
        noise, channel = np.split(current + np.linalg.solve(hessian, gradient), 2)
        return CdcnEnvironment(noise, channel, environment.noise_variance)


def _expand_cepstra(cepstra: Floats) -> Floats:
    return np.hstack([cepstra, cepstra**2, np.ones((len(cepstra), 1))], dtype=np.float32)


def _compute_posteriors(expanded: Floats, weights: Floats, means: Floats, variances: Floats) -> Floats:
    """Return shape (num_codewords, num_frames)."""
    constants = np.log(weights) - 0.5 * (np.log(variances) + means**2 / variances).sum(axis=1)
    scores = np.hstack([means / variances, -0.5 / variances, constants[:, None]], dtype=np.float32) @ expanded.T
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, _MIN_LOG_POSTERIOR, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return np.asarray(scores)


def _round_rows(rows: Floats) -> MatrixRows:
    return tuple(tuple(float(f"{value:.5g}") for value in row) for row in rows)
