"""The GMM acoustic model: scoring with frame skipping, and estimation of fMLLR and MLLR transforms."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from kaldiwrap.acoustic import alignment
from kaldiwrap.acoustic.adaptation.fmllr import MIN_FMLLR_FRAMES, FmllrEstimator, SpeakerFrames, apply_transform
from kaldiwrap.acoustic.adaptation.gmm import GmmAdapter
from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats, MllrEstimator
from kaldiwrap.acoustic.gaussians import GmmScorer
from kaldiwrap.acoustic.gmm import AmDiagGmm, GmmHmm
from kaldiwrap.acoustic.scorer import AcousticScorer, WeightedSumScorer
from kaldiwrap.acoustic.tdnn_scorer import TDNN_FILE, TdnnScorer
from kaldiwrap.decoding.acoustic_model import AcousticModel
from kaldiwrap.decoding.confidence import GMM_CALIBRATIONS
from kaldiwrap.decoding.frame_skipping import compute_skip_threshold, select_frame_indices
from kaldiwrap.decoding.lattice import Lattice
from kaldiwrap.decoding.lattice_decoder import LatticeDecoder
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ArchiveEntry
from kaldiwrap.formats.binary import Floats, Ints, load_matrix

_MLLR_PRIOR_FRAMES = 1000
_FIRST_PASS_SKIP_FACTOR = 1.5  # Multiplies the decoder's frame skipping threshold.
_FIRST_PASS_REPEATS = 2  # Consecutive frames that share one row of scores.
# The TDNN's scores have a smaller range than the GMM's, so the weights sum to more than 1.
_GMM_WEIGHT = 0.55
_TDNN_WEIGHT = 1.3
_MONOPHONE_MARGIN_SCALE = 0.6  # Monophone states are broader, so score differences are smaller.


class AdaptableGmm:
    """A GMM with its scorer and adaptation estimators, which are built lazily."""

    def __init__(self, mixtures: AmDiagGmm) -> None:
        self.mixtures, self.adapter = mixtures, GmmAdapter(mixtures)

    @cached_property
    def scorer(self) -> GmmScorer:
        return GmmScorer(self.mixtures, max_approximation=True)

    @cached_property
    def fmllr(self) -> FmllrEstimator:
        return FmllrEstimator(self.mixtures, num_iterations=3)  # Each transform is estimated twice.

    @cached_property
    def mllr(self) -> MllrEstimator:
        return MllrEstimator(self.mixtures, _MLLR_PRIOR_FRAMES)


class SpeakerAdaptedModel(NamedTuple):
    """A speaker's frames go through the fMLLR `transform`, if there is one, to `gmm`."""

    gmm: AdaptableGmm
    transform: Floats | None

    def accumulate_stats(self, speech: SpeakerFrames) -> AdaptationStats:
        return self.gmm.adapter.accumulate_stats(apply_transform(speech.frames, self.transform), speech.pdfs)


