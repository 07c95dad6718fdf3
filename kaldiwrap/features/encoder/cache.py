"""Fetching an encoder, and keeping its CTranslate2 conversion in the user's cache under its digest."""

import dataclasses
import json
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from kaldiwrap.engine.cache import ensure_cached_directory
from kaldiwrap.errors import InputError
from kaldiwrap.features.encoder.identity import HUB_NAME_PATTERN, EncoderIdentity

if TYPE_CHECKING:
    from kaldiwrap.features.encoder.checkpoint import WhisperCheckpoint

logger = logging.getLogger(__name__)

_CACHE_NAME = "encoders-1"
_IDENTITY_FILE = "identity.json"
# A model may be untrusted, so its manifest can trigger only these downloads.
_AUTO_DOWNLOAD_NAMES = ("openai/whisper-tiny", "openai/whisper-base", "openai/whisper-small")


def prepare_encoder(source: str, num_layers: int = 0) -> EncoderIdentity:
    """Cache `num_layers` layers (0 for all) of `source`, a directory or a name at huggingface.co, for training."""
    if (name := _parse_hub_name(source)) is None:
        return _cache_checkpoint(_open_checkpoint(source), None, num_layers)

    def write_identity(directory: Path) -> None:
        checkpoint = _download_checkpoint(name, "; or train with --preset gmm, which downloads no encoder")
        identity = _cache_checkpoint(checkpoint, name, num_layers)
        (directory / _IDENTITY_FILE).write_text(json.dumps(dataclasses.asdict(identity)))

    directory = ensure_cached_directory(f"{_CACHE_NAME}/{name.replace('/', '--')}-{num_layers}", write_identity)
    return EncoderIdentity(**json.loads((directory / _IDENTITY_FILE).read_bytes()))


def get_encoder_directory(identity: EncoderIdentity, source: str | None = None) -> Path:
    """Return the CTranslate2 model of `identity`, from the cache, or else from `source` or its own name.

    A `source` is checked even if the encoder is cached, and is rejected if its digest differs.
    """

    def open_matching_checkpoint(source: str) -> WhisperCheckpoint:
        checkpoint = _open_checkpoint(source)
        if (digest := checkpoint.compute_digest()) != identity.digest:
            message = f"is another encoder (SHA-256 {digest[:12]}); the model was trained on {identity}"
            raise InputError(message, source)
        return checkpoint

    def fetch_checkpoint() -> WhisperCheckpoint:
        if identity.name is None or identity.name not in _AUTO_DOWNLOAD_NAMES:
            argument = identity.name or "DIRECTORY"
            advice = f"give --encoder {argument} once, to a command such as transcribe"
            raise InputError(f"the model needs {identity}, which is not cached; {advice}")
        return open_matching_checkpoint(identity.name)

    checkpoint = open_matching_checkpoint(source) if source else None
    return _cache_conversion(identity, lambda: checkpoint or fetch_checkpoint())


def _cache_checkpoint(checkpoint: WhisperCheckpoint, name: str | None, num_layers: int) -> EncoderIdentity:
    num_layers = num_layers or checkpoint.num_layers
    identity = EncoderIdentity(name, checkpoint.compute_digest(), num_layers, checkpoint.feature_dim)
    _cache_conversion(identity, lambda: checkpoint)
    return identity


def _cache_conversion(identity: EncoderIdentity, open_checkpoint: Callable[[], WhisperCheckpoint]) -> Path:
    def write_conversion(directory: Path) -> None:
        checkpoint = open_checkpoint()
        if identity.num_layers > checkpoint.num_layers or identity.feature_dim != checkpoint.feature_dim:
            available = f"{checkpoint.num_layers} layers of dimension {checkpoint.feature_dim}"
            raise InputError(f"{identity} has {available}, not {identity.num_layers} of {identity.feature_dim}")
        checkpoint.write_ctranslate2_model(directory, identity.num_layers)

    name = f"{identity.digest}-{identity.num_layers}x{identity.feature_dim}"
    return ensure_cached_directory(f"{_CACHE_NAME}/{name}", write_conversion)


def _parse_hub_name(source: str) -> str | None:
    """Return None for a directory. `whisper-base` is short for `openai/whisper-base`."""
    if os.path.isdir(source):  # noqa: PTH112  (never raises)
        return None
    name = f"openai/{source}" if source.startswith("whisper-") else source
    if not re.fullmatch(HUB_NAME_PATTERN, name, re.ASCII):
        raise InputError("is neither a directory nor an encoder's name, such as whisper-base", source)
    return name


def _open_checkpoint(source: str) -> WhisperCheckpoint:
    from kaldiwrap.features.encoder.checkpoint import WhisperCheckpoint

    name = _parse_hub_name(source)
    return WhisperCheckpoint(Path(source)) if name is None else _download_checkpoint(name)


def _download_checkpoint(name: str, extra_advice: str = "") -> WhisperCheckpoint:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    from kaldiwrap.features.encoder.checkpoint import CHECKPOINT_FILES, WhisperCheckpoint

    logger.info("Fetching the encoder %s from huggingface.co; this is done once", name)
    try:
        paths = [Path(hf_hub_download(name, file)) for file in CHECKPOINT_FILES]
    except (OSError, ValueError, httpx.HTTPError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        message = f"cannot fetch the encoder {name} ({reason}). Check the name and the network; or copy config.json"
        message += f" and model.safetensors from https://huggingface.co/{name} to a directory"
        raise InputError(f"{message} and give --encoder DIRECTORY{extra_advice}") from error
    return WhisperCheckpoint(paths[0].parent)
