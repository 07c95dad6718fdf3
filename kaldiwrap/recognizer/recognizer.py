"""`kaldiwrap.Recognizer`: transcription, forced alignment, streaming and speaker adaptation with a saved model."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kaldiwrap.acoustic.adaptation.profile import Profile
from kaldiwrap.corpus import Problem, Utterance, read_corpus
from kaldiwrap.errors import InputError
from kaldiwrap.recognizer.audio_input import AudioInput, open_utterance, validate_sample_rate
from kaldiwrap.recognizer.constraint import Constraint, File
from kaldiwrap.recognizer.long_audio import split_channels
from kaldiwrap.recognizer.stream import ENDPOINT_SILENCE_SECONDS, Stream
from kaldiwrap.recognizer.transcriber import Transcriber
from kaldiwrap.recognizer.transcript import Transcript
from kaldiwrap.runtime.blas import use_single_blas_thread

if TYPE_CHECKING:
    from kaldiwrap.recognizer.adapter import Adapter
    from kaldiwrap.recognizer.alignment.result import AlignedTranscript

Files = File | Sequence[File]


class Recognizer:
    """A model, loaded once. Thread-safe; `close` or a `with` block stops its Kaldi processes.

    Audio is a file path, or a NumPy array with its `sample_rate`. `codec` selects a model from a bundle.
    `mllr` adapts a GMM to each segment and decodes it again; the default is the model's setting.
    `encoder` is the name or directory of the model's encoder, in case it is not cached.
    """

    def __init__(
        self,
        model: File,
        profile: Profile | File | None = None,
        codec: str | None = None,
        mllr: bool | None = None,
        encoder: File | None = None,
    ) -> None:
        self._transcriber = Transcriber(model, profile, mllr, codec, os.fspath(encoder) if encoder else None)
        self._adaptation_lock = threading.Lock()

    def __enter__(self) -> Recognizer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transcriber.close()

    @property
    def languages(self) -> tuple[str, ...]:
        return self._transcriber.manifest.languages

    def transcribe(
        self,
        audio: AudioInput,
        sample_rate: int | None = None,
        *,
        language: str | None = None,
        phrases: File | Sequence[str] | None = None,
        grammar: File | None = None,
        n_best: int = 0,
    ) -> Transcript:
        """Transcribe `audio`, constrained to `phrases` (a file or a list) or to `grammar` (a JSGF file) if given."""
        with open_utterance(audio, sample_rate) as utterance, self._transcriber.use_low_latency_mode(utterance):
            (result,) = self._transcriber.transcribe_all([utterance], language, Constraint(phrases, grammar), n_best)
        return _require_success(result)

    def transcribe_corpus(
        self,
        corpora: Files,
        *,
        language: str | None = None,
        phrases: File | Sequence[str] | None = None,
        grammar: File | None = None,
        n_best: int = 0,
        channels: bool = False,
    ) -> Iterator[Transcript | Problem]:
        """Transcribe files, directories or corpora on all cores. Unreadable inputs come first, each as a `Problem`."""
        corpus = read_corpus(to_paths(corpora), transcribed=False)
        yield from corpus.problems
        utterances = split_channels(corpus.utterances) if channels else corpus.utterances
        yield from self.transcribe_all(utterances, language, Constraint(phrases, grammar), n_best)

    def transcribe_all(
        self,
        utterances: Sequence[Utterance],
        language: str | None = None,
        constraint: Constraint | None = None,
        n_best: int = 0,
    ) -> Iterator[Transcript | Problem]:
        """Yield one result per utterance, in order. `constraint` takes every phrase list and grammar option."""
        results = self._transcriber.transcribe_all(utterances, language, constraint, n_best)
        # BLAS is limited only while a result is computed, so the caller's code keeps its threads.
        return iter(use_single_blas_thread()(lambda: next(results, None)), None)

    def align(
        self, audio: AudioInput, text: str, sample_rate: int | None = None, *, language: str | None = None
    ) -> AlignedTranscript:
        """Compute the times of each token of `text` in `audio`, and of its phones."""
        from kaldiwrap.recognizer.alignment.aligner import align_utterances

        with open_utterance(audio, sample_rate) as utterance, self._transcriber.use_low_latency_mode(utterance):
            (result,) = align_utterances(self._adapter.aligner, [replace(utterance, text=text)], language)
        return _require_success(result)

    def stream(
        self,
        sample_rate: int,
        *,
        language: str | None = None,
        phrases: File | Sequence[str] | None = None,
        grammar: File | None = None,
        pause: float = ENDPOINT_SILENCE_SECONDS,
    ) -> Stream:
        """Open a stream for live audio. An utterance ends after `pause` seconds of silence."""
        rate = validate_sample_rate(sample_rate)
        decode_samples = self._transcriber.create_live_decoder(rate, language, Constraint(phrases, grammar), 0)
        return Stream(decode_samples, sample_rate, self._transcriber.manifest.front_end.sample_rate, pause)

    def adapt(
        self, audio: AudioInput, text: str, sample_rate: int | None = None, *, language: str | None = None
    ) -> Profile:
        """Adapt this recogniser to the speaker of `audio`, whose transcript is `text`.

        The returned profile can be saved, and passed to another `Recognizer` of the same model.
        """
        with self._adaptation_lock, use_single_blas_thread():
            profile = self._adapter.confirm(self._transcriber.profile, audio, text, language, sample_rate)
            self._transcriber.set_profile(profile)
            return profile

    @cached_property
    def _adapter(self) -> Adapter:
        from kaldiwrap.recognizer.adapter import Adapter

        return Adapter(self._transcriber.model_directory)


def to_paths(files: Files) -> tuple[Path, ...]:
    return (Path(files),) if isinstance(files, str | os.PathLike) else tuple(map(Path, files))


def _require_success[Result: Transcript](result: Result | Problem) -> Result:
    if isinstance(result, Problem):
        raise InputError(result.reason, result.origin.path, result.origin.line)
    return result
