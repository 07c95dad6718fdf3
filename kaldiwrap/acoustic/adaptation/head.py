"""Speaker adaptation of an encoder head's output layer, from each pdf's mean embedding, together with its GMM.

Embeddings discard most speaker information, so a head gains less from adaptation than a GMM does.
"""

from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.adaptation.gmm import GmmAdapter
from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats
from kaldiwrap.acoustic.gmm import AmDiagGmm
from kaldiwrap.acoustic.head import HEAD_FILE, EncoderHead
from kaldiwrap.nnet.feed_forward import compute_cross_entropy_gradients

_HALF_WEIGHT_FRAMES = 3  # A mean of this many frames has half the weight of a mean of very many.
_L2_PENALTY = 0.02
_NUM_ITERATIONS = 40
_MOMENTUM = 0.8


class CombinedAdapter(GmmAdapter):
    """Adapts a GMM and a head. A frame is the GMM's features followed by the head's embedding."""

    def __init__(self, head: EncoderHead, gmm: AmDiagGmm) -> None:
        super().__init__(gmm)
        self._head, self._shape = head, (len(gmm.weights), gmm.feature_dim + head.embedding_dim)

    def save_adapted(self, stats: AdaptationStats, am_directory: Path) -> None:
        gmm_stats, head_stats = self.split_stats(stats)
        super().save_adapted(gmm_stats, am_directory)
        adapt_head(self._head, head_stats).save(am_directory / HEAD_FILE)

    def split_stats(self, stats: AdaptationStats) -> tuple[AdaptationStats, AdaptationStats]:
        """Return the GMM's statistics, per Gaussian, and the head's, per pdf."""
        stats.require_shape(*self._shape)
        gmm_sums, head_sums = np.hsplit(stats.sums, [self._gmm.feature_dim])
        counts, sums = (np.add.reduceat(rows, self._gmm.offsets[:-1]) for rows in (stats.counts, head_sums))
        return AdaptationStats(stats.counts, gmm_sums), AdaptationStats(counts, sums)


def adapt_head(head: EncoderHead, stats: AdaptationStats) -> EncoderHead:
    """Minimise the cross-entropy of the means, with an L2 penalty on the change in whitened coordinates."""
    if not len(pdfs := np.flatnonzero(stats.counts)):
        return head
    counts = stats.counts[pdfs, None]
    means = (stats.sums[pdfs] / counts).astype(np.float32)
    example_weights = (counts / (counts + _HALF_WEIGHT_FRAMES)).astype(np.float32)
    centred = means - head.embedding_mean
    preconditioned = centred @ head.embedding_precision
    preconditioned /= max(float((preconditioned * centred).sum(axis=1).mean()), 1e-9)
    # The curvature of the cross-entropy by the logits is at most 1/2.
    curvature = np.abs(np.linalg.eigvals(preconditioned.T @ centred)).max() / 2 + _L2_PENALTY
    logits = head.tdnn.compute_logits(means)
    change, velocity = np.zeros((2, head.embedding_dim, head.num_pdfs), np.float32)
    for _ in range(_NUM_ITERATIONS):
        gradients = example_weights * compute_cross_entropy_gradients(logits + centred @ change, pdfs)
        velocity = _MOMENTUM * velocity - (preconditioned.T @ gradients + _L2_PENALTY * change) / curvature
        change += velocity
    return head.add_to_output_layer(change, -head.embedding_mean @ change)
