"""The training stages of an encoder model: encoder outputs, data augmentation and the neural head."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from kaldiwrap.acoustic.head import HEAD_FILE, EncoderHead
from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.decoding.encoder_model import EmbeddingExtractor
from kaldiwrap.features.encoder.identity import EncoderIdentity
from kaldiwrap.features.encoder.store import StoredEncoder, compute_encoder_outputs, load_index
from kaldiwrap.features.encoder.whisper import WhisperEncoder
from kaldiwrap.features.extractor import FeatureExtractor
from kaldiwrap.features.front_end import FrontEnd
from kaldiwrap.features.speaker_groups import KeyedRecording
from kaldiwrap.features.store import compute_features
from kaldiwrap.runtime.stage_cache import Workspace, define_stage
from kaldiwrap.training.neural.augmentation import augment_speech
from kaldiwrap.training.neural.settings import NetworkSettings
from kaldiwrap.training.neural.stage import train_head


class HeadTraining:
    """`weights` holds utterance weights by key. The methods must be called in order."""

    def __init__(
        self,
        workspace: Workspace,
        settings: NetworkSettings,
        encoder: EncoderIdentity,
        front_end: FrontEnd,
        recordings: Sequence[KeyedRecording],
        weights: Mapping[str, float],
    ) -> None:
        self._workspace, self._settings, self._encoder = workspace, settings, encoder
        self._front_end, self._recordings, self._weights = front_end, recordings, weights
        self._augmented: Path | None = None

    def encode_corpus(self) -> None:
        """Compute the encoder outputs. This needs no alignments, so it can run in parallel with GMM training."""
        self._encoder_outputs = self._workspace.run_stage(
            "encoder",
            compute_encoder_outputs,
            encoder=self._encoder,
            sample_rate=self._front_end.sample_rate,
            recordings=self._recordings,
        )

    def train_head(self, gmm_directory: Path, held_out: Set[str]) -> Path:
        hours = sum(recording.seconds for recording in self._recordings) / 3600
        if seconds := self._settings.get_augmentation_seconds(hours):
            self._augmented = self._workspace.run_stage(
                "augmentation",
                augment_speech,
                encoder=self._encoder,
                sample_rate=self._front_end.sample_rate,
                gmm_directory=gmm_directory,
                recordings=[recording for recording in self._recordings if recording.key not in held_out],
                seconds=seconds,
            )
        self._head_directory = self._run_stage("head", gmm_directory, held_out)
        return self._head_directory

    def compute_tuning_features(self, recordings: Sequence[KeyedRecording], are_encoded: bool) -> Path:
        """`are_encoded` is true if `recordings` are in the training data, as held-out ones are."""
        return self._workspace.run_stage(
            "features-dev",
            _compute_embeddings,
            front_end=self._front_end,
            recordings=recordings,
            head_directory=self._head_directory,
            encoder=self._encoder,
            encoder_outputs=self._encoder_outputs if are_encoded else None,
        )

    def continue_on_all_data(self, gmm_directory: Path) -> Path:
        return self._run_stage("head-all", gmm_directory, set(), self._head_directory)

    def _run_stage(self, name: str, gmm_directory: Path, held_out: Set[str], previous: Path | None = None) -> Path:
        return self._workspace.run_stage(
            name,
            train_head,
            settings=self._settings,
            gmm_directory=gmm_directory,
            encoder_outputs=self._encoder_outputs,
            feature_dim=self._encoder.feature_dim,
            augmented=self._augmented,
            keys=sorted({recording.key for recording in self._recordings} - held_out),
            weights=self._weights,
            previous=previous,
        )


@define_stage(version=1)
def _compute_embeddings(
    directory: Path,
    front_end: FrontEnd,
    recordings: Sequence[KeyedRecording],
    head_directory: Path,
    encoder: EncoderIdentity,
    encoder_outputs: Path | None,
) -> None:
    extractor: FeatureExtractor
    if encoder_outputs:
        index = load_index(encoder_outputs)
        matrices = {recording.key: index[recording.key] for recording in recordings if recording.key in index}
        extractor = StoredEncoder(matrices, encoder.feature_dim, front_end.sample_rate)
    else:
        extractor = WhisperEncoder(encoder, front_end.sample_rate)
    num_pdfs = TransitionModel.load(head_directory / "final.mdl").num_pdfs
    head = EncoderHead.load(head_directory / HEAD_FILE, encoder.feature_dim, num_pdfs)
    compute_features(directory, front_end, recordings, EmbeddingExtractor(extractor, head))
