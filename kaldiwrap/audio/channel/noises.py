"""Noise sources: excerpts of recordings, babble mixed from other utterances, and synthetic noise."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from kaldiwrap.audio.reading import Samples, load, probe_audio
from kaldiwrap.audio.source import AudioSource

_MAX_ATTEMPTS = 20
_NUM_BABBLE_SPEAKERS = 6
_MIN_FREQUENCY_HZ = 50
_MAX_CACHED_SECONDS = 60  # Longer recordings are not cached; only the excerpt is read.


class NoiseSampler:
    """Samples noise from recordings at any sample rate, with an LRU cache."""

    def __init__(self) -> None:
        self.load_cached = lru_cache(128)(load)
        self._probe = lru_cache(4096)(probe_audio)

    def sample_excerpt(self, source: AudioSource, num_samples: int, sample_rate: int, rng: Generator) -> Samples:
        """Return an excerpt of `source` at a random offset, wrapping around if the recording is too short."""
        seconds = self._probe(source).seconds
        if (max_offset := seconds - num_samples / sample_rate) > 0 and seconds > _MAX_CACHED_SECONDS:
            start = source.start + rng.uniform(0, max_offset)
            segment = replace(source, start=start, end=start + num_samples / sample_rate)
            return np.resize(load(segment, sample_rate), num_samples)
        samples = self.load_cached(source, sample_rate)
        offset = rng.integers(len(samples) - num_samples if len(samples) > num_samples else len(samples))
        return np.take(samples, np.arange(offset, offset + num_samples) % len(samples))

    def sample_noise(self, path: Path, num_samples: int, sample_rate: int, rng: Generator) -> Samples:
        for _ in range(_MAX_ATTEMPTS):
            samples = self.sample_excerpt(AudioSource(path), num_samples, sample_rate, rng)
            if samples.std() > 0 or num_samples == 1:
                return samples
        raise AudioSource(path).build_error("is silent, so it cannot be added as noise")

    def sample_babble(
        self, sources: Sequence[AudioSource], num_samples: int, sample_rate: int, rng: Generator
    ) -> Samples:
        """Mix `_NUM_BABBLE_SPEAKERS` excerpts of `sources` at equal power."""
        total = np.zeros(num_samples, np.float32)
        for index in np.resize(rng.permutation(len(sources)), _NUM_BABBLE_SPEAKERS).tolist():
            excerpt = self.sample_excerpt(sources[index], num_samples, sample_rate, rng)
            total += excerpt / np.maximum(excerpt.std(), 1e-9)
        return total


def synthesize_noise(kind: str, num_samples: int, sample_rate: int, call_rng: Generator, rng: Generator) -> Samples:
    """Synthesize white, pink or `varied` noise; `call_rng` draws the latter's spectrum and modulation."""
    fft_size = 1 << num_samples.bit_length()
    octaves = np.log2(np.maximum(np.fft.rfftfreq(fft_size, 1 / sample_rate), _MIN_FREQUENCY_HZ) / _MIN_FREQUENCY_HZ)
    gains_db, envelope_db = octaves * (-3.01 if kind == "pink" else 0), np.zeros(1)
    if kind == "varied":
        tilt_db = octaves * call_rng.uniform(-7, 1)
        gains_db = tilt_db + np.interp(octaves, range(10), call_rng.normal(0, 4, 10))
        step, depth_db = sample_rate * call_rng.uniform(0.05, 1), call_rng.uniform(0, 4)
        knots = rng.normal(0, depth_db, int(num_samples / step) + 2)
        envelope_db = np.interp(np.arange(num_samples) / step, range(len(knots)), knots)
    spectrum = np.fft.rfft(rng.standard_normal(fft_size, np.float32)) * 10 ** (gains_db / 20)
    return np.asarray(np.fft.irfft(spectrum)[:num_samples] * 10 ** (envelope_db / 20), np.float32)
