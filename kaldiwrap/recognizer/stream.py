"""Streaming recognition: audio chunks of any size in, partial results and a transcript per endpoint out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from kaldiwrap.errors import InputError
from kaldiwrap.features.endpointing import EndpointedSegment, Endpointer
from kaldiwrap.formats.binary import Floats
from kaldiwrap.recognizer.audio_input import to_float_samples, validate_sample_rate
from kaldiwrap.recognizer.transcript import Transcript

ENDPOINT_SILENCE_SECONDS = 0.5
_MIN_UTTERANCE_SECONDS = 0.12
# A partial result decodes the whole utterance again, so the utterance must first grow by both of these.
_PARTIAL_INTERVAL_SECONDS = 0.4
_PARTIAL_GROWTH_FACTOR = 1.25


class _CachedHypothesis(NamedTuple):
    start: float
    num_samples: int
    transcript: Transcript


class Stream:
    """One live audio stream, for one thread at a time. Its first sample is at `start_seconds`."""

    def __init__(
        self,
        decode_samples: Callable[[Floats], Transcript],
        sample_rate: int,
        model_rate: int,
        endpoint_silence_seconds: float = ENDPOINT_SILENCE_SECONDS,
        start_seconds: float = 0,
    ) -> None:
        if not 0.1 <= endpoint_silence_seconds <= 10:
            raise InputError(f"pause must be from 0.1 to 10 s, not {endpoint_silence_seconds}")
        rate = validate_sample_rate(sample_rate)
        self._decode_samples, self._model_rate, self._start_seconds = decode_samples, model_rate, start_seconds
        self._resampler = soxr.ResampleStream(rate, model_rate, 1) if rate != model_rate else None
        self._endpointer = Endpointer(model_rate, endpoint_silence_seconds)
        self._odd_byte, self._channel_correlations = b"", dict[int, Floats]()
        self._cached: _CachedHypothesis | None = None

    def accept(self, audio: bytes | NDArray[Any]) -> list[Transcript]:
        """Return the utterances that the chunk `audio` completes. Bytes are mono 16-bit little-endian samples."""
        if isinstance(audio, bytes | bytearray | memoryview):
            data = self._odd_byte + bytes(audio)
            audio, self._odd_byte = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) // 2 * 2 :]
        samples = to_float_samples(audio)
        mono = self._downmix_channels(samples) if samples.ndim == 2 else samples
        return self._finalize_segments(self._detect_endpoints(mono))

    def partial(self, refresh: bool = True) -> str:
        """Return the current utterance's text so far, which may change. Without `refresh`, return the cached text."""
        if refresh and (segment := self._endpointer.get_partial_segment()):
            num_decoded = self._cached.num_samples if self._cached else 0
            interval = _PARTIAL_INTERVAL_SECONDS * self._model_rate
            refresh_length = max(num_decoded + interval, num_decoded * _PARTIAL_GROWTH_FACTOR)
            if len(segment.samples) >= refresh_length or segment.has_trailing_silence:
                self._decode_segment(segment)
        return self._cached.transcript.text if self._cached else ""

    def prepare_final(self) -> None:
        """Decode early during trailing silence: unless speech resumes, that is the final result."""
        if (segment := self._endpointer.get_partial_segment()) and segment.has_trailing_silence:
            self._decode_segment(segment)

    def finish(self) -> list[Transcript]:
        """End the current utterance. The stream remains usable."""
        completed = self._detect_endpoints(np.empty(0, np.float32), last=True)
        if self._resampler:
            self._resampler.clear()
        return self._finalize_segments([*completed, *filter(None, [self._endpointer.flush()])])

    def _downmix_channels(self, samples: Floats) -> Floats:
        """Average (num_samples, num_channels), inverting channels in antiphase with the first so speech survives."""
        num_channels = samples.shape[1]
        correlation = self._channel_correlations.get(num_channels, 0) + samples[:, 0] @ samples
        self._channel_correlations[num_channels] = correlation
        return np.asarray(samples @ np.where(correlation < -correlation[0] / 2, -1, 1) / num_channels, np.float32)

    def _detect_endpoints(self, samples: Floats, last: bool = False) -> list[EndpointedSegment]:
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        return self._endpointer.accept(samples)

    def _finalize_segments(self, segments: list[EndpointedSegment]) -> list[Transcript]:
        """Decode `segments`, and return the non-empty transcripts with times from the start of the stream."""
        transcripts = []
        for segment in segments:
            is_decodable = len(segment.samples) >= _MIN_UTTERANCE_SECONDS * self._model_rate
            if is_decodable and (transcript := self._decode_segment(segment)).words:
                start = self._start_seconds + segment.start
                words = tuple(word.shift_times(start) for word in transcript.words)
                transcripts.append(replace(transcript, words=words))
            self._cached = None
        return transcripts

    def _decode_segment(self, segment: EndpointedSegment) -> Transcript:
        cache_key = segment.start, len(segment.samples)
        if not self._cached or self._cached[:2] != cache_key:
            self._cached = _CachedHypothesis(*cache_key, self._decode_samples(segment.samples))
        return self._cached.transcript
