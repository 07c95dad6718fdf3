"""Allocation of Gaussians to pdfs by state quality."""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from kaldiwrap.acoustic.gaussians import GmmScorer
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.mixture_sizes import allocate_proportionally
from kaldiwrap.acoustic.state_quality import StateQuality, rank_frames
from kaldiwrap.errors import InputError
from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.settings import bounded_field
from kaldiwrap.training.blocks import SortedBlock
from kaldiwrap.training.data import TrainingData

MAX_GAUSSIANS_PER_STATE = 1024
OCCUPANCY_POWER = 0.25  # Gaussians are allocated in proportion to this power of a pdf's frame count.
_MIN_FRAMES_PER_GAUSSIAN = 20
_MAX_RANKED_FRAMES = 500_000


@dataclass(frozen=True)
class GaussianAllocation:
    """`quantiles` or `thresholds` divide the states into classes, whose `gaussians` are listed worst first.

    Without classes, a budget is allocated by the number of frames in which each state ranks below `top`.
    """

    top: int = bounded_field(5, 1, 1000)
    quantiles: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()
    gaussians: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.quantiles and self.thresholds:
            raise InputError("give quantiles or thresholds, not both")
        bounds = self.quantiles or self.thresholds
        if not all(low < high for low, high in itertools.pairwise((0, *bounds, 1))):
            raise InputError(f"quantiles and thresholds must increase, and lie between 0 and 1; got {list(bounds)}")
        if len(self.gaussians) != (len(bounds) + 1 if bounds else 0):
            example = "quantiles = [0.25] with gaussians = [28, 11]"
            raise InputError(f"gaussians needs a number for each class, worst first, as in {example}")
        if invalid := [count for count in self.gaussians if not 1 <= count <= MAX_GAUSSIANS_PER_STATE]:
            raise InputError(f"a state can have from 1 to {MAX_GAUSSIANS_PER_STATE} Gaussians, not {invalid[0]}")

    def compute_mixture_sizes(self, quality: StateQuality, budget: int | None) -> Ints:
        """Return each pdf's number of Gaussians. With `budget`, the classes' sizes serve only as proportions."""
        if not self.gaussians:
            assert budget
            weights = (quality.frame_counts - quality.top_n_counts + 1) ** OCCUPANCY_POWER
            max_sizes = 1 + quality.frame_counts // _MIN_FRAMES_PER_GAUSSIAN
            return np.minimum(allocate_proportionally(weights, budget), max_sizes)
        classify = quality.classify_by_quantile if self.quantiles else quality.classify_by_threshold
        sizes = np.array(self.gaussians)[classify(self.quantiles or self.thresholds)]
        return allocate_proportionally(sizes.astype(float), budget) if budget else sizes


def measure_state_quality(model: GmmHmm, data: TrainingData, top: int) -> StateQuality:
    """Measure on the sorted frames, subsampled uniformly to at most about `_MAX_RANKED_FRAMES`."""
    scorer, stride = GmmScorer(model.gmm), math.ceil(data.frame_count / _MAX_RANKED_FRAMES)
    sample = data.sum_over_sorted_blocks(partial(_measure_block_quality, scorer, stride, top, model.gmm.num_pdfs))
    return StateQuality(sample.frame_counts * stride, sample.top_n_counts * stride)


def _measure_block_quality(scorer: GmmScorer, stride: int, top: int, num_pdfs: int, block: SortedBlock) -> StateQuality:
    pdfs = block.aligned.pdfs[::stride]
    ranks = rank_frames(scorer, block.aligned.frames[::stride], pdfs).ranks
    return StateQuality.from_ranks(pdfs, ranks, top, num_pdfs)
