"""Rank-based state quality (Jan et al., IBM): how often a state's likelihood is in the top N on its frames."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldiwrap.acoustic.gaussians import GmmScorer
from kaldiwrap.formats.binary import Floats, Ints

_CHUNK_FRAMES = 256


class FrameRanks(NamedTuple):
    """Per frame: the aligned pdf's rank, from 1; the best pdf; and its margin over the aligned one, in nats."""

    ranks: Ints
    best_pdfs: Ints
    margins: Floats


def rank_frames(scorer: GmmScorer, frames: Floats, pdfs: Ints) -> FrameRanks:
    ranks, best_pdfs = np.empty((2, len(frames)), np.int32)
    margins = np.empty(len(frames), np.float32)
    for start in range(0, len(frames), _CHUNK_FRAMES):
        chunk = slice(start, start + _CHUNK_FRAMES)
        scores = scorer.compute_log_likelihoods(frames[chunk])
        rows = np.arange(len(scores))
        aligned_scores = scores[rows, pdfs[chunk]]
        ranks[chunk] = 1 + np.count_nonzero(scores > aligned_scores[:, None], axis=1)
        best_pdfs[chunk] = scores.argmax(axis=1)
        margins[chunk] = scores[rows, best_pdfs[chunk]] - aligned_scores
    return FrameRanks(ranks, best_pdfs, margins)


@dataclass(frozen=True)
class StateQuality:
    """Per pdf: the number of aligned frames, and of those in which it ranks in the top N."""

    frame_counts: Ints
    top_n_counts: Ints

    @classmethod
    def from_ranks(cls, pdfs: Ints, ranks: Ints, top_n: int, num_pdfs: int) -> StateQuality:
        return cls(np.bincount(pdfs, minlength=num_pdfs), np.bincount(pdfs[ranks <= top_n], minlength=num_pdfs))

    def __add__(self, other: StateQuality) -> StateQuality:
        return StateQuality(self.frame_counts + other.frame_counts, self.top_n_counts + other.top_n_counts)

    @property
    def top_n_fractions(self) -> Floats:
        """The quality, from 0 to 1. A state without frames has 1."""
        return np.where(self.frame_counts, self.top_n_counts / np.maximum(self.frame_counts, 1), 1.0)

    def classify_by_threshold(self, thresholds: tuple[float, ...]) -> Ints:
        """Return each state's class: 0 for a quality below `thresholds[0]`, 1 below `thresholds[1]`, and so on."""
        return np.searchsorted(thresholds, self.top_n_fractions, side="right")

    def classify_by_quantile(self, quantiles: tuple[float, ...]) -> Ints:
        """Put the worst `quantiles[0]` of the states in class 0, and so on. In a tie, more frames is worse."""
        ranks = np.lexsort((-self.frame_counts, self.top_n_fractions)).argsort()
        return np.searchsorted(np.rint(np.array(quantiles) * len(ranks)), ranks, side="right")
