"""The acoustic model that consists of a pretrained encoder and a trained head."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from kaldiwrap.acoustic.adaptation.head import CombinedAdapter, adapt_head
from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats
from kaldiwrap.acoustic.head import HEAD_FILE, EncoderHead
from kaldiwrap.acoustic.scorer import AcousticScorer, ColumnScorer, WeightedSumScorer
from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.decoding.acoustic_model import AcousticModel
from kaldiwrap.decoding.confidence import ENCODER_CALIBRATIONS
from kaldiwrap.decoding.gmm_model import GmmAcousticModel
from kaldiwrap.features.encoder.whisper import SUBSAMPLING, WhisperEncoder
from kaldiwrap.features.extractor import FeatureExtractor
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ArchiveEntry
from kaldiwrap.formats.binary import Floats

ADAPTED_GMM_WEIGHT = 0.5
_MARGIN_SCALE = 0.75


class EmbeddingExtractor:
    """The encoder, followed by the head's hidden layers."""

    def __init__(self, encoder: FeatureExtractor, head: EncoderHead) -> None:
        self._encoder, self._head = encoder, head
        self.sample_rate, self.frame_shift = encoder.sample_rate, encoder.frame_shift
        self.feature_dim = head.embedding_dim

    def extract(self, recordings: Iterable[ArchiveEntry]) -> Iterator[ArchiveEntry]:
        for key, encoder_outputs in self._encoder.extract(recordings):
            yield key, self._head.compute_embeddings(encoder_outputs)


class EncoderAcousticModel(AcousticModel):
    """Its frames are the head's embeddings, so later passes run neither the encoder nor a hidden layer.

    A `gmm_weight` adds the GMM's scores, as after adaptation. The GMM's features then precede the embeddings.
    """

    calibrations = ENCODER_CALIBRATIONS

    def __init__(
        self, directory: Path, silence_phones: Sequence[int], encoder: WhisperEncoder, gmm_weight: float | None
    ) -> None:
        super().__init__(directory, TransitionModel.load(directory / "final.mdl"), silence_phones)
        self._silence_phones, self._gmm_weight = silence_phones, gmm_weight
        self._head = EncoderHead.load(directory / HEAD_FILE, encoder.feature_dim, self.transitions.num_pdfs)
        self.embedding_extractor = EmbeddingExtractor(encoder, self._head)

    @cached_property
    def _gmm(self) -> GmmAcousticModel:
        return GmmAcousticModel(self.path.parent, self._silence_phones)

    @cached_property
    def speaker_adapter(self) -> CombinedAdapter:
        return CombinedAdapter(self._head, self._gmm.alignment_model.gmm)

    def apply_stats(self, stats: AdaptationStats) -> Self:
        gmm_stats, head_stats = self.speaker_adapter.split_stats(stats)
        adapted = copy.copy(self)
        adapted._head, adapted._gmm = adapt_head(self._head, head_stats), self._gmm.apply_stats(gmm_stats)
        is_sufficient = self.speaker_adapter.is_sufficient(stats)
        adapted._gmm_weight = ADAPTED_GMM_WEIGHT if is_sufficient else self._gmm_weight or 0
        return adapted

    @property
    def scorer(self) -> AcousticScorer:
        if self._gmm_weight is None:
            return self._head
        gmm_dim = len(self._gmm.lda_matrix)
        gmm_scorer = ColumnScorer(self._gmm.scorer, slice(gmm_dim))
        head_scorer = ColumnScorer(self._head, slice(gmm_dim, None))
        return WeightedSumScorer([(self._gmm_weight, gmm_scorer), (1 - self._gmm_weight, head_scorer)])

    def get_margin_scale(self, num_phone_ids: int) -> float:
        return _MARGIN_SCALE

    def read_frames(
        self, features: FeatureStore, keys: Iterable[str], per_utterance_cmvn: bool = False
    ) -> Iterator[ArchiveEntry]:
        for key, embeddings in features.read_embeddings(keys):
            frames = upsample_embeddings(embeddings, features.num_frames[key])
            if self._gmm_weight is not None:
                ((_, gmm_frames),) = self._gmm.read_frames(features, [key], per_utterance_cmvn)
                frames = np.hstack([gmm_frames, frames])
            yield key, frames

    def _read_segment_frames(
        self, features: FeatureStore, key: str, cepstra: Floats, segments: Sequence[slice]
    ) -> Iterable[Floats]:
        ((_, frames),) = self.read_frames(features, [key])
        return (frames[segment] for segment in segments)


def upsample_embeddings(embeddings: Floats, num_frames: int) -> Floats:
    """Interpolate linearly from the encoder's frame rate to the MFCCs'."""
    before, remainders = np.divmod(np.arange(num_frames), SUBSAMPLING)
    left, right = (embeddings.take(indices, axis=0, mode="clip") for indices in (before, before + 1))
    return np.asarray(left + (right - left) * (remainders[:, None] / SUBSAMPLING).astype(np.float32))