class GmmAcousticModel(AcousticModel):
    """A SAT model also has an alignment model, `final.alimdl`, for speakers with no transform.

    With `has_tdnn`, decoding adds a TDNN's scores. `stats`, from a profile, adapts the means of both GMMs.
    """

    calibrations = GMM_CALIBRATIONS

    def __init__(
        self,
        directory: Path,
        silence_phones: Sequence[int],
        has_tdnn: bool = False,
        stats: AdaptationStats | None = None,
    ) -> None:
        self._silence_phones, self._has_tdnn, self._stats = silence_phones, has_tdnn, stats
        self.has_fmllr = (directory / "final.alimdl").exists()
        self.alignment_model = self._load_model(directory / ("final.alimdl" if self.has_fmllr else "final.mdl"))
        super().__init__(directory, self.alignment_model, silence_phones)
        self.lda_matrix = load_matrix(directory / "final.mat")
        self.gmm_weight = _GMM_WEIGHT if has_tdnn else 1
        self._alignment_gmm = AdaptableGmm(self.alignment_model.gmm)
        self._variances = self.alignment_model.gmm.variances.mean(axis=0)

    def _load_model(self, path: Path) -> GmmHmm:
        model, stats = GmmHmm.load(path), self._stats
        return replace(model, gmm=GmmAdapter(model.gmm).adapt_means(stats)) if stats else model

    @cached_property
    def _sat_gmm(self) -> AdaptableGmm:
        return AdaptableGmm(self._load_model(self.path).gmm)

    @cached_property
    def _tdnn(self) -> TdnnScorer:
        return TdnnScorer.load(self.path.with_name(TDNN_FILE), len(self.lda_matrix), self.transitions.num_pdfs)

    @property
    def speaker_adapter(self) -> GmmAdapter:
        return self._alignment_gmm.adapter

    def apply_stats(self, stats: AdaptationStats) -> Self:
        return type(self)(self.path.parent, self._silence_phones, self._has_tdnn, stats)

    @property
    def scorer(self) -> GmmScorer:
        return self._alignment_gmm.scorer

    def get_margin_scale(self, num_phone_ids: int) -> float:
        is_monophone = len(self.alignment_model.gmm.sizes) < num_phone_ids  # A phone has four ids.
        return _MONOPHONE_MARGIN_SCALE if is_monophone else 1

    def read_frames(
        self, features: FeatureStore, keys: Iterable[str], per_utterance_cmvn: bool = False
    ) -> Iterator[ArchiveEntry]:
        return features.read_projected(keys, self.lda_matrix, per_utterance_cmvn)

    def _read_segment_frames(
        self, features: FeatureStore, key: str, cepstra: Floats, segments: Sequence[slice]
    ) -> Iterable[Floats]:
        for segment in segments:
            yield features.front_end.splice_frames(features.apply_cmvn(key, cepstra[segment])) @ self.lda_matrix.T

    def compute_log_likelihoods(self, frames: Floats, transform: Floats | None = None) -> Floats:
        scorer = self.get_speaker_model(transform).gmm.scorer
        return scorer.compute_log_likelihoods(apply_transform(frames, transform))

    def align_utterances(self, graphs: Path, frames: Iterable[ArchiveEntry], beam: float) -> dict[str, Ints]:
        """Let Kaldi compute the likelihoods, which is faster because it scores only active pdfs."""
        if not self._stats:
            return alignment.align_features(self.alignment_model.path, graphs, frames, beam)
        with tempfile.NamedTemporaryFile(dir=graphs.parent) as file:
            self.alignment_model.save_with_gmm(self.alignment_model.gmm, Path(file.name))
            return alignment.align_features(Path(file.name), graphs, frames, beam)

    def get_speaker_model(self, transform: Floats | None) -> SpeakerAdaptedModel:
        """Pair `transform` with the SAT GMM, or None with the alignment model."""
        return SpeakerAdaptedModel(self._alignment_gmm if transform is None else self._sat_gmm, transform)

    def compute_decoding_scores(
        self, frames: Floats, speaker_model: SpeakerAdaptedModel, frame_indices: Ints | None = None
    ) -> Floats:
        """Score consecutive frames, with the TDNN if there is one."""
        scorer: AcousticScorer = speaker_model.gmm.scorer
        if self._has_tdnn:
            scorer = WeightedSumScorer([(_GMM_WEIGHT, scorer), (_TDNN_WEIGHT, self._tdnn)])
        return scorer.compute_log_likelihoods(apply_transform(frames, speaker_model.transform), frame_indices)

    def decode_frames(self, decoder: LatticeDecoder, frames: Floats) -> Lattice | None:
        return self.decode_adapted(decoder, frames, self.get_speaker_model(None))

    def decode_adapted(
        self, decoder: LatticeDecoder, frames: Floats, speaker_model: SpeakerAdaptedModel
    ) -> Lattice | None:
        indices = self.select_frame_indices(decoder, frames)
        lattice = self.decode_scores(decoder, self.compute_decoding_scores(frames, speaker_model, indices))
        if lattice and len(indices) < len(frames):
            return lattice.restore_skipped_frames(np.diff(indices, append=len(frames)))
        return lattice

    def select_frame_indices(self, decoder: LatticeDecoder, frames: Floats) -> Ints:
        """Return the indices of the frames that remain after frame skipping."""
        return select_frame_indices(frames, self._variances, decoder.options.thinning)

    def decode_first_pass(self, decoder: LatticeDecoder, frames: Floats) -> Ints | None:
        """Return an approximate alignment for an unseen speaker, scoring at most half of the frames."""
        indices = select_frame_indices(frames, self._variances, _FIRST_PASS_SKIP_FACTOR * decoder.options.thinning)
        scores = self.compute_decoding_scores(frames, self.get_speaker_model(None), indices[::_FIRST_PASS_REPEATS])
        transitions = decoder.decode_first_pass(scores.repeat(_FIRST_PASS_REPEATS, axis=0)[: len(indices)])
        return None if transitions is None else transitions.repeat(np.diff(indices, append=len(frames)))

    def estimate_skip_threshold(self, decoder: LatticeDecoder, segments: Iterable[Floats]) -> float:
        """Return the threshold for frame skipping that suits the speaking rate of `segments`."""
        alignments = (self.decode_first_pass(decoder, frames) for frames in segments)
        transitions = np.concatenate([np.empty(0, int), *(ids for ids in alignments if ids is not None)])
        return compute_skip_threshold(self.transitions.phone_of[transitions], self._is_speech[transitions])

    def apply_mllr(self, frames: Floats, speaker_model: SpeakerAdaptedModel, transitions: Ints) -> SpeakerAdaptedModel:
        """Adapt the means with one global MLLR transform, from `frames` aligned to `transitions`."""
        gmm, stats = speaker_model.gmm, speaker_model.accumulate_stats(self.select_speech(frames, transitions))
        return speaker_model._replace(gmm=AdaptableGmm(gmm.mixtures.with_means(gmm.mllr.estimate_means(stats))))

    def select_speech(self, frames: Floats, transitions: Ints) -> SpeakerFrames:
        """Return the aligned frames that are not silence."""
        is_speech = self._is_speech[transitions]
        return SpeakerFrames(frames[is_speech], self.transitions.pdf_of[transitions[is_speech]])

    def estimate_transforms(self, speakers: Mapping[str, Sequence[tuple[Floats, Ints]]]) -> dict[str, Floats]:
        speech = {}
        for speaker, segments in speakers.items():
            selected = self.select_speech(*map(np.concatenate, zip(*segments, strict=True)))
            if len(selected.pdfs) >= MIN_FMLLR_FRAMES:
                speech[speaker] = selected
        if not speech:
            return {}
        fmllr = self._sat_gmm.fmllr
        initial = fmllr.estimate_transforms(speech.values(), alignment_model=self.alignment_model.gmm)
        pairs = zip(speech.values(), initial, strict=True)
        refined = [aligned._replace(transform=transform) for aligned, transform in pairs]
        return dict(zip(speech, fmllr.estimate_transforms(refined), strict=True))
