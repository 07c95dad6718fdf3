"""The LF-MMI loss. Its denominator is a bigram over pdfs, as in Xiong and others (2016)."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from kaldiwrap.formats.binary import Floats, Ints

_MIN_BIGRAM_COUNT = 2  # Rarer pairs back off to the prior.
_LEAK_PROBABILITY = 0.02
# Smaller values lead to denormal numbers, which are slow.
_MIN_LOG_LIKELIHOOD_RATIO = -25
_MIN_POSTERIOR = 1e-10


def count_bigrams(alignments: Iterable[Ints], num_pdfs: int, stride: int) -> sparse.csr_array:
    """Count the pairs of pdfs that lie `stride` frames apart. A quarter go to each neighbouring stride."""
    counts = sparse.csr_array((num_pdfs, num_pdfs), dtype=np.float32)
    for pdfs in alignments:
        for distance, weight in {stride - 1: 0.25, stride: 0.5, stride + 1: 0.25}.items():
            pairs = pdfs[:-distance], pdfs[distance:]
            counts += sparse.csr_array((np.full(len(pairs[0]), weight, np.float32), pairs), counts.shape)
    return counts


class DenominatorGraph:
    """The probability of pdf `j` one step after pdf `i` is `bigram[i, j] + backoff[i] * prior[j]`."""

    def __init__(self, bigram: sparse.csr_array, prior: Floats) -> None:
        self._bigram, self._transposed = bigram, bigram.T.tocsr()
        self._backoff, self._prior = 1 - bigram.sum(axis=1), prior / prior.sum()

    @classmethod
    def from_counts(cls, counts: sparse.csr_array, prior: Floats) -> DenominatorGraph:
        totals = np.maximum(counts.sum(axis=1), 1)
        frequent = counts * (counts >= _MIN_BIGRAM_COUNT)
        return cls(sparse.csr_array(frequent * ((1 - _LEAK_PROBABILITY) / totals)[:, None]), prior)

    def compute_gradients(self, log_likelihoods: Floats, numerator_pdfs: Ints) -> Floats:
        """Return the gradient of the negative log posterior of all paths through `numerator_pdfs`.

        The shapes are (num_steps, num_sequences, num_pdfs) and (num_steps, num_sequences, num_allowed).
        """
        likelihoods = log_likelihoods - log_likelihoods.max(axis=2, keepdims=True)
        np.exp(np.maximum(likelihoods, _MIN_LOG_LIKELIHOOD_RATIO, out=likelihoods), out=likelihoods)
        gradients = self._compute_denominator_posteriors(likelihoods)
        num_steps, num_sequences, _ = numerator_pdfs.shape
        indices = np.arange(num_steps)[:, None, None], np.arange(num_sequences)[:, None], numerator_pdfs
        posteriors = self._compute_numerator_posteriors(numerator_pdfs, likelihoods[indices])
        np.subtract.at(gradients, indices, posteriors.astype(gradients.dtype))
        return gradients

    def _compute_denominator_posteriors(self, likelihoods: Floats) -> Floats:
        """Run forward-backward over all pdfs."""
        posteriors, predicted = np.empty_like(likelihoods), self._prior
        for alpha, step_likelihoods in zip(posteriors, likelihoods, strict=True):
            np.multiply(predicted, step_likelihoods, out=alpha)
            alpha *= 1 / alpha.sum(axis=1, keepdims=True)
            predicted = np.outer(alpha @ self._backoff, self._prior)
            predicted += (self._transposed @ alpha.T).T
        beta = np.ones_like(posteriors[0])
        for gamma, step_likelihoods in zip(posteriors[::-1], likelihoods[::-1], strict=True):
            gamma *= beta
            gamma *= 1 / gamma.sum(axis=1, keepdims=True)
            gamma *= gamma > _MIN_POSTERIOR
            beta *= step_likelihoods
            beta *= 1 / (beta @ self._prior)[:, None]
            np.add((self._bigram @ beta.T).T, self._backoff, out=beta)
        return posteriors

    def _compute_numerator_posteriors(self, pdfs: Ints, likelihoods: Floats) -> Floats:
        """Run forward-backward over a few pdfs a step. A repeated pdf counts once."""
        is_repeated = np.triu(pdfs[..., None] == pdfs[..., None, :], 1).any(axis=2)
        posteriors = np.where(is_repeated, 0, likelihoods.astype(np.float64))
        sources, targets = np.broadcast_arrays(pdfs[:-1, :, :, None], pdfs[1:, :, None, :])
        bigram = self._bigram[sources.flatten(), targets.flatten()].reshape(sources.shape)
        transitions = (bigram + self._backoff[sources] * self._prior[targets]) * posteriors[1:, :, None, :]
        posteriors[0] *= self._prior[pdfs[0]]
        for step, matrices in enumerate(transitions):
            posteriors[step + 1] = _normalise_rows(np.einsum("si,sij->sj", posteriors[step], matrices))
        beta = np.ones_like(posteriors[0])
        for step in reversed(range(len(transitions))):
            beta = _normalise_rows(np.einsum("sij,sj->si", transitions[step], beta))
            posteriors[step] *= beta
        return _normalise_rows(posteriors)


def _normalise_rows(probabilities: Floats) -> Floats:
    return np.asarray(probabilities / probabilities.sum(axis=-1, keepdims=True))
