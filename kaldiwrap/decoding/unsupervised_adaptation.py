"""Unsupervised MLLR and MAP adaptation to a speaker's hypotheses, and acoustic rescoring of their lattices.

Means adapted to an utterance would reinforce its errors, so each fold of the speech is scored with means
adapted to the other folds.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kaldiwrap.acoustic.adaptation.fmllr import SpeakerFrames, apply_transform
from kaldiwrap.acoustic.gaussians import compute_aligned_log_likelihoods
from kaldiwrap.decoding.acoustic_model import FeatureSegment
from kaldiwrap.decoding.gmm_model import AdaptableGmm, GmmAcousticModel, SpeakerAdaptedModel
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice
from kaldiwrap.decoding.lattice_decoder import LatticeDecoder
from kaldiwrap.formats.binary import Floats, Ints

_NUM_FOLDS = 4
_MIN_SPEECH_FRAMES = 1000  # With fewer, the folds have too few phones in common.
_MIN_FMLLR_UPDATE_FRAMES = 6000  # With more, the first pass used only a sample.


class AdaptedDecodeResult(NamedTuple):
    """`lattice` has the scores of `speaker_model`. It is None if the decoder found no path."""

    segment: FeatureSegment
    lattice: Lattice | None
    speaker_model: SpeakerAdaptedModel

    def get_key(self) -> str:
        return self.segment.key


def rescore_with_adaptation(
    acoustic_model: GmmAcousticModel,
    decoder: LatticeDecoder,
    weights: DecodingWeights,
    results: Sequence[AdaptedDecodeResult],
) -> list[AdaptedDecodeResult]:
    """Rescore the lattices of one speaker's `results`, which must share one speaker model."""
    rescored = list(results)
    for index, speaker_model in enumerate(estimate_speaker_models(acoustic_model, weights, results)[:_NUM_FOLDS]):
        rescored[index::_NUM_FOLDS] = _rescore_fold(acoustic_model, decoder, results[index::_NUM_FOLDS], speaker_model)
    return rescored


def estimate_speaker_models(
    acoustic_model: GmmAcousticModel,
    weights: DecodingWeights,
    results: Sequence[AdaptedDecodeResult],
    update_fmllr: bool = False,
) -> list[SpeakerAdaptedModel]:
    """Return an adapted model for each of one speaker's `results`, or none if there is too little speech.

    Without `update_fmllr`, the transform is re-estimated only if the first pass used a subset of the speech.
    """
    if len(results) < 2 or sum(len(result.segment.frames) for result in results) < _MIN_SPEECH_FRAMES:
        return []
    gmm, transform = acoustic_model.get_speaker_model(results[0].speaker_model.transform)
    empty = SpeakerFrames(np.empty((0, gmm.mixtures.feature_dim), np.float32), np.empty(0, np.int32))

    def concatenate_speech(parts: Iterable[SpeakerFrames]) -> SpeakerFrames:
        frames, pdfs, _ = zip(empty, *parts, strict=True)
        return SpeakerFrames(np.concatenate(frames), np.concatenate(pdfs), transform)

    folds = [
        concatenate_speech(
            acoustic_model.select_speech(segment.frames, lattice.find_best_alignment(weights))
            for segment, lattice, _ in results[index::_NUM_FOLDS]
            if lattice and lattice.arcs
        )
        for index in range(_NUM_FOLDS)
    ]
    if (num_frames := sum(len(fold.pdfs) for fold in folds)) < _MIN_SPEECH_FRAMES:
        return []
    if transform is not None and (update_fmllr or num_frames > _MIN_FMLLR_UPDATE_FRAMES):
        (transform,) = gmm.fmllr.estimate_transforms([concatenate_speech(folds)])
    stats = list(map(SpeakerAdaptedModel(gmm, transform).accumulate_stats, folds))
    models = [SpeakerAdaptedModel(AdaptableGmm(means), transform) for means in gmm.adapter.adapt_leave_one_out(stats)]
    return [models[index % _NUM_FOLDS] for index in range(len(results))]


def _rescore_fold(
    acoustic_model: GmmAcousticModel,
    decoder: LatticeDecoder,
    fold: Sequence[AdaptedDecodeResult],
    speaker_model: SpeakerAdaptedModel,
) -> list[AdaptedDecodeResult]:
    results = [result._replace(speaker_model=speaker_model) for result in fold]
    pdf_of = acoustic_model.transitions.pdf_of
    competing = {
        index: _CompetingFrames(lattice, frames, acoustic_model.select_frame_indices(decoder, frames), pdf_of)
        for index, ((_, _, frames), lattice, _) in enumerate(fold)
        if lattice and lattice.arcs
    }
    if competing:
        frames = np.concatenate([segment.frames for segment in competing.values()])
        pdfs = np.concatenate([segment.pdfs for segment in competing.values()])
        old_scores, new_scores = (
            compute_aligned_log_likelihoods(gmm.mixtures, apply_transform(frames, transform), pdfs)
            for gmm, transform in (fold[0].speaker_model, speaker_model)
        )
        ends = np.cumsum([len(segment.pdfs) for segment in competing.values()])
        deltas = np.split(acoustic_model.gmm_weight * (new_scores - old_scores), ends[:-1])
        for (index, segment), segment_deltas in zip(competing.items(), deltas, strict=True):
            results[index] = results[index]._replace(lattice=segment.rescore_lattice(segment_deltas))
    return results


class _CompetingFrames:
    """The distinct (frame, pdf) pairs of the decoded frames in which a lattice's paths differ.

    They are a small fraction of all pairs, and rescoring the others would change every path equally.
    """

    def __init__(self, lattice: Lattice, frames: Floats, decoded_frame_indices: Ints, pdf_of: Ints) -> None:
        (rows, transitions), num_pdfs = lattice.get_frame_transitions(), int(pdf_of.max()) + 1
        pairs, self._pair_indices = np.unique(rows * num_pdfs + pdf_of[transitions], return_inverse=True)
        rows, pdfs = np.divmod(pairs, num_pdfs)
        self._lattice = lattice
        self._is_competing = (np.bincount(rows)[rows] > 1) & np.isin(rows, decoded_frame_indices)
        self.frames, self.pdfs = frames[rows[self._is_competing]], pdfs[self._is_competing]

    def rescore_lattice(self, deltas: Floats) -> Lattice:
        pair_deltas = np.zeros(len(self._is_competing), np.float32)
        pair_deltas[self._is_competing] = deltas
        return self._lattice.add_log_likelihoods(pair_deltas[self._pair_indices])
