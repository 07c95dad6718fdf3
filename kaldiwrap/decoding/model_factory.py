"""The acoustic model factory. It selects the kind from `model.json`, never from the files present."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from kaldiwrap.acoustic.head import HEAD_FILE
from kaldiwrap.acoustic.tdnn_scorer import TDNN_FILE
from kaldiwrap.decoding.acoustic_model import AcousticModel
from kaldiwrap.decoding.encoder_model import ADAPTED_GMM_WEIGHT, EncoderAcousticModel
from kaldiwrap.decoding.gmm_model import GmmAcousticModel
from kaldiwrap.errors import InputError
from kaldiwrap.features.encoder.identity import EncoderIdentity
from kaldiwrap.features.encoder.whisper import WhisperEncoder


@dataclass(frozen=True)
class AcousticModelSpec:
    """The table `acoustic_model` of `model.json`."""

    kind: Literal["gmm", "gmm-tdnn", "encoder", "encoder-gmm"] = "gmm"
    encoder: EncoderIdentity | None = None

    def __post_init__(self) -> None:
        if self.kind.startswith("encoder") != (self.encoder is not None):
            raise InputError(f"kind is {self.kind}, but encoder is {self.encoder or 'missing'}")

    @property
    def network_files(self) -> list[str]:
        """The files of `am/` that this kind needs in addition to the GMM's."""
        return [HEAD_FILE] if self.encoder else [TDNN_FILE] if self.kind == "gmm-tdnn" else []

    def get_adapted_spec(self) -> AcousticModelSpec:
        """Return the spec after speaker adaptation, which combines a head with its adapted GMM."""
        return replace(self, kind="encoder-gmm") if self.encoder else self


def load_acoustic_model(
    directory: Path, spec: AcousticModelSpec, sample_rate: int, silence_phones: Sequence[int]
) -> AcousticModel:
    if spec.encoder:
        gmm_weight = ADAPTED_GMM_WEIGHT if spec.kind == "encoder-gmm" else None
        return EncoderAcousticModel(directory, silence_phones, WhisperEncoder(spec.encoder, sample_rate), gmm_weight)
    return GmmAcousticModel(directory, silence_phones, has_tdnn=spec.kind == "gmm-tdnn")
