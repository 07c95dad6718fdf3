"""Speaker adaptation of a GMM's means, by MLLR followed by MAP."""

import functools
import operator
from collections.abc import Sequence
from pathlib import Path

from kaldiwrap.acoustic.adaptation.mllr_map import (
    AdaptationStats,
    MllrEstimator,
    estimate_map_means,
    estimate_prior_frames,
)
from kaldiwrap.acoustic.gmm import AmDiagGmm, GmmHmm
from kaldiwrap.formats.binary import Floats, Ints

_MLLR_PRIOR_FRAMES = 200
_MAP_PRIOR_FRAMES = 5
_MAX_MLLR_FRAMES = 10  # A soft cap per Gaussian, so that silence and repeated words do not dominate MLLR.
_MIN_SEEN_GAUSSIANS = 80  # About five different words.


class GmmAdapter:
    """MLLR transforms every mean, observed or not; MAP then refines the observed ones."""

    def __init__(self, gmm: AmDiagGmm) -> None:
        self._gmm, self._shape = gmm, (len(gmm.weights), gmm.feature_dim)

    @functools.cached_property
    def _mllr(self) -> MllrEstimator:
        return MllrEstimator(self._gmm, _MLLR_PRIOR_FRAMES)

    def create_empty_stats(self) -> AdaptationStats:
        return AdaptationStats.zeros(*self._shape)

    def accumulate_stats(self, features: Floats, pdfs: Ints) -> AdaptationStats:
        return AdaptationStats.from_frames(self._gmm, features, pdfs)

    def is_sufficient(self, stats: AdaptationStats) -> bool:
        return int((stats.counts >= 1).sum()) >= min(_MIN_SEEN_GAUSSIANS, len(stats.counts) / 4)

    def save_adapted(self, stats: AdaptationStats, am_directory: Path) -> None:
        for model in map(GmmHmm.load, list(am_directory.glob("final.*mdl"))):
            model.save_with_gmm(GmmAdapter(model.gmm).adapt_means(stats), model.path)

    def adapt_means(self, stats: AdaptationStats) -> AmDiagGmm:
        stats.require_shape(*self._shape)
        return self._gmm.with_means(estimate_map_means(self._apply_mllr(stats), stats, _MAP_PRIOR_FRAMES))

    def adapt_leave_one_out(self, folds: Sequence[AdaptationStats]) -> list[AmDiagGmm]:
        """Return a GMM per fold whose MAP update excludes that fold, so as not to reinforce its decoding errors."""
        total = functools.reduce(operator.add, folds)
        means = self._apply_mllr(total)
        prior_frames = estimate_prior_frames(means, self._gmm.variances, folds)
        return [self._gmm.with_means(estimate_map_means(means, total - fold, prior_frames)) for fold in folds]

    def _apply_mllr(self, stats: AdaptationStats) -> Floats:
        return self._mllr.estimate_means(stats * (_MAX_MLLR_FRAMES / (_MAX_MLLR_FRAMES + stats.counts)))
