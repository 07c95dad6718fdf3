"""Codec bundles: a model directory that also holds a complete model per codec, in `codecs/NAME`."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from kaldiwrap.audio import AudioSource
from kaldiwrap.corpus import Utterance
from kaldiwrap.errors import InputError
from kaldiwrap.model.manifest import MANIFEST_FILE, Manifest

logger = logging.getLogger(__name__)

CODECS_DIRECTORY = "codecs"


def list_bundled_codecs(manifest: Manifest) -> list[str]:
    paths = (name.split("/") for name in manifest.files)
    return [parts[1] for parts in paths if parts[0] == CODECS_DIRECTORY and parts[2:] == [MANIFEST_FILE]]


def get_codec_model_directory(model_directory: Path, codec: str) -> Path:
    """Return the bundle's model for `codec`, or else its default model."""
    from kaldiwrap.audio.channel import resolve_codec_name

    name, codecs = resolve_codec_name(codec), list_bundled_codecs(Manifest.load(model_directory))
    if name in codecs:
        return model_directory / CODECS_DIRECTORY / name
    if codecs:
        logger.info("The bundle has no model for %s, only for %s: using the general one", name, ", ".join(codecs))
    return model_directory


def require_single_model(model_directory: Path, manifest: Manifest) -> None:
    """Reject a bundle, for operations that change one model and would leave the others inconsistent."""
    if codecs := list_bundled_codecs(manifest):
        example = model_directory / CODECS_DIRECTORY / codecs[0]
        raise InputError(f"is a bundle; name one of its models, such as {example}", model_directory)


class CodecRouter[Model]:
    """Routes utterances to the models for `codecs`, which are opened lazily."""

    def __init__(self, model_directory: Path, codecs: Sequence[str], open_model: Callable[[Path], Model]) -> None:
        self._codecs_directory, self._codecs, self._open_model = model_directory / CODECS_DIRECTORY, codecs, open_model
        self._lock = threading.Lock()
        self.open_models: dict[str, Model] = {}

    def route_utterances[Result](
        self,
        utterances: Sequence[Utterance],
        default_model: Model,
        process: Callable[[Model, Sequence[Utterance]], Iterator[Result]],
    ) -> Iterator[Result]:
        """Yield one result per utterance, in order, from the model for the codec of its file."""
        if not self._codecs:
            return process(default_model, utterances)
        detect_codec, groups = cache(self._detect_codec), defaultdict(list)
        for utterance in utterances:
            groups[detect_codec(utterance.audio.recording)].append(utterance)
        results = {
            codec: iter(list(process(self._get_model(codec) if codec else default_model, group)))
            for codec, group in groups.items()
        }
        return (next(results[detect_codec(utterance.audio.recording)]) for utterance in utterances)

    def _detect_codec(self, source: AudioSource) -> str | None:
        from kaldiwrap.audio.channel import detect_codec

        try:
            codec = detect_codec(source) if source.is_file else None
        except InputError:
            return None  # The default model reports the error.
        return codec if codec in self._codecs else None

    def _get_model(self, codec: str) -> Model:
        with self._lock:
            if codec not in self.open_models:
                logger.info("Using the bundle's model for %s", codec)
                self.open_models[codec] = self._open_model(self._codecs_directory / codec)
            return self.open_models[codec]
